//! `relay`: this machine's supervisor on stdio, for a client that arrives through ssh or the like.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::config::Folders;
use crate::problem::{FileContext, Problem, Result};
use crate::process::Environment;
use crate::protocol::{LONGEST_FIRST_FRAME, connect_or_start};

pub async fn relay(folders: &Folders) -> Result<()> {
    // Held, so that the supervisor cannot leave before the second connection is made.
    let _started = connect_or_start(folders).await?;
    let socket = folders.socket()?;
    let (mut replies, mut commands) = UnixStream::connect(&socket).await.at("connect to", &socket)?.into_split();
    let inward = async {
        let (mut input, mut first) = (BufReader::new(tokio::io::stdin()), Vec::new());
        (&mut input).take(LONGEST_FIRST_FRAME as u64).read_until(b'\n', &mut first).await?;
        // Runs here get this machine's environment and keys, whatever the greeting brings.
        // One that the limit has cut is passed on as it is, to be refused.
        if first.len() < LONGEST_FIRST_FRAME
            && let Ok(mut greeting) = serde_json::from_slice::<Value>(&first)
            && let Some(hello) = greeting.pointer_mut("/command/hello").and_then(Value::as_object_mut)
        {
            hello.insert("environment".to_owned(), json!(Environment::current()));
            first = format!("{greeting}\n").into_bytes();
        }
        commands.write_all(&first).await?;
        tokio::io::copy_buf(&mut input, &mut commands).await?;
        // The supervisor still answers what it has been asked, and then hangs up.
        commands.shutdown().await?;
        std::future::pending().await
    };
    let mut output = tokio::io::stdout();
    let outcome: std::io::Result<u64> = tokio::select! {
        outcome = inward => outcome,
        outcome = tokio::io::copy(&mut replies, &mut output) => outcome,
    };
    outcome
        .map(drop)
        .map_err(|error| Problem::new(format!("the relay was cut off: {error}"), "Connect again; no run has stopped."))
}
