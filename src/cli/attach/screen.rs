//! The user's terminal while the agent's own interface has it.

use std::io::Write;

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};

use crate::problem::{Problem, Result};
use crate::process::TerminalSize;

/// Turns off what an interface that was killed has left on: colours, the mouse, marked pastes, focus reports and
/// special keys. It shows the cursor too.
const PLAIN_MODES: &str =
    "\x1b[?2026l\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?1004l\x1b[=0u\x1b[>4m\x1b[?25h";
const ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049";

pub struct Screen {
    /// Leaving that screen when it is not in use would move the cursor.
    is_alternate: bool,
    /// What the interface has written while a card is open.
    held: Option<Vec<u8>>,
}

pub fn size() -> TerminalSize {
    let (columns, rows) = crossterm::terminal::size().ok().filter(|&size| size != (0, 0)).unwrap_or((80, 24));
    TerminalSize { columns, rows }
}

/// Whether `keys` is this key with Ctrl, in any of the three ways in which an interface may have asked for it.
pub fn is_control(keys: &[u8], key: u8) -> bool {
    let spellings = [format!("\x1b[{key};5u"), format!("\x1b[{key};5:1u"), format!("\x1b[27;5;{key}~")];
    keys == [key & 0x1f] || spellings.iter().any(|spelling| keys.starts_with(spelling.as_bytes()))
}

pub fn ends_frame(output: &[u8]) -> bool {
    output.ends_with(b"\x1b[?2026l")
}

/// If the terminal has gone, its input ends too.
fn write(bytes: &[u8]) {
    let mut output = std::io::stdout().lock();
    let _ = output.write_all(bytes).and_then(|()| output.flush());
}

impl Screen {
    pub fn take() -> Result<Self> {
        let unusable =
            |error| Problem::new(format!("the terminal cannot be used: {error}"), "Attach from another one.");
        enable_raw_mode().map(|()| Self { is_alternate: false, held: None }).map_err(unusable)
    }

    pub fn pass(&mut self, bytes: &[u8]) {
        if let Some(held) = &mut self.held {
            return held.extend(bytes);
        }
        let switch = bytes.windows(ALTERNATE_SCREEN.len() + 1).rfind(|window| window.starts_with(ALTERNATE_SCREEN));
        self.is_alternate = switch.map_or(self.is_alternate, |switch| switch.ends_with(b"h"));
        write(bytes);
    }

    /// Stops the interface's output, and has keys sent as plain bytes.
    pub fn hold(&mut self) {
        self.held = Some(Vec::new());
        write(b"\x1b[>0u");
    }

    pub fn release(&mut self) {
        if let Some(held) = self.held.take() {
            write(b"\x1b[<u");
            self.pass(&held);
        }
    }

    pub fn ring(&self) {
        write(b"\x07");
    }

    /// Draws over the top of the screen, and leaves the cursor where it was.
    pub fn cover(&self, rows: &[String]) {
        let rows: String = (1..).zip(rows).map(|(number, row)| format!("\x1b[{number};1H\x1b[2K{row}")).collect();
        write(format!("\x1b7\x1b[0;7m{rows}\x1b8").as_bytes());
    }

    pub fn restore_modes(&mut self) {
        self.release();
        let leave = if std::mem::take(&mut self.is_alternate) { "\x1b[?1049l" } else { "" };
        write(format!("{leave}{PLAIN_MODES}\r\n\x1b[J").as_bytes());
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.restore_modes();
        let _ = disable_raw_mode();
    }
}
