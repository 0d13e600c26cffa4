import gzip
import random
from pathlib import Path

import pytest

from decoding import InputError
from decoding.ctc import arpa, ngrams
from decoding.ctc.fit import check_case, known_share
from decoding.ctc.labels import Labels
from decoding.ctc.ngrams import open_ngrams
from tests.decoding.ctc.toys import CHARACTERS, WORDS, arpa_text, save_arpa

TEXT = arpa_text()
_draw = random.Random(0)
SENTENCES = [_draw.choices([*WORDS, "other"], k=_draw.randrange(9)) for _ in range(60)]


def scores(path):
    lm = open_ngrams(str(path))
    encoded = [[*map(str.encode, words), b"</s>"] for words in SENTENCES]
    return [lm.log10(words[:at], word) for words in encoded for at, word in enumerate(words)]


def saved(tmp_path, content):
    (path := tmp_path / "given").write_bytes(content.encode() if type(content) is str else content)
    return str(path)


@pytest.mark.parametrize("order", [2, 3, 6])
@pytest.mark.parametrize("options", [{}, {"unknown": "<UNK>"}, {"unknown": None}, {"pruned": True}])
def test_scores_equal_kenlms(tmp_path, order, options):
    path = save_arpa(tmp_path / "lm.arpa", order=order, **options)
    judge = pytest.importorskip("kenlm").Model(path)
    expected = [score for words in SENTENCES for score, _, _ in judge.full_scores(" ".join(words))]
    assert scores(path) == pytest.approx(expected, abs=1e-5)


def test_any_order_and_any_spelling_of_numbers(tmp_path):
    levels = ["-inf <s> -5E-1\n-1 </s>\n-2.5e+0 a +.25", *(f"-{n} {'a ' * n}" for n in range(2, 9))]
    header = "".join(f"ngram {n}={3 if n == 1 else 1}\n" for n in range(1, 9))
    body = "".join(f"\\{n}-grams:\n{level}\n" for n, level in enumerate(levels, 1))
    lm = open_ngrams(saved(tmp_path, f"\\data\\\n{header}{body}\\end\\"))
    assert [lm.log10([b"a"] * count, b"a") for count in (0, 1, 7, 12)] == [-3, -2, -8, -8]
    assert lm.log10([b"a"], b"</s>") == -0.75


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TEXT.encode()),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "Made by some toolkit\n\n" + TEXT.replace("\t", "  ").replace("=", " =  ").rstrip(),
    ],
    ids=["gzip", "windows", "spaces"],
)
def test_files_as_they_are_saved_give_the_same_scores(tmp_path, monkeypatch, content):
    expected = scores(save_arpa(tmp_path / "plain.arpa"))
    monkeypatch.setattr(arpa, "_BLOCK_BYTES", 100)
    assert scores(saved(tmp_path, content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"mmap lm http://kheafield.com/code format version 5\n\0", "KenLM binary.*Give the ARPA"),
        (b"", "not an ARPA file"),
        (TEXT.encode("utf-16"), "not an ARPA file"),
        (TEXT.encode("latin-1"), "not in UTF-8"),
        (TEXT.removesuffix("\\end\\\n"), "cut off"),
        (gzip.compress(TEXT.encode())[:-4], "damaged"),
        (TEXT.replace("ngram 1=11", "ngram 1=12"), "line 19: there are 1 fewer 1-grams"),
        (TEXT.replace("ngram 1=11", "ngram 1=10"), "line 17: there are more 1-grams"),
        (TEXT.replace("ngram 1=11", f"ngram 1={10**20}"), "the limit is"),
        (TEXT.replace("\\2-grams", "\\3-grams"), "line 19: .* is not the section"),
        (TEXT.replace(".", ","), "line 7: .* is not a log10 probability"),
        (TEXT.replace("\taab\t", "\taab c\t"), "line 14: .* a 1-gram"),
        (TEXT.replace("<s>", "<S>"), "has no <s>"),
    ],
    ids=lambda value: value[:20] if len(value) < 50 else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        open_ngrams(saved(tmp_path, content))


def test_a_file_is_read_again_only_if_it_or_its_index_changed(tmp_path, monkeypatch):
    reads, path = [], save_arpa(tmp_path / "lm.arpa")
    monkeypatch.setattr(ngrams, "read_arpa", lambda at: reads.append(at) or arpa.read_arpa(at))

    def in_a_new_process():
        ngrams._open.cache_clear()
        return scores(path), len(reads)

    first, _ = in_a_new_process()
    assert in_a_new_process() == (first, 1)
    index = ngrams._index_of(Path(path))
    index.write_bytes(index.read_bytes()[:-9])
    assert in_a_new_process() == (first, 2)
    whole = index.read_bytes()
    for count, place in enumerate([90, 4_096, 4_200, len(whole) - 6, len(whole) - 1], 3):
        index.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert in_a_new_process() == (first, count)
    save_arpa(Path(path), seed=1)
    assert scores(path) != first
    monkeypatch.setenv("DECODING_SWEEP_CACHE", path)  # no folder can be made there
    assert in_a_new_process()[1] == 9


def test_a_model_in_the_other_case_is_refused(tmp_path):
    lower = open_ngrams(save_arpa(tmp_path / "lower.arpa"))
    cased = open_ngrams(save_arpa(tmp_path / "cased.arpa", words=[*WORDS, "Ab", "Ba"]))
    check_case(lower, CHARACTERS)
    check_case(cased, Labels((*CHARACTERS.pieces, b"A", b"B"), 0))
    with pytest.raises(InputError, match=r"writes lower case, and 20% .* 'Ab'"):
        check_case(cased, CHARACTERS)
    with pytest.raises(InputError, match="writes upper case"):
        check_case(lower, Labels((b"", b"<s>", b"<pad>", b"A", b"B"), 0))


def test_references_count_as_the_labels_would_spell_them(tmp_path):
    lm = open_ngrams(save_arpa(tmp_path / "lm.arpa"))
    assert known_share(lm, CHARACTERS, ["Ab, «BÉ» - bb!", "", "a"]) == 0.75
    with pytest.raises(InputError, match=r"knows only 33% .* 'dog'"):
        known_share(lm, CHARACTERS, ["A dog runs."])
