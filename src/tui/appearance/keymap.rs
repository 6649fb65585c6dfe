//! Which keys ask for what.

use std::collections::BTreeMap;

use crokey::KeyCombination;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use toml::Spanned;

use crate::config::{TomlFile, suggestion};
use crate::problem::{Problem, Result};
use crate::tui::intent::{Context, Intent};

/// One press, in the form in which presses are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(KeyCombination);

impl From<KeyCombination> for Key {
    /// Terminals differ in whether they report shift along with a character that needs it.
    fn from(key: KeyCombination) -> Self {
        let key = key.normalized();
        let ignores_shift = match *key.codes.first() {
            KeyCode::Char(character) => !character.is_alphabetic(),
            code => code == KeyCode::BackTab,
        };
        Self(if ignores_shift { KeyCombination::new(key.codes, key.modifiers - KeyModifiers::SHIFT) } else { key })
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        KeyCombination::from(event).into()
    }
}

impl Key {
    fn parse(word: &str) -> Option<Self> {
        let mut characters = word.chars();
        let key = match (characters.next()?, characters.next()) {
            (character, None) => KeyCombination::from(KeyCode::Char(character)),
            _ if word.eq_ignore_ascii_case("shift-tab") => KeyCombination::from(KeyCode::BackTab),
            _ => crokey::parse(word).ok()?,
        };
        // Crokey reads "ctlr-s" as keys held together, which terminals do not report.
        (key.codes.len() == 1).then(|| key.into())
    }

    fn types_text(self) -> bool {
        matches!(self.0.codes.first(), KeyCode::Char(_)) && (self.0.modifiers - KeyModifiers::SHIFT).is_empty()
    }

    fn label(self) -> String {
        let code = *self.0.codes.first();
        let name = match code {
            KeyCode::Char(' ') => "space".to_owned(),
            KeyCode::Char(character) => character.to_string(),
            KeyCode::Up => "↑".to_owned(),
            KeyCode::Down => "↓".to_owned(),
            KeyCode::Left => "←".to_owned(),
            KeyCode::Right => "→".to_owned(),
            KeyCode::BackTab => "shift-tab".to_owned(),
            KeyCode::F(number) => format!("f{number}"),
            code => format!("{code:?}").to_lowercase(),
        };
        let held = |modifier, prefix| if self.0.modifiers.contains(modifier) { prefix } else { "" };
        let shift = if matches!(code, KeyCode::Char(_)) { "" } else { held(KeyModifiers::SHIFT, "shift-") };
        format!("{}{}{shift}{name}", held(KeyModifiers::CONTROL, "ctrl-"), held(KeyModifiers::ALT, "alt-"))
    }
}

pub fn label(keys: &[Key]) -> String {
    keys.iter().map(|key| key.label()).collect::<Vec<_>>().join(" ")
}

#[derive(Clone, Debug)]
struct Binding {
    context: Context,
    keys: Vec<Key>,
    intent: Intent,
}

impl Binding {
    /// Whether one of the two could never be typed.
    fn clashes_with(&self, other: &Self) -> bool {
        self.context == other.context && (self.keys.starts_with(&other.keys) || other.keys.starts_with(&self.keys))
    }

    fn describe(&self) -> String {
        format!("`{}` ({})", label(&self.keys), self.intent.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Found(Intent),
    /// The start of a sequence.
    Prefix,
    Unbound,
}

#[derive(Clone, Debug, Default)]
pub struct Keymap {
    bindings: Vec<Binding>,
    /// Keys of an earlier file that a later one's sequences made unreachable.
    pub warnings: Vec<Problem>,
}

impl Keymap {
    /// Later files win. The action "none" takes a key's binding away.
    pub fn from_layers(files: &[TomlFile]) -> Result<Self> {
        let mut keymap = Self::default();
        files.iter().try_for_each(|file| keymap.overlay(file))?;
        Ok(keymap)
    }

    fn overlay(&mut self, file: &TomlFile) -> Result<()> {
        let tables: BTreeMap<Context, BTreeMap<Spanned<String>, Spanned<String>>> = file.parse()?;
        let mut lines: Vec<_> =
            tables.iter().flat_map(|(context, table)| table.iter().map(move |line| (*context, line))).collect();
        lines.sort_by_key(|(_, (key, _))| key.span().start);
        let (mut own, mut offsets) = (Vec::<Binding>::new(), Vec::new());
        for (context, (written, action)) in lines {
            let offset = written.span().start;
            let keys = read_keys(file, written)?;
            self.bindings.retain(|binding| binding.context != context || binding.keys != keys);
            let Some(intent) = read_action(file, context, action)? else { continue };
            if matches!(context, Context::Dialog | Context::Everywhere) && keys[0].types_text() {
                let cause = format!("`{written}` could no longer be typed in a message");
                return Err(file.problem(offset, &cause, "In this table, use a key with ctrl or alt."));
            }
            let binding = Binding { context, keys, intent };
            if let Some(other) = own.iter().find(|other| other.clashes_with(&binding)) {
                let cause = format!("{} conflicts with {}", binding.describe(), other.describe());
                return Err(file.problem(offset, &cause, "Give one of them another key."));
            }
            own.push(binding);
            offsets.push(offset);
        }
        for (binding, offset) in own.iter().zip(offsets) {
            for hidden in self.bindings.extract_if(.., |other| other.clashes_with(binding)) {
                let cause = format!("{} conflicts with {}, which is now off", binding.describe(), hidden.describe());
                let remedy = format!("Choose another key, or bind `{}` to \"none\".", label(&hidden.keys));
                self.warnings.push(file.problem(offset, &cause, &remedy));
            }
        }
        self.bindings.splice(..0, own);
        Ok(())
    }

    fn of(&self, context: Context) -> impl Iterator<Item = &Binding> {
        self.bindings.iter().filter(move |binding| binding.context == context)
    }

    /// Earlier contexts come first.
    pub fn look_up(&self, contexts: &[Context], keys: &[Key]) -> Lookup {
        match contexts.iter().flat_map(|&context| self.of(context)).find(|binding| binding.keys.starts_with(keys)) {
            Some(binding) if binding.keys.len() == keys.len() => Lookup::Found(binding.intent),
            Some(_) => Lookup::Prefix,
            None => Lookup::Unbound,
        }
    }

    /// What can follow the start of a sequence.
    pub fn continuations(&self, contexts: &[Context], keys: &[Key]) -> Vec<(String, Intent)> {
        let bindings = contexts.iter().flat_map(|&context| self.of(context));
        bindings.filter_map(|binding| Some((label(binding.keys.strip_prefix(keys)?), binding.intent))).collect()
    }

    /// The keys that ask for an intent while these contexts are in force, as they are shown.
    pub fn keys(&self, contexts: &[Context], intent: Intent) -> impl Iterator<Item = String> {
        let is_reachable = move |binding: &&Binding| {
            (1..=binding.keys.len()).all(|length| match self.look_up(contexts, &binding.keys[..length]) {
                Lookup::Found(found) => found == intent,
                lookup => lookup == Lookup::Prefix,
            })
        };
        let bindings = contexts.iter().flat_map(|&context| self.of(context));
        bindings.filter(move |binding| binding.intent == intent).filter(is_reachable).map(|found| label(&found.keys))
    }

    /// Its keys where it is at home.
    pub fn home_keys(&self, intent: Intent) -> Vec<String> {
        let in_context = |context| self.keys(&[context], intent).collect::<Vec<_>>();
        intent.contexts().iter().copied().map(in_context).find(|keys| !keys.is_empty()).unwrap_or_default()
    }
}

/// What to write instead of a key that terminals report as another.
fn real_name(word: &str) -> Option<&'static str> {
    let word = word.to_lowercase();
    let shifted = word.rsplit_once("shift-").map(|(_, rest)| rest.chars().collect::<Vec<_>>());
    match &*word {
        "ctrl-i" => Some("\"tab\""),
        "ctrl-m" => Some("\"enter\""),
        "ctrl-[" => Some("\"esc\""),
        _ => matches!(shifted.as_deref(), Some([key]) if !key.is_alphabetic())
            .then_some("the character that it types, such as \"!\""),
    }
}

fn read_keys(file: &TomlFile, written: &Spanned<String>) -> Result<Vec<Key>> {
    if let Some((word, real)) = written.get_ref().split_whitespace().find_map(|word| Some((word, real_name(word)?))) {
        let cause = format!("terminals report `{word}` as another key");
        return Err(file.problem(written.span().start, &cause, &format!("Write {real}.")));
    }
    let keys: Option<Vec<_>> = written.get_ref().split_whitespace().map(Key::parse).collect();
    keys.filter(|keys| !keys.is_empty()).ok_or_else(|| {
        let remedy =
            "Write it like \"n\", \"shift-g\", \"ctrl-s\", \"space\" or \"pagedown\"; a sequence like \"g g\".";
        file.problem(written.span().start, &format!("`{written}` is not a key"), remedy)
    })
}

fn read_action(file: &TomlFile, context: Context, action: &Spanned<String>) -> Result<Option<Intent>> {
    let problem = |cause: &str, remedy: &str| file.problem(action.span().start, &format!("`{action}` {cause}"), remedy);
    match Intent::ALL.iter().find(|intent| intent.name() == action.get_ref()) {
        Some(intent) if intent.works_in(context) => Ok(Some(*intent)),
        Some(intent) => {
            let home = format!("{:?}", intent.contexts()[0]).to_lowercase();
            Err(problem("does nothing in this table", &format!("Move it under [{home}].")))
        }
        None if action.get_ref() == "none" => Ok(None),
        None => {
            let names: Vec<_> =
                Intent::ALL.iter().filter(|intent| intent.works_in(context)).map(|intent| intent.name()).collect();
            Err(problem("is not an action", &suggestion(action.get_ref(), &names)))
        }
    }
}

/// The character that a key types, if it types one.
pub fn typed(key: KeyEvent) -> Option<char> {
    match key.code {
        KeyCode::Char(character) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => Some(character),
        _ => None,
    }
}
