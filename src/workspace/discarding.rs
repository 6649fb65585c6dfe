//! Whether git may have put back other versions of the files, judged by the commands that ran.
//!
//! A git command is taken to do so unless it is known not to, since an alias or a rare command can do anything.

use std::collections::BTreeSet;

use crate::shell::{self, Risk};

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

/// `commands` are the agent's, and `traced` those that git has recorded. Agents also run git by themselves, to look.
pub fn evidence(commands: &[String], traced: &BTreeSet<String>) -> Evidence {
    // A checkpoint may cover thousands of commands, so only those are parsed that could decide it.
    let (with_git, others): (Vec<_>, Vec<_>) = commands.iter().partition(|command| command.contains("git"));
    let typed = with_git.into_iter().map(|command| of_command(command)).max().unwrap_or(Evidence::None);
    if typed == Evidence::Wrote || traced.iter().any(|command| of_command(command) == Evidence::Wrote) {
        return Evidence::Wrote;
    }
    let is_hidden = || others.iter().any(|command| of_command(command) != Evidence::None);
    match typed {
        Evidence::None if !is_hidden() => Evidence::None,
        Evidence::None | Evidence::Hidden if traced.is_empty() => Evidence::Hidden,
        _ => Evidence::Read,
    }
}

fn of_command(command: &str) -> Evidence {
    let script = shell::parse(command);
    let spelled = script.parts.iter().flat_map(|part| part.spellings.iter().chain(&part.wrapped));
    let guessed = (!script.is_whole).then(|| shell::guess_commands(command)).into_iter().flatten();
    let is_opaque =
        |risk: &Risk| matches!(risk, Risk::ProjectCode | Risk::InlineCode | Risk::UnknownProgram | Risk::Opaque);
    let is_hidden = !script.is_understood() || script.parts.iter().flat_map(|part| &part.meaning.risks).any(is_opaque);
    let least = if is_hidden { Evidence::Hidden } else { Evidence::None };
    spelled.map(|words| of_words(words)).chain(guessed.map(|words| of_words(&words))).fold(least, Evidence::max)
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
        // That resolves a conflict, with the version that the agent has chosen.
        _ if has("--ours --theirs") => return Evidence::None,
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
            git co .|git -c alias.undo='reset --hard' undo|git --no-pager submodule update --force";
        let read = "git reset HEAD~|git checkout -qb x|git switch -c x|git restore --staged a|git stash pop|git clean -nd|\
            git -c color.ui=never -C src status|git rm a";
        let none = "git checkout --ours a|rm a|echo git stash";
        let hidden = "sh tidy.sh|make clean";
        for (commands, expected) in
            [(wrote, Evidence::Wrote), (read, Evidence::Read), (none, Evidence::None), (hidden, Evidence::Hidden)]
        {
            for command in commands.split('|') {
                assert_eq!(evidence(&[command.to_owned()], &BTreeSet::new()), expected, "{command}");
            }
        }
    }

    #[test]
    fn that_git_has_looked_counts_only_beside_a_command_that_could_have_used_it() {
        let looked = BTreeSet::from(["/usr/bin/git diff".to_owned()]);
        assert_eq!(evidence(&["rm a".to_owned()], &looked), Evidence::None);
        assert_eq!(evidence(&["sh undo.sh".to_owned()], &looked), Evidence::Read);
    }
}
