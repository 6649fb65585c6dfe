//! Rejects an edit for the errors that it adds, never for those that the file already had.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Place;
use super::child::{Output, Running, exit_code};
use super::syntax::{Flaw, Syntax};
use super::text_file::hash;
use crate::text::one_line;

const MOST_ERRORS: usize = 10;
const LINTER_PATIENCE: Duration = Duration::from_secs(60);

/// A text before and after an edit, and the lines in which they differ, counted from 0.
pub struct Revision<'a> {
    before: &'a str,
    after: &'a str,
    pub removed: Range<usize>,
    pub added: Range<usize>,
}

impl<'a> Revision<'a> {
    pub fn new(before: &'a str, after: &'a str) -> Self {
        let (old, new): (Vec<_>, Vec<_>) = (before.lines().collect(), after.lines().collect());
        let start = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
        Self { before, after, removed: start..old.len() - end, added: start..new.len() - end }
    }

    /// Where an old line is now, unless it was replaced.
    fn moved(&self, line: usize) -> Option<usize> {
        match line {
            _ if line < self.removed.start => Some(line),
            _ if line >= self.removed.end => Some(line - self.removed.end + self.added.end),
            _ => None,
        }
    }

    fn is_same(&self, old: &Flaw, new: &Flaw) -> bool {
        let line = |text: &'a str, flaw: &Flaw| text.lines().nth(flaw.line).map(str::trim);
        without_numbers(&old.message) == without_numbers(&new.message)
            && self
                .moved(old.line)
                .map_or_else(|| line(self.before, old) == line(self.after, new), |line| line == new.line)
    }

    /// For a parser that stops at the first error. Mending one may bring an older one below it to light.
    fn adds(&self, old: Option<&Flaw>, new: &Flaw) -> bool {
        old.is_none_or(|old| {
            let was_parsed = self.moved(old.line).is_some_and(|reached| new.line < reached);
            !self.is_same(old, new) && (self.added.contains(&new.line) || was_parsed)
        })
    }

    /// An error in the top-level blocks that were edited, if those parsed by themselves before.
    async fn hidden_flaw(&self, syntax: Syntax, place: &Place) -> Option<Flaw> {
        let (old, new): (Vec<_>, Vec<_>) = (self.before.lines().collect(), self.after.lines().collect());
        let opens = |lines: &[&str], index: usize| {
            let word = lines.get(index).and_then(|line| line.split([' ', '\t', ':']).next()).unwrap_or_default();
            word.starts_with(|first: char| !")]}#".contains(first))
                && !["else", "elif", "except", "finally"].contains(&word)
        };
        let start = (0..=self.removed.start).rev().find(|&index| opens(&old, index) && opens(&new, index))?;
        let end = (self.removed.end.max(start + 1)..old.len()).find(|&index| opens(&old, index)).unwrap_or(old.len());
        let new_end = self.moved(end)?;
        if syntax == Syntax::Json || syntax.first_flaw(&old[start..end].join("\n"), place).await?.is_some() {
            return None;
        }
        let flaw = syntax.first_flaw(&new.get(start..new_end)?.join("\n"), place).await??;
        Some(Flaw { line: start + flaw.line, ..flaw })
    }

    fn newly_suspected(&self, syntax: Syntax) -> Vec<Flaw> {
        let mut new = syntax.suspected_flaws(self.after);
        let old = if new.is_empty() { Vec::new() } else { syntax.suspected_flaws(self.before) };
        // Recovery from an old error may take another course after an edit, far from it.
        let are_more = new.len() > old.len();
        new.retain(|new| !old.iter().any(|old| self.is_same(old, new)) && (are_more || self.added.contains(&new.line)));
        new
    }
}

/// Messages name lines, and those shift.
fn without_numbers(message: &str) -> String {
    message.split_whitespace().flat_map(str::chars).filter(|character| !character.is_ascii_digit()).collect()
}

fn listed(flaws: &[Flaw]) -> String {
    let lines = flaws.iter().take(MOST_ERRORS).map(|flaw| format!("- line {}: {}\n", flaw.line + 1, flaw.message));
    lines.collect()
}

pub struct Guard {
    linters: BTreeMap<String, String>,
    /// The last edit that only a grammar objected to: its file, and the hash of its result.
    doubted: Option<(PathBuf, String)>,
}

impl Guard {
    pub fn new(linters: BTreeMap<String, String>) -> Self {
        Self { linters, doubted: None }
    }

    /// Fails with the new errors. Otherwise gives remarks for the model, if any.
    pub async fn check(&mut self, place: &Place, path: &Path, revision: &Revision<'_>) -> Result<String, String> {
        let syntax = Syntax::of(path);
        let mut remarks = match syntax {
            Some(syntax) => self.check_syntax(syntax, place, path, revision).await?,
            None => String::new(),
        };
        let keys = [path.extension().and_then(|extension| extension.to_str()), syntax.map(Syntax::name)];
        if let Some(linter) = keys.into_iter().flatten().find_map(|key| self.linters.get(key)) {
            match new_complaints(linter, place, path, revision).await {
                Ok(complaints) if complaints.is_empty() => {}
                Ok(complaints) => return Err(format!("The linter says:\n{}\n{DO_NOT_REPEAT}", complaints.join("\n"))),
                Err(cause) => remarks += &format!("\nThe linter `{linter}` could not check this: {cause}"),
            }
        }
        Ok(remarks)
    }

    async fn check_syntax(
        &mut self,
        syntax: Syntax,
        place: &Place,
        path: &Path,
        revision: &Revision<'_>,
    ) -> Result<String, String> {
        let mut remark = String::new();
        match syntax.first_flaw(revision.after, place).await {
            Some(None) => return Ok(remark),
            Some(Some(new)) => {
                let old = syntax.first_flaw(revision.before, place).await.flatten();
                if revision.adds(old.as_ref().filter(|_| !revision.before.trim().is_empty()), &new) {
                    return Err(listed(&[new]) + DO_NOT_REPEAT);
                }
                // It may hide a new one below it, which the edited blocks alone or the grammar can still show.
                if let Some(hidden) = revision.hidden_flaw(syntax, place).await {
                    return Err(listed(&[hidden]) + DO_NOT_REPEAT);
                }
                remark = format!("\nAn older error is still there:\n{}", listed(&[new]));
            }
            None => {}
        }
        let (suspected, edit) =
            (revision.newly_suspected(syntax), Some((path.to_owned(), hash(revision.after.as_bytes()))));
        if suspected.is_empty() || self.doubted == edit {
            return Ok(remark);
        }
        self.doubted = edit;
        Err(listed(&suspected)
            + "This check is imperfect: if you are sure that the code is valid, repeat the same edit.")
    }
}

const DO_NOT_REPEAT: &str = "Correct the edit; the same one would be rejected again.";

/// The lines that the linter prints about the new text and not about the old.
async fn new_complaints(
    linter: &str,
    place: &Place,
    path: &Path,
    revision: &Revision<'_>,
) -> Result<Vec<String>, String> {
    let Some(after) = lint(linter, place, path, revision.after).await? else { return Ok(Vec::new()) };
    let before = if revision.before.is_empty() { None } else { lint(linter, place, path, revision.before).await? };
    if before.is_none() && after.trim().is_empty() {
        return Ok(vec!["(it failed without a word)".to_owned()]);
    }
    let mut old: Vec<_> = before.iter().flat_map(|output| output.lines()).map(without_numbers).collect();
    // Fewer lines mean that it got better, whatever a closing "1 error" says instead of "2 errors".
    let has_improved = after.lines().count() < old.len();
    let mut is_new = |line: &&str| {
        let known = old.iter().position(|old| *old == without_numbers(line)).map(|index| old.swap_remove(index));
        known.is_none() && !line.trim().is_empty() && (!has_improved || line.contains(&place.name(path)))
    };
    Ok(after.lines().filter(&mut is_new).take(MOST_ERRORS * 2).map(|line| one_line(line, 300)).collect())
}

/// Runs it on a copy, so that the file itself stays untouched. Gives its output if it fails.
async fn lint(linter: &str, place: &Place, path: &Path, text: &str) -> Result<Option<String>, String> {
    let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
    let copy = scratch.path().join(path.file_name().unwrap_or_default());
    std::fs::write(&copy, text).map_err(|error| error.to_string())?;
    let line = if linter.contains("{file}") { linter.to_owned() } else { format!("{} {{file}}", linter.trim_end()) };
    let line = ["\"{file}\"", "'{file}'", "{file}"].iter().fold(line, |line, slot| line.replace(slot, "\"$1\""));
    let mut command = place.command(Path::new("/bin/sh"));
    command.arg("-c").arg(format!("exec 2>&1 </dev/null\n{line}")).arg("sh").arg(&copy);
    let (mut running, mut output) =
        (Running::start(&mut command).map_err(|error| error.to_string())?, Output::default());
    let status =
        output.read_until(&mut running.output, tokio::time::timeout(LINTER_PATIENCE, running.child.wait())).await;
    let output = output.text().replace(&*copy.to_string_lossy(), &place.name(path));
    match exit_code(status.map_err(|_| "it timed out")?.map_err(|error| error.to_string())?) {
        0 => Ok(None),
        126 | 127 => Err(one_line(&output, 200)),
        _ => Ok(Some(output)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Environment;

    #[tokio::test]
    async fn only_new_errors_are_rejected() {
        let place = Place::new(std::env::temp_dir(), Environment::current());
        let cases = [
            ("a.py", "def f():\n    return 1\n", "def f():\nreturn 1\n", false),
            ("a.py", "def f(a):\n    pass\n", "def f(a, a):\n    pass\n", false),
            ("a.py", "x = 1\ndef f(:\n", "x = 1\ny = 2\ndef f(:\n", true),
            ("a.py", "x = 1\n\ndef f(:\n", "x = = 1\n\ndef f(:\n", false),
            ("a.py", "x = = 1\ny = 2\nz = = 3\n", "x = 1\ny = 2\nz = = 3\n", true),
            ("a.py", "x = = 1\n\ny = 2\n", "x = = 1\n\ny = 3\n", true),
            ("a.py", "x = = 1\n\ny = 2\n", "x = = 1\n\ny = (2\n", false),
            ("a.py", "x = = 1\ndef f():\n    return 1\n", "x = = 1\ndef f():\n    y = 1\n      return y\n", false),
            (
                "a.py",
                "x = = 1\ndef f():\n    y = 1\nz = 1\n",
                "x = = 1\ndef f():\n    y = 1\n    return y\nz = 1\n",
                true,
            ),
            ("a.toml", "a = = 1\nb = 1\n", "a = = 1\nb = [1\n", false),
            ("a.json", "{\n\"a\": 1\n}\n", "{\n\"a\": 1,\n}\n", false),
            ("a.json", "// note\n{\n\"a\": 1\n}\n", "// note\n{\n\"a\": 2\n}\n", true),
            ("a.json", "", "{", false),
            ("tsconfig.json", "{}", "{} // note", true),
            ("a.toml", "a = 1\n", "a = 1\na = 2\n", false),
            ("a.rs", "fn a() {}\n", "fn a() {\n", false),
            ("a.rs", "fn a() {}\n\nfn b() { let = ; }\n", "fn a() {\n    go();\n}\n\nfn b() { let = ; }\n", true),
            ("a.rs", "fn a() { let = ; }\n\nfn b() {}\n", "fn a() { let = ; }\n\nfn b() { go(; }\n", false),
            ("a.js", "let a = 1;\n", "let a = (1;\n", false),
            ("a.ts", "let a = 1;\n", "let a: number = <number>1;\n", true),
            ("a.tsx", "let a = 1;\n", "let a = <b>hi</b>;\n", true),
            ("a.go", "package a\n", "package a\nfunc f() {\n", false),
            ("a.go", "package a\n", "package a\ntype T struct{}", true),
            ("a.txt", "", "(((", true),
        ];
        for (name, before, after, is_allowed) in cases {
            let checked =
                Guard::new(BTreeMap::new()).check(&place, Path::new(name), &Revision::new(before, after)).await;
            assert_eq!(checked.is_ok(), is_allowed, "{name}: {after:?} gave {checked:?}");
        }
    }
}
