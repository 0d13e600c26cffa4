"""Everything that is known about a sweep, as JSON values and without any of its text."""

import numpy as np
from msgspec.structs import replace

from sweeps.analysis.alpha import alpha_findings
from sweeps.analysis.breakdown import by_columns, by_source_length, changed_most
from sweeps.analysis.cell_scores import number_groups
from sweeps.analysis.costs import Costs, costs_of, why_not_costed
from sweeps.analysis.effects import interactions, key_effects
from sweeps.analysis.power import power
from sweeps.analysis.race_rule import why_race_is_void
from sweeps.analysis.recommendation import affordable, recommend
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.study import with_replicates
from sweeps.analysis.validity import why_undecidable
from sweeps.folder import data_files, hypotheses_files, raw_file, samples_file
from sweeps.metrics import LENGTH
from sweeps.metrics.saved_scores import SCORES
from sweeps.records.dotted_keys import stated
from sweeps.records.outputs import TASK_KEYS
from sweeps.records.summary import FORMAT, CellSummary, MetricInfo, Summary, Units


def summarize(sweep: ScoredSweep) -> Summary:
    outputs = sweep.outputs
    pairs = list(dict.fromkeys([*sweep.planned, *sweep.requested]))
    costs = costs_of(sweep)
    undecidable = why_undecidable(sweep, affordable(sweep, costs)[0]) or why_race_is_void(sweep)
    undecidable = undecidable or why_not_costed(sweep)
    recommendation = None if undecidable else recommend(sweep, costs)
    metrics = {name: scores.metric for name, scores in sweep.scores.items()}
    summary = Summary(
        format=FORMAT,
        complete=not outputs.unfinished,
        unfinished=outputs.unfinished,
        dropped=outputs.dropped,
        data=replace(
            data_files(outputs.corpus),
            empty_references=sweep.distinct.empty_references,
            scores=SCORES if any(m.kept_in for m in metrics.values()) else None,
        ),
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
        units=Units(outputs.corpus.unit_kind, sweep.design.units),
        baseline=sweep.names[sweep.baseline],
        cost_kind=costs.kind,
        recommendation=recommendation,
        no_recommendation=undecidable,
        keys=[] if undecidable else key_effects(sweep, sweep.margin),
        power=None if undecidable else power(sweep),
        alpha=[] if undecidable or outputs.dropped else alpha_findings(sweep),
        cells=_cells(sweep, costs),
        comparisons=[row for name in sweep.scores for row in sweep.compare(pairs, name)],
        interactions=interactions(sweep),
        by_source_length=by_source_length(sweep, recommendation.use if recommendation else None),
        breakdown=by_columns(sweep, recommendation.use if recommendation else None),
        changed_most=changed_most(sweep),
    )
    return with_replicates(summary, sweep) if sweep.members else summary


def _cells(sweep: ScoredSweep, costs: Costs) -> list[CellSummary]:
    distinct, has_loops = sweep.distinct, sweep.distinct.is_looping.any()
    ratios = sweep.for_lengths.length_ratios()
    parts = {
        f"{name}_{part}": values
        for name, scores in sweep.scores.items()
        for part, values in scores.parts().items()
    }
    from_best = [(sweep.best, cell) for cell in range(len(sweep.cells))]
    against_best = {
        name: sweep.families[name].estimates(from_best) for name in (sweep.main.metric.name, LENGTH)
    }

    records, files, curves = [], hypotheses_files(sweep.cells), _best_of_k(sweep)
    for cell, greedy in enumerate(_greedy_cells(sweep)):
        metrics = {name: float(scores.whole[cell]) for name, scores in sweep.scores.items()}
        metrics |= {name: float(values[cell]) for name, values in parts.items()}
        metrics["reference_length"] = distinct.reference_length
        metrics["length_ratio"] = float(ratios[cell])
        metrics["empty"] = sweep.count(cell, "empty")
        if distinct.tokenizer.extract.name:
            metrics["unmatched"] = sweep.count(cell, "unmatched")
        if has_loops:
            metrics["looping"] = sweep.count(cell, "looping")
        own, outputs = sweep.cells[cell], distinct.every(cell)
        if greedy is not None:
            differs = outputs != distinct.first(greedy)[distinct.sentence[outputs]]
            metrics["equal_to_greedy"] = 1 - int(np.count_nonzero(differs)) / len(outputs)
        records.append(
            CellSummary(
                own.name,
                own.settings | (stated(own.search) if own.search else {}),
                files[cell],
                own.same_as,
                own.measures,
                metrics | own.measures,
                per_seed={name: s.by_seed[cell].tolist() for name, s in sweep.scores.items()},
                against_best={name: each[cell] for name, each in against_best.items()},
                cost=costs.of[cell],
                raw=raw_file(own, files[cell]),
                samples=samples_file(own, files[cell]),
                outputs=len(outputs) if own.further else None,
                best_of=curves[cell],
            )
        )
    return records


def _best_of_k(sweep: ScoredSweep) -> list[dict[int, float]]:
    """[cell][k], where k doubles up to the number drawn. Nothing for a cell with one output."""
    drawn = [cell.fewest_samples if cell.further else 0 for cell in sweep.cells]
    named = (scores.metric.k for scores in sweep.scores.values())
    ks = {*(2**n for n in range(max(drawn).bit_length())), *filter(None, (*named, *drawn))}
    found = {k: sweep.best_of(k).tolist() for k in sorted(ks) if k <= max(drawn)}
    return [{k: found[k][cell] for k in found if k <= n} for cell, n in enumerate(drawn)]


def _greedy_cells(sweep: ScoredSweep) -> list[int | None]:
    """For each cell, the greedy cell of the same task that shares most of its settings."""
    places = np.array([list(place.values()) for place in sweep.grid.places])  # [cell, axis]
    task = number_groups([str(list(map(cell.settings.get, TASK_KEYS))) for cell in sweep.cells])
    searches = [None if cell.same_as else cell.search for cell in sweep.cells]
    greedy = np.flatnonzero([bool(s and s.canonical().strategy == "greedy") for s in searches])
    found: list[int | None] = []
    for cell in range(len(sweep.cells)):
        own = greedy[task[greedy] == task[cell]]
        shared = (places[own] == places[cell]).sum(axis=1)
        shared[sweep.search[own] == sweep.search[cell]] = places.shape[1] + 1
        found.append(int(own[shared.argmax()]) if len(own) else None)
    return found
