//! Looking back: the history, searching all runs, and importing another tool's log.

use std::path::PathBuf;

use super::effect::{Content, Effect, Purpose, await_dialog};
use crate::problem::Result;
use crate::protocol::{Command, Reply};
use crate::run::{AgentTotals, Hit, PastRun, totals_by_agent};
use crate::text::{age, columns, one_line};
use crate::trajectory::RecentLog;
use crate::tui::model::Model;
use crate::tui::overlay::{Menu, MenuChoice, MenuItem, MenuSearch, Overlay};

const MOST_HITS: usize = 100;

/// The header is the first row.
fn table<const WIDTH: usize>(header: [&str; WIDTH], rows: impl Iterator<Item = [String; WIDTH]>) -> Vec<String> {
    columns(&std::iter::once(header.map(str::to_owned)).chain(rows).map(Vec::from).collect::<Vec<_>>())
}

fn price(cost: Option<f64>) -> String {
    cost.map(|cost| format!("${cost:.2}")).unwrap_or_default()
}

pub fn show(model: &mut Model, runs: &[PastRun]) {
    if runs.is_empty() {
        return model.tell("There are no runs to look back on yet.");
    }
    let past = |run: &PastRun| {
        let (ago, outcome) = (age(model.now.saturating_sub(run.created)), run.outcome_label());
        let (name, agent) = (one_line(&run.name, 24), run.agent.clone());
        [name, agent, ago, outcome, price(run.cost), age(run.milliseconds), run.interventions.label()]
    };
    let sums = |totals: AgentTotals| {
        let accepted = totals.outcomes.get("accepted").copied().unwrap_or(0);
        let [runs, accepted, verified, interventions] =
            [totals.runs, accepted, totals.verified, totals.interventions].map(|number| number.to_string());
        let mut cost = price(totals.cost);
        cost.extend((1..totals.runs).contains(&totals.costed_runs).then(|| format!(" for {}", totals.costed_runs)));
        [totals.agent, runs, accepted, verified, cost, age(totals.milliseconds), interventions]
    };
    let mut rows = table(["RUN", "AGENT", "AGE", "OUTCOME", "COST", "TIME", "STEPPED IN"], runs.iter().map(past));
    let header = Some(rows.remove(0));
    let items = rows.into_iter().zip(runs).map(|(row, run)| MenuItem::new(row, "", MenuChoice::Run(run.id))).collect();
    let titles = ["AGENT", "RUNS", "ACCEPTED", "GOAL MET", "COST", "TIME", "STEPPED IN"];
    let footer = table(titles, totals_by_agent(runs).into_iter().map(sums));
    model.overlays.push(Overlay::Menu(Menu { header, footer, ..Menu::new("History", items) }));
}

pub fn offer_logs(model: &mut Model, logs: Vec<RecentLog>) {
    if logs.is_empty() {
        return model
            .tell("Claude Code and Codex have no logs of this project. `foredeck import FILE` reads any other.");
    }
    let item = |log: RecentLog| {
        let about = format!("{} · {} ago", log.agent, age(model.now.saturating_sub(log.modified)));
        MenuItem::new(one_line(&log.task, 80), about, MenuChoice::Import(log.file))
    };
    let items = logs.into_iter().map(item).collect();
    model.overlays.push(Overlay::Menu(Menu::new("Import and follow a log", items)));
}

pub fn import(model: &mut Model, file: PathBuf) -> Vec<Effect> {
    let import = Command::Import { project: model.project.clone(), file, name: String::new(), follow: true };
    await_dialog(model, "Import", import, Content::Import)
}

pub fn open_search(model: &mut Model) {
    let menu = Menu { search: Some(MenuSearch::default()), ..Menu::new("Search all runs", Vec::new()) };
    model.overlays.push(Overlay::Menu(menu));
}

/// One search at a time; what is typed meanwhile makes the next.
pub fn wanted_hits(model: &mut Model) -> Option<Effect> {
    let Some(Overlay::Menu(menu)) = model.overlays.last_mut() else { return None };
    let query = menu.query();
    let search = menu.search.as_mut().filter(|search| search.awaited.is_none() && search.asked != query)?;
    let mut words = shlex::split(&query)
        .filter(|_| query.contains('"'))
        .unwrap_or_else(|| query.split(' ').map(str::to_owned).collect());
    words.retain(|word| !word.trim().is_empty());
    *search = MenuSearch { asked: query, ..MenuSearch::default() };
    if words.is_empty() {
        menu.items.clear();
        menu.refilter();
        return None;
    }
    model.last_serial += 1;
    search.awaited = Some(model.last_serial);
    let command = Command::Search { project: Some(model.project.clone()), words, limit: MOST_HITS };
    Some(Effect::Send(command, Purpose::Hits(model.last_serial)))
}

pub fn receive_hits(model: &mut Model, serial: u64, reply: Result<Reply>) {
    let (hits, has_more) = match reply {
        Ok(Reply::Hits { hits, has_more }) => (hits, has_more),
        reply => {
            reply.err().into_iter().for_each(|problem| model.warn(problem));
            (Vec::new(), false)
        }
    };
    let item = |hit: &Hit| {
        let place = if hit.step == 0 { "task".to_owned() } else { format!("step {}", hit.step) };
        MenuItem::new(&hit.excerpt, format!("{} · {place}", one_line(&hit.run, 24)), MenuChoice::Step(hit.id, hit.step))
    };
    for overlay in &mut model.overlays {
        if let Overlay::Menu(menu) = overlay
            && let Some(search) = menu.search.as_mut().filter(|search| search.awaited == Some(serial))
        {
            (search.awaited, search.has_more) = (None, has_more);
            menu.items = hits.iter().map(item).collect();
            menu.refilter();
        }
    }
}
