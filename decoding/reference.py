"""Greedy, beam and diverse search and the sampling filters, in plain Python.

Slow, and the specification of the engine. It takes settings as given, with no canonical form, and
runs one cell on one sentence.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from decoding.outputs import DEAD_END, Hypothesis, Output
from decoding.protocol import Source, Spelling, TokenRules
from decoding.settings import Settings

Prefix = tuple[int, ...]
NextLogprobs = Callable[[Prefix], Sequence[float]]


class Path(NamedTuple):
    tokens: Prefix
    score: float


@dataclass
class Beam:
    width: int
    live: list[Path] = field(default_factory=lambda: [Path((), 0.0)])
    carried: list[Path] = field(default_factory=list)  # finished, under `finished=stay`


def search(
    next_logprobs: NextLogprobs,
    settings: Settings,
    rules: TokenRules,
    source: Source,
    spelling: Spelling | None = None,
) -> Output:
    """`next_logprobs(prefix)` scores each token after the prefix. `stop_at` needs `spelling`."""
    if settings.strategy not in ("greedy", "beam", "diverse"):
        raise ValueError(f"The reference has no strategy={settings.strategy}.")
    if source.blank and settings.skips_blanks:
        return Output((Hypothesis((), 0.0, settings.normalized(0.0, 0), cut=False),), rows=0)
    has_one = settings.group_widths == (1,)
    is_greedy = has_one and (settings.strategy == "greedy" or settings.width_one == "greedy")
    # Under these rules a beam of one ends at its first EOS, and so is greedy search too.
    if is_greedy or (has_one and settings.finished in ("stay", "retire", "shrink")):
        settings = replace(settings, constrain=settings.greedy_constrain or settings.constrain)
    if is_greedy:
        keys = ("alpha", "penalty", "length_offset", "cut_offset")
        scoring = {key: getattr(settings, key) for key in keys}
        settings = replace(settings.constraints(), beam_size=1, **scoring)
    return Search(next_logprobs, settings, rules, source, spelling).run()


def sampling_probabilities(logprobs: Sequence[float], settings: Settings) -> list[float]:
    """Each filter is a floor, so that equally likely tokens stay or go together."""

    def above(floor: float, weights: list[float]) -> list[float]:
        kept = [weight * (weight >= min(floor, max(weights))) for weight in weights]
        return [weight / sum(kept) for weight in kept]

    def tempered(shares: list[float]) -> list[float]:
        return above(0, [(each / max(shares)) ** (1 / settings.temperature) for each in shares])

    shares = above(0, [math.exp(logprob) for logprob in logprobs])
    if settings.filter_order != "temperature_last":
        shares = tempered(shares)
    if settings.filter_order == "min_p_first":
        shares = above(settings.min_p * max(shares), shares)
    if settings.top_k:
        shares = above(sorted(shares, reverse=True)[: settings.top_k][-1], shares)
    nucleus = [each for each in shares if sum(s for s in shares if s > each) < settings.top_p]
    shares = above(min(nucleus), shares)
    shares = above(settings.min_p * max(shares), shares)
    shares = above(settings.epsilon, shares)
    return tempered(shares) if settings.filter_order == "temperature_last" else shares


class Search:
    def __init__(
        self,
        next_logprobs: NextLogprobs,
        settings: Settings,
        rules: TokenRules,
        source: Source,
        spelling: Spelling | None,
    ) -> None:
        self.source, self.spelling = source, spelling
        self.next_logprobs, self.settings, self.rules = next_logprobs, settings, rules
        self.shortest, self.longest = settings.length_limits(source.length, source.room)
        self.forced_last = None if settings.forced_eos == "ignored" else rules.forced_last
        self.top_ended = False

    def run(self) -> Output:
        settings = self.settings
        beams = [Beam(width) for width in settings.group_widths]
        finished: set[Path] = set()
        cut: set[Path] = set()
        rows = 0
        for length in range(1, self.longest + 1):
            rows += len({path for beam in beams for path in beam.live})
            chosen: Counter[int] = Counter()  # last tokens of the earlier groups
            for beam in beams:
                accepted = self.advance(beam, chosen, first=beam is beams[0])
                chosen.update(path.tokens[-1] for path in accepted + beam.live)
                forced = length == self.longest and self.forced_last is not None
                (cut if forced else finished).update(accepted)
            live = [path for beam in beams for path in beam.live]
            if length == self.longest:
                cut.update(live)
            elif not live or self.stops(max(path.score for path in live), length, finished):
                break

        pool = finished | cut if settings.at_limit == "compete" or not finished else finished
        best = sorted(pool, key=lambda path: (-self.normalized(path, path in cut), path.tokens))
        n_best = [
            Hypothesis(*path, self.normalized(path, path in cut), path in cut) for path in best
        ]
        return Output(tuple(n_best[: settings.n_best]) or (DEAD_END,), rows)

    def advance(self, beam: Beam, chosen: Counter[int], first: bool) -> list[Path]:
        """Replace the beam by the next one, and return the hypotheses accepted as finished."""
        settings, rule = self.settings, self.settings.finished
        candidates = [each for path in beam.live for each in self.extensions(path)]
        if candidates and settings.prune_margin is not None:
            floor = max(path.score for path in candidates) - settings.prune_margin
            candidates = [path for path in candidates if path.score >= floor]

        def rank(path: Path) -> tuple[float, Prefix]:
            score = path.score
            if path not in beam.carried:
                score -= settings.diversity_penalty * chosen[path.tokens[-1]]
            if settings.normalize == "pruning":
                score = settings.normalized(score, len(path.tokens))
            return -score, path.tokens

        ranked = sorted(candidates + beam.carried, key=rank)
        best = ranked[: beam.width]
        self.top_ended |= first and bool(best) and self.ends(best[0])
        ended = [path for path in (ranked if rule == "collect" else best) if self.ends(path)]
        reach = beam.width * self.rules.candidates_per_place
        accepted = [path for path in ended if path not in beam.carried][:reach]
        going_on = {"refill": ranked[:reach], "collect": ranked}.get(rule, best)
        beam.live = [path for path in going_on if not self.ends(path)][: beam.width]
        if rule == "stay":
            beam.carried = ended
        if rule == "shrink":
            beam.width -= len(accepted)
        return accepted

    def stops(self, best_live: float, length: int, finished: set[Path]) -> bool:
        settings = self.settings
        scores = sorted(map(self.normalized, finished), reverse=True)

        def nth_best(n: int) -> float:
            return scores[n - 1] if n <= len(scores) else -math.inf

        # Raw scores only fall, and the penalty is monotonic: one of these two lengths is the best.
        lengths = length + 1, self.longest + settings.cut_offset
        bound = max(settings.normalized(best_live, each) for each in lengths)
        if bound < nth_best(settings.n_best):
            return True  # under any rule, since running on would not change the answer
        if settings.stop_on_top and settings.alpha == 0:
            return self.top_ended and len(finished) >= settings.n_best
        if settings.stop == "count":
            return len(finished) >= settings.finish_count
        if settings.stop == "heuristic":
            return settings.normalized(best_live, length) <= nth_best(settings.beam_size)
        return False

    def extensions(self, path: Path) -> list[Path]:
        logprobs = self.constrained(path.tokens)
        tokens = [token for token, logprob in enumerate(logprobs) if logprob > -math.inf]
        tokens.sort(key=lambda token: -logprobs[token])
        reach = self.settings.beam_size * self.rules.candidates_per_place
        return [
            Path((*path.tokens, token), path.score + logprobs[token])
            for place, token in enumerate(tokens[: self.settings.expand_top])
            if place < reach or token in self.rules.eos
        ]

    def constrained(self, prefix: Prefix) -> list[float]:
        settings, rules = self.settings, self.rules
        scores = list(self.next_logprobs(prefix))

        def only(token: int, logprob: float) -> list[float]:
            return [logprob if each == token else -math.inf for each in range(len(scores))]

        if len(prefix) + 1 == self.longest and self.forced_last is not None:
            cost = scores[self.forced_last] if settings.forced_eos == "scored" else 0.0
            return only(self.forced_last, cost)
        if len(prefix) < len(rules.forced_first):
            return only(rules.forced_first[len(prefix)], 0.0)

        by_scope = {"output": prefix, "context": self.source.context + prefix}
        history, window = (
            by_scope[settings.repeat_scope],
            slice(-(settings.repeat_window or 0), None),
        )
        for token in set(history[window]):
            penalty = settings.repetition_penalty
            scores[token] *= penalty if scores[token] < 0 else 1 / penalty
        for token, count in Counter(by_scope[settings.presence_scope][window]).items():
            scores[token] -= settings.presence_penalty + count * settings.frequency_penalty
        banned = set(rules.banned) | set(rules.eos if len(prefix) < self.shortest else ())
        banned |= set(() if prefix else rules.banned_first)
        if size := settings.no_repeat_ngram_size:
            begun = history[len(history) - size + 1 :]
            ngrams = (history[start : start + size] for start in range(len(history) - size + 1))
            banned |= {ngram[-1] for ngram in ngrams if ngram[:-1] == begun}
        for token in banned:
            scores[token] = -math.inf
        if settings.renormalizes and max(scores) > -math.inf:
            total = math.log(sum(map(math.exp, scores)))
            scores = [score - total for score in scores]
        return scores

    def normalized(self, path: Path, cut: bool = False) -> float:
        return self.settings.normalized(path.score, len(path.tokens), cut)

    def ends(self, path: Path) -> bool:
        return path.tokens[-1] in self.rules.eos or any(
            stop
            in self.text(path.tokens)[max(len(self.text(path.tokens[:-1])) - len(stop) + 1, 0) :]
            for stop in map(str.encode, self.settings.stop_strings)
        )

    def text(self, tokens: Prefix) -> bytes:
        """What a stop string is looked for in. It must end in the last token."""
        assert self.spelling
        pieces = self.spelling.pieces
        if self.settings.stop_scope == "context":
            return b"".join(pieces[token] for token in self.source.context + tokens)
        text = b"".join(pieces[token] for token in tokens if token not in self.rules.forced_first)
        return text.removeprefix(b" ") if self.spelling.drops_first_space else text
