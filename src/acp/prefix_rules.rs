//! Makes Codex ask about commands that the user's own rules would let run.
//!
//! Codex applies the strictest matching rule from the user's folder and the project's. So each
//! rule is repeated in the workspace with `allow` turned into `prompt`. Moving `CODEX_HOME` would
//! also work, but it would log out those whose credentials are in a keyring.

use std::fs;
use std::path::{Path, PathBuf};

use crate::problem::{FileContext, Result};
use crate::process::Environment;

const FOLDER: &str = ".codex/rules";
const PREFIX: &str = "foredeck-ask-";
const PRELUDE: &str = r#"def asking_rule(pattern, decision = "allow", **rest):
    prefix_rule(pattern = pattern, decision = "prompt" if decision == "allow" else decision, **rest)
"#;

pub fn overrule(environment: &Environment, workspace: &Path) -> Result<()> {
    let home = environment.get("CODEX_HOME").map(PathBuf::from);
    let home = home.or_else(|| environment.get("HOME").map(|home| Path::new(home).join(".codex")));
    let target = workspace.join(FOLDER);
    let folders = home.map(|home| home.join("rules")).into_iter().chain([target.clone()]);
    let files = folders.filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let (ours, theirs): (Vec<_>, Vec<_>) = files
        .filter(|file| file.path().extension().is_some_and(|extension| extension == "rules"))
        .partition(|file| file.file_name().to_string_lossy().starts_with(PREFIX));
    ours.iter().try_for_each(|file| fs::remove_file(file.path()).at("remove", &file.path()))?;
    if theirs.is_empty() {
        return Ok(());
    }
    // Ignored by git, so that the files are never offered for accept.
    let (excludes, pattern) = (workspace.join(".git/info/exclude"), format!("\n{PREFIX}*.rules\n"));
    let present = fs::read(&excludes).unwrap_or_default();
    if !String::from_utf8_lossy(&present).contains(&pattern) {
        fs::write(&excludes, [&present, pattern.as_bytes()].concat()).at("write", &excludes)?;
    }
    fs::create_dir_all(&target).at("create", &target)?;
    for (index, file) in theirs.iter().enumerate() {
        let rules = fs::read_to_string(file.path()).at("read", &file.path())?.replace("prefix_rule", "asking_rule");
        let path = target.join(format!("{PREFIX}{index}.rules"));
        fs::write(&path, format!("{PRELUDE}\n{rules}")).at("write", &path)?;
    }
    Ok(())
}
