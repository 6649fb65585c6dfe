//! What the policy knows of the machine beyond the workspace, and what it has a sandbox let through.

use super::Address;
use crate::shell::{Form, Part, Risk};

pub trait Machine {
    /// `path` lies outside the workspace. It is absolute, or starts with `~`.
    fn place(&self, path: &str) -> Place;
    /// Whether a sandbox reaches it unasked.
    fn reaches(&self, address: &Address) -> bool;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Absolute.
    pub path: String,
    pub sight: Sight,
    /// The folder that a rule for it would name, if that is narrow enough to propose.
    pub folder: Option<String>,
}

/// What a program in a sandbox can do with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    Writable,
    Readable,
    Hidden,
}

/// What a sandbox must let through, for one step, if an action is to work.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    pub commands: Vec<OutsideCommand>,
    pub openings: Vec<Opening>,
    pub addresses: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opening {
    pub path: String,
    pub need: Need,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Read,
    /// The file is written where it is, as a shell's redirect does.
    WriteInPlace,
    /// The file may be created, deleted or replaced by another.
    Replace,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutsideCommand {
    /// Its words, up to the first that is known only when it runs.
    pub words: Vec<String>,
    /// Whether those are all its words.
    pub is_whole: bool,
    /// The names of the variables that are set for it.
    pub variables: Vec<String>,
}

impl Grant {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn extend(&mut self, more: Self) {
        self.commands.extend(more.commands);
        self.openings.extend(more.openings);
        self.addresses.extend(more.addresses);
    }
}

impl OutsideCommand {
    pub(super) fn of(part: &Part) -> Option<Self> {
        // The shell puts the home folder in the place of `~`.
        let known = part.started.iter().take_while(|word| word.form == Form::Literal && !word.text.contains('~'));
        let words: Vec<_> = known.map(|word| word.text.clone()).collect();
        (!words.is_empty()).then(|| Self {
            is_whole: words.len() == part.started.len(),
            words,
            variables: variables(part),
        })
    }

    pub fn matches(&self, words: &[String]) -> bool {
        if self.is_whole { words == self.words } else { words.starts_with(&self.words) }
    }
}

pub(super) fn variables(part: &Part) -> Vec<String> {
    let name = |risk: &Risk| match risk {
        Risk::Variable(assignment) => assignment.split('=').next().map(str::to_owned),
        _ => None,
    };
    part.meaning.risks.iter().filter_map(name).collect()
}
