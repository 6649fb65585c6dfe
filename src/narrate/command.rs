//! Turns the parts of a shell command into clauses: filters join what they filter, and asides go.

use super::fit::{Clause, Draft};
use crate::shell::{Access, Deed, Form, Part, Role, Script, Word};
use crate::text::{count, one_line};

pub fn draft(command: &str, script: &Script) -> Draft {
    let mut clauses: Vec<Clause> = Vec::new();
    // For each part, the clause that describes its output.
    let mut sources: Vec<Option<usize>> = Vec::new();
    for part in &script.parts {
        let mut source = part.piped_from.and_then(|index| sources.get(index).copied().flatten());
        let document = part.document.as_ref().or_else(|| {
            let feeder = script.parts.get(part.piped_from?)?;
            feeder.document.as_ref().filter(|_| is_plain(feeder, "cat") && is_plain(part, "tee"))
        });
        let folder = part.folders.first().filter(|folder| folder.form == Form::Literal);
        let place =
            folder.map(|folder| folder.text.trim_start_matches("./").trim_end_matches('/')).filter(|text| *text != ".");
        let mut first = clauses.len();
        for mut deed in deeds(part, document) {
            let is_filter = matches!(deed.role, Role::Read | Role::Match) && deed.names.is_empty();
            if is_filter && part.piped_from.is_some() {
                if let Some(source) = source.and_then(|index| clauses.get_mut(index)) {
                    filter(&mut source.deed, &deed);
                }
                continue;
            } else if is_filter {
                (deed.role, deed.names) = (Role::Aside, vec!["its input".to_owned()]);
            } else if deed.names.is_empty() {
                deed.object = deed.object.replace(Deed::NAMES, "nothing");
            }
            if let Some(search) =
                clauses.pop_if(|last| deed.names == [Word::found().text] && found_by(&last.deed).is_some())
            {
                deed.object = deed.object.replace(Deed::NAMES, &found_by(&search.deed).unwrap_or_default());
                deed.names = search.deed.names;
                first = first.min(clauses.len());
            }
            if part.is_substituted && deed.role <= Role::Look && deed.role != Role::Search {
                deed.role = Role::Aside;
            }
            clauses.push(Clause { place: place.unwrap_or_default().to_owned(), ..Clause::new(deed) });
        }
        if let Some(clause) = clauses.get_mut(first) {
            clause.is_fallback = part.is_fallback;
            clause.deed.add(if part.in_background && clause.deed.role > Role::Look {
                " in the background"
            } else {
                ""
            });
            source = Some(first);
        }
        sources.push(source);
    }
    if clauses.iter().any(|clause| clause.deed.role != Role::Aside) {
        clauses.retain(|clause| clause.deed.role != Role::Aside);
    }
    if !script.is_whole {
        // What could be read of it still shows, since the text may be cut before that.
        clauses.retain(|clause| matches!(clause.deed.role, Role::Effect | Role::Tests));
        let mut whole = Deed::new(Role::Unknown, "run", Vec::new());
        whole.add(one_line(command, super::fit::LONGEST));
        clauses.insert(0, Clause::new(whole));
    } else if clauses.is_empty() {
        clauses.push(Clause::new(Deed::new(
            Role::Aside,
            "run a command that does nothing outside the shell",
            Vec::new(),
        )));
    }
    let counts_matches =
        matches!(&script.parts[..], [part] if part.meaning.prints_matches && part.redirects.is_empty());
    Draft { clauses: merged(clauses), counts_matches, ..Draft::default() }
}

/// "files matching "*.py" in …" for a search that looks for them.
fn found_by(search: &Deed) -> Option<String> {
    let wanted = search.object.strip_prefix(Deed::NAMES)?.strip_prefix(" for ")?;
    (search.role == Role::Search && !wanted.contains(", keeping")).then(|| format!("{wanted} in {}", Deed::NAMES))
}

fn is_plain(part: &Part, program: &str) -> bool {
    part.spellings.last().is_some_and(|words| words[0] == program)
}

/// The deeds of a part, with those of its redirects.
fn deeds(part: &Part, document: Option<&String>) -> Vec<Deed> {
    let mut deeds = part.meaning.deeds.clone();
    for touch in &part.redirects {
        let path = vec![touch.path.text.clone()];
        match touch.access {
            Access::Append => deeds.push(Deed::new(Role::Effect, "append to {}", path)),
            Access::Write => deeds.push(Deed::new(Role::Effect, "write {}", path)),
            _ => match deeds.iter_mut().find(|deed| deed.names.is_empty() && deed.object.contains(Deed::NAMES)) {
                Some(reader) => reader.names = path,
                None if part.spellings.is_empty() => deeds.push(Deed::new(Role::Read, "read {}", path)),
                None => {}
            },
        }
    }
    let copies_document = (is_plain(part, "cat")
        && part.meaning.touches.iter().all(|touch| touch.access == Access::Mention))
        || is_plain(part, "tee");
    if let Some(document) = document.filter(|_| copies_document) {
        let lines = count(document.lines().count(), "line");
        for deed in &mut deeds {
            match deed.verb {
                "write" => deed.add(format!(" ({lines})")).verb = "create",
                "append" => deed.object.insert_str(0, &format!("{lines} ")),
                _ => *deed = Deed::new(Role::Aside, "print {}", vec![lines.clone()]),
            }
        }
    }
    deeds
}

/// `cat a | grep b` is a search of `a`, and `cat a | head` a read of its first lines.
fn filter(source: &mut Deed, filter: &Deed) {
    let is_whole_file = source.role == Role::Read && source.verb == "read" && source.object == Deed::NAMES;
    match (source.role, filter.role) {
        _ if is_whole_file => *source = Deed { names: std::mem::take(&mut source.names), ..filter.clone() },
        (Role::Read, Role::Match) if source.verb == "read" => {
            (source.role, source.verb, source.object) =
                (Role::Match, filter.verb, format!("part of {}", filter.object));
        }
        (Role::Read, Role::Read)
            if source.verb == "read" && filter.object != Deed::NAMES && !source.object.contains("through") =>
        {
            source.object = format!("part of {}", Deed::NAMES);
        }
        (Role::Search | Role::Look, Role::Match) if !source.object.contains(", keeping \"") => {
            if let Some((_, pattern)) = filter.object.split_once(" for \"") {
                source.add(format!(", keeping \"{pattern}"));
            }
        }
        _ => {}
    }
}

/// The pattern or lines of `next`, if it searches or reads a file just as `last` does.
fn further<'a>(last: &Deed, next: &'a Deed) -> Option<&'a str> {
    let lead = match (last.role, next.role) {
        (Role::Match, Role::Match) => " for ",
        (Role::Read, Role::Read) => ", lines ",
        _ => return None,
    };
    let lead = [Deed::NAMES, lead].concat();
    next.object.strip_prefix(&lead).filter(|_| last.object.starts_with(&lead) && last.object != next.object)
}

/// Joins neighbours that differ only in their names, patterns or lines.
fn merged(clauses: Vec<Clause>) -> Vec<Clause> {
    let mut merged: Vec<Clause> = Vec::new();
    for clause in clauses {
        let is_alike = |last: &&mut Clause| {
            (last.deed.verb, &last.deed.object, &last.place) == (clause.deed.verb, &clause.deed.object, &clause.place)
                && !clause.is_fallback
        };
        if let Some(last) =
            merged.last_mut().filter(|last| last.deed.names == clause.deed.names && last.place == clause.place)
            && let Some(more) = further(&last.deed, &clause.deed)
        {
            last.deed.add(format!(" and {more}"));
            continue;
        }
        match merged.last_mut().filter(is_alike) {
            Some(last) => last.absorb(clause.deed),
            None => merged.push(clause),
        }
    }
    merged
}
