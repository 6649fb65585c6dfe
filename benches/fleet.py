"""Takes a backlog through shards in pods, with three pods deleted and the local supervisor killed once.

The agent is the simulation in benches/goals. docs/hosts.md gives the command and the results.
"""

import argparse
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

VERIFY = 'read -r line < "answers/$FOREDECK_ITEM" && [ "$line" = "$FOREDECK_ITEM=$(($FOREDECK_ITEM))" ]'
# Keeps a copy of what passes between the supervisor and each pod.
METER = """#!/bin/sh
case $1 in exec) ;; *) exec {kubectl} "$@" ;; esac
tee -a {folder}/$4.sent | {kubectl} "$@" | tee -a {folder}/$4.received
"""


class Fleet:
    def __init__(self, scratch: Path, agent: Path) -> None:
        self.project, self.state, self.traffic, tools = (scratch / name for name in ("sums", "foredeck", "traffic", "bin"))
        for folder in (self.state, self.traffic, tools):
            folder.mkdir()
        (tools / "kubectl").write_text(METER.format(kubectl=shutil.which("kubectl"), folder=self.traffic))
        (tools / "kubectl").chmod(0o755)
        shutil.copy(agent, tools / "simulated")
        self.environment = os.environ | {"FOREDECK_HOME": str(self.state), "PATH": f"{tools}:{os.environ['PATH']}"}
        (self.state / "pod.yaml").write_text(f"""spec:
  volumes: [{{name: usr, hostPath: {{path: /usr}}}}, {{name: agent, hostPath: {{path: {tools}}}}}]
  containers: [{{name: run, volumeMounts: [{{name: usr, mountPath: /usr}}, {{name: agent, mountPath: /agent}}]}}]
""")
        (self.state / "config.toml").write_text(f"""[hosts.fleet.kubernetes]
image = "{os.environ["CLUSTER_IMAGE"]}"
template = "pod.yaml"
[agents.simulated]
command = ["/agent/simulated", "--simulate"]
env = {{SIMULATED_SEED = "1", SIMULATED_SHARD = "1", SIMULATED_REPORT = "/tmp/report"}}
""")

    def call(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self.project, env=self.environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(command)}: {done.stdout}{done.stderr}")
        return done.stdout

    def foredeck(self, *arguments: str) -> str:
        return self.call(os.environ["FOREDECK_BINARY"], *arguments)

    def runs(self) -> list[Any]:
        return list(json.loads(self.foredeck("list", "--json")))

    def supervisor(self) -> int:
        return int((self.state / "state/supervisor.lock").read_text())

    def pods(self) -> list[str]:
        return self.call("kubectl", "get", "pods", "--output=name").split()

    def first_action(self, run: str) -> float:
        """The simulation acts as soon as it is prompted."""
        steps = map(json.loads, self.foredeck("log", run, "--json").splitlines())
        return float(next(step["at"] for step in steps if step["author"] == "agent")) / 1000


def megabytes(process: Path) -> float:
    """Its share of memory, so that a program's code counts once however many processes have it."""
    lines = (process / "smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1000


def links() -> list[float]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cmdline").read_bytes().partition(b"\0")[2].startswith(b"exec\0"):
                found.append(megabytes(process))
        except (OSError, StopIteration):
            continue
    return found


def until(is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 900
    while not is_done():
        if time.monotonic() > deadline:
            raise SystemExit("The fleet has not got on for 15 minutes.")
        time.sleep(0.5)


def measure(fleet: Fleet, items: list[str], shards: int) -> None:
    fleet.runs()
    idle, began = megabytes(Path(f"/proc/{fleet.supervisor()}")), time.time()
    goal = ["--items=sums.txt", f"--verify={VERIFY}", f"--shards={shards}"]
    names = fleet.foredeck("run", "Add up", "--name=sums", "--agent=simulated", "--host=fleet", "--approve=all", *goal)
    deleted: set[str] = set()
    peak, was_killed = (0, 0.0, 0.0), False

    def disturb() -> bool:
        nonlocal peak, was_killed
        runs, open_links = fleet.runs(), links()
        if not was_killed and open_links:
            peak = max(peak, (len(open_links), statistics.mean(open_links), megabytes(Path(f"/proc/{fleet.supervisor()}"))))
        busy = [run for run in runs if run["state"] == "working" and run["pod"] and run["changes"]["files"] > 0]
        for run in [run for run in busy if run["name"] not in deleted][: 3 - len(deleted)]:
            fleet.call("kubectl", "delete", "pod", run["pod"], "--force", "--grace-period=0")
            deleted.add(run["name"])
        if not was_killed and len(deleted) == 3 and runs[-1]["group"]["verified"] > len(items) // 3:
            os.kill(fleet.supervisor(), signal.SIGKILL)
            was_killed = True
        return runs[-1]["state"] not in ("queued", "starting", "working")

    until(disturb)
    verified, traffic = time.time(), {path: path.stat().st_size for path in fleet.traffic.iterdir()}
    fleet.foredeck("land", "sums")
    landed, runs = time.time(), fleet.runs()
    until(lambda: not fleet.pods())

    # None of this owes anything to Foredeck's own count.
    answers = {path.name: path.read_text() for path in (fleet.project / "answers").iterdir()}
    right = sum(answers.get(item) == f"{item}={sum(map(int, item.split('+')))}\n" for item in items)
    goals = [json.loads(fleet.foredeck("goal", name, "--json")) for name in names.split()]
    credited = sorted(row["text"] for goal in goals for row in goal["rows"] if row["state"] == "verified")
    losses = sum(fleet.foredeck("log", name).count("It goes on in a new one") for name in deleted)
    waits = sorted(fleet.first_action(name) - began for name in names.split())
    print(f"{right} of {len(items)} right in the checkout; the group says {runs[-1]['group']}")
    print(f"{len(deleted)} pods deleted, {losses} of them in mid-run; the supervisor was killed: {was_killed}")
    print(f"To the first prompt: {waits[0]:.1f} s first, {statistics.median(waits):.1f} s median, {waits[-1]:.1f} s last")
    print(f"Verified after {verified - began:.0f} s, landed {landed - verified:.0f} s later")
    for way in (".sent", ".received"):
        sizes = [size for path, size in traffic.items() if path.suffix == way]
        print(f"Median {way[1:]} for each of {len(sizes)} pods, before landing: {statistics.median(sizes) / 1000:.0f} kB")
    print(f"With {peak[0]} links: {peak[1]:.1f} MB for each kubectl, {(peak[2] - idle) / shards:.1f} MB a run in the supervisor")
    is_whole = right == len(answers) == len(items) and credited == sorted(items)
    if not (is_whole and was_killed and losses == 3 and all(run["state"] == "accepted" for run in runs)):
        raise SystemExit(f"An item is missing or counted twice, or a disturbance did not happen.\n{fleet.foredeck('list')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", type=Path, help="the program that `cargo build --bench goals` makes")
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--shards", type=int, default=20)
    arguments = parser.parse_args()
    numbers = random.Random(1)
    items = [f"{10_000 + index}+{numbers.randrange(100, 1000)}" for index in range(arguments.items)]
    fleet = Fleet(Path(tempfile.mkdtemp(dir=Path.home())), arguments.agent)
    fleet.project.mkdir()
    (fleet.project / "sums.txt").write_text("\n".join(items) + "\n")
    fleet.call("sh", "-ec", "git init -q; git add .; git -c user.name=Bench -c user.email=bench@example.com commit -qm Start")
    measure(fleet, items, arguments.shards)


if __name__ == "__main__":
    main()
