//! What Foredeck reads of the user's Claude Code settings. It never writes them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::policy::Rules;
use crate::process::Environment;
use crate::run::Assignment;

fn folder(environment: &Environment) -> Option<PathBuf> {
    let standard = || environment.get("HOME").map(|home| Path::new(home).join(".claude"));
    environment.get("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(standard)
}

fn read(path: Option<PathBuf>) -> Value {
    let text = path.and_then(|path| crate::file::read_text(&path));
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

/// The user's, the project's and the user's own for the project, in rising precedence.
fn settings(project: &Path, environment: &Environment) -> [Value; 3] {
    let own = folder(environment).map(|folder| folder.join("settings.json"));
    [own, Some(project.join(".claude/settings.json")), Some(project.join(".claude/settings.local.json"))].map(read)
}

/// Its rules for shell commands that can be said in leading words.
pub fn rules(project: &Path, environment: &Environment) -> Rules {
    let settings = settings(project, environment);
    let list = |name: &str| {
        let entries = settings.iter().filter_map(|file| file["permissions"][name].as_array()).flatten();
        let mut rules: Vec<_> = entries.filter_map(|entry| leading_words(entry.as_str()?)).collect();
        rules.sort();
        rules.dedup();
        rules
    };
    Rules { allow: list("allow"), deny: list("deny") }
}

/// `Bash(npm test:*)` and `Bash(npm test *)` are `npm test`.
fn leading_words(rule: &str) -> Option<String> {
    let command = rule.trim().strip_prefix("Bash(")?.strip_suffix(')')?;
    let words = command.strip_suffix(":*").or(command.strip_suffix(" *")).unwrap_or(command).trim();
    let is_plain = !words.is_empty() && !words.contains(['*', '&', '|', ';', '$', '`', '<', '>', '\n']);
    is_plain.then(|| words.to_owned())
}

/// Where it keeps its memory when it is started in the checkout.
pub fn memory_folder(project: &Path, environment: &Environment) -> Option<PathBuf> {
    // Claude Code itself ignores this setting in the file that comes with the code.
    let [own, _, local] = settings(project, environment);
    let chosen = [local, own].iter().find_map(|file| file["autoMemoryDirectory"].as_str().map(PathBuf::from));
    let name = project.to_string_lossy().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    chosen.or_else(|| Some(folder(environment)?.join("projects").join(name).join("memory")))
}

/// The file in which it keeps the account, and what the user has set for each project by its path.
fn account_file(environment: &Environment) -> Value {
    let folder = environment.get("CLAUDE_CONFIG_DIR").or(environment.get("HOME"));
    read(folder.map(|folder| Path::new(folder).join(".claude.json")))
}

/// What it would find only by the checkout's path, as a session's `_meta`: the MCP servers that the user has added or
/// turned off there, and the instructions in the folders above.
pub fn of_checkout(run: &Assignment, environment: &Environment) -> Value {
    let own = account_file(environment)["projects"][&*run.project.to_string_lossy()].take();
    let mut meta = json!({});
    let is_on = |name: &String| !own["disabledMcpServers"].as_array().is_some_and(|off| off.contains(&json!(name)));
    for (name, server) in own["mcpServers"].as_object().into_iter().flatten().filter(|(name, _)| is_on(name)) {
        meta["claudeCode"]["options"]["mcpServers"][name] = server.clone();
    }
    for key in ["enabledMcpjsonServers", "disabledMcpjsonServers"].into_iter().filter(|key| own[key][0].is_string()) {
        meta["claudeCode"]["options"]["settings"][key] = own[key].clone();
    }
    let above = run.project.ancestors().skip(1).filter(|folder| !run.workspace.starts_with(folder));
    let files =
        above.flat_map(|folder| ["CLAUDE.local.md", ".claude/CLAUDE.md", "CLAUDE.md"].map(|name| folder.join(name)));
    let files = files.filter(|path| path.parent() != folder(environment).as_deref());
    let mut texts: Vec<_> = files
        .filter_map(|path| Some(format!("Instructions from {}:\n\n{}", path.display(), crate::file::read_text(&path)?)))
        .collect();
    if !texts.is_empty() {
        texts.reverse();
        meta["systemPrompt"]["append"] = texts.join("\n\n").into();
    }
    meta
}

/// On macOS the token itself is in the keychain, and only the account is in a file.
pub fn has_subscription(environment: &Environment) -> bool {
    environment.get("CLAUDE_CODE_OAUTH_TOKEN").is_some()
        || read(folder(environment).map(|folder| folder.join(".credentials.json")))["claudeAiOauth"].is_object()
        || account_file(environment)["oauthAccount"].is_object()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rules_that_are_leading_words_carry_over() {
        let rules =
            ["Bash(npm test:*)", "Bash(git log *)", "Bash(make)", "Bash", "Bash(*)", "Bash(git * main)", "Edit"];
        assert_eq!(rules.into_iter().filter_map(leading_words).collect::<Vec<_>>(), ["npm test", "git log", "make"]);
    }
}
