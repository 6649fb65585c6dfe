//! Packages that a manifest has gained.

use std::collections::BTreeSet;

use serde_json::Value;

use super::configuration::context;
use crate::review::file::ChangedFile;
use crate::review::pattern::Pattern;
use crate::review::roles::file_name;
use crate::review::text::Text;
use crate::run::{Finding, FindingKind, Severity};

static LISTS_PACKAGES: Pattern =
    Pattern::new(r"(?i) dependenc | requires?(-dev)?\W*$ | packages\W*$ | ^deps$ | extras_require");
static REQUIREMENTS: Pattern =
    Pattern::new(r"(^|/|[-_])requirements[^/]*\.(txt|in)$ | (^|/)requirements/[^/]+\.(txt|in)$");
static REQUIREMENT: Pattern =
    Pattern::new(r#"^(?:-e\s+)?["']?((?:git\+|https?:)\S+|[A-Za-z][\w.-]*)\s*(?:$|[\[<>=!~;@"',(])"#);
static GO_MODULE: Pattern = Pattern::new(r"^(?:require\s+)?([\w-]+\.[\w./~-]+)\s+v\d");
static DECLARED: Pattern = Pattern::new(
    r#"^(?:gem|pod)\s+["']([\w.-]+) | <artifactId>([\w.-]+) | PackageReference\s+Include="([\w.-]+) | ^\{:(\w+),\s*" | \.package\(.*/([\w-]+)
    | ^(?:\w*[iI]mplementation|api|compile\w*|\w*[rR]untimeOnly)[\s(]+["']([\w.-]+:[\w.-]+)"#,
);
/// For a patch, which may not show the section that a line is in.
static WITH_VERSION: Pattern = Pattern::new(
    r#"^"([\w@/.-]+)"\s*:\s*"(?:[\^~]\d|>=|workspace:) | ^([\w-]+)\s*=\s*(?:"[\^~]\d|\{.*\b(?:version|git)\b) | ^["']([\w.-]+)(?:\[.*\])?\s*[><=~]=\s*\d"#,
);
static KEY: Pattern = Pattern::new(r#"^["']?([\w@/-]+)["']?(?:\.\w+)?\s*(?::|=\s)"#);

pub fn is_manifest(path: &str) -> bool {
    let names = "package.json composer.json Cargo.toml pyproject.toml Pipfile go.mod setup.py setup.cfg Gemfile Podfile pom.xml \
                 build.gradle build.gradle.kts mix.exs Package.swift pubspec.yaml";
    names.split(' ').any(|name| name == file_name(path)) || path.ends_with(".csproj") || REQUIREMENTS.is_match(path)
}

/// The packages under every key that lists some. In JSON and TOML these are keys, or requirements in a list.
fn collect(value: &Value, is_listing: bool, packages: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) if is_listing => {
            packages.extend(items.iter().filter_map(|item| REQUIREMENT.capture(item.as_str()?)).map(str::to_owned))
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                match is_listing && !field.is_array() {
                    true => drop(packages.insert(key.clone())),
                    false => collect(
                        field,
                        is_listing || (LISTS_PACKAGES.is_match(key) && key != "packages" && !key.ends_with("Meta")),
                        packages,
                    ),
                }
            }
        }
        _ => {}
    }
}

fn on_line<'a>(path: &str, text: &'a Text, line: usize) -> Vec<&'a str> {
    let own = text.bare_line(line);
    let keys = context(text, line);
    let is_listed = keys.iter().any(|key| {
        LISTS_PACKAGES.is_match(key)
            && !(path.contains("setup.") && key.ends_with("packages"))
            && !key.contains("python_requires")
    });
    let name = match file_name(path) {
        "go.mod" => GO_MODULE.capture(own),
        _ if REQUIREMENTS.is_match(path) => REQUIREMENT.capture(own),
        "setup.py" if is_listed || own.contains("install_requires") => {
            return own[own.find("install_requires").unwrap_or(0)..]
                .split(['"', '\''])
                .skip(1)
                .step_by(2)
                .filter_map(|it| REQUIREMENT.capture(it))
                .filter(|it| !own.contains(&format!("{it}\":")))
                .collect();
        }
        _ if is_listed && !own.ends_with(['[', '{', '=', ':']) && !own.starts_with('[') => {
            KEY.capture(own).or(REQUIREMENT.capture(own)).filter(|it| !LISTS_PACKAGES.is_match(it))
        }
        _ => DECLARED.capture(own).or(WITH_VERSION.capture(own).filter(|_| keys.len() < 2)),
    };
    name.into_iter().collect()
}

fn packages(file: &ChangedFile, text: &Text) -> Option<BTreeSet<String>> {
    let document: Value = match file_name(&file.path) {
        _ if !file.is_whole => return None,
        _ if text.source.is_empty() => Value::Null,
        "package.json" | "composer.json" => serde_json::from_str(&text.source).ok()?,
        "Cargo.toml" | "pyproject.toml" => toml::from_str(&text.source).ok()?,
        _ => return None,
    };
    let mut packages = BTreeSet::new();
    collect(&document, false, &mut packages);
    Some(packages)
}

pub fn find(file: &ChangedFile) -> Vec<Finding> {
    if !is_manifest(&file.path) || file.is_machine_made() {
        return Vec::new();
    }
    let by_lines =
        |text: &Text| (0..text.length()).flat_map(|line| on_line(&file.path, text, line)).map(str::to_owned).collect();
    let (old, new) = (&file.old.text, &file.new.text);
    let (before, after) =
        packages(file, old).zip(packages(file, new)).unwrap_or_else(|| (by_lines(old), by_lines(new)));
    let key = |name: &String| name.to_lowercase().replace('_', "-");
    let known: BTreeSet<_> = before.iter().map(key).collect();
    let finding = |name: &String| {
        let is_named = |line: &usize| {
            new.line(*line).split(|it: char| !it.is_alphanumeric() && !"-_@/.+:".contains(it)).any(|it| it == name)
        };
        let line = file.added().find(is_named).or(file.added().find(|&line| new.line(line).contains(name)))?;
        let is_minor = new.line(line).contains("// indirect")
            || new.line(line).contains("path = ")
            || new.line(line).contains("workspace");
        let severity = if is_minor { Severity::Low } else { Severity::Medium };
        Some(file.finding(FindingKind::Dependency, severity, line, name, format!("This adds the dependency `{name}`.")))
    };
    after.iter().filter(|name| !known.contains(&key(name))).filter_map(finding).collect()
}
