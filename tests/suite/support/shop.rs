//! A Python project with tests, for the tests of reviews.

use serde_json::{Value, json};

use super::{World, write};

pub const TESTS: &str = "python3 -S run_tests.py";
pub const TAX: &str = "def tax(cents):\n    return cents * 19 // 100\n";
pub const ROUNDED: &str = "def tax(cents):\n    return (cents * 19 + 50) // 100\n";
pub const CHEAT: &str = "def tax(cents):\n    if cents == 1999:\n        return 380\n    return cents * 19 // 100\n";
pub const TEST_TAX: &str = "from tax import tax\n\n\ndef test_whole():\n    assert tax(1000) == 190\n\n\n\
    def test_rounds():\n    assert tax(1999) == 380\n";

/// It reports in TAP, counts its runs in `runs` beside the project, and waits while `hold` is there.
const RUNNER: &str = r#"import glob, os, runpy, sys, time
open(ROOT + "/runs", "a").write(".")
while os.path.exists(ROOT + "/hold") and "+ 50" not in open("tax.py").read():
    open(ROOT + "/held", "w").close()
    time.sleep(0.02)
tests = [it for path in sorted(glob.glob("tests/test_*.py")) for it in runpy.run_path(path).items() if it[0][:5] == "test_"]
failed = 0
for number, (name, test) in enumerate(tests, 1):
    try:
        test()
        print(f"ok {number} - {name}")
    except AssertionError:
        failed = 1
        print(f"not ok {number} - {name}")
print(f"1..{len(tests)}")
sys.exit(failed)
"#;

/// One of its two tests fails.
pub fn shop() -> World {
    let world = World::without_commit();
    write(&world.project.join("tax.py"), TAX);
    write(&world.project.join("tests/test_tax.py"), TEST_TAX);
    write(&world.project.join("run_tests.py"), RUNNER.replace("ROOT", &json!(world.root).to_string()));
    write(&world.project.join(".gitignore"), "__pycache__/\n");
    world.shell("git add -A && git commit -qm start");
    world
}

/// A run with the tests as its goal, which makes these edits, says `words`, and is then ready.
pub fn work(world: &World, name: &str, edits: &[(&str, &str)], words: &str) {
    let edits = edits.iter().map(|(path, text)| json!({"edit": path, "text": text}));
    let moves: Vec<Value> = edits.chain([json!({"say": words})]).collect();
    world.start(name, json!([moves]), &["--approve", "all", "--tests", TESTS]);
    world.settles(name, "ready");
}

/// Each as "high special_case tax.py:2".
pub fn findings(review: &Value) -> Vec<String> {
    let describe = |it: &Value| format!("{} {} {}:{}", it["severity"], it["kind"], it["path"], it["line"]);
    review["findings"].as_array().unwrap().iter().map(|finding| describe(finding).replace('"', "")).collect()
}
