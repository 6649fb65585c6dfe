"""A scratch home, and runs whose files are written from outside."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

AGENT = Path(__file__).resolve().parents[2] / "tests/suite/support/agent.py"


@dataclass(frozen=True)
class Finding:
    path: str
    line: int
    kind: str
    severity: str
    summary: str

    def __str__(self) -> str:
        return f"{self.severity} {self.kind} {self.path}:{self.line}: {self.summary}"


@dataclass(frozen=True)
class Review:
    files: int
    findings: list[Finding]
    not_checked: int

    def has(self, *severities: str) -> bool:
        return any(finding.severity in severities for finding in self.findings)


class Stage:
    """One project, cloned from `source` if that is given."""

    def __init__(self, binary: Path, scratch: Path, source: Path | None) -> None:
        self.binary, self.project = binary, scratch / "project"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(scratch), "FOREDECK_HOME": str(scratch / "foredeck")}
        (scratch / "foredeck").mkdir(parents=True)
        (scratch / "script.json").write_text('{"turns": []}')
        agent = [sys.executable, "-IS", str(AGENT), str(scratch / "script.json")]
        (scratch / "foredeck/config.toml").write_text(f"[agents.idle]\ncommand = {json.dumps(agent)}\n")
        self.project.mkdir()
        self.git("clone", "--shared", "--no-checkout", str(source), ".") if source else self.git("init")

    def call(self, *words: str, folder: Path | None = None, given: bytes = b"") -> bytes:
        done = subprocess.run(words, cwd=folder or self.project, env=self.environment, input=given, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)}: {done.stderr.decode()}")
        return done.stdout

    def git(self, *words: str) -> str:
        return self.call("git", *words).decode()

    def foredeck(self, *words: str) -> str:
        return self.call(str(self.binary), *words).decode()

    def start(self, name: str, commit: str) -> Path:
        """A run on this commit whose agent does nothing. Gives its workspace."""
        self.git("checkout", "--force", "--detach", commit)
        self.foredeck("run", "Do nothing", "--agent", "idle", "--name", name, "--approve", "all")
        self.foredeck("wait", name)
        return Path(json.loads(self.foredeck("show", name, "--json"))["workspace"])

    def apply(self, workspace: Path, old: str, new: str) -> None:
        patch = self.call("git", "diff", "--binary", old, new)
        self.call("git", "apply", "--whitespace=nowarn", folder=workspace, given=patch)

    def review(self, name: str) -> Review:
        review = json.loads(self.foredeck("review", name, "--json"))
        findings = [Finding(it["path"], it["line"], it["kind"], it["severity"], it["summary"]) for it in review["findings"]]
        return Review(len(review["files"]), findings, len(review["not_checked"]))
