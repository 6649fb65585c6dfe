//! Judges what an action does to one path.

use std::collections::HashMap;

use super::secrets::{is_secret_file, is_secret_pattern, secret_variable};
use super::{Concern, Remedy};
use crate::run::Location;
use crate::shell::{Access, Form, Word};
use crate::text::one_line;

/// Changing these would change what an agent asks about.
const SETTINGS: &[&str] = &[
    ".claude",
    ".claude.json",
    ".codex",
    ".cursor",
    ".foredeck.toml",
    ".gemini",
    ".mcp.json",
    ".opencode",
    ".openhands",
    ".qwen",
    "opencode.json",
    "opencode.jsonc",
];
/// Each may start git.
const MOST_LOOKUPS: usize = 64;
const LONGEST_PATH: usize = 4096;
const WILDCARDS: [char; 3] = ['*', '?', '['];

pub struct Paths<'a> {
    locate: &'a dyn Fn(&str) -> Location,
    known: HashMap<String, Location>,
}

impl<'a> Paths<'a> {
    pub fn new(locate: &'a dyn Fn(&str) -> Location) -> Self {
        Self { locate, known: HashMap::new() }
    }

    pub fn judge(&mut self, path: &Word, access: Access) -> Option<Concern> {
        self.objection(path, access).map(|reason| Concern::lasting(reason, Remedy::Nothing))
    }

    fn objection(&mut self, path: &Word, access: Access) -> Option<String> {
        let (text, shown) = (path.text.as_str(), one_line(&path.text, 80));
        match (path.form, access) {
            (Form::Unknown, Access::Mention) => {
                return secret_variable(text).map(|name| format!("${} may hold a secret", one_line(name, 40)));
            }
            (Form::Unknown, _) => return Some(format!("Foredeck cannot tell where `{shown}` leads")),
            (Form::Found, _) if access.changes() => return Some("it changes files that it does not name".to_owned()),
            (Form::Found, _) if let Some(folder) = text.strip_suffix(&Word::found().text) => {
                let is_plain = !folder.contains(&Word::found().text) && !folder.contains(WILDCARDS);
                return self.objection(&if is_plain { Word::literal(folder) } else { Word::unknown(text) }, access);
            }
            (Form::Found, _) => return Some(format!("Foredeck cannot tell where `{shown}` leads")),
            _ => {}
        }
        // Quoted patterns reach programs that expand them themselves.
        let is_secret = if text.contains(WILDCARDS) { is_secret_pattern(text) } else { is_secret_file(text) };
        if is_secret && access != Access::List && !(access == Access::Mention && text.contains(char::is_whitespace)) {
            return Some(format!("{shown} may hold secrets"));
        }
        let climbs = text.split('/').any(|name| name == "..");
        let may_leave = climbs || (text.starts_with(['/', '~']) && !text.contains(char::is_whitespace));
        if (access == Access::Mention && !may_leave) || (text == "/dev/null" && !access.changes()) {
            return None;
        }
        let mut fixed = text;
        if let Some(wildcard) = text.find(WILDCARDS).filter(|_| path.form == Form::Glob) {
            let start = text[..wildcard].rfind('/').map_or(0, |slash| slash + 1);
            let (folder, pattern) = text.split_at(start);
            // In some shells `.*` matches `..`.
            if pattern
                .split('/')
                .any(|name| name == ".." || name.starts_with(".*") || name.starts_with(".?") || name.starts_with(".["))
            {
                return Some(format!("Foredeck cannot tell where `{shown}` leads"));
            }
            let is_source = !pattern.contains('/') && pattern.starts_with("*.") && !pattern[1..].contains(WILDCARDS);
            if access.changes() && !(access == Access::Edit && is_source && !pattern.contains("json")) {
                return Some(format!("`{shown}` may match files that checkpoints do not cover"));
            }
            // As a name, the pattern shows whether such files are ignored.
            fixed = if access.changes() { text } else { folder };
        }
        let folder = if fixed.is_empty() { "." } else { fixed }.trim_end_matches('/');
        match self.find(&if access == Access::Clear || folder.is_empty() {
            format!("{folder}/")
        } else {
            folder.to_owned()
        }) {
            None => Some("it names more paths than Foredeck checks".to_owned()),
            Some(Location::Outside { path }) => Some(format!("{} is outside the workspace", one_line(path, 80))),
            Some(Location::Inside { path, covered }) => objection_inside(path, *covered, access),
        }
    }

    fn find(&mut self, path: &str) -> Option<&Location> {
        if !self.known.contains_key(path) && self.known.len() < MOST_LOOKUPS && path.len() <= LONGEST_PATH {
            self.known.insert(path.to_owned(), (self.locate)(path));
        }
        self.known.get(path)
    }
}

fn objection_inside(path: &str, covered: bool, access: Access) -> Option<String> {
    let shown = one_line(path, 80);
    let passes =
        |names: &[&str]| path.split('/').any(|name| names.iter().any(|other| other.eq_ignore_ascii_case(name)));
    match access {
        Access::List => None,
        _ if is_secret_file(path) => Some(format!("{shown} may hold secrets")),
        Access::Mention | Access::Read => None,
        Access::Clear if path.is_empty() => {
            Some("it can replace the whole workspace, with what checkpoints do not cover".to_owned())
        }
        _ if path.is_empty() => None,
        _ if passes(&[".git"]) => Some(format!("{shown} belongs to git, and a rollback does not restore it")),
        _ if passes(SETTINGS) => Some(format!("{shown} holds settings that decide what agents may do")),
        Access::Clear if !covered => Some(format!("checkpoints do not cover all of {shown}, so this cannot be undone")),
        _ => (!covered).then(|| format!("checkpoints do not cover {shown}, so this cannot be undone")),
    }
}
