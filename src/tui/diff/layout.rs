//! The rows of one file of a diff: headings, context, and changed lines with their changed words.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, ChangeTag, DiffTag, TextDiff};

use super::highlight::{Highlighter, Spans};
use super::notebook::is_notebook;
use super::{DiffLine, Options, Row, RowContent};
use crate::encoding::decode;
use crate::lines::{self, Comparison};
use crate::run::{Content, FileVersion, Hunk, Place, ReviewFile};
use crate::text::{size, visible};

const LONGEST_EMPHASIS: usize = 1 << 20;
/// After this, two lines get a coarser comparison.
const PATIENCE_PER_LINE: Duration = Duration::from_millis(50);
/// A shorter line, such as a lone bracket, is found in too many others.
const SHORTEST_KEPT: usize = 8;
/// How far down the added lines a removed line looks for the one that it became.
const PARTNERS_TRIED: usize = 5;

/// What a review says of a file.
pub struct Marks<'a> {
    /// Each finding's line and index.
    pub findings: Vec<(usize, usize)>,
    /// Each fold's index, whether it is open, and its lines here.
    pub folds: Vec<(usize, bool, &'a Place)>,
    pub is_wanted: &'a dyn Fn(&Hunk) -> bool,
}

/// Gives the number of lines added and removed. The highlighter is used until its deadline.
pub fn lay_out_file(
    rows: &mut Vec<Row>,
    (index, file): (usize, &ReviewFile),
    options: &Options,
    marks: Marks<'_>,
    highlighter: Option<(&Highlighter, Instant)>,
) -> (usize, usize) {
    let (old, new) = file.change.texts().unwrap_or_default();
    // In UTF-8, even a byte order mark that has come or gone must show.
    let [old_read, new_read] = [old, new].map(|bytes| str::from_utf8(bytes).is_err().then(|| decode(bytes)));
    let guess = new_read.as_ref().or(old_read.as_ref()).map(|read| format!("read as {}", read.encoding.name()));
    let notes = notes(file).into_iter().chain(file.shown_as.clone()).chain(guess);
    let heading = std::iter::once(RowContent::File).chain(notes.map(RowContent::Note));
    rows.extend(heading.map(|content| Row { file: index, hunk: None, content }));
    let [old, new] =
        [(old, &old_read), (new, &new_read)].map(|(bytes, read)| read.as_ref().map_or(bytes, |it| it.text.as_bytes()));
    let language = if is_notebook(file) && file.shown_as.is_some() { &"cells.py".into() } else { &file.change.path };
    let ends = file.hunks.last().map_or((0, 0), |hunk| (hunk.old.end, hunk.new.end));
    let [old, new] = [(old, ends.0), (new, ends.1)].map(|(text, end)| {
        let lines = lines::split(text);
        let needed = lines.iter().take(end.saturating_add(options.context)).map(|line| display(line));
        let syntax = highlighter.map(|(highlighter, deadline)| highlighter.highlight(language, needed, deadline));
        Side { syntax: syntax.unwrap_or_default(), lines }
    });
    let (deadline, below_heading) = (highlighter.map(|(_, deadline)| deadline), rows.len());
    let mut layout = FileLayout { old, new, options, marks, deadline, rows, file: index, hunk: 0, counts: (0, 0) };
    layout.add_hunks(file);
    // Their lines are not among those shown. Under a filter, they are another step's.
    let unplaced = layout.marks.findings.iter().filter(|_| options.step.is_none());
    let unplaced = unplaced.map(|&(_, at)| Row {
        file: index,
        hunk: None,
        content: RowContent::Finding { index: at, is_listed: false },
    });
    layout.rows.splice(below_heading..below_heading, unplaced);
    layout.counts
}

fn notes(file: &ReviewFile) -> Vec<String> {
    let (before, after) = (file.change.before.as_ref(), file.change.after.as_ref());
    let mut notes = Vec::new();
    notes.extend(file.renamed_from.as_ref().map(|path| format!("renamed from {path}")));
    match (before.and_then(|version| version.mode), after.and_then(|version| version.mode)) {
        (Some(old), Some(new)) if old != new => notes.push(format!("mode {old:o} → {new:o}")),
        (None, Some(new)) if new & 0o100 != 0 => notes.push(format!("executable, mode {new:o}")),
        _ => {}
    }
    let describe = |version: Option<&FileVersion>| {
        version.map_or("nothing".to_owned(), |version| match version.content {
            Content::Text(_) => format!("text, {}", size(version.size)),
            Content::Link(_) => "a symbolic link".to_owned(),
            Content::Binary => format!("binary, {}", size(version.size)),
            Content::TooLarge => format!("{}, too large to show", size(version.size)),
        })
    };
    let is_special = [before, after].into_iter().flatten().any(|version| !matches!(version.content, Content::Text(_)));
    if is_special || (file.hunks.is_empty() && notes.is_empty()) {
        notes.push(format!("{} → {}", describe(before), describe(after)));
    }
    let ending = |text: &[u8]| text.last().map(|&byte| byte == b'\n');
    let uses_crlf = |text: &[u8]| lines::split(text).first().map(|line| line.ends_with(b"\r\n"));
    if let Some((old, new)) =
        file.change.texts().filter(|_| before.is_some_and(|version| version.mode.is_some()) && !is_special)
    {
        let changed =
            |old: Option<bool>, new: Option<bool>| old.zip(new).filter(|(old, new)| old != new).map(|(_, new)| new);
        notes.extend(
            changed(ending(old), ending(new))
                .map(|has| format!("final newline {}", if has { "added" } else { "removed" })),
        );
        notes.extend(
            changed(uses_crlf(old), uses_crlf(new))
                .map(|is| format!("line endings are now {}", if is { "CRLF" } else { "LF" })),
        );
    }
    notes
}

fn display(line: &[u8]) -> String {
    let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    visible(&String::from_utf8_lossy(line)).replace('\t', "    ")
}

struct Side<'a> {
    lines: Vec<&'a [u8]>,
    syntax: Vec<Spans>,
}

impl Side<'_> {
    fn line(&self, index: usize, old: Option<usize>, new: Option<usize>) -> DiffLine {
        let (text, syntax) = (display(self.lines[index]), self.syntax.get(index).cloned().unwrap_or_default());
        DiffLine {
            old: old.map(|index| index + 1),
            new: new.map(|index| index + 1),
            text,
            syntax,
            emphasis: Vec::new(),
        }
    }
}

struct FileLayout<'a> {
    old: Side<'a>,
    new: Side<'a>,
    options: &'a Options,
    marks: Marks<'a>,
    /// Absent for the first, plain document.
    deadline: Option<Instant>,
    rows: &'a mut Vec<Row>,
    file: usize,
    hunk: usize,
    counts: (usize, usize),
}

impl FileLayout<'_> {
    fn push(&mut self, content: RowContent) {
        let row = |content| Row { file: self.file, hunk: Some(self.hunk), content };
        let own = row(content);
        let line = own.line().and_then(|line| line.new);
        let findings = self.marks.findings.extract_if(.., |(at, _)| Some(*at) == line);
        let findings = findings.map(|(_, index)| row(RowContent::Finding { index, is_listed: false }));
        self.rows.extend(std::iter::once(own).chain(findings));
    }

    /// Puts a row for each fold among these lines, and gives the lines that stay in sight.
    fn fold(&mut self, old: Range<usize>, new: Range<usize>) -> (Vec<usize>, Vec<usize>) {
        let overlaps = |one: &Range<usize>, other: &Range<usize>| one.start.max(other.start) < one.end.min(other.end);
        let mut folds = self.marks.folds.clone();
        folds.retain(|(_, _, place)| overlaps(&place.old, &old) || overlaps(&place.new, &new));
        folds.iter().for_each(|&(index, is_open, _)| self.push(RowContent::Fold { index, is_open, is_heading: false }));
        let closed = || folds.iter().filter(|(_, is_open, _)| !is_open).map(|(.., place)| place);
        let old = old.filter(|line| closed().all(|place| !place.old.contains(line)));
        (old.collect(), new.filter(|line| closed().all(|place| !place.new.contains(line))).collect())
    }

    fn add_hunks(&mut self, file: &ReviewFile) {
        let mut shown = 0;
        for (index, hunk) in file.hunks.iter().enumerate() {
            let (Some(old), Some(new)) = (self.old.lines.get(hunk.old.clone()), self.new.lines.get(hunk.new.clone()))
            else {
                continue;
            };
            let (old, new) = (old.concat(), new.concat());
            if !(self.marks.is_wanted)(hunk) {
                continue;
            }
            self.hunk = index;
            self.push(RowContent::Hunk);
            let before = hunk.new.start.saturating_sub(shown).min(self.options.context).min(hunk.old.start);
            self.add_context(hunk.old.start - before, hunk.new.start - before..hunk.new.start);
            let (mut old_at, mut new_at) = (hunk.old.start, hunk.new.start);
            for operation in Comparison::new(&old, &new).operations {
                let (old, new) =
                    (old_at..old_at + operation.old_range().len(), new_at..new_at + operation.new_range().len());
                (old_at, new_at) = (old.end, new.end);
                if operation.tag() == DiffTag::Equal {
                    self.add_context(old.start, new)
                } else {
                    self.add_change(old, new)
                }
            }
            // The lines just above the next hunk belong under its heading.
            let limit = file
                .hunks
                .get(index + 1)
                .map_or(self.new.lines.len(), |next| next.new.start.saturating_sub(crate::run::HUNK_CONTEXT));
            shown = hunk
                .new
                .end
                .saturating_add(self.options.context)
                .min(limit)
                .min(self.new.lines.len())
                .max(hunk.new.end);
            self.add_context(hunk.old.end, hunk.new.end..shown);
        }
    }

    fn add_context(&mut self, old_start: usize, new: Range<usize>) {
        for (old, new) in (old_start..).zip(new) {
            let line = self.new.line(new, Some(old), Some(new));
            self.push(if self.options.side_by_side {
                RowContent::Pair(Some(line.clone()), Some(line))
            } else {
                RowContent::Line(line)
            });
        }
    }

    fn add_change(&mut self, old: Range<usize>, new: Range<usize>) {
        self.counts = (self.counts.0 + new.len(), self.counts.1 + old.len());
        let (old, new) = self.fold(old, new);
        let mut removed: Vec<_> = old.into_iter().map(|index| self.old.line(index, Some(index), None)).collect();
        let mut added: Vec<_> = new.into_iter().map(|index| self.new.line(index, None, Some(index))).collect();
        let mut unpaired = 0;
        for old in removed.iter_mut().take_while(|_| self.deadline.is_some_and(|deadline| Instant::now() < deadline)) {
            let partner = added[unpaired..].iter_mut().take(PARTNERS_TRIED).position(|new| emphasize(old, new));
            unpaired += partner.map_or(0, |index| index + 1);
        }
        if self.options.side_by_side {
            let rows = removed.len().max(added.len());
            let (mut removed, mut added) = (removed.into_iter(), added.into_iter());
            (0..rows).for_each(|_| self.push(RowContent::Pair(removed.next(), added.next())));
        } else {
            removed.into_iter().chain(added).for_each(|line| self.push(RowContent::Line(line)));
        }
    }
}

/// Runs of letters and digits, and every other character by itself.
fn words(text: &str) -> Vec<&str> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = if is_word(first) {
            rest.find(|character| !is_word(character)).unwrap_or(rest.len())
        } else {
            first.len_utf8()
        };
        words.push(&rest[..length]);
        rest = &rest[length..];
    }
    words
}

/// Marks the words that differ, unless the lines have so little in common that all would be marked.
/// Says whether it did.
fn emphasize(old: &mut DiffLine, new: &mut DiffLine) -> bool {
    if old.text.len().max(new.text.len()) > LONGEST_EMPHASIS {
        return false;
    }
    let (old_words, new_words) = (words(&old.text), words(&new.text));
    let diff = TextDiff::configure()
        .algorithm(Algorithm::Myers)
        .timeout(PATIENCE_PER_LINE)
        .diff_slices(&old_words, &new_words);
    // A line that only gained or lost words is still the same line, however many they are.
    let shared = diff.ratio() * (old_words.len() + new_words.len()) as f32 / 2.0;
    let (shorter, text) = (old_words.len().min(new_words.len()), old.text.trim().len().min(new.text.trim().len()));
    if diff.ratio() < 0.6 && (shared + 0.5 < shorter as f32 || text < SHORTEST_KEPT) {
        return false;
    }
    let (mut old_at, mut new_at) = (0, 0);
    for change in diff.iter_all_changes() {
        let length = |absent| if change.tag() == absent { 0 } else { change.value().len() };
        let (old_range, new_range) =
            (old_at..old_at + length(ChangeTag::Insert), new_at..new_at + length(ChangeTag::Delete));
        (old_at, new_at) = (old_range.end, new_range.end);
        for (emphasis, range) in [(&mut old.emphasis, old_range), (&mut new.emphasis, new_range)] {
            match emphasis.last_mut() {
                _ if change.tag() == ChangeTag::Equal => {}
                Some(last) if last.end == range.start => last.end = range.end,
                _ => emphasis.push(range),
            }
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::FileChange;
    use crate::tui::appearance::Role;
    use crate::tui::diff::{Job, Slot, lay_out};

    #[test]
    fn a_changed_line_gets_syntax_and_word_emphasis() {
        let [before, after] = ["x = 1\ndef total(items):\n", "x = 1\ndef total(items: list):\n"]
            .map(|text| Some(FileVersion::text(text)));
        let files = vec![ReviewFile::new(FileChange { path: "tax.py".into(), before, after })].into();
        let document = lay_out(
            &Job { slot: Slot::Step, serial: 0, files, review: <_>::default(), options: Options::default() },
            Some(&Highlighter::new()),
        );
        let lines: Vec<_> = document.rows.iter().filter_map(Row::line).collect();
        assert_eq!(
            lines.iter().map(|line| (line.old, line.new)).collect::<Vec<_>>(),
            [(Some(1), Some(1)), (Some(2), None), (None, Some(2))]
        );
        assert_eq!(lines[2].syntax[0], (0..3, Role::Keyword));
        assert_eq!(lines[2].emphasis.iter().map(|range| &lines[2].text[range.clone()]).collect::<String>(), ": list");
    }
}
