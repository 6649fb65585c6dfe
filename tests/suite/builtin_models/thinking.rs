//! Showing a model's thoughts, sending them back, and setting its effort.

use serde_json::{Value, json};

use super::{each_provider, session};
use crate::support::editor::error;
use crate::support::model::{Server, bash, refusal};
use crate::support::{assert_contains, read, write};

/// Claude at Anthropic, and through OpenRouter.
const CLAUDES: [(&str, &str); 2] = [("anthropic", "claude-opus-5-5"), ("openai", "anthropic/claude-opus-5.5")];

/// With output that is long enough to be collapsed.
fn step(number: usize) -> Value {
    let command = format!("seq {number}00 {number}60");
    json!({"thought": format!("Thought {number}."), "calls": [["bash", {"command": command}, format!("c{number}")]]})
}

fn thoughts_sent(server: &Server) -> Vec<usize> {
    let last = server.last_request();
    (0..30).filter(|number| last.contains(&format!("Thought {number}."))).collect()
}

#[test]
fn thinking_is_streamed_and_sent_back() {
    each_provider("", |provider, _, server, editor| {
        let calls = json!([["bash", {"command": "true"}], ["view", {"path": "notes.txt"}]]);
        editor.play(server, [json!({"thought": "Let me see the notes.", "text": "Looking. ", "calls": calls})]);
        assert!(editor.thought().starts_with("Let me see the notes."), "{}", editor.thought());
        assert!(editor.updates("agent_thought_chunk").len() > 2);
        assert_eq!(editor.said(), "Looking. Finished.");
        let is_sealed = matches!(provider, "responses" | "gemini");
        assert_contains(server.last_request(), if is_sealed { "sealed-0" } else { "Let me see the notes." });
    });
}

#[test]
fn claudes_thoughts_are_left_out_once_old_output_before_them_collapses() {
    for (provider, name) in CLAUDES {
        let (_world, server, mut editor) = session(provider, name, "");
        editor.play(&server, (0..18).map(step));
        assert_eq!(server.refusals(), [""; 0]);
        assert_contains(editor.thought(), "Thought 17.");
        // Nothing before the first has changed, and the last three followed the latest collapse.
        assert_eq!(thoughts_sent(&server), [0, 15, 16, 17]);
    }
}

#[test]
fn claudes_thoughts_are_left_out_after_a_summary() {
    for (provider, name) in CLAUDES {
        let (_world, server, mut editor) = session(provider, name, "context_tokens = 10000");
        let mut full = step(2);
        full["input"] = 9000.into();
        editor.play(&server, [step(0), step(1), full, json!({"text": "The gist."}), step(3)]);
        assert_contains(server.last_request(), "seq 200");
        assert_eq!((server.refusals(), thoughts_sent(&server)), (vec![], vec![3]));
    }
}

#[test]
fn claudes_thoughts_outlast_a_reload_a_rewind_and_another_model_but_not_other_tools() {
    for (provider, name) in CLAUDES {
        let (world, server, mut editor) = session(provider, name, "");
        let mut double = step(1);
        double["calls"].as_array_mut().unwrap().push(json!(["bash", {"command": "true"}]));
        editor.play(&server, [step(0), double, step(2)]);
        let mut editor = editor.crash_and_load(&world);
        editor.play(&server, []);
        assert_eq!(thoughts_sent(&server), [0, 1, 2]);

        // Into the middle of a reply.
        server.script([step(3)]);
        let prompt = json!([{"type": "text", "text": "Back."}]);
        editor.call("session/prompt", json!({"prompt": prompt, "_meta": {"rewind": {"after": "c1"}}}));
        assert_eq!(thoughts_sent(&server), [0, 3]);

        editor.set("model", &name.replace("opus", "sonnet"));
        editor.play(&server, [step(4)]);
        assert_eq!(thoughts_sent(&server), [4]);
        editor.set("model", name);
        editor.play(&server, []);
        assert_eq!(thoughts_sent(&server), [0, 3]);

        let script = world.root.join("one_tool.sh");
        write(&script, ONE_TOOL);
        world.configure(&format!("[mcp_servers.extra]\ncommand = ['sh', {script:?}]"));
        editor.crash_and_load(&world).play(&server, [step(5)]);
        assert_contains(server.last_request(), "extra_tool");
        assert_eq!((server.refusals(), thoughts_sent(&server)), (vec![], vec![5]));
    }
}

/// An MCP server.
const ONE_TOOL: &str = r#"while read -r line; do
    id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
        *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"x","version":"1"}}' ;;
        *) result='{"tools":[{"name":"extra_tool","inputSchema":{"type":"object"}}]}' ;;
    esac
    [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done"#;

#[test]
fn a_conversation_of_the_first_release_goes_on_without_its_signed_thoughts() {
    let (world, server, editor) = session("anthropic", "claude-opus-5-5", "");
    let file = world.root.join(format!("foredeck/state/sessions/{}.jsonl", editor.session.as_str().unwrap()));
    let call = json!({"id": "a", "tool": "bash", "arguments": {"command": "ls"}, "signatures": ["old"]});
    let thoughts = json!([{"signature": "old"}, {"reasoning": "Thought 0."}]);
    let entries = [
        json!({"prompt": {"text": "The task.", "images": [], "is_steering": false}}),
        json!({"reply": {"model": "claude-opus-5-5", "thoughts": thoughts, "text": "", "calls": [call]}}),
        json!({"observation": {"call": "a", "ending": "done", "text": "remembered", "seen": null}}),
    ];
    let line = |(parent, entry): (usize, &Value)| format!("{}\n", json!({"parent": parent, "entry": entry}));
    write(&file, read(&file) + &entries.iter().enumerate().map(line).collect::<String>());
    editor.crash_and_load(&world).play(&server, [step(1)]);
    assert_contains(server.last_request(), "remembered");
    assert_eq!((server.refusals(), thoughts_sent(&server)), (vec![], vec![1]));
}

#[test]
fn thoughts_that_hold_after_any_rewriting_are_all_sent_back() {
    let models = [
        ("openai", "gpt-5.6"),
        ("gemini", "gemini-flash-latest"),
        ("openai", "google/gemini-3-pro"),
        ("openai", "gemini-3-pro"),
    ];
    for (provider, name) in models {
        let (_world, server, mut editor) = session(provider, name, "");
        // These calls all have one id, so the agent renames them.
        let turn =
            |number| json!({"thought": "Hm.", "calls": [["bash", {"command": format!("seq {number}00 {number}60")}]]});
        editor.play(&server, (0..12).map(turn));
        assert_contains(server.last_request(), "Old output omitted");
        assert_eq!((server.refusals(), server.last_request().matches("sealed-0").count()), (vec![], 12), "{name}");
    }
}

#[test]
fn thoughts_that_a_server_refuses_are_dropped_for_good() {
    for (provider, name) in [CLAUDES[0], CLAUDES[1], ("openai", "gpt-5.6"), ("gemini", "gemini-flash-latest")] {
        let (world, server, mut editor) = session(provider, name, "");
        editor.play(&server, [step(0)]);
        server.change_account();
        editor.play(&server, [step(1)]);
        editor.crash_and_load(&world).play(&server, []);
        assert_eq!(server.refusals().len(), 1, "{name}");
        assert!(thoughts_sent(&server) == [1] || server.last_request().contains("sealed-1"), "{name}");
    }
}

#[test]
fn a_server_that_misses_stale_thoughts_gets_them_all() {
    let (_world, server, mut editor) = session("anthropic", "deepseek-v4", "");
    let missing = refusal(400, "The `content[].thinking` in the thinking mode must be passed back to the API.");
    editor.play(&server, (0..10).map(step).chain([missing]));
    let [before, after] = [10, 11].map(|index| server.received()[index].body.to_string().matches("Thought ").count());
    assert_eq!((before, after), (1, 10));
}

#[test]
fn gemini_takes_over_another_models_calls_in_mid_turn() {
    for provider in ["gemini", "openai"] {
        let (world, server, mut editor) = session(provider, "other", "");
        server.script([bash("until [ -f gate ]; do sleep 0.05; done")]);
        let turn = editor.begin("Go.");
        editor.until(|message| message["method"] == "session/request_permission");
        editor.set("model", "gemini-flash-latest");
        write(&world.project.join("gate"), "");
        assert_eq!(editor.response(turn)["result"]["stopReason"], "end_turn");
        assert_contains(server.last_request(), "skip_thought_signature_validator");
    }
}

#[test]
fn an_effort_reaches_each_model_in_a_form_that_it_takes() {
    let gemini = "/generationConfig/thinkingConfig";
    let cases = [
        ("anthropic", "claude-opus-5-5", "max", "/output_config", json!({"effort": "max"})),
        ("anthropic", "claude-opus-5-5", "none", "/output_config", json!({"effort": "low"})),
        ("anthropic", "claude-sonnet-4-6", "low", "/thinking/type", json!("adaptive")),
        ("anthropic", "claude-sonnet-4-6", "default", "/thinking", Value::Null),
        ("anthropic", "claude-haiku-4-5", "high", "/thinking", json!({"type": "enabled", "budget_tokens": 6000})),
        ("openai", "gpt-5.5", "xhigh", "/reasoning", json!({"effort": "xhigh", "summary": "auto"})),
        ("openai", "gpt-5.5", "minimal", "/reasoning/effort", json!("low")),
        ("responses", "gpt-4.1", "high", "/reasoning", Value::Null),
        ("openai", "qwen3-max", "low", "/reasoning_effort", json!("low")),
        ("gemini", "gemini-flash-latest", "low", gemini, json!({"includeThoughts": true, "thinkingLevel": "LOW"})),
        ("gemini", "gemini-2.5-pro", "medium", gemini, json!({"includeThoughts": true, "thinkingBudget": 8192})),
        ("gemini", "gemini-2.5-pro", "low", "/generationConfig/maxOutputTokens", json!(8000)),
        ("ollama", "gpt-oss", "high", "/think", json!("high")),
        ("ollama", "qwen3", "none", "/think", json!(false)),
    ];
    for (provider, name, effort, pointer, expected) in cases {
        let (_world, server, mut editor) =
            session(provider, name, &format!("effort = '{effort}'\nmax_output_tokens = 8000"));
        editor.play(&server, []);
        let body = &server.received()[0].body;
        assert_eq!(
            (body.pointer(pointer).unwrap_or(&Value::Null), server.refusals()),
            (&expected, vec![]),
            "{name} {effort}"
        );
    }
}

#[test]
fn the_effort_is_an_option_that_holds_from_the_next_request() {
    let (world, server, mut editor) = session("openai", "gpt-5.5", "");
    let state = |response: Value| {
        let options = &response["result"]["configOptions"];
        assert_eq!((&options[1]["id"], &options[1]["category"]), (&json!("effort"), &json!("thought_level")));
        let offered: Vec<_> =
            options[1]["options"].as_array().unwrap().iter().map(|one| one["value"].to_string()).collect();
        format!("{} {} of {}", options[0]["currentValue"], options[1]["currentValue"], offered.join(" "))
            .replace('"', "")
    };
    assert_eq!(state(editor.new_session(&world)), "gpt-5.5 default of default none low medium high xhigh");
    server.script([bash("until [ -f gate ]; do sleep 0.05; done")]);
    let turn = editor.begin("Go.");
    editor.until(|message| message["method"] == "session/request_permission");
    assert_eq!(state(editor.set("effort", "xhigh")), "gpt-5.5 xhigh of default none low medium high xhigh");
    assert_contains(error(&editor.set("effort", "huge")), "Choose one of: default, none");
    assert_contains(error(&editor.set("colour", "red")), "Set `model` or `effort`");
    write(&world.project.join("gate"), "");
    editor.response(turn);
    let efforts: Value = server.received().iter().map(|request| request.body["reasoning"]["effort"].clone()).collect();
    assert_eq!(efforts, json!([null, "xhigh"]));
    assert_eq!(state(editor.set("model", "gpt-5")), "gpt-5 high of default minimal low medium high");
    assert_eq!(state(editor.set("model", "gpt-4.1")), "gpt-4.1 default of default");
}

#[test]
fn an_effort_that_an_unknown_model_refuses_is_named() {
    let (_world, server, mut editor) = session("ollama", "llama3.2", "effort = 'high'");
    assert_contains(error(&editor.prompt("Go.")), "refused the effort `high` for `llama3.2`");
    editor.set("effort", "default");
    editor.play(&server, []);
}
