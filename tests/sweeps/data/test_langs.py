import pytest

from decoding import InputError
from sweeps.data import load_corpus
from sweeps.data.systems import from_files


@pytest.mark.parametrize(
    ("src", "ref", "langs"),
    [
        ("test.en", "test.fr", "en-fr"),
        ("general.en-de.src.en", "general.en-de.ref.A.de", "en-de"),
        ("news-src.eng.txt", "news-ref.zho-CN.txt", "en-zh"),
        ("news-src.eng.txt", "news-ref.zho-TW.txt", "en-zho_Hant"),
        ("test.de-en.en", "test.de-en.de", "en-de"),
        ("test.de-en.de", "gold.txt", "de-en"),
        ("test.de-en.de", "test.fr-en.fr", "de-fr"),
        ("test.en-id.en", "test.en-id.id", "en-id"),
        ("set.en-cs.src", "set.en-cs.ref", "en-cs"),
        ("set.en-cs.ref", "set.en-cs.src", "cs-en"),
        ("eng_Latn.devtest", "ace_Arab.devtest", "en-ace_Arab"),
        ("test_English.txt", "test_fr.txt", "en-fr"),
        ("test.src", "test.ref", None),
        ("test.en", "gold.txt", None),
        ("test.en", "test.ts", None),
        ("test.en", "test.mt", None),
        ("test.sl", "test.tl", None),
        ("articles.en", "summaries.en", None),
        ("it.is.source", "so.it.goes", None),
    ],
)
def test_from_the_names_of_files(write, src, ref, langs):
    assert load_corpus(src=write(src, "a"), ref=write(ref, "b")).langs == langs


def row(**fields):
    return {"source": "one", "target": "two", **fields}


@pytest.mark.parametrize(
    ("name", "content", "given", "langs"),
    [
        ("t", [row()], None, None),
        ("t.en-fr.jsonl", [row()], None, "en-fr"),
        ("t", [row(lp="en-fr_FR")], None, "en-fr"),
        ("t", [row(lp="en-liv")], None, "en-liv"),
        ("t", [row(src_lang="English", tgt_lang="pt-BR")], None, "en-pt"),
        ("t", [row(lang="fr")], None, None),
        ("t", [row(id="a", no="b")], None, None),
        ("t", [row(lp="en-de_DE", source="x"), row(lp="en-fr_FR")], "en-fr", "en-fr"),
        ("t", [row(lp="en-pt_PT", source="x"), row(lp="en-pt_BR")], "en-pt_BR", "en-pt_BR"),
        ("t", [row(lang="de", source="x"), row(lang="fr")], "en-fr", "en-fr"),
        ("t", "English\tSwedish\none\ttwo", "en-sv", "en-sv"),
        ("t", "id\ten\ntwo\tone", "en-id", "en-id"),
        ("t", "Target (de)\tsource_en\ntwo\tone", None, "en-de"),
        ("t.en-de.tsv", "id\tde\ten\n7\ttwo\tone", None, "en-de"),
        ("t.de-en.tsv", "de\ten\ntwo\tone", "en-de", "en-de"),
        ("t", "src\tref_fr\tref_de\none\tx\ttwo", "en-de", "en-de"),
        ("t.en-de.tsv", "en\ttranslation\none\ttwo", None, "en-de"),
        ("t", "src\tde\none\ttwo", None, None),
        ("t", [{"translation": {"liv": "two", "en": "one"}}], "en-liv", "en-liv"),
    ],
)
def test_from_a_table(write, name, content, given, langs):
    corpus = load_corpus(write(name, content), langs=given)
    assert (corpus.sources, corpus.references, corpus.langs) == (["one"], [["two"]], langs)


def test_columns_turn_a_table_round(write):
    corpus = load_corpus(write("t", [row(lp="en-fr")]), columns={"src": "target", "ref": "source"})
    assert (corpus.sources, corpus.langs) == (["two"], "fr-en")


@pytest.mark.parametrize(
    ("name", "content", "langs", "cause"),
    [
        ("t", "en\tde\none\ttwo", None, "does not say which"),
        ("t", "source\ten\tde\nweb\tone\ttwo", None, "does not say which"),
        ("t", "en\tde\none\ttwo", "en-fr", "among 'en', 'de'"),
        ("t", "en\tpt-BR\tpt-PT\na\tb\tc", "en-pt", "could both be the reference"),
        ("t", [row(lp="en-de"), row(lp="en-fr")], None, "en-de, en-fr. Choose"),
        ("t", [row(lp="en-fr")], "fr-en", "holds en-fr, and not langs=fr-en"),
        ("t.en-de.tsv", "src\tref\none\ttwo", "en-fr", "as English or German"),
        ("t.de-en.tsv", "Guten Tag.\tGood day.", "en-de", "direction as de-en.*columns.src="),
        ("t.de-en.jsonl", [row()], "eng-deu", "direction as de-en"),
    ],
)
def test_an_unknown_or_contradicted_pair_is_refused(write, name, content, langs, cause):
    with pytest.raises(InputError, match=cause):
        load_corpus(write(name, content), langs=langs)


def test_a_pair_in_a_name_is_turned_round_by_columns_or_by_languages(write):
    table = write("t.de-en.tsv", "Guten Tag.\tGood day.")
    assert load_corpus(table, langs="en-de", columns={"src": 2, "ref": 1}).sources == ["Good day."]
    src, ref, en = (write(f"t.de-en.{end}", "a") for end in ("src", "ref", "en"))
    with pytest.raises(InputError, match="its own language"):
        load_corpus(src=src, ref=ref, langs="en-de")
    assert load_corpus(src=ref, ref=src, langs="en-de").langs == "en-de"
    assert load_corpus(src=en, ref=src, langs="en-de").langs == "en-de"


def test_names_that_contradict_are_refused(write):
    en, de, fr = (write(f"t.{code}", "a") for code in ("en", "de", "fr"))
    with pytest.raises(InputError, match=r"t\.fr.*reference as French"):
        load_corpus(src=en, ref=fr, langs="en-de")
    with pytest.raises(InputError, match=r"German, but t\.fr as French"):
        load_corpus(src=en, ref=[de, fr])


def test_the_analyzer_takes_languages_from_references_and_not_from_outputs(write):
    outputs = from_files([write("t.en-zh.ref.zh", "a")], [write("out.t.en", "b")], seeds=1)
    assert outputs.corpus.langs == "en-zh"
