//! Changes that need not be read one by one: a repeated edit, moved code, lockfiles and generated files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use similar::{Algorithm, DiffTag};

use super::file::{ChangedFile, Edit, quote};
use super::pattern::Pattern;
use super::roles::{self, Role};
use super::text::Text;
use crate::run::{Finding, Fold, FoldKind, Place};
use crate::text::{count, name_some};

/// An edit is mechanical from this many places on, and code counts as moved from this many lines on.
const FEWEST_PLACES: usize = 4;
const FEWEST_MOVED_LINES: usize = 5;
const LONGEST_EDIT: usize = 4000;
const LAYOUT: &str = "only the layout";

static TOKEN: Pattern = Pattern::new(r#""(?:[^"\\\n]|\\.)*" | [\w\x80-\xff]+ | \S"#);

/// A file with a finding is folded nowhere near it.
pub fn find(files: &[ChangedFile], findings: &[Finding]) -> Vec<Fold> {
    let has_finding = |file: &ChangedFile, lines: &Range<usize>| {
        findings.iter().any(|it| it.path == file.path && (lines.start..=lines.end + 1).contains(&it.line))
    };
    let written: Vec<_> = files.iter().filter(|file| !file.is_machine_made()).collect();
    let mut folds = mechanical(&written, has_finding);
    let taken: Vec<_> = folds.iter().flat_map(|fold| fold.places.clone()).collect();
    let is_taken = |file: &ChangedFile, edit: &Edit| {
        taken.iter().any(|it| it.path == file.path && (&it.old, &it.new) == (&edit.old, &edit.new))
    };
    folds.extend(moved(&written, |file, edit| !is_taken(file, edit), has_finding));
    let is_renamed =
        |file: &ChangedFile| file.renamed_from.is_some() && file.edits.is_empty() && !file.has_other_change;
    type Belongs<'a> = &'a dyn Fn(&ChangedFile) -> bool;
    let kinds: [(_, &str, Belongs<'_>, _); 3] = [
        (FoldKind::Moved, "unchanged file", &|file| is_renamed(file) && !file.is_machine_made(), FEWEST_PLACES),
        (FoldKind::Lockfile, "lockfile", &|file| file.role == Role::Lockfile, 1),
        (FoldKind::Generated, "generated file", &|file| file.role == Role::Generated, 1),
    ];
    for (kind, noun, belongs, fewest) in kinds {
        let own: Vec<_> =
            files.iter().filter(|file| belongs(file) && !has_finding(file, &(0..usize::MAX - 1))).collect();
        let names = name_some(&own.iter().map(|file| &file.path).collect::<Vec<_>>(), 2);
        let summary =
            format!("{}{}: {names}", count(own.len(), noun), if kind == FoldKind::Moved { " moved" } else { "" });
        let whole = |file: &&ChangedFile| place(file, 0..u32::MAX as usize, 0..u32::MAX as usize);
        folds.extend((own.len() >= fewest).then(|| Fold { kind, summary, places: own.iter().map(whole).collect() }));
    }
    folds
}

/// The fold that a file stands under, if folds hold all that has changed in it.
pub fn covering(file: &ChangedFile, folds: &[Fold]) -> Option<usize> {
    let own: Vec<_> = (0..)
        .zip(folds)
        .flat_map(|(index, fold)| fold.places.iter().filter(|it| it.path == file.path).map(move |it| (index, it)))
        .collect();
    let is_shown = |text: &Text, line, side: fn(&Place) -> &Range<usize>| {
        !text.line(line).is_empty() && !own.iter().any(|(_, it)| side(it).contains(&line))
    };
    let has_rest = file.added().any(|line| is_shown(&file.new.text, line, |it| &it.new))
        || file.removed().any(|line| is_shown(&file.old.text, line, |it| &it.old));
    own.first().filter(|_| !has_rest && (file.is_machine_made() || !file.has_other_change)).map(|(index, _)| *index)
}

fn place(file: &ChangedFile, old: Range<usize>, new: Range<usize>) -> Place {
    Place { path: file.path.clone(), old, new }
}

/// What an edit does, in words that are the same wherever it is made.
fn describe(file: &ChangedFile, edit: &Edit) -> Option<String> {
    let [old, new] = [(&file.old.text, &edit.old), (&file.new.text, &edit.new)]
        .map(|(text, lines)| &text.source[text.span(lines.clone())]);
    if file.is_new || file.is_deleted || old.len().max(new.len()) > LONGEST_EDIT {
        return None;
    }
    let indents = |text: &str| {
        text.lines().filter(|it| !it.trim().is_empty()).map(|it| it.len() - it.trim_start().len()).collect::<Vec<_>>()
    };
    // Where no braces mark the blocks, indentation is meaning.
    let (before, after) = (indents(old), indents(new));
    let is_reindented = if before.len() == after.len() { before != after } else { before.first() != after.first() };
    if roles::comment_mark(&file.path) != "//" && !before.is_empty() && !after.is_empty() && is_reindented {
        return None;
    }
    let [(old_spans, old_tokens), (new_spans, new_tokens)] = [old, new].map(|text| {
        (
            TOKEN.ranges(text).collect::<Vec<_>>(),
            TOKEN.ranges(text).map(|range| &text.as_bytes()[range]).collect::<Vec<_>>(),
        )
    });
    let cut = |text: &str, spans: &[Range<usize>]| {
        let words = spans.first().zip(spans.last()).and_then(|(first, last)| text.get(first.start..last.end));
        words.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let operations = similar::capture_diff_slices(Algorithm::Myers, &old_tokens, &new_tokens);
    let changed = operations.iter().filter(|operation| operation.tag() != DiffTag::Equal);
    let changes: BTreeSet<_> =
        changed.map(|it| (cut(old, &old_spans[it.old_range()]), cut(new, &new_spans[it.new_range()]))).collect();
    let words = changes.iter().map(|(old, new)| match (old.as_str(), new.as_str()) {
        ("", new) => format!("added `{new}`"),
        (old, "") => format!("removed `{old}`"),
        (old, new) => format!("`{old}` → `{new}`"),
    });
    Some(if changes.is_empty() { LAYOUT.to_owned() } else { words.collect::<Vec<_>>().join(", ") })
}

fn mechanical(files: &[&ChangedFile], has_finding: impl Fn(&ChangedFile, &Range<usize>) -> bool) -> Vec<Fold> {
    let mut by_edit: BTreeMap<String, Vec<Place>> = BTreeMap::new();
    for (file, edit) in files.iter().flat_map(|file| file.edits.iter().map(move |edit| (file, edit))) {
        if let Some(description) = describe(file, edit).filter(|_| !has_finding(file, &edit.new)) {
            by_edit.entry(description).or_default().push(place(file, edit.old.clone(), edit.new.clone()));
        }
    }
    let fold = |(description, places): (String, Vec<Place>)| {
        let files = places.iter().map(|place| &place.path).collect::<BTreeSet<_>>().len();
        let summary = format!(
            "The same edit in {} of {}: {}",
            count(places.len(), "place"),
            count(files, "file"),
            crate::text::one_line(&description, 120)
        );
        (places.len() >= FEWEST_PLACES || files >= FEWEST_PLACES - 1).then_some(Fold {
            kind: FoldKind::Mechanical,
            summary,
            places,
        })
    };
    let mut folds: Vec<_> = by_edit.into_iter().filter_map(fold).collect();
    folds.sort_by_key(|fold| std::cmp::Reverse(fold.places.len()));
    folds
}

/// A changed line that holds something.
#[derive(Clone, Copy)]
struct Line<'a> {
    file: usize,
    edit: usize,
    number: usize,
    text: &'a str,
    indent: isize,
}

fn moved(
    files: &[&ChangedFile],
    is_free: impl Fn(&ChangedFile, &Edit) -> bool,
    has_finding: impl Fn(&ChangedFile, &Range<usize>) -> bool,
) -> Vec<Fold> {
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for (index, file) in files.iter().enumerate() {
        for (edit, own) in file.edits.iter().enumerate().filter(|(_, edit)| is_free(file, edit)) {
            for (lines, text, numbers) in
                [(&mut removed, &file.old.text, &own.old), (&mut added, &file.new.text, &own.new)]
            {
                let line = |number| Line {
                    file: index,
                    edit,
                    number,
                    text: text.line(number),
                    indent: text.indent(number).unwrap_or(0) as isize,
                };
                lines.extend(numbers.clone().map(line).filter(|line| !line.text.is_empty()));
            }
        }
    }
    let mut starts: HashMap<Vec<&str>, usize> = HashMap::new();
    for (at, window) in removed.windows(FEWEST_MOVED_LINES).enumerate() {
        starts.entry(window.iter().map(|line| line.text).collect()).or_insert(at);
    }
    let (mut folds, mut used, mut at) = (Vec::new(), vec![false; removed.len()], 0);
    while let Some(window) = added.get(at..at + FEWEST_MOVED_LINES) {
        let from = starts.get(&window.iter().map(|line| line.text).collect::<Vec<_>>()).copied().unwrap_or(0);
        let (new, Some(&old)) = (added[at], removed.get(from)) else { break };
        let is_same = |((was, is), is_used): &((&Line<'_>, &Line<'_>), &bool)| {
            let is_shifted_alike = was.indent - is.indent == old.indent - new.indent;
            !**is_used
                && was.text == is.text
                && is_shifted_alike
                && [was.file, was.edit, is.file, is.edit] == [old.file, old.edit, new.file, new.edit]
        };
        let length = removed[from..].iter().zip(&added[at..]).zip(&used[from..]).take_while(is_same).count();
        // Within one edit the code has stayed where it was, and what is around it has changed.
        if length < FEWEST_MOVED_LINES || (old.file, old.edit) == (new.file, new.edit) {
            at += 1;
            continue;
        }
        let (was, is) =
            (old.number..removed[from + length - 1].number + 1, new.number..added[at + length - 1].number + 1);
        let (source, target) = (files[old.file], files[new.file]);
        if !has_finding(target, &is) {
            let summary = format!(
                "{} moved from {}:{} to {}:{}, from {}",
                count(is.len(), "line"),
                source.path,
                was.start + 1,
                target.path,
                is.start + 1,
                quote(new.text)
            );
            folds.push(Fold {
                kind: FoldKind::Moved,
                summary,
                places: vec![place(source, was, 0..0), place(target, 0..0, is)],
            });
        }
        used[from..from + length].fill(true);
        at += length;
    }
    folds
}
