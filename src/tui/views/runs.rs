//! The list of runs, grouped by who has to act.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, padded, row, split_right, width};
use super::facts;
use super::marks::{change_size, sign, unmarked};
use crate::run::{Collision, Progress, Run, RunId, Severity};
use crate::text::{age, one_line};
use crate::tui::appearance::Role;
use crate::tui::model::{Focus, Group, Model, Region, Target};

/// Solid for what was gained, dark for a verdict on older files, light for what is only claimed.
/// What passed at the start has no part in it, so a run with nothing to gain has no bar.
pub fn bar(canvas: &Canvas<'_>, progress: Progress, cells: usize) -> Text {
    let Some((gained, needed)) = progress.gain().or(progress.verified.is_none().then_some((0, progress.target))) else {
        return Text::new();
    };
    let share = |count: usize| (count.min(needed) * cells).checked_div(needed).unwrap_or(0);
    let verified = share(gained);
    let claimed = share(progress.claimed).saturating_sub(verified);
    let (solid, role) = if progress.stale { ("▓", Role::Muted) } else { ("█", Role::Success) };
    vec![
        canvas.span(solid.repeat(verified), role),
        canvas.span("▒".repeat(claimed), Role::Working),
        canvas.span("░".repeat(cells - verified - claimed), Role::Border),
    ]
}

/// A label and its bar, or as much of them as fits.
pub fn counter(canvas: &Canvas<'_>, progress: Progress, columns: usize, most_cells: usize) -> Text {
    let Some(label) = progress.label() else { return Text::new() };
    let is_verified = label.ends_with("verified");
    // Bare numbers always mean verified.
    let is_short = is_verified && columns < label.len() + 7;
    let label = if is_short { label.split(' ').next().unwrap_or_default() } else { &label };
    let cells = columns.saturating_sub(label.len() + 1).min(most_cells);
    let bar = if cells >= 4 { bar(canvas, progress, cells) } else { Text::new() };
    let label = canvas.span(
        if bar.is_empty() { label.to_owned() } else { format!("{label} ") },
        if is_verified { Role::Text } else { Role::Muted },
    );
    if label.width() > columns { Text::new() } else { [vec![label], bar].concat() }
}

fn standing(canvas: &Canvas<'_>, run: &Run, columns: usize) -> Text {
    let counter = counter(canvas, canvas.model.progress(run), columns, 8);
    let review = canvas.model.review(run).filter(|_| !run.phase.is_active() && !Group::is_over(run));
    match run.requests.first() {
        _ if let Some(condition) = facts::condition(run) => vec![canvas.span(condition, sign(run).1)],
        Some(request) => vec![canvas.span(age(canvas.model.now.saturating_sub(request.at)), Role::Attention)],
        _ if let Some(open) = &run.github.pull_request => vec![canvas.span(open.label(), Role::Muted)],
        _ if let Some(high @ 1..) = review.map(|review| review.with(Severity::High)) => {
            vec![canvas.span(format!("▲ {high} high"), Role::Failure)]
        }
        _ if !counter.is_empty() => counter,
        _ if run.unaccepted().files > 0 && !canvas.model.is_plain => change_size(canvas, run.unaccepted()),
        _ => vec![canvas.span(run.agent_label(), Role::Muted)],
    }
}

enum ListRow<'a> {
    Gap,
    Heading(Group, usize),
    Name(&'a Run),
    Remark(&'a Run),
    Collision(&'a Run, &'a Collision),
}

impl ListRow<'_> {
    fn run(&self) -> Option<RunId> {
        match self {
            Self::Name(run) | Self::Remark(run) | Self::Collision(run, _) => Some(run.id),
            Self::Gap | Self::Heading(..) => None,
        }
    }
}

/// With many runs, only those that need the user keep their second line.
fn list_rows(model: &Model, height: usize) -> Vec<ListRow<'_>> {
    let (runs, mut rows) = (model.listed(), Vec::new());
    let open = runs.iter().filter(|run| !Group::is_over(run)).count();
    for members in runs.chunk_by(|one, other| Group::of(one) == Group::of(other)) {
        let group = Group::of(members[0]);
        rows.extend((!rows.is_empty() && open + runs.len() + 8 <= height).then_some(ListRow::Gap));
        rows.push(ListRow::Heading(group, members.len()));
        for &run in members {
            rows.push(ListRow::Name(run));
            let has_remark = group == Group::NeedsYou || (!Group::is_over(run) && open * 3 <= height * 2);
            rows.extend(has_remark.then_some(ListRow::Remark(run)));
            let collision = model.survey.collisions_of(run.id).find(|collision| collision.same_lines);
            rows.extend(collision.map(|collision| ListRow::Collision(run, collision)));
        }
    }
    rows
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect) {
    let model = canvas.model;
    let mut title = vec![canvas.span("Runs", Role::Strong)];
    title.extend(model.run_query.is_set().then(|| canvas.span(format!(" /{}", model.run_query.text), Role::Attention)));
    let inner = canvas.panel(area, title, model.focus == Focus::Runs);
    canvas.target(area, Target::Region(Region::List));
    let height = usize::from(inner.height);
    if inner.is_empty() {
        return;
    }
    let rows = list_rows(model, height);
    if rows.is_empty() {
        let text = if model.run_query.is_set() { "No run matches." } else { "All runs are discarded." };
        return canvas.line(padded(row(inner, 0)), vec![canvas.span(text, Role::Muted)]);
    }
    // It scrolls only as far as keeps the selection and its neighbours in view.
    let selected = rows.iter().position(|row| row.run().is_some() && row.run() == model.selected).unwrap_or(0);
    let first =
        model.list_top.get().max((selected + 4).saturating_sub(height)).min(selected.saturating_sub(2.min(height - 1)));
    let first = first.min(rows.len().saturating_sub(height));
    model.list_top.set(first);
    rows[first..]
        .iter()
        .take(height)
        .enumerate()
        .for_each(|(index, list_row)| draw_row(canvas, row(inner, index), list_row));
    canvas.mark_matches(inner, &model.run_query);
    let below = rows.iter().skip(first + height).filter(|row| matches!(row, ListRow::Name(_))).count();
    if below > 0 {
        canvas.caption(area, vec![canvas.span(format!("↓ {below} more"), Role::Muted)]);
    }
}

fn draw_row(canvas: &mut Canvas<'_>, area: Rect, list_row: &ListRow<'_>) {
    let model = canvas.model;
    let is_selected = list_row.run().is_some() && list_row.run() == model.selected;
    if is_selected {
        canvas.fill(area, Role::Selected);
    }
    list_row.run().into_iter().for_each(|run| canvas.target(area, Target::Run(run)));
    let (area, mut left) =
        (split_right(area, 1).0, vec![canvas.span(if is_selected { "▌" } else { " " }, Role::Accent)]);
    let mut right = Text::new();
    match list_row {
        ListRow::Gap => {}
        ListRow::Heading(Group::NeedsYou, runs) => left.push(canvas.span(format!("NEEDS YOU {runs}"), Role::Attention)),
        ListRow::Heading(group, runs) => {
            left.push(canvas.span(format!("{group:?} {runs}").to_uppercase(), Role::Muted))
        }
        ListRow::Name(run) => {
            let (mark, role) = sign(run);
            left.push(canvas.span(format!("{mark} "), role));
            left.extend(model.marked.contains(&run.id).then(|| canvas.span("■ ", Role::User)));
            left.extend(facts::project(model, run).map(|project| canvas.span(project, Role::Muted)));
            left.push(canvas.span(run.name(), if Group::of(run) == Group::Done { Role::Muted } else { Role::Strong }));
            left.extend(run.chain_label().map(|chain| canvas.span(format!(" {chain}"), Role::Muted)));
            let fold = run.assignment.is_group.then(|| if model.is_folded(run) { " ▸" } else { " ▾" });
            left.extend(fold.map(|fold| canvas.span(fold, Role::Muted)));
            left.extend(model.drafts.contains_key(&run.id).then(|| canvas.span(" ✎", Role::User)));
            left.extend(facts::lag(canvas, run).map(|_| canvas.span(" behind", Role::Attention)));
            right = standing(canvas, run, usize::from(area.width).saturating_sub(width(&left) + 1));
        }
        ListRow::Remark(run) => {
            let role = if run.needs_user() { Role::Text } else { Role::Muted };
            let remark = if run.now() == run.latest { unmarked(&run.remark()) } else { run.remark() };
            left.push(canvas.span(format!("  {}", one_line(&remark, 200)), role));
            let cost = run.usage.cost.filter(|_| area.width >= 42 && run.requests.is_empty());
            right.extend(cost.map(|cost| canvas.span(format!("${cost:.2}"), Role::Muted)));
        }
        ListRow::Collision(_, collision) => {
            left.push(canvas.span(format!("  ⇄ {}", collision.label()), Role::Attention))
        }
    }
    canvas.ends(area, left, right);
}
