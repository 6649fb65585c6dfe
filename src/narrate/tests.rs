use super::*;
use crate::run::{Step, StepStatus};

fn shell(command: &str) -> Action {
    Action { kind: ActionKind::Command, command: Some(command.to_owned()), ..Action::default() }
}

fn said(command: &str) -> String {
    sentence(&shell(command), Stage::Ended(ActionEnd::default()))
}

fn after(command: &str, exit_code: i64, output: &str) -> String {
    let outcome = ActionEnd { failed: exit_code != 0, exit_code: Some(exit_code), output, ..ActionEnd::default() };
    sentence(&shell(command), Stage::Ended(outcome))
}

fn effect(path: &str, kind: EffectKind) -> FileEffect {
    FileEffect { saved: true, function: None, path: path.into(), kind, added: 1, removed: 1 }
}

fn tool(kind: ActionKind, path: &str) -> Action {
    Action { kind, paths: vec![path.to_owned()], ..Action::default() }
}

#[test]
fn everyday_commands_read_as_in_the_table() {
    let lines = include_str!("sentences.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut wrong = Vec::new();
    for (command, expected) in lines.map(|line| line.split_once(" ⇒ ").unwrap()) {
        let text = command.replace('⏎', "\n");
        if said(&text) != expected || is_understood(&shell(&text)) == expected.contains("(not understood)") {
            wrong.push(format!("{command} ⇒ {}", said(&text)));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn each_stage_has_its_tense() {
    let at = |stage| sentence(&shell("cp a b && git push origin main"), stage);
    assert_eq!(at(Stage::Proposed), "Wants to copy a to b and push to origin/main");
    assert_eq!(at(Stage::Running), "Copying a to b and pushing to origin/main");
    assert_eq!(at(Stage::Refused), "Did not copy a to b or push to origin/main");
    assert_eq!(at(Stage::Ended(ActionEnd::default())), "Copied a to b and pushed to origin/main");
    assert_eq!(after("rm a", 1, ""), "Tried to delete a: exit 1");
    let refusal = "sh: a: Read-only file system";
    assert_eq!(after("echo x > a; true", 0, refusal), "Tried to write a: a write was refused");
    assert_eq!(after("cat log", 0, refusal), "Read log");
    assert_eq!(
        sentence(&shell("make"), Stage::Ended(ActionEnd { stopped: true, ..ActionEnd::default() })),
        "Ran make: stopped"
    );
    let stopped = |effects: &[FileEffect]| {
        sentence(
            &shell("echo x > a; sleep 9"),
            Stage::Ended(ActionEnd { stopped: true, effects, ..ActionEnd::default() }),
        )
    };
    assert_eq!(stopped(&[]), "Tried to write a: stopped");
    assert_eq!(stopped(&[effect("a", EffectKind::Created)]), "Wrote a: stopped");
}

#[test]
fn a_failure_behind_a_pipe_or_a_semicolon_is_told() {
    let rejected = "To ../origin.git\n ! [rejected]        main -> main (fetch first)\nerror: failed to push some refs";
    for (command, output, expected) in [
        (
            "git push origin main 2>&1 | tail",
            rejected,
            "Tried to push to origin/main: ! [rejected] main -> main (fetch fi…",
        ),
        (
            "git checkout x 2>&1 | tail",
            "error: pathspec 'x' did not match",
            "Tried to check out x: pathspec 'x' did not match",
        ),
        ("git commit -m x | tail", "nothing to commit", "Tried to commit \"x\": nothing to commit"),
        ("rm a; true", "rm: cannot remove 'a'", "Tried to delete a: rm: cannot remove 'a'"),
        ("npm install x | tail", "npm error code E404", "Tried to install x with npm: npm error code E404"),
        ("python -m pip install x | tail", "ERROR: No matching x", "Tried to install x with pip: ERROR: No matching x"),
    ] {
        assert_eq!(after(command, 0, output), expected);
    }
    for (command, output) in [
        ("git commit -qm x && git status", "nothing to commit, working tree clean"),
        ("git push 2>&1 | tail", "To ../origin.git\n   1a2b..3c4d  main -> main"),
        ("mkdir -p out; cat build.log", "error: an old one"),
        ("git log | head", "    error: handle it"),
    ] {
        assert!(!has_hidden_failure(&shell(command), output), "{command}");
    }
    assert!(has_hidden_failure(&shell("pytest | tail"), "=== 1 failed, 2 passed in 0.1s ==="));
}

#[test]
fn a_document_is_counted() {
    assert_eq!(said(&format!("cat <<'EOF' > repro.py\n{}EOF", "x\n".repeat(24))), "Created repro.py (24 lines)");
}

#[test]
fn test_counts_come_from_the_output() {
    let go = format!(
        "{}{}FAIL\n",
        "--- PASS: TestA (0.00s)\n".repeat(29),
        "--- FAIL: TestB (0.00s)\n    --- FAIL: TestB/x\n".repeat(2)
    );
    assert_eq!(after("cd api && go test ./... 2>&1 | tail -40", 0, &go), "Ran the Go tests in api: 2 of 31 failed");
    assert_eq!(after("go test", 1, "--- FAIL: TestB (0.00s)\nFAIL\n"), "Ran the Go tests: 1 failed");
    assert_eq!(after("pytest", 0, "\x1b[32m88 passed\x1b[0m, 1 warning in 3.10s"), "Ran the tests: 88 passed");
    assert_eq!(
        after("cargo build 2>&1 | tail", 0, "error: could not compile `a`"),
        "Tried to build the project with cargo: failed"
    );
    assert_eq!(after("pytest", 2, "ImportError"), "Ran the tests: exit 2");
    assert_eq!(after("cat report.txt", 0, "88 passed in 3.10s"), "Read report.txt");
    let outputs = [
        "===== 2 failed, 86 passed, 3 skipped in 63.10s (0:01:03) =====",
        "test result: ok. 80 passed; 0 failed; 1 ignored\ntest result: FAILED. 6 passed; 2 failed; 0 ignored",
        "     Summary [   1.2s] 88 tests run: 86 passed, 2 failed, 0 skipped",
        "Test Suites: 1 failed, 3 passed, 4 total\nTests:       2 failed, 86 passed, 88 total",
        " Test Files  1 failed | 3 passed (4)\n      Tests  2 failed | 86 passed (88)",
        "  86 passing (2s)\n  2 failing",
        "# tests 88\n# pass 86\n# fail 2",
        "Ran 90 tests in 0.1s\n\nFAILED (failures=1, errors=1, skipped=2)",
        "Tests run: 8, Failures: 1, Errors: 1, Time elapsed: 1 s\n[ERROR] Tests run: 88, Failures: 1, Errors: 1, Skipped: 0",
        "88 tests completed, 2 failed",
        "88 examples, 2 failures",
        "88 runs, 200 assertions, 1 failures, 1 errors, 0 skips",
        "98% tests passed, 2 tests failed out of 88",
        "Failed!  - Failed:     2, Passed:    86, Skipped:     0, Total:    88",
    ];
    for output in outputs {
        assert_eq!(after("pytest", 1, output), "Ran the tests: 2 of 88 failed", "{output}");
    }
}

#[test]
fn a_search_says_what_it_found() {
    assert_eq!(after("grep -rn 'def ' src", 0, "a:1:def x\nb:2:def y\n"), "Searched src for \"def \": 2 matches");
    assert_eq!(after("grep -C 1 foo a", 0, "x\nfoo\ny\n"), "Searched a for \"foo\"");
    assert_eq!(after("grep foo a", 1, ""), "Searched a for \"foo\": no matches");
    assert_eq!(after("grep foo a", 2, "grep: a: No such file"), "Searched a for \"foo\": exit 2");
}

#[test]
fn effects_on_disk_are_told_once() {
    let ended = |action: &Action, effects: &[FileEffect], function| {
        sentence(action, Stage::Ended(ActionEnd { effects, function, ..ActionEnd::default() }))
    };
    let changed = [effect("src/tax.py", EffectKind::Changed)];
    assert_eq!(ended(&tool(ActionKind::Edit, "src/tax.py"), &changed, Some("total")), "Edited src/tax.py in total()");
    assert_eq!(ended(&shell("sed -i s/a/b/ src/tax.py"), &changed, Some("total")), "Edited src/tax.py in total()");
    assert_eq!(ended(&shell("cat > src/tax.py <<E\nx\nE"), &changed, None), "Rewrote src/tax.py (1 line)");
    let moved = [effect("a.py", EffectKind::Deleted), effect("b.py", EffectKind::Created)];
    for command in ["mv a.py b.py", "git mv a.py b.py"] {
        assert_eq!(ended(&shell(command), &moved, None), "Moved a.py to b.py");
    }
    assert_eq!(ended(&shell("make"), &[effect("a", EffectKind::Deleted)], None), "Ran make. Deleted a");
    assert_eq!(ended(&tool(ActionKind::Edit, "a"), &[effect("a", EffectKind::Created)], None), "Created a");
    assert_eq!(
        changes(&[effect("b.py", EffectKind::Created), effect("a.py", EffectKind::Changed)]),
        "Edited a.py, created b.py"
    );
}

#[test]
fn cutting_never_hides_an_effect() {
    let (long, mut random) = ("very-long-name-".repeat(9), fastrand::Rng::with_seed(3));
    let effects = [
        ("rm X", "delet"),
        ("git push", "push"),
        ("pip install X", "install"),
        ("echo a > X", "wr"),
        ("mv X a", "mov"),
    ];
    for _ in 0..200 {
        let chosen: Vec<_> = effects.iter().filter(|_| random.bool()).collect();
        let mut parts: Vec<_> = chosen.iter().map(|effect| effect.0).chain(["cat X", "grep X X", "ls X/X"]).collect();
        random.shuffle(&mut parts);
        let summary = said(&parts.join("; ").replace('X', &long)).to_lowercase();
        assert!(
            summary.chars().count() <= LONGEST && chosen.iter().all(|effect| summary.contains(effect.1)),
            "{summary}"
        );
    }
    let outcome = ActionEnd { effects: &[effect("a", EffectKind::Deleted)], ..ActionEnd::default() };
    assert!(
        sentence(&shell(&format!("frobnicate {long}")), Stage::Ended(outcome)).ends_with("(not understood). Deleted a")
    );
}

#[test]
fn any_input_gives_one_short_harmless_line() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let summary = said(&crate::shell::tests::random_text(&mut random));
        assert!((1..=LONGEST).contains(&summary.chars().count()) && !summary.contains(char::is_control), "{summary:?}");
    }
}

#[test]
fn other_tools_have_sentences_too() {
    let ended = |action: Action| (sentence(&action, Stage::Ended(ActionEnd::default())), is_understood(&action));
    let query = |text: &str, action| Action { query: Some(text.to_owned()), ..action };
    assert_eq!(
        ended(Action { lines: Some((3, 9)), ..tool(ActionKind::Read, "a.py") }),
        ("Read a.py, lines 3–9".into(), true)
    );
    assert_eq!(ended(query("foo", tool(ActionKind::Search, "src"))).0, "Searched src for \"foo\"");
    assert_eq!(ended(query("https://a.example/b", tool(ActionKind::Fetch, ""))).0, "Fetched https://a.example/b");
    assert_eq!(
        ended(Action { title: "Deploy".into(), ..Action::default() }),
        ("Used the tool \"Deploy\"".into(), false)
    );
    assert_eq!(ended(Action { folder: Some("api".into()), ..shell("go test") }).0, "Ran the Go tests in api");
}

#[test]
fn only_pure_reads_and_searches_fold() {
    let kinds = ["cd a && cat b | head", "cat a; rg b", "ls", "cat a > b", "cat a; rm b", "cat a | sh", "cat $(make)"];
    use StepKind::*;
    assert_eq!(kinds.map(|command| kind(&shell(command))), [Read, Search, Search, Command, Command, Command, Command]);
    let read = |command: &str| Step { command: Some(command.into()), ..Step::new(Read, StepStatus::Ok, "") };
    let viewed = Step { files: vec!["a.py".into()], ..Step::new(Read, StepStatus::Ok, "") };
    let (search, failed) =
        (Step::new(Search, StepStatus::Ok, ""), Step { status: StepStatus::Failed, ..read("cat c") });
    let steps = [&viewed, &read("head a.py"), &search, &read("cd src && cat b.py"), &search, &failed];
    assert_eq!(fold(&steps), "Read a.py and src/b.py, searched 2 times, 1 read failed");
}

#[test]
fn the_function_around_a_line_is_found() {
    let cases = [
        (
            "a.py",
            "class A:\n    async def total(\n        self,\n    ):\n        if x:\n            HERE",
            Some("total"),
        ),
        ("a.py", "def total():\n    pass\n\nHERE = 1", None),
        ("a.py", "def outer():\n    def inner():\n        pass\n    HERE", Some("outer")),
        (
            "a.rs",
            "impl A {\n    pub(crate) fn total<T>(a: T)\n    where\n        T: B,\n    {\n        HERE",
            Some("total"),
        ),
        ("a.rs", "fn total() {}\nstruct A {\n    HERE", None),
        ("a.go", "func (c *Cart) Total() int {\n\tfor {\n\t\tHERE", Some("Total")),
        ("a.ts", "export const total = async (a: A) => {\n  a.map((b) => {\n    HERE", Some("total")),
        ("a.js", "describe('cart', () => {\n  HERE", None),
        ("A.java", "class A {\n  public int total(int a) {\n    if (a > 0) {\n      HERE", Some("total")),
        ("a.c", "static int total(void)\n{\n    HERE", Some("total")),
        ("a.rb", "class A\n  def self.total\n    HERE", Some("total")),
        ("a.md", "def total():\n    HERE", None),
    ];
    for (path, text, expected) in cases {
        assert_eq!(enclosing_function(path, text, text.lines().count()).as_deref(), expected, "{text}");
    }
    assert_eq!([0, 9].map(|line| enclosing_function("a.py", "def a():\n  b", line)), [None, None]);
}

/// With `--nocapture` it prints each command that is not understood, and a sample drawn with `FOREDECK_SEED`.
#[test]
#[ignore = "needs corpus/commands.jsonl in the folder that FOREDECK_SHARED names"]
fn most_real_commands_are_understood() {
    let folder = std::env::var("FOREDECK_SHARED").expect("FOREDECK_SHARED names a folder");
    let lines = std::fs::read_to_string(format!("{folder}/corpus/commands.jsonl")).unwrap();
    let command =
        |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["command"].as_str().unwrap().to_owned();
    let mut commands: Vec<_> = lines.lines().map(command).collect();
    let mut understood = 0;
    for command in &commands {
        for stage in [Stage::Proposed, Stage::Running, Stage::Refused, Stage::Ended(ActionEnd::default())] {
            assert!(sentence(&shell(command), stage).chars().count() <= LONGEST, "{command}");
        }
        match is_understood(&shell(command)) {
            true => understood += 1,
            false => println!("not understood: {}", said(command)),
        }
    }
    println!("{understood} of {} understood", commands.len());
    if let Ok(seed) = std::env::var("FOREDECK_SEED") {
        fastrand::Rng::with_seed(seed.parse().unwrap()).shuffle(&mut commands);
        for command in commands.iter().take(150) {
            println!("{:?}\n  => {}", crate::text::cut_middle(command, 200), said(command));
        }
    }
    assert!(understood > 0 && understood * 100 >= commands.len() * 95);
}
