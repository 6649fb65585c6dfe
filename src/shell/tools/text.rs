//! Programs that search and cut text.

use crate::shell::arguments::Arguments;
use crate::shell::{Access, Meaning, Risk, Role, Word};
use crate::text::{count as counted, is_among};

pub const GREP: &str = "-e= --regexp= -f< --file< -A= -B= -C= -m= -d= -D= --include= --exclude= --exclude-dir= \
                        --exclude-from< --max-count= --after-context= --before-context= --context=";
pub const RIPGREP: &str = "-e= --regexp= -f< --file< -A= -B= -C= -m= -g= --glob= --iglob= -t= --type= -T= --type-not= \
                           -r= --replace= -j= -M= -d= -E= --max-count= --max-depth= --max-columns= --max-filesize= \
                           --context= --after-context= --before-context= --sort= --color= --type-add= --ignore-file< \
                           --pre=! --hostname-bin=! --pager=! -L! --follow! -z! --search-zip!";
pub const GIT_GREP: &str = "-e= -f< -A= -B= -C= -m= --max-depth= -O! --open-files-in-pager!";

/// `searches_folder` says that without operands it searches the current folder and not its input.
pub fn grep(words: &[Word], options: &'static str, searches_folder: bool, meaning: &mut Meaning) {
    let mut arguments = Arguments::parse(words, options);
    let mut patterns: Vec<Word> = arguments.values("-e --regexp").into_iter().cloned().collect();
    if !arguments.has("-e --regexp -f --file --files") {
        patterns.extend(arguments.shift());
    }
    if arguments.operands.is_empty() && (searches_folder || arguments.has("-r -R --recursive --files")) {
        arguments.operands.push(Word::literal("."));
    }
    meaning.heed(&arguments);
    let wanted = arguments.values("--include -g --glob --iglob");
    meaning.touch(Access::Mention, wanted.into_iter().filter(|glob| !glob.text.starts_with('!')));
    meaning.lists_files = arguments.has("-l --files-with-matches --files") && !arguments.operands.is_empty();
    if arguments.has("--files") {
        meaning.touch(Access::List, &arguments.operands);
        meaning.say(Role::Search, "list the files in {}", &arguments.operands);
        return;
    }
    meaning.touch(Access::Read, &arguments.operands);
    let plain =
        "-r -R -n -i -E -F -P -w -H -h -I -S -s -e -g -t --include --exclude --exclude-dir --glob --type --hidden";
    meaning.prints_matches = arguments.flags.iter().all(|flag| is_among(&flag.name, plain));
    let pattern = patterns.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join("|");
    let deed = meaning.say(Role::Match, "search {} for ", &arguments.operands);
    match () {
        () if patterns.is_empty() => deed.add("patterns from a file"),
        () if arguments.has("-v --invert-match") => deed.quote("lines without ", &pattern),
        () if arguments.has("-L --files-without-match") && options == GREP => deed.quote("files without ", &pattern),
        () => deed.quote("", &pattern),
    };
}

pub fn head_or_tail(name: &str, words: &[Word], meaning: &mut Meaning) {
    let arguments = Arguments::parse(words, "-n= --lines= -c= --bytes= -s= --pid=");
    let files = &arguments.operands;
    meaning.touch(Access::Read, files);
    let amount = arguments.value("-n --lines -#").unwrap_or("10");
    match (name, amount.parse::<usize>()) {
        ("tail", _) if arguments.has("-f -F --follow") => meaning.say(Role::Read, "follow {}", files),
        _ if arguments.has("-c --bytes") => meaning.say(Role::Read, "read part of {}", files),
        ("head", Ok(1)) => meaning.say(Role::Read, "read {}, line 1", files),
        ("head", Ok(lines)) => meaning.say(Role::Read, "read {}", files).add(format!(", lines 1–{lines}")),
        (_, Ok(line)) if amount.starts_with('+') => {
            meaning.say(Role::Read, "read {}", files).add(format!(" from line {line}"))
        }
        (_, Ok(lines)) => meaning.say(Role::Read, "read {}, last ", files).add(counted(lines, "line")),
        _ => meaning.say(Role::Read, "read part of {}", files),
    };
}

pub fn count(words: &[Word], meaning: &mut Meaning) {
    let arguments = Arguments::parse(words, "--files0-from<!");
    meaning.heed(&arguments);
    meaning.touch(Access::Read, &arguments.operands);
    let phrase = match &arguments.flags[..] {
        [flag] if flag.name == "-l" => "count the lines of {}",
        [flag] if flag.name == "-w" => "count the words of {}",
        _ => "measure {}",
    };
    meaning.say(Role::Read, phrase, &arguments.operands);
}

/// For programs whose second operand is a file to write.
pub fn input_and_output(words: &[Word], options: &'static str, meaning: &mut Meaning) {
    let arguments = Arguments::parse(words, options);
    let (input, output) = arguments.operands.split_at(arguments.operands.len().min(1));
    meaning.touch(Access::Read, input);
    meaning.say(Role::Read, "inspect {}", input);
    if !output.is_empty() {
        meaning.touch(Access::Write, output);
        meaning.say(Role::Effect, "write {}", output);
    }
}

pub fn jq(words: &[Word], meaning: &mut Meaning) {
    // These take a name and a value; without the name they are ordinary flags.
    let names_value = |word: &Word| matches!(word.text.as_str(), "--arg" | "--argjson" | "--slurpfile" | "--rawfile");
    let kept = words.iter().enumerate().filter(|(index, _)| *index == 0 || !names_value(&words[index - 1]));
    let words: Vec<_> = kept.map(|(_, word)| word.clone()).collect();
    let options = "--arg= --argjson= --slurpfile< --rawfile< --indent= -o= -f<! --from-file<! -L=! --split-exp=!";
    let mut arguments = Arguments::parse(&words, options);
    meaning.heed(&arguments);
    arguments.operands.retain(|word| !matches!(word.text.as_str(), "e" | "eval"));
    let filter = if arguments.has("-f --from-file") { None } else { arguments.shift() };
    let filter = filter.map(|word| word.text).unwrap_or_default();
    let mut names = filter.split(|character: char| !character.is_alphanumeric() && !"._".contains(character));
    if names.any(|name| matches!(name.split('.').next(), Some("env" | "ENV" | "strenv" | "load" | "load_str"))) {
        meaning.risks.push(Risk::Secrets);
    }
    meaning.touch(Access::Read, &arguments.operands);
    if arguments.has("-i --inplace --in-place") {
        meaning.touch(Access::Edit, &arguments.operands);
        meaning.say(Role::Effect, "edit {}", &arguments.operands);
    } else {
        meaning.say(Role::Read, "query {}", &arguments.operands).quote(" for ", &filter);
    }
}

pub fn awk(words: &[Word], meaning: &mut Meaning) {
    let mut arguments =
        Arguments::parse_leading(words, "-F= -v= -f<! --file<! -i=! -e=! -E=! -l=! --source=! -o! -p! -d!");
    meaning.heed(&arguments);
    let program = if arguments.has("-f --file -e") { None } else { arguments.shift() };
    let program = program.map(|word| word.text).unwrap_or_default();
    let files = &arguments.operands;
    meaning.touch(Access::Read, files);
    if arguments.value("-i") == Some("inplace") {
        meaning.touch(Access::Edit, files);
        meaning.say(Role::Effect, "edit {}", files);
    } else {
        meaning.say(Role::Read, "read {} through awk", files);
    }
    let reaches_out =
        ["system", "getline", "ENVIRON", "ARGV", "@load", "@include"].iter().any(|name| program.contains(name))
            || program.split("print").skip(1).any(redirects);
    if reaches_out {
        meaning.say(Role::Effect, "run an awk program that may write files or run commands", &[]);
        meaning.risks.push(Risk::InlineCode);
        meaning.carried = Some(program);
        meaning.rule = None;
    }
}

/// Whether the rest of a `print` statement sends its output elsewhere.
fn redirects(statement: &str) -> bool {
    let (mut in_string, mut characters) = (false, statement.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '"' => in_string = !in_string,
            '>' | '|' if !in_string => return true,
            ';' | '}' if !in_string => return false,
            _ => {}
        }
    }
    // A string that holds the word "print" leaves the rest unread.
    in_string
}
