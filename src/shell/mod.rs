//! Takes a shell command apart, once, for both its summary and its verdict. Pure; nothing is run.
//!
//! `walk` finds every simple command, `wrappers` finds the program that each really starts, and `tools` says what
//! that program does with its arguments.

mod arguments;
mod bounds;
mod endless;
mod meaning;
mod outside;
mod targets;
#[cfg(test)]
pub mod tests;
mod tools;
mod walk;
mod words;
mod wrappers;

pub use meaning::{Access, Deed, Meaning, Risk, Role, Touch};
pub use outside::OUTSIDE_PROGRAM;
pub use targets::Build;
pub use tools::END;
pub use words::{Form, Word};
pub use wrappers::{Spelling, program_name};

/// The parser recurses, and its callers' stacks are small. Only the pages in use are ever mapped.
const PARSER_STACK: usize = 64 << 20;
const LONGEST_FLAT: usize = 100;

#[derive(Debug, Default)]
pub struct Script {
    /// In the order in which they start, so a substitution comes before the command that holds it.
    pub parts: Vec<Part>,
    /// False if some of the text could not be taken apart; `parts` then holds only the rest.
    pub is_whole: bool,
}

/// One simple command, or the redirects of a group of them.
#[derive(Debug, Default)]
pub struct Part {
    /// The command with and without its runners and global flags, the plainest last.
    pub spellings: Vec<Spelling>,
    /// The command from each of its wrappers on, such as `sudo` or `timeout`, and without the program's folder.
    /// Wide enough to deny by, too wide to allow by.
    pub wrapped: Vec<Spelling>,
    /// The words that start it, as written, without wrappers that only pass them on, such as `timeout`.
    pub started: Vec<Word>,
    /// Where it runs if every `cd` succeeds, then where it may run otherwise. The starting folder is empty.
    pub folders: Vec<Word>,
    /// The part whose output it reads.
    pub piped_from: Option<usize>,
    /// It follows `||`.
    pub is_fallback: bool,
    /// Its output becomes another command's argument.
    pub is_substituted: bool,
    pub in_background: bool,
    /// The text of its here-document.
    pub document: Option<String>,
    pub redirects: Vec<Touch>,
    pub meaning: Meaning,
}

impl Part {
    /// Its targets, if it starts a tool that takes several and names at least one.
    pub fn build(&self) -> Option<Build> {
        let plainest = self.spellings.last()?;
        // `bin/bundle exec rake` shows its tool only once the folder is gone.
        let by_file = || Build::read(self.wrapped.last().filter(|_| plainest[0].contains('/'))?);
        Build::read(plainest).or_else(by_file).filter(|build| !build.targets.is_empty())
    }

    /// Whether it is known to need the user's keys, sockets or tools, which a sandbox keeps from it.
    pub fn acts_outside(&self) -> bool {
        let publishes = |build: Build| build.targets.iter().any(|target| build.risk(target) == Risk::Publish);
        self.spellings.last().is_some_and(|words| outside::acts_outside(words, &self.meaning))
            || self.build().is_some_and(publishes)
    }
}

impl Script {
    pub fn is_understood(&self) -> bool {
        self.is_whole && !self.parts.iter().any(|part| part.meaning.is_unknown())
    }
}

pub fn parse(command: &str) -> Script {
    // Most commands are too short and too flat to need a deep stack, and a thread costs more than reading one.
    if command.len() <= LONGEST_FLAT && !command.contains(['$', '`', '(', '{', '[']) {
        return std::panic::catch_unwind(|| walk::walk(command)).unwrap_or_default();
    }
    // Its own thread also turns a panic inside the parser into a command that is not understood.
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || walk::walk(command));
        parser.ok().and_then(|parser| parser.join().ok()).unwrap_or_default()
    })
}

/// Every command that `text` could hold if any of its words started one. For text that cannot be parsed.
pub fn guess_commands(text: &str) -> impl Iterator<Item = Spelling> {
    const LONGEST_GUESS: usize = 24;
    text.split(|character| ";|&()`\n".contains(character)).flat_map(|piece| {
        let words: Vec<Word> = piece
            .split(|character: char| character.is_whitespace() || ",[]=<>".contains(character))
            .map(|word| Word::literal(word.replace(['"', '\'', '\\'], "")))
            .filter(|word| !word.text.is_empty())
            .collect();
        (0..words.len()).flat_map(move |start| wrappers::spell(&words[start..words.len().min(start + LONGEST_GUESS)]))
    })
}
