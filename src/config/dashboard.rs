//! The `[dashboard]` table of `config.toml`.

use serde::Deserialize;
use toml::Value;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DashboardSettings {
    /// Opens in the plain view.
    pub plain: bool,
    pub mouse: bool,
    /// Without a value, on when the locale is not UTF-8.
    pub ascii: Option<bool>,
    #[serde(alias = "colors")]
    pub colours: ColourSetting,
    /// Counts what needs the user in the terminal's title.
    pub title: bool,
    pub bell: bool,
    pub desktop: DesktopSetting,
    pub quick_replies: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum ColourSetting {
    Auto,
    Full,
    Indexed,
    Basic,
    None,
}

/// How a desktop notification is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum DesktopSetting {
    Auto,
    Osc9,
    Osc777,
    /// `notify-send`, or `osascript` on macOS.
    System,
    Off,
}

/// People write `256` and `false` as readily as `"256"` and `"off"`.
fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_lowercase)
}

impl TryFrom<Value> for ColourSetting {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        Ok(match word(&value).as_str() {
            "auto" | "true" => Self::Auto,
            "full" => Self::Full,
            "256" => Self::Indexed,
            "16" => Self::Basic,
            "none" | "false" => Self::None,
            _ => return Err(r#"expected "auto", "full", 256, 16 or "none""#),
        })
    }
}

impl TryFrom<Value> for DesktopSetting {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        Ok(match word(&value).as_str() {
            "auto" | "true" => Self::Auto,
            "osc9" => Self::Osc9,
            "osc777" => Self::Osc777,
            "system" => Self::System,
            "off" | "false" => Self::Off,
            _ => return Err(r#"expected "auto", "osc9", "osc777", "system" or "off""#),
        })
    }
}

impl Default for DashboardSettings {
    fn default() -> Self {
        let quick_replies = [
            "Go on.",
            "Run the tests and fix what fails.",
            "List five likely causes and check each.",
            "Explain what you changed and why, in plain words.",
            "Make the smallest change that works, and leave the rest alone.",
        ];
        Self {
            plain: false,
            mouse: true,
            ascii: None,
            colours: ColourSetting::Auto,
            title: true,
            bell: true,
            desktop: DesktopSetting::Auto,
            quick_replies: quick_replies.map(str::to_owned).into(),
        }
    }
}
