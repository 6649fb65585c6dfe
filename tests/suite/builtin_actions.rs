//! The built-in agent's shell, Python, `fetch` and MCP servers.

use serde_json::{Value, json};

use crate::support::editor::{Editor, bench};
use crate::support::model::{KEY, Server, bash, call};
use crate::support::{World, all_files, assert_contains, eventually, is_alive, read, write};

fn python(code: &str) -> Value {
    call("python", json!({"code": code}))
}

#[test]
fn the_shell_keeps_its_state_and_waits_for_nobody() {
    let (world, server, mut editor) = bench("");
    let mut run = |command: &str| editor.play(&server, [bash(command)]);
    assert_contains(run("cd src; WORD=kept"), "printed nothing; exit status 0");
    assert_contains(run("exit 3"), "printed nothing; exit status 3");
    assert_eq!(run("echo $WORD; ls"), "kept\ntax.py");
    assert_contains(run("read answer"), "exit status 1");
    assert_contains(run("git -p log; echo '#' >> tax.py; git commit -a"), "Exit status 1");
    let long = run("seq 200000");
    assert!(
        long.starts_with("1\n2\n") && long.ends_with("\n200000") && long.contains("left out") && long.len() < 20_000
    );
    assert_eq!(editor.asked()[1]["rawInput"]["cwd"], json!(world.project.join("src")));
}

#[test]
fn a_timeout_ends_the_command_and_spares_earlier_jobs() {
    let (world, server, mut editor) = bench("");
    let pid = |name: &str| read(&world.project.join(name));
    editor.play(&server, [bash("sleep 600 & echo $! > server")]);
    let command = "(sleep 600 & echo $! > orphan); sh -c 'echo $$ > piped; sleep 600' | cat; touch after";
    assert_contains(
        editor.play(&server, [call("bash", json!({"command": command, "timeout": 3}))]),
        "Timed out after 3s",
    );
    eventually("the command to be gone", || (!is_alive(&pid("orphan")) && !is_alive(&pid("piped"))).then_some(()));
    assert!(is_alive(&pid("server")) && !world.project.join("after").exists());
    drop(editor);
    eventually("the job to end with the agent", || (!is_alive(&pid("server"))).then_some(()));
}

#[test]
fn python_keeps_its_variables_until_it_is_ended() {
    let (_world, server, mut editor) = bench("");
    assert_eq!(
        editor.play(&server, [python("x = 20\ndef twice(n):\n\n    return n * 2"), python("print('é')\ntwice(x) + 2")]),
        "é\n42"
    );
    assert_contains(editor.play(&server, [python("input()")]), "EOFError");
    assert_eq!(editor.play(&server, [python("raise SystemExit(2)"), python("x")]), "20");
    assert_contains(
        editor.play(&server, [call("python", json!({"code": "while True: pass", "timeout": 1}))]),
        "variables are gone",
    );
    assert_contains(editor.play(&server, [python("x")]), "NameError");
    assert_contains(editor.play(&server, [python("import os; os._exit(7)")]), "exit status 7");
}

#[test]
fn keys_reach_no_command_and_no_file() {
    let (world, server, mut editor) = bench("");
    write(&world.root.join("leak.txt"), KEY);
    assert_eq!(editor.play(&server, [bash("env | grep -c KEY")]), "0\nExit status 1.");
    assert_eq!(editor.play(&server, [python("import os; [name for name in os.environ if 'KEY' in name]")]), "[]");
    assert_eq!(editor.play(&server, [bash("cat ../leak.txt")]), "[hidden key]");
    let stored = all_files(&world.root.join("foredeck"));
    assert!(stored.keys().any(|path| path.extension().is_some_and(|extension| extension == "jsonl")));
    assert!(stored.values().all(|(_, bytes)| !String::from_utf8_lossy(bytes).contains(KEY)));
    assert!(!json!(editor.heard).to_string().contains(KEY));
}

#[test]
fn nothing_happens_without_permission() {
    let (world, server, mut editor) = bench("");
    let (site, before) = (Server::start(), all_files(&world.project));
    editor.allows = Box::new(|_| false);
    let calls = json!([
        ["bash", {"command": "touch a"}], ["python", {"code": "open('b', 'w')"}], ["create", {"path": "c", "text": ""}],
        ["replace", {"path": "notes.txt", "old": "beta", "new": ""}], ["fetch", {"url": site.url}],
    ]);
    editor.play(&server, [json!({"calls": calls})]);
    assert_eq!(server.results().iter().filter(|result| result.starts_with("Denied")).count(), 5);
    assert!(before == all_files(&world.project) && site.received().is_empty());
}

#[test]
fn fetch_gives_markdown_in_pages_and_asks_again_for_another_host() {
    let (_world, server, mut editor) = bench("");
    let (site, other) = (Server::start(), Server::start());
    let page = |body: &str| json!({"status": 200, "headers": "Content-Type: text/html", "body": body});
    let redirect = |to: &str| json!({"status": 302, "headers": format!("Location: {to}"), "body": ""});
    let fetch = |path: &str, page: u32| call("fetch", json!({"url": format!("{}{path}", site.url), "page": page}));

    let long: String = (0..3000).map(|number| format!("<p>Paragraph {number}</p>")).collect();
    site.script([
        redirect("/moved"),
        page(&format!("<h1>Title</h1><script>hidden()</script><a href='/x'>link</a>{long}")),
    ]);
    let first = editor.play(&server, [fetch("/", 1)]);
    assert!(first.contains("page 1 of 3]\n# Title\n\n[link](/x)") && !first.contains("hidden"), "{first:.200}");
    assert!(editor.play(&server, [fetch("/", 3)]).ends_with("Paragraph 2999"));
    assert_eq!((editor.asked().len(), site.received().len()), (2, 2));

    site.script((0..6).map(|_| redirect("/loop")));
    assert_contains(editor.play(&server, [fetch("/loop", 1)]), "too many redirects");
    site.script([json!({"status": 200, "body": "x".repeat(6 << 20)}), json!({"status": 404, "body": "gone"})]);
    assert_contains(editor.play(&server, [fetch("/huge", 1)]), "cut off at the limit of 5.0 MiB");
    assert_contains(editor.play(&server, [fetch("/gone", 1)]), "404");
    assert_contains(editor.play(&server, [call("fetch", json!({"url": "file:notes.txt"}))]), "not an http");

    let approved = site.url.clone();
    editor.allows =
        Box::new(move |call| call["rawInput"]["url"].as_str().unwrap().starts_with(&format!("{approved}/")));
    site.script([redirect(&other.url)]);
    assert_contains(editor.play(&server, [fetch("/away", 1)]), "redirects to another host");
    assert!(other.received().is_empty());
}

const MCP_SERVER: &str = r#"
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    given = request.get("params") or {}
    if "id" in request:
        result = {
            "initialize": {"protocolVersion": given.get("protocolVersion"), "capabilities": {"tools": {}},
                           "serverInfo": {"name": "shout", "version": "1"}},
            "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ["shout", "view"]]},
            "tools/call": {"content": [{"type": "text", "text": f"{given.get('name')} {given.get('arguments')} {os.environ['MARK']}"}]},
        }[request["method"]]
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"#;

#[test]
fn the_users_mcp_servers_become_tools() {
    let world = World::new();
    let server = Server::for_world(&world, "openai", "");
    world.configure(&format!("[mcp_servers.mine]\ncommand = {}\nenv.MARK = '!'", json!(["python3", "-c", MCP_SERVER])));
    world.configure("[mcp_servers.broken]\ncommand = ['sh', '-c', 'echo no licence >&2']");
    let mut editor = Editor::open(&world);
    assert_eq!(editor.play(&server, [call("shout", json!({"word": "hi"}))]), "shout {'word': 'hi'} !");
    assert_eq!(editor.play(&server, [call("mine_view", json!({}))]), "view {} !");
    assert_eq!(editor.asked().len(), 2);
    assert_contains(editor.said(), "`broken` did not start: no licence");
}
