//! The plain view: the brief, the counter, sentences, and what to do next. No code unless it is asked for.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, padded, split_bottom, split_top};
use super::{feed, findings, runs, step};
use crate::run::{Run, Speaker, State};
use crate::text::{capitalized, count, name_some, one_line};
use crate::tui::appearance::Role;
use crate::tui::intent::Intent;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, run: &Run) {
    let (model, columns) = (canvas.model, padded(area).width);
    let mut top = findings::brief(canvas, run, columns, false);
    top.extend(counter(canvas, run, columns));
    let mut next = next_move(canvas, run, columns);
    next.extend(super::facts::notes(canvas, run, columns));
    let is_roomy = area.height > 24;
    if is_roomy {
        top.insert(0, Text::new());
        top.push(Text::new());
        next.push(Text::new());
    }
    let (head, rest) = split_top(area, top.len());
    let (rest, foot) = split_bottom(rest, next.len() + 1);
    canvas.lines(padded(head), top);
    draw_section(canvas, foot, "What now", next);

    let said = model.steps().rev().find(|entry| entry.step.speaker == Some(Speaker::Agent));
    let words = said.map(|entry| step::text_rows(canvas, &entry.step, &entry.text, columns)).unwrap_or_default();
    let half = usize::from(rest.height) / 2;
    let room = usize::from(rest.height).saturating_sub(half.min(model.feed.steps.entries.len() + 2));
    let (steps, speech) =
        split_bottom(rest, if words.is_empty() { 0 } else { (words.len() + 1 + usize::from(is_roomy)).min(room) });
    let (heading, steps) = split_top(steps, 1);
    canvas.divider(heading, "What happened");
    feed::draw_steps(canvas, steps, run);
    let mut shown: Vec<_> = words.iter().take(usize::from(speech.height).saturating_sub(1)).cloned().collect();
    if shown.len() < words.len() && shown.pop().is_some() {
        shown.push(vec![
            canvas.span(format!("… Press {} to read it all.", model.key_of(Intent::ShowConversation)), Role::Muted),
        ]);
    }
    draw_section(canvas, speech, "The agent says", shown);
    canvas.mark_matches(rest, &model.pane_query);
}

fn draw_section(canvas: &mut Canvas<'_>, area: Rect, title: &str, rows: Vec<Text>) {
    let (heading, body) = split_top(area, 1);
    canvas.divider(heading, title);
    canvas.lines(padded(body), rows);
}

fn counter(canvas: &Canvas<'_>, run: &Run, columns: u16) -> Vec<Text> {
    let progress = run.progress();
    let tallies: Vec<_> = run.tallies().iter().map(|tally| tally.sentence()).collect();
    let sentence = match progress.verified {
        Some(_) if progress.stale => format!("{}, before the latest changes.", name_some(&tallies, 3)),
        Some(_) => format!("{}.", name_some(&tallies, 3)),
        None if progress.target > 0 => {
            format!("The agent says {} of {} parts are done.", progress.claimed, progress.target)
        }
        None => return Vec::new(),
    };
    let bar = runs::bar(canvas, progress, usize::from(columns).min(40));
    let bar = Some(bar).filter(|bar| !bar.is_empty());
    bar.into_iter().chain(canvas.wrapped(&capitalized(&sentence), Role::Text, columns)).collect()
}

fn next_move(canvas: &Canvas<'_>, run: &Run, columns: u16) -> Vec<Text> {
    let key = |intent| canvas.model.key_of(intent);
    let (message, files) = (key(Intent::Message), run.unaccepted().files);
    let (text, role) = match (run.state(), &run.problem) {
        (State::Waiting, _) => {
            return [
                canvas.wrapped(&one_line(run.now(), 200), Role::Text, columns),
                feed::call_to_answer(canvas, run, columns),
            ]
            .concat();
        }
        (_, Some(problem)) => (
            format!("{}\nPress {} to try again.", capitalized(&problem.to_string()), key(Intent::Pause)),
            Role::Failure,
        ),
        (State::Imported, _) => ("It was imported, so it can only be read.".to_owned(), Role::Muted),
        (State::Queued, _) if run.throttle.is_some() => (format!("{}.", run.now()), Role::Attention),
        (State::Accepted, _) if run.acceptances.is_empty() => ("It is archived.".to_owned(), Role::Muted),
        (State::Ready, _) if run.has_given_up() => {
            (format!("It has given up. Press {message} to help it on."), Role::Attention)
        }
        (State::Ready, _) if run.ending.is_some() => {
            (format!("It has a question. Press {message} to answer."), Role::Attention)
        }
        _ if let Some(conflict) = run.open_conflict() => {
            (format!("{conflict}. Press {message} to have the agent finish it."), Role::Attention)
        }
        (State::Ready, _) if files == 0 => {
            let archive = key(Intent::Archive);
            (
                format!(
                    "It has finished and changed nothing. Press {message} to ask for more, or {archive} to archive it."
                ),
                Role::Success,
            )
        }
        (State::Ready, _) => {
            let (changed, accept) = (count(files, "file"), key(Intent::Accept));
            (
                format!(
                    "It has finished and changed {changed}. Press {accept} to accept, or {message} to ask for changes."
                ),
                Role::Success,
            )
        }
        (State::Accepted, _) => (
            format!("Its work is in your project. Press {} to take it out again.", key(Intent::UndoAccept)),
            Role::Muted,
        ),
        (State::Discarded, _) => ("It was discarded.".to_owned(), Role::Muted),
        (state, _) if state.is_active() => {
            (format!("It is at work. Press {message} to tell it something."), Role::Working)
        }
        _ => (format!("It has stopped. Press {} to let it go on.", key(Intent::Pause)), Role::Muted),
    };
    canvas.wrapped(&text, role, columns)
}
