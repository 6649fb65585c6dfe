//! Patches as text: the only form in which an imported run has its changes.

use std::collections::BTreeMap;

use crate::review::UNKNOWN_LINE;
use crate::run::{ChangeSize, EffectKind, Event, FileChange, FileVersion, ImportEvent, ReviewFile, StepNumber};

/// Ends the header of a hunk whose line numbers the log does not give.
pub const POSITION_UNKNOWN: &str = "position unknown";
/// For all of a patch's files together, or a few bytes of headers could fill the memory.
const MOST_UNKNOWN_LINES: usize = 200_000;

pub struct PatchedFile<'a> {
    pub path: String,
    pub kind: EffectKind,
    pub is_binary: bool,
    pub hunks: Vec<PatchHunk<'a>>,
}

pub struct PatchHunk<'a> {
    pub header: &'a str,
    /// The number of its first line on each side, from 1.
    pub old_start: usize,
    pub new_start: usize,
    /// The sign (space, `+` or `-`) and the text.
    pub lines: Vec<(char, &'a str)>,
}

impl PatchedFile<'_> {
    pub fn size(&self) -> ChangeSize {
        let signed = |sign| self.hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.0 == sign).count();
        ChangeSize { files: 1, added: signed('+'), removed: signed('-') }
    }
}

/// Takes git's patches and plain unified diffs, and skips what it does not know.
pub fn parse(patch: &str) -> Vec<PatchedFile<'_>> {
    let mut files: Vec<PatchedFile<'_>> = Vec::new();
    let (mut old_left, mut new_left) = (0usize, 0usize);
    for line in patch.lines() {
        let sign = line.chars().next().unwrap_or(' ');
        if let Some(hunk) = files.last_mut().and_then(|file| file.hunks.last_mut())
            && (old_left > 0 || new_left > 0)
            && matches!(sign, ' ' | '+' | '-')
        {
            old_left = old_left.saturating_sub(usize::from(sign != '+'));
            new_left = new_left.saturating_sub(usize::from(sign != '-'));
            hunk.lines.push((sign, line.get(1..).unwrap_or_default()));
            continue;
        }
        let is_between_files = files.last().is_none_or(|file| !file.hunks.is_empty());
        let name = match line.strip_prefix("diff --git ") {
            Some(names) => names.rfind(" b/").or(names.rfind(" \"b/")).map(|start| &names[start + 1..]).or(Some(names)),
            None => line.strip_prefix("--- ").filter(|_| is_between_files),
        };
        if let Some(name) = name {
            (old_left, new_left) = (0, 0);
            files.push(PatchedFile { path: path_of(name), kind: EffectKind::Changed, is_binary: false, hunks: vec![] });
        }
        let Some(file) = files.last_mut() else { continue };
        if line.starts_with("new file") || line == "--- /dev/null" {
            file.kind = EffectKind::Created;
        } else if line.starts_with("deleted file") || line == "+++ /dev/null" {
            file.kind = EffectKind::Deleted;
        } else if let Some(name) = line.strip_prefix("+++ ") {
            file.path = path_of(name);
        } else if line.starts_with("Binary files") || line == "GIT binary patch" {
            file.is_binary = true;
        } else if let Some([old, new]) = hunk_ranges(line) {
            (old_left, new_left) = (old.1, new.1);
            file.hunks.push(PatchHunk { header: line, old_start: old.0, new_start: new.0, lines: Vec::new() });
        }
    }
    files
}

/// The first line and the length of each side.
fn hunk_ranges(header: &str) -> Option<[(usize, usize); 2]> {
    let mut ranges = header.strip_prefix("@@ ")?.split(' ').map(|range| {
        let range = range.get(1..)?;
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        let (start, length) = (start.parse::<u32>().ok()? as usize, length.parse::<u32>().ok()? as usize);
        // An empty side names the line before it.
        Some((start + usize::from(length == 0), length))
    });
    Some([ranges.next()??, ranges.next()??])
}

/// Undoes git's prefix, and its quoting of unusual bytes.
fn path_of(name: &str) -> String {
    let name = name.split('\t').next().unwrap_or_default();
    let name = match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        Some(quoted) => {
            let mut pieces = quoted.split('\\');
            let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
            for piece in pieces {
                let byte = piece.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
                bytes.extend(byte.into_iter().chain(piece.bytes().skip(byte.map_or(0, |_| 3))));
            }
            String::from_utf8_lossy(&bytes).into_owned()
        }
        None => name.to_owned(),
    };
    name.strip_prefix("a/").or(name.strip_prefix("b/")).unwrap_or(&name).to_owned()
}

pub fn size_of(patch: &str) -> ChangeSize {
    let files = parse(patch);
    let paths: std::collections::BTreeSet<_> = files.iter().map(|file| &file.path).collect();
    ChangeSize {
        files: paths.len(),
        added: files.iter().map(|file| file.size().added).sum(),
        removed: files.iter().map(|file| file.size().removed).sum(),
    }
}

/// Undoes what capturing a patch from a terminal does to it.
pub fn tidy(patch: &str) -> String {
    let patch = patch.trim_start();
    let went_through_terminal = patch.split('\n').next().is_some_and(|header| header.ends_with('\r'));
    let patch = if went_through_terminal { patch.replace("\r\n", "\n") } else { patch.to_owned() };
    if patch.is_empty() || patch.ends_with('\n') { patch } else { patch + "\n" }
}

/// The patch of a step, or with step 0 of the whole run, from the events filed under that step.
pub fn imported_patch<'a>(events: impl IntoIterator<Item = &'a Event>, number: StepNumber) -> String {
    let (mut files, mut whole) = (BTreeMap::new(), None);
    for event in events.into_iter().filter(|event| event.step() == Some(number)) {
        let Event::Import(event) = event else { continue };
        match &**event {
            ImportEvent::FilePatch { path, patch } => drop(files.insert(path, patch.as_str())),
            ImportEvent::StepPatch { patch, .. } | ImportEvent::Submission { patch } => whole = Some(patch.clone()),
            _ => {}
        }
    }
    whole.unwrap_or_else(|| files.into_values().collect())
}

/// Both sides of each file as far as the patch shows them, with every line at its own number.
pub fn review_of(patch: &str) -> Vec<ReviewFile> {
    let mut unknown_left = MOST_UNKNOWN_LINES;
    let review = |file: PatchedFile<'_>| {
        let (mut old, mut new, mut old_lines) = (String::new(), String::new(), 0);
        for hunk in &file.hunks {
            let gap = hunk.old_start.saturating_sub(old_lines + 1).min(unknown_left);
            unknown_left -= gap;
            old_lines += gap + hunk.lines.iter().filter(|line| line.0 != '+').count();
            for (side, other_sign) in [(&mut old, '+'), (&mut new, '-')] {
                side.push_str(&format!("{UNKNOWN_LINE}\n").repeat(gap));
                side.extend(hunk.lines.iter().filter(|line| line.0 != other_sign).flat_map(|line| [line.1, "\n"]));
            }
        }
        let version = |text: &str| match file.is_binary {
            true => FileVersion { content: crate::run::Content::Binary, ..FileVersion::text("") },
            false => FileVersion::text(text),
        };
        ReviewFile::new(FileChange {
            path: file.path.as_str().into(),
            before: (file.kind != EffectKind::Created).then(|| version(&old)),
            after: (file.kind != EffectKind::Deleted).then(|| version(&new)),
        })
    };
    parse(patch).into_iter().map(review).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_keeps_line_numbers_and_is_not_fooled_by_lines_that_look_like_headers() {
        let patch = "diff --git \"a/caf\\303\\251.sql\" \"b/caf\\303\\251.sql\"\n@@ -40,2 +40,2 @@\n keep\n--- old\n+++ new\n\
                     --- /dev/null\n+++ b/new file.txt\t\n@@ -0,0 +1 @@\n+x\n";
        let files = review_of(patch);
        assert_eq!(
            files.iter().map(|file| file.change.path.to_string()).collect::<Vec<_>>(),
            ["café.sql", "new file.txt"]
        );
        assert_eq!((files[0].hunks[0].old.clone(), files[1].change.before.is_none()), (40..41, true));
        assert_eq!(size_of(patch), ChangeSize { files: 2, added: 2, removed: 1 });
    }

    #[test]
    fn far_hunks_in_many_files_do_not_fill_the_memory() {
        let patch = "--- a/x\n+++ b/x\n@@ -4000000000 +4000000000 @@\n-a\n+b\n".repeat(50);
        let reviews = review_of(&patch);
        assert_eq!(reviews.len(), 50);
        assert!(serde_json::to_vec(&reviews).unwrap().len() < 4 << 20);
    }

    #[test]
    fn a_mutated_patch_never_counts_more_than_it_holds() {
        let samples = [
            "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -2,2 +2,2 @@ def f():\n x\n-y\n+z\n@@ -9 +9,0 @@\n-w\n\\ No newline at end of file\n",
            "diff --git \"a/\\303\\251\" \"b/\\303\\251\"\r\nnew file mode 100644\r\nBinary files differ\r\n",
            "--- old\t2020\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n",
        ];
        crate::fuzz::survives(samples, |input| {
            let patch = tidy(&String::from_utf8_lossy(input));
            let size = size_of(&patch);
            assert!(size.added + size.removed <= patch.lines().filter(|line| line.starts_with(['+', '-'])).count());
            assert!(size.files <= review_of(&patch).len());
        });
    }
}
