//! Asking once for each project and cluster whether pods get the ignored files that a workspace here gets.

use std::sync::Arc;

use crate::config::{Limits, ProjectSettings};
use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::run::{Author, Choice, Decision, Event, Question, Request, Run, StepStatus};
use crate::supervisor::files::Files;
use crate::supervisor::hub::{Hub, Signal};
use crate::supervisor::recorder::Recorder;
use crate::supervisor::task::{close_question, open_question};
use crate::text::name_some;

const SEND: &str = "Send them";
const KEEP: &str = "Keep them here";

fn host(run: &Run) -> &str {
    run.assignment.host.as_deref().unwrap_or_default()
}

/// The patterns of the files to send, if the user has agreed.
pub fn agreed(hub: &Hub, run: &Run) -> Result<Option<Vec<String>>> {
    let settings = ProjectSettings::load(&hub.folders, &run.assignment.project)?;
    Ok((settings.sends_copies.get(host(run)) == Some(&true)).then_some(settings.copy))
}

/// Says whether the run has to wait for the answer. No agent runs at home, so any question there is this one.
pub async fn ask_if_due(recorder: &mut Recorder, environment: &Environment) -> Result<bool> {
    let (hub, run) = (Arc::clone(recorder.hub()), recorder.run().clone());
    let settings = ProjectSettings::load(&hub.folders, &run.assignment.project)?;
    match (settings.sends_copies.get(host(&run)), run.requests.first()) {
        (Some(&are_sent), Some(request)) => close(recorder, request, None, are_sent),
        (Some(_), None) | (None, Some(_)) => {}
        (None, None) => {
            let mut files = Files::open(&hub, &run, Limits::default());
            files.use_git_of(environment);
            let paths = files.read(move |workspace| workspace.ignored_to_copy(&settings.copy)).await?;
            if !paths.is_empty() {
                ask(recorder, &name_some(&paths.iter().map(|path| path.display()).collect::<Vec<_>>(), 8));
            }
        }
    }
    Ok(!recorder.run().requests.is_empty())
}

fn ask(recorder: &mut Recorder, names: &str) {
    let question = format!("Should this project's pods on {} get these ignored files: {names}?", host(recorder.run()));
    let choices = [(SEND, "Whoever can enter the pod can read them."), (KEEP, "The run goes without them.")];
    let options =
        choices.map(|(label, description)| Choice { label: label.to_owned(), description: description.to_owned() });
    open_question(recorder, Author::Foredeck, Question { question, options: options.into(), ..Question::default() });
}

fn close(recorder: &mut Recorder, request: &Request, decision: Option<Decision>, are_sent: bool) {
    recorder.record(Event::Closed { request: request.id, decision });
    close_question(recorder, request, StepStatus::Ok, if are_sent { SEND } else { KEEP });
}

pub async fn decide(recorder: &mut Recorder, request: &Request, decision: Decision) -> Result<()> {
    let are_sent = match &decision {
        Decision::Answer { text } => match text.trim().to_lowercase().as_str() {
            "1" | "y" | "yes" | "send" | "send them" => true,
            "2" | "n" | "no" | "keep" | "keep them here" => false,
            _ => {
                return Err(Problem::usage(
                    format!("`{text}` is not one of the choices"),
                    format!("Answer `{SEND}` or `{KEEP}`."),
                ));
            }
        },
        decision => *decision == Decision::Approve,
    };
    let (hub, run) = (Arc::clone(recorder.hub()), recorder.run().clone());
    ProjectSettings::choose_copies(&hub.folders, &run.assignment.project, host(&run), are_sent)?;
    close(recorder, request, Some(decision), are_sent);
    let (runs, _) = hub.journal.runs(Some(&run.assignment.project)).await?;
    let asking =
        runs.iter().filter(|other| host(other) == host(&run) && !other.is_away() && !other.requests.is_empty());
    asking.for_each(|other| hub.signal(Signal::Wake(other.id)));
    Ok(())
}
