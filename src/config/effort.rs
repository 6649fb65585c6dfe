//! How hard the built-in agent's model is asked to think.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// Left to the provider.
    #[default]
    Default,
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl Effort {
    pub const ALL: [Self; 8] =
        [Self::Default, Self::None, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::None => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }

    /// A provider refuses a level that its model lacks. Of two that are as near, this takes the higher.
    pub fn nearest(self, levels: &[Self]) -> Self {
        let distance = |level: &Self| ((*level as u8).abs_diff(self as u8), std::cmp::Reverse(*level as u8));
        levels.iter().copied().filter(|_| self != Self::Default).min_by_key(distance).unwrap_or_default()
    }
}
