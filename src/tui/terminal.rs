//! Taking over the terminal, writing to it, and always giving it back.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::problem::{Problem, Result};
use crate::text::{one_line, printable};

/// Saves the title; then the alternate screen, marked pastes, focus reports, and keys that tell shift-enter from enter.
const TAKE: &str = "\x1b[22;0t\x1b[?1049h\x1b[?2004h\x1b[?1004h\x1b[>1u";
const GIVE_BACK: &str = "\x1b[?2026l\x1b[0m\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[?1049l\x1b[?25h\x1b[23;0t";
/// Clicks and drags, but not every movement as crossterm's own command would ask for.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    backend: CrosstermBackend<BufWriter<Stdout>>,
    shown: Buffer,
    cursor: Option<Position>,
    title: Option<String>,
    has_mouse: bool,
}

pub fn unusable(error: io::Error) -> Problem {
    Problem::new(format!("the terminal cannot be used: {error}"), "Runs go on; open the dashboard again in a terminal.")
}

fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        // If the terminal has gone, there is nothing to restore.
        let _ = write!(io::stdout(), "{MOUSE_OFF}{GIVE_BACK}").and_then(|()| io::stdout().flush());
        let _ = disable_raw_mode();
    }
}

pub fn restore_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        give_back();
        report(panic);
        std::process::exit(101);
    }));
}

pub fn size() -> Rect {
    let (columns, rows) = crossterm::terminal::size().ok().filter(|&size| size != (0, 0)).unwrap_or((80, 24));
    Rect::new(0, 0, columns, rows)
}

/// Text that can stand inside an escape sequence without ending it.
pub fn inert(text: &str, limit: usize) -> String {
    one_line(&printable(text), limit).replace(';', ",")
}

impl Screen {
    pub fn take() -> Result<Self> {
        if !io::stdout().is_terminal() || !io::stdin().is_terminal() {
            return Err(Problem::new(
                "the dashboard needs a terminal",
                "In a script, use `foredeck list` or see `foredeck --help`.",
            ));
        }
        // The theme has taken NO_COLOR into account, and a setting may overrule it.
        crossterm::style::force_color_output(true);
        enable_raw_mode().map_err(unusable)?;
        IS_TAKEN.store(true, Ordering::SeqCst);
        let backend = CrosstermBackend::new(BufWriter::with_capacity(256 << 10, io::stdout()));
        let mut screen = Self { backend, shown: Buffer::default(), cursor: None, title: None, has_mouse: false };
        screen.send(TAKE).map_err(unusable)?;
        Ok(screen)
    }

    pub fn send(&mut self, sequence: &str) -> io::Result<()> {
        self.backend.write_all(sequence.as_bytes())?;
        Write::flush(&mut self.backend)
    }

    /// The next picture is drawn whole.
    pub fn forget(&mut self) {
        self.shown = Buffer::default();
    }

    /// Writes what differs from the last picture; nothing at all if they are the same.
    pub fn show(&mut self, picture: Buffer, cursor: Option<Position>) -> io::Result<()> {
        let is_fresh = self.shown.area != picture.area;
        if is_fresh {
            self.shown = Buffer::empty(picture.area);
        }
        let changes = self.shown.diff(&picture);
        if is_fresh || !changes.is_empty() || cursor != self.cursor {
            // Synchronised, so that no half-drawn frame is seen.
            write!(self.backend, "\x1b[?2026h\x1b[?25l{}", if is_fresh { "\x1b[2J" } else { "" })?;
            self.backend.draw(changes.into_iter())?;
            if let Some(Position { x, y }) = cursor {
                write!(self.backend, "\x1b[{};{}H\x1b[?25h", y + 1, x + 1)?;
            }
            self.send("\x1b[?2026l")?;
        }
        (self.shown, self.cursor) = (picture, cursor);
        Ok(())
    }

    pub fn set_title(&mut self, title: Option<String>) -> io::Result<()> {
        match &title {
            _ if title == self.title => {}
            Some(title) => self.send(&format!("\x1b]0;{}\x1b\\", inert(title, 100)))?,
            None => self.send("\x1b[23;0t\x1b[22;0t")?,
        }
        self.title = title;
        Ok(())
    }

    pub fn set_mouse(&mut self, is_wanted: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.has_mouse, is_wanted) == is_wanted {
            return Ok(());
        }
        self.send(if is_wanted { MOUSE_ON } else { MOUSE_OFF })
    }

    /// OSC 52, which also works over SSH.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        self.send(&format!("\x1b]52;c;{}\x1b\\", base64::engine::general_purpose::STANDARD.encode(text)))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    /// Runs itself again in a pseudo-terminal, where it takes the screen and panics.
    #[test]
    fn a_panic_gives_the_terminal_back_and_can_be_read() {
        if std::env::var_os("FOREDECK_PANIC_HERE").is_some() {
            restore_on_panic();
            let mut screen = Screen::take().unwrap();
            screen.set_mouse(true).unwrap();
            screen.show(Buffer::empty(size()), None).unwrap();
            panic!("on purpose");
        }
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let before = pair.master.get_termios().unwrap();
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["a_panic_gives_the_terminal_back", "--nocapture"]);
        command.env("FOREDECK_PANIC_HERE", "1");
        command.env("RUST_BACKTRACE", "0");
        let mut child = pair.slave.spawn_command(command).unwrap();
        drop(pair.slave);
        let mut output = Vec::new();
        let _ = pair.master.try_clone_reader().unwrap().read_to_end(&mut output);
        assert_eq!(child.wait().unwrap().exit_code(), 101);
        assert_eq!(pair.master.get_termios().unwrap(), before);
        assert!(String::from_utf8_lossy(&output).contains(MOUSE_ON));
        let mut parser = vt100::Parser::default();
        parser.process(&output);
        let screen = parser.screen();
        assert!(screen.contents().contains("\non purpose"), "{}", screen.contents());
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    }
}
