"""One pool of candidates, and the ways of choosing among them."""

import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sacrebleu import corpus_bleu

import decoding
from decoding import InputError, Settings
from decoding.choice import by_scores, by_utility, by_votes, widest
from sweeps import sweep as python_sweep
from sweeps.backends.tree import TreeBackend
from sweeps.folder import read_folder
from sweeps.store.database import Store
from sweeps.store.entries import Entry, pack

JUDGES = """
def longest(hypothesis, references, source):
    assert references == [] and source
    return len(hypothesis)

def shortest(hypothesis, references, source):
    return len(hypothesis)

def compares(hypothesis, references, source):
    return float(hypothesis == references[0])

def broken(hypothesis, references, source):
    raise ValueError("no")

def initial(text):
    return text.strip()[:1]

longest.needs_references = shortest.needs_references = broken.needs_references = False
shortest.lower_is_better = True
"""


def longest(hypothesis, references, source):
    return len(hypothesis)


longest.needs_references = False


@pytest.fixture
def judges(sweep):
    Path("judges.py").write_text(JUDGES)
    yield
    sys.modules.pop("judges", None)


def commonest(texts, answer):
    votes = Counter(filter(None, map(answer, texts)))
    return max(texts, key=lambda text: votes[answer(text)])


def test_empty_answers_do_not_vote_and_the_earliest_wins_a_tie():
    assert by_votes(["", " ", "", "b", "a", "a ", "b"]) == [3, 4, 0]
    assert by_votes(["", ""]) == [0]
    assert by_scores(["a", "b", "a", "c"], [1, 2, 1, 2]) == [1, 3, 0]


def test_a_repeated_candidate_counts_as_often_as_it_was_drawn():
    assert by_utility(["a", "b", "b"], np.eye(3)) == [1, 0]


def test_a_pool_shares_the_utilities_only_of_one_that_begins_with_it():
    pools = [("a",), ("a", "b", "c"), ("a", "b"), ("b", "a")]
    assert widest(pools) == [pools[1]] * 3 + [pools[3]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"strategy": "rerank"}, "needs a judge"),
        ({"strategy": "vote", "candidates": "beams", "samples": 6}, "above beam_size=5"),
        ({"strategy": "vote", "samples": 0}, "samples=0"),
    ],
)
def test_impossible_choices_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        Settings(**keys)


def test_every_way_of_asking_for_a_pool_is_one_search():
    ways = [{"strategy": each, "samples": 4} for each in ("sample", "vote", "rerank", "mbr")]
    ways.append({"strategy": "sample", "n_best": 4})
    assert len({Settings(**keys, judge="logprob").searched() for keys in ways}) == 1


@pytest.mark.slow
def test_the_library_chooses_too_and_counts_what_fewer_samples_would_cost(tiny_model):
    model, sentences = decoding.load_model(str(tiny_model)), ["A dog.", "Two balls.", "Runs"]
    cells = [Settings("sample", samples=count, max_len=5, top_k=3) for count in (12, 1, 5)]
    cells += [
        Settings(way, samples=12, max_len=5, top_k=3, judge="logprob") for way in ("vote", "rerank")
    ]
    decoded = decoding.decode(model, sentences, cells)
    for pool, one, five, vote, rerank in zip(*decoded.outputs, strict=True):
        tokens = [each.tokens for each in pool.n_best]
        rows = [TreeBackend().rows_of_first(count, tokens, 0) for count in (1, 5, 12)]
        assert rows == [one.rows, five.rows, vote.rows]
        assert vote.best.text == commonest([each.text for each in pool.n_best], str.strip)
        assert rerank.best.score == max(each.score for each in pool.n_best)
    with pytest.raises(InputError, match=r"sweeps\.sweep"):
        decoding.decode(model, sentences, [Settings("mbr", utility="bleu")])


def test_other_choices_and_fewer_samples_decode_nothing(sweep, judges):
    drawn = sweep("strategy=sample samples=6")
    pools = drawn.cells[0].samples
    assert drawn.model_rows and {len(pool) for pool in pools} == {6}

    line = "strategy=sample,vote,rerank,mbr samples=1,4 judge=judges:longest utility=bleu"
    reused, alone = sweep(line), sweep(f"{line} store=null")
    assert reused.model_rows == 0
    cells = {cell.name: cell for cell in reused.cells}
    for cell in alone.cells:
        assert (cell.samples, cell.measures) == (
            cells[cell.name].samples,
            cells[cell.name].measures,
        )
    one, mean, vote = (
        cells[f"strategy={n}"] for n in ("sample samples=1", "sample samples=4", "vote samples=4")
    )
    assert mean.samples == [pool[:4] for pool in pools]
    assert one.measures["work"] == mean.measures["work"] < vote.measures["work"]
    assert vote.measures["rows_alone"] == alone.model_rows
    assert cells["strategy=rerank samples=4"].hypotheses == [max(p[:4], key=len) for p in pools]

    def expected(text, pool):
        return sum(corpus_bleu([text], [[other]]).score for other in pool[:4])

    for text, pool in zip(cells["strategy=mbr samples=4"].hypotheses, pools, strict=True):
        assert expected(text, pool) == pytest.approx(max(expected(t, pool) for t in pool[:4]))

    reranked = sweep("strategy=rerank samples=6 judge=judges:shortest")
    assert reranked.cells[0].hypotheses == [min(pool, key=len) for pool in pools]
    voted = sweep("strategy=vote samples=6 postprocess=judges:initial")
    assert voted.cells[0].raw == [commonest(pool, lambda t: t.strip()[:1]) for pool in pools]
    assert reranked.model_rows == voted.model_rows == 0


def test_a_command_judges_beams(sweep, sources, tiny_model):
    Path("score.py").write_text(
        "import json, sys\nfor line in sys.stdin: print(len(json.loads(line)['hypothesis']))"
    )
    Path("long.yaml").write_text(f"command: {sys.executable} score.py\nneeds_references: false")
    listed = sweep("beam_size=4 n_best=4 preset=none")
    chosen = sweep("strategy=rerank judge=long.yaml candidates=beams beam_size=4 preset=none")
    model = decoding.load_model(str(tiny_model))
    [beams] = decoding.decode(model, sources, [listed.cells[0].search]).outputs
    assert chosen.cells[0].hypotheses == [max((c.text for c in o.n_best), key=len) for o in beams]
    assert chosen.model_rows == 0


def test_a_judge_may_be_a_python_function(sweep, sources, tiny_model):
    pools = sweep("strategy=sample samples=3").cells[0].samples
    usual = {"src": "src.txt", "ref": "ref.txt", "max_len": 8, "tracking": False, "report": False}
    python_sweep(
        {"strategy": ["rerank"]},
        model=tiny_model,
        judge=longest,
        samples=3,
        seeds=2,
        out="own",
        **usual,
    )
    assert read_folder("own").cells[0].hypotheses == [max(pool, key=len) for pool in pools]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rerank judge=bleu", "gets no references"),
        ("rerank judge=judges:compares", "gets no references"),
        ("rerank judge=judges:broken", "ValueError"),
        ("rerank judge=nonsense", "is not one of"),
        ("mbr utility=judges:longest", "compares nothing"),
        ("mbr utility=rouge", "one score"),
        ("mbr utility=chrf@2", "one score"),
    ],
)
def test_a_metric_that_cannot_choose_is_refused_before_decoding(sweep, judges, capsys, line, cause):
    with pytest.raises(SystemExit):
        sweep(f"strategy={line} store=kept.db")
    assert cause in capsys.readouterr().err
    assert not Path("kept.db").exists()


def test_mbr_is_reused_with_or_without_its_samples(sweep, sources, monkeypatch):
    [first] = sweep("strategy=mbr samples=3 store=new.db").cells
    monkeypatch.setattr("fastchrf.pairwise_chrf", None)
    assert sweep("strategy=mbr samples=3 store=new.db").cells == [first]

    # Version 0.2.0 stored only the choice.
    with closing(sqlite3.connect("new.db")) as db:
        keys = [key for (key,) in db.execute("SELECT source FROM outputs")]
    record = pack([decoding.Output((decoding.Hypothesis((5,), -1.0, -1.0, False, "kept"),), 7)])
    with Store(Path("old.db")) as store:
        for key in keys:
            store.write(Entry(key, TreeBackend().search_key(first.search), record))
    again = sweep("strategy=mbr samples=3 store=old.db")
    assert (again.model_rows, again.cells[0].hypotheses) == (0, ["kept"] * len(sources))
