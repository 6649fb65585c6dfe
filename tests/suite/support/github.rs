//! A project whose remote is a local bare repository, and whose GitHub is `github.py` on loopback.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::{PYTHON, World, eventually, succeeded};

pub const TOKEN: &str = "ghp_stand1n0token";

pub struct Server {
    pub address: String,
    process: RefCell<(Child, BufReader<ChildStdout>)>,
}

impl Server {
    pub fn start(world: &World) -> Self {
        let mut command = Command::new(&*PYTHON);
        command.args(["-ISB", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/support/github.py")]);
        command.arg(world.root.join("remote.git")).arg(TOKEN).env_clear().envs(world.environment());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut replies = BufReader::new(child.stdout.take().unwrap());
        Self { address: reply(&mut replies).as_str().unwrap().to_owned(), process: RefCell::new((child, replies)) }
    }

    /// `github.py` lists the orders.
    pub fn order(&self, order: Value) -> Value {
        let (child, replies) = &mut *self.process.borrow_mut();
        writeln!(child.stdin.as_ref().unwrap(), "{order}").unwrap();
        reply(replies)
    }

    /// "requests", "pulls" or "comments".
    pub fn all(&self, kind: &str) -> Vec<Value> {
        self.order(json!(["state"]))[kind].as_array().unwrap().clone()
    }

    pub fn requests(&self, part: &str) -> Vec<Value> {
        self.all("requests").into_iter().filter(|request| request["line"].as_str().unwrap().contains(part)).collect()
    }

    /// Returns once a whole poll, which makes this request once, has begun and ended.
    pub fn is_polled(&self, part: &str) {
        let before = self.requests(part).len();
        eventually("a poll", || (self.requests(part).len() > before + 2).then_some(()));
    }
}

fn reply(replies: &mut impl BufRead) -> Value {
    serde_json::from_str(&replies.lines().next().unwrap().unwrap()).unwrap()
}

impl Drop for Server {
    fn drop(&mut self) {
        // It ends when its stdin does, which waiting closes.
        let _ = self.process.get_mut().0.wait();
    }
}

pub struct Hosted {
    world: World,
    pub github: Server,
}

impl Hosted {
    /// `settings` are further lines of `[github]`.
    pub fn new(settings: &str) -> Self {
        let world = World::new();
        let (github, bare) = (Server::start(&world), world.root.join("remote.git").display().to_string());
        world.configure(&format!("[github]\napi_url = \"{}\"\npoll_seconds = 0.2\n{settings}", github.address));
        world.shell(&format!(
            "git init -q --bare -b main {bare}; git config --global protocol.allow never
             git config --global protocol.file.allow always
             git config --global url.{bare}.insteadOf https://github.com/acme/shop.git
             git remote add origin https://github.com/acme/shop.git; git push -q origin main"
        ));
        Self { world, github }
    }

    pub fn with_token(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.env("GITHUB_TOKEN", TOKEN);
        command
    }

    #[track_caller]
    pub fn signed_in(&self, arguments: &[&str]) -> String {
        succeeded(&arguments.join(" "), self.with_token(arguments).output().unwrap())
    }

    /// Gives what the command wrote to stderr.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str]) -> String {
        let output = self.with_token(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// Runs git in the bare repository.
    pub fn remote(&self, arguments: &str) -> String {
        self.shell_in(&self.root.join("remote.git"), &format!("git {arguments}"))
    }

    pub fn is_pushed(&self, branch: &str, file: &str) {
        let has_it = || self.remote(&format!("ls-tree --name-only {branch}")).contains(file).then_some(());
        eventually(&format!("{file} on {branch}"), has_it);
    }

    pub fn logs(&self, run: &str, part: &str) {
        eventually(part, || self.ok(&["log", run]).contains(part).then_some(()));
    }

    pub fn becomes(&self, run: &str, state: &str) {
        eventually(state, || (self.show(run)["state"] == state).then_some(()));
    }
}

impl Deref for Hosted {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}
