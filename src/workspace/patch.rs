//! Writes differences in the format that `git apply` takes, binary files included.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use similar::DiffTag;
use similar::udiff::UnifiedHunkHeader;

use super::tree::{Difference, Node};
use super::write::Blobs;
use crate::lines::{Comparison, is_binary};
use crate::problem::{Problem, Result};
use crate::run::FilePath;

const BASE85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

struct Side {
    mode: &'static str,
    bytes: Vec<u8>,
}

/// The patch, and the paths left out of it because they were too large to be saved.
pub fn write(files: &[Difference], blobs: Blobs<'_>) -> Result<(Vec<u8>, Vec<FilePath>)> {
    let (mut patch, mut left_out) = (Vec::new(), Vec::new());
    for file in files {
        let side = |node: Option<Node>| -> Result<Option<Side>> {
            let mode = match node {
                None => return Ok(None),
                Some(Node::File { mode, .. }) if mode & 0o100 != 0 => "100755",
                Some(Node::Link { .. }) => "120000",
                Some(_) => "100644",
            };
            Ok(Some(Side { mode, bytes: blobs.read(&file.path, node)? }))
        };
        let (before, after) = match side(file.before).and_then(|before| Ok((before, side(file.after)?))) {
            Err(_) if [file.before, file.after].into_iter().flatten().any(|node| !node.is_covered()) => {
                left_out.push(file.path.clone());
                continue;
            }
            sides => sides?,
        };
        let written = match (&before, &after) {
            // Git writes a file that becomes a link as a deletion and a creation.
            (Some(old), Some(new)) if (old.mode == "120000") != (new.mode == "120000") => {
                write_file(&mut patch, &file.path, Some(old), None)
                    .and_then(|()| write_file(&mut patch, &file.path, None, Some(new)))
            }
            _ => write_file(&mut patch, &file.path, before.as_ref(), after.as_ref()),
        };
        written.map_err(Problem::internal)?;
    }
    Ok((patch, left_out))
}

fn write_file(patch: &mut Vec<u8>, path: &FilePath, before: Option<&Side>, after: Option<&Side>) -> io::Result<()> {
    let [old, new] = [before, after].map(|side| side.map_or(&[][..], |side| &side.bytes));
    let modes = match (before, after) {
        (None, Some(new)) => format!("new file mode {}\n", new.mode),
        (Some(old), None) => format!("deleted file mode {}\n", old.mode),
        (Some(old), Some(new)) if old.mode != new.mode => format!("old mode {}\nnew mode {}\n", old.mode, new.mode),
        _ if old == new => return Ok(()),
        _ => String::new(),
    };
    let (old_name, new_name) = (quote("a/", path), quote("b/", path));
    write!(patch, "diff --git {old_name} {new_name}\n{modes}")?;
    if old == new {
        return Ok(());
    }
    if is_binary(old) || is_binary(new) {
        // Git applies a binary patch only to the content that the first id names.
        let [old_id, new_id] = [before, after].map(|side| side.map_or("0".repeat(40), |side| git_id(&side.bytes)));
        writeln!(patch, "index {old_id}..{new_id}\nGIT binary patch")?;
        return write_literal(patch, new);
    }
    let label = |side: Option<&Side>, name: String| match side {
        None => "/dev/null".to_owned(),
        Some(_) if name.contains(' ') => name + "\t",
        Some(_) => name,
    };
    writeln!(patch, "--- {}\n+++ {}", label(before, old_name), label(after, new_name))?;
    let comparison = Comparison::new(old, new);
    for hunk in comparison.hunks(3) {
        writeln!(patch, "{}", UnifiedHunkHeader::new(&hunk))?;
        for operation in hunk {
            if operation.tag() == DiffTag::Equal {
                write_lines(patch, b' ', &comparison.old[operation.old_range()]);
            } else {
                write_lines(patch, b'-', &comparison.old[operation.old_range()]);
                write_lines(patch, b'+', &comparison.new[operation.new_range()]);
            }
        }
    }
    Ok(())
}

fn write_lines(patch: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        patch.push(sign);
        patch.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            patch.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}

/// A name in C quotes if it holds anything but plain ASCII.
fn quote(prefix: &str, path: &FilePath) -> String {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    if path.0.iter().copied().all(is_plain) {
        return format!("{prefix}{path}");
    }
    let escape = |&byte: &u8| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") };
    format!("\"{prefix}{}\"", path.0.iter().map(escape).collect::<String>())
}

/// The id that a repository with SHA-1 gives to this content.
pub fn git_id(bytes: &[u8]) -> String {
    let mut hasher = sha1_smol::Sha1::from(format!("blob {}\0", bytes.len()));
    hasher.update(bytes);
    hasher.digest().to_string()
}

fn write_literal(patch: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    writeln!(patch, "literal {}", bytes.len())?;
    for line in encoder.finish()?.chunks(52) {
        let length = line.len() as u8;
        patch.push(if length <= 26 { b'A' + length - 1 } else { b'a' + length - 27 });
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let value = u32::from_be_bytes(padded);
            patch.extend((0..5).rev().map(|place| BASE85[(value / 85u32.pow(place) % 85) as usize]));
        }
        patch.push(b'\n');
    }
    writeln!(patch)
}
