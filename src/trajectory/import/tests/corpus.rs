//! Real files, against counts that are taken straight from their JSON and share no code with the readers.

use std::path::PathBuf;

use regex::Regex;
use serde_json::Value;

use super::{import_file, records};

/// For each action, its command if it has one.
type Calls = Vec<Option<String>>;

fn corpus() -> PathBuf {
    PathBuf::from(std::env::var("FOREDECK_SHARED").expect("FOREDECK_SHARED names a folder")).join("corpus")
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

fn owned(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn check(folder: &str, count: fn(Vec<Value>) -> Calls) {
    let files: Vec<_> =
        corpus().join("trajectories").join(folder).read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    let mut actions = 0;
    for file in &files {
        let (text, (runs, _)) = (std::fs::read_to_string(file).unwrap(), import_file(file));
        let (mut found, expected) = (runs[0].calls(), count(records(&text)));
        // This fixture also has events of work that no item of the model's calls for.
        if file.ends_with("codex/fixture-record-types.jsonl") {
            let mut commands = found.iter().flatten();
            assert!(expected.iter().flatten().all(|wanted| commands.any(|command| command == wanted)));
            assert_eq!(found.len(), expected.len() + 3);
            found = expected.clone();
        }
        assert_eq!((runs.len(), &found), (1, &expected), "{}", file.display());
        runs[0].assert_stable(&text);
        actions += expected.len();
    }
    assert!(actions > 0);
    println!("{folder}: {} files, {actions} actions", files.len());
}

#[test]
#[ignore = "needs the corpus in the folder that FOREDECK_SHARED names"]
fn swe_agent() {
    check("swe-agent", |file| {
        list(&file[0]["trajectory"]).iter().map(|step| Some(step["action"].as_str()?.trim().to_owned())).collect()
    });
}

#[test]
#[ignore = "needs the corpus in the folder that FOREDECK_SHARED names"]
fn mini_swe_agent() {
    check("mini-swe-agent", |file| {
        let block = Regex::new(r"(?s)```(?:bash|mswea_bash_command)\s*\n(.*?)\n```").unwrap();
        let messages = list(file[0].get("messages").unwrap_or(&file[0]));
        // The agent's own complaint tells which replies it did not run.
        let ran = messages.windows(2).filter(|pair| {
            pair[0]["role"] == "assistant" && !pair[1]["content"].as_str().unwrap().starts_with("Please always provide")
        });
        ran.map(|pair| Some(block.captures(pair[0]["content"].as_str()?)?[1].trim().to_owned())).collect()
    });
}

#[test]
#[ignore = "needs the corpus in the folder that FOREDECK_SHARED names"]
fn openhands() {
    check("openhands", |file| {
        let events = if file.len() > 1 { file } else { list(file[0].get("history").unwrap_or(&file[0])) };
        let call = |event: &Value| match event["action"].as_str() {
            Some("run") => Some(owned(&event.get("args").unwrap_or(event)["command"])),
            Some("run_ipython" | "read" | "edit" | "think") => Some(None),
            _ => (event["kind"] == "ActionEvent").then(|| owned(&event["action"]["command"])),
        };
        events.iter().filter_map(call).collect()
    });
}

#[test]
#[ignore = "needs the corpus in the folder that FOREDECK_SHARED names"]
fn claude_code() {
    check("claude-code", |file| {
        let blocks = file.iter().flat_map(|record| list(&record["message"]["content"]));
        let calls = blocks.filter(|block| block["type"] == "tool_use");
        calls.map(|call| owned(&call["input"]["command"]).filter(|_| call["name"] != "[trimmed for fixture]")).collect()
    });
}

#[test]
#[ignore = "needs the corpus in the folder that FOREDECK_SHARED names"]
fn codex() {
    check("codex", |file| {
        let call = |record: &Value| {
            let item = &record["payload"];
            if record["type"] == "response_item" && item["type"].as_str()?.ends_with("_call") {
                let arguments = item["arguments"].as_str().or(item["input"].as_str()).unwrap_or_default();
                let command = serde_json::from_str::<Value>(arguments).unwrap_or_default()["command"].clone();
                return Some(owned(&command).or(owned(&command[0])));
            }
            (record["type"] == "item.completed").then(|| owned(&record["item"]["command"]))?.map(Some)
        };
        file.iter().filter_map(call).collect()
    });
}

#[test]
#[ignore = "needs the corpus in the folder that FOREDECK_SHARED names"]
fn atif() {
    check("atif", |file| {
        let written =
            Regex::new(r#"(?s)"keystrokes": (".*?"),\n|<function=\w+>(?:\n<parameter=command>(.*?)</parameter>)?"#)
                .unwrap();
        let calls = |step: Value| {
            let command = |found: regex::Captures<'_>| match found.get(1) {
                Some(quoted) => Some(serde_json::from_str::<String>(quoted.as_str()).unwrap().trim_end().to_owned()),
                None => found.get(2).map(|command| command.as_str().to_owned()),
            };
            let in_text: Calls = written.captures_iter(step["message"].as_str().unwrap()).map(command).collect();
            [vec![None; list(&step["tool_calls"]).len()], in_text].concat()
        };
        list(&file[0]["steps"]).into_iter().filter(|step| step["source"] == "agent").flat_map(calls).collect()
    });
}

#[test]
#[ignore = "needs the corpus in the folder that FOREDECK_SHARED names"]
fn the_watchdog_finds_no_loop_in_runs_that_passed_and_finds_refused_edits() {
    let findings = |file: &str| import_file(&corpus().join("trajectories").join(file)).0[0].findings();
    let sources = std::fs::read_to_string(corpus().join("SOURCES.md")).unwrap();
    let passed = sources.lines().filter(|line| line.contains("tests passed")).filter_map(|line| line.split(' ').nth(1));
    assert_eq!(passed.map(findings).collect::<Vec<_>>(), [0; 5]);
    assert_eq!(findings("swe-agent/pydicom-1458.traj"), 1);
}
