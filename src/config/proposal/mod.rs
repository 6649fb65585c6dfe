//! The `.foredeck.toml` that a project's lockfiles suggest.

mod javascript;
mod python;
mod toolchain;

use std::fmt::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{ProjectSettings, claude_code};
use crate::policy::Rules;
use crate::process::Environment;
use toolchain::{Folder, Toolchain, texts};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    /// The file to save. Absent if the project has one, or nothing was recognised.
    pub text: Option<String>,
    /// The user's rules in Claude Code that Foredeck lacks.
    pub claude_rules: Rules,
    /// Whether to show it unasked: there is something to offer, and it has not been seen.
    pub is_due: bool,
}

fn cargo(folder: &Folder) -> Option<Toolchain> {
    folder.has("Cargo.toml").then(|| Toolchain {
        name: "cargo",
        // A spare workspace then has the build. Code that does not compile is for the agent to mend.
        setup: texts(if folder.has("Cargo.lock") {
            &["cargo fetch", "cargo test --workspace --no-run || true"]
        } else {
            &[]
        }),
        tests: Some("cargo test --workspace --no-fail-fast".to_owned()),
        allow: texts(&["cargo test", "cargo check", "cargo build", "cargo clippy", "cargo fmt"]),
        ..Toolchain::default()
    })
}

fn go(folder: &Folder) -> Option<Toolchain> {
    folder.has("go.mod").then(|| Toolchain {
        name: "go",
        setup: texts(&["go mod download"]),
        tests: Some("go test -v ./...".to_owned()),
        allow: texts(&["go test", "go build", "go vet"]),
        ..Toolchain::default()
    })
}

/// Mise trusts a file by its path, so each workspace must be trusted anew.
fn mise(folder: &Folder) -> Option<Toolchain> {
    let name = ["mise.toml", ".mise.toml", ".config/mise.toml", ".mise/config.toml"]
        .into_iter()
        .find(|name| folder.has(name))?;
    let settings: toml::Table = folder.read(name).parse().unwrap_or_default();
    let has_task = |task: &&str| {
        let has_file = ["mise-tasks", ".mise/tasks"].iter().any(|tasks| folder.has(&format!("{tasks}/{task}")));
        has_file || settings.get("tasks").is_some_and(|tasks| tasks.get(task).is_some())
    };
    let run = |task: &str| Some(task).filter(has_task).map(|task| format!("mise run {task}"));
    Some(Toolchain {
        name: "mise",
        setup: texts(&["mise trust", "mise install"]),
        check: run("test"),
        allow: ["test", "lint", "build", "check"].into_iter().filter_map(run).collect(),
        preview: run("dev"),
        tests: None,
    })
}

/// Each kind of toolchain is looked for at the top, and failing that one folder down.
fn toolchains(project: &Path, files: &[String]) -> Vec<(Option<String>, Toolchain)> {
    let mut below: Vec<_> = files.iter().filter_map(|path| Some(path.split_once('/')?.0)).collect();
    below.retain(|name| !name.starts_with('.') && !["docs", "examples", "vendor", "third_party"].contains(name));
    below.sort_unstable();
    below.dedup();
    let look = |detect: &dyn Fn(&Folder, Vec<&str>) -> Option<Toolchain>| {
        let within = |name: &str| {
            let inside = files.iter().filter_map(|path| path.strip_prefix(name)?.strip_prefix('/')).collect();
            Some((Some(name.to_owned()), detect(&Folder(project.join(name)), inside)?))
        };
        match detect(&Folder(project.to_owned()), files.iter().map(String::as_str).collect()) {
            Some(toolchain) => vec![(None, toolchain)],
            None => below.iter().filter_map(|name| within(name)).collect(),
        }
    };
    let languages = [look(&javascript::detect), look(&python::detect), look(&|it, _| cargo(it)), look(&|it, _| go(it))];
    let mut found: Vec<_> = languages.into_iter().flatten().collect();
    if let Some(mut mise) = mise(&Folder(project.to_owned())) {
        // Its task most likely runs the same tests again.
        mise.check.take_if(|_| found.iter().any(|(_, other)| other.tests.is_some() || other.check.is_some()));
        found.insert(0, (None, mise));
    }
    found
}

fn list(items: &[String]) -> String {
    let quoted: Vec<_> = items.iter().map(|item| toml::Value::from(item.as_str()).to_string()).collect();
    match quoted.join(", ") {
        line if line.len() <= 66 => format!("[{line}]"),
        _ => format!("[\n    {},\n]", quoted.join(",\n    ")),
    }
}

fn file_text(project: &Path, files: &[String]) -> Option<String> {
    let (mut names, mut all, mut checks) = (Vec::new(), Toolchain::default(), Vec::new());
    for (folder, found) in toolchains(project, files) {
        let folder = folder.map(|name| shlex::try_quote(&name).map(|name| format!("cd {name} && ")));
        let Ok(lead) = folder.unwrap_or(Ok(String::new())) else { continue };
        let placed = |command: String| format!("{lead}{command}");
        names.extend((!names.contains(&found.name)).then_some(found.name));
        all.setup.extend(found.setup.into_iter().map(placed));
        all.allow.extend(found.allow.into_iter().filter(|rule| !all.allow.contains(rule)).collect::<Vec<_>>());
        all.preview = all.preview.or(found.preview.map(placed));
        checks.extend(found.check.map(placed));
        match all.tests {
            Some(_) => checks.extend(found.tests.map(placed)),
            None => all.tests = found.tests.map(placed),
        }
    }
    if names.is_empty() {
        return None;
    }
    let is_left_behind = |name: &String| project.join(name).is_file() && !files.contains(name);
    let copy: Vec<_> = texts(&[".env", ".env.local", ".env.test"]).into_iter().filter(is_left_behind).collect();
    let mut text = format!("# How Foredeck prepares and checks a workspace. Found: {}.\n", names.join(", "));
    let mut set = |heading: &str, key: &str, value: Option<String>| {
        let heading = if text.contains(heading) { "" } else { heading };
        value.map(|value| writeln!(text, "{heading}{key} = {value}"));
    };
    let many = |items: &[String]| (!items.is_empty()).then(|| list(items));
    let one = |command: Option<String>| command.map(|command| toml::Value::from(command).to_string());
    set("", "copy", many(&copy));
    set("", "setup", many(&all.setup));
    set("", "preview", one(all.preview));
    set("\n[goal]\n", "tests", one(all.tests));
    set("\n[goal]\n", "checks", many(&checks));
    set("\n[rules]\n", "allow", many(&all.allow));
    Some(text)
}

impl Proposal {
    /// `files` are the project's paths that git does not ignore.
    pub fn of(project: &Path, files: &[String], present: &ProjectSettings, environment: &Environment) -> Self {
        let text = present.text.is_none().then(|| file_text(project, files)).flatten();
        let mut claude_rules = claude_code::rules(project, environment);
        claude_rules.allow.retain(|rule| !present.rules.allow.contains(rule));
        claude_rules.deny.retain(|rule| !present.rules.deny.contains(rule));
        Self {
            is_due: present.is_proposal_due && (text.is_some() || !claude_rules.allow.is_empty()),
            text,
            claude_rules,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proposed(files: &[(&str, &str)]) -> toml::Value {
        let project = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = project.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let listed: Vec<_> = files.iter().map(|(path, _)| path.to_string()).filter(|path| path != ".env").collect();
        toml::from_str(&file_text(project.path(), &listed).unwrap()).unwrap()
    }

    fn strings(value: &toml::Value) -> Vec<&str> {
        value.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
    }

    #[test]
    fn each_lockfile_gives_its_install_and_test_commands() {
        let package = ("package.json", r#"{"scripts": {"test": "vitest", "lint": "eslint ."}}"#);
        let tests = ("tests/test_a.py", "");
        for (files, setup, command) in [
            ([("package-lock.json", ""), package], "npm ci", "npm test"),
            ([("yarn.lock", "# yarn lockfile v1"), package], "yarn install --frozen-lockfile", "yarn test"),
            ([("yarn.lock", "__metadata:"), package], "yarn install --immutable", "yarn test"),
            ([("pnpm-lock.yaml", ""), package], "pnpm install --frozen-lockfile", "pnpm test"),
            ([("uv.lock", "name = \"pytest\""), tests], "uv sync --frozen --all-extras", "uv run --frozen pytest"),
            (
                [("poetry.lock", "name = \"pytest\""), tests],
                "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
                "poetry run pytest",
            ),
            ([("requirements.txt", ""), tests], "python3 -m venv .venv", ".venv/bin/python -m pytest"),
            ([("Cargo.toml", ""), ("Cargo.lock", "")], "cargo fetch", "cargo test --workspace --no-fail-fast"),
            ([("go.mod", ""), ("go.sum", "")], "go mod download", "go test -v ./..."),
        ] {
            let file = proposed(&files);
            assert_eq!((strings(&file["setup"])[0], file["goal"]["tests"].as_str()), (setup, Some(command)));
            assert!(!strings(&file["rules"]["allow"]).is_empty());
        }
    }

    #[test]
    fn bun_and_mise_are_known() {
        let file =
            proposed(&[("bun.lock", ""), ("package.json", r#"{"scripts": {"test": "vitest"}}"#), ("mise.toml", "")]);
        assert_eq!(strings(&file["setup"]), ["mise trust", "mise install", "bun install --frozen-lockfile"]);
        assert_eq!(file["goal"]["tests"].as_str(), Some("bun run test"));
        assert_eq!(strings(&proposed(&[("bun.lockb", ""), ("a.test.ts", "")])["goal"]["checks"]), ["bun test"]);
        let file = proposed(&[("mise.toml", "[tasks.test]\nrun = 'make test'")]);
        assert_eq!([&file["goal"]["checks"], &file["rules"]["allow"]].map(strings), [["mise run test"]; 2]);
    }

    #[test]
    fn parts_in_subfolders_are_set_up_and_checked_there() {
        let file = proposed(&[
            ("my api/go.mod", ""),
            ("web/package-lock.json", ""),
            ("web/package.json", r#"{"scripts": {"test": "./check.sh", "dev": "vite"}}"#),
            (".env", "KEY=1"),
        ]);
        assert_eq!(strings(&file["setup"]), ["cd web && npm ci", "cd 'my api' && go mod download"]);
        assert_eq!(strings(&file["goal"]["checks"]), ["cd web && npm test"]);
        assert_eq!((strings(&file["copy"]), file["preview"].as_str()), (vec![".env"], Some("cd web && npm run dev")));
    }

    #[test]
    fn mutated_manifests_and_settings_give_a_proposal_that_can_be_read() {
        for (path, sample, lockfile) in [
            (
                "package.json",
                r#"{"name": "a", "workspaces": ["*"], "scripts": {"test": "jest", "build": "tsc"}, "dependencies": {"a": "1"}}"#,
                "pnpm-lock.yaml",
            ),
            ("yarn.lock", "__metadata:\n  version: 8\n", "package.json"),
            (
                "pyproject.toml",
                "[project]\nname = 'a'\n[project.optional-dependencies]\ndev = ['pytest']\n",
                "setup.py",
            ),
            ("mise.toml", "[tasks.test]\nrun = 'make test'\n", "go.mod"),
            (
                ".claude/settings.json",
                r#"{"permissions": {"allow": ["Bash(npm test:*)", "Bash(git log *)"], "deny": ["Bash(rm)"]}}"#,
                "go.mod",
            ),
        ] {
            let project = tempfile::tempdir().unwrap();
            std::fs::create_dir(project.path().join(".claude")).unwrap();
            std::fs::write(project.path().join(lockfile), "").unwrap();
            crate::fuzz::survives([sample], move |input| {
                std::fs::write(project.path().join(path), input).unwrap();
                let text = file_text(project.path(), &texts(&[path, lockfile])).unwrap();
                assert!(text.parse::<toml::Table>().unwrap().contains_key("setup"));
                let Rules { allow, deny } = claude_code::rules(project.path(), &Environment::default());
                assert!(allow.iter().chain(&deny).all(|rule| !rule.is_empty() && !rule.contains('*')));
            });
        }
    }
}
