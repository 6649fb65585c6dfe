//! Programs that delete, copy and patch files.

use super::call::Call;
use crate::shell::arguments::Arguments;
use crate::shell::{Access, Form, Meaning, Risk, Role, Word};

pub fn delete(name: &str, words: &[Word], meaning: &mut Meaning) {
    let arguments = Arguments::parse(words, "");
    let is_recursive = arguments.has("-r -R") || arguments.flags.iter().any(|flag| flag.name.starts_with("--r"));
    meaning.touch(if is_recursive { Access::Clear } else { Access::Write }, &arguments.operands);
    meaning.say(Role::Effect, if name == "rmdir" { "delete the folder {}" } else { "delete {}" }, &arguments.operands);
}

pub fn transfer(name: &str, words: &[Word], meaning: &mut Meaning) {
    let mut arguments = Arguments::parse(words, "-t=! --target-directory=! -S=! --suffix=! --parents! -l! --link!");
    meaning.heed(&arguments);
    let folder = arguments.values("-t --target-directory").pop().cloned();
    let target = folder.or_else(|| (arguments.operands.len() > 1).then(|| arguments.operands.pop()).flatten());
    let (sources, target) = (&arguments.operands, target.unwrap_or_else(|| Word::literal(".")));
    meaning.touch(Access::Read, sources);
    if name == "ln" || arguments.has("-s --symbolic-link") {
        // Later parts can write through a link that does not exist yet, so what it leads to is judged now.
        meaning.touch(Access::Clear, sources);
        let climbs = sources.iter().find(|source| source.text.contains(".."));
        meaning.risks.extend(climbs.map(|source| Risk::Argument(source.text.clone())));
    } else if name == "mv" {
        meaning.touch(Access::Clear, sources);
    }
    meaning.touch(if arguments.has("-T --no-target-directory") { Access::Clear } else { Access::Edit }, [&target]);
    // The target may be a folder, which the sources then go into.
    for source in sources {
        let file = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let access = if source.form == Form::Glob && name == "cp" { Access::Write } else { Access::Clear };
        meaning.touch(access, [&target.join(&source.with_text(file))]);
    }
    match name {
        "ln" => meaning
            .say(Role::Effect, "create the link ", &[])
            .add(format!("{} to ", target.text))
            .add(crate::text::name_some(&sources.iter().map(|source| &source.text).collect::<Vec<_>>(), 2)),
        "mv" => meaning.say(Role::Effect, "move {} to ", sources).add(&target.text),
        _ => meaning.say(Role::Effect, "copy {} to ", sources).add(&target.text),
    };
}

pub fn chmod(words: &[Word], meaning: &mut Meaning) {
    let mut arguments = Arguments::parse(words, "--reference<! --recursive!");
    meaning.heed(&arguments);
    let mode = if arguments.has("-x -w -r --reference") { None } else { arguments.shift() };
    meaning.touch(if arguments.has("-R") { Access::Clear } else { Access::Edit }, &arguments.operands);
    let is_executable = mode.is_some_and(|mode| mode.text.ends_with("+x"));
    let phrase = if is_executable { "make {} executable" } else { "change the permissions of {}" };
    meaning.say(Role::Effect, phrase, &arguments.operands);
}

pub fn tee(words: &[Word], meaning: &mut Meaning) {
    let mut arguments = Arguments::parse(words, "");
    arguments.operands.retain(|path| !matches!(path.text.as_str(), "/dev/null" | "/dev/stderr"));
    meaning.touch(Access::Write, &arguments.operands);
    if !arguments.operands.is_empty() {
        let phrase = if arguments.has("-a --append") { "append to {}" } else { "write {}" };
        meaning.say(Role::Effect, phrase, &arguments.operands);
    }
}

pub fn patch(call: &Call<'_>, meaning: &mut Meaning) {
    const HEADINGS: [(&str, &str); 4] = [
        ("*** Delete File: ", "delete {}"),
        ("*** Update File: ", "edit {}"),
        ("*** Add File: ", "create {}"),
        ("*** Move to: ", "create {}"),
    ];
    let is_envelope = call.words[0].text != "patch";
    let argument = call.words.get(1).map(|word| word.text.as_str());
    for line in argument.or(call.document).filter(|_| is_envelope).unwrap_or_default().lines() {
        for (heading, phrase) in HEADINGS {
            if let Some(path) = line.trim().strip_prefix(heading) {
                let path = if path.contains(['$', '`']) { Word::unknown(path) } else { Word::literal(path) };
                meaning.touch(Access::Write, [&path]);
                meaning.say(Role::Effect, phrase, &[path]);
            }
        }
    }
    if meaning.deeds.is_empty() {
        let arguments = Arguments::parse(&call.words[1..], "-p= -i< --input< -o> -d=! --directory=!");
        let phrase = match (arguments.has("--dry-run"), arguments.has("-R --reverse")) {
            (true, _) => "check a patch",
            (_, true) => "revert a patch",
            _ => "apply a patch",
        };
        meaning.say(Role::Effect, phrase, &[]);
        meaning.heed(&arguments);
        meaning.touch(Access::Mention, &arguments.operands);
        meaning.risks.push(Risk::UnnamedFiles);
    }
}
