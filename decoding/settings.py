"""What a search is asked to do. `docs/search.md` explains each key."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from decoding.errors import InputError

# Raise this whenever the same settings could give another output: stored outputs depend on it.
SEMANTICS_VERSION = 1

MAX_WIDTH = 1_000
MAX_LENGTH = 8_192


@dataclass(frozen=True)
class Settings:
    strategy: Literal["greedy", "beam", "diverse", "sample", "mbr", "exact"] = "beam"
    beam_size: int = 5
    n_best: int = 1

    # Comparing hypotheses of different lengths.
    alpha: float = 0.6
    penalty: Literal["gnmt", "power", "reward"] = "gnmt"
    length_offset: int = 0
    normalize: Literal["final", "pruning"] = "final"

    # Finished hypotheses, stopping and pruning.
    finished: Literal["stay", "retire", "shrink", "refill", "collect"] = "stay"
    stop: Literal["safe", "count", "heuristic"] = "safe"
    patience: float = 1.0
    stop_on_top: bool = False
    width_one: Literal["beam", "greedy"] = "beam"
    expand_top: int | None = None
    prune_margin: float | None = None

    # Length limits, in generated tokens.
    max_len: int | None = None
    max_len_ratio: float = 3.0
    max_len_extra: int = 10
    min_len: int = 0
    min_len_ratio: float = 0.0
    at_limit: Literal["fallback", "compete"] = "fallback"
    forced_eos: Literal["scored", "free", "ignored"] = "scored"

    # Constraints on the next token.
    no_repeat_ngram_size: int = 0
    repetition_penalty: float = 1.0
    repeat_scope: Literal["output", "context"] = "output"
    constrain: Literal["logprobs", "logits"] = "logprobs"
    renormalize: bool = False

    # strategy=diverse
    groups: int = 2
    diversity_penalty: float = 0.5

    # strategy=sample and strategy=mbr
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    epsilon: float = 0.0
    sampling_seed: int = 0
    samples: int = 16

    # strategy=exact
    exact_budget: int = 2_000

    def __post_init__(self) -> None:
        for field in fields(self):
            value = _checked(field.name, field.type, getattr(self, field.name))
            object.__setattr__(self, field.name, value)
        for key in ("top_p", "patience", "repetition_penalty"):
            if getattr(self, key) == 0:
                raise InputError(f"{key} must be above 0.")
        if self.max_len is not None and self.min_len > self.max_len:
            raise InputError(f"min_len={self.min_len} is above max_len={self.max_len}.")

    def normalized(self, score: float, length: int) -> float:
        """The score by which finished hypotheses compete. `length` counts the EOS."""
        divisor, bonus = self.length_terms(length)
        return score / divisor + bonus

    def length_terms(self, length: int) -> tuple[float, float]:
        """(divisor, bonus) such that normalized = raw / divisor + bonus."""
        length += self.length_offset
        if self.penalty == "reward":
            return 1.0, self.alpha * length
        base = (5 + length) / 6 if self.penalty == "gnmt" else max(length, 1)
        return base**self.alpha, 0.0

    def length_limits(self, source_length: int, room: int | None = None) -> tuple[int, int]:
        """(tokens that must precede EOS, most tokens counting EOS) for one source."""
        relative = max(_scaled(source_length, self.max_len_ratio) + self.max_len_extra, 1)
        shortest = max(self.min_len, _scaled(source_length, self.min_len_ratio))
        # A relative limit makes way for the minimum, which would otherwise cut every output.
        longest = self.max_len or max(relative, shortest + 1)
        return shortest, min(longest, room or MAX_LENGTH, MAX_LENGTH)

    @property
    def finish_count(self) -> int:
        """How many finished hypotheses end the search under `stop=count`."""
        return max(1, math.floor(self.beam_size * self.patience + 0.5))

    @property
    def group_widths(self) -> tuple[int, ...]:
        """How many hypotheses each beam holds. Only `strategy=diverse` has several."""
        if self.strategy == "greedy":
            return (1,)
        groups = min(self.groups, self.beam_size) if self.strategy == "diverse" else 1
        return tuple(len(range(group, self.beam_size, groups)) for group in range(groups))

    @property
    def reads_history(self) -> bool:
        """Whether the tokens so far constrain the next, so that any token may be affected."""
        return self.no_repeat_ngram_size > 0 or self.repetition_penalty != 1

    def constraints(self) -> "Settings":
        """Only the keys that decide which tokens may come next."""
        return self.only(*_LIMITS, *_CONSTRAINTS)

    def canonical(self) -> "Settings":
        """These settings with every key that cannot change the outputs at a fixed value.

        Two cells with equal canonical forms have equal outputs on any model.
        """
        return self._canonical

    def objective(self) -> "Settings":
        """What this cell tries to maximize, apart from how it searches."""
        bans = self.min_len or self.min_len_ratio or self.no_repeat_ngram_size
        cell = self._with_plainest_strategy() if bans or self.repetition_penalty != 1 else self
        return cell.only(*_LIMITS, *_CONSTRAINTS, *_NORMALIZATION, strategy="exact").canonical()

    def only(self, *keys: str, **others: Any) -> "Settings":
        """Default settings, but for the named keys and the given ones."""
        return Settings(**{key: getattr(self, key) for key in keys} | others)

    @cached_property
    def _canonical(self) -> "Settings":
        cell = self._with_plainest_strategy()
        cell = cell.only("strategy", *_LIMITS, *_CONSTRAINTS, *_KEYS_USED[cell.strategy])
        values = {field.name: getattr(cell, field.name) for field in fields(cell)}

        def ignore(*keys: str) -> None:
            values.update({key: getattr(Settings, key) for key in keys})

        if cell.strategy in ("greedy", "sample", "mbr"):
            values["alpha"] = 0.0  # reported scores are raw
        if values["alpha"] == 0:
            ignore("penalty", "length_offset", "normalize")
        else:
            ignore("stop_on_top")
        if cell.finished != "stay":
            ignore("normalize")  # all candidates have one length
        if values["stop_on_top"]:
            ignore("stop")
        if values["stop"] != "count":
            ignore("patience")
        takes_only_the_best = cell.strategy == "beam" and cell.finished in _WITHOUT_REPLACEMENT
        if takes_only_the_best and (cell.expand_top or 0) >= cell.beam_size:
            ignore("expand_top")
        if cell.max_len is not None:
            ignore("max_len_ratio", "max_len_extra")
        if cell.repetition_penalty == 1:
            if cell.no_repeat_ngram_size == 0:
                ignore("repeat_scope")
            if cell.renormalize:
                values["constrain"] = "logits"  # banning and then renormalizing is the same
        if values["constrain"] == "logits":
            ignore("renormalize")
        if cell.strategy == "diverse":
            values["groups"] = min(cell.groups, cell.beam_size)
        if cell.strategy == "mbr":
            values["n_best"] = min(cell.n_best, cell.samples)
        return Settings(**values)

    def _with_plainest_strategy(self) -> "Settings":
        strategy = self.strategy
        if strategy == "diverse" and 1 in (self.groups, self.beam_size):
            strategy = "beam"
        ends_at_first_eos = self.finished in _WITHOUT_REPLACEMENT or self.width_one == "greedy"
        if strategy == "beam" and self.beam_size == 1 and ends_at_first_eos:
            strategy = "greedy"
        if strategy in ("greedy", "sample", "mbr") and self.width_one == "greedy":
            # The toolkits' loops without a beam constrain logits, whatever their beam search does.
            return replace(self, strategy=strategy, constrain="logits")
        return replace(self, strategy=strategy)


# The rules under which a hypothesis that ends takes up one of that step's places in the beam.
_WITHOUT_REPLACEMENT = ("stay", "retire", "shrink")
_LIMITS = ("max_len", "max_len_ratio", "max_len_extra", "min_len", "min_len_ratio", "forced_eos")
_CONSTRAINTS = (
    "no_repeat_ngram_size",
    "repetition_penalty",
    "repeat_scope",
    "constrain",
    "renormalize",
)
_NORMALIZATION = ("alpha", "penalty", "length_offset", "at_limit")
_BEAM = (
    *_NORMALIZATION,
    *("beam_size", "n_best", "normalize", "finished", "stop", "patience", "stop_on_top"),
    *("expand_top", "prune_margin"),
)
_SAMPLING = ("n_best", "temperature", "top_k", "top_p", "epsilon", "sampling_seed")
_KEYS_USED = {
    "greedy": (),
    "beam": _BEAM,
    "diverse": (*_BEAM, "groups", "diversity_penalty"),
    "sample": _SAMPLING,
    "mbr": (*_SAMPLING, "samples"),
    "exact": (*_NORMALIZATION, "beam_size", "exact_budget"),
}

_RANGES: dict[str, tuple[float, float]] = {
    "beam_size": (1, MAX_WIDTH),
    "n_best": (1, MAX_WIDTH),
    "alpha": (-20, 20),
    "length_offset": (-4, 100),
    "patience": (0, 1_000),
    "expand_top": (1, MAX_WIDTH),
    "prune_margin": (0, 1e6),
    "max_len": (1, MAX_LENGTH),
    "max_len_ratio": (0, 1_000),
    "max_len_extra": (0, MAX_LENGTH),
    "min_len": (0, MAX_LENGTH),
    "min_len_ratio": (0, 1_000),
    "no_repeat_ngram_size": (0, MAX_LENGTH),
    "repetition_penalty": (0, 1_000),
    "groups": (1, MAX_WIDTH),
    "diversity_penalty": (0, 1e6),
    "temperature": (0.001, 1_000),
    "top_k": (0, 10_000_000),
    "top_p": (0, 1),
    "epsilon": (0, 1),
    "sampling_seed": (0, 2**63 - 1),
    "samples": (1, MAX_WIDTH),
    "exact_budget": (1, 100_000),
}


def _scaled(length: int, ratio: float) -> int:
    return int(length * ratio + 1e-9)  # rounded down, but 90 * 0.7 is 63 and not 62.99...


def _checked(key: str, kind: Any, value: Any) -> Any:
    """The value in its key's type, so that `alpha=1` and `alpha=1.0` are one setting."""
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise InputError(f"{key}={value} is not one of {', '.join(get_args(kind))}.")
        return value
    kinds = get_args(kind) or (kind,)
    if value is None and NoneType in kinds:
        return None
    if kind is bool:
        if not isinstance(value, bool):
            raise InputError(f"{key}={value} must be true or false.")
        return value
    low, high = _RANGES[key]
    is_number = hasattr(value, "__float__") and not isinstance(value, bool)
    if not (is_number and low <= value <= high and (float in kinds or value == int(value))):
        noun = "a number" if float in kinds else "a whole number"
        raise InputError(f"{key}={value} must be {noun} from {low:g} to {high:,.0f}.")
    return kinds[0](value) + 0  # adding 0 turns -0.0 into 0.0
