//! A request that the agent's own interface cannot show in full, drawn over the top of its screen.
//!
//! At first it is one row and any warning, and keys still go to the interface. They decide here only once the user has
//! opened it.

use unicode_width::UnicodeWidthChar;

use crate::problem::Problem;
use crate::process::TerminalSize;
use crate::run::{Decision, Request, RequestDetail, RequestId};
use crate::text::visible;

pub struct Card {
    request: Box<Request>,
    /// What the user has typed, once it is open.
    typed: Option<Vec<u8>>,
    refusal: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Stays,
    Closed,
    Decided(RequestId, Decision),
}

/// Rows of exactly this width.
fn wrap(text: &str, columns: u16) -> Vec<String> {
    let (mut rows, columns) = (Vec::new(), usize::from(columns.max(2)));
    for line in visible(text).replace('\t', " ").lines() {
        let (mut row, mut room) = (String::new(), columns);
        for (character, width) in line.chars().map(|it| (it, it.width().unwrap_or(0))) {
            if width > room {
                rows.push(std::mem::take(&mut row) + &" ".repeat(std::mem::replace(&mut room, columns)));
            }
            row.push(character);
            room -= width;
        }
        rows.push(row + &" ".repeat(room));
    }
    rows
}

impl Card {
    pub fn new(request: Box<Request>) -> Self {
        Self { request, typed: None, refusal: String::new() }
    }

    pub fn is_open(&self) -> bool {
        self.typed.is_some()
    }

    pub fn open(&mut self) {
        self.typed = Some(Vec::new());
    }

    pub fn refuse(&mut self, problem: &Problem) {
        self.refusal = problem.to_string();
    }

    /// What must be read before a decision, and how to give one.
    fn words(&self) -> (String, &'static str) {
        let (details, keys) = match &self.request.detail {
            RequestDetail::Approval(approval) => {
                let shown = [&approval.command, &approval.folder, &approval.arguments, &approval.plan];
                let shown = shown
                    .into_iter()
                    .flatten()
                    .cloned()
                    .chain(crate::cli::json::proposed_diff(approval))
                    .chain([approval.why()])
                    .chain(approval.warning.clone());
                (shown.collect(), "y approve   n deny")
            }
            RequestDetail::Question(question) => {
                let options = question.options.iter().map(|option| format!("- {}", option.label));
                (options.collect(), "Type your answer, then Enter")
            }
            RequestDetail::Alert { remedy } => (vec![remedy.clone()], "y carry on   n leave paused"),
        };
        let lead = self.request.question().map_or(&self.request.summary, |question| &question.question);
        (format!("Foredeck: {lead}\n{}", details.join("\n")), keys)
    }

    fn fits(&self, size: TerminalSize) -> bool {
        wrap(&self.words().0, size.columns).len() + 3 <= usize::from(size.rows)
    }

    pub fn rows(&self, size: TerminalSize) -> Vec<String> {
        let ((words, keys), id) = (self.words(), self.request.id);
        let Some(typed) = &self.typed else {
            let lead = wrap(&format!("Foredeck needs you (Ctrl-]): {}", self.request.summary), size.columns);
            let warning = wrap(self.request.warning().unwrap_or_default(), size.columns);
            return lead.into_iter().take(1).chain(warning.into_iter().take(usize::from(size.rows / 4))).collect();
        };
        let text = match self.fits(size) {
            true => format!("{words}\n{}\n{keys}   Esc back   {}", self.refusal, String::from_utf8_lossy(typed)),
            false => format!("{id} is too long to show here. Decide it in the dashboard's inbox.   Esc back"),
        };
        wrap(&text, size.columns).into_iter().take(size.rows.into()).collect()
    }

    /// A paste comes as many keys at once, and decides nothing.
    pub fn press(&mut self, keys: &[u8], size: TerminalSize) -> Outcome {
        let (id, is_question, fits) = (self.request.id, self.request.question().is_some(), self.fits(size));
        let Some(typed) = &mut self.typed else { return Outcome::Closed };
        match keys {
            [0x1b | 0x03] => self.typed = None,
            _ if !fits => {}
            [b'y'] if !is_question => return Outcome::Decided(id, Decision::Approve),
            [b'n'] if !is_question => return Outcome::Decided(id, Decision::Deny { reason: None }),
            [b'\r'] if is_question => {
                return Outcome::Decided(id, Decision::Answer { text: String::from_utf8_lossy(typed).into_owned() });
            }
            [0x7f | 0x08] => typed.truncate(typed.iter().rposition(|byte| byte & 0xc0 != 0x80).unwrap_or(0)),
            _ if is_question => {
                let text = keys
                    .strip_prefix(b"\x1b[200~")
                    .map_or(keys, |pasted| pasted.strip_suffix(b"\x1b[201~").unwrap_or(pasted));
                typed.extend(text.iter().filter(|byte| !byte.is_ascii_control() && !text.starts_with(&[0x1b])));
            }
            _ => {}
        }
        if self.is_open() { Outcome::Stays } else { Outcome::Closed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::Approval;

    const SIZE: TerminalSize = TerminalSize { columns: 40, rows: 12 };

    fn opened(command: &str) -> Card {
        let detail = RequestDetail::Approval(Approval { command: Some(command.to_owned()), ..Approval::default() });
        let summary = "Wants to push".to_owned();
        let mut card =
            Card::new(Box::new(Request { id: RequestId(7), step: 1, at: 0, summary, on_host: None, detail }));
        card.open();
        card
    }

    #[test]
    fn a_warning_shows_before_the_card_is_opened() {
        let mut card = opened("git push");
        card.press(b"\x1b", SIZE);
        assert_eq!(card.rows(SIZE).len(), 1);
        let RequestDetail::Approval(approval) = &mut card.request.detail else { panic!() };
        approval.warning = Some("It publishes notes.txt.".to_owned());
        assert_eq!(card.rows(SIZE)[1].trim_end(), "It publishes notes.txt.");
    }

    #[test]
    fn only_a_single_key_decides_and_only_what_is_shown_whole() {
        let mut card = opened("git push \x1b[2J");
        assert!(card.rows(SIZE).iter().all(|row| !row.contains('\x1b') && row.chars().count() == 40));
        assert_eq!(card.press(b"yes please", SIZE), Outcome::Stays);
        assert_eq!(card.press(b"y", SIZE), Outcome::Decided(RequestId(7), Decision::Approve));
        assert_eq!(opened(&"echo; ".repeat(200)).press(b"y", SIZE), Outcome::Stays);
    }
}
