//! A change taken apart into its tests and its source, so that experiments can leave a part of it out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::file::ChangedFile;
use super::folds;
use super::outline::Outline;
use super::roles::{self, Role};
use super::rules::{dependencies, stray};
use crate::grammar::Grammar;
use crate::lines;
use crate::run::{FileChange, FilePath, FileVersion, FoldKind, ReviewFile};

const MOST_HUNKS: usize = 40;

/// The files that differ from the run's own. Without content, a file is as in the base, or absent as it is there.
pub type Variant = BTreeMap<FilePath, Option<Vec<u8>>>;

/// A part of the source's change that can be taken out.
#[derive(Clone, Debug)]
pub struct Removal {
    pub path: String,
    /// From 1.
    pub line: usize,
    /// "this file's change", "lines 10–14".
    pub what: String,
    /// Tells it from others in its file, wherever it moves.
    pub key: String,
    pub files: usize,
    pub variant: Variant,
    /// Its hunks, if it has several.
    pub hunks: Vec<Removal>,
}

#[derive(Default)]
pub struct Change {
    /// Puts the tests back as they were.
    pub old_tests: Variant,
    /// Whether a test that was there has been changed or removed.
    pub alters_tests: bool,
    /// Puts the source back as it was.
    pub old_source: Variant,
    pub removals: Vec<Removal>,
    /// The changed files that hold tests.
    test_files: Vec<ChangedFile>,
}

/// A source file that holds its own tests, as its source with blank lines in their place, and as those tests.
struct Halves {
    source: Vec<u8>,
    tests: Vec<u8>,
}

impl Halves {
    fn of(bytes: &[u8], grammar: Option<Grammar>) -> Self {
        let outline = grammar
            .filter(|it| *it == Grammar::Rust)
            .zip(str::from_utf8(bytes).ok())
            .and_then(|(it, text)| Outline::parse(text, it));
        let (mut source, mut tests) = (Vec::new(), Vec::new());
        let is_top_level = |span: &&Range<usize>| span.start == 0 || bytes[span.start - 1] == b'\n';
        let mut copied = 0;
        for span in outline.iter().flat_map(|outline| &outline.test_spans).filter(is_top_level) {
            let own = &bytes[span.start..span.end.min(bytes.len())];
            source.extend(bytes[copied..span.start].iter().chain(own.iter().filter(|byte| **byte == b'\n')));
            tests.extend(own.iter().chain(b"\n"));
            copied = span.start + own.len();
        }
        source.extend(&bytes[copied..]);
        if !tests.is_empty() {
            source.truncate(source.trim_ascii_end().len());
            source.push(b'\n');
        }
        Self { source, tests }
    }
}

impl Change {
    pub fn of(files: &[ReviewFile]) -> Self {
        let read: Vec<_> = files.iter().map(|file| ChangedFile::read(file, false)).collect();
        let (folds, mut change) = (folds::find(&read, &[]), Self::default());
        let mut by_fold: BTreeMap<usize, Removal> = BTreeMap::new();
        let strays: Vec<_> = read.iter().map(|file| stray::find(file, &read).is_some()).collect();
        for ((file, read), _) in files.iter().zip(read).zip(strays).filter(|(_, is_stray)| !is_stray) {
            let as_in_base = || file.renamed_from.iter().chain([&file.change.path]).map(|path| (path.clone(), None));
            let was_test = read.renamed_from.as_deref().is_some_and(roles::is_test);
            match read.role {
                _ if read.role == Role::Test || was_test => {
                    change.old_tests.extend(as_in_base());
                    change.alters_tests |= !read.is_new;
                    change.test_files.push(read);
                }
                Role::Source if !dependencies::is_manifest(&read.path) => {
                    let fold = folds::covering(&read, &folds).filter(|&fold| folds[fold].kind != FoldKind::Generated);
                    match (change.add_source(file, read), fold) {
                        (Some(removal), Some(fold)) => join(
                            by_fold.entry(fold).or_insert_with(|| Removal { files: 0, ..removal.clone() }),
                            removal,
                        ),
                        (removal, _) => change.removals.extend(removal),
                    }
                }
                // Tests may read data. Dependencies stay, since nothing is installed anew.
                Role::Source | Role::Other | Role::Generated if !dependencies::is_manifest(&read.path) => {
                    change.old_source.extend(as_in_base())
                }
                _ => {}
            }
        }
        change.removals.extend(by_fold.into_values());
        change
    }

    /// Gives nothing if only the file's own tests, comments or layout have changed.
    fn add_source(&mut self, file: &ReviewFile, read: ChangedFile) -> Option<Removal> {
        let (path, texts) = (&file.change.path, file.change.texts());
        let [old, new] = <[_; 2]>::from(texts.unwrap_or_default()).map(|text| Halves::of(text, read.grammar));
        let is_in_place = !read.is_new && !read.is_deleted && read.renamed_from.is_none() && texts.is_some();
        let with = |source: &[u8], tests: &[u8]| Variant::from([(path.clone(), Some([source, tests].concat()))]);
        let variant = match is_in_place && !(old.tests.is_empty() && new.tests.is_empty()) {
            true => with(&old.source, &new.tests),
            false => file.renamed_from.iter().chain([path]).map(|path| (path.clone(), None)).collect(),
        };
        let [before, after] = [&old, &new].map(|it| {
            Some(FileVersion {
                content: crate::run::Content::Text(crate::run::Bytes(it.source.clone())),
                ..FileVersion::text("")
            })
        });
        let sources = ReviewFile::new(FileChange { path: path.clone(), before, after });
        let compared = ChangedFile::read(&sources, false);
        let code = |text: &super::text::Text, lines: &Range<usize>| {
            text.bare[text.span(lines.clone())].split_whitespace().collect::<String>()
        };
        let is_documentation = |text: &super::text::Text, lines: &Range<usize>| {
            lines.clone().all(|line| text.code_line(line).chars().all(|it| "~\"".contains(it)))
        };
        let matters = |hunk: &&crate::run::Hunk| {
            let is_prose = compared.grammar == Some(Grammar::Python)
                && is_documentation(&compared.old.text, &hunk.old)
                && is_documentation(&compared.new.text, &hunk.new);
            let is_indented_anew = compared.grammar == Some(Grammar::Python)
                && hunk.old.len() == hunk.new.len()
                && hunk
                    .old
                    .clone()
                    .zip(hunk.new.clone())
                    .any(|(was, is)| compared.old.text.indent(was) != compared.new.text.indent(is));
            !is_prose
                && (is_indented_anew || code(&compared.old.text, &hunk.old) != code(&compared.new.text, &hunk.new))
        };
        let (old_lines, new_lines) = (lines::split(&old.source), lines::split(&new.source));
        let removal = |hunk: &crate::run::Hunk| {
            let source = [&new_lines[..hunk.new.start], &old_lines[hunk.old.clone()], &new_lines[hunk.new.end..]]
                .concat()
                .concat();
            let what = match hunk.new.len() {
                0 => "the removal here".to_owned(),
                1 => "the change to this line".to_owned(),
                _ => format!("the change to lines {}–{}", hunk.new.start + 1, hunk.new.end),
            };
            let key = code(&compared.old.text, &hunk.old) + &code(&compared.new.text, &hunk.new);
            Removal {
                path: read.path.clone(),
                line: hunk.new.start + 1,
                what,
                key,
                files: 1,
                variant: with(&source, &new.tests),
                hunks: Vec::new(),
            }
        };
        let hunks: Vec<_> = sources.hunks.iter().filter(matters).take(MOST_HUNKS).map(removal).collect();
        if is_in_place && old.tests != new.tests {
            self.old_tests.extend(with(&new.source, &old.tests));
            self.alters_tests |= !old.tests.is_empty();
        }
        let (line, name) = (hunks.first().map(|hunk| hunk.line), read.path.clone());
        let what = if read.is_deleted {
            "the deletion of this file"
        } else if read.is_new {
            "this file"
        } else {
            "this file's change"
        };
        self.test_files.extend((old.tests != new.tests).then_some(read));
        let line = line.or((!is_in_place).then_some(1))?;
        self.old_source.extend(variant.clone());
        let hunks = if is_in_place && hunks.len() > 1 { hunks } else { Vec::new() };
        Some(Removal { path: name, line, what: what.to_owned(), key: String::new(), files: 1, variant, hunks })
    }

    /// The tests that the change adds, as far as their files tell: name, path and line.
    pub fn new_tests(&self) -> Vec<(&str, &str, usize)> {
        let old: BTreeSet<_> =
            self.test_files.iter().flat_map(|file| &file.old.functions).map(|it| (&it.scope, &it.name)).collect();
        let tests =
            self.test_files.iter().flat_map(|file| file.new.functions.iter().map(move |function| (file, function)));
        let new = tests.filter(|(_, function)| function.is_test && !old.contains(&(&function.scope, &function.name)));
        new.map(|(file, function)| (function.name.as_str(), file.path.as_str(), function.line + 1)).collect()
    }

    /// Where the test that a runner calls `name` stands, or stood. Nothing if no changed file holds it.
    pub fn place_of_test(&self, name: &str) -> Option<(&str, usize)> {
        let files = || self.test_files.iter();
        let is_its_file = |file: &&ChangedFile| name.contains(roles::file_name(&file.path));
        let short = short_name(name);
        let by_function = |file: &ChangedFile| {
            let find = |outline: &Outline| {
                outline.functions.iter().find(|function| is_named(name, &function.name)).map(|function| function.line)
            };
            find(&file.new).or(find(&file.old).map(|line| file.line_for(line)))
        };
        let by_text = |file: &ChangedFile| {
            let find = |outline: &Outline| outline.text.source.find(short).map(|at| outline.text.line_at(at));
            find(&file.new).or(find(&file.old).map(|line| file.line_for(line)))
        };
        let first = |search: &dyn Fn(&ChangedFile) -> Option<usize>| {
            files().filter(is_its_file).chain(files()).find_map(|file| Some((file.path.as_str(), search(file)? + 1)))
        };
        first(&by_function).or_else(|| first(&by_text))
    }

    /// The first change to the tests that were there.
    pub fn first_altered_test(&self) -> Option<(&str, usize)> {
        let file = self.test_files.iter().find(|file| !file.is_new).or(self.test_files.first())?;
        Some((&file.path, file.edits.first().map_or(0, |edit| edit.new.start) + 1))
    }
}

/// The files of one mechanical edit are taken out together, since one alone would rarely build.
fn join(all: &mut Removal, one: Removal) {
    all.files += 1;
    all.variant.extend(one.variant);
    if all.files > 1 {
        (all.what, all.hunks) = (format!("this edit, in all {} of its files", all.files), Vec::new());
    }
}

/// A runner's name for a test, without its file, its suites and its parameters.
pub fn short_name(name: &str) -> &str {
    // As in `tests.test_tax.Rates.test_zero`.
    if name.matches('.').count() > 1 && name.chars().all(|it| it.is_alphanumeric() || "._".contains(it)) {
        return name.rsplit('.').next().unwrap_or(name);
    }
    let name = if name.contains("::") { name.split('[').next().unwrap_or(name) } else { name };
    let name = name.rsplit("::").next().unwrap_or(name).rsplit(" > ").next().unwrap_or(name);
    match name.rsplit_once(": ") {
        Some((_, test)) if !test.contains(' ') => test.split('/').next().unwrap_or(test),
        _ => name,
    }
}

/// Whether a runner's `name` for a test stands for the function `own`.
pub fn is_named(name: &str, own: &str) -> bool {
    !own.is_empty() && (short_name(name) == own || name.ends_with(&format!("> {own}")) || name == own)
}
