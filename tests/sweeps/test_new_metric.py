"""A metric is one definition and one entry in `BUILT_IN`: nothing else needs to know of it."""

import pytest

from sweeps import metrics
from sweeps.analyze import main
from sweeps.metrics import describe, load_metrics, tokenizer_for
from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.metric import Metric, with_count
from sweeps.records.corpus import Corpus
from sweeps.records.options import AnalysisOptions
from tests.sweeps.analysis.synthetic import sentences, spoil, stored

NOISE = Metric(
    "noise",
    "Noise",
    lambda outputs: with_count([words.count("zzz") / len(words) for words in outputs.tokens]),
    lambda tokenizer: f"noise|tok:{tokenizer.name}",
    needs_references=False,
    direction=-1,
    span=1,
    margin=0.005,
    digits=3,
    ignores=("case", "punctuation"),
    meaningless=0.7,
    meaningless_is="most of every output ({} at best)",
    check="the microphone",
)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(metrics, "BUILT_IN", [*metrics.BUILT_IN, NOISE])


@pytest.fixture
def analysed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def analysed(**rates):
        references = sentences(60)
        for name, rate in {"ref": 0, **rates}.items():
            (tmp_path / name).write_text("\n".join(spoil(references, rate)))
        main(f"--ref ref --hyp {' '.join(rates)} --metrics noise --out out --no-report".split())
        return stored("out")

    return analysed


def test_it_decides_by_its_own_direction_margin_and_digits(analysed, capsys):
    summary = analysed(worse=0.5, better=0.1)
    about = {"label": "Noise", "signature": "noise|tok:13a", "direction": -1}
    assert summary["metrics"]["noise"] == about
    found = summary["recommendation"]
    assert (found["use"], found["margin"], found["decided"]) == ("better", 0.005, True)
    assert f"{summary['cells'][1]['metrics']['noise']:.3f} " in capsys.readouterr().out
    main(["out", "--out", "again", "--no-report"])
    assert stored("again")["recommendation"] == found


def test_it_says_what_to_check_when_its_scores_mean_nothing(analysed):
    cause = analysed(bad=0.95, worse=1)["no_recommendation"]
    assert "most of every output" in cause
    assert "the microphone" in cause


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [NOISE.name, "mean_length", *(metric.name for metric in metrics.BUILT_IN)]
)
def test_every_metric_scores_single_candidates(name):
    """As a judge or a utility would: each candidate's score is that of a test set of it alone."""
    right = "the cat sat on the mat"
    candidates = ["the cat zzz on a mat", right, "zzz zzz"]

    def scores(texts):
        reference = right if describe(name).needs_references else ""
        corpus = Corpus("one input", ["source"], [[reference]])
        tokenizer = tokenizer_for(AnalysisOptions(metrics=(name,)), corpus)
        metric = next(each for each in load_metrics([name], tokenizer) if each.name == name)
        outputs = DistinctOutputs(corpus, [[text] for text in texts], tokenizer)
        return metric.score(metric.statistics(outputs))

    together = scores(candidates)
    assert together == pytest.approx([scores([text])[0] for text in candidates])
    if direction := describe(name).direction:
        assert (direction * together).argmax() == 1


@pytest.mark.parametrize(
    ("name", "kept_in", "has_known_scale"),
    [
        ("BLEU", None, True),
        ("COMET", "store", True),
        ("no_such_module:Score", "folder", False),
        ("C:/absent/Judge.YAML", "store", False),
    ],
)
def test_a_name_from_a_folder_is_described_without_loading_it(name, kept_in, has_known_scale):
    metric = describe(name)
    assert (metric.kept_in, metric.has_known_scale) == (kept_in, has_known_scale)
    assert metric.name == (name.lower() if has_known_scale else name)
