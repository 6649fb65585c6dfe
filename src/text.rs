//! Shaping text for people, and keeping other people's text from acting on a terminal.

use std::fmt::Write;

use unicode_width::UnicodeWidthStr;

/// Drops escape sequences and control characters, keeping newlines and tabs.
/// A carriage return overwrites its line, as it would in a terminal.
pub fn printable(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\x1b' => skip_escape_sequence(&mut characters),
            '\r' if characters.peek().is_some_and(|next| !matches!(next, '\n' | '\r')) => {
                result.truncate(result.rfind('\n').map_or(0, |index| index + 1));
            }
            '\n' | '\t' => result.push(character),
            _ if character.is_control() || changes_direction(character) => {}
            _ => result.push(character),
        }
    }
    result
}

fn skip_escape_sequence(characters: &mut impl Iterator<Item = char>) {
    match characters.next() {
        Some('[') => {
            characters.find(|character| !matches!(character, ' '..='?'));
        }
        Some(']' | 'P' | '_' | '^') => {
            let terminator = characters.find(|character| matches!(character, '\x07' | '\x1b' | '\n'));
            // The usual terminator is two characters: escape and a backslash.
            terminator.filter(|&terminator| terminator == '\x1b').and_then(|_| characters.next());
        }
        _ => {}
    }
}

/// Spells out every control, direction and zero-width character but newline and tab,
/// for text that the user must see exactly: commands to approve, diffs, file names.
pub fn visible(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for character in text.chars() {
        let hidden = character.is_control()
            || changes_direction(character)
            || matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{2028}' | '\u{2029}');
        match character {
            '\n' | '\t' => result.push(character),
            '\r' => result.push_str("<CR>"),
            '\x1b' => result.push_str("<ESC>"),
            _ if hidden => {
                let _ = write!(result, "<U+{:04X}>", u32::from(character));
            }
            _ => result.push(character),
        }
    }
    result
}

fn changes_direction(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line of at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The text on one line of at most `limit` words.
pub fn first_words(text: &str, limit: usize) -> String {
    let mut words = text.split_whitespace();
    let line = words.by_ref().take(limit).map(|word| one_line(word, 80)).collect::<Vec<_>>().join(" ");
    if words.next().is_some() { format!("{}…", line.trim_end_matches([',', ';', ':', '.', '…'])) } else { line }
}

/// The start and the end of a text that is longer than `limit` bytes.
pub fn cut_middle(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(limit / 3);
    let tail = text.ceil_char_boundary(text.len() - (limit - limit / 3));
    format!("{}\n[… {} bytes left out …]\n{}", &text[..head], tail - head, &text[tail..])
}

/// Whether one of these words, which are separated by spaces, is the word.
pub fn is_among(word: &str, words: &str) -> bool {
    words.split_ascii_whitespace().any(|listed| listed == word)
}

pub fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().map(|first| first.to_uppercase().chain(characters).collect()).unwrap_or_default()
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b, c and 4 more".
pub fn name_some<T: ToString>(items: &[T], limit: usize) -> String {
    let mut names: Vec<String> = items.iter().take(limit).map(T::to_string).collect();
    if items.len() > limit {
        names.push(format!("{} more", items.len() - limit));
    }
    match names.pop() {
        Some(last) if !names.is_empty() => format!("{} and {last}", names.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// Rows as lines, with each column as wide as its widest cell.
pub fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell}{}  ", " ".repeat(width - cell.width())));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// "3.1s", "40s", "6m", "2h".
pub fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0..10 => format!("{:.1}s", milliseconds as f64 / 1000.0),
        _ => age(milliseconds),
    }
}

/// Like [`duration`], in whole units, for a clock that keeps running.
pub fn age(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..86400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}

/// "512 B", "3.4 MiB".
pub fn size(bytes: u64) -> String {
    let scaled = |shift: u32, unit: &str| format!("{:.1} {unit}", bytes as f64 / f64::from(1u32 << shift));
    match bytes.checked_ilog2().unwrap_or(0) {
        0..10 => format!("{bytes} B"),
        10..20 => scaled(10, "KiB"),
        20..30 => scaled(20, "MiB"),
        _ => scaled(30, "GiB"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printable_text_holds_nothing_that_a_terminal_obeys() {
        let hostile = "a\x1b[31mb\x1b]52;c;aGk=\x07c\x1b]0;title\x1b\\d\u{9b}\u{202e}e\r\n10%\r100%\x1b";
        assert_eq!(printable(hostile), "abcde\n100%");
    }

    #[test]
    fn visible_text_hides_nothing() {
        assert_eq!(visible("rm x\r\x1b[2Kls \u{202e}a\n"), "rm x<CR><ESC>[2Kls <U+202E>a\n");
    }

    #[test]
    fn cutting_respects_characters() {
        assert_eq!(one_line(" 한 글\n\n입니다 ", 5), "한 글 …");
        assert_eq!(one_line("a  b", 3), "a b");
        assert_eq!(cut_middle(&"é".repeat(50), 9), "é\n[… 92 bytes left out …]\nééé");
    }

    #[test]
    fn lists_read_as_english() {
        assert_eq!(name_some(&["a"], 2), "a");
        assert_eq!(name_some(&["a", "b"], 2), "a and b");
        assert_eq!(name_some(&["a", "b", "c", "d"], 2), "a, b and 2 more");
    }
}
