//! `search` and `find_file`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use regex::Regex;
use serde_json::json;

use super::Place;
use super::gate::{Card, Gate};
use super::result::{ToolResult, done, failed};
use super::text_file::TextFile;
use super::view::{missing, shortened};
use crate::builtin::walk::files;
use crate::process::blocking;
use crate::text::count;

const PAGE: usize = 50;
const LONGEST_LINE: usize = 200;
/// How many files the summary of a wide search names.
const BUSIEST: usize = 10;
const MOST_FILES: usize = 200;

#[derive(Default)]
pub struct Searches {
    /// For each wide search: the page that was last asked for, and the one that was shown. 0 is the summary.
    pages: HashMap<(String, PathBuf), (Option<usize>, usize)>,
}

#[derive(Default)]
struct Matches {
    total: usize,
    files: Vec<(String, usize)>,
    first_page: Vec<String>,
    wanted_page: Vec<String>,
}

fn scan(place: &Place, top: &Path, pattern: &Regex, page: usize) -> Matches {
    let (mut matches, is_approved) = (Matches::default(), place.is_guarded(top));
    for path in files(top, false) {
        let Ok(Some(file)) = TextFile::read(&path) else { continue };
        let mut hits = file.text.lines().enumerate().filter(|(_, line)| pattern.is_match(line)).peekable();
        // A search must not show what `view` would have to ask about.
        if hits.peek().is_none() || (!is_approved && place.is_guarded(&path)) {
            continue;
        }
        let (name, before) = (place.name(&path), matches.total);
        for (index, line) in hits {
            let hit = || format!("{name}:{}:{}", index + 1, shortened(line, LONGEST_LINE));
            matches.first_page.extend((matches.total < PAGE).then(hit));
            matches.wanted_page.extend((matches.total / PAGE + 1 == page).then(hit));
            matches.total += 1;
        }
        matches.files.push((name, matches.total - before));
    }
    matches
}

/// A pattern such as `total(items` or `a[0]` is most likely meant as it stands.
fn find(place: &Place, top: &Path, pattern: &str, page: usize) -> Matches {
    let literal = Some(regex::escape(pattern)).filter(|literal| literal != pattern);
    let readings = [pattern.to_owned()].into_iter().chain(literal).filter_map(|reading| Regex::new(&reading).ok());
    readings.map(|regex| scan(place, top, &regex, page)).find(|matches| matches.total > 0).unwrap_or_default()
}

impl Searches {
    pub async fn search(
        &mut self,
        place: &Place,
        pattern: String,
        path: Option<String>,
        asked: Option<usize>,
        gate: &mut Gate,
    ) -> ToolResult {
        let top = place.resolve(path.as_deref().unwrap_or("."));
        let card = Card::new("search", &format!("Search for {pattern}"), json!({"pattern": pattern, "page": asked}));
        place.ask_to_read(&top, if top == place.folder { card } else { card.about(&top) }, gate).await?;
        if !top.exists() {
            return Err(missing(&place.name(&top)));
        }
        let (key, asked) = ((pattern.clone(), top.clone()), asked.map(|page| page.max(1)));
        let page = match self.pages.get(&key) {
            Some(&(before, shown)) if asked.is_none() || asked == before => shown + 1,
            _ => asked.unwrap_or(0),
        };
        let scope = format!(
            "for \"{pattern}\" in {}",
            if top == place.folder { "the project".to_owned() } else { place.name(&top) }
        );
        let place = place.clone();
        let matches = blocking(move || Ok(find(&place, &top, &pattern, page))).await;
        let matches = matches.map_err(|problem| failed(problem.cause))?;
        if matches.total > PAGE {
            self.pages.insert(key, (asked, page));
        }
        Ok(done(matches.describe(&scope, page, asked.is_some())))
    }
}

impl Matches {
    fn describe(mut self, scope: &str, page: usize, was_asked: bool) -> String {
        let pages = self.total.div_ceil(PAGE);
        let plural = if self.total == 1 { "" } else { "es" };
        let found = format!("Found {} match{plural} {scope}, in {}", self.total, count(self.files.len(), "file"));
        match page {
            _ if self.total == 0 => format!("No matches {scope}."),
            _ if pages == 1 && (page <= 1 || !was_asked) => format!("{found}:\n{}", self.first_page.join("\n")),
            0 => {
                self.files.sort_by_key(|(_, matches)| std::cmp::Reverse(*matches));
                let busiest = self.files.iter().take(BUSIEST).map(|(name, matches)| format!("\n{name} ({matches})"));
                format!(
                    "{found}: more than {PAGE}, too many to show. Narrow the pattern or the path. \
                     To collect them all instead, repeat this search for each of the {pages} pages. The most are in:{}",
                    busiest.collect::<String>()
                )
            }
            _ if page > pages => format!("{found}. There are no more after page {pages}; `page` shows one again."),
            _ => {
                let next = if page < pages { "Repeat the search for the next page." } else { "This is the last page." };
                format!("{found}. Page {page} of {pages}:\n{}\n{next}", self.wanted_page.join("\n"))
            }
        }
    }
}

pub async fn find_file(place: &Place, pattern: String, gate: &mut Gate) -> ToolResult {
    let card = Card::new("search", &format!("Find the file {pattern}"), json!({"pattern": pattern}));
    place.ask_to_read(&place.folder, card, gate).await?;
    let place = place.clone();
    blocking(move || Ok(done(find_names(&place, &pattern)))).await.map_err(|problem| failed(problem.cause))
}

fn find_names(place: &Place, pattern: &str) -> String {
    let wanted = place.name(Path::new(pattern.trim_start_matches("./")));
    let glob = GlobBuilder::new(&format!("**/{wanted}")).literal_separator(true).case_insensitive(true).build();
    let (glob, part) = (glob.map(|glob| glob.compile_matcher()), wanted.to_lowercase());
    let fits =
        |name: &String| glob.as_ref().is_ok_and(|glob| glob.is_match(name)) || name.to_lowercase().contains(&part);
    let names: Vec<_> = files(&place.folder, true).map(|path| place.name(&path)).filter(fits).collect();
    let listed = names[..names.len().min(MOST_FILES)].join("\n");
    match names.len() {
        0 => format!("No files match \"{pattern}\"."),
        found @ ..=MOST_FILES => format!("Found {} for \"{pattern}\":\n{listed}", count(found, "file")),
        found => {
            format!("Found {found} files for \"{pattern}\". Narrow the pattern; the first {MOST_FILES} are:\n{listed}")
        }
    }
}
