//! The warning on an approval whose command may publish more than the user has reviewed.

use super::parts::Parts;
use crate::shell::{self, Publication};
use crate::text::{count, name_some};
use crate::workspace::{Workspace, published_from_base, unpushed_commits};

pub async fn warn_of_unseen(Parts { recorder, files, .. }: &mut Parts, command: Option<&str>) -> Option<String> {
    let (script, now) = (shell::parse(command?), recorder.run().head?);
    let (with_files, is_push) = (script.publication()? == Publication::Files, script.runs_git("push"));
    let find = move |workspace: &mut Workspace| {
        let commits = if is_push { unpushed_commits(workspace, now)? } else { 0 };
        Ok((commits, published_from_base(workspace, now, with_files)?))
    };
    let (commits, paths) = match files.read(find).await {
        Ok(found) => found,
        Err(problem) => {
            return Some(format!("Foredeck cannot tell whether this publishes work of yours: {}.", problem.cause));
        }
    };
    let commits = (commits > 0).then(|| format!("{} of yours that you have not pushed", count(commits, "commit")));
    let work = (!paths.is_empty()).then(|| format!("your uncommitted work: {}", name_some(&paths, 8)));
    let unseen: Vec<_> = commits.into_iter().chain(work).collect();
    (!unseen.is_empty())
        .then(|| format!("This may also publish what the run's diff does not show, such as {}.", unseen.join(", and ")))
}
