//! The user's rules: commands by their leading words, and hosts, tools and folders by name.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::concern::Subject;
use super::spelling;
use crate::problem::Problem;
use crate::shell::{self, Build, END, Part, Risk, Script, Spelling, Word, program_name};

const DRY_RUN: &str = "--dry-run";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

impl Rules {
    pub fn with(mut self, more: Self) -> Self {
        self.allow.extend(more.allow);
        self.deny.extend(more.deny);
        self
    }

    /// Spells out `~` in the rules for folders.
    pub fn at_home(mut self, home: &Path) -> Self {
        for rule in &mut self.allow {
            if let Some((kind @ ("read" | "write"), path)) = spelling::kind(&spelling::own(&rule.clone()))
                && let Some(below) = path.strip_prefix("~/")
            {
                *rule = format!("{kind}:{}", home.join(below).display());
            }
        }
        self
    }

    /// Each with the reason.
    pub fn that_never_match(&self) -> impl Iterator<Item = (&str, Problem)> {
        let all = self.allow.iter().map(|rule| (rule, false)).chain(self.deny.iter().map(|rule| (rule, true)));
        all.filter_map(|(rule, is_deny)| Some((rule.as_str(), spelling::flaw(rule, is_deny)?)))
    }

    pub(super) fn covering(&self, subject: &Subject) -> Option<&str> {
        self.allow.iter().map(String::as_str).find(|rule| subject.is_covered_by(rule))
    }

    pub(super) fn denying_subject(&self, subject: &Subject) -> Option<&str> {
        self.deny.iter().map(String::as_str).find(|rule| subject.is_covered_by(rule))
    }

    /// The allow rules that cover this part.
    pub(super) fn allowing<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = &'a str> {
        self.allow.iter().map(String::as_str).filter(|rule| allows(rule, part))
    }

    /// The allow rules that cover one of the part's targets.
    pub(super) fn allowing_target(&self, part: &Part, build: &Build, target: &str) -> Vec<&str> {
        self.allow.iter().map(String::as_str).filter(|rule| allows_target(rule, part, build, target)).collect()
    }

    /// The first deny rule that covers a part of the script, or may cover what could not be read of it.
    pub(super) fn denying(&self, command: &str, script: &Script) -> Option<&str> {
        let rules: Vec<_> = self.deny.iter().map(|rule| (rule.as_str(), words(rule), is_open_ended(rule))).collect();
        if rules.is_empty() {
            return None;
        }
        let is_opaque = !script.is_whole || script.parts.iter().any(|part| part.meaning.risks.contains(&Risk::Opaque));
        let unread =
            script.parts.iter().filter_map(|part| part.meaning.carried.as_deref()).chain(is_opaque.then_some(command));
        let parsed = script.parts.iter().flat_map(|part| part.spellings.iter().chain(&part.wrapped)).cloned();
        parsed.chain(unread.flat_map(shell::guess_commands)).find_map(|spelling| {
            rules.iter().find(|(_, rule, is_open)| denies(rule, *is_open, &spelling)).map(|(text, ..)| *text)
        })
    }
}

/// A rule that covers this part and others of its kind.
pub fn propose(part: &Part) -> Option<String> {
    let command = part.meaning.rule.as_ref()?;
    let command = if part.meaning.is_dry_run { format!("{command} {DRY_RUN}") } else { command.clone() };
    with_variables(part, &command).filter(|rule| allows(rule, part))
}

/// A rule that covers this target and no other.
pub fn propose_target(part: &Part, build: &Build, target: &str) -> Option<String> {
    with_variables(part, &name_target(part, build, target))
        .filter(|rule| !rule.contains(['$', '`', '*']) && allows_target(rule, part, build, target))
}

/// The command as it would be with only this target.
pub fn name_target(part: &Part, build: &Build, target: &str) -> String {
    let lead = part.spellings.last().and_then(|spelling| lead(spelling, build)).unwrap_or_default();
    let is_dry = |setting: &&String| part.meaning.is_dry_run && Build::DRY_RUN_FLAGS.contains(&setting.as_str());
    let words = lead
        .iter()
        .chain(&build.source)
        .chain(build.settings.iter().filter(is_dry))
        .map(String::as_str)
        .chain([target]);
    Word::line(&words.map(Word::literal).collect::<Vec<_>>())
}

fn with_variables(part: &Part, command: &str) -> Option<String> {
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
    let rule = part.meaning.risks.iter().filter_map(assignment).collect::<String>() + command;
    (crate::text::visible(&rule) == rule).then_some(rule)
}

/// Whether a rule spells out this flag or assignment.
pub fn holds(rule: &str, needed: &str) -> bool {
    split(rule).iter().any(|word| word == needed || (needed.starts_with('-') && word.split('=').next() == Some(needed)))
}

fn split(rule: &str) -> Spelling {
    let rule = spelling::own(rule);
    let rule = rule.strip_suffix('*').unwrap_or(&rule);
    shlex::split(rule).unwrap_or_else(|| rule.split_whitespace().map(str::to_owned).collect())
}

/// As in `npm run deploy*`, whose last word is only the beginning of one.
fn is_open_ended(rule: &str) -> bool {
    spelling::own(rule).strip_suffix('*').is_some_and(|words| !words.ends_with(' '))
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
    let mut rule = words(rule);
    let is_exact = rule.pop_if(|last| last == END).is_some();
    // A dry run may be spelled in other ways, and its flag may stand anywhere.
    if part.meaning.is_dry_run && !is_exact {
        rule.pop_if(|last| last == DRY_RUN);
    }
    let takes_dry_run_back = |word: &String| word.starts_with("--no-d") || word.starts_with("--dry-run=");
    let covers = |spelling: &Spelling| match spelling.strip_prefix(&rule[..]) {
        Some(rest) if is_exact => rest.is_empty(),
        Some(rest) => !(rule.iter().any(|word| word == DRY_RUN) && rest.iter().any(takes_dry_run_back)),
        None => false,
    };
    let asks_to_leave = part.wrapped.iter().filter(|spelling| spelling[0] == shell::OUTSIDE_PROGRAM);
    !rule.is_empty() && part.spellings.iter().chain(asks_to_leave).any(covers)
}

/// The words of a spelling up to and with the build tool.
fn lead<'a>(spelling: &'a [String], build: &Build) -> Option<&'a [String]> {
    spelling.get(..spelling.len().checked_sub(build.length)?)
}

/// A rule without targets covers them all. One with targets covers those, in the same build file, if all are asked for.
fn allows_target(rule: &str, part: &Part, build: &Build, target: &str) -> bool {
    let rule = words(rule);
    let covers = |lead: &[String]| {
        let Some(rest) = rule.strip_prefix(lead) else { return lead.starts_with(&rule) };
        let named = Build::read(&[std::slice::from_ref(&build.tool), rest].concat());
        named.map_or(rest.is_empty(), |named| {
            let is_general = named.targets.is_empty();
            (is_general || named.targets.iter().any(|name| name == target))
                && (named.source == build.source || (is_general && named.source.is_empty()))
                && named.targets.iter().all(|name| build.targets.contains(name))
                && named.settings.iter().all(|setting| build.settings.contains(setting))
        })
    };
    !rule.is_empty() && part.spellings.iter().filter_map(|spelling| lead(spelling, build)).any(covers)
}

/// Wider than [`allows`]: the program may be in any folder, and flags may stand anywhere and be joined.
fn denies(rule: &[String], is_open_ended: bool, spelling: &[String]) -> bool {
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
    let has_targets = || {
        let (named, build) = (Build::read(rule)?, Build::read(spelling)?);
        let is_there = |name: &String| build.targets.iter().any(|target| target == name || build.plain(target) == name);
        Some(
            !named.targets.is_empty()
                && named.targets.iter().all(is_there)
                && named.source.iter().all(|word| given.contains(word)),
        )
    };
    let mut operands = given.iter().filter(|word| !is_flag(word));
    let fits = |word: &String, given: &String| {
        given == word || (is_open_ended && wanted.last() == Some(word) && given.starts_with(word))
    };
    wanted.iter().filter(is_flag).all(has_flag)
        && (wanted.iter().filter(|word| !is_flag(word)).all(|word| operands.next().is_some_and(|it| fits(word, it)))
            || has_targets() == Some(true))
}
