"""The wheel, as a user gets it."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from mlflow import MlflowClient

from sweeps.folder import read_folder

CLONE = Path(__file__).parents[1]


def run(*command, cwd):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "MLFLOW_"))}
    done = subprocess.run(command, cwd=cwd, env=kept, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(home):
    """Into an environment that borrows this one's packages. Returns its folder of commands."""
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


def test_the_installed_command_sweeps_and_logs_from_an_empty_folder(tiny_model, tmp_path):
    commands, work = install(tmp_path), tmp_path / "work"
    work.mkdir()
    grid = "-m", "beam_size=1,2", "seeds=2", "sentences=3", "max_len=6", "workers=1", "out=out"
    run(commands / "decoding-sweep", *grid, f"model={tiny_model}", cwd=work)

    outputs = read_folder(work / "out")
    assert {cell.name: len(cell.hypotheses) for cell in outputs.cells} == {
        "beam_size=1": 6,
        "beam_size=2": 6,
    }
    assert outputs.model_rows > 0
    assert "beam_size=2" in (work / "out" / "report.html").read_text(encoding="utf-8")
    assert (work / "results" / "store.db").is_file()

    assert (work / "mlflow.db").is_file()
    client = MlflowClient(f"sqlite:///{work / 'mlflow.db'}")
    runs = client.search_runs([client.get_experiment_by_name("decoding-sweep").experiment_id])
    assert {each.info.status for each in runs} == {"FINISHED"}
    assert {each.data.params.get("beam_size") for each in runs if "bleu" in each.data.metrics} >= {
        "1",
        "2",
    }

    for command in "decoding-analyze", "decoding-log", "decoding-trace":
        run(commands / command, "--help", cwd=work)
