//! The agent's last words, and what they say of how its work ended.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::text::first_words;

/// Of a long message, this many bytes are kept from the start and at least this many from the end.
const KEPT: usize = 400;
const GAP: &str = "\n⋯\n";

static GIVING_UP: LazyLock<Regex> = LazyLock::new(|| {
    let unable = "(could not|couldn't|cannot|can't|(was|were|am|have been|'ve been) (not able|unable) to|wasn't able to\
                  |failed to|did not manage to|didn't manage to)";
    let work = "(this|it|that|them|the [a-z]+( [a-z]+)?)";
    let goal = format!(
        "((get|make) {work} (to )?(work|pass)|(fix|solve|resolve|finish|complete|implement) \
         (this|it|them|the (task|bug|issue|problem|failures?|tests?))([.,:;!]|$| (and|because|as|so|in|with) ))"
    );
    let stop =
        "(^|\\b(i|we|and|i'm|i am|i've|i have|i'll|i will|i have to|i had to|i must) )(give|gave|giving|given) up\\b";
    Regex::new(&format!("(?-u){stop}|\\b(i|we) ?{unable} {goal}")).expect("a valid pattern")
});

/// How a turn's last message leaves the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Question,
    GaveUp,
}

/// The agent's newest message, without the middle of a long one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Closing {
    text: String,
    /// The agent has acted since, so these words did not end its turn.
    is_overtaken: bool,
}

impl Closing {
    pub fn push(&mut self, more: &str) {
        self.text.push_str(more);
        if self.text.len() > 3 * KEPT {
            let (start, end) = (self.text.floor_char_boundary(KEPT), self.text.len() - KEPT);
            self.text.replace_range(start..self.text.floor_char_boundary(end), GAP);
        }
    }

    pub fn overtake(&mut self) {
        self.is_overtaken = true;
    }

    pub fn text(&self) -> Option<&str> {
        Some(self.text.trim()).filter(|text| !text.is_empty())
    }

    pub fn ending(&self) -> Option<Ending> {
        self.turning_point(&self.sentences()).map(|(ending, _)| ending)
    }

    /// The sentence in which it gives up or asks.
    fn turning_point(&self, sentences: &[String]) -> Option<(Ending, usize)> {
        let last = sentences.len().checked_sub(1).filter(|_| !self.is_overtaken)?;
        let lower = |index: usize| sentences[index].to_lowercase().replace('’', "'");
        let has_any = |text: &str, words: &[&str]| words.iter().any(|word| text.contains(word));
        let gives_up = |&index: &usize| {
            let sentence = lower(index);
            GIVING_UP.is_match(&sentence)
                && !has_any(&sentence, &["at first", "initially", "until", "without", "then "])
        };
        let asks = |&index: &usize| {
            let sentence = lower(index);
            sentence.trim_end_matches(['"', '\'', ')', '”']).ends_with(['?', '？', '؟'])
                && !sentence.contains("anything else")
        };
        // A question is often followed by a plea for the answer.
        let is_plea =
            has_any(&lower(last), &["let me know", "tell me", "please", "once you", "if so", "i can ", "i'll "]);
        let question = (last.saturating_sub(usize::from(is_plea))..=last).rfind(asks);
        let admission = [last, last.saturating_sub(1), 0].into_iter().find(gives_up);
        admission.map(|index| (Ending::GaveUp, index)).or(question.map(|index| (Ending::Question, index)))
    }

    /// Without code, lists and headings, unless it has nothing else.
    fn sentences(&self) -> Vec<String> {
        let (mut prose, mut rest) = (Vec::new(), Vec::new());
        let is_fence = |line: &str| line.trim_start().starts_with("```");
        for (index, part) in self.text.splitn(2, GAP).enumerate() {
            let mut is_code = index > 0 && part.lines().filter(|line| is_fence(line)).count() % 2 == 1;
            for line in part.lines().map(str::trim).filter(|line| !line.is_empty()) {
                is_code ^= is_fence(line);
                let marker = line.split(' ').next().unwrap_or_default();
                let is_numbered = marker.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u8>().is_ok());
                let is_item = is_numbered || matches!(marker, "-" | "*" | "•") || line.starts_with(['#', '|']);
                // A list may well be one of questions.
                let is_aside = is_code || is_fence(line) || (is_item && !line.ends_with('?'));
                let line = if is_item { line[marker.len()..].trim_start() } else { line };
                if is_aside { &mut rest } else { &mut prose }.extend(split_sentences(&line.replace("**", "")));
            }
        }
        if prose.is_empty() { rest } else { prose }
    }

    /// What matters most comes first, for a line that will be cut to fit.
    pub fn line(&self) -> Option<String> {
        let sentences = self.sentences();
        let start = self.turning_point(&sentences).map_or(0, |(_, index)| index);
        (!sentences.is_empty()).then(|| sentences[start..].join(" "))
    }

    /// At most this many words: all of it, or else how it begins and how it ends.
    pub fn gist(&self, limit: usize) -> Option<String> {
        let (sentences, length) = (self.sentences(), |text: &str| text.split_whitespace().count());
        let key = self.turning_point(&sentences).map_or(sentences.len().checked_sub(1)?, |(_, index)| index);
        let whole = sentences.join(" ");
        if length(&whole) <= limit && !self.text.contains(GAP) {
            return Some(whole);
        }
        let end = first_words(&sentences[key], if key == 0 { limit } else { limit - limit / 3 });
        let room = limit.saturating_sub(length(&end));
        if key == 0 || room < 3 {
            return Some(end);
        }
        let start = first_words(&sentences[0], room);
        Some(if key > 1 {
            format!("{}… {end}", start.trim_end_matches(['.', '…']))
        } else {
            format!("{start} {end}")
        })
    }
}

fn split_sentences(line: &str) -> Vec<String> {
    let mut sentences = vec![String::new()];
    for word in line.split_whitespace() {
        let Some(open) = sentences.last_mut() else { break };
        open.extend((!open.is_empty()).then_some(' '));
        open.push_str(word);
        if word.ends_with(['.', '?', '!']) && !["e.g.", "i.e.", "vs.", "etc."].iter().any(|it| word.ends_with(it)) {
            sentences.push(String::new());
        }
    }
    sentences.retain(|sentence| !sentence.is_empty());
    sentences
}

#[cfg(test)]
mod tests {
    use super::*;

    fn closing(text: &str) -> Closing {
        let mut closing = Closing::default();
        text.split_inclusive(' ').for_each(|word| closing.push(word));
        closing
    }

    #[test]
    fn a_question_and_an_admission_are_told_from_a_report() {
        let long = format!("I looked around.\n```\n{}```\nShould I use **UTC**?", "let x = a ? b : c;\n".repeat(200));
        for text in [
            "Which delimiter should I use?",
            "There are two ways. Which do you want?\n\n1. Commas\n2. Tabs",
            "Shall I drop the column? Let me know.",
            "I need to know:\n- Is the API public?",
            &long,
        ] {
            assert_eq!(closing(text).ending(), Some(Ending::Question), "{text}");
        }
        for text in [
            "I could not get this working and gave up",
            "I tried three drivers.\n\nI wasn’t able to make the tests pass. Sorry.",
            "I couldn't fix it. Should I try something else?",
        ] {
            assert_eq!(closing(text).ending(), Some(Ending::GaveUp), "{text}");
        }
        for text in [
            "Why did it fail? The cache was stale.",
            "Done. Is there anything else you need?",
            "At first I couldn't get it working, but the flag helped.",
            "The client now gives up after three tries. I could not run the linter.",
            "Use this:\n```\nvalue?\n```",
            "",
        ] {
            assert_eq!(closing(text).ending(), None, "{text}");
        }
    }

    #[test]
    fn a_long_message_keeps_its_start_and_its_end() {
        let closing = closing(&format!("The parser is fixed. {}It needs a release.", "Détail. ".repeat(5000)));
        assert!(closing.text.len() <= 3 * KEPT);
        assert_eq!(closing.gist(12).unwrap(), "The parser is fixed… It needs a release.");
    }
}
