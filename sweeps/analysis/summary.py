"""Everything that is known about a sweep, as JSON values and without any of its text."""

from dataclasses import asdict

import numpy as np

from sweeps.analysis.alpha import alpha_findings
from sweeps.analysis.breakdown import by_source_length, changed_most
from sweeps.analysis.comparisons import compare, interactions
from sweeps.analysis.recommendation import power, recommend
from sweeps.analysis.scored import ScoredSweep
from sweeps.folder import data_files, hypotheses_files
from sweeps.metrics import LENGTH, length_ratio
from sweeps.metrics.ngrams import lengths
from sweeps.summary import FORMAT, CellSummary, MetricInfo, Summary, Units


def summarize(sweep: ScoredSweep) -> Summary:
    outputs, comparisons, recommendation = sweep.outputs, compare(sweep), recommend(sweep)
    metrics = {name: scores.metric for name, scores in sweep.scores.items()}
    return Summary(
        format=FORMAT,
        data=data_files(outputs.corpus),
        lines=outputs.lines,
        seed_lines=outputs.seed_lines,
        axes=outputs.axes,
        decode_seconds=outputs.decode_seconds,
        model_rows=outputs.model_rows,
        provenance=outputs.provenance,
        options=sweep.options,
        metrics={
            name: MetricInfo(m.label, m.signature, m.direction) for name, m in metrics.items()
        },
        units=Units("documents" if outputs.corpus.docs else "sentences", sweep.design.units),
        baseline=sweep.names[sweep.baseline],
        recommendation=recommendation,
        power=power(sweep, comparisons),
        alpha=alpha_findings(sweep),
        cells=_cells(sweep),
        comparisons=comparisons,
        interactions=interactions(sweep),
        by_source_length=by_source_length(sweep, recommendation.cheaper),
        changed_most=changed_most(sweep),
    )


def _cells(sweep: ScoredSweep) -> list[CellSummary]:
    distinct, sentences = sweep.distinct, len(sweep.outputs.lines)
    is_empty = np.array([not text.strip() for text in distinct.texts])
    ratios = length_ratio(sweep.scores["bleu"].sums)
    reference_length = float(np.mean([lengths(each) for each in distinct.reference_tokens]))

    records, files = [], hypotheses_files(sweep.cells)
    for cell, greedy in enumerate(_greedy_cells(sweep)):
        metrics = {name: float(scores.whole[cell]) for name, scores in sweep.scores.items()}
        metrics["reference_length"] = reference_length
        metrics["length_ratio"] = float(ratios[cell])
        metrics["empty"] = int(is_empty[distinct.of(cell)].sum())
        if greedy is not None:
            metrics["equal_to_greedy"] = 1 - distinct.changed(greedy, cell) / sentences
        own = sweep.cells[cell]
        records.append(
            CellSummary(
                own.name,
                own.settings | (asdict(own.search) if own.search else {}),
                files[cell],
                own.same_as,
                own.measures,
                metrics | own.measures,
                per_seed={name: s.by_seed[cell].tolist() for name, s in sweep.scores.items()},
                against_best={
                    name: sweep.scores[name].difference(sweep.best, cell)
                    for name in (sweep.main.metric.name, LENGTH)
                },
            )
        )
    return records


def _greedy_cells(sweep: ScoredSweep) -> list[int | None]:
    """For each cell, the greedy cell of the same model that shares most of its settings."""
    places = sweep.grid.places
    models = [[cell.settings.get(key) for key in ("model", "prompt")] for cell in sweep.cells]
    greedy = [
        index
        for index, cell in enumerate(sweep.cells)
        if cell.search and not cell.same_as and cell.search.canonical().strategy == "greedy"
    ]
    return [
        max(
            (each for each in greedy if models[each] == models[cell]),
            key=lambda each: (
                sweep.same_search(each, cell),
                len(places[each].items() & places[cell].items()),
            ),
            default=None,
        )
        for cell in range(len(sweep.cells))
    ]
