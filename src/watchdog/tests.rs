use super::Pattern::*;
use super::Response::*;
use super::*;
use crate::run::ActionKind;

type Step = (Action, bool, String, bool);

fn ran(command: &str, output: &str) -> Step {
    (
        Action { kind: ActionKind::Command, command: Some(command.into()), ..Action::default() },
        false,
        output.into(),
        false,
    )
}

fn failed(command: &str, output: &str) -> Step {
    (ran(command, output).0, true, output.into(), false)
}

fn edit(path: &str, error: Option<&str>) -> Step {
    let action = Action { kind: ActionKind::Edit, paths: vec![path.into()], ..Action::default() };
    (action, error.is_some(), error.unwrap_or("ok").into(), error.is_none())
}

fn observe(watchdog: &mut Watchdog, step: &Step) -> Option<Symptom> {
    let batch = watchdog.traces.last().map_or(0, |last| last.batch + 1);
    observe_in(batch, watchdog, step)
}

fn observe_in(batch: u64, watchdog: &mut Watchdog, (action, failed, output, changed_files): &Step) -> Option<Symptom> {
    watchdog.observe(Observation::Action { action, failed: *failed, output, changed_files: *changed_files, batch })
}

/// Each symptom with the number of its step. The agent narrates before every step.
fn symptoms(steps: impl IntoIterator<Item = Step>) -> Vec<(usize, Pattern, Response)> {
    let mut watchdog = Watchdog::default();
    let watch = |(step, number): (Step, usize)| {
        assert_eq!(watchdog.observe(Observation::AgentMessage), None);
        observe(&mut watchdog, &step).map(|symptom| (number, symptom.pattern, symptom.response))
    };
    steps.into_iter().zip(1..).filter_map(watch).collect()
}

fn cycle(steps: &[Step], length: usize) -> Vec<Step> {
    steps.iter().cycle().take(length).cloned().collect()
}

#[test]
fn the_same_result_four_times_is_nudged_then_held() {
    assert_eq!(symptoms(cycle(&[ran("ls", "a")], 5)), [(4, Repetition, Nudge), (5, Repetition, Hold)]);
}

#[test]
fn the_same_error_three_times_is_caught_whatever_its_timing() {
    let attempt = |number| {
        failed("pytest", &format!("10:0{number}:07 <A at 0x7f00aa{number}b> 1 failed in 0.{number}2s ({number} ms)"))
    };
    assert_eq!(symptoms((1..=4).map(attempt)), [(3, RepeatedError, Nudge), (4, RepeatedError, Hold)]);
    assert_eq!(symptoms((1..=6).map(|number| failed("pytest", &format!("{number} failed in 0.2s")))), []);
}

#[test]
fn reading_between_errors_does_not_hide_them() {
    let steps = (0..3).flat_map(|number| [ran(&format!("cat {number}"), ""), failed("make", "error")]);
    assert_eq!(symptoms(steps), [(6, RepeatedError, Nudge)]);
}

#[test]
fn a_command_that_rewrites_its_own_report_is_still_a_loop() {
    let writing = |step: Step| (step.0, step.1, step.2, true);
    assert_eq!(symptoms(cycle(&[writing(failed("pytest", "1 failed"))], 3)), [(3, RepeatedError, Nudge)]);
}

#[test]
fn alternating_steps_are_caught() {
    let steps = cycle(&[ran("cat a", "1"), ran("cat b", "2")], 7);
    assert_eq!(symptoms(steps), [(6, Alternation, Nudge), (7, Alternation, Hold)]);
}

#[test]
fn failed_edits_of_one_file_are_caught_across_reads() {
    let steps = (0..4).flat_map(|number| [edit("a.py", Some(&format!("no match {number}"))), ran("cat a.py", "text")]);
    assert_eq!(symptoms(steps), [(5, FailedEdits, Nudge), (7, FailedEdits, Hold)]);
    assert_eq!(
        symptoms((0..3).map(|number| failed(&format!("sed -i s/{number}/ a.py"), ""))),
        [(3, FailedEdits, Nudge)]
    );
    assert_eq!(symptoms(["a", "b", "c", "d"].map(|path| edit(path, Some("no match")))), []);
    assert_eq!(symptoms(cycle(&[edit("a", Some("no")), edit("a", Some("no")), edit("a", None)], 12)), []);
}

#[test]
fn ordinary_work_is_left_alone() {
    assert_eq!(symptoms(cycle(&[edit("a.py", None), failed("pytest", "1 failed in 0.2s")], 40)), []);
    assert_eq!(symptoms(cycle(&[ran("cat a.py", "x"), edit("a.py", None), ran("cargo check", "")], 30)), []);
    assert_eq!(symptoms(cycle(&[edit("a.py", None)], 10)), []);
    assert_eq!(symptoms((0..30).map(|number| ran(&format!("cat {number}"), ""))), []);
}

#[test]
fn waiting_for_something_is_not_a_loop() {
    assert_eq!(symptoms(cycle(&[ran("sleep 30 && tail -1 build.log", "compiling")], 10)), []);
    assert_eq!(symptoms(cycle(&[ran("sleep 5", ""), failed("curl localhost:3000", "refused")], 10)), []);
}

#[test]
fn a_different_loop_gets_its_own_nudge() {
    let steps = [cycle(&[ran("ls", "a")], 4), cycle(&[ran("pwd", "b")], 4)].concat();
    assert_eq!(symptoms(steps), [(4, Repetition, Nudge), (8, Repetition, Nudge)]);
}

#[test]
fn a_user_message_starts_afresh() {
    let mut watchdog = Watchdog::default();
    for _ in 0..5 {
        assert_eq!(observe(&mut watchdog, &failed("make", "error")), None);
        assert_eq!(observe(&mut watchdog, &failed("make", "error")), None);
        watchdog.observe(Observation::UserMessage);
    }
    let symptom = (0..3).filter_map(|_| observe(&mut watchdog, &failed("make", "error"))).next().unwrap();
    assert_eq!(symptom.summary, "Got the same error 3 times: Running make");
    assert!(symptom.advice.contains("Running make"));
}

#[test]
fn talk_without_work_is_caught_but_answers_are_not() {
    let mut watchdog = Watchdog::default();
    for _ in 0..6 {
        watchdog.observe(Observation::UserMessage);
        assert_eq!(watchdog.observe(Observation::AgentMessage), None);
    }
    let mut talk = || watchdog.observe(Observation::AgentMessage).map(|symptom| (symptom.pattern, symptom.response));
    assert_eq!([talk(), talk(), talk()], [None, Some((TalkWithoutWork, Nudge)), Some((TalkWithoutWork, Hold))]);
}

#[test]
fn silence_is_caught_but_a_quiet_build_is_not() {
    let responses = |minutes: &[u64], is_running| {
        let mut watchdog = Watchdog::default();
        let check = |&minute: &u64| {
            watchdog.check_silence(minute * 60_000, is_running).map(|symptom| (minute, symptom.response))
        };
        minutes.iter().filter_map(check).collect::<Vec<_>>()
    };
    assert_eq!(responses(&[3, 10, 11, 19, 20, 40], false), [(10, Nudge), (20, Hold)]);
    assert_eq!(responses(&[10, 1, 9, 10], false), [(10, Nudge), (10, Hold)]);
    assert_eq!(responses(&[3, 60, 600], true), []);
}

#[test]
fn a_batch_of_refused_edits_is_one_attempt() {
    let (mut watchdog, refused) = (Watchdog::default(), edit("a.py", Some("read it first")));
    let found = [1, 1, 1, 1, 2, 2, 3].map(|batch| observe_in(batch, &mut watchdog, &refused).map(|it| it.pattern));
    assert_eq!(found, [None, None, None, None, None, None, Some(FailedEdits)]);
}

#[test]
fn searches_that_differ_in_any_argument_are_not_repeats() {
    let search = |glob: &str| {
        let arguments = format!("glob={glob}");
        let action = Action { kind: ActionKind::Search, query: Some("tax".into()), arguments, ..Action::default() };
        (action, false, "No files found".to_owned(), false)
    };
    assert_eq!(symptoms(["*.py", "*.js", "*.go", "*.rs", "*.md"].map(search)), []);
    assert_eq!(symptoms(["*.py"; 4].map(search)), [(4, Repetition, Nudge)]);
}

#[test]
fn replies_to_notices_are_not_idle_talk() {
    let mut watchdog = Watchdog::default();
    for _ in 0..5 {
        watchdog.observe(Observation::Notice);
        assert_eq!(watchdog.observe(Observation::AgentMessage), None);
    }
}
