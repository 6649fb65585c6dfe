//! The list of commands in `--help`, in groups with the everyday ones first. Clap has no headings for commands.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &str); 7] = [
    ("Everyday", "demo run list show log inbox approve deny answer say review diff rollback accept"),
    ("Steering a run", "attach pause resume wait brief set model goal fork preview"),
    ("Finishing runs", "land sync reject compare archive discard gc"),
    ("Other ways to start", "adopt batch watch"),
    ("Looking back", "history search import export workflow"),
    ("Setting up", "doctor init trust rules explain skills completions man licences"),
    ("The supervisor", "shutdown supervisor relay agent"),
];

pub fn with_groups(grammar: Command) -> Command {
    let (heading, literal, mut list) =
        (grammar.get_styles().get_header(), grammar.get_styles().get_literal(), String::new());
    for (title, names) in GROUPS {
        let _ = writeln!(list, "{heading}{title}:{heading:#}");
        for command in names.split(' ').filter_map(|name| grammar.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(list, "  {literal}{:<12}{literal:#} {about}", command.get_name());
        }
        list.push('\n');
    }
    let options = format!("{heading}Options:{heading:#}\n{{positionals}}\n{{options}}");
    let closing = "`foredeck COMMAND --help` explains one command.";
    grammar.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{options}\n\n{closing}\n"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let grammar = crate::cli::arguments::Arguments::command();
        let mut known: Vec<_> =
            grammar.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name).collect();
        let mut listed: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        known.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, known);
    }
}
