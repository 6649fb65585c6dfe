//! One step: its line, and its diff, words or output.

use std::borrow::Cow;
use std::rc::Rc;

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, padded, split_right, split_top};
use super::diff;
use super::marks::{change_size, unmarked};
use crate::narrate;
use crate::run::{FeedEntry, Permission, Run, RunId, Speaker, Step, StepKind, StepStatus};
use crate::text::{duration, name_some, one_line};
use crate::tui::appearance::Role;
use crate::tui::model::{Focus, Model, Region, Target, is_looking};
use crate::tui::prose::{Format, tail};

/// How much of a command's output is laid out while only its end is shown.
const OUTPUT_GLANCED: usize = 8 << 10;
/// A longer run of reads is only counted.
const MOST_NAMED: usize = 40;

/// An agent's message is summed up by its first line, since a heading or a list does not run on as a sentence.
pub fn summarised(entry: &FeedEntry) -> Cow<'_, Step> {
    match entry.text.trim_start().split_once('\n').filter(|_| entry.step.speaker == Some(Speaker::Agent)) {
        Some((first, _)) if entry.step.summary.starts_with(first.trim()) && !first.starts_with("```") => {
            Cow::Owned(Step { summary: one_line(first, 200), ..entry.step.clone() })
        }
        _ => Cow::Borrowed(&entry.step),
    }
}

/// Newest first, with each run of reads and searches folded into one step.
pub fn folded<'a>(
    model: &'a Model,
    run: RunId,
    newest_first: impl Iterator<Item = &'a FeedEntry>,
) -> impl Iterator<Item = Cow<'a, Step>> {
    let mut entries = newest_first.peekable();
    std::iter::from_fn(move || {
        let last = entries.next()?;
        let mut steps = vec![&last.step];
        while let Some(entry) =
            entries.next_if(|entry| is_looking(last) && is_looking(entry) && entry.step.parent == last.step.parent)
        {
            steps.push(&entry.step);
        }
        steps.reverse();
        // Naming the files means parsing commands, which is too slow for every frame.
        let summary = match steps.len() {
            1 => return Some(summarised(last)),
            ..=MOST_NAMED => model.prose.sentence((run, steps[0].number, last.step.number), || narrate::fold(&steps)),
            length => format!("Read and searched {length} times"),
        };
        Some(Cow::Owned(Step {
            number: last.step.number,
            parent: last.step.parent,
            ..Step::new(StepKind::Read, StepStatus::Ok, summary)
        }))
    })
}

/// Its mark and sentence, and what stands at the right.
pub fn line(canvas: &Canvas<'_>, run: &Run, step: &Step) -> (Text, Text) {
    let is_rolled_back = run.is_taken_back(step);
    let (mark_role, text_role) = match (step.speaker, step.status) {
        _ if is_rolled_back || step.is_thinking => (Role::Muted, Role::Muted),
        (Some(Speaker::User), _) => (Role::User, Role::User),
        (Some(Speaker::Agent), _) => (Role::Muted, Role::Muted),
        (_, StepStatus::Running) if matches!(step.mark(), '!' | '?') => (Role::Attention, Role::Attention),
        (_, StepStatus::Running) => (Role::Working, Role::Text),
        (_, StepStatus::Ok) => (Role::Success, Role::Text),
        (_, StepStatus::Failed | StepStatus::Denied) => (Role::Failure, Role::Text),
    };
    let sentence = match &step.command {
        Some(command) if canvas.model.shows_raw => format!("$ {}", one_line(command, 300)),
        _ if step.speaker == Some(Speaker::Agent) => unmarked(&step.summary),
        _ => step.summary.clone(),
    };
    let mut left = vec![canvas.span(format!("{} ", step.mark()), mark_role), canvas.span(sentence, text_role)];
    left.extend(step.intent.iter().map(|intent| canvas.span(format!(" · “{intent}”"), Role::Muted)));
    if canvas.model.is_plain && !is_rolled_back && step.delivery.is_none() {
        return (left, Text::new());
    }
    let mut remarks = run.rollback_remark(step).map_or_else(|| step.remarks(), |remark| vec![remark]);
    let elapsed =
        (step.status == StepStatus::Running && step.mark() == '●').then(|| canvas.model.now.saturating_sub(step.at));
    remarks.extend(
        elapsed
            .or(step.milliseconds)
            .filter(|&time| time >= 1000)
            .map(|time| if elapsed.is_some() { crate::text::age(time) } else { duration(time) }),
    );
    let mut right: Text = remarks.iter().map(|remark| canvas.span(format!(" {remark}"), Role::Muted)).collect();
    if let Some(change) = step.change {
        right.extend([vec![canvas.span(" ", Role::Text)], change_size(canvas, change.size)].concat());
    }
    (left, right)
}

/// A step's line after a prefix, with the cursor's mark in the margin.
pub fn draw(canvas: &mut Canvas<'_>, area: Rect, run: &Run, step: &Step, prefix: Text, is_selected: bool) {
    let (sentence, right) = line(canvas, run, step);
    let margin = vec![canvas.span(if is_selected { "▌" } else { " " }, Role::Accent)];
    if is_selected {
        canvas.fill(area, Role::Selected);
    }
    canvas.ends(split_right(area, 1).0, [margin, prefix, sentence].concat(), right);
}

pub fn number(canvas: &Canvas<'_>, run: &Run, step: &Step) -> Text {
    vec![canvas.span(format!("{:>1$} ", step.number, run.last_step.to_string().len()), Role::Muted)]
}

/// An agent's words are Markdown; any other text may hold a terminal's colours.
pub fn text_rows(canvas: &Canvas<'_>, step: &Step, text: &str, columns: u16) -> Rc<[Text]> {
    let model = canvas.model;
    let format = match step.speaker {
        Some(Speaker::Agent) if model.is_plain && model.focus != Focus::Step => Format::Words,
        Some(Speaker::Agent) if !model.shows_raw => Format::Markdown,
        _ => Format::Output,
    };
    canvas.prose(text, format, columns)
}

fn introduction(canvas: &Canvas<'_>, step: &Step, columns: u16) -> Vec<Text> {
    let mut rows = canvas.wrapped(&step.summary, Role::Strong, columns);
    rows.extend(
        step.intent.iter().flat_map(|it| canvas.wrapped(&format!("The agent says: {it}"), Role::Muted, columns)),
    );
    let permission = match &step.permission {
        Some(Permission::Policy { rule }) if step.status == StepStatus::Denied => {
            Some(format!("Denied because {rule}."))
        }
        Some(Permission::Policy { rule }) => Some(format!("Allowed because {rule}.")),
        Some(Permission::User) => {
            Some(if step.status == StepStatus::Denied { "You denied it." } else { "You approved it." }.to_owned())
        }
        Some(Permission::Unasked) => Some("The agent did not ask.".to_owned()),
        _ => None,
    };
    rows.extend(permission.iter().flat_map(|permission| canvas.wrapped(permission, Role::Muted, columns)));
    rows
}

pub fn draw_detail(canvas: &mut Canvas<'_>, area: Rect, FeedEntry { step, text }: &FeedEntry) {
    let model = canvas.model;
    canvas.target(area, Target::Region(Region::Detail));
    let (heading, mut body) = split_top(area, 1);
    let about = if step.files.is_empty() { String::new() } else { format!(" · {}", name_some(&step.files, 1)) };
    let is_answer = model.run().and_then(Run::answer) == Some(step.number);
    canvas.divider(heading, &if is_answer { "Answer".to_owned() } else { format!("Step {}{about}", step.number) });
    let (columns, is_open, query) = (padded(body).width, model.focus == Focus::Step, &model.pane_query);
    let shows_diff = step.change.is_some() && !model.shows_raw;
    let mut head = if is_open && step.speaker.is_none() { introduction(canvas, step, columns) } else { Vec::new() };
    if let Some(command) = step.command.as_ref().filter(|_| is_open || !shows_diff) {
        let command = if is_open { command.clone() } else { one_line(command, usize::from(columns) * 2) };
        head.extend(canvas.labelled(canvas.span("$ ", Role::Accent), &command, Role::Strong, columns));
    }
    if is_open && !step.added.is_empty() {
        head.extend(canvas.wrapped(
            &format!("After this step, Foredeck told the agent:\n{}\n", step.added),
            Role::Muted,
            columns,
        ));
    }
    if head.is_empty() && text.is_empty() && !shows_diff {
        head = canvas.wrapped(&step.summary, Role::Muted, columns);
    }
    if !is_open {
        // The command stays above its output.
        let pinned;
        (pinned, body) = split_top(body, head.len());
        canvas.lines(padded(pinned), std::mem::take(&mut head));
    }
    let text = match step.kind {
        _ if shows_diff && (!is_open || step.kind == StepKind::Edit) => "",
        _ if is_open || step.speaker.is_some() || query.is_set() => text,
        _ => tail(text, OUTPUT_GLANCED),
    };
    let rows = text_rows(canvas, step, text, columns);
    let has_match = |row: &Text| query.matches(&row.iter().map(|span| span.content.as_ref()).collect::<String>());
    let found = query.is_set().then(|| rows.iter().position(has_match)).flatten();
    // The end of an output is what matters, and so is the end of a message that is still coming.
    let follows = !shows_diff && (step.status == StepStatus::Running || (!is_open && step.speaker.is_none()));
    let scroll = &model.feed.detail_scroll;
    scroll.rest_at(found.map_or(if follows { usize::MAX } else { 0 }, |row| (head.len() + row).saturating_sub(2)));
    diff::draw_below_text(canvas, body, &[&head, &rows], shows_diff.then_some(&model.step_diff), scroll);
}
