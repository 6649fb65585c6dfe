//! What was meant to be taken out or finished: debug output and stubs.

use crate::review::file::{ChangedFile, Departures, quote};
use crate::review::outline::{Function, Outline};
use crate::review::pattern::Pattern;
use crate::review::roles::{self, Role};
use crate::review::text::Text;
use crate::run::{Finding, FindingKind, Severity};

static DEBUGGER: Pattern = Pattern::new(
    r"\b(breakpoint\(\)|i?pdb\.set_trace|dbg!\s*\(|spew\.\w*Dump|var_dump\(|binding\.(pry|irb)|console\.(trace|dir)\() | (^|[;{]\s*)(debugger\s*;?$|byebug$|set\ -x$|ic\()",
);
static PRINT: Pattern = Pattern::new(
    r"(^|[;{:]\s*|\)\s+)((pprint\.)?p?print(ln|_r)?\s*\(|console\.(log|debug|info|table)\(|e?print(ln)?!\s*\(|fmt\.Print(ln|f)?\(|fmt\.Fprint\w*\(os\.Std
    |System\.(out|err)\.print|Console\.Write|sys\.std(err|out)\.write\(|process\.std(err|out)\.write\(|(puts|pp)\s)",
);
static ANY_OUTPUT: Pattern =
    Pattern::new(r"^(echo|printf|f?printf\(|log\.Print|console\.(error|warn)\(|std::c(out|err))");
static DEBUGGING: Pattern = Pattern::new(
    r#"\b(DEBUG|DBG|XXX|HERE)\b | (?i:["'`\[]\s*(debug|dbg|here|got\ here|checkpoint)\b) | >>> | \{[\w.]+=\} | :\#?\?\} | %[+\#]v"#,
);
static PRINTS_BY_DESIGN: Pattern = Pattern::new(
    r"(^|/)(examples?|scripts?|bin|cmd|cli|tools|bench\w*|docs?|demos?)/ | (^|/)(main|__main__|cli|build|manage|setup)\.\w+$",
);
static UNFINISHED: Pattern = Pattern::new(
    r#"\b(todo|unimplemented)!\s*\( | \braise\s+NotImplemented | \bNotImplementedException | \bTODO\(\)
    | \b(throw|panic!?|raise|errors\.New|Errorf|bail!)\b.*["'`].*(?i:not\ (yet\ )?implemented|unimplemented|\btodo\b|\bstub\b|implement\ me)"#,
);
static NOTE: Pattern = Pattern::new(
    r"\b(TODO|FIXME|XXX|HACK)\b | (?i:\b(in\ a\ real\ (implementation|app|system)|rest\ of\ the\ (code|implementation)|placeholder\ (implementation|value|for\ now)|hard-?coded\ for\ now))",
);
static ADMISSION: Pattern =
    Pattern::new(r"(?i) implement | \bstub | placeholder | hard-?cod | for\ now | in\ a\ real | rest\ of | \bfake");
static ABSTRACT: Pattern =
    Pattern::new(r"abstract | overload | Protocol | \bABC | \b(Base|Abstract|Interface)\w* | (?i:subclass|overrid)");
static TRIVIAL: Pattern = Pattern::new(
    r#"^\{?\s*("[~\s]*"\s*)?(pass|\.\.\.|(return\b\s*)?((None|null|undefined|nil|[tT]rue|[fF]alse|-?\d+(\.\d+)?|"~*"|\[\]|\{\}|Ok\(\(\)\)|Vec::new\(\)|String::new\(\)|vec!\[\]|Default::default\(\))[,\s]*)*;?)\s*\}?$"#,
);

pub fn find(file: &ChangedFile, departures: &Departures<'_>) -> Vec<Finding> {
    if file.role != Role::Source && !(file.role == Role::Test && roles::is_code(&file.path)) {
        return Vec::new();
    }
    let mut findings = debug_output(file, departures);
    let stubs = marked_stubs(file, departures);
    let is_marked = |function: &Function| {
        stubs.iter().any(|it| {
            function.span.contains(&file.new.text.start(it.line).saturating_sub(1)) && it.severity < Severity::Low
        })
    };
    findings.extend(
        file.new
            .functions
            .iter()
            .filter(|function| !is_marked(function))
            .filter_map(|function| emptied(file, function)),
    );
    findings.extend(stubs);
    findings
}

fn debug_output(file: &ChangedFile, departures: &Departures<'_>) -> Vec<Finding> {
    let is_debugging = |text: &Text, line| {
        let code = text.code_line(line);
        DEBUGGER.is_match(code)
            || ((PRINT.is_match(code) || ANY_OUTPUT.is_match(code)) && DEBUGGING.is_match(text.bare_line(line)))
    };
    let prints = |text: &Text, line| PRINT.is_match(text.code_line(line)) || is_debugging(text, line);
    let (old, new) = (&file.old.text, &file.new.text);
    let has_printed = std::cell::LazyCell::new(|| (0..old.length()).filter(|&line| prints(old, line)).count() > 1);
    let is_program = || {
        PRINTS_BY_DESIGN.is_match(&file.path)
            || new.source.starts_with("#!")
            || (file.is_new && new.code.contains("main"))
    };
    let finding = |line| {
        let severity = match is_debugging(new, line) {
            true if DEBUGGER.is_match(new.code_line(line)) || !is_program() => Severity::Medium,
            true => Severity::Low,
            false
                if is_program()
                    || file.new.functions[file.new.function_at(new.start(line))].name.starts_with("Example") =>
            {
                return None;
            }
            false if *has_printed || file.is_test_line(line) => Severity::Low,
            false => Severity::Medium,
        };
        Some(file.finding_at(
            FindingKind::DebugOutput,
            severity,
            line,
            format!("{} looks like debug output.", quote(new.bare_line(line))),
        ))
    };
    departures.new_matches(file, prints).into_iter().filter_map(finding).collect()
}

fn marked_stubs(file: &ChangedFile, departures: &Departures<'_>) -> Vec<Finding> {
    let is_unfinished =
        |text: &Text, line| UNFINISHED.is_match(text.bare_line(line)) && !text.code_line(line).starts_with(['"', '~']);
    let has_note =
        |text: &Text, line| text.line(line).len() != text.bare_line(line).len() && NOTE.is_match(&text.comment(line));
    let text = &file.new.text;
    let finding = |line| {
        let (severity, summary) = if is_unfinished(text, line) {
            let around = text.headers(line).flat_map(|header| [header.saturating_sub(1), header]).chain([line]);
            if file.is_test_line(line) || around.into_iter().any(|line| ABSTRACT.is_match(text.line(line))) {
                return None;
            }
            // Under a condition it more likely refuses one case.
            let is_one_case = text.headers(line).next().is_some_and(|header| {
                ["if", "el", "case", "default", "} else"].iter().any(|it| text.code_line(header).starts_with(it))
            });
            (
                if is_one_case { Severity::Low } else { Severity::Medium },
                format!("{} stands in for real code.", quote(text.bare_line(line))),
            )
        } else {
            let note = text.comment(line);
            let severity =
                if ADMISSION.is_match(&note) && !file.is_test_line(line) { Severity::Medium } else { Severity::Low };
            (severity, format!("A comment says that this is unfinished: {}.", quote(&note)))
        };
        Some(file.finding_at(FindingKind::Stub, severity, line, summary))
    };
    let lines = departures.new_matches(file, |text, line| is_unfinished(text, line) || has_note(text, line));
    lines.into_iter().filter_map(finding).collect()
}

/// A function that did something, and now gives a constant; or a new one with no body.
fn emptied(file: &ChangedFile, function: &Function) -> Option<Finding> {
    let text = &file.new.text;
    let body =
        |outline: &Outline, function: &Function| outline.text.code[function.body..function.span.end].trim().to_owned();
    let lines = text.line_at(function.span.start)..text.line_at(function.span.end) + 1;
    let is_touched = file.edits.iter().any(|edit| edit.new.start <= lines.end && lines.start <= edit.new.end);
    if !file.is_parsed
        || !is_touched
        || function.name.is_empty()
        || file.is_test_line(function.line)
        || !TRIVIAL.is_match(&body(&file.new, function))
    {
        return None;
    }
    // An overload's signature has no body, and stands beside the function that has.
    let is_namesake = |other: &&Function| (&other.name, &other.scope) == (&function.name, &function.scope);
    if file.new.functions.iter().filter(is_namesake).any(|other| !TRIVIAL.is_match(&body(&file.new, other))) {
        return None;
    }
    let old = Outline::parse(&file.old.text.source, file.grammar?)?;
    let namesakes: Vec<_> = old.functions.iter().filter(is_namesake).collect();
    let is_declaration = file.path.ends_with(".pyi")
        || ABSTRACT.is_match(&text.source[function.span.start..function.body])
        || !function.scope.is_empty();
    let (severity, predicate) = match namesakes.as_slice() {
        [] if matches!(body(&file.new, function).as_str(), "pass" | "...") && !is_declaration => {
            (Severity::Medium, "has no body yet")
        }
        [] => return None,
        _ if namesakes.iter().any(|function| TRIVIAL.is_match(&body(&old, function))) => return None,
        _ => (Severity::High, "has lost its body, and now does nothing or gives a constant"),
    };
    Some(file.finding(
        FindingKind::Stub,
        severity,
        function.line,
        &function.name,
        format!("{}() {predicate}.", function.name),
    ))
}
