//! Runs in every state, as events.

use crate::config::Proposal;
use crate::policy::Rules;
use crate::protocol::{AgentOffer, Command, GithubCommand, Reply};
use crate::run::*;
use crate::trajectory::RecentLog;
use crate::tui::model::Model;

const CHECKPOINT: ObjectId = ObjectId([1; 32]);
const SIZE: ChangeSize = ChangeSize { files: 1, added: 2, removed: 1 };

pub fn agents() -> Vec<AgentOffer> {
    let offer = |name: &str, missing: Option<&str>| AgentOffer {
        package: None,
        is_untested: false,
        name: name.to_owned(),
        missing: missing.map(str::to_owned),
        models: Vec::new(),
    };
    vec![offer("scripted", None), offer("other", Some("Install it with `npm install -g other`."))]
}

pub fn files(path: &str, name: &str) -> Vec<ReviewFile> {
    let old = format!("def {name}(items, rate):\n    net = sum(items)\n    return net * rate\n");
    let new = format!("from decimal import Decimal\n{}", old.replace("rate):", "rate: Decimal):"));
    let [before, after] = [old, new].map(|text| Some(FileVersion::text(&text)));
    vec![ReviewFile::new(FileChange { path: path.into(), before, after })]
}

pub fn effect() -> FileEffect {
    FileEffect {
        path: "orders/tax.py".into(),
        kind: EffectKind::Changed,
        saved: true,
        function: None,
        added: 1,
        removed: 2,
    }
}

pub fn created(name: &str, task: &str) -> [Event; 2] {
    let assignment = Assignment {
        name: name.to_owned(),
        agent: "scripted".to_owned(),
        task: task.to_owned(),
        ..Assignment::default()
    };
    [Event::Created(Box::new(assignment)), entered(State::Working)]
}

pub fn entered(state: State) -> Event {
    Event::Entered { state, problem: None }
}

pub fn step(number: u64, kind: StepKind, summary: &str) -> Event {
    let files = summary.split(' ').filter(|word| word.contains(".py")).map(str::to_owned).collect();
    let change = (kind == StepKind::Edit).then_some(StepChange { before: CHECKPOINT, size: SIZE });
    Event::Step(Box::new(Step { number, change, files, ..Step::new(kind, StepStatus::Ok, summary) }))
}

pub fn said(number: u64, text: &str) -> [Event; 2] {
    let step = Step::new(StepKind::Message, StepStatus::Ok, crate::text::one_line(text, 100));
    [
        Event::Step(Box::new(Step { number, speaker: Some(Speaker::Agent), ..step })),
        Event::Text { step: number, text: text.to_owned() },
    ]
}

pub fn ran(number: u64, command: &str, summary: &str, output: &str) -> [Event; 2] {
    let step =
        Step { number, command: Some(command.to_owned()), ..Step::new(StepKind::Command, StepStatus::Failed, summary) };
    [Event::Step(Box::new(step)), Event::Text { step: number, text: output.to_owned() }]
}

fn opened(id: u64, step: u64, summary: &str, detail: RequestDetail) -> Event {
    Event::Opened(Box::new(Request {
        on_host: None,
        id: RequestId(id),
        step,
        at: 0,
        summary: summary.to_owned(),
        detail,
    }))
}

pub fn approval(id: u64, step: u64, command: &str) -> Event {
    let approval = Approval {
        reason: "it reaches the network".to_owned(),
        command: Some(command.to_owned()),
        proposed_rules: vec!["git push".to_owned()],
        ..Approval::default()
    };
    opened(id, step, "Wants to push to origin/main", RequestDetail::Approval(approval))
}

pub fn question(id: u64, step: u64, text: &str) -> Event {
    let options =
        ["Semicolon", "Tab"].map(|label| Choice { label: label.to_owned(), description: String::new() }).into();
    opened(
        id,
        step,
        text,
        RequestDetail::Question(Question {
            question: text.to_owned(),
            options,
            free_text: true,
            ..Question::default()
        }),
    )
}

pub fn story() -> Vec<(u64, Event)> {
    let saved = Event::Checkpoint(
        Head { checkpoint: CHECKPOINT, files: CHECKPOINT, base: CHECKPOINT, unaccepted: SIZE }.into(),
    );
    let usage = Usage { cost: Some(0.42), tokens: Some(48_200), context_used: Some(31), context_size: Some(100) };
    let plan = [("Annotate tax.py", PlanStatus::Completed), ("Annotate cart.py", PlanStatus::InProgress)];
    let commands = vec![SlashCommand { name: "compact".to_owned(), description: "Shorten the context".to_owned() }];
    let typing = [
        &created("add-types", "Add type hints to orders/")[..],
        &[Event::Connected(Conversation { commands, ..Conversation::default() }), Event::Used(usage)],
        &[Event::Planned(plan.map(|(text, status)| PlanEntry { text: text.to_owned(), status }).into())],
        &said(1, "I will start with **tax.py**:\n\n- add `Decimal`\n- run the tests\n\n```python\nx: int = 1\n```"),
        &[
            step(2, StepKind::Search, "Searched for \"def \": 12 matches"),
            step(3, StepKind::Read, "Read orders/tax.py"),
        ],
        &ran(
            4,
            "pytest -q",
            "Ran the tests: 2 of 88 failed",
            "\x1b[31mFAILED\x1b[0m test_rounding\n2 failed, 86 passed",
        ),
        &[step(5, StepKind::Edit, "Edited orders/tax.py in total()"), saved.clone()],
    ];
    let pushing = [
        &created("bump-deps", "Update the dependencies")[..],
        &[step(1, StepKind::Edit, "Edited requirements.txt")],
        &said(2, "The tests pass, so I will publish it."),
        &[approval(1, 3, "git push origin main")],
    ];
    let asking = [
        &created("csv-export", "Add a CSV export")[..],
        &[step(1, StepKind::Read, "Read orders/items.py"), question(2, 2, "Which delimiter?")],
    ];
    let ready = [
        &created("fix-dates", "Deliveries must not land on weekends")[..],
        &[step(1, StepKind::Edit, "Edited orders/dates.py"), saved],
        &said(2, "It now counts working days."),
        &[entered(State::Ready)],
    ];
    let runs = [typing.concat(), pushing.concat(), asking.concat(), ready.concat()];
    (1..).zip(runs).flat_map(|(run, events)| events.into_iter().map(move |event| (run, event))).collect()
}

pub fn plan(id: u64, step: u64, text: &str) -> Event {
    let approval = Approval { plan: Some(text.to_owned()), ..Approval::default() };
    opened(id, step, "Has a plan for your approval", RequestDetail::Approval(approval))
}

pub fn imported(task: &str, outcome: &str) -> [Event; 2] {
    let origin = Origin { following: true, outcome: Some(outcome.to_owned()), ..Origin::default() };
    let described =
        ImportEvent::Described { origin, agent: "codex".to_owned(), task: task.to_owned(), milliseconds: 0 };
    [entered(State::Imported), Event::Import(described.into())]
}

pub fn outage(why: &str) -> Event {
    Event::Mirrored(Box::new(Mirror { outage: Some(why.to_owned()), ..Mirror::default() }))
}

fn repository() -> Repository {
    Repository::new("acme", "shop").unwrap()
}

/// Runs 5 to 9: a plan, an answer, an import, a host that is gone, and a pull request with a preview.
pub fn sequel() -> Vec<(u64, Event)> {
    let steps = "## Plan\n\n1. Move **rounding** into `money.py`\n2. Run the tests";
    let remote = Assignment {
        name: "train".to_owned(),
        agent: "codex".to_owned(),
        host: Some("big".to_owned()),
        ..Assignment::default()
    };
    let thread = Thread { repository: repository(), number: 12 };
    let pull_request =
        PullRequest { thread, url: "https://github.com/acme/shop/pull/12".to_owned(), state: PullRequestState::Open };
    let runs = [
        [&created("rounding", "Round in one place")[..], &[plan(3, 1, steps)]].concat(),
        [
            &created("where-tax", "Where is tax applied?")[..],
            &[step(1, StepKind::Read, "Read orders/tax.py")],
            &said(2, "In one place.\n\n`total()` multiplies the net sum by the **rate**."),
            &[entered(State::Ready)],
        ]
        .concat(),
        [
            &created("old-log", "")[..],
            &imported("Speed up the build", "submitted"),
            &said(1, "First."),
            &said(2, "Second."),
            &said(3, "Third."),
        ]
        .concat(),
        vec![
            Event::Created(Box::new(remote)),
            entered(State::Working),
            outage("The link to big is down: ssh ended with status 255."),
        ],
        [
            &created("banner", "Add a banner")[..],
            &[
                step(1, StepKind::Edit, "Edited orders/page.py"),
                Event::Checkpoint(
                    Head { checkpoint: CHECKPOINT, files: CHECKPOINT, base: CHECKPOINT, unaccepted: SIZE }.into(),
                ),
                Event::Connected(Conversation {
                    credential: Some("subscription".to_owned()),
                    ..Conversation::default()
                }),
                Event::Github(GithubEvent::PullRequest(pull_request).into()),
                Event::Previewed(Some("http://localhost:20090/".to_owned())),
                entered(State::Ready),
            ],
        ]
        .concat(),
    ];
    (5..).zip(runs).flat_map(|(run, events)| events.into_iter().map(move |event| (run, event))).collect()
}

/// What a supervisor might say to the questions that fill dialogs.
pub fn reply(command: &Command, model: &Model, words: &str) -> Option<Reply> {
    let (runs, words) = (model.runs.values(), || words.to_owned());
    Some(match command {
        Command::Look { run } => Reply::Run(Box::new(model.runs.get(run)?.clone())),
        Command::Propose { .. } => Reply::Proposal(Proposal {
            text: Some(format!("# {}\nsetup = [\"uv sync\"]\n", words())),
            claude_rules: Rules { allow: vec!["make lint".to_owned()], deny: vec!["git push".to_owned()] },
            is_due: model.proposal.is_due,
        }),
        Command::Land { dry_run: true, .. } => {
            let ready = runs.filter(|run| run.state() == State::Ready && run.unaccepted().files > 0);
            Reply::LandResults(
                ready
                    .map(|run| LandResult {
                        name: run.name().to_owned(),
                        status: LandStatus::Untried,
                        summary: words(),
                        left_out: run.ending,
                        is_blocked: false,
                    })
                    .collect(),
            )
        }
        Command::History { .. } => {
            Reply::History(runs.map(|run| PastRun::new(run, Interventions::default(), model.now)).collect())
        }
        Command::Search { project, .. } => {
            let project = project.clone()?;
            let hit = |run: &Run| Hit {
                id: run.id,
                run: run.name().to_owned(),
                project: project.clone(),
                step: run.last_step,
                summary: words(),
                excerpt: words(),
            };
            Reply::Hits { hits: runs.take(3).map(hit).collect(), has_more: false }
        }
        Command::RecentLogs { .. } => Reply::RecentLogs(vec![RecentLog {
            file: "a.jsonl".into(),
            agent: "codex".to_owned(),
            task: words(),
            modified: model.now - 90_000,
            bytes: 1,
        }]),
        Command::Github(GithubCommand::Publish { dry_run: true, .. }) => {
            let [remote, owner, branch, base] = ["origin", "acme", "foredeck/work", "main"].map(str::to_owned);
            Reply::Outgoing(Box::new(Outgoing {
                route: Route { base_remote: remote.clone(), remote, owner, branch, repository: repository(), base },
                commits: vec![OutgoingCommit { id: None, subject: words(), paths: Vec::new() }],
                changes: vec![effect()],
                files: CHECKPOINT,
                title: words(),
                body: words(),
                pull_request: None,
                notes: Vec::new(),
            }))
        }
        _ => return None,
    })
}
