use std::sync::mpsc;
use std::time::Duration;

use super::*;

const PIECES: &[&str] = &[
    " ",
    " ",
    " ",
    " ",
    "\n",
    ";",
    "&&",
    "||",
    "|",
    "&",
    "(",
    ")",
    "{ ",
    " }",
    "{",
    "}",
    ",",
    "$(",
    "${",
    "$((",
    "))",
    "$",
    "`",
    "'",
    "\"",
    "\\",
    "<",
    ">",
    ">>",
    "<<",
    "<<-",
    "<<<",
    "<(",
    "2>&1",
    "EOF",
    "\nEOF\n",
    "#",
    "=",
    "*",
    "[",
    "]",
    "[[ ",
    " ]]",
    "!",
    "@(",
    "~",
    "/",
    "..",
    "-",
    "--",
    "-i",
    "-c",
    "-e",
    "-n",
    "-m",
    "a",
    "é",
    "한",
    "\x1b[2J",
    "\0",
    "\t",
    "\r",
    "99999999999",
    "if ",
    "then ",
    "fi",
    "for a in ",
    "do ",
    "done",
    "while ",
    "case ",
    " in ",
    "esac",
    ";;",
    "cd ",
    "cat ",
    "sed ",
    "git ",
    "push ",
    "rm ",
    "cp ",
    "find ",
    "-exec ",
    "xargs ",
    "env ",
    "bash ",
    "python ",
    "curl ",
    "awk ",
    "jq ",
    "npm ",
    "run ",
    "''",
    "$'",
    "$[",
    "timeout ",
    "sudo ",
    "export ",
    "checkout ",
    "config ",
    "head ",
    "grep ",
    "bin/",
];

pub fn random_text(random: &mut fastrand::Rng) -> String {
    (0..random.usize(1..16)).map(|_| random.choice(PIECES).copied().unwrap()).collect()
}

fn programs(command: &str) -> Vec<String> {
    let script = parse(command);
    assert!(script.is_whole, "{command}");
    script.parts.iter().filter_map(|part| Some(part.spellings.last()?.join(" "))).collect()
}

/// Walks without the thread of `parse`, which would hide a panic.
fn assert_finishes(commands: impl Iterator<Item = String> + Send + 'static) {
    let (sender, receiver) = mpsc::channel();
    let walk_all = move || {
        for command in commands {
            sender.send(command.clone()).unwrap();
            walk::walk(&command);
        }
    };
    let walker = std::thread::Builder::new().stack_size(PARSER_STACK).spawn(walk_all).unwrap();
    let mut last = String::new();
    loop {
        match receiver.recv_timeout(Duration::from_secs(20)) {
            Ok(command) => last = crate::text::cut_middle(&command, 200),
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("hangs: {last:?}"),
            Err(mpsc::RecvTimeoutError::Disconnected) => return assert!(walker.join().is_ok(), "panics: {last:?}"),
        }
    }
}

#[test]
fn every_part_is_found() {
    assert_eq!(programs("a | b && c; d & (e) || { f; }"), ["a", "b", "c", "d", "e", "f"]);
    assert_eq!(
        programs("x=$(a) b <(c) > >(d) <<EOF\n`e` ${y:-$(f)}\nEOF"),
        ["a", "c", "d", "e", "f", "b a command's output"]
    );
    assert_eq!(
        programs("if a; then b; elif c; then d; else e; fi; case $(f) in x) g;; esac"),
        ["a", "b", "c", "d", "e", "f", "g"]
    );
    assert_eq!(programs("for x in 1 2; do a $x; done"), ["a 1", "a 2"]);
    assert_eq!(programs("echo \"$(a # )\nb)\"")[..2], ["a", "b"]);
}

#[test]
fn quotes_and_braces_are_resolved() {
    assert_eq!(programs(r#"a 'b|c' "d;\"e" f\ g h{1,2} '{3,4}'"#), [r#"a b|c d;"e f g h1 h2 {3,4}"#]);
    assert_eq!(programs("a \"$(cat <<'EOF'\nit's (open\nEOF\n)\""), ["cat", "a it's (open"]);
}

#[test]
fn wrappers_and_runners_are_seen_through() {
    assert_eq!(programs("sudo -u x timeout -s 9 5 env A=1 uv run python3 -m pytest -q"), ["pytest -q"]);
    assert_eq!(programs("bash -euo pipefail -lc 'pnpm --filter web run test'")[1], "pnpm test");
    assert_eq!(programs(r"find . -exec rm {} \;")[1], "rm the files found");
}

#[test]
fn a_cd_is_certain_only_after_and() {
    let folders =
        |command| parse(command).parts.pop().unwrap().folders.into_iter().map(|word| word.text).collect::<Vec<_>>();
    assert_eq!(folders("cd a && cd b && ls"), ["a/b"]);
    assert_eq!(folders("cd a; ls"), ["a", ""]);
    assert_eq!(folders("(cd a); git -C b status"), ["b"]);
}

#[test]
fn no_random_input_panics_or_hangs() {
    let rounds = 400 * std::env::var("FOREDECK_SEEDS").map_or(20, |seeds| seeds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    // Here-documents inside expansions are where the tokenizer is weakest.
    let dense = [
        "<<", "<<", "<<-", " ", " ", "$(", "${", "$[", "$((", ")", "}", "]", "\n", "''", "\"", "\\", "#", "a", "\t",
        "`",
    ];
    assert_finishes((0..rounds).map(move |round| match round % 2 {
        0 => random_text(&mut random),
        _ => (0..random.usize(1..12)).map(|_| random.choice(dense).unwrap()).collect(),
    }));
}

#[test]
fn mutated_commands_are_taken_apart_or_not_understood() {
    let lines = include_str!("../policy/verdicts.txt").lines().filter(|line| !line.starts_with('#'));
    crate::fuzz::survives_on_stack(PARSER_STACK, lines.filter_map(|line| Some(line.split_once(' ')?.1)), |input| {
        let script = walk::walk(&String::from_utf8_lossy(input));
        assert!(script.parts.iter().all(|part| part.piped_from.is_none_or(|source| source < script.parts.len())));
        script.parts.iter().for_each(|part| drop(part.build()));
    });
}

#[test]
fn no_deep_or_long_input_overflows_or_hangs() {
    let nests = [
        ("(", ")"),
        ("( ", " )"),
        ("$(", ")"),
        ("\"$(", ")\""),
        ("${a:-", "}"),
        ("$((", "))"),
        ("{ ", "; }"),
        ("<(", ")"),
        ("if ", "; then a; fi"),
        ("case a in a) ", " esac"),
        ("for a in 1 2 3 4 5 6 7 8 9; do ", "; done"),
        ("[[ ! ", " ]]"),
        ("! ", ""),
        ("env ", ""),
        ("eval ", ""),
        ("find -exec ", ""),
        ("a|", ""),
        ("cd aaaa;", ""),
        ("a=$a$a$a;", ""),
        ("{a,b}", ""),
        ("@(", ")"),
        ("a <<b ", ""),
        ("`", "`"),
        ("f() ", ""),
        ("bin/env ", ""),
        ("a[", "]=1"),
        ("x=(", ")"),
        ("a[$(", ")]"),
        ("a[${a:-", "}]"),
        ("a[\"", "\"]"),
        ("x=$(", ")"),
        ("x=([", "])"),
        ("[", "]"),
    ];
    let shapes = nests.into_iter().flat_map(|(open, close)| {
        [1, 3, 7, 30, 900, 20_000].into_iter().flat_map(move |depth| {
            let opened = format!("{}a", open.repeat(depth));
            [format!("{opened}{}", close.repeat(depth)), format!("[[ {opened} ]]"), opened]
        })
    });
    assert_finishes(shapes);
}
