"""Test sets given as lists in memory."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from decoding import InputError
from sweeps.data import corpus_from_lists, load_corpus
from sweeps.records.task import TEXT, TRANSCRIPTION

SOURCES, REFERENCES = ["One.", "Two.", "Three."], ["Eins.", "Zwei.", "Drei."]


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pd.Series])
def test_lists_give_what_files_give(tmp_path, kind):
    for name, lines in {"s": SOURCES, "r": REFERENCES, "d": ["1", "1", "2"]}.items():
        (tmp_path / name).write_text("\n".join(lines))
    files = load_corpus(src=tmp_path / "s", ref=tmp_path / "r", docs=tmp_path / "d", langs="en-de")
    lists = corpus_from_lists(kind(SOURCES), kind(REFERENCES), docs=kind([1, 1, 2]), langs="en-de")
    assert replace(lists, name=files.name, origin=files.origin) == files
    assert lists.task == TEXT
    assert {type(text) for text in lists.sources + lists.references[0]} == {str}


def test_each_input_may_have_its_own_number_of_references():
    corpus = corpus_from_lists(SOURCES, [["a", "b"], "c", ("d",)])
    assert corpus.references == [["a", "c", "d"], ["b", "", ""]]


def test_columns_fill_a_prompt_and_a_breakdown():
    columns = {"context": ["x\ny", "", "z"], "level": [1, 2, 1], "unused": None}
    corpus = corpus_from_lists(
        SOURCES, REFERENCES, columns=columns, placeholders=["context"], groups=["level"]
    )
    assert corpus.columns == {"context": ["x\ny", "", "z"]}
    assert corpus.groups == {"level": ["1", "2", "1"]}


def test_paths_of_audio_files_are_recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus = corpus_from_lists([Path("a.wav"), "b.flac"], ["one", "two"], langs="en")
    assert corpus.task == TRANSCRIPTION
    assert [clip.path for clip in corpus.clips] == [str(tmp_path / n) for n in ("a.wav", "b.flac")]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sources": "One."}, "sources must be a list.*str"),
        ({"sources": set(SOURCES)}, "not a set"),
        ({"sources": pd.DataFrame(dict.fromkeys("abc", SOURCES))}, "not a DataFrame"),
        ({"references": None}, "references must be a list"),
        ({"sources": [], "references": []}, "sources is empty"),
        ({"references": REFERENCES[:2]}, "sources has 3.*references has 2"),
        ({"references": [*REFERENCES, ""]}, "sources has 3.*references has 4"),
        ({"references": [REFERENCES, REFERENCES]}, r"zip\(\*references\)"),
        ({"docs": ["a"]}, "docs has 1"),
        ({"sources": ["One.", None, "Three."]}, r"sources\[1\].*None"),
        ({"references": ["Eins.", float("nan"), 3]}, r"references\[1\].*nan"),
        ({"sources": [["One", "."]] * 3}, r"sources\[0\] must be text"),
        ({"sources": [Path("a.txt")] * 3}, "not of audio files"),
        ({"sources": ["One.", "\0", "Three."]}, "sources.*NUL"),
        ({"references": [[], [], []]}, "no references"),
        ({"langs": "en"}, "a source and a target"),
        ({"placeholders": ["context"], "columns": {"topic": SOURCES}}, "{context}.*'topic'"),
        ({"groups": ["domain"]}, "breakdown=domain"),
    ],
)
def test_bad_lists_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        corpus_from_lists(**{"sources": SOURCES, "references": REFERENCES} | given)
