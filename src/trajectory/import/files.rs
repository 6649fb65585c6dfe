//! Makes patches from the edits in a log, and from what the log has shown of each file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use similar::DiffTag;

use super::super::patch::POSITION_UNKNOWN;
use crate::lines::Comparison;
use crate::run::HUNK_CONTEXT;

#[derive(Clone, Debug)]
pub struct Change {
    pub path: String,
    pub edit: Edit,
}

#[derive(Clone, Debug)]
pub enum Edit {
    /// No change: the log shows this much of the file.
    Saw(Excerpt),
    Write(String),
    Replace {
        old: String,
        new: String,
        everywhere: bool,
    },
    /// Puts `new` in the place of `count` lines, from line `first` on.
    Lines {
        first: usize,
        count: usize,
        new: String,
    },
    /// The hunks of a unified diff.
    Hunks(String),
    Delete,
}

#[derive(Clone, Debug)]
pub struct Excerpt {
    pub first_line: usize,
    pub text: String,
    pub is_whole: bool,
}

impl Edit {
    pub fn of(self, path: &str) -> Change {
        Change { path: path.to_owned(), edit: self }
    }

    pub fn saw_whole(text: &str) -> Self {
        Self::Saw(Excerpt::whole(text))
    }
}

impl Excerpt {
    fn whole(text: &str) -> Self {
        Self { first_line: 1, text: text.to_owned(), is_whole: true }
    }

    /// The first run of lines that a viewer has numbered, as in `12:text` or `    12⇥text`.
    pub fn of_listing(listing: &str, separator: char) -> Option<Self> {
        let mut lines = listing.lines().filter_map(|line| {
            let (number, text) = line.trim_start().split_once(separator)?;
            Some((number.parse::<u32>().ok()? as usize, text))
        });
        let (first_line, first) = lines.next().filter(|(number, _)| *number > 0)?;
        let rest = lines.zip(first_line + 1..).take_while(|((number, _), expected)| number == expected);
        let text =
            std::iter::once(first).chain(rest.map(|((_, text), _)| text)).flat_map(|line| [line, "\n"]).collect();
        Some(Self { first_line, text, is_whole: false })
    }

    fn edited(&self, edit: &Edit) -> Option<String> {
        match edit {
            Edit::Replace { old, new, everywhere } if !old.is_empty() && self.text.contains(old) => {
                Some(self.text.replacen(old, new, if *everywhere { usize::MAX } else { 1 }))
            }
            Edit::Lines { first, count, new } => {
                let lines: Vec<_> = self.text.split_inclusive('\n').collect();
                let start = first.checked_sub(self.first_line)?;
                let end = if self.is_whole { lines.len().min(start + count) } else { start + count };
                Some(lines.get(..start)?.concat() + &terminated(new) + &lines.get(end..)?.concat())
            }
            _ => None,
        }
    }
}

#[derive(Default)]
struct File {
    known: Option<Excerpt>,
    /// Its steps' patches, one after another.
    patches: String,
    /// Its text before the first edit and after the last, for as long as both are known. Without a text, it is absent.
    ends: Option<(Option<String>, Option<String>)>,
}

#[derive(Default)]
pub struct Files {
    files: BTreeMap<String, File>,
    changed: BTreeSet<String>,
}

impl Files {
    /// Gives the change's patch, which is empty if the log holds too little.
    pub fn apply(&mut self, path: &str, edit: Edit) -> String {
        let path = path.trim_start_matches('/').replace(char::is_control, "?");
        let file = self.files.entry(path.clone()).or_default();
        let before = file.known.take();
        let whole_before = before.as_ref().filter(|known| known.is_whole).map(|known| known.text.clone());
        let edited = before.as_ref().and_then(|known| Some(Excerpt { text: known.edited(&edit)?, ..*known }));
        let (patch, sides) = match (edit, before.zip(edited)) {
            (Edit::Saw(excerpt), _) => {
                file.known = Some(excerpt);
                return String::new();
            }
            (_, Some((before, after))) => {
                let patch = write(&path, Some(&before.text), Some(&after.text), Some(after.first_line));
                let sides = after.is_whole.then(|| (whole_before, Some(after.text.clone())));
                file.known = Some(after);
                (patch, sides)
            }
            (Edit::Write(text), _) => {
                file.known = Some(Excerpt::whole(&text));
                (write(&path, whole_before.as_deref(), Some(&text), Some(1)), Some((whole_before, Some(text))))
            }
            (Edit::Delete, _) => {
                let patch = write(&path, Some(whole_before.as_deref().unwrap_or_default()), None, Some(1));
                (patch, whole_before.map(|text| (Some(text), None)))
            }
            (Edit::Replace { old, new, .. }, _) => {
                (write(&path, Some(&terminated(&old)), Some(&terminated(&new)), None), None)
            }
            (Edit::Lines { first, count: 0, new }, _) => {
                (write(&path, Some(""), Some(&terminated(&new)), Some(first.max(1))), None)
            }
            (Edit::Lines { .. }, _) => (String::new(), None),
            (Edit::Hunks(hunks), _) => (header(&path, true, true) + &terminated(&hunks), None),
        };
        file.ends = match (file.ends.take(), sides) {
            (Some((original, _)), Some((_, after))) => Some((original, after)),
            (None, sides) if file.patches.is_empty() => sides,
            _ => None,
        };
        file.patches.push_str(&patch);
        self.changed.insert(path);
        patch
    }

    /// For each file that has changed since the last call, the patch of all that was done to it.
    pub fn take_changed(&mut self) -> Vec<(String, String)> {
        let whole = |path: String| {
            let patch = match &self.files[&path] {
                File { ends: Some((before, after)), .. } => write(&path, before.as_deref(), after.as_deref(), Some(1)),
                file => file.patches.clone(),
            };
            (path, patch)
        };
        std::mem::take(&mut self.changed).into_iter().map(whole).collect()
    }
}

fn terminated(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}

fn header(path: &str, existed: bool, exists: bool) -> String {
    let tab = if path.contains(' ') { "\t" } else { "" };
    let (mode, old, new) = match (existed, exists) {
        (false, _) => ("new file mode 100644\n", "/dev/null".to_owned(), format!("b/{path}{tab}")),
        (_, false) => ("deleted file mode 100644\n", format!("a/{path}{tab}"), "/dev/null".to_owned()),
        _ => ("", format!("a/{path}{tab}"), format!("b/{path}{tab}")),
    };
    format!("diff --git a/{path} b/{path}\n{mode}--- {old}\n+++ {new}\n")
}

/// Both texts begin at `first_line` of the file.
fn write(path: &str, before: Option<&str>, after: Option<&str>, first_line: Option<usize>) -> String {
    if before == after {
        return String::new();
    }
    let mut patch = header(path, before.is_some(), after.is_some());
    let comparison = Comparison::new(before.unwrap_or_default().as_bytes(), after.unwrap_or_default().as_bytes());
    // `git apply` looks for a hunk's place, unless it is said to be at line 1.
    let (offset, remark) = first_line.map_or((2, format!(" {POSITION_UNKNOWN}")), |line| (line, String::new()));
    for hunk in comparison.hunks(HUNK_CONTEXT) {
        let Some((first, last)) = hunk.first().zip(hunk.last()) else { continue };
        let [old, new] = [first.old_range().start..last.old_range().end, first.new_range().start..last.new_range().end]
            .map(|lines| format!("{},{}", lines.start + offset - usize::from(lines.is_empty()), lines.len()));
        let _ = writeln!(patch, "@@ -{old} +{new} @@{remark}");
        for operation in &hunk {
            let (old, new) = (&comparison.old[operation.old_range()], &comparison.new[operation.new_range()]);
            let sides =
                if operation.tag() == DiffTag::Equal { [(' ', old), ('+', &[][..])] } else { [('-', old), ('+', new)] };
            for (sign, line) in sides.iter().flat_map(|(sign, lines)| lines.iter().map(move |line| (sign, line))) {
                let ending = if line.ends_with(b"\n") { "" } else { "\n\\ No newline at end of file\n" };
                let _ = write!(patch, "{sign}{}{ending}", String::from_utf8_lossy(line));
            }
        }
    }
    patch
}
