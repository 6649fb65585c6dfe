//! What must be verified before a run is done, and how it is read from flags, forms and settings.

use std::collections::HashSet;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Deserializer, Serialize};

use super::{check_item, is_default, item_key, trim_item};
use crate::problem::{Problem, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Goal {
    /// Shell commands that must all succeed.
    #[serde(deserialize_with = "one_or_many")]
    pub checks: Vec<String>,
    /// A command that runs tests. Those that it runs at the start must pass at the end.
    #[serde(skip_serializing_if = "is_default")]
    pub tests: Option<String>,
    /// A backlog: each of these must pass `verify`.
    #[serde(skip_serializing_if = "is_default")]
    pub items: Vec<String>,
    /// How many distinct items of the agent's own finding must pass `verify`.
    #[serde(skip_serializing_if = "is_default")]
    pub count: Option<usize>,
    /// Judges the item in `$FOREDECK_ITEM`.
    #[serde(skip_serializing_if = "is_default")]
    pub verify: Option<String>,
    /// Globs of files that the run must not change.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "one_or_many")]
    pub protect: Vec<String>,
    /// Exceptions to `protect`, and to the protection of the scripts that the commands name.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "one_or_many")]
    pub unprotect: Vec<String>,
}

pub fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Texts {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Texts::deserialize(deserializer)? {
        Texts::One(text) => vec![text],
        Texts::Many(texts) => texts,
    })
}

impl Goal {
    /// Whether there is nothing to verify. Files may still be protected.
    pub fn is_empty(&self) -> bool {
        self.checks.is_empty() && self.tests.is_none() && self.item_target() == 0
    }

    /// How many items must be verified: the length of the backlog, or the count.
    pub fn item_target(&self) -> usize {
        self.count.unwrap_or(self.items.len())
    }

    pub fn commands(&self) -> impl Iterator<Item = &String> {
        self.checks.iter().chain(&self.tests).chain(&self.verify)
    }

    /// Each part that this goal leaves out is taken from `defaults`.
    pub fn or(self, defaults: Self) -> Self {
        let list = |own: Vec<String>, default| if own.is_empty() { default } else { own };
        let (items, count) = match self.count.is_some() || !self.items.is_empty() {
            true => (self.items, self.count),
            false => (defaults.items, defaults.count),
        };
        Self {
            checks: list(self.checks, defaults.checks),
            tests: self.tests.or(defaults.tests),
            verify: self.verify.or(defaults.verify.filter(|_| count.is_some() || !items.is_empty())),
            items,
            count,
            protect: list(self.protect, defaults.protect),
            unprotect: list(self.unprotect, defaults.unprotect),
        }
    }

    /// Drops blank and repeated items and repeated checks, then checks the rest.
    pub fn validated(mut self) -> Result<Self> {
        self.items = distinct_items(self.items.iter().map(String::as_str));
        let mut seen = HashSet::new();
        self.checks.retain(|check| seen.insert(check.clone()));
        self.check().map(|()| self)
    }

    pub fn check(&self) -> Result<()> {
        let refuse = |cause: &str, remedy: &str| Err(Problem::usage(cause, remedy));
        let is_blank = |command: &String| command.trim().is_empty();
        if self.checks.iter().any(is_blank) {
            return refuse("a check is empty, so it would always pass", "Give a command, such as `cargo test`.");
        }
        if self.tests.iter().any(is_blank) {
            return refuse("the tests command is empty", "Give one, such as `cargo test` or `pytest`.");
        }
        if self.verify.iter().any(is_blank) {
            return refuse("the verify command is empty, so every item would pass", VERIFY_EXAMPLE);
        }
        if self.commands().any(|command| command.contains('\0')) {
            return refuse("a command of the goal holds a zero byte", "Type it again as plain text.");
        }
        match (self.items.is_empty(), self.count, &self.verify) {
            (_, Some(0), _) => return refuse("a count of zero would be met at once", "Give a count of 1 or more."),
            (false, Some(_), _) => {
                return refuse(
                    "a goal cannot have both items and a count",
                    "Give items if you know them, or a count if the agent must find them.",
                );
            }
            (false, _, None) | (_, Some(_), None) => return refuse("the items have no verify command", VERIFY_EXAMPLE),
            (true, None, Some(_)) => {
                return refuse("the verify command has no items to judge", "Add --items FILE or --count N.");
            }
            _ => {}
        }
        let mut keys = HashSet::new();
        for item in &self.items {
            check_item(item)?;
            if !keys.insert(item_key(item)) {
                return refuse(&format!("the item `{item}` is listed twice"), "List each item once.");
            }
        }
        globs(&self.protect).and(globs(&self.unprotect)).map(drop)
    }

    /// A leading slash stands for the top of the project, so a full path would protect nothing.
    pub fn within(mut self, project: &std::path::Path) -> Self {
        let top = format!("{}/", project.display());
        for pattern in self.protect.iter_mut().chain(&mut self.unprotect) {
            *pattern = pattern.strip_prefix(&top).map_or_else(|| pattern.clone(), |rest| format!("/{rest}"));
        }
        self
    }
}

const VERIFY_EXAMPLE: &str = "Give a command that judges one item, such as --verify 'mypy \"$FOREDECK_ITEM\"'.";

/// As in `.gitignore`: a pattern without a slash matches at any depth, and a folder covers what it holds.
pub fn globs(patterns: &[String]) -> Result<GlobSet> {
    let remedy = "Give a glob from the top of the project, such as `tests/**` or `*.snap`.";
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let trimmed = pattern.trim().trim_end_matches('/');
        let path = trimmed.trim_start_matches("./").trim_start_matches('/');
        if path.is_empty() || path == "." || path.starts_with("../") {
            return Err(Problem::usage(format!("`{pattern}` names no file inside the project"), remedy));
        }
        let depth = if trimmed.contains('/') { "" } else { "**/" };
        for form in [format!("{depth}{path}"), format!("{depth}{path}/**")] {
            let glob = GlobBuilder::new(&form).literal_separator(true).build();
            set.add(glob.map_err(|error| Problem::usage(format!("`{pattern}` is no glob: {}", error.kind()), remedy))?);
        }
    }
    set.build().map_err(|error| Problem::usage(error.to_string(), remedy))
}

fn distinct_items<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut keys = HashSet::new();
    lines.map(trim_item).filter(|item| !item.is_empty() && keys.insert(item_key(item))).map(str::to_owned).collect()
}

/// Git lists `café.py` as `"caf\303\251.py"`. Nothing if the line is not such a name.
fn unquoted(line: &str) -> Option<String> {
    let mut rest = line.strip_prefix('"')?.strip_suffix('"').filter(|inner| inner.contains('\\'))?.as_bytes();
    let mut name = Vec::new();
    while !rest.is_empty() {
        let byte;
        (byte, rest) = match rest {
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] => (*byte, rest),
            [b'\\', rest @ ..] => (u8::from_str_radix(str::from_utf8(rest.get(..3)?).ok()?, 8).ok()?, &rest[3..]),
            [b'"', ..] | [] => return None,
            [byte, rest @ ..] => (*byte, rest),
        };
        name.push(byte);
    }
    String::from_utf8(name).ok().filter(|name| check_item(name).is_ok())
}

/// The items of a list, one a line, however it was saved.
pub fn read_items(text: &str) -> Result<Vec<String>> {
    let text = text.trim_end_matches('\u{1a}').replace("\r\n", "\n");
    let lines = || text.split(['\n', '\r']);
    for (index, line) in lines().enumerate().filter(|(_, line)| !trim_item(line).is_empty()) {
        check_item(trim_item(line)).map_err(|problem| problem.during(&format!("line {}", index + 1)))?;
    }
    let unquoted: Vec<_> = lines().map(|line| unquoted(trim_item(line)).unwrap_or_else(|| line.to_owned())).collect();
    let items = distinct_items(unquoted.iter().map(String::as_str));
    if items.is_empty() {
        return Err(Problem::usage("the list of items is empty", "Put one item on each line."));
    }
    Ok(items)
}

/// A goal as it is typed into a form. A blank field is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GoalForm {
    /// One command a line.
    pub checks: String,
    pub tests: String,
    /// The text of the items file, if one was named.
    pub items: Option<String>,
    pub verify: String,
    pub count: String,
    /// One glob a line.
    pub protect: String,
}

impl GoalForm {
    pub fn build(&self) -> Result<Goal> {
        let field = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let goal = Goal {
            checks: self.checks.lines().filter_map(field).collect(),
            tests: field(&self.tests),
            items: self.items.as_deref().map(read_items).transpose()?.unwrap_or_default(),
            count: field(&self.count).as_deref().map(read_count).transpose()?,
            verify: field(&self.verify),
            protect: self.protect.lines().filter_map(field).collect(),
            unprotect: Vec::new(),
        };
        goal.validated()
    }
}

pub fn read_count(text: &str) -> Result<usize> {
    let wrong = |_| {
        Problem::usage(
            format!("`{text}` is not a count"),
            format!("Give a whole number in digits, such as 100, up to {}.", u32::MAX),
        )
    };
    text.trim().parse::<u32>().map(|count| count as usize).map_err(wrong)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_as_people_save_it_is_the_clean_list() {
        let untidy = "\u{feff}a.py \r\n\r\n\u{a0}b c\t\r./a.py\ncaf\u{e9}\ncafe\u{301}\n\u{200b}\n\u{1a}";
        assert_eq!(read_items(untidy).unwrap(), ["a.py", "b c", "caf\u{e9}"]);
        assert_eq!(read_items(r#""caf\303\251 \"a\".py""#).unwrap(), ["caf\u{e9} \"a\".py"]);
        assert_eq!(read_items("\"quoted\"\n\"a\\d\"").unwrap(), ["\"quoted\"", "\"a\\d\""]);
        assert!(read_items("\u{feff} \r\n").unwrap_err().cause.contains("empty"));
        assert!(read_items("a\r\nb\0c").unwrap_err().cause.starts_with("line 2"));
    }

    #[test]
    fn a_form_is_held_to_the_same_rules_as_flags() {
        let form =
            |count: &str, verify: &str| GoalForm { count: count.into(), verify: verify.into(), ..<_>::default() };
        assert_eq!(form(" 5 ", "true").build().unwrap().item_target(), 5);
        assert!(form("", " ").build().unwrap().is_empty());
        for (count, verify, cause) in
            [("0", "true", "zero"), ("ten", "true", "not a count"), ("5", "", "no verify"), ("", "true", "no items")]
        {
            assert!(form(count, verify).build().unwrap_err().cause.contains(cause), "{cause}");
        }
    }

    #[test]
    fn settings_give_the_parts_that_a_goal_leaves_out() {
        let defaults: Goal = toml::from_str("checks = 'make lint'\ntests = 'pytest'\nprotect = ['tests']").unwrap();
        let goal = Goal { tests: Some("tox".into()), ..Goal::default() }.or(defaults);
        assert_eq!(goal.commands().collect::<Vec<_>>(), ["make lint", "tox"]);
        assert_eq!(goal.protect, ["tests"]);
        assert!(toml::from_str::<Goal>("chekcs = ['true']").is_err());
    }

    #[test]
    fn globs_match_as_in_gitignore() {
        let set = globs(&["tests/".into(), "*.snap".into(), "./ci/*.sh".into()]).unwrap();
        assert!(["tests/a/b.py", "src/tests/c", "a/b.snap", "ci/x.sh"].iter().all(|path| set.is_match(path)));
        assert!(!["tests.py", "ci/deep/x.sh", "src/ci/x.sh"].iter().any(|path| set.is_match(path)));
    }
}
