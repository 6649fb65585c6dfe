//! The order in which entries with `after` can be started.

use std::collections::HashMap;

use super::fields::{Fields, Row};
use crate::config::close_word;
use crate::problem::{Problem, Result};
use crate::run::{Assignment, Run, split_names};
use crate::text::name_some;

/// Each compares a name with all the others, and only the first errors are shown.
const MOST_HINTS: usize = 20;

/// Of all entries together.
const MOST_PARENTS: usize = 100_000;

/// Comes before the entries are read, which takes time for each parent.
pub fn check_size(rows: &[Row], fields: &Fields) -> Result<()> {
    let values = rows.iter().flat_map(|row| &row.values).flatten().filter(|(name, _)| fields.are_same(name, "after"));
    let values = values.flat_map(|(_, value)| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    if values.filter_map(|value| value.as_str()).flat_map(split_names).nth(MOST_PARENTS).is_none() {
        return Ok(());
    }
    let cause = format!("its entries name more than the limit of {MOST_PARENTS} parents in all");
    Err(Problem::usage(cause, "Name only the nearest ones: a run starts after its parents' parents anyway."))
}

/// For each entry, the length of the longest chain of entries before it, or why it can never start.
pub fn depths(entries: &[&Assignment], runs: &[Run]) -> Vec<Result<usize>> {
    let places: HashMap<_, _> = entries.iter().enumerate().map(|(place, entry)| (entry.name.as_str(), place)).collect();
    let parents = |place: usize| entries[place].after.iter().filter_map(|name| places.get(name.as_str()).copied());
    let (mut depths, mut children) = (vec![0; entries.len()], vec![Vec::new(); entries.len()]);
    let mut awaited: Vec<_> = (0..entries.len()).map(|place| parents(place).count()).collect();
    (0..entries.len()).for_each(|place| parents(place).for_each(|parent| children[parent].push(place)));
    let mut due: Vec<_> = (0..entries.len()).filter(|&place| awaited[place] == 0).collect();
    while let Some(parent) = due.pop() {
        for &child in &children[parent] {
            (depths[child], awaited[child]) = (depths[child].max(depths[parent] + 1), awaited[child] - 1);
            due.extend((awaited[child] == 0).then_some(child));
        }
    }
    let mut hints = 0..MOST_HINTS;
    let check = |(place, entry): (usize, &&Assignment)| {
        let is_known = |name: &str| places.contains_key(name) || runs.iter().any(|run| run.name() == name);
        if let Some(unknown) = entry.after.iter().find(|name| !is_known(name)) {
            let known = || places.keys().copied().chain(runs.iter().map(Run::name)).collect::<Vec<_>>();
            let hint = hints
                .next()
                .and_then(|_| close_word(unknown, &known()))
                .map(|close| format!("Did you mean `{close}`? "))
                .unwrap_or_default();
            let cause = format!("there is no entry or run named `{unknown}` to start after");
            return Err(Problem::new(cause, format!("{hint}An entry needs a `name` to be a parent.")));
        }
        let stuck: Vec<_> = parents(place).filter(|&parent| awaited[parent] > 0).map(|it| &entries[it].name).collect();
        let cause = || format!("it starts after {}, and that leads into a cycle", name_some(&stuck, 3));
        stuck
            .is_empty()
            .then_some(depths[place])
            .ok_or_else(|| Problem::new(cause(), "Take one `after` out of the cycle."))
    };
    entries.iter().enumerate().map(check).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_a_mutated_graph_an_entry_that_can_start_lies_below_its_parents() {
        crate::fuzz::survives(["a\nb a\nc a, b\nd c;b\n", "a c\nb a\nc b\nd d\ne x\nf\n"], |input| {
            let entry = |line: &str| {
                let mut names = split_names(line).into_iter();
                Some(Assignment { name: names.next()?, after: names.collect(), ..Assignment::default() })
            };
            let entries: Vec<_> = String::from_utf8_lossy(input).lines().filter_map(entry).collect();
            let depths = depths(&Vec::from_iter(&entries), &[]);
            for (entry, depth) in entries.iter().zip(&depths) {
                let Ok(depth) = depth.as_ref().inspect_err(|it| crate::fuzz::assert_explained(it)) else { continue };
                for name in &entry.after {
                    let parent = entries.iter().rposition(|other| other.name == *name).unwrap();
                    assert!(depths[parent].as_ref().ok().is_none_or(|above| above < depth));
                }
            }
        });
    }
}
