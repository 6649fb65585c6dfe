//! A session's configuration options: its model, its effort, its mode, and whatever else the agent offers.

use std::collections::BTreeMap;

use serde_json::Value;

use super::json::items;
use crate::config::suggestion;
use crate::problem::{Problem, Result};
use crate::run::{Offer, Setting};

/// The mode in which an agent only plans, which changes nothing and so needs no asking.
pub const PLAN_MODE: &str = "plan";

/// What the agent says is in force, and what else it offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub model: Select,
    pub effort: Select,
    pub(super) mode: Select,
    /// The values of the rest, by id.
    pub others: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Select {
    /// Absent if there is no such option. An older agent may still take `session/set_model`.
    pub(super) id: Option<String>,
    pub value: Option<String>,
    pub offers: Vec<Offer>,
}

fn offer(option: &Value, key: &str) -> Option<Offer> {
    let id = option[key].as_str()?;
    Some(Offer { id: id.to_owned(), name: option["name"].as_str().unwrap_or(id).to_owned() })
}

impl Options {
    /// From the response that opens a session.
    pub(super) fn of_session(opened: &Value) -> Self {
        let offers = items(&opened["models"]["availableModels"]).filter_map(|model| offer(model, "modelId")).collect();
        let model = Select { id: None, value: opened["models"]["currentModelId"].as_str().map(str::to_owned), offers };
        let mut options = Self { model, ..Self::default() };
        options.update(&opened["configOptions"]);
        options
    }

    /// A list is always whole, so an option that it lacks is gone.
    pub(super) fn update(&mut self, list: &Value) {
        if !list.is_array() {
            return;
        }
        *self = Self { model: std::mem::take(&mut self.model), ..Self::default() };
        for option in items(list) {
            let (Some(id), Some(value)) = (option["id"].as_str(), option["currentValue"].as_str()) else { continue };
            let select = match (option["category"].as_str(), id) {
                (Some("model"), _) | (_, "model") => &mut self.model,
                (Some("thought_level"), _) | (_, "effort") => &mut self.effort,
                (Some("mode"), _) | (_, "mode") => &mut self.mode,
                _ => {
                    self.others.insert(id.to_owned(), value.to_owned());
                    continue;
                }
            };
            let grouped = items(&option["options"]).flat_map(|group| items(&group["options"]));
            let offers = items(&option["options"]).chain(grouped).filter_map(|it| offer(it, "value")).collect();
            *select = Select { id: Some(id.to_owned()), value: Some(value.to_owned()), offers };
        }
    }

    pub fn get(&self, setting: Setting) -> &Select {
        match setting {
            Setting::Model => &self.model,
            Setting::Effort => &self.effort,
        }
    }

    pub(super) fn set(&mut self, setting: Setting, value: &str) {
        match setting {
            Setting::Model => self.model.value = Some(value.to_owned()),
            Setting::Effort => self.effort.value = Some(value.to_owned()),
        }
    }

    pub fn is_in_plan_mode(&self) -> bool {
        self.mode.value.as_deref() == Some(PLAN_MODE)
    }
}

/// The id of the offer with this id or name.
pub fn find_offer(agent: &str, setting: Setting, offers: &[Offer], wanted: &str) -> Result<String> {
    let named = |offer: &&Offer| offer.name.eq_ignore_ascii_case(wanted) || offer.id.eq_ignore_ascii_case(wanted);
    let found = offers.iter().find(|offer| offer.id == wanted).or_else(|| offers.iter().find(named));
    found.map(|offer| offer.id.clone()).ok_or_else(|| {
        let ids: Vec<_> = offers.iter().map(|offer| offer.id.as_str()).collect();
        let offered = match ids.len() {
            0 => format!("It offers no choice of {setting}; start the run without one."),
            1..=20 => format!("It offers: {}.", ids.join(", ")),
            _ => crate::text::one_line(&suggestion(wanted, &ids), 400),
        };
        Problem::new(format!("{agent} has no {setting} `{wanted}`"), offered)
    })
}
