//! A project in which every added line names its author and has a place of its own, so that no merge conflicts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use crate::support::files;

const SHARED_FILES: usize = 3;
const PLACES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub place: usize,
    /// `U` for the user in the checkout, a run's name for its agent, and its capital for the user in its workspace.
    pub author: char,
}

pub type Lines = BTreeSet<Line>;

impl Line {
    /// One in four is a file of its own, so that files come and go too.
    fn is_alone(self) -> bool {
        self.place % (SHARED_FILES + 1) == SHARED_FILES
    }

    pub fn path(self) -> String {
        match self.is_alone() {
            true => format!("new/{}/line", self.place),
            false => format!("shared{}", self.place % (SHARED_FILES + 1)),
        }
    }

    /// A shell command, as is `remove`.
    pub fn add(self) -> String {
        assert!(self.place < PLACES);
        match self.is_alone() {
            true => format!("mkdir -p new/{}; echo {self} > {}\n", self.place, self.path()),
            false => format!("sed -i '/^place {}$/a {self}' {}\n", self.place, self.path()),
        }
    }

    pub fn remove(self) -> String {
        match self.is_alone() {
            true => format!("rm -rf new/{}\n", self.place),
            false => format!("sed -i '/^{self}$/d' {}\n", self.path()),
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "by {} {}", self.author, self.place)
    }
}

/// Every file of a project with these lines.
pub fn render(lines: &Lines) -> BTreeMap<String, String> {
    let mut texts = BTreeMap::<_, String>::new();
    for empty in (0..PLACES).map(|place| Line { place, author: ' ' }) {
        let (place, line) = (empty.place, lines.iter().find(|line| line.place == empty.place));
        let line = line.map(|line| format!("{line}\n")).unwrap_or_default();
        let text = if empty.is_alone() { line } else { format!("place {place}\n{line}end {place}\n") };
        if !text.is_empty() {
            texts.entry(empty.path()).or_default().push_str(&text);
        }
    }
    texts
}

/// The lines in a folder. Fails if it holds anything else, such as a temporary file or a check's output.
pub fn lines_in(top: &Path) -> Lines {
    let texts = files(top).into_iter().filter(|(path, _)| top.join(path).is_file());
    let texts: BTreeMap<_, _> =
        texts.map(|(path, (_, bytes))| (path.display().to_string(), String::from_utf8(bytes).unwrap())).collect();
    let parse = |text: &str| {
        let (author, place) = text.strip_prefix("by ")?.split_once(' ')?;
        Some(Line { place: place.parse().ok()?, author: author.parse().ok()? })
    };
    let lines = texts.values().flat_map(|text| text.lines()).filter_map(parse).collect();
    let expected = render(&lines);
    let wrong = texts.keys().chain(expected.keys()).find(|path| texts.get(*path) != expected.get(*path));
    assert_eq!(wrong, None, "something that nobody wrote is in {}", top.display());
    lines
}
