#!/usr/bin/env python3
"""Times checkpoints, rollback and new workspaces against git, through the real binary. For Linux.

    cargo build --release && benches/workspaces.py [--files 2000 20000 200000]

Each project is one packed commit of text files of about 1 KB, twenty to a folder. Git works in a copy of it with
a warm index. The two take turns. This script plays the agent and the client.

Some virtual machines drop cached pages that have lain idle for a minute, which a large project's rounds outlast. So
before a new workspace and after a restart, each side's sources are read once, untimed. The last two columns show
what still came from the disk.

Checkpoint   From the agent's report that a step has ended, followed at once by a permission request, to the
             answer. So it includes the protocol, the policy and the counting of changed lines. After an edit the
             file watcher guides the scan; after a command the scan is full.
             Git: `git add -A`, then `git write-tree`.
Rollback     From the `roll_back` command to its reply, with ten files just changed and saved. It includes a full scan, and
             flushing the journal and the overwritten files' saved copies to disk. Git, which flushes nothing:
             `git read-tree --reset -u`.
Workspace    From the `start` command to its reply, which follows checkpoint 0 and the launch of an agent, plus
             `git status` in the workspace. Git: `git worktree add`, plus `git status` there.

CPU time is that of the supervisor and of git, whoever started it.
"""

import argparse
import itertools
import json
import os
import random
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Hands its standard input and output to the benchmark, so that nothing relays the messages.
AGENT = """
import socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect(sys.argv[1])
socket.send_fds(link, [b"."], [0, 1])
link.recv(1)
"""
FILES_ROLLED_BACK = 10
# As between the steps of a real agent. A file changed within the last 50 ms is read again by every full scan.
PAUSE = 0.06


@dataclass
class Timings:
    wall: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    disk_megabytes: list[float] = field(default_factory=list)


@dataclass
class Row:
    name: str
    target: float | None
    ours: Timings = field(default_factory=Timings)
    git: Timings = field(default_factory=Timings)

    def markdown(self, files: int) -> str:
        ours, git, our_cpu, git_cpu = (
            statistics.median(samples) * 1000 for samples in (self.ours.wall, self.git.wall, self.ours.cpu, self.git.cpu)
        )
        target = "" if self.target is None else f"{self.target:g}, {'met' if ours / git <= self.target else 'missed'}"
        cells = [f"{files:,}", self.name, str(len(self.ours.wall)), f"{ours:,.1f}", f"{git:,.1f}", f"{ours / git:.2f}"]
        disk = (f"{statistics.median(side.disk_megabytes):.0f}" for side in (self.ours, self.git))
        return "| " + " | ".join([*cells, target, f"{our_cpu:,.1f}", f"{git_cpu:,.1f}", *disk]) + " |"


def path_of(number: int) -> str:
    return f"package{number // 400}/module{number // 20 % 20}/file{number % 20}.py"


def megabytes_read_from_disk() -> float:
    counters = dict(line.split() for line in Path("/proc/vmstat").read_text().splitlines())
    return int(counters["pgpgin"]) / 1000


def append_line(top: Path, number: int) -> None:
    with (top / path_of(number)).open("a") as file:
        file.write(f"changed_at = {time.time_ns()}\n")


class Lines:
    """One JSON value a line, over two file descriptors."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        for descriptor in (incoming, outgoing):
            os.set_blocking(descriptor, True)
        self.incoming, self.outgoing = open(incoming, "rb"), open(outgoing, "wb")
        self.numbers = itertools.count(1)

    def send(self, *messages: Json) -> None:
        self.outgoing.write("".join(json.dumps(message) + "\n" for message in messages).encode())
        self.outgoing.flush()

    def receive(self) -> Json:
        message: Json = json.loads(self.incoming.readline())
        return message


class Client(Lines):
    def call(self, name: str, **fields: Any) -> Any:
        self.send({"id": next(self.numbers), "command": {name: fields}})
        result = self.receive()["reply"]["result"]
        if "Err" in result:
            raise RuntimeError(f"{name}: {result['Err']['cause']}")
        return result["Ok"]


class Agent(Lines):
    """The agent's side of the Agent Client Protocol."""

    def await_prompt(self) -> int:
        results: dict[str, Json] = {"initialize": {"protocolVersion": 1}, "session/new": {"sessionId": "s"}}
        while (message := self.receive())["method"] != "session/prompt":
            self.send({"jsonrpc": "2.0", "id": message["id"], "result": results.get(message["method"], {})})
        prompt: int = message["id"]
        return prompt

    @staticmethod
    def update(call: Json, status: str) -> Json:
        update = {**call, "sessionUpdate": "tool_call" if status == "pending" else "tool_call_update", "status": status}
        return {"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": update}}

    def ask(self, after: Json | None, **fields: Any) -> Json:
        """Ends the call `after`, begins another, and waits until that is allowed."""
        number = next(self.numbers)
        call = {"toolCallId": str(number), "title": f"Call {number}", **fields}
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
        params = {"sessionId": "s", "toolCall": call, "options": options}
        request = {"jsonrpc": "2.0", "id": number, "method": "session/request_permission", "params": params}
        self.send(*([self.update(after, "completed")] if after else []), self.update(call, "pending"), request)
        answer = self.receive()
        if answer.get("result", {}).get("outcome", {}).get("optionId") != "allow_once":
            raise RuntimeError(f"not allowed: {answer}")
        return call


class Bench:
    def __init__(self, binary: Path, root: Path, files: int, approve: str) -> None:
        self.binary, self.root, self.files, self.approve = binary, root, files, approve
        self.project, self.copy, self.home = root / "project", root / "copy", root / "foredeck"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "FOREDECK_HOME": str(self.home),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.random = random.Random(files)
        self.supervisor: int | None = None

    def run(self, folder: Path, *command: str | Path, feed: bytes = b"") -> str:
        done = subprocess.run(command, cwd=folder, env=self.environment, input=feed, stdout=subprocess.PIPE, check=True)
        return done.stdout.decode().strip()

    def cpu_seconds(self) -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return children.ru_utime + children.ru_stime

    def supervisor_seconds(self) -> float:
        assert self.supervisor is not None
        children = Path(f"/proc/{self.supervisor}/stat").read_text().rpartition(")")[2].split()[13:15]
        # What clock_getcpuclockid gives for that process.
        own = time.clock_gettime(~self.supervisor << 3 | 2)
        return own + sum(map(int, children)) / os.sysconf("SC_CLK_TCK")

    @contextmanager
    def timed(self, timings: Timings, is_ours: bool) -> Iterator[None]:
        def cpu() -> float:
            return self.cpu_seconds() + (self.supervisor_seconds() if is_ours else 0)

        time.sleep(PAUSE)
        read_before, cpu_before, began = megabytes_read_from_disk(), cpu(), time.perf_counter()
        yield
        timings.wall.append(time.perf_counter() - began)
        timings.cpu.append(cpu() - cpu_before)
        timings.disk_megabytes.append(megabytes_read_from_disk() - read_before)

    def make_projects(self) -> None:
        lines = [f"value_{self.random.getrandbits(24):x} = compute({number}, limit)\n" for number in range(5000)]
        stream = ["commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000\ndata 0\n"]
        texts = ((path_of(number), "".join(self.random.choices(lines, k=30))) for number in range(self.files))
        for path, text in itertools.chain([(".gitignore", "__pycache__/\n*.log\nbuild/\n")], texts):
            stream.append(f"M 644 inline {path}\ndata {len(text)}\n{text}\n")
        self.run(self.root, "git", "init", "--quiet", "--initial-branch=main", self.project)
        self.run(self.project, "git", "fast-import", "--quiet", "--depth=0", feed="".join(stream).encode())
        self.run(self.project, "git", "reset", "--quiet", "--hard")
        self.run(self.root, "git", "clone", "--quiet", self.project, self.copy)
        # Git trusts its index only for files that are older than it by a second.
        time.sleep(1.1)
        for top in (self.project, self.copy):
            self.run(top, "git", "status")
        self.home.mkdir()
        agents = {
            "played": [sys.executable, "-IS", "-c", AGENT, str(self.root / "agent.sock")],
            "silent": ["sh", "-c", "cat > /dev/null"],
        }
        tables = (f"[agents.{name}]\ncommand = {json.dumps(command)}\n" for name, command in agents.items())
        sandbox = f"[sandbox]\nwritable = {json.dumps([str(self.root / 'agent.sock')])}\n"
        (self.home / "config.toml").write_text("".join(tables) + sandbox)

    def settle_disk(self, *sources: Path) -> None:
        """Ends all writing, and brings the sources into the page cache."""
        self.run(self.root, "sync", "--file-system", ".")
        # Tar reads nothing if it writes to /dev/null itself.
        self.run(self.root, "sh", "-c", 'tar -cPf - /dev/null "$@" | cat > /dev/null', "sh", *sources)

    @contextmanager
    def connected(self) -> Iterator[Client]:
        """Starts a supervisor, and ends it afterwards."""
        self.run(self.project, self.binary, "relay", feed=b'{"id": 1, "command": {"hello": {"version": 1}}}\n')
        try:
            with socket.socket(socket.AF_UNIX) as link:
                link.connect(str(self.home / "state/supervisor.sock"))
                credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                self.supervisor = int.from_bytes(credentials[:4], sys.byteorder)
                client = Client(os.dup(link.fileno()), os.dup(link.fileno()))
                client.call("hello", version=1, environment=self.environment)
                yield client
        finally:
            self.run(self.project, self.binary, "shutdown")

    def new_workspace(self, client: Client, row: Row, agent: str) -> Json:
        self.settle_disk(self.project, *self.home.glob("state/stores"))
        with self.timed(row.ours, is_ours=True):
            run: Json = client.call("start", project=str(self.project), task="Measure", agent=agent, approve=self.approve)["run"]
            status = self.run(Path(run["assignment"]["workspace"]), "git", "status", "--porcelain")
        assert not status, status
        self.settle_disk(self.copy / ".git")
        worktree = self.root / f"worktree{run['id']}"
        with self.timed(row.git, is_ours=False):
            self.run(self.copy, "git", "worktree", "add", "--quiet", "--detach", worktree)
            self.run(worktree, "git", "status", "--porcelain")
        return run

    def git_checkpoint(self) -> str:
        self.run(self.copy, "git", "add", "-A")
        return self.run(self.copy, "git", "write-tree")

    def checkpoints(self, agent: Agent, workspace: Path, rounds: int) -> list[Row]:
        def edit(number: int) -> Json:
            return {"kind": "edit", "locations": [{"path": str(workspace / path_of(number))}]}

        def command(number: int) -> Json:
            return {"kind": "execute", "rawInput": {"command": f"make part{number}"}}

        kinds: list[tuple[Row, Callable[[int], Json], bool]] = [
            (Row("Checkpoint, one file, after an edit", 0.5), edit, True),
            (Row("Checkpoint, one file, after a command", 0.5), command, True),
            (Row("Checkpoint, no change, after an edit", None), edit, False),
        ]
        call = agent.ask(None, kind="search")
        for _, (row, describe, does_write) in itertools.product(range(rounds), kinds):
            number = self.random.randrange(self.files)
            call = agent.ask(call, **describe(number))
            for top in (workspace, self.copy) if does_write else ():
                append_line(top, number)
            with self.timed(row.ours, is_ours=True):
                call = agent.ask(call, kind="search")
            with self.timed(row.git, is_ours=False):
                self.git_checkpoint()
        agent.send(agent.update(call, "completed"))
        return [row for row, _, _ in kinds]

    def change_files(self, client: Client, run: Json) -> None:
        """Gives both sides new changes, already saved, to take back."""
        for number in self.random.sample(range(self.files), FILES_ROLLED_BACK):
            for top in (Path(run["assignment"]["workspace"]), self.copy):
                append_line(top, number)
        client.call("steer", run=run["id"], order={"end_editing": {"resume": False}})
        self.git_checkpoint()

    def roll_back(self, client: Client, row: Row, run: int, step: int, tree: str) -> None:
        with self.timed(row.ours, is_ours=True):
            report = client.call("steer", run=run, order={"roll_back": {"to": step, "dry_run": False}})["rolled_back"]
        assert len(report["changes"]) == FILES_ROLLED_BACK, report
        with self.timed(row.git, is_ours=False):
            self.run(self.copy, "git", "read-tree", "--reset", "-u", tree)

    def measure(self) -> list[Row]:
        rounds, workspaces = (21, 5) if self.files < 10_000 else (21, 3) if self.files < 100_000 else (7, 3)
        first, second = Row("First workspace, with `git status`", None), Row("Second workspace, with `git status`", 2)
        rollback, cold = Row("Rollback", 2), Row("Rollback, first after a restart", 2)
        later = Row("Second workspace, first after a restart", 2)
        self.make_projects()
        with self.connected() as client, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.root / "agent.sock"))
            listener.listen()
            run = self.new_workspace(client, first, "played")
            link = listener.accept()[0]
            agent, workspace = Agent(*socket.recv_fds(link, 1, 2)[1]), Path(run["assignment"]["workspace"])
            prompt = agent.await_prompt()
            self.settle_disk()
            rows = self.checkpoints(agent, workspace, rounds)

            agent.send({"jsonrpc": "2.0", "id": prompt, "result": {"stopReason": "end_turn"}})
            self.run(self.project, self.binary, "wait", run["assignment"]["name"])
            log = self.run(self.project, self.binary, "log", run["assignment"]["name"], "--json").splitlines()
            changes = [(json.loads(step)["changes"] or {}).get("files") for step in log]
            assert changes.count(1) == 2 * rounds, "a timed checkpoint missed its change"
            target = len(changes), self.git_checkpoint()
            for _ in range(rounds):
                self.change_files(client, run)
                self.roll_back(client, rollback, run["id"], *target)

            for _ in range(workspaces):
                other = self.new_workspace(client, second, "silent")
                client.call("steer", run=other["id"], order="pause")
        for _ in range(workspaces):
            with self.connected() as client:
                self.change_files(client, run)
            with self.connected() as client:
                self.settle_disk(self.home / "state/stores", workspace.parent.parent, self.copy)
                self.roll_back(client, cold, run["id"], *target)
                self.new_workspace(client, later, "silent")
        return [*rows, rollback, cold, first, second, later]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, nargs="+", default=[2000, 20_000], help="the sizes of the projects")
    parser.add_argument("--binary", type=Path, default=Path(__file__).parent.parent / "target/release/foredeck")
    parser.add_argument("--approve", choices=["all", "auto"], default="all")
    arguments = parser.parse_args()
    if not arguments.binary.is_file():
        parser.error(f"{arguments.binary} is missing; run `cargo build --release` first")
    if min(arguments.files) < FILES_ROLLED_BACK:
        parser.error(f"a project needs at least {FILES_ROLLED_BACK} files")
    costs = "Foredeck, CPU ms | Git, CPU ms | Foredeck, MB from disk | Git, MB from disk"
    print(f"| Files | Median of | Rounds | Foredeck, ms | Git, ms | Ratio | Target | {costs} |")
    print("| ---: | --- | ---: | ---: | ---: | ---: | --- | ---: | ---: | ---: | ---: |")
    for files in arguments.files:
        with tempfile.TemporaryDirectory(prefix="foredeck-bench-") as scratch:
            for row in Bench(arguments.binary.resolve(), Path(scratch).resolve(), files, arguments.approve).measure():
                print(row.markdown(files), flush=True)


if __name__ == "__main__":
    main()
