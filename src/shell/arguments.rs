//! Sorts a program's arguments into flags and operands.
//!
//! `options` lists the flags that matter, each followed by marks: `=` takes a value, `<` reads the file that its value
//! names, `>` writes it, `@` moves to that folder, `!` is dangerous, `?` makes it a dry run.

use super::Word;
use crate::text::is_among;

const MARKS: [char; 6] = ['=', '<', '>', '@', '!', '?'];

#[derive(Debug)]
pub struct Flag {
    pub name: String,
    pub value: Option<Word>,
    pub marks: &'static str,
}

#[derive(Debug, Default)]
pub struct Arguments {
    pub flags: Vec<Flag>,
    pub operands: Vec<Word>,
    /// How many operands came before `--`.
    pub separator: Option<usize>,
}

impl Arguments {
    pub fn parse(words: &[Word], options: &'static str) -> Self {
        Self::scan(words, options, false)
    }

    /// Only the flags before the first operand; all that follows is an operand.
    pub fn parse_leading(words: &[Word], options: &'static str) -> Self {
        Self::scan(words, options, true)
    }

    fn scan(words: &[Word], options: &'static str, stops_early: bool) -> Self {
        let known: Vec<_> =
            options.split_whitespace().map(|option| option.split_at(option.trim_end_matches(MARKS).len())).collect();
        let exact = |name: &str| known.iter().copied().find(|(option, _)| *option == name);
        // Many programs take any unambiguous start of a long flag.
        let abbreviated = |name: &str| {
            known.iter().copied().find(|(option, marks)| {
                name.starts_with("--") && option.starts_with(name) && marks.contains(['<', '>', '!'])
            })
        };
        // Programs with flags such as `-run` do not join letters.
        let joins_letters = !known.iter().any(|(option, _)| option.len() > 2 && !option.starts_with("--"));
        let takes_value = |marks: &str| marks.contains(['=', '<', '>', '@']);
        let mut arguments = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let text = word.text.as_str();
            let (name, attached) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
            if text == "--" {
                arguments.separator = Some(arguments.operands.len());
                break;
            } else if !text.starts_with('-') || text == "-" {
                arguments.operands.push(word.clone());
                if stops_early {
                    break;
                }
            } else if text[1..].bytes().all(|byte| byte.is_ascii_digit()) && exact(text).is_none() {
                arguments.flags.push(Flag { name: "-#".into(), value: Some(word.with_text(&text[1..])), marks: "" });
            } else if text.starts_with("--") || !joins_letters {
                let (name, marks) = exact(name).or_else(|| abbreviated(name)).unwrap_or((name, ""));
                let attached = attached.map(|value| word.with_text(value));
                let value = attached.or_else(|| takes_value(marks).then(|| words.next().cloned()).flatten());
                arguments.flags.push(Flag { name: name.to_owned(), value, marks });
            } else {
                for (index, letter) in text.char_indices().skip(1) {
                    let name = format!("-{letter}");
                    let marks = exact(&name).map_or("", |(_, marks)| marks);
                    let value = match &text[index + letter.len_utf8()..] {
                        _ if !takes_value(marks) => None,
                        "" => words.next().cloned(),
                        rest => Some(word.with_text(rest)),
                    };
                    arguments.flags.push(Flag { name, value, marks });
                    if takes_value(marks) {
                        break;
                    }
                }
            }
        }
        arguments.operands.extend(words.cloned());
        arguments
    }

    /// Whether any of `names`, separated by spaces, was given.
    pub fn has(&self, names: &str) -> bool {
        self.flags.iter().any(|flag| is_among(&flag.name, names))
    }

    pub fn values(&self, names: &str) -> Vec<&Word> {
        self.flags.iter().filter(|flag| is_among(&flag.name, names)).filter_map(|flag| flag.value.as_ref()).collect()
    }

    pub fn value(&self, names: &str) -> Option<&str> {
        self.values(names).last().map(|word| word.text.as_str())
    }

    /// Takes the first operand off, as for a pattern or a script.
    pub fn shift(&mut self) -> Option<Word> {
        (!self.operands.is_empty()).then(|| self.operands.remove(0))
    }
}
