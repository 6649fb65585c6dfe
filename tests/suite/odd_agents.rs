//! Agents that bend the protocol.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, eventually};

fn permission(command: &str, options: &[&str]) -> Value {
    let options: Vec<_> = options.iter().map(|kind| json!({"optionId": kind, "name": kind, "kind": kind})).collect();
    let call = json!({"toolCallId": "same", "kind": "execute", "title": command, "rawInput": {"command": command}});
    json!({"request": "session/request_permission", "params": {"toolCall": call, "options": options}})
}

#[test]
fn one_that_cancels_every_prompt_is_not_prompted_for_ever() {
    let world = World::new();
    let cancel = json!([{"stop": "cancelled"}]);
    world.start("a", json!([cancel, cancel, cancel, cancel, [{"say": "Better."}]]), &[]);
    world.settles("a", "failed");
    assert_contains(world.show("a")["error"].to_string(), "cancelled 3 prompts in a row");
    assert_eq!(world.prompts("a").len(), 3);
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
}

#[test]
fn half_a_surrogate_pair_or_a_nan_costs_no_message() {
    let world = World::new();
    let chunk = |text: &str, extra: &str| {
        let update =
            format!(r#"{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":"{text}"}}{extra}}}"#);
        json!({"print": format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"s1","update":{update}}}}}"#)})
    };
    world.finish("a", json!([chunk(r"\ud83d\ude00 cut \ud83d", ""), chunk(" NaN", r#","score":NaN"#)]));
    assert_eq!(world.log("a")[0]["text"], "😀 cut \u{fffd} NaN");
}

#[test]
fn a_request_too_long_to_read_is_answered_with_an_error() {
    let world = World::new();
    let mut request = permission("ls", &["allow_once"]);
    request["padding"] = json!(33 << 20);
    world.finish("a", json!([request]));
    assert_contains(world.ok(&["log", "a"]), "longer than 32 MiB");
    assert!(world.heard("a").iter().any(|message| message["error"].is_object()));
}

#[test]
fn two_open_requests_under_one_id_each_keep_their_decision() {
    let world = World::new();
    let options = ["allow_once", "reject_once"];
    let mut first = permission("git push", &options);
    first["background"] = json!(true);
    world.start("a", json!([[first, {"await": world.gate("asked")}, permission("npm publish", &options)]]), &[]);
    let push = world.request_id("a");
    world.open_gate("asked");
    let publish = eventually("both requests", || Some(world.json(&["inbox"])[1]["id"].as_str()?.to_owned()));
    world.ok(&["deny", &push]);
    world.ok(&["approve", &publish]);
    world.settles("a", "ready");
    let log = world.log("a");
    assert_eq!([&log[0]["command"], &log[0]["status"]], ["git push", "denied"]);
    assert_eq!([&log[1]["command"], &log[1]["status"]], ["npm publish", "ok"]);
    assert_contains(log[1]["text"].to_string(), "without reporting a result");
}

#[test]
fn a_request_that_cannot_be_allowed_once_says_so() {
    let world = World::new();
    world.start("a", json!([[permission("make", &["allow_always", "reject_once"])]]), &["--approve", "all"]);
    assert_contains(world.request("a")["reason"].to_string(), "no way to allow this just once");
    assert_contains(world.fails(1, &["approve", &world.request_id("a"), "--always"]), "Deny it");
    assert_eq!(world.json(&["explain", "make"])["verdict"], "ask");
}
