import os
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
from sacrebleu.metrics import BLEU

from decoding import InputError
from sweeps.analyze import analyze, main
from sweeps.data.seeds import split_seeds
from sweeps.folder import read_folder
from sweeps.records.options import AnalysisOptions
from tests.sweeps.analysis.synthetic import (
    grid_of,
    publish,
    sentences,
    spoil,
    stored,
    sweep_of,
    width,
)

REFERENCES = sentences(40)
TEXTS = {"ref": REFERENCES, "ref2": spoil(REFERENCES, 0.1, seed=5), "short": REFERENCES[1:]}
TEXTS |= {"a": spoil(REFERENCES, 0.5), "b": spoil(REFERENCES, 0.1)}
METRICS = """
calls = []

def errors(hypothesis, references, source):
    calls.append((hypothesis, source))
    return hypothesis.count("zzz") / 10
errors.lower_is_better = True

def sizes(hypotheses, references, sources):
    return [len(each) for each in references]
sizes.batched = True

def broken(hypothesis, references, source):
    raise KeyError("oops")

def undefined(hypothesis, references, source):
    return float("nan")
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, lines in TEXTS.items():
        Path(name).write_text("\n".join(lines) + "\n")
    Path("own_metrics.py").write_text(METRICS)
    yield
    sys.modules.pop("own_metrics", None)


def save(folder, references=REFERENCES, options=None, **axes):
    outputs = grid_of(references, lambda s: spoil(references, 0.4 / width(s) + s.alpha / 9), **axes)
    publish(outputs, AnalysisOptions(report=False, **options or {}), Path(folder))


def test_files_with_two_references_get_a_sweeps_seeds():
    command = "--ref ref --ref ref2 --hyp a b --sentences 6 --no-report --out out"
    main(command.split())
    summary = stored("out")
    assert summary["seed_lines"] == split_seeds(40, 5, 6)
    b, *references = ([TEXTS[n][i - 1] for i in summary["lines"]] for n in ("b", "ref", "ref2"))
    bleu = BLEU()
    assert summary["cells"][1]["metrics"]["bleu"] == pytest.approx(
        bleu.corpus_score(b, references).score
    )
    assert summary["metrics"]["bleu"]["signature"] == str(bleu.get_signature())


def test_columns_and_cells_are_chosen_by_number():
    rows = zip(TEXTS["a"], TEXTS["b"], REFERENCES, strict=True)
    Path("all.tsv").write_text("x\ty\tz\n" + "".join("\t".join(row) + "\n" for row in rows))
    command = "--ref all.tsv --hyp a all.tsv --columns ref=z hyp=y --no-report --out out"
    main([*command.split(), "--baseline", "cell 2"])
    expected = analyze(ref="ref", hyp=["a", "b"])["cells"].bleu
    assert [cell["metrics"]["bleu"] for cell in stored("out")["cells"]] == list(expected)
    assert stored("out")["baseline"] == "all.tsv"


@pytest.mark.parametrize(
    ("header", "advice"), [("x\ty", "--columns ref=N"), ("en\tde", "--langs en-de")]
)
def test_advice_about_files_works_as_typed(capsys, header, advice):
    Path("t.tsv").write_text(header + "".join(f"\n{line}\t{line}" for line in REFERENCES))
    command = ["--ref", "t.tsv", "--hyp", "a", "--no-report"]
    with pytest.raises(SystemExit):
        main(command)
    assert advice in capsys.readouterr().err
    main([*command, *advice.replace("=N", "=y").split()])
    assert "BLEU" in capsys.readouterr().out


def test_files_of_one_name_stay_apart():
    for folder, name in (("x", "a"), ("y", "b")):
        Path(folder).mkdir()
        shutil.copy(name, f"{folder}/out")
    names = analyze(ref="ref", hyp=["x/out", "y/out", "y/out"])["cells"].name
    assert list(names) == ["x/out", "y/out", "y/out (2)"]


def test_a_folder_is_analysed_with_its_own_options_and_left_alone(capsys):
    save("one", beam_size=[1, 2, 5], options={"baseline": "beam_size=2"})
    first = capsys.readouterr().out
    before = Path("one/summary.json").read_bytes()
    main(["one"])
    assert capsys.readouterr().out.split("--out DIR saves")[0] == first.split("Results:")[0]
    main(["one", "--baseline", "beam_size=5"])
    assert re.search(r"^5 .*baseline", capsys.readouterr().out, re.MULTILINE)
    assert Path("one/summary.json").read_bytes() == before


def test_folders_are_paired_only_on_the_same_text():
    save("one", beam_size=[1, 2])
    save("two", beam_size=[2, 5])
    save("sets/other", sentences(40, seed=1), beam_size=[1, 3])
    main(["one", "two", "sets", "--no-report", "--out", "out"])
    joined, other = map(read_folder, sorted(Path("out").iterdir()))
    assert [cell.name for cell in joined.cells] == ["beam_size=1", "beam_size=2", "beam_size=5"]
    assert [cell.name for cell in other.cells] == ["beam_size=1", "beam_size=3"]


def test_joined_cells_are_named_by_all_that_tells_them_apart():
    save("one", beam_size=[1, 2])
    save("two", alpha=[1.0], preset="ctranslate2")
    assert list(analyze("one", "two")["cells"].name) == [
        "beam_size=1 alpha=0.6 preset=null",
        "beam_size=2 alpha=0.6 preset=null",
        "beam_size=5 alpha=1 preset=ctranslate2",
    ]


def test_an_experiment_is_read_through_tracking(monkeypatch):
    save("one", beam_size=[1, 2])
    monkeypatch.setattr(
        "sweeps.reanalysis.inputs.experiment_folders", lambda name, uri: nullcontext([name])
    )
    assert analyze(experiment="one")["comparisons"].equals(analyze("one")["comparisons"])


def test_a_summary_alone_regenerates_the_tables():
    save("one", beam_size=[1, 2], alpha=[0.0, 1.0])
    main([shutil.copy("one/summary.json", "."), "--no-report", "--out", "again"])
    for table in Path("one/tables").iterdir():
        assert Path("again/tables", table.name).read_text() == table.read_text()


def test_a_users_metric_sees_each_distinct_output_once():
    names = ["own_metrics:errors", "own_metrics:sizes"]
    frames = analyze(ref=["ref", "ref2"], hyp=["a", "b", "a"], src="ref", metrics=names)
    calls = sys.modules["own_metrics"].calls
    assert sorted(calls) == sorted({(TEXTS[n][i], REFERENCES[i]) for n in "ab" for i in range(40)})
    assert frames["comparisons"].verdict[0] == "better" and frames["comparisons"].delta[0] < 0
    assert list(frames["cells"][names[1]]) == [2, 2, 2]


def test_answers_have_their_own_margin_and_tables_without_bleu(capsys):
    save("one", beam_size=[1, 2], options={"metrics": ("f1", "exact_match")})
    summary, table = stored("one"), capsys.readouterr().out
    assert (summary["recommendation"]["margin"], summary["power"]["detect"]) == (1, 1)
    assert " EM " in table and "BLEU" not in table and "chrF" not in table
    assert "bleu" in summary["cells"][0]["metrics"]  # programs may read it
    main(["one", "--margin", "0.3", "--out", "two", "--no-report"])
    assert stored("two")["recommendation"]["margin"] == 0.3


def test_the_default_margin_is_not_applied_to_a_users_scale():
    save("one", beam_size=[1, 2], options={"metrics": ("own_metrics:errors",)})
    assert stored("one")["recommendation"]["margin"] is None


@pytest.mark.parametrize(("name", "message"), [("broken", "oops"), ("undefined", "finite")])
def test_all_else_survives_a_failing_metric_and_none_takes_its_place(name, message):
    outputs = sweep_of(REFERENCES, {"a": TEXTS["a"]})
    with pytest.raises(InputError, match=message):
        publish(outputs, AnalysisOptions((f"own_metrics:{name}",), report=False), Path("out"))
    assert read_folder("out") == outputs
    assert stored("out")["recommendation"] is None
    assert f"own_metrics:{name}, failed" in stored("out")["no_recommendation"]


@pytest.mark.parametrize("step", ["summarize", "write_files"])
@pytest.mark.parametrize("given", ["--ref ref --hyp a b", "one", "alone.json"])
@pytest.mark.slow
def test_an_interrupted_analysis_can_be_repeated(step, given, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    save("one", beam_size=[1, 2])
    shutil.copy("one/summary.json", "alone.json")
    command = f"{given} --no-report --out out".split()
    with monkeypatch.context() as patch, suppress(SystemExit):
        patch.setattr(f"sweeps.publish.{step}", interrupt)
        main(command)
    main(command)
    assert Path("out/tables/cells.csv").exists() and not Path("out/.unfinished").exists()


@pytest.mark.slow
def test_a_file_name_that_is_not_utf_8_makes_a_report():
    name = os.fsdecode(b"caf\xe9")
    shutil.copy("a", name)
    Path("ref").rename(f"{name}.ref")
    main(["--ref", f"{name}.ref", "--hyp", name, "b", "--out", f"{name}.out"])
    assert "caf" in Path(f"{name}.out/report.html").read_text("utf-8")
    assert len(read_folder(f"{name}.out").cells) == 2


def test_code_named_in_a_folder_is_not_run():
    save("one", beam_size=[1, 2], options={"metrics": ("own_metrics:errors",)})
    del sys.modules["own_metrics"]
    main(["one"])
    assert "own_metrics" not in sys.modules


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give sweep folders"),
        ("--hyp a", "both --ref and --hyp"),
        ("nowhere", "Cannot read nowhere"),
        ("--ref ref --hyp short", "40 lines but short has 39"),
        ("--ref ref --hyp a --seeds 41", "seeds=40 or fewer"),
        ("one --seeds 3", "only for --ref"),
        ("one --baseline beam_size=9", "No cell matches"),
        ("--ref ref --hyp a --out one", "holds another sweep"),
    ],
)
def test_bad_input_gets_a_message(arguments, message, capsys):
    save("one", beam_size=[1])
    with pytest.raises(SystemExit, match="1"):
        main(arguments.split())
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_torch_is_never_imported():
    code = (
        "import sys, sweeps.analyze as a; a.main('--ref ref --hyp a b --out out'.split()); "
        "a.analyze('out'); assert 'torch' not in sys.modules"
    )
    root = str(Path(__file__).parents[2])
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.append({root!r}); {code}"], check=True
    )
    assert Path("out/report.html").exists()


@pytest.mark.parametrize("buffering", [1, 2**20])
def test_a_reader_that_leaves_costs_no_file(buffering, monkeypatch, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w", buffering) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        main(["--ref", "ref", "--hyp", "a", "b", "--out", "out", "--no-report"])
    assert list(Path("out/tables").iterdir())
    assert not capsys.readouterr().err


@pytest.mark.parametrize("name", ["report.html", "tables/cells.csv"])
def test_a_users_file_is_not_overwritten(name, capsys):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    with pytest.raises(SystemExit, match="1"):
        main(["--ref", "ref", "--hyp", "a", "--out", ".", "--no-report"])
    assert Path(name).read_text() == "mine"
    assert "would be overwritten" in capsys.readouterr().err


def test_split_accents_are_joined_as_in_a_sweep():
    Path("split").write_text("Der Ba\u0308r ho\u0308rt die Vo\u0308gel .\n" * 5, "utf-8")
    Path("joined").write_text("Der Bär hört die Vögel .\n" * 5, "utf-8")
    cells = analyze(ref="split", hyp=["joined", "split"])["cells"]
    assert list(cells["bleu"]) == pytest.approx([100, 100])
