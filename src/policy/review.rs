//! The concerns that an action raises, and what settles each.

use super::boundary::Grant;
use super::concern::{Concern, Remedy, Subject};
use super::rules::{self, Rules};

/// What has been found so far about one action.
pub struct Review<'a> {
    rules: &'a Rules,
    pub open: Vec<Concern>,
    pub rules_used: Vec<String>,
    /// `None` stands for a concern that no rule is proposed for.
    pub proposals: Vec<Option<String>>,
    pub changes_files: bool,
    pub is_lasting: bool,
    /// A concern was dropped because the sandbox holds what it was about.
    pub relies_on_sandbox: bool,
    pub grant: Grant,
}

impl<'a> Review<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        let (open, rules_used, proposals, grant) = Default::default();
        Self {
            rules,
            open,
            rules_used,
            proposals,
            grant,
            changes_files: false,
            is_lasting: false,
            relies_on_sandbox: false,
        }
    }

    /// Asks about each concern that no rule settles. `own` are the rules that allow the part, and `proposal` would.
    pub fn settle(&mut self, concerns: impl IntoIterator<Item = Concern>, own: &[&str], proposal: Option<String>) {
        for concern in concerns {
            self.is_lasting |= !concern.undoable;
            let settles = |rule: &str| match &concern.remedy {
                Remedy::Rule | Remedy::RuleFor(Subject::Web(_), _) => true,
                Remedy::RuleWith(needed) => rules::holds(rule, needed),
                Remedy::Nothing | Remedy::RuleFor(..) => false,
            };
            let (covering, proposal) = match &concern.remedy {
                Remedy::RuleFor(subject, proposal) => (self.rules.covering(subject), proposal.clone()),
                _ => (None, proposal.clone().filter(|rule| settles(rule))),
            };
            match covering.or_else(|| own.iter().copied().find(|rule| settles(rule))) {
                Some(rule) => self.rules_used.push(rule.to_owned()),
                None => {
                    self.open.push(concern);
                    self.proposals.push(proposal);
                }
            }
        }
    }

    /// The same for concerns that belong to no part of a command.
    pub fn raise(&mut self, concerns: impl IntoIterator<Item = Concern>) {
        self.settle(concerns, &[], None);
    }
}
