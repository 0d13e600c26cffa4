"""What the page needs to compare two cells. Its script only looks these figures up."""

import json
import shlex
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from sweeps.analysis.scored import Pair, ScoredSweep
from sweeps.metrics import LENGTH
from sweeps.report.labels import numbered
from sweeps.report.ranking import leading_cells
from sweeps.report.selection import named_frontier, requested_cells
from sweeps.report.tables import difference_columns, row_name
from sweeps.report.view import View
from sweeps.spelling import elided, printable
from sweeps.summary import CellSummary, Comparison

_MOST_SEARCHES = 80  # up to this many, any two can be compared
_LEADING_SEARCHES = 40  # of a larger grid
_MOST_STORED = 3_000  # pairs, from a summary without its texts
_MOST_METRICS = 5  # and length
_SENTENCES = 10  # for each pair
_LONGEST_TEXT = 2_000  # characters: marking changes takes quadratic time
_TEXT_BYTES = 3_000_000
_LONGEST_NAME = 120


def pair_data(
    view: View, sweep: ScoredSweep | None, cells: Sequence[CellSummary]
) -> dict[str, Any]:
    """Cells are known by their position in the grid, and a pair as "first-second"."""
    search = {c.name: view.index[c.same_as or c.name] for c in view.cells}
    metrics = [*[m for m in view.metrics if m != LENGTH][:_MOST_METRICS], LENGTH]
    rows: dict[str, list[Comparison]]
    if sweep:
        offered = view.distinct_cells
        if len(offered) > _MOST_SEARCHES:
            offered = leading_cells(view, _LEADING_SEARCHES) + named_frontier(view)
        # The pair that the page opens with comes first, and so gets its sentences first.
        order = [*_first_pair(view), *requested_cells(view)[:_LEADING_SEARCHES], *offered]
        pairs = list(combinations_with_replacement(dict.fromkeys(search[c.name] for c in order), 2))
        rows = {metric: sweep.compare(pairs, metric) for metric in metrics}
    else:
        shown = {cell.name for cell in cells}
        stored = [row for row in view.summary.comparisons if {row.baseline, row.cell} <= shown]
        rows = {m: [row for row in stored if row.metric == m][:_MOST_STORED] for m in metrics}

    figures: dict[str, dict[int, list[str]]] = {}  # [pair][metric][column]
    for number, metric in enumerate(metrics):
        columns = difference_columns(view, rows[metric], metric)
        for row, *texts in zip(rows[metric], *(each.values for each in columns), strict=True):
            figures.setdefault(f"{search[row.baseline]}-{search[row.cell]}", {})[number] = texts
    return {
        "cells": {view.index[cell.name]: _cell(view, cell, search[cell.name]) for cell in cells},
        "first": [view.index[cell.name] for cell in _first_pair(view)],
        "keys": list(map(printable, view.grid.axes)),
        "command": "python -m sweeps.analyze FOLDER --compare",
        "metrics": [printable(view.label(metric)) for metric in metrics],
        "headings": [column.heading for column in difference_columns(view, rows[LENGTH], LENGTH)],
        "figures": figures,
        **(_Quotations(sweep).of(pairs) if sweep else {}),
    }


def _cell(view: View, cell: CellSummary, search: int) -> dict[str, Any]:
    place = view.index[cell.name]
    is_typable = (
        len(cell.name) <= _LONGEST_NAME and cell.name.isprintable() and cell.name[:1] != "-"
    )
    return {
        "label": printable(row_name(view, place) or ("recommended" if view.use else "top score")),
        "values": [printable(view.labels.value(place, axis)) for axis in view.grid.axes],
        "search": search,
        "argument": shlex.quote(cell.name if is_typable else numbered(place)),
    }


def _first_pair(view: View) -> tuple[CellSummary, CellSummary]:
    """The one asked for, or the baseline with the recommended cell or its strongest rival."""
    if requested := requested_cells(view):
        return requested[0], requested[1]

    def interest(cell: CellSummary) -> tuple[bool, float]:
        """One with the baseline's own outputs has no sentences to show."""
        row = view.against_baseline[cell.name].get(view.main)
        return bool(row and row.changed), view.merit(cell)

    others = [cell for cell in view.distinct_cells if cell is not view.baseline]
    rival = max(others, key=interest, default=view.baseline)
    return view.baseline, view.use if view.use and interest(view.use)[0] else rival


class _Quotations:
    """The sentences on which pairs differ most. Each text is stored once, within a budget."""

    def __init__(self, sweep: ScoredSweep) -> None:
        self._sweep, self._metric = sweep, sweep.for_sentences.metric
        self._scores = self._metric.score(sweep.for_sentences.statistics)  # [output]
        # Without this weight, one-word sentences would fill every list.
        self._weight = np.sqrt([len(text) + 1 for text in sweep.outputs.corpus.references[0]])
        self._lines: dict[int, list[Any]] = {}  # its number, source and reference
        self._outputs: dict[int, list[Any]] = {}  # its sentence, text and score
        self._bytes = 0

    def of(self, pairs: Sequence[Pair]) -> dict[str, Any]:
        ranked = {pair: self._differing_most(*pair) for pair in pairs}
        examples: dict[str, list[list[int]]] = {}
        # The first pairs in full, and then every pair's first sentence before any one's second.
        wanted = [(pair, rank) for pair in pairs[:2] for rank in range(_SENTENCES)]
        wanted += [(pair, rank) for rank in range(_SENTENCES) for pair in pairs[2:]]
        for pair, rank in wanted:
            if rank < len(ranked[pair]) and self._bytes < _TEXT_BYTES:
                outputs = [self._quote(cell, ranked[pair][rank]) for cell in pair]
                examples.setdefault("{}-{}".format(*pair), []).append(outputs)
        return {
            "judge": [self._metric.label, self._metric.direction],
            "examples": examples,
            "lines": self._lines,
            "outputs": self._outputs,
        }

    def _differing_most(self, first: int, second: int) -> list[int]:
        before, after = map(self._sweep.distinct.of, (first, second))
        changed = np.flatnonzero(before != after)
        sizes = (
            abs(self._scores[after[changed]] - self._scores[before[changed]])
            * self._weight[changed]
        )
        return changed[np.argsort(-sizes, kind="stable")[:_SENTENCES]].tolist()

    def _quote(self, cell: int, sentence: int) -> int:
        sweep, corpus = self._sweep, self._sweep.outputs.corpus
        if sentence not in self._lines:
            source = self._text(corpus.sources[sentence]) if corpus.sources else None
            reference = self._text(corpus.references[0][sentence])
            self._lines[sentence] = [sweep.line(sentence), source, reference]
        output = int(sweep.distinct.of(cell)[sentence])
        if output not in self._outputs:
            text = self._text(sweep.cells[cell].hypotheses[sentence])
            self._outputs[output] = [sentence, text, f"{self._scores[output]:.1f}"]
        return output

    def _text(self, text: str) -> str:
        text = printable(elided(text, _LONGEST_TEXT).replace("\t", " "))
        self._bytes += len(as_json(text).encode()) + 30  # with its key and figures
        return text


def as_json(value: Any) -> str:
    """Safe inside a script element, which only "<" can end."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
