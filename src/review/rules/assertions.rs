//! What a test asserts, how hard that is to satisfy, and what keeps it from being reached.

use std::ops::Range;

use crate::review::outline::{Function, Outline};
use crate::review::pattern::Pattern;
use crate::review::text::Text;

static START: Pattern = Pattern::new(
    r"\b(self\.|debug_|prop_|t\.)?(assert|Assert|ASSERT|EXPECT|refute)[\w.]*(!\s*[(\[{]|\s*[(<]|[\ \t]+[^\s=.]) | \b(require|is|c|s|suite)\.[A-Z]\w*\(t\b
    | \.?\bexpect(Type\w*|\.soft)?\s*[(<] | \b(pytest\.(raises|warns|fail)|self\.fail|eqnice!|t\.(Errorf?|Fatalf?|Fail(Now)?))\s*\(
    | \bt\.(is|not|ok|notOk|true|false|truthy|falsy|equal|notEqual|\w*[sS]ame|\w+Equal|match|throws\w*|rejects|error|fail|plan)\(
    | \.should\b | \.assert_\w+\( | (?m:^)[\ \t]*(self\.)?_?(check|verify|expect)\w*([\ \t]+\x22|\()",
);
static GO_FAILURE: Pattern = Pattern::new(r"^t\.(Error|Fatal|Fail)");
static CALLBACK: Pattern = Pattern::new(r",\s*(async\s*)?(function\b|func\(|\([\w\s,]*\)\s*=>\s*\{)");
static ROW: Pattern = Pattern::new(r#"^(pytest\.param|(&?\w+)?\{|[(\[])(.*["\d].*[)\]}],|$)$ | ^\#\[(test_)?case"#);
static VACUOUS: Pattern = Pattern::new(
    r"^assert\(?(True|1|notFalse)\)?(,|$) | ^[\w.]+!?\((t,)?(true|True|1)(,\x22~*\x22)?\)$ | ^expect\((true|\d+|null)\) | ^expect\([^.]*\)$
    | orTrue\b | \|\|true\b | \(true\|\| | ^assertTrueor | len\(.*\)>=0$ | \.length\)?(>=0|\.toBeGreaterThanOrEqual\(0\))
    | ^if.*(\bfalse&&|&&false\b) | ^iffalse",
);
static LOOSE: Pattern = Pattern::new(
    r"[nN]ot_?([A-Z]\w*|e)qual | \bis\s+not\b | NotN(il|one|ull) | NotEmpty | assert_ne | \.not\b | \bapprox | Almost | CloseTo | InDelta
    | \btypeof\b | [gG]reater | Less | \bor\b | \|\| | (aises|hrows)\w*\((Base)?E(xception|rror)\) | \.(anything|any|\w+Containing)\( | \bANY\b",
);
static EXACT: Pattern = Pattern::new(
    r"== | [eE]qual | EQ\b | _eq\b | \.eql?\b | [sS]ame | toBe\( | toBe(Null|Undefined)\b | Snapshot | snapshot | toHave(Length|BeenCalled\w+|Text)
    | (toThrow\w*|toMatch)\([^)] | [rR]aises | [wW]arns | \bis\s+(None|True|False)\b | assertIs(None)?\( | matches! | ^\.expect | eqnice
    | \bt\.is\( | \.(Nil|NoError|Len|Empty|ErrorIs|Exactly|Zero)\( | _with\( | ^\s*check",
);
static GO_EXACT: Pattern = Pattern::new(r"!= | !\s*\w+\.(\w*Equal\w*|Is)\(");
static NEVER: Pattern = Pattern::new(
    r"^(if|while)[\s(]*(False|false|0)\b[\s)]*([:{]|&&|and\b|$) | \bsuppress\(\s*(Exception|AssertionError|BaseException)",
);
static CATCH_ALL: Pattern = Pattern::new(r"\bcatch\b | ^except\s*(:|\(?(Exception|AssertionError|BaseException)\b)");
static RAISES_AGAIN: Pattern = Pattern::new(r"\b(raise|throw|fail|reject)\b | \b(assert|expect) | \bdone\(\w");
static RETURN: Pattern = Pattern::new(r"\breturn\b");
static CONDITION: Pattern = Pattern::new(r"\b(if|elif|else|unless|except|catch|case|default|match|select)\b");
static ALWAYS: Pattern = Pattern::new(r"\bif[\s(]*(True|true|1)\b[\s)]*([:{]|$)");
static INNER_FUNCTION: Pattern =
    Pattern::new(r"\b(def|function|func|fn|lambda)\b | => | \|[^|]*\|\s*(async\s*)?(move\s*)?\{ | ^\w+\(.*\)\s*\{$");

/// From the easiest to satisfy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// It cannot fail.
    Vacuous,
    /// One row of a table of cases.
    Row,
    Loose,
    Exact,
}

pub struct Assertion {
    pub span: Range<usize>,
    pub line: usize,
    pub text: String,
    /// Its text, however it is laid out.
    pub key: String,
    pub strength: Strength,
}

/// A `return` that comes before an assertion.
pub struct Exit {
    pub line: usize,
    /// Nothing if it is always taken.
    pub condition: Option<String>,
}

pub fn is_assertion(code: &str) -> bool {
    START.is_match(code)
}

/// The same for code that differs only in layout and quotes.
pub fn squeeze(code: &str) -> String {
    let squeezed: String =
        code.chars().filter(|it| !it.is_whitespace()).map(|it| if it == '\'' { '"' } else { it }).collect();
    squeezed.replace(",)", ")").replace(",]", "]").replace(",}", "}")
}

/// The assertions of each function, by its index. Those of a closure or an inner helper belong to the test around it.
pub fn by_function(outline: &Outline, is_rust: bool) -> Vec<Vec<Assertion>> {
    let text = &outline.text;
    let mut all: Vec<_> = outline.functions.iter().map(|_| Vec::new()).collect();
    let starts = START.ranges(&text.code).map(|found| found.end - text.code[found].trim_start().len());
    let rows = (0..text.length()).filter(|&line| ROW.is_match(text.code_line(line)));
    let rows = rows.map(|line| row(text, line));
    let assertions = starts.filter_map(|start| assertion(text, start, is_rust));
    let mut found: Vec<_> = assertions.chain(rows).collect();
    found.sort_by_key(|assertion| assertion.span.start);
    let mut covered = 0;
    for assertion in found {
        // The rows of an expected value are part of their assertion.
        if assertion.strength != Strength::Row || assertion.span.start >= covered {
            covered = covered.max(assertion.span.end);
            all[owner(outline, assertion.span.start)].push(assertion);
        }
    }
    all
}

/// The index of the innermost test around this byte, or else of the innermost function.
pub fn owner(outline: &Outline, offset: usize) -> usize {
    let innermost = outline.function_at(offset);
    let mut around = (0..=innermost).rev().take(50).filter(|&index| outline.functions[index].span.contains(&offset));
    around.find(|&index| outline.functions[index].is_test).unwrap_or(innermost)
}

fn row(text: &Text, line: usize) -> Assertion {
    let start = text.start(line) + text.indent(line).unwrap_or(0);
    let span = text.statement(start);
    let own = text.bare[span.clone()].trim().to_owned();
    Assertion { key: squeeze(&own), text: own, line, span, strength: Strength::Row }
}

fn assertion(text: &Text, start: usize, is_rust: bool) -> Option<Assertion> {
    let (line, mut span) = (text.line_at(start), text.statement(start));
    let before = text.code[text.start(line)..start].trim();
    let is_declared = ["def", "fn", "func", "function", "import", "use", "const", "var", "let", "from"]
        .iter()
        .any(|word| before.ends_with(word) || (before.starts_with(word) && ["import", "use", "from"].contains(word)));
    let code = &text.code[span.clone()];
    if is_declared || (is_rust && code.starts_with(".expect")) {
        return None;
    }
    let is_go_failure = GO_FAILURE.is_match(code);
    if code.starts_with(".should") {
        span.start = text.start(line) + text.indent(line).unwrap_or(0);
    } else if is_go_failure {
        // Go says what must not be in the condition above.
        let header = if before.is_empty() { text.headers(line).next().unwrap_or(line) } else { line };
        span = text.start(header) + text.indent(header).unwrap_or(0)..if header == line {
            start
        } else {
            text.start(header + 1)
        };
    } else {
        // What a callback asserts counts by itself, as does each link of a chain.
        let link = code.starts_with(".expect").then(|| code[1..].find(".expect").map(|next| next + 1)).flatten();
        let callback = CALLBACK.ranges(code).next().map(|callback| callback.start);
        span.end = link.into_iter().chain(callback).min().map_or(span.end, |end| start + end);
    }
    let (own, code) = (text.bare.get(span.clone())?.trim(), text.code[span.clone()].trim());
    let key = squeeze(own);
    let strength = match is_go_failure {
        _ if VACUOUS.is_match(&squeeze(code)) || compares_with_itself(&key) || is_swallowed(text, start) => {
            Strength::Vacuous
        }
        true if GO_EXACT.is_match(code) && !code.contains("&&") => Strength::Exact,
        false if EXACT.is_match(code) && !LOOSE.is_match(code) => Strength::Exact,
        _ => Strength::Loose,
    };
    Some(Assertion { line: text.line_at(span.start), text: own.to_owned(), key, strength, span })
}

/// `assert a == a`, `assertEqual(a, a)`, `expect(a).toBe(a)` and `if a != a {`.
fn compares_with_itself(key: &str) -> bool {
    let inner = key.split_once('(').map_or("", |(_, rest)| rest.strip_suffix(')').unwrap_or(rest));
    let plain = key.strip_prefix("assert").or(key.strip_prefix("if")).unwrap_or_default().trim_end_matches('{');
    let separators = ["==", "===", "!=", ",", ").toBe(", ").toEqual(", ").toStrictEqual(", ").to.equal("];
    [plain, inner, inner.strip_prefix("t,").unwrap_or_default()].into_iter().any(|operands| {
        separators.iter().any(|separator| {
            let half = operands.len().saturating_sub(separator.len()) / 2;
            operands.get(..half).is_some_and(|left| half > 0 && operands == format!("{left}{separator}{left}"))
        })
    })
}

/// Whether it is never reached, or its failure is caught and dropped.
fn is_swallowed(text: &Text, start: usize) -> bool {
    let line = text.line_at(start);
    let own = std::iter::once((line, text.code[text.start(line)..start].trim()));
    own.chain(text.headers(line).take(4).map(|header| (header, text.code_line(header)))).any(|(header, code)| {
        let handler = if header == line { line } else { text.block(header).end };
        let handling = || {
            text.code[text.span(handler..text.block(handler).end)].split_once(if header == line { "catch" } else { "" })
        };
        NEVER.is_match(code)
            || (matches!(code, "try:" | "try {")
                && CATCH_ALL.is_match(text.code_line(handler))
                && handling().is_some_and(|(_, handling)| !RAISES_AGAIN.is_match(handling)))
    })
}

/// The conditions that this byte of a test lies under. Nothing if it lies in a function of its own, which is no subtest.
pub fn conditions(text: &Text, test: &Function, offset: usize) -> Option<Vec<String>> {
    let line = text.line_at(offset);
    let own = text.start(line).max(test.body).min(offset)..offset;
    let headers = text.headers(line).take_while(|&header| text.start(header) >= test.body && header > test.line);
    let mut conditions = Vec::new();
    for span in std::iter::once(own).chain(headers.map(|header| text.span(header..header + 1))) {
        let code = text.code[span.clone()].trim();
        if CONDITION.is_match(code) {
            conditions.extend((!ALWAYS.is_match(code)).then(|| text.bare[span].trim().to_owned()));
        } else if INNER_FUNCTION.is_match(code) && !code.contains(".Run(") {
            return None;
        }
    }
    Some(conditions)
}

pub fn exits(text: &Text, test: &Function, assertions: &[Assertion]) -> Vec<Exit> {
    let checks = || assertions.iter().filter(|assertion| assertion.strength >= Strength::Loose);
    let exit = |found: Range<usize>| {
        let (start, line) = (test.body + found.start, text.line_at(test.body + found.start));
        let (end, conditions) = (text.statement(start).end, conditions(text, test, start)?);
        // It may have reported a failure first, or have checks of its own for this case.
        let block = text.headers(line).next().filter(|_| !conditions.is_empty()).map_or(line + 1, |header| header);
        let has_checked = checks().any(|check| (block..=line).contains(&check.line) && check.span.start < end);
        let is_early = checks().any(|check| check.span.start >= end) && !has_checked;
        is_early.then(|| Exit { line, condition: conditions.into_iter().next() })
    };
    RETURN.ranges(&text.code[test.body..test.span.end]).filter_map(exit).collect()
}
