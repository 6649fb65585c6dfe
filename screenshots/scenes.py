"""scenes.py BINARY AGENT_CACHE: stages four runs and takes the screenshots. Start it with make.sh."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench import environment_for, wait_until
from drawing import draw
from model import FILLER, ScriptedModel, Turn
from model_formats import Call, Json
from setups import Claude, Codex, Gemini, Opencode, Setup, write_files

HERE = Path(__file__).resolve().parent
COLUMNS, ROWS = 132, 30
Script = Callable[[Path], list[Turn | Call]]
claude, codex, gemini, opencode = AGENTS = Claude(), Codex(), Gemini(), Opencode()


class ThinkingModel(ScriptedModel):
    """Never answers once its script has run out, so that its run stays at work."""

    def take_turn(self, model: str, body: Json) -> Turn:
        turn = super().take_turn(model, body)
        if turn is FILLER:
            time.sleep(600)
        return turn


class Stage:
    def __init__(self, binary: str, cache: Path, scratch: Path) -> None:
        self.binary, self.project = binary, scratch / "code/foredeck"
        self.environment = environment_for(AGENTS, cache, scratch)
        self.models = {agent.name: ThinkingModel() if agent is claude else ScriptedModel() for agent in AGENTS}
        for agent in AGENTS:
            settings = agent.logged_in(self.models[agent.name].url)
            self.environment |= settings.environment
            write_files(scratch / "home", settings.home)
        subprocess.run(["git", "clone", "--quiet", HERE.parent, self.project], env=self.environment, check=True)

    def run(self, *command: str) -> str:
        return subprocess.run(command, cwd=self.project, env=self.environment, stdout=subprocess.PIPE, text=True).stdout

    def start(self, agent: Setup, name: str, task: str, script: Script, *flags: str) -> None:
        model = self.models[agent.name]
        with model.lock:
            shown = self.run(self.binary, "run", task, "--agent", agent.name, "--name", name, "--json", *flags)
            model.script(*script(Path(json.loads(shown)["workspace"])))

    def press(self, *keys: str, until: str) -> None:
        self.run("tmux", "send-keys", *keys)
        self.see(until)

    def see(self, text: str) -> None:
        try:
            wait_until(lambda: text in self.run("tmux", "capture-pane", "-p"), f"the screen shows {text!r}", 60)
        except AssertionError:
            print(self.run("tmux", "capture-pane", "-p"))
            raise

    def shoot(self, name: str) -> None:
        # Highlighting follows the plain diff.
        time.sleep(2)
        draw(self.run("tmux", "capture-pane", "-p", "-e", "-N"), COLUMNS, ROWS, HERE / f"{name}.png")


def plural_script(workspace: Path) -> list[Turn | Call]:
    text = workspace / "src/text.rs"
    old = '    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })'
    new = (
        '    // "Checks" and "files" take an s, but "matches" does not.\n'
        '    let ending = if noun.ends_with("ch") { "es" } else { "s" };\n'
        '    format!("{number} {noun}{}", if number == 1 { "" } else { ending })'
    )
    return [
        *claude.plan("Find where plurals are made", "Handle nouns that end in ch"),
        claude.shell('grep -rn "fn count" src'),
        claude.read(text),
        claude.edit(text, '/// "1 file", "2 files".', '/// "1 file", "2 files", "3 matches".'),
        Turn("Done: the comment now covers it."),
        claude.shell("sed -n '95,115p' src/text.rs"),
        claude.edit(text, old, new),
    ]


def finish(stage: Stage) -> None:
    """Plays the rest from the keyboard, so that the pictures are of runs that really work."""
    stage.press("r", until="why, or what instead?")
    stage.press("-l", "Do not push.", until="Do not push.")
    stage.press("Enter", until="Which delimiter")
    time.sleep(1)
    stage.press("3", until="3 ready")
    assert "Do not push." in stage.models["gemini"].requests[-1].conversation
    assert stage.run("git", "status", "--short") == ""
    stage.press("End", until="dim-theme · opencode")
    stage.press("a", until="Accept dim-theme?")
    time.sleep(1)
    stage.press("Enter", until="Accepted 2 files")
    assert stage.run("git", "status", "--short") == " M themes/light.toml\n?? themes/dim.toml\n"
    stage.run(stage.binary, "shutdown")


def main() -> None:
    stage = Stage(sys.argv[1], Path(sys.argv[2]), Path(tempfile.mkdtemp()))
    stage.run("tmux", "-u", "new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), stage.binary)
    stage.see("Welcome")
    checks = ["--check", "grep -q '3 matches' src/text.rs", "--check", "grep -q 'ends_with(\"ch\")' src/text.rs"]
    stage.start(claude, "fix-plurals", "Make count() say matches, not matchs", plural_script, *checks)
    stage.start(
        codex,
        "export-log",
        "Add a CSV export of the log",
        lambda _: [codex.ask("Which delimiter should I use?", ["Comma", "Semicolon", "Tab"]), Turn("Understood.")],
    )
    stage.start(
        gemini,
        "ignore-backups",
        "Ignore editor backups, and publish the change",
        lambda top: [gemini.edit(top / ".gitignore", "/target", "/target\n*.bak"), gemini.shell("git push origin main")],
    )
    stage.start(
        opencode,
        "dim-theme",
        "Add a dimmer theme",
        lambda top: [
            opencode.read(top / "themes/default.toml"),
            opencode.create(top / "themes/dim.toml", 'inherits = "default"\n\n[palette]\nblue = "#6c8ebf"\ngrey = "#7f849c"\n'),
            opencode.edit(top / "themes/light.toml", "# For light terminals.", "# For light terminals; see dim.toml for dark ones."),
            Turn("Added themes/dim.toml."),
        ],
        "--check",
        "test -s themes/dim.toml",
    )
    for text in ("2 need you · 1 working · 1 ready", "Sent back", "+     let ending"):
        stage.see(text)
    stage.shoot("dashboard")
    stage.press("u", until="This changes")
    stage.shoot("timeline")
    stage.press("Escape", until="? help")
    stage.press("d", until="hunk 1")
    stage.shoot("review")
    stage.press("Tab", until="[Goal]")
    stage.shoot("goal")
    stage.press("Escape", until="[Feed]")
    stage.press("i", until="Inbox 1 of 2")
    if "git push" not in stage.run("tmux", "capture-pane", "-p"):
        stage.press("Tab", until="$ git push")
    stage.shoot("inbox")
    finish(stage)


main()
