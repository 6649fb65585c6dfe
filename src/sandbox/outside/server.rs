//! Takes the calls of a run's shims, and runs those that the run allows.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::descriptors;
use crate::problem::{Problem, Result};
use crate::process::{Launcher, blocking};
use crate::sandbox::crossing::{CallRequest, Crossing, OutsideCall};
use crate::sandbox::layout::{Layout, Mount};
use crate::sandbox::repository::{Repository, check_settings, restrain_git};
use crate::shell::OUTSIDE_PROGRAM;

const LONGEST_REQUEST: u64 = 8 << 20;
/// The programs that read a repository's settings.
const GIT_USERS: [&str; 5] = ["git", "gh", "glab", "hub", "rtk"];

/// What a command outside is run with.
#[derive(Clone)]
pub struct Outside {
    /// It has the user's whole environment, and no sandbox.
    pub launcher: Launcher,
    pub layout: Layout,
    pub repositories: Vec<Repository>,
}

pub async fn serve(
    listener: UnixListener,
    outside: watch::Receiver<Option<Outside>>,
    crossings: mpsc::UnboundedSender<Crossing>,
) {
    let mut served = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while served.try_join_next().is_some() {}
        served.spawn(serve_client(client, outside.borrow().clone(), crossings.clone()));
    }
}

async fn serve_client(
    mut client: UnixStream,
    outside: Option<Outside>,
    crossings: mpsc::UnboundedSender<Crossing>,
) -> io::Result<()> {
    let streams = client.async_io(Interest::READABLE, || descriptors::receive(client.as_fd())).await?;
    let mut line = String::new();
    BufReader::new((&mut client).take(LONGEST_REQUEST)).read_line(&mut line).await?;
    let (Ok(streams), Some(outside)) = (<[OwnedFd; 3]>::try_from(streams), outside) else { return Ok(()) };
    let (verdict, decided) = oneshot::channel();
    let call =
        OutsideCall { request: serde_json::from_str(&line)?, client: client.as_fd().try_clone_to_owned()?, verdict };
    let _ = crossings.send(Crossing::Command(call));
    let reply = match decided.await.unwrap_or_else(|_| Err("the request to run this outside was withdrawn".to_owned()))
    {
        Ok(variables) => {
            let ended = run(outside, serde_json::from_str(&line)?, &variables, streams, &mut client).await;
            ended.map_err(|problem| problem.to_string())
        }
        Err(explanation) => Err(explanation),
    };
    client.write_all(format!("{}\n", serde_json::to_string(&reply)?).as_bytes()).await
}

/// Gives the exit code. The command ends with its caller.
async fn run(
    mut outside: Outside,
    request: CallRequest,
    variables: &[String],
    streams: [OwnedFd; 3],
    client: &mut UnixStream,
) -> Result<u8> {
    let CallRequest { words, folder, environment } = request;
    let words = words.strip_prefix(&[OUTSIDE_PROGRAM.to_owned()]).unwrap_or(&words);
    let words: Vec<_> = words.iter().map(|word| translate(&outside.layout, word)).collect();
    outside.launcher.folder = translate(&outside.layout, &folder.to_string_lossy()).into();
    let set = environment.0.iter().filter(|(name, _)| variables.contains(name));
    outside.launcher.environment.0.extend(set.map(|(name, value)| (name.clone(), translate(&outside.layout, value))));
    outside.launcher.environment.set("PWD", outside.launcher.folder.to_string_lossy());
    let (outside, words) = blocking(move || prepare(&mut outside, &words).map(|()| (outside, words))).await?;

    let (program, arguments) = words.split_first().ok_or_else(|| Problem::usage("there is no command", "Give one."))?;
    tracing::info!("running {program} outside the sandbox");
    let mut process = outside.launcher.spawn_with(Path::new(program), arguments, streams.map(Stdio::from))?;
    let status = tokio::select! {
        status = process.wait() => status,
        _ = client.read_u8() => process.end().await,
    };
    let Outside { launcher, repositories, .. } = outside;
    let carry_in = move || repositories.iter().for_each(|it| it.carry_in(&launcher.environment));
    tokio::task::spawn_blocking(carry_in).await.map_err(Problem::internal)?;
    Ok(status.and_then(|status| status.code()).map_or(1, |code| code as u8))
}

fn prepare(Outside { launcher, repositories, .. }: &mut Outside, words: &[String]) -> Result<()> {
    if words.iter().any(|word| GIT_USERS.contains(&word.rsplit('/').next().unwrap_or_default())) {
        let moves = words.windows(2).filter(|pair| pair[0] == "-C").map(|pair| &pair[1]);
        let folder = moves.fold(launcher.folder.clone(), |folder, step| folder.join(step));
        check_settings(&folder.canonicalize().unwrap_or(folder), repositories, &launcher.environment)?;
    }
    repositories.iter().for_each(|repository| repository.carry_out(&launcher.environment));
    restrain_git(&mut launcher.environment);
    // A relative entry would find a program that the agent wrote.
    let search =
        launcher.environment.get("PATH").unwrap_or("/usr/bin:/bin").split(':').filter(|entry| entry.starts_with('/'));
    launcher.environment.set("PATH", search.collect::<Vec<_>>().join(":"));
    Ok(())
}

/// `gh pr create --body-file /tmp/body.md` means the run's own `/tmp`, unless only the user's has that file.
fn translate(layout: &Layout, word: &str) -> String {
    let start = if word.starts_with('/') {
        Some(0)
    } else {
        ["=/", "=@/", "@/"].iter().find_map(|mark| Some(word.find(mark)? + mark.len() - 1))
    };
    let own = |start: usize| -> Option<PathBuf> {
        let path = Path::new(&word[start..]);
        let is_temporary = matches!(layout.above(path)?, (top, Mount::Writable(_)) if top.ends_with("tmp"));
        layout.stand_in(path).filter(|own| is_temporary && (own.exists() || !path.exists()))
    };
    match start.and_then(|start| Some((start, own(start)?))) {
        Some((start, own)) => {
            format!("{}{}{}", &word[..start], own.display(), if word.ends_with('/') { "/" } else { "" })
        }
        None => word.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runs_temporary_files_get_another_path() {
        let mut layout = Layout::default();
        layout.set("/tmp", Mount::Writable("/state/1/tmp".into()));
        layout.set("/home/a", Mount::Private("/state/1/home".into()));
        let words = [
            "/tmp/absent.md",
            "--body-file=/tmp/absent/",
            "body=@/tmp/absent",
            "/home/a/.ssh/key",
            "host:/tmp/x",
            "/tmpx",
        ];
        assert_eq!(
            words.map(|word| translate(&layout, word)),
            [
                "/state/1/tmp/absent.md",
                "--body-file=/state/1/tmp/absent/",
                "body=@/state/1/tmp/absent",
                "/home/a/.ssh/key",
                "host:/tmp/x",
                "/tmpx"
            ]
        );
    }
}
