//! The demo's sample project, its five runs, and the script that stands in for their model.

mod scenes;
mod stage;

use std::fs;
use std::path::Path;

pub use scenes::reply;

use crate::problem::{FileContext, Result};

/// The dashboard shows both, which labels the demo on every screen.
pub const PROJECT: &str = "scripted-demo";
pub const AGENT: &str = "scripted";

const STOCK: &str = include_str!("shop/stock.txt");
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
    scene: fn(&mut stage::Stage<'_>) -> stage::Cue<()>,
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

/// Each product's file, name and price.
fn products() -> impl Iterator<Item = (String, &'static str, &'static str)> {
    STOCK
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, cents)| (format!("products/{name}.json"), name, cents))
}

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
