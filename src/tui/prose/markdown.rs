//! Markdown as rows of styled text.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::snippet::Snippet;
use super::wrap::{Text, width, wrap};
use crate::text::{count, printable, visible};
use crate::tui::appearance::{Role, Theme};
use crate::tui::diff::Spans;

type Highlight<'a> = &'a dyn Fn(&Snippet) -> Vec<Spans>;

/// A quote or a list item: what stands before its first row, and before the others.
struct Margin {
    first: Option<Span<'static>>,
    rest: Span<'static>,
}

struct Page<'a> {
    theme: &'a Theme,
    columns: usize,
    highlight: Option<Highlight<'a>>,
    rows: Vec<Text>,
    line: Text,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// The next number of each open list that has numbers.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    snippet: Option<Snippet>,
    table: Vec<Vec<Text>>,
    wants_gap: bool,
}

/// Without a way to highlight it, code is only mentioned.
pub fn lay_out(text: &str, columns: usize, theme: &Theme, highlight: Option<Highlight<'_>>) -> Vec<Text> {
    let mut page = Page {
        theme,
        columns,
        highlight,
        rows: Vec::new(),
        line: Text::new(),
        styles: Vec::new(),
        margins: Vec::new(),
        lists: Vec::new(),
        links: Vec::new(),
        snippet: None,
        table: Vec::new(),
        wants_gap: false,
    };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(&printable(text), options).for_each(|event| page.take(event));
    page.end_line();
    page.rows
}

/// An entity such as `&#27;` is a control character only after parsing.
fn harmless(text: &str) -> String {
    visible(text).replace('\t', "    ")
}

impl Page<'_> {
    fn styled(&self, text: impl Into<String>, role: Role) -> Span<'static> {
        Span::styled(text.into(), self.theme.style(role))
    }

    fn room(&self) -> usize {
        self.columns.saturating_sub(self.margins.iter().map(|margin| margin.rest.width()).sum()).max(self.columns / 2)
    }

    fn push_row(&mut self, row: Text) {
        if std::mem::take(&mut self.wants_gap) && !self.rows.is_empty() {
            self.rows.push(Text::new());
        }
        // Deep nesting gives up its margins before its text.
        let mut spare = self.columns - self.room();
        let margins = self.margins.iter_mut().map(|margin| margin.first.take().unwrap_or_else(|| margin.rest.clone()));
        let margins =
            margins.take_while(|margin| spare.checked_sub(margin.width()).inspect(|&left| spare = left).is_some());
        self.rows.push(margins.chain(row).collect());
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !line.is_empty() {
            wrap(&line, self.room()).into_iter().for_each(|row| self.push_row(row));
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.wants_gap = true;
    }

    fn write(&mut self, text: &str, role: Role) {
        let style = self.styles.last().copied().unwrap_or_default().patch(self.theme.style(role));
        for (index, line) in harmless(text).split('\n').enumerate() {
            if index > 0 {
                self.end_line();
            }
            self.line.extend((!line.is_empty()).then(|| Span::styled(line.to_owned(), style)));
        }
    }

    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => match &mut self.snippet {
                Some(snippet) => snippet.code += &harmless(&text),
                None => self.write(&text, Role::Text),
            },
            Event::Code(code) => self.write(&code, Role::Code),
            // Agents write for chat windows, where a line break is meant.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(true) => self.write("[x] ", Role::Success),
            Event::TaskListMarker(false) => self.write("[ ] ", Role::Muted),
            Event::Rule => {
                self.write(&"─".repeat(self.room()), Role::Border);
                self.end_block();
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        let mut style = Style::new();
        match tag {
            Tag::Heading { .. } => style = self.theme.style(Role::Heading),
            Tag::Strong | Tag::TableHead => style = self.theme.style(Role::Strong),
            Tag::Emphasis => style = style.add_modifier(Modifier::ITALIC),
            Tag::Strikethrough => style = style.add_modifier(Modifier::CROSSED_OUT),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.to_string());
                style = self.theme.style(Role::Link);
            }
            Tag::BlockQuote(_) => {
                self.end_line();
                self.margins.push(Margin { first: None, rest: self.styled("▎ ", Role::Muted) });
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let bullet =
                    number.map_or("• ".to_owned(), |next| format!("{}. ", std::mem::replace(next, *next + 1)));
                let bullet = self.styled(bullet, Role::Working);
                self.margins.push(Margin { rest: Span::raw(" ".repeat(bullet.width())), first: Some(bullet) });
            }
            Tag::CodeBlock(kind) => {
                self.end_line();
                let label = if let CodeBlockKind::Fenced(label) = &kind { label.as_ref() } else { "" };
                let language = label.split([' ', ',', ':']).next().unwrap_or_default().to_owned();
                self.snippet = Some(Snippet { language, code: String::new() });
            }
            Tag::Table(_) => self.end_line(),
            _ => {}
        }
        self.styles.push(self.styles.last().copied().unwrap_or_default().patch(style));
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_block(),
            // Where a link leads is always shown.
            TagEnd::Link | TagEnd::Image => {
                let address = self.links.pop().unwrap_or_default();
                if !address.is_empty() && self.line.last().is_none_or(|label| label.content != address) {
                    self.write(&format!(" ({address})"), Role::Muted);
                }
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            TagEnd::CodeBlock => self.add_code(),
            TagEnd::TableCell => {
                if self.table.is_empty() {
                    self.table.push(Vec::new());
                }
                let cell = std::mem::take(&mut self.line);
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::TableHead | TagEnd::TableRow => self.table.push(Vec::new()),
            TagEnd::Table => self.add_table(),
            _ => {}
        }
    }

    fn add_code(&mut self) {
        let Some(snippet) = self.snippet.take() else { return };
        let Some(highlight) = self.highlight else {
            self.write(&format!("({} of code)", count(snippet.code.lines().count(), "line")), Role::Muted);
            return self.end_block();
        };
        let syntax = if snippet.language.is_empty() { Vec::new() } else { highlight(&snippet) };
        let (block, room) = (self.theme.style(Role::CodeBlock), self.room());
        for (index, line) in snippet.code.lines().enumerate() {
            let (mut spans, mut start) = (Text::new(), 0);
            // The colours may be those of a shorter or longer form of this line.
            for (range, role) in syntax.get(index).into_iter().flatten() {
                let (Some(plain), Some(token)) = (line.get(start..range.start), line.get(range.clone())) else { break };
                spans.extend([self.styled(plain, Role::Text), self.styled(token, *role)]);
                start = range.end;
            }
            spans.push(self.styled(&line[start..], Role::Text));
            for mut row in wrap(&spans, room.saturating_sub(2)) {
                row.insert(0, Span::raw(" "));
                row.push(Span::raw(" ".repeat(room.saturating_sub(width(&row)))));
                self.push_row(row.into_iter().map(|span| span.patch_style(block)).collect());
            }
        }
        self.wants_gap = true;
    }

    /// The widest columns give way until the table fits, and their cells wrap.
    fn add_table(&mut self) {
        let table: Vec<_> = std::mem::take(&mut self.table).into_iter().filter(|row| !row.is_empty()).collect();
        let widest = |column: usize| table.iter().filter_map(|row| row.get(column)).map(|cell| width(cell)).max();
        let mut widths: Vec<_> = (0..).map_while(widest).collect();
        let room = self.room().saturating_sub(2 * widths.len().saturating_sub(1));
        let fits = |most: &usize| widths.iter().map(|width| width.min(most)).sum::<usize>() <= room;
        let most = (1..=room).rev().find(fits).unwrap_or(1);
        widths.iter_mut().for_each(|width| *width = most.min(*width));
        for (index, cells) in table.iter().enumerate() {
            let cells: Vec<_> = cells.iter().zip(&widths).map(|(cell, &columns)| wrap(cell, columns)).collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut row = Text::new();
                for (cell, columns) in cells.iter().zip(&widths) {
                    let part = cell.get(line).cloned().unwrap_or_default();
                    let padding = Span::raw(" ".repeat((columns + 2).saturating_sub(width(&part))));
                    row.extend(part.into_iter().chain([padding]));
                }
                row.pop();
                self.push_row(row);
            }
            if index == 0 {
                let rules: Vec<_> = widths.iter().map(|&columns| "─".repeat(columns)).collect();
                self.push_row(vec![self.styled(rules.join("  "), Role::Border)]);
            }
        }
        self.wants_gap = true;
    }
}
