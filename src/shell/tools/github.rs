//! Calls of `gh api` that only read, although they have fields. The rest of `gh` is in the table.

use crate::shell::arguments::Arguments;
use crate::shell::{Access, Meaning, Risk, Role, Word};

const FIELDS: &str = "-f -F --field --raw-field";

/// Whether the command was one of these.
pub fn interpret(words: &[Word], meaning: &mut Meaning) -> bool {
    let Some((_, words)) = words.split_first().filter(|(subcommand, _)| subcommand.text == "api") else { return false };
    let arguments = Arguments::parse(words, "-X= --method= -f= -F= --field= --raw-field= --input= -H= -q= --jq=");
    let fields = arguments.values(FIELDS);
    let queries: Vec<_> = fields.iter().filter_map(|field| field.text.strip_prefix("query=")).collect();
    let is_query = |text: &str| {
        let text = text.trim_start();
        (text.starts_with("query") || text.starts_with('{')) && !text.contains("mutation")
    };
    let sends_file = arguments.has("--input") || fields.iter().any(|field| field.text.contains("=@"));
    let is_graphql = arguments.operands.first().is_some_and(|endpoint| endpoint.text == "graphql");
    let phrase = match (&queries[..], arguments.value("-X --method")) {
        _ if sends_file || arguments.operands.len() != 1 => return false,
        ([query], None | Some("POST")) if is_graphql && is_query(query) => "query GitHub's {} API",
        (_, Some("GET")) if !is_graphql => "fetch {} from GitHub",
        _ => return false,
    };
    meaning.say(
        Role::Effect,
        phrase,
        &if is_graphql { vec![Word::literal("GraphQL")] } else { arguments.operands.clone() },
    );
    meaning.touch(Access::Mention, words.iter().filter(|word| word.text.contains('$')));
    meaning.risks.push(Risk::Network);
    meaning.rule = Some("gh api".to_owned());
    true
}
