//! Writes clauses as one sentence, giving up detail until it fits. Effects are the last thing to go.

use super::verbs::Tense;
use crate::shell::{Deed, Role};
use crate::text::{capitalized, count, name_some, one_line, visible};

pub(super) const LONGEST: usize = 100;

const MARK: &str = " (not understood)";

#[derive(Clone)]
pub struct Clause {
    pub deed: Deed,
    /// The folder, unless it is the top of the workspace.
    pub place: String,
    /// It happens only if the clause before it fails.
    pub is_fallback: bool,
}

#[derive(Default)]
pub struct Draft {
    pub tense: Tense,
    pub clauses: Vec<Clause>,
    pub result: Option<String>,
    /// Changes seen on disk that the clauses do not mention.
    pub on_disk: Vec<Deed>,
    /// The output is that of one search.
    pub counts_matches: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Detail {
    Full,
    /// Long paths lose their first folders.
    ShortPaths,
    /// Paths lose all folders, and the place goes.
    FileNames,
    /// Each object is cut to so many characters.
    Cut(usize),
    VerbsOnly,
}

impl Clause {
    pub fn new(deed: Deed) -> Self {
        Self { deed, place: String::new(), is_fallback: false }
    }

    pub fn absorb(&mut self, other: Deed) {
        let known: std::collections::HashSet<_> = self.deed.names.iter().cloned().collect();
        self.deed.names.extend(other.names.into_iter().filter(|name| !known.contains(name)));
    }
}

impl Draft {
    pub fn add_result(&mut self, words: String) {
        self.result = Some(self.result.take().into_iter().chain([words]).collect::<Vec<_>>().join(", "));
    }

    /// Absolute folders are left out: agents name the workspace itself that way.
    pub fn starting_in(mut self, folder: Option<&str>) -> Self {
        if let Some(folder) = folder.filter(|folder| !matches!(*folder, "" | ".") && !folder.starts_with('/')) {
            for clause in self.clauses.iter_mut().filter(|clause| !clause.place.starts_with(['/', '~'])) {
                clause.place = format!("{folder}/{}", clause.place).trim_end_matches('/').to_owned();
            }
        }
        self
    }

    pub fn fit(&self, limit: usize) -> String {
        let fitting = |clauses: &[Clause], left_out: bool, details: &[Detail]| {
            details
                .iter()
                .map(|&detail| self.write(clauses, left_out, detail))
                .find(|text| text.chars().count() <= limit)
        };
        let gentle = [Detail::Full, Detail::ShortPaths, Detail::FileNames];
        if let Some(text) = fitting(&self.clauses, false, &gentle) {
            return text;
        }
        let mut clauses = self.clauses.clone();
        while let Some(index) =
            clauses.iter().rposition(|clause| clause.deed.role < Role::Tests).filter(|_| clauses.len() > 1)
        {
            clauses.remove(index);
            if let Some(text) = (clauses.len() < 6).then(|| fitting(&clauses, true, &gentle)).flatten() {
                return text;
            }
        }
        let left_out = clauses.len() < self.clauses.len();
        let cuts: Vec<_> = (6..=limit / 2).rev().map(|half| Detail::Cut(half * 2)).collect();
        if let Some(text) =
            (clauses.len() < 6).then(|| fitting(&clauses, left_out, &cuts[..cuts.len().saturating_sub(3)])).flatten()
        {
            return text;
        }
        let mut groups = by_verb(clauses);
        fitting(&groups, left_out, &cuts).or_else(|| fitting(&groups, left_out, &[Detail::VerbsOnly])).unwrap_or_else(
            || {
                // Not even the verbs fit, so the gravest lead, and the sentence says that there is more.
                groups.sort_by_key(|clause| (clause.deed.role != Role::Unknown, gravity(clause.deed.verb)));
                let shortest =
                    (1..groups.len()).rev().find_map(|kept| fitting(&groups[..kept], true, &[Detail::VerbsOnly]));
                shortest.unwrap_or_else(|| one_line(&self.write(&groups, true, Detail::VerbsOnly), limit))
            },
        )
    }

    fn write(&self, clauses: &[Clause], left_out: bool, detail: Detail) -> String {
        let mut text = self.tense.opening().to_owned();
        let shared_place = clauses
            .first()
            .map(|first| &first.place)
            .filter(|place| clauses.iter().all(|clause| clause.place == **place));
        for (index, clause) in clauses.iter().enumerate() {
            let is_last = index + 1 == clauses.len();
            let is_crowded = clauses.len() > 2 || text.contains(',') || text.contains(" and ");
            text += match index {
                0 => "",
                _ if clause.is_fallback || (is_last && !left_out && self.tense == Tense::Refused) => " or ",
                _ if is_last && !left_out && !is_crowded => " and ",
                _ => ", ",
            };
            text += &phrase(&clause.deed, self.tense, detail);
            if !clause.place.is_empty() && detail < Detail::FileNames && (is_last || shared_place.is_none()) {
                let place = shortened(&clause.place, detail);
                // "in a.py in api" would be hard to read.
                let is_plain =
                    clauses.len() == 1 && clause.deed.names.is_empty() && !clause.deed.object.contains(" in ");
                text += &if is_plain { format!(" in {place}") } else { format!(" (in {place})") };
            }
        }
        text += if left_out { " and more" } else { "" };
        text += if clauses.iter().any(|clause| clause.deed.role == Role::Unknown) { MARK } else { "" };
        if let Some(result) = &self.result {
            text += &format!(": {result}");
        }
        if !self.on_disk.is_empty() {
            let phrases: Vec<_> = self.on_disk.iter().map(|deed| phrase(deed, Tense::Past, detail)).collect();
            text += &format!(". {}", capitalized(&phrases.join(", ")));
        }
        capitalized(&one_line(&visible(&text), usize::MAX))
    }
}

fn gravity(verb: &str) -> usize {
    const GRAVEST: &[&str] = &["delete", "destroy", "force-push", "push", "publish", "reset", "send", "install", "run"];
    GRAVEST.iter().position(|grave| *grave == verb).unwrap_or(GRAVEST.len())
}

/// One clause for each verb.
fn by_verb(clauses: Vec<Clause>) -> Vec<Clause> {
    let mut groups: Vec<Clause> = Vec::new();
    for clause in clauses {
        let is_alike = |group: &&mut Clause| {
            group.deed.verb == clause.deed.verb
                && (group.deed.role == Role::Unknown) == (clause.deed.role == Role::Unknown)
        };
        let Some(group) = groups.iter_mut().find(is_alike) else {
            groups.push(Clause::new(clause.deed));
            continue;
        };
        let is_of_files =
            |deed: &Deed| deed.object == Deed::NAMES || deed.object.starts_with(&format!("{} (", Deed::NAMES));
        if group.deed.object == clause.deed.object {
            group.absorb(clause.deed);
        } else if is_of_files(&group.deed) && is_of_files(&clause.deed) {
            group.deed.object = Deed::NAMES.to_owned();
            group.absorb(clause.deed);
        } else if !group.deed.object.ends_with(" etc.") {
            group.deed.add(" etc.");
        }
    }
    groups
}

fn phrase(deed: &Deed, tense: Tense, detail: Detail) -> String {
    let most = if detail == Detail::Full {
        3
    } else if detail < Detail::Cut(0) {
        2
    } else {
        1
    };
    let mut names: Vec<_> = deed.names.iter().take(most + 1).map(|name| shortened(name, detail)).collect();
    if deed.names.len() > names.len() {
        names.truncate(most);
        names.push(format!("{} more", deed.names.len() - most));
    }
    let object = deed.object.replace(Deed::NAMES, &name_some(&names, names.len()));
    let object = match detail {
        Detail::VerbsOnly if object.chars().count() <= 8 => object,
        Detail::VerbsOnly if deed.object == Deed::NAMES => count(deed.names.len(), "path"),
        Detail::VerbsOnly => "…".to_owned(),
        Detail::Cut(limit) if deed.role == Role::Unknown => one_line(&object, limit),
        Detail::Cut(limit) => cut_object(&object, limit),
        _ => object,
    };
    let quote = if deed.role == Role::Unknown { "`" } else { "" };
    format!("{} {quote}{object}{quote}", tense.inflect(deed.verb)).trim_end().to_owned()
}

/// The first word of an explanation that follows a comma says nothing by itself, so it goes too.
fn cut_object(text: &str, limit: usize) -> String {
    let cut = one_line(text, limit);
    let is_prose = |word: &str| word.chars().all(char::is_alphabetic);
    match cut.strip_suffix('…').filter(|_| cut != text).and_then(|kept| kept.rsplit_once(", ")) {
        Some((start, last)) if is_prose(last) => format!("{start}…"),
        _ => cut,
    }
}

fn shortened(name: &str, detail: Detail) -> String {
    let kept = match detail {
        _ if matches!(name, "." | "./") => return "the current folder".to_owned(),
        Detail::Full => return one_line(name, LONGEST + 1),
        Detail::ShortPaths => 2,
        _ => 1,
    };
    let pieces: Vec<_> = name.trim_end_matches('/').split('/').collect();
    // An address is known by its host, a path by its end.
    let is_address = pieces.len() > 1 && (pieces[0].contains(':') || pieces[0].trim_start_matches('.').contains('.'));
    let short = match pieces.len().checked_sub(kept) {
        _ if is_address => {
            format!("{}/…", pieces[..if name.contains("://") { 3.min(pieces.len()) } else { 1 }].join("/"))
        }
        Some(first @ 1..) => format!("…/{}", pieces[first..].join("/")),
        _ => name.to_owned(),
    };
    one_line(if short.len() < name.len() { &short } else { name }, LONGEST + 1)
}
