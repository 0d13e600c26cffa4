import random

import pytest

from decoding import InputError
from sweeps.data.seeds import split_seeds


def test_the_whole_set_is_split_evenly():
    seeds = split_seeds(103, 5)
    assert sorted(line for seed in seeds for line in seed) == list(range(1, 104))
    assert {len(seed) for seed in seeds} == {20, 21}


def test_the_shuffle_never_changes():
    assert split_seeds(10, 2, 3) == [[4, 6, 8], [3, 5, 9]]


@pytest.mark.parametrize("docs", [None, [str(line // 7) for line in range(500)]])
def test_adding_seeds_only_adds_sentences(docs):
    assert split_seeds(500, 6, 30, docs)[:3] == split_seeds(500, 3, 30, docs)


@pytest.mark.parametrize("trial", range(50))
def test_seeds_take_whole_documents(trial):
    stream = random.Random(trial)
    sizes = [stream.choice([1, 1, 3, 60]) for _ in range(stream.randint(5, 12))]
    docs = [str(doc) for doc, size in enumerate(sizes) for _ in range(size)]
    stream.shuffle(docs)
    seeds = split_seeds(len(docs), 5, None, docs)
    held = [{docs[line - 1] for line in seed} for seed in seeds]
    assert all(held) and sum(map(len, held)) == len(sizes)
    assert sum(map(len, seeds)) == len(docs)


def test_too_many_sentences_are_refused_with_what_fits():
    with pytest.raises(InputError, match=r"sentences=20 or fewer, or seeds=2\."):
        split_seeds(103, 5, 40)
    docs = [str(line // 10) for line in range(70)]
    with pytest.raises(InputError, match="sentences=10 or fewer"):
        split_seeds(70, 5, 11, docs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((6, 3, None, list("aaabbb")), "a document for each seed"),
        ((3, 5), "seeds=3 or fewer"),
        ((9, 0), "at least 1"),
        ((9, 2, 0), "at least 1"),
    ],
)
def test_impossible_splits_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        split_seeds(*arguments)
