#!/usr/bin/env python3
"""Measures commands and the dashboard with many ready runs that have all changed the same three files.

The agent is a shell script. The supervisor starts with a limit of 256 open files, as on macOS.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

AGENT = r"""while read -r line; do
    case $line in *'"id":'*) ;; *) continue ;; esac
    id=${line#*'"id":'}; id=${id%%[,\}]*}; result='{"protocolVersion":1,"sessionId":"s"}'
    case $line in *session/prompt*)
        sed -i "$((${FOREDECK_RUN#r} % 200 + 1))s/$/ $FOREDECK_RUN/" a.txt b.txt c.txt; result='{"stopReason":"end_turn"}'
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done"""


def cpu_seconds(process: int) -> float:
    """The kernel's clock for a whole process, which also counts threads that have ended."""
    return time.clock_gettime((~process << 3) | 2)


def megabytes(process: int) -> float:
    lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1000


class Project:
    def __init__(self, binary: Path, scratch: Path) -> None:
        self.binary, self.scratch, self.top = str(binary.resolve()), scratch, scratch / "project"
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(scratch), "FOREDECK_HOME": str(scratch), "LANG": "C.UTF-8"}
        self.top.mkdir()
        (scratch / "agent.sh").write_text(AGENT)
        (scratch / "config.toml").write_text(f"[agents.script]\ncommand = ['sh', '{scratch}/agent.sh']\n")
        for name in ("a.txt", "b.txt", "c.txt"):
            (self.top / name).write_text("".join(f"line {number}\n" for number in range(200)))
        self.call("sh", "-ec", "git init -q; git add .; git -c user.name=Bench -c user.email=bench@example.com commit -qm Start")

    def call(self, *command: str) -> str:
        return subprocess.run(command, cwd=self.top, env=self.environment, check=True, capture_output=True, text=True).stdout

    def supervisor(self) -> int:
        return int((self.scratch / "state/supervisor.lock").read_text())

    def grow_to(self, runs: int) -> None:
        entries = ({"name": f"r{number}", "task": "Edit", "agent": "script", "approve": "all"} for number in range(runs))
        (self.scratch / "runs.jsonl").write_text("\n".join(map(json.dumps, entries)))
        self.call(self.binary, "batch", "../runs.jsonl", "--wait")

    def cost(self, *arguments: str) -> float:
        """The median CPU time of the client and the supervisor together."""

        def spent() -> float:
            clients = resource.getrusage(resource.RUSAGE_CHILDREN)
            return clients.ru_utime + clients.ru_stime + cpu_seconds(self.supervisor())

        def once() -> float:
            before = spent()
            self.call(self.binary, *arguments)
            return spent() - before

        return statistics.median(once() for _ in range(5))

    def watch_dashboard(self) -> None:
        self.call(self.binary, "shutdown")
        tmux = ["tmux", "-S", str(self.scratch / "tmux")]
        dashboard = int(self.call(*tmux, "new-session", "-dPF", "#{pane_pid}", "-x120", "-y40", f"exec {self.binary}"))
        try:
            time.sleep(30)
            processes = [dashboard, self.supervisor()]
            before = sum(map(cpu_seconds, processes))
            time.sleep(10)
            busy = sum(map(cpu_seconds, processes)) - before
            if "READY" not in self.call(*tmux, "capture-pane", "-p"):
                raise SystemExit("The dashboard does not show the runs.")
            print(f"Opening the dashboard: {before:.1f} s of CPU, and {busy * 1000:.1f} ms in ten idle seconds afterwards")
            print(f"Memory: {megabytes(processes[0]):.0f} MB in the dashboard, {megabytes(processes[1]):.0f} MB in the supervisor")
        finally:
            self.call(*tmux, "kill-server")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--runs", type=int, default=1000, help="the larger of the two sizes; the other is a quarter of it")
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory(prefix="foredeck-bench") as scratch:
        project, costs = Project(arguments.binary, Path(os.path.realpath(scratch))), []
        commands = [("show", "r0"), ("land", "--dry-run")]
        try:
            for runs in (arguments.runs // 4, arguments.runs):
                project.grow_to(runs)
                costs.append([project.cost(*command) for command in commands])
            for command, few, many in zip(commands, *costs):
                print(f"{' '.join(command)}: {few * 1000:.0f} ms, and {many * 1000:.0f} ms with four times the runs: {many / few:.1f}x")
            project.watch_dashboard()
        finally:
            project.call(project.binary, "shutdown")


if __name__ == "__main__":
    main()
