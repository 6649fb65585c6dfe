"""What agents do in a long working conversation: background work, subagents, plan mode and slash commands."""

import json
import math
import re
import time
from pathlib import Path

from bench import RUN, TASK, is_alive, slow_process, wait_until
from model import DELEGATED, Turn
from model_formats import history, offered_tools
from setups import call, described

DONE = Turn("Done.")
TOOLBOX = Path(__file__).resolve().parents[2] / "src/toolbox/tools.txt"


def tools_in(request):
    """Also those that Claude Code only names until they are loaded, and those that Codex offers inside `exec`."""
    tools = offered_tools(request.body)
    names = {tool.get("name") or tool["type"] for tool in tools}
    for listing in re.findall(r"deferred tools.*?:((?:\\n\w+)+)", request.conversation):
        names.update(listing.split("\\n")[1:])
    for tool in tools:
        names.update(re.findall(r"declare const tools: \{ (\w+)\(", tool.get("description", "")))
    return {name for name in names if "foredeck" not in name and name not in ("ask_user", "progress", "submit", "give_up")}


def tools(bench):
    bench.prepare()
    bench.start(lambda workspace: [DONE])
    bench.finish()
    for model in bench.agent.models_with_other_tools:
        bench.foredeck("set", RUN, "--model", model)
        bench.say("Again.", DONE)
        bench.finish()
    lines = [line for line in TOOLBOX.read_text().splitlines() if not line.startswith("#")]
    known = {name for line in lines for name in line.split("|")[0].split()}
    offered = {name for request in bench.model.requests for name in tools_in(request)}
    assert len(offered) > 5 and offered <= known, f"no meaning in {TOOLBOX.name}: {sorted(offered - known)}"
    yield f"all {len(offered)} tools that it offers its model are known"


def talking(bench):
    agent = bench.agent
    bench.prepare()
    bench.start(lambda workspace: [Turn("It is tidy.", thinking="Let me look at alpha first.")])
    bench.finish()
    thought, answer = bench.step(thinking=True), bench.step(speaker="agent")
    assert "alpha first" in thought["text"] and answer["text"].strip() == "It is tidy."
    yield "thinking"

    bench.say("Now sort them.", DONE)
    bench.finish()
    assert TASK not in bench.heard().split("Now sort them.")[-1]
    assert not bench.model.side_requests, bench.model.side_requests[0].conversation[:300]
    yield "a follow-up goes as written, with no hidden request"

    first, second = bench.asking("touch first.txt"), bench.asking("touch second.txt")
    bench.say("Do both.", Turn(call=[agent.shell(first), agent.shell(second)]), DONE)
    for _ in range(2):
        bench.reach("waiting")
        request = json.loads(bench.foredeck("inbox", "--json"))[0]
        bench.foredeck("approve", request["id"])
    bench.finish()
    steps = [bench.step(command=command, status="ok") for command in (first, second)]
    assert sorted(file for step in steps for file in step["files"]) == ["first.txt", "second.txt"]
    assert {step["intent"] for step in steps} == {agent.intent}
    yield "parallel calls, each with its reason"

    bench.foredeck("set", RUN, "--approve", "all")
    bench.say("Once more.", agent.shell(bench.asking("touch third.txt")), DONE)
    bench.finish()
    assert bench.step(files=["third.txt"])["permission"]["by"] == "policy"
    yield "approval mode set in mid-run"

    if agent.compacts:
        bench.say("/compact", Turn("A summary of the work."))
        bench.reach("ready")
        bench.foredeck("shutdown")
        bench.say("What next?", DONE)
        bench.finish()
        assert "It is tidy." not in bench.heard() and "What next?" in bench.heard()
        yield "/compact, kept after a reload"

    bench.foredeck("say", RUN, "/clear")
    bench.say("The word is pelican.", DONE)
    bench.finish()
    bench.foredeck("shutdown")
    bench.say("Which word?", DONE)
    bench.finish()
    assert "pelican" in bench.heard() and TASK not in bench.heard() and "Do both." not in bench.heard()
    yield "/clear, kept after a reload"

    if agent.reports_cost:
        answers = len(bench.model.requests)
        cost = bench.show()["cost"]
        bench.say("And now?", DONE)
        bench.finish()
        one = bench.show()["cost"] - cost
        assert math.isclose(cost, one * answers), (cost, one, answers)
        yield "the cost is that of every request"

    wanted, seen = agent.other_model
    if agent.effort_field:
        bench.foredeck("say", RUN, "/effort low")
        bench.foredeck("shutdown")
        bench.say("Be quick.", DONE)
        bench.finish()
        assert bench.model.requests[-1].body[agent.effort_field]["effort"] == bench.show()["effort"] == "low"
        yield "/effort, kept after a reload"
    bench.foredeck("say", RUN, f"/model {wanted}")
    bench.foredeck("shutdown")
    bench.say("Go on.", DONE)
    bench.finish()
    assert bench.model.requests[-1].model.startswith(seen)
    yield "/model, kept after a reload"


def background(bench):
    agent, gate = bench.agent, bench.scratch / "gate"
    command = f"sh slow.sh {gate}; exit 3"
    bench.prepare()
    bench.configure("idle_seconds = 1")
    script = [agent.background(command), Turn("I am waiting for the job.")]
    bench.start(lambda workspace: script, "--approve=all", "--check=test -e slow.txt")
    wait_until(lambda: bench.steps(speaker="agent"), "the turn ends")
    process = slow_process(gate)
    time.sleep(4)
    step = bench.step(kind="command")
    assert (bench.show()["state"], step["status"], step["background"]) == ("working", "running", True)
    assert is_alive(process) and bench.show()["progress"]["false_completions"] == 0
    yield "a background command keeps the run working"

    bench.model.script(*([agent.shell("touch fix.txt"), DONE] if agent.wakes else []))
    gate.touch()
    bench.finish()
    if agent.reports_background_results:
        bench.step(step=step["step"], status="failed", exit_code=3)
    else:
        assert bench.step(step=step["step"])["summary"].endswith("result unknown")
    bench.step(files=["slow.txt"], author="agent", summary="In the background: Created slow.txt")
    assert (bench.workspace / "fix.txt").exists() == agent.wakes and bench.show()["progress"]["verified"] == 1
    yield "its end is shown" + (", and the agent that wakes is supervised" if agent.wakes else "")

    bench.say("Serve it.", agent.background("python3 -m http.server 0"), Turn("It is being served."))
    bench.finish()
    assert bench.step(command="python3 -m http.server 0")["status"] == "running"
    yield "a server does not hold the run"


def scheduling(bench):
    soon = call("CronCreate", cron="* * * * *", prompt="Check the build.", recurring=False)
    much_later = call("CronCreate", cron="7 3 1 1 *", prompt="Check it again.", recurring=False)
    bench.prepare()
    bench.configure("idle_seconds = 1")
    # The first turn must be over before the prompt is due, at the next full minute.
    wait_until(lambda: time.localtime().tm_sec < 35, "a minute begins", seconds=60)
    script = [call("ToolSearch", query="select:CronCreate"), soon, DONE]
    bench.start(lambda workspace: script, "--approve=all")
    bench.finish()
    bench.model.script(bench.agent.shell("touch later.txt"), much_later, DONE)
    bench.step(summary="The agent will wake later for its scheduled prompt: Check the build.")
    wait_until((bench.workspace / "later.txt").exists, "the scheduled prompt comes", seconds=150)
    wait_until(lambda: not bench.model.turns, "the turn ends")
    bench.finish()
    bench.step(files=["later.txt"], author="agent")
    yield "a prompt that it schedules comes, although it has been idle"

    bench.foredeck("shutdown")
    bench.step(summary="The agent was ended, so its scheduled prompts will not wake it")
    yield "the feed says when a scheduled prompt cannot come"


def subagents(bench):
    agent, gate = bench.agent, bench.scratch / "gate"
    reason, message = "The auditors need that file.", "Leave the notes alone."
    bench.prepare()
    bench.model.script_subagent(
        agent.subagent_shell(bench.asking("rm notes.txt")),
        Turn(call=agent.subagent_shell(f"sh slow.sh {gate}"), after=reason),
        Turn("The helper is done.", after=message),
    )
    script = [agent.subagent(f"{DELEGATED} clean up."), Turn("A helper is on it.")]
    bench.start(lambda workspace: script, "--model", agent.model_with_subagents)
    bench.foredeck("deny", bench.request("approval")["id"], "--reason", reason)
    if not agent.subagents_hear:
        bench.reach("ready")
        parent = bench.step(command=bench.asking("rm notes.txt"), status="denied")["parent"]
        assert "stopped" in bench.step(step=parent)["summary"] and reason in bench.heard()
        yield "a subagent is a branch and asks; a denial stops it, and the agent hears the reason"
        return
    bench.begin_slow_command(gate)
    parent = bench.step(command=bench.asking("rm notes.txt"), status="denied")["parent"]
    assert bench.step(step=parent)["status"] == "running" and bench.show()["state"] == "working"
    yield "a subagent is a branch, asks, and hears a denial's reason"

    bench.foredeck("say", RUN, message)
    time.sleep(1)
    gate.touch()
    bench.reach("ready")
    assert not bench.model.subagent_turns and (bench.workspace / "notes.txt").exists()
    bench.step(command=f"sh slow.sh {gate}", status="ok", parent=parent, files=["slow.txt"])
    bench.step(step=parent, status="ok")
    yield "a redirect reaches a subagent at its next step"


def claude_planning(bench):
    bench.prepare()
    bench.start(lambda workspace: [call("EnterPlanMode"), Turn("I am planning.")], "--approve=ask")
    bench.finish()
    plan_file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", bench.heard())[0]
    write = bench.agent.create(Path(plan_file), "# Plan\n1. Drop the notes\n")
    again = Turn(call=call("ExitPlanMode"), after="Keep a copy")
    bench.say("Write it down.", write, call("ExitPlanMode"), again, bench.agent.shell("touch done.txt"), DONE)
    yield from decide_plan(bench)


def codex_planning(bench):
    plan = Turn("<proposed_plan>\n# Plan\n1. Drop the notes\n</proposed_plan>")
    bench.prepare()
    bench.start(lambda workspace: [DONE], "--approve=ask")
    bench.finish()
    bench.say("/plan")
    bench.reach("ready")
    bench.say("Make a plan.", plan, Turn(plan.text, after="Keep a copy"), bench.agent.shell("touch done.txt"), DONE)
    yield from decide_plan(bench)


def gemini_planning(bench):
    bench.prepare()
    bench.start(lambda workspace: [call("enter_plan_mode", reason="It is large"), Turn("I am planning.")])
    bench.finish()
    state = bench.scratch / "home/.gemini/tmp"
    folder = state / next(bench.seen_at(state).glob("**/plans")).relative_to(bench.seen_at(state))
    bench.foredeck("set", RUN, "--approve=ask")
    write = bench.agent.create(folder / "plan.md", "# Plan\n1. Drop the notes\n")
    leave = call("exit_plan_mode", plan_filename="plan.md")
    bench.say("Write it down.", write, leave, Turn(call=leave, after="Keep a copy"), bench.agent.shell("touch done.txt"), DONE)
    yield from decide_plan(bench)


def decide_plan(bench):
    request = bench.request("approval")
    assert "Drop the notes" in request["plan"], request
    bench.foredeck("deny", request["id"], "--reason", "Keep a copy")
    request = bench.request("approval")
    assert "Drop the notes" in request["plan"], request
    bench.foredeck("approve", request["id"])
    bench.approve("touch done.txt")
    bench.finish()
    assert (bench.workspace / "done.txt").exists()
    yield "its own plan mode gives the plan card, and it asks again afterwards"


def claude_tools(bench):
    bench.prepare()
    bench.configure('[rules]\ndeny = ["touch denied"]')
    monitor = call("Monitor", command="touch denied", description="Watch", timeout_ms=2000)
    bench.start(lambda workspace: [call("ToolSearch", query="select:Monitor"), monitor, DONE], "--approve=all")
    bench.finish()
    bench.step(command="touch denied", status="denied")
    assert not (bench.workspace / "denied").exists()
    yield "a deny rule holds for Monitor"

    questions = [
        described("Which colours?", ["Crimson", "Indigo", "Ochre"]) | {"multiSelect": True},
        described("Which shape?", ["Round", "Square"]) | {"multiSelect": False},
    ]
    bench.say("Ask me.", call("AskUserQuestion", questions=questions), DONE)
    bench.foredeck("answer", bench.request("question")["id"], "Crimson, Ochre")
    bench.foredeck("answer", bench.request("question")["id"], "Square")
    bench.finish()
    answer = json.dumps(history(bench.model.requests[-1].body)[-2:]).split("tool_result")[-1]
    assert "Crimson, Ochre" in answer and "Square" in answer and "Indigo" not in answer, answer
    yield "a question with several choices, and the next of the same call"

    gate = bench.scratch / "gate"
    bench.say("Start it.", bench.agent.background(f"sh slow.sh {gate}"), Turn("It runs."))
    wait_until(lambda: bench.steps(text="It runs."), "the turn ends")
    task = re.findall(r"with ID: (\w+)", bench.heard())[-1]
    bench.say("Stop it.", call("ToolSearch", query="select:TaskStop"), call("TaskStop", task_id=task), DONE)
    bench.finish()
    assert bench.step(command=f"sh slow.sh {gate}")["status"] != "running"
    assert not any("Used the tool" in step["summary"] for step in bench.steps())
    yield "stopping its background command ends the wait"


def budget(bench):
    agent = bench.agent
    bench.prepare()
    costly = [Turn(call=agent.shell(f"touch {number}.txt"), tokens=10_000) for number in range(30)]
    bench.start(lambda workspace: costly, "--approve=all", "--max-cost=1")
    alert, spent = bench.request("alert"), bench.show()["cost"]
    made = len(list(bench.workspace.glob("[0-9]*.txt")))
    assert "$1.00" in alert["summary"] and 1 <= spent < 1.7 and made < 10, (alert, spent, made)
    yield "a cost budget holds within one turn"

    bench.foredeck("resume", RUN)
    bench.request("alert")
    assert spent + 0.7 < bench.show()["cost"] < spent + 1.7, (spent, bench.show()["cost"])
    yield "resuming grants the budget once more"


def late_cost(bench):
    bench.prepare()
    bench.start(lambda workspace: [Turn("Done.", tokens=60_000)], "--max-cost=1")
    # The cost comes a moment before the turn's end, so the budget may or may not hold the run in between.
    assert bench.foredeck("wait", RUN, "--timeout", "120", check=False).strip() in ("ready", "waiting")
    assert "only when a turn ends" in bench.steps()[0]["summary"] and bench.show()["cost"] > 1
    yield "the run says at its start that one turn can pass the budget"


SCENARIOS = {
    "claude": [tools, talking, background, scheduling, subagents, claude_planning, claude_tools, budget],
    "codex": [tools, talking, background, subagents, codex_planning],
    "opencode": [tools, talking, late_cost],
    "gemini": [tools, talking, background, gemini_planning],
}
# These are played in `auto` too.
CONTAINED = [talking, background, subagents, claude_planning, codex_planning, gemini_planning]
