//! How each role on the screen looks.

use std::collections::{BTreeMap, HashMap};

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use toml::Spanned;

use crate::config::TomlFile;
use crate::problem::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Text,
    Muted,
    Strong,
    Accent,
    Border,
    BorderFocused,
    Selected,
    Working,
    Attention,
    Success,
    Failure,
    User,
    Added,
    AddedWord,
    Removed,
    RemovedWord,
    Comment,
    Keyword,
    String,
    Constant,
    Function,
    Type,
}

#[derive(Clone, Debug, Default)]
pub struct Theme(HashMap<Role, Style>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ThemeFile {
    pub inherits: Option<String>,
    palette: BTreeMap<String, Spanned<String>>,
    styles: HashMap<Role, StyleEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StyleEntry {
    fg: Option<Spanned<String>>,
    bg: Option<Spanned<String>>,
    bold: bool,
    italic: bool,
    underlined: bool,
    reversed: bool,
}

impl Theme {
    /// Later files win, and their palette also recolours the styles of earlier ones.
    pub fn from_layers(files: &[TomlFile]) -> Result<Self> {
        let layers = files.iter().map(|file| Ok((file, file.parse::<ThemeFile>()?))).collect::<Result<Vec<_>>>()?;
        let literal = |file: &TomlFile, name: &Spanned<String>| {
            let remedy = "Use a palette name, \"#rrggbb\", an ANSI name such as \"red\", or 0 to 255.";
            name.get_ref()
                .parse::<Color>()
                .map_err(|_| file.problem(name.span().start, &format!("`{name}` is not a colour"), remedy))
        };
        let mut palette = HashMap::new();
        for (file, layer) in &layers {
            for (name, value) in &layer.palette {
                palette.insert(name, literal(file, value)?);
            }
        }
        let mut theme = Self::default();
        for (file, layer) in &layers {
            let colour =
                |name: &Spanned<String>| palette.get(name.get_ref()).copied().map_or_else(|| literal(file, name), Ok);
            for (role, entry) in &layer.styles {
                let flags = [
                    (entry.bold, Modifier::BOLD),
                    (entry.italic, Modifier::ITALIC),
                    (entry.underlined, Modifier::UNDERLINED),
                    (entry.reversed, Modifier::REVERSED),
                ];
                let mut style = Style::new().add_modifier(
                    flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, modifier)| modifier).collect(),
                );
                (style.fg, style.bg) =
                    (entry.fg.as_ref().map(colour).transpose()?, entry.bg.as_ref().map(colour).transpose()?);
                theme.0.insert(*role, style);
            }
        }
        Ok(theme)
    }

    pub fn style(&self, role: Role) -> Style {
        self.0.get(&role).copied().unwrap_or_default()
    }
}
