//! Runs a goal's commands in the workspace: in parallel under one bound, with timeouts and capped output.

use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::problem::{Problem, Result};
use crate::process::{Kept, Launcher, random_id};
use crate::text::{one_line, printable};

/// Shared by all runs. A verifier takes one part in `parallel`, so a changed setting holds at once.
static CAPACITY: Semaphore = Semaphore::const_new(SHARES as usize);
const SHARES: u32 = 1 << 24;
const ITEM_OUTPUT: usize = 4 << 10;
/// A few quick items are done before more shells would have started.
const SOLO: Duration = Duration::from_millis(100);

/// Starting a keeper costs more than a typical verifier, so one shell under one keeper runs many in turn.
/// It is sent a line that will end the output and a line with the item; `$1` says whether there is one.
/// `$2` is the user's shell.
const LOOP: &str = r#"while IFS= read -r foredeck_ending && IFS= read -r foredeck_item; do
    if [ -n "$1" ]; then export FOREDECK_ITEM="$foredeck_item"; fi
    "$2" -c "$0" </dev/null
    printf '%s %03d' "$foredeck_ending" $?
done 2>&1"#;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    Exited(u8),
    TimedOut(Duration),
    /// It took its shell down with it.
    Killed,
    NotStarted(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Execution {
    pub outcome: Exit,
    /// Output and errors together, in their order.
    pub output: String,
}

impl Execution {
    /// Absent if the verifier could not run, which says nothing about the work.
    pub fn passed(&self) -> Option<bool> {
        match self.outcome {
            Exit::Exited(126 | 127) | Exit::NotStarted(_) => None,
            _ => Some(self.outcome == Exit::Exited(0)),
        }
    }

    /// Whether it ran to its own end.
    pub fn has_exited(&self) -> bool {
        matches!(self.outcome, Exit::Exited(..126))
    }

    pub fn describe(&self) -> String {
        match &self.outcome {
            Exit::Exited(0) => "passed".to_owned(),
            Exit::Exited(code @ (126 | 127)) => format!("cannot run, exit code {code}: {}", self.last_words()),
            Exit::Exited(code) => format!("exit code {code}"),
            Exit::TimedOut(patience) => format!("timed out after {} s", patience.as_secs()),
            Exit::Killed => "killed".to_owned(),
            Exit::NotStarted(cause) => format!("cannot run: {cause}"),
        }
    }

    /// Why an item failed, in the verifier's own words where it has any.
    pub fn reason(&self) -> String {
        match (&self.outcome, self.last_words()) {
            (Exit::Exited(_), words) if !words.is_empty() => words,
            _ => self.describe(),
        }
    }

    /// As many of the last lines as fit on one.
    pub(super) fn last_words(&self) -> String {
        const ROOM: usize = 200;
        let output = printable(&self.output);
        let (mut lines, mut length) = (Vec::new(), 0);
        for line in output.lines().map(str::trim).filter(|line| !line.is_empty()).rev() {
            length += line.len() + 1;
            if length > ROOM && !lines.is_empty() {
                break;
            }
            lines.insert(0, line);
        }
        one_line(&lines.join(" "), ROOM)
    }
}

#[derive(Clone)]
pub struct Verifier {
    pub launcher: Launcher,
    pub parallel: usize,
    pub patience: Duration,
    /// Dropping the sender stops all work. No process is left when a call returns.
    pub stop: watch::Receiver<()>,
}

impl Verifier {
    /// Gives nothing if it was stopped.
    pub async fn run(&self, command: &str, output_limit: usize) -> Option<Execution> {
        let mut shell = None;
        let execution = self.execute(&mut shell, command, None, output_limit).await;
        Shell::end(&mut shell).await;
        execution
    }

    /// Judges items, until it is stopped or `patience` is over. The results are in the items' order.
    pub async fn run_each(
        &self,
        command: &str,
        items: &[String],
        patience: Option<Duration>,
    ) -> Vec<(String, Execution)> {
        let deadline = patience.map(|patience| Instant::now() + patience);
        let next = &AtomicUsize::new(0);
        let (finish, finished) = watch::channel(false);
        let lane = async |number: usize| {
            if number > 0 {
                let _ = timeout(SOLO, finished.clone().wait_for(|&finished| finished)).await;
            }
            let (mut shell, mut results) = (None, Vec::new());
            loop {
                let place = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(place) else { break };
                let execution = self.execute(&mut shell, command, Some(item), ITEM_OUTPUT);
                let execution = match deadline {
                    Some(deadline) => timeout_at(deadline, execution).await.ok().flatten(),
                    None => execution.await,
                };
                let Some(execution) = execution else { break };
                results.push((place, execution));
            }
            finish.send_replace(true);
            Shell::end(&mut shell).await;
            results
        };
        let mut results: Vec<_> = join_all((0..self.parallel.min(items.len())).map(lane)).await.concat();
        results.sort_by_key(|(place, _)| *place);
        results.into_iter().map(|(place, execution)| (items[place].clone(), execution)).collect()
    }

    async fn take_share(&self) -> Option<SemaphorePermit<'static>> {
        CAPACITY.acquire_many(SHARES / self.parallel.clamp(1, 1024) as u32).await.ok()
    }

    async fn execute(
        &self,
        shell: &mut Option<Shell>,
        command: &str,
        item: Option<&str>,
        output_limit: usize,
    ) -> Option<Execution> {
        let mut stop = self.stop.clone();
        let _share = tokio::select! {
            biased;
            _ = stop.changed() => return None,
            share = self.take_share() => share,
        };
        let running = match shell.take().map_or_else(|| Shell::start(&self.launcher, command, item.is_some()), Ok) {
            Ok(running) => shell.insert(running),
            Err(problem) => {
                return Some(Execution { outcome: Exit::NotStarted(problem.cause), output: String::new() });
            }
        };
        let mut output = Capture { bytes: Vec::new(), limit: output_limit, left_out: 0 };
        let outcome = tokio::select! {
            code = running.judge(item.unwrap_or_default(), &mut output) => Some(code.map_or(Exit::Killed, Exit::Exited)),
            () = sleep(self.patience) => Some(Exit::TimedOut(self.patience)),
            _ = stop.changed() => None,
        };
        if !matches!(outcome, Some(Exit::Exited(_))) {
            Shell::end(shell).await;
        }
        Some(Execution { outcome: outcome?, output: output.into_text() })
    }
}

struct Shell {
    process: Kept,
    input: ChildStdin,
    output: ChildStdout,
    /// Unguessable, so that a verifier's output cannot pass for its exit code.
    ending: String,
}

impl Shell {
    fn start(launcher: &Launcher, command: &str, has_items: bool) -> Result<Self> {
        let arguments = ["-c", LOOP, command, if has_items { "items" } else { "" }, &launcher.shell];
        let mut process = launcher.spawn(Path::new("/bin/sh"), &arguments, Stdio::piped())?;
        let pipes = process.child.stdin.take().zip(process.child.stdout.take());
        let (input, output) = pipes.ok_or_else(|| Problem::internal("a verifier has no pipes"))?;
        Ok(Self { process, input, output, ending: random_id()?.to_string() })
    }

    /// Gives the exit code, or nothing if the shell died.
    async fn judge(&mut self, item: &str, output: &mut Capture) -> Option<u8> {
        self.input.write_all(format!("{}\n{item}\n", self.ending).as_bytes()).await.ok()?;
        output.read_until(&mut self.output, self.ending.as_bytes()).await
    }

    async fn end(shell: &mut Option<Self>) {
        if let Some(Self { mut process, input, .. }) = shell.take() {
            drop(input);
            process.end().await;
        }
    }
}

/// The start and the end of an output of any length.
struct Capture {
    bytes: Vec<u8>,
    limit: usize,
    left_out: usize,
}

impl Capture {
    /// Reads up to `ending`, and gives the three-digit code that follows it.
    async fn read_until(&mut self, stream: &mut (impl AsyncRead + Unpin), ending: &[u8]) -> Option<u8> {
        let length = ending.len() + " 000".len();
        loop {
            let searched = self.bytes.len().saturating_sub(length);
            self.bytes.reserve(8 << 10);
            stream.read_buf(&mut self.bytes).await.ok().filter(|&read| read > 0)?;
            if let Some(offset) = self.bytes[searched..].windows(length).position(|window| window.starts_with(ending)) {
                let last = self.bytes.split_off(searched + offset);
                return str::from_utf8(&last[length - 3..length]).ok()?.parse().ok();
            }
            if self.bytes.len() > self.limit * 2 {
                self.cut();
            }
        }
    }

    fn cut(&mut self) {
        let excess = self.bytes.len().saturating_sub(self.limit);
        if excess > 0 {
            self.left_out += self.bytes.drain(self.limit / 3..self.limit / 3 + excess).len();
        }
    }

    fn into_text(mut self) -> String {
        self.cut();
        if self.left_out > 0 {
            let gap = format!("\n[… {} bytes left out …]\n", self.left_out);
            self.bytes.splice(self.limit / 3..self.limit / 3, gap.bytes());
        }
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}
