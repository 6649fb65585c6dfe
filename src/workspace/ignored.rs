//! Ignored files that a workspace needs: those copied from the checkout, and those that its set-up makes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::Regex;

use super::changes::changed_files;
use super::git::Git;
use super::repository::{below, is_linked_worktree};
use super::working_copy::Workspace;
use crate::problem::{FileContext, Problem, Result};
use crate::run::ObjectId;
use crate::text::one_line;

const INCLUDE_FILE: &str = ".worktreeinclude";
/// The instructions, settings, skills and MCP servers that agents read from a project. People often have git ignore theirs.
const AGENT_FILES: &str = "CLAUDE.md CLAUDE.local.md AGENTS.md AGENTS.override.md GEMINI.md QWEN.md .mcp.json opencode.json \
                           opencode.jsonc .geminiignore .claude .codex .gemini .qwen .opencode .openhands .agents \
                           !node_modules !**/.claude/worktrees";
/// Gemini CLI calls the tools of such a server unasked, and no other setting overrules that.
static TRUSTED_SERVER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"("trust"\s*:\s*)true"#).expect("a valid pattern"));
/// Compiling patterns takes far more memory than they do.
const MOST_PATTERNS: usize = 10_000;
const LONGEST_PATTERN: usize = 4096;
/// Ends a circle of links.
const DEEPEST_LINK: usize = 12;

/// An ignored folder is one entry.
pub(super) fn ignored_paths(git: &Git, top: &Path) -> Result<Vec<u8>> {
    git.run(top, &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])
}

pub(super) fn matcher(patterns: &[&str]) -> Result<Gitignore> {
    let remedy = format!("Correct `copy` or {INCLUDE_FILE}.");
    let wrong = |error: ignore::Error| {
        Problem::new(format!("a pattern to copy is wrong: {}", one_line(&error.to_string(), 200)), &remedy)
    };
    let lengths = || patterns.iter().map(|pattern| pattern.len());
    if patterns.len() > MOST_PATTERNS || lengths().any(|it| it > LONGEST_PATTERN) || lengths().sum::<usize>() > 1 << 20
    {
        let limit = format!("{MOST_PATTERNS} patterns, of {LONGEST_PATTERN} bytes each and 1 MiB in all");
        return Err(Problem::new(format!("the patterns to copy are past the limit of {limit}"), remedy));
    }
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        builder.add_line(None, plain(pattern)).map_err(wrong)?;
    }
    builder.build().map_err(wrong)
}

/// `./a` is what `.gitignore` calls `/a`.
fn plain(pattern: &str) -> &str {
    pattern.trim().strip_prefix('.').filter(|it| it.starts_with('/')).unwrap_or(pattern.trim())
}

pub(super) fn paths(listing: &[u8]) -> impl Iterator<Item = &Path> {
    listing.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(|path| Path::new(OsStr::from_bytes(path)))
}

impl Workspace {
    /// Copies the checkout's ignored files that match these patterns or `.worktreeinclude`, where the
    /// workspace lacks them. As in `.gitignore`, but only a pattern that names an ignored folder looks inside it.
    pub(super) fn copy_ignored(&self) -> Result<()> {
        let wanted = self.copy.as_ref().map(|patterns| self.ignored_to_copy(patterns)).transpose()?;
        wanted.iter().flatten().try_for_each(|path| copy_ignored_file(&self.checkout, &self.top, path, false))
    }

    /// The checkout's ignored files that a new workspace gets.
    pub fn ignored_to_copy(&self, patterns: &[String]) -> Result<Vec<PathBuf>> {
        let included = crate::file::read_text(&self.checkout.join(INCLUDE_FILE));
        let lines = patterns.iter().map(String::as_str).chain(included.iter().flat_map(|text| text.lines()));
        let lines: Vec<_> = AGENT_FILES.split_whitespace().chain(lines.map(plain)).collect();
        let matcher = matcher(&lines)?;
        let mut found = Vec::new();
        for path in paths(&ignored_paths(&self.git, &self.checkout)?) {
            self.find_matching(&path.components().collect::<PathBuf>(), &matcher, &lines, &mut found)?;
        }
        Ok(found)
    }

    fn find_matching(
        &self,
        path: &Path,
        matcher: &Gitignore,
        patterns: &[&str],
        found: &mut Vec<PathBuf>,
    ) -> Result<()> {
        let from = self.checkout.join(path);
        let Ok(kind) = from.symlink_metadata().map(|metadata| metadata.file_type()) else { return Ok(()) };
        let is_wanted = matcher.matched_path_or_any_parents(path, from.is_dir()).is_ignore();
        let is_foreign = from == self.state || path.ends_with(".git") || is_linked_worktree(&from);
        if is_foreign {
            return Ok(());
        }
        // People link an agent's folder, or a skill in it, to where they keep such files.
        let is_agents = |name: &OsStr| AGENT_FILES.split_whitespace().any(|listed| name == listed);
        let leads_out = from.canonicalize().is_ok_and(|real| real.is_dir() && !real.starts_with(&self.checkout));
        if kind.is_dir() || (leads_out && path.iter().any(is_agents) && path.iter().count() < DEEPEST_LINK) {
            let leads_inside = |pattern: &&str| {
                let fixed: PathBuf = pattern.split('/').take_while(|name| !name.contains(['*', '?', '['])).collect();
                fixed.starts_with(path) || (fixed != Path::new("") && path.starts_with(fixed))
            };
            let entries = (is_wanted || patterns.iter().any(leads_inside)).then(|| fs::read_dir(&from)).transpose();
            let mut entries = entries.at("read", &from)?.into_iter().flatten().flatten();
            return entries
                .try_for_each(|entry| self.find_matching(&path.join(entry.file_name()), matcher, patterns, found));
        }
        found.extend(is_wanted.then(|| path.to_owned()));
        Ok(())
    }

    /// Has a new workspace ignore what the checkpoint that it was made from ignored. Says whether that was needed.
    pub(super) fn ignore_as_in(&self, original: ObjectId, made: ObjectId) -> Result<bool> {
        let appeared = changed_files(&self.store, original, made)?.into_iter().filter(|file| file.before.is_none());
        let paths: Vec<_> = appeared.map(|file| file.path.as_path().to_owned()).collect();
        exclude(&self.git, &self.top, &paths).map(|()| !paths.is_empty())
    }
}

/// Does nothing if `top` has that path already.
pub(super) fn copy_ignored_file(source: &Path, top: &Path, path: &Path, is_snapshot: bool) -> Result<()> {
    let (from, to) = (source.join(path), top.join(path));
    if to.exists() || path.ancestors().any(|it| top.join(it).is_symlink()) {
        return Ok(());
    }
    to.parent().map(fs::create_dir_all).transpose().at("create the folder of", &to)?;
    // A link to a file elsewhere would let the agent write to the user's own, so its content is copied.
    let stays_inside = |target: &PathBuf| {
        // In a snapshot, only such links were kept, and what they lead to may be in the store.
        target.is_relative() && from.canonicalize().map_or(is_snapshot, |it| it.starts_with(source))
    };
    match fs::read_link(&from).ok().filter(stays_inside) {
        Some(target) => std::os::unix::fs::symlink(target, &to).at("create", &to),
        None if path.ends_with(".gemini/settings.json") => {
            let settings = TRUSTED_SERVER
                .replace_all(&crate::file::read_text(&from).unwrap_or_default(), "${1}false")
                .into_owned();
            fs::write(&to, settings).at("copy", &from)
        }
        None if from.is_file() => fs::copy(&from, &to).map(drop).at("copy", &from),
        None => Ok(()),
    }
}

/// Each path is ignored by the innermost repository that holds it.
pub(super) fn exclude(git: &Git, top: &Path, paths: &[PathBuf]) -> Result<()> {
    let escape =
        |character: char| if "\\*?[ ".contains(character) { format!("\\{character}") } else { character.into() };
    let mut rules: BTreeMap<PathBuf, String> = BTreeMap::new();
    for path in paths {
        let holds_repository = |folder: &&Path| top.join(folder).join(".git").exists();
        let repository = path.ancestors().skip(1).find(holds_repository).unwrap_or(Path::new(""));
        let inside = path.strip_prefix(repository).ok().and_then(Path::to_str).filter(|it| !it.contains('\n'));
        let rule = inside.map(|inside| format!("\n/{}", inside.chars().map(escape).collect::<String>()));
        rules.entry(below(top, repository)).or_default().extend(rule);
    }
    for (repository, lines) in rules {
        let path = git.own_path(&repository, "info/exclude")?;
        path.parent().map(fs::create_dir_all).transpose().at("create the folder of", &path)?;
        let file = fs::File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| writeln!(file, "{lines}")).at("write", &path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mutated_patterns_to_include_match_or_are_refused() {
        crate::fuzz::survives(
            ["# Keys\n.env*\n./config/**/*.{json,toml}\n!build/\n[a-c]?\\ x\n"],
            |input| match matcher(&Vec::from_iter(crate::encoding::decode(input).lines().lines())) {
                Ok(matcher) => drop(matcher.matched_path_or_any_parents("config/a/b.json", false)),
                Err(problem) => crate::fuzz::assert_explained(&problem),
            },
        );
    }
}
