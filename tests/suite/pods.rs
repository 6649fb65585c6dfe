//! When a pod is deleted, and when it stays. `kubectl` is a stand-in here; `tests/cluster` has a real cluster.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{World, assert_contains, eventually, read, write};

struct Cluster(World);

impl Cluster {
    fn new() -> Self {
        let world = World::new();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/support/kubectl.py");
        world.program("kubectl", &format!("exec python3 -IS '{script}' '{}' \"$@\"", world.root.display()));
        world.configure("[hosts.fleet.kubernetes]\nimage = 'agents'");
        fs::create_dir(world.root.join("pods")).unwrap();
        Self(world)
    }

    fn start(&self, moves: Value) {
        self.0.start("far", json!([moves]), &["--host", "fleet", "--approve", "all"]);
    }

    /// With a folder that git ignores, which keeps its pod.
    fn finish_with_reports(&self) {
        self.0.shell("echo reports/ >> .gitignore; git commit -qam ignore");
        self.start(json!([{"run": "echo new > notes.txt; mkdir reports; echo only > reports/result.md"}]));
        self.says("Its pod stays, because no checkpoint has reports/");
    }

    fn pods(&self) -> Vec<PathBuf> {
        fs::read_dir(self.0.root.join("pods")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    fn says(&self, words: &str) {
        eventually(words, || self.0.ok(&["log", "far"]).contains(words).then_some(()));
    }

    fn begin(&self, fault: &str) {
        write(&self.0.root.join(fault), "");
    }

    fn end(&self, fault: &str) {
        fs::remove_file(self.0.root.join(fault)).unwrap();
    }

    fn cut(&self) {
        self.begin("cut");
        eventually("the link to be down", || (self.0.show("far")["link"] == "down").then_some(()));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.0.command(&["shutdown"]).output();
        self.pods().iter().for_each(|pod| _ = self.0.command(&["shutdown"]).env("FOREDECK_HOME", pod).output());
    }
}

#[test]
fn the_pod_of_a_run_that_came_home_without_it_stays_until_gc_is_forced() {
    let cluster = Cluster::new();
    cluster.finish_with_reports();
    let (world, workspace) = (&cluster.0, cluster.0.workspace("far"));
    cluster.cut();
    world.ok(&["accept", "far"]);
    cluster.end("cut");
    let said = world.ok(&["gc"]);
    assert_eq!(read(&workspace.join("reports/result.md")), "only\n");
    assert_contains(said, "it may have work of far that never came home");
    world.ok(&["gc", "--force"]);
    assert!(cluster.pods().is_empty());
}

#[test]
fn the_agent_in_a_pod_that_was_left_is_paused() {
    for restarts in [false, true] {
        let cluster = Cluster::new();
        let world = &cluster.0;
        cluster.start(json!([{"edit": "notes.txt", "text": "new\n"}, {"await": world.gate("never")}]));
        cluster.says("notes.txt");
        cluster.cut();
        world.ok(&["rollback", "far", "--to", "0"]);
        if restarts {
            world.ok(&["shutdown"]);
        }
        cluster.end("cut");
        world.ok(&["list"]);
        let list = format!("FOREDECK_HOME={} foredeck list --all", cluster.pods()[0].display());
        eventually("the pod's run to pause", || world.shell(&list).contains("paused").then_some(()));
    }
}

#[test]
fn gc_asks_an_accepted_runs_pod_what_it_holds_and_keeps_one_that_cannot_say() {
    let cluster = Cluster::new();
    cluster.finish_with_reports();
    cluster.0.ok(&["accept", "far"]);
    cluster.begin("stuck");
    let said = cluster.0.ok(&["gc", "--force"]);
    assert_eq!(cluster.pods().len(), 1);
    assert_contains(said, "it cannot be checked for unsaved work");
    cluster.end("stuck");
    assert_contains(cluster.0.ok(&["gc"]), "no checkpoint of far has reports/");
    assert_contains(cluster.0.ok(&["gc", "--force", "--dry-run"]), "pod would be removed");
    assert_eq!(cluster.pods().len(), 1);
    cluster.0.ok(&["gc", "--force"]);
    assert!(cluster.pods().is_empty());
}

#[test]
fn a_pod_that_cannot_be_released_or_deleted_is_named_in_the_feed() {
    let cluster = Cluster::new();
    cluster.begin("stuck");
    cluster.begin("undeletable");
    cluster.start(json!([{"edit": "notes.txt", "text": "new\n"}]));
    cluster.says("Its pod stays for now, and cannot be released");
    cluster.end("stuck");
    cluster.says("Its pod could not be deleted, and is left for `foredeck gc`");
    assert_contains(cluster.0.ok(&["gc"]), "kept: this is forbidden");
    cluster.end("undeletable");
    cluster.0.ok(&["gc"]);
    assert!(cluster.pods().is_empty());
    assert_eq!(cluster.0.show("far")["state"], "ready");
}

#[test]
fn a_template_or_an_answer_of_kubectl_past_a_limit_fails_the_run_with_that_limit() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for (preparation, cause) in [
        ("rm pod.yaml; mkfifo pod.yaml", "it is a named pipe"),
        ("ln -sf /dev/zero pod.yaml", "limit of 16 MiB"),
        ("(printf 'spec: '; cat deep) > pod.yaml", "64 levels"),
        ("(echo 'spec:'; seq 60000 | sed 's/^/- /') > pod.yaml", "limit of 50000 keys and values"),
        ("printf '#!/bin/sh\\nexec cat /dev/zero' > ../bin/kubectl", "kubectl printed more than the limit of 16 MiB"),
        ("printf '#!/bin/sh\\nexec cat %s/deep' \"$PWD\" > ../bin/kubectl", "limit of 127 levels"),
    ] {
        let cluster = Cluster::new();
        let (world, settings) = (&cluster.0, cluster.0.root.join("foredeck"));
        write(&settings.join("config.toml"), "[hosts.fleet.kubernetes]\nimage = 'agents'\ntemplate = '~/pod.yaml'\n");
        write(&world.root.join("home/deep"), &deep);
        world.shell_in(&world.root.join("home"), &format!("touch pod.yaml; {preparation}"));
        world.agent("far", json!([]));
        assert_contains(world.shell("foredeck run Work --agent far --name far --host fleet --wait 2>&1 || :"), cause);
    }
}
