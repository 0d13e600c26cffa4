"""Writes the files that run a cell outside the sweep. Its backend says what they hold."""

from pathlib import Path

from sweeps.backends import BACKENDS, deployment
from sweeps.backends.base import Deployment
from sweeps.folder import write_file
from sweeps.records.summary import CellSummary, Summary


def caveat(summary: Summary, cell: CellSummary) -> str:
    """One sentence on why the cell has no script, or why its outputs would differ. Or none."""
    return _deployment(summary, cell).caveat


def write_deployment(
    summary: Summary, cell: CellSummary | None, folder: Path, subfolder: str = ""
) -> Path | None:
    """Make `folder/deploy` hold this cell's files and no other's. Returns the script, if any."""
    home = folder / "deploy" / subfolder
    for name in {name for backend in BACKENDS for name in backend.deploy_files}:
        (home / name).unlink(missing_ok=True)
    records = folder / summary.members[0].folder / "test_set/inputs.jsonl"
    reads_records = bool(summary.data.columns) or records.exists()
    script, note = _deployment(summary, cell, reads_records) if cell else Deployment()
    if not (cell and script):
        if home.is_dir() and not any(home.iterdir()):
            home.rmdir()
        return None
    files = script.files(cell.name, note)
    for name, text in files.items():
        write_file(home / name, text)
    return home / next(iter(files))


def _deployment(summary: Summary, cell: CellSummary, reads_records: bool = False) -> Deployment:
    """A study's script runs its first replicate: one model, in one direction."""
    settings = summary.members[0].settings | cell.settings
    return deployment(settings, summary.provenance, reads_records)
