"""Sweeps in MLflow. `docs/tracking.md` describes the runs."""

import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.folder import read_folder, read_summary
from sweeps.records import SweepOutputs
from sweeps.summary import Summary
from sweeps.tracking import links, process
from sweeps.tracking.address import Address, log_command

DEFAULT_EXPERIMENT = "decoding-sweep"
_SIDE_BY_SIDE = 10  # runs that the comparison page still shows well


@dataclass(frozen=True)
class Logged:
    message: str  # how to see the runs, or what failed and how to log later
    run_ids: list[str] = field(default_factory=list)  # in the grid's order; none after a failure


def prepare(uri: str | None = None) -> None:
    """Begin importing MLflow and creating its database in the background."""
    with suppress(OSError):  # `log_sweep` tries again, and reports
        process.start(Address.of(uri))


def log_sweep(
    folder: Path | str,
    *,
    experiment: str = DEFAULT_EXPERIMENT,
    uri: str | None = None,
    ui_command: bool = True,
) -> Logged:
    """Log a finished sweep from its folder. A failing store gives a message, not an exception."""
    summary, address = read_summary(folder), Address.of(uri)
    try:
        written = process.ask(
            address, action="write", folder=str(Path(folder).resolve()), experiment=experiment
        )
    except (process.StoreError, OSError) as error:
        return Logged(
            f"Not logged to MLflow at {address.shown}: {error}.\n"
            f"The results are safe on disk. To log them later:\n  {log_command(folder, experiment)}"
        )
    return Logged(_directions(address, written, summary, ui_command), written["run_ids"])


def log_and_tell(experiments: Mapping[Path, str]) -> bool:
    """Log each folder to its experiment and print what became of it. True if all were logged."""
    logged: list[bool] = []
    for folder, experiment in experiments.items():
        result = log_sweep(folder, experiment=experiment, ui_command=not any(logged))
        heading = f"== {folder} ==\n" if len(experiments) > 1 else ""
        print(f"\n{heading}{result.message}", file=sys.stdout if result.run_ids else sys.stderr)
        logged.append(bool(result.run_ids))
    return all(logged)


def read_experiment(name: str, uri: str | None = None) -> list[SweepOutputs]:
    """An experiment's sweeps, from MLflow alone, without the runs that were deleted there."""
    address = Address.of(uri)
    if address.database and not address.database.is_file():
        raise InputError(f"There is no MLflow database at {address.shown}.")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folders = process.ask(address, action="read", folder=scratch, experiment=name)
        except process.StoreError as error:
            raise InputError(f"Cannot read MLflow at {address.shown}: {error}.") from None
        if not folders:
            raise InputError(f"The experiment {name!r} holds no finished runs of a sweep.")
        return [read_folder(folder) for folder in folders]


def _directions(
    address: Address, written: dict[str, Any], summary: Summary, ui_command: bool
) -> str:
    ui, experiment_id, run_ids = address.ui_url, written["experiment_id"], written["run_ids"]
    count = f"{len(run_ids):,} run{'s' * (len(run_ids) != 1)}"
    if written["reused"]:
        count += f" ({written['reused']:,} from before)"
    lines = [f"MLflow: {count} in the experiment {written['experiment']!r}."]
    if ui_command and not address.is_server:
        lines += ["Start its UI:", f"  {address.ui_command}"]

    if len(run_ids) == 1:
        return "\n".join([*lines, "Open the run:", f"  {links.run(ui, experiment_id, *run_ids)}"])

    heading = "Compare the runs side by side:"
    if len(run_ids) > _SIDE_BY_SIDE:
        heading = "Compare the baseline with the runs highest in BLEU:"
        run_ids = [run_ids[place] for place in _leaders(summary)]
    lines += [heading, f"  {links.comparison(ui, experiment_id, run_ids)}"]
    lines += ["Or list them all by BLEU:", f"  {links.table(ui, experiment_id, written['tag'])}"]
    return "\n".join(lines)


def _leaders(summary: Summary) -> list[int]:
    """The places in the grid of the baseline and of the four best other searches."""
    cells = summary.cells
    baseline = [cell.name for cell in cells].index(summary.baseline)
    others = [i for i, cell in enumerate(cells) if i != baseline and not cell.same_as]
    return [baseline, *sorted(others, key=lambda i: -cells[i].metrics["bleu"])[:4]]
