import random

import pytest

from decoding import InputError
from sweeps.data import load_corpus
from sweeps.data.systems import from_files


def records(ids, word, **fields):
    return [{"id": n, "text": f"{word} {n}", **fields} for n in ids]


def test_files_with_ids_are_paired_by_them(write):
    rng = random.Random(0)
    for _ in range(20):
        src, ref, docs = (rng.sample(range(6), 6) for _ in range(3))
        corpus = load_corpus(
            src=write("s", records(src, "source")),
            ref=write("r", records(ref, "reference")),
            docs=write("d", [{"id": n, "doc_id": f"doc {n}"} for n in docs]),
        )
        assert corpus.references == [[f"reference {n}" for n in src]]
        assert corpus.docs == [f"doc {n}" for n in src]


def test_ids_may_start_again_in_each_document(write):
    first, second = records([1, 2], "a", doc="x"), records([1], "b", doc="y")
    corpus = load_corpus(src=write("s", first + second), ref=write("r", second + first))
    assert corpus.references == [corpus.sources]


@pytest.mark.parametrize(
    ("src", "ref", "cause"),
    [
        (records([0, 1], "a"), records([1, 2], "b"), "s has a sentence with the id '0'"),
        (records([0], "a"), records([0, 1], "b"), "r has a sentence with the id '1'"),
        (records([0, 0, 1], "a"), records([0, 1, 0], "b"), "repeats some"),
        ("a\nb\nc", records(["s2", "s0", "s1"], "b"), "s has no ids.*out of order"),
        ([{"doc": "x", "text": "a"}], [{"doc": "y", "text": "b"}], "same documents"),
    ],
)
def test_files_that_may_be_mispaired_are_refused(write, src, ref, cause):
    with pytest.raises(InputError, match=cause):
        load_corpus(src=write("s", src), ref=write("r", ref))


def test_outputs_may_cover_the_bad_rows_or_not(write):
    ref = write("r", records([0], "canary", is_bad_source=True) + records([1, 2], "b"))
    hyps = [write("all", "-\nx 1\nx 2\n"), write("good", "x 1\nx 2\n")]
    outputs = from_files([ref], [*hyps, write("numbered", records([2, 1], "x"))], seeds=1)
    assert [cell.hypotheses for cell in outputs.cells] == [["x 1", "x 2"]] * 3
    assert (outputs.corpus.references, outputs.corpus.left_out) == ([["b 1", "b 2"]], 1)
    with pytest.raises(InputError, match="may or may not"):
        from_files([ref], [write("either", "x\ny\n\n")], seeds=1)


def test_wmts_file_of_domains_and_documents(write):
    docs = write("d", "news\ta\nnews\ta\nchat\tb\n")
    assert len(set(load_corpus(src=write("s", "x\ny\nz"), ref="s", docs=docs).docs)) == 2
