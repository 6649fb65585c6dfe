//! The git commands whose meaning depends on their operands. The rest are in the table.

use super::text;
use crate::shell::arguments::Arguments;
use crate::shell::{Access, Meaning, Risk, Role, Word};
use crate::text::is_among;

/// Whether the command was one of these.
pub fn interpret(words: &[Word], meaning: &mut Meaning) -> bool {
    let Some((subcommand, words)) = words.split_first() else { return false };
    let is_handled = match subcommand.text.as_str() {
        "grep" => {
            text::grep(words, text::GIT_GREP, true, meaning);
            true
        }
        "checkout" | "restore" => restore(&subcommand.text, words, meaning),
        "branch" | "tag" => list_names(&subcommand.text, words, meaning),
        "config" => config(words, meaning),
        "clone" => {
            meaning.touch(Access::Mention, Arguments::parse(words, "-b= --branch= --depth=").operands.get(1));
            false
        }
        "push" => push(words, meaning),
        _ => false,
    };
    meaning.rule = Some(format!("git {}", subcommand.text));
    is_handled
}

fn restore(subcommand: &str, words: &[Word], meaning: &mut Meaning) -> bool {
    let arguments = Arguments::parse(words, "-s= --source= -b= -B= --pathspec-from-file<!");
    let is_file = |word: &Word| {
        let extension = word.text.rsplit_once('.').map(|split| split.1);
        word.text.ends_with('/')
            || extension.is_some_and(|end| end.chars().all(|letter| letter.is_ascii_lowercase()) && end != "x")
    };
    let first_path = match arguments.separator {
        _ if subcommand == "restore" => Some(0),
        None => arguments.operands.iter().position(is_file),
        separator => separator,
    };
    let Some(first_path) = first_path.filter(|_| !arguments.has("-b -B --staged -S")) else { return false };
    let (sources, paths) = arguments.operands.split_at(first_path);
    meaning.heed(&arguments);
    meaning.touch(Access::Clear, paths);
    let source = sources.first().map(|word| word.text.as_str()).or(arguments.value("-s --source"));
    meaning.say(Role::Effect, "restore {} from ", paths).add(source.unwrap_or("git"));
    // Without `--` the name could be a branch; with a commit the index changes too; git expands patterns itself.
    let is_plain = subcommand == "restore" || arguments.separator == Some(0);
    if !is_plain || !arguments.flags.is_empty() || paths.iter().any(|path| path.text.contains(['*', '?', '[', ':'])) {
        meaning.risks.push(Risk::Repository);
    }
    true
}

fn list_names(subcommand: &str, words: &[Word], meaning: &mut Meaning) -> bool {
    const LISTING: &str = "-a -r -v -l -n -# --all --remotes --verbose --list --show-current --contains --merged \
                           --no-merged --sort --format --points-at --no-color";
    let arguments = Arguments::parse(words, "--contains= --merged= --no-merged= --sort= --format= --points-at=");
    let only_lists = arguments.flags.iter().all(|flag| is_among(&flag.name, LISTING))
        && (arguments.operands.is_empty() || arguments.has("-l --list"));
    if only_lists {
        let phrase = match subcommand {
            "tag" => "list the tags",
            _ if arguments.has("--show-current") => "check the current branch",
            _ => "list the branches",
        };
        meaning.say(Role::Look, phrase, &[]);
    }
    only_lists
}

fn config(words: &[Word], meaning: &mut Meaning) -> bool {
    let arguments = Arguments::parse(words, "-f=! --file=! --global! --system!");
    let mut keys = arguments.operands.as_slice();
    let action = keys.split_off_first().filter(|word| !word.text.contains('.')).map(|word| word.text.as_str());
    let reads = arguments.has("--get --get-all --get-regexp --list -l")
        || matches!(action, Some("get" | "list"))
        || (action.is_none() && keys.is_empty() && arguments.flags.iter().all(|flag| flag.marks.contains('!')));
    meaning.heed(&arguments);
    if reads {
        meaning.say(Role::Look, "read git's settings", &[]);
    } else {
        let key: Vec<_> = arguments.operands.iter().filter(|word| word.text.contains('.')).take(1).cloned().collect();
        meaning.say(
            Role::Effect,
            if key.is_empty() { "change git's settings" } else { "change the git setting {}" },
            &key,
        );
        // A setting can name a command for git to run, so no rule covers them all.
        meaning.risks.push(Risk::Flag(key.first().map_or("config".to_owned(), |key| key.text.clone())));
    }
    true
}

fn push(words: &[Word], meaning: &mut Meaning) -> bool {
    const OPTIONS: &str = "-f! --force! --force-with-lease! -d! --delete! --mirror! --prune! --all! --tags! --receive-pack=! --exec=! -o=";
    let arguments = Arguments::parse(words, OPTIONS);
    meaning.risks.push(Risk::Publish);
    meaning.heed(&arguments);
    let (remote, references) = arguments.operands.split_at(arguments.operands.len().min(1));
    // A rule is for the project's own remotes, and not for any address.
    meaning.risks.extend(
        remote.iter().filter(|it| it.text.contains(['/', ':', '.', '$'])).map(|it| Risk::Flag(it.text.clone())),
    );
    let marked = |mark: char| references.iter().find(|reference| reference.text.starts_with(mark));
    meaning.risks.extend(marked('+').or(marked(':')).map(|reference| Risk::Flag(reference.text.clone())));
    let target = |reference: &Word| {
        let branch = reference.text.rsplit([':', '+']).next().unwrap_or_default();
        let branch = branch.strip_prefix("refs/heads/").unwrap_or(branch);
        if branch == "HEAD" { remote[0].clone() } else { Word::literal(format!("{}/{branch}", remote[0].text)) }
    };
    let mut targets: Vec<_> =
        if references.is_empty() { remote.to_vec() } else { references.iter().map(target).collect() };
    if targets.is_empty() {
        targets.push(Word::literal("the remote"));
    }
    meaning.is_dry_run =
        arguments.has("-n --dry-run") && !arguments.flags.iter().any(|it| it.name.starts_with("--no-d"));
    let phrase = match () {
        () if meaning.is_dry_run => "rehearse a push to {}",
        () if arguments.has("-d --delete") || marked(':').is_some() => "delete {} on the remote",
        () if arguments.has("-f --force --force-with-lease --mirror") || marked('+').is_some() => "force-push to {}",
        () => "push to {}",
    };
    meaning.say(Role::Effect, phrase, &targets);
    true
}
