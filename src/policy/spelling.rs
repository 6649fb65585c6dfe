//! Rules as other tools spell them, and those that can never match.

use std::borrow::Cow;

use super::Address;
use crate::problem::Problem;

/// What Claude Code, Cursor, Copilot and Gemini CLI call their shell.
const SHELLS: &[&str] = &["bash", "shell", "shelltool", "run_shell_command"];

/// `Tool(argument)`.
fn call(rule: &str) -> Option<(String, &str)> {
    let (tool, argument) = rule.strip_suffix(')')?.split_once('(')?;
    tool.chars().all(|it| it.is_ascii_alphabetic() || it == '_').then(|| (tool.to_lowercase(), argument.trim()))
}

/// The rule in our own spelling. A command's last word keeps a `*` that was joined to it.
pub fn own(rule: &str) -> Cow<'_, str> {
    let folder = |path: &str| path.trim_end_matches('*').replacen("//", "/", 1);
    let command = match call(rule.trim()) {
        Some((tool, command)) if SHELLS.contains(&tool.as_str()) => command,
        Some((tool, host)) if tool == "webfetch" => {
            return format!("web:{}", host.trim_start_matches("domain:")).into();
        }
        Some((tool, path)) if tool == "read" => return format!("read:{}", folder(path)).into(),
        Some((tool, path)) if tool == "edit" || tool == "write" => return format!("write:{}", folder(path)).into(),
        _ if rule.starts_with("mcp__") => return format!("tool:{rule}").into(),
        _ => rule.trim(),
    };
    match command.strip_suffix(":*").filter(|_| kind(command).is_none()) {
        Some(words) => format!("{words}*").into(),
        None => command.into(),
    }
}

/// What a rule that is not for a command is about, and the name that it gives.
pub fn kind(rule: &str) -> Option<(&str, &str)> {
    let (kind, name) = rule.split_once(':')?;
    ["web", "tool", "read", "write"].contains(&kind.trim()).then(|| (kind.trim(), name.trim()))
}

/// Why this rule can never match, if so.
pub fn flaw(written: &str, is_deny: bool) -> Option<Problem> {
    const WORDS: &str = "A rule gives a command's leading words, such as `git push`.";
    let rule = own(written);
    let words: Vec<_> = rule.strip_suffix('*').unwrap_or(&rule).split_whitespace().collect();
    let has = |characters: &str| words.iter().any(|word| word.contains(|it| characters.contains(it)));
    let (why, remedy) = match kind(&rule) {
        Some(("web", pattern)) if Address::is_pattern(pattern) => return None,
        Some(("web", _)) => ("it names no host", "Write `web:docs.rs` or `web:*.example.com`."),
        Some(("tool", name)) if !name.is_empty() && !name.contains([' ', '*']) => return None,
        Some(("tool", _)) => ("it is not one tool's whole name", "Write `tool:mcp__SERVER__TOOL`."),
        Some(_) if is_deny => ("paths cannot be denied", "To keep a run from changing files, use `--protect`."),
        Some((_, path)) if (path.starts_with('/') || path.starts_with("~/")) && !path.contains('*') => return None,
        Some(_) => ("it is not a folder's full path", "Begin it with `/` or `~/`, and leave out wildcards."),
        None if words.is_empty() || ["Bash", "Edit", "Write", "Read", "WebFetch"].contains(&&*rule) => {
            ("it names no command", WORDS)
        }
        None if call(&rule).is_some() || words[0].contains(':') => (
            "it is of no known kind",
            "Give a command's leading words, or begin with `web:`, `tool:`, `read:` or `write:`.",
        ),
        None if words.iter().any(|word| ["&&", "||", "|"].contains(word) || word.ends_with([';', ','])) => {
            ("it holds several commands", "Give each command a rule of its own.")
        }
        None if has("“”‘’–—") => ("it has typographic quotes or dashes", "Type it again as in a terminal."),
        // Between quotes, these may be what the command is really given.
        None if (has("*") && !has("'\"")) || rule.starts_with('^') || rule.ends_with(".*") => {
            ("a rule is no pattern, and `*` may only end it", WORDS)
        }
        None => return None,
    };
    Some(Problem::new(
        format!("the rule `{}` can never match, because {why}", crate::text::one_line(written, 60)),
        remedy,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_understood_or_its_flaw_is_named() {
        let known = [
            ("Bash(git push:*)", "git push*"),
            ("Shell(git push *)", "git push *"),
            ("run_shell_command(git push)", "git push"),
            ("WebFetch(domain:docs.rs)", "web:docs.rs"),
            ("Read(//opt/data/**)", "read:/opt/data/"),
            ("mcp__linear__get_issue", "tool:mcp__linear__get_issue"),
            ("web:*", "web:*"),
            ("npm run test:unit", "npm run test:unit"),
            ("find . -name '*.py' -print", "find . -name '*.py' -print"),
        ];
        for (written, meant) in known {
            assert_eq!((&*own(written), flaw(written, false)), (meant, None));
        }
        let dead =
            ["", "*", "Bash", "Bash(*)", "git * main", "^git push", "git push.*", "git push, rm", "a && b", "url:a.rs"];
        for rule in dead.into_iter().chain(["Read(./.env)", "Glob(a)", "git push –force", "web:", "mcp__linear__*"]) {
            assert!(flaw(rule, false).is_some(), "{rule}");
        }
        assert!(flaw("read:/etc", true).is_some());
    }
}
