//! Cuts a file into JSON objects as it is read, whether they stand one a line, indented, or in an array.

use encoding_rs::{Decoder, UTF_8};
use serde_json::{Deserializer, Value};

pub struct Records {
    decoder: Decoder,
    text: String,
    /// Where the unread part of `text` begins, and that place's line in the file.
    start: usize,
    line: usize,
    /// The first line of each record that is not JSON.
    pub damaged: Vec<usize>,
    /// The first of those whose fault is its depth.
    pub too_deep: Option<usize>,
    /// The first line of a record that the file ends in.
    pub cut_off: Option<usize>,
}

impl Records {
    pub fn new() -> Self {
        Self {
            decoder: UTF_8.new_decoder(),
            text: String::new(),
            start: 0,
            line: 1,
            damaged: vec![],
            too_deep: None,
            cut_off: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.text.drain(..std::mem::take(&mut self.start));
        self.text.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
        let _ = self.decoder.decode_to_string(bytes, &mut self.text, false);
    }

    /// The length of the record that is not whole yet.
    pub fn waiting(&self) -> usize {
        self.text.len() - self.start
    }

    fn skip(&mut self, length: usize) {
        self.line += self.text[self.start..][..length].matches('\n').count();
        self.start += length;
    }

    /// Nothing when more must be pushed. Once the file `has_ended`, an unfinished record is given up.
    pub fn next(&mut self, has_ended: bool) -> Option<Value> {
        loop {
            let is_separator = |character: char| character.is_whitespace() || "[],\u{feff}\0".contains(character);
            self.skip(self.waiting() - self.text[self.start..].trim_start_matches(is_separator).len());
            let rest = &self.text[self.start..];
            let mut values = Deserializer::from_str(rest).into_iter::<Value>();
            let error = match values.next()? {
                Ok(record) if record.is_object() => {
                    self.skip(values.byte_offset());
                    return Some(record);
                }
                result => result.err(),
            };
            let is_unfinished = error.as_ref().is_some_and(serde_json::Error::is_eof);
            let line_end = rest.find('\n');
            if !has_ended && (is_unfinished || line_end.is_none()) {
                return None;
            }
            if error.as_ref().is_some_and(crate::limits::is_about_depth) {
                self.too_deep.get_or_insert(self.line);
            } else if error.is_some_and(|error| self.mend(error.line())) {
                continue;
            }
            let rest = &self.text[self.start..];
            let is_indented = line_end.is_some_and(|end| rest[..end].trim_end() == "{");
            let length = if is_indented { self.indented_length() } else { line_end.unwrap_or(rest.len()) };
            let is_last = has_ended && rest.starts_with('{') && rest[length..].trim().is_empty();
            let salvaged = (is_last && is_indented && is_unfinished).then(|| without_last_line(rest)).flatten();
            if is_last && (is_unfinished || !is_indented) {
                self.cut_off = Some(self.line);
            } else {
                self.damaged.push(self.line);
            }
            self.skip(length);
            if salvaged.is_some() {
                return salvaged;
            }
        }
    }

    /// Up to the next record that is indented as this one is.
    fn indented_length(&self) -> usize {
        let (before, rest) = self.text.split_at(self.start);
        let indent = &before[before.trim_end_matches([' ', '\t']).len()..];
        rest.find(&format!("\n{indent}{{")).unwrap_or(rest.len())
    }

    /// Says whether that changed the line.
    fn mend(&mut self, line: usize) -> bool {
        let mut lines = self.text[self.start..].split_inclusive('\n');
        let start = self.start + lines.by_ref().take(line.saturating_sub(1)).map(str::len).sum::<usize>();
        let faulty = lines.next().unwrap_or_default();
        let mended = crate::json::mended(faulty);
        let (range, mended) =
            (start..start + faulty.len(), Some(mended.into_owned()).filter(|mended| mended != faulty));
        mended.map(|mended| self.text.replace_range(range, &mended)).is_some()
    }
}

/// An indented document that was cut off, closed after its last whole line.
fn without_last_line(text: &str) -> Option<Value> {
    let mut kept = text[..text.rfind('\n')?].trim_end().trim_end_matches(',').to_owned();
    let (mut closers, mut is_in_string, mut is_escaped) = (Vec::new(), false, false);
    for character in kept.chars() {
        match character {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            '{' => closers.push('}'),
            '[' => closers.push(']'),
            '}' | ']' => drop(closers.pop()),
            _ => {}
        }
    }
    kept.extend(closers.into_iter().rev());
    serde_json::from_str(&kept).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Pushes one byte at a time, as the slowest writer would.
    fn read(bytes: &[u8]) -> (Value, Vec<usize>, Option<usize>) {
        let (mut records, mut found) = (Records::new(), Vec::new());
        for (index, byte) in bytes.iter().enumerate() {
            records.push(&[*byte]);
            found.extend(std::iter::from_fn(|| records.next(index + 1 == bytes.len())));
        }
        (json!(found), records.damaged, records.cut_off)
    }

    #[test]
    fn every_layout_gives_the_same_records() {
        let utf16: Vec<u8> = "\u{feff}{\"a\":\"é\"}\r\n{\"b\":2}".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let layouts = ["\u{feff}{\"a\":\"é\"}\r\n\r\n{\"b\":2}\r\n", "[\n\t{\n\t\t\"a\": \"é\"\n\t},\n\t{\"b\": 2}\n]"];
        for bytes in layouts.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
            assert_eq!(read(bytes), (json!([{"a": "é"}, {"b": 2}]), vec![], None));
        }
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let text =
            "{\"a\":1}\nwarning: 7\n{\"b\":\n{\"c\":\"\\ud83d NaN\",\"d\":NaN}\n{\"e\":\"x\n{\"f\":1}\n{\"g\":\"cu";
        let records = json!([{"a": 1}, {"c": "\u{fffd} NaN", "d": null}, {"f": 1}]);
        assert_eq!(read(text.as_bytes()), (records, vec![2, 3, 5], Some(7)));
        assert_eq!(read(b"{\n \"a\": [\n  \"]\",\n  \"cu"), (json!([{"a": ["]"]}]), vec![], Some(1)));
    }
}
