import pytest

from decoding import InputError
from sweeps.data import load_corpus
from sweeps.records.corpus import Corpus


@pytest.fixture
def load(tmp_path):
    files = {"2024.10": "a\n", "no": "b\n", "other": "c\n", "ids": "d\n", "t.csv": "q,r\nx,y\n"}
    for name, content in files.items():
        (tmp_path / name).write_text(content)

    def load(content, **arguments):
        (tmp_path / "news.yaml").write_text(content)
        return load_corpus(tmp_path / "news.yaml", **arguments)

    return load


def test_paths_start_at_the_bundle_and_stay_text(load):
    corpus = load("SRC: 2024.10\nref: [no, other]\ndocs: ids\nlangs: en-no\n")
    origin = "2024.10, no, other, ids"
    assert corpus == Corpus("news", ["a"], [["b"], ["c"]], ["d"], "en-no", origin)


def test_the_users_languages_win(load):
    assert load("src: other\nref: no\ndocs: null\nlangs: en-no", langs="en-nb").langs == "en-nb"


def test_a_bundle_can_name_a_table_or_a_set(load):
    assert load("data: t.csv\ncolumns: {src: r, ref: 1}").sources == ["y"]
    assert load("data: sample\nlangs: de-en").sources == load_corpus().references[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("src: other", "needs both src and ref"),
        ("src: other\nrefs: no", "unknown key 'refs'"),
        ("src: other\nref: no\nref: other", "repeats a key"),
        ("src: [other]\nref: no", "src must be one value"),
        ("src: other\nref: absent", "Cannot read .*absent"),
        ("data: news.yaml", "not another bundle"),
        ("src: [", "not valid YAML"),
        ("", "must hold lines"),
    ],
)
def test_a_bad_bundle_is_refused(load, content, cause):
    with pytest.raises(InputError, match=cause):
        load(content)
