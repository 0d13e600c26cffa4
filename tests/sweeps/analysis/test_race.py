"""What a race may drop."""

from dataclasses import replace

import pytest

from sweeps.analysis.join import pair_up
from sweeps.analysis.race_rule import looks, losers
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.records.options import AnalysisOptions
from sweeps.report.text.advice import answer
from sweeps.report.view import View
from tests.sweeps.analysis.synthetic import grid_of, sentences, spoil, sweep_of, width

REFERENCES = sentences(200)
RATES = {1: 0.5, 2: 0.4, 3: 0.2, 4: 0.1, 5: 0.1, 6: 0.4}  # of spoilt words, by width
GRID = grid_of(REFERENCES, lambda s: spoil(REFERENCES, RATES[width(s)]), beam_size=list(RATES))


def dropped(outputs, looks=5, **options):
    return losers(ScoredSweep(outputs, AnalysisOptions(**options), only_deciding=True), looks)


def widths(**options):
    return [cell.settings["beam_size"] for cell in dropped(GRID, **options)]


def test_it_looks_ever_more_rarely_and_only_between_documents():
    assert looks([1] * 300) == [50, 75, 113, 170]
    assert looks([30] * 20) == [300, 450]
    assert looks([1] * 60) == looks([100] * 12) == []


def test_losers_go_unless_the_answer_needs_them():
    assert widths() == widths(metrics=("ter",)) == [2, 3, 6]
    assert widths(baseline="beam_size=2") == [3, 6]  # and the cheapest stays
    assert widths(compare=(("beam_size=3", "beam_size=6"),)) == [2]
    assert widths(margin=18) == [2, 6]
    assert widths(max_cost=3.5) == [2, 6]


def test_no_cell_goes_that_the_charge_for_cost_could_make_the_choice():
    rates = {1: 0.9, 2: 0.22, 64: 0.1}
    grid = grid_of(REFERENCES, lambda s: spoil(REFERENCES, rates[width(s)]), beam_size=rates)
    (cell,) = dropped(grid, margin=1)
    margin = cell.at_least / 4  # under the lead, but five doublings of cost are charged
    assert cell.name == "beam_size=2" and not dropped(grid, margin=margin)


def test_a_leader_with_mostly_cut_outputs_eliminates_nothing():
    cells = [
        replace(cell, measures=cell.measures | {"cut": 150 * (width(cell.search) in (4, 5))})
        for cell in GRID.cells
    ]
    assert [cell.lost_to for cell in dropped(replace(GRID, cells=cells))] == ["beam_size=3"] * 2


def test_more_looks_need_more_evidence():
    few, many = (dropped(GRID, looks)[0] for looks in (1, 20))
    assert few.behind == many.behind > few.at_least > many.at_least


@pytest.mark.slow
def test_equally_good_cells_are_seldom_dropped():
    references, lost = REFERENCES[:60], 0
    for trial in range(20):
        cells = {str(n): spoil(references, 0.3, seed=20 * trial + n) for n in range(20)}
        lost += len(dropped(sweep_of(references, cells), looks=1, margin=0))
    assert lost / 400 <= 0.05


def test_nothing_is_claimed_that_a_dropped_cell_contradicts():
    def advice(lost):
        cells = [GRID.cells[place] for place in (0, 3)]
        return summarize(ScoredSweep(replace(GRID, cells=cells, dropped=lost), AnalysisOptions()))

    alone, raced = advice([]), advice(dropped(GRID))
    for claim in ("grid's edge", "no setting tried"):
        assert claim in " ".join(answer(View(alone)))
        assert claim not in " ".join(answer(View(raced)))
    assert raced.comparisons[0].joint_low < alone.comparisons[0].joint_low


def raced_grid(**options):
    lost = dropped(GRID, **options)
    names = {cell.name for cell in lost}
    return replace(GRID, cells=[c for c in GRID.cells if c.name not in names], dropped=lost)


@pytest.mark.parametrize(
    "other", [{"metrics": ("chrf",)}, {"lowercase": True}, {"max_cost": 3.5}, {"margin": 30}]
)
def test_a_race_recommends_only_by_the_rules_that_dropped_its_cells(other):
    void = summarize(ScoredSweep(raced_grid(), AnalysisOptions(**other)))
    assert void.recommendation is None and "The race dropped 3 cells" in void.no_recommendation
    assert summarize(ScoredSweep(raced_grid(**other), AnalysisOptions(**other))).recommendation


def test_a_race_holds_for_a_smaller_margin_and_not_for_other_text():
    outputs = raced_grid()
    assert summarize(ScoredSweep(outputs, AnalysisOptions(margin=0.1))).recommendation
    cells = [replace(c, settings=c.settings | {"postprocess": "a:b"}) for c in outputs.cells]
    void = summarize(ScoredSweep(replace(outputs, cells=cells), AnalysisOptions()))
    assert "another postprocess" in void.no_recommendation


def test_joined_sweeps_list_a_cell_once():
    outputs = raced_grid()
    assert pair_up([outputs, outputs])[0].dropped == outputs.dropped
    assert pair_up([outputs, GRID])[0].dropped == []
