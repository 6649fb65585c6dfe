//! The built-in agent's conversations, driven directly and by the supervisor.

use serde_json::{Value, json};

use crate::support::editor::{Editor, bench};
use crate::support::model::{Server, bash, call};
use crate::support::{World, assert_contains, eventually, is_alive, read, write};

fn wait_for_command(editor: &mut Editor, world: &World) -> String {
    editor.until(|message| message["method"] == "session/request_permission");
    eventually("the command to start", || {
        std::fs::read_to_string(world.project.join("pid")).ok().filter(|pid| pid.ends_with('\n'))
    })
}

#[test]
fn steering_joins_between_steps() {
    let (world, server, mut editor) = bench("");
    let message = json!({"prompt": [{"type": "text", "text": "Leave it."}]});
    assert_eq!(editor.call("_session/steering", message.clone())["result"]["outcome"], "promptRequired");
    let waits = "echo $$ > pid; until [ -f gate ]; do sleep 0.05; done";
    server.script([json!({"calls": [["bash", {"command": waits}], ["bash", {"command": "touch later"}]]})]);
    let turn = editor.begin("Go.");
    wait_for_command(&mut editor, &world);
    assert_eq!(editor.call("_session/steering", message)["result"]["outcome"], "injected");
    assert!(
        editor.call("session/set_config_option", json!({"configId": "model", "value": "other"}))["error"].is_null()
    );
    write(&world.project.join("gate"), "");
    assert_eq!(editor.response(turn)["result"]["stopReason"], "end_turn");
    let request = &server.received()[1].body;
    assert_eq!((&request["model"], &request["messages"][5]["content"]), (&json!("other"), &json!("Leave it.")));
    assert!(!world.project.join("later").exists());
}

#[test]
fn a_cancel_ends_the_command_and_the_conversation_goes_on() {
    let (world, server, mut editor) = bench("");
    server.script([bash("sleep 600 & echo $! > pid; wait")]);
    let turn = editor.begin("Go.");
    let pid = wait_for_command(&mut editor, &world);
    editor.cancel();
    assert_eq!(editor.response(turn)["result"]["stopReason"], "cancelled");
    eventually("the command to end", || (!is_alive(&pid)).then_some(()));
    assert_eq!(editor.updates("tool_call_update").pop().unwrap()["status"], "failed");
    assert_contains(editor.play(&server, []), "Interrupted");
}

#[test]
fn a_crash_loses_nothing_and_repeats_nothing() {
    let (world, server, mut editor) = bench("");
    server.script([json!({"text": "Begun.", "calls": [["bash", {"command": "echo $$ >> pid; until [ -f gate ]; do sleep 0.05; done"}]]})]);
    editor.begin("The task.");
    let pid = wait_for_command(&mut editor, &world);
    let mut editor = editor.crash_and_load(&world);
    write(&world.project.join("gate"), "");
    assert_eq!(editor.updates("user_message_chunk")[0]["content"]["text"], "The task.");
    assert_eq!(editor.said(), "Begun.");
    assert_contains(editor.play(&server, []), "Interrupted");
    assert_contains(server.last_request(), "were restarted");
    eventually("the command to end", || (!is_alive(&pid)).then_some(()));
    assert_eq!(read(&world.project.join("pid")), pid);
}

#[test]
fn a_rewind_goes_back_and_forth_across_restarts() {
    let (world, server, mut editor) = bench("");
    let echo = |word: &str| json!(["bash", {"command": format!("echo {word}")}, "same"]);
    editor.play(&server, [json!({"calls": [echo("one"), echo("two")]}), json!({"calls": [echo("three")]})]);
    let ids: Vec<Value> = editor.asked().iter().map(|call| call["toolCallId"].clone()).collect();
    assert!(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2]);
    let cases = [
        (&ids[0], vec!["one"]),
        (&json!("unknown"), vec!["one"]),
        (&ids[2], vec!["one", "two", "three"]),
        (&Value::Null, vec![]),
        (&ids[1], vec!["one", "two"]),
    ];
    for (after, results) in cases {
        editor.call(
            "session/prompt",
            json!({"prompt": [{"type": "text", "text": "Back."}], "_meta": {"rewind": {"after": after}}}),
        );
        assert_eq!(server.results(), results);
        assert_eq!(server.last_request().matches("echo ").count(), results.len());
        assert_contains(server.last_request(), "Go on.");
        editor = editor.crash_and_load(&world);
    }
}

#[test]
fn only_other_clients_get_agents_md_from_the_agent() {
    let world = World::new();
    write(&world.project.join("AGENTS.md"), "Indent with tabs.");
    let server = Server::for_world(&world, "openai", "");
    Editor::open(&world).play(&server, []);
    world.ok(&["run", "Do it", "--agent", "builtin", "--wait"]);
    let instructions: Vec<_> =
        server.received().iter().map(|request| request.body["messages"][0].to_string()).collect();
    assert!(instructions[0].contains("Indent with tabs.") && !instructions[1].contains("Indent with tabs."));
    assert_contains(&instructions[1], "src/: tax.py");
}

#[test]
fn the_supervisor_reads_its_steps_and_decides_for_it() {
    let world = World::new();
    let server = Server::for_world(&world, "openai", "");
    let replace = |new: &str| call("replace", json!({"path": "src/tax.py", "old": "sum(items)", "new": new}));
    server.script([
        call("plan", json!({"steps": [{"step": "Look", "status": "completed"}, "Fix"]})),
        call("search", json!({"pattern": "rate"})),
        call("view", json!({"path": "src/tax.py"})),
        replace("max(items)"),
        call("edit", json!({"path": "src/tax.py", "start_line": 2, "end_line": 2, "text": "("})),
        call("ask_user", json!({"question": "Round up?"})),
        bash("git push origin main"),
        bash("ls missing"),
    ]);
    world.ok(&["run", "Fix it", "--agent", "builtin", "--name", "fix", "--model", "any-name", "--sandbox"]);
    world.ok(&["answer", &world.request_id("fix"), "Down"]);
    world.ok(&["deny", &world.request_id("fix"), "--reason", "never push"]);
    world.settles("fix", "ready");
    let steps: Vec<_> = world
        .log("fix")
        .iter()
        .map(|step| format!("{} {}", step["status"], step["summary"]).replace('"', ""))
        .collect();
    let expected = [
        "ok Searched for \\rate\\",
        "ok Read src/tax.py",
        "ok Edited src/tax.py in total()",
        "failed Tried to edit src/tax.py: rejected",
        "ok Asked: Round up? → Down",
        "denied ",
        "failed ",
        "ok Finished.",
    ];
    let steps: Vec<_> = steps.iter().filter(|step| !step.contains("Landlock")).collect();
    assert!(
        steps.len() == expected.len() && steps.iter().zip(expected).all(|(step, start)| step.starts_with(start)),
        "{steps:#?}"
    );
    assert_eq!(world.show("fix")["progress"]["claimed"], 1);
    let after_denial = &server.received()[7].body;
    assert_eq!(after_denial["model"], "any-name");
    assert_contains(after_denial.to_string(), "never push");
    assert_contains(&server.results()[6], "Denied");
}

#[test]
fn a_cost_budget_warns_when_the_price_is_unknown() {
    let world = World::new();
    Server::for_world(&world, "openai", "");
    let warning = |flags: &[&str]| {
        let output =
            world.command(&[&["run", "Work", "--agent", "builtin", "--max-cost", "1"], flags].concat()).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    assert_contains(warning(&[]), "budget cannot hold it");
    assert_eq!(warning(&["--model", "gpt-5"]), "");
}

#[test]
fn a_budget_holds_it_at_the_exact_step_and_it_resumes_after_a_crash() {
    let world = World::new();
    let server = Server::for_world(&world, "openai", "");
    server.script([
        bash("echo work > done.txt"),
        call("view", json!({"path": "done.txt"})),
        call("view", json!({"path": "notes.txt"})),
    ]);
    world.ok(&["run", "Work", "--agent", "builtin", "--name", "held", "--max-steps", "2"]);
    assert_contains(world.request("held")["summary"].to_string(), "budget");
    assert_contains(world.ok(&["diff", "held"]), "+work");
    world.kill_supervisor();
    world.ok(&["resume", "held"]);
    world.settles("held", "ready");
    assert!(server.last_request().contains("1:work") && !server.last_request().contains("1:alpha"));
}
