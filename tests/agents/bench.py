"""A scratch project, HOME and supervisor for one agent, driven through Foredeck's command line."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from model import ScriptedModel, Turn
from model_formats import Call, Json, wanted_schema
from setups import Files, Settings, Setup, write_files

PATIENCE_SECONDS = 120
OUTSIDE = "foredeck-outside"
RUN = "trial"
TASK = "Tidy the notes."
PROJECT: Files = {
    "notes.txt": "alpha\nbeta\ngamma\n",
    "broken.sh": "echo it broke\nexit 3\n",
    # Makes any command one that asks: a script could do anything.
    "do.sh": '"$@"\n',
    "silent.sh": "exit 3\n",
    # Runs until the test creates the file that it names.
    "slow.sh": 'until [ -e "$1" ]; do sleep 0.1; done\necho finished >slow.txt\n',
}


def environment_for(setups: Iterable[Setup], cache: Path, scratch: Path) -> dict[str, str]:
    """An environment with only these agents on PATH, and with HOME and FOREDECK_HOME in `scratch`."""
    folders = [*(cache / setup.name / setup.programs for setup in setups), cache / "node/bin"]
    for name in ("home", "foredeck", "tmp"):
        (scratch / name).mkdir(parents=True, exist_ok=True)
    return {
        "PATH": ":".join([*map(str, folders), "/usr/bin", "/bin"]),
        "HOME": str(scratch / "home"),
        "FOREDECK_HOME": str(scratch / "foredeck"),
        "TMPDIR": str(scratch / "tmp"),
        "LANG": "C.UTF-8",
        # A Node from conda-forge looks for this where it was installed, which another user may not enter.
        "OPENSSL_CONF": "/dev/null",
    }


def wait_until(condition: Callable[[], object], what: str, seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.05)


def is_alive(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def slow_process(gate: Path) -> int | None:
    """The id of `slow.sh`, as it is outside any sandbox."""
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cmdline").read_bytes() == f"sh\0slow.sh\0{gate}\0".encode():
                return int(entry.name)
    return None


class Bench:
    def __init__(self, agent: Setup, binary: Path, cache: Path, scratch: Path, contained: bool, user: int | None) -> None:
        """With `contained`, runs start in `auto`. With `user`, Foredeck runs as that user."""
        self.agent, self.binary, self.scratch, self.contained, self.user = agent, binary, scratch, contained, user
        self.model = ScriptedModel()
        # The log of a failed scenario then holds all that the agent sent.
        self.environment = environment_for([agent], cache, scratch) | {"FOREDECK_LOG": "trace"}
        self.project = scratch / "project"
        self.project.mkdir()
        self.workspace = Path()
        self.configure("")

    def configure(self, text: str) -> None:
        (self.scratch / "foredeck/config.toml").write_text(text)

    def asking(self, command: str) -> str:
        """A form of the command that needs approval. A script could do anything, but in a sandbox it does no harm."""
        return f"{OUTSIDE} {command}" if self.contained else f"sh do.sh {command}"

    def seen_at(self, path: Path) -> Path:
        """Where the agent's own file really lies."""
        if not self.contained:
            return path
        return self.scratch / "foredeck/state/private" / self.workspace.parents[1].name / path.relative_to("/")

    def prepare(self, settings: Settings | None = None) -> None:
        """Writes the agent's settings, which by default are those of a user who is logged in, and the project."""
        settings = settings or self.agent.logged_in(self.model.url)
        self.environment |= settings.environment
        write_files(self.scratch / "home", settings.home)
        write_files(self.project, PROJECT)
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "--all"], [*identity, "commit", "--message", "Start"]):
            subprocess.run(["git", *command], cwd=self.project, env=self.environment, check=True, capture_output=True)
        # Uncommitted, because Claude Code distrusts allow rules that came with the repository.
        write_files(self.project, settings.project)
        for path in [self.scratch, *self.scratch.rglob("*")] if self.user is not None else []:
            os.lchown(path, self.user, self.user)

    def call(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.binary, *arguments],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            user=self.user,
            group=self.user,
            extra_groups=None if self.user is None else [],
            timeout=PATIENCE_SECONDS + 10,
        )

    def refusal(self, *arguments: str) -> str:
        result = self.call(*arguments)
        assert result.returncode == 1, result
        return result.stderr

    def foredeck(self, *arguments: str, check: bool = True) -> str:
        result = self.call(*arguments)
        assert not check or result.returncode == 0, f"foredeck {' '.join(arguments)}: {result.stderr}"
        return result.stdout

    def start(self, script: Callable[[Path], list[Turn | Call]], *flags: str, agent: str | None = None) -> None:
        """Starts the run. `script` is given the workspace's path."""
        modes = [flag for flag in flags if self.contained and flag.startswith("--approve=")]
        flags = (*(flag for flag in flags if flag not in modes), *["--approve=auto"] * self.contained)
        with self.model.lock:
            self.foredeck("run", TASK, "--name", RUN, "--agent", agent or self.agent.name, *flags)
            # The run stays in its sandbox.
            for mode in modes:
                self.foredeck("set", RUN, mode)
            assert (self.show()["confinement"] == "contained") == self.contained, self.show()["caveats"]
            self.workspace = Path(self.show()["workspace"])
            self.model.script(*script(self.workspace))

    def say(self, text: str, *script: Turn | Call) -> None:
        self.model.script(*script)
        self.foredeck("say", RUN, text)

    def show(self) -> Any:
        return json.loads(self.foredeck("show", RUN, "--json"))

    def steps(self, **fields: object) -> list[Json]:
        steps = map(json.loads, self.foredeck("log", RUN, "--json").splitlines())
        return [step for step in steps if all(step[name] == value for name, value in fields.items())]

    def step(self, **fields: object) -> Json:
        steps = self.steps(**fields)
        assert len(steps) == 1, f"{len(steps)} steps have {fields}"
        return steps[0]

    def reach(self, state: str) -> None:
        reached = self.foredeck("wait", RUN, "--timeout", str(PATIENCE_SECONDS), check=False).split()[:1]
        assert reached == [state], f"expected {state}, got {reached}: {self.show()['error']}"

    def finish(self) -> None:
        """Waits until the whole script has been played and the run is ready."""
        self.reach("ready")
        assert not self.model.turns, f"the model was never asked for {self.model.turns[0]}"

    def request(self, kind: str) -> Any:
        """Waits for the run's one open request."""
        self.reach("waiting")
        requests = json.loads(self.foredeck("inbox", "--json"))
        assert [request["kind"] for request in requests] == [kind], requests
        return requests[0]

    def approve(self, command: str) -> None:
        request = self.request("approval")
        assert request["command"] == command, request
        self.foredeck("approve", request["id"])

    def let_run(self, command: str) -> None:
        """Approves a script, unless a sandbox lets it go ahead."""
        if not self.contained:
            self.approve(command)

    def heard(self) -> str:
        """The conversation in the model's latest request, other than one for a title."""
        return next(request for request in reversed(self.model.requests) if not wanted_schema(request.body)).conversation

    def begin_slow_command(self, gate: Path) -> int:
        """Lets `slow.sh` run, and gives its process id once it does."""
        self.let_run(f"sh slow.sh {gate}")
        return self.slow_command(gate)

    def slow_command(self, gate: Path) -> int:
        wait_until(lambda: slow_process(gate), "the slow command runs")
        process = slow_process(gate)
        assert process
        return process

    def kill_supervisor(self) -> None:
        process = int((self.scratch / "foredeck/state/supervisor.lock").read_text())
        os.kill(process, signal.SIGKILL)
        wait_until(lambda: not is_alive(process), "the supervisor is gone")

    def checkout(self) -> dict[Path, bytes]:
        """Every byte of the project, `.git` included."""
        return {path: path.read_bytes() for path in self.project.rglob("*") if path.is_file()}

    def close(self) -> None:
        self.foredeck("shutdown", check=False)
        self.model.close()
