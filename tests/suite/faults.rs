//! Things that break around a run: each gets a clear message, and harms no other run.

use std::fs;

use serde_json::json;

use crate::support::socket::Socket;
use crate::support::{World, assert_contains, eventually, files, is_alive, read, write};

/// Another run starts, works and is accepted.
#[track_caller]
fn assert_others_work(world: &World) {
    world.finish("other", json!([{"edit": "other.txt", "text": "fine\n"}]));
    world.ok(&["accept", "other"]);
    assert_eq!(read(&world.project.join("other.txt")), "fine\n");
}

/// Leaves the agent's process there, reading nothing and saying nothing.
fn freeze(world: &World, agent: &str) -> String {
    let pid = world.heard(agent)[0]["pid"].to_string();
    world.shell(&format!("kill -STOP {pid}"));
    pid
}

#[test]
fn a_deleted_workspace_is_never_taken_for_work_and_can_be_brought_back() {
    let world = World::new();
    let edit = json!({"edit": "notes.txt", "text": "kept\n"});
    world.finish("idle", json!([edit]));
    let wait = json!({"await": world.gate("deleted")});
    world.start("busy", json!([[edit, {"read": "notes.txt"}, wait, {"read": "notes.txt"}]]), &[]);
    eventually("the edit", || (world.log("busy").len() == 2).then_some(()));
    let (checkout, work) = (files(&world.project), files(&world.workspace("idle")));
    ["idle", "busy"].iter().for_each(|run| fs::remove_dir_all(world.workspace(run)).unwrap());
    world.open_gate("deleted");
    eventually("the run to stop", || world.show("busy")["error"].as_object().map(drop));
    assert_contains(world.show("busy")["error"].to_string(), "workspace");
    assert_contains(world.fails(1, &["accept", "idle"]), "is gone\nResume the run");
    assert_eq!(files(&world.project), checkout);
    assert_contains(world.fails(1, &["discard", "idle"]), "notes.txt");
    for run in ["idle", "busy"] {
        assert_contains(world.ok(&["diff", run]), "+kept");
        let fork = format!("{run}-again");
        world.ok(&["fork", run, "--name", &fork]);
        world.settles(&fork, "ready");
        assert_eq!(files(&world.workspace(&fork)), work);
    }
    world.ok(&["discard", "busy", "--force"]);
    // As an editor that was open there would.
    write(&world.workspace("idle").join("notes.txt"), "saved late");
    assert_contains(world.fails(1, &["accept", "idle"]), "is gone");
    world.ok(&["rollback", "idle", "--to", "1"]);
    assert!(world.workspace("idle").join(".git").is_dir());
    assert_contains(world.ok(&["log", "idle"]), "Moved what lay in the place");
    assert_eq!(files(&world.workspace("idle")), work);
    assert_others_work(&world);
}

#[test]
fn a_deleted_store_does_not_stop_new_runs() {
    let world = World::new();
    for name in ["first", "second"] {
        // Only files that are older than this are remembered.
        std::thread::sleep(std::time::Duration::from_millis(100));
        world.finish(name, json!([{"edit": "notes.txt", "text": "new\n"}]));
        fs::remove_dir_all(world.root.join("foredeck/state/stores")).unwrap();
    }
    assert_contains(world.fails(1, &["accept", "first"]), "damaged");
    assert_eq!(read(&world.workspace("first").join("notes.txt")), "new\n");
}

#[test]
fn a_ruined_journal_is_named_and_its_workspaces_are_kept() {
    let world = World::new();
    world.finish("a", json!([{"edit": "notes.txt", "text": "new\n"}]));
    let (workspace, state) = (world.workspace("a"), world.root.join("foredeck/state"));
    world.ok(&["shutdown"]);
    let _ = fs::remove_file(state.join("journal.sqlite-wal"));
    write(&state.join("journal.sqlite"), "garbage ".repeat(1000));
    assert_contains(world.fails(1, &["list"]), "Move journal.sqlite");
    fs::remove_file(state.join("journal.sqlite")).unwrap();
    assert_contains(world.ok(&["gc"]), "the journal does not know it");
    assert_eq!(read(&workspace.join("notes.txt")), "new\n");
}

#[test]
fn an_agent_that_closes_its_output_and_lives_on_fails_its_run() {
    let world = World::new();
    world.configure("[agents.mute]\ncommand = ['sh', '-c', 'exec sleep 600 >&-']");
    world.ok(&["run", "task", "--agent", "mute", "--name", "a"]);
    world.settles("a", "failed");
    assert_contains(world.show("a")["error"].to_string(), "closed its output");
}

#[test]
fn an_agent_that_hangs_is_ended_by_a_pause_and_its_run_goes_on() {
    let world = World::new();
    world.start("a", json!([[{"say": "Thinking."}, {"await": world.gate("never")}], [{"say": "Back."}]]), &[]);
    eventually("its first words", || world.log("a").pop());
    let pid = freeze(&world, "a");
    assert_others_work(&world);
    world.ok(&["pause", "a"]);
    assert!(!is_alive(&pid));
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    assert_contains(world.ok(&["log", "a"]), "Back.");
}

#[test]
fn a_message_that_the_agent_never_read_before_a_crash_is_sent_again() {
    let world = World::new();
    world.start("a", json!({"load": true, "turns": [[{"say": "Done."}], [{"say": "Minded."}]]}), &[]);
    world.settles("a", "ready");
    freeze(&world, "a");
    // Longer than a pipe holds, so that it cannot be read whole after the crash either.
    world.ok(&["say", "a", &"Mind the rounding. ".repeat(6000)]);
    world.kill_supervisor();
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    assert_eq!(world.prompts("a").concat().matches("Mind the rounding.").count(), 6000);
}

#[test]
fn a_flood_and_a_client_that_stops_reading_hold_up_nobody() {
    let world = World::new();
    world.ok(&["list"]);
    let mut stalled = Socket::greet(&world).unwrap();
    stalled.ok(&json!({"watch": {"project": null, "after": null}}));
    world.start("flood", json!([[{"flood": world.gate("never")}]]), &[]);
    // Far more than the stalled client's socket holds.
    let said = || world.log("flood").first().map_or(0, |step| step["text"].as_str().unwrap().len());
    eventually("the flood", || (said() > 1 << 20).then_some(()));
    assert_others_work(&world);
    world.ok(&["pause", "flood"]);

    let newest = Socket::greet(&world).unwrap().ok(&json!({"list": {"project": null}}))["runs"]["sequence"].take();
    let mut next = 1;
    while next <= newest.as_u64().unwrap() {
        for record in stalled.frame().unwrap()["records"].as_array().unwrap() {
            assert_eq!(record["sequence"], next, "the client that reads again has missed something");
            next += 1;
        }
    }
}

#[test]
fn a_line_of_100_megabytes_or_too_deep_is_dropped_by_name() {
    let world = World::new();
    let (opening, closing) = ("[".repeat(100_000), "]".repeat(100_000));
    let deep = format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"update":{opening}{closing}}}}}"#);
    world.finish("a", json!([{"print": "0123456789", "times": 10_000_000}, {"print": deep}, {"say": "Still here."}]));
    let log = world.ok(&["log", "a"]);
    ["longer than 32 MiB", "127 levels", "Still here."].iter().for_each(|text| assert_contains(&log, text));
    assert_others_work(&world);
}

#[test]
fn of_clients_that_decide_one_request_at_once_exactly_one_wins() {
    let world = World::new();
    let ran = |round: usize| world.gate(&format!("ran-{round}"));
    let moves: Vec<_> = (0..8).map(|round| json!({"run": format!("printf . >> {}", ran(round).display())})).collect();
    world.start("a", json!([moves]), &[]);
    let mut clients = [(); 4].map(|()| Socket::greet(&world).unwrap());
    let mut winners = Vec::new();
    for round in 0..8 {
        let request = world.request_id("a");
        let decision = |client: usize| ["approve", "deny"][(client + round) % 2];
        for (number, client) in clients.iter_mut().enumerate() {
            client.send(&json!({"decide": {"request": request, "decision": {"decision": decision(number)}}}));
        }
        let replies = clients.each_mut().map(|client| client.reply().unwrap());
        let refusals = replies.iter().filter_map(|reply| reply.as_ref().err());
        assert_eq!(refusals.filter(|cause| cause.contains("already decided")).count(), 3, "{replies:?}");
        winners.push(decision(replies.iter().position(Result::is_ok).unwrap()));
    }
    world.settles("a", "ready");
    for (round, winner) in winners.into_iter().enumerate() {
        assert_eq!(fs::read(ran(round)).unwrap_or_default().len(), usize::from(winner == "approve"));
    }
}

#[test]
fn a_journal_cut_in_its_last_record_keeps_every_whole_one_and_reports_the_loss() {
    let world = World::new();
    world.finish("unharmed", json!([{"say": "Done."}]));
    world.finish("a", json!([{"edit": "notes.txt", "text": "kept\n"}]));
    world.ok(&["pause", "a"]);
    world.kill_supervisor();
    let newest = world.root.join("foredeck/state/journal.sqlite-wal");
    let bytes = fs::read(&newest).unwrap();
    write(&newest, &bytes[..bytes.len() - 100]);
    assert_eq!(world.show("a")["state"], "ready");
    let reports = || ["a", "unharmed"].map(|run| world.ok(&["log", run]).matches("The journal was damaged").count());
    assert_eq!(reports(), [1, 0]);
    world.kill_supervisor();
    assert_eq!(reports(), [1, 0], "a crash that loses nothing reports nothing");
    world.ok(&["accept", "a"]);
    assert_eq!(read(&world.project.join("notes.txt")), "kept\n");
}

#[test]
fn a_file_that_a_crash_left_half_restored_is_no_work_of_the_agents() {
    let world = World::new();
    world.finish("a", json!([{"edit": ".foredeck-notes.tmp", "text": "the agent's"}]));
    let work = files(&world.workspace("a"));
    for digits in ["0123abcd".to_owned(), "0123abcd".repeat(4)] {
        write(&world.workspace("a").join(format!("src/.foredeck-{digits}.tmp")), "half");
    }
    world.ok(&["accept", "a"]);
    assert!(files(&world.project) == work && world.show("a")["left_out"] == json!([]));
}

#[test]
fn a_sync_that_finds_its_files_already_there_is_still_verified() {
    let world = World::new();
    world.start("a", json!([[{"edit": "notes.txt", "text": "new\n"}]]), &["--check", "grep -q new notes.txt"]);
    world.settles("a", "ready");
    [world.project.clone(), world.workspace("a")].iter().for_each(|top| write(&top.join("mine.txt"), "mine\n"));
    world.ok(&["sync", "a"]);
    world.settles("a", "ready");
    world.ok(&["accept", "a"]);
}

#[test]
fn a_keeper_whose_supervisor_is_already_dead_starts_nothing() {
    let world = World::new();
    for (parent, starts) in [(u32::MAX, false), (std::process::id(), true)] {
        let mut keeper = world.command(&["keeper", "--", "touch", "started"]);
        assert_eq!(keeper.env("FOREDECK_KEEPER_PARENT", parent.to_string()).status().unwrap().success(), starts);
        assert_eq!(world.project.join("started").exists(), starts);
    }
}

#[test]
fn an_approval_shows_as_work_as_soon_as_it_is_given() {
    let world = World::new();
    world.start("a", json!([[{"run": "python3 -c 'import time; time.sleep(600)'"}]]), &[]);
    assert_eq!(world.json(&["approve", &world.request_id("a")])["state"], "working");
    assert_eq!((world.show("a")["state"].take(), world.json(&["inbox"])), (json!("working"), json!([])));
}

/// What `start` launches can use neither Landlock nor mounts.
#[cfg(target_os = "linux")]
pub fn without_landlock(start: impl FnOnce() + Send) {
    use landlock::{AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Landlock takes 16 layers, and the supervisor inherits this thread's. These forbid nothing.
            let all = AccessFs::MakeBlock | AccessFs::Refer;
            for _ in 0..16 {
                let layer = Ruleset::default().handle_access(all).and_then(Ruleset::create);
                let layer = layer.and_then(|layer| layer.add_rules(path_beneath_rules(["/"], all)));
                let _ = layer.and_then(|layer| layer.restrict_self());
            }
            start();
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn where_the_kernel_refuses_the_sandbox_the_run_says_that_it_has_none() {
    let world = World::new();
    without_landlock(|| world.start("a", json!([[{"say": "Done."}]]), &["--sandbox"]));
    world.settles("a", "ready");
    assert_eq!(world.show("a")["confinement"], "unavailable");
    assert_contains(world.ok(&["log", "a"]), "not sandboxed");
}
