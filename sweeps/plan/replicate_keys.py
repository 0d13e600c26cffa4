"""Which swept keys tell replicates apart."""

from collections.abc import Sequence

from sweeps.display import spelled
from sweeps.plan.points import Point
from sweeps.records.dotted_keys import table_of

_MEANT = {"model": ("model",), "data": ("data", "src", "ref", "docs", "columns", "langs")}


def replicate_keys(axes: Sequence[str], points: Sequence[Point]) -> list[str]:
    """Those that `average_over` names, and any that move with them, such as a model's prompt."""
    meant = [key for name in points[0].values["average_over"] for key in _MEANT[name]]
    named = [key for key in axes if table_of(key) in meant]

    def kinds(*keys: str) -> int:
        return len({spelled([point.swept.get(key) for key in keys]) for point in points})

    everywhere = (key for key in axes if all(key in point.swept for point in points))
    return [
        k for k in everywhere if k in named or (kinds(k) > 1 and kinds(k, *named) == kinds(*named))
    ]


def names_data(key: str) -> bool:
    return table_of(key) in _MEANT["data"]
