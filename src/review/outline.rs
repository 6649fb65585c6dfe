//! A file's functions and tests: from its syntax tree, or by lines where there is none.

use std::ops::Range;

use tree_sitter::Node;

use super::pattern::Pattern;
use super::text::{Text, Tokens, UNKNOWN_LINE};
use crate::grammar::Grammar;

/// Finding a node's parent or sibling takes a walk from the root.
pub const DEEPEST: usize = 500;

static TEST_CALL: Pattern =
    Pattern::new(r"^(?:(?:Deno|t|tap)\.)?[xf]?(it|test|specify|describe|suite|context)(?:$|[.(`])");
static TEST_ATTRIBUTE: Pattern = Pattern::new(r"\#\[\s*(\w+::)*(test|rstest|test_case|quickcheck|\w+_test)\b");
static GO_TEST: Pattern = Pattern::new(r"^(Test|Fuzz|Example|Benchmark)([^a-z]|$)");
static TEST_HEADER: Pattern = Pattern::new(
    r#"^(?:async\s+)?def\s+(test\w*) | ^func\s+(?:\([^)]*\)\s*)?(Test\w*) | \b(?:void|fun|func|function|Task|sub)\s+(test\w*|should\w+)\s*[({]
    | ^(test\w+)\s*\(\)\s*\{ | ^(?:[xf]?it|x?test|specify|scenario|@test)(?:\.\w+)*[\s(]+["'`](.+?)["'`] | ^TEST(?:_F|_P|_CASE)?\((.+)\)"#,
);
static ANY_HEADER: Pattern =
    Pattern::new(r"^(?:pub\s+|public\s+|async\s+)*(?:def|fn|func|fun|function|void|class)\s+(\w+)");
static TEST_ANNOTATION: Pattern = Pattern::new(r"^(@Test\b|\[(Test|Fact|Theory)|\#\[(\w+::)*test\b)");

#[derive(Clone, Debug)]
pub struct Function {
    /// Empty for code of a test file that is in no function, or whose header a patch does not show.
    pub name: String,
    /// The classes, modules or suites around it. Functions without a name are told apart by this.
    pub scope: String,
    /// In bytes, with its decorators and attributes.
    pub span: Range<usize>,
    pub body: usize,
    /// The line of its name.
    pub line: usize,
    /// A test runner would find it.
    pub is_test: bool,
}

#[derive(Default)]
pub struct Outline {
    pub text: Text,
    /// By their starts, so that an inner one follows the one around it.
    pub functions: Vec<Function>,
    /// The bytes that only tests use, in a source file that holds its own.
    pub test_spans: Vec<Range<usize>>,
    /// The lines on which the grammar stumbles.
    pub errors: Vec<Range<usize>>,
}

impl Outline {
    pub fn by_lines(source: String, comment_mark: &str) -> Self {
        let tokens = Tokens::by_lines(&source, comment_mark);
        let text = Text::new(source, &tokens);
        let (mut functions, mut gaps) = (vec![unnamed(0, 0..0)], 0);
        for line in 0..text.length() {
            let (bare, start) = (text.bare_line(line), text.start(line));
            if bare == UNKNOWN_LINE && text.line(line + 1) != UNKNOWN_LINE {
                gaps += 1;
                functions.push(Function { line, ..unnamed(gaps, start..start) });
            } else if let Some(name) = TEST_HEADER.capture(bare).or_else(|| ANY_HEADER.capture(bare)) {
                let marks = (0..line).rev().take_while(|&above| text.bare_line(above).starts_with(['@', '#', '[']));
                let marks = marks.last().unwrap_or(line)..line;
                let is_test =
                    TEST_HEADER.is_match(bare) || marks.clone().any(|it| TEST_ANNOTATION.is_match(text.bare_line(it)));
                let (name, span, body) = (name.to_owned(), text.start(marks.start)..start, text.start(line + 1));
                functions.push(Function { name, scope: String::new(), span, body, line, is_test });
            }
        }
        let mut end = text.source.len();
        for function in functions.iter_mut().rev() {
            function.span.end = std::mem::replace(&mut end, function.span.start).max(function.span.start);
            function.body = function.body.min(function.span.end);
        }
        let tests = text.code.find("#[cfg(test)]").or(text.code.find("#[test]"));
        Self {
            test_spans: tests.map(|start| start..text.source.len()).into_iter().collect(),
            text,
            functions,
            errors: Vec::new(),
        }
    }

    /// Nothing if parsing takes too long, or the tree is deeper than [`DEEPEST`].
    pub fn parse(source: &str, grammar: Grammar) -> Option<Self> {
        let source =
            if source.is_empty() || source.ends_with('\n') { source.to_owned() } else { format!("{source}\n") };
        let tree = grammar.parse(&source)?;
        let functions = vec![unnamed(0, 0..source.len())];
        let outline = Self { functions, ..Self::default() };
        let mut reader = Reader { source: &source, grammar, tokens: Tokens::default(), scopes: Vec::new(), outline };
        // Without recursion, since a file decides how deep this goes.
        let (mut cursor, mut depth) = (tree.walk(), 0);
        'nodes: loop {
            if depth > DEEPEST {
                return None;
            } else if reader.visit(cursor.node()) && cursor.goto_first_child() {
                depth += 1;
            } else {
                while !cursor.goto_next_sibling() {
                    if !cursor.goto_parent() {
                        break 'nodes;
                    }
                    depth -= 1;
                }
            }
        }
        let Reader { tokens, outline, .. } = reader;
        Some(Self { text: Text::new(source, &tokens), ..outline })
    }

    /// The index of the innermost function around this byte.
    pub fn function_at(&self, offset: usize) -> usize {
        let begun = self.functions.partition_point(|function| function.span.start <= offset);
        self.functions[..begun].iter().rposition(|function| offset < function.span.end).unwrap_or(0)
    }

    pub fn is_in_tests(&self, offset: usize) -> bool {
        self.test_spans.iter().any(|span| span.contains(&offset))
    }
}

fn unnamed(number: usize, span: Range<usize>) -> Function {
    Function { name: String::new(), scope: number.to_string(), body: span.start, span, line: 0, is_test: false }
}

struct Scope {
    name: String,
    end: usize,
    /// A runner looks for tests in it.
    is_searched: bool,
}

struct Reader<'a> {
    source: &'a str,
    grammar: Grammar,
    tokens: Tokens,
    scopes: Vec<Scope>,
    outline: Outline,
}

impl<'a> Reader<'a> {
    fn text(&self, node: Option<Node<'_>>) -> &'a str {
        node.and_then(|node| self.source.get(node.byte_range())).unwrap_or_default()
    }

    /// Says whether to look inside.
    fn visit(&mut self, node: Node<'_>) -> bool {
        if node.is_error() || node.is_missing() {
            self.outline.errors.push(node.start_position().row..node.end_position().row + 1);
        }
        if !node.is_named() {
            return false;
        }
        match node.kind() {
            "comment" | "line_comment" | "block_comment" => self.tokens.comments.push(node.byte_range()),
            "string"
            | "template_string"
            | "regex"
            | "string_literal"
            | "raw_string_literal"
            | "char_literal"
            | "interpreted_string_literal"
            | "rune_literal" => self.tokens.strings.push(node.byte_range()),
            kind => {
                self.note(kind, node);
                return true;
            }
        }
        false
    }

    fn note(&mut self, kind: &str, node: Node<'_>) {
        let name = |reader: &Self| reader.text(node.child_by_field_name("name"));
        match (kind, self.grammar) {
            ("class_definition", _) => {
                let is_searched = name(self).starts_with("Test") || node.child_by_field_name("superclasses").is_some();
                self.enter(node, name(self), is_searched);
            }
            ("function_definition", _) => {
                let whole = node.parent().filter(|parent| parent.kind() == "decorated_definition").unwrap_or(node);
                self.add(node, whole.start_byte(), name(self), name(self).starts_with("test"));
                self.enter(node, name(self), false);
            }
            ("function_declaration" | "method_declaration", Grammar::Go) => {
                self.add(node, node.start_byte(), name(self), GO_TEST.is_match(name(self)))
            }
            ("function_declaration" | "method_definition", _) => self.add(node, node.start_byte(), name(self), false),
            ("function_item" | "mod_item", _) => self.note_rust_item(kind, node),
            ("macro_invocation", _) => {
                let first = node.named_child(1).and_then(|arguments| arguments.named_child(0));
                if self.text(node.named_child(0)).ends_with("test") && first.is_some_and(|it| it.kind() == "identifier")
                {
                    self.add(node, node.start_byte(), self.text(first), true);
                }
            }
            ("call_expression", Grammar::JavaScript | Grammar::TypeScript | Grammar::Tsx) => self.note_call(node),
            _ => {}
        }
    }

    fn note_rust_item(&mut self, kind: &str, node: Node<'_>) {
        let above = std::iter::successors(node.prev_sibling(), Node::prev_sibling);
        let attributes: Vec<_> =
            above.take_while(|it| matches!(it.kind(), "attribute_item" | "line_comment")).collect();
        let attributes: Vec<_> = attributes.into_iter().filter(|it| it.kind() == "attribute_item").collect();
        let start = attributes.last().unwrap_or(&node).start_byte();
        let is_test = attributes.iter().any(|attribute| TEST_ATTRIBUTE.is_match(self.text(Some(*attribute))));
        let name = self.text(node.child_by_field_name("name"));
        let is_for_tests = attributes
            .iter()
            .any(|it| ["cfg(test", "cfg(all(test"].iter().any(|mark| self.text(Some(*it)).contains(mark)));
        let is_module = kind == "mod_item";
        if (is_test || is_for_tests || (is_module && name == "tests")) && !self.outline.is_in_tests(start) {
            self.outline.test_spans.push(start..node.end_byte());
        }
        if is_module { self.enter(node, name, true) } else { self.add(node, start, name, is_test) }
    }

    /// `it("adds", () => …)`, and the suites around it.
    fn note_call(&mut self, node: Node<'_>) {
        let callee = node.child_by_field_name("function");
        let Some(word) = TEST_CALL.capture(self.text(callee)) else { return };
        let Some(arguments) = node.child_by_field_name("arguments").filter(|it| it.kind() == "arguments") else {
            return;
        };
        let title = arguments.named_child(0).filter(|title| !matches!(title.kind(), "array" | "object"));
        let body = arguments.named_children(&mut arguments.walk()).find(|it| it.kind().contains("function"));
        let title = self.text(title).trim_matches(['"', '\'', '`']);
        match body.filter(|body| body.start_byte() > arguments.start_byte() + 1) {
            Some(_) if matches!(word, "describe" | "suite" | "context") => self.enter(node, title, true),
            Some(body) => {
                self.add(node, node.start_byte(), title, true);
                let start = body.child_by_field_name("body").unwrap_or(body).start_byte();
                self.outline.functions.last_mut().into_iter().for_each(|test| test.body = start);
            }
            None => {}
        }
    }

    fn leave_scopes(&mut self, node: Node<'_>) {
        self.scopes.retain(|scope| scope.end > node.start_byte());
    }

    fn enter(&mut self, node: Node<'_>, name: &str, is_searched: bool) {
        self.leave_scopes(node);
        self.scopes.push(Scope { name: name.to_owned(), end: node.end_byte(), is_searched });
    }

    fn add(&mut self, node: Node<'_>, start: usize, name: &str, is_test: bool) {
        self.leave_scopes(node);
        self.outline.functions.push(Function {
            name: name.to_owned(),
            scope: self.scopes.iter().take(8).map(|scope| scope.name.as_str()).collect::<Vec<_>>().join(" > "),
            span: start..node.end_byte(),
            body: node.child_by_field_name("body").unwrap_or(node).start_byte(),
            line: node.start_position().row,
            is_test: is_test && self.scopes.iter().all(|scope| scope.is_searched),
        });
    }
}
