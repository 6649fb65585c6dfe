//! What the real servers answer 400 to, after their documentation and the errors that their users have reported.

use serde_json::{Value, json};

const NO_SIGNATURE: &str = "skip_thought_signature_validator";
const UNSIGNED_CALL: &str = "Function call is missing a thought_signature in functionCall parts.";

type Verdict = Result<(), String>;

pub struct Asked<'a> {
    pub path: &'a str,
    pub body: &'a Value,
    pub account: u32,
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn refuse_if(is_wrong: bool, message: &str) -> Verdict {
    if is_wrong { Err(message.to_owned()) } else { Ok(()) }
}

fn hash(value: &Value) -> String {
    blake3::hash(value.to_string().as_bytes()).to_hex()[..12].to_owned()
}

/// A message's blocks, with OpenRouter's details of Claude's thinking first.
fn blocks(message: &Value) -> Vec<Value> {
    let details = list(&message["reasoning_details"]).iter().filter(|detail| detail["type"] == "reasoning.text");
    let thinking =
        |detail: &Value| json!({"type": "thinking", "thinking": detail["text"], "signature": detail["signature"]});
    let text = message["content"].as_str().map(|text| json!({"type": "text", "text": text}));
    let mut blocks: Vec<_> = details.map(thinking).chain(text).chain(list(&message["content"]).to_vec()).collect();
    for block in &mut blocks {
        block.as_object_mut().unwrap().shift_remove("cache_control");
    }
    blocks
}

impl Asked<'_> {
    pub fn endpoint(&self) -> &str {
        self.path.rsplit(['/', ':']).next().unwrap_or_default()
    }

    pub fn model(&self) -> &str {
        self.body["model"].as_str().or(self.path.rsplit(['/', ':']).nth(1)).unwrap_or_default()
    }

    /// Reasoning as OpenAI and Gemini encrypt it, which holds whatever precedes it.
    pub fn seal(&self) -> String {
        format!("sealed-{}", self.account)
    }

    /// Claude's signature for a thought that follows this request and these blocks of the reply.
    pub fn sign(&self, thought: &str, earlier: &[Value]) -> String {
        let (prefix, previous) = self.binding(list(&self.body["messages"]), earlier, thought);
        format!("{prefix}.{}", previous.unwrap_or_default())
    }

    /// A thought is bound to the instructions, the tools and the messages without their thoughts, to its place in its
    /// reply, and to the thought before it.
    fn binding(&self, messages: &[Value], earlier: &[Value], thought: &str) -> (String, Option<String>) {
        let plain = |message: &Value| {
            let blocks: Vec<_> = blocks(message).into_iter().filter(|block| block["type"] != "thinking").collect();
            json!([message["role"], blocks, message["tool_calls"]])
        };
        let system = blocks(&json!({"content": self.body["system"]}));
        let (history, place): (Value, Value) =
            (messages.iter().map(plain).collect(), earlier.iter().map(|block| block["type"].clone()).collect());
        let previous =
            messages.iter().flat_map(blocks).chain(earlier.to_vec()).rfind(|block| block["type"] == "thinking");
        let prefix = hash(&json!([self.account, system, self.body["tools"], history, place, thought]));
        (prefix, previous.map(|block| hash(&block["signature"])))
    }

    /// Thoughts may be left out at the start or the end, but not in the middle.
    fn check_signatures(&self) -> Verdict {
        let messages = list(&self.body["messages"]);
        for (index, message) in messages.iter().enumerate() {
            let blocks = blocks(message);
            for (place, block) in blocks.iter().enumerate().filter(|(_, block)| block["type"] == "thinking") {
                let thought = block["thinking"].as_str().unwrap_or_default();
                let (prefix, previous) = self.binding(&messages[..index], &blocks[..place], thought);
                let given = block["signature"].as_str().and_then(|signature| signature.split_once('.'));
                let holds = given.is_some_and(|given| given.0 == prefix && previous.is_none_or(|last| last == given.1));
                let message = format!(
                    "messages.{index}.content.{place}: Invalid `signature` in `thinking` block. \
                     The block is bound to a different conversation."
                );
                refuse_if(!holds, &message)?;
            }
        }
        Ok(())
    }

    fn check_gemini_signature(&self, signature: &Value, is_required: bool) -> Verdict {
        match signature.as_str() {
            None => refuse_if(is_required, UNSIGNED_CALL),
            Some(given) => refuse_if(given != NO_SIGNATURE && given != self.seal(), "Corrupted thought signature."),
        }
    }
}

pub fn check(asked: &Asked<'_>) -> Verdict {
    match asked.endpoint() {
        _ if !asked.body.is_object() => Ok(()),
        "completions" => chat(asked),
        "responses" => responses(asked),
        "messages" => anthropic(asked),
        "chat" => ollama(asked),
        _ => gemini(asked),
    }
}

fn check_results<'a>(calls: impl Iterator<Item = &'a Value>, results: impl Iterator<Item = &'a Value>) -> Verdict {
    refuse_if(!calls.eq(results), "Each tool call must be followed by its result.")
}

fn of_type<'a>(items: &'a [Value], kind: &'a str, field: &'a str) -> impl Iterator<Item = &'a Value> {
    items.iter().filter(move |item| item["type"] == kind).map(move |item| &item[field])
}

fn chat(asked: &Asked<'_>) -> Verdict {
    let (body, model, messages) = (asked.body, asked.model(), list(&asked.body["messages"]));
    let effort = body["reasoning_effort"].as_str();
    let reasons = match effort {
        Some(effort) => {
            effort != "none" && ["gpt-5.4", "gpt-5.5", "gpt-5.6"].iter().any(|name| model.starts_with(name))
        }
        None => model.starts_with("gpt-5.6"),
    };
    let message = format!(
        "Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. \
         To use function tools, use /v1/responses or set reasoning_effort to 'none'."
    );
    refuse_if(reasons && body["tools"].is_array(), &message)?;
    let calls = messages.iter().flat_map(|message| list(&message["tool_calls"])).map(|call| &call["id"]);
    check_results(calls, messages.iter().filter_map(|message| message.get("tool_call_id")))?;
    let turn = messages.iter().rposition(|message| message["role"] == "user").unwrap_or(0);
    for (index, message) in messages.iter().enumerate() {
        let Some(call) = list(&message["tool_calls"]).first() else { continue };
        if model.starts_with("gemini-") {
            asked.check_gemini_signature(&call["extra_content"]["google"]["thought_signature"], index > turn)?;
        } else if model.starts_with("google/") {
            let detail = list(&message["reasoning_details"]).iter().find(|detail| detail["id"] == call["id"]);
            asked.check_gemini_signature(detail.map_or(&Value::Null, |detail| &detail["data"]), index > turn)?;
        }
    }
    asked.check_signatures()
}

fn responses(asked: &Asked<'_>) -> Verdict {
    let (body, model, input) = (asked.body, asked.model(), list(&asked.body["input"]));
    for field in ["messages", "reasoning_effort", "max_tokens"] {
        refuse_if(body.get(field).is_some(), &format!("Unsupported parameter: '{field}'."))?;
    }
    let effort = &body["reasoning"]["effort"];
    if model.starts_with("gpt-4") {
        refuse_if(effort.is_string(), "Unsupported parameter: 'reasoning.effort' is not supported with this model.")?;
        refuse_if(!list(&body["include"]).is_empty(), "Encrypted content is not supported with this model.")?;
    }
    let message = "Unsupported value: 'reasoning.effort' does not support 'minimal' with this model.";
    refuse_if(effort == "minimal" && model.starts_with("gpt-5."), message)?;
    for (index, item) in input.iter().enumerate().filter(|(_, item)| item["type"] == "reasoning") {
        let sealed = &item["encrypted_content"];
        refuse_if(sealed.is_null(), "Item not found. Items are not persisted when `store` is set to false.")?;
        refuse_if(*sealed != asked.seal(), "invalid_encrypted_content: The encrypted content could not be verified.")?;
        refuse_if(!item["summary"].is_array(), &format!("Missing required parameter: 'input[{index}].summary'."))?;
        let is_last = input.get(index + 1).is_none_or(|next| next["role"] == "user");
        refuse_if(is_last, "Item of type 'reasoning' was provided without its required following item.")?;
    }
    check_results(of_type(input, "function_call", "call_id"), of_type(input, "function_call_output", "call_id"))
}

fn anthropic(asked: &Asked<'_>) -> Verdict {
    let (body, model, thinking) = (asked.body, asked.model(), &asked.body["thinking"]);
    let is_adaptive = ["-opus-5", "-sonnet-5", "-fable-"].iter().any(|name| model.contains(name));
    refuse_if(
        is_adaptive && thinking["type"] == "enabled",
        "\"thinking.type.enabled\" is not supported for this model.",
    )?;
    if model.contains("-4-5") {
        refuse_if(thinking["type"] == "adaptive", "adaptive thinking is not supported on this model")?;
    }
    if let Some(budget) = thinking["budget_tokens"].as_u64() {
        let fits = budget >= 1024 && Some(budget) < body["max_tokens"].as_u64();
        refuse_if(!fits, "`thinking.budget_tokens` must be at least 1024, and less than `max_tokens`.")?;
    }
    let effort = body["output_config"]["effort"].as_str();
    refuse_if(matches!(effort, Some("none" | "minimal")), "output_config.effort: Input should be 'low' or more.")?;
    let markers = body.to_string().matches("\"cache_control\":").count();
    refuse_if(markers > 4, "A maximum of 4 blocks with cache_control may be provided.")?;
    let all: Vec<_> = list(&body["messages"]).iter().flat_map(blocks).collect();
    refuse_if(of_type(&all, "text", "text").any(|text| text == ""), "text content blocks must be non-empty")?;
    check_results(of_type(&all, "tool_use", "id"), of_type(&all, "tool_result", "tool_use_id"))?;
    asked.check_signatures()
}

fn gemini(asked: &Asked<'_>) -> Verdict {
    let (contents, is_early) = (list(&asked.body["contents"]), asked.model().starts_with("gemini-2."));
    let has_level = asked.body["generationConfig"]["thinkingConfig"]["thinkingLevel"].is_string();
    refuse_if(is_early && has_level, "Thinking level is not supported for this model.")?;
    let is_prompt = |content: &Value| content["role"] == "user" && content["parts"][0]["functionResponse"].is_null();
    let turn = contents.iter().rposition(is_prompt).unwrap_or(0);
    for (index, content) in contents.iter().enumerate() {
        if let Some(call) = list(&content["parts"]).iter().find(|part| part["functionCall"].is_object()) {
            asked.check_gemini_signature(&call["thoughtSignature"], index > turn && !is_early)?;
        }
    }
    Ok(())
}

fn ollama(asked: &Asked<'_>) -> Verdict {
    let thinks = asked.body["think"].is_string() || asked.body["think"] == true;
    refuse_if(thinks && asked.model().starts_with("llama"), &format!("{:?} does not support thinking", asked.model()))?;
    let mut calls = list(&asked.body["messages"]).iter().flat_map(|message| list(&message["tool_calls"]));
    refuse_if(calls.any(|call| !call["function"]["arguments"].is_object()), "json: cannot unmarshal the arguments")
}
