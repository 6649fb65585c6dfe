//! Codex's rollouts. They hold most things twice or more: as the model saw them, and as events for the screen.

mod subagents;
mod thread;
mod work;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use serde_json::Value;

use super::entry::{Entries, Entry, Fact};
use super::json::{is_session_id, string};
use super::reader::{Format, Reader, SubagentLog};
use crate::text::is_among;
use subagents::Subagents;
use thread::{Thread, is_early_header};
pub use work::work_ending;

pub const FORMAT: Format = Format { name: "codex", agent: "codex", fits, reader: || Box::<Codex>::default() };

fn fits(record: &Value) -> bool {
    let is_wrapped = is_among(string(&record["type"]), "session_meta response_item event_msg turn_context");
    (is_wrapped && record["payload"].is_object()) || record["msg"]["type"].is_string() || is_early_header(record)
}

#[derive(Default)]
struct Codex {
    sessions: HashSet<String>,
    main: Thread,
    children: HashMap<String, Child>,
    subagents: Subagents,
    /// A hash of every payload, by which a fork's copy of it is known.
    payloads: HashSet<u64>,
    hasher: RandomState,
}

#[derive(Default)]
struct Child {
    thread: Thread,
    has_header: bool,
    /// A subagent that is forked begins with a copy of its parent's records. Newer versions say where that ends.
    is_fork: bool,
    first_own_record: Option<u64>,
}

impl Reader for Codex {
    fn read(&mut self, record: &Value, entries: &mut Entries) {
        let payload = &record["payload"];
        // A fork repeats its parent's header right after its own.
        let session = string(&payload["id"]);
        if record["type"] == "session_meta" && is_session_id(session) {
            if self.main.has_spoken() && !self.sessions.contains(session) {
                *self = Self::default();
                entries.push(Entry::Begin);
            }
            self.sessions.insert(session.to_owned());
            entries.fact(payload["source"].get("subagent").map(|_| Fact::Delegated));
        }
        self.payloads.insert(self.hasher.hash_one(payload));
        self.main.read(record, &mut self.subagents, entries);
        self.count(record, entries);
    }

    fn find_subagents(&mut self, main: &Path, may_have_grown: bool) -> Vec<SubagentLog> {
        self.subagents.find(main, may_have_grown)
    }

    fn read_subagent(&mut self, subagent: &str, record: &Value, entries: &mut Entries) {
        let (child, payload) = (self.children.entry(subagent.to_owned()).or_default(), &record["payload"]);
        if record["type"] == "session_meta" && !std::mem::replace(&mut child.has_header, true) {
            child.is_fork = payload["forked_from_id"].is_string();
            child.first_own_record = payload["subagent_history_start_ordinal"].as_u64();
        }
        let is_known = !self.payloads.insert(self.hasher.hash_one(payload));
        let is_copy = match record["ordinal"].as_u64().zip(child.first_own_record) {
            Some((ordinal, first_own)) => ordinal < first_own,
            None => child.is_fork && is_known && !child.thread.has_called(),
        };
        if !is_copy {
            entries.parent = Some(self.subagents.call_of(subagent).unwrap_or(subagent).to_owned());
            child.thread.read(record, &mut self.subagents, entries);
            self.count(record, entries);
        }
    }
}

impl Codex {
    fn count(&self, record: &Value, entries: &mut Entries) {
        if record["payload"]["type"] == "token_count" || record["msg"]["type"] == "token_count" {
            let threads = self.children.values().map(|child| &child.thread).chain([&self.main]);
            entries.fact(Some(Fact::Tokens(threads.map(Thread::tokens).fold(0, u64::saturating_add))));
        }
    }
}
