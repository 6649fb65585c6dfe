//! Tells a command that is meant to stay up from one that will end, as far as its words say.

use super::Role;
use super::script::{Part, Script};
use crate::text::is_among;

/// Programs, subcommands and scripts that serve or watch until they are stopped.
const SERVERS: &str = "serve server runserver http.server http-server live-server uvicorn gunicorn hypercorn daphne \
    nodemon watch watchexec storybook redis-server mongod postgres";
/// These mean the same only to a package manager or a web framework.
const SCRIPTS: &str = "dev start preview";
const RUNNERS: &str = "npm pnpm yarn bun npx deno next nuxt astro vite fastapi wrangler";

fn runs_tests(part: &Part) -> bool {
    part.meaning.deeds.iter().any(|deed| deed.role == Role::Tests)
}

fn never_ends(words: &[String]) -> bool {
    let [program, arguments @ ..] = words else { return false };
    let has = |list: &str| arguments.iter().any(|word| is_among(word, list));
    // What follows another flag is that flag's value.
    let leading = || words.iter().filter(|word| *word != "-m").take_while(|word| !word.starts_with('-')).take(3);
    match program.as_str() {
        "tail" => has("-f -F --follow"),
        "sleep" => has("infinity"),
        "vite" if arguments.iter().all(|word| word.starts_with('-')) => true,
        "cd" | "echo" | "mkdir" | "cat" | "ls" | "grep" | "rg" | "git" | "curl" => false,
        _ => {
            has("--watch --watchAll --reload")
                || leading()
                    .any(|word| is_among(word, SERVERS) || (is_among(program, RUNNERS) && is_among(word, SCRIPTS)))
        }
    }
}

impl Script {
    pub fn runs_tests(&self) -> bool {
        self.parts.iter().any(runs_tests)
    }

    /// A server that is started for the tests which follow it ends with them, so only the last command counts.
    pub fn is_meant_to_stay_up(&self) -> bool {
        let is_filter = |part: &&Part| {
            part.spellings.first().and_then(|words| words.first()).is_some_and(|it| is_among(it, "tee grep sed awk"))
        };
        self.parts.iter().rfind(|part| !is_filter(part)).is_some_and(|part| {
            let watches = |words: &Vec<String>| words.iter().any(|word| word.starts_with("--watch"));
            let mut spellings = part.spellings.iter().chain(&part.wrapped);
            spellings.any(|words| never_ends(words) && (!runs_tests(part) || watches(words)))
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::shell::parse;

    #[test]
    fn servers_and_watchers_are_told_from_work_that_ends() {
        let endless = "npm run dev;cd web && PORT=3000 pnpm start > log 2>&1;python3 -m http.server 8000;npx vite;\
            python manage.py runserver | tee log;uvicorn app:app;tail -f app.log | grep ERROR;npx jest --watchAll;\
            cargo watch -x check;sleep infinity";
        let ending = "npm test;npm run build -- --mode dev;pytest server;npm run dev & npm test;sleep 40;npx vite build;\
            cargo build -p server;make dev;cd server && make";
        endless.split(';').for_each(|command| assert!(parse(command).is_meant_to_stay_up(), "{command}"));
        ending.split(';').for_each(|command| assert!(!parse(command).is_meant_to_stay_up(), "{command}"));
    }
}
