import csv
import gzip
import io
import json
import random

import pytest

from decoding import InputError
from sweeps.data import load_corpus

PAIRS = [
    ("It rains, so we stay here.", "Es regnet; wir bleiben also hier."),
    ('"We will go on', '"Wir machen weiter'),
    ('until the end."', 'bis zum Ende."'),
    ('"A whole quotation."', "„Ein ganzes Zitat.“"),
    ("null", "NaN"),
    ("An empty reference follows.", ""),
    (" One\u2028line, =1+1 ", "2024.10"),
]
RAW = "".join(f"{source}\t{reference}\n" for source, reference in PAIRS)


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def pairs_of(corpus):
    return list(zip(corpus.sources, *corpus.references, strict=True))


@pytest.fixture
def load(tmp_path):
    def load(name, content, **arguments):
        data = content.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return load_corpus(tmp_path / name, **arguments)

    return load


SAVED = {
    "raw.tsv": "src\tref\n" + RAW,
    "headerless.tsv": RAW,
    "packed.TSV.gz": RAW,
    "tabs.txt": RAW,
    "tabs.csv": "Source\tTarget\n" + RAW,
    "trailing.tsv": RAW.replace("\n", "\t\n"),
    "joined.tsv": "en\tde\n" + RAW.replace("null", "en\tde\nnull"),
    "spreadsheet.tsv": written([("English", "German"), *PAIRS], delimiter="\t"),
    "commas.csv": written([("source", "reference"), *PAIRS]),
    "headerless.csv": written(PAIRS),
    "all-quoted.csv": written([("EN", "DE"), *PAIRS], quoting=csv.QUOTE_ALL),
    "excel.csv": "\ufeffsep=;\r\n" + written([("Source Text", "Ref"), *PAIRS], delimiter=";"),
    "titled.csv": 'Our "new test set,\n,\n' + written([("src", "tgt"), (), *PAIRS, ("", "")]),
    "indexed.csv": written([("", "de", "source", "en"), *((1, r, "web", s) for s, r in PAIRS)]),
    "flat.jsonl": json_lines({"Source": s, "target": r, "score": None} for s, r in PAIRS) + "\n",
    "nested.jsonl": json_lines({"translation": {"de": r, "en": s}} for s, r in PAIRS),
    "array.json": json.dumps([{"document": s, "summary": r} for s, r in PAIRS], indent=2),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_sentences(load, name):
    assert pairs_of(load(name, SAVED[name], langs="en-de")) == PAIRS


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.slow
def test_random_cells_survive_a_csv_writer(load, separator):
    rng = random.Random(0)
    for _ in range(100):
        # Each file has a doubled quote, without which a TSV's quoting may be ambiguous.
        cells = ['say "a"', *("a" + "".join(rng.choices('b ,;\t"\n', k=4)) for _ in range(5))]
        rows = list(zip(cells[::2], cells[1::2], strict=True))
        corpus = load("t.csv", written([("src", "ref"), *rows], delimiter=separator))
        assert pairs_of(corpus) == list(map(tuple, rows))


@pytest.mark.slow
def test_random_quotes_never_shift_an_unquoted_tsv(load):
    rng = random.Random(0)
    for _ in range(200):
        rows = [
            tuple(rng.choice(['"a', 'b"', '"c"', "d", 'e "f" g']) for _ in "sr") for _ in range(4)
        ]
        assert pairs_of(load("t.tsv", "src\tref\n" + "\n".join(map("\t".join, rows)))) == rows


def test_excel_quotes_around_commas_in_a_tsv_are_removed(load):
    corpus = load("t.tsv", 'src\tref\n"Yes, sir."\t"Ja, Herr."\nI know it.\t"Ich weiß, dass."\n')
    assert pairs_of(corpus) == [("Yes, sir.", "Ja, Herr."), ("I know it.", "Ich weiß, dass.")]


def test_spaces_after_a_typed_separator_are_not_text(load):
    assert pairs_of(load("t.csv", 'src, ref\nYes., "Ja, gut."\n')) == [("Yes.", "Ja, gut.")]


def test_a_long_cell_is_read(load):
    assert load("t.csv", f"src,ref\n{'a' * 200_000},b\n").sources == ["a" * 200_000]


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("t.csv", "Doc ID,src,ref_1,ref_2\n7,a,b,c\n", None),
        ("t.csv", "story,q,x,y\n7,a,b,c\n", {"src": "Q", "ref": ["x", "y"], "docs": "story"}),
        ("t.csv", "id,src,ref,target\n7,a,b,c\n", {"src": None, "ref": [3, 4], "docs": 1}),
        ("t.tsv", "7\ta\tb\tc\n", {"src": 2, "ref": [3, "4"], "docs": 1}),
        ("t.jsonl", '{"docid": 7, "src": "a", "references": ["b", "c"]}', None),
        ("t.jsonl", '{"doc": 7, "x": {"q": "a"}, "y": ["b", "c"]}', {"src": "x.q", "ref": "y"}),
    ],
)
def test_documents_and_several_references(load, name, content, columns):
    second = content.splitlines()[-1].replace("7", "8")
    corpus = load(name, f"{content}\n{second}", columns=columns)
    assert (pairs_of(corpus), corpus.docs) == ([("a", "b", "c")] * 2, ["7", "8"])


@pytest.mark.parametrize(
    ("arguments", "pair", "langs"),
    [
        ({"langs": "en-de"}, ("one", "eins"), "en-de"),
        ({"langs": "fr-en"}, ("un", "one"), "fr-en"),
        ({"langs": "deu_Latn-fra_Latn"}, ("eins", "un"), "deu_Latn-fra_Latn"),
        ({"columns": {"src": 1, "ref": 3}}, ("one", "un"), "en-fr"),
    ],
)
def test_columns_named_by_language(load, arguments, pair, langs):
    corpus = load("t.tsv", "en\tde-DE\tFrench\none\teins\tun\n", **arguments)
    assert (pairs_of(corpus), corpus.langs) == ([pair], langs)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.tsv", "en\tfr\nOne.\tUn.\n", "in 'en', 'fr'.*langs=en-fr"),
        ("t.tsv", "Frage\tAntwort\n" + RAW, "Line 1 .* may be a header"),
        ("t.tsv", "Our test set\t\n" + RAW, "Line 1 .* may be a header, a title"),
        ("t.tsv", "Our test set\n" + RAW, "Line 1 has 1 column"),
        ("t.tsv", RAW + "src\tref\n" + RAW, "Line 8 looks like the header"),
        ("t.tsv", "src\tref\na\tb\nc\td\te\n", "Line 3 has 3 column"),
        ("t.tsv", 'src\tref\nSay "a".\tb\nc\t"d\te"\n', "Line 3 has 3 column"),
        ("t.csv", "src,ref\nYes, sir.,Ja.\n", "Line 2 has 3 column"),
        ("t.csv", 'src,ref\n"Open,b\nc,d\n', "Line 2 is not valid CSV"),
        ("t.csv", "src,source,ref\na,b,c\n", "Columns 1 and 2 .* could both be the source"),
        ("t.csv", "src,ref\n", "no sentences"),
        ("t.csv", "\n", "empty"),
        ("t.txt", "One sentence.\nAnother.\n", "src= and ref="),
        ("t.xls", "", "save it as .xlsx"),
        ("t.xlsx", "", "not a whole .xlsx"),
        ("t.parquet", "PAR1", "not a whole Parquet"),
        ("t.tsv", "eng\tdeu\tGood day.\tGuten Tag.\n" * 3, "among 'eng', 'deu', 'Good day.'"),
        ("t.tsv", "s1\tGood day.\ns2\tGood night.\n", "Column 1 holds ids.*no reference"),
        ("t.tsv", "Good day.\t0.5\nGood night.\t1\n", "Column 2 holds ids or numbers"),
        ("t.tsv", "Text in English\tOur German version\n" + RAW, "may be a header"),
        ("t.csv", "src,output,human\nGo on.,Geh an.,Mach weiter.", "'output', 'human'. could both"),
        ("t.csv", "src,output,answer\nWho?,A dog.,A cat.", "'output', 'answer'. could both"),
        ("t.csv", "src,gold,ref\nGo on.,Geh an.,Mach weiter.", "'ref', 'gold'. could both"),
        ("t.csv", "source,text,summary\nweb,A long text.,Short.", "'source', 'text'. could both"),
        ("t.txt", "Yes. ||| Ja.\nNo. ||| Nein.", "parted by"),
        (
            "t.jsonl",
            '{"src": "a", "refs": ["b"]}\n{"src": "a", "refs": []}',
            "Record 2 has no text",
        ),
        ("t.jsonl", '{"src": "a", "ref": "b"}\n{"src": "a"', "Line 2 is not valid JSON"),
        ("t.jsonl", '{"src": "a", "ref": null}', "Record 1 has no text in 'ref'"),
        ("t.jsonl", '{"src": "\\ud83d", "ref": "b"}', "surrogate"),
        ("t.jsonl", "7e9\nnull", "not an object"),
        ("t.json", '{"src": {"0": "a", "1": "b"}, "ref": {"0": "c", "1": "d"}}', "one JSON object"),
        ("t.json", '{"src": ["a", "b"], "ref": ["c", "d"]}', "one JSON object"),
        ("t.json", '{\n "open": "Open",\n "close": "Close"\n}', "one JSON object"),
        ("t.json", json.dumps({f"key_{n}": "Text" for n in range(30)}), "one JSON object"),
        ("t.json", "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_doubtful_table_is_refused_with_its_cause(load, name, content, cause):
    with pytest.raises(InputError, match=cause):
        load(name, content)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"src": "absent"}, "Cannot find"),
        ({"src": 0}, "Cannot find"),
        ({"ref": 9}, "Cannot find"),
        ({"src": [1, 2]}, "columns.src must be"),
        ({"source": 1}, "no key 'source'"),
    ],
)
def test_a_bad_choice_of_columns_is_refused(load, columns, cause):
    with pytest.raises(InputError, match=cause):
        load("t.tsv", "src\tref\n" + RAW, columns=columns)


SQUAD = {"question": "When?", "answers": {"text": ["1921", "in 1921"], "answer_start": [8, 5]}}


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("t.csv", "Question,Answer 1,Answer 2\nWhen?,1921,in 1921\n", None),
        ("t.jsonl", json_lines([SQUAD | {"answers": ["1921", "in 1921"]}]), None),
        ("t.jsonl", json_lines([SQUAD]), None),
        ("t.jsonl", json_lines([SQUAD]), {"ref": "answers"}),
    ],
)
def test_questions_and_answers(load, name, content, columns):
    assert pairs_of(load(name, content, columns=columns)) == [("When?", "1921", "in 1921")]


def test_gold_is_the_reference_beside_an_output(load):
    corpus = load("t.csv", "source,output,gold\nGo on.,Geh an.,Mach weiter.\n")
    assert corpus.references == [["Mach weiter."]]
    assert corpus.origin == "t.csv (src: source; ref: gold)"


@pytest.mark.parametrize(
    "content",
    [
        '{"src": "a", "refs": ["x", "y"]}\n{"src": "b", "refs": ["z"]}',
        '{"src": "a", "ref1": "x", "ref2": "y"}\n{"src": "b", "ref1": "z", "ref2": null}',
        "src\tref1\tref2\tref3\na\tx\ty\t\nb\tz\n",
    ],
)
def test_a_varying_number_of_references(load, content):
    assert load("t.txt", content).references == [["x", "z"], ["y", ""]]


def test_rows_marked_bad_are_left_out_and_counted(load):
    records = [{"src": "canary", "ref": None, "is_bad_source": True}]
    records += [{"src": "a", "ref": "b", "is_bad_source": False}]
    corpus = load("t.jsonl", json_lines(records))
    assert (pairs_of(corpus), corpus.left_out) == ([("a", "b")], 1)


def test_the_advice_for_an_unknown_header_works(write):
    src, file = write("s", "a\n" * 7), write("t.csv", written([("Vorlage", "Ziel"), *PAIRS]))
    for columns, advice in (None, "name if the first row is a header"), ({"ref": 2}, "by name"):
        with pytest.raises(InputError, match=advice):
            load_corpus(src=src, ref=file, columns=columns)
    assert load_corpus(src=src, ref=file, columns={"ref": "Ziel"}).references[0][0] == PAIRS[0][1]


@pytest.mark.parametrize("index", ["", "{},"])
def test_the_advice_for_a_header_of_numbers_works(write, index):
    src, rows = write("s", "a\nb"), "".join(f"\n{index.format(n)}Guten Tag." for n in range(2))
    with pytest.raises(InputError, match="Begin the file with a header that has `ref`") as error:
        load_corpus(src=src, ref=write("t.csv", f"{index.format('')}0{rows}"))
    assert "columns." not in str(error.value)
    corpus = load_corpus(src=src, ref=write("t.csv", f"{index.format('')}ref{rows}"))
    assert corpus.references == [["Guten Tag."] * 2]


def test_an_instruction_is_never_dropped_in_silence(write):
    whole = {"instruction": "Put it in German.", "input": "Good day.", "output": "Guten Tag."}
    columns = {"ref": "output"}
    corpus = load_corpus(write("t", [whole]), columns=columns)
    assert corpus.origin == "t (src: input; ref: output; not read: instruction)"

    write("t", [whole, whole | {"input": ""}])
    with pytest.raises(InputError, match=r"Record 2 .* empty 'input'.*\{instruction\}.*src=2"):
        load_corpus("t", columns=columns)
    assert load_corpus("t", columns=columns | {"src": 2}).sources == ["Good day.", ""]
    corpus = load_corpus("t", columns=columns, placeholders=["instruction"])
    assert corpus.origin == "t (src: input; ref: output)"
