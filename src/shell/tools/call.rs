//! One start of a program, and the commands that it runs in turn.

use crate::shell::Word;

pub struct Call<'a> {
    /// The program and its arguments.
    pub words: &'a [Word],
    pub document: Option<&'a str>,
    pub is_piped: bool,
    pub is_module: bool,
}

/// What a command makes the shell do next.
pub enum Nested {
    Script(String),
    Command(Vec<Word>),
    Move(Word),
    Assign(String, Option<Word>),
}
