//! Draws the model. Views only read it, and lay out only the rows that are visible.

mod canvas;
mod conversation;
mod dialogs;
mod diff;
mod feed;
mod goal;
mod inbox;
mod review;
mod runs;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::intent::Intent;
use super::keymap::Context;
use super::model::{Focus, Group, Model, Tab};
use super::theme::Role;
use crate::run::{Confinement, Progress, Run, State};
use crate::text::age;
use canvas::{Canvas, Text, padded, row, split_bottom, split_left, split_top, width};

/// Below this width, only the focused side is shown.
const NARROW: u16 = 70;

pub fn draw(model: &Model, frame: &mut Frame<'_>) {
    let screen = frame.area();
    let canvas = &mut Canvas { model, frame };
    let (header, rest) = split_top(screen, 1);
    let (body, footer) = split_bottom(rest, 1);
    draw_header(canvas, padded(header));
    let wants_room =
        model.focus == Focus::Step || (model.focus == Focus::Tab && (model.tab == Tab::Changes || screen.width < 100));
    let list_width = if wants_room {
        0
    } else if screen.width < NARROW {
        screen.width
    } else {
        (screen.width * 35 / 100).clamp(32, 52)
    };
    let (list, detail) = split_left(body, list_width.into());
    runs::draw(canvas, list);
    match model.run() {
        Some(run) => draw_run(canvas, detail, run),
        None => draw_welcome(canvas, detail),
    }
    let mut hints = dialogs::draw(canvas).unwrap_or_else(|| hints(canvas));
    // Each hint is a key and a label. Those before the last give way whole.
    while width(&hints) > usize::from(footer.width) && hints.len() > 4 {
        let keeps = if model.overlays.is_empty() && model.tab == Tab::Changes { 4 } else { 2 };
        hints.drain(hints.len().saturating_sub(keeps + 2)..hints.len() - keeps);
    }
    hints.last_mut().into_iter().for_each(|label| label.content = label.content.trim_end().to_owned().into());
    canvas.line(padded(footer), hints);
    draw_notice(canvas, body);
}

fn draw_header(canvas: &mut Canvas<'_, '_>, area: Rect) {
    let model = canvas.model;
    let project = model.project.file_name().unwrap_or_default().to_string_lossy();
    let left = vec![
        canvas.span("foredeck", Role::Accent),
        canvas.span(" · ", Role::Muted),
        canvas.span(project, Role::Strong),
    ];
    let mut parts = Vec::new();
    if let Some(key) =
        model.appearance.keymap.key(Context::Dashboard, Intent::Trust).filter(|_| model.untrusted.is_some())
    {
        parts.push(canvas.span(format!("{key} review untrusted settings"), Role::Attention));
    }
    for (group, label, role) in [
        (Group::NeedsYou, "need you", Role::Attention),
        (Group::Working, "working", Role::Working),
        (Group::Ready, "ready", Role::Success),
    ] {
        let runs = model.runs.values().filter(|run| Group::of(run) == group).count();
        let label = if runs == 1 && group == Group::NeedsYou { "needs you" } else { label };
        parts.extend((runs > 0).then(|| canvas.span(format!("{runs} {label}"), role)));
    }
    let total: Progress = model.runs.values().filter(|run| Group::of(run) != Group::Done).map(Run::progress).sum();
    parts.extend(
        total.verified.map(|verified| canvas.span(format!("{verified}/{} verified", total.target), Role::Muted)),
    );
    let cost = model.runs.values().filter_map(|run| run.usage.cost).reduce(|total, cost| total + cost);
    parts.extend(cost.map(|cost| canvas.span(format!("${cost:.2}"), Role::Muted)));
    while parts.len() > 1 && width(&parts) + parts.len() * 3 > usize::from(area.width) * 3 / 5 {
        parts.pop();
    }
    let right = parts.into_iter().flat_map(|part| [canvas.span(" · ", Role::Muted), part]).skip(1).collect();
    canvas.ends(area, left, right);
}

fn draw_run(canvas: &mut Canvas<'_, '_>, area: Rect, run: &Run) {
    let model = canvas.model;
    let agent = run
        .conversation
        .model
        .as_ref()
        .filter(|_| area.width >= 80)
        .map_or(run.assignment.agent.clone(), |name| format!("{} ({name})", run.assignment.agent));
    let title = vec![
        canvas.span(run.name(), Role::Strong),
        canvas.span(format!(" · {agent} · "), Role::Muted),
        canvas.span(run.state().to_string(), runs::sign(run).1),
        canvas.span(format!(" {}", age(run.worked_by(model.now))), Role::Muted),
        canvas.span(
            format!(" · {}", run.confinement.label()),
            if run.confinement == Confinement::Unavailable { Role::Failure } else { Role::Muted },
        ),
    ];
    let inner = canvas.panel(area, title, model.focus != Focus::Runs);
    let tab = |tab: Tab| {
        let files = Some(run.unaccepted().files).filter(|&files| files > 0 && tab == Tab::Changes);
        let label = format!("{tab:?}{}", files.map(|files| format!(" {files}")).unwrap_or_default());
        if tab == model.tab {
            canvas.span(format!("[{label}] "), Role::Accent)
        } else {
            canvas.span(format!(" {label}  "), Role::Muted)
        }
    };
    let (tabs, content) = split_top(inner, 1);
    canvas.line(tabs, Tab::ALL.map(tab).to_vec());
    match model.tab {
        Tab::Feed => feed::draw(canvas, content, run),
        Tab::Changes => review::draw(canvas, content, run),
        Tab::Goal => goal::draw(canvas, padded(content), run),
        Tab::Conversation => conversation::draw(canvas, padded(content), run),
    }
}

fn draw_welcome(canvas: &mut Canvas<'_, '_>, area: Rect) {
    let inner = padded(canvas.panel(area, vec![canvas.span("Welcome", Role::Strong)], false));
    let key = canvas.model.appearance.keymap.key(Context::Dashboard, Intent::NewRun).unwrap_or_default();
    let text = format!(
        "\nPress {key} to start a run. Each works in a private copy of this project, so your files do not change until you accept.\n "
    );
    let mut rows = canvas.wrapped(&text, Role::Text, inner.width);
    for agent in &canvas.model.agents {
        let (mark, role) = if agent.missing.is_some() { ('·', Role::Muted) } else { ('✓', Role::Success) };
        let label = canvas.span(format!("{mark} {:<10}", agent.name), role);
        rows.extend(canvas.labelled(label, agent.missing.as_deref().unwrap_or("installed"), Role::Muted, inner.width));
    }
    canvas.lines(inner, rows);
}

/// The likeliest keys first, and help last.
fn hints(canvas: &Canvas<'_, '_>) -> Text {
    use Intent::*;
    let (model, state) = (canvas.model, canvas.model.run().map(Run::state));
    let pause = (Pause, if model.run().is_some_and(|run| run.phase.is_active()) { "pause" } else { "resume" });
    let (context, wanted) = match state {
        None => (Context::Dashboard, vec![(NewRun, "new"), (Quit, "quit")]),
        _ if model.tab == Tab::Changes && model.focus != Focus::Runs => (Context::Changes, review::hints(model)),
        _ if model.focus == Focus::Step => {
            (Context::Dashboard, vec![(Back, "back"), (Down, "scroll"), (RollBack, "roll back"), (Fork, "fork")])
        }
        _ if model.tab == Tab::Goal => (
            Context::Dashboard,
            vec![
                (EditGoal, "edit goal"),
                (Down, "scroll"),
                (NextTab, "next tab"),
                (Message, "message"),
                (Back, "back"),
            ],
        ),
        Some(State::Ready) => (
            Context::Dashboard,
            vec![
                (NewRun, "new"),
                (Inbox, "inbox"),
                (ShowChanges, "diff"),
                (Accept, "accept"),
                (Message, "message"),
                (RollBack, "roll back"),
                (AcceptToBranch, "branch"),
                (Discard, "discard"),
                (Commands, "commands"),
            ],
        ),
        Some(State::Discarded) => {
            (Context::Dashboard, vec![(NewRun, "new"), (Inbox, "inbox"), (Down, "next run"), (Quit, "quit")])
        }
        Some(State::Accepted) => (
            Context::Dashboard,
            vec![
                (NewRun, "new"),
                (Inbox, "inbox"),
                (Message, "message"),
                (UndoAccept, "undo accept"),
                (Discard, "discard"),
                (Commands, "commands"),
                (Quit, "quit"),
            ],
        ),
        _ => (
            Context::Dashboard,
            vec![
                (NewRun, "new"),
                (Inbox, "inbox"),
                (Message, "message"),
                (ShowChanges, "diff"),
                (RollBack, "roll back"),
                pause,
                (Open, "steps"),
                (Commands, "commands"),
                (Quit, "quit"),
            ],
        ),
    };
    let back = (context == Context::Changes).then_some((Back, "back"));
    let always = canvas.hints(Context::Dashboard, &back.into_iter().chain([(Help, "help")]).collect::<Vec<_>>(), true);
    [canvas.hints(context, &wanted, true), always].concat()
}

/// Lies over the foot of the screen until the next key.
fn draw_notice(canvas: &mut Canvas<'_, '_>, body: Rect) {
    let (text, role) = match &canvas.model.notice {
        _ if !canvas.model.is_connected => {
            ("The supervisor has stopped. Press any key to start it again.", Role::Attention)
        }
        Some(notice) => (notice.text.as_str(), if notice.is_problem { Role::Failure } else { Role::Success }),
        None => return,
    };
    let rows = canvas.wrapped(
        &format!("{} {text}", if role == Role::Success { '✓' } else { '!' }),
        role,
        body.width.saturating_sub(2),
    );
    let area = split_bottom(body, rows.len().min(usize::from(body.height) / 2)).1;
    canvas.frame.render_widget(ratatui::widgets::Clear, area);
    canvas.fill(area, Role::Selected);
    rows.into_iter().enumerate().for_each(|(index, text)| canvas.line(row(padded(area), index), text));
}
