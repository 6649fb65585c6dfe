//! Getting started and who pays: adapters, credentials, limits and notifications.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, eventually, read, write};

#[test]
fn an_inherited_key_replaces_a_subscription_only_after_one_question_for_the_project() {
    let world = World::new();
    write(&world.root.join("home/.claude/.credentials.json"), r#"{"claudeAiOauth": {}}"#);
    let status =
        json!({"notify": "_auth/status_update", "params": {"authStatus": {"kind": "account", "label": "Claude Max"}}});
    world.agent("claude", json!([[status], [status], [status]]));
    let start = |name: &str| {
        let mut command = world.command(&["run", "Look", "--agent", "claude", "--name", name]);
        assert!(command.env("ANTHROPIC_API_KEY", "dummy").output().unwrap().status.success());
    };
    ["one", "two"].into_iter().for_each(start);
    world.settles("two", "waiting");
    assert_eq!(world.request("one")["options"], json!(["Subscription", "API key"]));
    assert!(world.heard("claude").is_empty());
    world.fails(2, &["answer", &world.request_id("one"), "perhaps"]);
    world.ok(&["answer", &world.request_id("one"), "subscription"]);
    start("three");
    for name in ["one", "two", "three"] {
        eventually("the run to end", || (world.show(name)["state"] == "ready").then_some(()));
    }
    assert_eq!(world.show("three")["credential"], "Claude Max");
    assert!(!read(&world.root.join("claude.log")).contains("dummy"));

    let name = world.project.to_str().unwrap().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    for session in world.calls("claude", "session/new") {
        let memory = &session["_meta"]["claudeCode"]["options"]["settings"]["autoMemoryDirectory"];
        assert_eq!(memory, &json!(world.root.join("home/.claude/projects").join(&name).join("memory")));
    }
}

#[test]
fn a_limit_shows_as_one_frees_its_slot_and_is_waited_out() {
    let world = World::new();
    world.configure("max_running = 1");
    let refusal = |message: &str| json!({"error": {"code": -32603, "message": message}});
    let limit = json!({"_claude/rateLimit": {"status": "rejected", "resetsAt": 4_000_000_000_u64}});
    let long =
        json!([[{"update": "usage_update", "fields": {"_meta": limit}}, refusal("Internal error")], [{"say": "Back"}]]);
    world.start("long", long, &[]);
    let limited = eventually("the limit", || Some(world.show("long")).filter(|run| run["limit"].is_object()));
    assert_eq!((&limited["state"], &limited["limit"]["resets"]), (&json!("queued"), &json!(4_000_000_000_000_u64)));
    assert_contains(limited["now"].as_str().unwrap(), "usage limit; it resets at");

    world.start("short", json!([[refusal("Rate limit reached. Try again in 1s.")], [{"say": "Back"}]]), &[]);
    world.settles("short", "ready");
    assert_eq!(world.prompts("short").len(), 2);
    world.ok(&["resume", "long"]);
    world.settles("long", "ready");
}

#[test]
fn the_users_command_hears_of_requests_and_results_with_no_dashboard_open() {
    let world = World::new();
    let heard = world.root.join("heard");
    world.configure(&format!("notify_command = 'cat >> {}'", heard.display()));
    world.start("run", json!([[{"run": "git push; echo '$(touch x)'"}]]), &[]);
    let events = |count: usize| {
        let lines = || std::fs::read_to_string(&heard).ok().filter(|text| text.matches('\n').count() == count);
        eventually("a notification", lines)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
    let first = events(1).remove(0);
    assert_eq!(json!([first["event"], first["run"], first["state"]]), json!(["approval", "run", "waiting"]));
    world.ok(&["approve", first["id"].as_str().unwrap()]);
    assert_eq!(events(2)[1]["event"], "ready");
}

#[test]
fn doctor_says_what_is_missing_and_installs_an_adapter_only_after_asking() {
    let world = World::new();
    let finding = |name: &str| {
        let findings = world.json(&["doctor"])["findings"].as_array().unwrap().clone();
        findings.into_iter().find(|finding| finding["name"] == name).unwrap()
    };
    world.program("claude", "");
    world.program("node", "echo v18.1.0");
    assert_eq!((finding("git")["status"].clone(), finding("codex")["status"].clone()), (json!("ok"), json!("missing")));
    assert_contains(finding("claude")["detail"].as_str().unwrap(), "needs Node.js 22 or later, and yours is v18.1.0");
    assert_contains(world.fails(1, &["doctor", "--fix", "--yes"]), "Node.js 22");

    world.program("node", "echo v24.0.0");
    assert_contains(world.fails(1, &["doctor", "--fix", "--yes"]), "no `npm`");
    // A stand-in for npm; tests/agents installs the real adapters.
    let program = "node_modules/.bin/claude-agent-acp";
    world.program("npm", &format!("mkdir -p node_modules/.bin; echo \"$@\" > {program}; chmod +x {program}"));
    assert_contains(world.fails(0, &["doctor", "--fix"]), "Not installed");
    assert_eq!(finding("claude")["status"], "warning");
    world.shell("echo y | foredeck doctor --fix");
    let installed = finding("claude")["detail"].as_str().unwrap().to_owned();
    assert!(installed.starts_with(world.root.join("foredeck").to_str().unwrap()));
    assert_contains(read(installed.as_ref()), "@agentclientprotocol/claude-agent-acp@0.");

    world.configure("max_running = ");
    world.fails(1, &["doctor"]);
}

#[test]
fn a_notifier_that_hangs_is_ended_with_what_it_started() {
    let world = World::new();
    let noted = world.root.join("pid");
    world.configure(&format!("notify_command = 'sleep 600 & echo $! > {}; wait'", noted.display()));
    world.finish("run", json!([{"say": "Done."}]));
    let pid = eventually("the notifier", || std::fs::read_to_string(&noted).ok().filter(|pid| pid.ends_with('\n')));
    world.ok(&["shutdown"]);
    eventually("its child to end", || (!crate::support::is_alive(&pid)).then_some(()));
}
