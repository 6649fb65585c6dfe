//! What can be made of a run besides accepting it: a preview, a pull request, a workflow or a file.

use super::confirming::unmet_goal;
use super::effect::{Content, Effect, Purpose, await_dialog, steer};
use super::{forms, playback};
use crate::protocol::{Command, GithubCommand, Order};
use crate::run::{Outgoing, PullRequestWishes, Run, RunId};
use crate::skills::why_no_workflow;
use crate::tui::intent::Intent;
use crate::tui::model::{Model, Tab};
use crate::tui::overlay::{Alternative, Confirm, Overlay};
use crate::tui::viewer::Viewed;

/// Nothing if the intent is not one of these.
pub fn act(model: &mut Model, run: &Run, intent: Intent) -> Option<Vec<Effect>> {
    let name = run.name();
    match (intent, &run.assignment.host, &run.preview) {
        (Intent::Preview, _, address) => return Some(vec![steer(run.id, Order::Preview { on: address.is_none() })]),
        (Intent::OpenPreview, _, None) => {
            model.tell(format!("{name} serves no preview. Press {} to start one.", model.key_of(Intent::Preview)))
        }
        (Intent::OpenPreview, Some(host), Some(address)) => {
            model.warn(format!("The preview is at {address} on {host}. Forward that port to open it here."))
        }
        (Intent::OpenPreview, None, Some(address)) => {
            return Some(vec![Effect::View(Viewed::Address(address.clone()))]);
        }
        (Intent::ViewFile, Some(host), _) => {
            model.warn(format!("The workspace of {name} is on {host}. Accept the changes, and open the file here."))
        }
        (Intent::ViewFile, ..) => return Some(view_file(model, run).into_iter().collect()),
        (Intent::PullRequest, ..) => {
            let preview = publish(run, None);
            return Some(await_dialog(model, "Pull request", preview, Content::PullRequest(run.id)));
        }
        (Intent::Workflow, ..) => match why_no_workflow(run) {
            Some(problem) => model.warn(problem),
            None => {
                return Some(await_dialog(
                    model,
                    "Workflow",
                    Command::Workflow { run: run.id },
                    Content::Workflow(run.id),
                ));
            }
        },
        (Intent::Export, ..) => forms::open_export(model, run),
        (Intent::Play | Intent::Faster | Intent::Slower, ..) => playback::act(model, run, intent),
        _ => return None,
    }
    Some(Vec::new())
}

fn view_file(model: &mut Model, run: &Run) -> Option<Effect> {
    let workspace = run.assignment.workspace.clone();
    let files: Vec<_> = match model.tab {
        Tab::Changes => model.changes.row().iter().map(|(_, file)| file.change.path.as_path().to_owned()).collect(),
        Tab::Feed => model.shown_step().iter().flat_map(|entry| &entry.step.files).map(Into::into).collect(),
        Tab::Goal | Tab::Conversation => Vec::new(),
    };
    let Some(path) = files.iter().find(|path| crate::tui::viewer::is_only_shown(path)).or(files.first()).cloned()
    else {
        model.tell("No file is selected. Choose a step that names one, or a file among the changes.");
        return None;
    };
    Some(Effect::View(Viewed::File { workspace, path }))
}

/// Without a preview that the user has seen, nothing is sent.
fn publish(run: &Run, seen: Option<&Outgoing>) -> Command {
    let previewed = seen.map(|outgoing| outgoing.files);
    let wishes = PullRequestWishes { despite_goal: !run.is_goal_met(), previewed, ..PullRequestWishes::default() };
    Command::Github(GithubCommand::Publish { run: run.id, wishes, dry_run: seen.is_none() })
}

pub fn offer_pull_request(model: &mut Model, run: RunId, outgoing: &Outgoing) {
    let Some(run) = model.runs.get(&run) else { return };
    let title = match &outgoing.pull_request {
        Some(open) if outgoing.commits.is_empty() => return model.tell(format!("{} is up to date.", open.url)),
        Some(open) => format!("Push {} to pull request #{}?", run.name(), open.thread.number),
        None => format!("Open a pull request for {}?", run.name()),
    };
    let description = outgoing.body.lines().filter(|line| !line.starts_with("<!--")).map(|line| format!("  {line}"));
    let lines =
        unmet_goal(run).into_iter().chain(outgoing.lines()).chain(["Description:".to_owned()]).chain(description);
    let confirm = Confirm::new(title, lines.collect(), Some(publish(run, Some(outgoing))), model.now);
    model.overlays.push(Overlay::Confirm(Confirm { labels: ("push", "cancel"), ..confirm }));
}

pub fn offer_workflow(model: &mut Model, run: RunId, draft: String) {
    let text = model.workflow_drafts.get(&run).cloned().unwrap_or(draft);
    let lines = vec!["Once approved, this is given to later tasks that match it.\n".to_owned(), text.clone()];
    let confirm =
        Confirm::new("Keep this workflow?".to_owned(), lines, Some(Command::ApproveWorkflow { run, text }), model.now);
    let alternatives = vec![Alternative { intent: Intent::EditText, label: "edit", command: None }];
    model.overlays.push(Overlay::Confirm(Confirm { labels: ("approve", "not now"), alternatives, ..confirm }));
}

pub fn approve_workflow(run: RunId, text: String) -> Effect {
    Effect::Send(Command::ApproveWorkflow { run, text: text.clone() }, Purpose::Workflow(run, text))
}
