//! Why each risk of a program asks, and whether a rule can settle it.

use super::concern::{Concern, Remedy};
use crate::shell::{END, OUTSIDE_PROGRAM, Part, Risk};
use crate::text::one_line;

/// Variables that are known not to choose what runs, or where it reads and writes.
const HARMLESS: &str = "CI DEBUG VERBOSE LANG LANGUAGE TZ TERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR \
                        CARGO_TERM_COLOR CARGO_INCREMENTAL CARGO_BUILD_JOBS RUST_LOG RUST_BACKTRACE RUST_TEST_THREADS \
                        NODE_ENV RAILS_ENV MIX_ENV APP_ENV PORT LOG_LEVEL PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE \
                        PYTHONHASHSEED PYTHONIOENCODING MPLBACKEND CGO_ENABLED GOOS GOARCH GOMAXPROCS OMP_NUM_THREADS \
                        DEBIAN_FRONTEND GIT_TERMINAL_PROMPT FILE FILES DIR SRC DEST OUT NAME TARGET PATTERN START END";

fn is_harmless(variable: &str) -> bool {
    // By convention programs read upper-case names; these are the exceptions, and zsh's other names for PATH.
    let is_own = !variable.contains(|letter: char| letter.is_ascii_uppercase())
        && !variable.ends_with("_proxy")
        && !variable.starts_with("npm_")
        && !matches!(variable, "path" | "cdpath" | "fpath");
    is_own
        || variable.len() == 1
        || variable.starts_with("LC_")
        || HARMLESS.split_whitespace().any(|name| name == variable)
}

fn program(part: &Part) -> &str {
    part.spellings.last().and_then(|words| words.first()).map_or("it", String::as_str)
}

/// The words that take the blame.
fn name(part: &Part) -> &str {
    part.meaning.rule.as_deref().filter(|rule| !rule.ends_with(END)).unwrap_or(program(part))
}

pub fn concern(risk: &Risk, part: &Part) -> Option<Concern> {
    concern_of(risk, name(part))
}

pub fn leaving(part: &Part) -> Concern {
    Concern::lasting(format!("`{}` runs outside the sandbox, with your keys", one_line(name(part), 40)), Remedy::Rule)
}

/// Whether the workspace's files may decide what it does, as they do for `npm publish` and `docker compose up`.
pub fn runs_workspace_files(part: &Part) -> bool {
    let is_plain = |risk: &Risk| match risk {
        Risk::Network | Risk::Inspect | Risk::Flag(_) | Risk::Variable(_) | Risk::Argument(_) => true,
        Risk::Publish | Risk::UnknownProgram => matches!(program(part), "git" | "gh" | "glab"),
        _ => false,
    };
    !part.meaning.risks.iter().all(is_plain)
}

/// `command` is the words that take the blame.
pub fn concern_of(risk: &Risk, command: &str) -> Option<Concern> {
    let name = format!("`{}`", one_line(command, 40));
    let (reason, remedy) = match risk {
        Risk::ProjectCode => (format!("{name} runs the project's code or tools, which can do anything"), Remedy::Rule),
        Risk::InlineCode => (format!("{name} runs code that Foredeck cannot judge"), Remedy::Rule),
        Risk::Network => (format!("{name} uses the network"), Remedy::Rule),
        Risk::Publish => (format!("{name} can change things on another machine"), Remedy::Rule),
        Risk::Install => (format!("{name} changes what is installed"), Remedy::Rule),
        Risk::Repository => (format!("{name} changes .git, which a rollback does not restore"), Remedy::Rule),
        Risk::UnnamedFiles => (format!("{name} can change files that checkpoints do not cover"), Remedy::Rule),
        Risk::Inspect => (format!("{name} looks outside the workspace"), Remedy::Rule),
        Risk::System => (format!("{name} changes things outside the workspace"), Remedy::Rule),
        Risk::UnknownProgram => (format!("Foredeck does not know what {name} does"), Remedy::Rule),
        Risk::Secrets => (format!("{name} can show secrets from the environment"), Remedy::Nothing),
        Risk::OtherUser => ("it runs as another user".to_owned(), Remedy::Nothing),
        Risk::Outside => {
            ("the agent asks to run it outside the sandbox".to_owned(), Remedy::RuleWith(OUTSIDE_PROGRAM.into()))
        }
        Risk::Opaque => ("what it runs is known only once it runs".to_owned(), Remedy::Nothing),
        Risk::Flag(flag) => {
            (format!("`{}` makes {name} do more than usual", one_line(flag, 40)), Remedy::RuleWith(flag.clone()))
        }
        Risk::Argument(word) => {
            (format!("Foredeck cannot tell what `{}` stands for", one_line(word, 40)), Remedy::Nothing)
        }
        Risk::Variable(assignment)
            if matches!(assignment.as_str(), "PAGER=cat" | "GIT_PAGER=cat" | "GH_PAGER=cat" | "GIT_EDITOR=true") =>
        {
            return None;
        }
        Risk::Variable(assignment) => {
            let variable = assignment.split(['=', '+', '[']).next().filter(|variable| !is_harmless(variable))?;
            (
                format!("setting {} can change what programs do", one_line(variable, 40)),
                Remedy::RuleWith(assignment.clone()),
            )
        }
    };
    Some(Concern::lasting(reason, remedy))
}
