import datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from decoding import InputError
from sweeps.data import lines as text
from sweeps.data import load_corpus
from sweeps.data.systems import from_files

EN = ["Salt & pepper.", "It is < 5 km.", "Good night."]
DE = ["Salz & Pfeffer.", "Es sind < 5 km.", "Schöne Nacht."]
DOCS = ["a", "a", "b"]


def escaped(sentence):
    return sentence.replace("&", "&amp;").replace("<", "&lt;")


def segments(sentences, escape=escaped):
    return "".join(f'<seg id="{n}">\n  {escape(s)}\n</seg>\n' for n, s in enumerate(sentences, 1))


def sgml(kind, sentences, escape=str, system="ref"):
    docs = zip("ab", (sentences[:2], sentences[2:]), strict=True)
    body = "".join(
        f"<DOC sysid={system} docid='{d}'>\n{segments(s, escape)}</DOC>\n" for d, s in docs
    )
    return f'<{kind} setid="t" srclang="en" trglang="de">\n{body}</{kind}>\n'


def wmt(*sides, more=""):
    docs = (
        f'<doc id="{doc}">'
        + "".join(f"<{tag}><p>{segments(s[part])}</p></{tag.split()[0]}>" for tag, s in sides)
        + "</doc>"
        for doc, part in (("a", slice(2)), ("b", slice(2, 3)))
    )
    return f"<?xml version='1.0'?>\n<dataset>{''.join(docs)}{more}</dataset>"


def tmx(srclang="en-US", more=""):
    units = "".join(
        f'<tu><tuv xml:lang="DE-DE"><note>x</note><seg>{escaped(de)}</seg></tuv><tuv lang="en-US">'
        f"<seg><bpt>&lt;b></bpt><hi>{escaped(en)}</hi><ept>&lt;/b></ept></seg></tuv></tu>\n"
        for en, de in zip(EN, DE, strict=True)
    )
    return (
        '<?xml version="1.0" encoding="UTF-16"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'
        f'<tmx><header srclang="{srclang}"/><body>{units}{more}</body></tmx>'
    )


def fairseq(order=(2, 0, 1)):
    lines = ["2024-01-01 | INFO | loading model"] * 40
    for i in order:
        lines += [f"S-{i}\t{EN[i]}", f"T-{i}\t{DE[i]}", f"H-{i}\t-0.25\tpie@@ ces"]
        lines += [f"D-{i}\t-0.25\t{DE[i]}", f"P-{i}\t-0.1 -0.4", f"D-{i}\t-1.5\tsecond best"]
    return "\n".join(lines)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


def read(corpus):
    return corpus.sources, corpus.references, corpus.docs, corpus.langs


SRC, REF = ('src lang="en"', EN), ('ref lang="de" translator="A"', DE)


@pytest.mark.parametrize("escape", [str, escaped])
def test_sgml(write, escape):
    src, ref = write("s", sgml("srcset", EN, escape)), write("r", sgml("refset", DE, escape))
    assert read(load_corpus(src=src, ref=ref)) == (EN, [DE], DOCS, "en-de")
    assert read(load_corpus(src=ref, ref=src)) == (DE, [EN], DOCS, "de-en")


def test_sgml_with_two_references_or_both_sides(write):
    refs = sgml("refset", DE) + sgml("refset", DE[::-1], system="other")
    assert from_files([write("r", refs)], [], seeds=1).corpus.references == [DE, DE[::-1]]
    both = write("t.xml", f"<mteval>{sgml('srcset', EN)}{refs}</mteval>")
    assert read(load_corpus(both)) == (EN, [DE, DE[::-1]], DOCS, "en-de")


def test_one_document_around_everything_is_no_document(write):
    file = write("t", f'<srcset><doc docid="1">{segments(EN)}</doc></srcset>')
    assert read(load_corpus(src=file, ref=file)) == (EN, [EN], None, None)


def test_wmt_xml_leaves_out_what_wmt_does_not_score(write):
    more = f'<doc id="c"><src lang="en">{segments(["No reference."])}</src></doc>'
    corpus = load_corpus(write("t.txt", wmt(SRC, REF, more=more)))
    assert (read(corpus), corpus.left_out) == ((EN, [DE], DOCS, "en-de"), 1)
    assert read(load_corpus(src="t.txt", ref="t.txt", langs="en-de")) == read(corpus)


def test_wmt_xml_with_several_references_languages_and_systems(write):
    second, french = ('ref lang="de" translator="B"', DE[::-1]), ('ref lang="fr"', list("xyz"))
    systems = ('hyp lang="de" system="one"', DE), ('hyp lang="de" system="two"', EN)
    file = write("t.xml", wmt(SRC, REF, second, french, *systems))
    assert load_corpus(file, langs="en-fr").references == [list("xyz")]
    assert load_corpus(file, langs="en-de", columns={"ref": "ref:B"}).references == [DE[::-1]]
    outputs = from_files([file], [file], langs="en-de", seeds=1)
    assert (outputs.corpus.references, outputs.corpus.docs) == ([DE, DE[::-1]], DOCS)
    assert {cell.name: cell.hypotheses for cell in outputs.cells} == {"one": DE, "two": EN}


def test_tmx(write):
    alone = '<tu><tuv xml:lang="en-US"><seg>Not translated.</seg></tuv></tu>'
    corpus = load_corpus(write("t.tmx", tmx(more=alone), "utf-16"))
    assert (read(corpus), corpus.left_out) == ((EN, [DE], None, "en-de"), 1)
    assert load_corpus("t.tmx", langs="de-en").sources == DE


def test_fairseq_output_is_put_in_order(write):
    outputs = from_files([write("r", "\n".join(DE))], [write("out", fairseq())], seeds=1)
    assert outputs.cells[0].hypotheses == DE
    assert read(load_corpus("out")) == (EN, [DE], None, None)
    only_h = write("h", "H-1\t-0.5\tb\nH-2\t-inf\nH-0\t-1.0e-05\ta\n")
    assert from_files(["r"], [only_h], seeds=1).cells[0].hypotheses == ["a", "b", ""]


def test_parquet(write):
    rows = [
        {"translation": {"de": de, "en": en}, "doc_id": n // 2, "audio": b"\0"}
        for n, (en, de) in enumerate(zip(EN, DE, strict=True))
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "t")
    assert read(load_corpus("t", langs="en-de")) == (EN, [DE], ["0", "0", "1"], "en-de")


def test_a_workbook(write):
    rows = [["Our test set"], [], [None, "Source", "Target"]]
    rows += [[None, *pair] for pair in [*zip(EN, DE, strict=True), (2024, None)]]
    corpus = load_corpus(workbook(notes=[["Read me first."]], texts=rows))
    assert (corpus.sources, corpus.references) == ([*EN, "2024"], [[*DE, ""]])
    with pytest.raises(InputError, match="'one', 'two'"):
        load_corpus(workbook(one=rows, two=rows))


@pytest.mark.parametrize("lost", ["=A1", "#NAME?", datetime.date(2024, 1, 2)])
def test_a_cell_whose_text_is_lost_is_refused(write, lost):
    with pytest.raises(InputError, match="Row 2 has no text in 'ref'"):
        load_corpus(workbook(texts=[["src", "ref"], ["a", lost]]))


@pytest.mark.parametrize(("limit", "size"), [("MAX_LINES", 50), ("MAX_FILE_LENGTH", 50_000)])
def test_the_limits_hold_for_packed_formats(write, monkeypatch, limit, size):
    monkeypatch.setattr(text, limit, size)
    rows = [{"src": "a" * 1000, "ref": "b"}] * 100
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "t.parquet")
    for file in "t.parquet", workbook(texts=[["src", "ref"], *([*r.values()] for r in rows)]):
        with pytest.raises(InputError, match="over the limit"):
            load_corpus(file)


ONE_SIDE = {
    "records.txt": [{"id": n, "text": de, "url": "x"} for n, de in enumerate(DE)],
    "unknown-field.txt": [{"id": n, "satz": de} for n, de in enumerate(DE)],
    "strings.jsonl": DE,
    "array.txt": "[\n" + ",\n".join(f'"{de}"' for de in DE) + "\n]",
    "numbered.txt": "".join(f"s{n}\t{de}\n" for n, de in enumerate(DE)),
    "commas.txt": "id,text\n" + "".join(f"{n},{de}\n" for n, de in enumerate(DE)),
    "titled.csv": "sep=;\nOur set;\nid;text\n" + "".join(f"{n};{de}\n" for n, de in enumerate(DE)),
    "cut.txt": "".join(f"D-{n}\t{DE[n]}\n" for n in (1, 2, 0)),
    "one-column.csv": "text\n" + "".join(f'"{de}"\n' for de in DE),
    "plain.tsv": "\n".join(DE),
    "sgml.txt": sgml("tstset", DE),
}


@pytest.mark.parametrize("name", ONE_SIDE)
def test_any_format_serves_as_any_side(write, name):
    file, plain = write(name, ONE_SIDE[name]), write("plain", "\n".join(EN))
    assert load_corpus(src=file, ref=plain).sources == DE
    assert load_corpus(src=plain, ref=file).references == [DE]
    assert from_files([plain], [file], seeds=1).cells[0].hypotheses == DE


@pytest.mark.parametrize(
    "lines",
    [
        ["A tab\there.", "None here.", "Nor here."],
        ["Ends in a tab.\t", "This too.\t"],
        ['{"a": 1} is an object.', "So is this.", "Not this."],
        ["{name} has left.", "{count} files"],
        ["[Music]", "[1] A footnote."],
        ['"Quoted," he said.', '"Yes."'],
        ["<b>Bold</b> move.", "<i>Quite</i>"],
        ["<p>One.</p>", "<p>Two.</p>"],
        ["<2de> One.", "<2de> Two."],
        ["H-1 is a visa.", "D-2\tis a day.", "Fine."],
        ["Hi, how are you?", "Fine, thanks."],
        ["house", "text", "source", "English"],
    ],
    ids=lambda lines: lines[0],
)
def test_plain_sentences_stay_as_they_are(write, lines):
    corpus = load_corpus(src=write("a.txt", "\n".join(lines)), ref="a.txt")
    assert corpus.sources == corpus.references[0] == lines


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<?xml version='1.0'?>\n<xliff/>", "not WMT's XML"),
        ("<corpus>\n<s>One.</s>\n</corpus>", "not WMT's XML"),
        (wmt(SRC, REF)[:-30], "not valid XML"),
        (wmt(SRC), "Cannot find the reference"),
        (tmx().replace('SYSTEM "tmx14.dtd"', '[<!ENTITY e "text">]'), "entities"),
        (tmx().replace("Salz", "&salt;"), "entities"),
        (tmx("*all*"), "does not say which"),
        (sgml("refset", DE).replace("</seg>", "", 1), "line 3 is not closed"),
        (sgml("refset", DE) * 2, "repeats an id"),
        (fairseq((2, 0)), "lacks fairseq's sentence 1"),
        (fairseq((0, 1, 2, 0)), "comes twice"),
        ("One.\tEins.\nTwo.\tZwei.\n", "among 'One.', 'Eins.'"),
        ('{"sentence1": "One.", "sentence2": "Eins."}', "could both"),
        ('{"en": "Good day.", "liv": "Jõvā pǟva."}', "could both"),
        ('{"a": "One.", "b": "Eins."}', "among 'a', 'b'"),
        ('{"text": "One."}\n{"text": "Tw', "Line 2 is not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_structured_text_is_never_taken_for_sentences(write, content, cause):
    with pytest.raises(InputError, match=f"r.txt: .*{cause}"):
        load_corpus(src=write("s.txt", "\n".join(EN)), ref=write("r.txt", content))
