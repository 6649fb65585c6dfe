//! Finds out what the sandbox has stopped. The kernel tells only the program, so this reads what that printed.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::layout::Mount;
use super::survey::{Survey, real, stand_in};
use crate::policy::{Machine, Sight};
use crate::text::one_line;

const REFUSED_WRITE: [&str; 2] = ["read-only file system", "erofs"];
const NOT_FOUND: [&str; 6] = ["no such file", "enoent", "permission denied", "eacces", "not exist", "cannot connect"];
const NO_ROUTE: [&str; 2] = ["network is unreachable", "enetunreach"];
const MOST_LINES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// With the path, if the program named it.
    Write(Option<PathBuf>),
    Hidden(PathBuf),
    /// A program has written this in the run's private home folder, where the user will not find it.
    KeptPrivate(PathBuf),
    NoRoute,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |path: &Path| one_line(&path.to_string_lossy(), 120);
        match self {
            Self::Write(Some(path)) => write!(formatter, "The sandbox stopped a write to {}", shown(path)),
            Self::Write(None) => write!(formatter, "A sandbox stopped a write to a read-only place"),
            Self::Hidden(path) => write!(formatter, "The sandbox hid {}", shown(path)),
            Self::KeptPrivate(path) => {
                write!(formatter, "The sandbox kept a write to {} from the real home folder", shown(path))
            }
            Self::NoRoute => write!(formatter, "The sandbox stopped a connection that did not go through its proxy"),
        }
    }
}

pub fn in_output(survey: &Survey, output: &str) -> Vec<Obstacle> {
    let obstacle = |line: &str| {
        let lower = line.to_ascii_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        // A shell begins its errors with its own path.
        let is_shell = |name: &str| name.starts_with('/') && name.ends_with("sh") && name.contains("/bin/");
        let line = line.split_once(": ").filter(|(name, _)| is_shell(name)).map_or(line, |(_, rest)| rest);
        let words = line.split(|next: char| next.is_whitespace() || ":,()'\"`‘’".contains(next));
        let named = words.filter(|word| word.starts_with('/') || word.starts_with("~/"));
        // The first path of an error is often the program's own.
        let mut places = named.rev().map(|word| survey.place(word.trim_end_matches('.')));
        match () {
            () if says(&REFUSED_WRITE) => Some(Obstacle::Write(
                places.find(|place| place.sight != Sight::Writable).map(|place| place.path.into()),
            )),
            () if says(&NOT_FOUND) => places
                .map(|place| PathBuf::from(place.path))
                .find(|path| survey.layout.hides(path))
                .map(Obstacle::Hidden),
            () => says(&NO_ROUTE).then_some(Obstacle::NoRoute),
        }
    };
    let mut found: Vec<_> = output.lines().rev().take(MOST_LINES).filter_map(obstacle).collect();
    found.reverse();
    found
}

/// Whether this name in a home folder looks like work, rather than a tool's own state.
fn is_work(name: &str) -> bool {
    const SHELL_SETTINGS: [&str; 4] = [".bashrc", ".bash_profile", ".zshrc", ".zshenv"];
    const OF_TOOLS: [&str; 3] = ["Library", "go", "snap"];
    (!name.starts_with('.') && !OF_TOOLS.contains(&name)) || SHELL_SETTINGS.contains(&name)
}

/// The work that a run has written to its stand-in for `home`, by where it really lies.
pub fn private_work(private_folder: &Path, home: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(stand_in(private_folder, &real(home))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    // Mounts leave empty files and folders behind.
    let is_written = |entry: &fs::DirEntry| is_work(&entry.file_name().to_string_lossy()) && has_content(&entry.path());
    Ok(entries.into_iter().filter(is_written).map(|entry| entry.path()).collect())
}

fn has_content(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            fs::read_dir(path).map_or(true, |entries| entries.flatten().any(|entry| has_content(&entry.path())))
        }
        found => found.is_ok_and(|found| found.is_file() && found.len() > 0),
    }
}

/// What stands at the top of the private home folder and looks like work.
pub fn in_private_home(survey: &Survey) -> Vec<Obstacle> {
    let entries = survey.layout.stand_in(&survey.home).and_then(|own| fs::read_dir(own).ok());
    let names = entries.into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let is_written = |path: &PathBuf| {
        matches!(survey.layout.above(path), Some((_, Mount::Private(_))))
            && !survey.layout.mounts().any(|(mount, _)| mount.starts_with(path))
    };
    names
        .filter(|name| is_work(name))
        .map(|name| survey.home.join(name))
        .filter(is_written)
        .map(Obstacle::KeptPrivate)
        .collect()
}
