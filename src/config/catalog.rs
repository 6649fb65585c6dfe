//! What is known of a model from its name.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use super::model::{ModelSettings, Price, Provider};

#[derive(Clone, Copy, Deserialize)]
pub struct Facts {
    pub context_tokens: u64,
    pub price: Price,
}

static CATALOG: LazyLock<HashMap<Provider, BTreeMap<String, Facts>>> =
    LazyLock::new(|| toml::from_str(include_str!("catalog.toml")).unwrap_or_default());

pub fn names(provider: Provider) -> impl Iterator<Item = &'static str> {
    CATALOG.get(&provider).into_iter().flat_map(BTreeMap::keys).map(String::as_str)
}

impl ModelSettings {
    /// Whether the built-in agent will be able to report its cost. `chosen` overrides the settings' model.
    pub fn knows_price(&self, chosen: Option<&str>, variables: &BTreeMap<String, String>) -> bool {
        let configured = self.service(variables).ok().and_then(|service| service.model);
        let name = chosen.or(configured.as_deref());
        (self.price.is_some() && name == configured.as_deref()) || name.and_then(find).is_some()
    }
}

pub fn find(name: &str) -> Option<Facts> {
    let is_date =
        |rest: &str| rest.starts_with("-20") && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let mut known = CATALOG.values().flatten();
    let found = known.find(|(known, _)| name.strip_prefix(*known).is_some_and(|rest| rest.is_empty() || is_date(rest)));
    found.map(|(_, facts)| *facts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dated_name_is_known_and_a_similar_one_is_not() {
        assert_eq!(find("claude-haiku-4-5-20251001").unwrap().price.output, 5.0);
        assert!(find("gpt-5-nano").is_none() && find("claude-opus-5-9").is_none());
    }
}
