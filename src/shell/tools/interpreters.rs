//! Programs that run a script, or code given in the command itself.

use super::breadth;
use super::call::{Call, Nested};
use crate::shell::arguments::Arguments;
use crate::shell::wrappers::is_script;
use crate::shell::{Access, Form, Meaning, Risk, Role, Word};
use crate::text::{count, is_among, name_some};

pub struct Language {
    programs: &'static str,
    name: &'static str,
    script: &'static str,
    /// The flags whose value is code.
    inline: &'static str,
    options: &'static str,
}

const LANGUAGES: &[Language] = &[
    Language {
        programs: "python pypy3",
        name: "Python",
        script: "run the Python script {}",
        inline: "-c",
        options: "-c= -m= -W= -X=",
    },
    Language {
        programs: "node nodejs tsx ts-node bun",
        name: "JavaScript",
        script: "run the script {}",
        inline: "-e -p --eval --print",
        options: "-e= -p= --eval= --print= -r=! --require=! --import=! --loader=! --env-file<",
    },
    Language { programs: "ruby", name: "Ruby", script: "run the Ruby script {}", inline: "-e", options: "-e= -I= -r=" },
    Language {
        programs: "perl",
        name: "Perl",
        script: "run the Perl script {}",
        inline: "-e -E",
        options: "-e= -E= -I= -M=",
    },
    Language { programs: "php", name: "PHP", script: "run the PHP script {}", inline: "-r", options: "-r= -d= -S=" },
    Language { programs: "Rscript", name: "R", script: "run the R script {}", inline: "-e", options: "-e=" },
    Language { programs: "lua luajit", name: "Lua", script: "run the Lua script {}", inline: "-e", options: "-e=" },
];

/// What inline code may do, and the signs of it, separated by spaces.
const SIGNS: &[(&str, &str)] = &[
    ("delete files", "os.remove unlink rmtree rmdir rmSync fs.rm( File.delete FileUtils.rm"),
    (
        "write files",
        ".write( .writelines( write_text write_bytes writeFile appendFile .dump( .save( savefig .to_csv( .to_netcdf( \
         .writeto(  shutil.copy shutil.move os.rename os.replace mkdir makedirs .touch( file_put_contents inplace= ,'w' ,\"w\" ,'wb' ,\"wb\"",
    ),
    ("run commands", "subprocess system( popen child_process execSync spawn("),
    (
        "use the network",
        "urlopen urlretrieve requests.get( requests.post( requests.put( httpx. fetch( socket. Net::HTTP",
    ),
];

pub fn language(program: &str) -> Option<&'static Language> {
    LANGUAGES.iter().find(|language| is_among(program, language.programs))
}

/// Whether the command was one of these.
pub fn interpret(program: &str, call: &Call<'_>, meaning: &mut Meaning) -> bool {
    let Some(language) = language(program) else { return false };
    // Bun is a package manager too.
    if program == "bun" && !call.words.get(1).is_some_and(|word| word.text.starts_with('-') || is_script(&word.text)) {
        return false;
    }
    // The letters of a backup's suffix, as in `-pi.bak`, are not flags.
    let without_suffix = |word: &Word| match word.text.split_once("i.") {
        Some((flags, _)) if program == "perl" && flags.starts_with('-') => word.with_text(format!("{flags}i")),
        _ => word.clone(),
    };
    let words: Vec<_> = call.words[1..].iter().map(without_suffix).collect();
    let arguments = Arguments::parse_leading(&words, language.options);
    let operands = &arguments.operands;
    let reads_input = operands.first().is_none_or(|first| first.text == "-");
    let is_node = language.name == "JavaScript";
    meaning.rule = None;
    if let Some(code) = arguments.value(language.inline).or(call.document.filter(|_| reads_input)) {
        if arguments.has("-i") && is_among(program, "perl ruby") {
            meaning.touch(Access::Edit, operands);
            meaning.say(Role::Effect, "edit {} with ", operands).add(language.name);
        } else {
            meaning.touch(Access::Mention, operands);
            inline(language, code, meaning);
        }
        meaning.risks.push(Risk::InlineCode);
    } else if let Some(module) = arguments.values("-m").pop().filter(|_| program == "python") {
        meaning.say(Role::Effect, "run the Python module {}", std::slice::from_ref(module));
        meaning.carried = Some(Word::line(call.words));
        meaning.risks.push(Risk::ProjectCode);
    } else if is_node && arguments.has("--test") {
        meaning.say(Role::Tests, "run the tests", &[]);
        meaning.touch(Access::Mention, operands);
        meaning.risks.push(Risk::ProjectCode);
        meaning.rule = Some(format!("{program} --test"));
    } else if reads_input {
        meaning.say(Role::Effect, "run ", &[]).add(language.name).add(if call.is_piped {
            " code from its input"
        } else {
            ""
        });
        meaning.risks.push(Risk::Opaque);
    } else if is_among(program, "node ruby")
        && operands.len() == 1
        && arguments.has("-c --check")
        // Other flags can load code before the check.
        && arguments.flags.iter().all(|flag| is_among(&flag.name, "-c --check -w"))
    {
        meaning.say(Role::Look, "check the syntax of {}", operands);
        meaning.touch(Access::Read, operands);
    } else {
        let only_checks = arguments.has("-c --check") || (program == "php" && arguments.has("-l"));
        script(if only_checks { "check the syntax of {}" } else { language.script }, operands, meaning);
        meaning.rule = Some(breadth::with_subcommands(call.words, call.words.len() + 1 - operands.len()));
    }
    meaning.heed(&arguments);
    true
}

/// `words` are the script and its arguments.
pub fn script(phrase: &'static str, words: &[Word], meaning: &mut Meaning) {
    let file = words[0].text.rsplit('/').next().unwrap_or_default();
    let subcommand = words.get(1).map(|word| word.text.as_str()).filter(|_| is_among(file, "manage.py setup.py"));
    if is_among(file, "runtests.py run_tests.py run_tests.sh run-tests.sh test") || subcommand == Some("test") {
        let chosen = words.get(1 + usize::from(subcommand.is_some())).filter(|word| !word.text.starts_with('-'));
        let chosen = chosen.map(|word| format!(" ({})", word.text)).unwrap_or_default();
        meaning.say(Role::Tests, "run the tests with {}", &words[..1]).add(chosen);
    } else {
        meaning
            .say(Role::Effect, phrase, &words[..1])
            .add(subcommand.map(|name| format!(" ({name})")).unwrap_or_default());
    }
    meaning.touch(Access::Mention, words);
    meaning.risks.push(Risk::ProjectCode);
}

fn inline(language: &Language, code: &str, meaning: &mut Meaning) {
    let packed = code.replace(' ', "").replace("stdout.write(", "").replace("stderr.write(", "");
    let shown = SIGNS.iter().filter(|(_, signs)| signs.split_whitespace().any(|sign| packed.contains(sign)));
    let effects: Vec<_> = shown.map(|(effect, _)| *effect).collect();
    let lines = count(code.trim().lines().count(), "line");
    let deed = meaning.say(Role::Effect, "run ", &[]);
    match imported(code).filter(|_| language.name == "Python") {
        _ if !effects.is_empty() => deed.add(format!("{} that may {}", language.name, name_some(&effects, 4))),
        Some(module) => deed.add(format!("{lines} of Python using {module}")),
        None => deed.add(format!("{lines} of {}", language.name)),
    };
    meaning.carried = effects.contains(&"run commands").then(|| code.to_owned());
}

/// The first import that says something about the code.
fn imported(code: &str) -> Option<&str> {
    let statements = code.split(['\n', ';']).map(str::trim);
    let modules = statements.filter_map(|line| line.strip_prefix("import ").or(line.strip_prefix("from ")));
    modules
        .filter_map(|rest| rest.split([' ', '.', ',']).next())
        .find(|name| !name.is_empty() && !is_among(name, "sys os re"))
}

/// Shells, and the commands that hand text to one.
pub fn shell(call: &Call<'_>, meaning: &mut Meaning) -> Vec<Nested> {
    let (program, words) = (call.words[0].text.as_str(), &call.words[1..]);
    meaning.rule = None;
    let code = match program {
        // It runs in the same shell, where it may move and assign unseen.
        "eval" => {
            meaning.risks.push(Risk::Opaque);
            let text = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
            Some(Word { text, form: words.iter().map(|word| word.form).max().unwrap_or_default() })
        }
        "su" => {
            let arguments = Arguments::parse(words, "-c= --command= -s=");
            let user = arguments.operands.iter().find(|word| word.text != "-").cloned();
            meaning.say(Role::Effect, "switch to the account {}", &[user.unwrap_or_else(|| Word::literal("root"))]);
            meaning.risks.push(Risk::OtherUser);
            arguments
                .values("-c --command")
                .pop()
                .cloned()
                .or(call.document.map(Word::literal))
                .or(Some(Word::default()))
        }
        _ => {
            let arguments = Arguments::parse_leading(words, "-o= -O=! --rcfile<! --init-file<! -i! -a! -k!");
            meaning.heed(&arguments);
            match arguments.operands.first() {
                first if arguments.has("-c") => first.cloned(),
                Some(first) if !arguments.has("-s") && first.text != "-" => {
                    let phrase = if arguments.has("-n") { "check the syntax of {}" } else { "run the script {}" };
                    script(phrase, &arguments.operands, meaning);
                    meaning.rule = arguments.flags.is_empty().then(|| breadth::with_subcommands(call.words, 2));
                    return Vec::new();
                }
                _ => call.document.map(Word::literal),
            }
        }
    };
    match code {
        Some(code) if code.form == Form::Literal => return vec![Nested::Script(code.text)],
        None if call.is_piped => {
            meaning.say(Role::Effect, "run that as a shell script", &[]);
            meaning.risks.push(Risk::Opaque);
        }
        _ => meaning.give_up(call.words, Risk::Opaque),
    }
    Vec::new()
}
