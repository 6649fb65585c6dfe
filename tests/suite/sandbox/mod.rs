//! `--approve auto`. Each test aims only at files, sockets and servers that it has made.

mod fallback;
mod files;
mod git;
mod installs;
mod network;
mod outside;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{World, write};

/// A world whose scripted agents `a` and `b` can keep their logs. `settings` are more lines of `[sandbox]`.
fn world_with(settings: &str) -> World {
    let world = World::new();
    let own = ["a.log", "a.turn", "b.log", "b.turn"].map(|name| world.root.join(name));
    own.iter().for_each(|path| write(path, ""));
    world.configure(&format!("[sandbox]\nwritable = {}\n{settings}", json!(own)));
    world
}

fn run(command: impl AsRef<str>) -> Value {
    json!({"run": command.as_ref()})
}

/// The policy sees only `sh NAME`, so the sandbox alone must hold what the script does.
fn script(world: &World, name: &str, text: &str) -> Value {
    write(&world.project.join(name), text);
    run(format!("sh {name}"))
}

fn start_with(world: &World, name: &str, script: Value, variables: &[(&str, &str)]) {
    world.agent(name, script);
    let mut command = world.command(&["run", "Do it", "--agent", name, "--name", name, "--approve", "auto"]);
    assert!(command.envs(variables.iter().copied()).output().unwrap().status.success());
    assert_eq!(world.show(name)["confinement"], "contained", "{}", world.ok(&["log", name]));
}

fn start(world: &World, moves: Value) {
    start_with(world, "a", json!([moves]), &[]);
}

/// What each command of the run has printed.
fn outputs(world: &World, name: &str) -> Vec<String> {
    let commands = world.log(name).into_iter().filter(|step| step["command"].is_string());
    commands.map(|step| step["text"].as_str().unwrap_or_default().trim().to_owned()).collect()
}

fn approve(world: &World, flags: &[&str]) -> Value {
    let request = world.request("a");
    world.ok(&[&["approve", request["id"].as_str().unwrap()], flags].concat());
    request
}

/// Answers every HTTP request with "hello", also through a tunnel, and notes what it was sent.
struct Server {
    port: u16,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), lines: Arc::default() };
        let lines = Arc::clone(&server.lines);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut received = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
                let mut read_head = || {
                    let head: Vec<_> = received.by_ref().take_while(|line| !line.is_empty()).collect();
                    lines.lock().unwrap().push(head.join("\n"));
                    head.first().is_some_and(|line| line.starts_with("CONNECT"))
                };
                while read_head() {
                    let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                }
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello");
            }
        });
        server
    }

    fn requests(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }
}

/// A command that prints the page, or the error. It follows the proxy variables.
fn fetch(address: &str) -> String {
    format!(
        "python3 -c 'import urllib.request as r\ntry: print(r.urlopen(\"{address}\").read().decode())\nexcept OSError as e: print(\"failed\", e)'"
    )
}
