"""Files whose layout could be mistaken: one JSON object, and lines with commas."""

import json

import pytest

from decoding import InputError
from sweeps.data import load_corpus
from sweeps.data.systems import from_files


def squad(paragraphs):
    def question(name, *answers):
        spans = [{"text": text, "answer_start": 3} for text in answers]
        return {"id": name, "question": f"Who is {name}?", "answers": spans}

    written = [
        {
            "context": f"Ann met Bo {n} times.",
            "qas": [question(f"a{n}", "Ann", "she"), question(f"b{n}")],
        }
        for n in range(paragraphs)
    ]
    return {"version": "v2.0", "data": [{"title": "Friends", "paragraphs": written}]}


@pytest.mark.parametrize("indent", [None, 1])
def test_squads_own_layout(write, indent):
    corpus = load_corpus(
        write("dev", json.dumps(squad(2), indent=indent)), placeholders=["context"]
    )
    assert corpus.sources == ["Who is a0?", "Who is b0?", "Who is a1?", "Who is b1?"]
    assert corpus.references == [["Ann", "", "Ann", ""], ["she", "", "she", ""]]
    assert corpus.docs == ["1", "1", "2", "2"]
    assert corpus.columns["context"][2] == "Ann met Bo 1 times."


def test_a_json_file_may_be_one_long_line(write):
    rows = [{"src": "a " * 1000, "ref": "b"}] * 600
    assert len(load_corpus(write("dev.json", json.dumps({"rows": rows}))).sources) == 600


def test_an_object_with_one_list_of_records(write):
    rows = [{"src": "a", "ref": "b"}]
    assert load_corpus(
        write("t", json.dumps({"note": "x", "tags": ["y"], "rows": rows}))
    ).sources == ["a"]
    with pytest.raises(InputError, match="lists could be meant: 'dev', 'test'"):
        load_corpus(write("t", json.dumps({"dev": rows, "test": rows})))
    only_record = {"src": "c", "ref": "d", "earlier": rows}
    assert load_corpus(write("t", [only_record])).sources == ["c"]
    with pytest.raises(InputError, match="not SQuAD's"):
        load_corpus(write("t", json.dumps({"data": [{"paragraphs": rows}]})))


def test_a_line_of_keywords_is_not_taken_for_a_header(write):
    text = "translation, attention, beam search\nparsing, trees, charts\n"
    with pytest.raises(InputError, match="may be a header or a sentence"):
        from_files([write("keywords.txt", text)], ["keywords.txt"], seeds=1)
    for ref, columns in ((write("t.csv", text), None), ("keywords.txt", {"ref": "translation"})):
        outputs = from_files([ref], [write("h", "x\n")], seeds=1, columns=columns)
        assert outputs.corpus.references == [["parsing"]]


def test_a_header_under_a_title_is_no_sentence(write):
    ref = write("r.txt", '# Exported today\nid,ref\n1,"Good\nday"\n2,Bye\n')
    outputs = from_files([ref], [write("h", "x\ny\n")], seeds=1)
    assert outputs.corpus.references == [["Good\nday", "Bye"]]
