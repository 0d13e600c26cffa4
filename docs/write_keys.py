"""Write keys.md from the keys' declarations and the presets: `python -m docs.write_keys`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from decoding import PRESETS
from sweeps.display import spelled
from sweeps.plan.keys import DECLARED, DEFAULTS, SECTIONS

PAGE = Path(__file__).with_name("keys.md")
_OPENING = """\
# Keys

<!-- Written by `python -m docs.write_keys`. Edit the keys' declarations instead. -->

Every key, with its default. [Grids](configuration.md) shows how to set and sweep them, and
[the search](search.md) explains its rules."""


def page() -> str:
    parts = [_OPENING]
    for title, names in SECTIONS.items():
        heading, _, remark = title.removesuffix(")").partition(" (")
        parts += [f"## {heading}", remark and f"{remark[0].upper()}{remark[1:]}."]
        rows = ((_code({name: DEFAULTS[name]}), DECLARED[name].metadata["help"]) for name in names)
        parts.append(_table(("Key", "Meaning"), rows))
    presets = ((f"`{name}`", _code(keys)) for name, keys in PRESETS.items())
    parts += ["## Presets", _table(("`preset`", "Sets"), presets)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _code(values: Mapping[str, Any]) -> str:
    return "`" + " ".join(f"{name}={spelled(value)}" for name, value in values.items()) + "`"


def _table(header: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = [f"| {first} | {second} |" for first, second in (header, *rows)]
    return "\n".join([lines[0], "|---|---|", *lines[1:]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
