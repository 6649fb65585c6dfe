//! The ways of getting nowhere, and what is done about each.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    Repetition,
    RepeatedError,
    Alternation,
    TalkWithoutWork,
    IdleBookkeeping,
    FailedEdits,
    Silence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Response {
    Nudge,
    Hold,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symptom {
    pub pattern: Pattern,
    /// One line for the user.
    pub summary: String,
    /// What to tell the agent.
    pub advice: String,
    pub response: Response,
}
