"""scenes.py BINARY FOLDER: stages the story and takes the screenshots. Start it with make.sh."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drawing import draw
from story import CHEAT, GROWN_PROJECT, PARTS, PROJECT, Part

AGENT = Path(__file__).resolve().parent.parent / "tests/suite/support/agent.py"
COLUMNS, ROWS = 132, 38
PATIENCE = 45


class Stage:
    def __init__(self, binary: Path, scratch: Path, pictures: Path) -> None:
        self.binary, self.scratch, self.pictures = str(binary.resolve()), scratch, pictures
        self.project = scratch / "shop-api"
        # Each screen of the recording, with the milliseconds for which it shows.
        self.frames: list[tuple[str, int]] = []
        self.environment = {
            "PATH": os.environ["PATH"], "HOME": str(scratch / "home"), "FOREDECK_HOME": str(scratch / "foredeck"),
            "LANG": "C.UTF-8", "COLORTERM": "truecolor", "GIT_CONFIG_NOSYSTEM": "1",
        }
        for name, text in PROJECT.items():
            write(self.project / name, text)
        self.run("git", "init", "--quiet", "--initial-branch=main")
        self.run("git", "add", ".")
        self.run("git", "-c", "user.name=Sample", "-c", "user.email=sample@example.com", "commit", "--quiet", "-m", "Start")
        self.use_theme("default")

    def run(self, *command: str, check: bool = True) -> str:
        return subprocess.run(command, cwd=self.project, env=self.environment, stdout=subprocess.PIPE, text=True, check=check).stdout

    def tmux(self, *arguments: str, check: bool = True) -> str:
        return self.run("tmux", "-u", "-S", str(self.scratch / "tmux"), *arguments, check=check)

    def use_theme(self, theme: str) -> None:
        # One agent for all runs: each finds its script through its environment.
        command = ["sh", "-c", 'exec "$0" "$1" "$SCRIPT"', sys.executable, str(AGENT)]
        settings = f'theme = "{theme}"\ndefault_agent = "scripted"\n[agents.scripted]\ncommand = {json.dumps(command)}\n'
        write(self.scratch / "foredeck/config.toml", settings)

    def start(self, part: Part) -> None:
        script = self.scratch / f"{part.name}.json"
        write(script, json.dumps({"turns": part.turns}))
        self.run("env", f"SCRIPT={script}", self.binary, "run", part.task, "--name", part.name, *part.flags)
        if part.state != "working":
            state = self.run(self.binary, "wait", part.name, "--timeout", str(PATIENCE), check=False).strip()
            assert state == part.state, f"{part.name} is {state}"

    def see(self, text: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while text not in (screen := self.tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, f"the screen does not show {text!r}:\n{screen}"
            time.sleep(0.1)

    def press(self, *keys: str, until: str) -> None:
        for key in keys:
            self.tmux("send-keys", key)
            # Keys in one burst would be a paste.
            time.sleep(0.15)
        self.see(until)

    def go_to(self, run: str) -> None:
        self.press(":", f"go to {run}", "Enter", until=f"{run} · scripted")

    def shoot(self, name: str) -> None:
        # Highlighting follows the plain text.
        time.sleep(2)
        draw(self.tmux("capture-pane", "-p", "-e", "-N"), COLUMNS, ROWS).save(self.pictures / f"{name}.png", optimize=True)

    def film(self, *keys: str, until: str, hold: int = 2500) -> None:
        for place, key in enumerate(keys, 1):
            is_last = place == len(keys)
            self.press(key, until=until if is_last else "")
            time.sleep(1)
            self.frames.append((self.tmux("capture-pane", "-p", "-e", "-N"), hold if is_last else 500))

    def save_film(self, name: str) -> None:
        first, *rest = (draw(screen, COLUMNS, ROWS) for screen, _ in self.frames)
        first.save(self.pictures / f"{name}.gif", save_all=True, append_images=rest, duration=[hold for _, hold in self.frames], loop=0)

    def __enter__(self) -> "Stage":
        self.tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), self.binary, ";", "set", "status", "off")
        return self

    def __exit__(self, *_: object) -> None:
        self.tmux("kill-server", check=False)
        self.run(self.binary, "shutdown", check=False)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def stage_story(stage: Stage) -> None:
    stage.see("Welcome")
    for part in PARTS:
        stage.start(part)
    for text in ("2 need you · 3 working · 1 ready", "$1.76", "8/10 verified"):
        stage.see(text)


def take_pictures(stage: Stage) -> None:
    stage.press("Enter", *["Up"] * 5, until="+ def total")
    stage.shoot("dashboard")
    stage.press("u", *["Up"] * 4, until="This changes")
    stage.shoot("timeline")
    stage.press("Escape", "d", until="hunk 1")
    stage.shoot("review")
    stage.press("3", until="CHECKED by")
    stage.shoot("goal")
    stage.press("Escape", "w", until="recovers after")
    stage.shoot("wall")
    stage.press("Escape", "i", until="$ git push")
    stage.shoot("inbox")
    stage.press("Escape", until="? help")
    stage.go_to("fix-dates")
    stage.press("L", until="Each is synced")
    stage.shoot("queue")
    stage.press("Escape", until="? help")
    stage.press("v", until="Asked")
    stage.shoot("plain")
    stage.use_theme("light")
    stage.press("v", "4", until="Public holidays")
    stage.shoot("light")


def finish(stage: Stage) -> None:
    """Plays the rest from the keyboard for the recording, which also shows that the pictures are of runs that really work."""
    stage.use_theme("default")
    stage.press("1", "Escape", until="? help")
    stage.film("C-l", until="NEEDS YOU")
    stage.film("i", until="$ git push")
    stage.film("y", until="Inbox 1 of 1")
    stage.press("Escape", until="? help")
    stage.go_to("fix-dates")
    stage.film("Enter", "Up", "Up", "Up", until="fix-dates")
    stage.film("d", until="hunk 1")
    stage.film("Escape", "a", until="Accept fix-dates?")
    stage.film("Enter", until="Accepted orders/dates.py", hold=4000)
    stage.save_film("tour")
    assert stage.run("git", "status", "--short") == " M orders/dates.py\n"


def review_a_cheat(stage: Stage) -> None:
    stage.use_theme("default")
    for name, text in GROWN_PROJECT.items():
        write(stage.project / name, text)
    stage.start(CHEAT)
    stage.go_to(CHEAT.name)
    stage.press("d", until="Changes 35")
    for fault in ("special-cases", "looser", "is disabled", "py-moneyed", "debug output"):
        stage.see(fault)
    stage.shoot("findings")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Stage(Path(sys.argv[1]), Path(folder), Path(sys.argv[2])) as own:
        stage_story(own)
        take_pictures(own)
        finish(own)
        review_a_cheat(own)
