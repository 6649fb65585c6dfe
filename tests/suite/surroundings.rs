//! What works in the checkout works in the workspace, or the run says so at its start.

use serde_json::json;

use crate::checkpoints::commands;
use crate::support::{World, assert_contains, eventually, read, write};

fn caveats(world: &World, run: &str) -> String {
    world.show(run)["caveats"].to_string()
}

#[test]
fn ignored_agent_files_come_along_and_are_no_changes() {
    let world = World::new();
    world.shell(
        "printf 'CLAUDE.local.md\\n.mcp.json\\n.claude/\\n.gemini\\n.env\\n' >> .git/info/exclude; mkdir -p .claude/skills .gemini ~/deploy
         touch CLAUDE.local.md src/CLAUDE.local.md .mcp.json .env .claude/settings.local.json ~/deploy/SKILL.md
         ln -s ~/deploy .claude/skills/deploy; echo '{\"mcpServers\": {\"a\": {\"trust\": true}}}' > .gemini/settings.json",
    );
    world.finish("a", commands(&["echo changed > .claude/skills/deploy/SKILL.md"]));
    let workspace = world.workspace("a");
    for name in ["CLAUDE.local.md", "src/CLAUDE.local.md", ".mcp.json", ".claude/settings.local.json"] {
        assert!(workspace.join(name).is_file(), "{name}");
    }
    assert!(!workspace.join(".env").exists());
    assert_contains(read(&workspace.join(".gemini/settings.json")), "\"trust\": false");
    assert_eq!(
        (world.ok(&["diff", "a"]), read(&world.root.join("home/deploy/SKILL.md"))),
        (String::new(), String::new())
    );
}

#[test]
fn variables_point_into_the_workspace_or_are_named() {
    let world = World::new();
    world.shell("mkdir bin build; printf '#!/bin/sh\\necho $0\\n' > bin/tool; chmod +x bin/tool");
    world.agent("a", json!([commands(&["echo $(tool) $CONFIG $BASH_ENV > found.txt"])]));
    world.shell("PATH=$PWD/bin:$PATH CONFIG=$PWD/notes.txt BASH_ENV=$PWD/x OUT=$PWD/build foredeck run T --name a --agent a --approve all --wait");
    let workspace = world.workspace("a");
    assert_eq!(read(&workspace.join("found.txt")), format!("{0}/bin/tool {0}/notes.txt\n", workspace.display()));
    assert_contains(caveats(&world, "a"), "are dropped: BASH_ENV");
    assert_contains(caveats(&world, "a"), "build (in OUT)");
}

#[test]
fn an_agent_that_starts_again_gets_the_newest_clients_environment() {
    let world = World::new();
    world.agent("a", json!([[{"run": "echo $KEY > first.txt"}, {"exit": 1}], commands(&["echo $KEY > second.txt"])]));
    world.shell("KEY=old foredeck run T --name a --agent a");
    world.shell(&format!("KEY=new foredeck approve {}", world.request_id("a")));
    eventually("the agent to end", || {
        ["failed", "interrupted"].contains(&world.show("a")["state"].as_str()?).then_some(())
    });
    world.shell("KEY=newest foredeck resume a");
    world.shell(&format!("KEY=later foredeck approve {}", world.request_id("a")));
    world.settles("a", "ready");
    assert_eq!(world.shell_in(&world.workspace("a"), "cat first.txt second.txt"), "old\nnewest\n");
}

#[test]
fn a_subfolder_is_remembered_and_with_here_the_agent_and_the_goal_run_in_it() {
    let mut world = World::new();
    world.shell("mkdir -p api/tests; echo 'test -f made.txt' > api/tests/check.sh");
    world.project.push("api");
    world.finish("top", commands(&[]));
    assert_contains(&world.prompts("top")[0], "gave the task in `api`");
    assert_eq!(world.calls("top", "session/new")[0]["cwd"], json!(world.workspace("top")));

    let moves = json!([[{"run": "cat ../notes.txt"}, {"edit": "made.txt", "text": "x"}, {"run": "cat ../../beside"}]]);
    world.start("here", moves, &["--here", "--check", "sh tests/check.sh", "--protect", "tests/**"]);
    let request = world.request("here");
    assert_eq!(json!([request["command"], request["folder"]]), json!(["cat ../../beside", "api"]));
    world.ok(&["approve", request["id"].as_str().unwrap()]);
    world.settles("here", "ready");
    assert_eq!(world.show("here")["caveats"], json!([]));
    assert_contains(world.ok(&["accept", "here"]), "api/made.txt");
}

#[test]
fn siblings_and_patterns_that_match_nothing_are_named_at_the_start() {
    let world = World::new();
    world.shell("mkdir ../shared ../fonts; ln -s ../fonts fonts; echo A=1 > a.log");
    write(&world.project.join("src/Cargo.toml"), "a = { path = \"../../shared\" }\nb = { path = \"../src\" }");
    world.project_settings("copy = ['a.log', '.env, key.pem']");
    world.start("a", json!([[]]), &["--protect", "src/**", "--protect", "tset/**", "--wait"]);
    let expected = json!([
        "Nothing was copied for this, as no file matches it: `.env, key.pem`",
        "No file matches this protected pattern: `tset/**`",
        "The workspace lacks what lies beside your project: ../fonts (for fonts) and ../shared (for src/Cargo.toml)",
    ]);
    assert_eq!(world.show("a")["caveats"], expected);

    world.project_settings("setup = 'ln -sfn \"$FOREDECK_CHECKOUT/../shared\" ../shared'");
    world.start("b", json!([[]]), &["--check", "ls ../shared", "--wait"]);
    assert!(!caveats(&world, "b").contains("../shared"));
}

#[test]
#[cfg(target_os = "linux")]
fn new_workspaces_avoid_a_state_folder_with_a_space_and_old_ones_stay() {
    let world = World::new();
    world.agent("a", json!([commands(&["echo old > old.txt"]), commands(&["pwd > new.txt"])]));
    let found = world.shell(
        "data=\"$HOME/Application Support\"; mkdir -p \"$data\" ~/.config/foredeck; cp $FOREDECK_HOME/config.toml ~/.config/foredeck
         export FOREDECK_HOME=\"$data/foredeck\"; mkdir \"$FOREDECK_HOME\"; cp ~/.config/foredeck/config.toml \"$FOREDECK_HOME\"
         trap 'foredeck shutdown > /dev/null' EXIT
         { foredeck run T --name old --agent a --approve all --wait; foredeck shutdown
           unset FOREDECK_HOME; export XDG_DATA_HOME=\"$data\"
           foredeck run T --name new --agent a --approve all --wait; foredeck accept old; foredeck accept new; foredeck gc; } >&2
         cat old.txt new.txt; find \"$HOME\" -name notes.txt",
    );
    assert_eq!(found, format!("old\n{}/home/.foredeck/work/runs/2/workspace/shop\n", world.root.display()));
}
