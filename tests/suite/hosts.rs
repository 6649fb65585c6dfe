//! Runs on another machine. A second scratch world stands for it, reached by a pipe or by a real OpenSSH server.

use std::fs;

use serde_json::{Value, json};

use crate::support::socket::Socket;
use crate::support::sshd::Sshd;
use crate::support::{Server, World, assert_contains, eventually, files, read, write};

struct Pair {
    here: World,
    there: World,
}

impl Pair {
    /// `transport` is given the command to run there, and makes the one to run here.
    fn new(transport: impl FnOnce(&World, &str) -> String) -> Self {
        let (here, there) = (World::new(), World::without_commit());
        let variables = there.environment().into_iter().map(|(name, value)| format!("{name}={} ", value.display()));
        let relay = format!("/usr/bin/env -i {}HOST_KEY=theirs foredeck relay", variables.collect::<String>());
        let (root, command) = (here.root.display(), transport(&there, &relay));
        here.program("link", &format!("[ ! -e {root}/cut ] || {{ echo No route >&2; exit 255; }}\necho $$ > {root}/link.pid\necho Welcome\nexec {command}"));
        here.configure("[hosts.big]\ncommand = ['link']");
        Self { here, there }
    }

    fn piped() -> Self {
        Self::new(|_, relay| relay.to_owned())
    }

    fn start(&self, name: &str, turns: Value, flags: &[&str]) {
        self.there.agent(name, turns);
        let mut command =
            self.here.command(&[&["run", "Work", "--host", "big", "--agent", name, "--name", name], flags].concat());
        let output = command.env("LOCAL_KEY", "ours").output().unwrap();
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            format!("{name}\n"),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    fn cut(&self) {
        write(&self.here.root.join("cut"), "");
        self.here.shell("kill -9 $(cat ../link.pid)");
    }

    fn mend(&self) {
        fs::remove_file(self.here.root.join("cut")).unwrap();
    }

    fn link_is(&self, run: &str, wanted: &str) {
        eventually(&format!("the link to be {wanted}"), || (self.here.show(run)["link"] == wanted).then_some(()));
    }

    fn assert_same_feed(&self, run: &str) {
        let guest = self.there.json(&["list", "--all"])[0]["project"].as_str().unwrap().to_owned();
        let command = format!("foredeck log {run} --json");
        assert_eq!(self.here.shell(&command), self.there.shell_in(guest.as_ref(), &command));
    }
}

fn run_approve_cut_reconnect_and_accept(pair: &Pair) {
    let Pair { here, there } = pair;
    write(&here.project.join("draft.txt"), "uncommitted\n");
    let turn = json!([
        {"run": "cat draft.txt > copy.txt; git log --format=%s >> copy.txt; git gc -q"},
        {"await": there.gate("cut")},
        {"edit": "notes.txt", "text": "ALPHA\nbeta\ngamma\n"},
        {"say": "Said while the link was down"},
        {"question": "Which?", "options": ["Red", "Blue"]},
    ]);
    pair.start("far", json!([turn]), &["--check", "grep -q ALPHA notes.txt"]);
    let before = files(&here.project);
    here.settles("far", "waiting");
    let first = here.request_id("far");
    here.ok(&["approve", &first]);
    here.fails(1, &["approve", &first]);

    pair.cut();
    pair.link_is("far", "down");
    assert_contains(here.show("far")["now"].as_str().unwrap(), "The link to big is down");
    there.open_gate("cut");
    eventually("the run to go on there", || (there.json(&["inbox", "--all"]) != json!([])).then_some(()));
    assert_eq!(here.json(&["inbox"]), json!([]));
    pair.mend();
    here.ok(&["answer", &here.request_id("far"), "Blue"]);
    here.settles("far", "ready");
    assert_eq!((here.show("far")["link"].clone(), here.show("far")["host"].clone()), (json!("up"), json!("big")));
    pair.assert_same_feed("far");
    assert_contains(here.ok(&["diff", "far"]), "+ALPHA");
    assert_eq!(files(&here.project), before);
    let environment = &there.heard("far")[0]["environment"];
    assert_eq!((&environment["HOST_KEY"], &environment["LOCAL_KEY"]), (&json!("theirs"), &Value::Null));

    write(&here.project.join("notes.txt"), "alpha\nbeta\nGAMMA\n");
    here.ok(&["accept", "far"]);
    assert_eq!(read(&here.project.join("notes.txt")), "ALPHA\nbeta\nGAMMA\n");
    assert_eq!(read(&here.project.join("copy.txt")), "uncommitted\nstart\n");
    assert_eq!(here.show("far")["state"], "accepted");
    here.ok(&["accept", "far", "--undo"]);
    assert_eq!(read(&here.project.join("notes.txt")), "alpha\nbeta\nGAMMA\n");
    pair.assert_same_feed("far");
}

#[test]
fn a_run_on_a_host_survives_a_cut_pipe_and_is_accepted_here() {
    run_approve_cut_reconnect_and_accept(&Pair::piped());
}

#[test]
#[ignore = "needs an OpenSSH server"]
fn a_run_on_a_host_survives_a_cut_openssh_link_and_is_accepted_here() {
    let mut server = None;
    let pair = Pair::new(|there, relay| format!("{} 127.0.0.1 '{relay}'", server.insert(Sshd::start(there)).client));
    run_approve_cut_reconnect_and_accept(&pair);
    assert!(Sshd::logins(&pair.there) >= 2);
}

#[test]
fn rollback_sync_fork_branch_and_rules_work_on_a_host_and_across_a_restart_here() {
    let pair = Pair::piped();
    let Pair { here, there } = &pair;
    here.configure("[rules]\ndeny = ['git push']");
    here.project_settings("setup = 'touch set-up.log'");
    let edit = |path: &str| json!({"edit": path, "text": "x\n"});
    pair.start(
        "far",
        json!([[edit("a.txt"), edit("b.txt"), {"run": "git push"}], [{"await": there.gate("restart")}]]),
        &["--approve", "all"],
    );
    eventually("the denial", || here.log("far").into_iter().find(|step| step["status"] == "denied"));
    here.ok(&["shutdown"]);
    there.open_gate("restart");
    here.settles("far", "ready");
    assert!(here.workspace("far").join("set-up.log").exists());

    here.ok(&["rollback", "far", "--to", "2"]);
    here.shell("echo new > theirs.txt && git add theirs.txt && git commit -qm theirs");
    assert_eq!(here.show("far")["behind"]["files"], 1);
    here.ok(&["sync", "far"]);
    assert!(here.workspace("far").join("theirs.txt").exists());
    assert_eq!(here.ok(&["fork", "far"]), "far-fork\n");
    here.settles("far-fork", "ready");
    assert_contains(here.fails(1, &["discard", "far-fork"]), "unaccepted changes: a.txt");
    here.shell("echo later > later.txt");
    assert_contains(here.ok(&["land", "far-fork"]), "Accepted a.txt");
    here.ok(&["accept", "far", "--branch", "work"]);
    assert_eq!(here.shell("git diff --name-only main work"), "a.txt\n");
    assert_contains(here.ok(&["export", "far"]), "Rolled back");
    pair.assert_same_feed("far");
    here.ok(&["discard", "far"]);
}

#[test]
fn a_message_whose_reply_is_lost_arrives_once() {
    // While `deaf` exists, the first thing that the host says ends the link instead.
    let pair = Pair::new(|there, relay| {
        let deaf = there.root.join("deaf");
        let filter = format!(
            "while IFS= read -r line; do if rm {} 2>/dev/null; then exit; fi; printf '%s\\n' \"$line\"; done",
            deaf.display()
        );
        there.program(
            "lossy",
            &format!("mkfifo \"$0$$\"; exec 3<&0; {relay} <&3 >\"$0$$\" 2>/dev/null &\n{{ {filter}; }} <\"$0$$\""),
        );
        there.root.join("bin/lossy").display().to_string()
    });
    pair.start("far", json!([]), &[]);
    pair.here.settles("far", "ready");
    write(&pair.there.root.join("deaf"), "");
    pair.here.ok(&["say", "far", "Only once"]);
    pair.here.settles("far", "ready");
    assert!(!pair.there.root.join("deaf").exists());
    assert_eq!(pair.there.prompts("far").iter().filter(|prompt| prompt.contains("Only once")).count(), 1);
    assert_eq!(pair.here.ok(&["log", "far"]).matches("Only once").count(), 1);
    pair.assert_same_feed("far");
}

#[test]
fn a_host_that_is_unknown_unreachable_or_gone_says_so() {
    let pair = Pair::piped();
    let here = &pair.here;
    assert_contains(here.fails(1, &["run", "Work", "--host", "bigg"]), "Did you mean `big`?");
    write(&here.root.join("cut"), "");
    assert_contains(here.fails(1, &["run", "Work", "--host", "big"]), "exit code 255: No route");
    assert_eq!(here.json(&["list"]), json!([]));
    pair.mend();
    assert_contains(here.fails(1, &["run", "Work", "--host", "big"]), "on big: no agent is installed");

    pair.start("far", json!([[{"run": "git push"}]]), &[]);
    let request = here.request_id("far");
    here.ok(&["shutdown"]);
    write(&here.root.join("cut"), "");
    assert_contains(here.fails(1, &["approve", &request]), "Nothing was sent");
    assert_eq!(here.request_id("far"), request);
    pair.there.ok(&["shutdown"]);
    fs::remove_dir_all(pair.there.root.join("foredeck/state")).unwrap();
    pair.mend();
    eventually("the loss", || (here.show("far")["now"] == "big no longer has this run").then_some(()));
    assert_eq!(here.json(&["discard", "far", "--force"])["state"], "discarded");
}

#[test]
fn a_supervisor_in_the_foreground_stays_and_a_script_can_talk_to_it() {
    let world = World::new();
    let mut server = Server(world.command(&["supervisor", "--foreground"]).spawn().unwrap());
    eventually("the socket", || world.root.join("foredeck/state/supervisor.sock").exists().then_some(()));
    assert_contains(world.fails(1, &["supervisor", "--foreground"]), "already running");
    let manual = include_str!("../../docs/protocol.md");
    let example = manual.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let replies: Vec<Value> = world.shell(example).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(replies[1], json!({"reply": {"id": 2, "result": {"Ok": {"runs": {"runs": [], "sequence": 0}}}}}));
    assert_eq!(world.supervisor_pid(), server.0.id().to_string());
    world.shell(&format!("kill {}", server.0.id()));
    assert!(server.0.wait().unwrap().success());
}

#[test]
fn a_host_goes_by_the_users_ignore_rules_and_follows_any_branch() {
    let pair = Pair::piped();
    write(&pair.there.root.join("home/.config/git/ignore"), "*.md\n");
    write(&pair.here.root.join("home/.config/git/ignore"), "*.pyc\n");
    pair.here.shell("echo cache > .git/info/exclude; echo draft > draft.md; echo old > kept.log; git add -f kept.log");
    pair.here.shell("git checkout -qb fix");
    let work = "cp draft.md notes.md; echo new >> kept.log; touch cache a.pyc";
    pair.start("far", json!([[{"run": work}]]), &["--approve", "all"]);
    pair.here.settles("far", "ready");
    for branch in ["fix/parser", "fix"] {
        pair.here.shell(&format!("git branch -m {branch}; foredeck sync far"));
    }
    pair.here.ok(&["accept", "far"]);
    assert_eq!(pair.here.shell("git ls-files --others; cat kept.log"), "draft.md\nnotes.md\nold\nnew\n");
}

#[test]
fn a_command_under_a_key_is_not_carried_out_again_after_a_restart() {
    let world = World::new();
    world.finish("a", json!([{"say": "Done."}]));
    let say = json!({"steer": {"run": 1, "order": {"say": {"text": "Only once", "now": false}}}});
    let once = json!({"once": {"key": "7".repeat(64), "command": say}});
    let first = Socket::greet(&world).unwrap().ok(&once);
    world.settles("a", "ready");
    world.kill_supervisor();
    world.ok(&["list"]);
    assert_eq!(Socket::greet(&world).unwrap().ok(&once), first);
    assert_eq!(world.ok(&["log", "a"]).matches("Only once").count(), 1);
}

#[test]
fn with_the_host_gone_a_run_is_read_rolled_back_and_accepted_here_and_goes_on_when_it_is_back() {
    let pair = Pair::piped();
    let Pair { here, there } = &pair;
    let edit = |path: &str| json!({"edit": path, "text": "x\n"});
    pair.start("done", json!([[edit("done.txt")]]), &["--approve", "all"]);
    let turns = json!([[edit("a.txt"), edit("b.txt"), {"await": there.gate("never")}], [edit("c.txt")]]);
    pair.start("busy", turns, &["--approve", "all"]);
    here.settles("done", "ready");
    eventually("both edits", || (here.show("busy")["changes"]["files"] == 2).then_some(()));
    pair.cut();
    pair.link_is("busy", "down");

    assert_contains(here.ok(&["diff", "busy"]), "b.txt");
    assert_eq!(here.json(&["review", "done"])["files"], json!(["done.txt"]));
    here.ok(&["accept", "done"]);
    here.ok(&["rollback", "busy", "--to", "1", "--dry-run"]);
    assert_eq!(here.show("busy")["state"], "working");
    here.ok(&["rollback", "busy", "--to", "1"]);
    here.ok(&["say", "busy", "Try again"]);
    eventually("the hold", || here.show("busy")["now"].as_str()?.contains("No route").then_some(()));
    pair.mend();
    here.settles("busy", "ready");
    let left = there.json(&["list", "--all"]);
    assert!(left.as_array().unwrap().iter().any(|run| run["name"] == "busy" && run["state"] == "paused"), "{left}");
    here.ok(&["land", "busy"]);
    assert_eq!(here.shell("git status --short"), "?? a.txt\n?? c.txt\n?? done.txt\n");
}

#[test]
fn a_child_on_a_host_builds_on_a_parent_here() {
    let pair = Pair::piped();
    let here = &pair.here;
    here.start(
        "api",
        json!([[{"await": here.gate("api")}, {"edit": "api.txt", "text": "v1\n"}], [{"run": "echo v2 > api.txt"}]]),
        &["--approve", "all"],
    );
    pair.start(
        "web",
        json!([[{"run": "cp api.txt web.txt"}]]),
        &["--approve", "all", "--after", "api", "--check", "test -e web.txt"],
    );
    here.open_gate("api");
    here.settles("web", "ready");
    here.ok(&["say", "api", "Again"]);
    here.settles("api", "ready");
    here.ok(&["sync", "web"]);
    here.settles("web", "ready");
    assert!(!here.ok(&["diff", "web"]).contains("api.txt"));
    here.ok(&["land"]);
    assert_eq!(here.shell("cat api.txt web.txt"), "v2\nv1\n");
}
