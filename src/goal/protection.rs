//! The files that a run must leave alone, since its verdicts depend on them.

use globset::GlobSet;

use crate::problem::Result;
use crate::run::{EffectKind, FileEffect, Goal, globs, item_key};

const INTERPRETERS: &[&str] = &[
    ".", "awk", "bash", "bun", "dash", "deno", "fish", "ksh", "lua", "node", "perl", "php", "pwsh", "python",
    "Rscript", "ruby", "sh", "source", "ts-node", "tsx", "zsh",
];
/// Words that stand before the program that does the work.
const LEAD_INS: &[&str] = &[
    "!", "{", "bundle", "command", "do", "else", "env", "exec", "if", "nice", "npx", "pipenv", "poetry", "run", "then",
    "time", "timeout", "until", "uv", "while", "xargs",
];

pub struct Protection {
    protected: GlobSet,
    excepted: GlobSet,
    scripts: Vec<String>,
}

impl Protection {
    /// The commands run in `folder`, which is counted from the top of the project.
    pub fn of(goal: &Goal, folder: &str) -> Result<Self> {
        let scripts = goal.commands().flat_map(|command| scripts(command));
        let scripts = scripts.map(|script| item_key(&format!("./{folder}/{script}"))).collect();
        Ok(Self { protected: globs(&goal.protect)?, excepted: globs(&goal.unprotect)?, scripts })
    }

    pub fn is_empty(&self) -> bool {
        self.protected.is_empty() && self.scripts.is_empty()
    }

    /// A script that did not exist is not protected: writing it may be the task.
    pub fn forbids(&self, effect: &FileEffect) -> bool {
        let path = effect.path.as_path();
        let is_script = effect.kind != EffectKind::Created && self.scripts.contains(&effect.path.to_string());
        (is_script || self.protected.is_match(path)) && !self.excepted.is_match(path)
    }
}

/// The files that a command runs, as opposed to those that it only examines.
pub(super) fn scripts(command: &str) -> Vec<String> {
    let (mut folder, mut found) = (String::new(), Vec::new());
    // Splitting inside quotes too finds the scripts of a nested `sh -c`.
    for part in command.split([';', '&', '|', '(', ')', '`', '\n']) {
        let loosely = || part.split_whitespace().map(|word| word.trim_matches(['"', '\'']).to_owned()).collect();
        let words: Vec<String> = shlex::split(part).unwrap_or_else(loosely);
        let leads_in = |word: &&str| {
            let is_duration = word.trim_end_matches(['s', 'm', 'h']).parse::<f64>().is_ok();
            LEAD_INS.contains(word) || word.contains('=') || word.starts_with('-') || is_duration
        };
        let mut words = words.iter().map(String::as_str).skip_while(leads_in);
        let Some(program) = words.next() else { continue };
        let name = program.rsplit('/').next().unwrap_or(program);
        let is_interpreter = [name, name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.')]
            .iter()
            .any(|name| INTERPRETERS.contains(name));
        let arguments: Vec<_> = words.collect();
        let (flags, rest) = arguments.split_at(arguments.iter().take_while(|word| leads_in(word)).count());
        let mut paths: Vec<String> = program.contains('/').then(|| program.to_owned()).into_iter().collect();
        match rest.first() {
            Some(target) if program == "cd" => folder = format!("{folder}{target}/"),
            Some(_) if !is_interpreter || flags.iter().any(|flag| matches!(*flag, "-m" | "--test")) => {}
            Some(_) if flags.iter().any(|flag| !flag.starts_with("--") && flag.ends_with('c')) => {
                paths.extend(scripts(&rest.join(" ")));
            }
            // A plain word after a flag may be that flag's value, as in `bash -o pipefail check.sh`.
            Some(word) if !flags.is_empty() && !word.contains(['.', '/']) => {
                paths.extend(rest.iter().take(2).map(|word| (*word).to_owned()));
            }
            script => paths.extend(script.map(|script| (*script).to_owned())),
        }
        let inside = paths.iter().filter(|path| !path.starts_with('/'));
        found.extend(inside.map(|path| item_key(&format!("./{folder}{}", path.trim_start_matches("$PWD/")))));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_what_a_command_runs_and_not_what_it_reads() {
        for (command, expected) in [
            ("./verify.sh src/a.py", &["verify.sh"][..]),
            ("CI=1 timeout 5s python3.12 -u 'tools/my check.py' data.csv", &["tools/my check.py"]),
            ("cd web && uv run python judge.py; sh ../ci/lint.sh 2>&1", &["web/judge.py", "ci/lint.sh"]),
            ("bash -ec 'sh a.sh && ./b.sh'", &["a.sh", "b.sh"]),
            ("/bin/sh check.sh \"$FOREDECK_ITEM\"", &["check.sh"]),
            ("bash -o pipefail check.sh data.csv", &["pipefail", "check.sh"]),
            ("grep -q done notes.txt && test -x ./run.sh", &[]),
            ("python -m pytest tests/test_a.py; node --test a.test.js", &[]),
        ] {
            assert_eq!(scripts(command), expected, "{command}");
        }
    }
}
