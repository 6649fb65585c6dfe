//! Subagents, questions with several choices, and going on at a limit.

use super::*;
use crate::run::{
    Choice, Decision, Question, Request, RequestDetail, RequestId, State, Step, StepKind, StepStatus, Throttle,
};

fn at_work() -> Bench {
    let mut bench = Bench::empty(120, 36);
    let started = sample::created("tidy", "Tidy the notes").into_iter().chain([sample::entered(State::Working)]);
    started.for_each(|event| bench.happen(1, event));
    bench
}

#[test]
fn a_subagent_is_open_while_it_works_and_then_folds() {
    let mut bench = at_work();
    let call = |number, kind, status, summary| Step { number, is_call: true, ..Step::new(kind, status, summary) };
    let subagent = |status| Event::Step(Box::new(call(1, StepKind::Other, status, "Delegated \"Look\"")));
    bench.happen(1, subagent(StepStatus::Running));
    let inner = Step { parent: Some(1), ..call(2, StepKind::Command, StepStatus::Ok, "Ran the linter") };
    bench.happen(1, Event::Step(Box::new(inner)));
    bench.shows("│ ✓ Ran the linter").happen(1, subagent(StepStatus::Ok));
    bench.lacks("✓ Ran the linter").shows("▸").press(";").shows("│ ✓ Ran the linter");
}

#[test]
fn several_choices_are_ticked_and_the_next_question_of_the_call_comes_before_older_requests() {
    let mut bench = at_work();
    let asked = |id, question: Question| {
        let Event::Opened(request) = sample::question(id, id, &question.question) else { unreachable!() };
        Event::Opened(Box::new(Request { detail: RequestDetail::Question(question), ..*request }))
    };
    let options = ["Red", "Green", "Blue"].map(|label| Choice { label: label.to_owned(), ..Choice::default() }).into();
    let first = Question { question: "Colours?".into(), options, multiple: true, remaining: 1, ..Question::default() };
    bench.happen(1, asked(1, first));
    bench.happen(1, sample::approval(2, 2, "git push"));
    bench.press("i").shows("1 more").press("1 3").shows("[x] Blue").shows("[ ] Green");
    let answer = Decision::Answer { text: "Red, Blue".to_owned() };
    let commands = bench.press("enter").commands();
    assert!(matches!(&commands[..], [Command::Decide { decision, .. }] if *decision == answer), "{commands:?}");
    bench.happen(1, Event::Closed { request: RequestId(1), decision: Some(answer) });
    bench.happen(
        1,
        asked(3, Question { question: "Shape?".into(), follows: Some(RequestId(1)), ..Question::default() }),
    );
    bench.shows("Shape?").lacks("y approve");
}

#[test]
fn at_a_long_limit_one_key_goes_on_with_another_agent() {
    let mut bench = at_work();
    let tomorrow = START + 86_400_000;
    bench.model.agents = sample::agents();
    bench.model.agents.iter_mut().for_each(|agent| agent.missing = None);
    bench.happen(1, sample::entered(State::Queued));
    bench.happen(1, Event::Throttled(Throttle { said: String::new(), resets: Some(tomorrow), retry: tomorrow }));
    bench.model.agents.retain(|agent| agent.name == "other");
    bench.effects.clear();
    let commands = bench.shows("Press c to go on with other").press("c").commands();
    let [Command::Steer { order: Order::Pause, .. }, Command::Fork { agent, .. }] = &commands[..] else {
        panic!("{commands:?}")
    };
    assert_eq!(agent, "other");
}
