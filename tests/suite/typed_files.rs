//! Settings and lists as people type and save them.

use serde_json::json;

use crate::support::{World, assert_contains, write};

#[test]
fn a_rule_in_another_tools_spelling_holds_and_one_that_cannot_match_is_named() {
    let world = World::new();
    let explain = |rule: &str| {
        write(&world.root.join("foredeck/config.toml"), format!("[rules]\ndeny = {}", json!([rule])));
        world.shell("foredeck explain 'git push origin main' --approve all --json 2>&1")
    };
    for rule in ["Bash(git push:*)", "Bash(git push *)", "git push:*", "git push*"] {
        assert_contains(explain(rule), "\"deny\"");
    }
    assert_contains(explain("git push && rm"), "warning");
}

#[test]
fn a_batch_is_read_in_its_own_code_page_and_as_a_markdown_table() {
    let world = World::new();
    world.agent("a", json!([[], []]));
    let task = "Исправить расчёт скидки в корзине и добавить тесты";
    write(&world.root.join("saved.csv"), encoding_rs::WINDOWS_1251.encode(&format!("task;agent\r\n{task};a\r\n")).0);
    write(&world.root.join("typed.csv"), "| task | agent |\n| --- | :-: |\n| Fix the dates | a |\n");
    assert_contains(world.shell("foredeck batch ../saved.csv --wait 2>&1"), "read as windows-1251");
    world.ok(&["batch", "../typed.csv", "--wait"]);
    let runs = world.json(&["list"]);
    assert_eq!(json!([runs[0]["task"], runs[1]["task"]]), json!([task, "Fix the dates"]));
}

#[test]
fn a_list_from_git_keeps_its_accents() {
    let world = World::new();
    world.shell("touch café.py; git add -A; git ls-files 'c*.py' > ../items");
    world.start("a", json!([[]]), &["--items", "../items", "--verify", "test -f \"$FOREDECK_ITEM\""]);
    world.settles("a", "ready");
}

#[test]
fn a_skill_may_have_a_colon_in_its_description() {
    let world = World::new();
    write(
        &world.project.join(".agents/skills/db.md"),
        "---\ndescription: Use when: schemas\nTriggers: [schema]\n---\nRULE-7\n",
    );
    world.agent("a", json!([[], []]));
    for task in ["Fix a typo", "Change the schema"] {
        world.ok(&["run", task, "--agent", "a", "--wait"]);
    }
    assert_eq!(world.prompts("a").iter().map(|prompt| prompt.contains("RULE-7")).collect::<Vec<_>>(), [false, true]);
}
