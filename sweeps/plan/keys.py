"""The configuration's keys: those declared only for sweeps, and the table of them all."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, DictConfig, OmegaConf

from decoding import PRESETS, InputError, keys
from decoding.keys import key, matching, one_of, several, text
from decoding.prompts import Prompt, checked_prompt
from sweeps.backends import BACKENDS, backend_for, search_keys
from sweeps.backends.base import ModelKeys, path
from sweeps.display import spelled
from sweeps.records.dotted_keys import TABLES, dotted
from sweeps.records.options import AnalysisOptions

AUTO = "auto"  # the preset of each model's own toolkit
NO_PRESET = "none"
RESULTS = Path("results")

# A wheel holds conf/ inside this package, where nothing can shadow it. A clone has it at the top.
_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def _column(value: Any) -> Any:
    if isinstance(value, list):
        return [_column(item) for item in value]
    return value if type(value) is int else text(value)


def _columns(value: Any) -> dict[str, Any]:
    if not (isinstance(value, dict) and value.keys() <= {"src", "ref", "docs"}):
        raise ValueError("must map src, ref or docs to a column, such as {src:en,ref:de}")
    return {role: _column(column) for role, column in value.items() if column is not None}


def _seconds(value: Any) -> float:
    spelling = f"{value}s" if re.fullmatch(r"[\d.]+", str(value)) else str(value)
    found = re.fullmatch("".join(rf"(?:(\d+(?:\.\d+)?){unit})?" for unit in "hms"), spelling)
    hours, minutes, seconds = map(float, found.groups("0")) if found else (0, 0, 0)
    if not (total := 3_600 * hours + 60 * minutes + seconds):
        raise ValueError("must be a time above zero, such as 90s, 10m, 2h or 1h30m, or seconds")
    return total


def _saved_prompts(value: Any) -> dict[str, Prompt]:
    if not isinstance(value, dict):
        raise ValueError("must map each file's name to its prompt")
    return {text(name): checked_prompt(prompt) for name, prompt in value.items()}


def _cell(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("must list each cell's keys, as in [{beam_size:1},{beam_size:5,alpha:1}]")
    return value


def _groups(value: Any) -> tuple[tuple[str, ...], ...]:
    is_one = isinstance(value, list | tuple) and any(isinstance(key, str) for key in value)
    groups = several(several(text))([value] if is_one else value)
    if any(len(group) < 2 for group in groups):
        raise ValueError("must list two keys or more, as in [model,prompt], or several such lists")
    return groups


@dataclass(frozen=True)
class GridKeys:
    """For grids that are not every combination of the swept values."""

    cells: tuple[dict[str, Any], ...] = key(
        (), "Listed cells: [{beam_size:1},{beam_size:5,alpha:1}]", several(_cell)
    )
    together: tuple[tuple[str, ...], ...] = key(
        (), "Swept keys whose values pair up in order: [model,prompt]", _groups
    )
    random_cells: int | None = key(None, "Try only this many cells, drawn at random", (1, 10_000))
    random_cells_seed: int = key(0, "Another seed draws other cells", (0, 2**32))


@dataclass(frozen=True)
class DataKeys:
    data: str = key("sample", "A file, a sacreBLEU test set's name, or the built-in sample", path)
    src: str | None = key(None, "Instead of data: a file of sources, one a line", path)
    ref: tuple[str, ...] | None = key(
        None, "With src: its references. Several: [a.de,b.de]", several(path)
    )
    docs: str | None = key(None, "A file of document ids, one a line", path)
    columns: dict[str, Any] = key(
        dict.fromkeys(("src", "ref", "docs")),
        "A table's columns, by name or number: columns.ref=German",
        _columns,
    )
    confirm: str | None = key(None, "A second test set, for the chosen cell and baseline", path)
    seeds: int = key(5, "How many blocks the test set is split into", (1, 10_000))
    sentences: int | None = key(None, "Per seed. null: use the whole test set", (1, 100_000_000))


def _preset(value: Any) -> str:
    return NO_PRESET if value is None else one_of(AUTO, NO_PRESET, *PRESETS)(value)


@dataclass(frozen=True)
class _PresetKey:
    preset: str = key(AUTO, "A toolkit's search rules, or none. auto: the model's own", _preset)


@dataclass(frozen=True)
class _PostprocessKey:
    postprocess: str | None = key(
        None,
        "module:function, from an output to the text that is scored",
        matching(r".+:\w+", "must be module:function or path/to/file.py:function"),
    )


@dataclass(frozen=True)
class RunKeys:
    out: str | None = key(None, "The sweep's folder. null: a new one under results/", path)
    store: str | None = key("results/store.db", "Keeps outputs between runs, unless null", path)
    reuse: bool = key(True, "Take outputs from the store")
    dry_run: bool = key(False, "Show what would be decoded and how long it takes, and stop")
    time_limit: float | None = key(None, "Then analyse what is finished: 90s, 10m, 2h", _seconds)
    race: bool = key(False, "Stop decoding cells that are shown to lose by more than margin")
    tracking: bool = key(True, "Log to MLflow")
    mlflow_experiment: str | None = key(None, "null: MLFLOW_EXPERIMENT_NAME, else decoding-sweep")
    log_texts: bool | None = key(None, "Log sentences and outputs. null: only to a local store")
    workers: int | None = key(None, "CPU cores to use. null: all", (1, 4_096))
    memory_mb: int | None = key(None, "The memory that batches aim to stay within", (1, 10_000_000))
    shards: int | None = key(None, "With a launcher: how many jobs", (1, 1_000))
    saved_prompts: dict[str, Prompt] | None = key(
        None, "In a folder's config: what its prompt files held", _saved_prompts
    )


Keys = TypeVar("Keys", ModelKeys, DataKeys, RunKeys, AnalysisOptions)


def pick(kind: type[Keys], values: Mapping[str, Any]) -> Keys:
    own: Any = backend_for(values).model_keys if kind is ModelKeys else kind
    return own(**{name: values[name] for name in _names(own)})


def _names(kind: type) -> tuple[str, ...]:
    return tuple(declared.name for declared in fields(kind))


_KINDS = (
    *(backend.model_keys for backend in reversed(BACKENDS)),
    *(DataKeys, _PresetKey, GridKeys, _PostprocessKey, AnalysisOptions, RunKeys),
    *(backend.settings for backend in reversed(BACKENDS)),  # of a key in several, the later counts
)
DECLARED = {declared.name: declared for kind in _KINDS for declared in fields(kind)}
DEFAULTS = {name: value for kind in _KINDS for name, value in asdict(kind()).items()}

MODEL_KEYS = tuple(dict.fromkeys(("model", *_names(ModelKeys))))
SEARCH_KEYS = tuple(search_keys())
GRID_KEYS = _names(GridKeys)
RUN_KEYS = _names(RunKeys)


def _backend_sections() -> Iterator[tuple[str, tuple[str, ...]]]:
    listed: set[str] = set()
    for backend in BACKENDS:
        names = ("preset", *backend.choosing_keys, *_names(backend.settings))
        yield backend.heading, tuple(name for name in names if name not in listed)
        listed.update(names)


SECTIONS = {
    "Model": MODEL_KEYS,
    "Test set": _names(DataKeys),
    **dict(_backend_sections()),
    "Grid": GRID_KEYS,
    "Analysis": ("postprocess", *_names(AnalysisOptions)),
    "Run": RUN_KEYS,
}
ALL_KEYS = tuple(name for names in SECTIONS.values() for name in names)

# Cells that differ in one of these cannot be paired, so each value gets a subfolder.
UNPAIRED_KEYS = ("langs", *_names(DataKeys), *_names(AnalysisOptions))

WHY_NOT_SWEPT = {
    **dict.fromkeys((*RUN_KEYS, "report"), "it applies to the whole run and changes no output"),
    **dict.fromkeys(GRID_KEYS, "it says which cells the grid has"),
    "together": "it is one list of keys, as in [model,prompt]",
    "race": "it applies to the whole run",
    "extra": "sweep each of its settings, as in extra.NAME=1,2",
    "average_over": "it is one list. For both, write average_over=[model,data]",
    "metrics": "every cell gets every metric. For several, write metrics=[bleu,chrf]",
    "comet": "every cell gets the same metrics",
    "breakdown": "it changes no score. For several columns, write breakdown=[domain,origlang]",
    "baseline": "a sweep has one. For further pairs of cells, write compare=[[A,B],[C,D]]",
    "compare": "it is one list of pairs of cells: compare=[[A,B],[C,D]]",
}
_TRANSFORMERS_NAMES = {
    "num_beams": "beam_size",
    "length_penalty": "alpha",
    "do_sample": "strategy=sample",
    "max_new_tokens": "max_len",
    "min_new_tokens": "min_len",
    "num_return_sequences": "n_best",
}


def checked(name: str, value: Any) -> Any:
    """The value in its key's type. Refuses unknown keys and impossible values."""
    table, dot, entry = name.partition(".")
    if dot and table in TABLES:
        return checked(table, {entry: value}).get(entry)
    if name not in DECLARED:
        raise unknown_key(name)
    return keys.checked(DECLARED[name], value, spelled)


def unknown_key(name: str) -> InputError:
    close = difflib.get_close_matches(name, {*ALL_KEYS, *dotted(DEFAULTS)} - {name}, n=1)
    meant = _TRANSFORMERS_NAMES.get(name) or next(iter(close), None)
    hint = f"Did you mean {meant}?" if meant else "--help lists the keys."
    return InputError(f"Unknown key {name}. {hint}")


def register_keys() -> None:
    """Give Hydra every key and its default.

    Search keys start as missing, so that a value shows that someone gave it: only then does it
    beat the preset and the checkpoint.
    """
    node = {name: MISSING if name in SEARCH_KEYS else DEFAULTS[name] for name in ALL_KEYS}
    ConfigStore.instance().store(name="library_keys", node=node, provider="decoding-sweep")
    OmegaConf.register_new_resolver("key_help", _key_help, replace=True)


def _key_help(*, _root_: DictConfig) -> str:
    """Each key's value once the config files are read, as written there."""
    given = OmegaConf.to_container(_root_)
    assert isinstance(given, dict)
    values = DEFAULTS | {name: value for name, value in given.items() if value != MISSING}
    values |= given["hydra"]["sweeper"].get("params") or {}
    lines = []
    for title, names in SECTIONS.items():
        lines += ["", f"== {title} =="]
        for name in names:
            lines.append(
                f"{f'{name}={spelled(values[name])}':24}  {DECLARED[name].metadata['help']}"
            )
    return "\n".join([*lines[1:], ""]).replace("$", "$$")  # Hydra makes a string.Template of it
