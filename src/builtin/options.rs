//! A session's ACP config options: the model and its effort.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use super::model::{Choice, Model, efforts};
use crate::config::{Effort, Provider};
use crate::problem::{Problem, Result};

pub struct Options {
    /// Absent for a script.
    provider: Option<Provider>,
    models: Vec<String>,
    choice: Mutex<Choice>,
}

impl Options {
    pub fn of(model: &Model) -> Self {
        Self { provider: model.provider(), models: model.choices(), choice: model.choice.clone().into() }
    }

    fn lock(&self) -> MutexGuard<'_, Choice> {
        self.choice.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn choice(&self) -> Choice {
        self.lock().clone()
    }

    pub fn set(&self, id: &str, value: &str) -> Result<()> {
        let value = value.trim();
        match id {
            "model" if value.is_empty() => return Err(Problem::usage("no model is named", "Give a model's name.")),
            "model" => self.lock().name = value.to_owned(),
            "effort" => {
                let effort = Effort::ALL.into_iter().find(|effort| effort.name().eq_ignore_ascii_case(value));
                self.lock().effort = effort.ok_or_else(|| {
                    let names = Effort::ALL.map(Effort::name).join(", ");
                    Problem::usage(format!("there is no effort `{value}`"), format!("Choose one of: {names}."))
                })?;
            }
            _ => return Err(Problem::usage(format!("there is no option `{id}`"), "Set `model` or `effort`.")),
        }
        Ok(())
    }

    /// Every option. The effort is the one in force, which for this model may only be near the chosen one.
    pub fn describe(&self) -> Value {
        let Choice { name, effort } = self.choice();
        let entry = |value: &str| json!({"value": value, "name": value});
        let unlisted = Some(&name).filter(|name| !name.is_empty() && !self.models.contains(name));
        let models: Value = self.models.iter().chain(unlisted).map(|name| entry(name)).collect();
        let levels = self.provider.map(|provider| efforts(provider, &name)).unwrap_or_default();
        let offered: Value = [Effort::Default].iter().chain(levels).map(|level| entry(level.name())).collect();
        json!({"configOptions": [
            {
                "id": "model", "name": "Model", "category": "model", "type": "select",
                "currentValue": name, "options": models,
            },
            {
                "id": "effort", "name": "Effort", "category": "thought_level", "type": "select",
                "currentValue": effort.nearest(levels).name(), "options": offered,
            },
        ]})
    }
}
