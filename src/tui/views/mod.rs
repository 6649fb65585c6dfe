//! Draws the model. Views only read it, and lay out only the rows that are visible.

mod canvas;
mod conversation;
mod dialogs;
mod diff;
mod facts;
mod feed;
mod findings;
mod form;
mod geometry;
mod goal;
mod help;
mod hints;
mod inbox;
mod landing;
mod marks;
mod merged;
mod plain;
mod review;
mod runs;
mod step;
mod wall;
mod welcome;
mod writing;

use ratatui::layout::Rect;

use super::appearance::{Role, ascii};
use super::intent::Intent;
use super::model::{Divider, Focus, Group, Model, Region, Tab, Target, View};
use crate::run::{Run, State};
use canvas::{Canvas, Picture, padded, split_bottom, split_left, split_right, split_top, width};
use hints::Hints;

/// From these widths on, the list stands beside a run: at all, while the run has the focus, and even beside a diff.
const ROOM_FOR_LIST: [u16; 3] = [70, 100, 190];

pub fn draw(model: &Model) -> Picture {
    let mut canvas = Canvas::new(model);
    let body = canvas.body();
    draw_header(&mut canvas);
    match model.view {
        _ if model.runs.is_empty() => welcome::draw(&mut canvas, body),
        View::Runs => draw_runs(&mut canvas, body),
        View::Wall => wall::draw(&mut canvas, body),
        View::Merged => merged::draw(&mut canvas, body),
    }
    let hints = dialogs::draw(&mut canvas).unwrap_or_else(|| hints::for_dashboard(model));
    canvas.picture.hides_question = !canvas.has_room_for_question();
    let hints = if canvas.picture.hides_question { Hints::too_small() } else { hints };
    hints::draw_footer(&mut canvas, hints);
    help::draw_continuations(&mut canvas);
    draw_notice(&mut canvas);
    if model.appearance.is_ascii {
        ascii::simplify(&mut canvas.picture.buffer);
    }
    canvas.picture
}

fn project_name(model: &Model) -> String {
    if model.shows_all { "all projects".to_owned() } else { facts::folder_name(&model.project) }
}

fn tally(model: &Model, group: Group) -> usize {
    // A group is ready only as a whole.
    let counts = |run: &&Run| group != Group::Ready || run.assignment.group.is_none();
    model.runs.values().filter(|run| Group::of(run) == group).filter(counts).count()
}

/// For the terminal's title bar or tab.
pub fn title(model: &Model) -> String {
    let waiting = tally(model, Group::NeedsYou) + tally(model, Group::Ready);
    format!("{}foredeck: {}", if waiting > 0 { format!("({waiting}) ") } else { String::new() }, project_name(model))
}

fn draw_header(canvas: &mut Canvas<'_>) {
    let (model, bar) = (canvas.model, split_top(canvas.area(), 1).0);
    canvas.fill(bar, Role::Bar);
    let area = padded(bar);
    let modes = [
        model
            .survey
            .checkout
            .as_ref()
            .filter(|_| !model.shows_all)
            .map(|state| crate::text::one_line(&state.label(), 48)),
        (model.view == View::Wall).then(|| wall::heading(model)),
        (model.view == View::Runs && model.is_plain).then(|| "plain view".to_owned()),
        model.playback.map(|playback| {
            format!("{} ×{}", if playback.since.is_some() { "playing" } else { "held" }, playback.speed)
        }),
        (!model.marked.is_empty()).then(|| format!("{} marked", model.marked.len())),
    ];
    let names = [canvas.span("foredeck", Role::Accent), canvas.span(project_name(model), Role::Strong)];
    let modes = modes.into_iter().flatten().map(|mode| canvas.span(mode, Role::Muted));
    let left = canvas.joined(names.into_iter().chain(modes), u16::MAX);
    let mut parts = Vec::new();
    if model.untrusted.is_some() {
        parts.push(canvas.span(format!("{} review untrusted settings", model.key_of(Intent::Trust)), Role::Attention));
    }
    for (group, label, role) in [
        (Group::NeedsYou, "need you", Role::Attention),
        (Group::Working, "working", Role::Working),
        (Group::Ready, "ready", Role::Success),
    ] {
        let is_queued = |run: &&Run| {
            group == Group::Working && Group::of(run) == group && run.phase == State::Queued && run.throttle.is_none()
        };
        let queued = model.runs.values().filter(is_queued).count();
        let runs = tally(model, group) - queued;
        let label = if runs == 1 && group == Group::NeedsYou { "needs you" } else { label };
        parts.extend((runs > 0).then(|| canvas.span(format!("{runs} {label}"), role)));
        parts.extend((queued > 0).then(|| canvas.span(format!("{queued} queued"), Role::Muted)));
    }
    if let Some(first) = model.elsewhere.first().filter(|_| !model.shows_all) {
        let is_one_project = model.elsewhere.iter().all(|run| run.project == first.project) && area.width >= 70;
        let place = if is_one_project {
            format!("in {:.16}", facts::folder_name(&first.project))
        } else {
            "elsewhere".to_owned()
        };
        let verb = if model.elsewhere.len() == 1 { "needs" } else { "need" };
        let notice = format!("{} {verb} you {place} ({})", model.elsewhere.len(), model.key_of(Intent::AllProjects));
        parts.insert(usize::from(tally(model, Group::NeedsYou) > 0), canvas.span(notice, Role::Attention));
    }
    let behind = model.runs.values().filter(|run| !Group::is_over(run) && model.survey.lag(run.id).is_some()).count();
    parts.extend((behind > 0).then(|| canvas.span(format!("{behind} behind"), Role::Muted)));
    let cost = model
        .runs
        .values()
        .filter(|run| run.origin.is_none())
        .filter_map(|run| run.usage.cost)
        .reduce(|total, cost| total + cost);
    parts.extend(cost.map(|cost| canvas.span(format!("${cost:.2}"), Role::Muted)));
    let gains = model
        .runs
        .values()
        .filter(|run| !Group::is_over(run) && run.assignment.group.is_none())
        .map(|run| model.progress(run))
        .filter_map(|progress| {
            progress.gain().map(|(gained, needed)| (if progress.stale { 0 } else { gained }, needed))
        });
    let total = gains.reduce(|total, own| (total.0 + own.0, total.1 + own.1));
    parts.extend(total.map(|(gained, needed)| canvas.span(format!("{gained}/{needed} verified"), Role::Muted)));
    let right = canvas.joined(parts, area.width / 5 * 3);
    canvas.ends(area, left, right);
}

fn draw_runs(canvas: &mut Canvas<'_>, area: Rect) {
    let model = canvas.model;
    let list_width = match model.focus {
        Focus::Runs if area.width < ROOM_FOR_LIST[0] => area.width,
        Focus::Tab if area.width < ROOM_FOR_LIST[1] => 0,
        _ if (model.focus == Focus::Step || model.is_reviewing()) && area.width < ROOM_FOR_LIST[2] => 0,
        _ => model.list_columns(),
    };
    let (list, rest) = split_left(area, list_width.into());
    runs::draw(canvas, list);
    if let Some(run) = model.run().filter(|_| !rest.is_empty()) {
        draw_run(canvas, rest, run);
        let seam = Rect { x: rest.x.saturating_sub(1), width: if list.is_empty() { 0 } else { 2 }, ..rest };
        canvas.target(seam, Target::Divider(Divider::List));
    }
}

fn draw_run(canvas: &mut Canvas<'_>, area: Rect, run: &Run) {
    let model = canvas.model;
    let inner = canvas.panel(area, facts::title(canvas, run), model.focus != Focus::Runs);
    canvas.target(area, Target::Region(Region::Tab));
    if model.is_plain && model.tab == Tab::Feed && model.focus != Focus::Step {
        return plain::draw(canvas, inner, run);
    }
    canvas.caption(area, canvas.joined(facts::of(canvas, run), area.width.saturating_sub(4)));
    let (tabs, content) = split_top(inner, if inner.height > 24 && model.focus != Focus::Step { 2 } else { 1 });
    draw_tabs(canvas, padded(split_top(tabs, 1).0), run);
    match model.tab {
        Tab::Feed => feed::draw(canvas, content, run),
        Tab::Changes => review::draw(canvas, content, run),
        Tab::Goal => goal::draw(canvas, padded(content), run),
        Tab::Conversation => conversation::draw(canvas, padded(content), run),
    }
    canvas.mark_matches(content, &model.pane_query);
}

fn draw_tabs(canvas: &mut Canvas<'_>, mut area: Rect, run: &Run) {
    let model = canvas.model;
    for tab in Tab::ALL {
        let files = Some(run.unaccepted().files).filter(|&files| files > 0 && tab == Tab::Changes);
        let label = format!(" {tab:?}{} ", files.map(|files| format!(" {files}")).unwrap_or_default());
        let own;
        (own, area) = split_left(area, label.len());
        canvas.line(own, vec![canvas.span(label, if tab == model.tab { Role::Tab } else { Role::Muted })]);
        canvas.target(own, Target::Tab(tab));
    }
    let newer = model.feed.cursor.filter(|_| model.tab == Tab::Feed).map(|cursor| run.last_step.saturating_sub(cursor));
    let remark = match newer {
        _ if model.pane_query.is_set() => vec![canvas.span(format!("/{}", model.pane_query.text), Role::Attention)],
        Some(_) if model.playback.is_some() => {
            vec![canvas.span(format!("{}/{}", model.feed.cursor.unwrap_or(0), run.last_step), Role::Working)]
        }
        Some(newer @ 1..) => vec![canvas.span(format!("↓ {newer} newer"), Role::Muted)],
        _ if model.tab == Tab::Goal => return,
        _ => runs::counter(canvas, model.progress(run), usize::from(area.width).saturating_sub(2), 16),
    };
    canvas.line(split_right(area, width(&remark)).1, remark);
}

/// Lies over the foot of the screen until the next key.
fn draw_notice(canvas: &mut Canvas<'_>) {
    let (text, role) = match &canvas.model.notice {
        _ if !canvas.model.is_connected => {
            ("The supervisor has stopped. Press any key to start it again.", Role::Attention)
        }
        Some(notice) => (notice.text.as_str(), if notice.is_problem { Role::Failure } else { Role::Success }),
        None => return,
    };
    let body = canvas.body();
    let mark = canvas.span(if role == Role::Success { "✓ " } else { "! " }, role);
    let rows = canvas.labelled(mark, &crate::text::cut_middle(text, 4000), role, padded(body).width);
    let area = split_bottom(body, rows.len().min(usize::from(body.height) / 2)).1;
    canvas.picture.hides_question |= canvas.question.is_some_and(|question| question.intersects(area));
    canvas.clear(area);
    canvas.fill(area, Role::Selected);
    canvas.lines(padded(area), rows);
}
