//! A text file that is written back in its own encoding, with its own line endings.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::encoding::{Decoded, decode};

const LARGEST: u64 = 20 << 20;

pub struct TextFile {
    /// With its line endings as they are.
    pub text: String,
    encoding: &'static Encoding,
    byte_order_mark: Vec<u8>,
    /// Writing its text gives the same bytes again.
    is_lossless: bool,
    pub hash: String,
}

pub fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_string()
}

impl TextFile {
    pub fn empty() -> Self {
        Self {
            text: String::new(),
            encoding: UTF_8,
            byte_order_mark: Vec::new(),
            is_lossless: true,
            hash: String::new(),
        }
    }

    /// Nothing if it does not exist. An error completes "The file …".
    pub fn read(path: &Path) -> Result<Option<Self>, String> {
        let unreadable = |error: io::Error| format!("cannot be read: {error}");
        let metadata = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
            result => result.map_err(unreadable)?,
        };
        if !metadata.is_file() {
            return Err("is not a regular file".to_owned());
        }
        if metadata.len() > LARGEST {
            return Err(format!("is too large ({}); use `bash`", crate::text::size(metadata.len())));
        }
        Self::decode(&fs::read(path).map_err(unreadable)?).map(Some).ok_or_else(|| "is binary".to_owned())
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let Decoded { text, encoding, .. } = decode(bytes);
        let byte_order_mark = bytes[..Encoding::for_bom(bytes).map_or(0, |(_, length)| length)].to_vec();
        let mut file =
            Self { text: text.into_owned(), encoding, byte_order_mark, is_lossless: true, hash: hash(bytes) };
        file.is_lossless = file.encode(&file.text).is_ok_and(|again| again == bytes);
        (!crate::lines::is_binary(file.text.as_bytes())).then_some(file)
    }

    /// The name of its encoding, if that had to be guessed.
    pub fn guessed_encoding(&self) -> Option<&'static str> {
        (self.encoding.output_encoding() != UTF_8).then(|| self.encoding.name())
    }

    /// The bytes that this file would have with another text.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>, String> {
        let name = self.encoding.name();
        let body: Vec<u8> = match self.encoding {
            _ if !self.is_lossless => {
                return Err(format!("has bytes that {name} would not keep; change it with `bash`"));
            }
            encoding if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            encoding if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            encoding => match encoding.encode(text) {
                (bytes, _, false) => bytes.into_owned(),
                _ => return Err(format!("is not UTF-8, and {name} lacks a character of the new text")),
            },
        };
        Ok([self.byte_order_mark.as_slice(), &body].concat())
    }

    /// `text` with the line ending that most of this file has.
    pub fn with_own_endings(&self, text: &str) -> String {
        match (self.text.matches("\r\n").count(), self.text.matches('\n').count()) {
            (_, 0) => text.to_owned(),
            (windows, all) if windows * 2 > all => text.replace("\r\n", "\n").replace('\n', "\r\n"),
            _ => text.replace("\r\n", "\n"),
        }
    }
}

/// An existing file is replaced in one move, so that a full disk cannot leave half of it.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let Ok(metadata) = path.metadata() else {
        return fs::create_dir_all(folder).and_then(|()| fs::File::create_new(path)?.write_all(bytes));
    };
    if metadata.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(metadata.permissions())?;
    Ok(file.persist(path).map(drop)?)
}
