"""`race=true`: between rounds, stop decoding the cells that are shown to lose."""

import sys
from dataclasses import replace
from itertools import chain

from decoding import InputError
from sweeps.analysis.grid import find_cell
from sweeps.analysis.race_rule import looks, losers
from sweeps.analysis.study import score
from sweeps.display import counted, printable
from sweeps.run.replicate_run import ReplicateRun
from sweeps.run.study_run import StudyRun


class Race:
    """It looks at fixed places in the shuffle, so what the store holds changes no decision.

    Replicates race as one: their mean decides, and a cell is dropped from all of them.
    """

    def __init__(self, study: StudyRun) -> None:
        self._study = study
        # [look, replicate]: the smallest test set says how many there are
        own = (looks(list(map(len, replicate.units))) for replicate in study.replicates)
        self._looks = list(zip(*own, strict=False))
        self._taken = 0
        _name_cells_in_full(study)

    @property
    def next_look(self) -> dict[ReplicateRun, int]:
        """In sentences. After the last look, all of them."""
        replicates = self._study.replicates
        counts = [*self._looks, [len(replicate.lines) for replicate in replicates]][self._taken]
        return dict(zip(replicates, counts, strict=True))

    def catch_up(self) -> None:
        """Take every look for which the sentences are finished."""
        while self._taken < len(self._looks):
            if any(replicate.finished() < count for replicate, count in self.next_look.items()):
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

    def _look(self, counts: dict[ReplicateRun, int]) -> None:
        so_far = replace(self._study, replicates=[each.first(n) for each, n in counts.items()])
        first = self._study.replicates[0]
        sweep = score(so_far.outputs(), so_far.options, only_deciding=True)
        lost = {row.name: row for row in losers(sweep, len(self._looks))}
        for replicate, count in counts.items():
            replicate.dropped = replicate.dropped | {
                cell.name: replace(
                    lost[cell.row],
                    name=cell.name,
                    settings=replicate.settings(cell),
                    dropped_after=count,
                )
                for cell in replicate.running
                if cell.row in lost
            }
        if lost:
            rows = len({cell.row for cell in first.planned.cells})
            left = f"{len(sweep.cells) - len(lost):,} of {counted(rows, 'cell')}"
            seen = counted(counts[first], first.corpus.task.noun)
            print(f"After {seen} of {first.corpus.name}, {left} go on.")


def _name_cells_in_full(study: StudyRun) -> None:
    """Once cells are dropped, "cell 17" would mean another."""
    options, cells = study.options, study.replicates[0].rows()
    given = filter(None, chain([options.baseline], *options.compare))
    names = {name: cells[find_cell(name, cells)][0] for name in given}
    compare = tuple((names[one], names[other]) for one, other in options.compare)
    options = replace(options, baseline=names.get(options.baseline or ""), compare=compare)
    for replicate in study.replicates:
        replicate.planned = replace(replicate.planned, analysis=options)
