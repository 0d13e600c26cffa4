"""A script that runs a cell in the toolkit that its preset imitates."""

from pathlib import Path

from sweeps.deploy.expressing import express
from sweeps.deploy.script import generation_config, script
from sweeps.deploy.toolkits import Target
from sweeps.folder import write_file
from sweeps.summary import CellSummary, Summary

__all__ = ["caveat", "write_deployment"]


def caveat(summary: Summary, cell: CellSummary) -> str:
    """One sentence on why the cell has no script, or why its outputs would differ. Or none."""
    return express(summary, cell).caveat


def write_deployment(
    summary: Summary, cell: CellSummary | None, folder: Path, subfolder: str = ""
) -> Path | None:
    """Make `folder/deploy` hold this cell's files and no other's. Returns the script, if any."""
    run = folder / "deploy" / subfolder / "run.py"
    config = run.with_name("generation_config.json")
    run.unlink(missing_ok=True)
    config.unlink(missing_ok=True)
    target, note = express(summary, cell) if cell else (None, "")
    if not (cell and target):
        if run.parent.is_dir() and not any(run.parent.iterdir()):
            run.parent.rmdir()
        return None
    if isinstance(target, Target) and target.preset == "transformers" and not target.is_whisper:
        write_file(config, generation_config(target))
    write_file(run, script(target, cell.name, note))
    return run
