//! Text on its way from GitHub to an agent, and from a run to GitHub.

use std::sync::LazyLock;

use regex::Regex;

use super::access::Access;
use crate::forge::Post;
use crate::problem::Result;
use crate::run::{ItemState, Review, Run, Section, Speaker};
use crate::secrets::mask_secrets;
use crate::supervisor::reviews;
use crate::text::{count, cut_middle, one_line, printable};

/// Begins the last line of all that Foredeck posts. It tells those posts from the token's own user's.
const MARK: &str = "<!-- foredeck:";
const REPORT_START: &str = "<!-- foredeck:report -->";
const REPORT_END: &str = "<!-- foredeck:end -->";
const LONGEST_QUOTE: usize = 30_000;
/// GitHub takes 65,536 characters in a post.
const LONGEST_SUMMARY: usize = 12_000;
const MOST_RESULTS: usize = 20;
const STEPS_SEARCHED: u64 = 200;

static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)```.*?```|`[^`\n]+`"));
/// The page does not show these, so whoever allowed the text has not read them.
static UNSEEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)(```.*?```|`[^`\n]+`)|<!--.*?-->|[\x{E0000}-\x{E007F}]"));
static QUOTED_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\s*>.*$"));
/// What would notify a person, close an issue, load an image or open a tag.
static ACTIVE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(```(?s:.*?)```|`[^`\n]+`)|([@#]\b|!\[|<)"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

pub fn mark(key: &str) -> String {
    format!("{MARK}{key} -->")
}

pub fn is_ours(post: &Post) -> bool {
    post.text().lines().any(|line| line.starts_with(MARK))
}

/// Whether the word stands by itself in what the author says, rather than in a quote or in code.
pub fn mentions(text: &str, trigger: &str) -> bool {
    let (seen, trigger) = (UNSEEN.replace_all(text, "$1"), trigger.to_lowercase());
    let own = QUOTED_LINE.replace_all(&CODE.replace_all(&seen, " "), "").to_lowercase();
    let joins = |character: char| character.is_alphanumeric() || "-_/@".contains(character);
    own.match_indices(&trigger)
        .any(|(start, _)| !own[..start].ends_with(joins) && !own[start + trigger.len()..].starts_with(joins))
}

/// Every line is marked, so that the text cannot pass for words of ours.
pub fn quoted(text: &str) -> String {
    let text = cut_middle(&printable(text), LONGEST_QUOTE);
    text.trim().lines().map(|line| format!("> {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

pub fn seen_text(post: &Post) -> String {
    printable(&UNSEEN.replace_all(post.text(), "$1"))
}

/// "alice commented on a.py, line 3:", then the words and the lines that they are about.
pub fn quoted_post(post: &Post, verb: &str) -> String {
    let line = post.line.or(post.original_line).map(|line| format!(", line {line}")).unwrap_or_default();
    let place = post.path.as_ref().map(|path| format!(" on {}{line}", one_line(path, 300))).unwrap_or_default();
    let words = Some(seen_text(post)).filter(|words| !words.trim().is_empty());
    let mut text = format!("{} {verb}{place}:\n{}", post.author(), quoted(words.as_deref().unwrap_or("(no text)")));
    // The hunk ends at the line in question.
    let hunk: Vec<_> = post.diff_hunk.lines().collect();
    if !hunk.is_empty() {
        text.push_str(&format!("\nThe lines there:\n{}", quoted(&hunk[hunk.len().saturating_sub(8)..].join("\n"))));
    }
    text
}

/// An agent's words, made safe to post in the user's name.
fn inert(text: &str) -> String {
    let disarm = |found: &regex::Captures<'_>| match &found[0] {
        code if found.get(1).is_some() => code.replace(MARK, "<!-- "),
        "<" => "&lt;".to_owned(),
        "![" => "[".to_owned(),
        sign => format!("{sign}&#8203;"),
    };
    ACTIVE.replace_all(text, disarm).into_owned()
}

fn code(text: &str) -> String {
    let text = one_line(text, 200);
    let fence = "`".repeat(text.split(|character| character != '`').map(str::len).max().unwrap_or(0) + 1);
    if fence.len() == 1 { format!("`{text}`") } else { format!("{fence} {text} {fence}") }
}

/// The agent's last words, and what Foredeck itself has verified.
pub(super) async fn report(access: &Access, run: &Run) -> Result<String> {
    let steps = run.last_step.saturating_sub(STEPS_SEARCHED)..=run.last_step;
    let feed = access.hub.journal.feed(run.id, steps).await?;
    let mut said = feed.entries.values().filter(|entry| entry.step.speaker == Some(Speaker::Agent));
    let last = said.rfind(|entry| !run.is_rolled_back(entry.step.number) && !entry.text.trim().is_empty());
    let summary = last.map(|entry| {
        let words = entry.text.replace(&format!("{}/", run.assignment.workspace.display()), "");
        format!("### Summary\n\nIn the agent's words:\n\n{}\n\n", quoted(&inert(&cut_middle(&words, LONGEST_SUMMARY))))
    });
    let review = reviews::of_run(&access.hub, run, None).await.ok();
    let heading = if run.progress().gained > Some(0) { "Verified" } else { "Checks" };
    Ok(format!("{}### {heading}\n\n{}{}", summary.unwrap_or_default(), results(run), findings(review.as_ref())))
}

/// Without a review, it says so. Errors are not quoted: they may name paths of this machine.
fn findings(review: Option<&Review>) -> String {
    let lines = match review {
        Some(review) if review.files.is_empty() => return String::new(),
        Some(review) => review.digest(MOST_RESULTS),
        None => vec!["Not checked: the run's changes could not be read.".to_owned()],
    };
    let safe = |line: &String| inert(&one_line(&printable(&mask_secrets(line.clone())), 600));
    let list: String = lines.iter().skip(1).map(|line| format!("\n- {}", safe(line))).collect();
    format!("\n\n### Review\n\n{}\n{list}", safe(&lines[0])).trim_end().to_owned()
}

fn results(run: &Run) -> String {
    if run.assignment.goal.is_empty() {
        return "Nothing was verified: the run had no checks or tests as its goal.".to_owned();
    }
    let tally = crate::goal::guidance::tally(run);
    let mut text = match run.is_goal_met() {
        true if run.progress().gained == Some(0) => {
            format!(
                "Foredeck ran these on the run's final files: {tally}. They did at the start too, so nothing broke.\n"
            )
        }
        true => format!("Foredeck ran these on the run's final files: {tally}.\n"),
        false => format!("**The goal is not met on the run's final files.** When last verified: {tally}.\n"),
    };
    let mut rows = run.goal_rows();
    rows.retain(|row| matches!(row.section, Section::Checks | Section::Tests) || row.state != ItemState::Verified);
    for row in rows.iter().take(MOST_RESULTS) {
        let sign = if row.state == ItemState::Verified && !row.stale { '✓' } else { '✗' };
        text.push_str(&format!("\n- {sign} {}{}", code(row.text), if row.stale { " (stale)" } else { "" }));
    }
    if rows.len() > MOST_RESULTS {
        text.push_str(&format!("\n- and {} more", count(rows.len() - MOST_RESULTS, "other")));
    }
    text
}

/// The part of a pull request's description that is Foredeck's to keep up to date.
pub fn description(run: &Run, report: &str, is_whole: bool) -> String {
    let subject = match &run.assignment.issue {
        Some(issue) if is_whole && !issue.is_pull_request => format!("Closes {}.", issue.thread),
        Some(issue) => format!("For {}.", issue.thread),
        None => format!("### Task\n\n{}", quoted(&inert(&cut_middle(&run.assignment.task, LONGEST_SUMMARY)))),
    };
    let part = if is_whole { "" } else { "\n\nThis pull request holds only some of those files' changes." };
    format!(
        "{REPORT_START}\n{subject}\n\n{report}{part}\n\nMade by {} in Foredeck.\n{REPORT_END}",
        code(&run.assignment.agent)
    )
}

/// Keeps what people have written around it. Nothing if they have taken it out, or it says the same.
pub fn redescribed(present: &str, description: &str) -> Option<String> {
    let (before, rest) = present.split_once(REPORT_START)?;
    Some(format!("{before}{description}{}", rest.split_once(REPORT_END)?.1)).filter(|new| new != present)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trigger_counts_only_as_a_word_of_the_author() {
        for text in ["@foredeck fix it", "Please, @Foredeck.", "> quoted\n\n@foredeck go"] {
            assert!(mentions(text, "@foredeck"), "{text}");
        }
        for text in ["@foredeck-bot", "a@foredeck", "> @foredeck go\n\nno", "try `@foredeck`", "<!-- @foredeck -->"] {
            assert!(!mentions(text, "@foredeck"), "{text}");
        }
    }

    #[test]
    fn an_agents_words_do_nothing_on_github() {
        let posted = inert("Ask @bob, closes #3 ![x](y) <!-- foredeck:end --> in `@cache <T>`");
        assert_eq!(posted, "Ask @&#8203;bob, closes #&#8203;3 [x](y) &lt;!-- foredeck:end --> in `@cache <T>`");
    }
}
