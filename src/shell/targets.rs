//! Finds the targets of tools that take several at once, as in `mvn clean deploy`.

use super::Risk;
use crate::text::is_among;

/// Programs, their flags that choose another build file, and their other flags that take the next word.
/// The value of a flag that is missing here passes for a target, which asks once too often and hides nothing.
const TOOLS: &[(&str, &str, &str)] = &[
    ("make gmake", "-C -f --directory --file --makefile", "-I -o -W -E --eval"),
    ("mvn mvnw", "-f --file", "-pl --projects -P --activate-profiles -s --settings -T --threads -D -rf -l"),
    ("gradle gradlew", "-p -b -I --project-dir --init-script", "-x --exclude-task --tests --console --args -D -P"),
    ("rake", "-f -C --rakefile --directory", "-I -r -T"),
    ("just", "-f -d --justfile --working-directory", ""),
    ("task", "-t -d --taskfile --dir", ""),
    ("ninja", "-C -f", "-t -d"),
    ("ant", "-f -file -buildfile", "-lib -logfile -propertyfile"),
    ("sbt gulp grunt rails", "", ""),
];

#[derive(Debug, Default)]
pub struct Build {
    /// Without its folder, and `gradle` for `gradlew`.
    pub tool: String,
    pub targets: Vec<String>,
    /// The flags that choose the build file, with their values.
    pub source: Vec<String>,
    /// The other flags, each joined to its value, and the assignments.
    pub settings: Vec<String>,
    /// How many words follow the program.
    pub length: usize,
}

impl Build {
    /// Judging more would take long, and no real command has as many.
    pub const MOST_TARGETS: usize = 32;
    pub const DRY_RUN_FLAGS: [&str; 6] = ["-n", "-m", "--dry", "--dry-run", "--just-print", "--recon"];

    /// `None` unless the first word is such a tool.
    pub fn read(words: &[String]) -> Option<Self> {
        let (program, rest) = words.split_first()?;
        let file = program.rsplit('/').next()?;
        let (_, choosing, valued) = TOOLS.iter().find(|(programs, ..)| is_among(file, programs))?;
        // Rails hands `db:drop db:create` to rake; its own commands take arguments instead.
        if file == "rails" && !rest.first()?.contains(':') {
            return None;
        }
        let mut build = Self { tool: file.trim_end_matches('w').to_owned(), length: rest.len(), ..Self::default() };
        let mut rest = rest.iter();
        while let Some(word) = rest.next() {
            let is_joined = |flag: &str| {
                word.strip_prefix(flag)
                    .is_some_and(|value| value.starts_with('=') || (flag.len() == 2 && !is_among(word, "-fae -ff -fn")))
            };
            let is_count = word.bytes().all(|byte| byte.is_ascii_digit()) || word == "$(nproc)";
            if word == "--" && file == "task" {
                break;
            } else if is_among(word, choosing) {
                build.source.extend([word].into_iter().chain(rest.next()).cloned());
            } else if is_among(word, valued) {
                build.settings.push(format!("{word} {}", rest.next().map_or("", String::as_str)));
            } else if choosing.split_whitespace().any(is_joined) {
                build.source.push(word.clone());
            } else if file == "sbt" && !word.starts_with('-') {
                let commands = word.split(';').filter_map(|command| command.split_whitespace().next());
                build.targets.extend(commands.map(str::to_owned));
            } else if word.starts_with('-') || is_count || word.split('[').next().is_some_and(|name| name.contains('='))
            {
                build.settings.push(word.clone());
            } else {
                build.targets.push(word.clone());
            }
        }
        Some(build)
    }

    /// A target without its project or plugin: Gradle's `:app:test` is `test`.
    pub fn plain<'a>(&self, target: &'a str) -> &'a str {
        match self.tool.as_str() {
            "gradle" | "mvn" => target.rsplit(':').next().unwrap_or(target),
            "sbt" => target.rsplit('/').next().unwrap_or(target).trim_start_matches('+'),
            _ => target,
        }
    }

    /// Only Maven, Gradle and sbt fix what a name means; elsewhere just `install` is convention enough.
    pub fn risk(&self, target: &str) -> Risk {
        match (self.tool.as_str(), self.plain(target)) {
            ("mvn", "deploy") | ("gradle" | "sbt", "publish") => Risk::Publish,
            ("mvn" | "make" | "gmake" | "ninja", "install") => Risk::Install,
            _ => Risk::ProjectCode,
        }
    }

    pub fn runs_tests(&self, target: &str) -> bool {
        let name = self.plain(target);
        let skips = |setting: &String| match setting.split_once(' ') {
            Some(("-x" | "--exclude-task", task)) => self.plain(task) == name,
            _ => is_among(
                setting.replace(' ', "").trim_end_matches("=true"),
                "-DskipTests -Dmaven.test.skip -Dmaven.test.skip.exec --exclude-task=test -xtest",
            ),
        };
        (is_among(name, "test tests spec") || (self.tool == "mvn" && name == "verify"))
            && !self.settings.iter().any(skips)
    }
}
