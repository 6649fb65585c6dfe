//! The dashboard in a pseudo-terminal.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{BINARY, PATIENCE, World};

pub const ENTER: &str = "\r";
pub const TAB: &str = "\t";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const RIGHT: &str = "\x1b[C";

pub struct Terminal {
    parser: Arc<Mutex<vt100::Parser>>,
    received: Arc<Mutex<Vec<u8>>>,
    writer: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    /// The terminal's settings before the dashboard had it.
    modes: String,
}

/// Where a synchronised frame begins that has not ended. Half of one could show a new card over the last one's hints.
fn unfinished_frame(bytes: &[u8]) -> Option<usize> {
    let last = |mark: &[u8]| bytes.windows(mark.len()).rposition(|window| window == mark);
    last(b"\x1b[?2026h").filter(|&begin| Some(begin) > last(b"\x1b[?2026l"))
}

impl Terminal {
    pub fn open(world: &World, arguments: &[&str]) -> Self {
        Self::launch(world, &[&[BINARY], arguments].concat(), &[])
    }

    /// Runs a command of Foredeck's that opens no dashboard.
    pub fn run(world: &World, arguments: &[&str]) -> Self {
        let mut command = CommandBuilder::new(BINARY);
        command.args(arguments);
        Self::start(world, command, &[])
    }

    /// Runs any program that opens the dashboard, with further variables.
    pub fn launch(world: &World, program: &[&str], variables: &[(&str, &str)]) -> Self {
        let mut command = CommandBuilder::new(program[0]);
        command.args(&program[1..]);
        let terminal = Self::start(world, command, variables);
        terminal.sees("foredeck · shop");
        terminal
    }

    pub fn start(world: &World, mut command: CommandBuilder, variables: &[(&str, &str)]) -> Self {
        let (rows, cols) = (36, 120);
        let pair = native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        command.cwd(&world.project);
        command.env_clear();
        world.environment().into_iter().for_each(|(name, value)| command.env(name, value));
        command.env("TERM", "xterm-256color");
        command.env("EDITOR", world.root.join("editor"));
        command.env("COLORTERM", "truecolor");
        variables.iter().for_each(|(name, value)| command.env(name, value));
        let modes = format!("{:?}", pair.master.get_termios());
        let child = pair.slave.spawn_command(command).unwrap();
        let parser =
            Arc::new(Mutex::new(vt100::Parser::new(NonZeroU16::new(rows).unwrap(), NonZeroU16::new(cols).unwrap(), 0)));
        let received = Arc::<Mutex<Vec<u8>>>::default();
        let (mut reader, screen, bytes) = (pair.master.try_clone_reader().unwrap(), parser.clone(), received.clone());
        std::thread::spawn(move || {
            let (mut buffer, mut held) = ([0; 16384], Vec::new());
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                bytes.lock().unwrap().extend(&buffer[..length]);
                held.extend(&buffer[..length]);
                let shown = unfinished_frame(&held).unwrap_or(held.len());
                screen.lock().unwrap().process(held.drain(..shown).as_slice());
            }
            screen.lock().unwrap().process(&held);
        });
        Self { parser, received, writer: pair.master.take_writer().unwrap(), child, master: pair.master, modes }
    }

    pub fn screen(&self) -> String {
        self.parser.lock().unwrap().screen().contents()
    }

    pub fn received(&self) -> String {
        String::from_utf8_lossy(&self.received.lock().unwrap()).into_owned()
    }

    #[track_caller]
    fn wait(&self, what: &str, holds: impl Fn(&vt100::Screen) -> bool) {
        let began = Instant::now();
        while !holds(self.parser.lock().unwrap().screen()) {
            assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}:\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[track_caller]
    pub fn sees(&self, text: &str) {
        self.wait(text, |screen| screen.contents().contains(text));
    }

    #[track_caller]
    pub fn loses(&self, text: &str) {
        self.wait(&format!("{text} to go"), |screen| !screen.contents().contains(text));
    }

    /// The colour of the first character of this text.
    pub fn colour_of(&self, text: &str) -> Option<vt100::Color> {
        let parser = self.parser.lock().unwrap();
        let mut rows = parser.screen().rows(0, 120).enumerate();
        let (row, column) = rows.find_map(|(row, line)| Some((row, line[..line.find(text)?].chars().count())))?;
        Some(parser.screen().cell(row as u16, column as u16)?.fgcolor())
    }

    pub fn send(&mut self, text: &str) {
        self.writer.write_all(text.as_bytes()).unwrap();
    }

    /// Sends keys, and waits until the screen shows their effect.
    #[track_caller]
    pub fn press(&mut self, keys: &str, effect: &str) {
        self.send(keys);
        self.sees(effect);
    }

    #[track_caller]
    pub fn escape(&mut self, closing: &str) {
        self.send("\x1b");
        self.loses(closing);
    }

    /// Decision keys are off for a moment, and their hints are dimmed until they work.
    #[track_caller]
    pub fn decide(&mut self, hint: &str, keys: &str) {
        self.wait(&format!("`{hint}` to be armed"), |screen| {
            // After a resize, the last rows may be empty.
            let footer = screen.rows(0, 120).zip(0..).filter(|(text, _)| !text.trim().is_empty()).last();
            footer.is_some_and(|(text, row)| text.contains(hint) && screen.cell(row, 1).is_some_and(vt100::Cell::bold))
        });
        self.send(keys);
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Waits for the exit, and checks that the terminal was given back.
    #[track_caller]
    pub fn ends(mut self) {
        assert!(
            super::eventually("the dashboard to exit", || self.child.try_wait().unwrap()).success(),
            "{}",
            self.screen()
        );
        self.is_given_back();
    }

    #[track_caller]
    pub fn fails_with(mut self, text: &str) {
        self.sees(text);
        assert_eq!(super::eventually("the program to exit", || self.child.try_wait().unwrap()).exit_code(), 1);
    }

    #[track_caller]
    pub fn is_given_back(&self) {
        self.wait("the screen to be restored", |screen| {
            let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            !screen.alternate_screen() && !screen.bracketed_paste() && !screen.hide_cursor() && !has_mouse
        });
        super::eventually("raw mode to end", || {
            (format!("{:?}", self.master.get_termios()) == self.modes).then_some(())
        });
    }

    #[track_caller]
    pub fn has_cursor_at(&self, row: u16, column: u16) {
        self.wait("the cursor", |screen| !screen.hide_cursor() && screen.cursor_position() == (row, column));
    }

    /// Waits for bytes that do not show on the screen.
    #[track_caller]
    pub fn receives(&self, bytes: &str) {
        super::eventually(&format!("{bytes:?}"), || self.received().contains(bytes).then_some(()));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
        }
    }
}
