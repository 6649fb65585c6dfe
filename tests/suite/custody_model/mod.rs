//! Two runs and a user on one checkout, judged against a model: in turn, at the same time, and with crashes.
//!
//! `FOREDECK_SEEDS` is the number of random sequences. A failure prints its seed and all that was done.

mod model;
mod text;
mod trial;

use fastrand::Rng;

use crate::support::fault::STAGES;
use model::{Edit, Operation};
use trial::{Move, Trial};

const LENGTH: usize = 25;

/// Adds lines, and may take one out that the same author has in `present`.
fn edit(trial: &mut Trial, random: &mut Rng, author: char, present: &text::Lines) -> Edit {
    let own: Vec<_> = present.iter().copied().filter(|line| line.author == author).collect();
    let removed = random.choice(own).filter(|_| random.bool()).into_iter().collect();
    Edit { removed, ..trial.new_lines(author, random.usize(1..=4)) }
}

fn choose(trial: &mut Trial, random: &mut Rng, run: usize) -> Move {
    let (state, pending) = (trial.model.runs[run].clone(), trial.model.pending(run));
    let operation = match (random.u8(..12), random.choice(pending)) {
        (0..=2, Some(_)) => Operation::Accept(None),
        (3, Some(line)) => Operation::Accept(Some(line.path())),
        (4, Some(line)) => Operation::Reject(line.path()),
        (5 | 6, _) if state.can_undo() => Operation::Undo,
        (7 | 8, _) => Operation::Sync,
        (9, _) => Operation::RollBack(*random.choice(state.moments.keys()).unwrap()),
        _ => Operation::Agent(edit(trial, random, ['a', 'b'][run], &state.now.files)),
    };
    (run, operation)
}

#[test]
fn random_sequences_lose_nothing_and_bring_nothing_else() {
    let seeds = std::env::var("FOREDECK_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let (mut trial, mut random) = (Trial::new(), Rng::with_seed(seed));
        for _ in 0..LENGTH {
            let (run, stage) = (random.usize(..2), random.choice(STAGES).unwrap());
            let (present, in_checkout) = (trial.model.runs[run].now.files.clone(), trial.model.checkout.clone());
            match random.u8(..8) {
                0 => {
                    let edit = edit(&mut trial, &mut random, 'U', &in_checkout);
                    trial.edit_checkout(&edit)
                }
                1 => {
                    let edit = edit(&mut trial, &mut random, ['A', 'B'][run], &present);
                    trial.edit_workspace(run, &edit)
                }
                _ => {}
            }
            let (first, second) = (choose(&mut trial, &mut random, run), choose(&mut trial, &mut random, 1 - run));
            match random.u8(..6) {
                0 => trial.play(&[first, second]),
                1 => trial.overlap(stage, first, second),
                2 if !matches!(first.1, Operation::Agent(_)) => trial.save_during(stage, first),
                3 | 4 => drop(trial.crash(stage, first, random.bool())),
                _ => trial.play(&[first]),
            }
        }
    }
}

/// Gives a move of the first run that writes several files, once it has been made possible.
fn prepare(trial: &mut Trial, kind: &str) -> Move {
    let (edit, before) = (trial.new_lines('a', 4), *trial.model.runs[0].moments.keys().last().unwrap());
    trial.play(&[(0, Operation::Agent(edit))]);
    match kind {
        "accept" => (0, Operation::Accept(None)),
        "undo" => {
            trial.play(&[(0, Operation::Accept(None))]);
            (0, Operation::Undo)
        }
        "reject" => (0, Operation::Reject("shared0".to_owned())),
        "rollback" => (0, Operation::RollBack(before)),
        "sync" => {
            let edit = trial.new_lines('U', 4);
            trial.edit_checkout(&edit);
            (0, Operation::Sync)
        }
        _ => (1, Operation::Agent(trial.new_lines('b', 4))),
    }
}

#[test]
fn every_operation_is_whole_or_absent_after_a_crash_at_every_stage() {
    for kind in ["accept", "undo", "reject", "rollback", "sync", "set aside"] {
        let mut trial = Trial::new();
        for (index, stage) in STAGES.into_iter().enumerate() {
            let played = prepare(&mut trial, kind);
            assert!(trial.crash(stage, played, index % 2 == 1), "the {kind} never got to {stage}");
        }
        trial.play(&[(0, Operation::Accept(None)), (1, Operation::Accept(None))]);
    }
}

#[test]
fn a_file_that_is_saved_at_any_stage_of_an_operation_is_kept() {
    for kind in ["accept", "undo", "reject", "rollback", "sync"] {
        let mut trial = Trial::new();
        for stage in STAGES {
            let played = prepare(&mut trial, kind);
            trial.save_during(stage, played);
        }
    }
}

#[test]
fn another_run_never_meets_half_of_an_accept() {
    let mut trial = Trial::new();
    for stage in STAGES {
        for second in [Operation::Sync, Operation::Accept(None)] {
            let (first, edit) = (prepare(&mut trial, "accept"), trial.new_lines('B', 4));
            trial.edit_workspace(1, &edit);
            trial.overlap(stage, first, (1, second));
        }
    }
}
