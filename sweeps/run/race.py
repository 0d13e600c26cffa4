"""`race=true`: between rounds, stop decoding the cells that are shown to lose."""

from dataclasses import replace
from itertools import chain

from sweeps.analysis.grid import find_cell
from sweeps.analysis.race import looks, losers
from sweeps.analysis.scored import ScoredSweep
from sweeps.run.parts import LoadedPart
from sweeps.spelling import counted


class Race:
    """It looks at fixed places in the shuffle, so what the store holds changes no decision."""

    def __init__(self, part: LoadedPart) -> None:
        self._part = part
        self._looks = looks(list(map(len, part.units)))
        self._taken = 0
        _name_cells_in_full(part)

    @property
    def next_look(self) -> int:
        """In sentences. After the last look, all of them."""
        return [*self._looks, len(self._part.lines)][self._taken]

    def catch_up(self) -> None:
        """Take every look for which the sentences are finished."""
        part = self._part
        while self._taken < len(self._looks) and part.finished() >= self.next_look:
            outputs = part.first(self.next_look).outputs()
            sweep = ScoredSweep(outputs, part.planned.analysis, only_deciding=True)
            if lost := losers(sweep, len(self._looks)):
                part.dropped = part.dropped | {cell.name: cell for cell in lost}
                left = f"{len(part.running):,} of {counted(len(part.planned.cells), 'cell')}"
                print(f"After {self.next_look:,} sentences of {part.corpus.name}, {left} go on.")
            self._taken += 1


def _name_cells_in_full(part: LoadedPart) -> None:
    """Once cells are dropped, "cell 17" would mean another."""
    options = part.planned.analysis
    cells = [(cell.name, part.settings(cell)) for cell in part.planned.cells]
    given = filter(None, chain([options.baseline], *options.compare))
    names = {name: cells[find_cell(name, cells)][0] for name in given}
    compare = tuple((names[first], names[second]) for first, second in options.compare)
    options = replace(options, baseline=names.get(options.baseline or ""), compare=compare)
    part.planned = replace(part.planned, analysis=options)
