//! What a terminal can show, and the nearest colour that it has.

use ratatui::style::Color;

use crate::config::ColourSetting;
use crate::process::Environment;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Depth {
    #[default]
    Full,
    Indexed,
    Basic,
    None,
}

const CUBE_LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
/// A colour whose channels differ by this much keeps a hue, even if a grey is nearer: diffs depend on it.
const TINTED: u8 = 23;

impl Depth {
    pub fn choose(setting: ColourSetting, environment: &Environment) -> Self {
        let terminal = environment.get("TERM").unwrap_or_default();
        let is_any = |names: &[&str]| names.iter().any(|name| terminal.contains(name));
        match setting {
            ColourSetting::Full => Self::Full,
            ColourSetting::Indexed => Self::Indexed,
            ColourSetting::Basic => Self::Basic,
            ColourSetting::None => Self::None,
            ColourSetting::Auto if environment.get("NO_COLOR").is_some() || terminal == "dumb" => Self::None,
            ColourSetting::Auto if matches!(environment.get("COLORTERM"), Some("truecolor" | "24bit")) => Self::Full,
            ColourSetting::Auto if is_any(&["direct", "kitty", "ghostty", "alacritty", "wezterm", "foot"]) => {
                Self::Full
            }
            ColourSetting::Auto if is_any(&["256"]) => Self::Indexed,
            ColourSetting::Auto => Self::Basic,
        }
    }

    /// Nothing where the terminal has no colour like it.
    pub fn nearest(self, colour: Color) -> Option<Color> {
        match (self, colour) {
            (Self::None, _) | (Self::Basic, Color::Rgb(..) | Color::Indexed(16..)) => None,
            (Self::Indexed, Color::Rgb(red, green, blue)) => Some(Color::Indexed(nearest_index([red, green, blue]))),
            _ => Some(colour),
        }
    }
}

fn channels(index: u8) -> [u8; 3] {
    match index {
        232.. => [8 + (index - 232) * 10; 3],
        _ => [36, 6, 1].map(|step| CUBE_LEVELS[usize::from((index - 16) / step % 6)]),
    }
}

fn nearest_index(wanted: [u8; 3]) -> u8 {
    let spread = |[red, green, blue]: [u8; 3]| red.max(green).max(blue) - red.min(green).min(blue);
    // Bluish greys are meant as greys.
    let is_tinted = spread(wanted) >= TINTED && (wanted[2] < wanted[0].max(wanted[1]) || spread(wanted) > 2 * TINTED);
    let distance = |index: &u8| -> u32 {
        channels(*index).into_iter().zip(wanted).map(|(ours, theirs)| u32::from(ours.abs_diff(theirs)).pow(2)).sum()
    };
    (16..=255).filter(|&index| is_tinted == (spread(channels(index)) > 0)).min_by_key(distance).unwrap_or(16)
}
