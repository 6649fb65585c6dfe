//! A scratch project, home and supervisor for each test. Nothing of the machine's is used but git, sh and python3.

pub mod editor;
pub mod fault;
pub mod github;
pub mod model;
pub mod shop;
pub mod socket;
pub mod sshd;
pub mod terminal;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_foredeck");
/// A setting for tests of the dashboard's form, since a sandbox keeps a scripted agent from its log.
pub const UNCONTAINED: &str = "default_approve = 'edits'";
const PATIENCE: Duration = Duration::from_secs(30);
/// All that a test's PATH holds, so that no agent on the machine can be found.
const TOOLS: &str = "basename cat chmod cmp cp cut dd dirname env expr false find git grep head ln ls mkdir mkfifo mv \
    nice printf rm rmdir sed seq sh sleep sort tail tee test touch tr true uname uniq wc xargs";

/// The tests' scripts are written for GNU's tools, which on a Mac come from Homebrew.
const TOOL_FOLDERS: &[&str] = &[
    "/opt/homebrew/opt/gnu-sed/libexec/gnubin",
    "/opt/homebrew/opt/coreutils/libexec/gnubin",
    "/usr/bin",
    "/bin",
    "/usr/local/bin",
];

/// The interpreter itself: a version manager's shim would need the user's environment.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let output = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(output.expect("the tests need python3").stdout).unwrap().trim().to_owned()
});

pub struct World {
    pub root: PathBuf,
    pub project: PathBuf,
    _scratch: TempDir,
}

/// A process that ends with the test.
pub struct Server(pub std::process::Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Path to mode and content; a link's content is its target.
pub type Files = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Everything below a folder, `.git` included.
pub fn all_files(top: &Path) -> Files {
    let (mut files, mut folders) = (Files::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let content = match metadata.file_type() {
                kind if kind.is_symlink() => fs::read_link(&path).unwrap().into_os_string().into_vec(),
                kind if kind.is_file() => fs::read(&path).unwrap(),
                _ => Vec::new(),
            };
            files.insert(path.strip_prefix(top).unwrap().to_owned(), (metadata.permissions().mode(), content));
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    files
}

/// Everything below a folder but what belongs to git.
pub fn files(top: &Path) -> Files {
    all_files(top).into_iter().filter(|(path, _)| !path.iter().any(|name| name == ".git")).collect()
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn is_alive(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    !state.is_empty() && !state.starts_with(b"Z")
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, wanted: &str) {
    assert!(text.as_ref().contains(wanted), "{wanted:?} is not in:\n{}", text.as_ref());
}

impl World {
    /// A project with one commit.
    pub fn new() -> Self {
        let world = Self::without_commit();
        write(&world.project.join("notes.txt"), "alpha\nbeta\ngamma\n");
        write(
            &world.project.join("src/tax.py"),
            "def total(items, rate):\n    net = sum(items)\n    return net * rate\n",
        );
        write(&world.project.join(".gitignore"), "build/\n*.log\n");
        world.shell("git add -A && git commit -qm start");
        world
    }

    pub fn without_commit() -> Self {
        let scratch = tempfile::Builder::new().prefix("fd").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in ["bin", "home", "foredeck", "shop"] {
            fs::create_dir(root.join(folder)).unwrap();
        }
        for tool in TOOLS.split_whitespace() {
            let mut places = TOOL_FOLDERS.iter().map(|folder| Path::new(folder).join(tool));
            symlink(places.find(|path| path.exists()).expect(tool), root.join("bin").join(tool)).unwrap();
        }
        symlink(&*PYTHON, root.join("bin/python3")).unwrap();
        symlink(BINARY, root.join("bin/foredeck")).unwrap();
        let world = Self { project: root.join("shop"), root, _scratch: scratch };
        world.shell("git init -qb main && git config user.name Tester && git config user.email tester@example.com");
        world
    }

    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        vec![
            ("PATH", self.root.join("bin").into()),
            ("HOME", self.root.join("home").into()),
            ("FOREDECK_HOME", self.root.join("foredeck").into()),
            ("FOREDECK_FAULT", self.root.join("fault").into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("LANG", "C.UTF-8".into()),
        ]
    }

    fn isolated(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.environment()).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn shell_in(&self, folder: &Path, script: &str) -> String {
        succeeded(script, self.isolated("/bin/sh").args(["-ec", script]).current_dir(folder).output().unwrap())
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.shell_in(&self.project, script)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.isolated(BINARY);
        command.args(arguments);
        command
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        succeeded(&arguments.join(" "), self.command(arguments).output().unwrap())
    }

    /// Gives what the command wrote to stderr.
    #[track_caller]
    pub fn fails(&self, code: i32, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(code), "{arguments:?}: {errors}");
        errors
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Appends to `config.toml`.
    pub fn configure(&self, text: &str) {
        let path = self.root.join("foredeck/config.toml");
        let present = fs::read_to_string(&path).unwrap_or_default();
        // A plain key must stand before every table.
        write(&path, if text.starts_with('[') { format!("{present}{text}\n") } else { format!("{text}\n{present}") });
    }

    /// Writes and trusts `.foredeck.toml`.
    pub fn project_settings(&self, text: &str) {
        write(&self.project.join(".foredeck.toml"), text);
        self.ok(&["trust"]);
    }

    /// Puts a shell script on the PATH.
    pub fn program(&self, name: &str, script: &str) {
        let path = self.root.join("bin").join(name);
        write(&path, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Defines a scripted agent; `agent.py` describes the script. A list stands for its turns.
    pub fn agent(&self, name: &str, script: Value) {
        let script = if script.is_array() { json!({"turns": script}) } else { script };
        let path = self.root.join(format!("{name}.json"));
        write(&path, script.to_string());
        let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/support/agent.py");
        self.configure(&format!("[agents.{name}]\ncommand = {}", json!([*PYTHON, "-IS", program, path])));
    }

    /// Starts a run with a scripted agent, both of this name.
    #[track_caller]
    pub fn start(&self, name: &str, script: Value, flags: &[&str]) {
        self.agent(name, script);
        self.ok(&[&["run", &format!("The task of {name}"), "--agent", name, "--name", name], flags].concat());
    }

    /// Starts a run that approves everything, and waits until it is ready.
    #[track_caller]
    pub fn finish(&self, name: &str, moves: Value) {
        self.start(name, json!([moves]), &["--approve", "all"]);
        self.settles(name, "ready");
    }

    /// Waits until the run stops or needs the user, and checks its state.
    #[track_caller]
    pub fn settles(&self, run: &str, state: &str) {
        let output = self.command(&["wait", run, "--timeout", "30"]).output().unwrap();
        let found = String::from_utf8_lossy(&output.stdout);
        assert_eq!(found.trim(), state, "{}{}", String::from_utf8_lossy(&output.stderr), self.ok(&["log", run]));
    }

    pub fn show(&self, run: &str) -> Value {
        self.json(&["show", run])
    }

    pub fn log(&self, run: &str) -> Vec<Value> {
        self.ok(&["log", run, "--json"]).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn workspace(&self, run: &str) -> PathBuf {
        self.show(run)["workspace"].as_str().unwrap().into()
    }

    /// Waits for the run's oldest open request.
    pub fn request(&self, run: &str) -> Value {
        let oldest = || self.json(&["inbox"]).as_array()?.iter().find(|request| request["run"] == run).cloned();
        eventually(&format!("a request from {run}"), oldest)
    }

    pub fn request_id(&self, run: &str) -> String {
        self.request(run)["id"].as_str().unwrap().to_owned()
    }

    /// Everything that a scripted agent has received.
    pub fn heard(&self, agent: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.root.join(format!("{agent}.log"))).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The parameters of each call of this method that it has received.
    pub fn calls(&self, agent: &str, method: &str) -> Vec<Value> {
        self.heard(agent)
            .into_iter()
            .filter(|message| message["method"] == method)
            .map(|message| message["params"].clone())
            .collect()
    }

    pub fn prompts(&self, agent: &str) -> Vec<String> {
        self.calls(agent, "session/prompt")
            .iter()
            .map(|call| call["prompt"][0]["text"].as_str().unwrap().to_owned())
            .collect()
    }

    /// A file that an `await` move can wait for.
    pub fn gate(&self, name: &str) -> PathBuf {
        self.root.join(format!("gate-{name}"))
    }

    pub fn open_gate(&self, name: &str) {
        write(&self.gate(name), "");
    }

    pub fn supervisor_pid(&self) -> String {
        read(&self.root.join("foredeck/state/supervisor.lock"))
    }

    pub fn kill_supervisor(&self) {
        let pid = self.supervisor_pid();
        self.shell(&format!("kill -9 {pid}"));
        eventually("the supervisor to die", || (!is_alive(&pid)).then_some(()));
    }
}

#[track_caller]
fn succeeded(what: &str, output: Output) -> String {
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success(), "`{what}` gave {}:\n{printed}{errors}", output.status);
    printed
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.command(&["shutdown"]).current_dir(&self.root).output();
        let log = fs::read_to_string(self.root.join("foredeck/state/supervisor.log")).unwrap_or_default();
        assert!(std::thread::panicking() || !log.contains("panicked"), "{log}");
        eprint!("{log}");
    }
}
