import random

import pytest

from decoding import InputError, Settings, resolve
from tests.decoding.toys import random_settings


@pytest.mark.parametrize(
    "keys",
    [
        {"beam_size": 0},
        {"beam_size": 2.5},
        {"beam_size": True},
        {"beam_size": "five"},
        {"beam_size": None},
        {"beam_size": 10**9},
        {"alpha": float("nan")},
        {"finished": "linger"},
        {"top_p": 0},
        {"renormalize": 1},
        {"min_len": 9, "max_len": 3},
        {"beam_sise": 2},
        {"preset": "fairseq"},
    ],
)
def test_impossible_values_are_refused_by_name(keys):
    with pytest.raises(InputError, match=next(iter(keys))):
        resolve(**keys)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"alpha": 1}, {"alpha": 1.0}),
        ({"strategy": "greedy", "beam_size": 9, "alpha": 2}, {"beam_size": 1}),
        ({"alpha": 0, "normalize": "pruning"}, {"alpha": 0, "penalty": "power"}),
        ({"finished": "retire", "normalize": "pruning"}, {"finished": "retire"}),
        ({"temperature": 2, "groups": 4, "patience": 3}, {}),
        ({"strategy": "sample", "beam_size": 2, "samples": 4}, {"strategy": "sample", "n_best": 4}),
    ],
)
def test_keys_that_cannot_matter_leave_one_canonical_form(one, other):
    assert repr(Settings(**one).canonical()) == repr(Settings(**other).canonical())


def test_only_some_keys_give_the_settings_that_those_alone_would():
    cell = Settings(beam_size=3, alpha=1, max_len=9)
    cell.canonical()  # which it remembers
    some, expected = cell.only("alpha", "max_len"), Settings(alpha=1, max_len=9)
    assert (some, hash(some), some.canonical()) == (expected, hash(expected), expected.canonical())
    with pytest.raises(InputError, match="min_len"):
        cell.only("max_len", min_len=10)


def test_the_canonical_form_is_its_own_canonical_form():
    rng = random.Random(0)
    for canonical in (random_settings(rng).canonical() for _ in range(500)):
        assert canonical.canonical() == canonical


def test_a_key_beats_the_preset_which_beats_the_checkpoint():
    checkpoint = {"min_len": 7, "no_repeat_ngram_size": 3}
    settings = resolve("ctranslate2", checkpoint, stop="safe")
    assert (settings.stop, settings.min_len, settings.no_repeat_ngram_size) == ("safe", 1, 3)


def test_a_relative_limit_beats_a_presets_fixed_one():
    assert resolve("torchlingo", max_len_ratio=0.7, max_len_extra=0).length_limits(90) == (0, 63)


def test_cells_that_score_bans_differently_have_different_objectives():
    def objectives(**keys):
        return {resolve("transformers", beam_size=k, **keys).objective() for k in (1, 5)}

    assert (len(objectives()), len(objectives(min_len=1))) == (1, 2)
