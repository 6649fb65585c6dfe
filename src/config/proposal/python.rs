//! uv, Poetry and pip projects. Each workspace gets its own `.venv`.

use super::toolchain::{Folder, Toolchain, texts};

const REQUIREMENTS: &[&str] = &[
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
];

pub fn detect(folder: &Folder, files: Vec<&str>) -> Option<Toolchain> {
    let is_test = |path: &&str| {
        let name = path.rsplit('/').next().unwrap_or_default();
        name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py"))
    };
    let has_tests = files.iter().any(is_test);
    let locks_pytest = |lockfile: &str| folder.read(lockfile).contains("name = \"pytest\"");
    let (name, setup, lead, has_pytest) = if folder.has("uv.lock") {
        ("uv", texts(&["uv sync --frozen --all-extras"]), "uv run --frozen", locks_pytest("uv.lock"))
    } else if folder.has("poetry.lock") {
        let install = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install";
        ("poetry", texts(&[install]), "poetry run", locks_pytest("poetry.lock"))
    } else {
        ("pip", pip_setup(folder, has_tests)?, "", true)
    };
    let python = if lead.is_empty() { ".venv/bin/python".to_owned() } else { format!("{lead} python") };
    let pytest = if lead.is_empty() { format!("{python} -m pytest") } else { format!("{lead} pytest") };
    let (tests, check) = match () {
        () if !has_tests => (None, None),
        () if folder.has("manage.py") => (None, Some(format!("{python} manage.py test"))),
        () if has_pytest => (Some(pytest), None),
        () => (None, Some(format!("{python} -m unittest"))),
    };
    let mut allow = texts(&["pytest", "python -m pytest", "python3 -m pytest", "ruff check", "mypy"]);
    allow.extend(tests.iter().chain(&check).cloned().chain((name == "uv").then(|| "uv run pytest".to_owned())));
    Some(Toolchain { name, setup, tests, check, allow, preview: None })
}

fn pip_setup(folder: &Folder, has_tests: bool) -> Option<Vec<String>> {
    let project: toml::Table = toml::from_str(&folder.read("pyproject.toml")).unwrap_or_default();
    let mut wanted: Vec<_> =
        REQUIREMENTS.iter().filter(|name| folder.has(name)).map(|name| format!("-r {name}")).collect();
    if project.contains_key("project") || project.contains_key("build-system") || folder.has("setup.py") {
        let offered = project.get("project").and_then(|project| project.get("optional-dependencies"));
        let is_offered = |name: &&str| offered.is_some_and(|extras| extras.get(name).is_some());
        let extras: Vec<_> = ["dev", "test", "tests"].into_iter().filter(is_offered).collect();
        wanted.push(if extras.is_empty() { "-e .".to_owned() } else { format!("-e '.[{}]'", extras.join(",")) });
    }
    let install =
        format!(".venv/bin/python -m pip install {}{}", wanted.join(" "), if has_tests { " pytest" } else { "" });
    (!wanted.is_empty()).then(|| vec!["python3 -m venv .venv".to_owned(), install])
}
