//! Warning that an agent has left the user's commits behind, which the run's diff shows only as a lot of changes.

use super::parts::Parts;
use crate::run::{Event, StepStatus};
use crate::text::count;
use crate::workspace::commits_left_behind;

const OPENING: &str = "The workspace's history lacks";

/// For the end of a turn. The caveat stands for as long as it is true.
pub async fn review(Parts { recorder, files, .. }: &mut Parts) {
    let Some(now) = recorder.run().head.filter(|_| files.exist()) else { return };
    let Ok(lacking) = files.read(move |workspace| commits_left_behind(workspace, now)).await else { return };
    let caveat = (lacking > 0).then(|| {
        format!("{OPENING} {} of yours, so accepting the run may undo your work there", count(lacking, "commit"))
    });
    let (earlier, others): (Vec<_>, Vec<_>) =
        recorder.run().caveats.iter().cloned().partition(|it| it.starts_with(OPENING));
    if earlier.first() != caveat.as_ref() {
        if let Some(caveat) = &caveat {
            recorder.report(StepStatus::Failed, caveat);
        }
        recorder.record(Event::Limited {
            confinement: recorder.run().confinement,
            caveats: others.into_iter().chain(caveat).collect(),
        });
    }
}
