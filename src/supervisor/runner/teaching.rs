//! Adds each skill that the user's words or the agent's paths call for to the conversation, once.

use std::path::Path;

use super::Runner;
use crate::acp::Quirk;
use crate::run::{Event, Step, StepKind, StepStatus};
use crate::skills::{AGENTS_FILE, Library, Skill};
use crate::text::one_line;

impl Runner {
    fn load_skills(&mut self) {
        let home = self.environment.as_ref().and_then(|environment| environment.get("HOME")).map(Path::new);
        let library =
            Library::load(&self.hub.folders, &self.run().assignment.project, home, &self.settings.disabled_skills);
        self.skills = library.skills;
        if self.link.as_ref().is_some_and(|link| link.profile.has(Quirk::ReadsAgentsFile)) {
            self.skills.retain(|skill| skill.name != AGENTS_FILE);
        }
        if !self.run().conversation.briefed && self.run().calls == 0 {
            for warning in library.warnings {
                self.add_step(Step::new(
                    StepKind::Other,
                    StepStatus::Failed,
                    one_line(&format!("Skipped a skill: {}", warning.cause), 200),
                ));
            }
        }
    }

    fn teach(&mut self, is_called: impl Fn(&Skill) -> Option<String>) -> Vec<String> {
        let unknown = self.skills.iter().filter(|skill| !self.run().skills.contains(&skill.name));
        let called: Vec<_> = unknown.filter_map(|skill| Some((is_called(skill)?, skill.clone()))).collect();
        for (reason, skill) in &called {
            let summary = one_line(&format!("Added the skill {}, because {reason}", skill.name), 200);
            let step = self.add_step(Step::new(StepKind::Other, StepStatus::Ok, summary));
            self.recorder.add_text(step, &format!("{}\n\n{}", skill.source, skill.body));
            self.recorder.record(Event::Taught(skill.name.clone()));
        }
        called.iter().map(|(_, skill)| skill.for_prompt()).collect()
    }

    /// What goes with a message that holds these words of the user's. A new conversation also gets what the last one had.
    pub(super) fn skills_for(&mut self, words: &str, is_new_conversation: bool) -> Vec<String> {
        self.load_skills();
        let known = self.skills.iter().filter(|skill| is_new_conversation && self.run().skills.contains(&skill.name));
        let known: Vec<_> = known.map(Skill::for_prompt).collect();
        [known, self.teach(|skill| skill.called_by_text(words))].concat()
    }

    /// Waits until the step is over, so that a skill never comes between an action and its approval.
    pub(super) fn teach_for_paths(&mut self) {
        let paths = std::mem::take(&mut self.touched);
        if self.is_in_turn() && !paths.is_empty() {
            for text in self.teach(|skill| paths.iter().find_map(|path| skill.called_by_path(path))) {
                self.queue(text, None);
            }
        }
    }
}
