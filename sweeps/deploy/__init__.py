"""A script that runs a cell in the toolkit that its preset imitates."""

from dataclasses import replace
from pathlib import Path

from sweeps.deploy.expressing import Expression, express
from sweeps.deploy.script import generation_config, script
from sweeps.deploy.toolkits import Target
from sweeps.folder import search_of, write_file
from sweeps.summary import CellSummary, Summary

__all__ = ["caveat", "write_deployment"]


def caveat(summary: Summary, cell: CellSummary) -> str:
    """One sentence on why the cell has no script, or why its outputs would differ. Or none."""
    return _express(summary, cell).caveat


def write_deployment(
    summary: Summary, cell: CellSummary | None, folder: Path, subfolder: str = ""
) -> Path | None:
    """Make `folder/deploy` hold this cell's files and no other's. Returns the script, if any."""
    run = folder / "deploy" / subfolder / "run.py"
    config = run.with_name("generation_config.json")
    run.unlink(missing_ok=True)
    config.unlink(missing_ok=True)
    target, note = _express(summary, cell) if cell else (None, "")
    if not (cell and target):
        if run.parent.is_dir() and not any(run.parent.iterdir()):
            run.parent.rmdir()
        return None
    if isinstance(target, Target) and not target.is_whisper:
        first = (folder / each.folder / "test_set/inputs.jsonl" for each in summary.replicates[:1])
        has_records = bool(summary.data.columns) or any(map(Path.exists, first))
        target = replace(target, reads_records=has_records)
        if target.preset == "transformers":
            write_file(config, generation_config(target))
    write_file(run, script(target, cell.name, note))
    return run


def _express(summary: Summary, cell: CellSummary) -> Expression:
    """A study's script runs its first replicate: one model, in one direction."""
    first = summary.replicates[0].settings if summary.replicates else {}
    return express(summary.provenance, first | cell.settings, search_of(cell))
