//! The task that owns one agent process and its connection.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, Error, UntypedMessage, on_receive_notification, on_receive_request};
use tokio::sync::mpsc::{Sender, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::incoming::{Translator, credential};
use super::session::{Session, is_disconnection};
use super::transport::{self, ErrorTail};
use super::{AgentEvent, Message, Setup};
use crate::problem::{Problem, Result};
use crate::process::{Kept, describe_exit};

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(120);

pub enum Order {
    Prompt(Message),
    Steer(Message),
    Cancel,
    RestoreMode,
    ChooseModel(String, oneshot::Sender<Result<String>>),
}

#[derive(Clone)]
pub struct Driver {
    pub setup: Arc<Setup>,
    pub events: Sender<AgentEvent>,
    pub orders: UnboundedSender<Order>,
    pub translator: Arc<Mutex<Translator>>,
}

impl Driver {
    fn translator(&self) -> MutexGuard<'_, Translator> {
        self.translator.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn report(&self, event: AgentEvent) {
        // The run may have let go of this agent already.
        let _ = self.events.send(event).await;
    }

    /// Returns once the process and all its descendants are gone, which the run brings about by
    /// closing the channel of events.
    pub async fn run(self, mut process: Kept, orders: UnboundedReceiver<Order>) {
        let child = &mut process.child;
        let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return;
        };
        let tail = ErrorTail::default();
        let following = tokio::spawn(tail.clone().follow(errors));
        let (on_update, on_request) = (self.clone(), self.clone());
        let connection = Client
            .v1()
            .on_receive_notification(
                async move |message: UntypedMessage, _: ConnectionTo<Agent>| {
                    on_update.notified(&message).await;
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |message: UntypedMessage, responder: Responder, _: ConnectionTo<Agent>| {
                    on_request.asked(&message, responder).await
                },
                on_receive_request!(),
            )
            .connect_with(
                transport::lines(input, output, self.events.clone()),
                async |connection: ConnectionTo<Agent>| Ok(self.converse(connection, orders).await),
            );
        let problem = tokio::select! {
            outcome = connection => outcome.ok().flatten(),
            () = self.events.closed() => None,
            // If its keeper is killed, the agent's output stays open.
            () = async { process.wait().await; tokio::time::sleep(Duration::from_secs(2)).await } => None,
        };
        let exit = match problem.is_none() && !self.events.is_closed() {
            true => timeout(Duration::from_secs(3), process.wait()).await.ok(),
            false => None,
        };
        process.end().await;
        let _ = timeout(Duration::from_millis(200), following).await;
        let problem = problem.unwrap_or_else(|| {
            let ending =
                exit.map_or("closed its output".to_owned(), |exit| format!("exited with {}", describe_exit(exit)));
            self.death(&ending, &tail.last_lines())
        });
        self.report(AgentEvent::Ended(problem)).await;
    }

    fn death(&self, ending: &str, errors: &str) -> Problem {
        let title = &self.setup.profile.title;
        match errors {
            "" => Problem::new(
                format!("{title} {ending} and wrote nothing to stderr"),
                "Check that its command starts an ACP agent, then resume the run.",
            ),
            _ => Problem::new(
                format!("{title} {ending}. Its last stderr:\n{errors}"),
                "Deal with that, then resume the run.",
            ),
        }
    }

    async fn notified(&self, message: &UntypedMessage) {
        if let Some(credential) =
            credential(&message.params["authStatus"]).filter(|_| message.method == "_auth/status_update")
        {
            self.report(AgentEvent::Credential(credential)).await;
        }
        if message.method != "session/update" {
            return;
        }
        let update = &message.params["update"];
        if self.translator().leaves_mode(update) {
            let _ = self.orders.send(Order::RestoreMode);
        }
        let event = self.translator().update(update);
        if let Some(event) = event {
            self.report(event).await;
        }
    }

    async fn asked(&self, message: &UntypedMessage, responder: Responder) -> Result<(), Error> {
        let event = self.translator().request(&message.method, &message.params, responder);
        match event {
            Ok(event) => self.report(event).await,
            Err(responder) => responder.respond_with_error(Error::method_not_found())?,
        }
        Ok(())
    }

    /// Gives the problem if the handshake failed, and nothing if the agent went away.
    async fn converse(&self, connection: ConnectionTo<Agent>, mut orders: UnboundedReceiver<Order>) -> Option<Problem> {
        let session = match timeout(HANDSHAKE_PATIENCE, Session::open(connection.clone(), &self.setup)).await {
            Ok(Ok(session)) => session,
            Ok(Err(problem)) => return problem,
            Err(_) => {
                let cause = format!(
                    "{} did not answer within {} seconds",
                    self.setup.profile.title,
                    HANDSHAKE_PATIENCE.as_secs()
                );
                return Some(Problem::new(
                    cause,
                    "Check that its command starts an ACP agent on stdio, then resume the run.",
                ));
            }
        };
        self.report(AgentEvent::Ready(session.facts.clone())).await;
        let mut turn = None;
        loop {
            let order = tokio::select! {
                order = orders.recv() => order?,
                () = connection.incoming_closed() => break,
            };
            let (driver, session) = (self.clone(), session.clone());
            match order {
                Order::Prompt(message) => {
                    self.translator().begin_turn();
                    let response = session.prompt(&message);
                    turn = Some(tokio::spawn(async move {
                        let response = response.await;
                        if let Some(tokens) = response
                            .as_ref()
                            .ok()
                            .and_then(|it| it["usage"]["totalTokens"].as_u64().filter(|&tokens| tokens > 0))
                        {
                            driver.report(AgentEvent::Tokens(tokens)).await;
                        }
                        if !response.as_ref().is_err_and(is_disconnection) {
                            let end = driver.translator().end_turn(response.map_err(|error| session.explain(&error)));
                            driver.report(AgentEvent::TurnEnded(end)).await;
                        }
                    }));
                }
                Order::Steer(message) => drop(tokio::spawn(async move {
                    driver.report(AgentEvent::Steered(session.steer(&message).await)).await
                })),
                Order::Cancel => session.cancel(),
                Order::RestoreMode => drop(tokio::spawn(async move { session.set_mode().await })),
                Order::ChooseModel(model, reply) => {
                    drop(tokio::spawn(async move { reply.send(session.choose_model(&model).await) }))
                }
            }
        }
        // An agent may answer a prompt and exit; the answer must be heard first.
        let _ = timeout(Duration::from_secs(1), turn?).await;
        None
    }
}
