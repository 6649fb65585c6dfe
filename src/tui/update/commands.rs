//! The pickers, and what each one lists.

use super::effect::{Effect, Purpose, steer};
use crate::config::ListedRule;
use crate::protocol::{Command, Order};
use crate::run::{ApprovalMode, Offer, Request, RequestDetail, Run, RunId, Setting, State, comparison, rank, rivals};
use crate::text::{columns, one_line, printable};
use crate::tui::diff::RowContent;
use crate::tui::intent::Intent;
use crate::tui::model::{Model, Tab, View};
use crate::tui::overlay::{Menu, MenuChoice, MenuItem, Overlay};

fn open(model: &mut Model, title: &'static str, items: Vec<MenuItem>) {
    model.overlays.push(Overlay::Menu(Menu::new(title, items)));
}

/// Every action that works here, with or without a key, and every run.
pub fn open_palette(model: &mut Model) {
    let contexts = model.contexts();
    let is_offered = |intent: &Intent| {
        intent.works_in(contexts[0])
            && model.allows(*intent)
            && intent.rows(1).is_none()
            && !matches!(intent, Intent::Commands | Intent::Back)
    };
    let action = |intent: Intent| {
        let key = model.appearance.keymap.keys(contexts, intent).next().unwrap_or_default();
        MenuItem::new(intent.description(), key, MenuChoice::Intent(intent))
    };
    let run =
        |run: &Run| MenuItem::new(format!("Go to {}", run.name()), run.state().to_string(), MenuChoice::Run(run.id));
    let runs = model.runs.values().filter(|run| run.phase != State::Discarded).map(run);
    let items = Intent::ALL.iter().copied().filter(is_offered).map(action).chain(runs).collect();
    open(model, "Commands", items);
}

pub fn open_quick_replies(model: &mut Model) {
    let item = |text: &String| MenuItem::new(one_line(text, 100), "", MenuChoice::Insert(text.clone()));
    match model.appearance.settings.quick_replies.as_slice() {
        [] => model.tell("There are no quick replies. List some as `quick_replies` under [dashboard] in config.toml."),
        replies => open(model, "Quick replies", replies.iter().map(item).collect()),
    }
}

pub fn open_rivals(model: &mut Model, run: &Run) {
    model.overlays.push(Overlay::Menu(rivals_menu(model, run)));
}

/// For when a review has arrived. The cursor stays on its run.
pub fn rank_rivals_again(model: &mut Model) {
    let Some(Overlay::Menu(open @ Menu { title: RIVALS, .. })) = model.overlays.last() else { return };
    let run_at = |menu: &Menu, place: usize| match menu.items[menu.matches.get(place)?.index].choice {
        MenuChoice::Run(run) => Some(run),
        _ => None,
    };
    let Some(run) = run_at(open, open.cursor).and_then(|run| model.runs.get(&run)) else { return };
    let (Menu { header, items, .. }, id) = (rivals_menu(model, run), run.id);
    if let Some(Overlay::Menu(menu)) = model.overlays.last_mut() {
        let has_moved = menu.cursor > 0;
        (menu.header, menu.items) = (header, items);
        menu.refilter();
        menu.cursor = (0..menu.matches.len()).find(|&place| has_moved && run_at(menu, place) == Some(id)).unwrap_or(0);
    }
}

const RIVALS: &str = "Attempts and forks";

fn rivals_menu(model: &Model, run: &Run) -> Menu {
    let (mut rivals, blank) = (rivals(run, model.runs.values()), crate::run::Review::default());
    let review = |run: &&Run| Some((run.id, model.review(run).or((!run.has_work()).then_some(&blank))?));
    let reviews = rivals.iter().filter_map(review).collect();
    rank(&mut rivals, &reviews);
    let mut rows = columns(&comparison(&rivals, &reviews, model.now)).into_iter();
    let header = rows.next();
    let items = rows.zip(&rivals).map(|(row, run)| MenuItem::new(row, "", MenuChoice::Run(run.id))).collect();
    Menu { header, ..Menu::new(RIVALS, items) }
}

pub fn open_offers(model: &mut Model, run: &Run, setting: Setting) {
    let item = |offer: &Offer| {
        let detail = if run.conversation.value(setting) == Some(&offer.id) { "current" } else { "" };
        let order = match setting {
            Setting::Model => Order::ChooseModel { model: offer.id.clone() },
            Setting::Effort => Order::Set { approve: None, model: None, effort: Some(offer.id.clone()) },
        };
        MenuItem::new(&offer.name, detail, MenuChoice::Order(run.id, order))
    };
    match run.conversation.offers(setting) {
        [] => model.tell(format!("This run's agent has offered no choice of {setting}.")),
        offers => {
            open(model, if setting == Setting::Model { "Model" } else { "Effort" }, offers.iter().map(item).collect())
        }
    }
}

pub fn open_rules(model: &mut Model, rules: Vec<ListedRule>) {
    let item = |rule: ListedRule| MenuItem::new(rule.label(), rule.source.label(), MenuChoice::RemoveRule(rule));
    match rules.is_empty() {
        true => model.tell("There are no rules. \"Always\" on an approval adds one."),
        false => open(model, "Rules: choose one to remove it", rules.into_iter().map(item).collect()),
    }
}

pub fn open_approval_modes(model: &mut Model, run: &Run) {
    let item = |mode: ApprovalMode| {
        let label = format!("{}: {}", mode.name(), mode.description());
        let order = Order::Set { approve: Some(mode), model: None, effort: None };
        MenuItem::new(
            label,
            if mode == run.assignment.approve { "current" } else { "" },
            MenuChoice::Order(run.id, order),
        )
    };
    open(model, "What goes ahead unasked", ApprovalMode::ALL.map(item).into());
}

/// At a long limit, and with only one other agent, there is nothing to ask.
pub fn offer_other_agents(model: &mut Model, run: &Run) -> Vec<Effect> {
    let others: Vec<_> = model.other_agents(run).map(|offer| offer.name.clone()).collect();
    match &others[..] {
        [] => model.tell("No other agent is installed. `foredeck doctor` says how to add one."),
        [only] if run.is_at_long_limit(model.now) => return switch_agent(model, run.id, only.clone()),
        _ => {
            let item = |name: &String| MenuItem::new(name, "", MenuChoice::Agent(run.id, name.clone()));
            open(model, "Go on with", others.iter().map(item).collect())
        }
    }
    Vec::new()
}

/// A fork takes over, and the run is paused, so that the work is not done twice.
pub fn switch_agent(model: &Model, run: RunId, agent: String) -> Vec<Effect> {
    let pause = model.runs.get(&run).is_some_and(|run| run.phase.is_active()).then(|| steer(run, Order::Pause));
    let fork = Command::Fork { run, at: None, name: String::new(), agent, instruction: None };
    pause.into_iter().chain([Effect::Send(fork, Purpose::Successor)]).collect()
}

/// The likeliest first. Escape sequences are left out, since the text may be pasted into a terminal.
fn open_texts(model: &mut Model, texts: Vec<(&str, String)>) {
    let texts =
        texts.into_iter().map(|(label, text)| (label, printable(&text))).filter(|(_, text)| !text.trim().is_empty());
    open(
        model,
        "Copy",
        texts.map(|(label, text)| MenuItem::new(label, one_line(&text, 44), MenuChoice::Copy(text))).collect(),
    );
}

pub fn open_copy(model: &mut Model, run: &Run) {
    let mut texts = Vec::new();
    let moment = model.merged.cursor.filter(|_| model.view == View::Merged);
    let pointed = moment.and_then(|moment| model.feed.steps.entries.get(&moment.step));
    if let Some(((row, file), document)) =
        model.changes.row().zip(model.changes.document.as_ref()).filter(|_| model.is_reviewing())
    {
        let hunk = document.rows.iter().filter(|other| (other.file, other.hunk) == (row.file, row.hunk.or(Some(0))));
        let new_lines = hunk.filter_map(|row| match &row.content {
            RowContent::Line(line) | RowContent::Pair(_, Some(line)) => line.new,
            _ => None,
        });
        // From the file itself, since the rows have their tabs expanded.
        let lines = crate::lines::split(file.change.texts().unwrap_or_default().1);
        let bytes: Vec<u8> =
            new_lines.filter_map(|number| lines.get(number - 1)).flat_map(|line| line.to_vec()).collect();
        texts.push(("This hunk's new lines", String::from_utf8_lossy(&bytes).into_owned()));
        texts.push(("The file's path", file.change.path.to_string()));
    } else if let Some(entry) = pointed.or_else(|| model.shown_step()).filter(|_| model.tab == Tab::Feed) {
        texts.push((if entry.step.speaker.is_some() { "The message" } else { "The output" }, entry.text.clone()));
        texts.push(("The command", entry.step.command.clone().unwrap_or_default()));
    }
    texts.push(("The preview's address", run.preview.clone().unwrap_or_default()));
    texts.extend(run.github.pull_request.iter().map(|open| ("The pull request's address", open.url.clone())));
    let said = model.steps().rev().find(|entry| entry.step.speaker == Some(crate::run::Speaker::Agent));
    texts.push(("The agent's last words", said.map(|entry| entry.text.clone()).unwrap_or_default()));
    texts.push(("The task", run.assignment.task.clone()));
    texts.push(("The run's name", run.name().to_owned()));
    texts.push(("The workspace's path", run.assignment.workspace.display().to_string()));
    open_texts(model, texts);
}

pub fn open_copy_of_request(model: &mut Model, request: &Request) {
    let (label, text) = match &request.detail {
        _ if let Some(plan) = request.plan() => ("The plan", plan.to_owned()),
        RequestDetail::Approval(approval) => ("The command", approval.command.clone().unwrap_or_default()),
        RequestDetail::Question(question) => ("The question", question.question.clone()),
        RequestDetail::Alert { remedy } => ("The advice", remedy.clone()),
    };
    open_texts(model, vec![(label, text), ("The summary", request.summary.clone())]);
}
