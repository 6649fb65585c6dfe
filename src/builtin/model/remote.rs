//! One streamed request to a provider, through `genai`. Its types stay in this file and in `failure`.

use std::time::Duration;

use futures::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, MessageContent, ReasoningEffort,
    StopReason, StreamEnd, Tool, ToolCall, ToolResponse, Usage,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use serde_json::{Value, json};

use super::{Completion, Failure, Model, Stop, Tokens, ToolDescription};
use crate::builtin::context::{Context, Message};
use crate::builtin::conversation::{Call, Image, Reply, Thought};
use crate::config::{ModelSettings, Provider, Service};
use crate::problem::{Problem, Result};

/// A model may think, and a local one read its prompt, for minutes without a word.
const PATIENCE_SECONDS: u32 = 300;

pub struct Remote {
    pub service: Service,
    client: genai::Client,
    patience: Duration,
}

impl Remote {
    pub fn new(service: Service, settings: &ModelSettings) -> Result<Self> {
        let web = crate::builtin::web::client(&service.base_url).map_err(Problem::internal)?;
        let client = genai::Client::builder().with_reqwest(web).build().map_err(Problem::internal)?;
        let patience = Duration::from_secs(settings.timeout_seconds.map_or(PATIENCE_SECONDS, u32::from).into());
        Ok(Self { service, client, patience })
    }

    /// `hear` gets each piece of text, and whether it is a thought.
    pub async fn stream(
        &self,
        model: &Model,
        context: &Context<'_>,
        tools: &[ToolDescription],
        session: &str,
        hear: &mut (impl FnMut(&str, bool) + Send),
    ) -> Result<Completion, Failure> {
        let failure = |error| Failure::of(&error, &self.service, &model.name);
        let (request, options) = (self.request(&model.name, context, tools), self.options(model, session));
        let response = self.client.exec_chat_stream(self.target(&model.name), request, Some(&options)).await;
        let mut stream = response.map_err(failure)?.stream;
        loop {
            let event = tokio::time::timeout(self.patience, stream.next()).await;
            match event
                .map_err(|_| Failure::silence(self.patience))?
                .ok_or_else(Failure::cut_short)?
                .map_err(failure)?
            {
                ChatStreamEvent::Chunk(chunk) => hear(&chunk.content, false),
                ChatStreamEvent::ReasoningChunk(chunk) => hear(&chunk.content, true),
                ChatStreamEvent::End(end) if has_lost_calls(&end) => return Err(Failure::unreadable_calls()),
                ChatStreamEvent::End(end) if self.is_whole(&end) => return Ok(self.completion(&model.name, end)),
                ChatStreamEvent::End(_) => return Err(Failure::cut_short()),
                _ => {}
            }
        }
    }

    /// For these two, the library reports an end even when the stream just stops.
    fn is_whole(&self, end: &StreamEnd) -> bool {
        match self.service.provider {
            Provider::Gemini => end.captured_stop_reason.is_some(),
            Provider::Ollama => end.captured_usage.is_some(),
            Provider::Anthropic | Provider::OpenAi => true,
        }
    }

    fn target(&self, name: &str) -> ServiceTarget {
        let adapter = match self.service.provider {
            Provider::Anthropic => AdapterKind::Anthropic,
            Provider::OpenAi => AdapterKind::OpenAI,
            Provider::Gemini => AdapterKind::Gemini,
            Provider::Ollama => AdapterKind::Ollama,
        };
        ServiceTarget {
            endpoint: Endpoint::from_owned(self.service.base_url.as_str()),
            // The library insists on a key; a server that needs none ignores it.
            auth: AuthData::from_single(self.service.key.as_deref().unwrap_or("none")),
            model: ModelIden::new(adapter, name.to_owned()),
        }
    }

    fn options(&self, model: &Model, session: &str) -> ChatOptions {
        let mut options = ChatOptions::default()
            .with_capture_usage(true)
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            // For Gemini this asks for thoughts, which not every model allows.
            .with_capture_reasoning_content(self.service.provider != Provider::Gemini);
        options.max_tokens = model.settings.max_output_tokens.map(u32::from);
        if self.service.provider == Provider::OpenAi {
            options.prompt_cache_key = model.name.starts_with("gpt-").then(|| session.to_owned());
            // This sends nothing, but keeps a name such as `qwen3-max` from being read as a model and an effort.
            options.reasoning_effort = Some(ReasoningEffort::Budget(0));
        }
        options
    }

    fn request(&self, name: &str, context: &Context<'_>, tools: &[ToolDescription]) -> ChatRequest {
        let mut messages = vec![ChatMessage::system(context.instructions)];
        let mut cached = vec![0];
        for (index, message) in context.messages.iter().enumerate() {
            match message {
                Message::User(text, images) => {
                    let image =
                        |image: &Image| ContentPart::from_binary_base64(&image.media_type, image.base64.as_str(), None);
                    let text = (!text.is_empty()).then(|| ContentPart::from_text(text));
                    let parts: Vec<_> = text.into_iter().chain(images.iter().map(image)).collect();
                    messages.push(ChatMessage::user(MessageContent::from_parts(parts)));
                }
                Message::Assistant(reply, calls) => messages.push(assistant(reply, calls, reply.model == name)),
                Message::Results(results) => {
                    let results =
                        results.iter().map(|(call, text)| ToolResponse::new(&call.id, text).with_fn_name(&call.tool));
                    match self.service.provider {
                        // Its format has room for one result a message.
                        Provider::Ollama => messages.extend(results.map(ChatMessage::from)),
                        _ => messages.push(results.collect::<Vec<_>>().into()),
                    }
                }
            }
            cached.extend((context.settled == Some(index)).then_some(messages.len() - 1));
        }
        // The others cache a repeated beginning by themselves.
        if self.service.provider == Provider::Anthropic && !tools.is_empty() {
            for index in cached.into_iter().chain([messages.len() - 1]) {
                messages[index].options = Some(CacheControl::Ephemeral.into());
            }
        }
        let tool = |tool: &ToolDescription| {
            Tool::new(tool.name.as_str()).with_description(&tool.description).with_schema(tool.parameters.clone())
        };
        let request = ChatRequest::new(messages);
        if tools.is_empty() { request } else { request.with_tools(tools.iter().map(tool)) }
    }

    fn completion(&self, name: &str, end: StreamEnd) -> Completion {
        let mut reply = Reply { model: name.to_owned(), ..Reply::default() };
        for part in end.captured_content.map(MessageContent::into_parts).unwrap_or_default() {
            match part {
                ContentPart::Text(text) => reply.text += &text,
                ContentPart::ToolCall(call) => reply.calls.push(Call {
                    id: call.call_id,
                    tool: call.fn_name,
                    arguments: call.fn_arguments,
                    signatures: call.thought_signatures,
                }),
                ContentPart::ThoughtSignature(signature) => reply.thoughts.push(Thought::Signature(signature)),
                ContentPart::ReasoningContent(text) => reply.thoughts.push(Thought::Reasoning(text)),
                ContentPart::Custom(part) => reply.thoughts.push(Thought::Opaque(part.data)),
                _ => {}
            }
        }
        if self.service.provider == Provider::OpenAi {
            reply.thoughts.extend(end.captured_reasoning_content.map(Thought::Reasoning));
            // The library fills a gap in the calls' numbers with copies, which must not run twice.
            reply.calls.dedup_by(|later, earlier| {
                let is_copy = later.id == earlier.id && earlier.arguments == "" && later.tool == earlier.tool;
                if is_copy {
                    std::mem::swap(later, earlier);
                }
                is_copy
            });
        }
        reply.calls.iter_mut().for_each(|call| call.arguments = as_object(call.arguments.take()));
        let stop = match end.captured_stop_reason {
            Some(StopReason::MaxTokens(_)) => Stop::OutOfTokens,
            Some(StopReason::ContentFilter(_)) => Stop::Refused,
            _ => Stop::Finished,
        };
        Completion { reply, stop, tokens: end.captured_usage.and_then(tokens) }
    }
}

/// The library drops a streamed call that has no `index`, and the words beside it would pass for a final answer.
fn has_lost_calls(end: &StreamEnd) -> bool {
    matches!(end.captured_stop_reason, Some(StopReason::ToolCall(_)))
        && end.captured_tool_calls().is_none_or(|calls| calls.is_empty())
}

/// Thoughts are signed, and so are of use only to the model that had them.
fn assistant(reply: &Reply, calls: &[&Call], is_same_model: bool) -> ChatMessage {
    let thoughts = reply.thoughts.iter().filter(|_| is_same_model).map(|thought| match thought.clone() {
        Thought::Signature(signature) => ContentPart::ThoughtSignature(signature),
        Thought::Reasoning(text) => ContentPart::ReasoningContent(text),
        Thought::Opaque(data) => ContentPart::from_custom(data, None),
    });
    let text = (!reply.text.trim().is_empty()).then(|| ContentPart::from_text(&reply.text));
    let calls = calls.iter().map(|call| {
        ContentPart::ToolCall(ToolCall {
            call_id: call.id.clone(),
            fn_name: if call.tool.is_empty() { "unnamed".to_owned() } else { call.tool.clone() },
            // Servers refuse a history with malformed arguments in it.
            fn_arguments: if call.arguments.is_object() { call.arguments.clone() } else { json!({}) },
            thought_signatures: call.signatures.clone().filter(|_| is_same_model),
        })
    });
    ChatMessage::assistant(MessageContent::from_parts(thoughts.chain(text).chain(calls).collect::<Vec<_>>()))
}

/// Models also send nothing for no arguments, and an object encoded twice.
fn as_object(arguments: Value) -> Value {
    match &arguments {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or(arguments),
        _ => arguments,
    }
}

fn tokens(usage: Usage) -> Option<Tokens> {
    let number = |tokens: Option<i32>| tokens.and_then(|tokens| tokens.try_into().ok()).unwrap_or(0);
    let cache = usage.prompt_tokens_details.unwrap_or_default();
    Some(Tokens {
        input: number(Some(usage.prompt_tokens?)),
        cache_read: number(cache.cached_tokens),
        cache_write: number(cache.cache_creation_tokens),
        output: number(usage.completion_tokens),
    })
}
