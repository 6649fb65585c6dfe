#!/usr/bin/env python3
"""Measures what a later run costs on a real project, beside a git worktree with the same set-up and check.

The time runs from `foredeck run` to the first verdict, and on the other side from `git worktree add` to the end of the
check. Download caches are warm for both. Each round waits for the spare workspace first. The disk is what the file
system loses to a further run, beside what it loses to a plain copy of a workspace. The agent is a script that does
nothing. The project is cloned into TMPDIR, so that chooses the file system.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

AGENT = """
import json, sys
results = {"initialize": {"protocolVersion": 1}, "session/new": {"sessionId": "s"}, "session/prompt": {"stopReason": "end_turn"}}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results.get(message["method"], {})}), flush=True)
"""


class Bench:
    def __init__(self, arguments: argparse.Namespace, root: Path) -> None:
        self.arguments, self.root, self.project = arguments, root, root / "project"
        self.environment = os.environ | {"FOREDECK_HOME": str(root / "foredeck")}
        self.count = 0
        self.run(root, "git", "clone", "--quiet", str(arguments.project.resolve()), str(self.project))
        (root / "foredeck").mkdir()
        command = json.dumps([sys.executable, "-IS", "-c", AGENT])
        (root / "foredeck/config.toml").write_text(f"default_agent = 'idle'\n[agents.idle]\ncommand = {command}\n")
        if arguments.setup:
            settings = f"setup = {json.dumps(arguments.setup)}\n[goal]\nchecks = [{json.dumps(arguments.check)}]\n"
            (self.project / ".foredeck.toml").write_text(settings)
            self.foredeck("trust")

    def run(self, folder: Path, *command: str) -> str:
        done = subprocess.run(command, cwd=folder, env=self.environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{command}: {done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def foredeck(self, *arguments: str) -> str:
        return self.run(self.project, str(self.arguments.binary.resolve()), *arguments)

    def name(self) -> str:
        self.count += 1
        return f"try{self.count}"

    def start(self, name: str) -> None:
        self.foredeck("run", "Measure", "--name", name, "--approve", self.arguments.approve)

    def settle(self, name: str) -> None:
        """Waits for the run and for the next spare."""
        self.foredeck("wait", name)
        while "being set up" in self.foredeck("gc", "--dry-run"):
            time.sleep(1)

    def first_verdict(self) -> float:
        name, began = self.name(), time.perf_counter()
        self.start(name)
        follow = [str(self.arguments.binary.resolve()), "log", name, "--follow", "--json"]
        with subprocess.Popen(follow, cwd=self.project, env=self.environment, stdout=subprocess.PIPE) as log:
            steps: Any = map(json.loads, log.stdout or [])
            verdict = next(step for step in steps if step["kind"] == "verify" and step["status"] != "running")
            seconds = time.perf_counter() - began
            log.terminate()
        assert "1 of 1" in verdict["summary"], verdict
        self.settle(name)
        return seconds

    def worktree(self) -> float:
        top, began = self.root / self.name(), time.perf_counter()
        self.run(self.project, "git", "worktree", "add", "--quiet", "--detach", str(top))
        self.run(top, "sh", "-c", f"({self.arguments.setup}) && {self.arguments.check}")
        return time.perf_counter() - began

    def change_code(self) -> None:
        with (self.project / self.arguments.source).open("a") as file:
            file.write(f"{'#' if self.arguments.source.endswith('.py') else '//'} {time.time_ns()}\n")
        self.run(self.project, "git", "-c", "user.name=B", "-c", "user.email=b@example.com", "commit", "-qam", "Change")

    def compare_times(self, title: str, before: Callable[[], None]) -> None:
        rounds = []
        for _ in range(self.arguments.rounds):
            before()
            rounds.append((self.first_verdict(), self.worktree()))
        ours, git = (statistics.median(side) for side in zip(*rounds, strict=True))
        print(f"| {title} | {ours:.1f} s | {git:.1f} s | {ours / git:.2f} |", flush=True)

    def megabytes_taken(self, work: Callable[[], object]) -> float:
        def free() -> int:
            self.run(self.root, "sync", "--file-system", ".")
            disk = os.statvfs(self.root)
            return disk.f_bfree * disk.f_frsize

        before = free()
        work()
        return (before - free()) / 1e6

    def compare_disk(self) -> None:
        def further_run() -> str:
            self.start(name := self.name())
            self.settle(name)
            return name

        workspace = json.loads(self.foredeck("show", further_run(), "--json"))["workspace"]
        copy = ["cp", "-a", "--reflink=never", workspace]
        ours = statistics.median(self.megabytes_taken(further_run) for _ in range(self.arguments.rounds))
        plain = self.megabytes_taken(lambda: self.run(self.root, *copy, self.name()))
        print(f"| Disk for a further run | {ours:.1f} MB | {plain:.1f} MB | {ours / plain:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("--setup", help="installs and builds")
    parser.add_argument("--check", default="true", help="must pass")
    parser.add_argument("--source", help="a file of code to change; without it, the disk is measured and not the time")
    parser.add_argument("--approve", default="all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parent.parent / "target/release/foredeck")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="foredeck-bench-") as scratch:
        bench = Bench(arguments, Path(scratch).resolve())
        try:
            if arguments.source:
                bench.first_verdict()
                bench.compare_times("The checkout is unchanged", lambda: None)
                bench.compare_times("A file of code has changed", bench.change_code)
            else:
                bench.compare_disk()
        finally:
            bench.foredeck("shutdown")


if __name__ == "__main__":
    main()
