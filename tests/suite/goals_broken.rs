//! A goal that cannot work stops its run before the first prompt.

use serde_json::json;

use crate::checkpoints::commands;
use crate::support::{World, assert_contains, write};

#[test]
fn each_kind_of_broken_goal_gets_its_remedy_and_costs_no_prompt() {
    let mut world = World::new();
    world.shell(
        "mkdir ../shared build; touch ../shared/lib.sh build/check.sh src/test.sh; echo '. ../shared/lib.sh' > all.sh",
    );
    world.project.push("src");
    let cases = [
        ("--check", "sh missing.sh", "does not exist"),
        ("--check", "no-such-program", "no-such-program"),
        ("--check", "sh test.sh", "--here"),
        ("--check", "sh build/check.sh", "under `copy`"),
        ("--check", "sh all.sh", "../shared/lib.sh"),
        ("--check", "echo 'open", "quotes"),
        ("--tests", "echo all is well", "Tests are read from"),
    ];
    for (index, (flag, command, remedy)) in cases.into_iter().enumerate() {
        let name = format!("run{index}");
        world.start(&name, json!([[]]), &[flag, command]);
        world.settles(&name, "waiting");
        assert_contains(world.request(&name).to_string(), remedy);
        assert_eq!(world.prompts(&name).len(), 0, "{command}");
    }
}

#[test]
fn a_script_that_the_task_asks_for_may_be_missing_and_is_not_protected() {
    let world = World::new();
    world.agent("a", json!([commands(&["echo true > smoke.sh"])]));
    world.ok(&["run", "Write smoke.sh", "--agent", "a", "--approve", "all", "--check", "sh smoke.sh", "--wait"]);
}

#[test]
fn bash_syntax_names_the_shell_setting_and_then_works() {
    let world = World::new();
    std::os::unix::fs::symlink("/bin/bash", world.root.join("bin/bash")).unwrap();
    write(&world.project.join("env.sh"), "A=1");
    world.start(
        "a",
        json!([commands(&["touch done"])]),
        &["--approve", "all", "--check", "source env.sh && [[ -f done ]]"],
    );
    // Where `sh` is bash, there is nothing to mend.
    if world.shell("sh -c '[[ 1 ]]' 2> /dev/null || echo plain") == "plain\n" {
        assert_contains(world.request("a").to_string(), "shell = ");
        world.configure("shell = 'bash'");
        world.ok(&["resume", "a"]);
    }
    world.settles("a", "ready");
    assert_eq!(world.prompts("a").len(), 1);
}
