//! Checkpoints and rollback, for whatever an agent does to its files.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::fault::hash_of;
use crate::support::terminal::Terminal;
use crate::support::{World, all_files, assert_contains, eventually, files, read, write};

pub fn commands(commands: &[&str]) -> Value {
    commands.iter().map(|command| json!({"run": command})).collect()
}

/// At `vendor`, holding `lib.txt`.
pub fn add_submodule(world: &World) {
    world.shell(
        "git init -q ../library; cd ../library; echo v1 > lib.txt; git add -A; git -c user.name=T -c user.email=t@t commit -qm v1
         cd ../shop; git -c protocol.file.allow=always submodule add -q ../library vendor; git commit -qm vendor",
    );
}

fn roll_back(world: &World, run: &str, step: usize) -> Value {
    world.json(&["rollback", run, "--to", &step.to_string()])
}

/// Runs each command as a step, then visits every step, out of order, and compares the files.
fn assert_exact(world: &World, steps: &[&str]) {
    world.start("a", json!([commands(steps)]), &["--approve", "ask"]);
    let (workspace, mut expected) = (world.workspace("a"), Vec::new());
    for _ in steps {
        let id = world.request_id("a");
        expected.push(files(&workspace));
        world.ok(&["approve", &id]);
    }
    world.settles("a", "ready");
    expected.push(files(&workspace));
    assert_eq!(expected[0], files(&world.project));
    assert!(world.log("a").iter().all(|step| step["status"] == "ok"), "{:#?}", world.log("a"));
    for step in (0..=steps.len()).map(|index| if index % 2 == 0 { index / 2 } else { steps.len() - index / 2 }) {
        roll_back(world, "a", step);
        assert_eq!(files(&workspace), expected[step], "after a rollback to step {step}");
    }
}

#[test]
fn every_kind_of_change_rolls_back_exactly() {
    let world = World::new();
    let odd_name = if cfg!(target_os = "linux") { "printf x > \"$(printf 'caf\\351')\"" } else { "printf x > café" };
    assert_exact(
        &world,
        &[
            "sed 's/beta/BETA/' notes.txt > new && mv new notes.txt && mv src/tax.py src/vat.py && rm .gitignore",
            "chmod 750 notes.txt && chmod 700 src && ln -s ../nowhere src/link && mkdir -p empty/inner",
            "rm notes.txt && mkdir notes.txt && printf '\\0\\1\\377' > notes.txt/binary && rm -r src && ln -s empty src",
            odd_name,
            "printf aaaa > same && touch -t 200101010000 same && sleep 0.2",
            "printf bbbb > same && touch -t 200101010000 same",
            "chmod 555 notes.txt",
            "chmod 755 notes.txt",
        ],
    );
}

#[test]
fn line_endings_and_filters_never_change_a_byte() {
    let world = World::new();
    world.shell(
        "git config core.autocrlf true; git config filter.big.clean 'tr a-z A-Z'; git config filter.big.smudge 'tr A-Z a-z'
         git config filter.big.required true; printf '*.dat filter=big\\n*.txt text eol=crlf\\n' > .gitattributes
         printf 'one\\r\\ntwo\\nthree\\r' > mixed.txt; printf 'payload' > model.dat; git add -A; git commit -qm filters; echo new > untracked.txt",
    );
    assert_exact(&world, &["printf 'x\\ny\\r\\n' > mixed.txt", "printf 'Mixed Case' > model.dat"]);
    roll_back(&world, "a", 0);
    assert_eq!(world.shell_in(&world.workspace("a"), "git status --short"), world.shell("git status --short"));
}

#[test]
fn submodules_and_nested_repositories_are_populated_private_and_covered() {
    let world = World::new();
    add_submodule(&world);
    let before = all_files(&world.project);
    assert_exact(
        &world,
        &[
            "echo v2 > vendor/lib.txt && cd vendor && git -c user.name=T -c user.email=t@t commit -qam v2 && git branch mine",
        ],
    );
    assert_eq!(all_files(&world.project), before);

    world.finish("b", commands(&["git init -q sub && echo inner > sub/inner.txt && echo new > notes.txt"]));
    assert_eq!(world.log("b")[0]["files"], json!(["notes.txt", "sub/inner.txt"]));
    assert_eq!(roll_back(&world, "b", 0)["not_covered"], json!(["sub/.git", "vendor/.git"]));
    assert!(!world.workspace("b").join("sub/inner.txt").exists());

    assert_eq!(world.show("b")["caveats"], json!([]));
    world.start("c", json!([]), &["--from", "HEAD"]);
    assert_eq!(world.show("c")["caveats"], json!(["Submodules are empty here: vendor"]));
}

#[test]
fn projects_of_every_shape_work() {
    let unborn = World::without_commit();
    write(&unborn.project.join("notes.txt"), "first\n");
    unborn.shell("git config --unset user.name; git config --unset user.email");
    let world = World::new();
    world.shell("git commit -q --allow-empty -m second; git clone -q --depth 1 \"file://$PWD\" ../shallow; git worktree add -q ../linked");
    let places = [
        (&unborn, "shop", "shop"),
        (&world, "shallow", "shallow"),
        (&world, "linked", "linked"),
        (&world, "shop/src", "shop"),
    ];
    for (index, (world, folder, top)) in places.into_iter().enumerate() {
        let name = format!("shape{index}");
        world.agent(
            &name,
            json!([commands(&["git status && git log --all && echo one > notes.txt", "echo two > notes.txt"])]),
        );
        let script = format!(
            "foredeck run task --agent {name} --name r --approve all --wait; foredeck rollback r --to 1; foredeck accept r"
        );
        world.shell_in(&world.root.join(folder), &script);
        assert_eq!(read(&world.root.join(top).join("notes.txt")), "one\n", "{folder}");
    }
}

#[test]
fn a_run_can_start_from_a_commit() {
    let world = World::new();
    world.shell("echo later > notes.txt; git commit -qam later; echo dirty > dirty.txt");
    world.start("a", json!([commands(&["echo new > new.txt"])]), &["--from", "HEAD~1", "--approve", "all"]);
    world.settles("a", "ready");
    assert_eq!(
        world.shell_in(&world.workspace("a"), "cat notes.txt; git status --short"),
        "alpha\nbeta\ngamma\n?? new.txt\n"
    );
    world.ok(&["accept", "a"]);
    assert_eq!(world.shell("cat notes.txt dirty.txt new.txt"), "later\ndirty\nnew\n");
}

#[test]
fn changed_ignore_rules_never_cost_a_file() {
    let world = World::new();
    write(&world.project.join("mine.txt"), "untracked\n");
    world.finish(
        "a",
        commands(&[
            "echo secret > keys.log",
            "printf 'data/\\nmine.txt\\n' > .gitignore && mkdir data && echo rows > data/rows.csv",
        ]),
    );
    assert_eq!(roll_back(&world, "a", 1)["not_covered"], json!(["data"]));
    assert_eq!(world.shell_in(&world.workspace("a"), "cat keys.log data/rows.csv"), "secret\nrows\n");
    roll_back(&world, "a", 2);
    world.ok(&["accept", "a"]);
    assert_eq!(read(&world.project.join("mine.txt")), "untracked\n", "newly ignored is not deleted");
}

#[test]
fn ignored_files_of_the_checkout_leave_no_trace_in_a_workspace() {
    let world = World::new();
    world.shell("mkdir .cache build; echo '*' > .cache/.gitignore; touch .cache/entry build/out debug.log");
    world.finish("a", json!([]));
    assert_eq!(world.shell_in(&world.workspace("a"), "ls -A"), ".git\n.gitignore\nnotes.txt\nsrc\n");
}

#[test]
fn the_agents_commits_stay_reachable_and_the_rollback_can_be_undone() {
    let world = World::new();
    world.finish(
        "a",
        commands(&[
            "echo one > notes.txt",
            "git commit -qam work && git checkout -qb side",
            "git reset -q --hard HEAD~1 && git checkout -q main",
        ]),
    );
    let workspace = world.workspace("a");
    let commit = world.shell_in(&workspace, "git rev-parse main");
    assert_contains(
        world.ok(&["rollback", "a", "--to", "1", "--note", "try again"]),
        "later commits are kept in refs/heads/rolled-back/",
    );
    assert_eq!(world.shell_in(&workspace, "git status --short; git log --format=%s"), " M notes.txt\nstart\n");
    assert_contains(world.shell_in(&workspace, "git for-each-ref"), commit.trim());
    assert_eq!(
        world.log("a").iter().map(|step| step["rolled_back"] == true).collect::<Vec<_>>(),
        [false, true, true, false, false]
    );

    let kept = world.shell_in(&workspace, "git branch --list 'rolled-back/*'");
    roll_back(&world, "a", 3);
    assert_eq!(world.shell_in(&workspace, "git rev-parse HEAD"), commit);
    assert_eq!(world.shell_in(&workspace, "git branch --list 'rolled-back/*'"), kept, "going forward leaves no commit");
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[1], "rolled back the workspace to step 1");
    assert_contains(&world.prompts("a")[1], "try again");
}

#[test]
fn a_rollback_names_the_users_edit_that_it_undoes_and_the_log_the_push_that_it_does_not() {
    let world = World::new();
    world.shell("git init -q --bare ../remote.git; git remote add origin ../remote.git");
    world.finish("a", json!([{"edit": "a.txt", "text": "a"}, {"run": "git push -q origin main"}]));
    write(&world.workspace("a").join("mine.txt"), "mine");
    assert_contains(world.ok(&["rollback", "a", "--to", "0"]), "undo your   step 3: By hand");
    let log = world.ok(&["log", "a"]);
    let line = |part| log.lines().find(|line| line.contains(part)).unwrap();
    assert_contains(line("a.txt"), " rolled back)");
    assert_contains(line("Pushed"), "not undone by the rollback)");
    assert_eq!(world.log("a")[1]["not_undone"], true);
}

#[test]
fn a_preview_changes_nothing_and_names_what_cannot_be_undone() {
    let world = World::new();
    world.shell("git init -q --bare ../remote.git; git remote add origin ../remote.git");
    world.finish(
        "a",
        commands(&["echo one > notes.txt", "git push -q origin main", "mkdir build && echo x > build/out"]),
    );
    let preview = world.json(&["rollback", "a", "--to", "0", "--dry-run"]);
    assert_eq!((&preview["changes"][0]["path"], &preview["not_covered"]), (&json!("notes.txt"), &json!(["build"])));
    assert_contains(preview["not_undone"].to_string(), "step 2");
    assert_eq!(
        (read(&world.workspace("a").join("notes.txt")), &world.show("a")["state"]),
        ("one\n".to_owned(), &json!("ready"))
    );
}

#[test]
fn a_rollback_touches_no_other_run_and_stops_what_is_still_writing() {
    let world = World::new();
    world.finish("a", commands(&["echo from-a > notes.txt"]));
    world.finish("b", commands(&["(while true; do echo from-b >> notes.txt; sleep 0.01; done) > /dev/null 2>&1 &"]));
    roll_back(&world, "b", 0);
    std::thread::sleep(std::time::Duration::from_millis(200));
    let notes =
        [world.workspace("a"), world.workspace("b"), world.project.clone()].map(|top| read(&top.join("notes.txt")));
    assert_eq!(notes, ["from-a\n", "alpha\nbeta\ngamma\n", "alpha\nbeta\ngamma\n"]);
}

#[test]
fn steps_that_overlap_share_a_checkpoint_and_the_last_carries_the_diff() {
    let world = World::new();
    let call = |id: &str, status: &str| json!({"update": "tool_call", "fields": {"toolCallId": id, "kind": "execute", "status": status, "rawInput": {"command": id}}});
    let moves =
        json!([call("first", "in_progress"), {"edit": "a.txt", "text": "a", "ask": false}, call("first", "completed")]);
    world.finish("a", moves);
    let log = world.log("a");
    assert_eq!((&log[0]["shared_until"], &log[0]["checkpoint"]), (&json!(2), &log[1]["checkpoint"]));
    assert_eq!(world.ok(&["diff", "a", "--step", "1"]), "");
    assert_contains(world.ok(&["diff", "a", "--step", "2"]), "a.txt");
    assert_contains(world.ok(&["log", "a"]), "unasked, shared checkpoint");
}

#[test]
fn the_diff_is_a_patch_that_git_applies() {
    let world = World::new();
    world.shell("printf 'a\\r\\nb\\r\\n' > dos.txt; printf '\\0old' > old.bin; ln -s notes.txt link; git add -A; git commit -qm more");
    world.finish("a", commands(&[
        "printf 'alpha\\nBETA' > notes.txt; printf 'a\\r\\nc\\rd\\r\\n' > dos.txt; chmod +x src/tax.py; rm .gitignore link; echo text > link",
        "seq 3000 | tr 1 '\\0' > old.bin; touch empty; echo x > 'with space.txt'; echo y > 'quo\"té.txt'; ln -s src new-link",
    ]));
    world.shell("git clone -q . ../whole; git clone -q . ../stepwise; foredeck diff a > ../all.patch; git -C ../whole apply ../all.patch
         for step in 1 2; do foredeck diff a --step $step | git -C ../stepwise apply; done");
    for copy in ["whole", "stepwise"] {
        assert_eq!(files(&world.root.join(copy)), files(&world.workspace("a")), "{copy}");
    }
}

fn size_of(folder: &Path) -> usize {
    all_files(folder).values().map(|(_, content)| content.len()).sum()
}

#[test]
fn a_patch_that_is_not_utf8_is_still_text_in_json() {
    let world = World::new();
    world.finish("a", commands(&[r"printf 'caf\351\n' > latin.txt"]));
    let diff = world.json(&["diff", "a"]);
    assert_contains(diff["patch"].as_str().unwrap(), "+caf\u{fffd}");
    let exact = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, diff["patch_base64"].as_str().unwrap());
    assert_eq!(exact.unwrap(), world.command(&["diff", "a"]).output().unwrap().stdout);
}

#[test]
fn a_large_file_stays_out_of_the_store_and_still_arrives_on_accept() {
    let world = World::new();
    let make = "head -c 50000000 /dev/urandom > model.bin";
    world.finish("a", commands(&[make, make, make]));
    assert!(world.log("a").iter().all(|step| step["not_saved"] == json!(["model.bin"])));
    assert!(size_of(&world.root.join("foredeck/state/stores")) < 100_000);
    assert_eq!(roll_back(&world, "a", 0)["not_covered"], json!(["model.bin"]));
    assert_contains(world.fails(1, &["discard", "a"]), "model.bin");
    world.ok(&["accept", "a"]);
    world.shell(&format!("cmp model.bin {}/model.bin", world.workspace("a").display()));
}

#[test]
fn the_journal_does_not_grow_with_ignored_files() {
    let journal_size = |ignored: usize| {
        let world = World::new();
        let mut steps = vec![json!({"run": format!("mkdir build && cd build && seq {ignored} | xargs touch")})];
        steps.extend((0..200).map(|step| json!({"edit": "notes.txt", "text": format!("{step}\n")})));
        world.finish("a", steps.into());
        assert_eq!(world.shell("git for-each-ref --format='%(refname)'"), "refs/heads/main\n");
        let journal = rusqlite::Connection::open(world.root.join("foredeck/state/journal.sqlite")).unwrap();
        journal.query_row("SELECT max(length(event)) FROM events", [], |row| row.get::<_, i64>(0)).unwrap()
    };
    assert!(journal_size(20_000) < journal_size(1) + 100);
}

#[test]
fn a_damaged_object_fails_only_the_checkpoints_that_need_it() {
    let world = World::new();
    world.finish("a", commands(&["echo one > notes.txt", "echo two > notes.txt", "echo three > notes.txt"]));
    world.ok(&["shutdown"]);
    let store = std::fs::read_dir(world.root.join("foredeck/state/stores")).unwrap().next().unwrap().unwrap().path();
    let newest = world.log("a")[2]["checkpoint"].as_str().unwrap().to_owned();
    for id in [blake3::hash(b"two\n").to_string(), blake3::hash(b"three\n").to_string(), newest] {
        write(&store.join(&id[..2]).join(&id[2..]), "");
    }
    assert_contains(world.fails(1, &["rollback", "a", "--to", "2"]), "damaged");
    assert_eq!(read(&world.workspace("a").join("notes.txt")), "three\n");
    // What the workspace still held has been saved again.
    for (step, text) in [(1, "one\n"), (3, "three\n")] {
        roll_back(&world, "a", step);
        assert_eq!(read(&world.workspace("a").join("notes.txt")), text);
    }
}

#[test]
fn a_crash_in_the_middle_of_a_checkpoint_needs_no_repair() {
    let world = World::new();
    world.start(
        "a",
        json!([commands(&["mkdir many && for n in $(seq 4000); do echo $n > many/$n; done"])]),
        &["--approve", "all"],
    );
    let store = std::fs::read_dir(world.root.join("foredeck/state/stores")).unwrap().next().unwrap().unwrap().path();
    eventually("the checkpoint to begin", || (std::fs::read_dir(&store).unwrap().count() > 100).then_some(()));
    world.kill_supervisor();
    let expected = files(&world.workspace("a"));
    roll_back(&world, "a", 0);
    assert!(!world.workspace("a").join("many").exists());
    roll_back(&world, "a", 1);
    assert_eq!(files(&world.workspace("a")), expected);
}

#[test]
fn a_failed_checkpoint_pauses_the_run_and_is_never_recorded_as_good() {
    let world = World::new();
    world.start(
        "a",
        json!([commands(&["mkdir -p $(seq 210 | sed 's/.*/d/' | tr '\\n' /)", "echo next > next.txt"])]),
        &["--approve", "all"],
    );
    world.settles("a", "paused");
    assert_contains(world.show("a")["error"]["cause"].as_str().unwrap(), "a checkpoint failed");
    assert_eq!(world.log("a")[0]["checkpoint"], Value::Null);
    assert!(!world.workspace("a").join("next.txt").exists());
}

#[test]
fn a_path_that_cannot_be_restored_fails_the_rollback_by_name() {
    let world = World::new();
    world.finish("a", commands(&["echo new > notes.txt"]));
    // A folder in the way of the temporary file stops even root, which ignores permissions.
    let path = world.workspace("a").join("notes.txt");
    let obstacle = format!(".foredeck-{:.32}.tmp/.git", hash_of(&path));
    std::fs::create_dir_all(path.with_file_name(obstacle)).unwrap();
    assert_contains(world.fails(1, &["rollback", "a", "--to", "0"]), "notes.txt");
    assert_eq!(world.log("a").last().unwrap()["status"], "failed");
    assert_eq!(read(&path), "new\n");
}

#[test]
fn no_agent_starts_without_a_sound_workspace() {
    let world = World::new();
    world.agent("a", json!([]));
    world.shell("echo '*.txt filter=bigfiles' > .gitattributes; git config filter.bigfiles.clean no-such-program; git config filter.bigfiles.required true");
    assert_contains(world.fails(1, &["run", "task", "--agent", "a"]), "bigfiles");
    assert!(world.heard("a").is_empty());
}

#[test]
fn a_home_folder_is_copied_only_after_its_size_was_shown_and_confirmed() {
    let world = World::new();
    world.agent("a", json!([]));
    world.shell("git init -q ../home; head -c 2048 /dev/zero > ../home/photo.jpg");
    let run = |flags: &[&str]| {
        world
            .command(&[&["run", "task", "--agent", "a"], flags].concat())
            .current_dir(world.root.join("home"))
            .output()
            .unwrap()
    };
    let errors = String::from_utf8(run(&[]).stderr).unwrap();
    assert_contains(&errors, "your whole home folder");
    assert_contains(&errors, "(1 file, 2.0 KiB)");
    assert!(!world.root.join("foredeck/state/stores").exists());
    assert!(run(&["--whole-home", "--wait"]).status.success());
}

#[test]
fn foredecks_own_state_is_never_copied_even_from_inside_the_project() {
    let world = World::new();
    world.agent("a", json!([]));
    let script = "mkdir .fd; cp ../foredeck/config.toml .fd; export FOREDECK_HOME=$PWD/.fd; trap 'foredeck shutdown > /dev/null' EXIT
        foredeck run task --agent a --wait > /dev/null; ls .fd/state/runs/1/workspace/shop/.fd";
    assert_eq!(world.shell(script), "config.toml\n");
}

#[test]
fn copying_a_huge_project_shows_progress_and_can_be_stopped() {
    let world = World::new();
    world.agent("a", json!([]));
    world.shell("python3 -c 'import os\nfor n in range(100_000):\n n % 1000 or os.mkdir(f\"d{n // 1000}\"); open(f\"d{n // 1000}/{n}\", \"w\").write(str(n))'");
    let mut terminal = Terminal::open(&world, &[]);
    let mut run = world
        .command(&["run", "task", "--agent", "a", "--name", "big"])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    terminal.sees("paths read");
    terminal.press("?", "DASHBOARD");
    terminal.escape("DASHBOARD");
    terminal.press("p", "PAUSED");
    run.wait().unwrap();
    assert!(world.heard("a").is_empty());
    assert_contains(world.fails(1, &["rollback", "big", "--to", "0"]), "no workspace yet");
}

/// A write in each step, then at once a request. `FOREDECK_WRITES=1000` runs it longer.
#[test]
fn write_then_ask_many_times_in_a_row_misses_no_change() {
    let writes: usize = std::env::var("FOREDECK_WRITES").map_or(100, |count| count.parse().unwrap());
    let world = World::new();
    // Mostly the same size in the same few files, which no stamp tells apart; now and then a new folder.
    let path = |number: usize| match number % 10 {
        0 => format!("new/{number}/deep/file.txt"),
        1..6 => "notes.txt".to_owned(),
        other => format!("src/{other}.txt"),
    };
    let edit = |number: usize| json!({"edit": path(number), "text": format!("write {number:06}\n")});
    world.start("a", json!([(0..writes).map(edit).collect::<Value>()]), &["--approve", "all"]);
    assert_eq!(world.ok(&["wait", "a", "--timeout", "900"]).trim(), "ready");

    let steps = world.log("a");
    assert_eq!(steps.len(), writes);
    for (number, step) in steps.iter().enumerate() {
        assert_eq!((&step["files"], &step["changes"]["files"]), (&json!([path(number)]), &json!(1)), "{step}");
        assert_contains(
            world.ok(&["diff", "a", "--step", &(number + 1).to_string()]),
            &format!("+write {number:06}\n"),
        );
    }
}

#[test]
fn a_command_that_writes_through_a_link_or_a_mapping_carries_its_own_diff() {
    let world = World::new();
    let mapper = "import mmap, time; file = open('src/tax.py', 'r+b'); kept = mmap.mmap(file.fileno(), 0); \
                  kept[0] = 68; open('../written', 'w'); time.sleep(600)";
    let mapped = format!("python3 -c \"{mapper}\" > /dev/null 2>&1 & until test -e ../written; do sleep 0.05; done");
    let steps = ["sleep 0.1", "ln notes.txt ../outside && echo more >> ../outside && rm ../outside", &mapped, "true"];
    world.finish("a", commands(&steps));
    let changed: Vec<_> = world.log("a").iter().map(|step| step["files"].clone()).collect();
    assert_eq!(changed, [json!([]), json!(["notes.txt"]), json!(["src/tax.py"]), json!([])]);
}

#[test]
fn a_rollback_names_a_virtualenv_once() {
    let world = World::new();
    let install = "mkdir -p .venv/bin .venv/lib; cd .venv; echo '*' > .gitignore; touch pyvenv.cfg bin/a lib/a";
    world.finish("r", commands(&[install, "echo a > a.md"]));
    let report = world.ok(&["rollback", "r", "--to", "1"]);
    assert!(report.contains("not covered .venv (") && !report.contains(".venv/"), "{report}");
}

#[test]
fn an_edit_that_changes_nothing_says_so_unless_no_checkpoint_holds_the_file() {
    let world = World::new();
    let outside = world.root.join("outside.txt");
    write(&outside, "a\n");
    write(&world.project.join("sub/a.txt"), "a\n");
    write(&world.project.join("sub/b.txt"), "b\n");
    let commands = [
        "sed -i s/x/y/ sub/a.txt".to_owned(),
        "cd sub && sed -i s/a/y/ ./a.txt b.txt".to_owned(),
        "sed -i s/b/c/ sub/*.txt".to_owned(),
        format!("sed -i s/a/b/ {}", outside.display()),
    ];
    world.finish("a", commands.iter().map(|command| json!({"run": command})).collect());
    let steps = world.log("a").into_iter().filter(|step| step["kind"] == "command");
    let summaries: Vec<_> = steps.map(|step| step["summary"].as_str().unwrap().to_owned()).collect();
    let results: Vec<_> = summaries.iter().map(|it| it.split_once(": ").map(|(_, result)| result)).collect();
    assert_eq!(results, [Some("no change"), Some("no change to b.txt"), None, None], "{summaries:?}");
}

#[test]
fn what_was_staged_does_not_outlast_a_rollback_or_a_reject() {
    let world = World::new();
    let staged = "echo bad > bad.txt; echo bad >> one.txt; git mv notes.txt moved.txt; git add -A; rm bad.txt";
    world.finish("a", commands(&["echo one > one.txt; echo two > two.txt; git add two.txt", staged]));
    let (workspace, status) = (world.workspace("a"), "git status --short --no-renames");
    world.ok(&["rollback", "a", "--to", "1"]);
    assert_eq!(world.shell_in(&workspace, status), "A  two.txt\n?? one.txt\n");
    world.ok(&["reject", "a", "two.txt"]);
    assert_eq!(world.shell_in(&workspace, status), "?? one.txt\n");
}

#[test]
fn a_push_that_fails_behind_a_pipe_is_a_failed_step() {
    let world = World::new();
    world.finish("a", commands(&["git push nowhere main 2>&1 | tail"]));
    let step = &world.log("a")[0];
    assert_eq!(step["status"], "failed");
    assert_contains(step["summary"].as_str().unwrap(), "Tried to push");
}
