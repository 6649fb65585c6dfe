//! Runs in every state, as events.

use crate::protocol::AgentOffer;
use crate::run::*;

const CHECKPOINT: ObjectId = ObjectId([1; 32]);
const SIZE: ChangeSize = ChangeSize { files: 1, added: 2, removed: 1 };

pub fn agents() -> Vec<AgentOffer> {
    let offer = |name: &str, missing: Option<&str>| AgentOffer {
        package: None,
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
        RequestDetail::Question(Question { question: text.to_owned(), options, free_text: true, multiple: false }),
    )
}

pub fn story() -> Vec<(u64, Event)> {
    let saved =
        Event::Checkpoint(Head { checkpoint: CHECKPOINT, files: CHECKPOINT, base: CHECKPOINT, unaccepted: SIZE });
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
