//! Reaching this machine's supervisor, and starting it when there is none.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tokio::net::UnixStream;

use super::Client;
use crate::config::Folders;
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::process::Environment;

const PATIENCE: Duration = Duration::from_secs(30);
/// All that the supervisor inherits. Keys come with each client, not from whoever was first.
const INHERITED: &[&str] = &[
    "HOME",
    "PATH",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "RUST_BACKTRACE",
    "FOREDECK_LOG",
    crate::fault::VARIABLE,
];

/// Nothing if no supervisor of this user's listens there.
pub async fn connect(socket: &Path) -> Option<Client> {
    let stream = UnixStream::connect(socket).await.ok()?;
    let is_ours = stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw());
    let (reader, writer) = stream.into_split();
    is_ours.then(|| Client::new(reader, writer))
}

pub async fn connect_or_start(folders: &Folders) -> Result<Client> {
    let (socket, began) = (folders.socket()?, Instant::now());
    let mut started: Option<(Child, u64)> = None;
    while began.elapsed() < PATIENCE {
        if let Some(mut client) = connect(&socket).await {
            match client.greet(Environment::of_client()).await {
                // It was on its way out.
                Err(problem) if problem.is(ProblemKind::Disconnected) => {}
                result => {
                    // Waited for, so that it does not linger as a zombie when it ends before us.
                    started.map(|(mut child, _)| std::thread::spawn(move || child.wait()));
                    return result.map(|()| client);
                }
            }
        }
        match started.as_mut().map(|(child, logged)| (child.try_wait(), *logged)) {
            Some((Ok(None), _)) => {}
            Some((Ok(Some(status)), logged)) if !status.success() => return Err(failure_to_start(folders, logged)),
            // A pod's first process is its supervisor, and the pod would end if another took the lock.
            _ if crate::kubernetes::is_in_pod() => {}
            // One that exits cleanly found the lock taken, by one that is starting or leaving.
            _ => started = Some(start(folders)?),
        }
        tokio::time::sleep(Duration::from_millis(3) + began.elapsed() / 10).await;
    }
    Err(Problem::new("the supervisor does not answer", format!("See {}.", folders.log().display())))
}

/// Gives the child and where in the log its words begin.
fn start(folders: &Folders) -> Result<(Child, u64)> {
    let log = File::options().create(true).append(true).open(folders.log()).at("open", &folders.log())?;
    let logged = log.metadata().map_or(0, |metadata| metadata.len());
    let executable = std::env::current_exe().map_err(Problem::internal)?;
    let child = Command::new(&executable)
        .arg("supervisor")
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(
            std::env::var_os("FOREDECK_HOME")
                .filter(|home| !home.is_empty())
                .map(|_| ("FOREDECK_HOME", &folders.config)),
        )
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log)
        .spawn()
        .at("start", &executable)?;
    Ok((child, logged))
}

fn failure_to_start(folders: &Folders, logged: u64) -> Problem {
    let log = fs::read(folders.log()).unwrap_or_default();
    let said = String::from_utf8_lossy(log.get(logged as usize..).unwrap_or_default());
    // Lines of the log come first, and then the error as any command prints it.
    let said = said.rsplit_once("\nerror: ").map_or(&*said, |(_, error)| error);
    if said.trim().is_empty() {
        let cause = format!("the supervisor could not start, nor write why to {}", folders.log().display());
        return Problem::new(
            cause,
            "Check the free space there. `foredeck supervisor --foreground` prints the reason.",
        );
    }
    let (cause, remedy) = said.trim().trim_start_matches("error: ").rsplit_once('\n').unwrap_or((said, "Try again."));
    Problem::new(format!("the supervisor could not start: {cause}"), remedy)
}
