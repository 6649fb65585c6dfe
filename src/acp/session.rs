//! Our side of the conversation: the handshake, then prompts, steering and cancels.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::{Agent, Error, ErrorCode, UntypedMessage};
use serde_json::{Value, json};

use super::ending::failure;
use super::event::SessionFacts;
use super::identity::SERVER_NAME;
use super::incoming::Translator;
use super::json::items;
use super::message::Message;
use super::options::{Options, PLAN_MODE, find_offer};
use super::profile::{Profile, Quirk};
use super::setup::{Setup, Wishes};
use crate::problem::{Problem, Result};
use crate::run::Setting;
use crate::text::one_line;

#[derive(Clone)]
pub struct Session {
    connection: ConnectionTo<Agent>,
    profile: Profile,
    pub facts: SessionFacts,
    /// Holds the options, which the agent may change too.
    translator: Arc<Mutex<Translator>>,
    has_modes: bool,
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
    pub async fn open(
        connection: ConnectionTo<Agent>,
        setup: &Setup,
        translator: Arc<Mutex<Translator>>,
    ) -> Result<Self, Option<Problem>> {
        let (profile, facts) = (setup.profile.clone(), SessionFacts::default());
        let mut session = Self { connection, profile, facts, translator, has_modes: false };
        let hello = session.greet().await.map_err(|error| session.explain_unless_gone(&error))?;
        session.profile.learn_logins(logins(&hello));
        session.facts.caveats.extend(session.profile.check_version(hello["agentInfo"]["version"].as_str())?);
        session.begin(&hello, setup).await.map_err(|error| session.explain_unless_gone(&error))?;
        session.apply(&setup.wishes).await?;
        Ok(session)
    }

    fn explain_unless_gone(&self, error: &Error) -> Option<Problem> {
        (!is_disconnection(error)).then(|| self.explain(error))
    }

    async fn greet(&self) -> Result<Value, Error> {
        // Without `fs` and `terminal`: agents work on the workspace themselves, and we observe it.
        let mut capabilities = json!({"elicitation": {"form": {}}});
        match self.profile.has(Quirk::ReportsTasks) {
            // With sessions for its subagents, it would no longer say which task each of them is.
            true => capabilities["_meta"] = json!({"subagent-transcript": true}),
            false => capabilities["subagents"] = json!({}),
        }
        let client = json!({"name": "foredeck", "title": "Foredeck", "version": env!("CARGO_PKG_VERSION")});
        self.request(
            "initialize",
            json!({"protocolVersion": 1, "clientInfo": client, "clientCapabilities": capabilities}),
        )
        .await
    }

    async fn begin(&mut self, hello: &Value, setup: &Setup) -> Result<(), Error> {
        let capabilities = &hello["agentCapabilities"];
        let reloads = [
            ("session/resume", capabilities["sessionCapabilities"]["resume"].is_object()),
            ("session/load", capabilities["loadSession"] == true),
        ];
        self.facts.can_reload = reloads.iter().any(|(_, offered)| *offered);
        let supports =
            |extension: &str| [hello, capabilities].iter().any(|part| part["_meta"][extension]["supported"] == true);
        (self.facts.can_steer, self.facts.can_rewind) = (supports("steering"), supports("rewind"));
        self.facts.takes_images = capabilities["promptCapabilities"]["image"] == true;

        let mut fresh = session_parameters(setup);
        // Codex trusts only the folders that it is given, and would ignore the settings and our rules at the top.
        if setup.working_path() != setup.workspace
            && capabilities["sessionCapabilities"]["additionalDirectories"].is_object()
        {
            fresh["additionalDirectories"] = json!([setup.workspace]);
        }
        let mut parameters = fresh.clone();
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
                let opened = self.request("session/new", fresh).await?;
                opened["sessionId"].as_str().unwrap_or_default().clone_into(&mut self.facts.id);
                opened
            }
        };
        self.translator().options = Options::of_session(&opened);
        self.has_modes = !opened["modes"].is_null();
        let takes_title = capabilities["sessionCapabilities"]["title"].is_object();
        if self.profile.has(Quirk::TitlesUnsupervised) && takes_title && !self.facts.reloaded {
            self.request("session/set_title", json!({"sessionId": self.facts.id, "title": title(setup)})).await?;
        }
        let caveat = self.set_mode().await?;
        self.facts.caveats.extend(caveat);
        Ok(())
    }

    fn options(&self) -> Options {
        self.translator().options.clone()
    }

    fn translator(&self) -> MutexGuard<'_, Translator> {
        self.translator.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn set_option(&self, id: &str, value: &str) -> Result<(), Error> {
        let parameters = json!({"sessionId": self.facts.id, "configId": id, "value": value});
        let response = self.request("session/set_config_option", parameters).await?;
        self.translator().options.update(&response["configOptions"]);
        Ok(())
    }

    /// Says whether the agent has any way to set a mode.
    async fn enter_mode(&self, mode: &str) -> Result<bool, Error> {
        let mut result =
            self.request("session/set_mode", json!({"sessionId": self.facts.id, "modeId": mode})).await.map(drop);
        if let Some(id) = self.options().mode.id.filter(|_| result.is_err()) {
            result = self.set_option(&id, mode).await;
        }
        match result {
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND && !self.has_modes => return Ok(false),
            result => result?,
        }
        self.translator().options.mode.value = Some(mode.to_owned());
        Ok(true)
    }

    /// Puts the agent in the mode in which it asks. Gives what to tell the user if it has no way to set one.
    pub async fn set_mode(&self) -> Result<Option<String>, Error> {
        let Some(mode) = &self.profile.mode else { return Ok(None) };
        let caveat = || {
            format!("{} offers no way to set its mode to `{mode}`, so it may act without asking", self.profile.title)
        };
        Ok((!self.enter_mode(mode).await?).then(caveat))
    }

    pub async fn choose(&self, setting: Setting, wanted: &str) -> Result<()> {
        let id = match setting == Setting::Model && self.profile.has(Quirk::TakesAnyModel) {
            true => wanted.to_owned(),
            false => find_offer(&self.profile.title, setting, &self.options().get(setting).offers, wanted)?,
        };
        self.set(setting, &id).await
    }

    async fn set(&self, setting: Setting, value: &str) -> Result<()> {
        let result = match &self.options().get(setting).id {
            Some(option) => self.set_option(option, value).await,
            None => {
                self.request("session/set_model", json!({"sessionId": self.facts.id, "modelId": value})).await.map(drop)
            }
        };
        result.map(|()| self.translator().options.set(setting, value)).map_err(|error| self.explain(&error))
    }

    /// What the run was started with must be had. What was in force before a reload is only noted if it cannot.
    async fn apply(&mut self, wishes: &Wishes) -> Result<()> {
        if let Some(model) = &wishes.model {
            match self.choose(Setting::Model, model).await {
                // The agent's own `/model` also takes names that it does not list.
                Err(problem) if wishes.were_in_force => self.set(Setting::Model, model).await.or(Err(problem))?,
                chosen => chosen?,
            }
        }
        let mut lost = Vec::new();
        if let Some(effort) = &wishes.effort {
            match self.choose(Setting::Effort, effort).await {
                Err(_) if wishes.were_in_force => lost.push(format!("the effort `{effort}`")),
                chosen => chosen?,
            }
        }
        for (id, value) in &wishes.options {
            if self.options().others.get(id) != Some(value) && self.set_option(id, value).await.is_err() {
                lost.push(format!("`{id}` = `{value}`"));
            }
        }
        if wishes.plan_mode && !self.enter_mode(PLAN_MODE).await.unwrap_or(false) {
            lost.push("its plan mode".to_owned());
        }
        self.facts.caveats.extend(lost.iter().map(|lost| format!("{} did not take {lost} again", self.profile.title)));
        Ok(())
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

    pub fn cancel(&self, subagents: &[String]) {
        for session in subagents.iter().chain([&self.facts.id]) {
            let notification =
                UntypedMessage { method: "session/cancel".to_owned(), params: json!({"sessionId": session}) };
            // This fails only if the agent has gone, which is reported by itself.
            let _ = self.connection.send_notification(notification);
        }
    }
}

fn title(setup: &Setup) -> String {
    format!("Foredeck run in {}", setup.workspace.file_name().unwrap_or_default().to_string_lossy())
}

fn session_parameters(setup: &Setup) -> Value {
    let bridge = &setup.bridge;
    let server = super::profile::merged(json!({"name": SERVER_NAME, "env": []}), &bridge.server());
    let mut parameters = json!({"cwd": setup.working_path(), "mcpServers": [server]});
    for meta in [&setup.session_meta, &setup.profile.session_meta].into_iter().flatten() {
        parameters["_meta"] = super::profile::merged(parameters["_meta"].take(), meta);
    }
    if setup.profile.has(Quirk::ReportsTasks) {
        let options = &mut parameters["_meta"]["claudeCode"]["options"];
        // A session that has a title makes no request for one.
        options["title"] = title(setup).into();
        let hook = shlex::try_join([&*bridge.program.to_string_lossy(), "hook", &bridge.socket, &bridge.token]).ok();
        let hooks = json!([{"hooks": [{"type": "command", "command": hook}]}]);
        for event in ["PostToolBatch", "Stop"] {
            options["settings"]["hooks"][event] = hooks.clone();
        }
        setup.max_cost.inspect(|cost| options["maxBudgetUsd"] = json!(cost));
    }
    if let Some(memory) = &setup.memory {
        parameters["_meta"]["claudeCode"]["options"]["settings"]["autoMemoryDirectory"] = json!(memory);
    }
    parameters
}

/// The ways to sign in that the agent names.
fn logins(hello: &Value) -> Vec<String> {
    let login = |method: &Value| {
        let name = method["name"].as_str()?;
        let words = method["description"].as_str().map_or(name.to_owned(), |how| format!("{name} ({how})"));
        Some(one_line(&words, 160))
    };
    items(&hello["authMethods"]).filter_map(login).take(8).collect()
}
