//! A client that speaks the protocol itself, and so knows exactly what was sent and what was answered.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Map, Value, json};

use super::{PATIENCE, World};

pub struct Socket(BufReader<UnixStream>);

impl Socket {
    /// Nothing if no supervisor listens; none is started.
    pub fn connect(world: &World) -> Option<Self> {
        let stream = UnixStream::connect(world.root.join("foredeck/state/supervisor.sock")).ok()?;
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Some(Self(BufReader::new(stream)))
    }

    pub fn greet(world: &World) -> Option<Self> {
        let mut socket = Self::connect(world)?;
        let variables = world.environment().into_iter();
        let environment: Map<_, _> = variables.map(|(name, value)| (name.into(), json!(value.to_str()))).collect();
        socket.send(&json!({"hello": {"version": 1, "environment": environment}}));
        // A child that a dead supervisor had just forked holds its socket open for a moment.
        socket.reply()?.unwrap();
        Some(socket)
    }

    /// The supervisor may hang up before it has read everything.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        let _ = self.0.get_mut().write_all(bytes);
    }

    pub fn send(&mut self, command: &Value) {
        self.send_bytes(format!("{}\n", json!({"id": 1, "command": command})).as_bytes());
    }

    pub fn frame(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }

    /// The reply, or the cause of the refusal. Nothing if the connection ended first.
    pub fn reply(&mut self) -> Option<Result<Value, String>> {
        let mut result = self.frame()?["reply"]["result"].take();
        Some(result["Err"]["cause"].as_str().map(str::to_owned).map_or_else(|| Ok(result["Ok"].take()), Err))
    }

    pub fn call(&mut self, command: &Value) -> Result<Value, String> {
        self.send(command);
        self.reply().unwrap_or_else(|| panic!("no reply to {command:.200}"))
    }

    #[track_caller]
    pub fn ok(&mut self, command: &Value) -> Value {
        self.call(command).unwrap_or_else(|cause| panic!("{command}: {cause}"))
    }
}
