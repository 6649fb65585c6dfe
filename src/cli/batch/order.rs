//! The order in which entries with `after` can be started.

use std::collections::HashMap;

use crate::config::close_word;
use crate::problem::{Problem, Result};
use crate::run::{Assignment, Run};
use crate::text::name_some;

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
    let check = |(place, entry): (usize, &&Assignment)| {
        let is_known = |name: &str| places.contains_key(name) || runs.iter().any(|run| run.name() == name);
        if let Some(unknown) = entry.after.iter().find(|name| !is_known(name)) {
            let known: Vec<_> = places.keys().copied().chain(runs.iter().map(Run::name)).collect();
            let hint = close_word(unknown, &known).map(|close| format!("Did you mean `{close}`? ")).unwrap_or_default();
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
