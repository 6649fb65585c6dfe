//! A run in a few words, from what was observed. No model writes it.

use serde::Serialize;

use super::{Ending, Lag, Review, Run, Severity, State};
use crate::text::{count, first_words};

/// With the run's name and state, and the labels.
const MOST_WORDS: usize = 60;
const LONGEST_ASKED: usize = 12;
const LONGEST_NEED: usize = 16;
const SHORTEST_SAID: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Brief {
    pub asked: String,
    pub changed: String,
    pub proven: String,
    pub needs_you: Option<String>,
    pub said: Option<String>,
}

impl Brief {
    /// Without a review, it says nothing of places and findings.
    pub fn of(run: &Run, review: Option<&Review>, lag: Option<&Lag>) -> Self {
        let mut brief = Self {
            asked: first_words(&run.assignment.task, LONGEST_ASKED),
            changed: first_words(&changed(run, review), 10),
            proven: first_words(&proven(run, review, lag), 12),
            needs_you: need(run, review).map(|need| first_words(&need, LONGEST_NEED)),
            said: None,
        };
        let words = |brief: &Self| brief.text(run).split_whitespace().count();
        let wanted = run.closing.gist(SHORTEST_SAID).map_or(0, |gist| gist.split_whitespace().count() + 1);
        let excess = (words(&brief) + wanted).saturating_sub(MOST_WORDS);
        brief.asked = first_words(&run.assignment.task, LONGEST_ASKED.saturating_sub(excess).max(5));
        let said = run.closing.gist(MOST_WORDS.saturating_sub(words(&brief) + 1).min(2 * SHORTEST_SAID));
        brief.said = said.filter(|_| !run.last_words.is_some_and(|step| run.is_rolled_back(step)));
        brief
    }

    pub fn parts(&self) -> Vec<(&'static str, &str)> {
        let (needs_you, said) = (self.needs_you.as_ref(), self.said.as_ref());
        let parts = [Some(&self.asked), Some(&self.changed), Some(&self.proven), needs_you, said];
        let labelled = ["Asked", "Changed", "Proven", "Needs you", "Said"].into_iter().zip(parts);
        labelled.filter_map(|(label, text)| Some((label, text?.as_str()))).collect()
    }

    pub fn text(&self, run: &Run) -> String {
        let lines = self.parts().into_iter().map(|(label, text)| format!("\n  {:<11}{text}", format!("{label}:")));
        format!("{} ({}){}", run.name(), run.state(), lines.collect::<String>())
    }
}

fn changed(run: &Run, review: Option<&Review>) -> String {
    let size = run.unaccepted();
    let left_out = format!("{} left out", count(run.left_out.len(), "path"));
    // While the agent works, the review may be of earlier files than the size.
    match review
        .filter(|review| !review.files.is_empty() && (!run.phase.is_active() || review.files.len() == size.files))
    {
        _ if size.files == 0 && !run.left_out.is_empty() => format!("Nothing to accept, but {left_out}."),
        _ if size.files == 0 && !run.acceptances.is_empty() => "Nothing is left to accept.".to_owned(),
        _ if size.files == 0 => "Nothing.".to_owned(),
        Some(review) if size.files <= 2 => format!("{} ({size}).", review.places()),
        Some(review) => format!("{} ({size}) in {}.", count(size.files, "file"), review.places()),
        None => format!("{} ({size}).", count(size.files, "file")),
    }
}

fn proven(run: &Run, review: Option<&Review>, lag: Option<&Lag>) -> String {
    let progress = run.progress();
    let verdict = match (progress.verified, progress.gained) {
        _ if run.origin.is_some() => "Nothing: it was imported".to_owned(),
        (None, _) => "Nothing: it has no checks".to_owned(),
        _ if progress.stale => "Nothing yet on these files".to_owned(),
        (_, Some(0)) if run.is_goal_met() => "Only that nothing broke".to_owned(),
        _ => progress.verdict().unwrap_or_default(),
    };
    let verdict = match progress.verified.filter(|_| !progress.stale) {
        Some(_) if lag.is_some() => format!("{verdict}, on older files"),
        // An accepted run is no longer compared with the checkout.
        Some(_) if run.phase == State::Accepted => format!("{verdict}, in its workspace"),
        _ => verdict,
    };
    match review {
        Some(review) if progress.verified.is_some() && review.undermines_verdict() => {
            format!("{verdict}; findings put that in doubt.")
        }
        _ if progress.stale => format!("{verdict}."),
        Some(Review { proven: Some(proven), .. }) if let Some(label) = proven.label() => format!("{verdict}; {label}."),
        _ => format!("{verdict}."),
    }
}

fn need(run: &Run, review: Option<&Review>) -> Option<String> {
    let findings = review.filter(|review| !review.findings.is_empty()).map(|review| {
        let high = Some(review.with(Severity::High)).filter(|&high| high > 0).map(|high| format!(", {high} high"));
        format!(
            "{}{}; start at {}.",
            count(review.findings.len(), "finding"),
            high.unwrap_or_default(),
            review.findings[0].place()
        )
    });
    let gaps = review.filter(|review| !review.not_checked.is_empty());
    let findings = findings.or(gaps.map(|review| format!("{} not checked.", count(review.not_checked.len(), "thing"))));
    let own = match (run.state(), run.ending) {
        (State::Waiting, _) => return Some(run.now().to_owned()),
        _ if run.problem.is_some() => return Some(run.now().to_owned()),
        _ if run.has_given_up() => Some("It gave up."),
        (_, Some(Ending::Question)) => Some("It asks a question."),
        _ if run.open_conflict().is_some() => return run.open_conflict().map(|conflict| format!("{conflict}.")),
        (State::Paused, _) => Some("It is paused."),
        (State::Ready, _) if findings.is_none() && run.unaccepted().files > 0 => Some("Review and accept."),
        _ => None,
    };
    let parts: Vec<_> = own.map(str::to_owned).into_iter().chain(findings).collect();
    (!parts.is_empty()).then(|| parts.join(" "))
}

#[cfg(test)]
mod tests {
    use super::super::{ChangeSize, Head, ListedFile, ObjectId};
    use super::*;
    use crate::problem::Problem;

    #[test]
    fn no_run_takes_more_than_sixty_words() {
        let (words, id) = ("many words here ".repeat(100), ObjectId([0; 32]));
        let unaccepted = ChangeSize { files: 3, added: 1, removed: 1 };
        let mut run = Run { head: Some(Head { checkpoint: id, files: id, base: id, unaccepted }), ..Run::default() };
        (run.assignment.task, run.assignment.name) = (words.clone(), "a".to_owned());
        run.problem = Some(Problem::new(words.clone(), ""));
        run.closing.push(&format!("First {words}. Last {words}."));
        let files = (0..3).map(|number| ListedFile { path: format!("{words}{number}/a"), fold: None }).collect();
        let brief = Brief::of(&run, Some(&Review { files, ..Review::default() }), None);
        assert_eq!(brief.parts().len(), 5);
        assert!((50..=60).contains(&brief.text(&run).split_whitespace().count()), "{}", brief.text(&run));
    }
}
