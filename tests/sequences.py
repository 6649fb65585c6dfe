#!/usr/bin/env python3
"""Plays the random tester `cases/sequences.py` of FOREDECK_SHARED, with a model that knows today's rules.

It takes the same arguments. The tester's own model is that of the first release, and lacks five rules:

1. An undo is the whole family's: a fork that inherited the accept offers its changes again.
2. What a run shares with an accept that its base does not list may count as delivered. Foredeck decides that for each
   file, and the model sees only lines. So it works out the result with and without, and takes either where they differ.
3. Uncommitted work that an agent's git command takes away leaves the base too, so that accept keeps it.
4. An edit follows a file that the other side has renamed.
5. As in git, an inherited line that a relative took out again before its accept need not come back through a fork.
"""

import dataclasses
import os
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(os.environ["FOREDECK_SHARED"], "cases")))
sys.dont_write_bytecode = True
import sequences as tester

DISCARDS = re.compile(r"git (stash -q|checkout -q |reset|clean)")
plain_merge = tester.merge


@dataclasses.dataclass(frozen=True)
class Moment(tester.Moment):
    # The accepts that the base includes, each with the changes that its undo takes out again.
    held: frozenset = frozenset()
    # The user's lines that git has taken away, and those that it has brought back although the user had deleted them.
    away: frozenset = frozenset()
    # Every change that the run has had, as it may have passed any of them on to a fork.
    had: frozenset = frozenset()


@dataclasses.dataclass(eq=False)
class Accept:
    run: str
    before: frozenset
    after: frozenset
    # The accepts of others that the base took in along with this one, and lets go again at its undo.
    absorbed: frozenset = frozenset()
    is_undone: bool = False


def by_path(facts):
    files = {}
    for path, token in facts:
        files.setdefault(path, set()).add(token)
    return files


def renames(base, side):
    old, new = by_path(base), by_path(side)
    return {
        source: target
        for source in old.keys() - new.keys()
        for target in new.keys() - old.keys()
        if len(old[source] & new[target]) * 2 > max(len(old[source]), len(new[target]))
    }


def merge(base, theirs, ours):
    """Rule 4: both sides' renames are applied to all three, unless both have renamed the same file."""
    one, other = renames(base, theirs), renames(base, ours)
    moves = {source: target for source, target in one.items() if source in by_path(ours) and target not in by_path(ours)}
    moves |= {source: target for source, target in other.items() if source in by_path(theirs) and target not in by_path(theirs)}
    moves |= {source: target for source, target in one.items() if other.get(source) == target}
    moved = (frozenset((moves.get(path, path), token) for path, token in facts) for facts in (base, theirs, ours))
    return plain_merge(*moved)


class World(tester.World):
    def __init__(self, project, trace):
        super().__init__(project, trace)
        self.families, self.committed, self.accepts, self.either = {}, {}, [], frozenset()

    def play(self, op):
        self.either = frozenset()
        return super().play(op)

    def begin(self, op, parent):
        name, is_fork = f"r{len(self.runs)}", op["do"] == "fork"
        head = self.p.root / f"{name}.head"
        self.p.sh(f"mkdir {head}; git archive HEAD | tar -xC {head}")
        self.families[name] = self.families[parent.name] if is_fork else name
        self.committed[name] = self.committed[parent.name] if is_fork else tester.facts(tester.tree(head))
        super().begin(op, parent)

    def differences(self, actual, expected):
        return super().differences(actual - self.either, expected - self.either)

    def of_family(self, run):
        return [accept for accept in self.accepts if self.families[accept.run] == self.families[run.name]]

    def shared(self, run):
        """The accepts in force that the base does not list, each with those of its changes that the run has had."""
        own = run.now.had | ((run.now.files or frozenset()) ^ run.now.base)
        others = (it for it in self.of_family(run) if not it.is_undone and it not in dict(run.now.held))
        return frozenset((accept, (accept.before ^ accept.after) & own) for accept in others)

    def settle(self, run):
        """Rule 1. Gives the base as it is under rule 2."""
        for accept in reversed(self.of_family(run)):
            if accept.is_undone and (changes := dict(run.now.held).get(accept)) is not None:
                base = plain_merge(accept.after & changes, accept.before & changes, run.now.base)
                run.update(base=base, held=run.now.held - {(accept, changes)} - (accept.absorbed if accept.run == run.name else frozenset()))
        base, shared = run.now.base, dict(self.shared(run))
        for accept in filter(shared.get, self.of_family(run)):
            base = plain_merge(accept.before & shared[accept], accept.after & shared[accept], base)
        return base

    def follow(self, run):
        self.settle(run)
        super().follow(run)

    def moment_to_restore(self, run, step):
        run.undone = []
        return super().moment_to_restore(run, step)

    def select(self, run, number, is_hunk):
        shared = self.settle(run) ^ run.now.base
        selection = super().select(run, number, is_hunk)
        # With no change left in it, the path would name what a script wrote there.
        if selection and self.picked <= shared:
            return None
        if selection:
            self.either = frozenset(fact for fact in shared if tester.within(fact[0], selection[0]))
        return selection

    def note_edit(self, run, before, after):
        super().note_edit(run, before, after)
        returned = run.now.away & (before ^ after)
        run.update(base=run.now.base ^ returned, away=run.now.away - returned, had=run.now.had | (before ^ after))

    def agent_acted(self, run, row):
        """Rule 3."""
        edit = self.p.root / "shots" / f"{run.name}.{row['command'].split()[-1]}.sh"
        before = Path(str(edit).removesuffix(".sh") + ".before")
        super().agent_acted(run, row)
        if edit.exists() and DISCARDS.search(edit.read_text()):
            changed = tester.facts(tester.tree(before)) ^ run.now.files
            deleted, uncommitted = by_path(changed).keys() - by_path(run.now.files), run.now.base ^ self.committed[run.name]
            taken = (changed & uncommitted & (run.now.base ^ run.now.files)) | {it for it in uncommitted if it[0] in deleted}
            run.update(base=run.now.base ^ taken, away=run.now.away | taken)

    def synced(self, run, row):
        shared, now, absorbed = self.settle(run), run.now, self.shared(run)
        super().synced(run, row)
        if now.files is not None and run.now.files is not None:
            files = merge(now.base, self.checkout, now.files)
            self.either |= files ^ merge(shared, self.checkout, now.files)
            run.update(files=files)
        # The base now has all of the run's own accepts, also of one that it had rolled back past.
        own = {it: it.before ^ it.after for it in self.accepts if it.run == run.name and not it.is_undone}
        run.update(away=frozenset(), held=frozenset((dict(now.held | absorbed) | own).items()))

    def accepted(self, run, row):
        shared, now, checkout, absorbed = self.settle(run), run.now, self.checkout, self.shared(run)
        super().accepted(run, row)
        self.checkout = merge(now.base, run.now.base, checkout)
        relatives = {accept.run for accept, _changes in absorbed} - {run.name}
        dropped = {token for other in self.runs if other.name in relatives for token in other.now.removed}
        self.either |= {fact for fact in self.checkout - checkout if fact[1] in dropped}
        if self.picked is None:
            self.either |= self.checkout ^ merge(shared, run.now.base, checkout)
            run.update(held=now.held | absorbed)
        if row["files"]:
            accept = Accept(run.name, now.base, run.now.base, absorbed if self.picked is None else frozenset())
            self.accepts.append(accept)
            # An undo reverses what was really written.
            written = tester.facts(tester.tree(self.p.repo))
            run.accepts[-1] = (now.base, run.now.base, checkout, written, run.accepts[-1][-1])
            run.update(held=run.now.held | {(accept, accept.before ^ accept.after)})

    def undid(self, run, row):
        base, count = run.now.base, len(run.accepts)
        super().undid(run, row)
        if len(run.accepts) < count:
            next(it for it in reversed(self.accepts) if it.run == run.name and not it.is_undone).is_undone = True
            run.update(base=base)
            self.settle(run)

    def rejected(self, run, row):
        run.update(removed=run.now.removed | tester.tokens(self.picked & run.now.files))
        super().rejected(run, row)


if __name__ == "__main__":
    tester.Moment, tester.World = Moment, World
    tester.main()
