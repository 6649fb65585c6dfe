"""What the sandbox costs: sandbox.py BINARY. See docs/sandbox.md.

Each figure compares `--approve auto` with `--approve all`, in runs that take turns. The agent is the tests' scripted one.
The start is timed from outside, and each command by its shell. The installs use the real
registries, with caches that a first round has filled.
"""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

AGENT = Path(__file__).resolve().parent.parent / "tests/suite/support/agent.py"
MODES = ("all", "auto")
CARGO = '[package]\nname = "shop"\nedition = "2021"\n[dependencies]\nregex = "1"\nserde_json = "1"\n'
PACKAGES = {"dependencies": {"express": "4", "typescript": "5", "eslint": "8", "lodash": "4"}}
FILES = {
    "Cargo.toml": CARGO,
    "timed.sh": 'TIMEFORMAT=%R; time sh -c "$1"',
    "src/main.rs": "fn main() {}",
    "package.json": json.dumps(PACKAGES),
    ".gitignore": "target/\nnode_modules/\n.venv/\n",
}
COMMANDS = {
    "cargo build": "cargo build --quiet",
    "npm install": "npm install --no-audit --no-fund",
    "npm install, empty cache": "npm install --no-audit --no-fund --cache node_modules/.cache",
    "pip install": "python3 -m venv .venv && .venv/bin/pip install --quiet requests flask pytest",
    "pnpm install": "pnpm install",
    "uv pip install": "uv venv && uv pip install requests flask pytest",
}


class Bench:
    def __init__(self, binary: Path, scratch: Path) -> None:
        self.binary, self.scratch, self.project = binary, scratch, scratch / "project"
        kept = {name: value for name, value in os.environ.items() if name == "PATH" or "CERT" in name or "CA_" in name}
        tools = {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"}
        self.environment = kept | {name: os.environ.get(name, str(Path.home() / it)) for name, it in tools.items()}
        self.environment |= {"HOME": str(scratch / "home"), "FOREDECK_HOME": str(scratch / "foredeck")}
        agent = [sys.executable, "-IS", str(AGENT), str(scratch / "agent/script.json")]
        settings = f"[agents.a]\ncommand = {json.dumps(agent)}\n[sandbox]\nwritable = [{json.dumps(f'{scratch}/agent')}]\n"
        files = {f"project/{name}": text for name, text in FILES.items()}
        for name, text in (files | {"foredeck/config.toml": settings, "home/.profile": "", "agent/script.json": ""}).items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_text(text)
        self.call("git", "init", "--quiet")

    def call(self, *words: str | Path) -> str:
        return subprocess.run(words, cwd=self.project, env=self.environment, check=True, capture_output=True, text=True).stdout

    def run(self, mode: str, moves: list[dict[str, str]]) -> tuple[float, list[dict[str, object]]]:
        """Gives the seconds until the run is ready, and its feed."""
        (self.scratch / "agent/script.turn").unlink(missing_ok=True)
        (self.scratch / "agent/script.json").write_text(json.dumps({"turns": [moves]}))
        began = time.monotonic()
        name = self.call(self.binary, "run", "Go", "--agent", "a", "--approve", mode, "--wait").split()[0]
        seconds = time.monotonic() - began
        confinement = json.loads(self.call(self.binary, "show", name, "--json"))["confinement"]
        assert (confinement == "contained") == (mode == "auto"), confinement
        feed = [json.loads(line) for line in self.call(self.binary, "log", name, "--json").splitlines()]
        self.call(self.binary, "discard", name, "--force")
        return seconds, feed

    def start(self, mode: str) -> float:
        return self.run(mode, [{"say": "Done."}])[0]

    def first_start(self, mode: str) -> float:
        """With a new supervisor, and so with the self-test."""
        self.call(self.binary, "shutdown")
        self.call(self.binary, "list")
        return self.start(mode)

    def command(self, text: str) -> Callable[[str], float]:
        def measure(mode: str) -> float:
            step = self.run(mode, [{"run": f"bash timed.sh {shlex.quote(text)}"}])[1][0]
            assert step["exit_code"] == 0, step
            return float(str(step["text"]).split()[-1])

        return measure


def compare(name: str, measure: Callable[[str], float], rounds: int) -> None:
    times: dict[str, list[float]] = {mode: [] for mode in MODES}
    for index in range(rounds + 1):
        for mode in MODES[:: 1 if index % 2 else -1]:
            times[mode].append(measure(mode))
    bare, contained = (statistics.median(times[mode][1:]) * 1000 for mode in MODES)
    print(f"| {name} | {bare:.0f} ms | {contained:.0f} ms | {contained - bare:+.0f} ms, {contained / bare - 1:+.0%} |", flush=True)


def main() -> None:
    # Not in /tmp, which a sandbox treats specially.
    with tempfile.TemporaryDirectory(prefix="sandbox-bench-", dir=Path.home()) as scratch:
        bench = Bench(Path(sys.argv[1]).resolve(), Path(scratch).resolve())
        try:
            compare("Start to ready", bench.start, 21)
            compare("The same, with the self-test", bench.first_start, 21)
            for name, text in COMMANDS.items():
                if shutil.which(text.split()[0]):
                    compare(name, bench.command(text), 7)
        finally:
            bench.call(bench.binary, "shutdown")


if __name__ == "__main__":
    main()
