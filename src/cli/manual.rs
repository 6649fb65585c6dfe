//! Shell completions and the manual page, both made from the command line's grammar.

use std::io;

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::arguments::Arguments;
use super::output;
use crate::problem::{Problem, Result};

const CLOSING_SECTIONS: &str = r#".SH ENVIRONMENT
.TP
.B FOREDECK_HOME
Holds the settings and all state, with a supervisor of its own.
.TP
.BR VISUAL ", " EDITOR
The editor for files and long messages.
.TP
.B NO_COLOR
Turns the dashboard's colours off.
.SH FILES
.TP
.I ~/.config/foredeck/config.toml
Your settings, with \fIthemes/\fR and \fIkeymaps/\fR beside them.
On macOS the folder is \fI~/Library/Application Support/foredeck\fR.
.TP
.I .foredeck.toml
A project's settings.
.SH "EXIT STATUS"
0 for success, 1 for failure and 2 for wrong usage.
\fBwait\fR also gives 3 for a run that needs you and 124 when it times out.
"#;

/// The generators would offer the hidden commands too, which are for Foredeck's own use.
fn grammar() -> Command {
    let whole = Arguments::command();
    Command::new("foredeck")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .args(whole.get_arguments().cloned())
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

pub fn completions(shell: Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "foredeck", &mut script);
    output::raw(&script);
}

pub fn man() -> Result<()> {
    output::raw(page().map_err(Problem::internal)?.as_bytes());
    Ok(())
}

/// One page for all commands, so that there is one file to install.
fn page() -> io::Result<String> {
    let mut grammar = grammar();
    let commands: Vec<_> = grammar.get_subcommands().cloned().collect();
    grammar.build();
    let (top, mut page) = (Man::new(grammar), Vec::new());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_options_section(&mut page)?;
    let mut page = String::from_utf8_lossy(&page).into_owned() + ".SH COMMANDS\n";
    for command in commands {
        let name = format!("foredeck {}", command.get_name());
        let has_options = command.get_arguments().next().is_some();
        let (man, mut part) = (Man::new(command.bin_name(&name).disable_help_flag(true)), Vec::new());
        man.render_description_section(&mut part)?;
        if has_options {
            man.render_synopsis_section(&mut part)?;
            man.render_options_section(&mut part)?;
        }
        page += &format!(".SS \"{name}\"\n");
        for line in String::from_utf8_lossy(&part).lines() {
            page += if line.starts_with(".SH") { ".PP" } else { line };
            page += "\n";
        }
    }
    Ok(page + CLOSING_SECTIONS)
}
