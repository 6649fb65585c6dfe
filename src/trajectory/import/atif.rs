//! ATIF, Harbor's Agent Trajectory Interchange Format: one document, with the steps under `steps`.

use serde_json::{Map, Value};

use super::entry::{Call, Entries, Entry, Fact};
use super::json::{between, first, items, string, sum, task_in, text};
use super::reader::{Format, Reader};
use super::tools;
use crate::run::{Speaker, Step, StepKind, StepStatus};
use crate::text::{count, name_some, one_line, printable};

pub const FORMAT: Format = Format { name: "atif", agent: "", fits, reader: || Box::<Atif>::default() };

fn fits(record: &Value) -> bool {
    string(&record["schema_version"]).starts_with("ATIF")
        || (record["agent"].is_object() && record["steps"][0]["source"].is_string())
}

#[derive(Default)]
struct Atif {
    /// Calls are numbered anew, since an id need only be unique within its own step.
    calls: usize,
}

impl Reader for Atif {
    fn read(&mut self, record: &Value, entries: &mut Entries) {
        if !fits(record) {
            return entries.unknown("");
        }
        entries.push(Entry::Begin);
        let (agent, steps) = (&record["agent"], items(&record["steps"]));
        entries.text_fact(Fact::Agent, &agent["name"]);
        entries.text_fact(Fact::Model, &agent["model_name"]);
        entries.text_fact(Fact::Folder, agent["extra"].get("cwd").unwrap_or(&agent["extra"]["cwds"][0]));
        let ours = &record["extra"]["foredeck"];
        let unplaced = self.read_steps(record, entries);

        let (totals, metrics) = (&record["final_metrics"], || steps.iter().map(|step| &step["metrics"]));
        let cost = metrics().filter_map(|metrics| metrics["cost_usd"].as_f64()).reduce(|sum, cost| sum + cost);
        entries.fact(totals["total_cost_usd"].as_f64().or(cost).map(Fact::Cost));
        let tokens =
            metrics().filter_map(|it| sum(it, &["prompt_tokens", "completion_tokens"])).reduce(u64::saturating_add);
        let total = sum(totals, &["total_prompt_tokens", "total_completion_tokens"]).or(ours["tokens"].as_u64());
        entries.fact(total.or(tokens).map(Fact::Tokens));
        entries.fact(ours["milliseconds"].as_u64().map(Fact::Milliseconds));
        entries.text_fact(Fact::Instance, &ours["instance"]);
        entries.text_fact(Fact::Outcome, &ours["outcome"]);
        entries.text_fact(Fact::Submission, &ours["patch"]);
        unplaced.into_iter().for_each(|subagent| self.read(subagent, entries));
    }
}

impl Atif {
    /// Gives the embedded trajectories that no call refers to.
    fn read_steps<'a>(&mut self, trajectory: &'a Value, entries: &mut Entries) -> Vec<&'a Value> {
        let steps = items(&trajectory["steps"]);
        let mut embedded: Vec<_> = items(&trajectory["subagent_trajectories"]).iter().collect();
        let task = steps.iter().position(|step| step["source"] == "user");
        for (index, step) in steps.iter().enumerate() {
            entries.set_time(&step["timestamp"]);
            entries.text_fact(Fact::Model, &step["model_name"]);
            let message = text(&step["message"]);
            match (own_step(step, &message), string(&step["source"])) {
                (Some(entry), _) => entries.push(entry),
                (_, "user") if Some(index) == task && !trajectory["extra"]["foredeck"].is_object() => {
                    entries.say(Speaker::User, task_in(&message))
                }
                (_, "user") => entries.say(Speaker::User, &message),
                (_, "agent") => self.read_agent(step, &message, &mut embedded, entries),
                (_, "system") => read_system(step, &message, entries),
                (_, source) => entries.unknown(source),
            }
        }
        let is_embedded =
            |reference: &&Value| items(&trajectory["subagent_trajectories"]).iter().any(|it| refers(reference, it));
        let references = steps.iter().flat_map(|step| items(&step["observation"]["results"])).flat_map(references);
        let elsewhere = references.filter(|reference| !is_embedded(reference));
        let names: Vec<_> =
            elsewhere.map(|it| text(first(it, &["trajectory_path", "trajectory_id", "session_id"]))).collect();
        if !names.is_empty() {
            let subagents = count(names.len(), "subagent");
            entries.push(Entry::Note(format!("the steps of {subagents} are in other files: {}", name_some(&names, 2))));
        }
        embedded
    }

    fn read_agent(&mut self, step: &Value, message: &str, embedded: &mut Vec<&Value>, entries: &mut Entries) {
        let call = |call: &Value| {
            tools::call(string(&call["tool_call_id"]), string(&call["function_name"]), &call["arguments"])
        };
        let (words, calls) = match items(&step["tool_calls"]) {
            [] => calls_in_text(message).unwrap_or((message.to_owned(), Vec::new())),
            calls => (message.to_owned(), calls.iter().map(call).collect()),
        };
        entries.think(&text(&step["reasoning_content"]));
        entries.say(Speaker::Agent, &words);
        let results = items(&step["observation"]["results"]);
        let last = calls.len().saturating_sub(1);
        // Results that name no call go in order if there is one for each; otherwise they are one screen for them all.
        let is_named = |result: &&Value| calls.iter().any(|call| result["source_call_id"] == call.id);
        let (named, unnamed): (Vec<_>, Vec<_>) = results.iter().partition(is_named);
        if calls.is_empty() {
            unnamed.iter().for_each(|result| entries.notice(&text(&result["content"]), false));
        }
        let reply = self.calls.to_string();
        for (index, call) in calls.into_iter().enumerate() {
            let own = named.iter().filter(|result| result["source_call_id"] == call.id);
            let shared = unnamed
                .iter()
                .enumerate()
                .filter(|(at, _)| index == if unnamed.len() == last + 1 { *at } else { last });
            let results: Vec<_> = own.chain(shared.map(|(_, result)| result)).collect();
            let output = results.iter().map(|result| text(&result["content"])).collect::<Vec<_>>().join("\n");
            self.calls += 1;
            let id = self.calls.to_string();
            let mut ending = tools::ending(&id, &Value::String(output));
            ending.failed |=
                results.iter().any(|result| first(&result["extra"], &["is_error", "tool_result_is_error"]) == true);
            entries.push(Entry::Called(Call { id: id.clone(), reply: reply.clone(), ..call }));
            for reference in results.iter().flat_map(|result| references(result)) {
                if let Some(position) = embedded.iter().position(|trajectory| refers(reference, trajectory)) {
                    let outer = entries.parent.replace(id.clone());
                    let unplaced = self.read_steps(embedded.remove(position), entries);
                    embedded.extend(unplaced);
                    entries.parent = outer;
                }
            }
            entries.push(Entry::Ended(ending));
        }
    }
}

fn references(result: &Value) -> &[Value] {
    items(&result["subagent_trajectory_ref"])
}

fn refers(reference: &Value, trajectory: &Value) -> bool {
    reference["trajectory_id"].is_string() && reference["trajectory_id"] == trajectory["trajectory_id"]
}

/// A step that Foredeck exported comes back as it was.
fn own_step(step: &Value, message: &str) -> Option<Entry> {
    let ours = &step["extra"]["foredeck"];
    let known: Step = serde_json::from_value(ours.get("step")?.clone()).ok()?;
    let text = if known.kind == StepKind::Message {
        message.to_owned()
    } else if known.is_thinking {
        text(&step["reasoning_content"])
    } else {
        text(&step["observation"]["results"][0]["content"])
    };
    let step = Step { summary: printable(&known.summary), intent: known.intent.as_deref().map(printable), ..known };
    Some(Entry::Step {
        step,
        text,
        patch: string(&ours["patch"]).to_owned(),
        rolled_back_to: ours["rolled_back_to"].as_u64(),
    })
}

/// Agents without function calling write their calls into the reply: Terminus as JSON, OpenHands as tags.
fn calls_in_text(reply: &str) -> Option<(String, Vec<Call>)> {
    if let Some((words, rest)) = reply.split_once("<function=") {
        let (name, rest) = rest.split_once('>')?;
        let parameter =
            |part: &str| Some((part.split_once('>')?.0.to_owned(), between(part, ">", "</parameter>")?.into()));
        let arguments: Map<_, _> = rest.split("<parameter=").skip(1).filter_map(parameter).collect();
        return Some((words.to_owned(), vec![tools::call("", name, &Value::Object(arguments))]));
    }
    let reply: Value = serde_json::from_str(reply.get(reply.find('{')?..=reply.rfind('}')?)?).ok()?;
    let calls = reply["commands"].as_array()?.iter().map(|command| tools::call("", "bash_command", command)).collect();
    Some((format!("{}\n{}", string(&reply["analysis"]), string(&reply["plan"])), calls))
}

fn read_system(step: &Value, message: &str, entries: &mut Entries) {
    let results = items(&step["observation"]["results"]).iter().map(|result| &result["content"]);
    let (checks, others): (Vec<_>, Vec<_>) = results.partition(|content| content["passed"].is_boolean());
    if checks.is_empty() || !others.is_empty() {
        let parts: Vec<_> = std::iter::once(message.to_owned()).chain(others.into_iter().map(text)).collect();
        entries.notice(&parts.join("\n"), false);
    }
    for check in checks {
        let (status, verdict) =
            if check["passed"] == true { (StepStatus::Ok, "passed") } else { (StepStatus::Failed, "failed") };
        let summary =
            format!("Its harness checked `{}`: {verdict}", one_line(&printable(string(&check["command"])), 80));
        let (step, text) = (Step::new(StepKind::Verify, status, summary), text(&check["output"]));
        entries.push(Entry::Step { step, text, patch: String::new(), rolled_back_to: None });
    }
}
