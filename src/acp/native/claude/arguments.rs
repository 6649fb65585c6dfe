//! The command line that starts Claude Code's interface with our hooks.

use std::path::Path;

use serde_json::{Value, json};

use super::hook::WAKE_SUMMARY;
use crate::acp::identity::SERVER_NAME;
use crate::acp::profile::merged;
use crate::acp::setup::Setup;
use crate::problem::{Problem, Result};

pub const VARIABLES: [(&str, &str); 3] = [
    // Every workspace is a new folder. As over ACP, it is trusted without a question.
    ("CLAUDE_CODE_SANDBOXED", "1"),
    // The goal decides how often the agent is sent back.
    ("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "1000000"),
    // In a sandbox's new home folder, it would clone that from GitHub at every start, beside the first steps.
    ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
];
/// Claude Code goes ahead when a hook fails, unless it exits with 2.
const GUARDING: [&str; 2] = ["UserPromptSubmit", "PreToolUse"];
const REPORTING: &str = "SessionStart PermissionRequest PostToolUse PostToolUseFailure PostToolBatch MessageDisplay \
                         SubagentStart SubagentStop Stop StopFailure";
/// It also goes ahead when a hook times out. This is 23 days, and about the most that its timers take.
const PATIENCE_SECONDS: u64 = 2_000_000;
/// Half of what Linux takes as one argument.
const LONGEST_OPENING: usize = 64 << 10;

/// Other tasks are given like any later message. Claude Code would take some of them for a command.
pub fn can_open_with(task: &str) -> bool {
    task.len() <= LONGEST_OPENING && task.trim().contains(' ') && !task.trim_start().starts_with(['/', '!', '#'])
}

fn hooks(Setup { bridge, .. }: &Setup, socket: &Path) -> Result<Value> {
    let program = bridge.program.to_string_lossy();
    let hook = |words: &[&str], ending: &str| {
        let command = shlex::try_join([&[&*program, "hook"], words].concat()).map_err(Problem::internal)?;
        Ok::<_, Problem>(json!({"type": "command", "command": command + ending, "timeout": PATIENCE_SECONDS}))
    };
    let own = [&*socket.to_string_lossy(), &bridge.token, "--interface"];
    let waking = json!({"asyncRewake": true, "rewakeMessage": "From the user, through Foredeck:", "rewakeSummary": WAKE_SUMMARY});
    let listener = merged(hook(&[&own[..], &["--listen"]].concat(), "")?, &waking);
    let mut hooks = json!({});
    for event in GUARDING.into_iter().chain(REPORTING.split_whitespace()) {
        let mut list = vec![hook(&own, if GUARDING.contains(&event) { " || exit 2" } else { "" })?];
        match event {
            "SessionStart" | "UserPromptSubmit" => list.push(listener.clone()),
            // As over ACP, for a subagent's mail and for scheduled prompts.
            "PostToolBatch" | "Stop" => list.push(hook(&[&bridge.socket, &bridge.token], "")?),
            _ => {}
        }
        hooks[event] = json!([{"hooks": list}]);
    }
    Ok(hooks)
}

pub fn of(setup: &Setup, session: &str, opening: Option<&str>, (socket, files): (&Path, &Path)) -> Result<Vec<String>> {
    let of_checkout = setup.session_meta.clone().unwrap_or_default();
    let options = &of_checkout["claudeCode"]["options"];
    let mut settings =
        merged(options["settings"].clone(), &json!({"hooks": hooks(setup, socket)?, "disableAllHooks": false}));
    setup.memory.iter().for_each(|memory| settings["autoMemoryDirectory"] = json!(memory));
    let servers = merged(options["mcpServers"].clone(), &json!({SERVER_NAME: setup.bridge.server()}));
    let mut flags = vec![
        ("--mcp-config", json!({"mcpServers": servers}).to_string()),
        ("--settings", settings.to_string()),
        ("--permission-mode", if setup.wishes.plan_mode { "plan" } else { "default" }.to_owned()),
        (if setup.reload.is_some() { "--resume" } else { "--session-id" }, session.to_owned()),
    ];
    for (flag, wish) in [("--model", &setup.wishes.model), ("--effort", &setup.wishes.effort)] {
        flags.extend(wish.clone().filter(|wish| wish != "default").map(|wish| (flag, wish)));
    }
    if let Some(instructions) = of_checkout["systemPrompt"]["append"].as_str() {
        let file = files.join("instructions.md");
        crate::file::replace(&file, instructions.as_bytes())?;
        flags.push(("--append-system-prompt-file", file.to_string_lossy().into_owned()));
    }
    let flags = flags.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value]);
    Ok(flags.chain(opening.into_iter().flat_map(|task| ["--".to_owned(), task.to_owned()])).collect())
}
