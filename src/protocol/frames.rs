//! One JSON value a line.

use std::io;

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::problem::Problem;

const LONGEST_REPLY: usize = 1 << 30;
/// Room for the largest file that goes to a host, in Base64. A supervisor that ran out of memory would stop every run.
const LONGEST_COMMAND: usize = 384 << 20;
/// Until a peer has shown that it speaks the protocol, it may be a program that never ends a line.
pub const LONGEST_FIRST_FRAME: usize = 16 << 20;

pub struct FrameReader<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
    later_limit: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    /// The first frame is a greeting or its reply, so it must be short.
    pub fn new(reader: R) -> Self {
        let reader = BufReader::with_capacity(64 << 10, reader);
        Self { reader, line: Vec::new(), limit: LONGEST_FIRST_FRAME, later_limit: LONGEST_REPLY }
    }

    pub fn of_commands(reader: R) -> Self {
        Self { later_limit: LONGEST_COMMAND, ..Self::new(reader) }
    }

    /// Nothing once the stream has ended, or a line has passed the limit. Safe to cancel: a partial line is kept.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        while !self.line.ends_with(b"\n") {
            // Left to itself, the line would double in size just before it reaches the limit.
            if self.line.len() == self.line.capacity() {
                let more = self.line.len().max(256).min(self.limit - self.line.len());
                self.line.try_reserve_exact(more).unwrap_or_else(|_| self.limit = self.line.len());
            }
            let room = self.line.capacity().min(self.limit) - self.line.len();
            (&mut self.reader)
                .take(room as u64)
                .read_until(b'\n', &mut self.line)
                .await
                .ok()
                .filter(|&read| read > 0)?;
        }
        self.limit = self.later_limit;
        Some(std::mem::take(&mut self.line))
    }

    /// Why there is no next frame, if that is a line's length.
    pub fn refusal(&self) -> Option<Problem> {
        (self.line.len() == self.limit).then(|| {
            Problem::new(
                format!("a line of the protocol is longer than the limit of {} MiB", self.limit >> 20),
                "Send or ask for less at a time, one JSON value a line.",
            )
        })
    }
}

pub async fn write_frame(writer: &mut (impl AsyncWrite + Unpin), frame: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(frame)?;
    line.push(b'\n');
    writer.write_all(&line).await?;
    writer.flush().await
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::protocol::{Envelope, Frame};
    use crate::run::{Feed, Run};

    const SAMPLES: &[&str] = &[
        r#"{"id":1,"command":{"hello":{"version":1,"environment":{"PATH":"/bin"}}}}
{"id":2,"command":{"start":{"project":"/p","task":"Fix it","goal":{"count":3,"verify":"true"},"budget":{"steps":5}}}}
{"id":3,"command":{"steer":{"run":1,"order":{"roll_back":{"to":2,"dry_run":false,"note":"Again"}}}}}
{"id":4,"command":{"decide":{"request":"r7","decision":{"decision":"deny","reason":"No"}}}}"#,
        r#"{"id":5,"command":{"once":{"key":"00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff","command":"ping"}}}"#,
        r#"{"reply":{"id":1,"result":{"Err":{"cause":"Why","remedy":"How"}}}}
{"reply":{"id":2,"result":{"Ok":{"run":{"id":1,"phase":"ready","last_step":4,"worked":9,"updated":7}}}}}
{"records":[{"sequence":1,"run":1,"at":5,"event":{"entered":{"state":"working"}}},{"sequence":2,"run":1,"at":9,"event":{"text":{"step":1,"text":"Hi"}}}]}"#,
    ];

    /// Once read and written, a value must stay the same.
    fn decode<T: Serialize + DeserializeOwned>(line: &[u8]) -> Option<T> {
        let value: T = serde_json::from_slice(line).ok()?;
        let written = serde_json::to_value(&value).unwrap();
        assert_eq!(serde_json::to_value(T::deserialize(&written).unwrap()).unwrap(), written);
        Some(value)
    }

    #[test]
    fn mutated_frames_are_split_at_line_ends_and_read_or_refused() {
        for line in SAMPLES.iter().flat_map(|sample| sample.lines()).map(str::as_bytes) {
            assert!(decode::<Envelope>(line).is_some() || decode::<Frame>(line).is_some(), "{}", line.escape_ascii());
        }
        crate::fuzz::survives(SAMPLES, |input| {
            let (first, second) = input.split_at(input.len() / 2);
            let mut reader = FrameReader::new(first.chain(second));
            let lines: Vec<_> = std::iter::from_fn(|| reader.next().now_or_never().unwrap()).collect();
            let whole = input.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
            assert_eq!(lines, whole.collect::<Vec<_>>());
            for line in lines {
                decode::<Envelope>(&line);
                if let Some(Frame::Records(records)) = decode(&line) {
                    let mut run = Run::default();
                    records.iter().for_each(|record| run.apply(record.at, &record.event));
                    Feed::of_records(&records);
                }
            }
        });
    }

    #[tokio::test]
    async fn only_the_first_line_must_be_short() {
        let mut endless = FrameReader::new(tokio::io::repeat(b'x'));
        assert!(endless.next().await.is_none() && endless.refusal().unwrap().cause.contains("limit of 16 MiB"));
        let long = [&b"{}\n"[..], &vec![b'x'; LONGEST_FIRST_FRAME], b"\ncut off"].concat();
        let mut reader = FrameReader::new(&long[..]);
        assert!(reader.next().await.is_some() && reader.next().await.is_some());
        assert!(reader.next().await.is_none() && reader.refusal().is_none());
    }
}
