//! The Changes tab: the findings, the files, and the diff with a cursor.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, padded, row, split_bottom, split_left, split_top};
use super::{diff, findings};
use crate::run::{FoldKind, Run};
use crate::text::{count, one_line};
use crate::tui::appearance::Role;
use crate::tui::comment::Comment;
use crate::tui::diff::{Document, Row, RowContent};
use crate::tui::intent::Intent;
use crate::tui::model::Target;

/// A sentence that its row cuts off is given whole below the diff.
const MOST_FOOT_ROWS: usize = 4;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, run: &Run) {
    let (model, pane) = (canvas.model, &canvas.model.changes);
    let collisions = model.survey.collisions_of(run.id).take(3);
    let mut banner: Vec<_> = collisions
        .map(|collision| {
            vec![canvas.span(
                format!("⇄ {}", collision.label()),
                if collision.same_lines { Role::Attention } else { Role::Muted },
            )]
        })
        .collect();
    banner.extend(super::facts::left_out(canvas, run, padded(area).width));
    banner.extend(
        model.only_since_viewed.then(|| {
            vec![canvas.span("Showing only what changed since you marked each file as viewed.", Role::Working)]
        }),
    );
    banner.extend(headline(canvas, run));
    let (top, area) = split_top(area, banner.len());
    canvas.lines(padded(top), banner);
    let Some(document) = pane.document.as_deref().filter(|document| !document.rows.is_empty()) else {
        let waiting = match pane.document {
            None => "Loading the diff…",
            Some(_) if run.left_out.is_empty() => {
                "Nothing to review: it has changed no file, or all its changes are accepted."
            }
            Some(_) => "It has no other changes to review.",
        };
        let rows = canvas.wrapped(pane.problem.as_deref().unwrap_or(waiting), Role::Muted, padded(area).width);
        return canvas.lines(padded(area), rows);
    };
    let is_wide = area.width >= if pane.options.side_by_side { 150 } else { 100 };
    let (files, area) = match is_wide {
        true => split_left(area, (usize::from(area.width) * 3 / 10).min(40)),
        // The findings say more than the files, and need the room.
        false if !document.review.findings.is_empty() || document.headings.len() == 1 => split_top(area, 0),
        false => split_top(area, document.headings.len().min(usize::from(area.height) / 5)),
    };
    draw_headings(canvas, files, document, pane.cursor);

    let (rule, area) = split_left(area, is_wide.into());
    canvas.rule(rule);

    let whole = match document.rows.get(pane.cursor).map(|row| &row.content) {
        Some(RowContent::Aside { text, .. }) => Some(text.clone()),
        Some(RowContent::Fold { index, .. }) => Some(document.review.folds[*index].summary.clone()),
        _ => pane.finding().map(ToString::to_string),
    };
    let mut foot = canvas.wrapped(&whole.unwrap_or_default(), Role::Text, padded(area).width);
    foot.truncate(if pane.finding().is_some() || foot.len() > 1 {
        MOST_FOOT_ROWS.min(usize::from(area.height) / 4)
    } else {
        0
    });
    let (area, below) = split_bottom(area, foot.len());
    canvas.fill(below, Role::Selected);
    canvas.lines(padded(below), foot);

    let height = usize::from(area.height).max(1);
    let first = pane
        .top
        .get()
        .min(document.rows.len().saturating_sub(height))
        .clamp((pane.cursor + 1).saturating_sub(height), pane.cursor);
    pane.top.set(first);
    let comments = model.comments.get(&run.id).map_or(&[][..], Vec::as_slice);
    for (index, diff_row) in document.rows.iter().enumerate().skip(first).take(area.height.into()) {
        let (margin, line) = split_left(row(area, index - first), 1);
        diff::draw_row(canvas, line, document, index, pane.column);
        if let Some(comment) = comments.iter().find(|comment| is_shown_at(comment, document, diff_row)) {
            canvas.ends(
                line,
                Vec::new(),
                vec![canvas.span(format!(" ✎ {} ", one_line(&comment.text, 40)), Role::User)],
            );
        }
        if pane.is_chosen(diff_row, &document.files[diff_row.file]) {
            canvas.line(split_left(line, 1).0, vec![canvas.span("■", Role::User)]);
        }
        canvas.target(row(area, index - first), Target::DiffRow(index));
        if index == pane.cursor {
            canvas.line(margin, vec![canvas.span("▌", Role::Accent)]);
        }
    }
}

fn is_shown_at(comment: &Comment, document: &Document, row: &Row) -> bool {
    let (old, new) = row.line().map_or((None, None), |line| (line.old, line.new));
    (row.line().is_some() || matches!(row.content, RowContent::File))
        && comment.is_at(&document.files[row.file].change.path, old, new)
}

/// The findings in numbers, and what the user has set going or left unsent.
fn headline(canvas: &Canvas<'_>, run: &Run) -> Option<Text> {
    let (model, pane) = (canvas.model, &canvas.model.changes);
    let review = pane.document.as_ref().map(|document| &document.review).filter(|review| !review.files.is_empty())?;
    let role = review.findings.first().map_or(Role::Muted, |worst| findings::sign(worst.severity).1);
    let comments = model.comments.get(&run.id).map_or(0, Vec::len);
    let proving = run.evidence.proving.and_then(|step| run.running.get(&step));
    let may_prove = review.proven.is_none() && run.origin.is_none() && !run.assignment.goal.is_empty();
    let parts = [
        Some((review.headline(), role)),
        pane.options.step.map(|step| (format!("only step {step}"), Role::Working)),
        (comments > 0).then(|| (count(comments, "unsent comment"), Role::User)),
        proving.map(|progress| (format!("{progress}…"), Role::Working)),
        (may_prove && proving.is_none())
            .then(|| (format!("{} experiments with the tests", model.key_of(Intent::Prove)), Role::Muted)),
    ];
    Some(canvas.joined(parts.into_iter().flatten().map(|(text, role)| canvas.span(text, role)), u16::MAX))
}

fn draw_headings(canvas: &mut Canvas<'_>, area: Rect, document: &Document, cursor: usize) {
    let (height, headings) = (usize::from(area.height), &document.headings);
    // A finding in the list points at its file.
    let listed = document.rows.get(cursor).filter(|row| document.finding(row).is_some());
    let own = listed.and_then(|row| headings.iter().rposition(|&heading| document.rows[heading].file == row.file));
    let current = own.unwrap_or(headings.partition_point(|&heading| heading <= cursor).saturating_sub(1));
    let first = (current + height / 2 + 1).min(headings.len()).saturating_sub(height);
    for (place, &heading) in headings.iter().enumerate().skip(first).take(height) {
        canvas.target(row(area, place - first), Target::DiffHeading(heading));
        if place == current {
            canvas.fill(row(area, place - first), Role::Selected);
        }
        let area = Rect { width: area.width.saturating_sub(1), ..row(area, place - first) };
        let (index, cursor) =
            (document.rows[heading].file, canvas.span(if place == current { "▌" } else { " " }, Role::Accent));
        if let RowContent::Fold { index: fold, is_open, .. } = document.rows[heading].content {
            let files = count(document.review.files.iter().filter(|file| file.fold == Some(fold)).count(), "file");
            let what = match document.review.folds[fold].kind {
                FoldKind::Mechanical => "the same edit",
                FoldKind::Moved => "moved",
                FoldKind::Lockfile => "locked versions",
                FoldKind::Generated => "generated",
            };
            let mark = canvas.span(if is_open { "↓ " } else { "▸ " }, Role::Working);
            canvas.line(area, vec![cursor, mark, canvas.span(format!("{files}: {what}"), Role::Muted)]);
            continue;
        }
        let (file, path) = (&document.files[index], document.files[index].change.path.to_string());
        let worst =
            document.review.findings.iter().find(|finding| finding.path == path).map(|it| findings::sign(it.severity));
        let (mark, role) = match (file.viewed, worst) {
            (true, _) => ("✓".to_owned(), Role::Muted),
            (false, Some((mark, role))) => (mark.to_string(), role),
            (false, None) => (diff::file_mark(file).0.to_owned(), diff::file_mark(file).1),
        };
        let size = diff::file_size(canvas, document, index);
        // The end of a path says more than its start.
        let room = usize::from(area.width).saturating_sub(super::canvas::width(&size) + 4);
        let excess = path.chars().count().saturating_sub(room);
        let path = if excess > 0 { format!("…{}", path.chars().skip(excess + 1).collect::<String>()) } else { path };
        let left = vec![
            cursor,
            canvas.span(format!("{mark} "), role),
            canvas.span(
                path,
                if file.viewed {
                    Role::Muted
                } else if place == current {
                    Role::Strong
                } else {
                    Role::Text
                },
            ),
        ];
        canvas.ends(area, left, size);
    }
}
