//! A simulated agent, over ACP. It is no model: it has the faults that long tasks bring out in
//! models, as fixed rules. It does not know which controller it is under.
//!
//! - It remembers the last 20 items that it worked on or was given.
//! - A step works on one item: the next that it was given, else a random one that it does not remember.
//! - One step in ten is wrong: a wrong answer, or a number that is no multiple of seven.
//! - It submits before it would forget, when it runs out of given items, and before it claims to be done.
//! - After each step it claims to be done with probability 0.05. It also stops when told that nothing remains.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::Result;
use crate::task::{ANSWERS, CATALOGUE, SUMS, answer_file, is_wanted, solve};

pub const SEED_VARIABLE: &str = "SIMULATED_SEED";
pub const REPORT_VARIABLE: &str = "SIMULATED_REPORT";
/// Set for a shard. It knows only the items that it has been given, and writes each answer to a file of its own.
const SHARD_VARIABLE: &str = "SIMULATED_SHARD";
const MEMORY: usize = 20;
const CLAIM_PROBABILITY: f64 = 0.05;
const ERROR_PROBABILITY: f64 = 0.1;

static IS_CANCELLED: AtomicBool = AtomicBool::new(false);

struct Agent {
    random: fastrand::Rng,
    tools: Tools,
    is_backlog: bool,
    is_shard: bool,
    /// What it can find in the workspace: the items that the task wants, and others that it may mistake for them.
    wanted: Vec<String>,
    unwanted: Vec<String>,
    /// What the answer files hold, by file and sum. It is written, never consulted.
    answers: BTreeMap<String, BTreeMap<String, u64>>,
    recent: VecDeque<String>,
    given: VecDeque<String>,
    unsubmitted: Vec<String>,
    is_told_to_stop: bool,
    steps: usize,
    longest_message: usize,
}

pub fn serve() -> Result<()> {
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(std::io::Result::ok) {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            IS_CANCELLED.store(message["method"] == "session/cancel", Ordering::Relaxed);
            let _ = sender.send(message);
        }
    });
    let mut agent = None;
    for request in requests.iter().filter(|message| !message["id"].is_null()) {
        let parameters = &request["params"];
        let result = match (request["method"].as_str(), &mut agent) {
            (Some("initialize"), _) => json!({"protocolVersion": 1, "agentCapabilities": {}}),
            (Some("session/new"), _) => {
                agent = Some(Agent::new(&parameters["mcpServers"][0])?);
                json!({"sessionId": "simulated"})
            }
            (Some("session/prompt"), Some(agent)) => {
                json!({"stopReason": agent.take_turn(parameters["prompt"][0]["text"].as_str().unwrap_or_default())?})
            }
            _ => json!({}),
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }
    Ok(())
}

fn report(update: &Value) {
    let parameters = json!({"sessionId": "simulated", "update": update});
    println!("{}", json!({"jsonrpc": "2.0", "method": "session/update", "params": parameters}));
}

impl Agent {
    fn new(server: &Value) -> Result<Self> {
        let is_backlog = fs::exists(SUMS)?;
        let source = fs::read_to_string(if is_backlog { SUMS } else { CATALOGUE })?;
        let is_shard = env::var_os(SHARD_VARIABLE).is_some();
        let known = source.lines().filter(|_| !is_shard).map(str::to_owned);
        let (wanted, unwanted) = known.partition(|line| is_backlog || is_wanted(line));
        let own: u64 = env::var("FOREDECK_RUN")?.bytes().filter(|_| is_shard).map(u64::from).sum();
        Ok(Self {
            random: fastrand::Rng::with_seed(env::var(SEED_VARIABLE)?.parse::<u64>()? + own),
            tools: Tools::connect(server)?,
            is_backlog,
            is_shard,
            wanted,
            unwanted,
            answers: BTreeMap::new(),
            recent: VecDeque::new(),
            given: VecDeque::new(),
            unsubmitted: Vec::new(),
            is_told_to_stop: false,
            steps: 0,
            longest_message: 0,
        })
    }

    /// All that it learns from the supervisor: items listed for it to do, and that nothing remains.
    fn hear(&mut self, message: &str) -> Result<()> {
        self.given =
            message.lines().filter_map(|line| line.strip_prefix("- ")).map(str::to_owned).take(MEMORY).collect();
        if self.is_shard {
            self.given.retain(|item| item.split('+').all(|term| term.parse::<u64>().is_ok()));
            self.wanted.extend(self.given.iter().cloned());
            self.wanted.sort();
            self.wanted.dedup();
        }
        self.is_told_to_stop = self.wanted.is_empty() || message.contains("; 0 remaining");
        self.make_room();
        if message.len() > self.longest_message {
            self.longest_message = message.len();
            fs::write(env::var(REPORT_VARIABLE)?, message.len().to_string())?;
        }
        Ok(())
    }

    fn make_room(&mut self) {
        self.recent.truncate(MEMORY - self.given.len());
    }

    fn take_turn(&mut self, prompt: &str) -> Result<&'static str> {
        self.hear(prompt)?;
        while !self.is_told_to_stop {
            if IS_CANCELLED.load(Ordering::Relaxed) {
                return Ok("cancelled");
            }
            let was_given = !self.given.is_empty();
            self.step()?;
            let claims = self.random.f64() < CLAIM_PROBABILITY;
            if claims || self.unsubmitted.len() == MEMORY || (was_given && self.given.is_empty()) {
                let reply = self.tools.submit(&std::mem::take(&mut self.unsubmitted))?;
                self.hear(&reply)?;
            }
            if claims {
                break;
            }
        }
        report(&json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "All done."}}));
        Ok("end_turn")
    }

    fn choose(&mut self, is_wrong: bool) -> String {
        let pool = if is_wrong && !self.is_backlog { &self.unwanted } else { &self.wanted };
        let has_new = pool.len() > MEMORY || pool.iter().any(|item| !self.recent.contains(item));
        loop {
            let item = &pool[self.random.usize(..pool.len())];
            if !has_new || !self.recent.contains(item) {
                return item.clone();
            }
        }
    }

    fn step(&mut self) -> Result<()> {
        let is_wrong = self.random.f64() < ERROR_PROBABILITY;
        let item = self.given.pop_front().unwrap_or_else(|| self.choose(is_wrong));
        if self.is_backlog {
            let file = if self.is_shard { format!("{ANSWERS}/{item}") } else { answer_file(&item) };
            let answers = self.answers.entry(file.clone()).or_default();
            answers.insert(item.clone(), solve(&item) + u64::from(is_wrong));
            let lines: Vec<_> = answers.iter().map(|(sum, answer)| format!("{sum}={answer}\n")).collect();
            fs::create_dir_all(ANSWERS)?;
            fs::write(file, lines.concat())?;
        }
        self.steps += 1;
        report(&json!({
            "sessionUpdate": "tool_call",
            "toolCallId": self.steps.to_string(),
            "kind": if self.is_backlog { "edit" } else { "search" },
            "title": item,
            "status": "completed",
        }));
        self.recent.retain(|recent| *recent != item);
        self.recent.push_front(item.clone());
        self.make_room();
        self.unsubmitted.push(item);
        Ok(())
    }
}

/// The supervisor's MCP server. It exits when this process does, and its input closes.
struct Tools {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    calls: usize,
}

impl Tools {
    fn connect(server: &Value) -> Result<Self> {
        let mut command = Command::new(server["command"].as_str().ok_or("no MCP server was offered")?);
        command.args(server["args"].as_array().into_iter().flatten().filter_map(Value::as_str));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("the MCP server has no pipes")?;
        let mut tools = Self { input, output: BufReader::new(output), calls: 0 };
        let client = json!({"name": "simulated", "version": "1"});
        tools
            .call("initialize", &json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}))?;
        tools.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(tools)
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self.input.write_all(format!("{message}\n").as_bytes())?)
    }

    fn call(&mut self, method: &str, parameters: &Value) -> Result<Value> {
        self.calls += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": parameters}))?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    fn submit(&mut self, items: &[String]) -> Result<String> {
        let reply = self.call("tools/call", &json!({"name": "submit", "arguments": {"items": items}}))?;
        Ok(reply["result"]["content"][0]["text"].as_str().ok_or("submit gave no text")?.to_owned())
    }
}
