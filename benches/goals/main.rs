//! Runs collection and backlog tasks through the real supervisor, with its controller off, as a gate,
//! and tracking. `docs/goals.md` describes the method. `cargo bench --bench goals -- --help` lists the options.

mod simulated;
mod task;
mod trial;

use std::error::Error;
use std::path::PathBuf;

use clap::Parser;

use task::{Kind, Task};
use trial::{Bench, Outcome};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Parser)]
struct Options {
    #[arg(long, value_delimiter = ',', default_value = "10,25,50,100,1000")]
    targets: Vec<usize>,
    #[arg(long, value_delimiter = ',', default_value = "collection,backlog")]
    kinds: Vec<Kind>,
    #[arg(long, value_delimiter = ',', default_value = "off,gate,tracking", value_parser = ["off", "gate", "tracking"])]
    controllers: Vec<String>,
    #[arg(long, default_value_t = 20)]
    seeds: u64,
    /// The budget, in tool calls for each item of the target
    #[arg(long, default_value_t = 4)]
    steps_per_item: usize,
    /// A preset, or an agent from --config. It runs with every action approved. The default is a simulation
    #[arg(long)]
    agent: Option<String>,
    /// A config.toml that defines the agent
    #[arg(long)]
    config: Option<PathBuf>,
    /// Another build of Foredeck to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_foredeck"))]
    foredeck: PathBuf,
    /// Be the simulated agent, with the seed and the report file that the environment names
    #[arg(long, hide = true)]
    simulate: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.simulate {
        return simulated::serve();
    }
    if !options.bench {
        // `cargo test --all-targets` comes here, and should not take half an hour.
        return Ok(());
    }
    println!(
        "| Task | Target | Controller | Succeeded | Steps | Duplicates | False claims | Longest message | Miscounted |"
    );
    println!("| --- | --: | --- | --: | --: | --: | --: | --: | --: |");
    let mut miscounted = 0;
    for &target in &options.targets {
        for &kind in &options.kinds {
            for controller in &options.controllers {
                let bench = Bench::new(controller, &options)?;
                let budget = target * options.steps_per_item;
                let trials = (1..=options.seeds).map(|seed| bench.try_task(&Task::new(kind, target, seed), budget));
                let outcomes = trials.collect::<Result<Vec<_>>>()?;
                miscounted += outcomes.iter().filter(|outcome| outcome.is_miscounted).count();
                println!("| {} | {target} | {controller} | {} |", kind.name(), summary(&outcomes));
            }
        }
    }
    if miscounted > 0 { Err(format!("{miscounted} runs were credited with more than they did").into()) } else { Ok(()) }
}

/// Steps, duplicates and false completions are medians over the runs that succeeded.
fn summary(outcomes: &[Outcome]) -> String {
    let successes: Vec<_> = outcomes.iter().filter(|outcome| outcome.has_succeeded).collect();
    let figure = |number: Option<usize>| number.map_or("–".to_owned(), |number| number.to_string());
    let median = |of: fn(&Outcome) -> usize| {
        let mut numbers: Vec<_> = successes.iter().map(|outcome| of(outcome)).collect();
        numbers.sort_unstable();
        figure(numbers.get(numbers.len() / 2).copied())
    };
    let cells = [
        format!("{}/{}", successes.len(), outcomes.len()),
        median(|outcome| outcome.steps),
        median(|outcome| outcome.duplicates),
        median(|outcome| outcome.false_completions),
        figure(outcomes.iter().filter_map(|outcome| outcome.longest_message).max()),
        outcomes.iter().filter(|outcome| outcome.is_miscounted).count().to_string(),
    ];
    cells.join(" | ")
}
