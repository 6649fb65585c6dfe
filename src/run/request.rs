//! What waits for the user in the inbox.

use serde::{Deserialize, Serialize};

use super::{FileChange, RequestId, StepNumber, Timestamp, is_default};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub step: StepNumber,
    pub at: Timestamp,
    pub summary: String,
    /// Its id on the host, for a run that is on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_host: Option<RequestId>,
    #[serde(flatten)]
    pub detail: RequestDetail,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum RequestDetail {
    Approval(Approval),
    Question(Question),
    Alert { remedy: String },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    /// Why it asks.
    pub reason: String,
    pub undoable: bool,
    /// The allow rules that "always" would add.
    pub proposed_rules: Vec<String>,
    pub command: Option<String>,
    /// Where the command runs, if not at the top of the workspace.
    pub folder: Option<String>,
    /// The edit, as the agent describes it.
    pub changes: Vec<FileChange>,
    /// The tool's arguments, when there is neither a command nor a diff to show.
    pub arguments: Option<String>,
    /// Set if this is a plan rather than an action. An answer approves it in an edited form.
    pub plan: Option<String>,
    /// The agent's own reason, which is a claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
    /// Set if this is a connection, which `command` has made and which waits at the sandbox's boundary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// What it would do beyond what the command says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub question: String,
    pub options: Vec<Choice>,
    /// Whether an answer other than the options is taken.
    pub free_text: bool,
    /// Whether several options may be given, separated by commas.
    pub multiple: bool,
    /// How many more the agent asks in the same call.
    #[serde(skip_serializing_if = "is_default")]
    pub remaining: usize,
    /// The first question of that call, if this is a later one.
    #[serde(skip_serializing_if = "is_default")]
    pub follows: Option<RequestId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    pub label: String,
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "decision")]
pub enum Decision {
    Approve,
    Deny { reason: Option<String> },
    Answer { text: String },
}

pub fn undo_remark(undoable: bool) -> &'static str {
    if undoable { "A rollback can undo it." } else { "A rollback may not undo it." }
}

/// The other open approvals, in any of these runs, that ask for the same as this one.
pub fn identical_requests<'a>(
    request: &Request,
    runs: impl IntoIterator<Item = &'a super::Run> + Clone,
) -> Vec<RequestId> {
    let is_identical = |other: &&Request| match (&request.detail, &other.detail) {
        (RequestDetail::Approval(ours), RequestDetail::Approval(theirs)) => {
            other.id != request.id && ours.is_identical_to(theirs)
        }
        _ => false,
    };
    // The same command does something else in another project.
    let own = runs.clone().into_iter().find(|run| run.request(request.id).is_some());
    let near = runs.into_iter().filter(|run| own.is_none_or(|own| own.assignment.project == run.assignment.project));
    near.flat_map(|run| &run.requests).filter(is_identical).map(|other| other.id).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleScope {
    Run,
    Project,
}

impl Approval {
    pub fn why(&self) -> String {
        let waits = "The connection waits, and an approval holds until the step ends.";
        format!(
            "Asks because {}.\n{}",
            self.reason,
            if self.host.is_some() { waits } else { undo_remark(self.undoable) }
        )
    }

    pub fn claim(&self) -> Option<String> {
        self.intent.as_ref().map(|intent| format!("The agent says: {intent}"))
    }

    pub fn always(&self) -> Option<String> {
        let rules: Vec<_> = self.proposed_rules.iter().map(|rule| format!("`{rule}`")).collect();
        (!rules.is_empty()).then(|| format!("\"Always\" would allow {}.", crate::text::name_some(&rules, 8)))
    }

    /// The very same command in the same folder, the very same edit, or a connection to the same host.
    pub fn is_identical_to(&self, other: &Self) -> bool {
        if self.host.is_some() || other.host.is_some() {
            return self.host == other.host;
        }
        let says_what = self.command.is_some() || !self.changes.is_empty();
        says_what
            && self.warning == other.warning
            && (&self.command, &self.folder, &self.changes) == (&other.command, &other.folder, &other.changes)
    }
}

impl Request {
    pub fn warning(&self) -> Option<&str> {
        if let RequestDetail::Approval(approval) = &self.detail { approval.warning.as_deref() } else { None }
    }

    pub fn kind(&self) -> &'static str {
        match self.detail {
            RequestDetail::Approval(_) => "approval",
            RequestDetail::Question(_) => "question",
            RequestDetail::Alert { .. } => "alert",
        }
    }

    pub fn mark(&self) -> char {
        match self.detail {
            RequestDetail::Approval(_) => '!',
            RequestDetail::Question(_) => '?',
            RequestDetail::Alert { .. } => '▲',
        }
    }

    pub fn plan(&self) -> Option<&str> {
        if let RequestDetail::Approval(approval) = &self.detail { approval.plan.as_deref() } else { None }
    }

    pub fn question(&self) -> Option<&Question> {
        if let RequestDetail::Question(question) = &self.detail { Some(question) } else { None }
    }

    /// Its place in the inbox. A later question of one call is as old as the first.
    pub fn place(&self) -> RequestId {
        self.question().and_then(|question| question.follows).unwrap_or(self.id)
    }

    pub fn is_alert(&self) -> bool {
        matches!(self.detail, RequestDetail::Alert { .. })
    }
}
