//! Telling what tools produce from what somebody wrote, among the files that accept leaves out.
//!
//! A wrong yes lets a file go unmentioned, and a wrong no is only noise. So a name that people also use for their own
//! folders counts only where a build would put it.

use std::io::Read;
use std::path::Path;

use super::status::open_file;
use crate::text::is_among;

const TOOL_FOLDERS: &str = "node_modules bower_components __pycache__ .venv venv .tox .nox .eggs .hypothesis htmlcov \
    .pytest_cache .mypy_cache .ruff_cache .ipynb_checkpoints .cache .next .nuxt .output .svelte-kit .astro .angular .vite \
    .turbo .nx .parcel-cache .nyc_output .pnpm-store .yarn .docusaurus .expo .gradle .kotlin .build .swiftpm DerivedData \
    Pods .dart_tool .terraform .stack-work dist-newstyle _build .zig-cache zig-out CMakeFiles .bundle .elixir_ls .direnv \
    playwright-report test-results storybook-static";
/// Build output at the top of the project, or beside a manifest.
const USUAL_FOLDERS: &str = "build dist target coverage";
/// Build output only beside a manifest.
const POSSIBLE_FOLDERS: &str = "out bin obj vendor deps";
const MANIFESTS: &str = "package.json Cargo.toml pyproject.toml setup.py go.mod pom.xml build.gradle build.gradle.kts \
    build.sbt CMakeLists.txt Makefile meson.build Gemfile composer.json mix.exs pubspec.yaml";
/// Tools mark their own folders with these, whatever the folder is called.
const MARKERS: &str = "CACHEDIR.TAG pyvenv.cfg CMakeCache.txt";
const TOOL_FILES: &str = ".DS_Store Thumbs.db .coverage coverage.xml coverage.out lcov.info junit.xml .eslintcache \
    .stylelintcache .phpunit.result.cache next-env.d.ts nohup.out scheduled_tasks.lock";
const TOOL_ENDINGS: &str =
    ".pyc .pyo .o .a .so .dylib .class .gcda .gcno .profraw .tsbuildinfo .js.map .log .pid .swp ~";
/// ELF, and Mach-O for one architecture or several.
const EXECUTABLES: [[u8; 4]; 3] = [*b"\x7fELF", [0xcf, 0xfa, 0xed, 0xfe], [0xca, 0xfe, 0xba, 0xbe]];

fn holds_any(folder: &Path, names: &str) -> bool {
    names.split_whitespace().any(|name| folder.join(name).exists())
}

fn has_manifest(folder: &Path) -> bool {
    let is_dotnet_project =
        |entry: std::fs::DirEntry| entry.path().extension().is_some_and(|it| it == "csproj" || it == "fsproj");
    holds_any(folder, MANIFESTS) || folder.read_dir().is_ok_and(|entries| entries.flatten().any(is_dotnet_project))
}

/// A folder that nobody but a tool writes to. `path` is from `top`.
pub fn is_tool_folder(top: &Path, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_among(&name, TOOL_FOLDERS) || name.ends_with(".egg-info") || holds_any(&top.join(path), MARKERS)
}

/// `path` is from `top`.
pub fn is_build_folder(top: &Path, path: &Path) -> bool {
    let (name, above) = (path.file_name().unwrap_or_default().to_string_lossy(), path.parent().unwrap_or(path));
    let is_usual = is_among(&name, USUAL_FOLDERS);
    (is_usual && above.as_os_str().is_empty())
        || ((is_usual || is_among(&name, POSSIBLE_FOLDERS)) && has_manifest(&top.join(above)))
        || is_tool_folder(top, path)
}

/// Judges the file itself, and not the folders above it.
pub fn is_build_file(top: &Path, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_executable = || {
        let mut start = [0; 4];
        open_file(&top.join(path)).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && EXECUTABLES.contains(&start)
    };
    is_among(&name, TOOL_FILES)
        || name.starts_with(".coverage.")
        || TOOL_ENDINGS.split_whitespace().any(|ending| name.ends_with(ending))
        || is_executable()
}

pub fn is_in_build_folder(top: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| !folder.as_os_str().is_empty() && is_build_folder(top, folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_name_is_build_output_only_where_a_build_would_put_it() {
        let folder = tempfile::tempdir().unwrap();
        for file in ["web/package.json", "env3/pyvenv.cfg", "tool"] {
            crate::file::replace(&folder.path().join(file), b"\x7fELF").unwrap();
        }
        let is_output = |path: &&str| {
            is_build_file(folder.path(), path.as_ref()) || is_in_build_folder(folder.path(), path.as_ref())
        };
        let output =
            ["build/a", "web/dist/a.js", "web/out/a", "a/node_modules/b/c", "env3/lib/a.py", "a/b.pyc", "tool"];
        let work = ["src/build/rules.py", "out/report.md", "lib/util.sh", "reports/audit.md", ".env", "bin/deploy"];
        assert_eq!([&output[..], &work].concat().into_iter().filter(is_output).collect::<Vec<_>>(), output);
    }
}
