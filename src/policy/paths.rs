//! Judges what an action does to one path.

use std::collections::HashMap;

use super::boundary::{Machine, Need, Opening, Place, Sight};
use super::concern::{Concern, Remedy, Subject};
use super::review::Review;
use super::secrets::{is_secret_file, is_secret_pattern, secret_variable};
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

/// Where the program runs that uses a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Uncontained,
    Contained,
    /// It runs outside the sandbox, with the run's own temporary files.
    Leaving,
}

enum Objection {
    /// Where the path leads is not known, or a rollback would not restore it. A sandbox makes that harmless.
    Unsure(String),
    /// The user decides, in a sandbox too.
    Sensitive(String),
    /// It lies outside the workspace, at this path.
    Outside(String),
}

pub struct Paths<'a> {
    locate: &'a dyn Fn(&str) -> Location,
    machine: Option<&'a dyn Machine>,
    known: HashMap<String, Location>,
}

impl<'a> Paths<'a> {
    pub fn new(locate: &'a dyn Fn(&str) -> Location, machine: Option<&'a dyn Machine>) -> Self {
        Self { locate, machine, known: HashMap::new() }
    }

    /// `need` is how the path is written, if it is. Notes in `review` what a sandbox must open.
    pub fn judge(
        &mut self,
        path: &Word,
        (access, need): (Access, Need),
        side: Side,
        review: &mut Review<'_>,
    ) -> Option<Concern> {
        let text = path.text.as_str();
        // Quoted patterns reach programs that expand them themselves.
        let is_secret = if text.contains(WILDCARDS) { is_secret_pattern(text) } else { is_secret_file(text) };
        let shows_content = match access {
            Access::List => false,
            Access::Mention => side != Side::Contained && !text.contains(char::is_whitespace),
            access => side != Side::Contained || access == Access::Read,
        };
        let secret = (is_secret && shows_content && path.form != Form::Unknown)
            .then(|| Concern::lasting(format!("{} may hold secrets", one_line(text, 80)), Remedy::Nothing));
        let concern = match self.objection(path, access) {
            Some(Objection::Outside(path)) => self.judge_outside(&path, (access, need), side, review),
            Some(Objection::Unsure(_)) if side == Side::Contained => None,
            Some(Objection::Unsure(reason) | Objection::Sensitive(reason)) => {
                Some(Concern::lasting(reason, Remedy::Nothing))
            }
            None => return secret,
        };
        review.relies_on_sandbox |= concern.is_none();
        secret.or(concern)
    }

    fn judge_outside(
        &self,
        path: &str,
        (access, need): (Access, Need),
        side: Side,
        review: &mut Review<'_>,
    ) -> Option<Concern> {
        let shown = one_line(path, 80);
        let outside = format!("{shown} is outside the workspace");
        let Some(Place { path, sight, folder }) = self.machine.map(|machine| machine.place(path)) else {
            return Some(Concern::lasting(outside, Remedy::Nothing));
        };
        // Outside the sandbox, nothing stops a program from writing to a path that it is merely given.
        let may_write = access.changes() || (access == Access::Mention && side == Side::Leaving);
        let is_open = sight == Sight::Writable || (sight == Sight::Readable && !may_write);
        if !is_open && side != Side::Leaving {
            let need = if access.changes() { need } else { Need::Read };
            review.grant.openings.push(Opening { path: path.clone(), need });
        }
        let is_guarded =
            is_secret_file(&path) || (access.changes() && (passes(&path, &[".git"]) || passes(&path, SETTINGS)));
        if is_open && side != Side::Uncontained && !(access == Access::Read && is_secret_file(&path)) {
            return None;
        }
        let subject = if access.changes() { Subject::Write } else { Subject::Read };
        let proposal = folder.filter(|_| access != Access::Clear).map(|folder| subject(folder).rule());
        let reason = match side {
            Side::Contained if may_write => {
                format!("{outside}, so the sandbox would open it or its folder for this step")
            }
            Side::Contained if sight == Sight::Hidden => format!("the sandbox hides {shown}"),
            _ => outside,
        };
        Some(Concern::lasting(
            reason,
            if is_guarded { Remedy::Nothing } else { Remedy::RuleFor(subject(path), proposal) },
        ))
    }

    fn objection(&mut self, path: &Word, access: Access) -> Option<Objection> {
        let (text, shown) = (path.text.as_str(), one_line(&path.text, 80));
        let unsure = |reason: String| Some(Objection::Unsure(reason));
        let unknown = || unsure(format!("Foredeck cannot tell where `{shown}` leads"));
        match (path.form, access) {
            (Form::Unknown, Access::Mention) => {
                return unsure(format!("${} may hold a secret", one_line(secret_variable(text)?, 40)));
            }
            (Form::Unknown, _) => return unknown(),
            (Form::Found, _) if access.changes() => return unsure("it changes files that it does not name".to_owned()),
            (Form::Found, _) if let Some(folder) = text.strip_suffix(&Word::found().text) => {
                let is_plain = !folder.contains(&Word::found().text) && !folder.contains(WILDCARDS);
                return self.objection(&if is_plain { Word::literal(folder) } else { Word::unknown(text) }, access);
            }
            (Form::Found, _) => return unknown(),
            _ => {}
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
                return unknown();
            }
            let is_source = !pattern.contains('/') && pattern.starts_with("*.") && !pattern[1..].contains(WILDCARDS);
            if access.changes() && !(access == Access::Edit && is_source && !pattern.contains("json")) {
                return match may_leave.then(|| self.find(folder)).flatten() {
                    Some(Location::Outside { path }) => Some(Objection::Outside(path.clone())),
                    _ => unsure(format!("`{shown}` may match files that checkpoints do not cover")),
                };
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
            None => unsure("it names more paths than Foredeck checks".to_owned()),
            Some(Location::Outside { path }) => Some(Objection::Outside(path.clone())),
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

fn passes(path: &str, names: &[&str]) -> bool {
    path.split('/').any(|name| names.iter().any(|other| other.eq_ignore_ascii_case(name)))
}

fn objection_inside(path: &str, covered: bool, access: Access) -> Option<Objection> {
    use Objection::{Sensitive, Unsure};
    let shown = one_line(path, 80);
    let belongs_to_git = || format!("{shown} belongs to git, and a rollback does not restore it");
    Some(match access {
        Access::List => return None,
        Access::Read if is_secret_file(path) => Sensitive(format!("{shown} may hold secrets")),
        _ if is_secret_file(path) => Unsure(format!("{shown} may hold secrets")),
        Access::Mention | Access::Read => return None,
        Access::Clear if path.is_empty() => {
            Unsure("it can replace the whole workspace, with what checkpoints do not cover".to_owned())
        }
        _ if path.is_empty() => return None,
        Access::Clear if path == ".git" => Sensitive(belongs_to_git()),
        _ if passes(path, &[".git"]) => Unsure(belongs_to_git()),
        _ if passes(path, SETTINGS) => Sensitive(format!("{shown} holds settings that decide what agents may do")),
        _ if covered => return None,
        Access::Clear => Unsure(format!("checkpoints do not cover all of {shown}, so this cannot be undone")),
        _ => Unsure(format!("checkpoints do not cover {shown}, so this cannot be undone")),
    })
}
