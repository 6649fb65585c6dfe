//! A run's conversation as a file of its agent's: adopting one, and cutting one short after a rollback.

use std::path::PathBuf;

use super::parts::Parts;
use crate::acp::{ConversationLog, Dialect, LogCopy};
use crate::goal::guidance;
use crate::problem::{Problem, Result};
use crate::process::blocking;
use crate::run::{Author, Event, Rewind, Step, StepKind, StepStatus};
use crate::supervisor::prompts;

pub fn no_home() -> Problem {
    Problem::new("HOME is not set, so the agent's conversations cannot be found", "Set it, then try again.")
}

pub async fn adopt(Parts { recorder, surroundings, .. }: &mut Parts, copy: LogCopy) -> Result<()> {
    let (profile, end) = (surroundings.profile(recorder.run())?, copy.end());
    let home =
        copy.dialect().home(&profile.with_own_variables(surroundings.require_environment()?)).ok_or_else(no_home)?;
    let folder = recorder.run().assignment.working_path();
    let session = blocking(move || copy.save(&home, &folder)).await?;
    recorder.change_conversation(|it| (it.session, it.briefed, it.can_rewind) = (Some(session), true, true));
    let adopted =
        Step::new(StepKind::Decision, StepStatus::Ok, "You adopted the conversation, on a copy of its folder");
    recorder.add_step(Author::User, Step { call: Some(end), ..adopted });
    let notes = [prompts::adoption(recorder.run()), guidance::terms(recorder.run(), surroundings.mode())];
    recorder.queue_for_later(notes.join("\n\n").trim_end().to_owned());
    Ok(())
}

/// Before the agent starts. `home` is where its files really lie. Gives the session that it can pick up.
pub async fn settle(Parts { recorder, .. }: &mut Parts, dialect: Dialect, home: PathBuf) -> Result<Option<String>> {
    let (conversation, folder) = (recorder.run().conversation.clone(), recorder.run().assignment.working_path());
    let Some(rewind) = conversation.rewind else {
        return Ok(conversation.session.filter(|_| conversation.briefed));
    };
    let Rewind { after, said } = rewind;
    let sessions: Vec<_> = conversation.earlier_sessions.into_iter().chain(conversation.session).collect();
    let rewound = blocking(move || {
        // A rollback can be undone, so the call may be only in a session that was left.
        let mut logs = sessions.iter().rev().filter_map(|id| ConversationLog::find_own(dialect, &home, id));
        let cut = logs.find_map(|log| log.read().ok()?.cut(after.as_deref()));
        cut.map(|copy| copy.save(&home, &folder)).transpose()
    })
    .await?;
    if rewound.is_none() {
        recorder.report(
            StepStatus::Failed,
            "That step is not in the agent's log, so it gets a new conversation with a digest",
        );
    } else {
        recorder.record(Event::Requeued(said));
    }
    let spent = recorder.run().usage.cost.unwrap_or(0.0);
    recorder.change_conversation(|conversation| {
        conversation.move_to(rewound.clone());
        (conversation.rewind, conversation.briefed, conversation.earlier_cost) = (None, rewound.is_some(), spent);
    });
    Ok(rewound)
}
