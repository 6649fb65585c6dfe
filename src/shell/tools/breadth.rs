//! How many of a command's words its rule needs, so that the rule allows no other kind of command.

use crate::shell::{Form, Word};

/// As the last word of a rule, this says that nothing may follow.
pub const END: &str = "$";
const MOST_SUBCOMMANDS: usize = 4;
const LONGEST_EXACT: usize = 120;

fn is_subcommand(word: &Word) -> bool {
    word.text.starts_with(|first: char| first.is_ascii_lowercase())
        && word.text.chars().all(|character| character.is_ascii_alphanumeric() || "-_:".contains(character))
}

fn count_subcommands(words: &[Word]) -> usize {
    words.iter().take(MOST_SUBCOMMANDS).take_while(|word| is_subcommand(word)).count()
}

/// The first `lead` words, and the subcommands that follow them.
pub fn with_subcommands(words: &[Word], lead: usize) -> String {
    Word::line(&words[..lead + count_subcommands(&words[lead..])])
}

/// For leading words that alone would cover any subcommand. If this command has none, the rule is for it alone.
pub fn narrowly(words: &[Word], lead: usize) -> Option<String> {
    if count_subcommands(&words[lead..]) > 0 {
        return Some(with_subcommands(words, lead));
    }
    let is_known = words.iter().all(|word| word.form == Form::Literal);
    Some(format!("{} {END}", Word::line(words))).filter(|rule| is_known && rule.len() <= LONGEST_EXACT)
}
