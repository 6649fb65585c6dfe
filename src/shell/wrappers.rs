//! Finds the program that a command really starts, behind wrappers, runners and global flags.

use super::arguments::Arguments;
use super::{Form, Meaning, OUTSIDE_PROGRAM, Risk, Word};
use crate::text::is_among;

pub type Spelling = Vec<String>;

const MOST_LAYERS: usize = 12;
const SYSTEM_FOLDERS: &str = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin";
const TOOL_FOLDERS: &str = ".venv/bin venv/bin env/bin node_modules/.bin vendor/bin";
pub const SHELLS: &str = "sh bash zsh dash ksh";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    /// Takes one operand of its own before the command.
    Timed,
    OtherUser,
    Outside,
    /// Starts a tool from the project's environment.
    Runner,
    /// Sets the project's variables, and then finds the command as the shell would.
    Loader,
}

/// Leading words, and options as `arguments` describes them.
const WRAPPERS: &[(&str, Kind, &str)] = &[
    ("env", Kind::Plain, "-u= --unset= -C@ --chdir@ -S=! --split-string=! -P=!"),
    ("command", Kind::Plain, ""),
    ("builtin", Kind::Plain, ""),
    ("exec", Kind::Plain, "-a=!"),
    ("nohup", Kind::Plain, ""),
    ("setsid", Kind::Plain, ""),
    ("time", Kind::Plain, "-f= --format= -o> --output>"),
    ("nice", Kind::Plain, "-n= --adjustment="),
    ("stdbuf", Kind::Plain, "-i= -o= -e="),
    ("xargs", Kind::Plain, "-I= -n= -P= -L= -d= -s= -E= -a<! --arg-file<! --max-args= --max-procs= --delimiter="),
    ("timeout", Kind::Timed, "-s= -k= --signal= --kill-after="),
    ("gtimeout", Kind::Timed, "-s= -k= --signal= --kill-after="),
    ("sudo", Kind::OtherUser, "-u= -g= -p= --user= -D@"),
    ("doas", Kind::OtherUser, "-u="),
    (OUTSIDE_PROGRAM, Kind::Outside, ""),
    ("direnv exec .", Kind::Loader, ""),
    ("sshpass", Kind::Runner, "-p= -f<"),
    ("xvfb-run", Kind::Runner, "-s= -n="),
    ("uv run", Kind::Runner, UV_RUN),
    ("uvx", Kind::Runner, UV_RUN),
    ("poetry run", Kind::Runner, ""),
    ("pipenv run", Kind::Runner, ""),
    ("pdm run", Kind::Runner, ""),
    ("hatch run", Kind::Runner, ""),
    ("pipx run", Kind::Runner, "--spec=!"),
    ("pixi run", Kind::Runner, "-e="),
    ("conda run", Kind::Runner, "-n= --name= -p=! --cwd@"),
    ("coverage run", Kind::Runner, "--source= --rcfile< --omit= --include="),
    ("bundle exec", Kind::Runner, ""),
    ("npx", Kind::Runner, NODE_RUN),
    ("bunx", Kind::Runner, NODE_RUN),
    ("bun x", Kind::Runner, NODE_RUN),
    ("npm exec", Kind::Runner, NODE_RUN),
    ("pnpm exec", Kind::Runner, NODE_RUN),
    ("pnpm dlx", Kind::Runner, NODE_RUN),
    ("yarn exec", Kind::Runner, NODE_RUN),
    ("yarn dlx", Kind::Runner, NODE_RUN),
];
const UV_RUN: &str = "--with=! --with-requirements<! --from=! --index=! --python= -p= --extra= --group= --package= \
                      --project@ --directory@ --env-file<";
const NODE_RUN: &str = "-p=! --package=! -c=! --call=! -w= --workspace=";
/// Tools that `pnpm` and `yarn` start as if they were scripts.
const NODE_TOOLS: &str = "jest vitest mocha tsc eslint prettier playwright tsx biome vite next prisma turbo";
/// Programs that `rtk` starts with the given arguments, and whose output it shortens.
const RTK_TOOLS: &str = "git gh cargo npm npx pnpm go pip pytest ruff mypy tsc vitest prettier playwright prisma next \
                         golangci-lint docker kubectl aws psql curl wget ls tree grep find diff wc";

/// The flags that may come before a subcommand.
const GLOBAL_FLAGS: &[(&str, &str)] = &[
    ("git", "-C@ -c=! --config-env=! --git-dir=! --work-tree=! --exec-path! --namespace= --bare!"),
    ("cargo", "-C@ --config=! -Z=! --color="),
    ("go", "-C@"),
    ("npm", "--prefix@ -w= --workspace= --script-shell=!"),
    ("pnpm", "--filter= -F= -C@ --dir@"),
    ("yarn", "--cwd@"),
    ("bun", "--filter= -F= --cwd@ -e=! --eval=! -p=! --print=! -r=! --preload=!"),
    ("mise", "-C@ --cd@ -E= --env= -j= --jobs="),
    ("uv", "--directory@ --project@"),
    ("poetry", "-C@ --directory@"),
    ("docker", "-H=! --host=! --context=!"),
    ("docker-compose", "-f< --file< -p= --project-name= --profile= --env-file="),
    ("kubectl", "-n= --namespace= --context=!"),
    ("gh", "-R= --repo="),
    ("apt-get", "-o=!"),
    ("apt", "-o=!"),
    ("systemctl", ""),
];

#[derive(Default)]
pub struct Invocation {
    /// The program, under its usual name, and its arguments.
    pub words: Vec<Word>,
    pub spellings: Vec<Spelling>,
    pub wrapped: Vec<Spelling>,
    pub started: Vec<Word>,
    /// The folders that its flags move to, in order.
    pub moves: Vec<Word>,
    /// What the wrappers themselves do.
    pub meaning: Meaning,
    /// It was named as a Python module.
    pub is_module: bool,
}

/// The same name for every version of a program: `python3.12` is `python`.
pub fn program_name(word: &str) -> &str {
    let name =
        word.rsplit_once('/').filter(|(folder, _)| is_among(folder, SYSTEM_FOLDERS)).map_or(word, |split| split.1);
    match name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.') {
        stem @ ("python" | "pip") => stem,
        "py.test" => "pytest",
        _ => name,
    }
}

/// Whether Bun runs this word as a file, rather than as one of the package's scripts.
pub fn is_script(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(_, extension)| is_among(extension, "ts tsx mts js jsx mjs cjs"))
}

fn spelling(words: &[Word]) -> Spelling {
    words.iter().map(|word| word.text.clone()).collect()
}

pub fn spell(words: &[Word]) -> Vec<Spelling> {
    let invocation = unwrap(words.to_vec(), Form::Unknown);
    [invocation.wrapped, invocation.spellings].concat()
}

/// `input` is how well the words are known that `xargs` would read.
pub fn unwrap(words: Vec<Word>, input: Form) -> Invocation {
    unwrap_within(words, input, 2)
}

/// A program named by its path is also spelled by its file name, up to `depth` times.
fn unwrap_within(words: Vec<Word>, input: Form, depth: usize) -> Invocation {
    let mut invocation = Invocation { words, ..Invocation::default() };
    for _ in 0..MOST_LAYERS {
        let as_written = invocation.words.clone();
        let Some(first) = invocation.words.first_mut() else { return invocation };
        first.text = program_name(&first.text).to_owned();
        let wrapper = invocation.strip_wrapper(input).or_else(|| invocation.strip_mise());
        if invocation.started.is_empty() && !matches!(wrapper, Some(Kind::Plain | Kind::Timed | Kind::Loader)) {
            invocation.started = as_written;
        }
        if !(wrapper.is_some()
            || invocation.strip_rtk()
            || invocation.strip_runner()
            || invocation.strip_global_flags())
        {
            invocation.spellings.push(spelling(&invocation.words));
            if let Some((_, file)) = invocation.word(0).rsplit_once('/').filter(|_| depth > 0) {
                let by_file =
                    unwrap_within([&[Word::literal(file)], &invocation.words[1..]].concat(), input, depth - 1);
                invocation.wrapped.extend(by_file.wrapped.into_iter().chain(by_file.spellings));
            }
            return invocation;
        }
    }
    invocation.words[0].form = Form::Unknown;
    invocation
}

impl Invocation {
    fn word(&self, index: usize) -> &str {
        self.words.get(index).map_or("", |word| &word.text)
    }

    fn heed(&mut self, arguments: &Arguments) {
        self.meaning.heed(arguments);
        let moves = arguments.flags.iter().filter(|flag| flag.marks.contains('@'));
        self.moves.extend(moves.filter_map(|flag| flag.value.clone()));
    }

    fn respell(&mut self, words: Vec<Word>) -> bool {
        self.spellings.push(spelling(&self.words));
        self.words = words;
        true
    }

    fn strip_wrapper(&mut self, input: Form) -> Option<Kind> {
        let leads = |lead: &str| lead.split(' ').enumerate().all(|(index, word)| self.word(index) == word);
        let &(lead, kind, options) = WRAPPERS.iter().find(|(lead, ..)| leads(lead))?;
        let mut arguments = Arguments::parse_leading(&self.words[lead.split(' ').count()..], options);
        if kind == Kind::Timed {
            arguments.shift();
        }
        let assigns = |word: &&Word| word.text.contains('=') && (lead == "env" || kind == Kind::OtherUser);
        let assignments = arguments.operands.iter().take_while(assigns).count();
        let mut inner = arguments.operands.split_off(assignments);
        if lead == "xargs" {
            let item = if input == Form::Found { Word::found() } else { Word::unknown("what it is given") };
            match arguments.value("-I") {
                Some(mark) => fill(&mut inner, mark, &item),
                None if inner.is_empty() => inner = vec![Word::literal("echo")],
                None => inner.push(item),
            }
        }
        if inner.is_empty() || (lead == "command" && arguments.has("-v -V")) {
            return None;
        }
        self.heed(&arguments);
        self.meaning.risks.extend(arguments.operands.iter().map(|word| Risk::Variable(word.text.clone())));
        if matches!(kind, Kind::Runner | Kind::Loader) {
            self.meaning.risks.push(Risk::ProjectCode);
            if inner[0].text.ends_with(".py") {
                inner.insert(0, Word::literal("python"));
            }
            return self.respell(inner).then_some(kind);
        }
        self.meaning.risks.extend((kind == Kind::OtherUser).then_some(Risk::OtherUser));
        self.meaning.risks.extend((kind == Kind::Outside).then_some(Risk::Outside));
        self.wrapped.push(spelling(&self.words));
        self.words = inner;
        Some(kind)
    }

    /// In `mise exec node@22 -- npm test`, what stands before `--` names tools.
    fn strip_mise(&mut self) -> Option<Kind> {
        let start = self.words.iter().position(|word| word.text == "--")? + 1;
        if self.word(0) != "mise" || !is_among(self.word(1), "exec x") || start == self.words.len() {
            return None;
        }
        self.heed(&Arguments::parse(&self.words[2..start], "-C@ --cd@ -c=! --command=! -E= --env= -j="));
        self.meaning.risks.push(Risk::ProjectCode);
        self.respell(self.words[start..].to_vec()).then_some(Kind::Loader)
    }

    fn strip_rtk(&mut self) -> bool {
        // `rtk test` and `rtk err` hand their words to a shell as one line.
        let is_plain = |word: &Word| !word.text.contains(|character| " ;&|<>()$`'\"\n".contains(character));
        let inner = match (self.word(0), self.word(1)) {
            ("rtk", "proxy") => self.words[2..].to_vec(),
            ("rtk", "test" | "err") if self.words.iter().all(is_plain) => self.words[2..].to_vec(),
            ("rtk", "read") => [&[Word::literal("cat")], &self.words[2..]].concat(),
            ("rtk", tool) if is_among(tool, RTK_TOOLS) => self.words[1..].to_vec(),
            _ => return false,
        };
        !inner.is_empty() && self.respell(inner)
    }

    fn strip_runner(&mut self) -> bool {
        let renamed = |name: &str, skipped: usize| [&[self.words[0].with_text(name)], &self.words[skipped..]].concat();
        let tool = self.word(0).trim_start_matches("./").rsplit_once('/');
        let inner = match (self.word(0), self.word(1)) {
            _ if let Some((_, name)) = tool.filter(|(folder, _)| is_among(folder, TOOL_FOLDERS)) => renamed(name, 1),
            ("./gradlew", _) => renamed("gradle", 1),
            ("./mvnw", _) => renamed("mvn", 1),
            ("pnpm" | "yarn" | "bun", tool) if is_among(tool, NODE_TOOLS) => self.words[1..].to_vec(),
            ("bun", "run") if is_script(self.word(2)) => return self.respell(renamed("bun", 2)),
            ("python", _) => {
                let flags = self.words[1..].iter().take_while(|word| is_among(&word.text, "-u -B -I -E -s -q")).count();
                if self.word(flags + 1) != "-m" || self.words.len() < flags + 3 {
                    return false;
                }
                let inner = self.words[flags + 2..].to_vec();
                self.is_module = true;
                inner
            }
            ("docker", "compose") => return self.respell(renamed("docker-compose", 2)),
            ("cargo", toolchain) if toolchain.starts_with('+') => return self.respell(renamed("cargo", 2)),
            ("yarn", "workspace") if self.words.len() > 3 => return self.respell(renamed("yarn", 3)),
            ("npm" | "pnpm" | "yarn", "run") if self.word(2) == "test" => {
                return self.respell(renamed(self.word(0), 2));
            }
            _ => return false,
        };
        self.meaning.risks.push(Risk::ProjectCode);
        self.respell(inner)
    }

    fn strip_global_flags(&mut self) -> bool {
        let Some((_, options)) = GLOBAL_FLAGS.iter().find(|(program, _)| *program == self.word(0)) else {
            return false;
        };
        let arguments = Arguments::parse_leading(&self.words[1..], options);
        if arguments.flags.is_empty() || arguments.operands.is_empty() {
            return false;
        }
        self.heed(&arguments);
        self.respell([&self.words[..1], &arguments.operands].concat())
    }
}

/// Puts `item` where `xargs` or `find` would put a file's name.
pub fn fill(words: &mut [Word], mark: &str, item: &Word) {
    for word in words.iter_mut().filter(|word| word.text.contains(mark)) {
        *word = if word.text == mark { item.clone() } else { Word::unknown(&word.text) };
    }
}
