//! What the user must know, at an accept, of what the agent has done in git.

use crate::problem::Result;
use crate::run::Run;
use crate::supervisor::files::Files;
use crate::text::{count, name_some};
use crate::workspace::{Workspace, dropped_commits, pulled_by_agent, side_commit_names, untracked_by_agent};

pub(super) async fn warn_of_git_use(run: &Run, files: &mut Files) -> Vec<String> {
    let Some(now) = run.head.filter(|_| files.exist()) else { return Vec::new() };
    let top = run.assignment.workspace.display().to_string();
    let find = move |workspace: &mut Workspace| {
        let dropped = dropped_commits(workspace, now).map(|commits| {
            let named = count(commits, "commit");
            (commits > 0).then(|| {
                format!("The agent had dropped or rewritten {named} of yours, so this may undo your work there.")
            })
        });
        let pulled = pulled_by_agent(workspace, now).map(|commits| {
            let named = count(commits, "commit");
            (commits > 0).then(|| {
                format!(
                    "The agent had pulled {named} that your branch lacks, so work by others is among the run's \
                     changes. To keep it apart, pull it yourself before you commit, or rebase afterwards."
                )
            })
        });
        let untracked = untracked_by_agent(workspace, now).map(|paths| {
            let named = name_some(&paths, 5);
            (!paths.is_empty()).then(|| {
                format!(
                    "Not taken: the agent stopped tracking {named} in git. To do so too, use `git rm --cached` and \
                     commit that."
                )
            })
        });
        let side_commits = match side_commit_names(workspace, now) {
            Ok(names) => {
                (!names.is_empty()).then(|| format!("Not taken: {}. They stay in {top}.", name_some(&names, 3)))
            }
            Err(problem) => Some(format!("{}.", problem.cause)),
        };
        Ok([
            or_unknown(dropped, "this undoes commits of yours"),
            or_unknown(pulled, "the agent pulled work by others"),
            or_unknown(untracked, "the agent stopped tracking files"),
            side_commits,
        ])
    };
    match files.read(find).await {
        Ok(warnings) => warnings.into_iter().flatten().collect(),
        Err(problem) => vec![format!("Foredeck cannot tell what the agent did in git: {}.", problem.cause)],
    }
}

fn or_unknown(warning: Result<Option<String>>, question: &str) -> Option<String> {
    warning.unwrap_or_else(|problem| Some(format!("Foredeck cannot tell whether {question}: {}.", problem.cause)))
}
