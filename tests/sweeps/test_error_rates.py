"""WER and CER against jiwer, the normalizers, and a sweep that WER decides."""

import random

import jiwer
import pytest

from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.data.seeds import split_seeds
from sweeps.folder import read_folder
from sweeps.records.corpus import Corpus
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs, SweepOutputs
from tests.sweeps.analysis.synthetic import publish

WORDS = ["a", "an", "ant", "tan", "nat", "tent", "net"]


def transcribed(references, *systems, langs=None, docs=None):
    count = len(references)
    names = [f"{number}.wav" for number in range(count)]
    corpus = Corpus("talks", names, [references], docs, langs, is_speech=True)
    cells = [CellOutputs(f"system {i}", {"file": i}, list(s)) for i, s in enumerate(systems)]
    seeds = split_seeds(count, min(count, 2), docs=docs)
    return SweepOutputs(corpus, list(range(1, count + 1)), seeds, cells)


def scored(references, outputs, langs=None, **options):
    sweep = transcribed(references, outputs, langs=langs)
    return summarize(ScoredSweep(sweep, AnalysisOptions(**options)))


@pytest.mark.parametrize("seed", range(10))
def test_rates_and_their_parts_equal_jiwers(seed):
    rng = random.Random(seed)
    references, outputs = (
        [" ".join(rng.choices(WORDS, k=rng.randrange(12))) for _ in range(30)] for _ in range(2)
    )
    found = scored(references, outputs, normalizer="none").cells[0].metrics
    for name, process in (("wer", jiwer.process_words), ("cer", jiwer.process_characters)):
        theirs = process(references, outputs)
        wanted = theirs.hits + theirs.substitutions + theirs.deletions
        assert found[name] == pytest.approx(100 * getattr(theirs, name))
        for kind in ("substitutions", "deletions", "insertions"):
            assert found[f"{name}_{kind}"] == pytest.approx(100 * getattr(theirs, kind) / wanted)
    assert found["length_ratio"] == pytest.approx(found["mean_length"] / found["reference_length"])


@pytest.mark.parametrize(
    ("langs", "reference", "output", "wer", "signature"),
    [
        ("en", "MISTER HALE WON'T PAY TWENTY", " Mr. Hale won’t pay 20.", 0, "norm:english"),
        ("en", "THE GREY COLOUR", "The gray collar.", 100 / 3, "norm:english"),
        (None, "HE'LL <unk> COME [noise] BACK", "He’ll come, back!", 0, "norm:basic"),
        (None, "WE'RE HERE", "were here", 50, "norm:basic"),
        ("de", "DIE STRASSE IST SCHÖN", "Die Straße ist scho\u0308n.", 0, "norm:basic|unicode:nfc"),
        ("de", "schön", "schon", 100, "norm:basic"),
        ("tr", "IRMAK İÇİN", "Irmak için", 0, "norm:basic"),
        ("hi", "किताब पढ़ो", "कीताब पढ़ो।", 50, "norm:basic"),
        ("zh", "我们去北京。", "我们 去 南京", 20, "norm:basic|split:char"),
        (None, "私はコーヒーが好き", "私はコーヒーも好き。", 100 / 9, "norm:basic|split:char"),
        ("ko", "나는 학교에 간다", "나는 학교로 간다.", 100 / 3, "norm:basic"),
    ],
)
def test_the_normalizer_fits_the_language(langs, reference, output, wer, signature):
    summary = scored([reference], [output], langs)
    assert summary.cells[0].metrics["wer"] == pytest.approx(wer)
    assert summary.metrics["wer"].signature == signature


def test_raw_text_in_another_case_decides_nothing():
    summary = scored(
        ["GOOD MORNING", "GOOD NIGHT"], ["Good morning.", "Good night."], normalizer="none"
    )
    assert "normalizer=none" in summary.no_recommendation


def test_translated_speech_is_scored_as_translation():
    assert list(scored(["a b"], ["a b"], "de-en").metrics) == ["bleu", "chrf", "mean_length"]


@pytest.mark.slow
def test_the_lowest_wer_wins_everywhere(tmp_path, capsys):
    rng = random.Random(0)
    references = [" ".join(rng.choices(WORDS, k=10)) for _ in range(60)]
    poor = [text + " uh oh"[: rng.choice([3, 6])] for text in references]
    sweep = transcribed(references, poor, references, docs=[str(i // 5) for i in range(60)])
    publish(sweep, AnalysisOptions(), tmp_path)
    printed = capsys.readouterr().out
    summary = summarize(ScoredSweep(read_folder(tmp_path), AnalysisOptions()))
    assert (summary.recommendation.use, summary.recommendation.margin) == ("system 1", 0.2)
    assert summary.against_baseline()["system 1"]["wer"].verdict == "better"
    assert "12 speakers" in " ".join(printed.split())
    assert "norm:basic; lower is better" in printed
    for text in (printed, (tmp_path / "report.html").read_text(), *map(str, summary.metrics)):
        assert "BLEU" not in text and "chrF" not in text
