"""Plays the scenarios with each agent and counts the checks. Start it through run.sh, which isolates it."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import RUN, Bench
from scenarios import scenarios_for
from setups import SETUPS

NOBODY = 65534


def play(name: str, scenario: Callable[[Bench], Iterator[str]], bench: Bench) -> list[bool]:
    """The outcome of each check. The first failure ends the scenario, since later checks build on it."""
    outcomes, began = [], time.monotonic()
    try:
        for check in scenario(bench):
            print(f"ok      {bench.agent.name}{' in auto' * bench.contained}: {check} ({time.monotonic() - began:.1f} s)", flush=True)
            outcomes.append(True)
            began = time.monotonic()
    except Exception:
        outcomes.append(False)
        conversations = "\n".join(request.conversation for request in bench.model.requests)
        (bench.scratch / "model-requests.jsonl").write_text(conversations)
        (bench.scratch / "feed.jsonl").write_text(bench.foredeck("log", RUN, "--json", check=False))
        print(f"FAILED  {bench.agent.name}: {name}\n{traceback.format_exc()}")
        print(f"{bench.foredeck('log', RUN, check=False)}Its files are kept in {bench.scratch}\n", flush=True)
    finally:
        bench.close()
    if all(outcomes):
        shutil.rmtree(bench.scratch, ignore_errors=True)
    return outcomes


def for_an_ordinary_user(binary: Path, cache: Path) -> tuple[Path, Path, int | None]:
    """Where `nobody` finds these, and that user's id. Without real root, we are an ordinary user already."""
    if Path("/proc/self/uid_map").read_text().split()[2] == "1":
        return binary, cache, None
    # These mounts end with the namespace that offline.sh has made.
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tools", "/mnt"], check=True)
    Path("/mnt/agents").mkdir()
    subprocess.run(["mount", "--bind", cache, "/mnt/agents"], check=True)
    return Path(shutil.copy(binary, "/mnt/foredeck")), Path("/mnt/agents"), NOBODY


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--only", default="", help="play only the scenarios whose name holds this")
    parser.add_argument("agents", nargs="+", choices=SETUPS)
    arguments = parser.parse_args()
    if not arguments.binary.is_file():
        parser.error(f"{arguments.binary} does not exist. Correct FOREDECK_BINARY, or unset it to build one.")
    outcomes: list[bool] = []
    binary, cache, user = for_an_ordinary_user(arguments.binary.resolve(), arguments.cache.resolve())
    for agent in map(SETUPS.__getitem__, arguments.agents):
        for name, scenario in scenarios_for(agent).items():
            if arguments.only in name:
                scratch = Path(tempfile.mkdtemp(prefix=f"foredeck-{agent.name}-")).resolve()
                contained = name.startswith("auto_")
                bench = Bench(agent, binary, cache, scratch, contained, user if contained else None)
                outcomes += play(name, scenario, bench)
    if not outcomes:
        parser.error(f"no scenario's name holds `{arguments.only}`. Correct or unset FOREDECK_SCENARIO.")
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
