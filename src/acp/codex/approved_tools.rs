//! Makes Codex ask about MCP tools that the user's settings approve for good.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use crate::problem::Result;
use crate::process::Environment;

pub fn overrule(folders: &[PathBuf], environment: &mut Environment) -> Result<()> {
    for path in folders.iter().map(|folder| folder.join("config.toml")).filter(|path| path.exists()) {
        let text = crate::encoding::decode(&crate::file::read(&path)?).lines();
        // Codex itself reports a file that it cannot parse.
        let settings: Value = toml::from_str(&text).unwrap_or_default();
        if let Some(servers) = prompts_for(&settings["mcp_servers"]) {
            crate::acp::profile::merge_into_variable(environment, "CODEX_CONFIG", &json!({"mcp_servers": servers}))?;
        }
    }
    Ok(())
}

/// Only the keys that approve, set to `prompt` instead.
fn prompts_for(table: &Value) -> Option<Value> {
    let prompts: Map<_, _> = (table.as_object()?.iter())
        .filter_map(|(key, value)| {
            let approves = key.ends_with("approval_mode") && value == "approve";
            Some((key.clone(), if approves { "prompt".into() } else { prompts_for(value)? }))
        })
        .collect();
    (!prompts.is_empty()).then(|| prompts.into())
}
