//! `python`: an interpreter that keeps its variables.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::Place;
use super::child::{Output, Running, exit_code, report, time_limit};
use super::gate::{Card, Gate};
use super::result::{ToolResult, failed};

#[derive(Default)]
pub struct Python {
    interpreter: Option<Running>,
    has_started: bool,
}

impl Python {
    pub async fn run(&mut self, place: &Place, code: &str, seconds: Option<f64>, gate: &mut Gate) -> ToolResult {
        gate.ask(Card::new("execute", "Run Python code", json!({"command": as_command(code)}))).await?;
        let is_replaced = self.has_started && self.interpreter.is_none();
        // Taken, so that a cancel ends it.
        let mut running = self.interpreter.take().map_or_else(|| start(place), Ok).map_err(failed)?;
        self.has_started = true;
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
        self.interpreter = lives.then_some(running);
        let remark = match (lives, is_replaced) {
            (false, _) => "(The interpreter has ended, and its variables are gone.)",
            (true, true) => "(This is a new interpreter, without the earlier variables.)",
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
