//! Messages and command output as rows to draw. A text is laid out once, and kept while it is on the screen.

mod markdown;
mod output;
mod snippet;
#[cfg(test)]
mod tests;
mod wrap;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};
use std::rc::Rc;

use super::appearance::Theme;
use super::diff::Spans;
pub use snippet::Snippet;
pub use wrap::{Text, fit, width, wrap};

/// How much of a long text is laid out: its end.
pub const TEXT_SHOWN: usize = 64 << 10;
const SNIPPETS_KEPT: usize = 512;
const SENTENCES_KEPT: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Markdown,
    /// Markdown with its blocks of code left out.
    Words,
    Output,
}

pub fn tail(text: &str, bytes: usize) -> &str {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..];
    // From a line's start, since the cut may have gone through an escape sequence.
    end.split_once('\n').filter(|(_, rest)| end.len() < text.len() && !rest.is_empty()).map_or(end, |(_, rest)| rest)
}

struct LaidOut {
    rows: Rc<[Text]>,
    /// By the frame that is being drawn.
    is_used: bool,
}

#[derive(Default)]
pub struct Prose {
    hasher: RandomState,
    laid_out: RefCell<HashMap<u64, LaidOut>>,
    /// Oldest first. One that the worker has not answered yet has no lines.
    snippets: RefCell<VecDeque<(Snippet, Vec<Spans>)>>,
    sentences: RefCell<HashMap<u64, String>>,
    wanted: RefCell<Vec<Snippet>>,
}

impl Prose {
    pub fn rows(&self, text: &str, format: Format, columns: u16, theme: &Theme) -> Rc<[Text]> {
        let (text, columns) = (tail(text, TEXT_SHOWN), usize::from(columns));
        let lay_out = || match format {
            Format::Markdown => markdown::lay_out(text, columns, theme, Some(&|snippet| self.syntax(snippet))),
            Format::Words => markdown::lay_out(text, columns, theme, None),
            Format::Output => output::lay_out(text, columns, theme),
        };
        let mut laid_out = self.laid_out.borrow_mut();
        let key = self.hasher.hash_one((text, format, columns));
        let own = laid_out.entry(key).or_insert_with(|| LaidOut { rows: lay_out().into(), is_used: true });
        own.is_used = true;
        own.rows.clone()
    }

    /// A sentence that is costly to make, and the same whenever its key is.
    pub fn sentence(&self, key: impl Hash, make: impl FnOnce() -> String) -> String {
        let mut sentences = self.sentences.borrow_mut();
        if sentences.len() > SENTENCES_KEPT {
            sentences.clear();
        }
        sentences.entry(self.hasher.hash_one(key)).or_insert_with(make).clone()
    }

    /// While a block streams in it keeps the colours of its earlier form, so that it does not flicker.
    fn syntax(&self, snippet: &Snippet) -> Vec<Spans> {
        let mut snippets = self.snippets.borrow_mut();
        if let Some((_, lines)) = snippets.iter().find(|(known, _)| known.extends(snippet)) {
            return lines.clone();
        }
        let earlier = snippets.iter().position(|(known, _)| snippet.extends(known));
        let lines = earlier.and_then(|index| snippets.remove(index)).map(|(_, lines)| lines).unwrap_or_default();
        if snippets.len() == SNIPPETS_KEPT {
            snippets.pop_front();
        }
        snippets.push_back((snippet.clone(), lines.clone()));
        self.wanted.borrow_mut().push(snippet.clone());
        lines
    }

    pub fn highlighted(&mut self, snippet: &Snippet, lines: Vec<Spans>) {
        let known = self.snippets.get_mut().iter_mut().find(|(known, _)| known.extends(snippet));
        if let Some((_, known)) = known.filter(|(_, known)| *known != lines) {
            *known = lines;
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        self.laid_out.get_mut().clear();
    }

    /// Drops what has left the screen, and gives the code that wants highlighting.
    pub fn end_frame(&mut self) -> Vec<Snippet> {
        self.laid_out.get_mut().retain(|_, own| std::mem::take(&mut own.is_used));
        self.wanted.take()
    }
}
