//! Keeps the model's keys from the agent's commands, and out of all that it sends or stores.

use serde_json::Value;

use crate::config::ModelSettings;
use crate::process::Environment;

/// A shorter value is a placeholder such as `lm-studio`, and hiding it would mangle ordinary text.
const SHORTEST_KEY: usize = 12;

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Also gives the environment without them, under whatever name they stand.
    pub fn take(settings: &ModelSettings, mut environment: Environment) -> (Self, Environment) {
        let keys = settings.key_variables().filter_map(|name| environment.0.remove(name));
        let keys: Vec<_> = keys.map(|key| key.trim().to_owned()).filter(|key| key.len() >= SHORTEST_KEY).collect();
        environment.0.retain(|_, value| !keys.iter().any(|key| value.contains(key)));
        (Self(keys), environment)
    }

    pub fn hide(&self, text: &mut String) {
        for key in &self.0 {
            if text.contains(key) {
                *text = text.replace(key, "[hidden key]");
            }
        }
    }

    pub fn hide_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_within(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_within(field)),
            _ => {}
        }
    }
}
