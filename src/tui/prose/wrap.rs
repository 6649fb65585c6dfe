//! Fitting styled text to a width.

use std::ops::Range;

use ratatui::text::Span;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub type Text = Vec<Span<'static>>;

pub fn width(text: &[Span<'_>]) -> usize {
    text.iter().map(Span::width).sum()
}

/// Cuts text to a width, ending it with `…` if anything is lost.
pub fn fit(text: Text, columns: usize) -> Text {
    if width(&text) <= columns {
        return text;
    }
    let (mut fitted, mut room) = (Vec::new(), columns.saturating_sub(1));
    for span in text {
        if span.width() > room {
            let fits = |character: &char| {
                room.checked_sub(character.width().unwrap_or(0)).inspect(|&left| room = left).is_some()
            };
            let start: String = span.content.chars().take_while(fits).collect();
            fitted.push(Span::styled(start + "…", span.style));
            break;
        }
        room -= span.width();
        fitted.push(span);
    }
    fitted
}

/// The rows of one line, broken between words where it can be. Only a space that falls on a break is left out.
fn breaks(line: &str, columns: usize) -> Vec<Range<usize>> {
    let (mut rows, mut start, mut offset, mut used) = (Vec::new(), 0, 0, 0);
    for word in line.split_inclusive(' ') {
        let length = word.trim_end().width();
        if used > 0 && used + length > columns && length <= columns {
            rows.push(start..offset);
            (start, used) = (offset, 0);
        }
        for character in word.chars() {
            // The emoji selector widens the character before it.
            let cells = character.width().unwrap_or(0) + usize::from(character == '\u{fe0f}');
            let end = offset + character.len_utf8();
            if used > 0 && used + cells > columns {
                rows.push(start..offset);
                (start, used) = (if character == ' ' { end } else { offset }, 0);
            }
            used += if start == end { 0 } else { cells };
            offset = end;
        }
    }
    if start < offset || rows.is_empty() {
        rows.push(start..offset);
    }
    rows
}

/// Breaks one line of harmless text into rows.
pub fn wrap(line: &[Span<'_>], columns: usize) -> Vec<Text> {
    let whole: String = line.iter().map(|span| span.content.as_ref()).collect();
    let (mut index, mut span_start) = (0, 0);
    let row = |range: Range<usize>| {
        let mut text = Text::new();
        while let Some(span) = line.get(index) {
            let span_end = span_start + span.content.len();
            let part = range.start.max(span_start)..range.end.min(span_end);
            text.extend((!part.is_empty()).then(|| Span::styled(whole[part].to_owned(), span.style)));
            if span_end > range.end {
                break;
            }
            (index, span_start) = (index + 1, span_end);
        }
        text
    };
    breaks(&whole, columns).into_iter().map(row).collect()
}
