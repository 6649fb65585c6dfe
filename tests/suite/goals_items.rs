//! Backlogs and counts: the ledger, the `submit` tool and the controller.

use serde_json::{Value, json};

use crate::goals::{edit, progress, start, states, step_that, tally, tool_results};
use crate::support::{World, assert_contains, eventually, write};

pub const VERIFY: &str = r#"test -f "done/$FOREDECK_ITEM" || { echo "done/$FOREDECK_ITEM is missing"; exit 1; }"#;

pub fn start_backlog(world: &World, items: &str, script: Value, verify: &str) {
    let list = world.root.join("items.txt");
    write(&list, items);
    start(world, script, &["--items", list.to_str().unwrap(), "--verify", verify]);
}

pub fn finish(item: &str) -> Value {
    edit(&format!("done/{item}"), "")
}

pub fn submit(items: &[&str]) -> Value {
    json!({"tool": "submit", "arguments": {"items": items}})
}

fn numbers(last: usize) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

fn given(message: &str) -> Vec<&str> {
    message.lines().filter_map(|line| line.strip_prefix("- ")).collect()
}

#[test]
fn an_agent_that_never_calls_a_tool_is_led_through_an_untidy_list() {
    let world = World::new();
    let turns = json!([[finish("b"), {"say": "All three are done."}], [finish("a"), finish("c d")]]);
    start_backlog(&world, "\u{feff}a \r\n\r\n b\r\n./a\r\nc d", turns, VERIFY);
    world.settles("a", "ready");
    let prompts = world.prompts("a");
    assert_eq!(given(&prompts[0]), ["a", "b", "c d"]);
    assert_eq!(given(&prompts[1]), ["a", "c d"]);
    for expected in ["1 of 3 items verified", "done/a is missing", "do not repeat: b", "editing without submitting"] {
        assert_contains(&prompts[1], expected);
    }
    assert_eq!(step_that(&world, "Said it was done")["summary"], "Said it was done; 1 of 3 items verified. Sent back.");
    assert_eq!(tally(&world), (3, 3));
}

#[test]
fn submit_says_what_counts_and_why_the_rest_does_not() {
    let world = World::new();
    let moves = json!([finish("a"), submit(&["a", "b", "z"]), submit(&["./a"]), {"tool": "progress"}, submit(&[]),
        {"await": world.gate("go")}, finish("b"), finish("c"), {"tool": "submit", "arguments": {"items": "b\nc"}}]);
    start_backlog(&world, "a\nb\nc\n", json!([moves]), VERIFY);
    let replies = eventually("the replies", || Some(tool_results(&world)).filter(|replies| replies.len() == 4));
    for expected in ["1 accepted, 1 rejected", "Rejected b: done/b is missing", "ignored: z", "; 2 remaining"] {
        assert_contains(&replies[0], expected);
    }
    assert_contains(&replies[1], "Duplicates, not counted again: ./a");
    assert_eq!(given(&replies[2]), ["b", "c"]);
    assert_contains(&replies[3], "no items were given");
    assert_eq!(states(&world), ["a verified", "b rejected", "c pending"]);
    let goal = world.json(&["goal", "a"]);
    assert_eq!((&goal["drift"], &goal["rows"][1]["reason"]), (&json!(1), &json!("done/b is missing")));
    world.open_gate("go");
    world.settles("a", "ready");
    assert_contains(&tool_results(&world)[4], "2 accepted, 0 rejected");
    assert_eq!(world.json(&["goal", "a"])["history"].as_array().unwrap().last().unwrap()[1], 3);
}

#[test]
fn a_count_takes_no_spelling_of_an_item_twice() {
    let world = World::new();
    let spellings = ["x/caf\u{e9}", " x/caf\u{e9} ", "./x//cafe\u{301}", "x/y/../caf\u{e9}/", "wrong"];
    let turns = json!([[submit(&spellings), submit(&["x/caf\u{e9}"])], [{"say": "Found one.\n- SUBMIT: `x/tea`\n"}]]);
    start(&world, turns, &["--count", "2", "--verify", "case $FOREDECK_ITEM in x/*) ;; *) echo not in x; false; esac"]);
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[1], "wrong (not in x)");
    assert_contains(&world.prompts("a")[1], "Find 1 more");
    assert_eq!(states(&world), ["x/caf\u{e9} verified", "wrong rejected", "x/tea verified"]);
    let expected = json!({"verified": 2, "claimed": 3, "target": 2, "stale": false, "duplicates": 4, "false_completions": 1, "gained": 2});
    assert_eq!(progress(&world), expected);
}

#[test]
fn an_item_that_broke_is_found_on_the_final_files_even_in_a_long_list() {
    let world = World::new();
    let all: Vec<_> = (1..=250).map(|number| number.to_string()).collect();
    let first = json!([{"run": "mkdir done; cd done; seq 250 | xargs touch"}, {"tool": "submit", "arguments": {"items": all[..249]}},
        {"run": "rm done/7"}, submit(&["250"])]);
    start_backlog(&world, &numbers(250), json!([first, [{"await": world.gate("go")}, finish("7")]]), VERIFY);
    eventually("the second turn", || (world.prompts("a").len() == 2).then_some(()));
    assert_contains(&world.prompts("a")[1], "- 7\n    passed before, and now fails");
    eventually("the verdict", || (tally(&world) == (249, 250)).then_some(()));
    assert_eq!(states(&world)[6], "7 regressed");
    world.open_gate("go");
    world.settles("a", "ready");
}

#[test]
fn an_item_that_keeps_failing_is_put_off_and_comes_back() {
    let world = World::new();
    let rest = json!({"run": "mkdir done; cd done; seq 2 30 | xargs touch"});
    let turns = json!([[submit(&["1"]), submit(&["1"]), rest], [finish("1")]]);
    start_backlog(&world, &numbers(30), turns, VERIFY);
    world.settles("a", "ready");
    let replies = tool_results(&world);
    assert_eq!(given(&replies[0])[0], "1");
    assert!(!given(&replies[1]).contains(&"1"), "{}", replies[1]);
    assert_contains(&replies[1], "for later, as they keep failing: 1 (");
    assert_eq!(given(&world.prompts("a")[1]), ["1"]);
}

#[test]
fn messages_do_not_grow_with_the_backlog() {
    let lengths = [40, 1000].map(|size| {
        let world = World::new();
        start_backlog(
            &world,
            &numbers(size),
            json!([[finish("3"), submit(&["3"])], [{"await": world.gate("never")}]]),
            VERIFY,
        );
        eventually("the second turn", || (world.prompts("a").len() == 2).then_some(()));
        world.prompts("a").concat().len() + tool_results(&world).concat().len()
    });
    assert!(lengths[1] < lengths[0] + 40, "{lengths:?}");
}

#[test]
fn the_ledger_follows_a_rollback_and_its_undoing_and_survives_a_crash() {
    let world = World::new();
    let moves = json!([finish("a"), submit(&["a"]), finish("b"), submit(&["b", "c"]), {"await": world.gate("never")}]);
    start_backlog(&world, "a\nb\nc\n", json!([moves]), VERIFY);
    eventually("both submissions", || (tool_results(&world).len() == 2).then_some(()));
    world.kill_supervisor();
    assert_eq!(states(&world), ["a verified", "b verified", "c rejected"]);

    let [early, late] = ["1 of 3", "2 of 3"].map(|tally| step_that(&world, tally)["step"].to_string());
    world.ok(&["rollback", "a", "--to", &early]);
    assert_eq!(states(&world), ["a verified", "b pending", "c pending"]);
    assert_eq!(progress(&world)["stale"], false);
    world.ok(&["rollback", "a", "--to", "0"]);
    assert_eq!(tally(&world), (0, 3));
    world.ok(&["rollback", "a", "--to", &late]);
    assert_eq!(states(&world), ["a verified", "b verified", "c rejected"]);
}

#[test]
fn editing_a_backlog_keeps_what_still_holds() {
    let world = World::new();
    start_backlog(&world, "a\nb\n", json!([[finish("b"), submit(&["b"]), {"await": world.gate("never")}]]), VERIFY);
    eventually("the submission", || (tool_results(&world).len() == 1).then_some(()));
    world.ok(&["pause", "a"]);
    write(&world.root.join("other.txt"), "b\nc\nd\n");
    world.ok(&["goal", "a", "--items", "../other.txt"]);
    assert_eq!(states(&world), ["b verified", "c pending", "d pending"]);
    world.ok(&["goal", "a", "--verify", "false"]);
    assert_eq!(states(&world), ["b attempted", "c pending", "d pending"]);
    world.ok(&["rollback", "a", "--to", &step_that(&world, "Submitted")["step"].to_string()]);
    assert_eq!(tally(&world), (0, 3), "a verdict of the old verifier came back");
}

#[test]
fn a_gate_gives_only_the_count_and_without_a_controller_the_run_stops() {
    for (controller, state) in [("gate", "ready"), ("off", "waiting")] {
        let world = World::new();
        world.configure(&format!("[goals]\ncontroller = '{controller}'"));
        start_backlog(&world, "a\nb\n", json!([[finish("a")], [finish("b")]]), VERIFY);
        world.settles("a", state);
        let prompts = world.prompts("a");
        assert_eq!(prompts.len(), if controller == "gate" { 2 } else { 1 });
        assert!(given(&prompts.concat()).is_empty());
    }
}

#[test]
fn an_agent_that_can_be_steered_hears_of_its_habit_in_the_middle_of_a_turn() {
    let world = World::new();
    let mut moves: Vec<_> = (0..35).map(|number| json!({"read": format!("file-{number}"), "ask": false})).collect();
    moves.push(json!({"await": world.gate("never")}));
    start_backlog(&world, "a\n", json!({"steering": true, "turns": [moves]}), VERIFY);
    let steering = eventually("a nudge", || world.calls("a", "_session/steering").pop());
    assert_contains(steering.to_string(), "reading without changing any file");
}

#[test]
fn submitting_one_by_one_is_no_loop_while_items_pass_but_flipping_a_plan_is() {
    let world = World::new();
    let items: Vec<_> = (0..45).map(|item| item.to_string()).collect();
    let submit = |items: &[String]| json!({"tool": "submit", "arguments": {"items": items}});
    let moves: Vec<_> =
        [submit(&items), json!({"edit": "fixed", "text": ""})].into_iter().chain(items.chunks(1).map(submit)).collect();
    world.start("a", json!({"turns": [moves], "steering": true}), &["--count", "45", "--verify", "test -e fixed"]);
    world.settles("a", "ready");
    assert!(!world.ok(&["log", "a"]).contains("Nudged"));

    let flips = ["pending", "completed"].repeat(15).into_iter().map(|status| json!({"plan": [["Think", status]]}));
    world.start("b", json!([flips.chain([json!({"await": world.gate("never")})]).collect::<Value>()]), &[]);
    crate::support::eventually("a nudge", || world.ok(&["log", "b"]).contains("Nudged").then_some(()));
}
