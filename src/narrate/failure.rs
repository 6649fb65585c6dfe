//! Finds a failure that the exit code hides, as in `git push | tail` or `mv a b; ls`, by what the program printed.

use crate::shell::{Part, Role, Script};
use crate::text::printable;

/// Errors come last, and output can be huge.
const LINES_SEARCHED: usize = 200;
const GIT_ERRORS: &[&str] = &["fatal: ", "error: ", "! [", "CONFLICT (", "Aborting"];
/// All that `tail` may leave of a push that was rejected.
const PUSH_ERRORS: &[&str] = &["hint: Updates were rejected", "hint: See the 'Note about fast-forwards'"];
const COMMIT_ERRORS: &[&str] = &["nothing to commit", "no changes added to commit", "nothing added to commit"];

/// The line that shows it, for a command that has exited with 0.
pub fn hidden_failure(script: &Script, output: &str) -> Option<String> {
    // A lone command's exit code is its own.
    let parts = script.parts.iter().filter(|_| script.parts.len() > 1);
    let acting = parts.filter(|part| part.meaning.deeds.iter().any(|deed| deed.role == Role::Effect));
    let has_status = script.runs_git("status");
    let openings: Vec<_> = acting.flat_map(|part| openings(part, has_status)).collect();
    let is_error = |line: &String| {
        !line.contains(": warning:") && openings.iter().any(|opening| line.starts_with(opening.as_str()))
    };
    let lines = output.lines().rev().take(if openings.is_empty() { 0 } else { LINES_SEARCHED });
    lines.map(|line| printable(line).trim().to_owned()).filter(is_error).last()
}

fn words(part: &Part) -> Vec<&str> {
    part.spellings.last().into_iter().flatten().map(String::as_str).collect()
}

/// How the lines begin with which this part says that it has failed.
fn openings(part: &Part, has_status: bool) -> Vec<String> {
    let openings = match words(part)[..] {
        ["git", "push", ..] => [GIT_ERRORS, PUSH_ERRORS].concat(),
        // `git status` prints the same words after a commit that was made.
        ["git", "commit", ..] if !has_status => [GIT_ERRORS, COMMIT_ERRORS].concat(),
        ["git", ..] => GIT_ERRORS.to_vec(),
        ["npm", ..] => vec!["npm error ", "npm ERR! "],
        ["pnpm", ..] => vec!["ERR_PNPM_"],
        ["pip" | "pip3", ..] => vec!["ERROR: Could not", "ERROR: No matching", "error: "],
        ["cargo" | "uv", ..] => vec!["error: "],
        [
            program @ ("mv" | "cp" | "rm" | "rmdir" | "mkdir" | "ln" | "chmod" | "touch" | "sed" | "tee" | "curl"),
            ..,
        ] => {
            return vec![format!("{program}: ")];
        }
        _ => Vec::new(),
    };
    openings.into_iter().map(str::to_owned).collect()
}
