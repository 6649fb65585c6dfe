//! Clicks, the wheel and dragging. A click decides nothing that its key would not.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::effect::Effect;
use super::keys::perform;
use super::{cards, navigation};
use crate::tui::intent::Intent;
use crate::tui::model::{Divider, Focus, Model, Region, Target, View};
use crate::tui::overlay::Overlay;
use crate::tui::scroll::Scroll;

const ROWS_PER_NOTCH: isize = 3;

pub fn point(model: &mut Model, event: MouseEvent) -> Vec<Effect> {
    let at = Position::new(event.column, event.row);
    let mut under = model.targets.iter().rev().filter(|(area, _)| area.contains(at)).map(|(_, target)| *target);
    match event.kind {
        MouseEventKind::Down(MouseButton::Left) => {
            let target = under.next();
            (model.notice, model.dragged, model.pending_keys) = (None, None, Vec::new());
            return target.map(|target| click(model, target)).unwrap_or_default();
        }
        MouseEventKind::ScrollUp | MouseEventKind::ScrollDown => {
            let region = under.find_map(|target| if let Target::Region(region) = target { Some(region) } else { None });
            return wheel(model, region, if event.kind == MouseEventKind::ScrollUp { -1 } else { 1 });
        }
        MouseEventKind::Drag(MouseButton::Left) => drag(model, at),
        MouseEventKind::Up(_) => model.dragged = None,
        _ => {}
    }
    Vec::new()
}

fn drag(model: &mut Model, at: Position) {
    let share =
        |part: u16, whole: u16| Some((u32::from(part) * 100).div_ceil(whole.max(1).into()).clamp(10, 90) as u16);
    match model.dragged {
        Some(Divider::List) => model.list_width = Some(at.x.saturating_add(1)),
        Some(Divider::Above(area)) => model.feed_share = share(at.y.saturating_sub(area.y), area.height),
        Some(Divider::Beside(area)) => model.feed_share = share(at.x.saturating_sub(area.x), area.width),
        None => {}
    }
}

fn wheel(model: &mut Model, region: Option<Region>, direction: isize) -> Vec<Effect> {
    match (model.overlays.last_mut(), region) {
        (Some(Overlay::Inbox(card)), _) => card.scroll.move_by(direction * ROWS_PER_NOTCH),
        (Some(Overlay::Help(scroll)), _) => scroll.move_by(direction * ROWS_PER_NOTCH),
        (Some(Overlay::Menu(_) | Overlay::Timeline(_) | Overlay::Confirm(_) | Overlay::Landing(_)), _) => {
            return perform(model, if direction < 0 { Intent::Up } else { Intent::Down });
        }
        // What a message is about can be scrolled while it is being written, but the run must stay the same.
        (Some(_), Some(Region::List)) | (_, None) => {}
        (Some(_), _) if model.view != View::Runs => {}
        (_, Some(Region::List)) => return navigation::scroll(model, Region::List, direction),
        (_, Some(region)) => return navigation::scroll(model, region, direction * ROWS_PER_NOTCH),
    }
    Vec::new()
}

/// Clicking what is already selected opens it.
fn click(model: &mut Model, target: Target) -> Vec<Effect> {
    match target {
        Target::Action(intent) => return perform(model, intent),
        Target::Item(index) => return click_item(model, index),
        Target::Request(request) => cards::show(model, Some(request)),
        _ if !model.overlays.is_empty() => {}
        Target::Divider(divider) => model.dragged = Some(divider),
        Target::Run(run) if model.view == View::Wall && model.selected == Some(run) => {
            return perform(model, Intent::Open);
        }
        Target::Run(run) => {
            model.focus = Focus::Runs;
            return navigation::select(model, run);
        }
        Target::Moment(moment) if model.merged.cursor == Some(moment) => return perform(model, Intent::Open),
        Target::Moment(moment) => return navigation::point_at(model, Some(moment)),
        Target::Tab(tab) => navigation::show_tab(model, tab),
        Target::Step(step) => {
            model.focus = if model.feed.cursor == Some(step) { Focus::Step } else { Focus::Tab };
            (model.feed.cursor, model.feed.detail_scroll) = (Some(step), Scroll::default());
        }
        Target::DiffRow(row) => {
            (model.focus, model.changes.cursor) = (Focus::Tab, row.min(model.changes.length().saturating_sub(1)))
        }
        Target::DiffHeading(first) => {
            (model.focus, model.changes.cursor) = (Focus::Tab, first.min(model.changes.length().saturating_sub(1)));
            model.changes.top.set(first);
        }
        Target::Region(_) if model.view != View::Runs || model.focus == Focus::Step => {}
        Target::Region(region) => model.focus = if region == Region::List { Focus::Runs } else { Focus::Tab },
    }
    Vec::new()
}

fn click_item(model: &mut Model, index: usize) -> Vec<Effect> {
    model.completion = None;
    match model.overlays.last_mut() {
        Some(Overlay::Menu(menu)) => {
            menu.cursor = index;
            return perform(model, Intent::Submit);
        }
        Some(Overlay::Inbox(card)) if card.option == index => return perform(model, Intent::Submit),
        Some(Overlay::Inbox(card)) => card.option = index,
        Some(Overlay::Form(form)) => form.focused = index.min(form.fields.len() - 1),
        Some(Overlay::Landing(_)) => {
            model.landing.iter_mut().for_each(|landing| landing.cursor = index.min(landing.candidates.len() - 1))
        }
        Some(Overlay::Timeline(timeline)) => timeline.target = index as u64,
        _ => {}
    }
    Vec::new()
}
