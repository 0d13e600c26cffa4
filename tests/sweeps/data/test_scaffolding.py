import csv
from pathlib import Path

import pytest

from decoding import InputError
from sweeps.data import load_corpus
from sweeps.data.systems import from_files

TEXTS = ["Guten Morgen.", "Es regnet, also bleiben wir.", "Wo ist der Zug?", "Danke schön!"] * 2


def lines(form):
    return [form.format(n=n, text=text) for n, text in enumerate(TEXTS, 1)]


@pytest.mark.parametrize(
    ("top", "form", "cause"),
    [
        ("", "{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n{text}\n", "subtitle times"),
        ("WEBVTT\n\n", "00:0{n}.000 --> 00:0{n}.900 align:start\n{text}\n", "subtitle times"),
        ("", "0:00:0{n}.000,0:00:0{n}.900\n{text}\n", "subtitle times"),
        ("", "[00:0{n}.000 --> 00:0{n}.900] {text}", "subtitle times"),
        ("[Events]\n", "Dialogue: 0,0:00:0{n}.00,0:00:0{n}.90,Default,,{text}", "subtitle times"),
        ("", '#: app.py:{n}\nmsgid "Text {n}"\nmsgstr ""\n"{text}"\n', "gettext"),
        ("", "#Shown at the start\napp.caption.{n}={text}", "keys and values"),
        ("[menu]\n", "item{n} = {text}", "keys and values"),
        ("", '/* A caption */\n"Caption {n}" = "{text}";', "keys and values"),
        ("de:\n", "  item{n}: {text}", "keys and values"),
        ("", "caption_{n}: {text}", "keys and values"),
        ("", "utt_000{n} {text}", "ids before"),
        ("", "84-121123-000{n} {text}", "ids before"),
        ("", "audio/{n}7.wav {text}", "ids before"),
        ("", "{text} (spk1-utt{n})", "ids after"),
        ("", "talk 1 anna {n}.00 {n}.90 {text}", "recording's times"),
        ("", "Berlin NNP B-LOC\nschläft VBZ O\n", "tagged words"),
        ("", "[{{'translation_text': '{text}'}}]", "Python or JSON values"),
        ("", "['{text}']", "Python or JSON lists"),
        ("", "{n} ||| {text} ||| -0.4", "parted by"),
    ],
)
def test_scaffolding_is_refused_and_json_lines_take_it_as_text(write, top, form, cause):
    plain, file = write("plain", "\n".join(TEXTS)), write("t.txt", top + "\n".join(lines(form)))
    for src, ref, hyp in (file, plain, plain), (plain, file, plain), (plain, plain, file):
        with pytest.raises(InputError, match=f"t.txt: .*{cause}.*JSON Lines"):
            from_files([ref], [hyp], sources=src, seeds=1)
    texts = [line.replace("\n", " ") for line in lines(form)]
    assert load_corpus(src=write(file, [{"text": t} for t in texts]), ref=plain).sources == texts


def test_yaml_is_no_side_of_a_test_set(write):
    with pytest.raises(InputError, match="YAML is not read"):
        load_corpus(src=write("en.yml", "open: Open"), ref=write("de.yml", "open: Öffnen"))


def test_records_printed_into_cells_are_refused(write):
    with Path("t.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "translation"], *enumerate({"de": t} for t in TEXTS)])
    with pytest.raises(InputError, match="'translation' holds Python or JSON values"):
        load_corpus(src=write("plain", "\n".join(TEXTS)), ref="t.csv")


@pytest.mark.parametrize(
    "form",
    [
        *(
            f"{number} {{text}}"
            for number in ("{n}", "{n}.", "({n})", "1.2.{n}", "3:1{n}", "{n}th")
        ),
        *(f"{start} {{text}}" for start in ("Q{n}:", "Frage{n}:", "Step {n}:", "-", "[{n}]")),
        *(
            f"{who} {{text}}"
            for who in ("Anna:", "SPEAKER_01:", "summarize:", "ann_b:", "COVID-19")
        ),
        *(f"{when} {{text}}" for when in ("2024-01-0{n}", "191{n}-1920", "10:0{n}", "[00:0{n}]")),
        "{n}00g Mehl",
        "{n}.000 Menschen",
        "x = {n}",
        "Apfel{n}: eine Frucht",
        "RTX40{n}0",
        "{text} (201{n})",
        "9:00 --> 10:00 {text}",
    ],
)
def test_numbered_lines_and_dialogue_are_text(write, form):
    file = write("t.txt", "\n".join(lines(form)))
    assert load_corpus(src=file, ref=file).sources == lines(form)


def test_document_ids_may_look_like_anything(write):
    plain, docs = write("plain", "\n".join(TEXTS)), lines("news_00{n} web")
    assert load_corpus(src=plain, ref=plain, docs=write("ids", "\n".join(docs))).docs == docs
