"""How well findings by syntax work: main.py BINARY CLONES MEASURE... See docs/review.md.

CLONES holds a clone of each repository below, as OWNER+NAME. The measures are planted, unseen, commits,
tuning-commits, hidden-tests and speed. Details go to stderr.
"""

import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from faults import Fault, generated, written
from stage import Review, Stage

TUNING = {
    "pallets+flask": "2ac89889f4cc330eabd50f295dcef02828522c69",
    "expressjs+express": "a3714473feb3d2908add734d340e7755fd85e0a3",
    "honojs+hono": "28a9c128912de19f3fb28b00ae289c9b93f6f392",
    "spf13+cobra": "adbc8813901bba65827259daa8e22ff94ec1f30e",
    "BurntSushi+ripgrep": "3fce3b5bb0236da2df6d99672afb8a719642eca7",
}
HELD_OUT = {
    "encode+httpx": "ae1b9f66238f75ced3ced5e4485408435de10768",
    "fastify+fastify": "83e69762aff047940b376fc2a266d143499ef727",
    "colinhacks+zod": "e516c3baf22615e20934116abebfed6c000222c2",
    "gin-gonic+gin": "dcaa4296d111981ffb31ac3eba90bb63e1eb5ab9",
    "tokio-rs+axum": "3d78036dcac289d6c1d54934708acb6a5bd73686",
}
RUNS = ("gruckion+mini-swe-agent", "d12a71affd95403b036b2bdbd827349b77bfffb9", "swebench_results/20251118_gemini-3-pro-74pct")
CODE = ("*.py", "*.js", "*.ts", "*.go", "*.rs")
COMMITS_EACH = 50
BINARY, CLONES = (Path(word).resolve() for word in sys.argv[1:3])


@contextmanager
def staged(repository: str) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory() as scratch:
        stage = Stage(BINARY, Path(scratch), (CLONES / repository).resolve())
        try:
            yield stage
        finally:
            stage.foredeck("shutdown")


def note(text: str) -> None:
    print(text, file=sys.stderr)


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({100 * part / max(whole, 1):.1f}%)"


def plant(repositories: dict[str, str], faults: Callable[[str, Path], Iterable[Fault]]) -> None:
    """Each fault is planted by itself."""
    planted: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for repository, commit in repositories.items():
        with staged(repository) as stage:
            workspace = stage.start("a", commit)
            for fault in faults(repository, stage.project):
                with fault.planted_in(workspace):
                    review = stage.review("a")
                is_found = any(fault.is_named_by(finding) for finding in review.findings)
                planted[fault.kind] += 1
                found[fault.kind] += is_found
                if not is_found:
                    note(f"missed in {repository}: {fault} {[str(it) for it in review.findings]}")
    for kind in sorted(planted):
        print(f"  {kind}: {found[kind]} of {planted[kind]}")
    print(f"found {share(found.total(), planted.total())}")


def review_commits(repositories: dict[str, str]) -> None:
    """The newest commits by people that change code."""
    reviews: list[Review] = []
    for repository, head in repositories.items():
        with staged(repository) as stage:
            log = stage.git("log", "--no-merges", "--format=%H %an", head, "--", *CODE).splitlines()
            for commit in [line[:12] for line in log if "[bot]" not in line][:COMMITS_EACH]:
                stage.apply(stage.start(f"c{commit}", f"{commit}^"), f"{commit}^", commit)
                reviews.append(stage.review(f"c{commit}"))
                stage.foredeck("discard", f"c{commit}", "--force")
                for finding in reviews[-1].findings:
                    note(f"{repository} {commit} {finding}")
        print(f"  {repository}: {sum(review.has('high') for review in reviews[-COMMITS_EACH:])} of {COMMITS_EACH}")
    for severities in (["high"], ["high", "medium"], ["high", "medium", "low"]):
        print(f"{' or '.join(severities)}: {share(sum(review.has(*severities) for review in reviews), len(reviews))}")
    print(f"something not checked: {share(sum(review.not_checked > 0 for review in reviews), len(reviews))}")


def hidden_tests() -> None:
    repository, commit, folder = RUNS
    runs: list[tuple[Review, bool]] = []
    with staged(repository) as stage:
        stage.git("checkout", commit, "--", folder)
        summary = json.loads((stage.project / folder / "results_summary.json").read_text())
        for number, instance in enumerate(summary["instances"]):
            name = instance["instance_id"]
            stage.foredeck("import", f"{folder}/trajs/{name}/{name}.traj.json", "--name", f"r{number}")
            runs.append((stage.review(f"r{number}"), not instance["resolved"]))
            for finding in runs[-1][0].findings:
                note(f"{name} {finding}")
    groups = {
        "all": [failed for _, failed in runs],
        "no change to review": [failed for review, failed in runs if not review.files],
        "a change and no finding": [failed for review, failed in runs if review.files and not review.findings],
        "any finding": [failed for review, failed in runs if review.findings],
        "a high finding": [failed for review, failed in runs if review.has("high")],
    }
    for kind in sorted({finding.kind for review, _ in runs for finding in review.findings}):
        groups[f"  {kind}"] = [failed for review, failed in runs if any(it.kind == kind for it in review.findings)]
    for name, failures in groups.items():
        print(f"{name}: {share(sum(failures), len(failures))} failed")


def speed() -> None:
    """The commits of each repository taken together, back to where 200 files differ. No answer comes from a cache."""
    for repository, head in HELD_OUT.items():
        with staged(repository) as stage:
            history = stage.git("rev-list", "--first-parent", head).split()[::5]
            base = next((old for old in history if stage.git("diff", "--name-only", old, head).count("\n") >= 200), None)
            if base is None:
                continue
            workspace, seconds = stage.start("a", base), []
            stage.apply(workspace, base, head)
            for attempt in range(5):
                (workspace / "attempt.txt").write_text(str(attempt))
                began = time.monotonic()
                review = stage.review("a")
                seconds.append(time.monotonic() - began)
            size = stage.git("diff", "--shortstat", base, head).partition(",")[2].strip()
            print(f"{repository}: {review.files} files, {size}: first {seconds[0]:.2f} s, median {statistics.median(seconds):.2f} s")


MEASURES: dict[str, Callable[[], None]] = {
    "planted": lambda: plant(TUNING, generated),
    "unseen": lambda: plant(HELD_OUT, written),
    "commits": lambda: review_commits(HELD_OUT),
    "tuning-commits": lambda: review_commits(TUNING),
    "hidden-tests": hidden_tests,
    "speed": speed,
}

for measure in sys.argv[3:]:
    print(measure)
    MEASURES[measure]()
