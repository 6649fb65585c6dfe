//! One JSON value a line.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::problem::{Problem, Result};

const LONGEST_FRAME: usize = 1 << 30;
/// Until a peer has shown that it speaks the protocol, it may be a program that never ends a line.
pub const LONGEST_FIRST_FRAME: usize = 16 << 20;
/// More of an unfinished line goes to a temporary file. A supervisor that ran out of memory would stop every run.
const IN_MEMORY: usize = 32 << 20;
/// The line, the values that are parsed from it, and what is decoded from those.
const COPIES_OF_A_FRAME: usize = 3;

pub struct FrameReader<R> {
    reader: BufReader<R>,
    /// The start of a long line, and its length.
    spool: Option<(File, usize)>,
    line: Vec<u8>,
    limit: usize,
    refusal: Option<Problem>,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    /// The first frame is a greeting or its reply, so it must be short.
    pub fn new(reader: R) -> Self {
        let reader = BufReader::with_capacity(64 << 10, reader);
        Self { reader, spool: None, line: Vec::new(), limit: LONGEST_FIRST_FRAME, refusal: None }
    }

    /// Nothing once the stream has ended, or a line has been refused. Safe to cancel: a partial line is kept.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        while self.refusal.is_none() {
            match self.read_more().await? {
                Ok(None) => {}
                Ok(line) => return line,
                Err(problem) => (self.refusal, self.spool, self.line) = (Some(problem), None, Vec::new()),
            }
        }
        None
    }

    /// Why there is no next frame, if that is a line's length.
    pub fn refusal(&self) -> Option<Problem> {
        self.refusal.clone()
    }

    /// Nothing at the end of the stream. Otherwise the line, if it is whole now.
    async fn read_more(&mut self) -> Option<Result<Option<Vec<u8>>>> {
        let allowed = self.limit - self.spool.as_ref().map_or(0, |(_, length)| *length);
        let room = allowed.min(IN_MEMORY) - self.line.len();
        let read = (&mut self.reader).take(room as u64).read_until(b'\n', &mut self.line).await.ok()?;
        Some(if self.line.ends_with(b"\n") {
            self.limit = LONGEST_FRAME;
            self.take_line().map(Some)
        } else if read < room {
            return None;
        } else if self.line.len() == allowed {
            Err(refused(&format!("is longer than the limit of {} MiB", self.limit >> 20)))
        } else {
            self.move_to_spool().map(|()| None)
        })
    }

    fn move_to_spool(&mut self) -> Result<()> {
        let length = self.spool.as_ref().map_or(0, |(_, length)| *length) + self.line.len();
        // What could never be read back is not worth writing.
        std::hint::black_box(room_for(length)?);
        let mut file = self.spool.take().map_or_else(tempfile::tempfile, |(file, _)| Ok(file)).map_err(not_spooled)?;
        file.write_all(&self.line).map_err(not_spooled)?;
        self.spool = Some((file, length));
        self.line.clear();
        Ok(())
    }

    fn take_line(&mut self) -> Result<Vec<u8>> {
        let end = std::mem::take(&mut self.line);
        let Some((mut file, start)) = self.spool.take() else { return Ok(end) };
        let mut line = room_for(start + end.len())?;
        file.rewind().and_then(|()| file.read_to_end(&mut line)).map_err(not_spooled)?;
        line.extend(end);
        Ok(line)
    }
}

/// Only this allocation can fail without ending the process, so it asks for the later ones too.
fn room_for(length: usize) -> Result<Vec<u8>> {
    let (mut line, limit) = (Vec::new(), LONGEST_FRAME >> 20);
    line.try_reserve_exact(length * COPIES_OF_A_FRAME).map_err(|_| {
        refused(&format!(
            "is too long: the limit is {limit} MiB, and there is not enough memory for {} MiB",
            length >> 20
        ))
    })?;
    line.shrink_to(length);
    Ok(line)
}

fn refused(why: &str) -> Problem {
    Problem::new(format!("a line of the protocol {why}"), "Send or ask for less at a time, one JSON value a line.")
}

fn not_spooled(error: io::Error) -> Problem {
    refused(&format!("is too long to be kept in {}: {error}", std::env::temp_dir().display()))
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
            let mut reader = FrameReader::new(AsyncReadExt::chain(first, second));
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

    #[tokio::test]
    async fn a_line_that_goes_through_a_file_arrives_whole() {
        for length in [IN_MEMORY - 1, IN_MEMORY, 2 * IN_MEMORY + 5] {
            let long = [&b"abcdefg".repeat(length / 7 + 1)[..length], b"\n"].concat();
            let stream = [b"{}\n", &long[..], b"next\n"].concat();
            let mut reader = FrameReader::new(&stream[..]);
            reader.next().await.unwrap();
            assert!(reader.next().await.unwrap() == long, "{length}");
            assert_eq!(reader.next().await.unwrap(), b"next\n");
        }
    }
}
