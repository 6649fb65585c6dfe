//! The task that owns one agent process and its connection.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, UntypedMessage, on_receive_notification, on_receive_request};
use tokio::sync::mpsc::{Sender, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::bursts::Bursts;
use super::event::{AgentEvent, SessionFacts};
use super::incoming::Translator;
use super::message::Message;
use super::order::Order;
use super::session::{Session, is_disconnection};
use super::setup::Setup;
use super::transport::{self, ErrorTail};
use super::turn::QUIET;
use crate::problem::Problem;
use crate::process::{Kept, describe_exit};

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Driver {
    pub setup: Arc<Setup>,
    pub events: Sender<AgentEvent>,
    pub orders: UnboundedSender<Order>,
    pub translator: Arc<Mutex<Translator>>,
    pub reporting: Arc<tokio::sync::Mutex<()>>,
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
        let bursts = Bursts::default();
        let lines = transport::lines(input, output, self.events.clone(), bursts.clone());
        let connection = Client
            .v1()
            .on_receive_notification(
                async move |_marker: UntypedMessage, _: ConnectionTo<Agent>| {
                    for message in bursts.take_oldest() {
                        on_update.translate(|it| it.notification(&message.method, &message.parameters)).await;
                    }
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |message: UntypedMessage, responder: Responder, _: ConnectionTo<Agent>| {
                    on_request.translate(|it| it.request(&message.method, &message.params, responder)).await
                },
                on_receive_request!(),
            )
            .connect_with(lines, async |connection: ConnectionTo<Agent>| Ok(self.converse(connection, orders).await));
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

    /// Reports what a change to the translator has brought about. Events keep their order across tasks.
    async fn translate<T>(&self, change: impl FnOnce(&mut Translator) -> T) -> T {
        let _in_order = self.reporting.lock().await;
        let (result, events, has_left_mode) = {
            let mut translator = self.translator();
            (change(&mut translator), translator.take_events(), translator.take_mode_change())
        };
        if has_left_mode {
            let _ = self.orders.send(Order::RestoreMode);
        }
        for event in events {
            if matches!(event, AgentEvent::Woke) {
                let _ = self.orders.send(Order::WatchForQuiet);
            }
            self.report(event).await;
        }
        result
    }

    /// Sends at once; the task waits for the response.
    fn prompt(&self, session: Session, message: &Message) -> JoinHandle<()> {
        let (driver, response) = (self.clone(), session.prompt(message));
        tokio::spawn(async move {
            let response = response.await;
            if !response.as_ref().is_err_and(is_disconnection) {
                driver.translate(|it| it.respond(response.map_err(|error| session.explain(&error)))).await;
            }
        })
    }

    /// An agent takes steering only while a prompt is open. In the rest of a turn, a prompt joins in the same way.
    async fn steer(&self, session: Session, message: Message) {
        let awaits_response = self.translator().turn.awaits_response();
        let has_joined = awaits_response && session.steer(&message).await;
        let _in_order = self.reporting.lock().await;
        let may_prompt = {
            let mut translator = self.translator();
            let may_prompt = !has_joined && translator.turn.is_open() && !translator.turn.awaits_response();
            may_prompt.then(|| translator.prompt()).is_some()
        };
        if may_prompt {
            self.prompt(session, &message);
        }
        self.report(AgentEvent::Steered(has_joined || may_prompt)).await;
    }

    /// Gives the problem if the handshake failed, and nothing if the agent went away.
    async fn converse(&self, connection: ConnectionTo<Agent>, mut orders: UnboundedReceiver<Order>) -> Option<Problem> {
        let session = match timeout(
            HANDSHAKE_PATIENCE,
            Session::open(connection.clone(), &self.setup, Arc::clone(&self.translator)),
        )
        .await
        {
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
        let options = self.translator().options.clone();
        self.report(AgentEvent::Ready(Box::new(SessionFacts { options, ..session.facts.clone() }))).await;
        let mut turn = None;
        loop {
            let is_guessed = self.translator().turn.is_guessed();
            let order = tokio::select! {
                order = orders.recv() => order?,
                () = connection.incoming_closed() => break,
                () = tokio::time::sleep(QUIET / 8), if is_guessed => Order::WatchForQuiet,
            };
            let (driver, session) = (self.clone(), session.clone());
            match order {
                Order::Prompt(message) => {
                    self.translator().prompt();
                    turn = Some(self.prompt(session, &message));
                }
                Order::Steer(message) => drop(tokio::spawn(async move { driver.steer(session, message).await })),
                Order::Interface(_) => {}
                Order::Cancel => session.cancel(&self.translator().turn.cancel()),
                Order::WatchForQuiet => drop(tokio::spawn(async move { driver.translate(|_| ()).await })),
                Order::RestoreMode => drop(tokio::spawn(async move {
                    if let Some(caveat) =
                        session.set_mode().await.unwrap_or_else(|error| Some(session.explain(&error).cause))
                    {
                        driver.report(AgentEvent::Unsupported(caveat)).await;
                    }
                })),
                Order::Choose(setting, wanted, reply) => drop(tokio::spawn(async move {
                    let chosen = session.choose(setting, &wanted).await;
                    reply.send(chosen.map(|()| driver.translator().options.clone()))
                })),
            }
        }
        // An agent may answer a prompt and exit; the answer must be heard first.
        let _ = timeout(Duration::from_secs(1), turn?).await;
        None
    }
}
