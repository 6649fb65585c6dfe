//! One streamed request to a provider.
//!
//! `genai` sends it and reads the text, the usage and the reason for stopping. It loses some of what servers want back,
//! such as the order of Claude's blocks, so that is read from the raw frames and written into the body by each API's file.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, CollectorSink, ContentPart, MessageContent,
    RawFrameData, ReasoningEffort, StopReason, StreamEnd, Tool, Usage,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use serde_json::Value;

use super::exchange::{Completion, Piece, Request, Stop, Tokens, as_object};
use super::failure::Failure;
use super::history::ToolDescription;
use super::{anthropic, chat, gemini, ollama, responses, thinking};
use crate::builtin::conversation::{Api, Call, Reply, Thought};
use crate::config::{ModelSettings, Operator, Service};
use crate::problem::{Problem, Result};

/// A model may think, and a local one read its prompt, for minutes without a word.
const PATIENCE_SECONDS: u32 = 300;

pub struct Remote {
    pub service: Service,
    web: reqwest::Client,
    client: genai::Client,
    patience: Duration,
}

impl Remote {
    pub fn new(service: Service, settings: &ModelSettings) -> Result<Self> {
        let web = crate::builtin::web::client(&service.base_url).map_err(Problem::internal)?;
        let client = genai::Client::builder().with_reqwest(web.clone()).build().map_err(Problem::internal)?;
        let patience = Duration::from_secs(settings.timeout_seconds.map_or(PATIENCE_SECONDS, u32::from).into());
        Ok(Self { service, web, client, patience })
    }

    pub async fn stream(
        &self,
        request: &Request<'_>,
        hear: &mut (impl FnMut(Piece<'_>) + Send),
    ) -> Result<Completion, Failure> {
        let mut completion = match request.api {
            Api::Anthropic => self.stream_with(AdapterKind::Anthropic, request, hear).await,
            Api::Chat => self.stream_with(AdapterKind::OpenAI, request, hear).await,
            Api::Responses => self.stream_with(AdapterKind::OpenAIResp, request, hear).await,
            Api::Gemini => self.stream_with(AdapterKind::Gemini, request, hear).await,
            Api::Ollama => ollama::stream(&self.web, request, self.patience, hear).await,
        }?;
        completion.reply.calls.iter_mut().for_each(|call| call.arguments = as_object(call.arguments.take()));
        Ok(completion)
    }

    async fn stream_with(
        &self,
        adapter: AdapterKind,
        request: &Request<'_>,
        hear: &mut (impl FnMut(Piece<'_>) + Send),
    ) -> Result<Completion, Failure> {
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(self.service.base_url.as_str()),
            // The library insists on a key; a server that needs none ignores it.
            auth: AuthData::from_single(self.service.key.as_deref().unwrap_or("none")),
            model: ModelIden::new(adapter, request.model.to_owned()),
        };
        let (collector, mut frames) = (Arc::new(CollectorSink::new()), Vec::new());
        let options = options(request).with_raw_frame_sink_arc(collector.clone());
        let response = self.client.exec_chat_stream(target, chat_request(request), Some(&options)).await;
        let mut stream = response.map_err(|error| Failure::of(&error, request))?.stream;
        loop {
            let event = tokio::time::timeout(self.patience, stream.next()).await;
            let arrived = collector.take();
            let is_silent = arrived.is_empty();
            for frame in arrived {
                let RawFrameData::Json(frame) = frame.data else { continue };
                if let Some(thought) = chat::thought(&frame).or_else(|| responses::thought(&frame)) {
                    hear(Piece::Thought(thought));
                }
                frames.push(frame);
            }
            let event = match event {
                Ok(event) => event.ok_or_else(Failure::cut_short)?,
                Err(_) if is_silent => return Err(Failure::silence(self.patience)),
                // The library passes over frames that it does not know.
                Err(_) => continue,
            };
            match event {
                Ok(ChatStreamEvent::Chunk(chunk)) => hear(Piece::Text(&chunk.content)),
                Ok(ChatStreamEvent::ReasoningChunk(chunk)) => hear(Piece::Thought(&chunk.content)),
                Ok(ChatStreamEvent::End(end)) => return completion(request, end, &frames),
                Ok(_) => {}
                Err(error) => {
                    let reported = responses::error(&frames).map(|error| Failure::in_stream(error, request));
                    return Err(reported.unwrap_or_else(|| Failure::of(&error, request)));
                }
            }
        }
    }
}

fn options(request: &Request<'_>) -> ChatOptions {
    let mut body = thinking::fields(request);
    match request.api {
        Api::Anthropic => body["messages"] = anthropic::messages(&request.history),
        Api::Chat => body["messages"] = chat::messages(&request.history),
        Api::Responses => body["input"] = responses::input(&request.history),
        Api::Gemini | Api::Ollama => {}
    }
    let mut options = ChatOptions::default()
        .with_capture_usage(true)
        .with_capture_content(true)
        .with_capture_tool_calls(request.api != Api::Chat)
        // On the Responses API this also asks for the encrypted reasoning.
        .with_capture_reasoning_content(request.api == Api::Chat || (request.api == Api::Responses && request.thinks))
        .with_extra_body(body);
    options.max_tokens = request.max_output_tokens;
    let is_openai = matches!(request.api, Api::Chat | Api::Responses);
    options.prompt_cache_key = (is_openai && request.model.starts_with("gpt-")).then(|| request.session.to_owned());
    // These add nothing to the body, but keep a name such as `qwen3-max` from being read as a model and an effort.
    options.reasoning_effort = match request.api {
        Api::Chat | Api::Responses => Some(ReasoningEffort::Budget(0)),
        _ if request.model.contains("claude") => None,
        _ => Some(ReasoningEffort::Zero),
    };
    options
}

fn chat_request(request: &Request<'_>) -> ChatRequest {
    let history = &request.history;
    let chat = match request.api {
        // The others cache a repeated beginning by themselves.
        Api::Anthropic if !history.tools.is_empty() => {
            ChatRequest::new(vec![ChatMessage::system(history.instructions).with_options(CacheControl::Ephemeral)])
        }
        Api::Gemini => ChatRequest::new(gemini::messages(history)).with_system(history.instructions),
        _ => ChatRequest::default().with_system(history.instructions),
    };
    let tool = |tool: &ToolDescription| {
        let tool =
            Tool::new(tool.name.as_str()).with_description(&tool.description).with_schema(tool.parameters.clone());
        // The Responses API is strict unless told otherwise, and then makes every optional argument required.
        if request.api == Api::Responses { tool.with_strict(false) } else { tool }
    };
    if history.tools.is_empty() { chat } else { chat.with_tools(history.tools.iter().map(tool)) }
}

fn completion(request: &Request<'_>, end: StreamEnd, frames: &[Value]) -> Result<Completion, Failure> {
    let (mut reply, mut charged) = (Reply::default(), None);
    for part in end.captured_content.map(MessageContent::into_parts).unwrap_or_default() {
        match part {
            ContentPart::Text(text) => reply.text += &text,
            ContentPart::ToolCall(call) => reply.calls.push(Call {
                id: call.call_id,
                tool: call.fn_name,
                arguments: call.fn_arguments,
                signatures: call.thought_signatures.filter(|_| request.api == Api::Gemini),
            }),
            ContentPart::ThoughtSignature(signature) if request.api == Api::Gemini => {
                reply.thoughts.push(Thought::Signature(signature))
            }
            _ => {}
        }
    }
    match request.api {
        // For these two, the library reports an end even when the stream just stops.
        Api::Gemini | Api::Responses if end.captured_stop_reason.is_none() => return Err(Failure::cut_short()),
        Api::Anthropic => reply.blocks = anthropic::blocks(frames),
        Api::Responses => reply.blocks = responses::blocks(frames, &reply.text),
        Api::Chat => {
            reply.calls = chat::calls(frames);
            reply.thoughts = chat::details(frames).into_iter().map(Thought::Opaque).collect();
            if reply.thoughts.is_empty() {
                reply.thoughts.extend(end.captured_reasoning_content.map(Thought::Reasoning));
            }
            charged = chat::charged(frames).filter(|_| request.service.operator() == Operator::OpenRouter);
        }
        Api::Gemini | Api::Ollama => {}
    }
    let stop = match end.captured_stop_reason {
        _ if responses::is_refusal(frames) => Stop::Refused,
        Some(StopReason::ContentFilter(_)) => Stop::Refused,
        Some(StopReason::MaxTokens(_)) => Stop::OutOfTokens,
        // The words beside the missing calls would pass for a final answer.
        Some(StopReason::ToolCall(_)) if reply.calls.is_empty() => return Err(Failure::unreadable_calls()),
        _ => Stop::Finished,
    };
    Ok(Completion { reply, stop, tokens: end.captured_usage.and_then(tokens), charged })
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
