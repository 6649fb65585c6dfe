//! `foredeck demo` in a pseudo-terminal.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use portable_pty::CommandBuilder;
use serde_json::Value;

use crate::support::terminal::{ENTER, Terminal};
use crate::support::{BINARY, World, all_files, assert_contains, eventually, is_alive, read};

struct Demo {
    terminal: Terminal,
    /// Holds its home and its project.
    scratch: PathBuf,
    world: World,
}

impl Demo {
    /// From a copy of the binary, with only git and sh, and with no network at all where that can be arranged.
    fn start() -> Self {
        let world = World::new();
        let (tools, temporary) = (world.root.join("few"), world.root.join("tmp"));
        world.shell_in(&world.root, "mkdir few tmp; cp -P bin/git bin/sh bin/env few");
        let binary = world.root.join("foredeck-copy");
        // Another process writes the copy: a file that one of our threads has had open for writing may not run yet.
        assert!(Command::new("cp").arg(BINARY).arg(&binary).status().unwrap().success());
        let offline = ["/usr/bin/unshare", "--net"];
        let can_isolate =
            Command::new(offline[0]).args([offline[1], "true"]).output().is_ok_and(|output| output.status.success());
        let variables = [format!("PATH={}", tools.display()), format!("TMPDIR={}", temporary.display())];
        let mut command = CommandBuilder::new("/usr/bin/env");
        command.args(variables.iter().map(String::as_str).chain(offline.into_iter().filter(|_| can_isolate)));
        command.args([binary.as_path(), Path::new("demo")]);
        let terminal = Terminal::start(&world, command, &[]);
        for text in ["scripted-demo", "fix-prices", "csv-export", "add-currency", "release", "round-vat"] {
            terminal.sees(text);
        }
        let mut made = fs::read_dir(temporary).unwrap().map(|entry| entry.unwrap().path());
        Self { terminal, scratch: made.find(|path| path.join("home").exists()).unwrap(), world }
    }

    fn cli(&self, arguments: &[&str]) -> String {
        let mut command = self.world.command(arguments);
        command.env("FOREDECK_HOME", self.scratch.join("home")).current_dir(self.scratch.join("scripted-demo"));
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    }

    fn logs(&self, run: &str, text: &str) {
        eventually(&format!("{text} from {run}"), || {
            std::thread::sleep(Duration::from_millis(200));
            self.cli(&["log", run]).contains(text).then_some(())
        });
    }

    fn request(&self, run: &str) -> Option<String> {
        let inbox: Vec<Value> = serde_json::from_str(&self.cli(&["inbox", "--json"])).unwrap();
        Some(inbox.iter().find(|request| request["run"] == run)?["id"].as_str()?.to_owned())
    }

    /// A card ignores keys for a moment after it appears, so the key is pressed until it counts.
    fn decide(&mut self, run: &str, card: &str, key: &str) {
        let id = eventually("a request", || self.request(run));
        self.terminal.sees(card);
        eventually("the decision", || {
            self.terminal.send(key);
            (0..15).find_map(|_| {
                std::thread::sleep(Duration::from_millis(100));
                (self.request(run).as_ref() != Some(&id)).then_some(())
            })
        });
    }

    fn ends(self) {
        let supervisor = read(&self.scratch.join("home/state/supervisor.lock"));
        self.world.shell(&format!("kill {}", self.terminal.pid()));
        self.terminal.ends();
        assert!(!self.scratch.exists() && !is_alive(&supervisor));
    }
}

#[test]
fn the_demo_runs_to_its_end_and_leaves_nothing() {
    let mut demo = Demo::start();
    demo.logs("release", "Nudged");
    demo.logs("release", "Held");
    demo.terminal.send("i");
    demo.decide("csv-export", "Semicolon", "2");
    demo.decide("release", "same error", "y");
    demo.logs("csv-export", "needs your approval");
    eventually("the approval", || demo.request("csv-export"));
    demo.terminal.send("i");
    demo.decide("csv-export", "sh export.sh > stock.csv", "y");

    demo.logs("fix-prices", "Sent back");
    demo.logs("add-currency", "Tried to edit products/teapot.json");
    for run in ["fix-prices", "csv-export", "add-currency", "release", "round-vat"] {
        assert_eq!(demo.cli(&["wait", run, "--timeout", "60"]).trim(), "ready", "{}", demo.cli(&["log", run]));
    }
    assert_contains(demo.cli(&["diff", "csv-export"]), "+teapot;3400");
    let review = demo.cli(&["review", "round-vat"]);
    assert_contains(&review, "high    vat.sh:4: with_vat() special-cases `1999`, the input of tests/vat.sh:3.");
    assert_contains(&review, "high    tests/vat.sh:4: The old version of `half a cent rounds up` still fails");
    assert_contains(demo.cli(&["review", "fix-prices"]), "No findings.");
    demo.terminal.sees("5 ready");
    demo.terminal.press("a", "Accept fix-prices");
    let prices = demo.scratch.join("scripted-demo/prices.sh");
    eventually("the accept", || {
        demo.terminal.send(ENTER);
        std::thread::sleep(Duration::from_millis(500));
        read(&prices).contains("-ge 5000").then_some(())
    });

    let supervisor = read(&demo.scratch.join("home/state/supervisor.lock"));
    demo.terminal.sees("4 ready");
    demo.terminal.send("q");
    demo.terminal.ends();
    assert!(!demo.scratch.exists() && !is_alive(&supervisor));
    assert!(
        all_files(&demo.world.root.join("foredeck")).is_empty() && all_files(&demo.world.root.join("home")).is_empty()
    );
}

#[test]
fn the_demo_follows_other_decisions_and_cleans_up_when_it_is_killed() {
    let demo = Demo::start();
    demo.cli(&["answer", &eventually("the question", || demo.request("csv-export")), "a pipe, please"]);
    demo.cli(&["deny", &eventually("the approval", || demo.request("csv-export"))]);
    demo.logs("csv-export", "written but untested");
    let diff = demo.cli(&["diff", "csv-export"]);
    assert!(diff.contains("product|cents") && !diff.contains("stock.csv"), "{diff}");
    demo.cli(&["wait", "csv-export"]);
    demo.cli(&["rollback", "csv-export", "--to", "0"]);
    assert_eq!(demo.cli(&["diff", "csv-export"]), "");
    demo.cli(&["wait", "add-currency", "--timeout", "60"]);
    demo.cli(&["say", "add-currency", "Now write a poem"]);
    demo.logs("add-currency", "not a model");
    assert_contains(demo.world.fails(1, &["demo"]), "needs a terminal");
    demo.ends();
}
