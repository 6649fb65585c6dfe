//! The built-in agent against scripted servers, in each provider's wire format.

mod apis;
mod thinking;

use std::time::Duration;

use serde_json::json;

use crate::support::editor::{Editor, bench, error};
use crate::support::model::{KEY, PROVIDERS, Server, bash, call, refusal};
use crate::support::{World, assert_contains, read};

fn each_provider(settings: &str, test: impl Fn(&str, &World, &Server, &mut Editor)) {
    for provider in PROVIDERS {
        let world = World::new();
        let server = Server::for_world(&world, provider, settings);
        eprintln!("with {provider}");
        test(provider, &world, &server, &mut Editor::open(&world));
        assert_eq!(server.refusals(), [""; 0]);
    }
}

fn session(provider: &str, name: &str, settings: &str) -> (World, Server, Editor) {
    let (world, server) = (World::new(), Server::start());
    server.configure(&world, provider, name, settings);
    let editor = Editor::open(&world);
    (world, server, editor)
}

#[test]
fn parallel_calls_are_streamed_answered_and_priced() {
    each_provider("price = { input = 2, output = 10, cache_read = 0.5 }", |provider, _, server, editor| {
        let calls = json!([["bash", {"command": "echo first-$((1+1))"}], ["view", {"path": "notes.txt"}]]);
        server.script([json!({"text": "Looking at both. ", "calls": calls})]);
        let picture = json!({"type": "image", "mimeType": "image/png", "data": "cGljdHVyZQ=="});
        let response = editor.call("session/prompt", json!({"prompt": [{"type": "text", "text": "Look."}, picture]}));
        let usage = json!({"totalTokens": 2100, "inputTokens": 2000, "outputTokens": 100});
        assert_eq!(response["result"], json!({"stopReason": "end_turn", "usage": usage}));
        assert_eq!(editor.said(), "Looking at both. Finished.");
        assert!(editor.updates("agent_message_chunk").len() > 2);
        let last = editor.updates("usage_update").pop().unwrap();
        assert_eq!(last["used"], 1050);
        assert!((last["cost"]["amount"].as_f64().unwrap() - 2.0 * 0.0019).abs() < 1e-9, "{last}");

        let request = server.received().pop().unwrap();
        let (path, key, results) = match provider {
            "openai" => {
                ("/v1/chat/completions", "authorization: bearer ", ["/messages/3/content", "/messages/4/content"])
            }
            "responses" => ("/v1/responses", "authorization: bearer ", ["/input/4/output", "/input/5/output"]),
            "anthropic" => {
                ("/v1/messages", "x-api-key: ", ["/messages/2/content/0/content", "/messages/2/content/1/content"])
            }
            "ollama" => ("/api/chat", "", ["/messages/3/content", "/messages/4/content"]),
            _ => (
                ":streamGenerateContent?alt=sse",
                "x-goog-api-key: ",
                [
                    "/contents/2/parts/0/functionResponse/response/content",
                    "/contents/2/parts/1/functionResponse/response/content",
                ],
            ),
        };
        assert!(request.path.ends_with(path), "{}", request.path);
        assert_eq!(request.headers.contains(&format!("{key}{KEY}")), provider != "ollama");
        for (pointer, wanted) in results.into_iter().zip(["first-2", "2:beta"]) {
            assert_contains(
                request.body.pointer(pointer).unwrap_or_else(|| panic!("{}", request.body)).to_string(),
                wanted,
            );
        }
        assert_contains(server.last_request(), "cGljdHVyZQ==");
        match provider {
            "anthropic" => assert!(request.body["messages"][2]["content"][1]["cache_control"].is_object()),
            "gemini" => assert_eq!(request.body["contents"][1]["parts"][1]["thoughtSignature"], "sealed-0"),
            _ => assert_eq!(request.body["model"], "test-max"),
        }
    });
}

#[test]
fn a_stream_that_is_cut_short_runs_nothing_and_is_never_done() {
    each_provider("retries = 1", |_, world, server, editor| {
        let cut = json!({"text": "Half a", "calls": [["bash", {"command": "touch ran"}]], "cut": true});
        server.script([cut.clone(), json!({"text": "Whole."}), cut.clone(), cut]);
        assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "end_turn");
        assert!(editor.said().ends_with("Whole."));
        assert_contains(error(&editor.prompt("Again.")), "cut short");
        assert!(!world.project.join("ran").exists() && !server.last_request().contains("Half a"));
    });
}

#[test]
fn a_rate_limit_is_waited_out_and_then_reported() {
    each_provider("retries = 1", |_, _, server, editor| {
        let limited =
            |seconds: u32| json!({"status": 429, "headers": format!("Retry-After: {seconds}"), "body": "slow"});
        server.script([limited(1), json!({"text": "Through."}), limited(0), limited(7), limited(3600)]);
        assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "end_turn");
        assert!(server.received()[1].at - server.received()[0].at >= Duration::from_secs(1));
        assert_contains(error(&editor.prompt("Again.")), "rate limit was reached; retry after 7 seconds");
        assert_contains(error(&editor.prompt("Again.")), "retry after 3600 seconds");
        assert_eq!(server.received().len(), 5);
    });
}

#[test]
fn malformed_calls_get_three_corrections() {
    each_provider("", |_, world, server, editor| {
        let malformed = [
            call("bash", json!("{\"command\": \"touch ra")),
            call("shell", json!({})),
            call("view", json!({"file": "a"})),
        ];
        server.script(malformed.iter().cloned().chain([call("create", json!({"path": "made.txt", "text": "yes"}))]));
        assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "end_turn");
        for correction in ["not a valid JSON object", "There is no tool `shell`", "`path` is missing"] {
            assert_contains(server.last_request(), correction);
        }
        assert_eq!(read(&world.project.join("made.txt")), "yes");

        server.script(malformed.into_iter().chain([json!({})]));
        assert_contains(error(&editor.prompt("Again.")), "after 3 corrections");
        assert_contains(editor.said(), "+++ b/made.txt");
    });
}

#[test]
fn a_bad_key_or_model_name_fails_at_once_and_the_key_is_not_repeated() {
    each_provider("", |provider, _, server, editor| {
        server.script([
            refusal(401, &format!("Incorrect key: {}", if provider == "ollama" { "" } else { KEY })),
            refusal(404, "gone"),
        ]);
        assert_contains(error(&editor.prompt("Go.")), "refused the API key");
        assert_contains(error(&editor.prompt("Go.")), "no model `test-max`");
        assert_eq!(server.received().len(), 2);
        assert!(!json!(editor.heard).to_string().contains(KEY));
    });
}

#[test]
fn silence_refusals_and_endless_replies_are_not_done() {
    let (_world, server, mut editor) = bench("retries = 0\ntimeout_seconds = 3");
    server.script([
        json!({"stop": "content_filter"}),
        json!({"text": "And", "stop": "length"}),
        json!({"stall": true}),
    ]);
    assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "refusal");
    assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "max_tokens");
    assert_contains(error(&editor.prompt("Go.")), "timed out");
    assert!(editor.updates("usage_update").iter().all(|update| update["cost"].is_null()), "the price is unknown");
}

#[test]
fn the_usual_variables_are_enough() {
    let world = World::new();
    let mut editor = Editor::start(&world, &[]);
    assert_contains(error(&editor.new_session(&world)), "Set ANTHROPIC_API_KEY");
    assert_contains(world.fails(1, &["run", "Do it"]), "foredeck demo");

    let server = Server::start();
    server.script([bash("echo \"[$ANTHROPIC_API_KEY]\" > key.txt")]);
    let mut run = world.command(&["run", "Do it", "--name", "plain", "--approve", "all", "--wait"]);
    assert!(
        run.env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &server.url).output().unwrap().status.success()
    );
    assert_eq!(world.show("plain")["agent"], "builtin");
    assert_eq!(read(&world.workspace("plain").join("key.txt")), "[]\n");
    assert_contains(&server.received()[0].headers, KEY);
}

#[test]
fn old_output_collapses_in_batches() {
    let (_world, server, mut editor) = bench("");
    editor.play(&server, (0..16).map(|step| bash(&format!("seq {step}00 {step}60"))));
    let histories: Vec<_> =
        server.received().iter().map(|request| request.body["messages"].as_array().unwrap().clone()).collect();
    assert_eq!(histories.windows(2).filter(|pair| !pair[1].starts_with(&pair[0])).count(), 2);
    let results = server.results();
    assert!(results[..10].iter().all(|result| result == "[Old output omitted: 61 lines]"), "{results:?}");
    assert!(results[10..].iter().all(|result| result.lines().count() == 61));
}

#[test]
fn a_full_context_is_summarised_and_keeps_the_task() {
    let mut full = bash("echo third");
    full["input"] = 9000.into();
    let overflow = vec![bash("echo third"), refusal(400, "This model's maximum context length is 4096 tokens")];
    for ending in [vec![full], overflow] {
        let (_world, server, mut editor) = bench("context_tokens = 10000");
        server.script(
            [bash("echo first"), bash("echo second")].into_iter().chain(ending).chain([json!({"text": "The gist."})]),
        );
        assert_eq!(editor.prompt("The task.")["result"]["stopReason"], "end_turn");
        let summarising = server.received().into_iter().find(|request| request.body["tools"].is_null()).unwrap();
        assert_contains(summarising.body.to_string(), "echo first");
        let last = server.last_request();
        assert!(["The task.", "The gist.", "echo third"].iter().all(|kept| last.contains(kept)), "{last}");
        assert!(!last.contains("echo first") && !editor.said().contains("gist"));
    }
}

#[test]
fn a_spent_budget_hands_over_the_diff() {
    for budget in ["max_requests = 2", "max_cost = 0.002\nprice = { input = 1, output = 1 }"] {
        let (_world, server, mut editor) = bench(budget);
        server.script([bash("echo delta >> notes.txt"), bash("echo fresh > new.txt"), bash("echo never")]);
        assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "max_turn_requests");
        assert!(["is spent", "+delta", "+fresh"].iter().all(|part| editor.said().contains(part)), "{}", editor.said());
        assert_eq!(server.received().len(), 2);
    }
}

#[test]
fn a_model_that_only_repeats_its_plan_or_asks_for_progress_is_held() {
    for repeated in [call("plan", json!({"steps": ["Think"]})), call("progress", json!({}))] {
        let world = World::new();
        let server = Server::for_world(&world, "openai", "");
        server.script(vec![repeated; 500]);
        world.ok(&["run", "Work", "--agent", "builtin", "--name", "a"]);
        assert_contains(world.request("a")["summary"].to_string(), "times without working");
        assert_contains(world.ok(&["log", "a"]), "Nudged the agent");
        assert!(server.received().len() < 100);
    }
}

#[test]
fn calls_that_are_announced_but_missing_do_not_pass_for_a_final_answer() {
    let world = World::new();
    let server = Server::for_world(&world, "openai", "");
    server.script([json!({"text": "I will write it.", "stop": "tool_calls"}), json!({"text": "Done."})]);
    world.ok(&["run", "Work", "--agent", "builtin", "--name", "a", "--wait"]);
    assert_eq!(server.received().len(), 2);
}
