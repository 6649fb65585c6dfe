"""Runs in pods. Start it through run.sh, which provides the cluster. The agents are scripted, apart from Claude Code."""

import json
import os
import shutil
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from model import ScriptedModel, Turn
from setups import SETUPS
from user import User, eventually


def edit(path, text="x\n"):
    return {"edit": path, "text": text}


def decisions(user):
    user.admin("create", "secret", "generic", "keys", "--from-literal=POD_KEY=from the secret")
    user.host("keyed", secret="keys", cpu=0.2, memory="1Gi")
    user.shell("echo draft > draft.txt; echo token > .env; echo 'copy = \".env\"' > .foredeck.toml")
    look = "id -u > facts.txt; cat draft.txt .env >> facts.txt; test -e /var/run/secrets || echo no token >> facts.txt"
    commit = {"run": "git add right.txt; git -c user.name=A -c user.email=a@example.com commit -qm 'From the pod'", "ask": False}
    turn = [{"run": look}, {"question": "Which?", "options": ["Red", "Blue"]}, {**edit("wrong.txt"), "ask": False}]
    user.start("far", turn, [{**edit("right.txt"), "ask": False}, commit], host="keyed", flags=["--approve=ask", "--check=test -e facts.txt"])
    question = user.request("far", "question")
    assert not user.pods()
    user.foredeck("answer", question, "Send them")
    approval = user.request("far", "approval")
    pod = user.admin("get", "pod", user.json("show", "far")["pod"], "--output=json")
    assert json.loads(pod)["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "200m", "memory": "1Gi"}
    assert "from the secret" not in pod and "stays at home" not in pod
    user.foredeck("approve", approval)
    user.foredeck("answer", user.request("far", "question"), "Blue")
    user.settles("far", "ready")
    environment = user.heard("far")[0]["environment"]
    assert (environment["POD_KEY"], environment.get("LOCAL_KEY")) == ("from the secret", None)

    user.has_no_pod()
    assert "wrong.txt" in user.foredeck("diff", "far") and "wrong.txt" in user.json("review", "far")["files"]
    steps = map(json.loads, user.foredeck("log", "far", "--json").splitlines())
    wrong = next(step["step"] for step in steps if "wrong.txt" in step["summary"])
    user.foredeck("rollback", "far", "--to", str(wrong - 1))
    user.foredeck("say", "far", "Do it right")
    user.settles("far", "ready")
    user.has_no_pod()
    user.foredeck("accept", "far", "--commit")
    assert user.shell("git log --format=%B -1").startswith("From the pod")
    assert user.read("facts.txt") == "1000\ndraft\ntoken\nno token\n"
    assert (user.project / "right.txt").exists() and not (user.project / "wrong.txt").exists()


def pods_deleted(user):
    gate = user.shared / "gate"
    turns = [[edit("a.txt"), {"await": str(gate)}], [edit("b.txt"), {"await": str(gate)}], [edit("c.txt"), {"say": "Shall I go on?"}]]
    user.start("far", *turns)
    # Once with notice, as an eviction gives it, and once without.
    for name, flags in [("a.txt", []), ("b.txt", ["--force", "--grace-period=0"])]:
        eventually(f"{name} to come home", lambda name=name: name in user.foredeck("diff", "far"))
        user.delete_pod("far", *flags)
    user.settles("far", "ready")
    last_prompt = [message for message in user.heard("far") if message.get("method") == "session/prompt"][-1]
    assert "The task of far" in str(last_prompt) and "b.txt" in str(last_prompt)
    assert user.foredeck("log", "far").count("Its pod was deleted") == 2
    # It has ended on a question, so it still has its pod.
    user.delete_pod("far", "--force", "--grace-period=0")
    user.foredeck("accept", "far")
    assert user.shell("git status --short") == "?? a.txt\n?? b.txt\n?? c.txt\n"


def asleep(user):
    gate = user.shared / "gate"
    user.start("far", [edit("a.txt"), {"await": str(gate)}, edit("b.txt"), {"run": f"touch {user.shared}/done"}])
    eventually("the first edit", lambda: "a.txt" in user.foredeck("diff", "far"))
    user.log_in("expired")
    user.foredeck("shutdown")
    gate.touch()
    eventually("the run to go on alone", (user.shared / "done").exists)
    user.says("far", "login to the cluster has expired", "Log in again")
    user.log_in(user.token)
    user.settles("far", "ready")
    user.foredeck("accept", "far")
    assert user.shell("git status --short") == "?? a.txt\n?? b.txt\n"


def only_copies_and_leftovers(user):
    user.start("far", [edit("a.txt"), edit("reports/result.md")], flags=["--approve=auto"])
    while user.foredeck("wait", "far", check=False).strip() == "waiting":
        user.foredeck("approve", user.request("far", "approval"))
    shown = user.json("show", "far")
    assert "`auto` acts as `edits`" in str(shown["caveats"]), shown
    eventually("the pod to be kept", lambda: "Its pod stays, because no checkpoint has reports/" in user.foredeck("log", "far"))
    labels = json.loads(user.admin("get", "pod", shown["pod"], "--output=json"))["metadata"]["labels"]
    for name, own in [("leftover", labels), ("strangers", labels | {"foredeck/owner": "somebody-else"})]:
        user.admin("run", name, "--image=localhost/pause:test", "--labels", ",".join(f"{key}={it}" for key, it in own.items()))
    user.foredeck("accept", "far")
    user.foredeck("gc")
    eventually("the leftover to go", lambda: sorted(user.pods()) == [shown["pod"], "strangers"])
    user.foredeck("accept", "far", "reports/")
    assert user.read("reports/result.md") == "x\n"
    user.foredeck("gc")
    eventually("the run's pod to go", lambda: user.pods() == ["strangers"])
    user.admin("delete", "pod", "strangers", "--grace-period=1")


def obstacles(user):
    user.host("huge", cpu=999)
    user.host("misspelt", image="localhost/nowhere:1")
    user.host("keyless", secret="absent")
    user.host("small", memory="100Mi")
    other = user.shared / "other/foredeck"
    other.parent.mkdir()
    other.write_text('#!/bin/sh\n/opt/bin/foredeck "$@" | sed -u \'s/"version":"[0-9.]*"/"version":"9.9.9"/\'\n')
    other.chmod(0o755)
    user.host("other", variables=[("PATH", f"{other.parent}:/usr/bin")])
    for host in ("huge", "misspelt", "keyless", "other"):
        user.start(host, [edit("a.txt")], host=host)
    user.configure("[agents.greedy]\ncommand = ['python3', '-c', 'b\"x\" * (1 << 30)']")
    user.foredeck("run", "Work", "--name=small", "--agent=greedy", "--host=small")
    user.says("huge", "queued", "unschedulable", "Insufficient cpu", "Lower `cpu`")
    user.says("keyless", "queued", 'secret "absent" not found')
    user.says("misspelt", "image cannot be pulled", "Check `image`")
    user.says("other", "failed", "another version of Foredeck: 9.9.9", "Build it again")
    user.says("small", "failed", "ran out of memory", "Raise `memory`")
    user.admin("create", "secret", "generic", "absent")
    user.settles("keyless", "ready")
    user.foredeck("discard", "huge")
    user.says("misspelt", "failed")


def refusals(user):
    def doctor():
        return next(it for it in user.json("doctor")["findings"] if it["name"] == "host fleet")

    assert doctor()["status"] == "ok", doctor()
    user.admin("create", "quota", "team", "--hard=pods=0")
    eventually("the quota to hold", lambda: "quota has no room" in doctor()["detail"])
    user.start("far", [edit("a.txt")])
    user.says("far", "queued", "quota has no room", "have the quota raised")
    user.foredeck("pause", "far")
    user.admin("delete", "quota", "team")
    user.admin("patch", "role", "foredeck", "--type=json", '--patch=[{"op": "remove", "path": "/rules/1"}]')
    assert doctor()["detail"] == "your account is forbidden to create pods/exec"
    user.foredeck("resume", "far")
    user.says("far", "failed", "forbidden to your account", "pods/exec", "rbac.yaml")
    user.log_in("expired")
    user.foredeck("resume", "far")
    user.says("far", "failed", "login to the cluster has expired")


def shards(user):
    user.host("pair", max_running=2)
    user.shell("seq 6 > items.txt")
    work = {"run": 'for item in $((${FOREDECK_RUN#*-} * 2 - 1)) $((${FOREDECK_RUN#*-} * 2)); do touch $item.done; done'}
    user.start("all", *[[work]] * 3, host="pair", flags=["--approve=all", "--items=items.txt", "--verify=test -e $FOREDECK_ITEM.done", "--shards=3"])
    most = 0
    while user.json("show", "all")["state"] in ("queued", "starting", "working"):
        most = max(most, len(user.pods()))
    assert most == 2
    assert user.json("show", "all")["group"] == {"name": "all", "verified": 6, "target": 6, "merged": True}
    user.foredeck("land", "all")
    assert len(list(user.project.glob("*.done"))) == 6


def claude_code(user):
    claude, model = SETUPS["claude"], ScriptedModel(os.environ["CLUSTER_GATEWAY"])
    keys = [f"--from-literal={name}={value}" for name, value in claude.logged_in(model.url).environment.items()]
    user.admin("create", "secret", "generic", "keys", *keys)
    agents = Path(os.environ["AGENTS"])
    mounts = [(agents / "claude", "/claude"), ((agents / "node/bin/node").resolve().parents[1], "/node")]
    path = "/opt/bin:/claude/node_modules/.bin:/node/bin:/usr/bin"
    user.host("real", mounts, [("PATH", path), ("OPENSSL_CONF", "/dev/null")], secret="keys")
    model.script(Turn("All done."), claude.shell("sed -i s/alpha/ALPHA/ notes.txt"), Turn("Now it is done."))
    user.foredeck("run", "Shout", "--name=real", "--agent=claude", "--host=real", "--approve=ask", "--check=grep ALPHA notes.txt")
    user.foredeck("approve", user.request("real", "approval"))
    user.settles("real", "ready")
    assert not model.turns and user.json("show", "real")["progress"]["false_completions"] == 1
    user.foredeck("accept", "real")
    assert user.read("notes.txt") == "ALPHA\nbeta\n"
    model.close()


SCENARIOS = [obstacles, shards, pods_deleted, decisions, claude_code, asleep, refusals, only_copies_and_leftovers]


def play(scenario):
    began, user = time.monotonic(), User(scenario.__name__)
    try:
        scenario(user)
        user.has_no_pod()
    except (AssertionError, LookupError, OSError, StopIteration, ValueError):
        runs = user.foredeck("list", check=False)
        print(f"FAILED  {scenario.__name__}\n{traceback.format_exc()}{runs}Its files are kept in {user.scratch}\n", flush=True)
        return False
    finally:
        user.foredeck("shutdown", check=False)
    shutil.rmtree(user.scratch)
    print(f"ok      {scenario.__name__} ({time.monotonic() - began:.0f} s)", flush=True)
    return True


def main():
    by_name = {scenario.__name__: scenario for scenario in SCENARIOS}
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(play, [by_name[name] for name in sys.argv[1:]] or SCENARIOS))
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
