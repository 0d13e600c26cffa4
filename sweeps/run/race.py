"""`race=true`: between rounds, stop decoding the cells that are shown to lose."""

import sys
from dataclasses import replace
from itertools import chain

from decoding import InputError
from sweeps.analysis.grid import find_cell
from sweeps.analysis.race import looks, losers
from sweeps.analysis.study import score
from sweeps.run.groups import Group
from sweeps.run.parts import LoadedPart
from sweeps.spelling import counted, printable


class Race:
    """It looks at fixed places in the shuffle, so what the store holds changes no decision.

    Replicates race as one: their mean decides, and a cell is dropped from all of them.
    """

    def __init__(self, group: Group) -> None:
        self._group = group
        # [look, part]: the smallest test set says how many there are
        own = (looks(list(map(len, part.units))) for part in group.parts)
        self._looks = list(zip(*own, strict=False))
        self._taken = 0
        _name_cells_in_full(group)

    @property
    def next_look(self) -> dict[LoadedPart, int]:
        """In sentences. After the last look, all of them."""
        parts = self._group.parts
        counts = [*self._looks, [len(part.lines) for part in parts]][self._taken]
        return dict(zip(parts, counts, strict=True))

    def catch_up(self) -> None:
        """Take every look for which the sentences are finished."""
        while self._taken < len(self._looks):
            if any(part.finished() < count for part, count in self.next_look.items()):
                return
            try:
                self._look(self.next_look)
                self._taken += 1
            except InputError as error:  # a user's metric, whose failure must cost no outputs
                self._taken = len(self._looks)
                cause = "\n".join(map(printable, str(error).split("\n")))
                print(
                    f"{cause}\nSo the race drops no more cells. Ctrl-C keeps what is finished.",
                    file=sys.stderr,
                )

    def _look(self, counts: dict[LoadedPart, int]) -> None:
        so_far = replace(self._group, parts=[part.first(n) for part, n in counts.items()])
        first = self._group.parts[0]
        sweep = score(so_far.outputs(), so_far.options, only_deciding=True)
        lost = {row.name: row for row in losers(sweep, len(self._looks))}
        for part, count in counts.items():
            part.dropped = part.dropped | {
                cell.name: replace(
                    lost[cell.row],
                    name=cell.name,
                    settings=part.settings(cell),
                    dropped_after=count,
                )
                for cell in part.running
                if cell.row in lost
            }
        if lost:
            rows = len({cell.row for cell in first.planned.cells})
            left = f"{len(sweep.cells) - len(lost):,} of {counted(rows, 'cell')}"
            seen = counted(counts[first], first.corpus.task.noun)
            print(f"After {seen} of {first.corpus.name}, {left} go on.")


def _name_cells_in_full(group: Group) -> None:
    """Once cells are dropped, "cell 17" would mean another."""
    options, cells = group.options, group.parts[0].rows()
    given = filter(None, chain([options.baseline], *options.compare))
    names = {name: cells[find_cell(name, cells)][0] for name in given}
    compare = tuple((names[one], names[other]) for one, other in options.compare)
    options = replace(options, baseline=names.get(options.baseline or ""), compare=compare)
    for part in group.parts:
        part.planned = replace(part.planned, analysis=options)
