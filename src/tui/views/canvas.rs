//! Drawing by roles. All text passes through here, which keeps control characters off the screen.

use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text::visible;
use crate::tui::intent::Intent;
use crate::tui::keymap::Context;
use crate::tui::model::{Model, Scroll};
use crate::tui::overlay::Editor;
use crate::tui::theme::Role;

pub type Text = Vec<Span<'static>>;

pub struct Canvas<'a, 'frame> {
    pub model: &'a Model,
    pub frame: &'a mut Frame<'frame>,
}

pub fn width(text: &[Span<'_>]) -> usize {
    text.iter().map(Span::width).sum()
}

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

/// Breaks text into rows, between words where it can. Nothing is dropped, not even spaces.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for line in visible(text.trim_end_matches('\n')).replace('\t', "    ").split('\n') {
        let (mut current, mut used) = (String::new(), 0);
        for word in line.split_inclusive(' ') {
            let length = word.trim_end().width();
            if used > 0 && used + length > columns && length <= columns {
                rows.push(std::mem::take(&mut current));
                used = 0;
            }
            for character in word.chars() {
                let cells = character.width().unwrap_or(0);
                if used > 0 && used + cells > columns && (character != ' ' || used > columns) {
                    rows.push(std::mem::take(&mut current));
                    used = 0;
                }
                current.push(character);
                used += cells;
            }
        }
        rows.push(if used > columns { current.trim_end().to_owned() } else { current });
    }
    rows
}

impl Canvas<'_, '_> {
    pub fn style(&self, role: Role) -> Style {
        self.model.appearance.theme.style(role)
    }

    pub fn span(&self, text: impl AsRef<str>, role: Role) -> Span<'static> {
        Span::styled(visible(text.as_ref()).replace('\n', "⏎").replace('\t', " "), self.style(role))
    }

    pub fn wrapped(&self, text: &str, role: Role, columns: u16) -> Vec<Text> {
        let span = |row: String| {
            Span::styled(if row.width() > columns.into() { row.trim_end().to_owned() } else { row }, self.style(role))
        };
        wrap(text, columns.into()).into_iter().map(|row| vec![span(row)]).collect()
    }

    /// Wrapped text that hangs from a label.
    pub fn labelled(&self, label: Span<'static>, text: &str, role: Role, columns: u16) -> Vec<Text> {
        let indent = Span::raw(" ".repeat(label.width()));
        let mut rows = self.wrapped(text, role, columns.saturating_sub(label.width() as u16));
        rows.iter_mut()
            .zip(std::iter::once(label).chain(std::iter::repeat(indent)))
            .for_each(|(row, start)| row.insert(0, start));
        rows
    }

    pub fn fill(&mut self, area: Rect, role: Role) {
        let style = self.style(role);
        self.frame.buffer_mut().set_style(area, style);
    }

    pub fn line(&mut self, area: Rect, text: Text) {
        self.frame.render_widget(Line::from(fit(text, area.width.into())), area);
    }

    /// The right side is kept whole while the left has some room.
    pub fn ends(&mut self, area: Rect, left: Text, right: Text) {
        let right = fit(right, usize::from(area.width) * 3 / 5);
        let (rest, end) = split_left(area, usize::from(area.width).saturating_sub(width(&right)));
        self.line(Rect { width: rest.width.saturating_sub(u16::from(!right.is_empty())), ..rest }, left);
        self.line(end, right);
    }

    pub fn lines(&mut self, area: Rect, rows: impl IntoIterator<Item = Text>) {
        rows.into_iter()
            .take(area.height.into())
            .enumerate()
            .for_each(|(index, text)| self.line(row(area, index), text));
    }

    /// The offset to draw at and the area to draw in. If rows are hidden below, the last row says so.
    pub fn viewport(&mut self, area: Rect, length: usize, scroll: &Scroll) -> (usize, Rect) {
        let offset = scroll.within(length.saturating_sub(area.height.into()));
        let hidden = length.saturating_sub(offset + usize::from(area.height));
        let (shown, last) = split_bottom(area, usize::from(hidden > 0 && area.height > 1));
        self.line(last, vec![self.span(format!("↓ {} more lines", hidden + 1), Role::Attention)]);
        (offset, shown)
    }

    pub fn scrolled(&mut self, area: Rect, rows: Vec<Text>, scroll: &Scroll) {
        let (offset, area) = self.viewport(area, rows.len(), scroll);
        self.lines(area, rows.into_iter().skip(offset));
    }

    /// Draws a border and gives what is inside it.
    pub fn panel(&mut self, area: Rect, mut title: Text, is_focused: bool) -> Rect {
        title.insert(0, Span::raw(" "));
        title.push(Span::raw(" "));
        let border = self.style(if is_focused { Role::BorderFocused } else { Role::Border });
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(border);
        let inner = block.inner(area);
        self.frame.render_widget(block, area);
        self.heading(Rect { y: area.y, height: area.height.min(1), ..inner }, title);
        inner
    }

    fn heading(&mut self, area: Rect, title: Text) {
        let (area, _) = split_left(area, width(&title));
        self.frame.render_widget(Clear, area);
        self.line(area, title);
    }

    /// A titled line across a panel; `area` is a row inside it.
    pub fn divider(&mut self, area: Rect, title: &str) {
        let across =
            Rect { x: area.x.saturating_sub(1), width: area.width + 2, ..area }.intersection(self.frame.area());
        self.line(across, vec![self.span(format!("├{}┤", "─".repeat(area.width.into())), Role::Border)]);
        self.heading(area, vec![self.span(format!(" {title} "), Role::Strong)]);
    }

    /// Clears a box in the middle of the screen, and gives the room inside it.
    pub fn dialog(&mut self, title: &str, columns: u16, rows: usize) -> Rect {
        let screen = split_bottom(self.frame.area(), 1).0;
        let (width, height) =
            (columns.saturating_add(4).min(screen.width), (rows + 2).min(screen.height.into()) as u16);
        let area = Rect {
            x: screen.x + (screen.width - width) / 2,
            y: screen.y + (screen.height - height) / 2,
            width,
            height,
        };
        self.frame.render_widget(Clear, area);
        padded(self.panel(area, vec![self.span(title, Role::Accent)], true))
    }

    /// The width that `dialog` will give.
    pub fn dialog_columns(&self, wanted: u16) -> u16 {
        wanted.min(self.frame.area().width.saturating_sub(4))
    }

    pub fn editor(&mut self, area: Rect, editor: &Editor, is_focused: bool) {
        if area.is_empty() {
            return;
        }
        self.frame.render_widget(&*editor.0, area);
        let (cursor, (top, _)) = (editor.0.screen_cursor(), editor.0.scroll_offset());
        if is_focused {
            let (x, y) = (
                cursor.col.min(usize::from(area.width) - 1),
                cursor.row.saturating_sub(top.into()).min(usize::from(area.height) - 1),
            );
            self.frame.set_cursor_position(Position::new(area.x + x as u16, area.y + y as u16));
        }
    }

    /// "n new   i inbox": the keys come from the keymap, and what has none is left out.
    pub fn hints(&self, context: Context, hints: &[(Intent, &str)], is_armed: bool) -> Text {
        let hint = |(intent, label): &(Intent, &str)| {
            let key = self.model.appearance.keymap.key(context, *intent)?;
            Some([
                self.span(key, if is_armed { Role::Accent } else { Role::Muted }),
                self.span(format!(" {label}  "), Role::Muted),
            ])
        };
        hints.iter().filter_map(hint).flatten().collect()
    }
}

pub fn padded(area: Rect) -> Rect {
    area.inner(ratatui::layout::Margin::new(1, 0))
}
