"""A quick part of the calibration, on made-up outputs. `docs/statistics.md` has the whole."""

import random

import pytest

from tests.sweeps.analysis import calibration
from tests.sweeps.analysis.synthetic import sentences, spoil, sweep_of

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
    assert calibration.looping_recommended(sweep, size, trials=50) <= 0.07


def test_a_real_gain_is_found_among_250_cells():
    sweep = scored(A, spoil(REFERENCES, 0.287, seed=1))
    assert 1.5 < sweep.main.whole[1] - sweep.main.whole[0] < 2.2
    assert calibration.gain_found(sweep, 250, trials=1) == 1
