"""Whether enough samples were drawn for the best of k."""

from collections.abc import Mapping, Sequence

from decoding import InputError
from sweeps.analysis.grid import Cells
from sweeps.display import counted
from sweeps.metrics import describe, full_names
from sweeps.records.outputs import SweepOutputs


def check_planned(metrics: Sequence[str], cells: Cells) -> None:
    """Before decoding, for a whole grid."""
    drawn = {
        name: max(settings.get("samples") or 1, settings.get("n_best") or 1)
        for name, settings in cells
        if settings.get("strategy") == "sample"
    }
    _check(metrics, drawn or {"each cell": 1})


def check_drawn(metrics: Sequence[str], outputs: SweepOutputs) -> None:
    drawn = {
        cell.name: cell.fewest_samples
        for cell in outputs.cells
        if cell.further or cell.settings.get("strategy") == "sample"
    }
    is_part = outputs.dropped or "confirms" in outputs.provenance  # of a grid that was checked
    _check(metrics, drawn if drawn or is_part else {"each cell": 1})


def _check(metrics: Sequence[str], drawn: Mapping[str, int]) -> None:
    """`drawn` leaves out the cells that always give one output, which is its own best."""
    for metric in map(describe, full_names(metrics)):
        for name, count in drawn.items():
            if metric.k and metric.k > count:
                raise InputError(
                    f"{metric.name} needs {metric.k} samples of every input, but "
                    f"{name or 'the cell'} has {counted(count, 'output')} for some or all. "
                    f"Use a smaller k, or decode with strategy=sample samples={metric.k} or more."
                )
