//! `sed`, whose scripts can print, edit, write other files and run commands.

use std::iter::Peekable;
use std::str::Chars;

use crate::shell::arguments::Arguments;
use crate::shell::{Access, Meaning, Risk, Role, Word};

type Cursor<'a> = Peekable<Chars<'a>>;

pub fn sed(words: &[Word], meaning: &mut Meaning) {
    // The suffix of `-i` is attached with GNU and a word of its own with BSD; neither is a flag or a script.
    let (mut kept, mut suffix) = (Vec::new(), None);
    for word in words {
        let letters = word.text.strip_prefix('-').map(|flags| flags.trim_start_matches(['n', 'E', 'r', 's', 'u', 'z']));
        match letters.and_then(|letters| letters.strip_prefix(['i', 'I'])) {
            Some(rest) => suffix = Some(rest),
            None if word.text.starts_with("--i") => {
                suffix = Some(word.text.split_once('=').map_or("", |split| split.1))
            }
            None if word.text.is_empty() && suffix.is_some() => {}
            None => kept.push(word.clone()),
        }
    }
    let mut arguments = Arguments::parse(&kept, "-e= --expression= -f<! --file<! -l= -i! -I!");
    meaning.heed(&arguments);
    let shortened = arguments.flags.iter().find(|flag| flag.name.starts_with("--e") && flag.name != "--expression");
    meaning.risks.extend(shortened.map(|flag| Risk::Flag(flag.name.clone())));
    let mut scripts: Vec<_> = arguments.values("-e --expression").into_iter().map(|word| word.text.clone()).collect();
    if !arguments.has("-e --expression -f --file") {
        scripts.extend(arguments.shift().map(|word| word.text));
    }
    let (script, files) = (scripts.join("\n"), &arguments.operands);
    if let Some(suffix) = suffix {
        meaning.touch(Access::Read, files);
        meaning.touch(Access::Edit, files);
        meaning.say(Role::Effect, "edit {}", files).add(if suffix.is_empty() { "" } else { ", keeping a backup" });
        meaning.risks.extend(suffix.contains(['/', '*']).then(|| Risk::Flag(format!("-i{suffix}"))));
    } else {
        meaning.touch(Access::Read, files);
        match (arguments.has("-n --quiet --silent"), ranges(&script)) {
            (true, Some(ranges)) => meaning.say(Role::Read, "read {}", files).add(ranges),
            (true, None) if let Some(start) = start_pattern(&script) => {
                meaning.say(Role::Read, "read {}", files).quote(" from ", start)
            }
            (true, None) => meaning.say(Role::Read, "read part of {}", files),
            (false, _) => meaning.say(Role::Read, "read {} through sed", files),
        };
    }
    match reaches_out(&script) {
        Some(false) => return,
        Some(true) => drop(meaning.say(Role::Effect, "run a sed script that uses other files or commands", &[])),
        None => {}
    }
    meaning.risks.push(Risk::InlineCode);
    meaning.carried = Some(script);
    meaning.rule = None;
}

/// ", lines 3–9 and 20–30" for a script that only prints lines by number.
fn ranges(script: &str) -> Option<String> {
    let range = |command: &str| {
        let addresses = command.strip_suffix('p')?.trim();
        let (first, last) = addresses.split_once(',').unwrap_or((addresses, addresses));
        let first: u32 = first.parse().ok()?;
        let last = match last.strip_prefix('+') {
            _ if last == "$" => return Some(format!("{first}–end")),
            Some(more) => first.checked_add(more.parse().ok()?)?,
            None => last.parse().ok()?,
        };
        Some(if last <= first { first.to_string() } else { format!("{first}–{last}") })
    };
    let commands = script.split([';', '\n']).map(str::trim).filter(|command| !command.is_empty());
    let ranges = commands.map(range).collect::<Option<Vec<_>>>().filter(|ranges| !ranges.is_empty())?;
    let noun = if ranges.len() == 1 && !ranges[0].contains('–') { "line" } else { "lines" };
    Some(format!(", {noun} {}", crate::text::name_some(&ranges, 3)))
}

fn start_pattern(script: &str) -> Option<&str> {
    let (start, _) = script.strip_prefix('/')?.split_once("/,")?;
    (script.ends_with('p') && !script.ends_with("!p") && !script.contains(';')).then_some(start)
}

/// Whether the script reads or writes other files, or runs commands. `None` if it cannot be read.
fn reaches_out(script: &str) -> Option<bool> {
    let cursor = &mut script.chars().peekable();
    while let Some(character) = cursor.next() {
        match character {
            '/' => skip_to(cursor, '/', true)?,
            '\\' => cursor.next().and_then(|delimiter| skip_to(cursor, delimiter, true))?,
            's' | 'y' => {
                let delimiter = cursor.next()?;
                skip_to(cursor, delimiter, character == 's')?;
                skip_to(cursor, delimiter, false)?;
                while cursor.next_if(|flag| "gpiImM0123456789 ".contains(*flag)).is_some() {}
            }
            'a' | 'i' | 'c' => drop(skip_to(cursor, '\n', false)),
            '#' => while cursor.next_if(|next| *next != '\n').is_some() {},
            ':' | 'b' | 't' | 'T' => {
                while cursor.next_if_eq(&' ').is_some() {}
                while cursor.next_if(|next| next.is_alphanumeric() || *next == '_').is_some() {}
            }
            'e' | 'w' | 'W' | 'r' | 'R' => return Some(true),
            _ if character.is_whitespace() || "0123456789,$!~+;{}=pPdDnNgGhHxqQlzFIM".contains(character) => {}
            _ => return None,
        }
    }
    Some(false)
}

fn skip_to(cursor: &mut Cursor<'_>, delimiter: char, is_pattern: bool) -> Option<()> {
    loop {
        match cursor.next()? {
            character if character == delimiter => return Some(()),
            '\\' => drop(cursor.next()),
            '[' if is_pattern => {
                cursor.next_if_eq(&'^');
                cursor.next_if_eq(&']');
                cursor.find(|&character| character == ']')?;
            }
            _ => {}
        }
    }
}
