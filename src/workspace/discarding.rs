//! Whether git may have put back other versions of the files, judged by the commands that ran.
//!
//! A git command is taken to do so unless it is known not to, since an alias or a rare command can do anything.

use std::collections::BTreeSet;

use crate::shell::{self, Part, Risk, Script};

/// These write no file of the working tree, or only do to it what the agent has spelled out.
const KEEP_FILES: &str = "add annotate blame branch check-attr check-ignore clone commit commit-tree config count-objects \
    describe diff diff-files diff-index diff-tree fetch for-each-ref fsck gc grep hash-object help index-pack init log \
    ls-files ls-remote ls-tree maintenance merge-base mv name-rev notes pack-objects pack-refs push reflog remote repack \
    rerere rev-list rev-parse rm shortlog show-ref status symbolic-ref tag unpack-objects update-index update-ref var \
    version worktree write-tree";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    None,
    /// A script or an unknown program ran, and may have called git in a way that git did not record.
    Hidden,
    /// Git only read, but another program may have written what it printed, as in `git diff | patch -R`.
    Read,
    Wrote,
}

/// What the commands since a checkpoint say about each file.
pub struct GitUse {
    /// The paths that git was told to restore, if that is all that it wrote.
    restored: Vec<String>,
    /// For all the other files.
    pub elsewhere: Evidence,
}

impl GitUse {
    /// `commands` are the agent's, and `traced` those that git has recorded. Agents also run git by themselves, to look.
    /// `is_path` says whether a name is surely a path, and no branch.
    pub fn new(commands: &[String], traced: &BTreeSet<String>, is_path: &dyn Fn(&str) -> bool) -> Self {
        // A checkpoint may cover thousands of commands, so only those are parsed that could decide it.
        let (with_git, others): (Vec<_>, Vec<_>) = commands.iter().partition(|command| command.contains("git"));
        let typed: BTreeSet<_> = with_git.into_iter().map(|command| of_command(command)).collect();
        let (writing, looking): (Vec<_>, Vec<_>) = traced.iter().partition(|it| of_command(it) == Evidence::Wrote);
        // Only the record has the words as git got them.
        let named: Option<Vec<_>> = writing.iter().map(|command| restored_paths(command, is_path)).collect();
        let is_unrecorded = writing.is_empty() && typed.contains(&Evidence::Wrote);
        let Some(named) = named.filter(|_| !is_unrecorded) else {
            return Self { restored: Vec::new(), elsewhere: Evidence::Wrote };
        };
        let is_hidden = || others.iter().any(|command| of_command(command) != Evidence::None);
        let elsewhere = match typed.contains(&Evidence::Hidden) || is_hidden() {
            _ if typed.contains(&Evidence::Read) => Evidence::Read,
            false => Evidence::None,
            true if traced.is_empty() => Evidence::Hidden,
            true if looking.iter().all(|command| only_saves(command)) => Evidence::None,
            true => Evidence::Read,
        };
        Self { restored: named.concat(), elsewhere }
    }

    pub fn is_empty(&self) -> bool {
        self.restored.is_empty() && self.elsewhere == Evidence::None
    }

    /// The record does not say in which folder git ran, so a name counts wherever it occurs.
    pub fn on(&self, path: &str) -> Evidence {
        let is_named = self.restored.iter().any(|name| format!("/{path}/").contains(&format!("/{name}/")));
        if is_named { Evidence::Wrote } else { self.elsewhere }
    }
}

/// Whether git was told to take one side of a conflict. Where there is none, it restores the file like any `checkout`.
pub fn takes_a_side<'a>(mut commands: impl Iterator<Item = &'a String>) -> bool {
    commands.any(|command| command.contains("--ours") || command.contains("--theirs"))
}

/// The words after `git` and its own options.
fn git_words(command: &str) -> Option<Vec<String>> {
    Some(shell::parse(command).parts.pop()?.spellings.pop()?.into_iter().skip(1).collect())
}

/// Nothing if the command may write other files than those that it spells out.
fn restored_paths(command: &str, is_path: &dyn Fn(&str) -> bool) -> Option<Vec<String>> {
    const FLAGS: [&str; 9] = ["--", "--ours", "--theirs", "-q", "--quiet", "-S", "--staged", "-W", "--worktree"];
    let words = git_words(command)?;
    let (_, rest) = words.split_first().filter(|(first, _)| ["checkout", "restore"].contains(&first.as_str()))?;
    let path = |word: &String| {
        let name = word.trim_start_matches("./").trim_end_matches('/');
        let is_plain = name.split('/').all(|part| !["", ".", ".."].contains(&part));
        (is_plain && !name.starts_with(['-', ':']) && !name.contains(['*', '?', '[', '\\'])).then(|| name.to_owned())
    };
    let paths: Vec<_> = rest.iter().filter(|word| !FLAGS.contains(&word.as_str())).map(path).collect::<Option<_>>()?;
    let is_switch = words[0] == "checkout" && matches!(&paths[..], [only] if !is_path(only));
    (!paths.is_empty() && !is_switch).then_some(paths)
}

/// It prints no version of a file. Git runs the last of these by itself after a commit.
fn only_saves(command: &str) -> bool {
    git_words(command)
        .is_some_and(|words| words.first().is_some_and(|it| ["add", "commit", "maintenance"].contains(&&**it)))
}

fn of_command(command: &str) -> Evidence {
    let script = shell::parse(command);
    let spelled = script.parts.iter().flat_map(|part| part.spellings.iter().chain(&part.wrapped));
    let guessed = (!script.is_whole).then(|| shell::guess_commands(command)).into_iter().flatten();
    let by_git = spelled.map(|words| of_words(words)).chain(guessed.map(|words| of_words(&words))).max();
    let is_opaque =
        |risk: &Risk| matches!(risk, Risk::ProjectCode | Risk::InlineCode | Risk::UnknownProgram | Risk::Opaque);
    let is_hidden = !script.is_understood() || script.parts.iter().flat_map(|part| &part.meaning.risks).any(is_opaque);
    match by_git {
        Some(Evidence::Wrote) => Evidence::Wrote,
        Some(Evidence::Read) if (0..script.parts.len()).any(|place| passes_on_git(&script, place)) => Evidence::Read,
        _ if is_hidden => Evidence::Hidden,
        _ => Evidence::None,
    }
}

/// Whether this part may put what git has printed into a file.
fn passes_on_git(script: &Script, place: usize) -> bool {
    let (part, is_git) =
        (&script.parts[place], |part: &Part| part.spellings.iter().any(|it| it.first().is_some_and(|it| it == "git")));
    let mut sources = std::iter::successors(part.piped_from, |&from| script.parts[from].piped_from);
    let is_redirected = part.redirects.iter().any(|it| it.access.changes() && it.path.text != "/dev/null");
    let acts = !part.meaning.risks.is_empty() || part.meaning.touches.iter().any(|it| it.access.changes());
    (is_git(part) && (is_redirected || part.is_substituted))
        || ((is_redirected || acts) && sources.any(|from| is_git(&script.parts[from])))
}

fn of_words(words: &[String]) -> Evidence {
    let [program, subcommand, rest @ ..] = words else { return Evidence::None };
    // The command has another spelling, without git's own options.
    if program != "git" || subcommand.starts_with('-') {
        return Evidence::None;
    }
    let has = |flags: &str| rest.iter().any(|word| flags.split(' ').any(|flag| flag == word));
    let has_letter =
        |letter| rest.iter().any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(letter));
    let names = || rest.iter().filter(|word| !word.starts_with('-'));
    let keeps_files = match subcommand.as_str() {
        "reset" => !has("--hard --merge --keep"),
        "checkout" | "switch" => {
            let only_branches = "bBcC".chars().any(has_letter) && names().count() == 1;
            only_branches && !has_letter('f') && !has("--force --discard-changes")
        }
        // An old version of a file, which the shell may write over the present one.
        "show" | "cat-file" => !names().any(|word| word.contains(':')),
        "apply" => !has_letter('R') && !has("--reverse"),
        "restore" => (has_letter('S') || has("--staged")) && !has_letter('W') && !has("--worktree"),
        "stash" => {
            rest.first().is_some_and(|word| ["list", "show", "pop", "apply", "drop", "clear"].contains(&&**word))
        }
        "clean" => has_letter('n') || has("--dry-run"),
        other => KEEP_FILES.split_whitespace().any(|known| known == other),
    };
    if keeps_files { Evidence::Read } else { Evidence::Wrote }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_command_counts_as_writing_unless_it_is_known_not_to() {
        let wrote = "git reset --hard|cd a && git -C .. checkout -- .|bash -lc 'git stash -u'|git restore a|git clean -fd|\
            /usr/bin/git switch -f main|xargs git checkout HEAD --|git switch main|git switch -c a HEAD~|git revert HEAD|\
            git co .|git checkout --ours a|git -c alias.undo='reset --hard' undo|git --no-pager submodule update --force";
        let none = "git reset HEAD~|git checkout -qb x|git switch -c x|git restore --staged a|git stash pop|git clean -nd|\
            git -c color.ui=never -C src status|git rm a|rm a|echo git stash|\
            sed -i /x/d a && git diff && git commit -qam x >/dev/null";
        let hidden = "sh tidy.sh|make clean";
        for (commands, expected) in [(wrote, Evidence::Wrote), (none, Evidence::None), (hidden, Evidence::Hidden)] {
            for command in commands.split('|') {
                assert_eq!(evidence(command, &[], "a"), expected, "{command}");
            }
        }
    }

    fn evidence(command: &str, traced: &[&str], path: &str) -> Evidence {
        let traced = traced.iter().map(|words| format!("/usr/bin/git {words}")).collect();
        GitUse::new(&[command.to_owned()], &traced, &|name| name != "main").on(path)
    }

    #[test]
    fn that_git_has_looked_counts_only_beside_a_command_that_could_have_used_it() {
        for command in ["sh undo.sh", "git diff | patch -R -p1", "git diff > p; patch -R < p", "git diff | git apply"] {
            assert_eq!(evidence(command, &["diff"], "a"), Evidence::Read, "{command}");
        }
        for command in ["rm a", "sed -i /x/d a; git diff | head"] {
            assert_eq!(evidence(command, &["diff"], "a"), Evidence::None, "{command}");
        }
        assert_eq!(evidence("python3 fix.py && git commit -am x", &["commit -am x"], "a"), Evidence::None);
    }

    #[test]
    fn restoring_some_paths_says_nothing_of_the_others() {
        let on = |words: &str, path| evidence(&format!("git {words}"), &[words], path);
        for words in ["checkout setup.cfg", "checkout HEAD -- ./setup.cfg docs/", "-C sub restore -q setup.cfg"] {
            assert_eq!([on(words, "sub/setup.cfg"), on(words, "a.py")], [Evidence::Wrote, Evidence::None], "{words}");
        }
        for words in ["checkout .", "checkout -q main", "restore '*.py'", "restore :/", "restore ../x", "stash push x"]
        {
            assert_eq!(on(words, "a.py"), Evidence::Wrote, "{words}");
        }
    }
}
