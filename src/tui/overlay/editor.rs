//! Text that the user is writing.

use crossterm::event::KeyEvent;
use ratatui::style::{Modifier, Style};
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};

use crate::tui::intent::Intent;

pub struct Editor(pub Box<TextArea<'static>>);

/// What the word before the cursor could become.
pub struct Completion {
    /// Each with its description.
    pub options: Vec<(String, String)>,
    pub cursor: usize,
}

impl Editor {
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(Style::new());
        // The terminal's own cursor is shown instead, which input methods need.
        area.set_cursor_style(Style::new());
        area.set_selection_style(Style::new().add_modifier(Modifier::REVERSED));
        let mut editor = Self(Box::new(area));
        editor.insert(text);
        editor
    }

    pub fn insert(&mut self, text: &str) {
        // Terminals paste line breaks as carriage returns.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let has_controls = text.contains(|character: char| character.is_control() && !matches!(character, '\n' | '\t'));
        self.0.insert_str(if has_controls { crate::text::visible(&text) } else { text });
    }

    pub fn replace(&mut self, text: &str) {
        self.0.clear();
        self.insert(text);
    }

    pub fn text(&self) -> String {
        self.0.lines().join("\n")
    }

    /// The word that ends at the cursor, and whether it is the text's first.
    pub fn word(&self) -> (String, bool) {
        let DataCursor(row, column) = self.0.cursor();
        let before: String = self.0.lines()[row].chars().take(column).collect();
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        (word.to_owned(), row == 0 && word.len() == before.len())
    }

    pub fn replace_word(&mut self, text: &str) {
        self.0.cancel_selection();
        self.word().0.chars().for_each(|_| _ = self.0.delete_char());
        self.insert(text);
    }

    /// Says whether there was a row to move to.
    pub fn move_row(&mut self, is_down: bool) -> bool {
        let before = self.0.cursor();
        self.0.move_cursor(if is_down { CursorMove::Down } else { CursorMove::Up });
        self.0.cursor() != before
    }

    pub fn press(&mut self, intent: Option<Intent>, key: KeyEvent) {
        let area = &mut self.0;
        match intent {
            None => _ = area.input(key),
            Some(Intent::NewLine) => area.insert_newline(),
            Some(Intent::Up | Intent::Down) => _ = self.move_row(intent == Some(Intent::Down)),
            Some(Intent::Top | Intent::PageUp) => area.move_cursor(CursorMove::Top),
            Some(Intent::Bottom | Intent::PageDown) => area.move_cursor(CursorMove::Bottom),
            Some(Intent::LineStart) => area.move_cursor(CursorMove::Head),
            Some(Intent::LineEnd) => area.move_cursor(CursorMove::End),
            Some(Intent::PreviousWord) => area.move_cursor(CursorMove::WordBack),
            Some(Intent::NextWord) => area.move_cursor(CursorMove::WordForward),
            Some(Intent::DeleteWord) => _ = area.delete_word(),
            Some(Intent::DeleteToStart) => _ = area.delete_line_by_head(),
            Some(Intent::DeleteToEnd) => _ = area.delete_line_by_end(),
            Some(Intent::UndoTyping) => _ = area.undo(),
            Some(Intent::RedoTyping) => _ = area.redo(),
            Some(_) => {}
        }
    }
}
