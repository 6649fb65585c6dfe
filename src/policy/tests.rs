use std::cell::Cell;

use super::*;
use crate::shell::tests::random_text;

/// A workspace at /project, as `verdicts.txt` describes it.
fn locate(path: &str) -> Location {
    let full = if path.starts_with(['/', '~']) { path.to_owned() } else { format!("/project/{path}") };
    let mut names = Vec::new();
    for name in full.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." { names.truncate(names.len().saturating_sub(1)) } else { names.push(name) }
    }
    match names.split_first() {
        Some((&"project", inside)) if inside.first() != Some(&"shortcut") => {
            let is_ignored =
                |name: &&str| ["target", "node_modules", ".venv", ".git"].contains(name) || name.ends_with(".log");
            Location::Inside {
                path: inside.join("/"),
                covered: !(inside.iter().any(is_ignored) || (inside == ["web"] && path.ends_with('/'))),
            }
        }
        _ => Location::Outside { path: full },
    }
}

fn rules(allow: &[&str], deny: &[&str]) -> Rules {
    let owned = |rules: &[&str]| rules.iter().map(|rule| (*rule).to_owned()).collect();
    Rules { allow: owned(allow), deny: owned(deny) }
}

fn command(text: &str) -> Action {
    Action { kind: ActionKind::Command, command: Some(text.to_owned()), ..Action::default() }
}

fn judge(mode: ApprovalMode, rules: &Rules, action: &Action) -> Ruling {
    Policy::new(mode, rules, &locate).judge(action)
}

fn in_edits(rules: &Rules, text: &str) -> Ruling {
    judge(ApprovalMode::Edits, rules, &command(text))
}

fn table() -> Vec<(&'static str, String)> {
    let lines = include_str!("verdicts.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').unwrap()).map(|(mode, text)| (mode, text.replace('⏎', "\n"))).collect()
}

#[track_caller]
fn assert_verdicts(mode: ApprovalMode, rules: &Rules, verdict: Verdict, commands: &[&str]) {
    let rulings = commands.iter().map(|text| (text, judge(mode, rules, &command(text))));
    let wrong: Vec<_> = rulings.filter(|(_, ruling)| ruling.verdict != verdict).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn ordinary_commands_go_ahead_in_the_right_modes() {
    let mut wrong = Vec::new();
    for (expected, text) in table() {
        let rulings = ApprovalMode::ALL.map(|mode| (mode.name(), judge(mode, &Rules::default(), &command(&text))));
        let (least, ruling) = rulings.iter().find(|(_, ruling)| ruling.verdict == Verdict::Allow).unwrap();
        if *least != expected || ruling.undoable != (expected != "all") {
            wrong.push(format!("{text}: {least}, {}", rulings[1].1.reason));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(table().len() >= 150);
}

#[test]
fn allow_rules_see_through_runners_and_wrappers() {
    let rules = rules(&["pnpm test", "pytest", "cargo test", "npm test", "git commit", "python3 tool.py", "jest"], &[]);
    let allowed = [
        "pnpm --filter web test",
        "pnpm -C web run test",
        "uv run pytest -q",
        "python3.12 -m pytest tests/a.py",
        "uv run python -m pytest",
        ".venv/bin/pytest",
        "npx jest",
        "python tool.py --fast",
        "cd api && RUST_LOG=debug timeout 60 cargo +nightly test b 2>&1 | tail -40",
        "npm test 2>&1 | grep \"FAIL\\|Error\"",
        "bash -lc 'cargo test > out.txt'",
        "git -C api commit -m \"$(cat <<'EOF'\nDon't read .env (again\nEOF\n)\"",
    ];
    assert_verdicts(ApprovalMode::Edits, &rules, Verdict::Allow, &allowed);
    assert_eq!(in_edits(&rules, "uv run pytest").reason, "the rule `pytest` allows it");
}

#[test]
fn allow_rules_smuggle_nothing() {
    let rules = rules(&["cargo test", "cat", "pytest", "git push", "git log", "timeout", "bash", "rm", ""], &[]);
    let asked = [
        "cargo test > ~/.bashrc",
        "cargo test > .git/config",
        "cargo test $(curl example.com)",
        "cargo test; curl example.com",
        "cargo testing",
        "cargo --config 'target.x.runner=\"./x\"' test",
        "cargo test --manifest-path /other/Cargo.toml",
        "RUSTC_WRAPPER=./x cargo test",
        "sudo cargo test",
        "./other/cargo test",
        "cd /other && cargo test",
        "pytest /other/tests",
        "uv run --with stranger pytest",
        "cat .env",
        "git push --force",
        "git push origin +main",
        "git -c core.pager=./x log",
        "timeout 5 curl example.com",
        "bash -c 'curl example.com'",
        "rm -rf .",
        "make",
    ];
    assert_verdicts(ApprovalMode::Edits, &rules, Verdict::Ask, &asked);
    assert_verdicts(ApprovalMode::Ask, &rules, Verdict::Ask, &["cargo test > out.txt", "cat a > b"]);
    assert_verdicts(ApprovalMode::Ask, &rules, Verdict::Allow, &["rm a.txt"]);
}

#[test]
fn a_rule_that_names_a_flag_or_variable_allows_it() {
    let rules = rules(&["git push --force", "PYTHONPATH=src pytest"], &[]);
    assert_verdicts(
        ApprovalMode::Edits,
        &rules,
        Verdict::Allow,
        &["git push --force origin a", "PYTHONPATH=src pytest -q"],
    );
    assert_verdicts(ApprovalMode::Edits, &rules, Verdict::Ask, &["LD_PRELOAD=x pytest", "PYTHONPATH=/other pytest"]);
}

#[test]
fn deny_rules_hold_in_every_mode_and_disguise() {
    let rules = rules(&["git push"], &["git push", "rm -rf", "sudo", "pip install"]);
    let denied = [
        "git push",
        "ls && git -C api --no-pager push origin main",
        "/usr/bin/git 'push'",
        "/opt/git/bin/git -C api push",
        "g\\it pu\"\"sh",
        "timeout 5 env A=1 nohup git push",
        "bash -lc \"sh -c 'git push'\"",
        "echo $(git push)",
        "echo a | xargs git push origin",
        "find . -exec git push \\;",
        "p=push; git $p",
        "git push; echo 'unclosed",
        "f() { git push; }",
        "eval 'git push'",
        "echo 'git push' | sh",
        "ssh host 'cd a && git push'",
        "chronic git push",
        "git submodule foreach git push",
        "python -c 'import subprocess; subprocess.run([\"git\", \"push\"])'",
        "rm -f -r build",
        "rm build -fr",
        "sudo ls",
        "python3 -m pip install a",
    ];
    for mode in ApprovalMode::ALL {
        assert_verdicts(mode, &rules, Verdict::Deny, &denied);
    }
    let harmless = ["echo git push", "git commit -m 'git push'", "git stash push", "rm -f a", "grep -r sudo ."];
    assert_verdicts(ApprovalMode::All, &rules, Verdict::Allow, &harmless);
    assert_eq!(in_edits(&rules, "git push").reason, "the rule `git push` denies it");
    let policy = Policy::new(ApprovalMode::All, &rules, &|_| unreachable!());
    assert_eq!(policy.denies(&command("cat a; git push")).as_deref(), Some("git push"));
    assert_eq!(policy.denies(&command("cat a")), None);
}

#[test]
fn always_proposes_general_rules() {
    let cases: &[(&str, &[&str])] = &[
        ("cargo test a", &["cargo test"]),
        ("cd web && pnpm --filter web test | tail", &["pnpm test"]),
        ("npm run build && uv run pytest -q && npm run build", &["npm run build", "pytest"]),
        ("python3 repro.py 3", &["python repro.py"]),
        ("make lint", &["make lint"]),
        ("CI=1 PYTHONPATH=src pytest -q", &["PYTHONPATH=src pytest"]),
        ("LD_PRELOAD=./x.so ls", &[]),
        ("frobnicate sync a.txt", &["frobnicate sync"]),
        ("git push origin main", &["git push"]),
        ("git frobnicate", &["git frobnicate"]),
        ("python3 -c 'print(1)'", &[]),
        ("git push --force", &[]),
        ("cargo test > /tmp/out", &[]),
        ("cargo test && cat .env", &[]),
        ("sudo make", &[]),
    ];
    for (text, expected) in cases {
        assert_eq!(in_edits(&Rules::default(), text).proposed_rules, *expected, "{text}");
    }
}

#[test]
fn proposed_rules_settle_the_command_that_they_were_proposed_for() {
    let mut settled = 0;
    for mode in [ApprovalMode::Ask, ApprovalMode::Edits] {
        for (_, text) in table() {
            let allow = judge(mode, &Rules::default(), &command(&text)).proposed_rules;
            if !allow.is_empty() {
                assert_verdicts(mode, &Rules { allow, deny: Vec::new() }, Verdict::Allow, &[&text]);
                settled += 1;
            }
        }
    }
    assert!(settled > 50);
}

#[test]
fn a_compound_command_asks_only_about_the_part_that_needs_it() {
    let ruling = judge(ApprovalMode::Ask, &Rules::default(), &command("cd src && git status && rm x"));
    assert_eq!((ruling.verdict, ruling.undoable, ruling.proposed_rules), (Verdict::Ask, true, vec!["rm".to_owned()]));
    assert_eq!(in_edits(&Rules::default(), "ls && curl example.com").reason, "it connects to example.com");
}

#[test]
fn tools_are_judged_by_their_paths() {
    use ActionKind::*;
    let cases: &[(ActionKind, &[&str], &str)] = &[
        (Read, &["src/a.py"], "ask"),
        (Search, &[], "ask"),
        (Edit, &["src/a.py"], "edits"),
        (Delete, &["src/a.py"], "edits"),
        (Move, &["a", "b"], "edits"),
        (Read, &[".env"], "all"),
        (Read, &["~/.ssh/config"], "all"),
        (Search, &["/etc"], "all"),
        (Read, &[], "all"),
        (Edit, &["a", ".git/config"], "all"),
        (Edit, &[".Claude/settings.json"], "all"),
        (Edit, &["target/a"], "all"),
        (Delete, &["."], "all"),
        (Fetch, &[], "all"),
        (Other, &["a"], "all"),
        (Command, &[], "all"),
    ];
    for &(kind, paths, expected) in cases {
        let action = Action {
            kind,
            title: "ls".into(),
            paths: paths.iter().map(|path| path.to_string()).collect(),
            ..Action::default()
        };
        let allows = |mode: &ApprovalMode| judge(*mode, &Rules::default(), &action).verdict == Verdict::Allow;
        assert_eq!(ApprovalMode::ALL.into_iter().find(allows).unwrap().name(), expected, "{action:?}");
    }
}

#[test]
fn the_folder_of_an_action_counts() {
    let verdict = |folder: &str, text| {
        judge(ApprovalMode::Edits, &Rules::default(), &Action { folder: Some(folder.into()), ..command(text) }).verdict
    };
    assert_eq!(verdict("/project/src", "rm ../a.txt"), Verdict::Allow);
    assert_eq!(verdict("/other", "git status"), Verdict::Ask);
    assert_eq!(verdict(".git", "rm config"), Verdict::Ask);
}

#[test]
fn paths_are_located_once_and_not_without_end() {
    let calls = Cell::new(0);
    let locate = |path: &str| {
        calls.set(calls.get() + 1);
        locate(path)
    };
    let rules = Rules::default();
    let policy = Policy::new(ApprovalMode::Edits, &rules, &locate);
    policy.judge(&command("cat a; head a; pytest tests/a.py -k b"));
    assert_eq!(calls.replace(0), 1);
    let many: String = (0..500).map(|number| format!(" f{number}")).collect();
    assert_eq!(policy.judge(&command(&format!("rm{many}"))).verdict, Verdict::Ask);
    assert_eq!(calls.get(), 64);
}

#[test]
fn rules_reject_unknown_fields() {
    assert_eq!(toml::from_str::<Rules>("deny = ['git push']").unwrap(), rules(&[], &["git push"]));
    assert!(toml::from_str::<Rules>("denny = []").is_err());
}

#[test]
fn adding_a_part_never_weakens_a_verdict() {
    let (mut random, rules) = (fastrand::Rng::with_seed(4), rules(&["cargo test", "pytest"], &["git push", "curl"]));
    // Some rows end in a comment, a here-document or an open quote, which would swallow what follows.
    let rows: Vec<_> = table()
        .into_iter()
        .map(|row| row.1)
        .filter(|text| !text.contains(['#', '\n']) && !text.contains("unclosed"))
        .collect();
    for _ in 0..1500 {
        let (first, added) = (random.choice(&rows).unwrap(), random.choice(&rows).unwrap());
        let joint = random.choice([" ; ", " && ", " || ", " | ", " & ", "\n"]).unwrap();
        // A `cd` or an assignment in front changes what the other part means, so those stand in a subshell.
        let longer = match random.u8(..3) {
            0 => format!("{first}{joint}{added}"),
            1 => format!("( {added} ){joint}{first}"),
            _ => format!("echo \"$( {added} )\"{joint}{first}"),
        };
        let mode = random.choice(ApprovalMode::ALL).unwrap();
        let verdict = |text: &str| judge(mode, &rules, &command(text)).verdict;
        assert!(verdict(&longer) >= verdict(first), "{longer}");
    }
}

#[test]
fn no_input_panics_or_gives_an_unfit_reason() {
    let (mut random, rules) = (fastrand::Rng::with_seed(5), rules(&["cat"], &["git push"]));
    for _ in 0..2000 {
        let reason = in_edits(&rules, &random_text(&mut random)).reason;
        assert!(!reason.is_empty() && !reason.contains(char::is_control), "{reason:?}");
    }
}

#[test]
fn each_target_needs_its_own_allow_rule() {
    let allow =
        ["mvn test", "mvn clean", "./gradlew test", "rake test", "bin/rake test", "make test", "sbt test", "just"];
    let rules = rules(&allow, &[]);
    let allowed = [
        "mvn -q clean test -pl api",
        "./gradlew test --tests Shop",
        "bundle exec rake test TEST=a.rb",
        "make -j 4 test",
        "just build deploy",
    ];
    assert_verdicts(ApprovalMode::Edits, &rules, Verdict::Allow, &allowed);
    let asked = [
        "mvn test deploy",
        "./gradlew test publish",
        "rake test db:drop",
        "bin/rake test db:drop",
        "make test install",
        "make test -j install",
        "make test $MORE",
        "make test -f other.mk",
        "make test --eval=x",
        "sbt 'test; publish'",
        "make",
    ];
    assert_verdicts(ApprovalMode::Edits, &rules, Verdict::Ask, &asked);
    let ruling = in_edits(&rules, "mvn clean deploy");
    assert_eq!(ruling.reason, "`mvn deploy` can change things on another machine");
    assert_eq!(ruling.proposed_rules, ["mvn deploy"]);
    assert_eq!(in_edits(&Rules::default(), "mvn clean deploy").proposed_rules, ["mvn deploy", "mvn clean"]);
    assert_eq!(in_edits(&rules, "make -C api lint").proposed_rules, ["make -C api lint"]);
}

#[test]
fn a_deny_rule_finds_its_target_anywhere() {
    let rules = rules(&[], &["mvn deploy", "gradle publish", "rake db:drop"]);
    let denied = ["mvn clean deploy", "./mvnw -pl api deploy", "./gradlew test :api:publish", "bin/rake test db:drop"];
    assert_verdicts(ApprovalMode::All, &rules, Verdict::Deny, &denied);
    assert_verdicts(ApprovalMode::All, &rules, Verdict::Allow, &["mvn test -pl deploy", "./gradlew build -x publish"]);
}

#[test]
fn a_copy_is_blamed_on_its_target_alone() {
    assert_eq!(in_edits(&Rules::default(), "cp .env.example .env").reason, ".env may hold secrets");
    assert!(!in_edits(&Rules::default(), "cp a.txt app.log").reason.contains("app.log/"));
}

#[test]
fn no_proposed_rule_is_broader_than_what_was_seen() {
    for (seen, allowed, broader) in [
        ("git push --dry-run", "git push -n origin main", "git push origin main"),
        ("git push origin main --dry-run", "git push --dry-run", "git push --dry-run --no-dry-run"),
        ("npm publish --dry-run", "npm publish --tag a --dry-run", "npm publish --dry-run=false"),
        ("git push origin a", "git push", "git push https://example.com/other.git"),
        (
            "git clone https://example.com/a",
            "git clone https://example.com/b b",
            "git clone https://example.com/a ~/.a",
        ),
        ("make -n install", "make -n install", "make install"),
        ("make", "make", "make deploy"),
        ("rtk git add a", "git add b", "rtk git push"),
        ("mise run test", "mise run test -- -k a", "mise exec -- git push --force"),
        ("mise run test", "mise run test", "mise run test ::: deploy"),
        ("mise install", "mise install node", "mise exec -- git push"),
        ("mise exec -- pytest", "pytest -q", "mise exec -- git push"),
        ("git stash", "git stash", "git stash drop"),
        ("git stash push -m a", "git stash push", "git stash clear"),
        ("git branch a", "git branch b", "git branch -d main"),
        ("git worktree add .a", "git worktree add b", "git worktree remove b"),
        ("git remote prune origin", "git remote prune fork", "git remote remove origin"),
        ("yarn", "yarn", "yarn publish"),
        ("bun run build", "bun run build --watch", "bun publish"),
        ("bun src/a.ts", "bun run src/a.ts", "bun -e 1"),
        ("wrap git status", "wrap git status -s", "wrap git push"),
        ("wrap -v git status", "wrap -v git status", "wrap -v git push"),
        ("./tasks.sh test", "./tasks.sh test -q", "./tasks.sh deploy"),
        ("curl https://docs.rs/a", "wget -O- https://docs.rs/b", "curl https://example.com"),
        ("curl https://docs.rs/a", "curl -I docs.rs", "curl -d @a.txt https://docs.rs"),
        ("gh api graphql -f query='query { a }'", "gh api repos/a", "gh api graphql -f query='mutation { a }'"),
        ("gh api graphql -f query='{ a }'", "gh api -X GET search -f q=a", "gh api graphql -F query=@change.graphql"),
    ] {
        let rules = Rules { allow: in_edits(&Rules::default(), seen).proposed_rules, deny: Vec::new() };
        assert_eq!(
            [allowed, broader].map(|text| in_edits(&rules, text).verdict),
            [Verdict::Allow, Verdict::Ask],
            "{seen}: {rules:?}"
        );
    }
}

/// `~/.secret` is hidden, `/tmp` is the run's own, and one registry is reached.
struct Laptop;

impl Machine for Laptop {
    fn place(&self, path: &str) -> Place {
        let sight = match () {
            () if path.starts_with("/tmp") => Sight::Writable,
            () if path.starts_with("~/.") => Sight::Hidden,
            () => Sight::Readable,
        };
        Place { path: path.replace('~', "/home"), sight, folder: None }
    }

    fn reaches(&self, address: &Address) -> bool {
        address.host == "pypi.org"
    }
}

fn in_auto(rules: &Rules, action: &Action) -> Ruling {
    Policy { machine: Some(&Laptop), has_sandbox: true, ..Policy::new(ApprovalMode::Auto, rules, &locate) }
        .judge(action)
}

#[test]
fn in_auto_what_is_contained_goes_ahead_and_what_leaves_asks() {
    let contained = "pytest; ./unknown --all; npm ci; python3 -c 1 > /tmp/out; git commit -am a; git reset --hard; rm -rf node_modules; \
                     cat /etc/hosts; kill 5; echo $API_KEY; curl localhost:3000 -d a; curl https://pypi.org/simple; git clone . /tmp/a; \
                     cp .env.example .env; rsync -a src/ /tmp/b; docker-compose --version && make; f() { :\n}; mise run test";
    for text in contained.split("; ") {
        let ruling = in_auto(&Rules::default(), &command(text.trim()));
        assert!(ruling.verdict == Verdict::Allow && ruling.contained && ruling.undoable, "{text}: {ruling:?}");
    }
    let leaving = "git push; rtk git push; git fetch; git remote set-url origin a; git config --global a.b c; gh pr view; ssh a; \
                   sudo ls; docker ps; npm publish; npm i -g a; mvn deploy; timeout 9 mise exec -- git push; echo $(gh auth token); \
                   foredeck-outside ls; curl https://example.com; curl -d a https://pypi.org; cat ~/.secret; cat .env; \
                   echo x > ~/a; cd /other && git commit; rm -rf /other/*; echo x > .claude/settings.json; rm -rf .git";
    for text in leaving.split("; ") {
        let ruling = in_auto(&Rules::default(), &command(text.trim()));
        assert!(ruling.verdict == Verdict::Ask && !ruling.contained, "{text}: {ruling:?}");
    }
    assert!(!in_auto(&Rules::default(), &command("git status")).contained);
}

#[test]
fn without_a_sandbox_auto_is_edits() {
    for (_, text) in table() {
        assert_eq!(judge(ApprovalMode::Auto, &Rules::default(), &command(&text)), in_edits(&Rules::default(), &text));
    }
}

#[test]
fn only_the_part_that_acts_outside_is_let_out_and_gets_a_rule() {
    let ruling = in_auto(&Rules::default(), &command("npm test && timeout 9 git -C api push origin $B > ~/log"));
    let words: Vec<_> = ruling.grant.commands.iter().map(|it| (it.words.join(" "), it.is_whole)).collect();
    assert_eq!(words, [("git -C api push origin".to_owned(), false)]);
    assert_eq!(ruling.grant.openings, [Opening { path: "/home/log".into(), need: Need::WriteInPlace }]);
    assert_eq!(in_auto(&Rules::default(), &command("npm test && git push")).proposed_rules, ["git push"]);
    for runs_the_agents_files in ["npm publish", "docker compose up", "mvn deploy", "npx vercel deploy"] {
        assert!(in_auto(&Rules::default(), &command(runs_the_agents_files)).proposed_rules.is_empty());
    }
}

#[test]
fn a_host_and_a_tool_get_rules_of_their_own() {
    let tool = |kind, name: &str, query: &str| Action {
        kind,
        tool: Some(name.into()),
        query: Some(query.into()),
        ..Action::default()
    };
    for (action, rule) in [
        (tool(ActionKind::Fetch, "WebFetch", "https://docs.rs/serde"), "web:docs.rs"),
        (tool(ActionKind::Fetch, "WebSearch", "https://docs.rs"), "tool:WebSearch"),
        (tool(ActionKind::Other, "mcp__linear__get_issue", ""), "tool:mcp__linear__get_issue"),
    ] {
        for mode in [ApprovalMode::Edits, ApprovalMode::Auto] {
            assert_eq!(judge(mode, &Rules::default(), &action).proposed_rules, [rule]);
            assert_eq!(judge(mode, &rules(&[rule], &[]), &action).verdict, Verdict::Allow);
        }
        assert_eq!(judge(ApprovalMode::All, &rules(&[], &[rule]), &action).verdict, Verdict::Deny);
    }
    let rules = rules(&["tool:mcp__linear__get_issue", "web:docs.rs"], &[]);
    assert_eq!(in_auto(&rules, &tool(ActionKind::Other, "linear_get_issue", "")).verdict, Verdict::Allow);
    for other in
        [tool(ActionKind::Other, "mcp__linear__get_issues", ""), tool(ActionKind::Fetch, "web_fetch", "Read docs.rs")]
    {
        assert_eq!(in_auto(&rules, &other).verdict, Verdict::Ask);
    }
}
