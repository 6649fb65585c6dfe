//! pnpm, yarn, Bun and npm projects, with or without workspaces.

use serde_json::Value;

use super::toolchain::{Folder, Toolchain};

/// Test runners whose output Foredeck reads.
const READABLE: &[&str] = &["vitest", "jest", "node --test"];
const ALLOWED_SCRIPTS: &[&str] = &["test", "lint", "build", "typecheck", "check"];

#[derive(Clone, Copy)]
enum Manager {
    Pnpm,
    Yarn,
    YarnClassic,
    Bun,
    Npm,
}

impl Manager {
    fn name(self) -> &'static str {
        match self {
            Self::Pnpm => "pnpm",
            Self::Yarn | Self::YarnClassic => "yarn",
            Self::Bun => "bun",
            Self::Npm => "npm",
        }
    }

    fn install(self) -> &'static str {
        match self {
            Self::Pnpm => "pnpm install --frozen-lockfile",
            Self::Yarn => "yarn install --immutable",
            Self::YarnClassic => "yarn install --frozen-lockfile",
            Self::Bun => "bun install --frozen-lockfile",
            Self::Npm => "npm ci",
        }
    }

    fn run(self, script: &str) -> String {
        // `bun test` is Bun's own runner, and not the script.
        format!("{} {}{script}", self.name(), if script == "test" && !matches!(self, Self::Bun) { "" } else { "run " })
    }

    fn run_everywhere(self, script: &str) -> String {
        match self {
            Self::Pnpm => format!("pnpm -r run {script}"),
            Self::Yarn => format!("yarn workspaces foreach -At run {script}"),
            Self::YarnClassic => format!("yarn workspaces run {script}"),
            Self::Bun => format!("bun run --filter '*' {script}"),
            Self::Npm => format!("npm run {script} --workspaces --if-present"),
        }
    }
}

/// The script that `npm init` writes only fails.
fn script<'a>(package: &'a Value, name: &str) -> Option<&'a str> {
    package["scripts"][name].as_str().filter(|script| !script.contains("no test specified"))
}

pub fn detect(folder: &Folder, files: Vec<&str>) -> Option<Toolchain> {
    let manager = match () {
        () if folder.has("pnpm-lock.yaml") => Manager::Pnpm,
        () if folder.read("yarn.lock").contains("__metadata:") => Manager::Yarn,
        () if folder.has("yarn.lock") => Manager::YarnClassic,
        () if folder.has("bun.lock") || folder.has("bun.lockb") => Manager::Bun,
        () if folder.has("package-lock.json") || folder.has("npm-shrinkwrap.json") => Manager::Npm,
        () => return None,
    };
    let read = |path: &str| serde_json::from_str::<Value>(&folder.read(path)).unwrap_or_default();
    let top = read("package.json");
    let has_members = folder.has("pnpm-workspace.yaml") || !top["workspaces"].is_null();
    let has_bun_tests =
        matches!(manager, Manager::Bun) && files.iter().any(|path| path.contains(".test.") || path.contains(".spec."));
    let members: Vec<_> =
        files.into_iter().filter(|path| has_members && path.ends_with("/package.json")).map(read).collect();
    let command = |name: &str| {
        let everywhere = || members.iter().find_map(|it| script(it, name)).map(|_| manager.run_everywhere(name));
        script(&top, name)
            .map(|_| manager.run(name))
            .or_else(everywhere)
            .or_else(|| (name == "test" && has_bun_tests).then(|| "bun test".to_owned()))
    };
    let is_needed = |name: &str| {
        let lists = |user: &Value| ["dependencies", "devDependencies"].iter().any(|kind| !user[kind][name].is_null());
        members.iter().chain([&top]).any(lists)
    };
    let builds_for_others =
        |member: &Value| script(member, "build").and(member["name"].as_str()).is_some_and(is_needed);
    let build = command("build").filter(|_| members.iter().any(builds_for_others));
    // Without a build first, one package's tests would pass on another's old output.
    let test = command("test").map(|test| build.iter().cloned().chain([test]).collect::<Vec<_>>().join(" && "));
    let is_readable =
        members.is_empty() && script(&top, "test").is_some_and(|test| READABLE.iter().any(|it| test.contains(it)));
    let spellings = |name: &&str| {
        command(name).map(|command| [command, format!("{} run {name}", manager.name()), manager.run(name)])
    };
    let mut allow: Vec<_> = ALLOWED_SCRIPTS.iter().filter_map(spellings).flatten().collect();
    allow.sort();
    allow.dedup();
    Some(Toolchain {
        name: manager.name(),
        setup: [manager.install().to_owned()].into_iter().chain(build).collect(),
        tests: test.clone().filter(|_| is_readable),
        check: test.filter(|_| !is_readable),
        allow,
        preview: script(&top, "dev").map(|_| manager.run("dev")),
    })
}
