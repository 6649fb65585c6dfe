//! Takes a shell command apart, once, for both its summary and its verdict. Pure; nothing is run.
//!
//! `walk` finds every simple command, `wrappers` finds the program that each really starts, and `tools` says what
//! that program does with its arguments.

mod arguments;
mod bounds;
mod endless;
mod meaning;
mod outside;
mod script;
mod targets;
#[cfg(test)]
pub mod tests;
mod tools;
mod walk;
mod words;
mod wrappers;

pub use meaning::{Access, Deed, Meaning, Risk, Role, Touch};
pub use outside::OUTSIDE_PROGRAM;
pub use script::{Part, Publication, Script};
pub use targets::Build;
pub use tools::END;
pub use words::{Form, Word};
pub use wrappers::{Spelling, program_name};

/// The parser recurses, and its callers' stacks are small. Only the pages in use are ever mapped.
const PARSER_STACK: usize = 64 << 20;
const LONGEST_FLAT: usize = 100;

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
