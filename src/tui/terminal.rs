//! Taking over the terminal, and always giving it back.

use std::io::{self, BufWriter, IsTerminal, Stdout};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use crate::problem::{Problem, Result};

pub struct Screen(pub Terminal<CrosstermBackend<BufWriter<Stdout>>>);

pub fn unusable(error: io::Error) -> Problem {
    Problem::new(format!("the terminal cannot be used: {error}"), "Runs go on; open the dashboard again in a terminal.")
}

fn give_back() {
    // If the terminal has gone, there is nothing to restore.
    let _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}

pub fn restore_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        give_back();
        report(panic);
        std::process::exit(101);
    }));
}

impl Screen {
    pub fn take() -> Result<Self> {
        if !io::stdout().is_terminal() || !io::stdin().is_terminal() {
            return Err(Problem::new(
                "the dashboard needs a terminal",
                "In a script, use `foredeck list` or see `foredeck --help`.",
            ));
        }
        let screen = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout())))
            .map(Self)
            .map_err(unusable)?;
        enable_raw_mode()
            .and_then(|()| execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste))
            .map_err(unusable)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
        // Otherwise ratatui tries again as it is dropped, and panics if it cannot report a failure.
        let _ = self.0.show_cursor();
    }
}
