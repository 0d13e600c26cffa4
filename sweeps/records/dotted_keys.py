"""Keys that hold a table, whose entries are set and swept one by one, as in `columns.ref`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, field
from typing import Any

from decoding.keys import NOT_GIVEN
from decoding.settings import SearchSettings

TABLES = ("columns", "extra")


def table_of(name: str) -> str:
    """The declared key that a name belongs to."""
    return name.partition(".")[0]


def dotted(values: Mapping[str, Any]) -> dict[str, Any]:
    """With each entry of a table as a key of its own."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_table = name in TABLES and isinstance(value, Mapping)
        flat |= {f"{name}.{k}": v for k, v in value.items()} if is_table else {name: value}
    return flat


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """With each dotted key laid over its table."""
    whole = {name: value for name, value in values.items() if "." not in name}
    for name in (name for name in values if name not in whole):
        table, _, entry = name.partition(".")
        whole[table] = {**whole.get(table, {}), entry: values[name]}
    return whole


def stated(search: SearchSettings) -> dict[str, Any]:
    """Its keys, as a cell's settings hold them."""
    return dotted({name: value for name, value in asdict(search).items() if value is not NOT_GIVEN})


class Extra(dict[str, Any]):
    """Hashable, as a search must be. Python takes 1, 1.0 and true for equal: a decoder may not."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(json.dumps(self, sort_keys=True))

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and hash(self) == hash(Extra(other))  # type: ignore[call-overload]

    def __ne__(self, other: object) -> bool:
        return not self == other


def extra_key() -> Any:
    """The field `extra: Extra` of a backend's settings."""
    help = "Further settings, each swept like a key: extra.NAME=1,2"
    return field(default=Extra(), metadata={"help": help, "check": _extra})


def _extra(value: Any) -> Extra:
    if not isinstance(value, Mapping):
        raise ValueError("must name its settings, as in extra.NAME=1")
    for name in (name for name in value if not str(name) or "." in str(name)):
        raise ValueError(f"cannot hold {name!r}. Write extra.NAME=1, or extra.NAME={{inner:1}}")
    try:
        return Extra(json.loads(json.dumps(dict(value), allow_nan=False)))
    except (TypeError, ValueError):
        raise ValueError("must hold only text, finite numbers, flags, lists and tables") from None
