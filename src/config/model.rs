//! The built-in agent's tables of `config.toml`: `[model]`, `[linters]` and `[mcp_servers.NAME]`.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use reqwest::Url;
use serde::Deserialize;

use super::effort::Effort;
use crate::problem::{Problem, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Anthropic,
    /// Also every server that speaks one of its formats.
    OpenAi,
    Gemini,
    Ollama,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OpenAiApi {
    Chat,
    Responses,
}

/// Who runs a server of the `openai` provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    OpenAi,
    OpenRouter,
    Other,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    pub provider: Option<Provider>,
    pub name: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    /// By default it follows from the model and the server.
    pub api: Option<OpenAiApi>,
    pub effort: Effort,
    pub context_tokens: Option<NonZeroU64>,
    pub max_output_tokens: Option<NonZeroU32>,
    /// How long the server may be silent.
    pub timeout_seconds: Option<NonZeroU32>,
    pub retries: Option<u32>,
    pub price: Option<Price>,
    /// Budgets for one prompt.
    pub max_requests: Option<NonZeroU32>,
    pub max_cost: Option<f64>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpServerSettings {
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

/// Where requests go. It holds a key, so it cannot be printed.
#[derive(Clone)]
pub struct Service {
    pub provider: Provider,
    /// Ends with a slash.
    pub base_url: Url,
    pub key: Option<String>,
    pub key_variable: String,
    /// Absent where no model is usual.
    pub model: Option<String>,
}

impl Service {
    pub fn operator(&self) -> Operator {
        let host = self.base_url.host_str().unwrap_or_default();
        let is_within =
            |domain: &str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        if is_within("api.openai.com") {
            Operator::OpenAi
        } else if is_within("openrouter.ai") || self.key_variable == "OPENROUTER_API_KEY" {
            Operator::OpenRouter
        } else {
            Operator::Other
        }
    }
}

/// A service that is found from the environment alone.
struct Usual {
    provider: Provider,
    keys: &'static [&'static str],
    address_variable: &'static str,
    address: &'static str,
    model: Option<&'static str>,
}

static USUAL: [Usual; 5] = [
    Usual {
        provider: Provider::Anthropic,
        keys: &["ANTHROPIC_API_KEY"],
        address_variable: "ANTHROPIC_BASE_URL",
        address: "https://api.anthropic.com",
        model: Some("claude-sonnet-4-6"),
    },
    Usual {
        provider: Provider::OpenAi,
        keys: &["OPENAI_API_KEY"],
        address_variable: "OPENAI_BASE_URL",
        address: "https://api.openai.com",
        model: Some("gpt-5.5"),
    },
    Usual {
        provider: Provider::Gemini,
        keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        address_variable: "GOOGLE_GEMINI_BASE_URL",
        address: "https://generativelanguage.googleapis.com",
        model: Some("gemini-flash-latest"),
    },
    Usual {
        provider: Provider::OpenAi,
        keys: &["OPENROUTER_API_KEY"],
        address_variable: "OPENROUTER_BASE_URL",
        address: "https://openrouter.ai/api/v1",
        model: Some("openrouter/auto"),
    },
    Usual {
        provider: Provider::Ollama,
        keys: &[],
        address_variable: "OLLAMA_HOST",
        address: "http://127.0.0.1:11434",
        model: None,
    },
];

type Variables = BTreeMap<String, String>;

fn value<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

impl ModelSettings {
    /// Every variable that may hold a model's key.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        USUAL.iter().flat_map(|usual| usual.keys.iter().copied()).chain(self.api_key_env.as_deref())
    }

    fn usual(&self, variables: &Variables) -> Option<&'static Usual> {
        let named = USUAL.iter().find(|usual| self.api_key_env.as_deref().is_some_and(|key| usual.keys.contains(&key)));
        let by_model = || match self.name.as_deref()?.split('-').next()? {
            "claude" => Some(Provider::Anthropic),
            "gpt" => Some(Provider::OpenAi),
            "gemini" => Some(Provider::Gemini),
            _ => None,
        };
        let provider = (self.provider.or(named.map(|usual| usual.provider)))
            .or(self.base_url.as_ref().map(|_| Provider::OpenAi))
            .or_else(by_model);
        let fits = |usual: &&Usual| provider.is_none_or(|provider| usual.provider == provider);
        let has_key = |usual: &&Usual| usual.keys.iter().any(|key| value(variables, key).is_some());
        // OpenRouter's key goes to OpenRouter only, unless it is named.
        let suits_address =
            |usual: &&Usual| self.base_url.as_ref().is_none_or(|given| given.starts_with(usual.address));
        (named.filter(fits))
            .or_else(|| USUAL.iter().filter(fits).filter(suits_address).find(has_key))
            .or_else(|| provider.and_then(|_| USUAL.iter().find(fits)))
    }

    /// What the settings leave open is taken from the usual variables.
    pub fn service(&self, variables: &Variables) -> Result<Service> {
        let usual = self.usual(variables).ok_or_else(|| {
            let remedy = "Set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY, \
                or name a local model under [model] in config.toml.";
            Problem::new("the built-in agent has no model", remedy)
        })?;
        if self.api.is_some() && usual.provider != Provider::OpenAi {
            let remedy = "Remove it, or set `provider = \"openai\"`.";
            return Err(Problem::new("`api` under [model] is only for servers in OpenAI's formats", remedy));
        }
        let is_name = |name: &str| name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        if self.api_key_env.as_deref().is_some_and(|name| !is_name(name) || name.starts_with("AIza")) {
            // It may be the key itself, so it is not quoted.
            let remedy = "Put the key in a variable, and that variable's name in `api_key_env`.";
            return Err(Problem::new("`api_key_env` under [model] is not the name of a variable", remedy));
        }
        let present = || usual.keys.iter().find(|key| value(variables, key).is_some()).or(usual.keys.first()).copied();
        let key_variable = self.api_key_env.as_deref().or_else(present).unwrap_or_default();
        let key = value(variables, key_variable);
        let address = self.base_url.as_deref().or(value(variables, usual.address_variable));
        if key.is_none() && !key_variable.is_empty() && (self.api_key_env.is_some() || address.is_none()) {
            return Err(Problem::new(
                format!("the model needs a key, and {key_variable} is not set"),
                format!("Set {key_variable}, or change [model] in config.toml."),
            ));
        }
        Ok(Service {
            provider: usual.provider,
            base_url: base_url(usual.provider, address.unwrap_or(usual.address))?,
            key: key.map(str::to_owned),
            key_variable: key_variable.to_owned(),
            model: self.name.as_deref().map(str::trim).or(usual.model).map(str::to_owned),
        })
    }
}

/// Each provider's own tools take an address without its version, and people also paste whole endpoints.
fn base_url(provider: Provider, given: &str) -> Result<Url> {
    let given = given.trim();
    let whole = if given.contains("://") { given.to_owned() } else { format!("http://{given}") };
    let mut url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Problem::new("the model's address is not an http or https URL", "Correct `base_url` under [model].")
    })?;
    if provider == Provider::Ollama && whole != given && url.port().is_none() {
        let _ = url.set_port(Some(11434));
    }
    let path = url.path().trim_end_matches('/');
    let path = ["/chat/completions", "/responses", "/messages", "/api/chat"]
        .iter()
        .fold(path, |path, end| path.trim_end_matches(end));
    let has_version = path.rsplit('/').next().is_some_and(|last| last.starts_with("v1"));
    let path = match provider {
        Provider::OpenAi if path.is_empty() => "/v1/".to_owned(),
        Provider::Anthropic if !has_version => format!("{path}/v1/"),
        Provider::Gemini if !has_version => format!("{path}/v1beta/"),
        Provider::Ollama => format!("{}/", path.trim_end_matches("/v1").trim_end_matches("/api")),
        _ => format!("{path}/"),
    };
    url.set_path(&path);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(settings: &str, variables: &str) -> String {
        let pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        let variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        match toml::from_str::<ModelSettings>(settings).unwrap().service(&variables) {
            Ok(service) => format!("{:?} {} {}", service.provider, service.base_url, service.key.unwrap_or_default()),
            Err(problem) => problem.cause,
        }
    }

    #[test]
    fn a_service_is_found_from_settings_and_variables() {
        let cases = [
            ("", "", "the built-in agent has no model"),
            ("", "OPENAI_API_KEY=o ANTHROPIC_API_KEY=a", "Anthropic https://api.anthropic.com/v1/ a"),
            ("name = 'gpt-5.5'", "OPENAI_API_KEY=o ANTHROPIC_API_KEY=a", "OpenAi https://api.openai.com/v1/ o"),
            ("", "GOOGLE_API_KEY=g GOOGLE_GEMINI_BASE_URL=http://h", "Gemini http://h/v1beta/ g"),
            ("", "OPENROUTER_API_KEY=r", "OpenAi https://openrouter.ai/api/v1/ r"),
            ("base_url = 'localhost:8080'", "OPENROUTER_API_KEY=r", "OpenAi http://localhost:8080/v1/ "),
            ("base_url = 'http://h/v1/chat/completions'", "ANTHROPIC_API_KEY=a", "OpenAi http://h/v1/ "),
            ("base_url = 'http://h/v1/responses'", "", "OpenAi http://h/v1/ "),
            ("api = 'chat'", "ANTHROPIC_API_KEY=a", "`api` under [model] is only for servers in OpenAI's formats"),
            ("provider = 'ollama'", "OLLAMA_HOST=box", "Ollama http://box:11434/ "),
            ("provider = 'anthropic'", "OPENAI_API_KEY=o", "the model needs a key, and ANTHROPIC_API_KEY is not set"),
            ("base_url = 'http://h'\napi_key_env = 'MINE'", "", "the model needs a key, and MINE is not set"),
            (
                "provider = 'openai'\napi_key_env = 'sk-1'",
                "",
                "`api_key_env` under [model] is not the name of a variable",
            ),
            ("base_url = 'ftp://h'", "", "the model's address is not an http or https URL"),
        ];
        for (settings, variables, expected) in cases {
            assert_eq!(found(settings, variables), expected, "{settings} with {variables}");
        }
    }
}
