//! One JSON value a line.

use std::io;

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

const LONGEST_FRAME: usize = 1 << 30;

pub struct FrameReader<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(64 << 10, reader), line: Vec::new() }
    }

    /// Nothing once the stream has ended. Safe to cancel: a partial line is kept.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        let room = (LONGEST_FRAME - self.line.len()) as u64;
        (&mut self.reader).take(room).read_until(b'\n', &mut self.line).await.ok()?;
        self.line.ends_with(b"\n").then(|| std::mem::take(&mut self.line))
    }
}

pub async fn write_frame(writer: &mut (impl AsyncWrite + Unpin), frame: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(frame)?;
    line.push(b'\n');
    writer.write_all(&line).await?;
    writer.flush().await
}
