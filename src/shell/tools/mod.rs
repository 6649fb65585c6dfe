//! What programs do with their arguments. Most are rows of `table.txt`; those with a grammar of their own are code.

mod breadth;
mod builds;
mod builtins;
mod call;
mod databases;
mod files;
mod find;
mod git;
mod github;
mod interpreters;
mod sed;
mod table;
mod text;
mod web;

pub use breadth::END;

use super::wrappers::{SHELLS, program_name};
use super::{Access, Form, Meaning, Risk, Role, Word};
use crate::text::is_among;
pub use call::{Call, Nested};

pub fn interpret(call: &Call<'_>, meaning: &mut Meaning) -> Vec<Nested> {
    let Some((program, arguments)) = call.words.split_first() else { return Vec::new() };
    if program.form != Form::Literal {
        meaning.give_up(call.words, Risk::Opaque);
        return Vec::new();
    }
    let name = program.text.as_str();
    if name.contains('/') {
        by_path(call, meaning);
        return Vec::new();
    }
    if let Some(nested) = builtins::interpret(name, arguments, meaning) {
        return nested;
    }
    let nested = by_name(name, call, meaning).unwrap_or_else(|| {
        if call.is_module {
            meaning.say(Role::Effect, "run the Python module {}", &call.words[..1]);
            meaning.touch(Access::Mention, arguments);
            meaning.rule = Some(name.to_owned());
        } else {
            unknown(call.words, meaning);
        }
        Vec::new()
    });
    // For a program that is trusted on its flags, an unknown word could be any flag.
    if meaning.risks.iter().all(|risk| matches!(risk, Risk::Variable(_))) {
        let unknown = arguments.iter().find(|word| word.form == Form::Unknown);
        meaning.risks.extend(unknown.map(|word| Risk::Argument(word.text.clone())));
    }
    nested
}

fn by_name(name: &str, call: &Call<'_>, meaning: &mut Meaning) -> Option<Vec<Nested>> {
    let arguments = &call.words[1..];
    if asks_about_itself(name, call, meaning) {
        return Some(Vec::new());
    }
    meaning.rule = Some(name.to_owned());
    match name {
        "find" => return Some(find::find(arguments, meaning)),
        _ if is_among(name, SHELLS) || is_among(name, "su eval") => return Some(interpreters::shell(call, meaning)),
        "fd" | "fdfind" => find::fd(arguments, meaning),
        "sed" | "gsed" => sed::sed(arguments, meaning),
        "grep" | "egrep" | "fgrep" => text::grep(arguments, text::GREP, false, meaning),
        "rg" | "ag" => text::grep(arguments, text::RIPGREP, !call.is_piped, meaning),
        "head" | "tail" => text::head_or_tail(name, arguments, meaning),
        "awk" | "gawk" | "mawk" => text::awk(arguments, meaning),
        "jq" | "yq" => text::jq(arguments, meaning),
        "wc" => text::count(arguments, meaning),
        "uniq" => text::input_and_output(arguments, "-f= -s= -w=", meaning),
        "xxd" => text::input_and_output(arguments, "-c= -g= -l= -s=", meaning),
        "rm" | "rmdir" | "unlink" => files::delete(name, arguments, meaning),
        "cp" | "mv" | "ln" => files::transfer(name, arguments, meaning),
        "chmod" => files::chmod(arguments, meaning),
        "tee" => files::tee(arguments, meaning),
        "patch" | "apply_patch" | "applypatch" => files::patch(call, meaning),
        "sqlite3" | "duckdb" | "psql" | "mysql" => databases::client(call, meaning),
        "curl" => web::curl(arguments, meaning),
        "wget" => web::wget(arguments, meaning),
        "gh" if github::interpret(arguments, meaning) => {}
        "git" if git::interpret(arguments, meaning) => {}
        _ if interpreters::interpret(name, call, meaning) => {}
        _ => table::interpret(call.words, meaning)?,
    }
    // `git commit --help` commits nothing.
    if arguments.last().is_some_and(|word| word.text == "--help") && arguments.len() <= 3 {
        meaning.deeds.clear();
        meaning.say(Role::Effect, "run ", &[]).add(format!("`{}`", Word::line(call.words)));
    }
    Some(Vec::new())
}

/// `--version` and `--help`.
fn asks_about_itself(name: &str, call: &Call<'_>, meaning: &mut Meaning) -> bool {
    /// Others, such as pytest and yarn, load the project's code even for this.
    const SELF_CONTAINED: &str = "git gh node npm python pip uv cargo rustc go java javac ruby php perl gcc g++ clang make \
                                  cmake docker curl wget bash rg sed jq";
    let phrase = match (name, call.words.get(1).filter(|_| call.words.len() == 2).map(|flag| flag.text.as_str())) {
        _ if !table::knows(name) && !is_among(name, SELF_CONTAINED) => return false,
        (_, Some("--help")) => "read the help of {}",
        (_, Some("--version"))
        | ("python", Some("-V"))
        | ("node" | "npm" | "ruby" | "php", Some("-v"))
        | ("java" | "javac", Some("-version")) => "check the version of {}",
        _ => return false,
    };
    meaning.say(Role::Look, phrase, &call.words[..1]);
    meaning.risks.extend((!is_among(name, SELF_CONTAINED)).then_some(Risk::ProjectCode));
    meaning.rule = Some(Word::line(call.words));
    true
}

/// A program named by its path may be anything, whatever it is called.
fn by_path(call: &Call<'_>, meaning: &mut Meaning) {
    let path = &call.words[0];
    let (folder, file) = path.text.rsplit_once('/').unwrap_or_default();
    let mut guess = Meaning::default();
    let words = [&[Word::literal(program_name(file))], &call.words[1..]].concat();
    let unwrapped = super::wrappers::unwrap(words, Form::Unknown);
    let is_tool = folder.ends_with("bin") && !is_among(file, "test") && !unwrapped.words.is_empty() && {
        let call = Call { words: &unwrapped.words, is_module: unwrapped.is_module, ..*call };
        !call.words[0].text.contains('/') && interpret(&call, &mut guess).is_empty() && !guess.is_unknown()
    };
    if is_tool {
        meaning.deeds.append(&mut guess.deeds);
        meaning.touches.append(&mut guess.touches);
        meaning.risks.append(&mut guess.risks);
        meaning.addresses.append(&mut guess.addresses);
        (meaning.carried, meaning.is_dry_run) = (guess.carried.take(), guess.is_dry_run);
    } else if path.text.ends_with("bin/test")
        || [".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl"].iter().any(|end| file.ends_with(end))
    {
        interpreters::script("run the script {}", call.words, meaning);
    } else if file == "configure" {
        interpreters::script("configure the build with {}", call.words, meaning);
    } else if ["target/debug", "target/release"].iter().any(|output| folder.ends_with(output)) {
        meaning.say(Role::Effect, "run the project's binary {}", &[Word::literal(file)]);
        meaning.touch(Access::Mention, call.words);
    } else {
        return unknown(call.words, meaning);
    }
    meaning.risks.push(Risk::ProjectCode);
    meaning.rule = match guess.rule {
        _ if !is_tool => Some(breadth::with_subcommands(call.words, 1)),
        rule => rule.map(|rule| format!("{}{}", path.text, &rule[rule.find(' ').unwrap_or(rule.len())..])),
    };
}

fn unknown(words: &[Word], meaning: &mut Meaning) {
    meaning.give_up(words, if words[0].text.contains('/') { Risk::ProjectCode } else { Risk::UnknownProgram });
    meaning.rule = breadth::narrowly(words, 1);
}
