"""Line breaks and Unicode forms: built-in metrics level them, and all else keeps them."""

import unicodedata
from dataclasses import replace

import pytest

from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.folder import read_folder
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs
from sweeps.records.scorers import Judged, Scorer
from tests.sweeps.analysis.synthetic import publish, sentences, spoil, summary_of, sweep_of

COMPOSED = [f"Die Vögel hören {n} Bären brüllen." for n in range(10)]
SPLIT = [unicodedata.normalize("NFD", line) for line in COMPOSED]


@pytest.mark.parametrize(
    ("references", "outputs", "is_signed"),
    [
        (SPLIT[:8] + COMPOSED[8:], COMPOSED, True),
        (COMPOSED, SPLIT, True),
        (COMPOSED, COMPOSED, False),
    ],
)
def test_both_sides_are_composed_and_the_signature_says_so(references, outputs, is_signed):
    summary = summary_of(sweep_of(references, {"a": outputs}), metrics=("bleu", "exact_match"))
    for name in ("bleu", "chrf", "exact_match"):
        assert summary["cells"][0]["metrics"][name] == pytest.approx(100)
        assert summary["metrics"][name]["signature"].endswith("|unicode:nfc") is is_signed


def test_bleu_reads_a_line_break_as_a_space():
    outputs = sweep_of(
        ["in- und ausländische Gäste kamen"] * 5, {"a": ["in-\nund ausländische Gäste kamen"] * 5}
    )
    assert summary_of(outputs)["cells"][0]["metrics"]["bleu"] == pytest.approx(100)


def test_a_users_metric_and_a_folder_keep_the_texts(tmp_path):
    sources, references, texts = ([f"{side}\n  {line}\r\n" for line in SPLIT] for side in "srh")
    cells = [
        CellOutputs("a", {}, texts),
        CellOutputs("b", {}, texts, raw=[f"Sure:\n{t}" for t in texts]),
    ]
    outputs, seen = sweep_of(references, cells), []
    scorer = Scorer("my:own", "own", run=lambda judged: seen.extend(judged) or [1.0] * len(judged))
    corpus = replace(outputs.corpus, sources=sources, scorers={"my:own": scorer})
    outputs, options = (
        replace(outputs, corpus=corpus),
        AnalysisOptions(metrics=("my:own",), report=False),
    )
    publish(outputs, options, tmp_path)
    assert seen == list(map(Judged, texts, zip(references), sources))

    again = read_folder(tmp_path)
    assert again == outputs
    assert ScoredSweep(again, options).scores["my:own"].whole.tolist() == [1, 1]
    assert [len(path.read_text().splitlines()) for path in tmp_path.rglob("*.txt")] == [10] * 4


@pytest.mark.parametrize(("is_speech", "cut"), [(True, 1), (True, 0), (False, 1)])
def test_scores_of_cut_recordings_decide_nothing(is_speech, cut):
    references = sentences(40)
    cells = [
        CellOutputs(f"{rate}", {}, spoil(references, rate), measures={"truncated": cut})
        for rate in (0.5, 0.1)
    ]
    outputs = sweep_of(references, cells)
    summary = summary_of(
        replace(outputs, corpus=replace(outputs.corpus, is_speech=is_speech, langs="en"))
    )
    if is_speech and cut:
        assert summary["recommendation"] is None
        assert "cut 1 of the 40 recordings" in summary["no_recommendation"]
    else:
        assert summary["recommendation"]["use"] == "0.1"
