//! What is said about a run on the borders of its panel or tile.

use ratatui::text::Span;

use super::canvas::{Canvas, Text};
use super::marks::sign;
use crate::process::clock_time;
use crate::run::{Confinement, Ending, LeftOut, Run, State};
use crate::skills::why_no_workflow;
use crate::text::{age, name_some, one_line};
use crate::tui::appearance::Role;
use crate::tui::intent::Intent;
use crate::tui::model::{Group, Model};

/// From this share of its context on, an agent is about to forget things.
const CROWDED_PERCENT: u64 = 80;

/// What says more than the run's state does.
pub fn condition(run: &Run) -> Option<&'static str> {
    [
        (run.outage().is_some(), "link down"),
        (run.is_held() && !run.assignment.is_group, "held"),
        (run.conversation.is_attached, "attached"),
        (run.throttle.is_some(), "usage limit"),
        ((run.is_planning || run.conversation.is_in_plan_mode) && run.state() == State::Working, "planning"),
        (run.is_followed(), "following"),
        (run.has_given_up() && !run.phase.is_active() && !Group::is_over(run), "gave up"),
        (run.ending == Some(Ending::Question), "asks"),
        (run.open_conflict().is_some(), "conflict"),
        (run.assignment.is_reviewer && run.phase.is_active(), "reviewing"),
        (run.state() == State::Ready && run.answer().is_some(), "answered"),
    ]
    .into_iter()
    .find_map(|(holds, word)| holds.then_some(word))
}

pub fn lag(canvas: &Canvas<'_>, run: &Run) -> Option<String> {
    let lag = canvas.model.survey.lag(run.id).filter(|_| !Group::is_over(run) && run.answer().is_none())?;
    Some(lag.label(run.progress().verified.is_some()))
}

/// What accept does not take, and what that means for the verdict.
pub fn left_out(canvas: &Canvas<'_>, run: &Run, columns: u16) -> Vec<Text> {
    if run.left_out.is_empty() {
        return Vec::new();
    }
    let labels: Vec<_> = run.left_out.iter().map(LeftOut::label).collect();
    let caveat = run.verdict_caveat().map(|_| " That may affect its verdict.").unwrap_or_default();
    let hint = run
        .left_out
        .iter()
        .any(LeftOut::is_only_copy)
        .then(|| format!(" `foredeck accept {} PATH` takes one.", run.name()));
    let text = format!("Left out: {}.{caveat}{}", name_some(&labels, 3), hint.unwrap_or_default());
    canvas.wrapped(&one_line(&text, 400), Role::Attention, columns)
}

/// What must be read whole, and so stands under the feed.
pub fn notes(canvas: &Canvas<'_>, run: &Run, columns: u16) -> Vec<Text> {
    let (key, origin) = (|intent| canvas.model.key_of(intent), run.origin.as_ref());
    let notes = [
        run.outage().map(|why| (format!("This may be out of date. {why}"), Role::Failure)),
        run.problem
            .as_ref()
            .filter(|_| run.is_held())
            .map(|it| (format!("{}. {}", it.cause.trim_end_matches('.'), it.remedy), Role::Attention)),
        (run.assignment.is_group && run.awaits_parents()).then(|| {
            (
                format!(
                    "A message or a pause goes to all of its shards. In the list, {} shows them.",
                    key(Intent::Fold)
                ),
                Role::Muted,
            )
        }),
        run.github.trouble.as_ref().map(|problem| (format!("GitHub: {problem}"), Role::Failure)),
        lag(canvas, run).filter(|_| !run.state().is_active()).map(|lag| {
            let advice = || format!("{lag}. Press {} to sync.", key(Intent::Sync));
            (canvas.model.other_branch(run).unwrap_or_else(advice), Role::Attention)
        }),
        run.preview
            .as_ref()
            .map(|address| (format!("Preview at {address} · {} opens it", key(Intent::OpenPreview)), Role::Accent)),
        origin
            .and_then(|origin| origin.outcome.as_ref())
            .map(|outcome| (format!("Its file says: {outcome}"), Role::Muted)),
        why_no_workflow(run).is_none().then(|| {
            (format!("It met its goal. Press {} to keep it as a workflow.", key(Intent::Workflow)), Role::Success)
        }),
    ];
    let left_out = if run.state().is_active() { Vec::new() } else { left_out(canvas, run, columns) };
    notes.into_iter().flatten().flat_map(|(text, role)| canvas.wrapped(&text, role, columns)).chain(left_out).collect()
}

/// The time is that spent at work; waiting for the user does not count.
pub fn title(canvas: &Canvas<'_>, run: &Run) -> Text {
    let time = match (run.state(), run.worked_by(canvas.model.now)) {
        _ if run.outage().is_some() => String::new(),
        (State::Working, worked) => format!(" {}", age(worked)),
        (_, ..1000) => String::new(),
        (_, worked) => format!(" after {}", age(worked)),
    };
    vec![
        canvas.span(full_name(canvas.model, run), Role::Strong),
        canvas.span(format!(" · {} · ", run.agent_label()), Role::Muted),
        canvas.span(condition(run).map_or_else(|| run.state().to_string(), str::to_owned), sign(run).1),
        canvas.span(time, Role::Muted),
    ]
}

/// The most important first, since the last ones give way in a narrow panel.
pub fn of(canvas: &Canvas<'_>, run: &Run) -> Vec<Span<'static>> {
    let is_own = run.origin.is_none();
    let (usage, is_exposed) = (run.usage, is_own && run.confinement == Confinement::Unavailable);
    let context =
        usage.context_used.zip(usage.context_size).and_then(|(used, size)| used.saturating_mul(100).checked_div(size));
    let facts = [
        is_exposed.then(|| (run.confinement.label().to_owned(), Role::Failure)),
        run.throttle.as_ref().map(|throttle| match throttle.resets {
            Some(resets) => (format!("resets at {}", clock_time(resets)), Role::Attention),
            None => (format!("tries again at {}", clock_time(throttle.retry)), Role::Attention),
        }),
        (!is_own).then(|| ("read-only".to_owned(), Role::Muted)),
        run.github.pull_request.as_ref().map(|open| (format!("PR {}", open.label()), Role::Accent)),
        lag(canvas, run).map(|_| ("behind".to_owned(), Role::Attention)),
        usage.cost.map(|cost| (format!("${cost:.2}"), Role::Muted)),
        context.map(|percent| {
            (format!("{percent}% context"), if percent >= CROWDED_PERCENT { Role::Attention } else { Role::Muted })
        }),
        run.conversation.credential.clone().map(|credential| (credential, Role::Muted)),
        usage.tokens.map(|tokens| (format!("{} tokens", rounded(tokens)), Role::Muted)),
        (is_own && !is_exposed).then(|| (run.confinement.label().to_owned(), Role::Muted)),
        run.conversation.model_label().map(|model| (model, Role::Muted)),
    ];
    facts.into_iter().flatten().map(|(text, role)| canvas.span(text, role)).collect()
}

/// "950", "48k", "1.2M".
fn rounded(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..1_000_000 => format!("{}k", number / 1000),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub fn folder_name(project: &std::path::Path) -> String {
    project.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// What stands before a run's name while every project is shown.
pub fn project(model: &Model, run: &Run) -> Option<String> {
    model.shows_all.then(|| format!("{:.14}/", folder_name(&run.assignment.project)))
}

pub fn full_name(model: &Model, run: &Run) -> String {
    project(model, run).unwrap_or_default() + run.name()
}
