//! Moving the user's environment from the checkout to a workspace.

use std::path::{Path, PathBuf};

use super::environment::{Environment, WITHHELD, is_listed};

/// Set to a path outside the project, these would have workspaces build into one place, and test each other's code.
const SHARED_OUTPUT: &str = "CARGO_TARGET_DIR CARGO_BUILD_TARGET_DIR UV_PROJECT_ENVIRONMENT";
/// They are about the user's own shell. With its terminal, an agent's gpg would ask over the dashboard.
const OF_THE_SHELL: &str = "GPG_TTY DIRENV_* INIT_CWD _";
/// Through these, an edit that needs no approval would change what a harmless command runs, or how the agent asks.
const LOADS_CODE: &str = "LD_* DYLD_* GIT_* XDG_* CLAUDE_* CODEX_* GEMINI_* OPENCODE_* QWEN_* NODE_OPTIONS BASH_ENV ENV \
                          ZDOTDIR SHELL PAGER EDITOR VISUAL LESSOPEN RIPGREP_CONFIG_PATH";
const KEPT: &str = "HOME FOREDECK_HOME";

pub struct Relocation<'a> {
    pub checkout: &'a Path,
    pub workspace: &'a Path,
    /// Whether the workspace's code may run unasked. Otherwise its programs must not take the place of any others.
    pub trusts_workspace: bool,
}

impl Relocation<'_> {
    /// What an agent or a check gets: no GitHub token, and nothing that leads back to the checkout.
    pub fn apply(&self, given: &Environment) -> Environment {
        let kept = given.without_git_locations().0.into_iter();
        let kept = kept.filter(|(name, _)| {
            !WITHHELD.contains(&name.as_str()) && !is_listed(name, OF_THE_SHELL.split_whitespace())
        });
        let moved = kept.filter_map(|(name, value)| self.value(given, &name, &value).map(|value| (name, value)));
        let mut result = Environment(moved.collect());
        let own = self.workspace.join(".venv");
        if own.join("pyvenv.cfg").is_file() {
            result.set("PATH", format!("{}/bin:{}", own.display(), result.get("PATH").unwrap_or("/usr/bin:/bin")));
            result.set("VIRTUAL_ENV", own.to_string_lossy());
        }
        result.set("PWD", self.workspace.to_string_lossy());
        result
    }

    /// An active virtualenv goes wherever it is, since an editable install in it runs the checkout's code.
    fn value(&self, given: &Environment, name: &str, value: &str) -> Option<String> {
        if is_listed(name, KEPT.split_whitespace()) || value.is_empty() {
            return Some(value.to_owned());
        }
        let virtualenv = given.get("VIRTUAL_ENV").map(Path::new);
        let (mut entries, mut last) = (Vec::new(), Vec::new());
        for entry in value.split(':').filter(|entry| !virtualenv.is_some_and(|it| Path::new(entry).starts_with(it))) {
            match self.moved(entry) {
                None if is_listed(name, SHARED_OUTPUT.split_whitespace()) && entry.starts_with('/') => {}
                None => entries.push(entry.to_owned()),
                Some(_) if is_listed(name, LOADS_CODE.split_whitespace()) => {}
                Some(moved) if name == "PATH" && !self.trusts_workspace => last.push(moved),
                Some(moved) => entries.push(moved),
            }
        }
        Some([entries, last].concat().join(":")).filter(|value| !value.is_empty())
    }

    /// Nothing if it does not name the checkout, as a path or within one such as `-I/code/shop/include`.
    fn moved(&self, entry: &str) -> Option<String> {
        let real = entry.starts_with('/').then(|| Path::new(entry).canonicalize().ok()).flatten();
        let entry = match real.as_deref().and_then(Path::to_str) {
            // It goes through a link, into the checkout or out of it.
            Some(real) if Path::new(real).starts_with(self.checkout) => real,
            Some(real) if Path::new(entry).starts_with(self.checkout) => return Some(real.to_owned()),
            _ => entry,
        };
        let (checkout, is_in_name) =
            (self.checkout.to_str()?, |it: char| it.is_alphanumeric() || "-_.@+~".contains(it));
        let (mut moved, mut copied) = (String::new(), 0);
        for (at, _) in entry.match_indices(checkout) {
            let before = entry[..at].rsplit([' ', '=', ',', ';', '"', '\'']).next().unwrap_or_default();
            let begins_path = before.trim_matches('/').is_empty() || (before.starts_with('-') && !before.contains('/'));
            if begins_path && !entry[at + checkout.len()..].starts_with(is_in_name) {
                moved += &format!("{}{}", &entry[copied..at], self.workspace.display());
                copied = at + checkout.len();
            }
        }
        (copied > 0).then(|| moved + &entry[copied..])
    }

    /// The variables that lose what they pointed to in the checkout.
    pub fn dropped(&self, given: &Environment) -> Vec<String> {
        let given = given.without_git_locations();
        let is_dropped = |(name, value): &(&String, &String)| {
            is_listed(name, LOADS_CODE.split_whitespace()) && value.split(':').any(|entry| self.moved(entry).is_some())
        };
        given.0.iter().filter(is_dropped).map(|(name, _)| name.clone()).collect()
    }

    /// The variables that point to something of the checkout's that the workspace lacks, each with that path.
    pub fn dangling(&self, given: &Environment) -> Vec<(String, PathBuf)> {
        let lacking = |entry: &str| {
            let path = Path::new(entry).strip_prefix(self.checkout).ok()?;
            (Path::new(entry).exists() && !self.workspace.join(path).exists()).then(|| path.to_owned())
        };
        let moved = self.apply(given);
        let has_moved = |(name, value): &(&String, &String)| {
            moved.0.get(*name).is_some_and(|it| it != *value)
                && *name != "PWD"
                && !is_listed(name, SHARED_OUTPUT.split_whitespace())
        };
        let own = given.0.iter().filter(has_moved);
        let own = own.filter_map(|(name, value)| Some((name.clone(), value.split(':').find_map(lacking)?)));
        let virtualenv = given.get("VIRTUAL_ENV").filter(|_| moved.get("VIRTUAL_ENV").is_none());
        let virtualenv =
            virtualenv.map(|path| ("VIRTUAL_ENV".to_owned(), lacking(path).unwrap_or_else(|| path.into())));
        virtualenv.into_iter().chain(own).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_gets_keys_and_its_own_paths_but_nothing_that_leads_to_the_checkout() {
        let given = [
            ("ANTHROPIC_API_KEY", "key"),
            ("BACKUP", "/old/code/shop"),
            ("CFLAGS", "-I/code/shop/include -L/code/shop"),
            ("DATABASE_URL", "sqlite:////code/shop/db.sqlite"),
            ("GH_TOKEN", "token"),
            ("GIT_DIR", "/elsewhere/.git"),
            ("GIT_AUTHOR_NAME", "A"),
            ("LD_PRELOAD", "/code/shop/trace.so"),
            ("VIRTUAL_ENV", "/envs/shop"),
            ("PATH", "/envs/shop/bin:/code/shop/bin:/code/shop-two/bin:/usr/bin"),
        ];
        let given = Environment(given.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
        let relocation =
            Relocation { checkout: "/code/shop".as_ref(), workspace: "/w".as_ref(), trusts_workspace: false };
        let pairs: Vec<_> = relocation.apply(&given).0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let expected = [
            "ANTHROPIC_API_KEY=key",
            "BACKUP=/old/code/shop",
            "CFLAGS=-I/w/include -L/w",
            "DATABASE_URL=sqlite:////w/db.sqlite",
            "GIT_AUTHOR_NAME=A",
            "PATH=/code/shop-two/bin:/usr/bin:/w/bin",
            "PWD=/w",
        ];
        assert_eq!(pairs, expected);
        assert_eq!(relocation.dropped(&given), ["LD_PRELOAD"]);
        let trusted = Relocation { trusts_workspace: true, ..relocation }.apply(&given);
        assert_eq!(trusted.get("PATH"), Some("/w/bin:/code/shop-two/bin:/usr/bin"));
    }
}
