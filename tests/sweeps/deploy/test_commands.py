"""What a sweep and the analyzer write under `deploy/`, and say of it. No model is loaded."""

from dataclasses import replace
from pathlib import Path

import pytest

from sweeps.analyze import main
from sweeps.records.options import AnalysisOptions
from tests.sweeps.analysis.synthetic import grid_of, publish, sentences, spoil, width
from tests.sweeps.deploy.test_caveats import T5

pytestmark = pytest.mark.slow

REFERENCES = sentences(40)


def publish_grid(preset="transformers", quality=0.5, **axes):
    """The widest beam wins."""
    axes = {"beam_size": [1, 3]} | axes
    outputs = grid_of(REFERENCES, lambda s: spoil(REFERENCES, 1 - quality), preset, **axes)
    for cell in outputs.cells:
        cell.settings.update(precision="fp32", truncate=False, device="auto")
        if quality and width(cell.search) == 3:
            cell.hypotheses[:] = REFERENCES
    models = [outputs.provenance["models"][0] | {"framing": T5}]
    outputs = replace(outputs, provenance={"models": models})
    publish(outputs, AnalysisOptions(report=False), Path("out"))
    return outputs


def test_a_sweep_writes_and_names_the_recommended_cells_script(capsys):
    corpus = publish_grid().corpus
    text, _, answer = capsys.readouterr().out.rpartition("\n\n")
    assert "Deploy: python out/deploy/run.py" in text and answer.startswith("Use beam_size=3")
    script = Path("out/deploy/run.py").read_text()
    assert "num_beams=3," in script
    assert not any(line in script for line in (*corpus.sources, *REFERENCES))


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"quality": 0}, "No recommendation."),
        ({"preset": None}, "preset=none is no toolkit's search"),
        ({"expand_top": [2]}, "transformers has no setting for expand_top=2"),
    ],
)
def test_without_a_script_the_closing_says_why_and_none_is_left(capsys, keys, reason):
    publish_grid()
    capsys.readouterr()
    publish_grid(**keys)
    text, files, answer = capsys.readouterr().out.rsplit("\n\n", 2)
    assert " ".join(f"{files} {answer}".split()).count(reason) == 1
    assert len(answer.splitlines()) <= 4 and "Deploy:" not in files and reason not in text
    assert not Path("out/deploy").exists()


@pytest.mark.parametrize(("where", "home"), [([], "out"), (["--out", "new", "--no-report"], "new")])
def test_the_analyzer_deploys_another_cell(capsys, where, home):
    publish_grid()
    main(["out", "--deploy", "beam_size=1", *where])
    script = Path(home, "deploy/1-beam_size=1/run.py")
    assert f"Script for beam_size=1: {script}" in capsys.readouterr().out
    assert "num_beams=1," in script.read_text()
    assert script.with_name("generation_config.json").exists()
    assert "num_beams=3," in Path(home, "deploy/run.py").read_text()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["out", "--deploy", "beam_size=7"], "No cell matches"),
        (["out", "--deploy", "beam_size=3"], "no setting for expand_top=2"),
        (["out", "out", "--deploy", "beam_size=1"], "needs --out"),
    ],
)
def test_the_analyzer_fails_if_it_cannot_deploy(capsys, arguments, reason):
    publish_grid(expand_top=[2])
    with pytest.raises(SystemExit, match="1"):
        main(arguments)
    assert reason in capsys.readouterr().err
