"""Which cost a sweep has, and which of its cells must be timed."""

import random
from dataclasses import asdict, replace

import pytest

from decoding import CtcSettings, Settings
from sweeps.analysis.costs import (
    cells_to_time,
    cost_caveat,
    cost_classes,
    costs_of,
    least_costs,
    timed_kind,
    why_not_costed,
)
from sweeps.analysis.join import pair_up
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs
from tests.sweeps.analysis.synthetic import sentences, spoil, sweep_of

REFERENCES = sentences(60)


def cell(width, errors=0.2, precision="fp32", seconds=None, search=None, **measures):
    search = search or Settings(beam_size=width)
    settings = {"model": "toy", "precision": precision} | asdict(search)
    measures = measures or {"rows_alone": width, "work": 10 + 10 * width}
    measures |= {"seconds_in_batches": seconds} if seconds else {}
    name = f"precision={precision} beam_size={width}"
    return CellOutputs(name, settings, spoil(REFERENCES, errors), search, measures=measures)


def outputs_of(cells, timed_in="here"):
    outputs = sweep_of(REFERENCES, cells, ["precision", "beam_size"])
    return replace(outputs, provenance=outputs.provenance | {"timed_in": timed_in})


def scored(cells, **options):
    return ScoredSweep(outputs_of(cells), AnalysisOptions(**options))


def test_work_is_the_usual_cost_and_rows_stand_in_for_it():
    assert costs_of(scored([cell(1), cell(5)])) == ("work", [1, 3])
    assert costs_of(scored([cell(1, rows_alone=1), cell(5)])) == ("rows", [1, 5])
    assert list(cost_classes(scored([cell(1), cell(5)]))) == [0, 0]


def test_precisions_are_compared_by_time_unless_work_is_asked_for():
    cells = [cell(2, seconds=4.0), cell(2, precision="int8", seconds=2.0), cell(5, 0.4)]
    sweep = scored(cells)
    assert costs_of(sweep) == ("throughput", [2, 1, None])
    assert least_costs(sweep, costs_of(sweep)) == [2, 1, 2]
    assert list(cost_classes(sweep)) == [0, 1, 0]
    assert not why_not_costed(sweep) and not cost_caveat(sweep)
    assert costs_of(scored(cells, cost="work")) == ("work", [1, 1, 2])


def test_a_missing_time_is_never_passed_over():
    cells = [cell(2, seconds=4.0), cell(2, precision="int8", seconds=2.0), cell(5, 0.1)]
    assert cells[2].name in why_not_costed(scored(cells))
    assert summarize(scored(cells)).recommendation is None
    by_latency = summarize(scored(cells, cost="latency"))
    assert (by_latency.recommendation, by_latency.cost_kind) == (None, None)

    never_timed = scored([cell(2), cell(2, precision="int8")])
    assert costs_of(never_timed).kind == "work" and "precision" in cost_caveat(never_timed)


@pytest.mark.parametrize(("second_place", "kind"), [("here", "throughput"), ("there", "work")])
def test_joined_sweeps_compare_only_times_that_were_taken_alike(second_place, kind):
    other = outputs_of([cell(2, 0.3, "int8", seconds=2.0)], second_place)
    [joined] = pair_up([outputs_of([cell(2, seconds=4.0)]), other])
    assert costs_of(ScoredSweep(joined, AnalysisOptions())).kind == kind


def test_ctc_searches_are_timed_when_the_sweep_is_about_their_speed():
    def ctc(width, **keys):
        own = cell(width, search=CtcSettings(beam_size=width, **keys), rows_alone=9, work=90)
        return replace(own, name=f"{width} {keys}")

    weights = [ctc(100), ctc(100, lm="a", lm_weight=0.5), ctc(100, lm="a", lm_weight=1)]
    assert costs_of(scored(weights)) == (None, [None] * 3)
    assert timed_kind(scored(weights)) is None
    assert timed_kind(scored(weights, max_cost=2)) == "throughput"
    widths = scored([ctc(10), ctc(100), ctc(1000)])
    assert list(cost_classes(widths)) == [0, 1, 2]
    assert cells_to_time(widths) == [0]  # the wider score no higher


@pytest.mark.parametrize("seed", range(12))
def test_timing_every_cell_would_give_the_same_choice(seed):
    stream = random.Random(seed)
    cells = []
    for precision in ("fp32", "int8"):
        speed, growth = stream.uniform(1, 3), stream.random()
        for width in (1, 2, 3, 5, 8, 12, 20):
            errors, seconds = stream.uniform(0.2, 0.26), speed * (1 + width) ** growth
            cells.append(cell(width, errors, precision, seconds))
    options = {"margin": stream.choice([0.3, 3]), "max_cost": stream.choice([None, 1.5, 3])}
    wanted = cells_to_time(scored(cells, **options))
    some = [
        each if number in wanted else replace(each, measures={"work": each.measures["work"]})
        for number, each in enumerate(cells)
    ]
    assert len(wanted) < len(cells)
    chosen = [summarize(scored(each, **options)).recommendation.use for each in (cells, some)]
    assert chosen[0] == chosen[1]
