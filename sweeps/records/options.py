"""How outputs are scored and compared."""

from dataclasses import dataclass, fields
from math import inf
from typing import Any, Literal

from decoding import InputError
from decoding.keys import checked, key, one_of, several, text
from sweeps.display import spelled

REPLICATE_KEYS = ("model", "data")


def _pair(value: Any) -> tuple[str, ...]:
    if not (isinstance(value, list | tuple) and len(value) == 2):
        raise ValueError("must list pairs of cells, such as [[beam_size=2,beam_size=5]]")
    return tuple(map(text, value))


def _column(value: Any) -> str:
    return str(value) if type(value) is int else text(value)


def _replicate_keys(value: Any) -> tuple[str, ...]:
    given = several(one_of(*REPLICATE_KEYS))(() if value is None else value)
    return tuple(name for name in REPLICATE_KEYS if name in given)


@dataclass(frozen=True)
class AnalysisOptions:
    """Each field is also a key of the sweep's configuration."""

    metrics: tuple[str, ...] = key(
        (),
        "The first decides. []: bleu; wer for speech; exact_match with extract",
        several(text),
    )
    extract: str | None = key(
        None, "The answer in a text: number, choice, boxed or a regular expression"
    )
    comet: str = key("comet-score", "The command behind the metric comet, with its options")
    tokenize: str | None = key(None, "BLEU's tokenizer. By default the target language's")
    normalizer: str | None = key(
        None, "WER's. null: english for English, else basic", one_of("english", "basic", "none")
    )
    lowercase: bool = key(False, "Score without regard to case")
    baseline: str | None = key(None, "The cell that others are compared with, as in beam_size=5")
    compare: tuple[tuple[str, str], ...] = key((), "Further pairs of cells", several(_pair))
    breakdown: tuple[str, ...] = key(
        (), "Also score each group of these columns, as in [domain]", several(_column)
    )
    margin: float | None = key(
        None, "The charge for twice the cost. null: 0.3 BLEU, 0.2 WER, 1 EM", (0, inf)
    )
    cost: Literal["auto", "work", "throughput", "latency"] = key(
        "auto", "work (counted), or throughput or latency (timed)"
    )
    max_cost: float | None = key(None, "Recommend at most this times the lowest cost", (1, inf))
    detect: float | None = key(
        None, "Say how many sentences would show this difference", (1e-9, inf)
    )
    average_over: tuple[str, ...] = key(
        (), "model, data or [model,data]: replicates, not rivals", _replicate_keys
    )
    report: bool = key(True, "Write report.html and the plots")

    def __post_init__(self) -> None:
        if self.extract and not self.metrics:
            object.__setattr__(self, "metrics", ("exact_match",))


_DECLARED = {declared.name: declared for declared in fields(AnalysisOptions)}
HELP = {name: declared.metadata["help"] for name, declared in _DECLARED.items()}


def checked_values(**given: Any) -> dict[str, Any]:
    """Fields of `AnalysisOptions` in their own types. Refuses impossible values."""
    for name in given.keys() - _DECLARED:
        raise InputError(f"There is no option {name}. Analysis has {', '.join(_DECLARED)}.")
    return {name: checked(_DECLARED[name], value, spelled) for name, value in given.items()}
