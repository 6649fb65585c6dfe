//! Replies kept by key, for a client that lost its connection and must ask again.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::problem::{Problem, Result};
use crate::protocol::Reply;
use crate::run::ObjectId;

const MEMORY: Duration = Duration::from_secs(600);

/// A reply as JSON, once there is one.
type Kept = Option<String>;

#[derive(Default)]
pub struct Replies(Mutex<HashMap<ObjectId, (Instant, watch::Receiver<Kept>)>>);

/// The right to carry out a command.
pub struct Claim(watch::Sender<Kept>);

pub struct Repeat(watch::Receiver<Kept>);

impl Replies {
    pub fn claim(&self, key: ObjectId) -> Result<Claim, Repeat> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|_, (asked, reply)| asked.elapsed() < MEMORY || reply.has_changed().is_ok());
        if let Some((_, reply)) = known.get(&key) {
            return Err(Repeat(reply.clone()));
        }
        let (sender, reply) = watch::channel(None);
        known.insert(key, (Instant::now(), reply));
        Ok(Claim(sender))
    }
}

impl Claim {
    pub fn keep(self, result: &Result<Reply>) {
        self.0.send_replace(serde_json::to_string(result).ok());
    }
}

impl Repeat {
    pub async fn reply(mut self) -> Result<Reply> {
        let refused = |_| Problem::new("the command was refused the first time", "Send it again under a new key.");
        let kept = self.0.wait_for(Option::is_some).await.map_err(refused)?.clone().unwrap_or_default();
        serde_json::from_str(&kept).map_err(Problem::internal)?
    }
}
