//! Where skills are found. A project's come from the user's checkout, never from a workspace.

use std::fs;
use std::path::{Path, PathBuf};

use super::Skill;
use crate::config::Folders;
use crate::problem::Problem;

pub const AGENTS_FILE: &str = "AGENTS.md";
/// In a project, and in the home folder.
const USUAL_FOLDERS: &[&str] = &[".foredeck/skills", ".agents/skills", ".openhands/skills", ".openhands/microagents"];
const SHIPPED: &[(&str, &str)] = &[
    ("reproduce-then-fix", include_str!("shipped/reproduce-then-fix.md")),
    ("five-likely-causes", include_str!("shipped/five-likely-causes.md")),
    ("package-managers", include_str!("shipped/package-managers.md")),
    ("github-api", include_str!("shipped/github-api.md")),
];
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Default)]
pub struct Library {
    pub skills: Vec<Skill>,
    /// Of the files that were skipped.
    pub warnings: Vec<Problem>,
}

impl Library {
    /// Of two skills with one name, the one nearer to the project wins.
    pub fn load(folders: &Folders, project: &Path, home: Option<&Path>, disabled: &[String]) -> Self {
        let mut library = Self::default();
        library.add_file(AGENTS_FILE, &project.join(AGENTS_FILE), false);
        let usual = |top: &Path| USUAL_FOLDERS.iter().map(|folder| top.join(folder)).collect::<Vec<_>>();
        let own = vec![folders.project(project).join("skills"), folders.config.join("skills")];
        [usual(project), own, home.map(usual).unwrap_or_default()]
            .concat()
            .iter()
            .for_each(|it| library.add_folder(it));
        for (name, text) in SHIPPED {
            library.add(Skill::parse(name, "shipped with Foredeck", text, false));
        }
        library.skills.retain(|skill| !disabled.contains(&skill.name) && !skill.body.is_empty());
        library
    }

    fn add_folder(&mut self, folder: &Path) {
        let mut paths: Vec<PathBuf> =
            fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
        paths.sort();
        for path in paths {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            if path.is_dir() {
                self.add_file(&name, &path.join("SKILL.md"), true);
            } else if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))
                && !name.eq_ignore_ascii_case("readme")
            {
                self.add_file(&name, &path, false);
            }
        }
    }

    fn add_file(&mut self, name: &str, path: &Path, is_on_request: bool) {
        let Some(size) = path.metadata().ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len()) else {
            return;
        };
        let source = path.display().to_string();
        let Some(bytes) = (size <= LARGEST_FILE).then(|| fs::read(path).ok()).flatten() else {
            let cause = format!("{source} is not readable text of at most 1 MiB");
            return self.warnings.push(Problem::new(cause, "Shorten it, or make it readable."));
        };
        let decoded = crate::encoding::decode(&bytes);
        let source =
            if decoded.is_unicode() { source } else { format!("{source} (read as {})", decoded.encoding.name()) };
        self.add(Skill::parse(name, &source, &decoded.lines(), is_on_request));
    }

    fn add(&mut self, skill: Result<Skill, Problem>) {
        match skill {
            Ok(skill) if self.skills.iter().all(|known| known.name != skill.name) => self.skills.push(skill),
            Ok(_) => {}
            Err(problem) => self.warnings.push(problem),
        }
    }
}
