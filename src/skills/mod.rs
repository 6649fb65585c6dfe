//! Skills: Markdown that joins an agent's prompt when a word or a path calls for it.

mod front_matter;
mod library;
mod workflow;

use globset::GlobSet;

pub use library::{AGENTS_FILE, Library};
pub use workflow::{draft_workflow, refinement_request, why_no_workflow, with_refined_steps};

use crate::problem::{Problem, Result};
use crate::run::globs;

#[derive(Clone)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// Its file, or that it ships with Foredeck.
    pub source: String,
    pub body: String,
    trigger: Trigger,
}

#[derive(Clone)]
enum Trigger {
    Always,
    Words { words: Vec<String>, least: usize },
    Paths { patterns: Vec<String>, set: GlobSet },
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// As whole words, so that `git` is not found in "digital". Both are in lower case.
fn mentions(text: &str, phrase: &str) -> bool {
    let stands_alone = |(start, _): (usize, &str)| {
        !text[..start].ends_with(is_word_character) && !text[start + phrase.len()..].starts_with(is_word_character)
    };
    !phrase.is_empty() && text.match_indices(phrase).any(stands_alone)
}

impl Skill {
    /// `is_on_request` is for a folder's `SKILL.md`, which without a trigger waits for its `/name`.
    pub fn parse(name: &str, source: &str, text: &str, is_on_request: bool) -> Result<Self> {
        let text = text.replace("\r\n", "\n");
        let (front, body) = front_matter::read(&text).map_err(|why| {
            let cause = format!("the front matter of {source} is wrong: {why}");
            Problem::new(cause, "Correct the YAML between its `---` lines; until then the skill is skipped.")
        })?;
        let name = front.name.unwrap_or_else(|| name.to_owned());
        let mut words: Vec<_> =
            front.triggers.iter().flat_map(|it| it.split(',')).map(|it| it.trim().to_lowercase()).collect();
        if words.is_empty() && (is_on_request || front.inputs.is_some()) {
            words.push(format!("/{}", name.to_lowercase()));
        }
        let trigger = if !front.paths.is_empty() {
            let set = globs(&front.paths).map_err(|problem| problem.during(source))?;
            Trigger::Paths { patterns: front.paths, set }
        } else if words.is_empty() {
            Trigger::Always
        } else {
            Trigger::Words { least: front.min_triggers.unwrap_or(1).clamp(1, words.len()), words }
        };
        let (description, body) = (front.description.unwrap_or_default(), body.trim().to_owned());
        Ok(Self { name, description, source: source.to_owned(), body, trigger })
    }

    /// Why these words of the user's call for it, if they do.
    pub fn called_by_text(&self, text: &str) -> Option<String> {
        match &self.trigger {
            Trigger::Always => Some("it always applies".to_owned()),
            Trigger::Words { words, least } => {
                let text = text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
                let found: Vec<_> =
                    words.iter().filter(|it| mentions(&text, it)).map(|it| format!("\"{it}\"")).collect();
                (found.len() >= *least).then(|| format!("you wrote {}", crate::text::name_some(&found, 3)))
            }
            Trigger::Paths { .. } => {
                let words = text
                    .split_whitespace()
                    .map(|word| word.trim_end_matches('.').trim_matches(|it: char| "`'\"@(),:;".contains(it)));
                words.filter(|word| word.contains(['/', '.'])).find_map(|word| self.called_by_path(word))
            }
        }
    }

    pub fn called_by_path(&self, path: &str) -> Option<String> {
        matches!(&self.trigger, Trigger::Paths { set, .. } if set.is_match(path)).then(|| format!("it covers {path}"))
    }

    /// When it applies, for a listing.
    pub fn occasion(&self) -> String {
        match &self.trigger {
            Trigger::Always => "always".to_owned(),
            Trigger::Words { words, least: 1 } => words.join(", "),
            Trigger::Words { words, least } => format!("{least} of {}", words.join(", ")),
            Trigger::Paths { patterns, .. } => patterns.join(", "),
        }
    }

    pub fn for_prompt(&self) -> String {
        format!("Guidance from `{}`:\n{}", self.name, crate::text::cut_middle(&self.body, 32_000))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skill(text: &str) -> Skill {
        Skill::parse("deploy", "deploy.md", text, false).unwrap()
    }

    #[test]
    fn triggers_are_whole_words_in_any_case() {
        let skill = skill("---\r\ntype: knowledge\r\ntriggers:\r\n  - Git\r\n  - pull request\r\n---\r\nRebase.\r\n");
        assert_eq!(skill.body, "Rebase.");
        assert!(skill.called_by_text("Use GIT.").is_some() && skill.called_by_text("a pull\nrequest").is_some());
        assert!(skill.called_by_text("digital git_hub").is_none());
    }

    #[test]
    fn paths_outrank_words_and_a_plain_file_always_applies() {
        let by_path = skill("---\ntriggers: sql\npaths: ['db/**/*.sql']\n---\nNever drop a column.");
        assert!(by_path.called_by_text("some sql").is_none());
        assert!(by_path.called_by_text("fix `db/v1/a.sql`.").is_some());
        assert!(by_path.called_by_path("db/a.sql").is_some() && by_path.called_by_path("a.sql").is_none());
        assert!(skill("Be brief.\n---\nReally.").called_by_text("").is_some());
        let on_request = Skill::parse("pdf", "pdf/SKILL.md", "---\ndescription: PDFs\n---\nSteps", true).unwrap();
        assert!(on_request.called_by_text("a pdf").is_none() && on_request.called_by_text("use /pdf").is_some());
        assert!(
            Skill::parse("bad", "bad.md", "---\ntriggers: [\n---\n", false)
                .is_err_and(|it| it.cause.contains("bad.md"))
        );
    }

    #[test]
    fn front_matter_is_read_as_people_type_it() {
        let typed = skill("---\nDescription: Use when: schemas\nTriggers:\tschema\n---\nRule");
        assert_eq!((typed.occasion().as_str(), typed.description.as_str()), ("schema", "Use when: schemas"));
        assert_eq!(skill("---\nglobs: *.sql, db/**\n---\nRule").occasion(), "*.sql, db/**");
        for (text, cause) in [("---\ntrigers: a\n---\nRule", "`triggers`"), ("---\ntriggers: a\nRule", "no `---`")] {
            assert!(Skill::parse("a", "a.md", text, false).is_err_and(|it| it.cause.contains(cause)), "{text}");
        }
    }

    #[test]
    fn a_mutated_skill_is_read_or_refused_by_name() {
        let samples = [
            "---\nname: Deploy\ndescription: >\n  How to ship\ntriggers:\n  - git\n  - pull request\nmin_triggers: 2\n---\nRebase.\n",
            "---\npaths: ['db/**/*.{sql,ddl}', \"[a-z]?.py\"]\n---\nNever drop a column.",
            "---\r\nkeywords: a, b\r\ninputs: [{name: x}]\r\n---\r\nSteps",
        ];
        crate::fuzz::survives(samples, |input| {
            let text = String::from_utf8_lossy(input);
            match Skill::parse("deploy", "deploy.md", &text, input.len() % 2 == 0) {
                Ok(skill) => {
                    assert_eq!(
                        skill.called_by_text(&text).is_some() && skill.occasion() == "always",
                        matches!(skill.trigger, Trigger::Always)
                    );
                    assert!(skill.for_prompt().contains(&skill.name));
                }
                Err(problem) => assert!(problem.cause.contains("deploy.md"), "{problem}"),
            }
        });
    }
}
