//! The warning on an approval whose command may publish more than the user has reviewed.

use super::parts::Parts;
use crate::shell::{self, Publication};
use crate::text::name_some;
use crate::workspace::published_from_base;

pub async fn warn_of_unseen(Parts { recorder, files, .. }: &mut Parts, command: Option<&str>) -> Option<String> {
    let (with_files, now) = (shell::parse(command?).publication()? == Publication::Files, recorder.run().head?);
    match files.read(move |workspace| published_from_base(workspace, now, with_files)).await {
        Ok(paths) if paths.is_empty() => None,
        Ok(paths) => Some(format!(
            "This may also publish what the run's diff does not show, such as your uncommitted work: {}.",
            name_some(&paths, 8)
        )),
        Err(problem) => {
            Some(format!("Foredeck cannot tell whether this publishes your uncommitted work: {}.", problem.cause))
        }
    }
}
