//! Reaching a user who is looking elsewhere: the bell and the desktop.

use std::io;
use std::process::Stdio;

use super::terminal::{Screen, inert};
use crate::config::{DashboardSettings, DesktopSetting};
use crate::process::Environment;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notification {
    pub title: String,
    pub body: String,
}

/// The terminal's own notifications where it is known to have them, since they also cross SSH.
fn choose(environment: &Environment) -> DesktopSetting {
    let has = |name| environment.get(name).is_some();
    let terminal = [environment.get("TERM"), environment.get("TERM_PROGRAM"), environment.get("LC_TERMINAL")];
    let terminal = terminal.into_iter().flatten().collect::<String>().to_lowercase();
    let is_any = |names: &[&str]| !has("TMUX") && !has("STY") && names.iter().any(|name| terminal.contains(name));
    if is_any(&["ghostty", "wezterm", "foot"]) {
        DesktopSetting::Osc777
    } else if is_any(&["iterm", "kitty"]) {
        DesktopSetting::Osc9
    } else if has("DISPLAY") || has("WAYLAND_DISPLAY") || (cfg!(target_os = "macos") && !has("SSH_CONNECTION")) {
        DesktopSetting::System
    } else {
        DesktopSetting::Off
    }
}

/// The texts are only ever arguments, never part of a script.
fn system_command(title: &str, body: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(if cfg!(target_os = "macos") { "osascript" } else { "notify-send" });
    if cfg!(target_os = "macos") {
        let script = ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"];
        command.args(script.into_iter().flat_map(|line| ["-e", line])).args([title, body]);
    } else {
        // Notification servers read the body as markup, and notify-send reads backslashes in it.
        let body = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\\', "\\\\");
        command.args(["--app-name=foredeck", "--", title, &body]);
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Notification {
    pub fn deliver(&self, settings: &DashboardSettings, screen: &mut Screen) -> io::Result<()> {
        // It starts with a word, so that it is taken neither for an option nor for a numbered OSC 9 command.
        let (title, body) = (format!("foredeck: {}", inert(&self.title, 80)), inert(&self.body, 200));
        let desktop =
            if settings.desktop == DesktopSetting::Auto { choose(&Environment::current()) } else { settings.desktop };
        match desktop {
            DesktopSetting::Osc9 => screen.send(&format!("\x1b]9;{title}: {body}\x1b\\"))?,
            DesktopSetting::Osc777 => screen.send(&format!("\x1b]777;notify;{title};{body}\x1b\\"))?,
            // Without the program there is still the bell.
            DesktopSetting::System => drop(tokio::spawn(system_command(&title, &body).status())),
            DesktopSetting::Auto | DesktopSetting::Off => {}
        }
        if settings.bell { screen.send("\x07") } else { Ok(()) }
    }
}
