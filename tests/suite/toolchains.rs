//! Real pnpm and real Python packaging, from the folder that `tests/toolchains.sh` fills.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::json;

use crate::support::{World, all_files, assert_contains, write};

pub fn toolchains() -> PathBuf {
    std::env::var_os("FOREDECK_TOOLCHAINS").expect("run this through tests/toolchains.sh").into()
}

#[test]
#[ignore = "needs pnpm"]
fn a_pnpm_workspace_is_checked_after_one_confirmation_and_on_the_restored_code_after_a_rollback() {
    let world = World::new();
    symlink(toolchains().join("node"), world.root.join("bin/node")).unwrap();
    symlink(toolchains().join("node_modules/.bin/pnpm"), world.root.join("bin/pnpm")).unwrap();
    let library = json!({"name": "rates", "version": "1.0.0", "main": "dist/index.js", "scripts": {"build": "mkdir -p dist && cp src/index.js dist/"}});
    let application = json!({"name": "shop", "version": "1.0.0", "dependencies": {"rates": "workspace:*"}, "scripts": {"test": "node test.js"}});
    for (path, text) in [
        (".gitignore", "node_modules/\ndist/\n"),
        (".npmrc", "offline=true\nupdate-notifier=false\n"),
        ("package.json", r#"{"private": true}"#),
        ("pnpm-workspace.yaml", "packages: ['packages/*']\n"),
        ("packages/rates/package.json", &library.to_string()),
        ("packages/rates/src/index.js", "exports.rate = 20;\n"),
        ("packages/shop/package.json", &application.to_string()),
        ("packages/shop/test.js", "require('assert').equal(require('rates').rate, 20);\n"),
    ] {
        write(&world.project.join(path), text);
    }
    world.shell("pnpm install && git add -A && git commit -qm monorepo && echo y | foredeck init");

    let rate = json!({"run": "cd packages/shop && node -p \"'rate ' + require('rates').rate\""});
    let breaks = json!({"edit": "packages/rates/src/index.js", "text": "exports.rate = 25;\n"});
    world.configure("[goals]\nstall_rounds = 1");
    world.start("run", json!([[rate], [breaks], [], [rate]]), &["--approve", "all"]);
    world.settles("run", "ready");
    assert_eq!(world.show("run")["progress"]["verified"], 1);
    let good = world.show("run")["steps"].to_string();
    world.ok(&["say", "run", "Raise the rate"]);
    world.settles("run", "waiting");
    assert_eq!(world.show("run")["progress"]["verified"], 0, "the check builds the edited package first");

    world.ok(&["rollback", "run", "--to", &good]);
    world.ok(&["resume", "run"]);
    world.settles("run", "ready");
    let seen =
        world.log("run").into_iter().filter(|step| step["command"] == rate["run"]).map(|step| step["text"].clone());
    assert_eq!(seen.collect::<Vec<_>>(), ["rate 20\n", "rate 20\n"]);
    assert_eq!(world.show("run")["progress"]["verified"], 1);
    assert_eq!(world.ok(&["diff", "run"]), "");
}

#[test]
#[ignore = "needs wheels of setuptools and pytest"]
fn checks_run_the_workspaces_code_and_not_the_users_editable_install() {
    let world = World::new();
    for (path, text) in [
        (".gitignore", "__pycache__/\n*.egg-info/\n"),
        (
            "pyproject.toml",
            "[project]\nname = 'shop'\nversion = '1'\n[tool.setuptools]\npackages = ['shop']\npackage-dir = {'' = 'src'}\n",
        ),
        ("src/shop/__init__.py", "RATE = 20\n"),
        ("tests/test_rate.py", "import shop\n\ndef test_rate():\n    assert shop.RATE == 20\n"),
    ] {
        write(&world.project.join(path), text);
    }
    let wheels = toolchains().join("wheels");
    write(
        &world.root.join("home/.pip/pip.conf"),
        format!("[global]\nno-index = true\nfind-links = {}\n", wheels.display()),
    );
    let (own, active) = (world.root.join("own"), ". ../own/bin/activate");
    world.shell(&format!(
        "python3 -m venv ../own && {active} && pip install -e . pytest && pytest && foredeck init --yes"
    ));
    let before = all_files(&own);

    world.configure("[goals]\nstall_rounds = 1");
    let moves = json!([{"run": "pip install -e ."}, {"edit": "src/shop/__init__.py", "text": "RATE = 250\n"}]);
    world.agent("run", json!([moves]));
    world.shell(&format!(
        "{active} && foredeck run Break --agent run --name run --approve all --check 'python -m pytest'"
    ));
    assert_eq!(world.fails(3, &["wait", "run", "--timeout", "300"]), "");
    let feed = world.ok(&["log", "run"]);
    assert_contains(&feed, "At the start: 1 of 1 checks pass, 1 of 1 tests pass");
    assert_eq!(world.show("run")["progress"]["verified"], 0, "{feed}");
    assert!(all_files(&own) == before, "the user's virtualenv changed");
    assert_eq!(world.shell(&format!("{active} && python -c 'import shop; print(shop.RATE)'")), "20\n");
    assert_eq!(world.show("run")["changes"]["files"], 1);
}
