"""A scratch project with a program in tmux, and what can be measured of it from outside."""

import os
import select
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE = 600


class Stage:
    """A 2,000-file project, a scratch home, and a tmux server that is driven in control mode."""

    def __init__(self, program: Path) -> None:
        self.program = program
        self.root = Path(tempfile.mkdtemp(prefix="bench"))
        self.project = self.root / "shop"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.root), "FOREDECK_HOME": str(self.root / "foredeck"),
                            "LANG": "C.UTF-8", "TERM": "xterm-256color", "COLORTERM": "truecolor"}
        for number in range(2000):
            path = self.project / ("src" if number < 50 else f"lib/m{number // 50}") / f"f{number}.rs"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(f"let v{line} = {line + number};\n" for line in range(40)))
        self.run("sh", "-ec", "git init -q; git add -A; git -c user.name=bench -c user.email=bench@example.com commit -qm start")
        tmux = ["tmux", "-S", str(self.root / "tmux"), "-f", "/dev/null", "-u", "-C", "new-session", "-x", "120", "-y", "40", "cat"]
        self.tmux = subprocess.Popen(tmux, env=self.environment, cwd=self.project, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.unread = b""
        self.has_drawn = False
        self.reply()

    def run(self, *command: str) -> str:
        return subprocess.run(command, env=self.environment, cwd=self.project, check=True, capture_output=True, text=True).stdout

    def line(self, patience: float) -> bytes | None:
        assert self.tmux.stdout
        while b"\n" not in self.unread:
            if not select.select([self.tmux.stdout], [], [], patience)[0]:
                return None
            self.unread += self.tmux.stdout.read(1 << 16) or b"%exit\n"
        line, self.unread = self.unread.split(b"\n", 1)
        assert line != b"%exit", "tmux has gone"
        self.has_drawn |= line.startswith(b"%output")
        return line

    def reply(self) -> str:
        while not (self.line(PATIENCE) or b"%begin").startswith(b"%begin"):
            pass
        lines = []
        while not (line := self.line(PATIENCE) or b"").startswith((b"%end", b"%error")):
            lines.append(line)
        return b"\n".join(lines).decode(errors="replace")

    def order(self, *words: str) -> str:
        assert self.tmux.stdin
        self.tmux.stdin.write(shlex.join(words).encode() + b"\n")
        return self.reply()

    def screen(self) -> str:
        return self.order("capture-pane", "-p")

    def until(self, holds: Callable[[str], bool]) -> None:
        """Looks at the screen whenever the program has drawn."""
        deadline = time.monotonic() + PATIENCE
        while True:
            self.has_drawn = False
            if holds(screen := self.screen()):
                return
            assert time.monotonic() < deadline, f"gave up on this screen:\n{screen}"
            while self.line(0 if self.has_drawn else 1) is not None and (self.unread or not self.has_drawn):
                pass

    def time_key(self, key: str, holds: Callable[[str], bool]) -> float:
        began = time.perf_counter()
        self.order("send-keys", key)
        self.until(holds)
        return time.perf_counter() - began

    def rest(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.line(left)

    def replace_window(self, *command: str) -> None:
        self.order("new-window", *command)
        self.order("kill-window", "-a")

    def open(self, arguments: list[str], holds: Callable[[str], bool]) -> float:
        """Gives the time from its launch until the screen holds."""
        self.replace_window("sh", "-c", 'read go; exec "$@"', "sh", str(self.program), *arguments)
        self.rest(0.3)
        return self.time_key("Enter", holds)

    def processes(self) -> list[int]:
        """All that run the program itself in this stage, which leaves out agents."""
        def is_own(process: Path) -> bool:
            try:
                return (process / "exe").readlink() == self.program and f"HOME={self.root}\0".encode() in (process / "environ").read_bytes()
            except OSError:
                return False
        return [int(process.name) for process in Path("/proc").glob("[0-9]*") if is_own(process)]

    def cpu_seconds(self) -> float:
        """With the children that they have waited for, such as git."""
        total = 0.0
        for process in self.processes():
            fields = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()
            own_clock = (~process << 3) | 2
            total += time.clock_gettime(own_clock) + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
        return total

    def megabytes(self, kind: str = "Pss") -> float:
        lines = (line for process in self.processes() for line in Path(f"/proc/{process}/smaps_rollup").read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:")) * 1024 / 1e6

    def close(self) -> None:
        self.run("tmux", "-S", str(self.root / "tmux"), "kill-server")
        self.tmux.wait()
        shutil.rmtree(self.root, ignore_errors=True)
