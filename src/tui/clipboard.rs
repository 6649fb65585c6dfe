//! The clipboard of macOS, whose own terminal ignores the sequence that copies.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use crate::process::Environment;

/// Does nothing where there is no `pbcopy`, or where that would fill another machine's clipboard.
pub async fn copy(text: String) -> Option<()> {
    let own = Environment::current();
    let program = own.find_program("pbcopy", "/".as_ref()).filter(|_| own.get("SSH_CONNECTION").is_none())?;
    let mut command = tokio::process::Command::new(program);
    // It reads its input in the locale's encoding.
    command.env("LC_ALL", "en_US.UTF-8").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    child.stdin.take()?.write_all(text.as_bytes()).await.ok()?;
    child.wait().await.ok().map(drop)
}
