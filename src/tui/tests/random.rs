//! Seeded streams of keys, clicks, events and sizes. `FOREDECK_SEEDS=500` runs more of them.

use fastrand::Rng;

use super::*;
use crate::problem::Problem;
use crate::run::{RequestId, State, StepKind, Throttle};

const MOVES: usize = 400;
const KEYS: &str = "enter enter enter esc esc esc tab backtab up up down down left right pageup pagedown home end backspace \
                    delete space alt-enter ctrl-s ctrl-r ctrl-x ctrl-w ctrl-u ctrl-k ctrl-d ctrl-y ctrl-g alt-u alt-b f1 ctrl-t ctrl-o shift-up";
const CHARACTERS: &str = "niimmdduUPpabzsef=MD!To:?qJKgGjkwwFFvrx*y//.<>1234[]{}YXcCVt+-@NLLBAWOHSIERR,%#;SS한";
const PIECES: &[&str] = &[
    "word ",
    "한글",
    "👩‍👩‍👧",
    "❤\u{fe0f}",
    "e\u{301}",
    "\n",
    "\n\n",
    "\r",
    "\t",
    "\x1b[31m",
    "\x1b[2J",
    "\x1b]52;c;aGk=\x07",
    "\x1b",
    "\u{9b}",
    "\u{202e}",
    "\0",
    "&#27;[2J",
    "&#x202e;",
    "**",
    "`",
    "\n```rust\n",
    "\n- ",
    "\n> > ",
    "\n99. ",
    "\n|a|b|\n|-|-|\n|",
    "[a](b)",
    "<b>",
    "\n# ",
    "\n---\n",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
];

fn text(random: &mut Rng) -> String {
    (0..random.usize(..14)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
}

fn events(bench: &Bench, run: u64, random: &mut Rng) -> Vec<Event> {
    let Some(known) = bench.model.runs.get(&RunId(run)) else {
        return sample::created(&text(random), &text(random)).into();
    };
    let (next, id) = (known.last_step + 1, bench.journal.len() as u64);
    match random.u8(..13) {
        0 => sample::said(next, &text(random)).into(),
        1 => sample::ran(next, &text(random), &text(random), &text(random)).into(),
        2 => vec![sample::step(next, StepKind::Edit, &text(random))],
        3 => vec![sample::step(next, StepKind::Read, &text(random))],
        4 => vec![Event::Text { step: known.last_step, text: text(random) }],
        5 => vec![sample::approval(id, next, &text(random))],
        6 => vec![sample::question(id, next, &text(random))],
        8 => vec![sample::plan(id, next, &text(random))],
        9 => vec![sample::outage(&text(random)), Event::Previewed(Some(text(random)))],
        10 if run > 8 => sample::imported(&text(random), &text(random)).into(),
        11 => vec![Event::Throttled(Throttle {
            said: text(random),
            resets: random.bool().then(|| random.u64(..)),
            retry: 0,
        })],
        7 => {
            vec![Event::Closed { request: known.requests.first().map_or(RequestId(0), |open| open.id), decision: None }]
        }
        _ => {
            let states =
                [State::Working, State::Ready, State::Paused, State::Failed, State::Accepted, State::Discarded];
            vec![Event::Entered {
                state: states[random.usize(..6)],
                problem: random.bool().then(|| Problem::new(text(random), "Try.")),
            }]
        }
    }
}

fn make_move(bench: &mut Bench, random: &mut Rng) {
    match random.u8(..21) {
        20 => bench.send(Message::Tick),
        0 => {
            let (columns, rows) = [(1, 1), (5, 5), (30, 10), (90, 30), (250, 70)][random.usize(..5)];
            bench.send(Message::Resized(Rect::new(0, 0, random.u16(1..=columns), random.u16(1..=rows))));
        }
        1 => bench.send(Message::Paste(text(random).replace('\u{202e}', ""))),
        2..5 => {
            let left = MouseButton::Left;
            let kinds = [
                MouseEventKind::Down(left),
                MouseEventKind::Down(left),
                MouseEventKind::Drag(left),
                MouseEventKind::ScrollUp,
                MouseEventKind::ScrollDown,
            ];
            let screen = bench.model.screen;
            bench
                .mouse(kinds[random.usize(..kinds.len())], (random.u16(..=screen.width), random.u16(..=screen.height)));
        }
        5..9 => {
            let place = |model: &Model| {
                (model.selected, model.view, model.focus, model.tab, model.overlays.len(), model.feed.cursor)
            };
            let (before, run) = (place(&bench.model), random.u64(1..12));
            bench.commands();
            bench.words = text(random);
            bench.files = sample::files(&text(random), &text(random));
            events(bench, run, random).into_iter().for_each(|event| bench.happen(run, event));
            assert!(before.0.is_none() || before == place(&bench.model), "what arrived moved the focus");
            assert!(bench.commands().is_empty(), "what arrived decided something");
        }
        9..14 => {
            let key = random.choice(KEYS.split_whitespace().collect::<Vec<_>>()).unwrap();
            bench.send(Message::Key(crokey::parse(key).unwrap().into()));
        }
        _ => _ = bench.type_in(&random.choice(CHARACTERS.chars().collect::<Vec<_>>()).unwrap().to_string()),
    }
}

#[test]
fn nothing_panics_moves_the_focus_or_puts_a_control_character_on_the_screen() {
    for seed in 0..std::env::var("FOREDECK_SEEDS").map_or(18, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let mut bench = if seed % 4 == 0 { Bench::empty(1, 1) } else { Bench::varied(100, 30) };
        bench.model.restyle(appearance("default", ["default", "vim", "emacs"][seed as usize % 3]));
        for _ in 0..MOVES {
            bench.model.now += random.u64(..700);
            make_move(&mut bench, &mut random);
            let screen = bench.screen().replace('\n', "");
            assert!(!screen.contains(|symbol: char| symbol.is_control() || symbol == '\u{202e}'), "{screen:?}");
        }
    }
}
