//! What waits for the user in the inbox.

use serde::{Deserialize, Serialize};

use super::{FileChange, RequestId, StepNumber, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub step: StepNumber,
    pub at: Timestamp,
    pub summary: String,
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
    pub command: Option<String>,
    /// Where the command runs, if not at the top of the workspace.
    pub folder: Option<String>,
    /// The edit, as the agent describes it.
    pub changes: Vec<FileChange>,
    /// The tool's arguments, when there is neither a command nor a diff to show.
    pub arguments: Option<String>,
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

impl Approval {
    pub fn why(&self) -> String {
        format!("Asks because {}.", self.reason)
    }
}

impl Request {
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

    pub fn is_alert(&self) -> bool {
        matches!(self.detail, RequestDetail::Alert { .. })
    }
}
