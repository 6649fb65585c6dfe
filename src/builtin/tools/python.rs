//! `python`: an interpreter that keeps its variables.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::child::{Output, Running, exit_code, report, time_limit};
use super::gate::{Card, Gate};
use super::{Outcome, Place, failed};

#[derive(Default)]
pub struct Python {
    interpreter: Option<Running>,
    /// A cancel ended the interpreter, and the model has not been told.
    was_cut_off: bool,
}

impl Python {
    pub async fn run(&mut self, place: &Place, code: &str, seconds: Option<f64>, gate: &mut Gate) -> Outcome {
        gate.ask(Card::new("execute", "Run Python code", json!({"command": as_command(code)}))).await?;
        let is_new = std::mem::replace(&mut self.was_cut_off, true);
        // Taken, so that a cancel ends it.
        let mut running = self.interpreter.take().map_or_else(|| start(place), Ok).map_err(|cause| {
            self.was_cut_off = false;
            failed(cause)
        })?;
        let Running { child, input, output: pipe, errors, .. } = &mut running;
        let ending = async {
            let _ = input.write_all(format!("{}\n", Value::from(code)).as_bytes()).await;
            let mut lines = BufReader::new(errors).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                if let Some(status) = line.strip_prefix("status ") {
                    return (status.parse().unwrap_or(1), true);
                }
            }
            (child.wait().await.map_or(1, exit_code), false)
        };
        let (limit, mut output) = (time_limit(seconds), Output::default());
        let ending = output.read_until(pipe, tokio::time::timeout(limit, ending)).await.map_err(|_| limit);
        let lives = matches!(ending, Ok((_, true)));
        (self.interpreter, self.was_cut_off) = (lives.then_some(running), false);
        let remark = match (lives, is_new) {
            (false, _) => "(The interpreter has ended, and its variables are gone.)",
            (true, true) => "(This is a new interpreter; the earlier one was interrupted.)",
            (true, false) => "",
        };
        Ok(report(output.text(), ending.map(|(code, _)| code), remark, gate))
    }
}

fn start(place: &Place) -> Result<Running, String> {
    let program = ["python3", "python"].iter().find_map(|name| place.find_program(name));
    let mut command = place.command(&program.ok_or("Python is not installed. Use `bash` instead.")?);
    Running::start(command.args(["-X", "utf8", "-c", include_str!("interpreter.py")]))
        .map_err(|error| format!("Python could not be started: {error}"))
}

/// The shell command that would do the same, for the client to show and to judge.
fn as_command(code: &str) -> String {
    let mut end = "PYTHON".to_owned();
    while code.contains(&end) {
        end.push('_');
    }
    format!("python3 <<'{end}'\n{}\n{end}", code.trim_end())
}
