//! Our side of the conversation: the handshake, then prompts, steering and cancels.

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::{Agent, Error, ErrorCode, UntypedMessage};
use serde_json::{Value, json};

use super::housekeeping::SERVER_NAME;
use super::incoming::failure;
use super::json::items;
use super::profile::{Profile, Quirk};
use super::{Message, Setup};
use crate::config::suggestion;
use crate::problem::{Problem, Result};
use crate::run::ModelChoice;

/// What the handshake found.
#[derive(Clone, Debug, Default)]
pub struct SessionFacts {
    pub id: String,
    /// The earlier conversation is back.
    pub reloaded: bool,
    pub can_reload: bool,
    pub can_steer: bool,
    pub can_rewind: bool,
    pub takes_images: bool,
    pub model: Option<String>,
    pub models: Vec<ModelChoice>,
}

#[derive(Clone)]
pub struct Session {
    connection: ConnectionTo<Agent>,
    profile: Profile,
    pub facts: SessionFacts,
    /// The configuration option that selects the model; older agents have `session/set_model`.
    model_option: Option<Value>,
}

/// The agent went away. Its exit says more than this error would.
pub fn is_disconnection(error: &Error) -> bool {
    agent_client_protocol::is_incoming_transport_closed(error) || agent_client_protocol::is_connection_terminated(error)
}

impl Session {
    pub async fn request(&self, method: &str, parameters: Value) -> Result<Value, Error> {
        self.connection
            .send_request(UntypedMessage { method: method.to_owned(), params: parameters })
            .block_task()
            .await
    }

    pub fn explain(&self, error: &Error) -> Problem {
        let details = error.data.as_ref().filter(|data| !data.is_null()).map(|data| {
            let text = [data, &data["message"], &data["details"]].into_iter().find_map(Value::as_str);
            text.map_or_else(|| data.to_string(), str::to_owned)
        });
        let said = details.map_or(error.message.clone(), |details| format!("{} ({details})", error.message));
        failure(&self.profile, &said, error.code == ErrorCode::AUTH_REQUIRED)
    }

    /// Fails with nothing if the agent went away.
    pub async fn open(connection: ConnectionTo<Agent>, setup: &Setup) -> Result<Self, Option<Problem>> {
        let mut session =
            Self { connection, profile: setup.profile.clone(), facts: SessionFacts::default(), model_option: None };
        match session.shake_hands(setup).await {
            Err(error) if is_disconnection(&error) => return Err(None),
            Err(error) => return Err(Some(session.explain(&error))),
            Ok(()) => {}
        }
        if let Some(model) = &setup.model {
            session.facts.model = Some(session.choose_model(model).await?);
        }
        Ok(session)
    }

    async fn shake_hands(&mut self, setup: &Setup) -> Result<(), Error> {
        let hello = json!({
            "protocolVersion": 1,
            "clientInfo": {"name": "foredeck", "title": "Foredeck", "version": env!("CARGO_PKG_VERSION")},
            // Without `fs` and `terminal`: agents work on the workspace themselves, and we observe it.
            "clientCapabilities": {"elicitation": {"form": {}}},
        });
        let hello = self.request("initialize", hello).await?;
        let capabilities = &hello["agentCapabilities"];
        let reloads = [
            ("session/resume", capabilities["sessionCapabilities"]["resume"].is_object()),
            ("session/load", capabilities["loadSession"] == true),
        ];
        self.facts.can_reload = reloads.iter().any(|(_, offered)| *offered);
        let supports =
            |extension: &str| [&hello, capabilities].iter().any(|part| part["_meta"][extension]["supported"] == true);
        (self.facts.can_steer, self.facts.can_rewind) = (supports("steering"), supports("rewind"));
        self.facts.takes_images = capabilities["promptCapabilities"]["image"] == true;

        let mut parameters = session_parameters(setup);
        let mut opened = None;
        for ((method, _), id) in reloads.iter().filter(|(_, offered)| *offered).zip(setup.reload.iter().cycle()) {
            parameters["sessionId"] = id.as_str().into();
            if let Ok(response) = self.request(method, parameters.clone()).await {
                (self.facts.id, self.facts.reloaded, opened) = (id.clone(), true, Some(response));
                break;
            }
        }
        let opened = match opened {
            Some(opened) => opened,
            None => {
                let opened = self.request("session/new", session_parameters(setup)).await?;
                opened["sessionId"].as_str().unwrap_or_default().clone_into(&mut self.facts.id);
                opened
            }
        };
        self.note_models(&opened);
        let takes_title = capabilities["sessionCapabilities"]["title"].is_object();
        if self.profile.has(Quirk::TitlesUnsupervised) && takes_title && !self.facts.reloaded {
            let project = setup.workspace.file_name().unwrap_or_default().to_string_lossy();
            let title = format!("Foredeck run in {project}");
            self.request("session/set_title", json!({"sessionId": self.facts.id, "title": title})).await?;
        }
        match self.set_mode().await {
            // An agent with no modes has none to be wrongly in.
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND && opened["modes"].is_null() => Ok(()),
            result => result,
        }
    }

    pub async fn set_mode(&self) -> Result<(), Error> {
        let Some(mode) = &self.profile.mode else { return Ok(()) };
        self.request("session/set_mode", json!({"sessionId": self.facts.id, "modeId": mode})).await.map(drop)
    }

    fn note_models(&mut self, opened: &Value) {
        let choice = |option: &Value, key: &str| {
            let id = option[key].as_str()?;
            Some(ModelChoice { id: id.to_owned(), name: option["name"].as_str().unwrap_or(id).to_owned() })
        };
        let current = match items(&opened["configOptions"])
            .find(|option| option["category"] == "model" || option["id"] == "model")
        {
            Some(option) => {
                let grouped = items(&option["options"]).flat_map(|group| items(&group["options"]));
                self.facts.models =
                    items(&option["options"]).chain(grouped).filter_map(|option| choice(option, "value")).collect();
                self.model_option = Some(option["id"].clone());
                &option["currentValue"]
            }
            None => {
                self.facts.models =
                    items(&opened["models"]["availableModels"]).filter_map(|model| choice(model, "modelId")).collect();
                &opened["models"]["currentModelId"]
            }
        };
        self.facts.model = current.as_str().map(str::to_owned);
    }

    /// Gives the model's id.
    pub async fn choose_model(&self, wanted: &str) -> Result<String> {
        let id = match self.profile.has(Quirk::TakesAnyModel) {
            true => wanted.to_owned(),
            false => find_model(&self.profile.title, &self.facts.models, wanted)?,
        };
        let chosen = match &self.model_option {
            Some(option) => {
                self.request(
                    "session/set_config_option",
                    json!({"sessionId": self.facts.id, "configId": option, "value": id}),
                )
                .await
            }
            None => self.request("session/set_model", json!({"sessionId": self.facts.id, "modelId": id})).await,
        };
        chosen.map(|_| id).map_err(|error| self.explain(&error))
    }

    /// Sends at once; the future waits for the end of the turn.
    pub fn prompt(&self, message: &Message) -> impl Future<Output = Result<Value, Error>> + use<> {
        self.connection
            .send_request(UntypedMessage {
                method: "session/prompt".to_owned(),
                params: message.parameters(&self.facts.id),
            })
            .block_task()
    }

    /// Whether the message joined the running turn.
    pub async fn steer(&self, message: &Message) -> bool {
        let mut parameters = message.parameters(&self.facts.id);
        // Otherwise a message that just misses the turn starts one whose end we would never hear of.
        parameters["_meta"] = json!({"steering": {"idleBehavior": "promptRequired"}});
        self.request("_session/steering", parameters).await.is_ok_and(|response| response["outcome"] == "injected")
    }

    pub fn cancel(&self) {
        let notification =
            UntypedMessage { method: "session/cancel".to_owned(), params: json!({"sessionId": self.facts.id}) };
        // This fails only if the agent has gone, which is reported by itself.
        let _ = self.connection.send_notification(notification);
    }
}

fn session_parameters(setup: &Setup) -> Value {
    let bridge = &setup.bridge;
    let server = json!({"name": SERVER_NAME, "command": bridge.program, "args": bridge.arguments, "env": []});
    let mut parameters = json!({"cwd": setup.workspace, "mcpServers": [server]});
    if let Some(meta) = &setup.profile.session_meta {
        parameters["_meta"] = meta.clone();
    }
    if let Some(memory) = &setup.memory {
        parameters["_meta"]["claudeCode"]["options"]["settings"]["autoMemoryDirectory"] = json!(memory);
    }
    parameters
}

/// The id of the model with this id or name.
pub fn find_model(agent: &str, models: &[ModelChoice], wanted: &str) -> Result<String> {
    let named = |model: &&ModelChoice| model.name.eq_ignore_ascii_case(wanted) || model.id.eq_ignore_ascii_case(wanted);
    models
        .iter()
        .find(|model| model.id == wanted)
        .or_else(|| models.iter().find(named))
        .map(|model| model.id.clone())
        .ok_or_else(|| {
            let ids: Vec<_> = models.iter().map(|model| model.id.as_str()).collect();
            let offered = match ids.len() {
                0 => "It offers no choice of model; start the run without one.".to_owned(),
                1..=20 => format!("It offers: {}.", ids.join(", ")),
                _ => crate::text::one_line(&suggestion(wanted, &ids), 400),
            };
            Problem::new(format!("{agent} has no model `{wanted}`"), offered)
        })
}
