//! The thread that lays out diffs and highlights code, so that keys never wait for either.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock, mpsc};

use tokio::sync::mpsc::UnboundedSender;

use super::diff::{self, Highlighter, Job, Slot};
use super::prose::Snippet;
use super::update::Message;
use crate::run::ReviewFile;

pub enum Work {
    Diff(Job),
    Snippet(Snippet),
}

/// Each diff gives a plain document at once and a highlighted one after. Newer work replaces what it outdates.
pub fn start(messages: UnboundedSender<Message>) -> mpsc::Sender<Work> {
    let (sender, queue) = mpsc::channel();
    std::thread::spawn(move || {
        let highlighter = LazyLock::new(Highlighter::new);
        // Keyed so that all plain documents come before any highlighting.
        let mut diffs: BTreeMap<(bool, Slot), Job> = BTreeMap::new();
        let mut snippets: VecDeque<Snippet> = VecDeque::new();
        loop {
            let first = if diffs.is_empty() && snippets.is_empty() { queue.recv().ok() } else { None };
            for work in first.into_iter().chain(queue.try_iter()) {
                match work {
                    Work::Diff(mut job) => {
                        if job.slot == Slot::Card {
                            let with_hunks = job.files.iter().map(|file| ReviewFile::new(file.change.clone()));
                            job.files = Arc::new(with_hunks.collect());
                        }
                        diffs.extend([((false, job.slot), job.clone()), ((true, job.slot), job)]);
                    }
                    Work::Snippet(snippet) => {
                        snippets.retain(|waiting| !snippet.extends(waiting));
                        snippets.push_back(snippet);
                    }
                }
            }
            let message = if let Some(((is_highlighted, slot), job)) = diffs.pop_first() {
                let document = Arc::new(diff::lay_out(&job, is_highlighted.then(|| &*highlighter)));
                Message::LaidOut { slot, serial: job.serial, document }
            } else if let Some(snippet) = snippets.pop_front() {
                let lines = highlighter.highlight_snippet(&snippet.language, &snippet.code);
                Message::Highlighted(snippet, lines)
            } else {
                return;
            };
            if messages.send(message).is_err() {
                return;
            }
        }
    });
    sender
}
