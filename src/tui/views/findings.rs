//! What a review says, wherever it is shown: a finding, a run's findings in short, and the brief.

use super::canvas::{Canvas, Text};
use crate::run::{Brief, Review, Run, Severity};
use crate::tui::appearance::Role;

const MOST_IN_DIGEST: usize = 5;
const LABEL_COLUMNS: usize = 10;

pub fn sign(severity: Severity) -> (char, Role) {
    match severity {
        Severity::High => ('▲', Role::Failure),
        Severity::Medium => ('●', Role::Attention),
        Severity::Low => ('·', Role::Muted),
    }
}

/// In a list it names its place. The file's name is enough if no other has it, and leaves the sentence room.
pub fn row(canvas: &Canvas<'_>, review: &Review, index: usize, is_listed: bool) -> Text {
    let (finding, name) = (&review.findings[index], |path| str::rsplit(path, '/').next().unwrap_or_default());
    let ((mark, role), place) = (sign(finding.severity), finding.place());
    let has_namesake =
        || review.files.iter().any(|it| it.path != finding.path && name(&it.path) == name(&finding.path));
    let place = is_listed.then(|| if has_namesake() { &place } else { name(&place) });
    let place = place.map(|place| canvas.span(format!("{place} "), Role::Strong));
    let lead = canvas.span(format!("{mark} {:<7}", finding.severity.name()), role);
    [lead].into_iter().chain(place).chain([canvas.span(finding.sentence(), Role::Text)]).collect()
}

/// For a dialog that accepts the run.
pub fn digest(canvas: &Canvas<'_>, run: &Run, columns: u16) -> Vec<Text> {
    let lines = match canvas.model.review(run) {
        Some(review) => review.digest(MOST_IN_DIGEST),
        None if !run.has_work() => return Vec::new(),
        None if canvas.model.reviews.get(&run.id).is_none_or(|known| known.is_awaited) => {
            vec!["Looking for findings…".to_owned()]
        }
        None => vec!["Not checked: its changes could not be read.".to_owned()],
    };
    let role = |line: &String| if line.starts_with("high ") { Role::Failure } else { Role::Text };
    std::iter::once(Text::new())
        .chain(lines.iter().flat_map(|line| canvas.wrapped(line, role(line), columns)))
        .collect()
}

/// `with_words` adds what the agent said.
pub fn brief(canvas: &Canvas<'_>, run: &Run, columns: u16, with_words: bool) -> Vec<Text> {
    let mut brief = Brief::of(run, canvas.model.review(run), canvas.model.survey.lag(run.id));
    brief.said.take_if(|_| !with_words);
    let part = |(label, text): (&str, &str)| {
        let role = if Some(text) == brief.needs_you.as_deref() { Role::Attention } else { Role::Text };
        canvas.labelled(canvas.span(format!("{label:<LABEL_COLUMNS$}"), Role::Muted), text, role, columns)
    };
    brief.parts().into_iter().flat_map(part).collect()
}
