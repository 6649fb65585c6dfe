//! `init`, and the offer that a project's first run makes.

use std::io::IsTerminal;

use serde_json::json;

use super::output;
use super::session::Session;
use crate::config::{PROJECT_FILE, Proposal};
use crate::policy::Rules;
use crate::problem::Result;
use crate::protocol::{Command, DefaultApproval, Reply, expect_reply};
use crate::run::ApprovalMode;

async fn proposal(session: &mut Session) -> Result<Proposal> {
    let project = session.project().await?;
    expect_reply!(session.client.call(Command::Propose { project }).await?, Reply::Proposal(proposal) => proposal)
}

/// Shows each part, and saves those that `agrees` to. Gives what was saved.
async fn offer(
    session: &mut Session,
    proposal: Proposal,
    agrees: impl Fn(&str) -> bool,
    imports: impl Fn(&str) -> bool,
    takes_auto: impl Fn(&str) -> bool,
) -> Result<(Option<String>, Rules, Option<ApprovalMode>)> {
    let text = proposal.text.filter(|text| {
        output::note(text);
        agrees(&format!("Save this as {PROJECT_FILE} and trust it? Its commands will run this project's code."))
    });
    let rules = Some(proposal.claude_rules).filter(|rules| {
        let lines = [("allow", &rules.allow), ("deny", &rules.deny)]
            .map(|(verdict, rules)| rules.iter().map(|rule| format!("\n  {verdict} {rule}")).collect::<String>());
        !rules.allow.is_empty()
            && imports(&format!(
                "Claude Code has these rules:{}\nUse them here too, for every agent, as leading words?",
                lines.concat()
            ))
    });
    let (project, rules) = (session.project().await?, rules.unwrap_or_default());
    let default =
        expect_reply!(session.client.call(Command::DefaultApproval).await?, Reply::DefaultApproval(it) => it)?;
    let default_approve = Some(default.mode).filter(|_| {
        default.is_worth_offering() && {
            output::note(DefaultApproval::OFFER);
            takes_auto("Save that setting, for all your projects?")
        }
    });
    session
        .client
        .call(Command::SettleProposal { project, text: text.clone(), rules: rules.clone(), default_approve })
        .await?;
    Ok((text, rules, default_approve))
}

pub async fn init(session: &mut Session, yes: bool, claude_rules: bool, auto: bool) -> Result<()> {
    let proposed = proposal(session).await?;
    let has_text = proposed.text.is_some();
    let imports = |question: &str| claude_rules || (!yes && output::confirm(question));
    // It changes what scripts in every project do, so `--yes` alone does not take it.
    let takes_auto = |question: &str| auto || (!yes && output::confirm(question));
    let agrees = |question: &str| yes || output::confirm(question);
    let (text, rules, default_approve) = offer(session, proposed.clone(), agrees, imports, takes_auto).await?;
    let file = match text {
        Some(_) => format!("Saved and trusted {PROJECT_FILE}."),
        None if has_text => "Saved nothing. `foredeck init --yes` saves it without asking.".to_owned(),
        None => format!("Nothing to propose: the project has a {PROJECT_FILE}, or no lockfile that Foredeck knows."),
    };
    let imported = Some(rules.allow.len() + rules.deny.len()).filter(|&count| count > 0);
    let imported = imported.map(|count| format!(" Took over {} from Claude Code.", crate::text::count(count, "rule")));
    session.print(
        &json!({"proposed": proposed.text, "saved": text.is_some(), "imported": rules, "default_approve": default_approve}),
        &(file + &imported.unwrap_or_default() + default_approve.map_or("", |_| " Runs now use `auto` by default.")),
    );
    Ok(())
}

/// A script is never held up by a question.
pub async fn offer_on_first_run(session: &mut Session) -> Result<()> {
    let proposed = proposal(session).await?;
    if proposed.is_due && std::io::stdin().is_terminal() && std::io::stderr().is_terminal() && !session.json {
        offer(session, proposed, output::confirm, output::confirm, output::confirm).await?;
    } else if proposed.is_due && session.runs(false).await?.is_empty() {
        output::note(
            "note: a workspace starts without installed packages. `foredeck init` proposes set-up, tests and rules for this project.",
        );
    }
    Ok(())
}
