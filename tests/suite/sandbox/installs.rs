//! Real package managers, against a registry of the test's own that the user's settings name.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{outputs, run, start_with, world_with};
use crate::support::{Server, World, all_files, assert_contains, write};
use crate::toolchains::toolchains;

/// Also gives its address.
fn start_registry(world: &World) -> (Server, String) {
    let mut command = Command::new(world.root.join("bin/python3"));
    command
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/support/registry.py"))
        .arg(world.root.join("registry"));
    let mut server = Server(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (server, format!("http://127.0.0.1:{port}"))
}

/// The command must pass with no ask, and leave only lock files for review and nothing in the user's caches.
fn install_build_and_test(settings: (&str, &str), files: &[(&str, &str)], command: &str) -> String {
    let world = world_with("");
    let (home, (_registry, address)) = (world.root.join("home"), start_registry(&world));
    write(&home.join(settings.0), settings.1.replace("REGISTRY", &address));
    write(
        &world.project.join(".gitignore"),
        "node_modules/\n.venv/\ntarget/\nbuild/\n*.egg-info/\n__pycache__/\n*lock*\n",
    );
    files.iter().for_each(|(path, text)| write(&world.project.join(path), text));
    for tool in ["node", "npm", "node_modules/.bin/pnpm"] {
        symlink(toolchains().join(tool), world.root.join("bin").join(Path::new(tool).file_name().unwrap())).unwrap();
    }
    let (before, rust) = (all_files(&home), Path::new(env!("CARGO")).parent().unwrap());
    let path = format!("{}/bin:{}:/usr/bin:/bin", world.root.display(), rust.display());
    let wheels = toolchains().join("wheels");
    start_with(&world, "a", json!([[run(command)]]), &[("PATH", &path), ("PIP_FIND_LINKS", wheels.to_str().unwrap())]);
    assert_eq!(world.ok(&["wait", "a", "--timeout", "180"]), "ready\n");
    let step = world.log("a").into_iter().find(|step| step["command"].is_string()).unwrap();
    assert_eq!(json!([step["exit_code"], step["permission"]["by"]]), json!([0, "policy"]), "{}", step["text"]);
    assert!(world.ok(&["diff", "a"]).is_empty() && all_files(&home) == before);
    outputs(&world, "a").remove(0)
}

#[test]
#[ignore = "needs npm and pnpm"]
fn npm_and_pnpm_install_build_and_test() {
    let scripts = json!({"build": "mkdir -p build && cp test.js build/", "test": "node build/test.js"});
    let package = json!({"dependencies": {"rates": "1"}, "scripts": scripts}).to_string();
    let files = [("package.json", &*package), ("test.js", "console.log('rate', require('rates').rate)")];
    let settings = (".npmrc", "registry=REGISTRY/npm/\naudit=false\nupdate-notifier=false\n");
    for tool in ["npm", "pnpm"] {
        let command = format!("{tool} install && {tool} run build && {tool} test");
        assert_contains(install_build_and_test(settings, &files, &command), "rate 20");
    }
}

#[test]
#[ignore = "needs wheels of setuptools and pytest"]
fn pip_installs_builds_and_tests() {
    let project =
        "[project]\nname = 'shop'\nversion = '1'\ndependencies = ['rates']\n[tool.setuptools]\npy-modules = ['shop']\n";
    let files = [
        ("pyproject.toml", project),
        ("shop.py", "from rates import RATE"),
        ("test_shop.py", "import shop\ndef test(): assert shop.RATE == 20"),
    ];
    let settings =
        (".config/pip/pip.conf", "[global]\nindex-url = REGISTRY/simple\ndisable-pip-version-check = true\n");
    let command = "python3 -m venv .venv && .venv/bin/pip install . pytest && .venv/bin/pytest";
    assert_contains(install_build_and_test(settings, &files, command), "1 passed");
}

#[test]
#[ignore = "needs cargo"]
fn cargo_installs_builds_and_tests() {
    let manifest = "[package]\nname = 'shop'\nedition = '2021'\n[dependencies]\nrates = '1'\n";
    let files = [("Cargo.toml", manifest), ("src/lib.rs", "#[test] fn rate() { assert_eq!(rates::RATE, 20) }")];
    let settings = (
        ".cargo/config.toml",
        "source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+REGISTRY/index/'\n",
    );
    assert_contains(install_build_and_test(settings, &files, "cargo build && cargo test --lib"), "1 passed");
}
