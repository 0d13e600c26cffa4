"""What a search is asked to do. `docs/search.md` explains the rules."""

import math
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, ClassVar, Literal, Self

from decoding.errors import InputError
from decoding.keys import CheckedKeys, key, several, text

# Raise this whenever the same settings could give another output: stored outputs depend on it.
SEMANTICS_VERSION = 1

MAX_WIDTH = 1_000
MAX_LENGTH = 8_192
_WIDTH, _LENGTH = (1, MAX_WIDTH), (0, MAX_LENGTH)
_TINY = 1e-9  # the least value of a key that cannot be 0
_MOST_STOP_BYTES = 500  # each takes a row of a table as long as the vocabulary

CHOICES = ("vote", "rerank", "mbr")  # the strategies that choose among another search's candidates
METRIC_KEYS = {"rerank": "judge", "mbr": "utility"}
LOGPROB, CHRF = "logprob", "chrf"
_USUAL_POOL = 16


def _stop_strings(value: Any) -> str | tuple[str, ...] | None:
    strings = tuple(dict.fromkeys(several(text)(value)))
    try:
        size = len("".join(strings).encode())
    except UnicodeError:
        raise ValueError("is not valid Unicode") from None
    if size > _MOST_STOP_BYTES:
        raise ValueError(f"must hold at most {_MOST_STOP_BYTES} bytes")
    return strings if len(strings) > 1 else next(iter(strings), None)


@dataclass(frozen=True)
class SearchSettings(CheckedKeys):
    """What every kind of search states. A subclass declares its own keys."""

    strategy: str = key("greedy", "How outputs are chosen")
    n_best = 1

    @property
    def skips_blanks(self) -> bool:
        return False

    @property
    def chooses(self) -> bool:
        return self.strategy in CHOICES

    @property
    def draws(self) -> bool:
        """Whether its candidates are samples, so that k of them are the first k of any more."""
        return False

    @property
    def pool_size(self) -> int:
        """How many candidates it chooses among, or else returns."""
        return self.n_best

    @property
    def scored_samples(self) -> int:
        return self.pool_size if self.draws and not self.chooses else 1

    def with_samples(self, count: int) -> Self:
        """Of a `searched` form that draws."""
        changes: dict[str, Any] = {"n_best": count}
        return replace(self, **changes)

    def normalized(self, score: float, length: int, cut: bool = False) -> float:
        """The score by which finished hypotheses compete. `length` counts the EOS."""
        return score

    def canonical(self) -> Self:
        """These settings with every key that cannot change the outputs at a fixed value.

        Two cells with equal canonical forms have equal outputs on any model.
        """
        return self

    def searched(self) -> Self:
        """What is decoded and stored: the canonical form, less keys that act afterwards."""
        return self.canonical()

    def objective(self) -> Self:
        """What this cell tries to maximize, apart from how it searches."""
        return self

    def seeded(self, seed: int) -> Self:
        """With other random numbers, if it draws any."""
        changes: dict[str, Any] = {"sampling_seed": seed}
        return replace(self, **changes) if hasattr(self, "sampling_seed") else self

    @classmethod
    def refusal(cls, what: str) -> str:
        """For a key or `preset=NAME` of another kind of search."""
        keys = ", ".join(each.name for each in fields(cls))
        return f"{what} does not apply to this kind of search. It takes {keys}."


@dataclass(frozen=True, kw_only=True)
class PoolSettings(SearchSettings):
    """A search that can return several candidates, and the keys that choose among them.

    Only `searched()` is ever decoded, and that never chooses: it asks for `n_best` candidates.
    """

    n_best: int = key(1, "Hypotheses returned for each sentence", _WIDTH)
    samples: int | None = key(
        None, "Candidates for each input. null: 1, or 16 to choose among, or beam_size", _WIDTH
    )
    candidates: Literal["samples", "beams"] = key("samples", "vote, rerank, mbr: or beams")
    judge: str | None = key(None, "rerank: a metric that needs no references, or logprob")
    utility: str = key(CHRF, "mbr: the metric that compares the candidates")

    has_scores: ClassVar[bool] = False  # a candidate's `score` is its log-probability

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.strategy == "rerank" and not self.judge:
            raise InputError("strategy=rerank needs a judge: a metric, or judge=logprob.")
        if self.strategy == "rerank" and self.judge == LOGPROB and not self.has_scores:
            raise InputError("judge=logprob needs log-probabilities, and this decoder gives none.")
        if self.chooses and not self.draws:
            if not (width := getattr(self, "beam_size", None)):
                raise InputError("candidates=beams needs a beam search with a beam_size.")
            if self.pool_size > width:
                raise InputError(f"samples={self.samples} is above beam_size={width}.")

    @property
    def draws(self) -> bool:
        return self.candidates == "samples" if self.chooses else self.strategy == "sample"

    @property
    def pool_size(self) -> int:
        if not self.chooses:
            return max(self.n_best, self.samples or 1) if self.draws else self.n_best
        return self.samples or (_USUAL_POOL if self.draws else vars(self)["beam_size"])

    @property
    def choice_keys(self) -> list[str]:
        """Those of `POOL_KEYS` that matter to it."""
        if not self.chooses:
            return ["samples"] * (self.draws and self.samples is not None)
        return ["samples", "candidates", *filter(None, [METRIC_KEYS.get(self.strategy)])]

    @property
    def choosing_metric(self) -> str:
        """Its judge or its utility, if it uses either."""
        return getattr(self, METRIC_KEYS[self.strategy]) if self.strategy in METRIC_KEYS else ""

    def canonical_search(self) -> Self:
        """`canonical`, for settings that do not choose. A subclass fixes its own idle keys here."""
        return self

    def canonical(self) -> Self:
        pool = self._pool().canonical_search()
        if not self.chooses or pool.strategy == "greedy":
            return pool
        kept = {name: getattr(self, name) for name in ("strategy", *self.choice_keys)}
        kept.update(samples=self.pool_size, n_best=min(self.n_best, self.pool_size))
        return replace(pool, **kept)

    def searched(self) -> Self:
        return self._pool().canonical_search() if self.chooses else self.canonical()

    def _pool(self) -> Self:
        values = {name: getattr(type(self), name) for name in POOL_KEYS}
        if self.draws:
            values |= {"strategy": "sample", "n_best": self.pool_size}
        elif self.chooses:  # the whole beam, since a shorter list may end the search sooner
            values |= {"strategy": "beam", "n_best": vars(self)["beam_size"]}
        return self if values.items() <= vars(self).items() else replace(self, **values)


POOL_KEYS = ("samples", "candidates", "judge", "utility")


@dataclass(frozen=True)
class Settings(PoolSettings):
    """A search by tokens. A key counts under every strategy, unless `_KEYS_USED` lists it."""

    strategy: Literal["greedy", "beam", "diverse", "sample", "vote", "rerank", "mbr", "exact"] = (
        key("beam", "Or greedy, diverse, sample, vote, rerank, mbr, exact")
    )
    beam_size: int = key(5, "Hypotheses kept at each step", _WIDTH)
    _: KW_ONLY

    # Comparing hypotheses of different lengths.
    alpha: float = key(0.6, "Strength of the length penalty", (-20, 20))
    penalty: Literal["gnmt", "power", "reward"] = key(
        "gnmt", "The length penalty's formula. Or power, reward"
    )
    length_offset: int = key(0, "Added to the length in the length penalty", (-4, 100))
    cut_offset: int = key(0, "1: an output cut by the limit counts the EOS that it lacks", (0, 1))
    normalize: Literal["final", "pruning"] = key(
        "final", "pruning: apply the length penalty at every step too"
    )

    # Finished hypotheses, stopping and pruning.
    finished: Literal["stay", "retire", "shrink", "refill", "collect"] = key(
        "stay", "What an ended hypothesis does. Or retire, shrink, refill, collect"
    )
    stop: Literal["safe", "count", "heuristic"] = key("safe", "When to stop. Or count, heuristic")
    patience: float = key(1.0, "stop=count waits for beam_size times this", (_TINY, 1_000))
    stop_on_top: bool = key(False, "At alpha=0, stop when a step's best candidate ends")
    width_one: Literal["beam", "greedy"] = key("beam", "greedy: beam_size=1 runs greedy search")
    expand_top: int | None = key(None, "Extend each hypothesis by only this many tokens", _WIDTH)
    prune_margin: float | None = key(None, "Drop candidates this far below the best", (0, 1e6))

    # Length limits, in generated tokens.
    max_len: int | None = key(None, "Most tokens in an output, counting EOS", (1, MAX_LENGTH))
    max_len_ratio: float = key(
        3.0, "Without max_len: most tokens for each source token", (0, 1_000)
    )
    max_len_extra: int = key(10, "Without max_len: this many more", _LENGTH)
    min_len: int = key(0, "Fewest tokens before EOS", _LENGTH)
    min_len_ratio: float = key(0.0, "Fewest tokens before EOS, for each source token", (0, 1_000))
    at_limit: Literal["fallback", "compete"] = key(
        "fallback", "A cut output is used if none ended. compete: it may win anyway"
    )
    forced_eos: Literal["scored", "free", "ignored"] = key(
        "scored", "An EOS forced at the limit costs its score. Or free, ignored (not forced)"
    )
    blank_source: Literal["decode", "skip"] = key("decode", "skip: a blank line stays blank")

    stop_at: str | tuple[str, ...] | None = key(
        None, r"Text that ends an output and is left out of it. Several: [\n,Q:]", _stop_strings
    )
    stop_scope: Literal["output", "context"] = key(
        "output", "context: a stop string may begin in the prompt"
    )

    # Constraints on the next token.
    no_repeat_ngram_size: int = key(0, "Ban repeats of this many tokens", _LENGTH)
    repetition_penalty: float = key(1.0, "Above 1, discourages repeated tokens", (_TINY, 1_000))
    repeat_scope: Literal["output", "context"] = key(
        "output", "context: the prompt's tokens count as repeats too"
    )
    presence_penalty: float = key(
        0.0, "Taken from the logit of a token that has occurred", (-100, 100)
    )
    frequency_penalty: float = key(0.0, "The same, for each time that it has", (-100, 100))
    presence_scope: Literal["output", "context"] = key(
        "output", "context: those two penalties count the prompt's tokens too"
    )
    repeat_window: int | None = key(
        None, "The three penalties see only this many tokens back", (1, 10_000_000)
    )
    constrain: Literal["logprobs", "logits"] = key("logprobs", "logits: ban before the softmax")
    greedy_constrain: Literal["logprobs", "logits"] | None = key(
        None, "Replaces constrain in greedy search and sampling"
    )
    renormalize: bool = key(False, "Take the softmax again after bans and penalties")

    groups: int = key(2, "diverse: how many groups share the beam", _WIDTH)
    diversity_penalty: float = key(0.5, "diverse: the cost of another group's token", (0, 1e6))

    temperature: float = key(1.0, "Sampling: divides the logits", (_TINY, 1_000))
    top_k: int = key(0, "Sampling: keep this many tokens. 0: all", (0, 10_000_000))
    top_p: float = key(1.0, "Sampling: keep this much probability", (_TINY, 1))
    min_p: float = key(0.0, "Sampling: drop tokens below this share of the likeliest", (0, 1))
    epsilon: float = key(0.0, "Sampling: drop tokens less likely than this", (0, 1))
    filter_order: Literal["min_p_last", "min_p_first", "temperature_last"] = key(
        "min_p_last", "Temperature, top_k, top_p, min_p. Or min_p_first, temperature_last"
    )
    sampling_seed: int = key(0, "Sampling: seeds the random numbers", (0, 2**63 - 1))

    exact_budget: int = key(2_000, "exact: most prefixes for one sentence", (1, 100_000))

    has_scores = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_len is not None and self.min_len > self.max_len:
            raise InputError(f"min_len={self.min_len} is above max_len={self.max_len}.")

    def normalized(self, score: float, length: int, cut: bool = False) -> float:
        divisor, bonus = self.length_terms(length + cut * self.cut_offset)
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
    def stop_strings(self) -> tuple[str, ...]:
        return (self.stop_at,) if isinstance(self.stop_at, str) else self.stop_at or ()

    @property
    def skips_blanks(self) -> bool:
        return self.blank_source == "skip"

    @property
    def counts_tokens(self) -> bool:
        return bool(self.presence_penalty or self.frequency_penalty)

    @property
    def penalizes(self) -> bool:
        return self.repetition_penalty != 1 or self.counts_tokens

    @property
    def renormalizes(self) -> bool:
        """Whether the softmax follows the constraints. Servers take their penalties from logits."""
        return self.constrain == "logits" or self.renormalize or self.counts_tokens

    @property
    def reads_history(self) -> bool:
        """Whether the tokens so far constrain the next, so that any token may be affected."""
        return self.no_repeat_ngram_size > 0 or self.penalizes

    def constraints(self) -> "Settings":
        """Only the keys that decide which tokens may come next, and which end an output."""
        return self.only(*_LIMITS, *_CONSTRAINTS)

    @classmethod
    def refusal(cls, what: str) -> str:
        return f"{what} applies only to a CTC model, and this sweep has another kind."

    def canonical(self) -> "Settings":
        return self._canonical

    def searched(self) -> "Settings":
        search = super().searched()
        return replace(search, blank_source="decode") if self.skips_blanks else search

    def objective(self) -> "Settings":
        bans = self.min_len or self.min_len_ratio or self.no_repeat_ngram_size
        cell = self._pool()._with_plainest_strategy() if bans or self.penalizes else self
        keys = ("blank_source", *_LIMITS, *_CONSTRAINTS, *_NORMALIZATION)
        return cell.only(*keys, strategy="exact").canonical()

    def only(self, *keys: str, **others: Any) -> "Settings":
        """Default settings, but for the named keys, the given ones, and any that no list names."""
        cell = object.__new__(type(self))  # these values were checked once, which is slow
        kept = (*keys, *self._unlisted())
        vars(cell).update(_DEFAULTS, **{name: getattr(self, name) for name in kept})
        return replace(cell, **others) if others else cell

    @classmethod
    @cache
    def _unlisted(cls) -> tuple[str, ...]:
        """The keys of which nothing says when they cannot matter."""
        listed = {"strategy", "blank_source", "width_one", "greedy_constrain"}
        listed = listed.union(POOL_KEYS, _LIMITS, _CONSTRAINTS, *_KEYS_USED.values())
        return tuple(each.name for each in fields(cls) if each.name not in listed)

    @cached_property
    def _canonical(self) -> "Settings":
        return super().canonical()

    def canonical_search(self) -> "Settings":
        cell = self._with_plainest_strategy()
        used = ("strategy", "blank_source", *_LIMITS, *_CONSTRAINTS, *_KEYS_USED[cell.strategy])
        cell = cell.only(*used)
        values = {field.name: getattr(cell, field.name) for field in fields(cell)}

        def ignore(*keys: str) -> None:
            values.update({name: getattr(Settings, name) for name in keys})

        if cell.strategy in ("greedy", "sample"):
            values["alpha"] = 0.0  # reported scores are raw
        if values["alpha"] == 0:
            ignore("penalty", "length_offset", "cut_offset", "normalize")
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
        values["stop_at"] = sorted(cell.stop_strings)
        if not cell.stop_at:
            ignore("stop_scope")
        if cell.repetition_penalty == 1:
            if cell.no_repeat_ngram_size == 0:
                ignore("repeat_scope")
            if cell.renormalizes:
                values["constrain"] = "logits"  # banning and then renormalizing is the same
        if values["constrain"] == "logits":
            ignore("renormalize")
        if not cell.counts_tokens:
            ignore("presence_scope")
        if not cell.penalizes:
            ignore("repeat_window")
        has_filter = cell.top_p < 1 or cell.min_p or cell.epsilon
        order_matters = {
            "min_p_first": cell.min_p > 0 and cell.top_p < 1,
            "temperature_last": cell.temperature != 1 and has_filter,
        }
        if not order_matters.get(cell.filter_order):
            ignore("filter_order")
        if cell.strategy == "diverse":
            values["groups"] = min(cell.groups, cell.beam_size)
        return type(self)(**values)

    def _with_plainest_strategy(self) -> "Settings":
        strategy = self.strategy
        if strategy == "diverse" and 1 in (self.groups, self.beam_size):
            strategy = "beam"
        ends_at_first_eos = self.finished in _WITHOUT_REPLACEMENT or self.width_one == "greedy"
        if strategy == "beam" and self.beam_size == 1 and ends_at_first_eos:
            strategy = "greedy"
        if strategy in ("greedy", "sample") and self.greedy_constrain:
            return replace(self, strategy=strategy, constrain=self.greedy_constrain)
        return replace(self, strategy=strategy)


_DEFAULTS = vars(Settings())
# The rules under which a hypothesis that ends takes up one of that step's places in the beam.
_WITHOUT_REPLACEMENT = ("stay", "retire", "shrink")
_LIMITS = ("max_len", "max_len_ratio", "max_len_extra", "min_len", "min_len_ratio", "forced_eos")
_CONSTRAINTS = (
    "no_repeat_ngram_size",
    "repetition_penalty",
    "repeat_scope",
    *("presence_penalty", "frequency_penalty", "presence_scope", "repeat_window"),
    "constrain",
    "renormalize",
    "stop_at",
    "stop_scope",
)
_NORMALIZATION = ("alpha", "penalty", "length_offset", "cut_offset", "at_limit")
_BEAM = (
    *_NORMALIZATION,
    *("beam_size", "n_best", "normalize", "finished", "stop", "patience", "stop_on_top"),
    *("expand_top", "prune_margin"),
)
DRAW_KEYS = ("temperature", "top_k", "top_p", "min_p", "epsilon", "filter_order", "sampling_seed")
_KEYS_USED = {
    "greedy": (),
    "beam": _BEAM,
    "diverse": (*_BEAM, "groups", "diversity_penalty"),
    "sample": ("n_best", *DRAW_KEYS),
    "exact": (*_NORMALIZATION, "beam_size", "exact_budget"),
}


def _scaled(length: int, ratio: float) -> int:
    return int(length * ratio + 1e-9)  # rounded down, but 90 * 0.7 is 63 and not 62.99...
