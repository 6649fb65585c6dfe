//! The user's rules: commands by their leading words.

use serde::{Deserialize, Serialize};

use crate::shell::{self, Part, Risk, Script, Spelling, program_name};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

impl Rules {
    /// The allow rules that cover this part.
    pub(super) fn allowing<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = &'a str> {
        self.allow.iter().map(String::as_str).filter(|rule| allows(rule, part))
    }

    /// The first deny rule that covers a part of the script, or may cover what could not be read of it.
    pub(super) fn denying(&self, command: &str, script: &Script) -> Option<&str> {
        let rules: Vec<_> = self.deny.iter().map(|rule| (rule.as_str(), words(rule))).collect();
        if rules.is_empty() {
            return None;
        }
        let is_opaque = !script.is_whole || script.parts.iter().any(|part| part.meaning.risks.contains(&Risk::Opaque));
        let unread =
            script.parts.iter().filter_map(|part| part.meaning.carried.as_deref()).chain(is_opaque.then_some(command));
        let parsed = script.parts.iter().flat_map(|part| part.spellings.iter().chain(&part.wrapped)).cloned();
        parsed
            .chain(unread.flat_map(shell::guess_commands))
            .find_map(|spelling| rules.iter().find(|(_, rule)| denies(rule, &spelling)).map(|(text, _)| *text))
    }
}

/// A rule that covers this part and others of its kind.
pub fn propose(part: &Part) -> Option<String> {
    // Code that may run anyway may as well run with the same variables.
    let assignment = |risk: &Risk| match risk {
        Risk::Variable(text)
            if part.meaning.risks.contains(&Risk::ProjectCode) && super::risks::concern(risk, part).is_some() =>
        {
            (text.contains('=') && !text.contains(['$', '`', '\'', '"', '\\', ' ', '\n', '\t']))
                .then(|| format!("{text} "))
        }
        _ => None,
    };
    let rule = part.meaning.risks.iter().filter_map(assignment).collect::<String>() + part.meaning.rule.as_ref()?;
    (allows(&rule, part) && crate::text::visible(&rule) == rule).then_some(rule)
}

/// Whether a rule spells out this flag or assignment.
pub fn holds(rule: &str, needed: &str) -> bool {
    split(rule).iter().any(|word| word == needed || (needed.starts_with('-') && word.split('=').next() == Some(needed)))
}

fn split(rule: &str) -> Spelling {
    shlex::split(rule).unwrap_or_else(|| rule.split_whitespace().map(str::to_owned).collect())
}

/// The words of a rule, without the variables that it may start with.
fn words(rule: &str) -> Spelling {
    let mut words: Vec<_> = split(rule).into_iter().skip_while(|word| word.contains('=')).collect();
    words.pop_if(|last| last == "*");
    if words.get(..2).is_some_and(|lead| lead == ["docker", "compose"]) {
        words.splice(..2, ["docker-compose".to_owned()]);
    }
    words.iter_mut().take(1).for_each(|program| *program = program_name(program).to_owned());
    words
}

fn allows(rule: &str, part: &Part) -> bool {
    let rule = words(rule);
    !rule.is_empty() && part.spellings.iter().any(|spelling| spelling.starts_with(&rule))
}

/// Wider than [`allows`]: the program may be in any folder, and flags may stand anywhere and be joined.
fn denies(rule: &[String], spelling: &[String]) -> bool {
    let (Some((program, wanted)), Some((given_program, given))) = (rule.split_first(), spelling.split_first()) else {
        return false;
    };
    let file = |path: &str| program_name(path.rsplit('/').next().unwrap_or_default()).to_owned();
    if program != given_program && *program != file(given_program) {
        return false;
    }
    let is_flag = |word: &&String| word.starts_with('-');
    let has_letter =
        |letter| given.iter().any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(letter));
    let has_flag = |flag: &String| match flag.strip_prefix("--") {
        Some(_) => given.iter().any(|word| word == flag || word.split('=').next() == Some(flag)),
        None => flag.chars().skip(1).all(has_letter),
    };
    let mut operands = given.iter().filter(|word| !is_flag(word));
    wanted.iter().filter(is_flag).all(has_flag)
        && wanted.iter().filter(|word| !is_flag(word)).all(|word| operands.next() == Some(word))
}
