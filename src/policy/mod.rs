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

use std::collections::HashSet;

use crate::run::{Action, ActionKind, ApprovalMode, Location};
use crate::shell::{self, Access, Build, Form, Part, Risk, Script, Word};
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
#[derive(Clone)]
struct Concern {
    reason: String,
    undoable: bool,
    remedy: Remedy,
}

/// What settles a concern, short of asking.
#[derive(Clone, PartialEq)]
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
            0 if action.kind == ActionKind::Delegate => "each action of the subagent is judged by itself".to_owned(),
            0 if action.kind == ActionKind::Internal => "it affects only the agent itself".to_owned(),
            0 if review.changes_files => "mode `edits` allows changes that a rollback can undo".to_owned(),
            0 => "it only reads inside the workspace, which every mode allows".to_owned(),
            1 => format!("the rule {} allows it", rules[0]),
            _ => format!("the rules {} allow it", name_some(&rules, 4)),
        };
        ruling(Verdict::Allow, &reason, Vec::new())
    }

    /// Only looking goes ahead. Whether it may look outside the workspace is judged as ever.
    pub fn judge_while_planning(&self, action: &Action) -> Ruling {
        let strictest = Policy { mode: ApprovalMode::Ask, rules: &Rules::default(), locate: self.locate }.judge(action);
        if strictest.verdict == Verdict::Allow || (action.command.is_none() && !action.kind.may_change_files()) {
            return self.judge(action);
        }
        let reason = "nothing may change until the plan is approved".to_owned();
        Ruling { verdict: Verdict::Deny, reason, proposed_rules: Vec::new(), ..strictest }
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
        // A tool server may run it anywhere, and text that is typed into a program need not be a command at all.
        if action.kind == ActionKind::Other {
            review.ask(Concern::lasting(why_a_tool_asks(action), Remedy::Nothing), None);
        }
        if let Some(concern) = action.folder.as_ref().and_then(|_| paths.judge(&start, Access::List)) {
            review.ask(concern, None);
        }
        // An agent may call a command a read and list its files; they count too.
        for concern in action.paths.iter().filter_map(|path| paths.judge(&Word::literal(path), Access::Mention)) {
            review.ask(concern, None);
        }
        for part in &script.parts {
            let build = part.build();
            // Each target answers for what it runs.
            let is_shared = |risk: &&Risk| build.is_none() || **risk != Risk::ProjectCode;
            let mut concerns: Vec<_> =
                part.meaning.risks.iter().filter(is_shared).filter_map(|risk| risks::concern(risk, part)).collect();
            concerns.extend(self.path_concerns(part, &start, &mut paths, &mut review));
            match &build {
                Some(build) => self.review_targets(part, build, &concerns, &mut review),
                None => review.settle(concerns, &self.rules.allowing(part).collect::<Vec<_>>(), rules::propose(part)),
            }
        }
        review
    }

    /// `shared` are the concerns of the whole command, which the rule of every target must settle.
    fn review_targets(&self, part: &Part, build: &Build, shared: &[Concern], review: &mut Review) {
        if build.targets.len() > Build::MOST_TARGETS {
            return review.ask(Concern::lasting("it names more targets than Foredeck checks", Remedy::Nothing), None);
        }
        let mut targets: Vec<_> = build.targets.iter().collect();
        // A reason has room for only a few.
        targets.sort_by_key(|target| build.risk(target) == Risk::ProjectCode);
        for target in targets {
            let own = risks::concern_of(&build.risk(target), &rules::name_target(part, build, target));
            review.settle(
                own.into_iter().chain(shared.iter().cloned()).collect(),
                &self.rules.allowing_target(part, build, target),
                rules::propose_target(part, build, target),
            );
        }
    }

    fn path_concerns(&self, part: &Part, start: &Word, paths: &mut Paths<'_>, review: &mut Review) -> Vec<Concern> {
        let (mut concerns, mut refused) = (Vec::new(), HashSet::new());
        let own = part.meaning.touches.iter().map(|touch| (touch, Remedy::Rule));
        for (touch, remedy) in own.chain(part.redirects.iter().map(|touch| (touch, Remedy::Nothing))) {
            let judge = |folder: &Word| match touch.access {
                Access::Mention if touch.path.form == Form::Unknown => paths.judge(&touch.path, touch.access),
                _ => paths.judge(&start.join(folder).join(&touch.path), touch.access),
            };
            // `cp a b` touches `b/a` in case `b` is a folder. Once `b` itself asks, that guess only confuses.
            let is_explained = touch.path.text.rsplit_once('/').is_some_and(|(folder, _)| refused.contains(folder));
            if !is_explained && let Some(concern) = part.folders.iter().find_map(judge) {
                refused.insert(touch.path.text.as_str());
                concerns.push(concern);
            }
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
            ActionKind::Delegate | ActionKind::Internal => return review,
            ActionKind::Fetch => Err("it uses the network"),
            ActionKind::Command | ActionKind::Other => Err(why_a_tool_asks(action)),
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
    /// Asks about each concern that none of `rules` settles.
    fn settle(&mut self, concerns: Vec<Concern>, rules: &[&str], proposal: Option<String>) {
        for concern in concerns {
            self.is_lasting |= !concern.undoable;
            let settles = |rule: &str| match &concern.remedy {
                Remedy::Nothing => false,
                Remedy::Rule => true,
                Remedy::RuleWith(needed) => rules::holds(rule, needed),
            };
            match rules.iter().find(|rule| settles(rule)) {
                Some(rule) => self.rules_used.push((*rule).to_owned()),
                None => {
                    let proposal = proposal.clone().filter(|rule| settles(rule));
                    self.ask(concern, proposal);
                }
            }
        }
    }

    fn ask(&mut self, concern: Concern, proposal: Option<String>) {
        self.is_lasting |= !concern.undoable;
        self.open.push(concern);
        self.proposals.push(proposal);
    }
}

fn why_a_tool_asks(action: &Action) -> &'static str {
    match action.phrase {
        Some(_) => "it may act beyond the workspace's files",
        None => "Foredeck does not know what this tool does",
    }
}

/// A command is judged as one whatever kind the agent gives it. One without its text is not understood.
fn script(action: &Action) -> Option<Script> {
    action.command.as_deref().map(shell::parse).or_else(|| (action.kind == ActionKind::Command).then(Script::default))
}

fn distinct(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}
