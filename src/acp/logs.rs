//! The files in which Claude Code and Codex keep their conversations.
//!
//! To adopt or rewind a conversation is to copy its file under a new id, whole or up to a call. The original never changes.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::dialect::Dialect;
use super::json::items;
use crate::limits::read_within;
use crate::problem::{FileContext, Problem, Result};
use crate::process::random_id;
use crate::process::table::Table;
use crate::trajectory::{children, log_name, read_log};

const ID_LENGTH: usize = 36;
/// A copy is held in memory.
const LARGEST_LOG: usize = 256 << 20;
/// In the place of a call's id, this and a number stand for that many records.
const RECORDS: &str = "#";

pub struct ConversationLog {
    pub dialect: Dialect,
    pub id: String,
    pub file: PathBuf,
}

/// A conversation's records, without the file's own notes about them.
pub struct LogCopy {
    dialect: Dialect,
    id: String,
    records: Vec<String>,
}

/// A random UUID.
pub fn new_id() -> Result<String> {
    let digits = random_id()?.to_string();
    Ok(format!("{}-{}-4{}-8{}-{}", &digits[..8], &digits[8..12], &digits[12..15], &digits[15..18], &digits[18..30]))
}

/// What each Claude Code that runs, or was killed, says of itself.
pub(super) fn claude_sessions(home: &Path) -> impl Iterator<Item = Value> {
    let read = |path: PathBuf| {
        // A contained agent could put a pipe there.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path).ok()?;
        serde_json::from_slice(&read_within(file, 64 << 10).ok()??).ok()
    };
    let is_json = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "json");
    children(&home.join("sessions")).into_iter().filter(is_json).filter_map(read)
}

/// Only below `home`, and not through a link, which a contained agent could have made.
fn is_inside(home: &Path, path: &Path) -> bool {
    !path.ancestors().take_while(|it| *it != home).skip(usize::from(!path.exists())).any(Path::is_symlink)
}

impl ConversationLog {
    /// Nothing unless its name is that of a conversation's log.
    pub fn at(file: &Path) -> Option<Self> {
        let name = log_name(file)?;
        let dialect = if name.starts_with("rollout-") { Dialect::Codex } else { Dialect::Claude };
        let id = name.get(name.len().checked_sub(ID_LENGTH)?..)?;
        let is_id = id.chars().all(|next| next.is_ascii_hexdigit() || next == '-');
        is_id.then(|| Self { dialect, id: id.to_owned(), file: file.to_owned() })
    }

    /// Those whose id starts with `id`.
    pub fn find(dialect: Dialect, home: &Path, id: &str) -> Vec<Self> {
        let (top, depth) = if dialect == Dialect::Claude { ("projects", 2) } else { ("sessions", 4) };
        let files =
            (0..depth).fold(vec![home.join(top)], |level, _| level.iter().flat_map(|it| children(it)).collect());
        let mut logs: Vec<_> =
            files.iter().filter_map(|file| Self::at(file)).filter(|log| log.id.starts_with(id)).collect();
        // A compressed copy comes just after its original.
        logs.dedup_by(|one, other| one.id == other.id);
        // A named pipe stays, so that reading it says what is wrong.
        logs.retain(|log| log.file.exists() && !log.file.is_dir());
        logs
    }

    /// The same for a whole id, in a folder that the agent itself can write.
    pub fn find_own(dialect: Dialect, home: &Path, id: &str) -> Option<Self> {
        Self::find(dialect, home, id)
            .into_iter()
            .find(|log| log.id == id && log.file.is_file() && is_inside(home, &log.file))
    }

    /// Whether a program has the conversation open.
    pub fn is_open(&self, home: &Path) -> bool {
        if self.dialect == Dialect::Codex {
            let lock = crate::file::open(&home.join("thread-writer-locks").join(format!("{}.lock", self.id)));
            return lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
        }
        claude_sessions(home).filter(|entry| entry["sessionId"] == self.id).any(|entry| {
            let process = entry["pid"].as_u64().and_then(|id| Table::read().find(id.try_into().ok()?));
            // Only on Linux does it spell the start time as we do.
            process.is_some_and(|it| {
                !cfg!(target_os = "linux") || entry["procStart"].as_str().is_none_or(|at| at == it.started)
            })
        })
    }

    /// A last record that is still being written is left out.
    pub fn read(&self) -> Result<LogCopy> {
        let is_kept = |line: &&str| {
            crate::json::parse(line).is_ok_and(|record| self.dialect == Dialect::Codex || record["uuid"].is_string())
        };
        let bytes = read_log(&self.file, LARGEST_LOG)?.ok_or_else(|| {
            let cause = format!("{} is larger than the limit of {} MiB", self.file.display(), LARGEST_LOG >> 20);
            Problem::new(cause, "It cannot go on as a run, but `foredeck import` can show it.")
        })?;
        let text = crate::encoding::decode(&bytes).text;
        Ok(LogCopy {
            dialect: self.dialect,
            id: self.id.clone(),
            records: text.lines().filter(is_kept).map(str::to_owned).collect(),
        })
    }
}

impl LogCopy {
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// What [`Self::cut`] takes to keep all that it holds now.
    pub fn end(&self) -> String {
        format!("{RECORDS}{}", self.records.len())
    }

    /// Ends it with the result of that call, or without one before the model's first reply. Nothing if there is none.
    pub fn cut(mut self, after: Option<&str>) -> Option<Self> {
        let parsed = |line: &String| crate::json::parse(line).unwrap_or_default();
        let length = match after {
            Some(end) if let Some(count) = end.strip_prefix(RECORDS) => {
                count.parse().ok().filter(|&it| it <= self.records.len())?
            }
            Some(call) => {
                1 + self.records.iter().rposition(|line| line.contains(call) && is_result(&parsed(line), call))?
            }
            None => self.records.iter().position(|line| is_models(&parsed(line)))?,
        };
        self.records.truncate(length);
        Some(self)
    }

    /// Writes it as a new conversation, of an agent that works in `folder`. Gives its id.
    pub fn save(mut self, home: &Path, folder: &Path) -> Result<String> {
        let (id, now) = (new_id()?, jiff::ZonedDateTime::now());
        let file = home.join(match self.dialect {
            Dialect::Claude => {
                let project = folder.to_string_lossy().replace(|next: char| !next.is_ascii_alphanumeric(), "-");
                format!("projects/{}/{id}.jsonl", &project[..project.len().min(200)])
            }
            Dialect::Codex => format!("sessions/{}-{id}.jsonl", now.strftime("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S")),
        });
        let above = file.parent().unwrap_or(home);
        if !is_inside(home, above) {
            return Err(Problem::new(
                format!("{} lies behind a symbolic link", above.display()),
                "Replace it with a folder.",
            ));
        }
        // Otherwise Codex would offer it among the conversations of the original's folder.
        if let Some(first) = self.records.first_mut().filter(|_| self.dialect == Dialect::Codex)
            && let Ok(mut record) = crate::json::parse(first)
            && let Some(own) = record.pointer_mut("/payload/cwd")
        {
            *own = folder.to_string_lossy().into();
            *first = record.to_string();
        }
        let [old, new] = [&self.id, &id].map(|id| format!("\"{id}\""));
        let text: String = self.records.into_iter().map(|record| record.replace(&old, &new) + "\n").collect();
        let created = fs::create_dir_all(above)
            .and_then(|()| File::options().write(true).create_new(true).mode(0o600).open(&file));
        created.and_then(|mut new| new.write_all(text.as_bytes()).and_then(|()| new.sync_all())).at("write", &file)?;
        Ok(id)
    }
}

fn is_result(record: &Value, call: &str) -> bool {
    let payload = &record["payload"];
    items(&record["message"]["content"]).any(|block| block["tool_use_id"] == call)
        || (payload["call_id"] == call && payload.get("output").is_some())
        // A call that Codex makes from a script has only this.
        || payload["item"]["id"] == call
}

fn is_models(record: &Value) -> bool {
    let payload = &record["payload"];
    let is_told = ["user", "developer"].iter().any(|role| payload["role"] == *role);
    let is_reply = payload["type"] == "item_completed" && payload["item"]["type"] != "UserMessage";
    record["type"] == "assistant" || is_reply || (record["type"] == "response_item" && !is_told)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ID: &str = "0badcafe-0000-4000-8000-000000000000";

    fn conversation(home: &Path) -> ConversationLog {
        let records = [
            json!({"type": "summary", "summary": "A note of the file's own"}),
            json!({"uuid": "1", "sessionId": ID, "type": "user", "message": {"content": "Mention call-1"}}),
            json!({"uuid": "2", "type": "assistant", "message": {"content": [{"type": "tool_use", "id": "call-1"}]}}),
            json!({"uuid": "3", "type": "user", "message": {"content": [{"tool_use_id": "call-1"}]}}),
            json!({"uuid": "4", "type": "assistant", "message": {"content": "That was call-1"}}),
        ];
        let file = home.join(format!("projects/shop/{ID}.jsonl"));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, records.map(|record| format!("{record}\n")).concat() + "{\"uuid\": \"half").unwrap();
        ConversationLog::find_own(Dialect::Claude, home, ID).unwrap()
    }

    #[test]
    fn a_conversation_is_cut_after_a_call_or_before_the_first_reply() {
        let home = tempfile::tempdir().unwrap();
        let log = conversation(home.path());
        let length = |after| log.read().unwrap().cut(after).map(|copy| copy.records.len());
        let cuts = [None, Some("call-1"), Some("#4"), Some("#5"), Some("call-2")];
        assert_eq!(cuts.map(length), [Some(1), Some(3), Some(4), None, None]);
    }

    #[test]
    fn a_copy_has_its_own_id_and_the_original_stays() {
        let home = tempfile::tempdir().unwrap();
        let log = conversation(home.path());
        let original = fs::read(&log.file).unwrap();
        let id = log.read().unwrap().save(home.path(), "/work/shop".as_ref()).unwrap();
        let copy =
            fs::read_to_string(ConversationLog::find_own(Dialect::Claude, home.path(), &id).unwrap().file).unwrap();
        assert!(copy.contains(&id) && !copy.contains(ID));
        assert_eq!(fs::read(&log.file).unwrap(), original);
    }

    #[test]
    fn a_log_past_the_limit_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let log = conversation(home.path());
        File::options().write(true).open(&log.file).unwrap().set_len(LARGEST_LOG as u64 + 1).unwrap();
        assert!(log.read().err().unwrap().cause.contains("limit of 256 MiB"));
    }

    #[test]
    fn a_mutated_log_is_copied_as_whole_records() {
        let home = tempfile::tempdir().unwrap();
        let file = conversation(home.path()).file;
        let claude = fs::read_to_string(&file).unwrap().replace("{\"uuid\": \"half", "");
        let codex = r#"{"type":"session_meta","payload":{"id":"a","cwd":"/shop"}}
{"type":"response_item","payload":{"role":"user","content":[{"text":"Fix it"}]}}
{"type":"response_item","payload":{"type":"function_call_output","call_id":"call-1","output":"Done"}}"#;
        crate::fuzz::survives([claude, codex.to_owned()], move |input| {
            fs::write(&file, input).unwrap();
            for (dialect, after) in
                [(Dialect::Claude, None), (Dialect::Claude, Some("call-1")), (Dialect::Codex, Some("#2"))]
            {
                let log = ConversationLog { dialect, id: ID.to_owned(), file: file.clone() };
                let Some(copy) = log.read().unwrap().cut(after) else { continue };
                let (end, id) = (copy.end(), copy.save(home.path(), "/shop".as_ref()).unwrap());
                let saved = ConversationLog::find_own(dialect, home.path(), &id).unwrap();
                assert_eq!(saved.read().unwrap().end(), end);
                fs::remove_file(saved.file).unwrap();
            }
        });
    }
}
