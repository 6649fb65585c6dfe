"""Measures Foredeck beside CodeSwarm, in tmux, and prints a table. See docs/performance.md."""

import argparse
import json
import os
import shlex
import sqlite3
import statistics
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from stage import Stage

AGENT = [sys.executable, "-IS", str(Path(__file__).with_name("flood.py").resolve())]
Figures = dict[str, float]


def shows(text: str) -> Callable[[str], bool]:
    return lambda screen: text in screen


class Peer(Stage):
    def first_screen(self) -> float:
        return self.open(["--acp", shlex.join(AGENT)], lambda screen: bool(screen.strip()))

    def begin(self) -> None:
        self.first_screen()
        self.rest(1.5)

    def open_editor(self) -> None:
        """Its editor is always open."""


class Foredeck(Stage):
    approve = "edits"

    def __init__(self, program: Path) -> None:
        super().__init__(program)
        (self.root / "foredeck").mkdir()
        (self.root / "foredeck/config.toml").write_text(f"max_running = 64\n[agents.flood]\ncommand = {json.dumps(AGENT)}\n")

    def command(self, *arguments: str) -> str:
        return self.run(str(self.program), *arguments)

    def start_run(self) -> str:
        name = self.command("run", "Wait", "--agent", "flood", "--approve", self.approve).strip()
        self.command("wait", name)
        return name

    def first_screen(self) -> float:
        return self.open([], shows("foredeck · shop"))

    def begin(self) -> None:
        self.start_run()
        self.first_screen()
        self.rest(1.5)

    def open_editor(self) -> None:
        self.time_key("m", shows("Message"))

    def journal_events(self) -> int:
        with closing(sqlite3.connect(f"file:{self.root}/foredeck/state/journal.sqlite?mode=ro", uri=True)) as journal:
            return int(journal.execute("SELECT max(sequence) FROM events").fetchone()[0])

    def close(self) -> None:
        self.command("shutdown")
        super().close()


def write_prompt(stage: Peer | Foredeck, text: str) -> None:
    stage.open_editor()
    stage.order("send-keys", "-l", text)
    stage.until(shows(text))
    stage.rest(0.3)


def flood(stage: Peer | Foredeck, order: str) -> Figures:
    """From the Enter that sends the prompt until the last event is on the screen."""
    write_prompt(stage, order)
    turn = 1 + sum(f"FLOODDONE{turn}" in stage.screen() and turn for turn in range(1, 10))
    before = stage.cpu_seconds()
    seconds = stage.time_key("Enter", shows(f"FLOODDONE{turn}"))
    stage.rest(1)
    cpu = stage.cpu_seconds() - before
    return {"seconds": seconds, "cpu": cpu, "megabytes": stage.megabytes(), "private": stage.megabytes("Pss_Anon")}


def key_times(stage: Stage) -> Figures:
    """Types and deletes a letter, 300 keys in all, at a person's fastest pace."""
    stage.order("send-keys", "-l", "zq")
    stage.until(shows("zq"))
    times = []
    for number in range(150):
        times.append(stage.time_key("x", shows("zqx")))
        stage.rest(0.03 + number % 7 / 300)
        times.append(stage.time_key("BSpace", lambda screen: "zq" in screen and "zqx" not in screen))
        stage.rest(0.03 + number % 5 / 300)
    return {"median": statistics.median(times) * 1000, "p99": statistics.quantiles(times, n=100)[98] * 1000}


def first_screens(stage: Peer | Foredeck) -> float:
    return statistics.median(stage.first_screen() for _ in range(15)) * 1000


def row(name: str, ours: float, other: float, unit: str, bound: float | None = None) -> None:
    ratio = ours / other if other else float("inf") if ours else 1
    verdict = "" if bound is None else f"at most {bound:g}: {'met' if ratio <= bound else 'MISSED'}"
    print(f"| {name} | {ours:.3g} {unit} | {other:.3g} {unit} | {ratio:.2f} | {verdict} |", flush=True)


def measure_floods(ours: Path, peer: Path, repeats: int, order: str, name: str, bounds: Figures) -> Figures:
    samples: dict[type, list[Figures]] = {Foredeck: [], Peer: []}
    for _ in range(repeats):
        for stage in (Foredeck(ours), Peer(peer)):
            with closing(stage):
                stage.begin()
                samples[type(stage)].append(flood(stage, order))
    own, other = ({key: statistics.median(it[key] for it in figures) for key in figures[0]} for figures in samples.values())
    rows = [("seconds", "time", "s"), ("cpu", "CPU", "s"), ("megabytes", "memory", "MB"), ("private", "memory without files", "MB")]
    for key, label, unit in rows:
        row(f"{name}: {label}", own[key], other[key], unit, bounds.get(key))
    return own


def measure_events(ours: Path, peer: Path, repeats: int) -> None:
    own = measure_floods(ours, peer, repeats, "flood 10000 0", "10,000 events", {"seconds": 0.125, "cpu": 1, "megabytes": 1.3})
    samples = []
    for _ in range(repeats):
        with closing(Foredeck(ours)) as stage:
            stage.begin()
            samples.append(flood(stage, "flood 100000 0")["megabytes"])
    row("Memory after 100,000 events, against ours after 10,000", statistics.median(samples), own["megabytes"], "MB", 1.25)
    row("The highest of those", max(samples), own["megabytes"], "MB")


def measure_edits(ours: Path, peer: Path, repeats: int) -> None:
    measure_floods(ours, peer, repeats, "flood 10000 0 write", "10,000 events that edit files", {"seconds": 0.1})


def measure_start(ours: Path, peer: Path, _: int) -> None:
    with closing(Foredeck(ours)) as stage, closing(Peer(peer)) as other:
        stage.command("list")
        empty = first_screens(stage)
        row("First screen", empty, first_screens(other), "ms", 2)
        other.replace_window("cat")
        while stage.command("list", "--json") == "[]\n" or stage.journal_events() < 1_000_000:
            name = stage.start_run()
            stage.command("say", name, "flood 300000 0")
            stage.command("wait", name)
        row(f"First screen with {stage.journal_events():,} events, against ours with none", first_screens(stage), empty, "ms", 2)


def measure_keys(ours: Path, peer: Path, _: int) -> None:
    with closing(Peer(peer)) as other:
        other.begin()
        write_prompt(other, "flood 100000 100")
        other.time_key("Enter", shows("Working on item"))
        theirs = key_times(other)
    with closing(Foredeck(ours)) as stage:
        for name in [stage.start_run() for _ in range(50)]:
            stage.command("say", name, "flood 100000 100")
        stage.first_screen()
        stage.until(shows("50 working"))
        stage.rest(3)
        stage.open_editor()
        own = key_times(stage)
        assert "50 working" in stage.screen(), stage.screen()
    row("Key to screen, 50 agents against one: median", own["median"], theirs["median"], "ms", 3)
    row("Key to screen: p99", own["p99"], theirs["p99"], "ms")


def measure_idle(ours: Path, peer: Path, _: int) -> None:
    with closing(Foredeck(ours)) as stage, closing(Peer(peer)) as other:
        for each in (stage, other):
            each.begin()
            flood(each, "flood 1000 0 write")
        before = [each.cpu_seconds() for each in (stage, other)]
        stage.rest(30)
        row("CPU in 30 idle seconds", (stage.cpu_seconds() - before[0]) * 1000, (other.cpu_seconds() - before[1]) * 1000, "ms", 1)


def forget(program: Path) -> None:
    """Drops it from the page cache. How a file got there decides how much of it is mapped, and so counted."""
    with program.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


PARTS = {"events": measure_events, "edits": measure_edits, "start": measure_start, "keys": measure_keys, "idle": measure_idle}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("foredeck", type=Path)
    parser.add_argument("peer", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--approve", choices=["edits", "auto"], default=Foredeck.approve)
    arguments = parser.parse_args()
    Foredeck.approve = arguments.approve
    forget(arguments.foredeck)
    forget(arguments.peer)
    print("| Measure | Foredeck | Compared with | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    for part in arguments.only:
        PARTS[part](arguments.foredeck.resolve(), arguments.peer.resolve(), arguments.repeats)
