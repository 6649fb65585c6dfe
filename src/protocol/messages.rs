//! Commands and replies.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{ListedRule, Proposal};
use crate::policy::Rules;
use crate::problem::{Problem, Result};
use crate::process::{Environment, TerminalSize};
use crate::run::{
    Assignment, Bytes, CheckpointId, Collision, Decision, Destination, Extent, FilePath, Goal, Lag, LandResult,
    ObjectId, Offer, Outcome, Pick, Record, RequestId, Review, ReviewFile, RollbackReport, RuleScope, Run, RunId,
    Sequence, StepNumber,
};
use crate::trajectory::{Export, ExportFormat, RecentLog};

/// Raised when a client and a supervisor of different builds could misunderstand each other.
/// `Hello`, `Shutdown` and errors never change, so that any client can stop any supervisor.
pub const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub id: u64,
    pub command: Command,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Frame {
    Reply {
        id: u64,
        result: Result<Reply>,
    },
    /// Sent after [`Command::Watch`], in the journal's order.
    Records(Vec<Record>),
    /// Sent after [`Command::Attach`] and [`Command::StartAttached`].
    Terminal(super::TerminalOutput),
    /// The runs of other projects that need the user.
    Elsewhere(Vec<RunElsewhere>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunElsewhere {
    pub project: PathBuf,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Comes first. Runs that this client starts or resumes get its environment.
    Hello {
        version: u32,
        #[serde(default)]
        environment: Environment,
    },
    Shutdown,
    Ping,
    /// Carries out the command unless one with this key has been lately, and gives the same reply either way.
    Once {
        key: crate::run::ObjectId,
        command: Box<Command>,
    },
    Guest(super::GuestCommand),
    /// The project that holds a folder.
    Locate {
        folder: PathBuf,
    },
    Agents {
        project: PathBuf,
    },
    /// An empty name or agent is chosen by the supervisor, as is the workspace.
    Start(Box<Assignment>),
    /// Gives this connection the agent's own interface, at the run's next step.
    Attach {
        run: RunId,
        size: TerminalSize,
    },
    /// The same for a new run, which starts there.
    StartAttached {
        assignment: Box<Assignment>,
        size: TerminalSize,
    },
    /// Gets no reply.
    Terminal(super::TerminalInput),
    /// Starts a run on a copy of a conversation. `id` may be the start of its id, or the name of an imported run. The
    /// conversation decides the assignment's agent, task and folder. Replies as `Import` does.
    Adopt {
        id: String,
        assignment: Box<Assignment>,
    },
    AdoptionOffers {
        project: PathBuf,
    },
    /// Starts several runs of one task, and replies with them.
    Attempt {
        assignment: Box<Assignment>,
        attempts: usize,
    },
    /// Splits the backlog over several runs, and replies with them and then their group.
    Shard {
        assignment: Box<Assignment>,
        shards: usize,
    },
    /// Fails where `Start` or `Attempt` would, or if the agent is not installed. Starts nothing.
    Rehearse {
        assignment: Box<Assignment>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shards: Option<usize>,
        attempts: Option<usize>,
    },
    Github(super::GithubCommand),
    List {
        project: Option<PathBuf>,
    },
    Find {
        project: PathBuf,
        name: String,
    },
    /// The run with its files as they are this moment, if it has stopped, so that an edit by hand shows.
    Look {
        run: RunId,
    },
    /// Replies with the runs and then sends every later record. With `after`, it sends the records
    /// after that one instead, for a client that has the runs already.
    Watch {
        project: Option<PathBuf>,
        after: Option<Sequence>,
    },
    /// Has [`Frame::Elsewhere`] sent now, and whenever it changes.
    WatchElsewhere {
        project: PathBuf,
    },
    /// The records of these steps. On a watching connection, as of the last record sent.
    Steps {
        run: RunId,
        first: StepNumber,
        last: StepNumber,
    },
    Review {
        run: RunId,
        extent: Extent,
        #[serde(default)]
        with_findings: bool,
    },
    /// Of one step, or of all that is not accepted. With `look`, an edit by hand counts.
    Findings {
        run: RunId,
        step: Option<StepNumber>,
        #[serde(default)]
        look: bool,
    },
    /// Starts a run that only reads this one's changes, and replies with it. When it has ended, it is discarded, and its
    /// remarks are among this run's findings. An empty name is chosen by the supervisor.
    AskReviewer {
        run: RunId,
        agent: String,
        #[serde(default)]
        name: String,
    },
    /// The paths in a run's workspace that git does not ignore; without a run, those in the checkout.
    Files {
        project: PathBuf,
        run: Option<RunId>,
    },
    Collisions {
        #[serde(default)]
        scope: crate::run::CollisionScope,
        project: PathBuf,
    },
    /// The branch that the checkout is on, and what git is in the middle of.
    Checkout {
        project: PathBuf,
    },
    /// How far each unfinished run is behind the checkout.
    Lags {
        project: PathBuf,
    },
    /// Syncs, verifies and accepts these runs one at a time, and stops at the first that cannot land.
    /// No runs stand for all that are ready, in the suggested order.
    Land {
        project: PathBuf,
        runs: Vec<RunId>,
        dry_run: bool,
        /// Commits each run's changes on the checkout's branch.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        commit: Option<crate::run::CommitWishes>,
    },
    /// Settings that would suit the project.
    Propose {
        project: PathBuf,
    },
    /// Saves and trusts `text` as the project's settings, and adds `rules` to the user's own. Leave out both fields to
    /// decline the proposal.
    SettleProposal {
        project: PathBuf,
        text: Option<String>,
        rules: Rules,
        /// Saves this as `default_approve` too.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        default_approve: Option<crate::run::ApprovalMode>,
    },
    /// The mode that the dashboard's form should choose.
    DefaultApproval,
    /// The rules that hold in a project, with those of its runs.
    Rules {
        project: PathBuf,
    },
    RemoveRule {
        project: PathBuf,
        rule: ListedRule,
    },
    /// Installs a preset's pinned package into Foredeck's own folder.
    Install {
        agent: String,
    },
    /// The workflow to be learned from a run, as the user last left its draft.
    Workflow {
        run: RunId,
    },
    /// Makes a skill of this text, in place of the run's draft.
    ApproveWorkflow {
        run: RunId,
        text: String,
    },
    /// Measures each run's workspace, and frees what holds no unaccepted work.
    Collect {
        project: PathBuf,
        dry_run: bool,
        /// Also frees a workspace whose only unaccepted work is what accept left out.
        #[serde(default)]
        force: bool,
    },
    /// Without a step, from the run's files as they are. An empty name or agent is chosen by the supervisor.
    Fork {
        run: RunId,
        at: Option<StepNumber>,
        name: String,
        agent: String,
        instruction: Option<String>,
    },
    /// Of one step, or of the whole run.
    Patch {
        run: RunId,
        step: Option<StepNumber>,
    },
    Decide {
        request: RequestId,
        decision: Decision,
    },
    Steer {
        run: RunId,
        order: Order,
    },
    /// Approves, and adds allow rules: these, or without any the ones that the request proposes.
    ApproveAlways {
        request: RequestId,
        rules: Vec<String>,
        scope: RuleScope,
    },
    ProjectFile {
        project: PathBuf,
    },
    /// Trusts the project's settings while they have this text.
    Trust {
        project: PathBuf,
        text: String,
    },
    /// The file is on the supervisor's machine. An empty name is chosen by the supervisor.
    Import {
        project: PathBuf,
        file: PathBuf,
        name: String,
        follow: bool,
    },
    /// The logs that Claude Code and Codex have written for a project.
    RecentLogs {
        project: PathBuf,
    },
    Export {
        run: RunId,
        format: ExportFormat,
        mask: bool,
    },
    Search {
        project: Option<PathBuf>,
        words: Vec<String>,
        limit: usize,
    },
    History {
        project: Option<PathBuf>,
    },
    /// From the MCP bridge. The token stands for one run.
    Tool {
        token: String,
        call: ToolUse,
    },
}

/// What a user tells a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Say {
        text: String,
        now: bool,
    },
    Pause,
    SetGoal(Box<Goal>),
    /// Adds what another shard has left to this one's backlog.
    TakeOver {
        items: Vec<String>,
        from: String,
    },
    /// Takes these out of a stopped shard's backlog, since the shards `to` have them now.
    HandOver {
        items: Vec<String>,
        to: Vec<String>,
    },
    Resume,
    ChooseModel {
        model: String,
    },
    /// What is absent stays as it is.
    Set {
        approve: Option<crate::run::ApprovalMode>,
        model: Option<String>,
        effort: Option<String>,
    },
    RollBack {
        to: StepNumber,
        dry_run: bool,
        note: Option<String>,
        /// Whether the agent forgets what came later, if it can. Unless it is said, only our own agent does.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rewind: Option<bool>,
    },
    /// No picks stand for all the changes.
    Accept {
        picks: Vec<Pick>,
        destination: Destination,
        force: bool,
        /// Even though the goal is not met. Unlike `force`, it waives nothing else.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        despite_goal: bool,
    },
    UndoAccept,
    Reject {
        picks: Vec<Pick>,
    },
    Sync,
    /// Starts or stops the project's `preview` command.
    Preview {
        on: bool,
    },
    /// Ends a run that has no unaccepted work, and frees its workspace.
    Archive,
    /// Takes back an "always" for this run.
    RemoveRule {
        rule: String,
    },
    MarkViewed {
        paths: Vec<String>,
        checkpoint: Option<CheckpointId>,
    },
    /// Takes the findings with these ids out of the run's review for good.
    Dismiss {
        findings: Vec<String>,
    },
    /// Starts experiments with the run's tests, which end by themselves. Without `seconds`, the setting holds.
    Prove {
        seconds: Option<u64>,
    },
    StopProving,
    MarkSeen {
        step: StepNumber,
    },
    /// The user is about to edit the workspace: pauses a run that is working.
    BeginEditing,
    /// Makes a step of what the user changed.
    EndEditing {
        resume: bool,
    },
    Discard {
        force: bool,
        /// The files that the user agreed to lose. It is refused if a stopped run has others by now.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shown: Option<ObjectId>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolUse {
    AskUser {
        question: String,
        options: Vec<String>,
    },
    Progress,
    Submit {
        items: Vec<String>,
    },
    GiveUp {
        reason: String,
    },
    /// From the agent's hook: what this subagent has yet to be told.
    Mail {
        subagent: String,
    },
    /// From the agent's hook, as a turn ends: all the prompts that it has scheduled for itself.
    Schedule {
        prompts: Vec<String>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done,
    Project(PathBuf),
    Agents(Vec<AgentOffer>),
    Run(Box<Run>),
    /// To a `Start` whose ticket has this run already.
    AlreadyStarted(Box<Run>),
    Issue(Box<crate::run::IssueTask>),
    Outgoing(Box<crate::run::Outgoing>),
    Watcher(Option<Box<crate::run::WatchStatus>>),
    Runs {
        runs: Vec<Run>,
        sequence: Sequence,
    },
    Records(Vec<Record>),
    /// `checkpoint` holds the later side of the files.
    Review {
        files: Vec<ReviewFile>,
        checkpoint: Option<CheckpointId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        review: Option<Box<Review>>,
    },
    Findings(Box<Review>),
    Files(Vec<String>),
    Collisions(Vec<Collision>),
    Guest {
        guest: PathBuf,
        commit: Option<String>,
        /// Of the host's Foredeck. The first release does not say.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        version: Option<String>,
    },
    Objects(Vec<crate::run::ObjectId>),
    Contents(Vec<String>),
    /// `objects` are those that its left-out files consist of.
    Selection {
        selection: crate::run::Selection,
        objects: Vec<crate::run::ObjectId>,
    },
    Checkout(crate::run::CheckoutState),
    Lags(Vec<Lag>),
    #[serde(rename = "passages")]
    LandResults(Vec<LandResult>),
    Proposal(Proposal),
    DefaultApproval(DefaultApproval),
    Rules(Vec<ListedRule>),
    SkillFile {
        path: PathBuf,
        text: String,
    },
    Collected(Collection),
    Patch {
        patch: Bytes,
        left_out: Vec<FilePath>,
    },
    RolledBack(RollbackReport),
    Outcome(Outcome),
    Allowed(Vec<String>),
    /// The notes say what of the file is not in its runs.
    Imported {
        runs: Vec<Run>,
        notes: Vec<String>,
    },
    RecentLogs(Vec<RecentLog>),
    AdoptionOffers(Vec<super::AdoptionOffer>),
    Exported(Export),
    Hits {
        hits: Vec<crate::run::Hit>,
        has_more: bool,
    },
    History(Vec<crate::run::PastRun>),
    ProjectFile {
        text: Option<String>,
        awaits_trust: bool,
        warnings: Vec<Problem>,
    },
    Text(String),
}

/// An agent that a run can be started with. The default comes first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentOffer {
    pub name: String,
    /// What to do first, if it is not installed.
    pub missing: Option<String>,
    /// The package that [`Command::Install`] would fetch for it.
    pub package: Option<String>,
    /// It comes from the ACP registry, and Foredeck has not been tried with it.
    #[serde(default)]
    pub is_untested: bool,
    /// What it offered in its latest run.
    pub models: Vec<Offer>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collection {
    pub runs: Vec<DiskUse>,
    /// Bytes in the project's checkpoint store before, and of those the ones that no run needs.
    pub store: u64,
    pub store_freed: u64,
    /// The download caches that the project's contained runs share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caches: Option<DiskUse>,
    /// The workspace that was set up for the project's next run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spare: Option<DiskUse>,
    /// The project's pods, on every cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodUse>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodUse {
    pub name: String,
    /// Without a reason it is deleted.
    pub kept_because: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskUse {
    pub name: String,
    pub bytes: u64,
    /// Why the workspace stays. Without a reason it is removed.
    pub kept_because: Option<String>,
}

/// The setting `default_approve`, or else `auto` wherever the sandbox passes its self-test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DefaultApproval {
    pub mode: crate::run::ApprovalMode,
    pub is_set: bool,
}

impl DefaultApproval {
    pub const OFFER: &str = "A sandbox works here, so tests, builds and installs can go ahead unasked. With \
                             `default_approve = \"auto\"` in config.toml, `foredeck run` uses it too.";

    /// Whether `run` would ask about more than it needs to.
    pub fn is_worth_offering(self) -> bool {
        !self.is_set && self.mode == crate::run::ApprovalMode::Auto
    }
}

impl Command {
    pub fn starting(assignment: Assignment, attempts: Option<usize>, shards: Option<usize>) -> Self {
        match (Box::new(assignment), attempts, shards) {
            (assignment, _, Some(shards)) => Self::Shard { assignment, shards },
            (assignment, Some(attempts), None) => Self::Attempt { assignment, attempts },
            (assignment, None, None) => Self::Start(assignment),
        }
    }

    /// A client started by an agent can read runs, but cannot approve or steer them.
    /// Every command is listed, so that a new one cannot be allowed by oversight.
    pub fn decides_or_steers(&self) -> bool {
        match self {
            Self::Once { command, .. } => command.decides_or_steers(),
            Self::Shutdown
            | Self::Guest(_)
            | Self::Start(_)
            | Self::Attach { .. }
            | Self::StartAttached { .. }
            | Self::Terminal(_)
            | Self::Adopt { .. }
            | Self::Attempt { .. }
            | Self::Shard { .. }
            | Self::Github(_)
            | Self::Land { .. }
            | Self::SettleProposal { .. }
            | Self::RemoveRule { .. }
            | Self::Install { .. }
            | Self::ApproveWorkflow { .. }
            | Self::Collect { .. }
            | Self::Fork { .. }
            | Self::AskReviewer { .. }
            | Self::Decide { .. }
            | Self::Steer { .. }
            | Self::ApproveAlways { .. }
            | Self::Trust { .. }
            | Self::Import { .. } => true,
            Self::Hello { .. }
            | Self::Ping
            | Self::Locate { .. }
            | Self::Agents { .. }
            | Self::Rehearse { .. }
            | Self::List { .. }
            | Self::Find { .. }
            | Self::Look { .. }
            | Self::Watch { .. }
            | Self::WatchElsewhere { .. }
            | Self::Steps { .. }
            | Self::Review { .. }
            | Self::Findings { .. }
            | Self::Files { .. }
            | Self::Collisions { .. }
            | Self::Checkout { .. }
            | Self::Lags { .. }
            | Self::Propose { .. }
            | Self::DefaultApproval
            | Self::Rules { .. }
            | Self::Workflow { .. }
            | Self::Patch { .. }
            | Self::ProjectFile { .. }
            | Self::RecentLogs { .. }
            | Self::AdoptionOffers { .. }
            | Self::Export { .. }
            | Self::Search { .. }
            | Self::History { .. }
            | Self::Tool { .. } => false,
        }
    }
}
