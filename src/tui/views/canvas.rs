//! Drawing by roles. All text passes through here, which keeps control characters off the screen.

use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;
use ratatui::widgets::{Block, BorderType, Widget};

pub use super::geometry::*;
use crate::text::visible;
use crate::tui::appearance::Role;
use crate::tui::model::{Model, Query, Target};
use crate::tui::overlay::Editor;
use crate::tui::prose::{Format, wrap};
pub use crate::tui::prose::{Text, fit, width};
use crate::tui::scroll::Scroll;

/// In less than this, nobody can read what they are asked.
const QUESTION_ROWS: u16 = 2;
const QUESTION_COLUMNS: u16 = 16;

pub struct Picture {
    pub buffer: Buffer,
    pub cursor: Option<Position>,
    pub targets: Vec<(Rect, Target)>,
    pub hides_question: bool,
}

pub struct Canvas<'a> {
    pub model: &'a Model,
    pub picture: Picture,
    /// The first rows of what the top overlay asks.
    pub question: Option<Rect>,
}

impl<'a> Canvas<'a> {
    pub fn new(model: &'a Model) -> Self {
        let mut blank = ratatui::buffer::Cell::EMPTY;
        blank.set_style(model.appearance.theme.style(Role::Screen));
        Self {
            model,
            picture: Picture {
                buffer: Buffer::filled(model.screen, blank),
                cursor: None,
                targets: Vec::new(),
                hides_question: false,
            },
            question: None,
        }
    }

    pub fn ask_in(&mut self, area: Rect) {
        self.question = Some(split_top(area, QUESTION_ROWS.into()).0);
    }

    pub fn has_room_for_question(&self) -> bool {
        self.question.is_none_or(|area| area.height >= QUESTION_ROWS && area.width >= QUESTION_COLUMNS)
    }

    pub fn area(&self) -> Rect {
        self.model.screen
    }

    /// Between the header and the hints.
    pub fn body(&self) -> Rect {
        split_bottom(split_top(self.area(), 1).1, 1).0
    }

    pub fn style(&self, role: Role) -> Style {
        self.model.appearance.theme.style(role)
    }

    pub fn span(&self, text: impl AsRef<str>, role: Role) -> Span<'static> {
        let text = visible(text.as_ref());
        let text = if text.contains(['\n', '\t']) { text.replace('\n', "⏎").replace('\t', " ") } else { text };
        Span::styled(text, self.style(role))
    }

    /// As many of the parts as fit, with dots between them.
    pub fn joined(&self, parts: impl IntoIterator<Item = Span<'static>>, columns: u16) -> Text {
        let mut text = Text::new();
        for part in parts {
            if !text.is_empty() && width(&text) + 3 + part.width() > columns.into() {
                break;
            }
            text.extend((!text.is_empty()).then(|| self.span(" · ", Role::Muted)).into_iter().chain([part]));
        }
        text
    }

    pub fn wrapped(&self, text: &str, role: Role, columns: u16) -> Vec<Text> {
        let text = visible(text.trim_end_matches('\n')).replace('\t', "    ");
        text.split('\n').flat_map(|line| wrap(&[Span::styled(line, self.style(role))], columns.into())).collect()
    }

    pub fn prose(&self, text: &str, format: Format, columns: u16) -> Rc<[Text]> {
        self.model.prose.rows(text, format, columns, &self.model.appearance.theme)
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

    pub fn target(&mut self, area: Rect, target: Target) {
        self.picture.targets.push((area, target));
    }

    pub fn fill(&mut self, area: Rect, role: Role) {
        let style = self.style(role);
        self.picture.buffer.set_style(area, style);
    }

    pub fn clear(&mut self, area: Rect) {
        let area = area.intersection(self.area());
        for y in area.top()..area.bottom() {
            // A wide character just outside would reach in.
            let before = area.x.checked_sub(1).and_then(|x| self.picture.buffer.cell_mut((x, y)));
            before.filter(|cell| Span::raw(cell.symbol()).width() > 1).map(|cell| cell.set_char(' '));
        }
        area.positions().for_each(|position| self.picture.buffer[position].reset());
        self.fill(area, Role::Screen);
    }

    /// Makes what is drawn so far recede behind a dialog.
    pub fn recede(&mut self) {
        let faint = self.style(Role::Screen).patch(self.style(Role::Border)).remove_modifier(Modifier::all());
        let faint = if faint.fg.is_some() { faint } else { faint.add_modifier(Modifier::DIM) };
        let body = self.body();
        self.picture.buffer.set_style(body, faint);
    }

    pub fn line(&mut self, area: Rect, text: Text) {
        let area = area.intersection(self.area());
        let mut x = area.x;
        for span in fit(text, area.width.into()).iter().filter(|_| !area.is_empty()) {
            x = self.picture.buffer.set_stringn(x, area.y, &span.content, (area.right() - x).into(), span.style).0;
        }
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

    /// Marks what a search has found in what is drawn here.
    pub fn mark_matches(&mut self, area: Rect, query: &Query) {
        let Some(pattern) = &query.pattern else { return };
        for line in area.intersection(self.area()).rows() {
            let (mut text, mut columns, mut x) = (String::new(), Vec::new(), line.x);
            while x < line.right() {
                let symbol = self.picture.buffer[(x, line.y)].symbol();
                text += symbol;
                columns.resize(text.len(), x);
                x += Span::raw(symbol).width().max(1) as u16;
            }
            columns.push(line.right());
            for found in pattern.find_iter(&text) {
                let (start, end) = (columns[found.start()], columns[found.end()]);
                self.fill(Rect { x: start, width: end - start, ..line }, Role::Match);
            }
        }
    }

    /// The offset to draw at and the area to draw in. If rows are hidden below, the last row says so.
    pub fn viewport(&mut self, area: Rect, length: usize, scroll: &Scroll) -> (usize, Rect) {
        let offset = scroll.within(length.saturating_sub(area.height.into()));
        let hidden = length.saturating_sub(offset + usize::from(area.height));
        let (shown, last) = split_bottom(area, usize::from(hidden > 0 && area.height > 1));
        self.ends(padded(last), Text::new(), vec![self.span(format!("↓ {} more lines", hidden + 1), Role::Attention)]);
        (offset, shown)
    }

    pub fn scrolled(&mut self, area: Rect, rows: Vec<Text>, scroll: &Scroll) {
        let (offset, area) = self.viewport(area, rows.len(), scroll);
        self.lines(area, rows.into_iter().skip(offset));
    }

    /// Draws a border and gives what is inside it.
    pub fn panel(&mut self, area: Rect, title: Text, is_focused: bool) -> Rect {
        let border = self.style(if is_focused { Role::BorderFocused } else { Role::Border });
        // Where there are no colours, the line itself shows the focus.
        let line = if is_focused && border.fg.is_none() { BorderType::Thick } else { BorderType::Rounded };
        Block::bordered().border_type(line).border_style(border).render(area, &mut self.picture.buffer);
        self.label(padded(row(area, 0)), title);
        area.inner(Margin::new(1, 1))
    }

    /// Text that interrupts a line, at its start.
    pub fn label(&mut self, line: Rect, text: Text) {
        let text = fit(text, usize::from(line.width).saturating_sub(2));
        let area = split_left(line, if width(&text) == 0 { 0 } else { width(&text) + 2 }).0;
        self.clear(area);
        self.line(padded(area), text);
    }

    /// Text at the right of a panel's lower border.
    pub fn caption(&mut self, panel: Rect, text: Text) {
        let line = padded(split_bottom(split_top(panel, 1).1, 1).1);
        self.label(split_right(line, width(&text) + 2).1, text);
    }

    /// A titled line across a panel; `area` is a row inside it.
    pub fn divider(&mut self, area: Rect, title: &str) {
        self.line(area, vec![self.span("─".repeat(area.width.into()), Role::Border)]);
        let edge = self.picture.buffer.cell((area.right(), area.y)).map(|cell| Style::new().fg(cell.fg));
        self.picture.buffer.set_style(area, edge.unwrap_or_default());
        for (x, joint) in [(area.x.wrapping_sub(1), '├'), (area.right(), '┤')] {
            let border =
                self.picture.buffer.cell_mut((x, area.y)).filter(|cell| !area.is_empty() && cell.symbol() == "│");
            border.map(|cell| cell.set_char(joint));
        }
        self.label(area, vec![self.span(title, Role::Strong)]);
    }

    /// A line down the area's first column.
    pub fn rule(&mut self, area: Rect) {
        split_left(area, 1).0.rows().for_each(|cell| self.line(cell, vec![self.span("│", Role::Border)]));
    }

    /// Clears a box and gives the room inside it. Its top stays put as it grows, as long as it fits.
    pub fn dialog(&mut self, title: &str, columns: u16, rows: usize) -> Rect {
        let body = self.body();
        let (width, height) = (columns.saturating_add(4).min(body.width), (rows + 2).min(body.height.into()) as u16);
        let above = (body.height.saturating_sub(16) / 4).min(body.height - height);
        let area = Rect { x: body.x + (body.width - width) / 2, y: body.y + above, width, height };
        self.clear(unpadded(area));
        padded(self.panel(area, vec![self.span(title, Role::Accent)], true))
    }

    /// The width that `dialog` will give.
    pub fn dialog_columns(&self, wanted: u16) -> u16 {
        wanted.min(self.area().width.saturating_sub(4))
    }

    pub fn editor(&mut self, area: Rect, editor: &Editor, placeholder: &str, is_focused: bool) {
        let area = area.intersection(self.area());
        if area.is_empty() {
            return;
        }
        editor.0.render(area, &mut self.picture.buffer);
        if editor.0.is_empty() {
            self.line(area, vec![self.span(placeholder, Role::Muted)]);
        }
        let (cursor, (top, _)) = (editor.0.screen_cursor(), editor.0.scroll_offset());
        if is_focused {
            let x = cursor.col.min(area.width.into());
            let y = cursor.row.saturating_sub(top.into()).min(usize::from(area.height) - 1);
            self.picture.cursor =
                Some(Position::new((area.x + x as u16).min(self.area().width - 1), area.y + y as u16));
        }
    }
}
