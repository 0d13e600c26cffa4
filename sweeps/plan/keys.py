"""The configuration's keys: what each one belongs to, and which values it takes."""

import difflib
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, DictConfig, OmegaConf

from decoding import PRESETS, InputError, Settings
from sweeps.options import AnalysisOptions
from sweeps.spelling import spelled

AUTO = "auto"  # the preset of each model's own toolkit
RULE_KEYS = ("penalty", "finished", "stop", "normalize")  # giving one makes `auto` mean none
MAX_SHARDS = 1_000
RESULTS = Path("results")

# A wheel holds conf/ inside this package, where nothing can shadow it. A clone has it at the top.
_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@dataclass(frozen=True)
class ModelKeys:
    model: str
    langs: str | None
    prompt: str | None
    device: str
    precision: str
    truncate: bool


@dataclass(frozen=True)
class DataKeys:
    data: str
    src: str | None
    ref: tuple[str, ...] | None
    docs: str | None
    columns: dict[str, Any]
    langs: str | None
    seeds: int
    sentences: int | None


@dataclass(frozen=True)
class RunKeys:
    out: str | None
    store: str | None
    reuse: bool
    dry_run: bool
    tracking: bool
    mlflow_experiment: str | None
    log_texts: bool | None
    workers: int | None
    memory_mb: int | None
    shards: int | None


Keys = TypeVar("Keys", ModelKeys, DataKeys, RunKeys, AnalysisOptions)


def pick(kind: type[Keys], values: Mapping[str, Any]) -> Keys:
    return kind(**{key: values[key] for key in _names(kind)})


def _names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


SEARCH_KEYS = _names(Settings)
MODEL_KEYS = _names(ModelKeys)
DATA_KEYS = _names(DataKeys)
RUN_KEYS = _names(RunKeys)
ANALYSIS_KEYS = _names(AnalysisOptions)
ALL_KEYS = (*MODEL_KEYS, *DATA_KEYS, "preset", *SEARCH_KEYS, *ANALYSIS_KEYS, *RUN_KEYS)

# Cells that differ in one of these cannot be paired, so each value gets a subfolder.
PART_KEYS = (*DATA_KEYS, *ANALYSIS_KEYS)

WHY_NOT_SWEPT = {
    **dict.fromkeys(RUN_KEYS, "it applies to the whole run and changes no output"),
    "report": "it applies to the whole run and changes no output",
    "metrics": "every cell gets every metric. For several, write metrics=[bleu,chrf]",
    "baseline": "a sweep has one. For further pairs of cells, write compare=[[A,B],[C,D]]",
    "compare": "it is one list of pairs of cells: compare=[[A,B],[C,D]]",
}


def checked(key: str, value: Any) -> Any:
    """The value in its key's type. Refuses unknown keys and impossible values."""
    if key in SEARCH_KEYS:
        return getattr(Settings(**{key: value}), key)
    if key not in _PARSERS:
        raise unknown_key(key)
    try:
        return _PARSERS[key](value)
    except ValueError as error:
        raise InputError(f"{key}={spelled(value)} {error}.") from None


def unknown_key(key: str) -> InputError:
    close = difflib.get_close_matches(key, {*ALL_KEYS, *_PARSERS} - {key}, n=1)
    hint = f"Did you mean {close[0]}?" if close else "--help lists the keys."
    return InputError(f"Unknown key {key}. {hint}")


def register_keys() -> None:
    """Give Hydra the keys whose defaults live in Python.

    Search keys start as missing, so that a value shows that someone gave it: only then does it
    beat the preset and the checkpoint.
    """
    node = dict.fromkeys(SEARCH_KEYS, MISSING) | asdict(AnalysisOptions())
    ConfigStore.instance().store(name="library_keys", node=node, provider="decoding-sweep")
    OmegaConf.register_new_resolver("key_help", _key_help, replace=True)


def _key_help(*, _root_: DictConfig) -> str:
    config = OmegaConf.to_container(_root_)
    assert isinstance(config, dict)
    values = config | asdict(Settings())
    sections = {
        "Model": MODEL_KEYS,
        "Test set": DATA_KEYS,
        "Search (a preset or the checkpoint may set other defaults)": SEARCH_KEYS,
        "Analysis": ANALYSIS_KEYS,
        "Run": RUN_KEYS,
    }
    text = ""
    for title, keys in sections.items():
        pairs = "  ".join(f"{key}={spelled(values[key])}" for key in keys)
        text += f"== {title} ==\n{textwrap.fill(pairs, 100, break_on_hyphens=False)}\n\n"
    return text.replace("$", "$$").removesuffix("\n")  # Hydra treats the help as a template


Parser = Callable[[Any], Any]


def _text(value: Any) -> str:
    if not (isinstance(value, str) and value):
        raise ValueError("must be text. In a YAML file, quote words such as no and 2024.10")
    return value


def _path(value: Any) -> str:
    text = _text(value)
    return str(Path.home() / text[2:]) if text.startswith("~/") else text


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _count(most: int) -> Parser:
    def parse(value: Any) -> int:
        if type(value) is not int or not 1 <= value <= most:
            raise ValueError(f"must be a whole number from 1 to {most:,}")
        return value

    return parse


def _amount(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 100:
        raise ValueError("must be a number from 0 to 100")
    return float(value)


def _matching(pattern: str, remedy: str) -> Parser:
    def parse(value: Any) -> str:
        if not re.fullmatch(pattern, _text(value), re.DOTALL):
            raise ValueError(remedy)
        return value

    return parse


def _one_of(*choices: str) -> Parser:
    return _matching("|".join(choices), f"is not one of {', '.join(choices)}")


def _optional(parse: Parser) -> Parser:
    return lambda value: None if value is None else parse(value)


def _several(parse: Parser) -> Parser:
    return lambda value: tuple(map(parse, value if isinstance(value, list | tuple) else [value]))


def _pair(value: Any) -> tuple[str, ...]:
    if not (isinstance(value, list | tuple) and len(value) == 2):
        raise ValueError("must list pairs of cells, such as [[beam_size=2,beam_size=5]]")
    return tuple(map(_text, value))


def _column(value: Any) -> Any:
    if isinstance(value, list):
        return [_column(item) for item in value]
    return value if value is None or type(value) is int else _text(value)


def _columns(value: Any) -> dict[str, Any]:
    if not (isinstance(value, dict) and value.keys() <= {"src", "ref", "docs"}):
        raise ValueError("must map src, ref or docs to a column, such as {src:en,ref:de}")
    return {role: _column(column) for role, column in value.items() if column is not None}


_PARSERS: dict[str, Parser] = {
    "model": _path,
    "langs": _optional(_matching(r"[^-]+-[^-]+", "must be two language codes, such as en-de")),
    "prompt": _optional(_matching(r".*\{source\}.*", "must hold {source}")),
    "device": _matching(r"auto|cpu|cuda(:\d+)?", "is not one of auto, cpu, cuda, cuda:N"),
    "precision": _one_of("fp32", "bf16", "int8", "fp16"),
    "truncate": _flag,
    "preset": _optional(_one_of(AUTO, *PRESETS)),
    "data": _path,
    "src": _optional(_path),
    "ref": _optional(_several(_path)),
    "docs": _optional(_path),
    "columns": _columns,
    **dict.fromkeys(("columns.src", "columns.ref", "columns.docs"), _column),
    "seeds": _count(10_000),
    "sentences": _optional(_count(100_000_000)),
    "metrics": _several(_text),
    "tokenize": _optional(_text),
    "baseline": _optional(_text),
    "compare": _several(_pair),
    "margin": _amount,
    "detect": _amount,
    "lowercase": _flag,
    "max_cost": _optional(_amount),
    "log_texts": _optional(_flag),
    "report": _flag,
    "out": _optional(_path),
    "store": _optional(_path),
    "reuse": _flag,
    "dry_run": _flag,
    "tracking": _flag,
    "mlflow_experiment": _optional(_text),
    "workers": _optional(_count(4_096)),
    "memory_mb": _optional(_count(10_000_000)),
    "shards": _optional(_count(MAX_SHARDS)),
}
