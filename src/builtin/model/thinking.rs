//! Asking for an effort, and for thinking that can be shown, in each API's own form. Pure.

use serde_json::{Value, json};

use super::exchange::Request;
use crate::builtin::conversation::Api;
use crate::config::{Effort, Operator, Provider, catalog};

/// Anthropic's least.
const SMALLEST_BUDGET: u32 = 1024;

/// The levels that a model takes. For an unknown model, those that its provider has.
pub fn efforts(provider: Provider, model: &str) -> &'static [Effort] {
    use Effort::{High, Low, Max, Medium, Minimal, XHigh};
    match (provider, catalog::find(model)) {
        (Provider::Ollama, _) => &[Effort::None, Low, Medium, High],
        (_, Some(facts)) if !facts.thinks => &[],
        (_, Some(facts)) if facts.efforts.is_empty() => &[Low, Medium, High],
        (_, Some(facts)) => &facts.efforts,
        (Provider::Anthropic, None) => &[Low, Medium, High, XHigh, Max],
        (Provider::Gemini, None) => &[Minimal, Low, Medium, High],
        (Provider::OpenAi, None) => &[Effort::None, Minimal, Low, Medium, High, XHigh, Max],
    }
}

/// The fields to add to a request's body.
pub fn fields(request: &Request<'_>) -> Value {
    let level = (request.effort != Effort::Default).then(|| request.effort.name());
    match (request.api, level) {
        (Api::Anthropic, _) => anthropic(request, level),
        (Api::Gemini, _) => gemini(request, level),
        (Api::Responses, _) => {
            let summary = (request.thinks && request.wants_summaries).then_some("auto");
            let reasoning = object([("effort", level.into()), ("summary", summary.into())]);
            if request.thinks || level.is_some() { json!({"reasoning": reasoning}) } else { json!({}) }
        }
        (Api::Chat | Api::Ollama, None) => json!({}),
        (Api::Chat, Some(level)) if request.service.operator() == Operator::OpenRouter => {
            json!({"reasoning": {"effort": level}})
        }
        (Api::Chat, Some(level)) => json!({"reasoning_effort": level}),
        (Api::Ollama, Some(_)) if request.effort == Effort::None => json!({"think": false}),
        (Api::Ollama, Some(level)) => json!({"think": level}),
    }
}

fn anthropic(request: &Request<'_>, level: Option<&str>) -> Value {
    let version = claude_version(request.model);
    // From version 5 Claude thinks unasked, but shows nothing unless it is asked to.
    let is_shown_unasked = request.thinks && version >= Some((5, 0));
    if version >= Some((4, 6)) && (level.is_some() || is_shown_unasked) {
        let output = level.map(|level| json!({"effort": level}));
        return object([
            ("thinking", json!({"type": "adaptive", "display": "summarized"})),
            ("output_config", output.into()),
        ]);
    }
    // The budget counts against the reply's limit, and must stay below it.
    let room = request.max_output_tokens.map_or(u32::MAX, |most| most / 4 * 3);
    let tokens = level.map(|_| budget(request.effort).min(room)).filter(|tokens| *tokens >= SMALLEST_BUDGET);
    object([("thinking", tokens.map(|tokens| json!({"type": "enabled", "budget_tokens": tokens})).into())])
}

fn gemini(request: &Request<'_>, level: Option<&str>) -> Value {
    let takes_budget = is_early_gemini(request.model);
    let thinking = object([
        ("includeThoughts", request.thinks.then_some(true).into()),
        ("thinkingLevel", level.filter(|_| !takes_budget).map(str::to_uppercase).into()),
        ("thinkingBudget", level.filter(|_| takes_budget).map(|_| budget(request.effort)).into()),
    ]);
    let thinking = (request.thinks || level.is_some()).then_some(thinking);
    let config = object([("thinkingConfig", thinking.into()), ("maxOutputTokens", request.max_output_tokens.into())]);
    json!({"generationConfig": config})
}

/// These take a budget instead of a level, and need no signature on a call.
pub fn is_early_gemini(model: &str) -> bool {
    model.contains("gemini-1.") || model.contains("gemini-2.")
}

/// For models that take a number of tokens. Each is within the range of every such Claude and Gemini.
fn budget(effort: Effort) -> u32 {
    match effort {
        Effort::Default | Effort::None | Effort::Minimal => SMALLEST_BUDGET,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 16_384,
        Effort::XHigh | Effort::Max => 24_576,
    }
}

/// From `claude-opus-4-6` or `claude-3-7-sonnet-20250219`.
fn claude_version(model: &str) -> Option<(u8, u8)> {
    let mut numbers = model.split_once("claude-")?.1.split(['-', '.', '@']).filter_map(|part| part.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}

/// Without the fields that are null.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}
