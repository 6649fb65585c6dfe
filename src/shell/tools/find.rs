//! Programs that look for files.

use super::call::Nested;
use crate::shell::arguments::Arguments;
use crate::shell::wrappers::fill;
use crate::shell::{Access, Meaning, Risk, Role, Word};
use crate::text::is_among;

pub fn find(words: &[Word], meaning: &mut Meaning) -> Vec<Nested> {
    let options = words.iter().take_while(|word| is_among(&word.text, "-H -L -P -E -x -s --")).count();
    let is_root = |word: &&Word| !word.text.starts_with(['-', '(', '!']);
    let mut roots: Vec<_> = words[options..].iter().take_while(is_root).cloned().collect();
    let mut rest = words[..options].iter().chain(&words[options + roots.len()..]);
    if roots.is_empty() {
        roots.push(Word::literal("."));
    }
    let (mut nested, mut names, mut written) = (Vec::new(), Vec::<&Word>::new(), Vec::new());
    let (mut noun, mut deletes, mut prints_names) = ("files", false, true);
    let (mut is_negated, mut negated_groups) = (false, 0_usize);
    while let Some(word) = rest.next() {
        match word.text.as_str() {
            "-name" | "-iname" | "-path" | "-ipath" | "-wholename" | "-regex" | "-iregex" => {
                names.extend(rest.next().filter(|_| !is_negated && negated_groups == 0));
            }
            "(" if is_negated || negated_groups > 0 => negated_groups += 1,
            ")" => negated_groups = negated_groups.saturating_sub(1),
            "-prune" => names.clear(),
            "-type" if rest.next().is_some_and(|kind| kind.text == "d") && !is_negated => noun = "folders",
            "-delete" => deletes = true,
            "-printf" | "-ls" => prints_names = false,
            "-fprint" | "-fprint0" | "-fprintf" | "-fls" => written.extend(rest.next().cloned()),
            "-L" | "-follow" | "-files0-from" => meaning.risks.push(Risk::Flag(word.text.clone())),
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let mut command: Vec<_> =
                    rest.by_ref().take_while(|word| !is_among(&word.text, "; +")).cloned().collect();
                fill(&mut command, "{}", &Word::found());
                meaning.risks.extend(word.text.ends_with("dir").then(|| Risk::Flag(word.text.clone())));
                nested.push(Nested::Command(command));
                prints_names = false;
            }
            _ => {}
        }
        is_negated = is_among(&word.text, "! -not");
    }
    meaning.touch(Access::List, &roots);
    meaning.lists_files = prints_names;
    let deed = meaning.say(Role::Search, "search {} for ", &roots).add(noun);
    for (index, name) in names.iter().take(3).enumerate() {
        deed.quote(if index == 0 { " matching " } else { ", " }, &name.text);
    }
    deed.add(if names.len() > 3 { " and more" } else { "" });
    // What is found may be handed to a reader.
    meaning.touch(Access::Mention, names);
    if deletes {
        meaning.touch(Access::Clear, [&Word::found()]);
        meaning.say(Role::Effect, "delete {}", &[Word::found()]);
    }
    if !written.is_empty() {
        meaning.touch(Access::Write, &written);
        meaning.say(Role::Effect, "write {}", &written);
    }
    nested
}

pub fn fd(words: &[Word], meaning: &mut Meaning) {
    const OPTIONS: &str = "-e= --extension= -t= --type= -d= --max-depth= -E= --exclude= -x! -X! --exec! --exec-batch! \
                           -L! --follow! --search-path< --base-directory<";
    let mut arguments = Arguments::parse(words, OPTIONS);
    if arguments.has("-x -X --exec --exec-batch") {
        return meaning.give_up(&[&[Word::literal("fd")], words].concat(), Risk::Opaque);
    }
    meaning.heed(&arguments);
    let pattern = arguments.shift();
    if arguments.operands.is_empty() {
        arguments.operands.push(Word::literal("."));
    }
    meaning.touch(Access::List, &arguments.operands);
    meaning.touch(Access::Mention, &pattern);
    meaning.lists_files = !arguments.has("--format");
    let deed = meaning.say(Role::Search, "search {} for files", &arguments.operands);
    if let Some(pattern) = pattern {
        deed.quote(" matching ", &pattern.text);
    }
}
