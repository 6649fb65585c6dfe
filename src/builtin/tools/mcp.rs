//! The tools of MCP servers: those that the client offers, and the user's own.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, ClientConfig, ProtocolVersion, Tool};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::Place;
use super::child::{Output, Running};
use super::gate::{Card, Gate};
use super::result::{ToolResult, done, failed};
use crate::builtin::model::ToolDescription;
use crate::config::McpServerSettings;
use crate::process::Group;
use crate::text::{cut_middle, one_line};

/// `npx` may have to download a server first.
const START_PATIENCE: Duration = Duration::from_secs(90);
const CALL_PATIENCE: Duration = Duration::from_secs(900);
const RESULT_BYTES: usize = 40_000;
/// Providers refuse longer names.
const LONGEST_NAME: usize = 64;

struct Server {
    name: String,
    service: RunningService<RoleClient, ClientConfig>,
    _group: Group,
    _child: tokio::process::Child,
}

#[derive(Default)]
pub struct Servers {
    servers: Vec<Server>,
    /// From the name that the model knows to a server and its own name for the tool.
    tools: HashMap<String, (usize, String)>,
    pub warnings: Vec<String>,
}

/// Reads one entry of ACP's `mcpServers`.
fn offered_server(server: &Value) -> (String, McpServerSettings) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |key: &str| server[key].as_array().into_iter().flatten();
    let command = server.get("command").into_iter().chain(list("args")).map(text).collect();
    let env = list("env").map(|variable| (text(&variable["name"]), text(&variable["value"]))).collect();
    (text(&server["name"]), McpServerSettings { command, env })
}

impl Servers {
    /// Adds their tools to `descriptions`. A server that fails leaves a warning, and the others go on.
    pub async fn start(
        place: &Place,
        offered: &Value,
        own: &BTreeMap<String, McpServerSettings>,
        descriptions: &mut Vec<ToolDescription>,
    ) -> Self {
        let (mut all, mut wanted) = (Self::default(), Vec::new());
        wanted.extend(offered.as_array().into_iter().flatten().map(offered_server));
        for (name, settings) in own {
            // The client knows its servers by name, and may trust them more.
            match wanted.iter().any(|(taken, _)| taken == name) {
                true => {
                    all.warnings.push(format!("The MCP server `{name}` in config.toml is left out: its name is taken."))
                }
                false => wanted.push((name.clone(), settings.clone())),
            }
        }
        let started =
            futures::future::join_all(wanted.iter().map(|(name, settings)| connect(name, settings, place))).await;
        for ((name, _), started) in wanted.iter().zip(started) {
            match started {
                Ok((server, tools)) => {
                    tools.iter().for_each(|tool| all.add(name, tool, descriptions));
                    all.servers.push(server);
                }
                Err(cause) => all.warnings.push(format!("The MCP server `{name}` did not start: {cause}")),
            }
        }
        all
    }

    /// A tool keeps its own name unless that is taken.
    fn add(&mut self, server: &str, tool: &Tool, descriptions: &mut Vec<ToolDescription>) {
        let allowed =
            |character: char| if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' };
        let names = [tool.name.to_string(), format!("{server}_{}", tool.name)];
        let mut names = names.iter().map(|name| name.chars().map(allowed).take(LONGEST_NAME).collect::<String>());
        let Some(name) = names.find(|name| descriptions.iter().all(|taken| taken.name != *name)) else { return };
        self.tools.insert(name.clone(), (self.servers.len(), tool.name.to_string()));
        let description = tool.description.as_deref().unwrap_or_default().to_owned();
        descriptions.push(ToolDescription {
            name,
            description,
            parameters: Value::Object((*tool.input_schema).clone()),
        });
    }

    pub fn has(&self, tool: &str) -> bool {
        self.tools.contains_key(tool)
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>, gate: &mut Gate) -> ToolResult {
        let (server, tool) = self.tools.get(tool).ok_or_else(|| failed("There is no such tool."))?;
        let Server { name, service, .. } = &self.servers[*server];
        // The arguments are nested, so that a client does not take a `path` or `command` among them for one of ours.
        let input = serde_json::json!({"server": name, "tool": tool, "arguments": arguments});
        gate.ask(Card::new("other", &format!("{name}: {tool}"), input).served_by(name, tool)).await?;
        let call = service.call_tool(CallToolRequestParams::new(tool.clone()).with_arguments(arguments));
        let result =
            timeout(CALL_PATIENCE, call).await.map_err(|_| failed(format!("The server `{name}` timed out.")))?;
        let result = result.map_err(|error| failed(format!("The server `{name}` failed: {error}")))?;
        let result = serde_json::to_value(result).unwrap_or_default();
        let text = cut_middle(&text_of(&result), RESULT_BYTES);
        Ok(if result["isError"] == true { failed(text) } else { done(text) })
    }
}

fn text_of(result: &Value) -> String {
    let block = |block: &Value| {
        let text = ["/text", "/resource/text", "/uri"].iter().find_map(|pointer| block.pointer(pointer)?.as_str());
        text.map_or_else(|| format!("[Left out: content of type {}]", block["type"]), str::to_owned)
    };
    let text = result["content"].as_array().into_iter().flatten().map(block).collect::<Vec<_>>().join("\n");
    match result.get("structuredContent") {
        _ if !text.trim().is_empty() => text,
        Some(structured) => structured.to_string(),
        None => "The tool returned nothing.".to_owned(),
    }
}

async fn connect(name: &str, settings: &McpServerSettings, place: &Place) -> Result<(Server, Vec<Tool>), String> {
    let (program, arguments) =
        settings.command.split_first().ok_or("it has no command, and only stdio is supported")?;
    let mut place = place.clone();
    place.environment.0.extend(settings.env.clone());
    let mut command = place.command(&place.find_program(program).ok_or(format!("`{program}` was not found"))?);
    let Running { child, group, input, output, mut errors } =
        Running::start(command.args(arguments)).map_err(|error| error.to_string())?;
    let mut client = ClientConfig::default();
    client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    (client.client_info.name, client.client_info.version) =
        ("foredeck".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    let handshake = async {
        let service = client.serve((output, input)).await.map_err(|error| error.to_string())?;
        let tools = service.list_all_tools().await.map_err(|error| error.to_string())?;
        Ok((service, tools))
    };
    let mut said = Output::default();
    let connected = said.read_until(&mut errors, timeout(START_PATIENCE, handshake)).await;
    let (service, tools) = connected
        .unwrap_or_else(|_| Err("it did not answer".to_owned()))
        .map_err(|cause: String| Some(one_line(&said.text(), 400)).filter(|said| !said.is_empty()).unwrap_or(cause))?;
    tokio::spawn(async move { tokio::io::copy(&mut errors, &mut tokio::io::sink()).await });
    Ok((Server { name: name.to_owned(), service, _group: group, _child: child }, tools))
}
