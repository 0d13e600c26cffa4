"""Prompt files, columns and postprocess, from the command to the folder and back."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from sweeps.analyze import main as analyze
from sweeps.cli.hydra_app import main
from sweeps.folder import read_folder, read_summary

TABLE = "data=qa.jsonl src=null ref=null"


@pytest.fixture
def table(sweep):
    passages = ["A dog\nruns {source}.", "Two children play.", "The train leaves.", "Ein Hund."]
    rows = [
        {"source": "Who?", "Passage": text, "ref": "a", "tags": ["x", "y"]} for text in passages
    ]
    Path("qa.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return passages


@pytest.fixture
def tidy(sweep, monkeypatch):
    """A user's module. The tiny model is made to write a second line."""
    Path("tidy.py").write_text("def first(t): return t.split('\\n')[0]\ndef broken(t): return 1")
    monkeypatch.setattr(
        "decoding.models.tokenizer.FramedTokenizer.decode",
        lambda _, outputs: [f"{list(tokens)}\nHope that helps!" for tokens in outputs],
    )
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("tidy", None)


def test_sources_that_differ_only_in_a_column_are_different_sources(sweep, table, capsys):
    outputs = sweep(f"{TABLE} prompt={{passage}}{{source}} out=qa")
    assert outputs.corpus.columns == {"passage": table}
    assert len(set(outputs.cells[0].hypotheses)) > 1
    assert read_summary("qa").units.count == 4
    assert "A dog runs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pasage", "no such column among 'source', 'passage'"),
        ("ref", "its reference"),
        ("tags", "tags.1"),
    ],
)
def test_a_bad_placeholder_is_refused_before_any_model_loads(sweep, table, capsys, name, message):
    with pytest.raises(SystemExit):
        sweep(f"{TABLE} prompt={{{name}}}{{source}} model=absent.pt")
    assert message in capsys.readouterr().err


def test_a_changed_file_is_decoded_anew_and_the_config_keeps_the_old_one(sweep, capsys):
    Path("a.txt").write_text("A dog ${alpha} {source}")
    first = sweep(r"prompt=a.txt,B{source} stop_at=null,[\n,e],true out=first")
    Path("a.txt").write_text("Zwei Kinder spielen {source}")
    changed = sweep("prompt=a.txt")
    assert changed.model_rows and changed.cells[0].hypotheses != first.cells[0].hypotheses

    shutil.copy("first/config.yaml", "again.yaml")
    again = ["-cd", ".", "-cn", "again", "out=again", "tracking=false", "workers=1"]
    main(again)
    assert read_folder("again").cells == first.cells
    assert "a.txt has changed" in capsys.readouterr().err
    main([*again, "prompt=a.txt"])
    assert read_folder("again").cells[0].hypotheses == changed.cells[0].hypotheses


def test_postprocess_decodes_nothing_and_runs_only_when_named(sweep, tidy, capsys):
    [plain] = sweep("out=plain").cells
    outputs = sweep("postprocess=tidy:first out=tidied")
    [tidied] = outputs.cells
    assert outputs.model_rows == 0 and tidied.raw == plain.hypotheses
    assert plain.hypotheses == [f"{text}\nHope that helps!" for text in tidied.hypotheses]
    [file] = Path("plain/hypotheses").glob("*.txt")
    assert file.read_text() == "".join(f"{text} Hope that helps!\n" for text in tidied.hypotheses)
    both = sweep("postprocess=null,tidy:first").cells
    assert [(c.hypotheses, c.same_as) for c in both] == [
        (c.hypotheses, None) for c in (plain, tidied)
    ]

    def analysed(*arguments):
        shutil.rmtree("new", ignore_errors=True)
        analyze([*arguments, "--out", "new", "--no-report"])
        return read_folder("new").cells

    assert analysed("plain", "--postprocess", "tidy:first") == [tidied]
    Path("tidy.py").write_text("raise SystemExit")
    del sys.modules["tidy"]
    capsys.readouterr()
    assert analysed("tidied") == [tidied]
    assert "postprocess=tidy:first" in capsys.readouterr().out
    assert analysed("tidied", "--postprocess", "none") == [plain]


@pytest.mark.parametrize(
    ("name", "message"), [("tidy:absent", "no function absent"), ("tidy:broken", "returned int")]
)
def test_a_bad_postprocess_is_named(sweep, tidy, capsys, name, message):
    with pytest.raises(SystemExit):
        sweep(f"postprocess={name}")
    assert message in capsys.readouterr().err


def test_only_a_dry_run_shows_the_middle_of_a_long_input(sweep, capsys):
    around = "watches the garden " * 8
    Path("long.txt").write_text(f"{around}Two children play. {around}{{source}}")
    for dry_run in (True, False):
        sweep(f"prompt=long.txt dry_run={dry_run}", read=False)
        assert ("Two children play." in capsys.readouterr().out) is dry_run
