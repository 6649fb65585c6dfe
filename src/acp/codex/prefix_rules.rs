//! Makes Codex ask about commands that the user's own rules would let run.
//!
//! Codex applies the strictest matching rule from the user's folder and the project's. So each
//! rule is repeated in the workspace with `allow` turned into `prompt`. Moving `CODEX_HOME` would
//! also work, but it would log out those whose credentials are in a keyring.

use std::fs;
use std::path::{Path, PathBuf};

use crate::problem::{FileContext, Problem, Result};

pub(super) const FOLDER: &str = ".codex";

const RULES: &str = "rules";
const PREFIX: &str = "foredeck-ask-";
const PRELUDE: &str = r#"def asking_rule(pattern, decision = "allow", **rest):
    prefix_rule(pattern = pattern, decision = "prompt" if decision == "allow" else decision, **rest)
"#;

pub fn overrule(folders: &[PathBuf], workspace: &Path) -> Result<()> {
    let target = workspace.join(FOLDER).join(RULES);
    let files = folders.iter().filter_map(|folder| fs::read_dir(folder.join(RULES)).ok()).flatten().flatten();
    let (ours, theirs): (Vec<_>, Vec<_>) = files
        .filter(|file| file.path().extension().is_some_and(|extension| extension == "rules"))
        .partition(|file| file.file_name().to_string_lossy().starts_with(PREFIX));
    // Through a link, our files would land in a folder of the user's.
    let link = target.ancestors().take(2).find(|folder| folder.is_symlink());
    if let Some(link) = link.filter(|_| !theirs.is_empty() || !ours.is_empty()) {
        return Err(Problem::new(
            format!("{} is a symbolic link, so Codex cannot be made to ask about allowed commands", link.display()),
            "Replace the link with a real folder, then resume the run.",
        ));
    }
    ours.iter().try_for_each(|file| fs::remove_file(file.path()).at("remove", &file.path()))?;
    if theirs.is_empty() {
        return Ok(());
    }
    // Ignored by git, so that the files are never offered for accept.
    let (excludes, pattern) = (workspace.join(".git/info/exclude"), format!("\n{PREFIX}*.rules\n"));
    let present = if excludes.exists() { crate::file::read(&excludes)? } else { Vec::new() };
    if !String::from_utf8_lossy(&present).contains(&pattern) {
        fs::write(&excludes, [&present, pattern.as_bytes()].concat()).at("write", &excludes)?;
    }
    fs::create_dir_all(&target).at("create", &target)?;
    for (index, file) in theirs.iter().enumerate() {
        let rules = String::from_utf8_lossy(&crate::file::read(&file.path())?).replace("prefix_rule", "asking_rule");
        let path = target.join(format!("{PREFIX}{index}.rules"));
        fs::write(&path, format!("{PRELUDE}\n{rules}")).at("write", &path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_through_a_link_to_the_users_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let (home, workspace) = (scratch.path().join("home"), scratch.path().join("workspace"));
        fs::create_dir_all(home.join(RULES)).unwrap();
        fs::write(home.join(RULES).join("default.rules"), r#"prefix_rule(pattern = ["ls"])"#).unwrap();
        fs::create_dir_all(workspace.join(".git/info")).unwrap();
        std::os::unix::fs::symlink(&home, workspace.join(FOLDER)).unwrap();
        assert!(overrule(std::slice::from_ref(&home), &workspace).unwrap_err().cause.contains("symbolic link"));
        assert_eq!(fs::read_dir(home.join(RULES)).unwrap().count(), 1);
    }
}
