//! What every format of an export is written from.

use serde_json::json;

use crate::run::{
    FeedEntry, Interventions, Permission, Review, Run, Speaker, Step, StepKind, StepNumber, StepStatus, Timestamp,
};
use crate::text::{capitalized, count, duration, name_some};

/// All that a document is made from.
pub struct Report {
    pub(super) run: Run,
    /// Each step with its patch.
    pub steps: Vec<(FeedEntry, String)>,
    /// Of the whole run.
    pub patch: String,
    pub review: Option<Review>,
    /// What could not be had.
    pub warnings: Vec<String>,
    /// What was checked, its state, and the reason for that.
    pub(super) verdicts: Vec<[String; 3]>,
    pub(super) now: Timestamp,
}

impl Report {
    pub fn new(run: Run, now: Timestamp) -> Self {
        let verdict = |row: crate::run::GoalRow<'_>| {
            let stale = if row.stale { " (stale)" } else { "" };
            [row.text.to_owned(), format!("{}{stale}", row.word()), row.reason.unwrap_or_default()]
        };
        let verdicts = run.goal_rows().into_iter().map(verdict).collect();
        Self { run, steps: Vec::new(), patch: String::new(), review: None, warnings: Vec::new(), verdicts, now }
    }

    /// One line of SWE-bench's predictions.
    pub(super) fn prediction(&mut self, masked: Option<usize>) -> String {
        if masked > Some(0) {
            self.warnings
                .push("masking changed the patch, which may no longer apply; --no-mask keeps it whole".to_owned());
        }
        let run = &self.run;
        let instance = run.origin.as_ref().and_then(|origin| origin.instance.as_deref()).unwrap_or(run.name());
        let model = run.conversation.model.as_ref().unwrap_or(&run.assignment.agent);
        format!("{}\n", json!({"instance_id": instance, "model_name_or_path": model, "model_patch": self.patch}))
    }

    /// The figures at the top of a page.
    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let run = &self.run;
        let origin = run.origin.as_ref();
        let size = crate::trajectory::patch::size_of(&self.patch);
        let started =
            self.steps.first().map(|(entry, _)| entry.step.at).filter(|_| origin.is_some()).unwrap_or(run.created);
        let facts = [
            ("Agent", Some(run.assignment.agent.clone())),
            ("Model", run.conversation.model.clone()),
            ("Verified", Some(run.progress().verdict().unwrap_or_else(|| "nothing".to_owned()))),
            ("Findings", self.review.as_ref().map(Review::headline)),
            ("Its own outcome", origin.and_then(|origin| origin.outcome.clone())),
            ("Changes", Some(format!("{}, {size}", count(size.files, "file")))),
            ("Tool calls", Some(run.calls.to_string())),
            ("Interventions", Some(Interventions::of(self.steps.iter().map(|(entry, _)| &entry.step)).label())),
            ("Cost", Some(run.usage.cost.map_or("not reported".to_owned(), |cost| format!("${cost:.2}")))),
            ("Tokens", run.usage.tokens.map(|tokens| tokens.to_string())),
            ("Time at work", Some(run.worked_by(self.now)).filter(|worked| *worked > 0).map(duration)),
            ("Started", time(started).map(|time| time.strftime("%Y-%m-%d %H:%M UTC").to_string())),
            ("Approval mode", origin.is_none().then(|| run.assignment.approve.name().to_owned())),
            ("Imported from", origin.and_then(|origin| Some(origin.file.file_name()?.to_string_lossy().into_owned()))),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// Each finding's severity, place and sentence; then what was not checked, and the evidence.
    pub(super) fn review_rows(&self) -> Vec<[String; 3]> {
        let Some(review) = &self.review else { return Vec::new() };
        let row = |kind: &str, place: String, words: String| [kind.to_owned(), place, words];
        let findings = review.findings.iter().map(|it| row(it.severity.name(), it.place(), it.sentence()));
        let dismissed = review.dismissed.iter().map(|it| row("dismissed", it.place(), it.sentence()));
        let gaps = review
            .not_checked
            .iter()
            .map(|it| row("not checked", it.path.clone().unwrap_or_default(), capitalized(&it.reason)));
        let evidence = review.evidence.iter().map(|sentence| row("evidence", String::new(), sentence.clone()));
        findings.chain(dismissed).chain(gaps).chain(evidence).collect()
    }

    /// Who decided a step, and other short facts about it.
    pub(super) fn remarks(&self, step: &Step) -> Vec<String> {
        let files = (step.kind != StepKind::Edit && step.change.is_some() && !step.files.is_empty())
            .then(|| name_some(&step.files, 3));
        let remarks = [
            decision(step),
            files,
            step.is_background.then(|| "in the background".to_owned()),
            step.change.map(|change| change.size.to_string()),
            step.milliseconds.filter(|milliseconds| *milliseconds >= 1000).map(duration),
            self.run.rollback_remark(step),
        ];
        remarks.into_iter().flatten().collect()
    }

    /// The step that started the subagent whose step this is. It always comes earlier.
    pub(super) fn parent_of(&self, step: &Step) -> Option<StepNumber> {
        let is_here =
            |parent: &StepNumber| self.steps.binary_search_by_key(parent, |(entry, _)| entry.step.number).is_ok();
        step.parent.filter(|parent| *parent < step.number && is_here(parent))
    }

    /// The lines at the foot of a page.
    pub(super) fn notes(&self, masked: Option<usize>) -> Vec<String> {
        let masking = masked
            .map_or("Secrets were not masked.".to_owned(), |masked| format!("{} masked.", count(masked, "secret")));
        let imported =
            self.run.origin.as_ref().map(|_| "This run was imported: Foredeck verified nothing in it.".to_owned());
        let warnings = self.warnings.iter().map(|warning| format!("{}.", capitalized(warning)));
        let maker = format!("Exported by Foredeck {}.", env!("CARGO_PKG_VERSION"));
        imported.into_iter().chain(warnings).chain([masking, maker]).collect()
    }
}

/// Who let an action go ahead or stopped it, or answered a question.
pub(super) fn decision(step: &Step) -> Option<String> {
    let is_denied = step.status == StepStatus::Denied;
    Some(match &step.permission {
        Some(Permission::User) => format!("{} by the user", if is_denied { "denied" } else { "approved" }),
        Some(Permission::Policy { rule }) => {
            format!("{} by policy: {rule}", if is_denied { "denied" } else { "allowed" })
        }
        Some(Permission::Pending) => "awaits approval".to_owned(),
        Some(Permission::Unasked) => "ran unasked".to_owned(),
        Some(Permission::Own) => "done by the user".to_owned(),
        None if step.kind != StepKind::Question => return None,
        None if is_denied => "declined by the user".to_owned(),
        None => (step.status == StepStatus::Ok).then(|| "answered by the user".to_owned())?,
    })
}

/// For the list of decisions. The steps that have nobody here say it in their own words.
pub(super) fn decider(step: &Step) -> String {
    let is_users = step.speaker == Some(Speaker::User) || step.kind == StepKind::Rollback;
    decision(step).or(is_users.then(|| "the user".to_owned())).unwrap_or_default()
}

/// Whether a step belongs in the list of decisions: it was ruled on, or the user or Foredeck stepped in.
pub(super) fn is_decision(step: &Step) -> bool {
    let is_look =
        matches!(step.kind, StepKind::Read | StepKind::Search) && step.permission == Some(Permission::Unasked);
    (decision(step).is_some() && !is_look)
        || step.speaker == Some(Speaker::User)
        || matches!(step.kind, StepKind::Decision | StepKind::Rollback | StepKind::Question)
}

/// Nothing where the time is not known.
pub(super) fn time(at: Timestamp) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_millisecond(i64::try_from(at).ok().filter(|at| *at > 0)?).ok()
}
