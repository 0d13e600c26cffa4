"""Where in the test set cells differ: by source length, and sentence by sentence."""

import numpy as np
from msgspec.structs import asdict

from sweeps.analysis.paired import Family
from sweeps.analysis.scored import ScoredSweep
from sweeps.metrics.ngrams import lengths
from sweeps.metrics.tokenizer import special_script
from sweeps.summary import Band, BySourceLength, ChangedMost, ChangedSentence

_BANDS = 4
_CELLS = 6
_EXAMPLES = 5


def by_source_length(sweep: ScoredSweep, use: str | None) -> BySourceLength:
    """A few cells against the baseline in each quarter of the sentences, shortest first."""
    sources = sweep.outputs.corpus.sources
    if sources is None or sweep.outputs.corpus.is_speech:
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
        scores = sweep.main.subset(cells, sentences)
        pairs = [(0, i) for i in range(len(cells))]
        estimates = Family(scores, sweep.search[cells], pairs).estimates(pairs)
        ratios = sweep.for_lengths.subset(cells, sentences).length_ratios()
        rows += [
            Band(
                shortest=int(sizes[sentences].min()),
                longest=int(sizes[sentences].max()),
                sentences=len(sentences),
                cell=sweep.names[cell],
                score=float(scores.whole[i]),
                length_ratio=float(ratios[i]),
                **asdict(estimates[i]),
            )
            for i, cell in enumerate(cells)
        ]
    return BySourceLength(measure=measure, rows=rows)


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
        candidates = [sweep.baseline, sweep.best, *also, int(sweep.merit.argmin())]
    by_system: dict[int, int] = {}
    for cell in candidates:
        by_system.setdefault(sweep.distinct.system[cell], cell)
    return list(by_system.values())
