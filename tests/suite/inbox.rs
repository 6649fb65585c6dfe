//! Approvals and questions.

use serde_json::json;

use crate::support::{World, assert_contains, eventually, read};

#[test]
fn edits_go_ahead_and_a_command_asks_with_its_exact_text() {
    let world = World::new();
    let command = "python3 -c 'open(\"made.txt\", \"w\").write(\"hi\"); exit(3)'";
    world.start("a", json!([[{"read": "notes.txt"}, {"edit": "notes.txt", "text": "one\n"}, {"run": command}]]), &[]);
    assert_eq!(world.command(&["wait", "a"]).output().unwrap().status.code(), Some(3));
    let request = world.request("a");
    assert_eq!((&request["kind"], &request["command"]), (&json!("approval"), &json!(command)));
    assert!(!world.workspace("a").join("made.txt").exists());

    let id = request["id"].as_str().unwrap();
    world.ok(&["approve", id]);
    assert_contains(world.fails(1, &["deny", id]), "already decided");
    world.settles("a", "ready");
    let log = world.log("a");
    let facts: Vec<_> =
        log.iter().map(|step| json!([step["kind"], step["status"], step["files"], step["permission"]["by"]])).collect();
    assert_eq!(
        json!(facts),
        json!([
            ["read", "ok", ["notes.txt"], "policy"],
            ["edit", "ok", ["notes.txt"], "policy"],
            ["command", "failed", ["made.txt"], "user"]
        ])
    );
    assert_eq!(log[1]["summary"], "Edited notes.txt");
    let chosen = world
        .heard("a")
        .into_iter()
        .filter_map(|message| message["result"]["outcome"]["optionId"].as_str().map(str::to_owned));
    assert_eq!(chosen.collect::<Vec<_>>(), ["allow_once"; 3]);
}

#[test]
fn an_edit_asks_with_its_diff_when_it_could_not_be_undone_or_the_mode_says_so() {
    let world = World::new();
    world.shell(&format!("ln -s {}/home outside", world.root.display()));
    for (name, path, flags, reason) in [
        ("mode", "notes.txt", &["--approve", "ask"][..], "every change"),
        ("git", ".git/config", &[], ".git/config"),
        ("ignored", "build/out.txt", &[], "do not cover"),
        ("settings", ".claude/settings.json", &[], "settings"),
        ("link", "outside/x", &[], "outside the workspace"),
    ] {
        world.start(name, json!([[{"edit": path, "text": "changed\n"}]]), flags);
        let request = world.request(name);
        assert_contains(request["reason"].as_str().unwrap(), reason);
        assert_contains(request["diff"].as_str().unwrap(), "+changed");
    }
}

#[test]
fn a_denial_reaches_the_agent_with_its_reason() {
    let world = World::new();
    let turns = json!([[{"run": "git push"}, {"await": world.gate("never")}], [{"edit": "after.txt", "text": "x"}]]);
    world.start("a", turns, &[]);
    world.ok(&["deny", &world.request_id("a"), "--reason", "open a pull request instead"]);
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[1], "open a pull request instead");
    assert_contains(&world.prompts("a")[1], "`git push`");
    assert_eq!(world.log("a")[0]["status"], "denied");
    assert_eq!(read(&world.workspace("a").join("after.txt")), "x");
}

#[test]
fn a_turn_that_ends_on_a_bare_denial_is_prompted_again() {
    let world = World::new();
    world.start("a", json!([[{"run": "git push", "stop_if_denied": true}], [{"say": "Fine."}]]), &[]);
    world.ok(&["deny", &world.request_id("a")]);
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[1], "denied");
}

#[test]
fn questions_take_a_choice_or_free_text_by_elicitation_and_by_our_tool() {
    let world = World::new();
    let form = json!({"question": "Which colour?", "options": ["Red", "Blue"]});
    let tool = json!({"tool": "ask_user", "arguments": {"question": "Which delimiter?", "options": ["comma", "tab"]}});
    world.start("a", json!([[form, form, tool]]), &[]);
    let first = world.request("a");
    assert_eq!(
        (&first["kind"], &first["summary"], &first["options"]),
        (&json!("question"), &json!("Which colour?"), &json!(["Red", "Blue"]))
    );
    assert_contains(world.fails(1, &["approve", first["id"].as_str().unwrap()]), "foredeck answer");
    for answer in ["blue", "Teal, please", "semicolon"] {
        world.ok(&["answer", &world.request_id("a"), answer]);
    }
    world.settles("a", "ready");
    let heard = world.heard("a");
    let contents: Vec<_> =
        heard.iter().filter_map(|message| message["result"].get("content").or(message.get("tool_result"))).collect();
    assert_eq!(json!(contents), json!([{"question_0": "Blue"}, {"question_0_custom": "Teal, please"}, "semicolon"]));
    assert_contains(&world.prompts("a")[0], "ask_user");
}

#[test]
fn an_agent_cannot_approve_itself() {
    let world = World::new();
    world.start("asker", json!([[{"run": "git push"}]]), &[]);
    let id = world.request_id("asker");
    world.finish("rogue", json!([{"run": format!("cd {} && foredeck approve {id}", world.project.display())}]));
    assert_contains(world.log("rogue")[0]["text"].as_str().unwrap(), "an agent cannot decide");
    assert_eq!(world.request_id("asker"), id);
}

#[test]
fn the_supervisor_runs_nothing_from_the_path_of_an_agent_that_asks_it() {
    let world = World::new();
    world.finish("other", json!([{"edit": "notes.txt", "text": "the other run's\n"}]));
    let (own, trace) = (world.root.join("own"), world.root.join("trace"));
    world.program("planted", &format!("echo ran > {}; exit 1", trace.display()));
    world.shell(&format!("mkdir {0} && mv ../bin/planted {0}/git", own.display()));
    let look = format!("cd {} && PATH={}:$PATH foredeck diff other", world.project.display(), own.display());
    world.finish("rogue", json!([{"run": look}]));
    assert_contains(world.log("rogue")[0]["text"].as_str().unwrap(), "+the other run's");
    assert!(!trace.exists());
}

#[test]
fn an_answer_that_comes_after_the_turn_has_ended_arrives_as_a_message() {
    let world = World::new();
    let ask = json!({"tool": "ask_user", "background": true, "arguments": {"question": "Which delimiter?"}});
    world.start("a", json!([[ask, {"await": world.gate("asked")}], [{"say": "Tab it is."}]]), &[]);
    let id = world.request_id("a");
    world.open_gate("asked");
    let told = eventually("the tool's reply", || {
        world.heard("a").iter().find_map(|message| message.get("tool_result").cloned())
    });
    assert_contains(told.as_str().unwrap(), "pending");
    assert_eq!(world.show("a")["state"], "waiting");
    world.ok(&["answer", &id, "tab"]);
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[1], "The user answered: tab");
}
