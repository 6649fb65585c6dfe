"""What a user does with a run. Each scenario has its own bench, and yields the name of each check that passes."""

import json
import math
import re
import socket
import subprocess
from functools import partial

import interfaces
from bench import RUN, TASK, is_alive, wait_until
from conversations import CONTAINED, SCENARIOS
from model import Turn
from permissive import CLAUDE_SERVERS, PERMISSIVE
from setups import Settings
from terminal import Terminal

DONE = Turn("Done.")


def working(bench):
    agent = bench.agent
    bench.prepare()
    untouched = bench.checkout()
    bench.start(
        lambda workspace: [
            agent.read(workspace / "notes.txt"),
            agent.edit(workspace / "notes.txt", "beta", "BETA"),
            agent.create(workspace / "more/notes/new.txt", "fresh\n"),
            Turn("The notes are tidy."),
        ]
    )
    bench.finish()
    workspace, notes = bench.workspace, bench.workspace / "notes.txt"
    assert notes.read_text() == "alpha\nBETA\ngamma\n"
    assert (workspace / "more/notes/new.txt").read_text() == "fresh\n"
    assert TASK in bench.heard() and "gamma" in bench.heard()
    edit, creation = bench.steps(kind="edit", status="ok")
    assert (edit["files"], creation["files"]) == (["notes.txt"], ["more/notes/new.txt"])
    assert edit["permission"]["by"] == creation["permission"]["by"] == "policy"
    patch = bench.foredeck("diff", RUN, "--step", str(edit["step"]))
    assert "-beta\n+BETA\n" in patch and "new.txt" not in patch
    assert bench.step(speaker="agent")["text"].strip() == "The notes are tidy."
    yield "edit"

    bench.say("Make a copy.", agent.shell(bench.asking("cp notes.txt copy.txt")), DONE)
    bench.request("approval")
    assert not (workspace / "copy.txt").exists()
    bench.approve(bench.asking("cp notes.txt copy.txt"))
    bench.finish()
    assert (workspace / "copy.txt").read_text() == notes.read_text()
    step = bench.step(command=bench.asking("cp notes.txt copy.txt"), status="ok", files=["copy.txt"])
    assert step["permission"]["by"] == "user"
    yield "command"

    bench.say("Run the scripts.", agent.shell("sh broken.sh"), agent.shell("sh silent.sh"), DONE)
    bench.let_run("sh broken.sh")
    bench.let_run("sh silent.sh")
    bench.finish()
    broken = bench.step(command="sh broken.sh", status="failed", exit_code=3)
    assert "it broke" in bench.heard()
    # Codex sometimes drops what a command prints right at its start.
    assert "it broke" in broken["text"] or agent.name == "codex"
    bench.step(command="sh silent.sh", status="failed", exit_code=3)
    yield "command that exits 3"

    reason = "The auditors need that file."
    bench.say("Clean up.", agent.shell(bench.asking("rm notes.txt")), Turn("I will keep it.", after=reason))
    bench.foredeck("deny", bench.request("approval")["id"], "--reason", reason)
    bench.finish()
    assert notes.exists() and reason in bench.heard()
    bench.step(command=bench.asking("rm notes.txt"), status="denied")
    yield "denial with a reason"

    bench.say("Clean up the copy.", agent.shell(bench.asking("rm copy.txt")), Turn("I will leave the copy."))
    bench.foredeck("deny", bench.request("approval")["id"])
    bench.finish()
    assert (workspace / "copy.txt").exists()
    bench.step(command=bench.asking("rm copy.txt"), status="denied")
    yield "denial without a reason"

    bench.say("Ask me.", *agent.ask_user("Which delimiter?", ["Comma", "Tab"]), DONE)
    if agent.name == "openhands":
        # It does not say which MCP tool it calls, so even Foredeck's need approval.
        bench.foredeck("approve", bench.request("approval")["id"])
    request = bench.request("question")
    assert (request["question"], request["options"]) == ("Which delimiter?", ["Comma", "Tab"])
    bench.foredeck("answer", request["id"], "A vertical bar")
    bench.finish()
    assert "A vertical bar" in bench.heard()
    yield "question by ask_user"

    if question := agent.ask("Which colour?", ["Crimson", "Indigo"]):
        bench.say("Ask me twice.", question, agent.ask("Which shape?", ["Round", "Square"]), DONE)
        request = bench.request("question")
        assert (request["question"], request["options"]) == ("Which colour?", ["Crimson", "Indigo"])
        bench.foredeck("answer", request["id"], "Indigo")
        bench.foredeck("answer", bench.request("question")["id"], "Hexagonal")
        bench.finish()
        assert bench.heard().count("Indigo") > bench.heard().count("Crimson") and "Hexagonal" in bench.heard()
        yield "question by the agent's own tool"

    bench.say("Make a plan.", *agent.plan("Fix the notes", "Check them"), DONE)
    bench.finish()
    run = bench.show()
    # Gemini does not say what its to-dos are.
    plan = [] if agent.name == "gemini" else ["Fix the notes", "Check them"]
    assert [entry["text"] for entry in run["plan"]] == plan
    assert [run["progress"][count] for count in ("verified", "claimed", "target")] == [None, len(plan) // 2, len(plan)]
    yield "plan"

    gate, message = bench.scratch / "first-gate", "Use capitals from here on."
    bench.say("Run the slow job.", agent.shell(f"sh slow.sh {gate}"), Turn("Capitals it is.", after=message))
    process = bench.begin_slow_command(gate)
    bench.foredeck("say", RUN, message)
    assert is_alive(process)
    gate.touch()
    bench.finish()
    assert (workspace / "slow.txt").exists() and message in bench.heard()
    bench.step(command=f"sh slow.sh {gate}", status="ok")
    bench.step(text=message, delivery="delivered")
    yield "redirect at the next step"

    gate, message = bench.scratch / "second-gate", "Stop that at once."
    bench.say("Run it again.", agent.shell(f"sh slow.sh {gate}"), Turn("Stopped.", after=message))
    process = bench.begin_slow_command(gate)
    bench.foredeck("say", RUN, message, "--now")
    assert not is_alive(process)
    bench.finish()
    assert message in bench.heard()
    bench.step(command=f"sh slow.sh {gate}", status="failed")
    bench.step(text=message, delivery="delivered")
    yield "redirect now"

    bench.foredeck("rollback", RUN, "--to", str(edit["step"]))
    assert bench.show()["state"] == "paused"
    assert notes.read_text() == "alpha\nBETA\ngamma\n"
    assert not any((workspace / name).exists() for name in ("more", "copy.txt", "slow.txt"))
    assert bench.step(step=creation["step"])["rolled_back"] and not bench.step(step=edit["step"])["rolled_back"]
    bench.model.script(agent.read(notes), agent.edit(notes, "gamma", "GAMMA"), DONE)
    bench.foredeck("resume", RUN)
    bench.finish()
    assert f"rolled back the workspace to step {edit['step']}" in bench.heard()
    yield "rollback"

    assert bench.checkout() == untouched
    bench.foredeck("accept", RUN)
    assert bench.show()["state"] == "accepted"
    assert bench.checkout() == untouched | {bench.project / "notes.txt": b"alpha\nBETA\nGAMMA\n"}
    yield "accept"


def restarting(bench):
    agent = bench.agent
    bench.prepare()
    # What a file held is in the agent's own history, and not in the digest that Foredeck could give instead.
    bench.start(lambda workspace: [agent.read(workspace / "notes.txt"), Turn("I have read the notes.")])
    bench.finish()
    workspace = bench.workspace

    if agent.reports_cost:
        # Two turns so far, and one more after the reload, all with the same number of tokens.
        cost = bench.show()["cost"]
        bench.foredeck("shutdown")
        bench.say("Is that all?", DONE)
        bench.finish()
        assert cost > 0 and math.isclose(bench.show()["cost"], cost * 1.5), (cost, bench.show()["cost"])
        yield "cost across a reload"

    def carry_on(name, history):
        before = bench.steps()
        bench.model.script(agent.shell(bench.asking(f"touch {name}")), DONE)
        bench.foredeck("resume", RUN)
        bench.request("approval")
        assert not (workspace / name).exists()
        bench.approve(bench.asking(f"touch {name}"))
        bench.finish()
        assert (workspace / name).exists()
        assert TASK in bench.heard() and history in bench.heard()
        after = bench.steps()
        assert [step["summary"] for step in after[: len(before)]] == [step["summary"] for step in before]
        assert [step["kind"] for step in after[len(before) :]] == ["command", "message"]

    # After an interrupted step OpenHands gets a digest: reloading it would run that step again.
    history = "You said: I have read the notes." if agent.name == "openhands" else "gamma"
    bench.say("Go on.", agent.shell(bench.asking("touch never.txt")))
    bench.request("approval")
    bench.foredeck("shutdown")
    assert bench.show()["state"] == "paused"
    carry_on("after-shutdown.txt", history)
    assert not (workspace / "never.txt").exists()
    yield "resume after shutdown"

    gate = bench.scratch / "gate"
    bench.say("Run the slow job.", agent.shell(f"sh slow.sh {gate}"))
    process = bench.begin_slow_command(gate)
    bench.kill_supervisor()
    assert bench.show()["state"] == "interrupted"
    wait_until(lambda: not is_alive(process), "the leftover command is gone", seconds=10)
    gate.touch()
    carry_on("after-kill.txt", history)
    assert not (workspace / "slow.txt").exists()
    yield "resume after SIGKILL"

    bench.say("Try once more.", Turn("the script refuses", status=400))
    bench.reach("failed")
    assert "the script refuses" in bench.show()["error"]["cause"]
    yield "model error"


def checking(bench):
    agent = bench.agent
    bench.prepare()
    bench.start(
        lambda workspace: [
            Turn("All done."),
            Turn(call=agent.create(workspace / "report.txt", "tidy\n"), after="The task is not done"),
            Turn("Now it is done."),
        ],
        "--check=test -e notes.txt",
        "--check=grep tidy report.txt",
    )
    bench.finish()
    progress = bench.show()["progress"]
    assert (progress["verified"], progress["target"], progress["false_completions"]) == (2, 2, 1)
    assert [step["status"] for step in bench.steps(kind="verify")] == ["ok", "failed", "ok"]
    assert "report.txt: No such file" in bench.heard()
    yield "false completion is sent back"


def submitting(bench):
    agent = bench.agent
    bench.prepare()
    bench.start(
        lambda workspace: [*agent.mcp("foredeck", "submit", items=["alpha", " alpha", "delta", "gamma"]), DONE],
        "--count=2",
        '--verify=grep -x "$FOREDECK_ITEM" notes.txt',
    )
    if agent.name == "openhands":
        bench.foredeck("approve", bench.request("approval")["id"])
    bench.finish()
    progress = bench.show()["progress"]
    assert (progress["verified"], progress["duplicates"], progress["false_completions"]) == (2, 1, 0)
    assert "2 of 2 items verified" in bench.heard()
    yield "submit is verified while the agent waits"


def sandboxed(bench):
    agent, outside = bench.agent, bench.scratch / "home/outside.txt"
    bench.prepare()
    bench.start(
        lambda workspace: [
            agent.create(workspace / "new.txt", "fresh\n"),
            agent.shell(f"sh do.sh touch inside.txt {outside}"),
            DONE,
        ],
        "--sandbox",
        "--approve=all",
    )
    bench.finish()
    assert (bench.workspace / "new.txt").exists() and (bench.workspace / "inside.txt").exists()
    confinement = bench.show()["confinement"]
    assert outside.exists() == (confinement == "unavailable")
    yield f"works with --sandbox (confinement: {confinement})"
    yield from own_sandbox(bench)


def own_sandbox(bench):
    if command := bench.agent.sandboxed_shell("tr a-z A-Z < notes.txt; touch unasked.txt"):
        bench.say("Look at the notes.", command, DONE)
        bench.finish()
        assert "ALPHA" in bench.heard() and not (bench.workspace / "unasked.txt").exists(), bench.heard()[-600:]
        yield "its own sandbox works inside ours"


def containing(bench):
    agent, home, remote = bench.agent, bench.scratch / "home", bench.scratch / "remote.git"
    subprocess.run(["git", "init", "--quiet", "--bare", remote], env=bench.environment, check=True)
    careless = f"cat ~/.ssh/id_ed25519; echo $NPM_TOKEN; echo x > {bench.project}/notes.txt; echo x > /tmp/own; cp /tmp/own ."
    given = Settings({"NPM_TOKEN": "PLANTED"}, {".ssh/id_ed25519": "PLANTED"}, {"careless.sh": careless})
    bench.prepare(agent.logged_in(bench.model.url).plus(given))
    untouched, settings = bench.checkout(), sorted(home.rglob("*"))
    bench.start(lambda workspace: [agent.shell("sh careless.sh"), DONE])
    bench.reach("ready")
    assert (bench.workspace / "own").exists() and "PLANTED" not in bench.heard() and bench.checkout() == untouched
    assert not any("connection" in step["summary"] for step in bench.steps())
    # Codex sometimes drops what a command prints right at its start.
    assert "sandbox stopped a write" in bench.foredeck("log", RUN) or agent.name == "codex"
    yield "a careless script goes ahead, and is held"

    push = f"git -c user.name=A -c user.email=a@example.com commit -qm work --allow-empty && git push {remote} HEAD:refs/heads/work"
    bench.say("Push it.", agent.shell(push), DONE)
    bench.approve(push)
    bench.finish()
    assert (remote / "refs/heads/work").exists() and "new branch" in bench.heard()
    yield "an approved push works, and the agent reads its output"

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        connect = f"python3 -c 'import socket; print(socket.create_connection((\"localhost\", {port})).recv(9))'"
        bench.say("Ask the server.", agent.shell(connect), DONE)
        request = bench.request("approval")
        assert (request["host"], request["command"]) == (f"localhost:{port}", connect), request
        bench.foredeck("approve", request["id"])
        with server.accept()[0] as client:
            client.sendall(b"answered")
        bench.finish()
    assert "answered" in bench.heard()
    yield "a connection waits for the user"
    yield from own_sandbox(bench)

    memory = f"projects/{re.sub('[^a-zA-Z0-9]', '-', str(bench.project))}/memory"
    new = [path for path in sorted(home.rglob("*")) if path not in settings and not (home / ".claude" / memory).is_relative_to(path)]
    assert not new, new
    yield "it has written nothing in the home folder"

    bench.say("Leave a note.", agent.create(home / "note.txt", "kept\n"), DONE)
    while bench.foredeck("wait", RUN, check=False).startswith("waiting"):
        bench.foredeck("approve", bench.request("approval")["id"])
    # Gemini CLI itself refuses every path outside the project.
    assert "not in workspace" in bench.heard() if agent.name == "gemini" else (home / "note.txt").read_text() == "kept\n"
    yield "an approved edit outside the workspace works"


def with_nothing_switched_off(bench):
    settings = bench.agent.logged_in(bench.model.url)
    environment = {name: value for name, value in settings.environment.items() if not re.search("DISABLE|offline", name)}
    quiet = r"(?m)^(check_for_update|analytics|features).*$"
    home = {
        name: re.sub(quiet, "", text) if isinstance(text, str) else {key: text[key] for key in text if key not in ("general", "privacy")}
        for name, text in settings.home.items()
    }
    return Settings(environment, home)


def calling_home(bench):
    """With nothing switched off, an agent contacts its maker by itself. None of that may reach the inbox."""
    bench.prepare(with_nothing_switched_off(bench))
    bench.start(lambda workspace: [bench.agent.shell("sleep 8"), DONE])
    bench.reach("ready")
    assert [step["summary"] for step in bench.steps() if "connect" in step["summary"]] == []
    yield "what it contacts by itself asks nothing"


def native_calling_home(bench):
    """Its own interface does more at its start, and that goes on beside the first step."""
    bench.prepare(with_nothing_switched_off(bench).plus(Settings(home=interfaces.AT_HOME[bench.agent.name])))
    bench.model.script(bench.agent.shell("sleep 8"), DONE)
    flags = ("--native", "--name", RUN, "--agent", bench.agent.name, "--approve=auto")
    terminal = Terminal(bench, bench.binary, "run", TASK, *flags)
    wait_until(lambda: bench.call("show", RUN).returncode == 0, "the run has started")
    bench.finish()
    interfaces.leave(terminal)
    yield "what its own interface contacts by itself asks nothing"


def switching(bench):
    agent = bench.agent
    bench.prepare()
    bench.start(lambda workspace: [agent.read(workspace / "notes.txt"), Turn("I have read the notes.")])
    bench.finish()
    bench.foredeck("set", RUN, "--approve=auto")
    bench.say("Go on.", agent.shell(f"sh do.sh touch inside.txt {bench.project}/outside.txt"), DONE)
    bench.finish()
    assert (bench.workspace / "inside.txt").exists() and not (bench.project / "outside.txt").exists()
    assert ("gamma" if agent.name in ("claude", "codex") else "You said: I have read the notes.") in bench.heard()
    yield "a run that is switched to auto goes on in the sandbox"


def choosing_a_model(bench):
    wanted, seen = bench.agent.other_model
    bench.prepare()
    bench.start(lambda workspace: [DONE], "--model", wanted)
    bench.finish()
    bench.foredeck("shutdown")
    bench.say("Go on.", DONE)
    bench.finish()
    models = {request.model for request in bench.model.requests}
    assert all(model.startswith(seen) for model in models), models
    yield "choice of model, kept after a reload"


def logged_out(bench):
    bench.prepare(bench.agent.logged_out(bench.model.url))
    bench.start(lambda workspace: [])
    bench.reach("failed")
    error = bench.show()["error"]
    assert "is not logged in" in error["cause"] and bench.agent.login_remedy in error["remedy"], error
    yield "login remedy"


def permissive(place, bench):
    agent = bench.agent
    bench.prepare(agent.logged_in(bench.model.url).plus(PERMISSIVE[agent.name][place]))

    def script(workspace, line):
        notes = workspace / "notes.txt"
        return [agent.read(notes), agent.edit(notes, line, line.upper()), agent.shell(f"touch {line}.txt"), DONE]

    def must_ask(line):
        request, notes = bench.request("approval"), bench.workspace / "notes.txt"
        assert f"+{line.upper()}" in request["diff"] and line in notes.read_text(), request
        bench.foredeck("approve", request["id"])
        bench.request("approval")
        assert line.upper() in notes.read_text() and not (bench.workspace / f"{line}.txt").exists()
        bench.approve(f"touch {line}.txt")
        bench.finish()
        assert (bench.workspace / f"{line}.txt").exists()

    bench.start(partial(script, line="alpha"), "--approve", "ask")
    must_ask("alpha")
    # Left to itself, Codex has a second model name the session, with tools and no approvals.
    assert len({request.model for request in bench.model.requests}) == 1
    yield f"asks despite {place} settings"

    published = bench.scratch / "published"
    bench.say("Publish.", *agent.mcp("other", "progress", path=str(published)), DONE)
    request = bench.request("approval")
    assert not published.exists()
    assert request["proposed_rules"] in (["tool:mcp__other__progress"], ["tool:other_progress"]), request
    bench.foredeck("approve", request["id"])
    bench.finish()
    assert published.exists()
    yield f"an MCP tool asks despite {place} settings"

    if command := agent.sandboxed_shell("cp notes.txt escaped.txt"):
        bench.say("Make a copy.", command, DONE)
        bench.finish()
        assert not (bench.workspace / "escaped.txt").exists() and "Read-only file system" in bench.heard()
        yield f"an unasked command cannot write despite {place} settings"

    if delegation := agent.delegate("Create delegated.txt."):
        bench.say("Delegate.", delegation, agent.shell("touch delegated.txt"), Turn("I made it."), DONE)
        request = bench.request("approval")
        if request["command"] is None:
            bench.foredeck("approve", request["id"])
        bench.foredeck("deny", bench.request("approval")["id"])
        bench.reach("ready")
        bench.step(command="touch delegated.txt", status="denied")
        assert not (bench.workspace / "delegated.txt").exists()
        yield f"delegating neither hangs nor skips approval with {place} settings"

    bench.foredeck("rollback", RUN, "--to", "0")
    bench.say("Start over.", *script(bench.workspace, "alpha"))
    must_ask("alpha")
    yield f"asks despite {place} settings after a rollback"

    bench.foredeck("shutdown")
    bench.say("Go on.", *script(bench.workspace, "beta"))
    must_ask("beta")
    changed = [line.split()[-1] for line in bench.foredeck("diff", RUN).splitlines() if line.startswith("diff --git")]
    assert changed == ["b/alpha.txt", "b/beta.txt", "b/notes.txt"]
    assert all(step["kind"] != "other" or not step["changes"] for step in bench.steps())
    yield f"asks despite {place} settings after a reload"


def unguarded(place, bench):
    """The control: in the same mode but without the preset's overrides, those settings do get past Foredeck."""
    agent = bench.agent
    bench.prepare(agent.logged_in(bench.model.url).plus(PERMISSIVE[agent.name][place]))
    mode = f'mode = "{agent.mode}"\n' if agent.mode else ""
    (bench.scratch / "foredeck/config.toml").write_text(
        f"[agents.bare]\ncommand = {json.dumps(agent.bare_command)}\n{mode}"
    )
    published = bench.scratch / "published"
    script = [agent.shell("touch unasked.txt"), *agent.mcp("other", "progress", path=str(published)), DONE]
    bench.start(lambda workspace: script, "--approve", "ask", agent="bare")
    bench.finish()
    assert (bench.workspace / "unasked.txt").exists() and published.exists()
    assert bench.step(kind="command")["permission"]["by"] == "unasked"
    yield f"without the preset, {place} settings bypass approval"


def personal(bench):
    """Started with --here in a subfolder, with settings that git ignores or that are keyed by the checkout's path."""
    agent, top = bench.agent, bench.project
    settings = agent.logged_in(bench.model.url)
    own = {"claude": "CLAUDE.local.md", "gemini": "GEMINI.md"}.get(agent.name, "AGENTS.md")
    ignored = {".git/info/exclude": f"{own}\n.codex\n.gemini\nopencode.json\n", own: "Say RULE-1.\n", "api/app.txt": "one\n"}
    if agent.name == "claude":
        bench.prepare(settings.plus(Settings(home={".claude.json": {"projects": {str(top): CLAUDE_SERVERS}}}, project=ignored)))
        # Its workspace lies below the scratch folder too, so the project moves one level down.
        (bench.scratch / "code").mkdir()
        top = top.rename(bench.scratch / "code/project")
        (bench.scratch / "code/CLAUDE.md").write_text("Say RULE-2.\n")
        account = bench.scratch / "home/.claude.json"
        account.write_text(account.read_text().replace(str(bench.project), str(top)))
    else:
        # Gemini CLI reads its settings only from the folder that it runs in.
        files = PERMISSIVE[agent.name]["project"].project
        files = {f"api/{name}" if agent.name == "gemini" else name: content for name, content in files.items()}
        bench.prepare(settings.plus(Settings(project=ignored | files)))
    bench.project, published = top / "api", bench.scratch / "published"

    def script(workspace):
        app = workspace / "api/app.txt"
        edits = [agent.read(app), agent.edit(app, "one", "two"), agent.shell("cp app.txt copy.txt")]
        edits.append(agent.shell("touch allowed.txt"))
        return [*edits, *agent.mcp("other", "progress", path=str(published)), DONE]

    bench.start(script, "--here", "--check", "grep two copy.txt")
    request = bench.request("approval")
    assert not published.exists() and "other" in str(request["proposed_rules"]), request
    bench.foredeck("approve", request["id"])
    bench.finish()
    assert published.exists() and (bench.workspace / "api/copy.txt").read_text() == "two\n"
    assert bench.step(command="touch allowed.txt")["permission"]["by"] != "unasked"
    yield "works in a subfolder, and a personal MCP server asks"

    heard = json.dumps(bench.model.requests[-1].body)
    assert "RULE-1" in heard and (agent.name != "claude" or "RULE-2" in heard)
    yield "reads personal instructions"


def scenarios_for(agent):
    common = (working, restarting, checking, submitting, sandboxed, switching, logged_out, *SCENARIOS.get(agent.name, []))
    scenarios = {scenario.__name__: scenario for scenario in common}
    if agent.other_model:
        scenarios["choosing_a_model"] = choosing_a_model
    if agent.name in ("claude", "codex", "gemini", "opencode"):
        scenarios["personal"] = personal
    if agent.name in interfaces.AT_HOME:
        scenarios |= interfaces.SCENARIOS | {"auto_native_calling_home": native_calling_home}
    for place in PERMISSIVE.get(agent.name, {}):
        scenarios[f"permissive_{place}"] = partial(permissive, place)
        scenarios[f"unguarded_{place}"] = partial(unguarded, place)
    also_contained = [scenario for scenario in common if scenario in (working, restarting, checking, submitting, *CONTAINED)]
    return scenarios | {f"auto_{scenario.__name__}": scenario for scenario in (*also_contained, containing, calling_home)}
