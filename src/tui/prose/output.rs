//! A command's output with its colours, and with nothing else that a terminal would obey.

use ansi_to_tui::IntoText;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use super::wrap::{Text, wrap};
use crate::text::{printable, visible};
use crate::tui::appearance::{Role, Theme};

/// The length of the colour sequence that this text starts with.
fn colour_sequence(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("\x1b[")?;
    let length = rest.find(|character: char| !character.is_ascii_digit() && character != ';')?;
    rest[length..].starts_with('m').then_some(length + 3)
}

fn keep_only_colours(line: &str) -> String {
    // A progress bar overwrites its line, but the colours that it set stay in force.
    let line = line.trim_end_matches('\r');
    let shown_from = line.rfind('\r').map_or(0, |index| index + 1);
    let words = |start: usize, end: usize| visible(&printable(&line[start.max(shown_from).min(end)..end]));
    let (mut kept, mut start) = (String::new(), 0);
    for (offset, _) in line.match_indices('\x1b') {
        if let Some(length) = colour_sequence(&line[offset..]) {
            kept += &words(start, offset);
            start = offset + length;
            kept += &line[offset..start];
        }
    }
    (kept + &words(start, line.len())).replace('\t', "    ") + "\n"
}

/// The named colours become the theme's, so that they can be read on its background.
fn themed(style: Style, theme: &Theme) -> Style {
    let background = style.bg.filter(|&colour| colour != Color::Reset);
    let of = |role| theme.style(role).fg;
    let colour = background.or(style.fg).and_then(|colour| match colour {
        Color::Red | Color::LightRed | Color::Indexed(1 | 9) => of(Role::Failure),
        Color::Green | Color::LightGreen | Color::Indexed(2 | 10) => of(Role::Success),
        Color::Yellow | Color::LightYellow | Color::Indexed(3 | 11) => of(Role::Attention),
        Color::Blue | Color::LightBlue | Color::Indexed(4 | 12) => of(Role::Working),
        Color::Magenta | Color::LightMagenta | Color::Indexed(5 | 13) => of(Role::Keyword),
        Color::Cyan | Color::LightCyan | Color::Indexed(6 | 14) => of(Role::Type),
        Color::DarkGray | Color::Indexed(8) => of(Role::Muted),
        Color::Rgb(..) | Color::Indexed(16..) => theme.depth.nearest(colour),
        _ => None,
    });
    let mut modifiers = style.add_modifier - Modifier::HIDDEN - Modifier::SLOW_BLINK - Modifier::RAPID_BLINK;
    if background.is_some() {
        modifiers |= Modifier::REVERSED;
    }
    Style { fg: colour, ..Style::new().add_modifier(modifiers) }
}

pub fn lay_out(text: &str, columns: usize, theme: &Theme) -> Vec<Text> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let kept: String = text.trim_end().lines().map(keep_only_colours).collect();
    let coloured = kept.into_text().unwrap_or_else(|_| printable(&kept).into());
    let line = |line: &ratatui::text::Line<'_>| {
        // Made harmless once more, in case the parser has passed on a sequence that it could not read.
        let span = |span: &Span<'_>| Span::styled(printable(&span.content), themed(span.style, theme));
        wrap(&line.spans.iter().map(span).collect::<Text>(), columns)
    };
    coloured.lines.iter().flat_map(line).collect()
}
