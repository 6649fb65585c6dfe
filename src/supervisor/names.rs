//! Naming runs, and finding one by its name.

use std::path::Path;

use crate::config::close_word;
use crate::journal::Journal;
use crate::problem::{Problem, Result};
use crate::run::Run;

const LONGEST: usize = 64;
const FILLER: &[&str] = &["a", "an", "and", "can", "for", "in", "it", "of", "on", "please", "the", "to", "with", "you"];

/// The name that the user gave, or one made from the first words of the task.
pub fn choose(given: &str, task: &str, taken: &[String]) -> Result<String> {
    let is_free = |name: &String| !taken.contains(name);
    if given.is_empty() {
        return Ok(from_task(task, taken));
    }
    let is_plain = given.chars().all(|character| character.is_alphanumeric() || "-_.".contains(character));
    if !is_plain || given.starts_with(['-', '.']) || given.chars().count() > LONGEST {
        let remedy = format!("Use up to {LONGEST} letters, digits, `-`, `_` and `.`, starting with a letter or digit.");
        return Err(Problem::usage(format!("`{given}` cannot be a run's name"), remedy));
    }
    Some(given.to_owned()).filter(is_free).ok_or_else(|| {
        Problem::new(format!("this project already has a run named `{given}`"), "Choose another name, or leave it out.")
    })
}

/// The stem, or the stem with the first number that makes it free.
pub fn numbered(stem: &str, taken: &[String]) -> String {
    if taken.iter().any(|name| name == stem) { numbered_from(2, stem, taken) } else { stem.to_owned() }
}

pub async fn find(journal: &Journal, project: &Path, name: &str) -> Result<Run> {
    if let Some(run) = journal.named(project, name).await? {
        return Ok(run);
    }
    let names = journal.names(project).await?;
    let known: Vec<_> = names.iter().map(String::as_str).collect();
    let hint = close_word(name, &known).map(|close| format!("Did you mean `{close}`? "));
    let remedy = format!("{}`foredeck list` shows this project's runs.", hint.unwrap_or_default());
    Err(Problem::new(format!("there is no run named `{name}` in {}", project.display()), remedy))
}

/// A stem is taken if any run is numbered after it.
pub fn stems(names: &[String]) -> Vec<String> {
    let numbered = names.iter().filter_map(|name| name.rsplit_once('-'));
    numbered.filter(|(_, number)| number.parse::<usize>().is_ok()).map(|(stem, _)| stem.to_owned()).collect()
}

fn numbered_from(first: usize, stem: &str, taken: &[String]) -> String {
    (first..).map(|number| format!("{stem}-{number}")).find(|name| !taken.contains(name)).unwrap_or_default()
}

fn from_task(task: &str, taken: &[String]) -> String {
    let words = task.split(|character: char| !character.is_alphanumeric()).map(str::to_lowercase);
    let words: Vec<_> = words.filter(|word| !word.is_empty() && !FILLER.contains(&word.as_str())).take(3).collect();
    let name: String = words.join("-").chars().take(28).collect();
    // A one-word name could be one of Foredeck's commands, and `foredeck NAME` would run that.
    match words.len() {
        0 => numbered_from(1, "run", taken),
        1 => numbered_from(1, &name, taken),
        _ => numbered(name.trim_end_matches('-'), taken),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_from_the_task_and_stay_unique() {
        let taken = ["fix-date-parser".to_owned()];
        assert_eq!(choose("", "Please fix the date parser in api/", &[]).unwrap(), "fix-date-parser");
        assert_eq!(choose("", "Fix the date parser", &taken).unwrap(), "fix-date-parser-2");
        assert_eq!(choose("", "???", &[]).unwrap(), "run-1");
        assert_eq!(choose("", "Refactor", &["refactor-1".to_owned()]).unwrap(), "refactor-2");
        assert!(choose("fix-date-parser", "x", &taken).is_err());
        assert!(choose("../x", "x", &[]).unwrap_err().is(crate::problem::ProblemKind::Usage));
    }
}
