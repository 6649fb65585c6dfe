//! Rules for hosts, tools and folders, and listing and removing rules.

use serde_json::json;

use crate::support::terminal::{ENTER, Terminal};
use crate::support::{World, assert_contains, read, write};

#[test]
fn always_on_a_folder_covers_that_folder_and_that_kind_of_access() {
    let world = World::new();
    ["docs/a.md", "docs/deep/b.md", "docs/.env", "other/c.md"]
        .iter()
        .for_each(|name| write(&world.root.join("home").join(name), ""));
    world.start("a", json!([[{"read": world.root.join("home/docs/a.md")}]]), &[]);
    assert_contains(
        world.ok(&["approve", &world.request_id("a"), "--always"]),
        &format!("read:{}/home/docs", world.root.display()),
    );
    world.configure("[rules]\nallow = ['write:~/other/']");
    for (command, verdict) in [
        ("cat ~/docs/deep/b.md", "allow"),
        ("echo x > ~/other/new.md", "allow"),
        ("cat ~/docs/.env", "ask"),
        ("cat ~/docs/../.bashrc", "ask"),
        ("cat ~/docs2/a.md", "ask"),
        ("echo x > ~/docs/a.md", "ask"),
        ("echo x > ~/other/.git/hooks/pre-push", "ask"),
    ] {
        assert_eq!(world.json(&["explain", command])["verdict"], verdict, "{command}");
    }
    for command in ["cat ~/notes.txt", "cat ~/.config/tool/login", "rm -r ~/docs/deep", "cat /etc/../x"] {
        assert_eq!(world.json(&["explain", command])["proposed_rules"], json!([]), "{command}");
    }
}

#[test]
fn rules_are_listed_and_removed_wherever_they_are_kept() {
    let world = World::new();
    world.start("a", json!([[{"run": "make one"}, {"run": "make two"}], [{"run": "make two"}]]), &[]);
    world.ok(&["approve", &world.request_id("a"), "--always"]);
    world.ok(&["approve", &world.request_id("a"), "--always", "--this-run"]);
    world.settles("a", "ready");
    world.configure("[rules]\n# Mine\nallow = ['web:docs.rs', 'pytest'] # kept\ndeny = ['git push']");
    world.project_settings("setup = 'true'\r\n[rules]\r\nallow = ['npm test', 'tsc']\r\n");
    let listed = world
        .ok(&["rules"])
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect::<Vec<_>>();
    assert_eq!(
        [&listed[0], &listed[5], &listed[6]],
        ["allow make one this project", "deny git push config.toml", "allow make two run a"]
    );
    ["make one", "make two", "npm test"].iter().for_each(|rule| drop(world.ok(&["rules", "--remove", rule])));
    assert_contains(world.fails(1, &["rules", "--remove", "make one"]), "there is no rule");
    assert_eq!(
        ["make one", "npm test", "tsc"].map(|it| world.json(&["explain", it])["verdict"].clone()),
        ["ask", "ask", "allow"]
    );
    assert!(read(&world.project.join(".foredeck.toml")).starts_with("setup = 'true'\r\n"));

    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("&", "allow web:docs.rs");
    terminal.press(&format!("pytest{ENTER}"), "Remove this rule?");
    terminal.decide("remove", ENTER);
    terminal.sees("Removed the rule.");
    assert_contains(read(&world.root.join("foredeck/config.toml")), "# Mine\nallow = ['web:docs.rs'] # kept");
    world.ok(&["say", "a", "Again"]);
    assert_eq!(world.request("a")["command"], "make two");
}
