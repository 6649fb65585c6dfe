//! The rows of a diff.

use ratatui::layout::Rect;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Text, padded, row, split_left, split_top};
use super::marks::change_size;
use crate::run::{Attribution, ChangeSize};
use crate::tui::appearance::Role;
use crate::tui::diff::{DiffLine, Document, RowContent};
use crate::tui::model::DiffPane;
use crate::tui::scroll::Scroll;

const MOST_AROUND_CHANGE: usize = 20;

/// Some rows of text and then a diff, scrolling as one. Gives how far they are scrolled.
pub fn draw_below_text(
    canvas: &mut Canvas<'_>,
    area: Rect,
    parts: &[&[Text]],
    pane: Option<&DiffPane>,
    scroll: &Scroll,
) -> usize {
    let waiting =
        pane.filter(|pane| pane.document.is_none()).map(|pane| pane.problem.as_deref().unwrap_or("Loading the diff…"));
    let waiting = waiting.map(|text| canvas.wrapped(text, Role::Muted, padded(area).width)).unwrap_or_default();
    let text = parts.iter().copied().flatten().chain(&waiting);
    let (length, blank) = (text.clone().count(), Document::default());
    let document = pane.and_then(|pane| pane.document.as_deref()).unwrap_or(&blank);
    // The pane's own title already names a lone file and its step.
    let is_hidden = |index: &usize| match document.rows[*index].content {
        RowContent::Hunk => document.rows[*index].hunk == Some(0),
        RowContent::File => document.files.len() == 1 && length == 0,
        _ => false,
    };
    let opening = document.rows.iter().take_while(|row| row.file == 0 && row.line().is_none()).count();
    let indices = (0..opening).filter(|index| !is_hidden(index)).chain(opening..document.rows.len());
    let (offset, area) = canvas.viewport(area, length + indices.clone().count(), scroll);
    let (above, below) = split_top(area, length.saturating_sub(offset));
    canvas.lines(padded(above), text.skip(offset).cloned());
    for (place, index) in indices.skip(offset.saturating_sub(length)).take(below.height.into()).enumerate() {
        draw_row(canvas, row(below, place), document, index, pane.map_or(0, |pane| pane.column));
    }
    offset
}

pub fn file_mark(file: &crate::run::ReviewFile) -> (&'static str, Role) {
    match (&file.change.before, &file.change.after) {
        _ if file.renamed_from.is_some() => ("R", Role::Working),
        (None, _) => ("A", Role::Success),
        (_, None) => ("D", Role::Failure),
        _ => ("M", Role::Working),
    }
}

pub fn file_size(canvas: &Canvas<'_>, document: &Document, file: usize) -> Text {
    let (added, removed) = document.counts.get(file).copied().unwrap_or_default();
    if added + removed == 0 { Text::new() } else { change_size(canvas, ChangeSize { files: 1, added, removed }) }
}

pub fn draw_row(canvas: &mut Canvas<'_>, area: Rect, document: &Document, index: usize, column: usize) {
    let Some((diff_row, file)) = document.rows.get(index).map(|row| (row, &document.files[row.file])) else { return };
    let last_line = file.hunks.last().map_or(0, |hunk| hunk.old.end.max(hunk.new.end));
    let digits = (last_line + 50).to_string().len().max(3);
    match &diff_row.content {
        RowContent::File => {
            let (mark, role) = file_mark(file);
            canvas.fill(area, Role::Bar);
            let left =
                vec![canvas.span(format!("{mark} "), role), canvas.span(file.change.path.to_string(), Role::Strong)];
            canvas.ends(padded(area), left, file_size(canvas, document, diff_row.file));
        }
        RowContent::Hunk => {
            let Some((index, hunk)) = diff_row.hunk.and_then(|index| Some((index, file.hunks.get(index)?))) else {
                return;
            };
            let authors: String =
                hunk.authors.iter().map(Attribution::label).map(|label| format!(" · {label}")).collect();
            canvas.line(
                padded(area),
                vec![
                    canvas.span(format!("@@ hunk {} of {}", index + 1, file.hunks.len()), Role::Working),
                    canvas.span(authors, Role::Muted),
                ],
            );
        }
        RowContent::Note(note) => canvas.line(padded(area), vec![canvas.span(note, Role::Muted)]),
        RowContent::Finding { index, is_listed } => {
            let area = if *is_listed { padded(area) } else { split_left(area, 2 * digits + 3).1 };
            canvas.line(area, super::findings::row(canvas, &document.review, *index, *is_listed));
        }
        RowContent::Aside { text, is_gap } => {
            canvas.line(padded(area), vec![canvas.span(text, if *is_gap { Role::Attention } else { Role::Muted })])
        }
        RowContent::Fold { index, is_open, is_heading } => {
            canvas.fill(area, if *is_heading { Role::Bar } else { Role::Text });
            let mark = canvas.span(if *is_open { "↓ " } else { "▸ " }, Role::Working);
            let role = if *is_heading { Role::Strong } else { Role::Muted };
            canvas.line(padded(area), vec![mark, canvas.span(&document.review.folds[*index].summary, role)]);
        }
        RowContent::Line(line) => draw_line(canvas, area, line, &[line.old, line.new], digits, column),
        RowContent::Pair(old, new) => {
            let (left, right) = split_left(area, usize::from(area.width) / 2);
            old.iter().for_each(|line| draw_line(canvas, left, line, &[line.old], digits, column));
            new.iter().for_each(|line| draw_line(canvas, right, line, &[line.new], digits, column));
        }
    }
}

fn draw_line(
    canvas: &mut Canvas<'_>,
    area: Rect,
    line: &DiffLine,
    numbers: &[Option<usize>],
    digits: usize,
    column: usize,
) {
    let (sign, background, word) = match (line.old, line.new) {
        (Some(_), None) => (canvas.span("- ", Role::Failure), Role::Removed, Role::RemovedWord),
        (None, Some(_)) => (canvas.span("+ ", Role::Success), Role::Added, Role::AddedWord),
        _ => (canvas.span("  ", Role::Text), Role::Text, Role::Text),
    };
    canvas.fill(area, background);
    let numbers: String = numbers
        .iter()
        .map(|number| format!(" {:>digits$}", number.map(|number| number.to_string()).unwrap_or_default()))
        .collect();
    let mut text = vec![canvas.span(numbers + " ", Role::Muted), sign];
    let first = text.len();
    // A little more than fits, so that the cut is marked; the rest of a huge line is never touched.
    let mut tokens = line.syntax.iter().peekable();
    let room = usize::from(area.width).saturating_sub(super::canvas::width(&text));
    let stretches = if column == 0 { stretches_with_changes(line, room) } else { vec![(0, line.text.len())] };
    let characters = stretches.into_iter().flat_map(|(start, end)| {
        let own =
            line.text[start..end].char_indices().map(move |(offset, character)| (Some(start + offset), character));
        (start > 0).then_some((None, '…')).into_iter().chain(own)
    });
    for (offset, character) in characters.skip(column).take(usize::from(area.width) * 2) {
        let Some(offset) = offset else {
            text.push(canvas.span(character.to_string(), Role::Muted));
            continue;
        };
        while tokens.next_if(|(range, _)| range.end <= offset).is_some() {}
        let role = tokens.peek().filter(|(range, _)| range.contains(&offset)).map_or(Role::Text, |(_, role)| *role);
        let next_change = line.emphasis.get(line.emphasis.partition_point(|range| range.end <= offset));
        let is_emphasised = next_change.is_some_and(|range| range.contains(&offset));
        let style = canvas.style(role).patch(canvas.style(if is_emphasised { word } else { Role::Text }));
        match text[first..].last_mut().filter(|span| span.style == style) {
            Some(span) => span.content.to_mut().push(character),
            None => text.push(Span::styled(character.to_string(), style)),
        }
    }
    canvas.line(area, text);
}

/// The start and end of each part of the line to show. If a change lies beyond `room`, what is far from any is left out.
fn stretches_with_changes(line: &DiffLine, room: usize) -> Vec<(usize, usize)> {
    let (text, around) = (&line.text, (room / 5).min(MOST_AROUND_CHANGE));
    let last = line.emphasis.last().map_or(0, |range| range.start);
    if last + around < 4 * room && text[..last].width() + around < room {
        return vec![(0, text.len())];
    }
    let (mut stretches, mut start, mut unchanged_from) = (Vec::new(), 0, 0);
    for change in line.emphasis.iter().take(room) {
        let end = text.ceil_char_boundary(unchanged_from + around);
        let next = text.floor_char_boundary(change.start.saturating_sub(around));
        if end + 1 < next {
            stretches.push((std::mem::replace(&mut start, next), end));
        }
        unchanged_from = change.end;
    }
    stretches.push((start, text.len()));
    stretches
}
