"""A quick part of the calibration, on made-up outputs. `docs/statistics.md` has the whole."""

import random

import pytest

from sweeps.records.outputs import CellOutputs
from tests.sweeps.analysis import calibration
from tests.sweeps.analysis.synthetic import sentences, spoil, sweep_of

pytestmark = pytest.mark.slow

REFERENCES = sentences(1_000)
A, B = spoil(REFERENCES, 0.3, seed=1), spoil(REFERENCES, 0.28, seed=2)


def scored(*cells, docs=None):
    named = {str(number): lines for number, lines in enumerate(cells)}
    return calibration.scored(sweep_of(REFERENCES, named, docs=docs))


def running_on(lines, share, seed):
    stream = random.Random(seed)
    return [line + " und" * 25 * (stream.random() < share) for line in lines]


@pytest.mark.parametrize("docs", [None, [str(line // 10) for line in range(1_000)]])
def test_swapped_systems_differ_one_time_in_twenty(docs):
    assert 0.03 <= calibration.swapped(scored(A, B, docs=docs), 300, trials=500) <= 0.07


def test_equal_scores_at_different_lengths_are_not_a_finding():
    short = [
        " ".join(line.split()[: len(line.split()) * 3 // 4]) for line in spoil(REFERENCES, 0.2)
    ]
    sweep = scored(short, running_on(spoil(REFERENCES, 0.27, seed=3), 0.03, seed=0))
    assert calibration.equal_scores(sweep, 0, 1, 300, trials=400) <= 0.07


def test_repeated_sources_are_not_a_finding():
    sweep = scored(*(spoil(REFERENCES, 0.3, seed=seed) for seed in range(4)))
    assert calibration.repeated(sweep, 60, repeats=5, trials=400) <= 0.07


def test_joint_intervals_hold_beside_run_on_cells():
    cells = [running_on(spoil(REFERENCES, 0.3, seed=n % 3), n / 200, seed=n) for n in range(20)]
    assert calibration.joint_coverage(scored(*cells), 300, trials=150) >= 0.92


@pytest.mark.parametrize("size", [100, 200, 500])
def test_a_cell_with_rare_loops_is_not_trusted(size):
    sweep = calibration.with_loops(sweep_of(REFERENCES, {"a": A, "b": B}), head_start=0)
    assert sweep.main.whole[1] - sweep.main.whole[0] == pytest.approx(-0.7, abs=0.1)
    assert calibration.looping_trusted(sweep, size, trials=200) <= 0.07
    assert calibration.looping_declared(sweep, size, trials=200) <= 0.07


def test_a_real_gain_is_found_among_250_cells():
    sweep = scored(A, spoil(REFERENCES, 0.287, seed=1))
    assert 1.5 < sweep.main.whole[1] - sweep.main.whole[0] < 2.2
    assert calibration.gain_found(sweep, 250, trials=1) == 1


@pytest.mark.parametrize("layout", ["240 + 12 × 5", "240 + 4 × 15", "2 × 140 + 4 × 5"])
def test_units_of_unequal_size_with_their_own_differences_are_not_a_finding(layout):
    sweep, sizes = scored(A, spoil(REFERENCES, 0.1)), calibration.LAYOUTS[layout]
    assert 0.02 <= calibration.unequal(sweep, [0, 1], sizes, lean=0.15, trials=600) <= 0.07
    assert calibration.unequal(sweep, [0, 1], sizes, lean=0, trials=50, gain=0.5) > 0.7


def test_nor_are_they_in_a_table_of_many_cells():
    sweep, sizes = scored(A, spoil(REFERENCES, 0.1)), calibration.LAYOUTS["2 × 100 + 10 × 5"]
    assert calibration.unequal(sweep, [0, 1], sizes, lean=0.15, trials=300, cells=15) <= 0.07


def test_nor_do_they_show_a_lead_to_the_race_or_the_bound_on_the_loss():
    sweep, sizes = scored(A, spoil(REFERENCES, 0.1)), calibration.LAYOUTS["2 × 100 + 10 × 5"]
    assert calibration.unequal_bound(sweep, sizes, 0.15, trials=300, cells=15, level=0.05) <= 0.07


def test_units_weigh_by_their_words_and_lose_nothing_if_equal():
    def degrees(references):
        return calibration.scored(sweep_of(references, {"a": references})).main.degrees

    equal = [f"this is sentence {number}" for number in range(12)]
    assert degrees(equal) == pytest.approx(11)
    assert degrees([" ".join(equal * 5), *equal]) < 3


@pytest.mark.parametrize("seeds", [2, 5])
def test_sampling_seeds_narrow_an_interval_that_still_holds(seeds):
    sweep = scored(*(spoil(REFERENCES, 0.3 - n // 4 / 20, seed=n) for n in range(8)))
    covered, width = calibration.seeds_coverage(sweep, 100, seeds, trials=400)
    assert 0.92 <= covered <= 0.98
    assert width < 0.8 * calibration.seeds_coverage(sweep, 100, 1, trials=50)[1]


@pytest.mark.parametrize("metric", ["chrf", "bleu@3", "exact_match", "pass@3"])
def test_intervals_hold_for_the_mean_of_samples_and_for_their_best(metric):
    def cell(rate):
        columns = (spoil(REFERENCES[:200], rate, seed=seed) for seed in range(8))
        return CellOutputs(str(rate), {}, []).with_samples(list(zip(*columns, strict=True)))

    sweep = calibration.scored(sweep_of(REFERENCES[:200], [cell(0.1), cell(0.2)]), [metric])
    covered, width, error = calibration.samples_coverage(sweep, metric, 150, drawn=4, trials=300)
    assert 0.92 <= covered <= 0.985
    assert abs(error) < width / 20
