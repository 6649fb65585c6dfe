//! What the model is shown of a conversation: old output collapsed, and the oldest part summarised. Pure.

use std::collections::HashSet;

use super::conversation::{Call, Entry, Image, Reply};
use crate::text::{count, cut_middle};

/// The output of this many of the newest replies is always shown.
const RECENT: usize = 5;
/// Older output collapses this many replies at a time. In between, each request extends the last, and so hits the cache.
const BATCH: usize = 5;
/// Output this short is no longer than what would replace it.
const SHORT_OUTPUT: usize = 80;
/// A low guess, so that estimates err towards too many tokens.
pub const BYTES_PER_TOKEN: u64 = 3;

pub enum Message<'a> {
    User(String, &'a [Image]),
    /// With those of its calls that have results: a rewind may have cut off the others.
    Assistant(&'a Reply, Vec<&'a Call>),
    Results(Vec<(&'a Call, String)>),
}

#[derive(Default)]
pub struct Context<'a> {
    pub instructions: &'a str,
    pub messages: Vec<Message<'a>>,
    /// The message up to which the next collapse changes nothing.
    pub settled: Option<usize>,
}

fn replies(entries: &[&Entry], from: usize) -> Vec<usize> {
    (from..entries.len()).filter(|&index| matches!(entries[index], Entry::Reply(_))).collect()
}

/// The newest summary, and the position from which entries are shown.
fn summary<'a>(entries: &[&'a Entry]) -> Option<(&'a str, usize)> {
    entries.iter().rev().find_map(|entry| match entry {
        Entry::Summary { text, until } => Some((text.as_str(), entries.len().min(*until))),
        _ => None,
    })
}

impl<'a> Context<'a> {
    pub fn of(entries: &[&'a Entry]) -> Self {
        let mut context = Self::default();
        if let Some(Entry::Start { instructions, .. }) = entries.first() {
            context.instructions = instructions;
        }
        let from = summary(entries).map_or(0, |(text, until)| {
            context.recall(&entries[..until], text);
            until
        });
        let replies = replies(entries, from);
        let shown_from = replies.get(replies.len().saturating_sub(RECENT) / BATCH * BATCH).copied().unwrap_or(0);
        for (index, entry) in entries.iter().enumerate().skip(from) {
            match entry {
                Entry::Prompt(prompt) => context.messages.push(Message::User(prompt.text.clone(), &prompt.images)),
                Entry::Note(text) => context.messages.push(Message::User(text.clone(), &[])),
                Entry::Reply(reply) => context.add_reply(reply, &entries[index + 1..], index < shown_from),
                _ => {}
            }
        }
        context
    }

    /// The user's own words outlast every summary.
    fn recall(&mut self, summarised: &[&'a Entry], summary: &str) {
        let mut prompts =
            summarised.iter().filter_map(|entry| if let Entry::Prompt(prompt) = entry { Some(prompt) } else { None });
        self.messages.extend(prompts.next().map(|first| Message::User(first.text.clone(), &first.images)));
        let mut seen = HashSet::new();
        let later = prompts.filter(|prompt| seen.insert(&prompt.text));
        let later: String = later.map(|prompt| format!("\n\nThe user also said: {}", prompt.text)).collect();
        let text = format!("A summary of your work so far:\n{summary}{}", cut_middle(&later, 6000));
        self.messages.push(Message::User(text, &[]));
    }

    fn add_reply(&mut self, reply: &'a Reply, following: &[&'a Entry], is_old: bool) {
        let observations = following.iter().map_while(|entry| match entry {
            Entry::Observation(observation) => Some(observation),
            _ => None,
        });
        let shown = |call: &Call, text: &str| match is_old && text.len() > SHORT_OUTPUT && call.tool != "ask_user" {
            true => format!("[Old output omitted: {}]", count(text.lines().count(), "line")),
            false => text.to_owned(),
        };
        let results: Vec<_> =
            reply.calls.iter().zip(observations).map(|(call, result)| (call, shown(call, &result.text))).collect();
        if !results.is_empty() || !reply.text.trim().is_empty() {
            self.messages.push(Message::Assistant(reply, results.iter().map(|(call, _)| *call).collect()));
        }
        if !results.is_empty() {
            self.settled = if is_old { Some(self.messages.len()) } else { self.settled };
            self.messages.push(Message::Results(results));
        }
    }

    /// The messages as plain text, without images.
    pub fn transcript(&self) -> String {
        let text = |message: &Message<'_>| match message {
            Message::User(text, _) => format!("User: {text}\n"),
            Message::Assistant(reply, calls) => {
                let calls: String = calls.iter().map(|call| format!("{} {}\n", call.tool, call.arguments)).collect();
                format!("Agent: {}\n{calls}", reply.text)
            }
            Message::Results(results) => results.iter().map(|(_, text)| format!("Result: {text}\n")).collect(),
        };
        self.messages.iter().map(text).collect()
    }

    pub fn estimated_tokens(&self) -> u64 {
        (self.instructions.len() + self.transcript().len()) as u64 / BYTES_PER_TOKEN
    }
}

/// Up to where to summarise so that a few recent replies, of at most `room` tokens, stay. Nothing if too little is there.
pub fn summary_point(entries: &[&Entry], room: u64) -> Option<usize> {
    let replies = replies(entries, summary(entries).map_or(0, |(_, until)| until));
    let later = replies.get(1..)?;
    let fits = |&&start: &&usize| {
        let tail = entries[start..].iter().filter(|entry| !matches!(entry, Entry::Summary { .. }));
        Context::of(&tail.copied().collect::<Vec<_>>()).estimated_tokens() <= room
    };
    later[later.len().saturating_sub(3)..].iter().find(fits).or(later.last()).copied()
}
