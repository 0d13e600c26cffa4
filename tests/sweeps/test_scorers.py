"""Metrics that run commands, and their scores in the store and in the folder."""

import os
import select
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sweeps.analyze import main
from sweeps.metrics import commands, process
from sweeps.records.corpus import Corpus
from tests.sweeps.analysis.synthetic import sentences, spoil, stored

pytestmark = pytest.mark.slow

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
    Path("own/zs.yaml").write_text(f"command: {sys.executable} -S score.py calls\nversion: 1.1")


def scored(line):
    """The sizes of the command's batches, after its check on three outputs."""
    Path("own/calls").write_text("")
    main(line.split())
    check, *batches = map(int, Path("own/calls").read_text().split())
    assert check == 3
    return batches


def describe(old, new):
    Path("own/zs.yaml").write_text(Path("own/zs.yaml").read_text().replace(old, new))


def first_score(out, metric="own/zs.yaml"):
    return stored(out)["cells"][0]["metrics"][metric]


def test_each_distinct_output_is_scored_once_until_the_scorer_changes():
    distinct = len({*enumerate(TEXTS["a"]), *enumerate(TEXTS["b"])})
    assert scored(FILES.replace("a b", "a a")) == [30]
    assert scored(f"{FILES} --out one") == [distinct - 30]
    assert scored(FILES) == []
    Path("own/weight").write_text("2")  # which its command does not name
    describe("version: 1.1", "version: 1.10")
    assert scored(f"{FILES} --out two") == [distinct]
    mean = 1 + " ".join(TEXTS["a"]).count("zzz") / 30
    found = [stored(out)["cells"][0]["metrics"]["own/zs.yaml"] for out in ("one", "two")]
    assert found == pytest.approx([mean, 2 * mean])
    Path("own/score.py").write_text(SCORER + "# edited")
    assert scored(FILES) == [distinct]

    main(["one", "two", "--out", "both", "--no-report"])  # scores of two scales never meet
    assert stored("both")["recommendation"] is None


def test_a_command_without_a_version_is_never_taken_to_be_the_same():
    describe("version: 1.1", "")
    Path("own/score.py").write_text(SCORER.replace("(1 + row", "(0 + row"))  # 0 for a reference
    batches = scored(f"{FILES} --out one")
    Path("own/weight").write_text("-1")
    assert scored(f"{FILES} --out two") == batches
    assert first_score("two") == -first_score("one") < 0
    main(["one", "two", "--out", "both", "--no-report"])
    assert stored("both")["recommendation"] is None


def test_folders_that_disagree_on_an_output_share_no_scores_whatever_their_signatures():
    for weight, out in ("1", "one"), ("2", "two"):
        Path("own/weight").write_text(weight)
        scored(f"{FILES} --out {out}".replace("store.db", f"{out}.db"))
    assert stored("one")["metrics"] == stored("two")["metrics"]
    main(["one", "two", "--out", "both", "--no-report"])
    assert stored("both")["recommendation"] is None


def test_equal_descriptions_in_two_folders_share_no_scores():
    scored(f"{FILES} --out one")
    shutil.copytree("own", "other")
    Path("other/weight").write_text("2")
    main(f"{FILES} --out two".replace("own/", "other/").split())
    assert first_score("two", "other/zs.yaml") == 2 * first_score("one")


@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ("print(7, end=''); os.kill(os.getpid(), 9)", 10),  # in the middle of a number
        ("raise MemoryError", 10),
        ("sys.exit()", 0),  # too few: which output each belongs to is unknown
        ("print('Loading')", 0),
    ],
)
def test_a_command_that_dies_keeps_the_scores_that_it_printed(ending, kept):
    fault = f"\n    if os.path.exists('fault') and len(rows) > 10 and row is rows[10]: {ending}\n"
    Path("own/score.py").write_text("import os" + SCORER.replace("in rows:\n", f"in rows:{fault}"))
    (everything,) = scored(f"{FILES} --out one".replace("store.db", "other.db"))
    Path("own/fault").touch()
    with pytest.raises(SystemExit):
        scored(FILES)
    Path("own/fault").unlink()
    assert scored(f"{FILES} --out two") == [everything - kept]
    assert stored("two")["cells"] == stored("one")["cells"]


def test_a_hung_command_is_reported_with_its_last_words(monkeypatch):
    def heard(text):
        if "1 scores" in text and "waiting for a lock" in text:
            Path("released").touch()
        return text

    monkeypatch.setattr(process, "REPORT_SECONDS", 0.01)
    monkeypatch.setattr(process, "printable", heard)
    script = "echo 1; echo waiting for a lock >&2; for i in $(seq 999); do "
    script += "[ -e released ] && exit; sleep 0.02; done; exit 1"
    assert list(process.printed_lines("own", ["sh", "-c", script], Path())) == ["1\n"]


def test_a_command_and_its_children_end_with_a_sweep_that_is_killed():
    os.mkfifo("alive")
    words = ["sh", "-c", "(echo started; sleep 600) > alive & wait"]
    code = f"from {process.__name__} import printed_lines as p; list(p('own', {words}, '.'))"
    with subprocess.Popen([sys.executable, "-c", code]) as sweep, Path("alive").open() as alive:
        assert alive.readline() == "started\n"
        sweep.kill()
        assert select.select([alive], [], [], 60)[0]
        assert alive.read() == ""  # the end of the file: no process has it open


def test_a_backslash_belongs_to_a_path_on_windows(monkeypatch):
    corpus = Corpus("test", ["a"], [["b"]])
    line = rf'{sys.executable} --model C:\new\a#1.ckpt "D:\My models\"'
    monkeypatch.setattr(commands, "os", SimpleNamespace(sep="\\", path=os.path))
    words = commands.load_command("comet", line, corpus).words
    assert words[1:] == ("--model", r"C:\new\a#1.ckpt", "D:\\My models\\")


def test_comet_gets_the_gpu_and_its_scores_are_kept_by_its_model(monkeypatch):
    def runs(arguments):
        Path("calls").write_text("")
        line = "--src src --ref ref --hyp a b --no-report --store store.db --metrics comet --comet"
        main([*line.split(), arguments])
        return Path("calls").read_text().split()

    def log(word):
        with Path("calls").open("a") as file:
            print(word, file=file)

    monkeypatch.setattr("torch.cuda.is_initialized", lambda: True)
    monkeypatch.setattr("torch.cuda.empty_cache", lambda: log("freed"))
    for name in "comet-score", "wrapper":
        Path(name).write_text(
            f"#!{sys.executable} -S{COMET_SCORE}print(1, file=open('calls', 'a'))"
        )
        Path(name).chmod(0o755)
    checked, and_scored = ["1"], ["1", "freed", "1"]
    for weights, expected in ("old", and_scored), ("old", checked), ("new", and_scored):
        Path("model.ckpt").write_text(weights)
        assert runs("./comet-score --model model.ckpt") == expected
    assert runs("./comet-score --model hub/other") == and_scored
    assert runs("./wrapper") == runs("./wrapper") == and_scored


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


def test_comet_for_quality_estimation_is_given_no_references():
    script = COMET_SCORE.replace(', "-r"', "").replace(", r in", " in").replace(" + 3 * len(r)", "")
    Path("own/comet-score").write_text(f"#!{sys.executable} -S{script}assert '-r' not in given")
    Path("own/comet-score").chmod(0o755)
    Path("own/zs.yaml").write_text("command: ./comet-score\nneeds_references: false")
    main([*FILES.split(), "--out", "one"])
    size = {name: sum(len(text) + 1 for text in lines) / 30 for name, lines in TEXTS.items()}
    expected = (size["src"] + 2 * size["b"]) / 10
    assert stored("one")["cells"][1]["metrics"]["own/zs.yaml"] == pytest.approx(expected)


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
    from sweeps.cli.hydra_app import main as sweep

    Path("own", file).write_text(content)
    with pytest.raises(SystemExit):
        sweep(["model=absent.pt", "src=src", "ref=ref", "metrics=[own/zs.yaml]", "out=out"])
    assert message in capsys.readouterr().err
    assert not Path("out").exists()
