from collections import Counter
from pathlib import Path

import pytest

HUGE = "beam_size=range(1,101) alpha=range(0,2,0.01) min_len=range(0,50) max_len=range(60,260)"


def names(plan):
    return [cell.name for replicate in plan.replicates for cell in replicate.cells]


def test_listed_cells_are_crossed_with_the_swept_keys(plan):
    Path("mine.yaml").write_text(
        "defaults: [config, _self_]\n"
        "n_best: ${beam_size}\n"
        "beam_size: 3\n"
        "cells:\n"
        "  - {beam_size: 5, alpha: 1, preset: textbook, prompt: 'Pay ${alpha}: {source}'}\n"
        "  - {}\n"
        "  - {beam_size: 3.0}\n"
    )
    (replicate,) = plan("-cd", ".", "-cn", "mine", "min_len=0,2").replicates
    assert [cell.name for cell in replicate.cells[1:]] == [
        "beam_size=5 alpha=1 preset=textbook prompt=Pay ${alpha}: {source} min_len=2",
        "beam_size=3 min_len=0",
        "beam_size=3 min_len=2",
    ]
    found = [(c.search().n_best, c.point.values.get("alpha"), c.preset()) for c in replicate.cells]
    assert found[1:3] == [(5, 1, "textbook"), (3, None, None)]


def test_a_cell_inherits_nothing_from_the_one_before(plan):
    made = plan("cells=[{beam_size:2},{alpha:1}]", "beam_size=4", "n_best=${beam_size}")
    assert [cell.search().n_best for cell in made.replicates[0].cells] == [2, 4]


def test_keys_that_move_together_pair_up_in_order(plan):
    made = plan("alpha=0,1", "beam_size=2,2,3", "min_len=4,5,6", "together=[min_len,beam_size]")
    assert names(made) == [
        f"alpha={alpha} min_len={least} beam_size={width}"
        for alpha in (0, 1)
        for width, least in ((2, 4), (2, 5), (3, 6))
    ]
    made = plan("model=a,b", "src=1.en,2.en", "ref=1.de,2.de", "together=[model,src,ref]")
    found = [(p.data.src, p.data.ref, [c.model.model for c in p.cells]) for p in made.replicates]
    assert found == [("1.en", ("1.de",), ["a"]), ("2.en", ("2.de",), ["b"])]


def test_a_sample_of_a_huge_grid_is_seeded_even_and_grows(plan):
    small, large, other = (
        names(plan(*HUGE.split(), *keys.split()))
        for keys in ("random_cells=20", "random_cells=500", "random_cells=20 random_cells_seed=1")
    )
    assert (len(set(small)), len(set(large))) == (20, 500)
    assert [name for name in large if name in small] == small
    assert set(small) & set(other) == {small[0]} == {"beam_size=1 alpha=0 min_len=0 max_len=60"}
    quarters = Counter((int(name.split()[0].split("=")[1]) - 1) // 25 for name in large)
    assert all(95 < quarters[quarter] < 155 for quarter in range(4))


def test_every_test_set_gets_the_same_sample_with_its_baseline(plan):
    keys = "data=a.tsv,b.tsv random_cells=5"
    first, second = plan(*HUGE.split(), *keys.split(), "baseline=beam_size=5 alpha=0.6").replicates
    assert [cell.name for cell in first.cells] == [cell.name for cell in second.cells]
    assert len(first.cells) == 5
    assert "beam_size=5 alpha=0.6 min_len=0 max_len=60" in [cell.name for cell in first.cells]


def test_a_sample_passes_over_impossible_cells_and_may_be_the_whole_grid(plan):
    assert names(plan("min_len=7,1", "max_len=5,9", "random_cells=9")) == [
        "min_len=7 max_len=9",
        "min_len=1 max_len=5",
        "min_len=1 max_len=9",
    ]


def test_a_pattern_expands_in_natural_order_wherever_it_is_given(plan):
    found = [f"run/checkpoint-{step}" for step in (90, 500, 1000)]
    for folder in (*found, "run/logs", "odd*"):
        Path(folder).mkdir(parents=True)
    Path("mine.yaml").write_text("defaults: [config, _self_]\nmodel: run/checkpoint-*")

    def models(*arguments):
        return [cell.model.model for cell in plan(*arguments).replicates[0].cells]

    assert models("model=run/checkpoint-*") == models("-cd", ".", "-cn", "mine") == found
    assert models("cells=[{model:'run/checkpoint-*'}]") == found
    assert models("model=base,run/check*0", "alpha=0,1")[::2] == ["base", *found]
    assert models("model=odd*") == ["odd*"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model=run/none-*", "matches no file"),
        ("cells=[1,2]", "must list each cell's keys"),
        ("cells=[{beam_sise:1}]", "Did you mean beam_size"),
        ("cells=[{out:a}]", "out cannot be set in cells"),
        ("cells=[{alpha:1},{}] alpha=0,2", "alpha is swept, and cells sets it too"),
        ("cells=[{alpha:1},{alpha:2}] alpha=0", "would have no effect"),
        ("alpha=0,1 beam_size=1,2,3 together=[alpha,beam_size]", "alpha has 2 values"),
        ("alpha=0,1 together=[alpha,beam_size]", "beam_size, which is not swept"),
        ("alpha=0,1 min_len=1,2 together=alpha,min_len", "as in [model,prompt]"),
        ("min_len=3,4 max_len=1,2 random_cells=2", "min_len=3 is above max_len=1"),
        (HUGE, "random_cells="),
    ],
)
def test_refusals(refusal, line, message):
    assert message in refusal(*line.split())
