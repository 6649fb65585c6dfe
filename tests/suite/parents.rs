//! Runs that start after others, on their files.

use serde_json::json;

use crate::support::{World, assert_contains, eventually, read, write};

fn edit(path: &str, text: &str) -> serde_json::Value {
    json!({"edit": path, "text": text})
}

#[test]
fn a_child_starts_on_its_verified_parents_falls_behind_them_and_lands_after_them() {
    let world = World::new();
    let turns = json!([[{"await": world.gate("api")}], [edit("notes.txt", "ALPHA\nbeta\ngamma\n")], [edit("later.txt", "x\n")]]);
    world.start("api", turns, &["--approve", "all", "--check", "grep -q ALPHA notes.txt"]);
    world.finish("web", json!([edit("notes.txt", "alpha\nbeta\nGAMMA\n")]));
    world.start("docs", json!([[{"run": "cp notes.txt docs.txt"}]]), &["--approve", "all", "--after", "api,web"]);
    let shown = world.show("docs");
    assert_eq!(
        [&shown["state"], &shown["now"], &shown["after"]],
        [&json!("queued"), &json!("Waiting for api"), &json!(["api", "web"])]
    );
    assert_contains(world.ok(&["list"]), "docs ← api, web");
    world.open_gate("api");
    world.settles("docs", "ready");
    assert_eq!(read(&world.workspace("docs").join("docs.txt")), "ALPHA\nbeta\nGAMMA\n");
    assert!(!world.ok(&["diff", "docs"]).contains("notes.txt"));
    assert_eq!(world.show("docs")["behind"], json!(null));
    assert_contains(world.fails(1, &["accept", "docs"]), "builds on api");

    world.ok(&["say", "api", "One more"]);
    world.settles("api", "ready");
    assert_eq!(world.show("docs")["behind"]["files"], 1);
    world.ok(&["sync", "docs"]);
    assert!(world.workspace("docs").join("later.txt").exists());
    world.finish("other", json!([edit("other.txt", "x\n")]));
    let order = world.json(&["land", "--dry-run", "docs", "other", "web", "api"]);
    let names: Vec<_> = order.as_array().unwrap().iter().map(|result| &result["name"]).collect();
    assert_eq!(names, ["api", "web", "docs", "other"]);
    let landed = world.ok(&["land", "docs", "web", "api"]);
    assert!(landed.lines().last().unwrap().contains("docs"), "{landed}");
    assert_eq!(world.shell("git status --short"), " M notes.txt\n?? docs.txt\n?? later.txt\n");
    assert_contains(world.ok(&["accept", "api", "--undo"]), "still holds the work of docs, which builds on api");
}

#[test]
fn a_parent_that_gives_up_or_conflicts_holds_its_children_and_they_say_why() {
    let world = World::new();
    let give_up = json!({"tool": "give_up", "arguments": {"reason": "no schema"}});
    world.start(
        "api",
        json!([[give_up], [edit("notes.txt", "api\n")], [edit("notes.txt", "both\n")]]),
        &["--approve", "all"],
    );
    world.finish("web", json!([edit("notes.txt", "web\n")]));
    world.start("docs", json!([[edit("docs.txt", "x\n")]]), &["--approve", "all", "--after", "api", "--after", "web"]);
    assert_contains(world.fails(3, &["wait", "docs", "--timeout", "30"]), "Held, because api gave up: no schema");
    world.ok(&["say", "api", "Make one up"]);
    world.settles("api", "ready");
    eventually("the conflict", || world.show("docs")["now"].as_str()?.contains("does not merge").then_some(()));
    world.ok(&["rollback", "api", "--to", "0"]);
    world.ok(&["reject", "web", "notes.txt"]);
    world.ok(&["resume", "api"]);
    world.settles("api", "ready");
    world.settles("docs", "ready");
    assert_eq!(read(&world.workspace("docs").join("notes.txt")), "both\n");
}

#[test]
fn a_cycle_or_an_unknown_parent_starts_nothing() {
    let world = World::new();
    world.agent("a", json!([]));
    assert_contains(world.fails(1, &["run", "Work", "--agent", "a", "--after", "nobody"]), "no run named `nobody`");
    let rows = "name,task,agent,after\nfree,Work,a,\none,Work,a,two\ntwo,Work,a,one\nlast,Work,a,fre\n";
    write(&world.root.join("plan.csv"), rows);
    let refusal = world.fails(1, &["batch", "../plan.csv"]);
    assert_contains(&refusal, "it starts after two, and that leads into a cycle");
    assert_contains(&refusal, "Did you mean `free`?");
    assert_eq!(world.json(&["list"]), json!([]));
}

#[test]
fn fifty_dependent_tasks_land_in_order_across_a_crash_and_a_failed_parent() {
    let world = World::new();
    let parents = |task: usize| [task / 2, task.saturating_sub(7)].into_iter().filter(|&parent| parent > 0);
    // Each writes a file of its own, and notes which files it has seen.
    let work = format!(
        r#"while read -r line; do
            id=${{line#*'"id":'}}; id=${{id%%[,\}}]*}}; result='{{"protocolVersion":1,"sessionId":"s"}}'
            case $line in *'"id":'*) ;; *) continue ;; esac
            case $line in *session/prompt*)
                while [ $FOREDECK_RUN = t9 ] && [ ! -e {crash} ]; do touch {crash}.due; sleep 0.1; done
                [ $FOREDECK_RUN != t20 ] || [ -e {mended} ] || exit 1
                echo *.out > $FOREDECK_RUN.out; result='{{"stopReason":"end_turn"}}'
            esac
            echo "{{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}}"
        done"#,
        crash = world.gate("crash").display(),
        mended = world.gate("mended").display(),
    );
    world.program("worker", &work);
    world.configure("[agents.worker]\ncommand = ['worker']");
    let row = |task: usize| {
        let after: Vec<_> = parents(task).map(|parent| format!("t{parent}")).collect();
        json!({"name": format!("t{task}"), "task": "Work", "agent": "worker", "after": after, "check": format!("test -e t{task}.out")})
    };
    write(&world.root.join("plan.jsonl"), (1..=50).rev().map(|task| format!("{}\n", row(task))).collect::<String>());
    world.ok(&["batch", "../plan.jsonl"]);
    eventually("t9 to work", || world.gate("crash.due").exists().then_some(()));
    world.kill_supervisor();
    world.open_gate("crash");
    world.fails(1, &["batch", "../plan.jsonl", "--wait"]);
    assert_contains(world.show("t48")["now"].as_str().unwrap(), "Held, because t20 has failed");
    world.open_gate("mended");
    world.ok(&["resume", "t20"]);
    world.ok(&["batch", "../plan.jsonl", "--wait"]);

    let landed = world.ok(&["land"]);
    let place = |task: usize| landed.find(&format!("t{task}.out")).unwrap_or_else(|| panic!("t{task}: {landed}"));
    for task in 1..=50 {
        let seen = read(&world.project.join(format!("t{task}.out")));
        for parent in parents(task) {
            assert_contains(&seen, &format!("t{parent}.out"));
            assert!(place(parent) < place(task), "{landed}");
        }
    }
}

#[test]
fn a_child_does_not_collide_by_its_parents_changes_and_is_not_accepted_without_them() {
    let world = World::new();
    world.finish("api", json!([{"run": "echo one > api.txt; echo x > sizes.txt"}]));
    let flags = ["--approve", "all", "--after", "api"];
    world.start("web", json!([[{"run": "echo two >> api.txt"}]]), &flags);
    world.start("docs", json!([[{"run": "cp sizes.txt docs.txt"}]]), &flags);
    ["web", "docs"].iter().for_each(|run| world.settles(run, "ready"));
    assert!(!world.ok(&["show", "web"]).contains("your checkout changes"));
    world.ok(&["discard", "api", "--force"]);
    assert_contains(world.fails(1, &["accept", "docs"]), "docs builds on api, which was discarded");
    world.ok(&["sync", "docs"]);
    world.settles("docs", "ready");
    world.ok(&["accept", "docs"]);
    assert_eq!(world.shell("git status --short"), "?? docs.txt\n");
}

#[test]
fn a_child_goes_nowhere_without_a_parent_that_was_accepted_onto_a_branch() {
    let world = World::new();
    world.finish("db", json!([edit("db.txt", "db\n")]));
    for (name, parent, text) in [("api", "db", "db\napi\n"), ("web", "api", "db\napi\nweb\n")] {
        world.start(name, json!([[edit("db.txt", text)]]), &["--approve", "all", "--after", parent]);
        world.settles(name, "ready");
    }
    world.ok(&["accept", "db", "--branch", "db"]);
    assert_contains(world.fails(1, &["accept", "api"]), "builds on db, which you accepted onto a branch");
    assert!(!world.command(&["land", "api", "--commit"]).output().unwrap().status.success());
    assert_eq!(world.shell("git status --short; git ls-files db.txt"), "");

    world.ok(&["accept", "api", "--branch", "api"]);
    assert_eq!(world.shell("git rev-parse api~; git show api:db.txt"), world.shell("git rev-parse db") + "db\napi\n");
    assert_contains(world.ok(&["sync", "web"]), "nothing newer");
    world.shell("git merge -q db");
    assert_contains(world.fails(1, &["accept", "web"]), "your checkout does not have");
    world.shell("git merge -q --squash api");
    world.ok(&["land", "web"]);
    assert_eq!(read(&world.project.join("db.txt")), "db\napi\nweb\n");
}

#[test]
fn a_child_follows_what_the_user_has_made_of_its_parents_merged_branch() {
    for merge in ["git merge -q db", "git merge -q --squash db; git commit -qm squash"] {
        let world = World::new();
        world.finish("db", json!([edit("db.txt", "db\n"), edit("debug.txt", "x\n")]));
        world.start("api", json!([[edit("api.txt", "api\n")]]), &["--approve", "all", "--after", "db"]);
        world.settles("api", "ready");
        world.shell(&format!("foredeck accept db --branch db; {merge}; git rm -q debug.txt; git commit -qm drop"));
        world.ok(&["land", "api"]);
        assert!(!world.workspace("api").join("debug.txt").exists());
        assert_eq!(world.shell("git status --short"), "?? api.txt\n");
    }
}
