//! Finding the syntax errors of a text.

use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tree_sitter::Node;

use super::Place;
use super::child::Running;
use crate::grammar::Grammar;
use crate::text::one_line;

const PYTHON_PATIENCE: Duration = Duration::from_secs(20);
/// Compiling finds more than parsing does, such as a repeated argument. Nothing is run.
const COMPILE_PYTHON: &str = "import sys
try:
    compile(sys.stdin.buffer.read().decode(), 'file', 'exec', dont_inherit=True)
    print('0')
except SyntaxError as error:
    print(error.lineno or 1, type(error).__name__ + ':', error.msg)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Code(Grammar),
    Json,
    Toml,
}

#[derive(Debug)]
pub struct Flaw {
    /// Counted from 0.
    pub line: usize,
    pub message: String,
}

impl Syntax {
    pub fn of(path: &Path) -> Option<Self> {
        let (whole, name) = (path.to_string_lossy(), path.file_name()?.to_string_lossy());
        let allows_comments = ["tsconfig", "jsconfig", ".eslintrc"].iter().any(|start| name.starts_with(start))
            || ["/.vscode/", "/.zed/", "devcontainer"].iter().any(|part| whole.contains(part));
        Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" if !allows_comments => Self::Json,
            "toml" => Self::Toml,
            extension => Self::Code(Grammar::of_extension(extension)?),
        })
    }

    /// As `[linters]` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Code(grammar) => grammar.name(),
            Self::Json => "json",
            Self::Toml => "toml",
        }
    }

    /// The verdict of the language's own parser, which stops at the first error. Nothing if we have no such parser.
    pub async fn first_flaw(self, text: &str, place: &Place) -> Option<Option<Flaw>> {
        match self {
            Self::Code(Grammar::Python) => {
                tokio::time::timeout(PYTHON_PATIENCE, compile_python(text, place)).await.ok()?
            }
            Self::Json => Some(serde_json::from_str::<serde::de::IgnoredAny>(text).err().map(|error| {
                let message = error.to_string();
                let message = message.rsplit_once(" at line").map_or(message.as_str(), |(message, _)| message);
                Flaw { line: error.line().saturating_sub(1), message: format!("invalid JSON: {message}") }
            })),
            Self::Toml => Some(text.parse::<toml::Table>().err().map(|error| {
                let offset = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
                Flaw {
                    line: text[..offset].matches('\n').count(),
                    message: format!("invalid TOML: {}", error.message().trim()),
                }
            })),
            _ => None,
        }
    }

    /// All that a tree-sitter grammar stumbles on. It misses some errors, and rejects some valid code.
    pub fn suspected_flaws(self, text: &str) -> Vec<Flaw> {
        let (Self::Code(grammar), text) = (self, format!("{text}\n")) else { return Vec::new() };
        let Some(tree) = grammar.parse(&text) else { return Vec::new() };
        let (mut flaws, mut nodes) = (Vec::new(), vec![tree.root_node()]);
        while let Some(node) = nodes.pop() {
            let broken: Vec<_> = node.children(&mut node.walk()).filter(Node::has_error).collect();
            if node.is_error() || (node.has_error() && broken.is_empty()) {
                let message = match text.get(node.byte_range()).and_then(|part| part.lines().next()) {
                    _ if node.is_missing() => format!("missing `{}`", node.kind()),
                    start => format!("cannot parse `{}`", one_line(start.unwrap_or_default(), 60)),
                };
                flaws.push(Flaw { line: node.start_position().row, message });
            }
            nodes.extend(broken.into_iter().rev());
        }
        flaws
    }
}

async fn compile_python(text: &str, place: &Place) -> Option<Option<Flaw>> {
    let mut command = place.command(&place.find_program("python3")?);
    let Running { group: _group, child: _child, mut input, mut output, .. } =
        Running::start(command.args(["-IS", "-X", "utf8", "-W", "ignore", "-c", COMPILE_PYTHON])).ok()?;
    input.write_all(text.as_bytes()).await.ok()?;
    drop(input);
    let mut answer = String::new();
    output.read_to_string(&mut answer).await.ok()?;
    if answer == "0\n" {
        return Some(None);
    }
    let (line, message) = answer.trim().split_once(' ')?;
    Some(Some(Flaw { line: line.parse::<usize>().ok()?.saturating_sub(1), message: message.to_owned() }))
}
