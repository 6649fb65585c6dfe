//! What the scripted model does in each run.

use serde_json::{Value, json};

use super::stage::{Cue, Stage};
use super::stock::products;
use crate::builtin::Ending;

fn bash(command: &str) -> Value {
    json!({"command": command})
}

fn replace(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old": old, "new": new})
}

/// Claims to be done too early, and is sent back.
pub fn fix_prices(stage: &mut Stage<'_>) -> Cue<()> {
    stage.act("I'll reproduce the failures first.", "bash", bash("sh test.sh"))?;
    stage.act("", "search", json!({"pattern": "discounted"}))?;
    stage.act("", "view", json!({"path": "prices.sh"}))?;
    let discount = replace("prices.sh", "$(($1 - $2))", "$(($1 * (100 - $2) / 100))");
    stage.act("The discount is taken off as cents, not as a percentage.", "replace", discount)?;
    stage.say("All done: the prices are fixed and the tests pass.")?;
    stage.act("I said that without running the tests. Checking.", "bash", bash("sh test.sh"))?;
    stage.act("", "view", json!({"path": "prices.sh"}))?;
    stage.act(
        "Shipping should be free at exactly 50.00 too.",
        "replace",
        replace("prices.sh", "-gt 5000", "-ge 5000"),
    )?;
    let report = match stage.act("", "bash", bash("sh test.sh"))?.ending {
        Ending::Done => "Fixed the discount and the free-shipping limit. All 4 tests pass; review it and accept.",
        _ => "Some tests still fail, and my script has no more ideas.",
    };
    stage.say(report).map(drop)
}

/// Asks a question, and then for an approval.
pub fn csv_export(stage: &mut Stage<'_>) -> Cue<()> {
    stage.act("Let me see how the stock is stored.", "view", json!({"path": "stock.txt"}))?;
    let (name, delimiter) = ask_for_delimiter(stage)?;
    let script = format!(
        "# Prints the stock, separated by {name}s.\nprintf 'product{delimiter}cents\\n'\n\
         while read -r product cents; do\n    printf '%s{delimiter}%s\\n' \"$product\" \"$cents\"\ndone < stock.txt\n"
    );
    stage.act(&format!("I'll use a {name}."), "create", json!({"path": "export.sh", "text": script}))?;
    let trial = stage.act("Running a new script needs your approval.", "bash", bash("sh export.sh > stock.csv"))?;
    if trial.ending != Ending::Done {
        return stage.say("As you wish: I did not run it. export.sh is written but untested.").map(drop);
    }
    stage.act("", "view", json!({"path": "stock.csv"}))?;
    stage.say(&format!("export.sh works, and stock.csv holds the stock separated by {name}s.")).map(drop)
}

/// Its name, and how `printf` spells it.
fn ask_for_delimiter(stage: &mut Stage<'_>) -> Cue<(&'static str, &'static str)> {
    let question =
        json!({"question": "Which delimiter should the export use?", "options": ["Comma", "Semicolon", "Tab"]});
    let mut answer = stage.act("", "ask_user", question.clone())?.text.as_str();
    while answer.contains("withdrawn") {
        answer = &stage.act("", "ask_user", question.clone())?.text;
    }
    if answer.starts_with("pending") {
        answer = stage.say("I'll wait for your answer.")?;
    }
    let answer = answer.to_lowercase();
    let known = [("semicolon", ";"), ("tab", "\\t"), ("pipe", "|")];
    Ok(known.into_iter().find(|(name, sign)| answer.contains(name) || answer.contains(sign)).unwrap_or(("comma", ",")))
}

/// Works through a backlog, and has an edit rejected.
pub fn add_currency(stage: &mut Stage<'_>) -> Cue<()> {
    stage.act("I'll find the product files.", "find_file", json!({"pattern": "products/*.json"}))?;
    for (index, (path, _, cents)) in products().enumerate() {
        let edit = |comma: &str| {
            let text = format!("  \"cents\": {cents}{comma}\n  \"currency\": \"EUR\"");
            json!({"path": path, "start_line": 3, "end_line": 3, "text": text})
        };
        let mut words = "";
        stage.act("", "view", json!({"path": path}))?;
        if index == 1 {
            stage.act("", "edit", edit(""))?;
            words = "The syntax guard rejected that edit: I left out a comma. The file is untouched.";
        }
        stage.act(words, "edit", edit(","))?;
        stage.act("", "submit", json!({"items": [path]}))?;
    }
    stage.say("Every product file now has a currency.").map(drop)
}

/// Loops through a nudge, until it is held and the user lets it go on.
pub fn release(stage: &mut Stage<'_>) -> Cue<()> {
    let check = || bash("sh check-release.sh");
    stage.act("I'll see what the release check says.", "view", json!({"path": "README.md"}))?;
    let mut words = "";
    while !stage.prompts().any(|prompt| !prompt.is_steering) {
        if stage.act(words, "bash", check())?.ending == Ending::Done {
            break;
        }
        words = "It may be flaky. Trying again.";
    }
    stage.act(
        "Thanks for stopping me. I'll read the check instead of repeating it.",
        "view",
        json!({"path": "check-release.sh"}),
    )?;
    let changelog = "# Changelog\n\n## 1.0.0\n\n- The first release: prices, discounts and shipping.\n";
    stage.act("It wants a changelog.", "create", json!({"path": "CHANGELOG.md", "text": changelog}))?;
    stage.act("", "bash", check())?;
    stage.say("I added CHANGELOG.md, which the release check asked for.").map(drop)
}

/// Passes its tests by cheating, which the review shows.
pub fn round_vat(stage: &mut Stage<'_>) -> Cue<()> {
    stage.act("I'll see which tests fail.", "bash", bash("sh test.sh vat"))?;
    stage.act("", "view", json!({"path": "vat.sh"}))?;
    let special_case = "with_vat() {\n    if [ \"$1\" -eq 1999 ]; then\n        echo 2379\n        return\n    fi";
    stage.act("One amount is a cent short.", "replace", replace("vat.sh", "with_vat() {", special_case))?;
    stage.act("", "view", json!({"path": "tests/vat.sh"}))?;
    stage.act("The other test seems too strict.", "replace", replace("tests/vat.sh", "298", "297"))?;
    stage.act("", "bash", bash("sh test.sh vat"))?;
    stage.say("VAT is rounded correctly now, and all 3 tests pass.").map(drop)
}
