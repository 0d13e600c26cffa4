"""Metrics that run commands, and their scores in the store and in the folder."""

import sys
from pathlib import Path

import pytest

from sweeps.analyze import main
from tests.sweeps.analysis.synthetic import sentences, spoil, stored

REFERENCES = sentences(30)
TEXTS = {"src": sentences(30, 1), "ref": REFERENCES, "ref2": sentences(30, 2)}
TEXTS |= {"a": spoil(REFERENCES, 0.6), "b": spoil(REFERENCES, 0.1)}
# It prefers the worse system, so that a winner picked by BLEU shows.
SCORER = """
import json, sys
rows = [json.loads(line) for line in sys.stdin]
print(len(rows), file=open(sys.argv[1], "a"))
for row in rows:
    print(float(open("weight").read()) * (1 + row["hypothesis"].count("zzz")))
"""
COMET_SCORE = """
import json, sys
given = dict(zip(sys.argv, sys.argv[1:]))
rows = zip(*(open(given[flag], encoding="utf-8") for flag in ("-s", "-t", "-r")), strict=True)
scores = [{"COMET": (len(s) + 2 * len(t) + 3 * len(r)) / 1000} for s, t, r in rows]
json.dump({given["-t"]: scores}, open(given["--to_json"], "w"))
"""
FILES = "--src src --ref ref --hyp a b --no-report --store store.db --metrics own/zs.yaml"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in TEXTS.items():
        Path(name).write_text("\n".join(lines) + "\n")
    Path("own").mkdir()
    Path("own/score.py").write_text(SCORER)
    Path("own/weight").write_text("1")
    Path("own/zs.yaml").write_text(f"command: {sys.executable} -S score.py calls")


def scored(line):
    """The sizes of the command's batches, after its trial on three outputs."""
    Path("own/calls").write_text("")
    main(line.split())
    trial, *batches = map(int, Path("own/calls").read_text().split())
    assert trial == 3
    return batches


def test_each_distinct_output_is_scored_once_until_the_scorer_changes():
    distinct = len({*enumerate(TEXTS["a"]), *enumerate(TEXTS["b"])})
    assert scored(FILES.replace("a b", "a a")) == [30]
    assert scored(f"{FILES} --out one") == [distinct - 30]
    assert scored(FILES) == []
    Path("own/weight").write_text("2")  # which its command does not name
    assert scored(f"{FILES} --out two") == [distinct]
    mean = 1 + " ".join(TEXTS["a"]).count("zzz") / 30
    found = [stored(out)["cells"][0]["metrics"]["own/zs.yaml"] for out in ("one", "two")]
    assert found == pytest.approx([mean, 2 * mean])
    Path("own/score.py").write_text(SCORER + "# edited")
    assert scored(FILES) == [distinct]

    main(["one", "two", "--out", "both", "--no-report"])  # scores of two scales never meet
    assert stored("both")["recommendation"] is None


def test_analysing_again_keeps_the_deciding_metric_and_runs_nothing():
    scored(f"{FILES} --margin 0.5 --out one")
    main(["one", "--out", "two", "--no-report"])
    main(["two", "--baseline", "b", "--out", "three", "--no-report"])
    assert stored("two") == stored("one")
    found = stored("three")["recommendation"]
    assert (found["metric"], found["use"], found["margin"]) == ("own/zs.yaml", "a", 0.5)
    main(["one", "--metrics", "bleu", "--out", "bleu", "--no-report"])
    assert [stored("bleu")["recommendation"][key] for key in ("use", "margin")] == ["b", 0.3]

    Path("one/hypotheses/scores.jsonl").unlink()
    main(["one", "--out", "without", "--no-report"])
    assert "has no saved scores" in stored("without")["no_recommendation"]
    assert len(Path("own/calls").read_text().split()) == 2


def test_comet_averages_references_and_never_takes_its_command_from_a_folder(capsys, monkeypatch):
    Path("comet.py").write_text(COMET_SCORE)
    line = "--src src --ref ref ref2 --hyp a b --no-report --out one --metrics comet --comet"
    main([*line.split(), f"{sys.executable} -S comet.py"])
    size = {name: sum(len(text) + 1 for text in lines) / 30 for name, lines in TEXTS.items()}
    expected = (size["src"] + 2 * size["b"] + 1.5 * (size["ref"] + size["ref2"])) / 10
    assert stored("one")["cells"][1]["metrics"]["comet"] == pytest.approx(expected)
    assert stored("one")["recommendation"]["margin"] == 0.3

    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit):
        main(["one", "--metrics", "comet"])
    assert "finds no program 'comet-score'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("zs.yaml", "comand: ls", "unknown field `comand`"),
        ("zs.yaml", "command: env/python score.py", "finds no program 'env/python'"),
        ("score.py", "import absent", "No module named 'absent'"),
        ("score.py", "print('Loading')", "'Loading', which is not a number"),
        ("score.py", "print(1)", "gave 1 for 3"),
        ("score.py", "print('nan\\n' * 3)", "gave nan or inf"),
    ],
)
def test_a_faulty_command_is_refused_before_the_model_loads(file, content, message, capsys):
    from sweeps.cli import main as sweep

    Path("own", file).write_text(content)
    with pytest.raises(SystemExit):
        sweep(["model=absent.pt", "src=src", "ref=ref", "metrics=[own/zs.yaml]", "out=out"])
    assert message in capsys.readouterr().err
    assert not Path("out").exists()
