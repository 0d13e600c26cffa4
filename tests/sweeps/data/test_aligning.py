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


@pytest.mark.parametrize("column", ["source", "reference"])
def test_a_file_whose_own_copies_are_in_another_order_is_refused(write, column):
    rows = [{"source": f"s {n}", "reference": f"r {n}"} for n in range(6)]
    outputs = [{column: row[column], "output": row["reference"]} for row in rows]
    with pytest.raises(InputError, match="r and h have their sentences in different orders"):
        from_files([write("r", rows)], [write("h", outputs[::2] + outputs[1::2])], seeds=1)
    reworded = [row | {column: f"Translate: {row[column]}"} for row in outputs]
    for same in (outputs, reworded):
        found = from_files(["r"], [write("h", same)], seeds=1)
        assert found.cells[0].hypotheses == found.corpus.references[0]


@pytest.mark.parametrize("key", ["doc_id", "id"])
def test_a_log_with_a_row_for_each_filter_is_refused(write, key):
    rows = [{key: n, "target": "AB"[n % 2], "output": text} for text in "?A" for n in range(4)]
    with pytest.raises(InputError, match="8 rows for 4 sentences: it repeats the ids '0', '1'"):
        from_files([write("log", rows)], ["log"], seeds=1)


def test_documents_may_repeat_a_sentence(write):
    rows = [{"doc_id": n, "ref": text} for n in range(3) for text in ("Yes.", "No.", "Yes.")]
    assert len(from_files([write("r", rows)], [write("h", "x\n" * 9)], seeds=1).lines) == 9


@pytest.mark.parametrize("hypotheses", ["a\napplause\nb\n", "a\nb\n"])
def test_references_marked_as_unscored_are_left_out_and_counted(write, hypotheses):
    ref = write("r", "a\nIGNORE_TIME_SEGMENT_IN_SCORING\nb\n\n")
    outputs = from_files([ref], [write("h", hypotheses)], seeds=1)
    assert outputs.cells[0].hypotheses == outputs.corpus.references[0] == ["a", "b"]
    assert outputs.corpus.left_out == 1
