//! Reading a model's call. What is wrong with one is said so that the model can put it right.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::builtin::conversation::Call;
use crate::builtin::model::ToolDescription;
use crate::config::TomlFile;
use crate::problem::Result;
use crate::text::one_line;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Bash {
        command: String,
        timeout: Option<f64>,
    },
    Python {
        code: String,
        timeout: Option<f64>,
    },
    View {
        path: String,
        line: Option<usize>,
    },
    Search {
        pattern: String,
        path: Option<String>,
        page: Option<usize>,
    },
    FindFile {
        pattern: String,
    },
    Edit {
        path: String,
        start_line: usize,
        end_line: usize,
        text: String,
    },
    Replace {
        path: String,
        old: String,
        new: String,
    },
    Create {
        path: String,
        text: String,
    },
    Fetch {
        url: String,
        page: Option<usize>,
    },
    Plan {
        steps: Vec<Value>,
    },
    /// Its server checks the arguments.
    #[serde(skip)]
    Mcp {
        tool: String,
        arguments: Map<String, Value>,
    },
}

pub fn own_tools() -> Result<Vec<ToolDescription>> {
    #[derive(Deserialize)]
    struct File {
        tools: Vec<ToolDescription>,
    }
    TomlFile::embedded("descriptions.toml", include_str!("descriptions.toml")).parse().map(|file: File| file.tools)
}

impl Request {
    pub fn read(call: &Call, tools: &[ToolDescription], is_mcp: bool) -> Result<Self, String> {
        let Some(tool) = tools.iter().find(|tool| tool.name == call.tool) else {
            let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            return Err(format!(
                "There is no tool `{}`. The tools are: {}.",
                one_line(&call.tool, 80),
                names.join(", ")
            ));
        };
        let is_required =
            |name: &str| tool.parameters["required"].as_array().is_some_and(|all| all.contains(&name.into()));
        let properties = || tool.parameters["properties"].as_object().into_iter().flatten();
        let flaw = |what: String| {
            let names = properties().map(|(name, _)| format!("{name}{}", if is_required(name) { "" } else { "?" }));
            format!("{what}. Call `{}` again with {{{}}}.", tool.name, names.collect::<Vec<_>>().join(", "))
        };
        let Some(given) = call.arguments.as_object() else {
            let sent = call.arguments.as_str().map_or_else(|| call.arguments.to_string(), str::to_owned);
            return Err(flaw(format!("The arguments are not a valid JSON object: {}", one_line(&sent, 200))));
        };
        if is_mcp {
            return Ok(Self::Mcp { tool: call.tool.clone(), arguments: given.clone() });
        }
        let mut arguments = Map::new();
        for (name, schema) in properties() {
            let kind = schema["type"].as_str().unwrap_or_default();
            match given.get(name).filter(|value| !value.is_null()).map(|value| convert(value, kind)) {
                Some(Some(value)) => drop(arguments.insert(name.clone(), value)),
                Some(None) if kind == "integer" => return Err(flaw(format!("`{name}` must be a whole number from 0"))),
                Some(None) => return Err(flaw(format!("`{name}` must be of type {kind}"))),
                None if is_required(name) => return Err(flaw(format!("`{name}` is missing"))),
                None => {}
            }
        }
        serde_json::from_value(json!({&call.tool: arguments})).map_err(|error| flaw(error.to_string()))
    }
}

/// Models often put a number or a list in quotes.
fn convert(value: &Value, kind: &str) -> Option<Value> {
    match (value, kind) {
        (Value::String(_), "string") | (Value::Number(_), "number") | (Value::Array(_), "array") => Some(value.clone()),
        (Value::String(text), _) => {
            convert(&serde_json::from_str(text).ok().filter(|inner: &Value| !inner.is_string())?, kind)
        }
        (Value::Number(number), "integer") => {
            number.as_f64().filter(|number| number.fract() == 0.0 && *number >= 0.0).map(|whole| (whole as u32).into())
        }
        _ => None,
    }
}
