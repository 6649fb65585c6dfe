//! Opening, filling in and sending forms.

use crossterm::event::{KeyCode, KeyEvent};

use super::confirming::unmet_goal;
use super::effect::{Effect, Purpose, refresh_setup};
use super::starting;
use crate::problem::{Problem, Result};
use crate::protocol::{Command, DefaultApproval, Order, Reply};
use crate::run::{
    ApprovalMode, Assignment, CommitWishes, Destination, Goal, GoalForm, RequestId, RuleScope, Run, split_names,
};
use crate::trajectory::ExportFormat;
use crate::tui::intent::Intent;
use crate::tui::model::Model;
use crate::tui::overlay::{Field, FieldName, Form, FormKind, Input, Overlay};

fn agent_field(model: &Model, chosen: &str) -> Field {
    Field::choice(FieldName::Agent, model.agents.iter().map(|agent| &agent.name), chosen)
}

/// A form that was closed half filled comes back as it was.
fn show(model: &mut Model, form: Form) {
    let draft =
        model.form_drafts.iter().position(|draft| draft.kind == form.kind).map(|index| model.form_drafts.remove(index));
    model.files = None;
    model.overlays.push(Overlay::Form(draft.unwrap_or(form)));
}

fn open(model: &mut Model, form: Form) -> Vec<Effect> {
    show(model, form);
    refresh_setup(model).into()
}

pub fn offer_agents(model: &mut Model) {
    let Some(Overlay::Form(form)) = model.overlays.last() else { return };
    let offered = agent_field(model, &form.value(FieldName::Agent));
    if let Some(Overlay::Form(form)) = model.overlays.last_mut()
        && let Some(field) = form.fields.iter_mut().find(|field| field.name == FieldName::Agent)
    {
        *field = offered;
    }
}

fn approval_field(model: &Model) -> Field {
    Field::choice(FieldName::Approve, ApprovalMode::ALL.map(ApprovalMode::name), model.default_approval.mode.name())
}

/// A form that was opened before this was known follows it, unless the user has reached that field.
pub fn choose_default_approval(model: &mut Model, default: DefaultApproval) {
    let has_changed = std::mem::replace(&mut model.default_approval, default).mode != default.mode;
    let field = approval_field(model);
    if let Some(Overlay::Form(form)) =
        model.overlays.iter_mut().find(|it| has_changed && matches!(it, Overlay::Form(_)))
        && let Some(old) = form.fields.iter_mut().skip(form.focused + 1).find(|old| old.name == FieldName::Approve)
    {
        *old = field;
    }
}

pub fn open_new_run(model: &mut Model) -> Vec<Effect> {
    let task = std::mem::take(&mut model.task_draft);
    let fields = vec![
        Field::text(FieldName::Task, &task),
        agent_field(model, ""),
        Field::text(FieldName::Model, ""),
        approval_field(model),
    ];
    let hosts = &model.appearance.hosts;
    let places = std::iter::once("this machine").chain(hosts.iter().map(String::as_str));
    let rest = [
        Some(Field::text(FieldName::Folder, "")),
        Some(Field::text(FieldName::Effort, "")),
        Some(Field::choice(FieldName::Plan, ["no", "yes"], "no")),
        (!hosts.is_empty()).then(|| Field::choice(FieldName::Host, places, "")),
        Some(Field::choice(FieldName::Attempts, ["1", "2", "3", "4"], "1")),
        Some(Field::text(FieldName::Shards, "")),
        Some(Field::text(FieldName::After, "")),
        Some(Field::text(FieldName::Name, "")),
    ];
    let fields = fields.into_iter().chain(goal_fields(&Goal::default())).chain(rest.into_iter().flatten()).collect();
    open(model, Form { is_edited: !task.is_empty(), ..Form::new(FormKind::NewRun, fields) })
}

fn goal_fields(goal: &Goal) -> [Field; 6] {
    [
        Field::text(FieldName::Checks, &goal.checks.join("\n")),
        Field::text(FieldName::Tests, goal.tests.as_deref().unwrap_or_default()),
        Field::text(FieldName::Items, &goal.items.join("\n")),
        Field::text(FieldName::Count, &goal.count.map(|count| count.to_string()).unwrap_or_default()),
        Field::text(FieldName::Verify, goal.verify.as_deref().unwrap_or_default()),
        Field::text(FieldName::Protect, &goal.protect.join("\n")),
    ]
}

fn read_goal(form: &Form) -> Result<Goal> {
    use FieldName::{Checks, Count, Items, Protect, Tests, Verify};
    let [checks, tests, count, verify, protect] = [Checks, Tests, Count, Verify, Protect].map(|name| form.value(name));
    GoalForm { checks, tests, items: form.optional(Items), verify, count, protect }.build()
}

pub fn open_goal(model: &mut Model, run: &Run) {
    let goal = &run.assignment.goal;
    // The form holds one check a line, so it would take such a script apart.
    if goal.checks.iter().any(|check| check.contains('\n')) {
        return model.warn(format!(
            "A check of this run has several lines. Change the goal with `foredeck goal {}`.",
            run.name()
        ));
    }
    show(model, Form::new(FormKind::Goal(run.id), goal_fields(goal).into()));
}

pub fn open_fork(model: &mut Model, run: &Run) -> Vec<Effect> {
    let fields = vec![
        Field::text(FieldName::Instruction, ""),
        agent_field(model, &run.assignment.agent),
        Field::text(FieldName::Name, ""),
    ];
    open(model, Form::new(FormKind::Fork(run.id, model.feed.cursor), fields))
}

pub fn open_commit(model: &mut Model, run: &Run, kind: FormKind) {
    let branch = matches!(kind, FormKind::Branch(_)).then(|| Field::text(FieldName::Branch, run.name()));
    let fields = branch.into_iter().chain([
        Field::text(FieldName::Message, ""),
        Field::choice(FieldName::Commits, ["one", "the agent's"], ""),
        Field::choice(FieldName::Hooks, ["run", "skip"], ""),
    ]);
    model.survey.is_checkout_due = true;
    show(model, Form { problem: unmet_goal(run), ..Form::new(kind, fields.collect()) });
}

pub fn open_export(model: &mut Model, run: &Run) {
    let formats =
        Field::choice(FieldName::Format, ExportFormat::ALL.map(ExportFormat::name), ExportFormat::Markdown.name());
    show(model, Form::new(FormKind::Export(run.id), vec![formats, Field::text(FieldName::File, "")]));
}

fn export_format(form: &Form) -> ExportFormat {
    let chosen = ExportFormat::ALL.into_iter().find(|format| format.name() == form.value(FieldName::Format));
    chosen.unwrap_or(ExportFormat::Markdown)
}

fn export_file(form: &Form, run: &Run) -> String {
    let extension = match export_format(form) {
        ExportFormat::Markdown => "md",
        ExportFormat::Html => "html",
        ExportFormat::Atif => "json",
        ExportFormat::Swebench => "jsonl",
    };
    form.optional(FieldName::File).unwrap_or_else(|| format!("{}.{extension}", run.name()))
}

pub fn open_always(model: &mut Model, request: RequestId, rules: &[String]) {
    let fields = vec![
        Field::text(FieldName::Rules, &rules.join("\n")),
        Field::choice(FieldName::Scope, ["this project", "this run"], ""),
    ];
    show(model, Form::new(FormKind::Always(request), fields));
}

pub fn press(model: &mut Model, intent: Option<Intent>, key: KeyEvent) -> Vec<Effect> {
    let Some(Overlay::Form(form)) = model.overlays.last_mut() else { return Vec::new() };
    form.is_edited |= intent.is_none();
    let is_busy = form.is_busy();
    let (count, is_tall) = (form.fields.len(), form.fields[form.focused].name.looks().1 > 1);
    let has_lines =
        matches!(&form.fields[form.focused].input, Input::Text(editor) if is_tall && editor.0.lines().len() > 1);
    match (intent, &mut form.fields[form.focused].input) {
        (Some(Intent::Back), _) => {
            if let Some(Overlay::Form(form)) = model.overlays.pop()
                && form.is_edited
                && !form.is_sent
            {
                model.form_drafts.push(Form { preparing: None, ..form });
            }
        }
        _ if is_busy => {}
        (Some(Intent::Submit | Intent::SubmitNow), _) => return submit(model),
        (Some(Intent::NextField), _) => form.focused = (form.focused + 1) % count,
        (Some(Intent::PreviousField), _) => form.focused = (form.focused + count - 1) % count,
        (Some(Intent::Down), _) if !has_lines => form.focused = (form.focused + 1).min(count - 1),
        (Some(Intent::Up), _) if !has_lines => form.focused = form.focused.saturating_sub(1),
        (Some(Intent::NewLine), _) if !is_tall => {}
        (_, Input::Text(editor)) => editor.press(intent, key),
        (_, Input::Choice { options, chosen }) => {
            *chosen = match key.code {
                KeyCode::Left => *chosen + options.len().saturating_sub(1),
                KeyCode::Right | KeyCode::Char(' ') => *chosen + 1,
                KeyCode::Char(first) => (*chosen + 1..=*chosen + options.len())
                    .find(|index| options[index % options.len()].starts_with(first))
                    .unwrap_or(*chosen),
                _ => *chosen,
            } % options.len().max(1);
        }
    }
    Vec::new()
}

fn submit(model: &mut Model) -> Vec<Effect> {
    let Some(Overlay::Form(form)) = model.overlays.last() else { return Vec::new() };
    let (is_sound, is_new_run) = (command(model, form).is_ok(), form.kind == FormKind::NewRun);
    // The proposal may have come after the form was opened.
    if is_sound && ((is_new_run && starting::propose_if_due(model)) || starting::offer_install(model)) {
        return Vec::new();
    }
    send(model)
}

pub fn finish_install(model: &mut Model, reply: &Result<Reply>) -> Vec<Effect> {
    let is_awaited = starting::prepared(model, reply).is_some();
    let start = if is_awaited { send(model) } else { Vec::new() };
    start.into_iter().chain(refresh_setup(model)).collect()
}

fn send(model: &mut Model) -> Vec<Effect> {
    let Some(Overlay::Form(form)) = model.overlays.last() else { return Vec::new() };
    let command = command(model, form);
    let Some(Overlay::Form(form)) = model.overlays.last_mut() else { return Vec::new() };
    form.problem = command.as_ref().err().map(ToString::to_string);
    let Ok(command) = command else { return Vec::new() };
    if let Some(reading) = starting::read_issue(form, command.clone()) {
        return vec![reading];
    }
    form.is_sent = true;
    let exported = if let FormKind::Export(run) = form.kind { model.runs.get(&run) } else { None };
    vec![Effect::Send(command, exported.map_or(Purpose::Form, |run| Purpose::Export(export_file(form, run).into())))]
}

fn command(model: &Model, form: &Form) -> Result<Command> {
    let (name, agent) = (form.value(FieldName::Name), form.value(FieldName::Agent));
    Ok(match form.kind {
        FormKind::NewRun => {
            let folder =
                form.optional(FieldName::Folder).map(|it| it.trim_start_matches("./").trim_end_matches('/').to_owned());
            let own = if model.project == model.own_project { model.subfolder.clone() } else { String::new() };
            let assignment = Assignment {
                project: model.project.clone(),
                after: split_names(&form.value(FieldName::After)),
                here: folder.is_some(),
                subfolder: folder.filter(|it| it != ".").unwrap_or(own),
                name,
                agent,
                task: form.value(FieldName::Task),
                approve: ApprovalMode::ALL
                    .into_iter()
                    .find(|mode| mode.name() == form.value(FieldName::Approve))
                    .unwrap_or_default(),
                goal: read_goal(form)?,
                model: form.optional(FieldName::Model),
                effort: form.optional(FieldName::Effort),
                plan_first: form.value(FieldName::Plan) == "yes",
                host: form.host(),
                ..Assignment::default()
            };
            assignment.check()?;
            let attempts = form.value(FieldName::Attempts).parse().ok().filter(|&attempts| attempts > 1);
            let shards = form.optional(FieldName::Shards).map(|text| text.parse()).transpose();
            match shards
                .map_err(|_| Problem::usage("Shards is not a number", "Give a whole number, or leave it empty."))?
            {
                Some(_) if attempts.is_some() => {
                    return Err(Problem::usage("shards cannot have attempts", "Choose one."));
                }
                shards => Command::starting(assignment, attempts, shards),
            }
        }
        FormKind::Fork(run, at) => {
            Command::Fork { run, at, name, agent, instruction: form.optional(FieldName::Instruction) }
        }
        FormKind::Goal(run) => {
            let unprotect = model.runs.get(&run).map(|run| run.assignment.goal.unprotect.clone()).unwrap_or_default();
            Command::Steer { run, order: Order::SetGoal(Box::new(Goal { unprotect, ..read_goal(form)? })) }
        }
        FormKind::Export(run) => Command::Export { run, format: export_format(form), mask: true },
        FormKind::Always(request) => {
            let rules = form
                .optional(FieldName::Rules)
                .ok_or_else(|| Problem::usage("there is no rule", "Give a command's leading words."))?;
            let scope = if form.value(FieldName::Scope) == "this run" { RuleScope::Run } else { RuleScope::Project };
            Command::ApproveAlways { request, rules: rules.lines().map(str::to_owned).collect(), scope }
        }
        FormKind::Commit(run) | FormKind::Branch(run) => {
            let wishes = CommitWishes {
                message: form.optional(FieldName::Message),
                no_verify: form.value(FieldName::Hooks) == "skip",
                keep_commits: form.value(FieldName::Commits) != "one",
            };
            let destination = match form.kind {
                FormKind::Commit(_) => Destination::Commit(wishes),
                _ => Destination::Branch { name: form.value(FieldName::Branch), wishes },
            };
            let despite_goal = model.runs.get(&run).is_some_and(|run| !run.is_goal_met());
            Command::Steer { run, order: Order::Accept { picks: Vec::new(), destination, force: false, despite_goal } }
        }
    })
}
