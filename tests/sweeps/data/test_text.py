import gzip
import os
import random
import tracemalloc
from pathlib import Path

import pytest

from decoding import InputError
from sweeps.data import lines as text
from sweeps.data import load_corpus, read_lines
from sweeps.data.systems import from_files

AWKWARD = [
    "null",
    "",
    ' "Open quote',
    "a\u2028b\x85c\x0bd\x0ce\x1c",
    "tab\there ",
    "",
    "Größe 👩‍🎨",
]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("last_end", [True, False])
def test_lines_survive_any_way_of_saving(tmp_path, pack, encoding, end, last_end):
    path = tmp_path / "text"
    path.write_bytes(pack((end.join(AWKWARD) + end * last_end).encode(encoding)))
    assert read_lines(path) == AWKWARD


@pytest.mark.slow
def test_random_lines_keep_their_places(tmp_path):
    rng, path = random.Random(0), tmp_path / "text"
    for _ in range(200):
        lines = [
            "".join(rng.choices('aß "\t\r\u2028\x85', k=rng.randrange(5))).rstrip("\r")
            for _ in range(rng.randrange(6))
        ]
        path.write_bytes("".join(line + rng.choice(["\n", "\r\n"]) for line in lines).encode())
        assert read_lines(path) == lines


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("fine\nGröße\n".encode("cp1252"), "line 2, is not UTF-8.*Windows-1252"),
        ("Größe\n".encode("utf-16")[:-1], "damaged UTF-16"),
        ("plain\n".encode("utf-16-le"), "not UTF-8.*UTF-16"),
        (gzip.compress(b"words\n" * 1000, mtime=0)[:-12], "damaged gzip"),
    ],
)
def test_other_content_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "odd.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"odd.txt.*{cause}"):
        read_lines(tmp_path / "odd.txt")


@pytest.mark.parametrize("name", ["absent.txt", ""])
def test_a_missing_file_or_a_folder_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="Cannot read"):
        read_lines(tmp_path / name)


@pytest.mark.parametrize("opener", [open, gzip.open])
@pytest.mark.slow
def test_a_huge_line_is_refused_without_being_held(tmp_path, opener):
    with opener(tmp_path / "huge", "wb") as file:
        file.write(b"short\n" + b"a" * 50_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 2, is over the limit of 1,000,000"):
            read_lines(tmp_path / "huge")
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_a_line_at_the_limit_is_read_whole(tmp_path):
    lines = ["ß" * text.MAX_LINE_LENGTH, "next"]
    (tmp_path / "long").write_bytes("\r\n".join(lines).encode())
    assert read_lines(tmp_path / "long") == lines


@pytest.mark.parametrize("limit", ["MAX_LINES", "MAX_FILE_LENGTH"])
def test_an_endless_file_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(text, limit, 10)
    (tmp_path / "many").write_text("\n" * 11)
    with pytest.raises(InputError, match="over the limit"):
        read_lines(tmp_path / "many")


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    contents = {"en": "a\n\nc\n", "de": "x\n\nz\n", "de2": "u\nv\nw\n", "ids": "d1\nd1 \nd2\n"}
    contents |= {"short": "x\ny\n", "padded": "x\ny\nz\n\n", "gaps": "d1\n\n\n", "blank": "\n\n\n"}
    for name, content in contents.items():
        (tmp_path / name).write_text(content)


def test_aligned_files(files):
    corpus = load_corpus(src="en", ref=["de", "de2"], docs="ids")
    assert corpus.sources == ["a", "", "c"]
    assert corpus.references == [["x", "", "z"], ["u", "v", "w"]]
    assert corpus.docs == ["d1", "d1", "d2"]
    assert corpus.origin == "en, de, de2, ids"


def test_surplus_empty_lines_at_the_end_are_ignored(files):
    assert load_corpus(src="en", ref="padded").references == [["x", "y", "z"]]
    assert load_corpus(src="padded", ref="padded").sources == ["x", "y", "z"]


def test_a_name_that_is_not_utf8_can_be_written(files):
    name = os.fsdecode(b"caf\xe9")
    Path(name).write_text("a\nb\nc\n")
    corpus = load_corpus(src=name, ref="de")
    assert (corpus.name, corpus.origin) == ("caf\ufffd", "caf\ufffd, de")
    (cell,) = from_files([name], [name], seeds=1).cells
    assert (cell.name, cell.settings) == ("caf\ufffd", {"file": "caf\ufffd"})


def test_only_a_wholly_decomposed_source_is_composed(tmp_path):
    (tmp_path / "all").write_text("scho\u0308n\nspa\u0308t\n", "utf-8")
    (tmp_path / "stray").write_text("schön\nspa\u0308t\n", "utf-8")
    corpus = load_corpus(src=tmp_path / "stray", ref=tmp_path / "all")
    assert corpus.references == [["scho\u0308n", "spa\u0308t"]]
    assert corpus.sources == ["schön", "spa\u0308t"]
    assert load_corpus(src=tmp_path / "all", ref=tmp_path / "all").sources == ["schön", "spät"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"ref": "short"}, "en has 3 lines but short has 2"),
        ({"ref": "de", "docs": "short"}, "3 lines but short has 2"),
        ({"ref": "de", "docs": "gaps"}, "sentence 3 no document id"),
        ({"ref": "blank"}, "empty throughout"),
        ({"ref": "de", "columns": {"src": 1}}, "columns= is for a table"),
        ({}, "give both"),
    ],
)
def test_files_that_do_not_fit_together(files, arguments, cause):
    with pytest.raises(InputError, match=cause):
        load_corpus(src="en", **arguments)
