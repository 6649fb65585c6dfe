//! Which key asks for what.

use std::collections::BTreeMap;

use crokey::KeyCombination;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde::Deserialize;
use toml::Spanned;

use super::intent::Intent;
use crate::config::{TomlFile, suggestion};
use crate::problem::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Context {
    Dashboard,
    Changes,
    Inbox,
    Dialog,
}

#[derive(Clone, Debug, Default)]
pub struct Keymap {
    bindings: Vec<(Context, KeyCombination, Intent)>,
}

/// Terminals differ in whether they report shift along with a character that needs it.
fn normalized(key: KeyCombination) -> KeyCombination {
    let key = key.normalized();
    match *key.codes.first() {
        KeyCode::Char(character) if !character.is_alphabetic() => {
            KeyCombination::new(key.codes, key.modifiers - KeyModifiers::SHIFT)
        }
        KeyCode::BackTab => KeyCombination::new(key.codes, key.modifiers - KeyModifiers::SHIFT),
        _ => key,
    }
}

impl Keymap {
    /// Later files win. The action "none" takes a key's binding away.
    pub fn from_layers(files: &[TomlFile]) -> Result<Self> {
        let mut keymap = Self::default();
        for file in files {
            let tables: BTreeMap<Context, BTreeMap<Spanned<String>, Spanned<String>>> = file.parse()?;
            let mut lines: Vec<_> =
                tables.iter().flat_map(|(context, table)| table.iter().map(move |line| (*context, line))).collect();
            lines.sort_by_key(|(_, (key, _))| key.span().start);
            let mut own = Vec::new();
            for (context, (key, action)) in lines {
                let mut characters = key.get_ref().chars();
                let combination = match (characters.next(), characters.next()) {
                    (Some(character), None) => Ok(KeyCombination::from(KeyCode::Char(character))),
                    _ => crokey::parse(key.get_ref()),
                };
                let not_a_key = |_| {
                    file.problem(
                        key.span().start,
                        &format!("`{key}` is not a key"),
                        "Write it like \"n\", \"shift-g\", \"ctrl-s\" or \"pagedown\".",
                    )
                };
                let combination = normalized(combination.map_err(not_a_key)?);
                keymap.bindings.retain(|binding| (binding.0, binding.1) != (context, combination));
                match Intent::ALL.iter().find(|intent| intent.name() == action.get_ref()) {
                    Some(&intent) => own.push((context, combination, intent)),
                    None if action.get_ref() == "none" => {}
                    None => {
                        let names: Vec<_> = Intent::ALL.iter().map(|intent| intent.name()).collect();
                        return Err(file.problem(
                            action.span().start,
                            &format!("`{action}` is not an action"),
                            &suggestion(action.get_ref(), &names),
                        ));
                    }
                }
            }
            keymap.bindings.splice(..0, own);
        }
        Ok(keymap)
    }

    pub fn intent(&self, context: Context, key: KeyEvent) -> Option<Intent> {
        let key = normalized(key.into());
        self.bindings.iter().find(|binding| (binding.0, binding.1) == (context, key)).map(|binding| binding.2)
    }

    /// The keys of an intent, as they are shown.
    pub fn keys(&self, context: Context, intent: Intent) -> impl Iterator<Item = String> {
        self.bindings
            .iter()
            .filter(move |binding| (binding.0, binding.2) == (context, intent))
            .map(|binding| label(binding.1))
    }

    pub fn key(&self, context: Context, intent: Intent) -> Option<String> {
        self.keys(context, intent).next()
    }
}

fn label(key: KeyCombination) -> String {
    let name = match *key.codes.first() {
        KeyCode::Char(' ') => "space".to_owned(),
        KeyCode::Char(character) => character.to_string(),
        KeyCode::Up => "↑".to_owned(),
        KeyCode::Down => "↓".to_owned(),
        KeyCode::Left => "←".to_owned(),
        KeyCode::Right => "→".to_owned(),
        KeyCode::F(number) => format!("f{number}"),
        code => format!("{code:?}").to_lowercase(),
    };
    let held = |modifier, prefix| if key.modifiers.contains(modifier) { prefix } else { "" };
    let shift = if matches!(key.codes.first(), KeyCode::Char(_)) { "" } else { held(KeyModifiers::SHIFT, "shift-") };
    format!("{}{}{shift}{name}", held(KeyModifiers::CONTROL, "ctrl-"), held(KeyModifiers::ALT, "alt-"))
}
