//! What is known of a model from its name.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use super::effort::Effort;
use super::model::{ModelSettings, Operator, Price, Provider};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    pub context_tokens: u64,
    pub price: Price,
    #[serde(default)]
    pub thinks: bool,
    /// Empty if the model takes no named level, as when it takes a budget of tokens instead.
    #[serde(default)]
    pub efforts: Vec<Effort>,
}

static CATALOG: LazyLock<HashMap<Provider, BTreeMap<String, Facts>>> =
    LazyLock::new(|| toml::from_str(include_str!("catalog.toml")).unwrap_or_default());

pub fn names(provider: Provider) -> impl Iterator<Item = &'static str> {
    CATALOG.get(&provider).into_iter().flat_map(BTreeMap::keys).map(String::as_str)
}

impl ModelSettings {
    /// Whether the built-in agent will be able to report its cost. `chosen` overrides the settings' model.
    pub fn knows_price(&self, chosen: Option<&str>, variables: &BTreeMap<String, String>) -> bool {
        let service = self.service(variables).ok();
        if service.as_ref().is_some_and(|service| service.operator() == Operator::OpenRouter) {
            return true;
        }
        let configured = service.and_then(|service| service.model);
        let name = chosen.or(configured.as_deref());
        (self.price.is_some() && name == configured.as_deref()) || name.and_then(find).is_some()
    }
}

pub fn find(name: &str) -> Option<&'static Facts> {
    let is_date =
        |rest: &str| rest.starts_with("-20") && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let fits = |known: &str| name.strip_prefix(known).is_some_and(|rest| rest.is_empty() || is_date(rest));
    // A dated name may have a price of its own.
    let found = CATALOG.values().flatten().filter(|(known, _)| fits(known)).max_by_key(|(known, _)| known.len());
    found.map(|(_, facts)| facts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dated_name_is_known_and_a_similar_one_is_not() {
        assert_eq!(find("claude-haiku-4-5-20251001").unwrap().price.output, 5.0);
        assert!(find("gpt-5-other").is_none() && find("claude-opus-5-9").is_none());
    }

    #[test]
    fn the_model_that_each_providers_key_chooses_is_known() {
        for key in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"] {
            assert!(ModelSettings::default().knows_price(None, &[(key.to_owned(), "k".to_owned())].into()), "{key}");
        }
    }
}
