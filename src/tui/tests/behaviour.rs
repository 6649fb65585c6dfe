//! What keys and clicks do.

use super::*;
use crate::run::{Decision, RequestId, State, StepKind};

fn said(bench: &mut Bench) -> Vec<(u64, String)> {
    let words = |command| match command {
        Command::Steer { run, order: Order::Say { text, .. } } => (run.0, text),
        other => panic!("{other:?}"),
    };
    bench.commands().into_iter().map(words).collect()
}

#[test]
fn thirty_requests_take_one_key_each_and_show_what_led_to_them() {
    let mut bench = Bench::empty(80, 24);
    for run in 1..=30 {
        let events =
            [&sample::created(&format!("run-{run}"), "Publish")[..], &sample::said(1, &format!("Reason {run}."))];
        events
            .concat()
            .into_iter()
            .chain([sample::approval(run, 2, "git push")])
            .for_each(|event| bench.happen(run, event));
    }
    bench.press("i");
    for run in 1..=30 {
        bench.shows(&format!("» Reason {run}.")).type_in("y").press(if run % 2 == 0 { "n" } else { "y" });
        let [Command::Decide { request, decision }] = &bench.commands()[..] else { panic!("one key, one decision") };
        assert_eq!((request.0, *decision == Decision::Approve), (run, run % 2 == 1));
        bench.happen(run, Event::Closed { request: RequestId(run), decision: None });
    }
    bench.type_in("n").lacks("Inbox").lacks("New run");
}

#[test]
fn runs_steps_and_diffs_are_searched() {
    let mut bench = Bench::new(120, 36);
    bench.press("/").type_in("WEEKEND").press("enter").lacks("bump-deps");
    assert_eq!(bench.selected(), "fix-dates");
    bench.press("esc").shows("bump-deps").press("k enter /").type_in("test_round").press("enter");
    bench.shows("FAILED test_rounding").lacks("5 ✓ Edited").press("esc").shows("5 ✓ Edited");
    bench.press("d /").type_in("net").press("enter");
    let line = |bench: &Bench| bench.model.changes.row().unwrap().0.line().unwrap().new;
    assert_eq!([line(&bench), line(bench.press("n")), line(bench.press("n"))], [Some(3), Some(4), Some(3)]);
    bench.press("esc n").shows("New run");
}

#[test]
fn one_key_goes_round_what_needs_the_user() {
    let mut bench = Bench::new(80, 24);
    let visited = [(); 4].map(|()| bench.press(".").selected().to_owned());
    assert_eq!(visited, ["bump-deps", "csv-export", "fix-dates", "bump-deps"]);
}

#[test]
fn feeds_follow_their_end_until_they_are_scrolled() {
    for (view, scroll) in [("1", "up up up"), ("4", "up up up"), ("shift-f", "up up up")] {
        let mut bench = Bench::new(80, 24);
        let talk = |bench: &mut Bench, steps: std::ops::Range<u64>| {
            steps
                .flat_map(|step| sample::said(step, &format!("Message {step}.")))
                .for_each(|event| bench.happen(1, event))
        };
        bench.press(view);
        talk(&mut bench, 6..50);
        let place = bench.shows("Message 49.").press(scroll).place_of("Message 46.").1;
        talk(&mut bench, 50..90);
        assert_eq!(bench.lacks("Message 89.").place_of("Message 46.").1, place, "{view}");
        bench.press("end").shows("Message 89.");
    }
}

#[test]
fn a_long_run_is_held_in_bounded_memory_and_can_be_read_from_its_start() {
    let mut bench = Bench::new(80, 24);
    bench.press("enter up");
    (6..=6000).for_each(|step| bench.happen(1, sample::step(step, StepKind::Other, &format!("Did {step}."))));
    assert!(bench.model.feed.steps.entries.len() <= 4000);
    bench.shows("Edited orders/tax.py").press("end").shows("Did 6000.").press("home").shows("I will start with");
    (0..40).for_each(|_| _ = bench.press("pagedown"));
    bench.shows("▌ 481 ✓ Did 481.").press("esc w");
    (0..200).for_each(|_| bench.happen(1, Event::Text { step: 6000, text: "word ".repeat(2000) }));
    let held = |feed: &crate::run::Feed| feed.entries.values().map(|entry| entry.text.len()).sum::<usize>();
    assert!(held(&bench.model.feed.steps) < 600_000 && held(&bench.model.tails[&RunId(1)].steps) < 10_000);
}

#[test]
fn the_editor_completes_recalls_and_sends_to_several_runs() {
    let mut bench = Bench::new(120, 36);
    bench.press("m").type_in("/co").shows("/compact  Shorten the context").press("tab").type_in("see @otx");
    bench.shows("@orders/tax.py").press("enter alt-enter").type_in("now").press("enter");
    let first = "/compact see @orders/tax.py \nnow".to_owned();
    assert_eq!(said(&mut bench), [(1, first.clone())]);

    bench.press("x j x r").type_in("five").press("enter").shows("Message to add-types and fix-dates").press("enter");
    assert_eq!(said(&mut bench), [1, 4].map(|run| (run, "List five likely causes and check each.".to_owned())));
    bench.lacks("marked").press("m up up enter");
    assert_eq!(said(&mut bench), [(4, first)]);

    bench.press("m").type_in("mine").press("up esc k m").lacks("mine").press("esc j m").shows("mine");
    bench.send(Message::Replied(
        Purpose::Words(RunId(1), "refused".to_owned()),
        Err(crate::protocol::Client::disconnected()),
    ));
    assert_eq!(bench.model.unsent_messages().into_values().collect::<Vec<_>>(), ["refused", "mine"]);
}

#[test]
fn hints_help_and_the_palette_follow_the_keymap() {
    let mut bench = Bench::new(160, 50);
    bench.model.restyle(appearance("default", "emacs"));
    bench.shows("ctrl-s filter").press("ctrl-x").shows("ctrl-c  Quit").press("ctrl-g").lacks("Quit; runs");
    bench.press("?").shows("ctrl-x k  D   Discard the run").press("ctrl-g alt-x").type_in("wl lv").shows("ctrl-x 3");
    bench.press("enter").shows("shop · wall").press("enter").lacks("· wall").press("ctrl-g").shows("shop · wall");
    bench.press("ctrl-x ctrl-c");
    assert!(matches!(bench.effects.last(), Some(Effect::Quit)));
}

#[test]
fn the_mouse_selects_scrolls_drags_and_waits_for_the_guard() {
    let mut bench = Bench::new(120, 36);
    assert_eq!(bench.click("fix-dates").selected(), "fix-dates");
    let list = bench.place_of("READY");
    bench.mouse(MouseEventKind::ScrollUp, list);
    bench
        .click("Ran the tests")
        .shows("2 failed, 86 passed")
        .click("Conversation")
        .shows("• add Decimal")
        .click("Feed");

    let (column, row) = bench.place_of("╮╭");
    bench.mouse(MouseEventKind::Down(MouseButton::Left), (column, row + 1));
    bench.mouse(MouseEventKind::Drag(MouseButton::Left), (55, 5));
    assert_eq!(bench.place_of("╮╭").0, 55);
    let divider = bench.place_of("Step 4");
    bench.mouse(MouseEventKind::Down(MouseButton::Left), divider);
    bench.mouse(MouseEventKind::Drag(MouseButton::Left), (divider.0, 20));
    assert_eq!(bench.place_of("Step 4").1, 20);

    assert!(bench.click("i inbox").click("y approve").commands().is_empty());
    bench.model.now += 1000;
    assert!(matches!(bench.click("y approve").commands()[..], [Command::Decide { decision: Decision::Approve, .. }]));
}

#[test]
fn only_a_user_who_is_looking_elsewhere_is_notified() {
    let mut bench = Bench::new(80, 24);
    assert_eq!(views::title(&bench.model), "(3) foredeck: shop");
    for is_watched in [true, false] {
        bench.model.now += 5000;
        bench.send(Message::Looking(is_watched));
        [State::Working, State::Ready].into_iter().for_each(|state| bench.happen(1, sample::entered(state)));
        let is_notified =
            bench.effects.iter().any(|it| matches!(it, Effect::Notify(sent) if sent.title == "add-types is ready"));
        assert_eq!(is_notified, !is_watched);
    }
}

#[test]
fn the_plain_view_shows_code_only_on_request() {
    let mut bench = Bench::new(120, 36);
    bench
        .press("v")
        .shows("Edited orders/tax.py")
        .shows("(1 line of code)")
        .lacks("net = sum")
        .press("enter enter")
        .shows("net = sum");
}

#[test]
fn with_no_agent_the_demo_is_offered() {
    let mut bench = Bench::empty(80, 24);
    bench.lacks("foredeck demo").model.agents.retain(|agent| agent.missing.is_some());
    bench.shows("foredeck demo").shows("npm install -g other");
}

#[test]
fn something_slow_shows_its_progress() {
    let mut bench = Bench::new(80, 24);
    bench.model.errand = Some(crate::tui::model::Errand { label: "Accepting", since: bench.model.now });
    bench.lacks("Accepting").press("j j j").shows("Accepting… 3s");
}

#[test]
fn a_message_on_an_alert_brings_the_next_card() {
    let mut bench = Bench::empty(80, 24);
    for run in 1..=2 {
        let Event::Opened(mut alert) = sample::approval(run, 1, "git push") else { unreachable!() };
        alert.detail = crate::run::RequestDetail::Alert { remedy: format!("Remedy {run}.") };
        sample::created(&format!("run-{run}"), "Loop").into_iter().for_each(|event| bench.happen(run, event));
        bench.happen(run, Event::Opened(alert));
    }
    bench.press("i").shows("Remedy 1.").press("m").type_in("try less").press("enter");
    bench.happen(1, Event::Closed { request: RequestId(1), decision: None });
    bench.lacks("decided elsewhere").shows("Remedy 2.");
}
