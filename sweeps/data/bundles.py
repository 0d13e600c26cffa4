"""YAML files that give a test set's files one name."""

from pathlib import Path
from typing import Any

import yaml

from decoding import InputError
from sweeps.data.lines import read_lines, suffix

_KEYS = ("src", "ref", "docs", "langs", "data", "columns")
_NOTHING = ("", "~", "null", "Null", "NULL")


def is_bundle(path: Path) -> bool:
    return suffix(path) in (".yaml", ".yml")


def read_bundle(path: Path) -> dict[str, Any]:
    """The bundle as arguments for `load_corpus`, with its paths taken from its own folder."""
    bundle = {key: value for key, value in _mapping(path).items() if value not in _NOTHING}
    for key, value in bundle.items():
        if key not in _KEYS:
            raise InputError(f"{path} has the unknown key {key!r}. Use {', '.join(_KEYS)}.")
        texts = value if key == "ref" and isinstance(value, list) else [value]
        if key != "columns" and not all(isinstance(text, str) for text in texts):
            raise InputError(f"{path}: {key} must be one value. Only ref may be a list of files.")
        if key in ("src", "ref", "docs"):
            files = [path.parent / Path(text).expanduser() for text in texts]
            bundle[key] = files if key == "ref" else files[0]

    if "data" in bundle:
        table = path.parent / Path(bundle["data"]).expanduser()
        if is_bundle(table):
            raise InputError(f"{path}: data must be a table or a named set, not another bundle.")
        if table.is_file():
            bundle["data"] = table
    elif not (bundle.get("src") and bundle.get("ref")):
        raise InputError(f"{path} needs both src and ref, or data.")
    return {"data": None} | bundle


def _mapping(path: Path) -> dict[str, Any]:
    # The base loader leaves every value a string: `no` is Norwegian and `2024.10` a file.
    loader = yaml.BaseLoader("")
    try:
        node = yaml.compose("\n".join(read_lines(path)), yaml.BaseLoader)
        if not isinstance(node, yaml.MappingNode):
            raise InputError(f"{path} must hold lines such as `src: test.en` and `ref: test.de`.")
        pairs = [(str(key).lower(), value) for key, value in loader.construct_pairs(node, True)]
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"{path} repeats a key. Give several references as `ref: [a.de, b.de]`.")
    return dict(pairs)
