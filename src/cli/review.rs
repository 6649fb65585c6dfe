//! `review`, `brief` and `compare`: where to look in a run's changes, and what is known of them.

use std::time::Duration;

use clap::Args;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::follow::Watched;
use super::session::Session;
use super::{json, output};
use crate::problem::{Problem, Result};
use crate::protocol::{Command, Order, Reply, expect_reply};
use crate::run::{Brief, Finding, NotChecked, Review, Run, State, StepNumber, comparison, message_about, rank, rivals};
use crate::text::count;

/// How long a reviewer that has finished may take to hand its remarks over.
const HAND_OVER: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct ReviewArguments {
    run: String,
    /// Experiment with the tests first: old on new code, new on old code, and without each change. Ctrl-C stops that
    #[arg(long)]
    prove: bool,
    /// The time for those experiments; by default `prove_seconds` in the settings
    #[arg(long, value_name = "N", requires = "prove")]
    seconds: Option<u64>,
    /// Stop the experiments that are under way
    #[arg(long, conflicts_with = "prove")]
    stop: bool,
    /// Have this agent read the changes first, and add its remarks
    #[arg(long, value_name = "AGENT")]
    by: Option<String>,
    /// Only what this step changed
    #[arg(long, value_name = "N", conflicts_with_all = ["prove", "by"])]
    step: Option<StepNumber>,
    /// Send these findings to the run's agent
    #[arg(long, value_name = "ID", num_args = 1..)]
    send: Vec<String>,
    /// Take these findings out of the review for good
    #[arg(long, value_name = "ID", num_args = 1..)]
    dismiss: Vec<String>,
}

pub async fn findings(session: &mut Session, run: &Run, step: Option<StepNumber>) -> Result<Review> {
    let reply = session.client.call(Command::Findings { run: run.id, step, look: true }).await?;
    expect_reply!(reply, Reply::Findings(review) => *review)
}

pub async fn review(session: &mut Session, arguments: ReviewArguments) -> Result<()> {
    let ReviewArguments { run: name, prove, seconds, stop, by, step, send, dismiss } = arguments;
    let run = session.find(&name).await?;
    if stop {
        session.steer(&name, Order::StopProving).await?;
    }
    if prove && run.origin.is_none() {
        experiment(session, &name, seconds).await?;
    }
    if let Some(agent) = by {
        ask_reviewer(session, &run, agent).await?;
    }
    let mut review = findings(session, &run, step).await?;
    let (sent, dismissed) = (named(&review, &send)?, named(&review, &dismiss)?);
    if !sent.is_empty() {
        session.steer(&name, Order::Say { text: message_about(&sent), now: false }).await?;
        output::note(&format!("Sent {} to {name}.", count(sent.len(), "finding")));
    }
    if !dismissed.is_empty() {
        session.steer(&name, Order::Dismiss { findings: dismiss }).await?;
        review = findings(session, &run, step).await?;
    }
    if step.is_none() && !session.json {
        run.accept_notes(false).iter().for_each(|note| output::note(&note.replace('\n', "\\n")));
    }
    if prove && run.origin.is_some() {
        review.not_checked.push(NotChecked::general("no experiment can be made, as an imported run has no files"));
    }
    session.print(&as_json(&review), &describe(&name, &review));
    Ok(())
}

fn named<'a>(review: &'a Review, ids: &[String]) -> Result<Vec<&'a Finding>> {
    let find = |id: &String| {
        let unknown =
            || Problem::new(format!("there is no finding `{id}`"), "`foredeck review` ends each finding with its id.");
        review.findings.iter().chain(&review.dismissed).find(|finding| finding.id == *id).ok_or_else(unknown)
    };
    ids.iter().map(find).collect()
}

/// Returns when the user presses Ctrl-C, or the process is told to end.
fn interruption() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).map_err(Problem::internal);
    let (mut interrupted, mut terminated) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupted.recv() => {}
            _ = terminated.recv() => {}
        }
    })
}

async fn experiment(session: &mut Session, name: &str, seconds: Option<u64>) -> Result<()> {
    let mut interrupted = std::pin::pin!(interruption()?);
    session.steer(name, Order::Prove { seconds }).await?;
    let (mut watched, mut shown) = (Watched::open(session, name).await?, String::new());
    while let Some(progress) = watched.run().evidence.proving.and_then(|step| watched.run().running.get(&step)) {
        if shown != *progress {
            shown.clone_from(progress);
            output::note(progress);
        }
        tokio::select! {
            records = watched.next_records() => drop(records?),
            () = &mut interrupted => return session.steer(name, Order::StopProving).await.map(drop),
        }
    }
    Ok(())
}

async fn ask_reviewer(session: &mut Session, run: &Run, agent: String) -> Result<()> {
    let mut interrupted = std::pin::pin!(interruption()?);
    let reply =
        session.client.call(Command::AskReviewer { run: run.id, agent: agent.clone(), name: String::new() }).await?;
    let name = expect_reply!(reply, Reply::Run(reviewer) => reviewer.assignment.name)?;
    output::note(&format!("{agent} is reading the changes, as the run {name}."));
    let (mut watched, mut told) = (Watched::open(session, &name).await?, None);
    let problem = loop {
        let reviewer = watched.run();
        if let Some(request) = reviewer.requests.first().filter(|request| told.replace(request.id) != Some(request.id))
        {
            output::note(&format!("{name} needs you: {} {}", request.id, request.summary));
        }
        let patience = match reviewer.state() {
            State::Discarded => return Ok(()),
            State::Ready => HAND_OVER,
            state if state.is_active() || state == State::Waiting => Duration::MAX,
            state => {
                break reviewer
                    .problem
                    .clone()
                    .unwrap_or_else(|| Problem::new(format!("it is {state}"), "Ask it again."));
            }
        };
        tokio::select! {
            records = tokio::time::timeout(patience, watched.next_records()) => match records {
                Ok(records) => drop(records?),
                Err(_) => return Err(Problem::new("the remarks did not arrive", format!("`foredeck log {name}` has them."))),
            },
            () = &mut interrupted => break Problem::new("it was stopped", "Ask it again when you want its remarks."),
        }
    };
    session.steer(&name, Order::Discard { force: true, shown: None }).await?;
    Err(problem.during(&format!("{agent} has not reviewed {}", run.name())))
}

fn as_json(review: &Review) -> Value {
    let fold = |fold: &crate::run::Fold| {
        let paths: std::collections::BTreeSet<_> = fold.places.iter().map(|place| &place.path).collect();
        json!({"kind": fold.kind, "summary": fold.summary, "files": paths})
    };
    json!({
        "files": review.files.iter().map(|file| &file.path).collect::<Vec<_>>(),
        "findings": review.findings,
        "not_checked": review.not_checked,
        "evidence": review.evidence,
        "proven": review.proven,
        "folds": review.folds.iter().map(fold).collect::<Vec<_>>(),
        "dismissed": review.dismissed,
    })
}

fn describe(name: &str, review: &Review) -> String {
    if review.files.is_empty() {
        return format!("{name} has no changes to review.");
    }
    let finding = |it: &Finding| format!("{:<6}  {it}  [{}]", it.severity.name(), it.id);
    let dismissed = (!review.dismissed.is_empty())
        .then(|| format!("You have dismissed {}.", count(review.dismissed.len(), "finding")));
    let notes = review.not_checked.iter().map(NotChecked::to_string).chain(review.evidence.clone()).chain(dismissed);
    let files = review.files.iter().filter(|file| file.fold.is_none()).map(|file| file.path.clone());
    let order = files
        .chain(review.folds.iter().map(|fold| format!("folded: {}", fold.summary)))
        .map(|line| format!("  {line}"));
    let paragraphs: [Vec<String>; 4] = [
        vec![format!("{name}: {}.", review.headline())],
        review.findings.iter().map(finding).collect(),
        notes.collect(),
        std::iter::once("Read in this order:".to_owned()).chain(order).collect(),
    ];
    // A file's name may hold a line break, which must not pass for another finding.
    let paragraph =
        |lines: Vec<String>| lines.iter().map(|line| line.replace('\n', "\\n")).collect::<Vec<_>>().join("\n");
    paragraphs.into_iter().filter(|lines| !lines.is_empty()).map(paragraph).collect::<Vec<_>>().join("\n\n")
}

/// For `accept`: what the user should have seen. A review that cannot be had holds nothing up.
pub async fn high_findings(session: &mut Session, run: &Run) -> Vec<Finding> {
    let review = findings(session, run, None).await.unwrap_or_default();
    review.findings.into_iter().filter(|finding| finding.severity == crate::run::Severity::High).collect()
}

pub async fn brief(session: &mut Session, name: Option<String>) -> Result<()> {
    let mut runs = match &name {
        Some(name) => vec![session.find(name).await?],
        None => session.runs(false).await?,
    };
    runs.retain(|run| name.is_some() || !matches!(run.phase, State::Accepted | State::Discarded));
    runs.sort_by_key(|run| (!run.needs_user(), run.state() != State::Ready));
    let (mut values, mut texts, lags) = (Vec::new(), Vec::new(), session.lags().await?);
    for run in runs {
        let run = expect_reply!(session.client.call(Command::Look { run: run.id }).await?, Reply::Run(run) => *run)?;
        let lag = lags.iter().find(|lag| lag.run == run.id);
        let brief = Brief::of(&run, findings(session, &run, None).await.ok().as_ref(), lag);
        let mut value = json!(brief);
        (value["name"], value["state"], value["brief"]) =
            (json!(run.name()), json!(run.state()), json!(brief.text(&run)));
        values.push(value);
        texts.push(brief.text(&run));
    }
    match (name, texts.is_empty() && !session.json) {
        (_, true) => output::note("No run is open. Start one with `foredeck run TASK`."),
        (Some(_), _) => session.print(&values.pop().unwrap_or_default(), &texts.concat()),
        (None, _) => session.print(&values.into(), &texts.join("\n\n")),
    }
    Ok(())
}

pub async fn compare(session: &mut Session, name: &str) -> Result<()> {
    let (run, runs) = (session.find(name).await?, session.runs(false).await?);
    let (mut rivals, mut loaded) = (rivals(&run, &runs), Vec::new());
    for rival in &rivals {
        loaded.extend(findings(session, rival, None).await.ok().map(|review| (rival.id, review)));
    }
    let reviews = loaded.iter().map(|(id, review)| (*id, review)).collect();
    rank(&mut rivals, &reviews);
    if session.json {
        let with_review = |run: &Run| {
            let (mut value, review) =
                (json::run(run), reviews.get(&run.id).map(|review| as_json(review)).unwrap_or_default());
            ["findings", "not_checked", "evidence", "proven"]
                .into_iter()
                .for_each(|field| value[field] = review[field].clone());
            value
        };
        output::json(&rivals.into_iter().map(with_review).collect());
    } else {
        output::table(&comparison(&rivals, &reviews, crate::process::now()));
    }
    Ok(())
}
