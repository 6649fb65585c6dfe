//! The stand-in for a program, which runs inside the sandbox.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::descriptors;
use crate::problem::{FileContext, Problem, Result};
use crate::process::Environment;
use crate::sandbox::crossing::CallRequest;
use crate::shell::{self, OUTSIDE_PROGRAM};

#[derive(clap::Args)]
pub struct Shim {
    socket: PathBuf,
    /// The folder of the shims, which a search for the real program leaves out
    shims: PathBuf,
    /// The real program, if the shim is mounted over it
    #[arg(long)]
    covered: Option<PathBuf>,
    #[arg(required = true)]
    words: Vec<OsString>,
}

impl Shim {
    /// Gives the exit code.
    pub fn run(self) -> io::Result<u8> {
        let words: Vec<_> = self.words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        if words == [OUTSIDE_PROGRAM] {
            return Err(io::Error::other(format!("give a command, as in `{OUTSIDE_PROGRAM} ./deploy.sh staging`")));
        }
        let line = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
        if !shell::parse(&line).parts.first().is_some_and(shell::Part::acts_outside) {
            return Err(self.run_inside(&words[0]));
        }
        let request = CallRequest { words, folder: std::env::current_dir()?, environment: Environment::current() };
        let mut supervisor = UnixStream::connect(&self.socket).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => io::Error::other(
                "your tool's own sandbox keeps this from asking the user. Run it again with escalated permissions",
            ),
            _ => error,
        })?;
        descriptors::send(supervisor.as_fd(), &[io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])?;
        writeln!(supervisor, "{}", serde_json::to_string(&request)?)?;
        let mut reply = String::new();
        BufReader::new(supervisor).read_line(&mut reply)?;
        let reply = serde_json::from_str(&reply).unwrap_or_else(|_| Err("the supervisor has gone".to_owned()));
        reply.map_err(io::Error::other)
    }

    /// As for the `git add` before an approved `git push`. Returns only if that fails.
    fn run_inside(self, name: &str) -> io::Error {
        let search = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&search).filter(|folder| !folder.starts_with(&self.shims));
        let mut rest = Environment::default();
        rest.set("PATH", std::env::join_paths(folders).unwrap_or_default().to_string_lossy());
        match self.covered.or_else(|| rest.find_program(name, ".".as_ref())) {
            Some(program) => Command::new(program).arg0(name).args(&self.words[1..]).exec(),
            None => io::Error::other(format!("{name}: command not found")),
        }
    }
}

/// Writes the shims of one run.
pub struct Shims {
    pub executable: PathBuf,
    pub socket: PathBuf,
    pub folder: PathBuf,
}

impl Shims {
    /// Makes these programs the only ones that have a shim in `folder`.
    pub fn offer(&self, folder: &Path, programs: &BTreeSet<String>) -> Result<()> {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_none_or(|name| name != OUTSIDE_PROGRAM && !programs.contains(name)) {
                fs::remove_file(entry.path()).at("remove", &entry.path())?;
            }
        }
        let named = programs.iter().map(String::as_str).filter(|name| !name.contains('/'));
        named.chain([OUTSIDE_PROGRAM]).try_for_each(|name| self.write(&folder.join(name), name, None))
    }

    pub fn write(&self, path: &Path, program: &str, covered: Option<&Path>) -> Result<()> {
        let [executable, socket, folder] =
            [&self.executable, &self.socket, &self.folder].map(|it| it.to_string_lossy());
        let covered = covered.map(|path| format!("--covered={}", path.display()));
        let words = [&executable, "contain", "outside", &socket, &folder].into_iter().chain(covered.as_deref());
        let script = format!(
            "#!/bin/sh\nexec {} \"$@\"\n",
            shlex::try_join(words.chain(["--", program])).map_err(Problem::internal)?
        );
        if fs::read(path).is_ok_and(|present| present == script.as_bytes()) {
            return Ok(());
        }
        crate::file::replace(path, script.as_bytes())?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).at("write", path)
    }
}
