//! What one simple command does: deeds for its summary, touches and risks for its verdict.

use super::Word;
use super::arguments::Arguments;

#[derive(Debug, Default)]
pub struct Meaning {
    pub deeds: Vec<Deed>,
    pub touches: Vec<Touch>,
    pub risks: Vec<Risk>,
    /// The leading words that name this kind of command, if allowing all of its kind can be safe.
    pub rule: Option<String>,
    /// It only says what it would do.
    pub is_dry_run: bool,
    /// The web addresses that it names.
    pub addresses: Vec<Word>,
    /// Its output is names of files below the paths that it touches.
    pub lists_files: bool,
    /// Each line of its output is one match.
    pub prints_matches: bool,
    /// Text that it hands to something else to run.
    pub carried: Option<String>,
}

/// One clause of a summary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deed {
    pub role: Role,
    /// In its plain form: "read".
    pub verb: &'static str,
    /// The rest of the clause, with [`Deed::NAMES`] where the names go.
    pub object: String,
    pub names: Vec<String>,
}

/// Ordered by how much a reader needs to hear of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Worth a mention only when nothing else happens: `echo`, `cd`.
    Aside,
    /// Passes on some of the text of its files, or of its input if it names none.
    Read,
    /// Picks lines from its files, or from its input if it names none.
    Match,
    /// Looks through folders.
    Search,
    /// Reports on something other than the text of files.
    Look,
    Tests,
    Effect,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touch {
    pub path: Word,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// An argument of a program that may do anything with it; it need not be a path.
    Mention,
    /// Sees names and sizes, but no content.
    List,
    Read,
    /// Changes source files that exist, here or below.
    Edit,
    Append,
    /// Creates, replaces or deletes one file.
    Write,
    /// Replaces or deletes everything below.
    Clear,
}

impl Access {
    pub fn changes(self) -> bool {
        !matches!(self, Self::Mention | Self::List | Self::Read)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Risk {
    ProjectCode,
    /// A program given in the command itself.
    InlineCode,
    Network,
    /// Changes something on another machine.
    Publish,
    Install,
    /// Changes `.git/`.
    Repository,
    /// Changes files that the command does not name.
    UnnamedFiles,
    /// Looks at the machine beyond the workspace.
    Inspect,
    /// Changes the machine beyond the workspace.
    System,
    /// Prints the environment.
    Secrets,
    OtherUser,
    /// It asks to run outside the sandbox.
    Outside,
    /// A flag that makes the program do more than its name says.
    Flag(String),
    /// A variable that is set, with `=` and its value if there is one.
    Variable(String),
    /// An argument that is known only when the command runs, and could be a flag.
    Argument(String),
    UnknownProgram,
    /// Not even the program's name is known.
    Opaque,
}

impl Deed {
    /// A character that no argument of a real command can hold.
    pub const NAMES: &str = "\0";

    /// `phrase` is a verb and its object, with `{}` where the names go.
    pub fn new(role: Role, phrase: &'static str, names: Vec<String>) -> Self {
        let (verb, object) = phrase.split_once(' ').unwrap_or((phrase, ""));
        Self { role, verb, object: object.replace("{}", Self::NAMES), names }
    }

    pub fn add(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.object.push_str(&text.as_ref().replace(Self::NAMES, ""));
        self
    }

    /// Adds a search pattern.
    pub fn quote(&mut self, lead: &str, pattern: &str) -> &mut Self {
        // The quotes go on first, so that a space at either end of the pattern stays.
        let quoted = crate::text::one_line(&format!("\"{pattern}\""), 50);
        self.add(format!("{lead}{quoted}{}", if quoted.ends_with('…') { "\"" } else { "" }))
    }
}

impl Meaning {
    pub fn is_unknown(&self) -> bool {
        self.deeds.iter().any(|deed| deed.role == Role::Unknown)
    }

    pub(super) fn is_look(&self) -> bool {
        self.deeds.iter().all(|deed| deed.role <= Role::Look)
    }

    pub(super) fn say(&mut self, role: Role, phrase: &'static str, names: &[Word]) -> &mut Deed {
        self.deeds.push_mut(Deed::new(role, phrase, names.iter().map(|name| name.text.clone()).collect()))
    }

    pub(super) fn touch<'a>(&mut self, access: Access, paths: impl IntoIterator<Item = &'a Word>) {
        let paths = paths.into_iter().filter(|path| path.text != "-");
        self.touches.extend(paths.map(|path| Touch { path: path.clone(), access }));
    }

    /// Shows the command as it is.
    pub(super) fn give_up(&mut self, words: &[Word], risk: Risk) {
        let text = Word::line(words);
        self.say(Role::Unknown, "run", &[]).add(&text);
        self.touch(Access::Mention, words.iter().skip(1));
        self.risks.push(risk);
        self.carried = Some(text);
    }

    /// Takes note of the flags that `options` marks.
    pub(super) fn heed(&mut self, arguments: &Arguments) {
        for flag in &arguments.flags {
            if flag.marks.contains('!') {
                self.risks.push(Risk::Flag(flag.name.clone()));
            }
            match &flag.value {
                Some(path) if flag.marks.contains('<') => self.touch(Access::Read, [path]),
                Some(path) if flag.marks.contains('>') && path.text != "-" && path.text != "/dev/null" => {
                    self.touch(Access::Write, [path]);
                    self.say(Role::Effect, "write {}", std::slice::from_ref(path));
                }
                _ => {}
            }
        }
    }
}
