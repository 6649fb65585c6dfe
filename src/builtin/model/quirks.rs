//! What a model at a server takes: first as its name and address suggest, then as its refusals show. Pure.

use super::failure::Refusal;
use crate::builtin::conversation::Api;
use crate::config::{OpenAiApi, Operator, Provider, Service, catalog};

#[derive(Clone, Copy)]
pub struct Quirks {
    pub api: Api,
    /// Neither the settings nor the server's owner decide the API.
    is_api_a_guess: bool,
    pub thinks: bool,
    pub gives_summaries: bool,
    pub needs_every_thought: bool,
}

impl Quirks {
    pub fn expected(service: &Service, chosen: Option<OpenAiApi>, model: &str) -> Self {
        let (api, is_api_a_guess) = match (service.provider, chosen, service.operator()) {
            (Provider::Anthropic, ..) => (Api::Anthropic, false),
            (Provider::Gemini, ..) => (Api::Gemini, false),
            (Provider::Ollama, ..) => (Api::Ollama, false),
            (_, Some(OpenAiApi::Chat), _) | (_, None, Operator::OpenRouter) => (Api::Chat, false),
            (_, Some(OpenAiApi::Responses), _) | (_, None, Operator::OpenAi) => (Api::Responses, false),
            (_, None, Operator::Other) if is_openais_reasoner(model) => (Api::Responses, true),
            (_, None, Operator::Other) => (Api::Chat, true),
        };
        let thinks = catalog::find(model).is_none_or(|facts| facts.thinks);
        Self { api, is_api_a_guess, thinks, gives_summaries: true, needs_every_thought: false }
    }

    /// Says whether asking again is worth it.
    pub fn learn(&mut self, refusal: Refusal) -> bool {
        match refusal {
            Refusal::Api if self.is_api_a_guess => {
                self.api = if self.api == Api::Chat { Api::Responses } else { Api::Chat };
                true
            }
            Refusal::Api => false,
            Refusal::Summaries => std::mem::take(&mut self.gives_summaries),
            Refusal::Thinking => std::mem::take(&mut self.thinks),
            Refusal::MissingThoughts => !std::mem::replace(&mut self.needs_every_thought, true),
            Refusal::Thoughts => true,
        }
    }
}

/// GPT-5 and later, or the o-series. Local servers borrow older names, and `gpt-oss` runs anywhere.
fn is_openais_reasoner(model: &str) -> bool {
    let number = |prefix| model.strip_prefix(prefix)?.split(['.', '-']).next()?.parse::<u32>().ok();
    // Azure spells GPT-3.5 as `gpt-35`.
    number("gpt-").is_some_and(|version| (5..35).contains(&version)) || number("o").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ModelSettings;

    #[test]
    fn the_api_follows_from_the_model_and_the_server_unless_it_is_set() {
        let cases = [
            ("", "gpt-4o", Api::Responses),
            ("base_url = 'https://eu.api.openai.com'", "ft:any", Api::Responses),
            ("api = 'chat'", "gpt-5.6", Api::Chat),
            ("base_url = 'http://proxy'", "gpt-5.6-terra", Api::Responses),
            ("base_url = 'http://proxy'", "o3", Api::Responses),
            ("base_url = 'http://proxy'", "gpt-4o", Api::Chat),
            ("base_url = 'http://proxy'", "gpt-oss-20b", Api::Chat),
            ("base_url = 'http://proxy'", "olmo-3", Api::Chat),
            ("base_url = 'http://proxy'\napi = 'responses'", "qwen3", Api::Responses),
            ("base_url = 'https://openrouter.ai/api/v1'", "gpt-5.6", Api::Chat),
        ];
        for (text, model, expected) in cases {
            let settings: ModelSettings = toml::from_str(text).unwrap();
            let service = settings.service(&[("OPENAI_API_KEY".to_owned(), "k".to_owned())].into()).unwrap();
            assert_eq!(Quirks::expected(&service, settings.api, model).api, expected, "{model} with {text}");
        }
    }
}
