//! The Changes tab: the files, and the diff with a cursor.

use ratatui::layout::Rect;

use super::canvas::{Canvas, padded, row, split_left, split_top};
use super::diff;
use crate::run::Run;
use crate::tui::appearance::Role;
use crate::tui::diff::{Document, RowContent};
use crate::tui::model::Target;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, run: &Run) {
    let (model, pane) = (canvas.model, &canvas.model.changes);
    let collisions = model.survey.collisions.iter().filter(|collision| collision.run == run.id).take(3);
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
        false => split_top(
            area,
            if document.files.len() > 1 { document.files.len().min(usize::from(area.height) / 5) } else { 0 },
        ),
    };
    draw_files(canvas, files, document, pane.row().map_or(0, |(row, _)| row.file));

    let (rule, area) = split_left(area, is_wide.into());
    canvas.rule(rule);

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
        let place = (
            &document.files[diff_row.file].change.path,
            diff_row.line().map_or((None, None), |line| (line.old, line.new)),
        );
        if let Some(comment) = comments.iter().find(|comment| {
            (&comment.path, (comment.old_line, comment.new_line)) == place
                && (diff_row.line().is_some() || matches!(diff_row.content, RowContent::File))
        }) {
            canvas.ends(
                line,
                Vec::new(),
                vec![canvas.span(format!(" ✎ {} ", crate::text::one_line(&comment.text, 40)), Role::User)],
            );
        }
        canvas.target(row(area, index - first), Target::DiffRow(index));
        if index == pane.cursor {
            canvas.line(margin, vec![canvas.span("▌", Role::Accent)]);
        }
    }
}

fn draw_files(canvas: &mut Canvas<'_>, area: Rect, document: &Document, current: usize) {
    let height = usize::from(area.height);
    let first = (current + height / 2 + 1).min(document.files.len()).saturating_sub(height);
    for (index, file) in document.files.iter().enumerate().skip(first).take(height) {
        canvas.target(row(area, index - first), Target::DiffFile(index));
        if index == current {
            canvas.fill(row(area, index - first), Role::Selected);
        }
        let area = Rect { width: area.width.saturating_sub(1), ..row(area, index - first) };
        let (mark, role) = if file.viewed { ("✓", Role::Muted) } else { diff::file_mark(file) };
        let size = diff::file_size(canvas, document, index);
        // The end of a path says more than its start.
        let (path, room) =
            (file.change.path.to_string(), usize::from(area.width).saturating_sub(super::canvas::width(&size) + 4));
        let excess = path.chars().count().saturating_sub(room);
        let path = if excess > 0 { format!("…{}", path.chars().skip(excess + 1).collect::<String>()) } else { path };
        let left = vec![
            canvas.span(if index == current { "▌" } else { " " }, Role::Accent),
            canvas.span(format!("{mark} "), role),
            canvas.span(
                path,
                if file.viewed {
                    Role::Muted
                } else if index == current {
                    Role::Strong
                } else {
                    Role::Text
                },
            ),
        ];
        canvas.ends(area, left, size);
    }
}
