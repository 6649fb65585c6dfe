//! Cutting areas apart. No size is too small: what does not fit is empty.

use ratatui::layout::{Margin, Rect};

/// Row `index` of an area; empty if the area has no such row.
pub fn row(area: Rect, index: usize) -> Rect {
    let height = u16::from(index < usize::from(area.height));
    Rect { y: area.y + index.min(area.height.into()) as u16, height, ..area }
}

/// The area's first `rows` rows, and the rest.
pub fn split_top(area: Rect, rows: usize) -> (Rect, Rect) {
    let height = rows.min(area.height.into()) as u16;
    (Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area })
}

pub fn split_bottom(area: Rect, rows: usize) -> (Rect, Rect) {
    split_top(area, usize::from(area.height).saturating_sub(rows))
}

pub fn split_left(area: Rect, columns: usize) -> (Rect, Rect) {
    let width = columns.min(area.width.into()) as u16;
    (Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area })
}

pub fn split_right(area: Rect, columns: usize) -> (Rect, Rect) {
    split_left(area, usize::from(area.width).saturating_sub(columns))
}

pub fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// The area before it was padded.
pub fn unpadded(area: Rect) -> Rect {
    if area.is_empty() { area } else { Rect { x: area.x.saturating_sub(1), width: area.width + 2, ..area } }
}

/// Part `index` of `parts` equal ones, as a start and a length.
pub fn share(length: u16, parts: usize, index: usize) -> (u16, u16) {
    let edge = |index: usize| (usize::from(length) * index / parts.max(1)) as u16;
    (edge(index), edge(index + 1) - edge(index))
}
