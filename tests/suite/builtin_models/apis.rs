//! Which API is spoken, and what is particular to each server.

use serde_json::json;

use super::session;
use crate::support::editor::{Editor, error};
use crate::support::model::{KEY, Server, bash, refusal};
use crate::support::{World, assert_contains, read};

fn endpoints(server: &Server) -> Vec<String> {
    server.received().iter().map(|request| request.path.rsplit('/').next().unwrap().to_owned()).collect()
}

#[test]
fn openais_own_models_get_the_responses_api_and_leave_nothing_stored() {
    let (_world, server, mut editor) = session("openai", "gpt-5.6", "");
    editor.play(&server, [json!({"thought": "Hm.", "text": "Looking.", "calls": [["bash", {"command": "true"}]]})]);
    let body = server.received().pop().unwrap().body;
    assert_eq!((&body["store"], &body["tools"][0]["strict"]), (&json!(false), &json!(false)));
    assert_eq!(body["input"][1], json!({"type": "reasoning", "summary": [], "encrypted_content": "sealed-0"}));
    assert_eq!(body["input"][2]["phase"], "commentary");
    editor.set("model", "qwen3");
    editor.play(&server, []);
    assert_eq!(endpoints(&server), ["responses", "responses", "completions"]);
    assert!(!server.last_request().contains("sealed"));
}

#[test]
fn a_server_that_takes_only_the_other_api_gets_it_unless_one_is_set() {
    let (_world, server, mut editor) = session("openai", "gpt-5", "");
    editor.play(&server, [refusal(404, "Not Found"), bash("true")]);
    assert_eq!(endpoints(&server), ["responses", "completions", "completions"]);

    let (_world, server, mut editor) = session("openai", "my-deployment", "");
    editor.play(&server, [refusal(400, "To use function tools, use /v1/responses."), bash("true")]);
    assert_eq!(endpoints(&server), ["completions", "responses", "responses"]);

    let (_world, server, mut editor) = session("openai", "gpt-5.6", "api = 'chat'");
    assert_contains(error(&editor.prompt("Go.")), "Check `api` under [model]");
    assert_eq!(endpoints(&server), ["completions"]);
}

#[test]
fn summaries_and_reasoning_are_not_asked_for_again_once_refused() {
    let (_world, server, mut editor) = session("openai", "gpt-5.5", "");
    let unverified = refusal(400, "Your organization must be verified to generate reasoning summaries.");
    editor.play(&server, [unverified, json!({"thought": "Hm.", "calls": [["bash", {"command": "true"}]]})]);
    let asked: Vec<_> =
        server.received().iter().map(|request| request.body["reasoning"]["summary"] == "auto").collect();
    assert_eq!(asked, [true, false, false]);
    assert_contains(server.last_request(), "sealed-0");

    let (_world, server, mut editor) = session("responses", "gpt-4-tuned", "");
    editor.play(&server, [bash("true")]);
    assert_eq!(server.refusals(), ["Encrypted content is not supported with this model."]);
}

#[test]
fn a_response_that_fails_or_stops_early_says_why() {
    let (_world, server, mut editor) = session("openai", "gpt-5.6", "");
    let failed = |code: &str| json!({"error": {"code": code, "message": "No."}});
    server.script([
        failed("insufficient_quota"),
        failed("context_length_exceeded"),
        json!({"stop": "content_filter"}),
        json!({"text": "And", "stop": "max_output_tokens"}),
    ]);
    assert_contains(error(&editor.prompt("Go.")), "no credit left");
    assert_contains(error(&editor.prompt("Go.")), "does not fit the model's context");
    assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "refusal");
    assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "max_tokens");
}

#[test]
fn streamed_calls_without_an_index_all_run() {
    let (world, server, mut editor) = session("openai", "gemini-3-pro", "");
    let calls = ["one", "two"].map(|word| json!(["bash", {"command": format!("echo {word} >> ran.txt")}]));
    editor.play(&server, [json!({"calls": calls})]);
    assert_eq!(read(&world.project.join("ran.txt")), "one\ntwo\n");
}

#[test]
fn ollama_is_told_the_context_that_the_agent_counts_on() {
    for (name, settings, size) in
        [("qwen3", "", 32_768), ("qwen3", "context_tokens = 9000", 9000), ("gpt-4.1", "", 32_768)]
    {
        let (_world, server, mut editor) = session("ollama", name, settings);
        editor.play(&server, []);
        assert_eq!(server.received()[0].body["options"]["num_ctx"], size);
        assert_eq!(editor.updates("usage_update")[0]["size"], size);
    }
}

#[test]
fn an_error_in_ollamas_stream_is_reported() {
    let (_world, server, mut editor) = session("ollama", "qwen3", "retries = 0");
    let body = "{\"message\":{\"content\":\"So\"},\"done\":false}\n{\"error\":\"out of memory\"}\n";
    server.script([json!({"status": 200, "body": body})]);
    assert_contains(error(&editor.prompt("Go.")), "out of memory");
}

#[test]
fn openrouter_gets_its_own_form_of_effort_and_its_charge_is_reported_after_each_request() {
    let (world, server) = (World::new(), Server::start());
    let mut editor = Editor::start(&world, &[("OPENROUTER_API_KEY", KEY), ("OPENROUTER_BASE_URL", &server.url)]);
    editor.new_session(&world);
    editor.set("effort", "high");
    let mut first = bash("true");
    first["cost"] = 0.25.into();
    editor.play(&server, [first, json!({"text": "Done.", "cost": 0.5})]);
    let costs: Vec<_> = editor.updates("usage_update").iter().map(|update| update["cost"]["amount"].clone()).collect();
    assert_eq!(costs, [0.25, 0.75]);
    assert_eq!(server.received()[0].body["reasoning"], json!({"effort": "high"}));
}
