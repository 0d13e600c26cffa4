"""Where in the test set cells differ: by source length, by a column, and sentence by sentence."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import asdict

from sweeps.analysis.scored_sweep import ScoredSweep, verdict_of
from sweeps.display import natural_order
from sweeps.metrics.ngrams import lengths
from sweeps.metrics.word_splitter import special_script
from sweeps.records.summary import (
    IDENTICAL,
    Band,
    BySourceLength,
    ChangedMost,
    ChangedSentence,
    Estimate,
    GroupScore,
)

_BANDS = 4
_CELLS = 6
_EXAMPLES = 5
_MOST_GROUPS = 30


def by_source_length(sweep: ScoredSweep, use: str | None) -> BySourceLength:
    """A few cells against the baseline in each quarter of the sentences, shortest first."""
    sources = sweep.outputs.corpus.sources
    if sources is None or sweep.outputs.corpus.task.has_audio:
        references = sweep.distinct.reference_lines[0]
        measure, sizes = (
            "reference tokens",
            np.array(list(map(sweep.distinct.tokenizer.length, references))),
        )
    elif special_script(sources):
        measure, sizes = "source characters", lengths(sources)
    else:
        measure, sizes = "source words", lengths([source.split() for source in sources])
    band = np.searchsorted(np.quantile(sizes, np.arange(1, _BANDS) / _BANDS), sizes)
    cells = _notable_cells(sweep, use)

    rows = []
    for sentences in (np.flatnonzero(band == each) for each in np.unique(band)):
        rows += [
            Band(
                shortest=int(sizes[sentences].min()),
                longest=int(sizes[sentences].max()),
                sentences=len(sentences),
                cell=sweep.names[cell],
                score=score,
                length_ratio=ratio,
                **asdict(estimate),
            )
            for cell, score, ratio, estimate in _measured(sweep, cells, sentences)
        ]
    return BySourceLength(measure=measure, rows=rows)


def by_columns(sweep: ScoredSweep, use: str | None) -> list[GroupScore]:
    """A few cells against the baseline in each group. A column's intervals hold together."""
    cells, distinct, rows = _notable_cells(sweep, use), sweep.distinct, []
    for column in dict.fromkeys(sweep.options.breakdown):
        groups = _groups(sweep.outputs.corpus.groups[column])
        for group, sentences in groups.items():
            for cell, score, ratio, estimate in _measured(sweep, cells, sentences, len(groups)):
                differs = (distinct.of(cell) != distinct.of(sweep.baseline))[sentences].any()
                rows.append(
                    GroupScore(
                        column=column,
                        group=group,
                        sentences=len(sentences),
                        cell=sweep.names[cell],
                        score=score,
                        length_ratio=ratio,
                        verdict=verdict_of(estimate, sweep.main.metric) if differs else IDENTICAL,
                        **asdict(estimate),
                    )
                )
    return rows


def _groups(labels: list[str]) -> dict[str, np.ndarray]:
    """Each value's sentences. Where values are many, the rarest make one group."""
    lines: dict[str, list[int]] = {}
    for line, label in enumerate(labels):
        lines.setdefault(label or "(blank)", []).append(line)
    names = sorted(lines, key=natural_order)
    rare = sorted(names, key=lambda name: -len(lines[name]))[_MOST_GROUPS - 1 :]
    if len(rare) > 1:
        names.append(others := f"({len(rare):,} others)")
        lines[others] = sorted(line for name in rare for line in lines.pop(name))
    return {name: np.array(lines[name]) for name in names if name in lines}


def _measured(
    sweep: ScoredSweep, cells: list[int], sentences: np.ndarray, together: int = 1
) -> Iterator[tuple[int, float, float, Estimate]]:
    """Each cell's score, length ratio and difference from the first, on these sentences.

    The joint intervals hold across `together` such sets of sentences, by Bonferroni's rule.
    """
    scores = sweep.main.subset(cells, sentences)
    pairs = [(0, i) for i in range(len(cells))]
    family = sweep.family_kind(scores, sweep.search[cells], pairs, together=together)
    estimates = family.estimates(pairs)
    ratios = sweep.for_lengths.subset(cells, sentences).length_ratios()
    return zip(cells, scores.whole.tolist(), ratios.tolist(), estimates, strict=True)


def changed_most(sweep: ScoredSweep) -> ChangedMost | None:
    """The lines whose score rose and fell most from the baseline to the best differing cell."""
    distinct, baseline = sweep.distinct, sweep.baseline
    differing = [cell for cell in range(len(sweep.cells)) if distinct.changed(baseline, cell)]
    if not differing:
        return None
    cell = max(differing, key=sweep.merit.__getitem__)
    scores = sweep.for_sentences
    before, after = (
        scores.metric.score(scores.statistics[:, distinct.of(c)]) for c in (baseline, cell)
    )
    changed = np.flatnonzero(distinct.of(baseline) != distinct.of(cell))
    losses = (before - after) * scores.metric.direction
    ranked = changed[np.argsort(losses[changed], kind="stable")].tolist()
    return ChangedMost(
        cell=sweep.names[cell],
        sentences=[
            ChangedSentence(
                line=sweep.outputs.lines[i], before=float(before[i]), after=float(after[i])
            )
            for i in dict.fromkeys(ranked[:_EXAMPLES] + ranked[-_EXAMPLES:])
        ],
    )


def _notable_cells(sweep: ScoredSweep, use: str | None) -> list[int]:
    """The baseline, then every system of a small grid, or the best, recommended and worst."""
    candidates = [sweep.baseline, *range(len(sweep.cells))]
    if len(sweep.distinct.index) > _CELLS:
        also = [sweep.names.index(use)] if use else []
        # Were the baseline the best, only the worst would be left to set against it.
        system = np.array(sweep.distinct.system)
        best = np.where(system == system[sweep.baseline], -np.inf, sweep.merit).argmax()
        candidates = [sweep.baseline, int(best), *also, int(sweep.merit.argmin())]
    by_system: dict[int, int] = {}
    for cell in candidates:
        by_system.setdefault(sweep.distinct.system[cell], cell)
    return list(by_system.values())
