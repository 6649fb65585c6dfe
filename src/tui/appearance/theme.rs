//! How each role on the screen looks.

use std::collections::BTreeMap;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use toml::Spanned;

use super::colour::Depth;
use crate::config::{TomlFile, close_word, suggestion};
use crate::problem::Result;

macro_rules! roles {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Role {
            $($variant,)*
        }

        /// As themes write them, in the order of the variants.
        pub const ROLE_NAMES: &[&str] = &[$($name,)*];
    };
}

roles! {
    Screen "screen", Bar "bar", Text "text", Muted "muted", Strong "strong", Accent "accent", Tab "tab",
    Border "border", BorderFocused "border_focused", Selected "selected", Match "match",
    Working "working", Attention "attention", Success "success", Failure "failure", User "user",
    Added "added", AddedWord "added_word", Removed "removed", RemovedWord "removed_word",
    Heading "heading", Link "link", Code "code", CodeBlock "code_block",
    Comment "comment", Keyword "keyword", String "string", Constant "constant", Function "function", Type "type",
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Theme {
    styles: Vec<Style>,
    pub depth: Depth,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ThemeFile {
    pub inherits: Option<Spanned<String>>,
    palette: BTreeMap<Spanned<String>, Spanned<Written>>,
    styles: BTreeMap<Spanned<String>, StyleEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { fg = \"red\", bold = true }")]
struct StyleEntry {
    fg: Option<Spanned<Written>>,
    bg: Option<Spanned<Written>>,
    bold: bool,
    dim: bool,
    italic: bool,
    underlined: bool,
    reversed: bool,
}

/// A colour as a file has it.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a colour is a name, \"#rrggbb\" or a number")]
enum Written {
    Name(String),
    Number(i64),
}

impl StyleEntry {
    fn modifiers(&self) -> Modifier {
        let flags = [
            (self.bold, Modifier::BOLD),
            (self.dim, Modifier::DIM),
            (self.italic, Modifier::ITALIC),
            (self.underlined, Modifier::UNDERLINED),
            (self.reversed, Modifier::REVERSED),
        ];
        flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, modifier)| modifier).collect()
    }
}

fn colour(file: &TomlFile, written: &Spanned<Written>, palette: &BTreeMap<&str, Color>) -> Result<Color> {
    let name = match written.get_ref() {
        Written::Name(name) => name.clone(),
        Written::Number(number) => number.to_string(),
    };
    let literal = || Some(&name).filter(|name| name.is_ascii())?.parse().ok();
    palette.get(name.as_str()).copied().or_else(literal).ok_or_else(|| {
        let known: Vec<_> = palette.keys().copied().collect();
        let remedy = match known.is_empty() || !name.starts_with(char::is_alphabetic) {
            true => "Use \"#rrggbb\", an ANSI name such as \"red\", or 0 to 255.".to_owned(),
            false => suggestion(&name, &known),
        };
        file.problem(written.span().start, &format!("`{name}` is not a colour"), &remedy)
    })
}

/// A spare colour is fine. One that no style uses and that is nearly a known name was meant to replace that one.
fn refuse_misspelt_palette(layers: &[(TomlFile, ThemeFile)]) -> Result<()> {
    let entries = layers.iter().flat_map(|(_, layer)| layer.styles.values());
    let used: Vec<_> = entries
        .flat_map(|entry| [&entry.fg, &entry.bg])
        .filter_map(|written| match written.as_ref()?.get_ref() {
            Written::Name(name) => Some(name.as_str()),
            Written::Number(_) => None,
        })
        .collect();
    for (file, layer) in layers {
        let replaceable: Vec<_> = used.iter().copied().filter(|name| !layer.palette.contains_key(*name)).collect();
        for name in layer.palette.keys().filter(|name| !used.contains(&name.get_ref().as_str())) {
            if let Some(meant) = close_word(name.get_ref(), &replaceable) {
                let remedy = format!("Did you mean `{meant}`? If not, use it or remove it.");
                return Err(file.problem(name.span().start, &format!("no style uses `{name}`"), &remedy));
            }
        }
    }
    Ok(())
}

impl Theme {
    /// Later files win, and their palette also recolours the styles of earlier ones.
    pub fn from_layers(layers: &[(TomlFile, ThemeFile)]) -> Result<Self> {
        let mut palette = BTreeMap::new();
        for (file, layer) in layers {
            for (name, value) in &layer.palette {
                palette.insert(name.get_ref().as_str(), colour(file, value, &BTreeMap::new())?);
            }
        }
        let mut styles = vec![Style::new(); ROLE_NAMES.len()];
        for (file, layer) in layers {
            for (role, entry) in &layer.styles {
                let index = ROLE_NAMES.iter().position(|name| name == role.get_ref()).ok_or_else(|| {
                    let remedy = suggestion(role.get_ref(), ROLE_NAMES);
                    file.problem(role.span().start, &format!("`{role}` is not a style"), &remedy)
                })?;
                let [fg, bg] =
                    [&entry.fg, &entry.bg].map(|name| name.as_ref().map(|name| colour(file, name, &palette)));
                styles[index] =
                    Style { fg: fg.transpose()?, bg: bg.transpose()?, ..Style::new().add_modifier(entry.modifiers()) };
            }
        }
        refuse_misspelt_palette(layers)?;
        Ok(Self { styles, depth: Depth::Full })
    }

    /// Whether none of its colours would be lost.
    pub fn suits(&self, depth: Depth) -> bool {
        let mut colours = self.styles.iter().flat_map(|style| [style.fg, style.bg]).flatten();
        colours.all(|colour| depth.nearest(colour).is_some())
    }

    pub fn reduced_to(self, depth: Depth) -> Self {
        let nearest = |colour: Option<Color>| depth.nearest(colour?);
        let reduced = |style: Style| Style { fg: nearest(style.fg), bg: nearest(style.bg), ..style };
        Self { styles: self.styles.into_iter().map(reduced).collect(), depth }
    }

    pub fn style(&self, role: Role) -> Style {
        self.styles.get(role as usize).copied().unwrap_or_default()
    }
}
