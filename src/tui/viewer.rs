//! Handing a file or an address to the system's viewer.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::problem::{FileContext, Problem, Result};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
const SHOWN: &str = "png jpg jpeg gif webp avif bmp ico tif tiff svg html htm pdf csv tsv md txt log json \
                     mp3 wav ogg flac m4a mp4 webm mov mkv";

#[derive(Clone, Debug)]
pub enum Viewed {
    Address(String),
    File { workspace: PathBuf, path: PathBuf },
}

/// The system would run some other kinds, outside the sandbox.
pub fn is_only_shown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| SHOWN.split(' ').any(|shown| extension.eq_ignore_ascii_case(shown)))
}

/// It is absolute, so the opener cannot take it for an option. A link is judged by what it leads to.
fn checked(workspace: &Path, path: &Path) -> Result<PathBuf> {
    let refuse = |why: &str| {
        let remedy = "Only images, pages, PDFs, tables, plain text and media are opened. Read others in the diff.";
        Err(Problem::new(format!("{} {why}", path.display()), remedy))
    };
    let gone =
        |_| Problem::new(format!("{} is not in the workspace now", path.display()), "Its step still has the diff.");
    let real = workspace.join(path).canonicalize().map_err(gone)?;
    let metadata = real.metadata().at("read", &real)?;
    if !real.starts_with(workspace.canonicalize().at("find", workspace)?) {
        refuse("lies outside the workspace")
    } else if !metadata.is_file() || !is_only_shown(&real) {
        refuse("is of a kind that the system might run instead of showing")
    } else if metadata.permissions().mode() & 0o111 != 0 {
        refuse("is executable, so the system might run it")
    } else {
        Ok(real)
    }
}

/// Ends when the opener does, which may be as late as the viewer. The viewer outlives the dashboard.
pub async fn show(viewed: Viewed) -> Result<()> {
    let argument: OsString = match viewed {
        Viewed::Address(address) if address.starts_with("http://") || address.starts_with("https://") => address.into(),
        Viewed::Address(address) => {
            return Err(Problem::new(format!("{address} is no web address"), "Start the preview again."));
        }
        Viewed::File { workspace, path } => checked(&workspace, &path)?.into(),
    };
    let mut command = tokio::process::Command::new(OPENER);
    command.arg(&argument).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let cause = match command.status().await {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => format!("`{OPENER}` failed ({status})"),
        Err(error) => format!("`{OPENER}` could not be run: {error}"),
    };
    Err(Problem::new(cause, format!("Open it yourself: {}", argument.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_shown_and_lies_in_the_workspace_is_opened() {
        let scratch = tempfile::tempdir().unwrap();
        let workspace = scratch.path().join("workspace");
        std::fs::create_dir(&workspace).unwrap();
        for name in ["-plot.PNG", "run.desktop", "tool.txt", "../outside.txt"] {
            std::fs::write(workspace.join(name), "").unwrap();
        }
        std::fs::set_permissions(workspace.join("tool.txt"), std::fs::Permissions::from_mode(0o755)).unwrap();
        std::os::unix::fs::symlink("run.desktop", workspace.join("link.png")).unwrap();
        assert!(checked(&workspace, Path::new("-plot.PNG")).unwrap().is_absolute());
        for (name, why) in [
            ("run.desktop", "might run"),
            ("link.png", "might run"),
            ("tool.txt", "executable"),
            ("../outside.txt", "outside the"),
            ("gone.png", "not in the workspace"),
        ] {
            assert!(checked(&workspace, Path::new(name)).unwrap_err().cause.contains(why), "{name}");
        }
    }
}
