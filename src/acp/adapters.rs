//! Installing an agent's pinned npm package into Foredeck's own folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use super::profile::{PACKAGE_PROGRAM, Profile};
use crate::problem::{FileContext, Problem, Result};
use crate::process::Environment;
use crate::text::cut_middle;

fn run(program: &str, arguments: &[&str], folder: &Path, environment: &Environment) -> Option<Output> {
    let mut command = Command::new(environment.find_program(program, folder)?);
    command.args(arguments).current_dir(folder).env_clear().envs(&environment.0).stdin(Stdio::null()).output().ok()
}

/// What `PROGRAM --version` prints first.
pub fn version_of(program: &str, environment: &Environment) -> Option<String> {
    let output = run(program, &["--version"], Path::new("/"), environment).filter(|output| output.status.success())?;
    String::from_utf8_lossy(&output.stdout).lines().next().map(str::to_owned)
}

fn manifest(folder: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(folder.join("package.json")).ok()?).ok()
}

impl Profile {
    /// The package that [`Self::install`] would fetch.
    pub fn package(&self) -> Option<&str> {
        self.install.as_deref()?.strip_prefix("npm install -g ").filter(|_| !self.has_own_command)
    }

    /// A folder for each version, so that an upgrade never changes files under a running agent.
    pub(super) fn own_copy(&self, adapters: &Path) -> Option<PathBuf> {
        Some(adapters.join(self.package()?.trim_start_matches('@').replace('/', "-")))
    }

    /// The package's name without its version.
    fn package_name(&self) -> Option<&str> {
        Some(self.package()?.rsplit_once('@')?.0)
    }

    pub(super) fn own_program(&self, adapters: &Path, program: &str) -> Option<PathBuf> {
        let (modules, package) = (self.own_copy(adapters)?.join("node_modules"), self.package_name()?);
        let short_name = package.rsplit('/').next()?;
        let programs = (program == PACKAGE_PROGRAM).then(|| manifest(&modules.join(package))).flatten();
        let name = match programs.as_ref().map(|manifest| manifest["bin"].as_object()) {
            None => program,
            Some(Some(programs)) if !programs.contains_key(short_name) => programs.keys().next()?,
            Some(_) => short_name,
        };
        Some(modules.join(".bin").join(name)).filter(|it| it.is_file())
    }

    /// The version of an installed copy. It is run to find out only if an old one would be unsafe.
    pub fn version(&self, program: &Path, environment: &Environment) -> Option<String> {
        let real = program.canonicalize().ok()?;
        let own = real
            .ancestors()
            .filter_map(manifest)
            .find(|it| it["name"].as_str().is_some_and(|name| Some(name) == self.package_name()));
        own.and_then(|manifest| manifest["version"].as_str().map(str::to_owned)).or_else(|| {
            let said = self.oldest.as_ref().and_then(|_| version_of(program.to_str()?, environment))?;
            said.split_whitespace()
                .find(|word| word.trim_start_matches('v').starts_with(|it: char| it.is_ascii_digit()))
                .map(str::to_owned)
        })
    }

    pub fn check_node(&self, environment: &Environment) -> Result<()> {
        let Some(needed) = self.node.filter(|_| !self.has_own_command) else { return Ok(()) };
        let found = version_of("node", environment);
        let major = found.as_ref().and_then(|it| it.trim_start_matches('v').split('.').next()?.parse::<u32>().ok());
        if major >= Some(needed) {
            return Ok(());
        }
        let found = found.map_or("there is no `node` on your PATH".to_owned(), |found| format!("yours is {found}"));
        Err(Problem::new(
            format!("{} needs Node.js {needed} or later, and {found}", self.title),
            "Install it from https://nodejs.org or with your version manager, then try again.",
        ))
    }

    /// Blocks. The folder appears only once the package is whole.
    pub fn install(&self, adapters: &Path, environment: &Environment) -> Result<()> {
        let Some((package, folder)) = self.package().zip(self.own_copy(adapters)) else {
            return Err(Problem::new(format!("Foredeck cannot install {}", self.title), self.how_to_install()));
        };
        self.check_node(environment)?;
        let unfinished =
            fs::create_dir_all(adapters).and_then(|()| tempfile::tempdir_in(adapters)).at("write in", adapters)?;
        let arguments = ["install", "--no-audit", "--no-fund", "--loglevel=error", "--prefix", ".", package];
        let output = run("npm", &arguments, unfinished.path(), environment).ok_or_else(|| {
            Problem::new("there is no `npm` on your PATH", "It comes with Node.js: see https://nodejs.org.")
        })?;
        if !output.status.success() {
            let said = cut_middle(String::from_utf8_lossy(&output.stderr).trim(), 1500);
            return Err(Problem::new(
                format!("npm could not install {package}: {said}"),
                "Deal with that, then try again.",
            ));
        }
        if folder.exists() {
            fs::remove_dir_all(&folder).at("replace", &folder)?;
        }
        fs::rename(unfinished.path(), &folder).at("create", &folder)
    }
}
