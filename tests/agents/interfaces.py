"""Claude Code and Codex in their own interfaces, in a pseudo-terminal: attach, --native, adopt and rewinding."""

import json
import platform
import time
from pathlib import Path

from bench import RUN, TASK, is_alive, wait_until
from model import Turn
from setups import Settings
from terminal import Terminal

DONE = Turn("Done.")
CHECK = "! grep -q wrong notes.txt"
# Of a user who has been through the first start.
AT_HOME = {
    "claude": {".claude.json": {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy-key"]}}},
    "codex": {".codex/config.toml": 'notice.model_migrations = { "gpt-5.5" = "gpt-6-sol" }\ntui.screen_reader_detection_done = true\n'},
}
IDLE = {"claude": "for shortcuts", "codex": "for shortcuts"}
DIALOG = {"claude": "Do you want to", "codex": "Would you like to"}
YES = {"claude": "1", "codex": "y"}


def prepare(bench):
    bench.configure('[rules]\ndeny = ["git push"]\n')
    bench.prepare(bench.agent.logged_in(bench.model.url).plus(Settings(home=AT_HOME[bench.agent.name])))


def attach(bench):
    terminal = Terminal(bench, bench.binary, "attach", RUN)
    await_interface(bench, terminal)
    return terminal


def await_interface(bench, terminal):
    terminal.sees(IDLE[bench.agent.name])
    wait_until(lambda: "Starting" not in bench.show()["now"], "the interface has started")


def ask(bench, terminal, words, *script):
    bench.model.script(*script)
    terminal.type(words)
    wait_until(lambda: bench.steps(summary=f"You: {words}"), "the prompt is in the feed")


def leave(terminal):
    terminal.type("/exit")
    terminal.ends()


def in_order(text, *parts):
    places = [text.find(part) for part in parts]
    assert -1 not in places and places == sorted(places), dict(zip(parts, places, strict=True))


def work_attached(bench):
    """From a run that is ready, to its accept."""
    agent, notes, name = bench.agent, bench.workspace / "notes.txt", bench.agent.name
    terminal = attach(bench)
    assert bench.show()["attached"] and "attached" in bench.foredeck("list")
    second = Terminal(bench, bench.binary, "attach", RUN)
    second.ends(1)
    second.sees("attached in another terminal")
    yield "attach, and only once"

    first, other = bench.asking("touch first.txt"), bench.asking("touch other.txt")
    script = [agent.shell("git push"), agent.shell(first), agent.shell(other), agent.edit(notes, "gamma", "wrong"), DONE]
    ask(bench, terminal, "Now do it by hand.", *script, agent.edit(notes, "wrong", "right"), Turn("Mended."))
    request = bench.request("approval")
    assert bench.step(command="git push")["status"] == "denied" and "git push` was denied" in bench.heard()
    yield "a deny rule holds there, and the model hears why"

    # What leaves the sandbox must be prepared first, for which Claude Code's dialog would not wait.
    has_card = bench.contained and name == "claude"
    terminal.sees("Foredeck needs you" if has_card else DIALOG[name])
    bench.foredeck("approve", request["id"])
    wait_until(lambda: bench.steps(command=other), "the next command asks")
    request = bench.request("approval")
    if has_card:
        terminal.sees("Foredeck needs you")
        terminal.press("\x1d")
    terminal.sees("y approve" if has_card else "touch other.txt")
    time.sleep(1)
    terminal.press("y" if has_card else YES[name])
    wait_until(lambda: bench.steps(command=other, status="ok"), "the command has run")
    for command, file in [(first, "first.txt"), (other, "other.txt")]:
        wait_until(lambda command=command: bench.step(command=command)["checkpoint"], "the step has its checkpoint")
        step = bench.step(command=command)
        assert (step["files"], step["permission"]) == ([file], {"by": "user"}), step
    yield "a request is answered from the inbox, and another in the terminal"

    bench.finish()
    assert bench.show()["progress"]["false_completions"] == 1 and notes.read_text().endswith("right\n")
    assert bench.step(summary="Mended.")["speaker"] == "agent"
    terminal.sees("Foredeck: ")
    yield "a premature done is sent back"

    bench.say("A word from outside.", agent.create(bench.workspace / "made/native.txt", "made there"), Turn("Heard it."))
    bench.finish()
    terminal.sees("Heard it.")
    assert "Leave that interface" in bench.refusal("accept", RUN)
    yield "say reaches it"

    leave(terminal)
    assert not bench.show()["attached"]
    bench.say("Back over the protocol.", DONE)
    bench.finish()
    in_order(bench.heard(), TASK, "Now do it by hand.", "touch first.txt", "Mended.", "A word from outside.", "Back over")
    yield "after leaving, the conversation goes on whole over ACP"

    step = next(step for step in bench.steps(kind="edit") if step["files"] == ["made/native.txt"])
    assert "+made there" in bench.foredeck("diff", RUN, "--step", str(step["step"]))
    bench.foredeck("rollback", RUN, "--to", str(step["step"] - 1))
    assert not (bench.workspace / "made/native.txt").exists()
    bench.say("Is it gone?", DONE)
    bench.finish()
    in_order(bench.heard(), TASK, "Now do it by hand.", "made there", "Back over", "rolled back", "Is it gone?")
    bench.foredeck("accept", RUN)
    assert sorted(path.name for path in bench.project.glob("*.txt")) == ["first.txt", "notes.txt", "other.txt"]
    yield "a step from there is rolled back, and the rest accepted"


def native(bench):
    prepare(bench)
    bench.start(lambda workspace: [bench.agent.edit(workspace / "notes.txt", "alpha", "ALPHA"), DONE], "--check", CHECK)
    bench.finish()
    settings = {path: path.read_bytes() for path in (bench.scratch / "home").glob(".*/*") if path.suffix in (".json", ".toml")}
    yield from work_attached(bench)
    assert not any(b"foredeck" in path.read_bytes().replace(bytes(bench.scratch), b"") for path in settings)
    yield "nothing of Foredeck's is in the user's settings"


def native_cut_off(bench):
    agent, gate = bench.agent, bench.scratch / "gate"
    prepare(bench)
    bench.start(lambda workspace: [agent.shell(f"sh slow.sh {gate}")], "--approve=all")
    wait_until(lambda: bench.steps(command=f"sh slow.sh {gate}"), "the slow command is a step")
    # A call that has only been announced would be cut off instead.
    bench.slow_command(gate)
    terminal = Terminal(bench, bench.binary, "attach", RUN)
    terminal.sees("Waiting: ")
    later = bench.scratch / "later"
    bench.model.script(Turn(call=agent.shell(f"sh slow.sh {later}"), after="moved to another program"))
    gate.touch()
    process = bench.slow_command(later)
    assert bench.step(command=f"sh slow.sh {gate}")["status"] == "ok"
    terminal.sees("slow.sh")
    yield "attach waits for the step, and the work goes on there"

    bench.model.script(agent.create(bench.workspace / "after.txt", "after the kill"), DONE)
    terminal.kill()
    wait_until(lambda: not is_alive(process), "the command has ended with the interface")
    bench.finish()
    assert not bench.show()["attached"] and bench.step(command=f"sh slow.sh {later}")["status"] == "failed"
    in_order(bench.heard(), TASK, str(gate), str(later), "after the kill")
    yield "a killed terminal gives the run back, and what was cut off goes on"

    terminal = attach(bench)
    ask(bench, terminal, "Add a regret.", agent.create(bench.workspace / "second.txt", "to be regretted"), DONE)
    bench.finish()
    before = bench.step(summary="You: Add a regret.")["step"] - 1
    bench.foredeck("rollback", RUN, "--to", str(before), "--rewind")
    wait_until(lambda: "regret" not in terminal.text(), "the interface has started again")
    await_interface(bench, terminal)
    ask(bench, terminal, "What is there?", DONE)
    bench.finish()
    in_order(bench.heard(), TASK, "after the kill", "What is there?")
    assert "You said earlier: Done." in bench.heard()
    assert "regret" not in bench.heard() and not (bench.workspace / "second.txt").exists()
    yield "a rollback while attached rewinds the conversation"

    ask(bench, terminal, "Wait again.", agent.shell(f"sh slow.sh {later}"), agent.shell("touch unasked.txt"))
    process = bench.slow_command(later)
    bench.kill_supervisor()
    later.touch()
    terminal.ends(1)
    terminal.sees("supervisor has stopped")
    wait_until(lambda: not is_alive(process), "the command has ended")
    assert (bench.show()["state"], bench.show()["attached"]) == ("interrupted", False)
    assert not (bench.workspace / "unasked.txt").exists()
    yield "nothing goes ahead without the supervisor"

    bench.foredeck("rollback", RUN, "--to", str(bench.step(summary="You: Add a regret.")["step"] + 2), "--rewind")
    bench.say("And now?", DONE)
    bench.finish()
    in_order(bench.heard(), "after the kill", "to be regretted", "And now?")
    assert "What is there?" not in bench.heard()
    yield "undoing that rollback brings its conversation back, over ACP"


def native_start(bench):
    agent, gate = bench.agent, bench.scratch / "gate"
    prepare(bench)
    terminal = Terminal(bench, bench.binary, "run", "--native", "--name", RUN, "--agent", agent.name, "--check", CHECK)
    await_interface(bench, terminal)
    ask(bench, terminal, TASK, agent.ask("Which way?", ["Up", "Down"]), agent.shell(f"sh slow.sh {gate}"))
    bench.foredeck("answer", bench.request("question")["id"], "Down")
    process = bench.begin_slow_command(gate)
    assert bench.show()["task"] == TASK and CHECK in bench.heard() and bench.heard().count(TASK) == 1
    assert "Down" in bench.heard().split("Use Down")[-1]
    yield "run --native takes its task there, and its question is answered from the inbox"

    terminal.press("\x1b")
    wait_until(lambda: bench.show()["state"] == "paused", "the run is paused")
    gate.touch()
    wait_until(lambda: not is_alive(process), "the command has ended")
    terminal.press("\x1a")
    terminal.ends()
    terminal.sees(f"{RUN} is paused")
    yield "Escape pauses the run, and Ctrl-Z leaves"

    bench.foredeck("discard", RUN, "--force")
    bench.model.script(Turn("All tidy."))
    terminal = Terminal(bench, bench.binary, "run", "--native", "Tidy them again.", "--name", "again", "--agent", agent.name)
    terminal.sees("All tidy.")
    assert bench.foredeck("wait", "again").strip() == "ready" and bench.heard().count("Tidy them again.") == 1
    leave(terminal)
    yield "run --native with a task"


def adopt(bench):
    agent = bench.agent
    prepare(bench)
    bench.model.script(agent.edit(bench.project / "notes.txt", "alpha", "ALPHA"), Turn("Begun outside."))
    programs = bench.environment["PATH"].split(":")[0]
    if agent.name == "claude":
        program = f"{programs}/../@anthropic-ai/claude-agent-sdk-linux-{'arm64' if is_arm() else 'x64'}/claude"
        outside = Terminal(bench, "env", "CLAUDE_CODE_SANDBOXED=1", program, "--permission-mode", "acceptEdits", TASK)
    else:
        trust = f'projects={{"{bench.project}"={{trust_level="trusted"}}}}'
        outside = Terminal(bench, "codex", "--no-daemon", "-c", trust, "--sandbox", "workspace-write", TASK)
    outside.sees("Begun outside.")

    def offers():
        return json.loads(bench.foredeck("adopt", "--list", "--json"))

    wait_until(lambda: offers() and "Begun outside." in Path(offers()[0]["file"]).read_text(), "its log is written")
    [offer] = offers()
    assert offer["running"] and offer["task"] == TASK
    assert "no conversation" in bench.refusal("adopt", "0000aaaa")
    adopted = bench.call("adopt", offer["id"], "--name", RUN, "--check", CHECK)
    assert adopted.stdout == f"{RUN}\n" and "still running" in adopted.stderr, adopted
    leave(outside)
    original, bench.workspace = Path(offer["file"]).read_bytes(), Path(bench.show()["workspace"])
    bench.reach("paused")
    assert (bench.workspace / "notes.txt").read_text().startswith("ALPHA") and bench.show()["task"] == TASK
    assert "+ALPHA" in bench.foredeck("diff", RUN, "--step", str(bench.step(kind="edit")["step"]))
    assert "before" in bench.refusal("rollback", RUN, "--to", "1")
    yield "a conversation that still runs is adopted as a fork, with its history"

    yield from work_attached(bench)
    in_order(bench.heard(), "Begun outside.", "The project has moved")
    assert Path(offer["file"]).read_bytes() == original and [it["running"] for it in offers()] == [False]
    yield "the original is as it was"

    imported = bench.foredeck("import", offer["file"]).strip()
    bench.foredeck("adopt", imported, "--name", "second")
    bench.foredeck("rollback", "second", "--to", "0", "--rewind")
    bench.model.script(DONE)
    bench.foredeck("say", "second", "From the import.")
    assert bench.foredeck("wait", "second").strip() == "ready"
    in_order(bench.heard(), TASK, "Begun outside.", "The project has moved", "From the import.")
    yield "an imported run is adopted"


def is_arm():
    return platform.machine() == "aarch64"


SCENARIOS = {"native": native, "native_cut_off": native_cut_off, "native_start": native_start, "native_adopt": adopt, "auto_native": native}
