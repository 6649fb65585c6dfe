//! The system prompt: how to work, a bounded map of the project, and the project's own instructions.

use std::collections::BTreeMap;
use std::path::Path;

use crate::text::{count, cut_middle};

const MAP_BYTES: usize = 4000;
/// The walk stops here, so that a session starts at once in a huge folder.
const MOST_FILES: usize = 50_000;
const PROJECT_INSTRUCTION_BYTES: usize = 32 << 10;

pub fn instructions(folder: &Path, reads_agents_file: bool) -> String {
    let mut text = include_str!("instructions.md").replace("{folder}", &folder.to_string_lossy());
    text += &format!("\nThe project's files:\n{}\n", map(&files(folder)));
    let own = reads_agents_file.then(|| crate::file::read_text(&folder.join("AGENTS.md"))).flatten();
    text.extend(own.map(|own| format!("\nThe project's AGENTS.md:\n{}", cut_middle(&own, PROJECT_INSTRUCTION_BYTES))));
    text
}

fn files(folder: &Path) -> Vec<String> {
    let files = super::walk::files(folder, false).take(MOST_FILES);
    files.filter_map(|path| Some(path.strip_prefix(folder).ok()?.to_string_lossy().into_owned())).collect()
}

/// A line for each folder, in as much detail as fits: first fewer names, then fewer levels.
fn map(files: &[String]) -> String {
    let details = [(usize::MAX, 60), (4, 20), (3, 10), (2, 10), (2, 3), (1, 10)];
    let fitting =
        details.into_iter().map(|(depth, names)| outline(files, depth, names)).find(|map| map.len() <= MAP_BYTES);
    fitting.unwrap_or_else(|| cut_middle(&outline(files, 1, 3), MAP_BYTES))
}

fn outline(files: &[String], depth: usize, most_names: usize) -> String {
    let mut folders: BTreeMap<&str, (Vec<&str>, usize)> = BTreeMap::new();
    for file in files {
        let end = file.match_indices('/').take(depth).last().map_or(0, |(index, _)| index + 1);
        let (names, total) = folders.entry(&file[..end]).or_default();
        names.extend(Some(&file[end..]).filter(|name| !name.contains('/')));
        *total += 1;
    }
    let line = |(folder, (mut names, total)): (&str, (Vec<&str>, usize))| {
        names.sort_unstable();
        names.truncate(most_names);
        let more =
            if total > names.len() { format!(" (+{})", count(total - names.len(), "file")) } else { String::new() };
        format!("{}: {}{more}", if folder.is_empty() { "./" } else { folder }, names.join(" "))
    };
    folders.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_map_is_whole_for_a_small_project_and_bounded_for_a_large_one() {
        assert_eq!(map(&["src/b.rs", "README.md", "src/a.rs"].map(str::to_owned)), "./: README.md\nsrc/: a.rs b.rs");
        let many: Vec<_> = (0..20_000).map(|n| format!("part{}/module{}/file{n}.py", n % 4, n % 900)).collect();
        let map = map(&many);
        assert!(map.len() <= MAP_BYTES && map.contains("part3/:  (+5000 files)"), "{map}");
    }
}
