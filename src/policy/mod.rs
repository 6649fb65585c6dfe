//! Decides which actions go ahead: what can be undone does, and what cannot asks. Pure.
//!
//! An action is a list of concerns. Each is settled by the mode or by a rule, or else it asks.

mod paths;
mod risks;
mod rules;
mod secrets;
#[cfg(test)]
mod tests;

pub use rules::Rules;

use crate::run::{Action, ActionKind, ApprovalMode, Location};
use crate::shell::{self, Access, Form, Part, Script, Word};
use crate::text::{name_some, one_line, visible};
use paths::Paths;

const LONGEST_REASON: usize = 240;

/// Ordered, so that the strictest of several is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub verdict: Verdict,
    /// Completes "Allowed because …", "Asks because …" or "Denied because …".
    pub reason: String,
    /// Whether a rollback is sure to take back all that it does.
    pub undoable: bool,
    /// The allow rules with which it would not have asked. Empty if no safe rules would do that.
    pub proposed_rules: Vec<String>,
}

pub struct Policy<'a> {
    pub mode: ApprovalMode,
    pub rules: &'a Rules,
    /// A path that ends in `/` is about to be deleted or replaced: it is covered only if all below it is too.
    pub locate: &'a dyn Fn(&str) -> Location,
}

/// A reason to ask.
struct Concern {
    reason: String,
    undoable: bool,
    remedy: Remedy,
}

/// What settles a concern, short of asking.
#[derive(PartialEq)]
enum Remedy {
    Nothing,
    /// A rule that allows the part.
    Rule,
    /// Such a rule, if it also holds this flag or assignment.
    RuleWith(String),
}

impl Concern {
    fn lasting(reason: impl Into<String>, remedy: Remedy) -> Self {
        Self { reason: reason.into(), undoable: false, remedy }
    }
}

/// What has been found so far about one action.
#[derive(Default)]
struct Review {
    open: Vec<Concern>,
    rules_used: Vec<String>,
    /// `None` stands for a concern that no rule is proposed for.
    proposals: Vec<Option<String>>,
    changes_files: bool,
    is_lasting: bool,
}

impl Policy<'_> {
    pub fn judge(&self, action: &Action) -> Ruling {
        let script = script(action);
        let review = match &script {
            Some(script) => self.review_script(action, script),
            None => self.review_tool(action),
        };
        let ruling = |verdict, reason: &str, proposed_rules| Ruling {
            verdict,
            reason: one_line(&visible(reason), LONGEST_REASON),
            undoable: !review.is_lasting,
            proposed_rules,
        };
        if let Some(rule) = script.as_ref().and_then(|script| self.deny_rule(action, script)) {
            return ruling(Verdict::Deny, &format!("the rule `{rule}` denies it"), Vec::new());
        }
        if self.mode == ApprovalMode::All {
            return ruling(Verdict::Allow, "mode `all` allows everything that no rule denies", Vec::new());
        }
        if !review.open.is_empty() {
            let mut open: Vec<_> = review.open.iter().collect();
            open.sort_by_key(|concern| concern.undoable);
            let reasons = distinct(open.into_iter().map(|concern| concern.reason.clone()));
            let proposals: Option<Vec<_>> = review.proposals.iter().cloned().collect();
            return ruling(
                Verdict::Ask,
                &reasons[..reasons.len().min(3)].join("; "),
                distinct(proposals.unwrap_or_default()),
            );
        }
        let rules = distinct(review.rules_used.iter().map(|rule| format!("`{rule}`")));
        let reason = match rules.len() {
            0 if review.changes_files => "mode `edits` allows changes that a rollback can undo".to_owned(),
            0 => "it only reads inside the workspace, which every mode allows".to_owned(),
            1 => format!("the rule {} allows it", rules[0]),
            _ => format!("the rules {} allow it", name_some(&rules, 4)),
        };
        ruling(Verdict::Allow, &reason, Vec::new())
    }

    /// The deny rule that matches, whatever the mode. Never calls `locate`.
    pub fn denies(&self, action: &Action) -> Option<String> {
        self.deny_rule(action, &script(action)?)
    }

    fn deny_rule(&self, action: &Action, script: &Script) -> Option<String> {
        self.rules.denying(action.command.as_ref().unwrap_or(&action.title), script).map(str::to_owned)
    }

    fn review_script(&self, action: &Action, script: &Script) -> Review {
        let (mut review, mut paths) = (Review::default(), Paths::new(self.locate));
        let start = Word::literal(action.folder.clone().unwrap_or_default());
        if !script.is_whole {
            review.ask(Concern::lasting("Foredeck cannot read all of this command", Remedy::Nothing), None);
        }
        if let Some(concern) = action.folder.as_ref().and_then(|_| paths.judge(&start, Access::List)) {
            review.ask(concern, None);
        }
        // An agent may call a command a read and list its files; they count too.
        for concern in action.paths.iter().filter_map(|path| paths.judge(&Word::literal(path), Access::Mention)) {
            review.ask(concern, None);
        }
        for part in &script.parts {
            let concerns = self.concerns(part, &start, &mut paths, &mut review);
            let rules: Vec<_> = self.rules.allowing(part).collect();
            let proposal = rules::propose(part);
            for concern in concerns {
                review.is_lasting |= !concern.undoable;
                let settles = |rule: &&&str| match &concern.remedy {
                    Remedy::Nothing => false,
                    Remedy::Rule => true,
                    Remedy::RuleWith(needed) => rules::holds(rule, needed),
                };
                match rules.iter().find(settles) {
                    Some(rule) => review.rules_used.push((*rule).to_owned()),
                    None => {
                        let proposal = proposal.clone().filter(|rule| settles(&&rule.as_str()));
                        review.ask(concern, proposal);
                    }
                }
            }
        }
        review
    }

    fn concerns(&self, part: &Part, start: &Word, paths: &mut Paths<'_>, review: &mut Review) -> Vec<Concern> {
        let mut concerns: Vec<_> = part.meaning.risks.iter().filter_map(|risk| risks::concern(risk, part)).collect();
        let own = part.meaning.touches.iter().map(|touch| (touch, Remedy::Rule));
        for (touch, remedy) in own.chain(part.redirects.iter().map(|touch| (touch, Remedy::Nothing))) {
            let judge = |folder: &Word| match touch.access {
                Access::Mention if touch.path.form == Form::Unknown => paths.judge(&touch.path, touch.access),
                _ => paths.judge(&start.join(folder).join(&touch.path), touch.access),
            };
            concerns.extend(part.folders.iter().find_map(judge));
            review.changes_files |= touch.access.changes();
            concerns.extend(self.change(touch.access, remedy));
        }
        concerns
    }

    fn change(&self, access: Access, remedy: Remedy) -> Option<Concern> {
        (access.changes() && self.mode == ApprovalMode::Ask).then(|| Concern {
            reason: "mode `ask` asks before every change".to_owned(),
            undoable: true,
            remedy,
        })
    }

    fn review_tool(&self, action: &Action) -> Review {
        let (mut review, mut paths) = (Review::default(), Paths::new(self.locate));
        let access = match action.kind {
            ActionKind::Read | ActionKind::Search => Ok(Access::Read),
            ActionKind::Edit => Ok(Access::Write),
            ActionKind::Delete | ActionKind::Move => Ok(Access::Clear),
            ActionKind::Fetch => Err("it uses the network"),
            ActionKind::Command | ActionKind::Other => Err("Foredeck does not know what this tool does"),
        };
        let names_files = !action.paths.is_empty() || action.kind == ActionKind::Search;
        let concerns = match access
            .and_then(|access| if names_files { Ok(access) } else { Err("it does not say which files") })
        {
            Ok(access) => {
                review.changes_files = access.changes();
                let mut concerns: Vec<_> =
                    action.paths.iter().filter_map(|path| paths.judge(&Word::literal(path), access)).collect();
                // A search for file names may carry its folder in the pattern.
                let is_glob = |query: &&String| {
                    action.paths.is_empty() && query.starts_with(['/', '~', '.']) && query.contains("/*")
                };
                let glob =
                    action.query.as_ref().filter(is_glob).map(|query| Word { text: query.clone(), form: Form::Glob });
                concerns.extend(glob.and_then(|glob| paths.judge(&glob, Access::List)));
                concerns.extend(self.change(access, Remedy::Nothing));
                concerns
            }
            Err(reason) => vec![Concern::lasting(reason, Remedy::Nothing)],
        };
        concerns.into_iter().for_each(|concern| review.ask(concern, None));
        review
    }
}

impl Review {
    fn ask(&mut self, concern: Concern, proposal: Option<String>) {
        self.is_lasting |= !concern.undoable;
        self.open.push(concern);
        self.proposals.push(proposal);
    }
}

/// A command is judged as one whatever kind the agent gives it. One without its text is not understood.
fn script(action: &Action) -> Option<Script> {
    action.command.as_deref().map(shell::parse).or_else(|| (action.kind == ActionKind::Command).then(Script::default))
}

fn distinct(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}
