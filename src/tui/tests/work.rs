//! Starting, landing and looking back.

use super::*;
use crate::protocol::GithubCommand;
use crate::run::{LandResult, LandStatus, Throttle};
use crate::tui::update::next_wake;

#[test]
fn the_checkout_is_looked_at_for_a_reason_and_never_by_the_clock() {
    let mut bench = Bench::empty(120, 36);
    sample::story().into_iter().filter(|(run, _)| *run == 4).for_each(|(run, event)| bench.happen(run, event));
    assert_eq!(next_wake(&bench.model), None);
    let lag = crate::run::Lag { run: RunId(4), files: 2, commits: 0, has_parents: false };
    bench.lags = vec![lag];
    bench.press("j").lacks("behind").model.now += 60_000;
    bench.send(Message::Tick);
    bench.lacks("behind").press("j").shows("2 files behind your checkout").lags.clear();
    bench.send(Message::Looking(true));
    bench.lacks("behind");
}

#[test]
fn the_proposal_comes_once_before_the_form_and_ignores_typing() {
    let mut bench = Bench::empty(80, 24);
    bench.model.proposal.is_due = true;
    bench.type_in("nFix the tests").press("enter ctrl-t").shows("uv sync");
    assert!(bench.commands().is_empty());
    bench.press("esc").shows("What should the agent do?").press("esc n").lacks("uv sync");
}

#[test]
fn on_a_host_the_agent_need_not_be_installed_here() {
    let mut bench = Bench::empty(80, 24);
    bench.model.appearance.hosts = vec!["big".to_owned()];
    bench
        .press("n")
        .type_in("Fix #7")
        .press("tab right")
        .shows("not installed")
        .press("backtab backtab backtab backtab backtab backtab right");
    let commands = bench.lacks("not installed").press("enter").commands();
    let [Command::Start(assignment)] = &commands[..] else { panic!("{commands:?}") };
    assert_eq!((assignment.host.as_deref(), &*assignment.agent, &*assignment.task), (Some("big"), "other", "Fix #7"));
}

#[test]
fn the_queue_goes_on_behind_the_dashboard_and_never_lands_what_was_left_out() {
    let mut bench = Bench::varied(80, 24);
    assert!(bench.press("shift-l space down space enter").shows("nothing to land").commands().is_empty());
    let commands = bench.press("space enter").commands();
    assert!(matches!(&commands[..], [Command::Land { runs, dry_run: false, .. }] if runs == &[RunId(9)]));
    bench.shows("Syncing and verifying").press("esc m");
    let held = LandResult {
        name: "banner".to_owned(),
        status: LandStatus::Held,
        summary: "2 tests fail".to_owned(),
        left_out: None,
        is_blocked: false,
    };
    bench.send(Message::Replied(Purpose::Land, Ok(Reply::LandResults(vec![held]))));
    bench.shows("banner was held").lacks("Accept queue").press("esc shift-l").shows("2 tests fail");
}

#[test]
fn a_pull_request_sends_only_the_files_that_were_shown() {
    let mut bench = Bench::varied(80, 24);
    let commands = bench.press("j j a shift-b").shows("orders/tax.py  +1 −2").press("enter").commands();
    let [Command::Github(GithubCommand::Publish { wishes, dry_run: false, .. })] = &commands[..] else {
        panic!("{commands:?}")
    };
    assert_eq!(wishes.previewed, bench.model.run().unwrap().head.map(|head| head.files));
}

#[test]
fn a_dialog_that_was_closed_is_not_opened_by_its_late_reply() {
    let mut bench = Bench::varied(80, 24);
    let key = |key| Message::Key(crokey::parse(key).unwrap().into());
    let Some(Effect::Send(command, purpose)) = update(&mut bench.model, key("shift-h")).into_iter().next() else {
        panic!()
    };
    let reply = bench.shows("One moment").press("esc").answer(&command).unwrap();
    bench.send(Message::Replied(purpose, Ok(reply)));
    assert!(bench.model.overlays.is_empty());
}

#[test]
fn an_imported_run_offers_no_action_and_plays_at_the_chosen_speed() {
    let mut bench = Bench::varied(120, 36);
    assert!(bench.press("end").lacks("message").lacks("sandbox").press("m a u s t shift-a").commands().is_empty());
    bench.model.feed.steps.entries.values_mut().for_each(|entry| entry.step.at = 4000 * entry.step.number);
    bench.press("shift-r").model.now += 1000;
    bench.send(Message::Tick);
    bench.shows("1/3").press("+").send(Message::Tick);
    bench.shows("2/3");
}

#[test]
fn a_usage_limit_does_not_look_like_a_queue() {
    let mut bench = Bench::new(80, 24);
    bench.happen(1, sample::entered(crate::run::State::Queued));
    bench.happen(1, Event::Throttled(Throttle { said: String::new(), resets: Some(START), retry: START }));
    bench.shows("usage limit").shows("resets at").lacks("queued");
}
