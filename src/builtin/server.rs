//! The ACP server on stdio. Messages are read as plain JSON, as in `acp`.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Error, Lines, UntypedMessage, on_receive_notification, on_receive_request};
use futures::{Sink, Stream};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::client::Client;
use super::conversation::Conversation;
use super::model::{Model, Script};
use super::options::Options;
use super::secrets::Secrets;
use super::session::{Session, Steering, read_prompt};
use super::tools::{Place, Tools};
use super::{briefing, turn};
use crate::config::{Folders, Settings};
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::process::{Environment, blocking};

const INVALID_PARAMETERS: i32 = -32602;
const FAILED: i32 = -32603;

type Connection = ConnectionTo<agent_client_protocol::Client>;

struct Server {
    folders: Folders,
    /// Holds a file for each conversation.
    store: PathBuf,
    script: Option<Script>,
    client_is_foredeck: AtomicBool,
    sessions: Mutex<HashMap<String, Arc<Handle>>>,
}

/// What can be done to a session while a turn holds it.
struct Handle {
    session: tokio::sync::Mutex<Session>,
    steering: Steering,
    cancels: watch::Sender<()>,
    secrets: Secrets,
}

/// Returns when the client closes the input, or on a signal to stop.
pub async fn serve(folders: Folders, store: Option<PathBuf>, script: Option<Script>) -> Result<()> {
    let store = store.unwrap_or_else(|| folders.state.join("sessions"));
    let server =
        Arc::new(Server { folders, store, script, client_is_foredeck: false.into(), sessions: Mutex::default() });
    let (on_notification, on_request) = (server.clone(), server.clone());
    let listen = |kind| signal(kind).map_err(Problem::internal);
    let (mut terminated, mut interrupted) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let connection = Agent
        .v1()
        .on_receive_notification(
            async move |message: UntypedMessage, _: Connection| {
                if message.method == "session/cancel" {
                    let _ = on_notification.find(&message.params).map(|handle| handle.cancels.send_replace(()));
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |message: UntypedMessage, responder: Responder, connection: Connection| {
                on_request.dispatch(message, responder, connection)
            },
            on_receive_request!(),
        )
        .connect_with(standard_streams(), async |connection: Connection| {
            connection.incoming_closed().await;
            Ok(())
        });
    let outcome = tokio::select! {
        outcome = connection => outcome,
        _ = terminated.recv() => Ok(()),
        _ = interrupted.recv() => Ok(()),
    };
    server.sessions().clear();
    outcome.map_err(|error| {
        let remedy =
            "`foredeck agent` is for an ACP client to start. To use it yourself: `foredeck run --agent builtin`.";
        Problem::new(format!("the connection to the client failed: {}", error.message), remedy)
    })
}

fn standard_streams() -> Lines<impl Sink<String, Error = io::Error>, impl Stream<Item = io::Result<String>>> {
    let outgoing = futures::sink::unfold(tokio::io::stdout(), |mut output, line: String| async move {
        output.write_all((line + "\n").as_bytes()).await?;
        output.flush().await.map(|()| output)
    });
    let incoming = futures::stream::unfold(BufReader::new(tokio::io::stdin()).split(b'\n'), |mut lines| async {
        loop {
            let line = lines.next_segment().await.transpose()?.map(|line| String::from_utf8_lossy(&line).into_owned());
            if !line.as_ref().is_ok_and(|line| line.trim().is_empty()) {
                return Some((line, lines));
            }
        }
    });
    Lines::new(Box::pin(outgoing), Box::pin(incoming))
}

fn respond(responder: Responder, result: Result<Value>) -> Result<(), Error> {
    match result {
        Ok(response) => responder.respond(response),
        Err(Problem { cause, remedy, kind }) => responder.respond_with_error(Error::new(
            if kind == ProblemKind::Usage { INVALID_PARAMETERS } else { FAILED },
            format!("{cause}. {remedy}"),
        )),
    }
}

/// Work that waits must not hold up the messages behind it.
fn respond_later(
    responder: Responder,
    work: impl Future<Output = Result<Value>> + Send + 'static,
) -> Result<(), Error> {
    tokio::spawn(async move { respond(responder, tokio::spawn(work).await.map_err(Problem::internal).flatten()) });
    Ok(())
}

impl Server {
    fn sessions(&self) -> MutexGuard<'_, HashMap<String, Arc<Handle>>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, parameters: &Value) -> Result<Arc<Handle>> {
        let id = parameters["sessionId"].as_str().unwrap_or_default();
        self.sessions().get(id).cloned().ok_or_else(|| no_session(id))
    }

    fn dispatch(
        self: &Arc<Self>,
        message: UntypedMessage,
        responder: Responder,
        connection: Connection,
    ) -> Result<(), Error> {
        let UntypedMessage { method, params: parameters } = message;
        match method.as_str() {
            "initialize" => respond(responder, Ok(self.initialize(&parameters))),
            "session/new" | "session/load" | "session/resume" => {
                respond_later(responder, self.clone().open(method, parameters, connection))
            }
            "session/prompt" => match self.prompt(parameters) {
                Ok(turn) => respond_later(responder, turn),
                Err(problem) => respond(responder, Err(problem)),
            },
            "_session/steering" => respond(responder, self.steer(&parameters)),
            "session/set_config_option" => respond(responder, self.set_option(&parameters)),
            "session/close" => respond(responder, self.close(&parameters)),
            _ => responder.respond_with_error(Error::method_not_found()),
        }
    }

    fn initialize(&self, parameters: &Value) -> Value {
        self.client_is_foredeck.store(parameters["clientInfo"]["name"] == "foredeck", Ordering::Relaxed);
        json!({
            "protocolVersion": 1,
            "agentInfo": {"name": "foredeck", "title": "Foredeck's agent", "version": env!("CARGO_PKG_VERSION")},
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "sessionCapabilities": {"resume": {}, "close": {}},
            },
            "authMethods": [],
            "_meta": {"steering": {"supported": true}, "rewind": {"supported": true}},
        })
    }

    async fn open(self: Arc<Self>, method: String, parameters: Value, connection: Connection) -> Result<Value> {
        let folder = PathBuf::from(parameters["cwd"].as_str().unwrap_or_default());
        if !folder.is_absolute() || !folder.is_dir() {
            return Err(Problem::usage("`cwd` is not the absolute path of a folder", "Give the project's folder."));
        }
        let folder = folder.canonicalize().at("find", &folder)?;
        let (settings, environment) = (Settings::load(&self.folders)?, Environment::current());
        let model = Model::new(settings.model.clone(), &environment, self.script)?;
        let (secrets, environment) = Secrets::take(&settings.model, environment);
        let (is_new, is_foredeck) = (method == "session/new", self.client_is_foredeck.load(Ordering::Relaxed));

        let id = match is_new {
            true => format!("{:016x}", getrandom::u64().map_err(Problem::internal)?),
            false => parameters["sessionId"].as_str().unwrap_or_default().to_owned(),
        };
        let location = self.store.join(format!("{id}.jsonl"));
        let conversation = if is_new {
            let folder = folder.clone();
            blocking(move || Conversation::create(&location, briefing::instructions(&folder, !is_foredeck))).await?
        } else if id.bytes().all(|byte| byte.is_ascii_hexdigit()) && location.exists() {
            // Only one may write to the file.
            if let Ok(open) = self.find(&parameters) {
                self.close(&parameters)?;
                drop(open.session.lock().await);
            }
            let mut conversation = Conversation::load(&location)?;
            conversation.close_calls(true)?;
            conversation
        } else {
            return Err(no_session(&id));
        };

        let tools = Tools::start(Place::new(folder, environment), &settings, &parameters["mcpServers"]).await?;
        let client = Client { connection, session: id.clone(), secrets: secrets.clone(), is_foredeck };
        let session =
            Session { client, conversation, model, tools, cost: None, calibration: (0, 0), has_restarted: !is_new };
        if method == "session/load" {
            session.replay();
        }
        let options = Options::of(&session.model);
        let mut response = options.describe();
        if is_new {
            response["sessionId"] = id.as_str().into();
        }
        let (steering, cancels) = (Steering::new(options), watch::Sender::new(()));
        self.sessions().insert(id, Arc::new(Handle { session: session.into(), steering, cancels, secrets }));
        Ok(response)
    }

    /// Listens for cancels and steering from now on, since either may follow before the turn has begun.
    fn prompt(&self, parameters: Value) -> Result<impl Future<Output = Result<Value>> + use<>> {
        let (handle, prompt) = (self.find(&parameters)?, read_prompt(&parameters["prompt"])?);
        let mut cancels = handle.cancels.subscribe();
        handle.steering.open();
        Ok(async move {
            let mut session = handle.session.lock().await;
            if let Some(after) =
                parameters["_meta"]["rewind"].get("after").filter(|after| after.is_null() || after.is_string())
            {
                session.rewind(after.as_str());
            }
            let cancelled = async { drop(cancels.changed().await) };
            turn::run(&mut session, &handle.steering, prompt, cancelled).await.map_err(|mut problem| {
                handle.secrets.hide(&mut problem.cause);
                problem
            })
        })
    }

    fn steer(&self, parameters: &Value) -> Result<Value> {
        let joined = self.find(parameters)?.steering.offer(read_prompt(&parameters["prompt"])?);
        Ok(json!({"outcome": if joined { "injected" } else { "promptRequired" }}))
    }

    fn set_option(&self, parameters: &Value) -> Result<Value> {
        let options = &self.find(parameters)?.steering.options;
        let field = |name: &str| parameters[name].as_str().unwrap_or_default();
        options.set(field("configId"), field("value"))?;
        Ok(options.describe())
    }

    fn close(&self, parameters: &Value) -> Result<Value> {
        self.find(parameters)?.cancels.send_replace(());
        self.sessions().remove(parameters["sessionId"].as_str().unwrap_or_default());
        Ok(json!({}))
    }
}

fn no_session(id: &str) -> Problem {
    Problem::usage(format!("there is no session `{id}`"), "Start or load one first.")
}
