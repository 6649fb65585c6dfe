//! Markdown. Other people's text is fenced or escaped, so that it never becomes markup.

use super::report::{Report, decider, is_decision};
use crate::run::StepKind;
use crate::text::{one_line, printable, visible};

pub fn write(report: &Report, masked: Option<usize>) -> String {
    let run = &report.run;
    let mut blocks = vec![format!("# {}", escaped(run.name()))];
    let facts = std::iter::once(("State", run.state().to_string())).chain(report.facts());
    blocks.push(facts.map(|(name, value)| format!("- **{name}:** {}", escaped(&value))).collect::<Vec<_>>().join("\n"));
    blocks.extend(["## Task".to_owned(), fenced("text", &printable(&run.assignment.task))]);
    blocks.extend(table("Verdicts", ["Checked", "State", "Reason"], report.verdicts.iter().cloned()));
    blocks.extend(table("Review", ["Kind", "Where", "What"], report.review_rows().into_iter()));
    let decisions = report.steps.iter().map(|(entry, _)| &entry.step).filter(|step| is_decision(step));
    let decisions = decisions.map(|step| [step.number.to_string(), step.summary.clone(), decider(step)]);
    blocks.extend(table("Decisions", ["Step", "What", "Who"], decisions));

    blocks.push("## Timeline".to_owned());
    for (entry, patch) in &report.steps {
        let step = &entry.step;
        let title = if step.kind == StepKind::Message { one_line(&step.summary, 80) } else { step.summary.clone() };
        // Subagents work side by side, so the steps stay in the order of time and each names its own.
        let subagent = report.parent_of(step).map(|parent| format!("by the subagent of step {parent}"));
        let level = if subagent.is_some() { "####" } else { "###" };
        blocks.push(format!("{level} {}. {} {}", step.number, escaped(&step.mark().to_string()), escaped(&title)));
        let remarks: Vec<_> = subagent.into_iter().chain(report.remarks(step)).collect();
        blocks.push(escaped(&crate::text::capitalized(&remarks.join(" · "))));
        blocks.extend(step.intent.iter().map(|intent| format!("The agent's reason: “{}”", escaped(intent))));
        blocks.extend(step.command.iter().map(|command| fenced("sh", &visible(command))));
        if !title.ends_with(entry.text.trim()) {
            let text = fenced("text", &printable(&entry.text));
            blocks.push(if step.is_thinking {
                format!("<details><summary>Thinking</summary>\n\n{text}\n\n</details>")
            } else {
                text
            });
        }
        blocks.push(fenced("diff", &visible(patch)));
    }
    if !report.patch.is_empty() {
        blocks.extend(["## Changes".to_owned(), fenced("diff", &visible(&report.patch))]);
    }
    blocks.extend(["---".to_owned(), escaped(&report.notes(masked).join(" "))]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

/// Nothing without rows.
fn table(title: &str, header: [&str; 3], rows: impl Iterator<Item = [String; 3]>) -> Option<String> {
    let rows: String = rows.map(|row| format!("\n| {} |", row.map(|cell| escaped(&cell)).join(" | "))).collect();
    (!rows.is_empty()).then(|| format!("## {title}\n\n| {} |\n| --- | --- | --- |{rows}", header.join(" | ")))
}

fn escaped(text: &str) -> String {
    let mut result = String::new();
    for character in visible(text).replace(['\n', '\t'], " ").chars() {
        match character {
            '<' => result.push_str("&lt;"),
            '>' => result.push_str("&gt;"),
            '&' => result.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' => result.extend(['\\', character]),
            _ => result.push(character),
        }
    }
    result
}

/// The fence is longer than any row of backticks in the text.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    if text.trim().is_empty() {
        String::new()
    } else {
        format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
    }
}
