"""Prompts and stop strings as people type and save them."""

import runpy
from pathlib import Path

import pytest

from decoding.prompts import Message, column_names
from sweeps.data import load_corpus
from sweeps.data.prompt_files import read_prompt

CHAT = (Message("system", "Be brief: no"), Message("user", "{source}"))


def prompts(plan):
    return [cell.model.prompt for cell in plan.replicates[0].cells]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (r"A:\n{source}\n", ["A:\n{source}\n"]),
        (r"'A:\n{source}','\\n \text {source}'", ["A:\n{source}", r"\n \text {source}"]),
        ("Well, {source}, please", ["Well, {source}, please"]),
        ("Now, say {source}, please,Or, {source}", ["Now, say {source}, please", "Or, {source}"]),
        ("A {source}, B {source}", ["A {source}", "B {source}"]),
        ("Given {text}, say {source},B {source}", ["Given {text}, say {source}", "B {source}"]),
        ("Given {text}, say {q},B {q}", ["Given {text}, say {q}", "B {q}"]),
        ("null,a.txt,Now, {source}, then", [None, "In {source}", "Now, {source}, then"]),
    ],
)
def test_commas_and_line_breaks_in_prompts(plan, typed, meant):
    Path("a.txt").write_text("In {source}\n")
    assert prompts(plan(f"prompt={typed}")) == meant


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (r"\n", ["\n"]),
        (r"null,\n\n,\t,\\n", [None, "\n\n", "\t", r"\n"]),
        (r"[\n, Q:],. ", [("\n", "Q:"), ". "]),
        ("[',',\"it's\"],'[END]'", [(",", "it's"), "[END]"]),
        *((text, [text]) for text in (",", ", ", " ", '"', '"""', "]", "${", "1.50", "<|end|>")),
    ],
)
def test_stop_strings_as_typed(plan, typed, meant):
    assert [cell.search().stop_at for cell in plan(f"stop_at={typed}").replicates[0].cells] == meant


@pytest.mark.parametrize(
    ("name", "content", "meant"),
    [
        ("a.txt", "Ä\\n:\r\n{source}\r\n".encode("utf-8-sig"), "Ä\\n:\n{source}"),
        ("a.txt", "{source}\n\n".encode("utf-16"), "{source}\n"),
        (
            "a.json",
            rb'[{"role": "user", "content": "\ud83d\ude00 {source}"}]',
            (("user", "\U0001f600 {source}"),),
        ),
        (
            "a.yml",
            b"- role: System\n  content: 'Be brief: no'\n- {role: user, content: {source}}",
            CHAT,
        ),
        (
            "a.yaml",
            b"messages:\n- role: user\n  content: |\n    {source}",
            (("user", "{source}\n"),),
        ),
    ],
)
def test_files_as_people_save_them(plan, name, content, meant):
    Path(name).write_bytes(content)
    assert prompts(plan(f"prompt={name}")) == [meant]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read a.yaml"),
        ("", "not a list of messages"),
        ("- role: user\n  content: Say: {source}", "line 2"),
        ("- role: system\n  content: a\n  role: user\n  content: '{source}'", "one role and one"),
        ("- role: usr\n  content: '{source}'", "'usr'"),
        ("- role: user\n  content: Hello", "must hold {source}"),
        ('- role: user\n  content: "\\ud83d {source}"', "not valid Unicode"),
    ],
)
def test_a_bad_file_is_refused(refusal, content, message):
    if content is not None:
        Path("a.yaml").write_text(content)
    assert message in refusal("prompt=a.yaml")


def test_a_prompt_typed_in_another_encoding_is_refused(refusal):
    assert "UTF-8 terminal" in refusal("prompt=Caf\udce9: {source}")


def test_commas_that_could_each_separate_are_refused(refusal):
    assert "quote each" in refusal("prompt={source},a,b {source}")


def test_cells_are_named_by_file_and_long_prompts_are_shortened(plan):
    Path("a.txt").write_text("{source}")
    long = "Translate the following English sentence into German, {} {{source}}"
    found = plan(f"prompt=a.txt,{long.format('briefly:')},{long.format('in full:')}", "alpha=0,1")
    names = [cell.name for cell in found.replicates[0].cells]
    assert names[0] == "prompt=a.txt alpha=0"
    assert len(set(names)) == 6 and max(map(len, names)) <= 40


def test_a_long_prompt_is_labelled_by_its_first_words_of_its_own(plan):
    start = "You are a careful translator. "
    one, two = "Put this into plain English: {source}", r"Translate, and keep the tone.\n{source}"
    names = [cell.name for cell in plan(f"prompt={start}{one},{start}{two}").replicates[0].cells]
    assert names == ["prompt=Put this into plain…", "prompt=Translate, and keep…"]


def test_the_manuals_examples_fit_together():
    examples = Path(__file__).parents[3] / "examples"
    files = sorted((examples / "prompts").iterdir())
    names = {file.name: column_names(read_prompt(str(file))) for file in files}
    wanted = "passage", "question"
    assert names == {"chat.yaml": (), "plain.txt": (), "passage.txt": wanted, "short.yaml": wanted}
    corpus = load_corpus(examples / "questions.jsonl", placeholders=wanted)
    assert corpus.columns["question"] == corpus.sources and len(corpus.sources) == 50
    quoted = runpy.run_path(str(examples / "chatter.py"))["quoted"]
    assert quoted('This sentence translates to "It rains."') == quoted("It rains.") == "It rains."
