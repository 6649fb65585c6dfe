//! Adds each skill that the user's words or the agent's paths call for to the conversation, once.

use crate::run::{Event, StepStatus};
use crate::skills::{AGENTS_FILE, Library, Skill};
use crate::supervisor::recorder::Recorder;
use crate::text::one_line;

#[derive(Default)]
pub struct Skills(Vec<Skill>);

impl Skills {
    pub fn load(recorder: &mut Recorder, Library { mut skills, warnings }: Library, reads_agents_file: bool) -> Self {
        skills.retain(|skill| !reads_agents_file || skill.name != AGENTS_FILE);
        if !recorder.run().conversation.briefed && recorder.run().calls == 0 {
            for warning in warnings {
                recorder.report(StepStatus::Failed, one_line(&format!("Skipped a skill: {}", warning.cause), 200));
            }
        }
        Self(skills)
    }

    /// What goes with a message that holds these words of the user's. A new conversation also gets what the last one had.
    pub fn for_words(&self, recorder: &mut Recorder, words: &str, is_new_conversation: bool) -> Vec<String> {
        let known = self.0.iter().filter(|skill| is_new_conversation && recorder.run().skills.contains(&skill.name));
        let known: Vec<_> = known.map(Skill::for_prompt).collect();
        [known, self.add(recorder, |skill| skill.called_by_text(words))].concat()
    }

    pub fn queue_for_paths(&self, recorder: &mut Recorder, paths: &[String]) {
        for text in self.add(recorder, |skill| paths.iter().find_map(|path| skill.called_by_path(path))) {
            recorder.queue(text);
        }
    }

    fn add(&self, recorder: &mut Recorder, is_called: impl Fn(&Skill) -> Option<String>) -> Vec<String> {
        let unknown = self.0.iter().filter(|skill| !recorder.run().skills.contains(&skill.name));
        let called: Vec<_> = unknown.filter_map(|skill| Some((is_called(skill)?, skill))).collect();
        for (reason, skill) in &called {
            let step = recorder
                .report(StepStatus::Ok, one_line(&format!("Added the skill {}, because {reason}", skill.name), 200));
            recorder.add_text(step, &format!("{}\n\n{}", skill.source, skill.body));
            recorder.record(Event::Taught(skill.name.clone()));
        }
        called.iter().map(|(_, skill)| skill.for_prompt()).collect()
    }
}
