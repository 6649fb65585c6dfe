//! Database clients, whose statements are too long to show and may hide a change at their end.

use super::call::Call;
use crate::shell::arguments::Arguments;
use crate::shell::{Access, Meaning, Risk, Role};
use crate::text::name_some;

const CHANGES: &[&str] =
    &["DROP", "DELETE", "TRUNCATE", "UPDATE", "INSERT", "REPLACE", "ALTER", "CREATE", "GRANT", "COPY", "VACUUM"];
const QUERIES: &[&str] = &["SELECT", "WITH", "SHOW", "EXPLAIN", "DESCRIBE", ".SCHEMA", ".TABLES", "\\D", "\\L"];

pub fn client(call: &Call<'_>, meaning: &mut Meaning) {
    let is_file = matches!(call.words[0].text.as_str(), "sqlite3" | "duckdb");
    let options =
        if is_file { "-cmd= -c= -init< -separator=" } else { "-c= -e= --command= --execute= -f< -h= -U= -u= -d= -P=" };
    let mut arguments = Arguments::parse(&call.words[1..], options);
    let file = if is_file { arguments.shift() } else { None };
    let given = arguments.operands.iter().filter(|_| is_file).chain(arguments.values("-c -e -cmd --command --execute"));
    let text = given.map(|word| word.text.as_str()).chain(call.document).collect::<Vec<_>>().join("\n").to_uppercase();
    // Every other piece is a string.
    let code = text.split('\'').step_by(2).collect::<Vec<_>>().join(" ");
    let words: Vec<_> = code.split(|character: char| character.is_whitespace() || character == ';').collect();
    let changes: Vec<_> =
        CHANGES.iter().filter(|change| words.iter().any(|word| word.trim_start_matches('(') == **change)).collect();
    let only_queries = !call.is_piped && QUERIES.iter().any(|query| code.trim_start().starts_with(query));
    let phrase = match (changes.is_empty(), only_queries) {
        (true, true) => "query the database {}",
        _ => "run SQL on the database {}",
    };
    let deed = meaning.say(Role::Effect, phrase, file.as_slice());
    if file.is_none() {
        deed.object = deed.object.replace(crate::shell::Deed::NAMES, &format!("with {}", call.words[0].text));
    }
    if !changes.is_empty() {
        deed.object = deed.object.replacen("SQL", &name_some(&changes, 3), 1);
    }
    meaning.heed(&arguments);
    meaning.touch(Access::Mention, &file);
    meaning.risks.push(Risk::InlineCode);
    meaning.rule = None;
}
