//! A command line, taken apart.

use super::meaning::{Meaning, Risk, Touch};
use super::targets::Build;
use super::words::Word;
use super::wrappers::Spelling;

#[derive(Debug, Default)]
pub struct Script {
    /// In the order in which they start, so a substitution comes before the command that holds it.
    pub parts: Vec<Part>,
    /// False if some of the text could not be taken apart; `parts` then holds only the rest.
    pub is_whole: bool,
}

/// One simple command, or the redirects of a group of them.
#[derive(Debug, Default)]
pub struct Part {
    /// The command with and without its runners and global flags, the plainest last.
    pub spellings: Vec<Spelling>,
    /// The command from each of its wrappers on, such as `sudo` or `timeout`, and without the program's folder.
    /// Wide enough to deny by, too wide to allow by.
    pub wrapped: Vec<Spelling>,
    /// The words that start it, as written, without wrappers that only pass them on, such as `timeout`.
    pub started: Vec<Word>,
    /// Where it runs if every `cd` succeeds, then where it may run otherwise. The starting folder is empty.
    pub folders: Vec<Word>,
    /// The part whose output it reads.
    pub piped_from: Option<usize>,
    /// It follows `||`.
    pub is_fallback: bool,
    /// Its output becomes another command's argument.
    pub is_substituted: bool,
    pub in_background: bool,
    /// The text of its here-document.
    pub document: Option<String>,
    pub redirects: Vec<Touch>,
    pub meaning: Meaning,
}

impl Part {
    fn is_git(&self, subcommand: &str) -> bool {
        self.spellings.last().is_some_and(|words| words.iter().take(2).eq(["git", subcommand]))
    }

    /// Its targets, if it starts a tool that takes several and names at least one.
    pub fn build(&self) -> Option<Build> {
        let plainest = self.spellings.last()?;
        // `bin/bundle exec rake` shows its tool only once the folder is gone.
        let by_file = || Build::read(self.wrapped.last().filter(|_| plainest[0].contains('/'))?);
        Build::read(plainest).or_else(by_file).filter(|build| !build.targets.is_empty())
    }

    /// Whether it is known to need the user's keys, sockets or tools, which a sandbox keeps from it.
    pub fn acts_outside(&self) -> bool {
        let publishes = |build: Build| build.targets.iter().any(|target| build.risk(target) == Risk::Publish);
        self.spellings.last().is_some_and(|words| super::outside::acts_outside(words, &self.meaning))
            || self.build().is_some_and(publishes)
    }
}

/// What a command sends out of the folder that it runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Publication {
    /// The commits that exist already.
    Commits,
    /// Also the files as they are, in a package or in a commit that it makes first.
    Files,
}

impl Script {
    pub fn publication(&self) -> Option<Publication> {
        let does = |part: &Part, verb: &str| part.meaning.deeds.iter().any(|deed| deed.verb == verb);
        let of_part = |(index, part): (usize, &Part)| match part.is_git("push") {
            _ if part.meaning.is_dry_run || does(part, "delete") => None,
            true if self.parts[..index].iter().any(|part| part.is_git("commit")) => Some(Publication::Files),
            true => Some(Publication::Commits),
            false => does(part, "publish").then_some(Publication::Files),
        };
        self.parts.iter().enumerate().filter_map(of_part).max()
    }

    pub fn runs_git(&self, subcommand: &str) -> bool {
        self.parts.iter().any(|part| part.is_git(subcommand))
    }

    pub fn is_understood(&self) -> bool {
        self.is_whole && !self.parts.iter().any(|part| part.meaning.is_unknown())
    }
}
