"""The wheel, as a user gets it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import nbformat
import pytest
from mlflow import MlflowClient

from sweeps.folder import read_folder

CLONE = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def run(*command, cwd, **variables):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "MLFLOW_"))}
    done = subprocess.run(command, cwd=cwd, env=kept | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """Those of an environment that has the wheel, and borrows this one's other packages."""
    home = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", home, CLONE, cwd=home)
    venv.create(home / "env", symlinks=os.name == "posix")
    paths = sysconfig.get_paths("venv", {"base": home / "env"})
    commands = Path(paths["scripts"])
    pip = sys.executable, "-m", "pip", "--python", home / "env"
    run(*pip, "install", "--no-deps", "--no-index", *home.glob("*.whl"), cwd=home)
    # Python reads no .pth files in a folder added this way, so an editable clone stays out.
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert (
        str(CLONE)
        not in run(
            commands / "python", "-c", "import sys; print(*sys.path, sep='\\n')", cwd=home
        ).splitlines()
    )
    return commands


def test_the_installed_command_sweeps_and_logs_from_an_empty_folder(commands, tiny_model, tmp_path):
    grid = "-m", "beam_size=1,2", "seeds=2", "sentences=3", "max_len=6", "workers=1", "out=out"
    run(commands / "decoding-sweep", *grid, f"model={tiny_model}", cwd=tmp_path)

    outputs = read_folder(tmp_path / "out")
    assert {cell.name: len(cell.hypotheses) for cell in outputs.cells} == {
        "beam_size=1": 6,
        "beam_size=2": 6,
    }
    assert outputs.model_rows > 0
    assert "beam_size=2" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "results" / "store.db").is_file()

    assert (tmp_path / "mlflow.db").is_file()
    client = MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")
    runs = client.search_runs([client.get_experiment_by_name("decoding-sweep").experiment_id])
    assert {each.info.status for each in runs} == {"FINISHED"}
    assert {each.data.params.get("beam_size") for each in runs if "bleu" in each.data.metrics} >= {
        "1",
        "2",
    }

    for command in "decoding-analyze", "decoding-log", "decoding-trace":
        run(commands / command, "--help", cwd=tmp_path)


def test_the_example_notebook_shows_its_result(commands, tiny_model, tmp_path):
    notebook = shutil.copy(CLONE / "examples" / "sweep.ipynb", tmp_path)
    execute = commands / "python", "-c", "from nbclient.cli import main; main()"
    path = os.pathsep.join([str(commands), os.environ["PATH"]])
    run(*execute, "--inplace", notebook, cwd=tmp_path, MODEL=str(tiny_model), PATH=path)

    cells = {cell.id: cell for cell in nbformat.read(notebook, 4).cells}
    (shown,) = cells["show"].outputs
    assert "<table" in shown.data["text/html"] and "<img" in shown.data["text/html"]
    printed = "".join(output.text for output in cells["sweep"].outputs)
    assert "Warning" not in printed and "\x1b" not in printed
    (folder,) = (tmp_path / "results").glob("*/summary.json")
    assert len(read_folder(folder.parent).cells) == 6


def test_the_example_training_loop_decodes_each_epochs_weights(commands, tiny_model, tmp_path):
    run(commands / "python", CLONE / "examples" / "training_loop.py", tiny_model, cwd=tmp_path)
    first, second = (read_folder(tmp_path / "results" / f"epoch-{n}") for n in (1, 2))
    assert first.model_rows > 0 and second.model_rows > 0
