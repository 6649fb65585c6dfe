//! One page that needs nothing else: no script, no font and no image. Its own policy forbids them too.

use std::collections::HashMap;

use super::super::patch::{self, POSITION_UNKNOWN, PatchedFile};
use super::highlight::{Highlighter, escaped};
use super::report::{Report, decider, is_decision};
use crate::run::{EffectKind, FeedEntry, Speaker, Step, StepKind, StepStatus};
use crate::text::{count, cut_middle, one_line, printable, visible};

const STYLE: &str = include_str!("page.css");
/// Lines of diff that are highlighted, and that are shown of one file. A browser chokes on far more.
const HIGHLIGHTED_LINES: usize = 20_000;
const LINES_PER_FILE: usize = 3000;
const LONGEST_OUTPUT: usize = 20_000;
/// A longer message is folded.
const OPEN_MESSAGE: usize = 700;

pub fn write(report: &Report, masked: Option<usize>) -> String {
    let run = &report.run;
    let (name, state) = (escaped(run.name()), run.state());
    let mut budget = HIGHLIGHTED_LINES;
    let changes = diff(&report.patch, &mut budget);
    let timeline = timeline(report, &mut budget);
    let fact =
        |(name, value): (&str, String)| format!("<div><dt>{name}</dt><dd>{}</dd></div>", escaped(&visible(&value)));
    let facts: String = report.facts().into_iter().map(fact).collect();
    let sections = [
        ("Task", format!("<div class=\"card prose\">{}</div>", escaped(&printable(&run.assignment.task)))),
        ("Verdicts", verdicts(report)),
        ("Review", review(report)),
        ("Decisions", decisions(report)),
        ("Timeline", if timeline.is_empty() { timeline } else { format!("<div class=card>\n{timeline}</div>") }),
        ("Changes", changes),
    ];
    let (mut links, mut body) = (String::new(), String::new());
    for (title, content) in sections.iter().filter(|(_, content)| !content.is_empty()) {
        links += &format!("<a href=\"#{title}\">{title}</a>");
        body += &format!("<section id={title}><h2>{title}</h2>\n{content}</section>\n");
    }
    let notes = escaped(&report.notes(masked).join(" "));
    format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{name} · Foredeck</title>\n<style>\n{STYLE}</style>\n\
         <header><h1>{name} <span class=\"state {state}\">{state}</span></h1><nav>{links}</nav></header>\n\
         <main>\n<dl>{facts}</dl>\n{body}</main>\n<footer>{notes}</footer>\n</html>\n"
    )
}

/// Empty without rows.
fn table(header: [&str; 3], rows: String) -> String {
    let header = header.map(|title| format!("<th>{title}")).concat();
    if rows.is_empty() {
        rows
    } else {
        format!("<div class=\"card scroll\"><table class=list><tr>{header}\n{rows}</table></div>")
    }
}

fn verdicts(report: &Report) -> String {
    let row = |row: &[String; 3]| {
        let [check, state, reason] = row.each_ref().map(|cell| escaped(&visible(cell)));
        format!("<tr><td><code>{check}</code><td><span class=\"state {state}\">{state}</span><td>{reason}\n")
    };
    table(["Checked", "State", "Reason"], report.verdicts.iter().map(row).collect())
}

fn review(report: &Report) -> String {
    let row = |row: [String; 3]| {
        let [kind, place, words] = row.map(|cell| escaped(&visible(&cell)));
        let tone = if kind == "high" { "rejected" } else { "pending" };
        format!("<tr><td><span class=\"state {tone}\">{kind}</span><td><code>{place}</code><td>{words}\n")
    };
    table(["Kind", "Where", "What"], report.review_rows().into_iter().map(row).collect())
}

fn decisions(report: &Report) -> String {
    let row = |step: &Step| {
        let [what, who] = [&step.summary, &decider(step)].map(|text| escaped(&visible(text)));
        format!(
            "<tr class={}><td class=number><a href=\"#step-{1}\">{1}</a><td>{what}<td class=who>{who}\n",
            tone(step),
            step.number
        )
    };
    let steps = report.steps.iter().map(|(entry, _)| &entry.step);
    table(["Step", "What", "Who"], steps.filter(|step| is_decision(step)).map(row).collect())
}

/// A subagent's steps are folded under the step that started it.
fn timeline(report: &Report, budget: &mut usize) -> String {
    let mut branches = HashMap::<_, Vec<_>>::new();
    for item in &report.steps {
        branches.entry(report.parent_of(&item.0.step)).or_default().push(item);
    }
    // A file decides how deep this goes, so it does not recurse.
    let (mut page, mut open) = (String::new(), vec![branches.remove(&None).unwrap_or_default().into_iter()]);
    while let Some(branch) = open.last_mut() {
        let Some((entry, patch)) = branch.next() else {
            open.pop();
            page += if open.is_empty() { "" } else { "</details>\n" };
            continue;
        };
        page += &step(report, entry, patch, budget);
        if let Some(steps) = branches.remove(&Some(entry.step.number)) {
            let failed = steps.iter().filter(|(entry, _)| tone(&entry.step) == "bad").count();
            let failed = if failed > 0 { format!(", {failed} failed or denied") } else { String::new() };
            page +=
                &format!("<details class=branch><summary>Subagent: {}{failed}</summary>\n", count(steps.len(), "step"));
            open.push(steps.into_iter());
        }
    }
    page
}

fn tone(step: &Step) -> &'static str {
    match (step.status, step.kind) {
        (StepStatus::Failed | StepStatus::Denied, _) => "bad",
        _ if step.speaker == Some(Speaker::User) => "user",
        _ if step.is_thinking => "talk",
        (_, StepKind::Message) => "talk",
        (StepStatus::Running, _) | (_, StepKind::Question | StepKind::Decision | StepKind::Rollback) => "notable",
        _ => "good",
    }
}

fn step(report: &Report, FeedEntry { step, text }: &FeedEntry, patch: &str, budget: &mut usize) -> String {
    let text = printable(text);
    let (mut title, mut details) = (visible(&step.summary), String::new());
    details
        .extend(step.command.iter().map(|command| format!("<pre class=command>{}</pre>", escaped(&visible(command)))));
    match step.kind {
        _ if text.trim().is_empty() => {}
        StepKind::Message if step.speaker == Some(Speaker::Agent) && text.len() <= OPEN_MESSAGE => {
            title = text.trim().to_owned()
        }
        StepKind::Message if title.ends_with(&one_line(&text, OPEN_MESSAGE)) => {}
        _ if step.is_thinking && title.ends_with(text.trim()) => {}
        kind if step.is_thinking || matches!(kind, StepKind::Message | StepKind::Question) => {
            details += &format!("<div class=prose>{}</div>", escaped(text.trim()))
        }
        _ => details += &format!("<pre>{}</pre>", escaped(cut_middle(&text, LONGEST_OUTPUT).trim_matches('\n'))),
    }
    if !patch.is_empty() && !details.is_empty() {
        details = format!("<details class=raw><summary>Raw</summary>{details}</details>");
    }
    details.insert_str(0, &diff(patch, budget));
    let remarks = escaped(&visible(&report.remarks(step).join(" · ")));
    let (number, mark, mut title) = (step.number, step.mark(), escaped(&title));
    title.extend(
        step.intent.iter().map(|intent| format!(" <q title=\"The agent's reason\">{}</q>", escaped(&visible(intent)))),
    );
    let row = format!(
        "<span class=number>{number}</span><b>{mark}</b><span class=what>{title}</span><small>{remarks}</small>"
    );
    let undone = if report.run.is_taken_back(step) { " undone" } else { "" };
    let attributes = format!("id=step-{number} class=\"step {}{undone}\"", tone(step));
    let open =
        if step.change.is_some_and(|change| change.size.added + change.size.removed <= 30) { " open" } else { "" };
    match details.is_empty() {
        true => format!("<div {attributes}><div class=row>{row}</div></div>\n"),
        false => format!(
            "<details {attributes}{open}><summary class=row>{row}</summary><div class=body>{details}</div></details>\n"
        ),
    }
}

fn diff(patch: &str, budget: &mut usize) -> String {
    let file = |file: PatchedFile<'_>| {
        let kind = match file.kind {
            _ if file.is_binary => "binary",
            EffectKind::Created => "new",
            EffectKind::Deleted => "deleted",
            EffectKind::Changed => "",
        };
        let (path, size, rows) = (escaped(&visible(&file.path)), file.size(), hunks(&file, budget));
        format!(
            "<div class=\"card file\"><h3><span>{path}</span> <small>{kind}</small> <ins>+{}</ins> <del>−{}</del></h3><table>\n{rows}</table></div>\n",
            size.added, size.removed
        )
    };
    patch::parse(patch).into_iter().map(file).collect()
}

fn hunks(file: &PatchedFile<'_>, budget: &mut usize) -> String {
    let note = |text: &str| format!("<tr class=hunk><td colspan=3><td>{}\n", escaped(&visible(text)));
    let (mut rows, mut room) = (String::new(), LINES_PER_FILE);
    for hunk in &file.hunks {
        let is_placed = !hunk.header.ends_with(POSITION_UNKNOWN);
        rows += &note(if is_placed { hunk.header } else { "The log does not give these lines' numbers." });
        let highlighter = || if *budget > 0 { Highlighter::new(&file.path) } else { Highlighter::plain() };
        let mut sides = [(highlighter(), hunk.old_start, '+'), (highlighter(), hunk.new_start, '-')];
        *budget = budget.saturating_sub(hunk.lines.len().min(room));
        for (sign, text) in &hunk.lines {
            let Some(left) = room.checked_sub(1) else {
                return rows + &note("The rest of this file's diff is left out.");
            };
            room = left;
            let (text, mut code) = (visible(text), String::new());
            let [old, new] = sides.each_mut().map(|(highlighter, number, other_sign)| {
                if sign == other_sign {
                    return String::new();
                }
                (code, *number) = (highlighter.line(&text), *number + 1);
                if is_placed { (*number - 1).to_string() } else { String::new() }
            });
            let class = [('+', " class=added"), ('-', " class=removed")]
                .iter()
                .find(|(known, _)| known == sign)
                .map_or("", |it| it.1);
            rows += &format!("<tr{class}><td>{old}<td>{new}<td>{sign}<td>{code}</tr>\n");
        }
    }
    rows
}
