"""What a test set's inputs are called, from its files to a stored summary."""

from dataclasses import replace

import pytest

from decoding import InputError
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.data import load_corpus
from sweeps.data.seeds import split_seeds
from sweeps.records.options import AnalysisOptions
from sweeps.records.summary import decode, encode
from tests.sweeps.analysis.synthetic import sweep_of


@pytest.mark.parametrize(
    ("header", "source", "langs", "noun", "metric"),
    [
        ("src,ref", "Text {}", "en-de", "sentence", "bleu"),
        ("Question,answer", "Why {}?", None, "question", "bleu"),
        ("audio,text", "{}.wav", "en", "recording", "wer"),
        ("audio,translation", "{}.wav", "de-en", "recording", "bleu"),
    ],
)
def test_a_summary_keeps_the_task_of_its_test_set(tmp_path, header, source, langs, noun, metric):
    rows = [f"{source.format(n)},It is number {n}" for n in range(6)]
    (tmp_path / "set.csv").write_text("\n".join([header, *rows]))
    corpus = load_corpus(tmp_path / "set.csv", langs=langs)
    outputs = sweep_of(corpus.references[0], {"a": corpus.references[0]}, seeds=2)
    options = AnalysisOptions(normalizer="basic")
    summary = summarize(ScoredSweep(replace(outputs, corpus=corpus), options))
    summary = decode(encode(summary).encode(), "summary.json")
    assert summary.data.task == corpus.task
    assert (corpus.task.noun, summary.units.kind, summary.main) == (noun, f"{noun}s", metric)
    with pytest.raises(InputError, match=f"6 {noun}s"):
        split_seeds(6, 2, 4, None, corpus.task)
