//! How Codex's server and interface are started, and the settings that keep each of its threads asking.

use std::path::Path;

use serde_json::{Value, json};

use crate::acp::identity::SERVER_NAME;
use crate::acp::profile::merged;
use crate::acp::setup::Setup;
use crate::process::Environment;

/// Every workspace is a new folder. As over ACP, it is trusted without a question.
pub fn server_arguments(setup: &Setup) -> Vec<String> {
    let trust = |folder: &Path| (folder.to_string_lossy().into_owned(), toml::toml! { trust_level = "trusted" }.into());
    let projects = toml::Value::Table([trust(&setup.workspace), trust(&setup.working_path())].into_iter().collect());
    vec!["-c".to_owned(), format!("projects={projects}"), "app-server".to_owned()]
}

pub fn interface_arguments(setup: &Setup, socket: &Path) -> Vec<String> {
    let mut arguments = setup.reload.iter().flat_map(|id| ["resume".to_owned(), id.clone()]).collect::<Vec<_>>();
    arguments.extend(["--remote".to_owned(), format!("unix://{}", socket.display())]);
    arguments.extend(["--cd".to_owned(), setup.working_path().to_string_lossy().into_owned()]);
    arguments.extend(setup.wishes.model.iter().flat_map(|model| ["--model".to_owned(), model.clone()]));
    arguments
}

pub struct ThreadSettings(Value);

impl ThreadSettings {
    /// `CODEX_CONFIG` holds what its ACP adapter would have been given.
    pub fn new(setup: &Setup, environment: &Environment) -> Self {
        let given = environment.get("CODEX_CONFIG").and_then(|text| serde_json::from_str(text).ok());
        let mut config =
            merged(given.unwrap_or_default(), &json!({"mcp_servers": {SERVER_NAME: setup.bridge.server()}}));
        setup.wishes.effort.iter().for_each(|effort| config["model_reasoning_effort"] = json!(effort));
        Self(json!({
            "approvalPolicy": "on-request", "approvalsReviewer": "user", "sandbox": "read-only", "permissions": null,
            "cwd": setup.working_path(), "config": config,
            // These are the interface's tools for other threads. They would stay in the conversation without it.
            "dynamicTools": null,
        }))
    }

    /// For the parameters that start, resume or fork a thread.
    pub fn impose(&self, parameters: &mut Value) {
        // The interface names a conversation in a thread that can do nothing.
        if parameters["approvalPolicy"] != "never" || parameters["permissions"] != ":read-only" {
            *parameters = merged(parameters.take(), &self.0);
        }
    }

    /// Takes out of a request what would widen a thread's permissions. Says whether there was any.
    pub fn keep(&self, parameters: &mut Value) -> bool {
        let is_same = |field: &str, value: &Value| match field {
            "sandboxPolicy" => value["type"] == "readOnly" && value["networkAccess"] != true,
            "permissions" => value == ":read-only",
            _ => *value == self.0[field],
        };
        let fields = ["approvalPolicy", "approvalsReviewer", "sandboxPolicy", "permissions"].into_iter();
        let widening = fields.filter_map(|field| Some((field, parameters.get_mut(field)?.take())));
        widening.filter(|(field, value)| !value.is_null() && !is_same(field, value)).count() > 0
    }
}
