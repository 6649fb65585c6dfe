//! Calls the parser only on input that it is sure to finish: it backtracks, so its time is exponential in the nesting.

use brush_parser::{ParserOptions, Token, ast, parse_tokens, uncached_tokenize_str};

const MOST_EXPANSIONS: usize = 1000;
const MOST_TOKENS: usize = 5000;
const DEEPEST: usize = 7;

pub fn program(text: &str) -> Option<ast::Program> {
    // The tokenizer recurses into each of these.
    if ["$(", "${", "$["].iter().map(|opening| text.matches(opening).count()).sum::<usize>() > MOST_EXPANSIONS {
        return None;
    }
    let options = ParserOptions::default();
    // If the text ends before the body of a here-document with an empty delimiter, the tokenizer fills all memory.
    // Each newline takes it one step on, towards that body.
    let tokens = uncached_tokenize_str(&format!("{text}\n\n\n\n"), &options.tokenizer_options()).ok()?;
    if tokens.len() > MOST_TOKENS
        || !is_shallow(&tokens)
        || tokens.windows(2).any(is_huge_descriptor)
        || has_deep_index(&tokens)
    {
        return None;
    }
    parse_tokens(&tokens, &options).ok()
}

/// Any word that starts as `name[` is tried as an assignment to an array, with a grammar that backtracks too.
fn has_deep_index(tokens: &[Token]) -> bool {
    tokens.iter().enumerate().any(|(index, token)| {
        let is_document = index >= 2 && matches!(tokens[index - 2].to_str(), "<<" | "<<-");
        let rest = token.to_str().trim_start_matches(|next: char| next.is_ascii_alphanumeric() || next == '_');
        let is_indexed = rest.starts_with('[') && rest.len() < token.to_str().len();
        is_indexed && !is_document && rest.matches(['[', '(', '{']).count() > 3
    })
}

/// The parser panics on `99999999999>file`.
fn is_huge_descriptor(pair: &[Token]) -> bool {
    let number = pair[0].to_str();
    number.bytes().all(|byte| byte.is_ascii_digit())
        && number.parse::<i32>().is_err()
        && pair[0].location().end.index == pair[1].location().start.index
        && pair[1].to_str().starts_with(['<', '>'])
}

/// Errs towards too deep: any keyword opens a level, but only one that follows an operator closes it.
fn is_shallow(tokens: &[Token]) -> bool {
    let mut closers = Vec::new();
    let mut follows_operator = true;
    for token in tokens {
        match token.to_str() {
            "(" => closers.push(")"),
            "{" => closers.push("}"),
            "[[" => closers.push("]]"),
            "if" => closers.push("fi"),
            "case" => closers.push("esac"),
            "for" | "while" | "until" => closers.push("done"),
            "coproc" => return false,
            text if closers.last() == Some(&text) && (follows_operator || matches!(text, ")" | "]]")) => {
                closers.pop();
            }
            _ => {}
        }
        if closers.len() > DEEPEST {
            return false;
        }
        follows_operator = matches!(token, Token::Operator(..));
    }
    true
}
