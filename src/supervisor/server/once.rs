//! Replies kept by key, for a client that lost its connection and must ask again.
//!
//! Each key also has a file, which holds the reply once there is one, for a supervisor that starts meanwhile.
//! A full disk is no reason to refuse a command, so a failure to write it is passed over.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::problem::{Problem, Result};
use crate::protocol::Reply;
use crate::run::ObjectId;

const MEMORY: Duration = Duration::from_secs(600);

/// A reply as JSON, once there is one.
type Kept = Option<String>;

pub struct Replies {
    known: Mutex<HashMap<ObjectId, (Instant, watch::Receiver<Kept>)>>,
    folder: PathBuf,
}

/// The right to carry out a command.
pub struct Claim {
    reply: watch::Sender<Kept>,
    file: PathBuf,
}

pub struct Repeat(watch::Receiver<Kept>);

impl Replies {
    pub fn open(folder: PathBuf) -> Self {
        let mut known = HashMap::new();
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
            match entry.file_name().to_string_lossy().parse() {
                Ok(key) if age.is_none_or(|age| age < MEMORY) => {
                    let reply = fs::read_to_string(entry.path()).ok().filter(|reply| !reply.is_empty());
                    known.insert(key, (Instant::now(), watch::channel(reply).1));
                }
                _ => drop(fs::remove_file(entry.path())),
            }
        }
        Self { known: Mutex::new(known), folder }
    }

    pub fn claim(&self, key: ObjectId) -> Result<Claim, Repeat> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let file = |key: ObjectId| self.folder.join(key.to_string());
        let expired = known.extract_if(|_, (asked, reply)| asked.elapsed() >= MEMORY && reply.has_changed().is_err());
        expired.for_each(|(key, _)| drop(fs::remove_file(file(key))));
        if let Some((_, reply)) = known.get(&key) {
            return Err(Repeat(reply.clone()));
        }
        let (sender, reply) = watch::channel(None);
        known.insert(key, (Instant::now(), reply));
        let _ = crate::file::replace(&file(key), b"");
        Ok(Claim { reply: sender, file: file(key) })
    }
}

impl Claim {
    pub fn keep(self, result: &Result<Reply>) {
        let reply = serde_json::to_string(result).ok();
        let _ = reply.as_ref().map(|reply| crate::file::replace(&self.file, reply.as_bytes()));
        self.reply.send_replace(reply);
    }
}

impl Repeat {
    pub async fn reply(mut self) -> Result<Reply> {
        let unanswered = |_| {
            let remedy = "`foredeck log` shows whether it took effect. If not, send it anew.";
            Problem::new("the command was refused or cut off the first time", remedy)
        };
        let kept = self.0.wait_for(Option::is_some).await.map_err(unanswered)?.clone().unwrap_or_default();
        serde_json::from_str(&kept).map_err(Problem::internal)?
    }
}
