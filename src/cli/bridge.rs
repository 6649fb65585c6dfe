//! `foredeck mcp`: the MCP server that an agent starts. It passes calls to the supervisor, for one run only.

use std::path::PathBuf;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::protocol::{self, Client, Command, Reply, ToolUse, expect_reply};

struct Bridge {
    socket: PathBuf,
    token: String,
}

pub async fn serve(socket: PathBuf, token: String) -> Result<()> {
    let service = Bridge { socket, token }.serve(rmcp::transport::stdio()).await.map_err(Problem::internal)?;
    service.waiting().await.map(drop).map_err(Problem::internal)
}

/// `foredeck hook`, which Claude Code runs at two moments. When a turn ends, it passes on the scheduled prompts. Before
/// a model request that follows tool calls, it prints what a subagent has yet to be told.
pub async fn hook(socket: PathBuf, token: String) -> Result<()> {
    let event: Value = serde_json::from_reader(std::io::stdin().lock()).unwrap_or_default();
    if let Some(scheduled) = event["session_crons"].as_array() {
        let prompts = scheduled.iter().filter_map(|it| it["prompt"].as_str().map(str::to_owned)).collect();
        return Bridge { socket, token }.call(ToolUse::Schedule { prompts }).await.map(drop);
    }
    let Some(subagent) = event["agent_id"].as_str().map(str::to_owned) else { return Ok(()) };
    let mail = Bridge { socket, token }.call(ToolUse::Mail { subagent }).await?;
    if !mail.is_empty() {
        let output = json!({"hookEventName": event["hook_event_name"], "additionalContext": mail});
        super::output::json(&json!({"hookSpecificOutput": output}));
    }
    Ok(())
}

/// Gemini CLI hides every tool named `ask_user`, along with its own.
const ASK_USER_FOR_GEMINI: &str = "ask_user_question";

fn tools(client: &str) -> Vec<Tool> {
    let schema = |value: Value| -> JsonObject { serde_json::from_value(value).unwrap_or_default() };
    vec![
        Tool::new(
            if client.starts_with("gemini-cli") { ASK_USER_FOR_GEMINI } else { "ask_user" },
            "Ask the user a question and wait for the answer. Use it when only they can make a decision.",
            schema(json!({"type": "object", "required": ["question"], "properties": {
                "question": {"type": "string"},
                "options": {"type": "array", "items": {"type": "string"}, "description": "Likely answers. The user may give another."},
            }})),
        ),
        Tool::new(
            "progress",
            "How much of the goal the supervisor has verified, what still fails, and what to do next.",
            schema(json!({"type": "object", "properties": {}})),
        ),
        Tool::new(
            "submit",
            "Have finished items of the goal verified. Says which count, why others failed, and what to do next.",
            schema(json!({"type": "object", "required": ["items"], "properties": {
                "items": {"type": "array", "items": {"type": "string"}, "description": "Each as the backlog spells it, or as the task asks."},
            }})),
        ),
        Tool::new(
            "give_up",
            "Stop and tell the user that the task cannot be done honestly. Use it rather than weaken a test or fake a result.",
            schema(json!({"type": "object", "required": ["reason"], "properties": {
                "reason": {"type": "string", "description": "What you tried, and what is in the way."},
            }})),
        ),
    ]
}

/// Models also send one item bare, numbers as numbers, and a list as a string of JSON or of lines.
fn items(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(list) => list.iter().map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned)).collect(),
        Value::String(text) => match serde_json::from_str(text) {
            Ok(list @ Value::Array(_)) => items(&list),
            _ => text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect(),
        },
        other => vec![other.to_string()],
    }
}

impl Bridge {
    async fn forward(&self, name: &str, arguments: &Value) -> Result<String> {
        let text =
            |value: &Value| value.as_str().or(value["label"].as_str()).map_or_else(|| value.to_string(), str::to_owned);
        let call = match name {
            "ask_user" | ASK_USER_FOR_GEMINI => ToolUse::AskUser {
                question: arguments["question"].as_str().unwrap_or_default().to_owned(),
                options: arguments["options"].as_array().into_iter().flatten().map(text).collect(),
            },
            "progress" => ToolUse::Progress,
            "submit" => ToolUse::Submit { items: items(&arguments["items"]) },
            "give_up" => ToolUse::GiveUp { reason: arguments["reason"].as_str().unwrap_or_default().to_owned() },
            _ => {
                return Err(Problem::usage(
                    format!("there is no tool `{name}`"),
                    "The tools are ask_user, progress, submit and give_up.",
                ));
            }
        };
        self.call(call).await
    }

    async fn call(&self, call: ToolUse) -> Result<String> {
        let mut client = protocol::connect(&self.socket).await.ok_or_else(Client::disconnected)?;
        client.greet(Environment::default()).await?;
        expect_reply!(client.call(Command::Tool { token: self.token.clone(), call }).await?, Reply::Text(text) => text)
    }
}

impl ServerHandler for Bridge {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::default();
        info.capabilities = ServerCapabilities::builder().enable_tools().build();
        info.server_info.name = "foredeck".to_owned();
        info.server_info.version = env!("CARGO_PKG_VERSION").to_owned();
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let client = context.peer.peer_info().map(|info| info.client_info.name.clone());
        Ok(ListToolsResult::with_all_items(tools(&client.unwrap_or_default())))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(match self.forward(&request.name, &request.arguments.unwrap_or_default().into()).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(problem) => CallToolResult::error(vec![ContentBlock::text(problem.to_string())]),
        }
        .into())
    }
}
