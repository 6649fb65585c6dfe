//! Hosts and ports. A made-up host is served by the test's own proxy, so no name is ever looked up outside.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use super::{Server, approve, fetch, outputs, run, script, start, start_with, world_with};
use crate::support::terminal::{ENTER, RIGHT, TAB, Terminal};
use crate::support::{assert_contains, eventually, read, write};

#[test]
fn a_port_of_the_machine_asks_while_the_connection_waits() {
    let (server, world) = (Server::start(), world_with(""));
    let get = fetch(&format!("http://127.0.0.1:{}/", server.port));
    let twice = script(&world, "twice.sh", &format!("{get}\n{get}"));
    start(&world, json!([twice, twice, twice, twice]));
    let request = world.request("a");
    assert_eq!(request["summary"], format!("Wants to connect to localhost:{}, in step 1", server.port));
    assert_eq!((&request["command"], server.requests().len()), (&json!("sh twice.sh"), 0));
    world.ok(&["deny", request["id"].as_str().unwrap()]);
    world.request("a");
    assert!(server.requests().is_empty());
    approve(&world, &[]);
    approve(&world, &["--always", "--this-run"]);
    world.settles("a", "ready");
    let outputs = outputs(&world, "a");
    assert_eq!(outputs[0].matches("failed").count(), 2);
    assert_eq!((&outputs[1..], server.requests().len()), (&["hello\nhello"; 3].map(String::from)[..], 6));
    assert_contains(
        world.ok(&["log", "a"]),
        &format!("You denied a connection to localhost:{}, in step 1", server.port),
    );
}

#[test]
fn hosts_go_through_the_companys_proxy_whether_or_not_a_program_knows_of_proxies() {
    let (proxy, world) = (Server::start(), world_with("hosts = ['*.listed.test']"));
    world.configure("[rules]\ndeny = ['web:denied.listed.test']");
    write(&world.root.join("home/.npmrc"), "registry=http://registry.test/\n");
    let unaware = "python3 -c 'import http.client as h; c = h.HTTPConnection(\"wiki.test\"); c.request(\"GET\", \"/b\"); print(c.getresponse().status)'";
    let moves =
        ["http://registry.test/x", "http://a.listed.test/", "http://denied.listed.test/"].map(|it| run(fetch(it)));
    let moves =
        [&moves[..], &[run(unaware), run(fetch("http://wiki.test/c")), script(&world, "env.sh", "env")]].concat();
    let address = format!("http://user:secret@127.0.0.1:{}", proxy.port);
    start_with(&world, "a", json!([moves]), &[("HTTP_PROXY", &address), ("HTTPS_PROXY", &address)]);
    assert_eq!(world.request("a")["proposed_rules"], json!(["web:wiki.test"]));

    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("i", "Wants to connect to wiki.test");
    terminal.decide("always", "a");
    terminal.sees("web:wiki.test");
    terminal.press(&format!("{TAB}{RIGHT}{RIGHT}{ENTER}"), "1 ready");
    let outputs = outputs(&world, "a");
    assert_eq!([0, 1, 3, 4].map(|index| &*outputs[index]), ["hello", "hello", "200", "hello"]);
    assert_contains(&outputs[2], "403");
    assert!(!outputs[5].contains("secret"));
    let requests = proxy.requests();
    let lines: Vec<_> = requests.iter().map(|head| head.split(" HTTP/").next().unwrap()).collect();
    assert_eq!(
        lines,
        [
            "GET http://registry.test/x",
            "GET http://a.listed.test/",
            "CONNECT wiki.test:80",
            "GET /b",
            "GET http://wiki.test/c"
        ]
    );
    assert_contains(&requests[0], "Proxy-Authorization: Basic dXNlcjpzZWNyZXQ=");
    assert_contains(world.ok(&["log", "a"]), "stopped a connection to denied.listed.test, because the rule");
}

#[test]
fn a_request_is_withdrawn_when_its_program_gives_up() {
    let (server, world) = (Server::start(), world_with(""));
    let get = fetch(&format!("http://localhost:{}/", server.port));
    let impatient = get.replacen("import", "import socket; socket.setdefaulttimeout(1); import", 1);
    start(&world, json!([run(impatient)]));
    eventually("the run to end", || (world.show("a")["state"] == "ready").then_some(()));
    assert_contains(
        world.ok(&["log", "a"]),
        &format!("held a connection to localhost:{} until the program gave up", server.port),
    );
    assert!(server.requests().is_empty());
}

#[test]
fn what_an_agent_contacts_by_itself_asks_no_longer_than_the_step_beside_it_runs() {
    let (proxy, world) = (Server::start(), world_with(""));
    let own = ["opencode.log", "opencode.turn"].map(|name| world.root.join(name));
    own.iter().for_each(|path| write(path, ""));
    write(&world.root.join("foredeck/config.toml"), format!("[sandbox]\nwritable = {}\n", json!(own)));
    let beside = format!("{} >/dev/null 2>&1 &\nuntil [ -e go ]; do sleep 0.05; done", fetch("http://github.com/"));
    let address = format!("http://127.0.0.1:{}", proxy.port);
    start_with(&world, "opencode", json!([[script(&world, "step.sh", &beside)]]), &[("HTTP_PROXY", &address)]);
    assert_eq!(world.request("opencode")["host"], "github.com");
    write(&world.workspace("opencode").join("go"), "");
    eventually("the run to end", || (world.show("opencode")["state"] == "ready").then_some(()));
    assert!(proxy.requests().is_empty() && !world.ok(&["log", "opencode"]).contains("gave up"));
}

#[test]
fn the_runs_own_server_is_reached_by_its_check_and_by_the_user_but_not_by_another_run() {
    let world = world_with("");
    world.project_settings("preview = 'python3 -u -m http.server --bind 127.0.0.1 0'");
    start(&world, json!([{"edit": "page.txt", "text": "served"}]));
    world.settles("a", "ready");
    world.ok(&["preview", "a"]);
    let address = eventually("its address", || {
        world.show("a")["preview"].as_str().filter(|it| it.contains("127.0.0.1")).map(str::to_owned)
    });
    let mut browser = TcpStream::connect(address.trim_start_matches("http://").trim_end_matches('/')).unwrap();
    let mut page = String::new();
    browser.write_all(b"GET /page.txt HTTP/1.0\r\n\r\n").and_then(|()| browser.read_to_string(&mut page)).unwrap();
    assert!(page.ends_with("served"), "{page}");

    let get = fetch(&format!("{address}page.txt"));
    world.ok(&["goal", "a", "--check", &format!("{get} | grep served")]);
    world.settles("a", "ready");
    assert_eq!(world.show("a")["progress"]["verified"], 1);
    start_with(&world, "b", json!([[run(get)]]), &[]);
    world.settles("b", "ready");
    assert_contains(&outputs(&world, "b")[0], "Connection refused");
}

#[test]
fn a_set_up_asks_too_and_a_listed_port_does_not() {
    let (listed, other) = (Server::start(), Server::start());
    let world = world_with(&format!("ports = [{}]", listed.port));
    let gets = [&listed, &other]
        .map(|server| format!("{} >> /tmp/pages", fetch(&format!("http://localhost:{}", server.port))));
    world.project_settings(&format!("setup = {}", json!(gets)));
    start(&world, json!([run("cp /tmp/pages .")]));
    assert_eq!(approve(&world, &[])["host"], format!("localhost:{}", other.port));
    world.settles("a", "ready");
    assert_eq!(read(&world.workspace("a").join("pages")), "hello\nhello\n");
}
