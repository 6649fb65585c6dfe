//! Decides which actions go ahead: what can be undone does, and what cannot asks. Pure.
//!
//! An action is a list of concerns. Each is settled by the mode, the sandbox or a rule, or else it asks.

mod address;
mod boundary;
mod concern;
mod paths;
mod review;
mod risks;
mod rules;
mod secrets;
mod spelling;
#[cfg(test)]
mod tests;

pub use address::Address;
pub use boundary::{Grant, Machine, Need, Opening, OutsideCommand, Place, Sight};
pub use rules::Rules;
pub use secrets::{is_secret_file, is_secret_name};

use std::collections::HashSet;

use crate::run::{Action, ActionKind, ApprovalMode, Location};
use crate::shell::{self, Access, Build, Form, Part, Risk, Script, Word};
use crate::text::{name_some, one_line, visible};
use concern::{Concern, Remedy, Subject};
use paths::{Paths, Side};
use review::Review;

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
    /// It goes ahead only because the sandbox holds it, and no part of it leaves the sandbox.
    pub contained: bool,
    pub grant: Grant,
}

impl Ruling {
    pub fn ask(reason: String) -> Self {
        let (proposed_rules, grant) = Default::default();
        Self { verdict: Verdict::Ask, reason, undoable: false, proposed_rules, contained: false, grant }
    }
}

#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub mode: ApprovalMode,
    pub rules: &'a Rules,
    /// A path that ends in `/` is about to be deleted or replaced: it is covered only if all below it is too.
    pub locate: &'a dyn Fn(&str) -> Location,
    /// Without it, no rule covers a path outside the workspace.
    pub machine: Option<&'a dyn Machine>,
    /// Whether the action would run in a sandbox that has passed its self-test. If not, `auto` acts as `edits`.
    pub has_sandbox: bool,
}

impl<'a> Policy<'a> {
    pub fn new(mode: ApprovalMode, rules: &'a Rules, locate: &'a dyn Fn(&str) -> Location) -> Self {
        Self { mode, rules, locate, machine: None, has_sandbox: false }
    }

    pub fn judge(&self, action: &Action) -> Ruling {
        let script = script(action);
        let (mut review, mut paths) = (Review::new(self.rules), Paths::new(self.locate, self.machine));
        match &script {
            Some(script) => self.review_script(action, script, &mut paths, &mut review),
            None => self.review_tool(action, &mut paths, &mut review),
        }
        let denial = self.deny_rule(action, script.as_ref());
        let (verdict, reason) = match &denial {
            Some(rule) => (Verdict::Deny, format!("the rule `{rule}` denies it")),
            None if self.mode == ApprovalMode::All => {
                (Verdict::Allow, "mode `all` allows everything that no rule denies".to_owned())
            }
            None if review.open.is_empty() => {
                (Verdict::Allow, why_it_is_allowed(action, &review, self.trusts_sandbox()))
            }
            None => (Verdict::Ask, why_it_asks(&review)),
        };
        if verdict == Verdict::Ask {
            // The user sees the whole command, so what an earlier part of it sets counts too.
            let set: Vec<_> = script.iter().flat_map(|script| &script.parts).flat_map(boundary::variables).collect();
            review.grant.commands.iter_mut().for_each(|command| command.variables.clone_from(&set));
        }
        let proposals: Option<Vec<_>> = review.proposals.into_iter().collect();
        Ruling {
            verdict,
            reason: one_line(&visible(&reason), LONGEST_REASON),
            undoable: !review.is_lasting,
            proposed_rules: distinct(proposals.filter(|_| verdict == Verdict::Ask).unwrap_or_default()),
            contained: verdict == Verdict::Allow && review.relies_on_sandbox && review.grant.is_empty(),
            grant: if self.has_sandbox { review.grant } else { Grant::default() },
        }
    }

    /// For a connection that waits at the sandbox's boundary.
    pub fn judge_connection(&self, address: &Address) -> Ruling {
        let action = Action { kind: ActionKind::Fetch, query: Some(address.authority()), ..Action::default() };
        let subject = Subject::Web(address.clone());
        let ruling = |verdict, reason| Ruling { verdict, ..Ruling::ask(reason) };
        match (self.deny_rule(&action, None), self.rules.covering(&subject)) {
            (Some(rule), _) => ruling(Verdict::Deny, format!("the rule `{rule}` denies it")),
            (_, Some(rule)) => ruling(Verdict::Allow, format!("the rule `{rule}` allows it")),
            _ if self.mode == ApprovalMode::All => ruling(Verdict::Allow, "mode `all` allows it".to_owned()),
            _ => Ruling { proposed_rules: vec![subject.rule()], ..Ruling::ask(why_an_address_asks(address)) },
        }
    }

    /// Only looking goes ahead. Whether it may look outside the workspace is judged as ever.
    pub fn judge_read_only(&self, action: &Action, why: &str) -> Ruling {
        let strictest = Policy::new(ApprovalMode::Ask, &Rules::default(), self.locate).judge(action);
        if strictest.verdict == Verdict::Allow || (action.command.is_none() && !action.kind.may_change_files()) {
            return self.judge(action);
        }
        Ruling { verdict: Verdict::Deny, reason: why.to_owned(), proposed_rules: Vec::new(), ..strictest }
    }

    /// The deny rule that matches, whatever the mode. Never calls `locate`.
    pub fn denies(&self, action: &Action) -> Option<String> {
        self.deny_rule(action, script(action).as_ref())
    }

    fn deny_rule(&self, action: &Action, script: Option<&Script>) -> Option<String> {
        let named = script.iter().flat_map(|script| &script.parts).flat_map(|part| &part.meaning.addresses);
        let addresses = named.filter_map(|word| Address::parse(&word.text)).chain(fetched_address(action));
        let mut subjects = addresses.map(Subject::Web).chain(action.tool.clone().map(Subject::Tool));
        let text = action.command.as_ref().unwrap_or(&action.title);
        let rule = script.and_then(|script| self.rules.denying(text, script));
        rule.or_else(|| subjects.find_map(|subject| self.rules.denying_subject(&subject))).map(str::to_owned)
    }

    /// Whether what the sandbox holds goes ahead.
    fn trusts_sandbox(&self) -> bool {
        self.has_sandbox && self.mode == ApprovalMode::Auto
    }

    /// Raises a concern about something that a sandbox would hold.
    fn raise_unless_contained(&self, reason: &str, review: &mut Review<'_>) {
        match self.trusts_sandbox() {
            true => review.relies_on_sandbox = true,
            false => review.raise([Concern::lasting(reason, Remedy::Nothing)]),
        }
    }

    fn side(&self, acts_outside: bool) -> Side {
        match (self.trusts_sandbox(), acts_outside) {
            (false, _) => Side::Uncontained,
            (true, true) => Side::Leaving,
            (true, false) => Side::Contained,
        }
    }

    fn review_script(&self, action: &Action, script: &Script, paths: &mut Paths<'_>, review: &mut Review<'_>) {
        let start = Word::literal(action.folder.clone().unwrap_or_default());
        if !script.is_whole {
            self.raise_unless_contained("Foredeck cannot read all of this command", review);
        }
        // A tool server may run it anywhere, and text that is typed into a program need not be a command at all.
        match (action.kind, action.phrase) {
            (ActionKind::Other, Some(_)) => self.raise_unless_contained(why_a_tool_asks(action), review),
            (ActionKind::Other, None) => review.raise([Concern::lasting(why_a_tool_asks(action), Remedy::Nothing)]),
            _ => {}
        }
        let folder = action.folder.as_ref().map(|_| (start.clone(), Access::List));
        // An agent may call a command a read and list its files; they count too.
        let listed = action.paths.iter().map(|path| (Word::literal(path), Access::Mention));
        for (path, access) in folder.into_iter().chain(listed) {
            let concern = paths.judge(&path, (access, Need::Replace), self.side(false), review);
            review.raise(concern);
        }
        for part in &script.parts {
            self.review_part(part, &start, paths, review);
        }
    }

    fn review_part(&self, part: &Part, start: &Word, paths: &mut Paths<'_>, review: &mut Review<'_>) {
        let (side, build) = (self.side(part.acts_outside()), part.build());
        review.grant.commands.extend(OutsideCommand::of(part).filter(|_| part.acts_outside()));
        let addresses: Option<Vec<_>> = part.meaning.addresses.iter().map(|word| Address::parse(&word.text)).collect();
        let addresses = addresses.unwrap_or_default();
        let is_remote = addresses.iter().any(|address| !address.is_local());
        let mut concerns = Vec::new();
        for risk in &part.meaning.risks {
            let sends_away = *risk == Risk::Publish && is_remote;
            match risk {
                // Each target answers for what it runs.
                Risk::ProjectCode if build.is_some() && side != Side::Contained => {}
                Risk::Network | Risk::Publish if !addresses.is_empty() && !sends_away => {
                    concerns.extend(addresses.iter().filter_map(|address| self.address_concern(address, review)));
                }
                _ if side == Side::Contained && !sends_away => {
                    review.relies_on_sandbox |= risks::concern(risk, part).is_some()
                }
                _ => {
                    review.grant.addresses.extend(addresses.iter().cloned());
                    concerns.extend(risks::concern(risk, part));
                }
            }
        }
        if side == Side::Leaving {
            concerns.insert(0, risks::leaving(part));
        }
        concerns.extend(self.path_concerns(part, start, paths, review));
        // "Always" must not let what the agent writes later run outside unasked.
        let may_propose = side != Side::Leaving || !risks::runs_workspace_files(part);
        match build.filter(|_| side != Side::Contained) {
            Some(build) => self.review_targets(part, &build, &concerns, may_propose, review),
            None => {
                let own: Vec<_> = self.rules.allowing(part).collect();
                review.settle(concerns, &own, rules::propose(part).filter(|_| may_propose));
            }
        }
    }

    /// In a sandbox, a port of this machine may be the run's own. If it is not, the connection asks.
    fn address_concern(&self, address: &Address, review: &mut Review<'_>) -> Option<Concern> {
        if self.trusts_sandbox() && (address.is_local() || self.machine.is_some_and(|it| it.reaches(address))) {
            review.relies_on_sandbox = true;
            return None;
        }
        review.grant.addresses.push(address.clone());
        let subject = Subject::Web(address.clone());
        let reason = if self.has_sandbox { why_an_address_asks(address) } else { format!("it connects to {address}") };
        Some(Concern::lasting(reason, Remedy::RuleFor(subject.clone(), Some(subject.rule()))))
    }

    /// `shared` are the concerns of the whole command, which the rule of every target must settle.
    fn review_targets(
        &self,
        part: &Part,
        build: &Build,
        shared: &[Concern],
        may_propose: bool,
        review: &mut Review<'_>,
    ) {
        if build.targets.len() > Build::MOST_TARGETS {
            return review.raise([Concern::lasting("it names more targets than Foredeck checks", Remedy::Nothing)]);
        }
        let mut targets: Vec<_> = build.targets.iter().collect();
        // A reason has room for only a few.
        targets.sort_by_key(|target| build.risk(target) == Risk::ProjectCode);
        for target in targets {
            let own = risks::concern_of(&build.risk(target), &rules::name_target(part, build, target));
            review.settle(
                own.into_iter().chain(shared.iter().cloned()),
                &self.rules.allowing_target(part, build, target),
                rules::propose_target(part, build, target).filter(|_| may_propose),
            );
        }
    }

    fn path_concerns(&self, part: &Part, start: &Word, paths: &mut Paths<'_>, review: &mut Review<'_>) -> Vec<Concern> {
        let (mut concerns, mut refused) = (Vec::new(), HashSet::new());
        let own = part.meaning.touches.iter().map(|touch| (touch, Remedy::Rule, Need::Replace, part.acts_outside()));
        // The agent's shell opens these, in the sandbox.
        let redirects = part.redirects.iter().map(|touch| (touch, Remedy::Nothing, Need::WriteInPlace, false));
        for (touch, remedy, need, acts_outside) in own.chain(redirects) {
            let (usage, side) = ((touch.access, need), self.side(acts_outside));
            let judge = |folder: &Word| match touch.access {
                Access::Mention if touch.path.form == Form::Unknown => paths.judge(&touch.path, usage, side, review),
                _ => paths.judge(&start.join(folder).join(&touch.path), usage, side, review),
            };
            // `cp a b` touches `b/a` in case `b` is a folder. Once `b` itself asks, that guess only confuses.
            let is_explained = touch.path.text.rsplit_once('/').is_some_and(|(folder, _)| refused.contains(folder));
            if !is_explained {
                // A rule may settle the concern about one folder, and not that about another.
                let found: Vec<_> = part.folders.iter().filter_map(judge).collect();
                refused.extend((!found.is_empty()).then_some(touch.path.text.as_str()));
                concerns.extend(found);
            }
            review.changes_files |= touch.access.changes();
            concerns.extend(self.change(touch.access, remedy));
        }
        let changes_its_folder = |risk: &Risk| matches!(risk, Risk::Repository | Risk::UnnamedFiles);
        if self.has_sandbox && !part.acts_outside() && part.meaning.risks.iter().any(changes_its_folder) {
            let folder = part.folders.first().map(|folder| start.join(folder).join(&Word::literal(".")));
            concerns.extend(
                folder.and_then(|it| paths.judge(&it, (Access::Edit, Need::Replace), self.side(false), review)),
            );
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

    fn review_tool(&self, action: &Action, paths: &mut Paths<'_>, review: &mut Review<'_>) {
        let by_name = |reason: &str, tool: Option<&String>| {
            let subject = tool.cloned().map(Subject::Tool);
            let remedy = |subject: Subject| Remedy::RuleFor(subject.clone(), Some(subject.rule()));
            Concern::lasting(reason, subject.map_or(Remedy::Nothing, remedy))
        };
        let access = match action.kind {
            ActionKind::Read | ActionKind::Search => Access::Read,
            ActionKind::Edit => Access::Write,
            ActionKind::Delete | ActionKind::Move => Access::Clear,
            ActionKind::Delegate | ActionKind::Internal => return,
            ActionKind::Fetch => {
                let concern = match fetched_address(action) {
                    Some(address) => self.address_concern(&address, review),
                    // A rule for a tool that fetches would cover every host.
                    None => {
                        Some(by_name("it uses the network", action.tool.as_ref().filter(|_| is_web_search(action))))
                    }
                };
                return review.raise(concern);
            }
            ActionKind::Command | ActionKind::Other => {
                return review.raise([by_name(why_a_tool_asks(action), action.tool.as_ref())]);
            }
        };
        if action.paths.is_empty() && action.kind != ActionKind::Search {
            return self.raise_unless_contained("it does not say which files", review);
        }
        review.changes_files = access.changes();
        // A search for file names may carry its folder in the pattern.
        let is_glob =
            |query: &&String| action.paths.is_empty() && query.starts_with(['/', '~', '.']) && query.contains("/*");
        let glob = action.query.as_ref().filter(is_glob).map(|query| Word { text: query.clone(), form: Form::Glob });
        let named = action.paths.iter().map(|path| (Word::literal(path), access));
        for (path, access) in named.chain(glob.map(|glob| (glob, Access::List))) {
            let concern = paths.judge(&path, (access, Need::Replace), self.side(false), review);
            review.raise(concern);
        }
        review.raise(self.change(access, Remedy::Nothing));
    }
}

fn is_web_search(action: &Action) -> bool {
    action.tool.as_ref().is_some_and(|tool| tool.to_ascii_lowercase().contains("search"))
}

fn fetched_address(action: &Action) -> Option<Address> {
    let is_fetch = action.kind == ActionKind::Fetch && !is_web_search(action);
    Address::parse(action.query.as_ref().filter(|query| is_fetch && query.contains(':'))?)
}

fn why_an_address_asks(address: &Address) -> String {
    match address.is_local() {
        true => format!("{address} is a server of this machine, outside the sandbox"),
        false => format!("{address} is not among the hosts that the sandbox reaches"),
    }
}

fn why_it_asks(review: &Review<'_>) -> String {
    let mut open: Vec<_> = review.open.iter().collect();
    open.sort_by_key(|concern| concern.undoable);
    let reasons = distinct(open.into_iter().map(|concern| concern.reason.clone()));
    reasons[..reasons.len().min(3)].join("; ")
}

fn why_it_is_allowed(action: &Action, review: &Review<'_>, is_auto: bool) -> String {
    let mode = if is_auto { ApprovalMode::Auto } else { ApprovalMode::Edits };
    let rules = distinct(review.rules_used.iter().map(|rule| format!("`{rule}`")));
    match rules.len() {
        0 if action.kind == ActionKind::Delegate => "each action of the subagent is judged by itself".to_owned(),
        0 if action.kind == ActionKind::Internal => "it affects only the agent itself".to_owned(),
        0 if review.relies_on_sandbox => "mode `auto` allows what the sandbox contains".to_owned(),
        0 if review.changes_files => format!("mode `{}` allows changes that a rollback can undo", mode.name()),
        0 => "it only reads inside the workspace, which every mode allows".to_owned(),
        1 => format!("the rule {} allows it", rules[0]),
        _ => format!("the rules {} allow it", name_some(&rules, 4)),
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
