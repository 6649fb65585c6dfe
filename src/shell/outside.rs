//! The commands that are known to act outside a sandbox.

use super::{Meaning, Risk};
use crate::text::is_among;

/// The program by which an agent in a sandbox asks to run any other command outside it.
pub const OUTSIDE_PROGRAM: &str = "foredeck-outside";

/// Clients of other machines, of the user's accounts, and of this machine's services.
const CLIENTS: &str = "gh glab hub ssh scp sftp ssh-add ssh-copy-id docker docker-compose podman nerdctl kubectl helm \
                       kind minikube aws gcloud gsutil az doctl fly flyctl heroku railway vercel netlify systemctl \
                       service launchctl journalctl crontab open xdg-open pbcopy pbpaste osascript";
/// Whatever these install goes among the user's own tools, or the system's.
const INSTALLERS: &str = "apt apt-get brew apk dnf yum pipx rustup";

pub fn acts_outside(words: &[String], meaning: &Meaning) -> bool {
    let word = |index: usize| words.get(index).map_or("", String::as_str);
    let has = |risk: &Risk| meaning.risks.contains(risk);
    let has_flag = |flags: &str| words.iter().any(|word| is_among(word, flags));
    let operands = || words.iter().skip(2).filter(|word| !word.starts_with('-'));
    let program = word(0).rsplit('/').next().unwrap_or_default();
    match (program, word(1)) {
        _ if has(&Risk::OtherUser) || has(&Risk::Outside) => true,
        _ if words.len() <= 3 && has_flag("--help --version") => false,
        _ if is_among(program, CLIENTS) => true,
        ("git", "config") => has_flag("--global --system") && !meaning.is_look(),
        // Only the user's approval may decide where a later push goes.
        ("git", "remote") if has(&Risk::Repository) => true,
        ("git", "clone" | "fetch" | "pull" | "ls-remote") => {
            !operands().next().is_some_and(|source| source.starts_with(['/', '.', '~']) || source.starts_with("file:"))
        }
        ("git", _) => has(&Risk::Network) || has(&Risk::Publish),
        // These need only the network, and the sandbox asks about each host.
        ("curl" | "wget", _) => false,
        ("rsync", _) => words.iter().any(|word| word.split('/').next().is_some_and(|start| start.contains(':'))),
        ("terraform" | "tofu", subcommand) => !is_among(subcommand, "fmt validate version"),
        ("cargo", "install") => has(&Risk::Install) && !words.iter().any(|word| word.starts_with("--root")),
        _ => has(&Risk::Publish) || (has(&Risk::Install) && (is_among(program, INSTALLERS) || has_flag("-g --global"))),
    }
}
