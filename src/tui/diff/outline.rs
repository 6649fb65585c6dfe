//! The order of a diff's parts: the findings, then the files, with those that a fold holds whole under it.

use std::time::{Duration, Instant};

use super::highlight::Highlighter;
use super::layout::{Marks, lay_out_file};
use super::notebook::{as_cells, is_notebook};
use super::{Document, Job, Row, RowContent};
use crate::lines::Comparison;
use crate::run::{Hunk, NotChecked, ReviewFile};

/// What highlighting and word emphasis may take for one document. The rest stays plain.
const PATIENCE: Duration = Duration::from_millis(1500);
/// More would push the diff off the first screen. The others stand at their lines only.
const MOST_LISTED: usize = 30;
const MOST_GAPS: usize = 8;

/// The files are in the order in which they are shown.
pub fn lay_out(job: &Job, highlighter: Option<&Highlighter>) -> Document {
    let readable = || job.files.iter().map(|file| as_cells(file).unwrap_or_else(|| file.clone())).collect::<Vec<_>>();
    let files = if job.files.iter().any(is_notebook) { readable().into() } else { job.files.clone() };
    let job = &Job { files, ..job.clone() };
    let (review, options) = (&*job.review, &job.options);
    let paths: Vec<_> = job.files.iter().map(|file| file.change.path.to_string()).collect();
    let is_wanted = |hunk: &Hunk| options.step.is_none_or(|step| hunk.authors.iter().any(|author| author.step == step));
    let is_open = |fold: usize| options.opens_all || options.open_folds.contains(&review.folds[fold].summary);
    let (mut rows, mut counts, mut last_fold) = (Vec::new(), Vec::new(), None);
    let deadline = Instant::now() + PATIENCE;
    for (index, (file, path)) in job.files.iter().zip(&paths).enumerate() {
        let fold = review.files.get(index).and_then(|listed| listed.fold);
        let is_shown = options.step.is_none() || file.hunks.iter().any(is_wanted);
        if let Some(fold) = fold.filter(|&fold| is_shown && last_fold.replace(fold) != Some(fold)) {
            let content = RowContent::Fold { index: fold, is_open: is_open(fold), is_heading: true };
            rows.push(Row { file: index, hunk: None, content });
        }
        if !is_shown || fold.is_some_and(|fold| !is_open(fold)) {
            counts.push(count(file));
            continue;
        }
        // The review counts the lines of a notebook's JSON.
        let has_own_lines = !(is_notebook(file) && file.shown_as.is_some());
        let places =
            review.folds.iter().enumerate().flat_map(|(fold, own)| own.places.iter().map(move |place| (fold, place)));
        let is_at_lines =
            |(_, place): &(usize, &crate::run::Place)| place.path == *path && fold.is_none() && has_own_lines;
        let marks = Marks {
            findings: review
                .findings
                .iter()
                .enumerate()
                .filter(|(_, it)| it.path == *path)
                .map(|(at, it)| (if has_own_lines { it.line } else { 0 }, at))
                .collect(),
            folds: places.filter(is_at_lines).map(|(fold, place)| (fold, is_open(fold), place)).collect(),
            is_wanted: &is_wanted,
        };
        counts.push(lay_out_file(&mut rows, (index, file), options, marks, highlighter.map(|it| (it, deadline))));
    }
    rows.splice(..0, preface(job, &rows));
    let is_heading = |row: &Row| matches!(row.content, RowContent::File | RowContent::Fold { is_heading: true, .. });
    let headings = (0..rows.len()).filter(|&index| is_heading(&rows[index])).collect();
    Document { files: job.files.clone(), review: job.review.clone(), headings, counts, rows }
}

fn count(file: &ReviewFile) -> (usize, usize) {
    file.change.texts().map_or((0, 0), |(old, new)| Comparison::new(old, new).counts())
}

/// The findings that have a row below, what was not checked, and the evidence.
fn preface(job: &Job, rows: &[Row]) -> Vec<Row> {
    let listed = |row: &Row| match row.content {
        RowContent::Finding { index, .. } => {
            Some((index, Row { content: RowContent::Finding { index, is_listed: true }, ..*row }))
        }
        _ => None,
    };
    let mut findings: Vec<_> = rows.iter().filter_map(listed).collect();
    findings.sort_by_key(|(index, _)| *index);
    let more =
        |total: usize, most: usize, what: &str| (total > most).then(|| format!("… and {} more {what}", total - most));
    let (review, unlisted) = (&job.review, more(findings.len(), MOST_LISTED, "findings, at their lines"));
    let gaps = review.not_checked.iter().take(MOST_GAPS).map(NotChecked::to_string);
    let gaps = gaps.chain(more(review.not_checked.len(), MOST_GAPS, "not checked; `foredeck review` lists them"));
    let asides = unlisted
        .into_iter()
        .chain(gaps)
        .map(|text| (text, true))
        .chain(review.evidence.iter().map(|text| (text.clone(), false)));
    let asides = asides.filter(|_| !rows.is_empty()).map(|(text, is_gap)| Row {
        file: 0,
        hunk: None,
        content: RowContent::Aside { text, is_gap },
    });
    findings.into_iter().take(MOST_LISTED).map(|(_, row)| row).chain(asides).collect()
}
