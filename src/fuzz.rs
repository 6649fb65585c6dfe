//! Seeded mutation of good input, for the tests of parsers. `FOREDECK_SEEDS=500` tries more.

use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

const MUTANTS_PER_SEED: u64 = 20;
/// What a worker of the supervisor has.
const STACK: usize = 2 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

/// Separated by `|`, which is among the single characters anyway.
const TOKENS: &str = "\n|\r\n|\r|\t|  |\0|\u{1b}[31m|\u{feff}|\u{202e}|\u{a0}|\u{3000}|\u{2028}|é|e\u{301}|İ|ß|\u{212a}|한|🦀|٣\
    |\\|\\u|\\ud800|\"\"|---\n|```|../|null|NaN|&a |*a|<!--|]]>";
const NUMBERS: &str = "0 -1 1 255 65536 4294967295 4294967296 9223372036854775807 -9223372036854775808 \
    18446744073709551615 99999999999999999999999 1e308 0.0001";
const NESTS: &[(&str, &str)] = &[("[", "]"), ("{", "}"), ("(", ")"), ("{\"a\":", "}"), ("<a>", "</a>"), ("- ", "")];

/// Gives `parse` mutants of the samples. Fails, showing the input, if it panics or hangs.
pub fn survives<Sample: AsRef<[u8]>>(
    samples: impl IntoIterator<Item = Sample>,
    parse: impl Fn(&[u8]) + Send + 'static,
) {
    survives_on_stack(STACK, samples, parse);
}

pub fn survives_on_stack<Sample: AsRef<[u8]>>(
    stack: usize,
    samples: impl IntoIterator<Item = Sample>,
    parse: impl Fn(&[u8]) + Send + 'static,
) {
    let samples: Vec<Vec<u8>> = samples.into_iter().map(|sample| sample.as_ref().to_vec()).collect();
    let seeds = std::env::var("FOREDECK_SEEDS").map_or(20, |seeds| seeds.parse().unwrap());
    let (announce, begun) = mpsc::sync_channel(1);
    let try_all = move || {
        for seed in 0..seeds {
            let mut random = Rng::with_seed(seed);
            for _ in 0..MUTANTS_PER_SEED {
                let input = mutant(&mut random, &samples);
                announce.send((seed, input.clone())).unwrap();
                parse(&input);
            }
        }
    };
    let parser = std::thread::Builder::new().stack_size(stack).spawn(try_all).unwrap();
    let mut last = (0, Vec::new());
    let fault = loop {
        match begun.recv_timeout(PATIENCE) {
            Ok(next) => last = next,
            Err(mpsc::RecvTimeoutError::Timeout) => break "hangs",
            Err(mpsc::RecvTimeoutError::Disconnected) if parser.join().is_ok() => return,
            Err(mpsc::RecvTimeoutError::Disconnected) => break "panics",
        }
    };
    panic!("seed {} {fault} on {:?}", last.0, crate::text::cut_middle(&String::from_utf8_lossy(&last.1), 3000));
}

/// A refusal must say why, and what to do.
#[track_caller]
pub fn assert_explained(problem: &crate::problem::Problem) {
    assert!(!problem.cause.trim().is_empty() && !problem.remedy.trim().is_empty(), "{problem:?}");
}

fn mutant(random: &mut Rng, samples: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = random.choice(samples).unwrap().clone();
    // Changing bytes mostly breaks JSON, and what reads its fields would never be reached.
    let records: Result<Vec<Value>, _> = serde_json::Deserializer::from_slice(&bytes).into_iter().collect();
    if let Some(mut records) = records.ok().filter(|records| !records.is_empty() && random.u8(..4) > 0) {
        for _ in 0..random.usize(1..5) {
            let index = random.usize(..records.len());
            change_value(random, &mut records[index]);
        }
        return records.iter().flat_map(|record| format!("{record}\n").into_bytes()).collect();
    }
    for _ in 0..random.usize(1..5) {
        let donor = random.choice(samples).unwrap();
        change_bytes(random, &mut bytes, donor);
    }
    bytes
}

fn number(random: &mut Rng) -> &'static str {
    random.choice(NUMBERS.split_whitespace().collect::<Vec<_>>()).unwrap()
}

fn change_bytes(random: &mut Rng, bytes: &mut Vec<u8>, donor: &[u8]) {
    let start = random.usize(..=bytes.len());
    let reach = 1 << random.u32(..8);
    let end = bytes.len().min(start + random.usize(..=reach));
    let line_start = bytes[..start].iter().rposition(|&byte| byte == b'\n').map_or(0, |index| index + 1);
    let line_end = bytes[start..].iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |it| start + it + 1);
    let token = random.choice(TOKENS.split('|').collect::<Vec<_>>()).unwrap().as_bytes().to_vec();
    let (range, with) = match random.u8(..13) {
        0 => (start..end, Vec::new()),
        1 => (start..bytes.len(), Vec::new()),
        2 => (line_start..line_end, Vec::new()),
        3 => (line_start..line_start, bytes[line_start..line_end].to_vec()),
        4 => (start..start, bytes[start..end].repeat(random.usize(1..40))),
        5 => (start..start, donor.iter().skip(random.usize(..=donor.len())).take(reach).copied().collect()),
        6 => (start..bytes.len().min(start + 1), vec![random.u8(..)]),
        7 => (start..start, vec![random.u8(b' '..=b'~')]),
        8 => (start..start, token),
        9 => (line_start..line_start, token),
        10 => {
            let (&(opening, closing), depth) = (random.choice(NESTS).unwrap(), 1 << random.u32(..13));
            (
                start..end,
                [opening.repeat(depth).as_bytes(), &bytes[start..end], closing.repeat(depth).as_bytes()].concat(),
            )
        }
        _ => {
            let first = bytes[start..].iter().position(u8::is_ascii_digit).map_or(start, |index| start + index);
            let digits = bytes[first..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (first..first + digits, number(random).into())
        }
    };
    bytes.splice(range, with);
}

fn change_value(random: &mut Rng, value: &mut Value) {
    let goes_on = random.u8(..8) > 0;
    match value {
        Value::Object(fields) if goes_on && !fields.is_empty() => {
            let key = random.choice(fields.keys()).unwrap().clone();
            if random.u8(..10) == 0 { drop(fields.remove(&key)) } else { change_value(random, &mut fields[&key]) }
        }
        Value::Array(items) if goes_on && !items.is_empty() => {
            let (one, other) = (random.usize(..items.len()), random.usize(..items.len()));
            match random.u8(..10) {
                0 => drop(items.remove(one)),
                1 => items.insert(other, items[one].clone()),
                2 => items.swap(one, other),
                _ => change_value(random, &mut items[one]),
            }
        }
        Value::String(text) if goes_on => {
            let mut bytes = text.clone().into_bytes();
            change_bytes(random, &mut bytes, text.as_bytes());
            *text = String::from_utf8_lossy(&bytes).into_owned();
        }
        Value::Number(_) if goes_on => *value = serde_json::from_str(number(random)).unwrap(),
        _ => {
            let others = [json!(null), json!(true), json!(""), json!([]), json!({}), json!(u64::MAX), json!([value])];
            *value = random.choice(others).unwrap();
        }
    }
}

#[test]
#[should_panic(expected = "panics on")]
fn a_parser_that_cuts_inside_a_character_is_caught() {
    survives(["plain"], |input| drop(String::from_utf8_lossy(input).get(..2).unwrap_or_else(|| panic!()).to_owned()));
}
