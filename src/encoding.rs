//! Turning bytes into text. Every file that a person has saved is read through here.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

pub struct Decoded<'a> {
    /// Without a byte order mark, and with its line endings as they are.
    pub text: Cow<'a, str>,
    pub encoding: &'static Encoding,
}

pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    let (text, encoding, _) = detector.guess(None, Utf8Detection::Allow).decode(bytes);
    Decoded { text, encoding }
}

impl Decoded<'_> {
    /// The text with `\n` for every line ending.
    pub fn lines(&self) -> String {
        self.text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
    }

    pub fn is_unicode(&self) -> bool {
        self.encoding.output_encoding() == UTF_8
    }

    /// Any other encoding than Unicode is a guess, which the user must be able to check.
    pub fn notice(&self, name: impl std::fmt::Display) -> Option<crate::problem::Problem> {
        let cause = format!("{name} is not Unicode, and was read as {}", self.encoding.name());
        (!self.is_unicode())
            .then(|| crate::problem::Problem::new(cause, "If its letters look wrong, save it as UTF-8."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unicode_is_read_in_silence_and_a_guess_is_named() {
        let utf16: Vec<_> = "\u{feff}Prüfen\r\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in ["Prüfen\n".as_bytes(), "\u{feff}Prüfen\r".as_bytes(), &utf16] {
            assert_eq!((decode(bytes).lines(), decode(bytes).notice("a")), ("Prüfen\n".to_owned(), None));
        }
        for (text, label) in [
            ("Größe prüfen", "windows-1252"),
            ("Исправить расчёт скидки", "windows-1251"),
            ("税込みの価格", "Shift_JIS"),
        ] {
            let bytes = Encoding::for_label(label.as_bytes()).unwrap().encode(text).0;
            assert_eq!(decode(&bytes).lines(), text);
            assert!(decode(&bytes).notice("a").unwrap().cause.ends_with(label));
        }
    }
}
