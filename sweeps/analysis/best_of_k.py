"""Whether enough samples were drawn for the best of k."""

from collections.abc import Mapping, Sequence

from decoding import InputError
from sweeps.analysis.grid import Cells
from sweeps.metrics import describe, full_names
from sweeps.records.outputs import SIZE_KEYS, SweepOutputs


def check_planned(metrics: Sequence[str], cells: Cells) -> None:
    """Before decoding, for a whole grid."""
    drawn = {
        name: max(settings.get(key) or 1 for key in SIZE_KEYS)
        for name, settings in cells
        if settings.get("strategy") == "sample"
    }
    _check(metrics, drawn, is_whole=True)


def check_drawn(metrics: Sequence[str], outputs: SweepOutputs) -> None:
    drawn = {
        cell.name: cell.fewest_samples
        for cell in outputs.cells
        if cell.further or cell.settings.get("strategy") == "sample"
    }
    is_part = outputs.dropped or "confirms" in outputs.provenance  # of a grid that was checked
    _check(metrics, drawn, is_whole=not is_part)


def _check(metrics: Sequence[str], drawn: Mapping[str, int], is_whole: bool) -> None:
    """`drawn` leaves out the cells that always give one output, which is its own best."""
    for metric in map(describe, full_names(metrics)):
        k = metric.k or 1
        needs = f"{metric.name} needs {k} samples of every input, and"
        remedy = f"decode with strategy=sample samples={k} or more"
        if k > 1 and is_whole and not drawn:
            raise InputError(f"{needs} every cell has one output. Leave it out, or {remedy}.")
        for name in (name for name, count in drawn.items() if count < k):
            has = f"{name or 'the cell'} has as few as {drawn[name]}"
            raise InputError(f"{needs} {has}. Use a smaller k, or {remedy}.")
