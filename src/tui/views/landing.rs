//! The accept queue: its order, its progress, and each run's status.

use super::canvas::{Canvas, row, split_bottom, split_right, split_top, unpadded};
use super::hints::Hints;
use super::hints::guarded_hints;
use crate::run::{LandStatus, Review, Run};
use crate::text::{capitalized, count, name_some, one_line};
use crate::tui::appearance::Role;
use crate::tui::intent::Intent::*;
use crate::tui::model::{AcceptQueue, Candidate, Model, Stage, Target};
use crate::tui::overlay::Guard;
use crate::tui::scroll::Scroll;

const COLUMNS: u16 = 84;
const DETAIL_ROWS: usize = 5;

fn has_landed(model: &Model, candidate: &Candidate) -> bool {
    model.runs.get(&candidate.run).is_some_and(|run| run.acceptances.len() > candidate.accepts)
}

/// A mark, and what there is to say.
fn standing(model: &Model, landing: &AcceptQueue, index: usize, run: &Run) -> (char, Role, String) {
    let candidate = &landing.candidates[index];
    match &landing.stage {
        Stage::Choosing if candidate.is_left_out && run.ending.is_some() => {
            ('○', Role::Muted, format!("Left out, as it asks: {}", run.remark()))
        }
        Stage::Choosing if candidate.is_left_out => {
            ('○', Role::Muted, candidate.why_left_out.clone().unwrap_or_else(|| "Left out".to_owned()))
        }
        Stage::Choosing => {
            let size = format!("{} {}", count(run.unaccepted().files, "file"), run.unaccepted());
            let verdict = run.progress().verdict().unwrap_or_else(|| "no checks set".to_owned());
            let findings = model.review(run).filter(|review| review.tally().is_some()).map(Review::headline);
            let lag = model.survey.lag(run.id).map(|lag| lag.label(false));
            let collisions = model.survey.collisions_of(run.id).map(|own| own.label());
            let facts = model
                .other_branch(run)
                .into_iter()
                .chain(findings)
                .chain([size, verdict])
                .chain(model.unsent_comments(run.id));
            let facts = facts.chain(run.accept_notes(false)).chain(lag).chain(collisions);
            ('●', Role::Accent, facts.collect::<Vec<_>>().join(" · "))
        }
        Stage::UnderWay if has_landed(model, candidate) => ('✓', Role::Success, "Landed".to_owned()),
        Stage::UnderWay if landing.candidates[..index].iter().all(|earlier| has_landed(model, earlier)) => {
            ('●', Role::Working, format!("{}…", run.activity.as_deref().unwrap_or("Syncing and verifying")))
        }
        Stage::UnderWay => ('·', Role::Muted, "Waits for its turn".to_owned()),
        Stage::Over(results) => results.get(index).map_or(('·', Role::Muted, String::new()), |result| {
            let role = match result.status {
                LandStatus::Landed => Role::Success,
                LandStatus::Held => Role::Failure,
                LandStatus::Untried => Role::Muted,
            };
            let begins_with_name = result.summary.starts_with(&result.name);
            (
                result.status.mark(),
                role,
                if begins_with_name { result.summary.clone() } else { capitalized(&result.summary) },
            )
        }),
    }
}

pub fn draw(canvas: &mut Canvas<'_>, guard: Guard) -> Hints {
    let model = canvas.model;
    let Some(landing) = &model.landing else { return Hints::new(&[(Back, "close")]) };
    let length = landing.candidates.len();
    let heading = match &landing.stage {
        Stage::Choosing => {
            let branch = model.survey.checkout.as_ref().map_or("your branch".to_owned(), |state| state.label());
            let end = if landing.commits { "committed on" } else { "accepted into" };
            format!("Each is synced, verified and {end} {branch}, until one fails.")
        }
        Stage::UnderWay => "Landing. It goes on if you close this.".to_owned(),
        Stage::Over(results) => {
            format!(
                "Landed {} of {length}.",
                results.iter().filter(|result| result.status == LandStatus::Landed).count()
            )
        }
    };
    let (top, rest) = split_top(canvas.dialog("Accept queue", COLUMNS, length + 3 + DETAIL_ROWS), 2);
    canvas.ask_in(rest);
    canvas.line(row(top, 0), vec![canvas.span(heading, Role::Text)]);
    if !landing.given_up.is_empty() {
        let text = format!("Left out, having given up: {}.", name_some(&landing.given_up, 3));
        canvas.line(row(top, 1), vec![canvas.span(text, Role::Attention)]);
    }
    let (list, detail) = split_bottom(rest, DETAIL_ROWS + 1);
    let (rule, detail) = split_top(detail, 1);
    let first = (landing.cursor + 1).saturating_sub(list.height.into());
    let runs =
        landing.candidates.iter().enumerate().filter_map(|(index, own)| Some((index, model.runs.get(&own.run)?)));
    let widest = runs.clone().map(|(_, run)| run.name().chars().count()).max().unwrap_or(0).min(28);
    for (index, run) in runs.skip(first).take(list.height.into()) {
        let (line, is_chosen) = (unpadded(row(list, index - first)), index == landing.cursor);
        let (mark, role, words) = standing(model, landing, index, run);
        canvas.fill(line, if is_chosen { Role::Selected } else { Role::Text });
        canvas.target(line, Target::Item(index));
        let text = vec![
            canvas.span(if is_chosen { "▌" } else { " " }, Role::Accent),
            canvas.span(format!("{mark} "), role),
            canvas.span(format!("{:widest$}  ", run.name()), if role == Role::Muted { role } else { Role::Strong }),
            canvas.span(one_line(&words, 200), Role::Muted),
        ];
        canvas.line(split_right(line, 1).0, text);
        if is_chosen {
            canvas.divider(unpadded(rule), run.name());
            let about = if matches!(landing.stage, Stage::Over(_)) {
                String::new()
            } else {
                one_line(&run.assignment.task, 150)
            };
            canvas.scrolled(
                detail,
                canvas.wrapped(&format!("{words}\n{about}"), Role::Text, detail.width),
                &Scroll::default(),
            );
        }
    }
    if !matches!(landing.stage, Stage::Choosing) {
        return Hints::new(&[(Down, "next"), (Back, "close")]);
    }
    let toggle = if landing.candidates[landing.cursor].is_left_out { "take in" } else { "leave out" };
    let hints = [
        (Submit, "land"),
        (Commit, if landing.commits { "no commits" } else { "commit too" }),
        (LeaveOut, toggle),
        (LandEarlier, "earlier"),
        (LandLater, "later"),
        (Back, "cancel"),
    ];
    guarded_hints(canvas, guard, &hints)
}
