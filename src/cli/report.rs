//! `doctor --report`: what a bug report needs. It starts no supervisor, so it works when none will start.

use std::fs;

use serde::Serialize;

use crate::config::Folders;
use crate::process::Environment;
use crate::secrets::mask_secrets;

const LOG_LINES: usize = 300;
const SECRET_NAMES: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL"];
/// A shorter value could be an ordinary word.
const SHORTEST_SECRET: usize = 8;

#[derive(Serialize)]
pub struct Report {
    version: &'static str,
    system: String,
    settings: String,
    log: String,
}

impl Report {
    pub fn gather(folders: &Folders, environment: &Environment) -> Self {
        let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default();
        let log = read(folders.log().with_added_extension("1")) + &read(folders.log());
        let lines: Vec<_> = log.lines().collect();
        let (settings, mut secrets) = settings(folders);
        let is_secret = |name: &str| SECRET_NAMES.iter().any(|word| name.to_uppercase().contains(word));
        secrets.extend(environment.0.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.clone()));
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        let mask =
            |text: String| mask_secrets(secrets.iter().fold(text, |text, secret| text.replace(secret, "[masked]")));
        Self {
            version: env!("CARGO_PKG_VERSION"),
            system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            settings: mask(settings),
            log: mask(lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")),
        }
    }

    pub fn text(&self) -> String {
        let Self { version, system, settings, log } = self;
        format!("\nForedeck {version} on {system}\n\n--- config.toml\n{settings}\n--- The end of supervisor.log\n{log}")
    }
}

/// The settings without their comments or the values of agents' variables, which are given apart.
fn settings(folders: &Folders) -> (String, Vec<String>) {
    let text = crate::file::read_text(&folders.settings()).unwrap_or_default();
    let Ok(mut table) = text.parse::<toml::Table>() else { return ("(cannot be read)".to_owned(), Vec::new()) };
    let agents = table.get_mut("agents").and_then(toml::Value::as_table_mut).into_iter().flatten();
    let variables = agents.filter_map(|(_, agent)| agent.get_mut("env")?.as_table_mut()).flatten();
    let values = variables.map(|(_, value)| std::mem::replace(value, "[masked]".into()));
    let values = values.filter_map(|value| value.as_str().map(str::to_owned)).collect();
    (table.to_string(), values)
}
