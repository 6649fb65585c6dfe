//! All keys, and what can follow the start of a sequence. Both come from the active keymap.

use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Text, padded, split_bottom, split_left, split_right};
use super::hints::Hints;
use crate::tui::appearance::{Role, keymap};
use crate::tui::intent::{Context, Intent};
use crate::tui::overlay::Overlay;
use crate::tui::scroll::Scroll;

const KEY_COLUMNS: usize = 14;
const COLUMNS: usize = KEY_COLUMNS + 38;

fn entry(canvas: &Canvas<'_>, keys: &str, columns: usize, intent: Intent) -> Text {
    let padding = " ".repeat(columns.saturating_sub(keys.width()).max(1));
    vec![canvas.span(format!("{keys}{padding}"), Role::Accent), canvas.span(intent.description(), Role::Text)]
}

fn section(canvas: &Canvas<'_>, (title, intents): &(&str, &[Intent])) -> Vec<Text> {
    let line = |&intent: &Intent| {
        let keys = canvas.model.appearance.keymap.home_keys(intent);
        let both = keys.iter().take(2).cloned().collect::<Vec<_>>().join("  ");
        let first = keys.first()?;
        Some(entry(canvas, if both.width() < KEY_COLUMNS { &both } else { first }, KEY_COLUMNS, intent))
    };
    let heading = vec![canvas.span(title.to_uppercase(), Role::Muted)];
    [heading].into_iter().chain(intents.iter().filter_map(line)).chain([Text::new()]).collect()
}

pub fn draw(canvas: &mut Canvas<'_>, scroll: &Scroll) -> Hints {
    let model = canvas.model;
    let asked_in = match model.overlays.iter().rev().nth(1) {
        Some(Overlay::Inbox(_)) => Context::Inbox,
        Some(_) => Context::Dialog,
        None if model.is_reviewing() => Context::Changes,
        None => Context::Dashboard,
    };
    let mut sections = Intent::SECTIONS.to_vec();
    sections.sort_by_key(|(_, intents)| intents[0].contexts()[0] != asked_in);
    let mut columns = vec![Vec::<Text>::new(); (usize::from(canvas.dialog_columns(u16::MAX)) / COLUMNS).clamp(1, 4)];
    for rows in sections.iter().map(|own| section(canvas, own)) {
        columns.iter_mut().min_by_key(|column| column.len()).into_iter().for_each(|column| column.extend(rows.clone()));
    }
    let length = columns.iter().map(Vec::len).max().unwrap_or(1) - 1;
    let area = canvas.dialog("Keys", (COLUMNS * columns.len()) as u16, length);
    let (offset, mut area) = canvas.viewport(area, length, scroll);
    for column in columns {
        let own;
        (own, area) = split_left(area, COLUMNS);
        canvas.lines(own, column.into_iter().skip(offset));
    }
    Hints::new(&[(Intent::Down, "scroll"), (Intent::Back, "close")])
}

pub fn draw_continuations(canvas: &mut Canvas<'_>) {
    let model = canvas.model;
    if model.pending_keys.is_empty() {
        return;
    }
    let next = model.appearance.keymap.continuations(model.contexts(), &model.pending_keys);
    let columns = next.iter().map(|(keys, _)| keys.width()).max().unwrap_or(0) + 2;
    let rows: Vec<_> = next.iter().map(|(keys, intent)| entry(canvas, keys, columns, *intent)).collect();
    let width = rows.iter().map(|row| super::canvas::width(row)).max().unwrap_or(0).max(16);
    let area = split_right(split_bottom(canvas.body(), rows.len() + 2).1, width + 4).1;
    canvas.clear(area);
    let inner = canvas.panel(area, vec![canvas.span(keymap::label(&model.pending_keys), Role::Accent)], true);
    canvas.lines(padded(inner), rows);
}
