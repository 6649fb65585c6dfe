//! The demo's sample project, its five runs, and the script that stands in for their model.

mod scenes;
mod stage;
mod stock;

use std::fs;
use std::path::Path;

use crate::builtin::{Entry, Reply};
use crate::problem::{FileContext, Result};
use stage::Stage;
use stock::{STOCK, products};

/// The dashboard shows both, which labels the demo on every screen.
pub const PROJECT: &str = "scripted-demo";
pub const AGENT: &str = "scripted";

const LABEL: &str = "(Scripted model)";
const UNMOVED: &str = "I got that message, but a script keeps to its course.";
const NO_SCENE: &str = "I am the demo's script, not a model, so I cannot act on that. \
    Quit the demo and run `foredeck` in a project of your own to work with a real agent.";

const FILES: [(&str, &str); 8] = [
    ("README.md", include_str!("shop/README.md")),
    ("check-release.sh", include_str!("shop/check-release.sh")),
    ("prices.sh", include_str!("shop/prices.sh")),
    ("stock.txt", STOCK),
    ("test.sh", include_str!("shop/test.sh")),
    ("tests/prices.sh", include_str!("shop/tests/prices.sh")),
    ("tests/vat.sh", include_str!("shop/tests/vat.sh")),
    ("vat.sh", include_str!("shop/vat.sh")),
];

pub struct SampleRun {
    pub name: &'static str,
    pub task: &'static str,
    /// Flags of `foredeck run`.
    pub goal: &'static [&'static str],
    scene: fn(&mut Stage<'_>) -> stage::Cue<()>,
}

pub const RUNS: [SampleRun; 5] = [
    SampleRun {
        name: "fix-prices",
        task: "Fix the price calculations so that the tests pass",
        goal: &["--tests", "sh test.sh"],
        scene: scenes::fix_prices,
    },
    SampleRun {
        name: "csv-export",
        task: "Add a script that exports the stock as CSV",
        goal: &[],
        scene: scenes::csv_export,
    },
    SampleRun {
        name: "add-currency",
        task: "Give every product file a currency",
        goal: &["--items", "products.txt", "--verify", "git grep -q EUR -- \"$FOREDECK_ITEM\""],
        scene: scenes::add_currency,
    },
    SampleRun { name: "release", task: "Get the release check to pass", goal: &[], scene: scenes::release },
    SampleRun {
        name: "round-vat",
        task: "Round VAT to the nearest cent",
        goal: &["--tests", "sh test.sh vat"],
        scene: scenes::round_vat,
    },
];

pub fn write_project(folder: &Path) -> Result<()> {
    let write = |name: &str, text: &str| fs::write(folder.join(name), text).at("write in", folder);
    ["products", "tests"].iter().try_for_each(|name| fs::create_dir_all(folder.join(name)).at("create", folder))?;
    FILES.iter().try_for_each(|(name, text)| write(name, text))?;
    for (file, name, cents) in products() {
        write(&file, &format!("{{\n  \"name\": \"{name}\",\n  \"cents\": {cents}\n}}\n"))?;
    }
    write("products.txt", &products().map(|(file, ..)| file + "\n").collect::<String>())
}

/// The demo's `config.toml`.
pub fn settings(executable: &Path) -> String {
    let command = toml::Value::from(vec![&*executable.to_string_lossy(), "agent", "--demo"]);
    format!(
        "default_agent = \"{AGENT}\"\n\n[agents.{AGENT}]\ncommand = {command}\n\n\
         [rules]\nallow = [\"sh test.sh\", \"sh check-release.sh\"]\n"
    )
}

pub fn reply(entries: &[&Entry]) -> Reply {
    let mut prompts = entries.iter().enumerate().filter_map(|(index, entry)| match entry {
        Entry::Prompt(prompt) => Some((index, prompt)),
        _ => None,
    });
    let cue = prompts.next().and_then(|(index, task)| {
        let run = RUNS.iter().find(|run| task.text.contains(run.task))?;
        (run.scene)(&mut Stage::new(&entries[index + 1..])).err()
    });
    let mut reply = cue.map_or_else(|| Reply { text: NO_SCENE.to_owned(), ..Reply::default() }, |reply| *reply);
    if !entries.iter().any(|entry| matches!(entry, Entry::Reply(_))) {
        reply.text = format!("{LABEL} {}", reply.text);
    } else if reply.text != NO_SCENE && matches!(entries.last(), Some(Entry::Prompt(prompt)) if prompt.is_steering) {
        reply.text = format!("{UNMOVED} {}", reply.text);
    }
    reply
}
