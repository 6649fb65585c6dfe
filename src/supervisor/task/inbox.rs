//! A run's open requests, and who waits for each.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::acp::{self, Dialog, DialogId, Form, PermissionReply};
use crate::policy::Grant;
use crate::problem::Result;
use crate::protocol::Reply;
use crate::run::{
    Approval, Author, Event, Question, Request, RequestDetail, RequestId, Step, StepKind, StepNumber, StepStatus,
};
use crate::sandbox::Crossing;
use crate::supervisor::job::Replier;
use crate::supervisor::prompts;
use crate::supervisor::recorder::Recorder;
use crate::text::one_line;

/// Who waits for a request's outcome. Dropping one tells the agent that the request is withdrawn.
pub enum Asker {
    Permission {
        steps: Vec<StepNumber>,
        reply: PermissionReply,
        /// What the sandbox lets through if it is approved.
        grant: Grant,
    },
    Boundary(Waiting),
    /// The agent asks to leave its own plan mode.
    Plan(PermissionReply),
    Form {
        form: Form,
        reply: acp::Reply,
    },
    /// `ask_user`, until its deadline. After that the answer goes as a message.
    Tool(Option<(Replier, Instant)>),
    /// The supervisor itself, before it starts the agent.
    Payer,
}

impl Asker {
    /// Present if it comes from the agent's own interface.
    fn dialog(&mut self) -> Option<&mut Dialog> {
        match self {
            Self::Permission { reply, .. } | Self::Plan(reply) => reply.dialog(),
            Self::Form { reply, .. } => reply.dialog(),
            Self::Boundary(_) | Self::Tool(_) | Self::Payer => None,
        }
    }
}

/// All that waits at the sandbox's boundary for the same thing.
pub struct Waiting {
    /// "a connection to docs.rs"
    pub what: String,
    pub step: Option<StepNumber>,
    pub crossings: Vec<Crossing>,
}

/// How often a request at the boundary is checked for whether its program still waits.
const WAITING_CHECK: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Inbox {
    askers: BTreeMap<RequestId, Asker>,
}

impl Inbox {
    pub fn asker(&mut self, id: RequestId) -> Option<&mut Asker> {
        self.askers.get_mut(&id)
    }

    pub fn take_asker(&mut self, id: RequestId) -> Option<Asker> {
        self.askers.remove(&id)
    }

    /// Has the agent's own interface show the request too, if it can.
    fn add(&mut self, id: RequestId, mut asker: Asker, reason: &str) {
        let must_prepare = matches!(&asker, Asker::Permission { grant, .. } if !grant.is_empty());
        asker.dialog().into_iter().for_each(|dialog| dialog.show(reason, must_prepare));
        self.askers.insert(id, asker);
    }

    pub fn request_of(&mut self, dialog: DialogId) -> Option<RequestId> {
        self.askers.iter_mut().find_map(|(&id, asker)| (asker.dialog()?.id() == dialog).then_some(id))
    }

    pub fn is_in_dialog(&mut self, id: RequestId) -> bool {
        self.asker(id).and_then(Asker::dialog).is_some_and(|dialog| dialog.is_shown())
    }

    /// Fails if the user has just answered it in the agent's own interface.
    pub fn require_unanswered(&mut self, id: RequestId) -> Result<()> {
        let is_answered = self.asker(id).and_then(Asker::dialog).is_some_and(|dialog| dialog.is_answered());
        (!is_answered).then_some(()).ok_or_else(|| id.closed())
    }

    /// Whether the agent is waiting inside a call for the user.
    pub fn blocks_agent(&self) -> bool {
        self.askers.values().any(|asker| !matches!(asker, Asker::Tool(None) | Asker::Boundary(_)))
    }

    pub fn asks_for_payer(&self) -> bool {
        self.askers.values().any(|asker| matches!(asker, Asker::Payer))
    }

    pub fn deadline(&self) -> Option<Instant> {
        let deadline =
            |asker: &Asker| if let Asker::Tool(Some((_, deadline))) = asker { Some(*deadline) } else { None };
        let check = self.at_boundary().next().map(|_| Instant::now() + WAITING_CHECK);
        self.askers.values().filter_map(deadline).chain(check).min()
    }

    pub fn at_boundary(&self) -> impl Iterator<Item = &Waiting> {
        self.askers.values().filter_map(|asker| if let Asker::Boundary(waiting) = asker { Some(waiting) } else { None })
    }

    pub fn waiting_for(&mut self, what: &str) -> Option<&mut Waiting> {
        self.askers.values_mut().find_map(|asker| match asker {
            // Two commands may differ only beyond what their description shows.
            Asker::Boundary(waiting)
                if waiting.what == what && matches!(waiting.crossings[..], [Crossing::Connection(_), ..]) =>
            {
                Some(waiting)
            }
            _ => None,
        })
    }

    pub fn ask_at_boundary(&mut self, recorder: &mut Recorder, summary: String, approval: Approval, waiting: Waiting) {
        let id = recorder.open_request(
            waiting.step.unwrap_or(recorder.run().last_step),
            summary,
            RequestDetail::Approval(approval),
        );
        self.askers.insert(id, Asker::Boundary(waiting));
    }

    /// The request belongs to the first of the steps.
    pub fn ask_approval(
        &mut self,
        recorder: &mut Recorder,
        summary: String,
        approval: Approval,
        steps: Vec<StepNumber>,
        (reply, grant): (PermissionReply, Grant),
    ) {
        let reason = format!("Foredeck asks, because {}.", crate::text::printable(&approval.reason));
        let id = recorder.open_request(
            steps.first().copied().unwrap_or_default(),
            summary,
            RequestDetail::Approval(approval),
        );
        self.add(id, Asker::Permission { steps, reply, grant }, &reason);
    }

    pub fn await_plan(&mut self, id: RequestId, reply: PermissionReply) {
        self.add(id, Asker::Plan(reply), "");
    }

    pub fn ask_question(&mut self, recorder: &mut Recorder, question: Question, asker: Asker) {
        let author = if matches!(asker, Asker::Payer) { Author::Foredeck } else { Author::Agent };
        let id = open_question(recorder, author, question);
        self.add(id, asker, "");
    }

    /// Asks the form's next question, or submits it when none is left.
    pub fn ask_form(&mut self, recorder: &mut Recorder, form: Form, reply: acp::Reply, follows: Option<RequestId>) {
        match form.question().cloned() {
            Some(question) => {
                self.ask_question(recorder, Question { follows, ..question }, Asker::Form { form, reply })
            }
            None => reply.send(form.submission()),
        }
    }

    /// Tells `ask_user` calls that are about to time out, or whose turn is over, to expect a message.
    pub fn release_slow_questions(&mut self, is_in_turn: bool) {
        for asker in self.askers.values_mut() {
            if let Asker::Tool(waiting) = asker
                && let Some((reply, _)) = waiting.take_if(|(_, deadline)| *deadline <= Instant::now() || !is_in_turn)
            {
                let _ = reply.send(Ok(Reply::Text(prompts::ANSWER_PENDING.to_owned())));
            }
        }
    }

    /// Gives the steps whose approval is withdrawn.
    #[must_use]
    pub fn withdraw(&mut self, recorder: &mut Recorder, which: impl Fn(Option<&Asker>) -> bool) -> Vec<StepNumber> {
        let withdrawn = recorder.run().requests.iter().filter(|request| which(self.askers.get(&request.id)));
        let mut undecided = Vec::new();
        for request in withdrawn.cloned().collect::<Vec<_>>() {
            recorder.record(Event::Closed { request: request.id, decision: None });
            match self.askers.remove(&request.id) {
                Some(Asker::Permission { steps, .. }) => undecided.extend(steps),
                Some(Asker::Plan(reply)) => reply.decide(false),
                Some(Asker::Tool(Some((reply, _)))) => drop(reply.send(Ok(Reply::Text(prompts::WITHDRAWN.to_owned())))),
                _ => {}
            }
            if matches!(request.detail, RequestDetail::Question(_)) {
                close_question(recorder, &request, StepStatus::Failed, "withdrawn");
            }
        }
        undecided
    }
}

pub fn open_question(recorder: &mut Recorder, author: Author, question: Question) -> RequestId {
    let summary = one_line(&question.question, 300);
    let step =
        recorder.add_step(author, Step::new(StepKind::Question, StepStatus::Running, format!("Asks: {summary}")));
    recorder.add_text(step, &question.question);
    recorder.open_request(step, summary, RequestDetail::Question(question))
}

pub fn close_question(recorder: &mut Recorder, request: &Request, status: StepStatus, answer: &str) {
    let summary = format!("Asked: {} → {}", one_line(&request.summary, 120), one_line(answer, 80));
    recorder.change_step(request.step, |step| (step.status, step.summary) = (status, summary));
    recorder.add_text(request.step, &format!("\n→ {answer}"));
}
