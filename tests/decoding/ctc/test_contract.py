"""What CTC search promises, of the specification and of the fast form alike."""

import itertools
import random
from collections import defaultdict

import numpy as np
import pytest
import torch

from decoding import CtcSettings, resolve
from decoding.ctc import reference
from decoding.ctc.labels import Labels
from decoding.ctc.search import Grid
from tests.decoding.ctc.toys import CHARACTERS, PIECES, random_frames, save_arpa

UNPRUNED = {"beam_size": 1_000, "n_best": 1_000, "prune_margin": None, "label_threshold": None}
LETTERS = Labels((b"a", b"", b"b"), blank=1)
# A lone space, a piece that ends a word, one that adds nothing, and halves of a character.
ODD = Labels((b"", b" ", b" a ", b"", b"b a", b"b", b"\xc3", b"\xa9"), blank=0)


def fast(frames, labels, cell):
    return Grid(labels, [cell]).search(frames)[0]


@pytest.fixture(params=[reference.search, fast], ids=["reference", "fast"])
def search(request):
    return request.param


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    return save_arpa(tmp_path_factory.mktemp("lm") / "toy.arpa")


def by_ctc_loss(frames, labels):
    """Each text's log-probability, summed over every labelling that spells it."""
    others = [label for label in range(len(labels.pieces)) if label != labels.blank]
    lengths = range(len(frames) + 1)
    labellings = [each for n in lengths for each in itertools.product(others, repeat=n)]
    losses = torch.nn.functional.ctc_loss(
        torch.tensor(frames).double()[:, None].expand(-1, len(labellings), -1),
        torch.tensor([label for each in labellings for label in each]),
        [len(frames)] * len(labellings),
        list(map(len, labellings)),
        blank=labels.blank,
        reduction="none",
    )
    texts = defaultdict(list)
    for labelling, loss in zip(labellings, losses.tolist(), strict=True):
        if loss < np.inf:
            texts[b" ".join(b"".join(labels.pieces[i] for i in labelling).split())].append(-loss)
    return {text: np.logaddexp.reduce(scores) for text, scores in texts.items()}


@pytest.mark.parametrize("endings", ["joined", "apart"])
@pytest.mark.parametrize(
    ("labels", "count"), [(LETTERS, 8), (CHARACTERS, 4), (PIECES, 3), (ODD, 3)]
)
def test_unpruned_search_is_the_forward_algorithm(search, labels, count, endings):
    for seed in range(3):
        frames = random_frames(labels, count, seed, sharpness=1)
        found = search(frames, labels, CtcSettings(endings=endings, **UNPRUNED))
        assert dict(found) == pytest.approx(by_ctc_loss(frames, labels), abs=1e-9)
        assert [score for _, score in found] == sorted(dict(found).values(), reverse=True)


def test_a_text_scores_its_paths_and_its_weighted_words(search, lm):
    judge = pytest.importorskip("kenlm").Model(lm)
    frames = random_frames(CHARACTERS, 4, seed=0, sharpness=1)
    cell = CtcSettings(lm=lm, lm_weight=0.7, word_bonus=-0.4, unknown_penalty=2, **UNPRUNED)
    expected = {}
    for text, acoustic in by_ctc_loss(frames, CHARACTERS).items():
        words = text.decode().split()
        log10 = judge.score(text.decode()) - 2 * sum(word not in judge for word in words)
        expected[text] = acoustic + 0.7 * np.log(10) * log10 - 0.4 * len(words)
    assert dict(search(frames, CHARACTERS, cell)) == pytest.approx(expected, abs=1e-4)


def test_greedy_search_collapses_the_best_path_whatever_the_other_keys(search, lm):
    frames = random_frames(PIECES, 50, seed=0)
    path = b"".join(PIECES.pieces[label] for label, _ in itertools.groupby(frames.argmax(1)))
    [(text, score)] = search(frames, PIECES, CtcSettings("greedy", n_best=3, lm=lm))
    assert (text, score) == (path.strip(), pytest.approx(frames.max(1).sum(dtype=float)))


def test_a_prefix_takes_one_place_unless_its_endings_are_apart(search):
    # "a" has 0.54 in two halves, and "ab" the likeliest single path.
    frames = np.log(np.array([[0.9, 0.05, 0.05], [0.3, 0.3, 0.4]], np.float32))
    assert search(frames, LETTERS, CtcSettings(beam_size=1))[0][0] == b"a"
    assert search(frames, LETTERS, CtcSettings(beam_size=1, endings="apart"))[0][0] == b"ab"


def test_ties_go_to_the_earlier_label(search):
    frames = np.log(np.full((1, 3), 1 / 3, np.float32))
    found = search(frames, LETTERS, CtcSettings(beam_size=2, n_best=2))
    assert [text for text, _ in found] == [b"a", b""]


def random_cell(draw, lms):
    choices = {
        "beam_size": [1, 2, 5, 20],
        "n_best": [1, 4],
        "lm": [None, *lms, *lms],
        "lm_weight": [0, 0.3, 1],
        "word_bonus": [-1, 0, 1.5],
        "unknown_penalty": [0, 1, 10],
        "prune_margin": [0, 3, 10, None],
        "label_threshold": [-1, -5, None],
        "endings": ["joined", "apart"],
        "empty_word": [False, True],
    }
    return CtcSettings(**{key: draw.choice(values) for key, values in choices.items()})


def assert_same(found, expected, tolerance):
    assert [text for text, _ in found] == [text for text, _ in expected]
    assert dict(found) == pytest.approx(dict(expected), abs=tolerance)


@pytest.mark.parametrize("labels", [CHARACTERS, PIECES, ODD])
@pytest.mark.slow
def test_each_cell_of_a_grid_gets_what_the_specification_gives_it_alone(labels, tmp_path):
    lms = [save_arpa(tmp_path / f"{order}.arpa", order=order) for order in (1, 4)]
    for seed in range(4):
        draw = random.Random(seed)
        cells = [random_cell(draw, lms) for _ in range(12)]
        frames = random_frames(labels, 18, seed)
        for cell, found in zip(cells, Grid(labels, cells).search(frames), strict=True):
            assert_same(found, reference.search(frames, labels, cell), 1e-5)


def test_a_search_that_outgrows_its_arrays_is_unharmed(monkeypatch, lm):
    frames, cell = random_frames(PIECES, 60, 0), CtcSettings(lm=lm, n_best=5, prune_margin=None)
    roomy = fast(frames, PIECES, cell)
    monkeypatch.setattr("decoding.ctc.search._FIRST_ROOM", 2)
    assert fast(frames, PIECES, cell) == roomy


@pytest.mark.parametrize("labels", [CHARACTERS, PIECES])
@pytest.mark.parametrize("has_lm", [False, True])
@pytest.mark.slow
def test_the_preset_gives_pyctcdecodes_beams(search, labels, has_lm, lm):
    build = pytest.importorskip("pyctcdecode").build_ctcdecoder
    names = [piece.decode() for piece in labels.pieces]
    names = [name.replace(" ", "▁") for name in names] if labels is PIECES else names
    for seed, (width, weight, bonus) in enumerate(itertools.product((2, 10), (0, 0.6), (0, 2))):
        frames, path = random_frames(labels, 25, seed), lm if has_lm else None
        theirs = build(names, path, alpha=weight, beta=bonus).decode_beams(frames, width)
        keys = {"beam_size": width, "lm_weight": weight, "word_bonus": bonus, "n_best": width}
        found = search(frames, labels, resolve("pyctcdecode", lm=path, **keys))
        assert_same(found, [(beam[0].encode(), beam[-1]) for beam in theirs], 1e-3)
