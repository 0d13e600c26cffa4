"""Sweeps in MLflow. `docs/tracking.md` describes the runs."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from decoding import InputError
from sweeps.display import printable
from sweeps.folder import read_folder, read_summary
from sweeps.records.outputs import SweepOutputs
from sweeps.tracking import worker_client as process
from sweeps.tracking.address import Address, log_command

DEFAULT_EXPERIMENT = "decoding-sweep"


@dataclass(frozen=True)
class Logged:
    ok: bool
    lines: list[str]  # at most five: how to see the runs, or what failed and how to log later


def prepare(uri: str | None = None) -> None:
    """Begin importing MLflow and creating its database in the background."""
    with suppress(OSError):  # `log_sweep` tries again, and reports
        process.start(Address.of(uri))


def log_sweep(
    folder: Path | str,
    *,
    experiment: str | None = None,
    log_texts: bool | None = None,
    uri: str | None = None,
) -> Logged:
    """Log a finished sweep from its folder. A failing store gives a message, not an exception."""
    address = Address.of(uri)
    experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT
    try:
        path = str(Path(folder).resolve())
        ok, lines = True, process.ask(address, "write", path, experiment, log_texts)
    except (process.StoreError, OSError) as error:
        cause = f"Not logged to MLflow at {address.shown}: {error}."
        command = log_command(folder, experiment, log_texts)
        ok, lines = False, [cause, "The results are on disk. To log them later:", f"  {command}"]
    return Logged(ok, [printable(line) for line in lines])


@contextmanager
def experiment_folders(name: str, uri: str | None = None) -> Iterator[list[Path]]:
    """Temporary folders for an experiment's sweeps, without the runs that were deleted.

    That of a sweep logged without its texts has only the summary.
    """
    address = Address.of(uri)
    if address.database and not address.database.is_file():
        raise InputError(f"There is no MLflow database at {address.shown}.")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folders = process.ask(address, "read", scratch, name)
        except process.StoreError as error:
            raise InputError(f"Cannot read MLflow at {address.shown}: {error}.") from None
        if not folders:
            raise InputError(f"The experiment {name!r} holds no finished runs of a sweep.")
        yield [Path(folder) for folder in folders]


def read_experiment(name: str, uri: str | None = None) -> list[SweepOutputs]:
    """The outputs of an experiment's sweeps, from MLflow alone."""
    with experiment_folders(name, uri) as folders:
        folders = [folder for folder in folders if not read_summary(folder).replicates]
        if not all((folder / "hypotheses").is_dir() for folder in folders):
            raise InputError(
                f"A sweep in {name!r} was logged without its outputs. "
                "Log its folder again with decoding-log --log-texts=true."
            )
        return [read_folder(folder) for folder in folders]
