//! The shell's own commands.

use super::call::Nested;
use crate::shell::arguments::Arguments;
use crate::shell::{Access, Form, Meaning, Risk, Role, Word};

pub fn interpret(name: &str, words: &[Word], meaning: &mut Meaning) -> Option<Vec<Nested>> {
    let mut nested = Vec::new();
    match name {
        "cd" | "pushd" | "popd" => {
            let target = match Arguments::parse(words, "").shift() {
                Some(target) if name != "popd" && !target.text.starts_with(['-', '+']) => target,
                None if name == "cd" => Word::literal("~"),
                _ => Word::unknown("an earlier folder"),
            };
            meaning.touch(Access::List, [&target]);
            meaning.say(Role::Aside, "go to {}", std::slice::from_ref(&target));
            nested.push(Nested::Move(target));
        }
        "echo" | "printf" => {
            if name == "printf" && words.first().is_some_and(|word| word.text.starts_with("-v")) {
                meaning.risks.push(Risk::Flag("-v".to_owned()));
            }
            let shown = words.iter().skip_while(|word| matches!(word.text.as_str(), "-n" | "-e"));
            let text = shown.map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
            meaning.touch(Access::Mention, words.iter().filter(|word| word.form == Form::Unknown));
            meaning.touch(Access::List, words.iter().filter(|word| word.form == Form::Glob));
            meaning.say(Role::Aside, "print", &[]).quote("", &text);
        }
        "export" | "unset" | "read" | "local" | "declare" | "readonly" => {
            let arguments = Arguments::parse(words, "-d= -t= -p= -u= -a=! -n! -i!");
            meaning.heed(&arguments);
            if arguments.operands.is_empty() && name != "read" {
                meaning.risks.push(Risk::Secrets);
                meaning.say(Role::Look, "list the environment", &[]);
            }
            for word in &arguments.operands {
                let (variable, value) = word.text.split_once('=').unwrap_or((&word.text, ""));
                let phrase = if name == "unset" { "unset {}" } else { "set {}" };
                meaning.say(Role::Aside, phrase, &[Word::literal(variable)]);
                meaning.risks.push(Risk::Variable(word.text.clone()));
                nested.push(Nested::Assign(variable.to_owned(), (!value.is_empty()).then(|| word.with_text(value))));
            }
        }
        "set" if words.is_empty() => {
            meaning.risks.push(Risk::Secrets);
            meaning.say(Role::Look, "list the environment", &[]);
        }
        "set" => {
            meaning.heed(&Arguments::parse(words, "-o= -a! -k!"));
            meaning.say(Role::Aside, "set shell options", &[]);
        }
        "source" | "." => {
            let script = words.first()?;
            let activates = script.text.ends_with("/activate");
            let (role, phrase) = if activates {
                (Role::Aside, "activate a Python environment")
            } else {
                (Role::Effect, "load {} into the shell")
            };
            meaning.say(role, phrase, if activates { &[] } else { &words[..1] });
            meaning.touch(Access::Read, [script]);
            meaning.risks.push(Risk::ProjectCode);
            meaning.rule = Some(format!("{name} {}", script.text));
        }
        "test" | "[" => {
            let tested =
                |pair: &&[Word]| matches!(pair[0].text.as_str(), "-e" | "-f" | "-d" | "-s" | "-x" | "-r" | "-L");
            let paths: Vec<_> = words.windows(2).filter(tested).map(|pair| pair[1].clone()).collect();
            meaning.touch(Access::List, &paths);
            match paths.is_empty() {
                true => meaning.say(Role::Aside, "check a condition", &[]),
                false => meaning.say(Role::Look, "check for {}", &paths),
            };
        }
        "sleep" => {
            let length = &words.first()?.text;
            let unit = if length.ends_with(|last: char| last.is_ascii_digit()) { "s" } else { "" };
            meaning.say(Role::Aside, "wait ", &[]).add(format!("{length}{unit}"));
        }
        "true" | "false" | ":" | "exit" | "break" | "continue" | "return" | "clear" => {}
        _ => return None,
    }
    Some(nested)
}
