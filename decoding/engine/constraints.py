"""Which tokens may come next, and at what cost."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from decoding.engine.endings import Endings
from decoding.engine.step_scores import Scores
from decoding.engine.tree import NOTHING, Tree
from decoding.kernels.devices import kernels_for
from decoding.protocol import Indices, Model, Source
from decoding.settings import Settings


class Constraints:
    """The length limits and token constraints that a set of cells has in common."""

    def __init__(self, settings: Settings, model: Model, tree: Tree) -> None:
        self.settings, self.rules, self.tree = settings, model.rules, tree
        self.endings, self.kernels = Endings(settings, model), kernels_for(model.network.device)
        self.shortest = np.zeros(len(tree.sizes), np.int64)  # by slot
        self.longest = np.zeros(len(tree.sizes), np.int64)
        self.forces_last = self.rules.forced_last is not None and settings.forced_eos != "ignored"

    def start(self, slots: Indices, sources: Sequence[Source]) -> None:
        limits = [self.settings.length_limits(source.length, source.room) for source in sources]
        self.shortest[slots], self.longest[slots] = zip(*limits, strict=True)

    def apply(self, scores: Scores, rows: Indices) -> Scores:
        """`scores` belong to these rows of the tree, and may be overwritten."""
        slots = self.tree.slot_of_row[rows]
        depths = self.tree.depths[slots]
        forced = self._forced(scores, slots, depths)
        scores = self._restricted(
            scores, rows, depths, np.flatnonzero(depths < self.shortest[slots])
        )
        if not forced:
            return scores
        logprobs = scores.logprobs()
        for forced_rows, token, cost in forced:
            logprobs[forced_rows] = -torch.inf
            logprobs[forced_rows, scores.column(token)] = cost
        return scores._replace(normalized=True)

    def repeats(self) -> tuple[Indices, Indices]:
        """(row, token) for each score that `apply` changes because of what the row holds."""
        settings, rows = self.settings, np.arange(len(self.tree.history))
        found = []
        if settings.repetition_penalty != 1:
            found.append(self._penalized(rows, settings.repeat_scope))
        if settings.counts_tokens:
            found.append(self._penalized(rows, settings.presence_scope))
        if settings.no_repeat_ngram_size:
            found.append(self._ngram_ends(rows))
        owners, tokens = map(np.concatenate, zip(*found, strict=True))
        return owners, tokens

    def keeps_eos(self) -> NDArray[np.bool_]:
        """By row: whether its softmax is sure to have the first EOS in it, unchanged."""
        settings, rules, slots = self.settings, self.rules, self.tree.slot_of_row
        if not settings.renormalizes:
            return np.ones(len(slots), bool)
        if settings.reads_history or rules.eos[0] in rules.banned:
            return np.zeros(len(slots), bool)
        return self.tree.depths[slots] >= np.maximum(self.shortest[slots], 1)  # past `banned_first`

    def _history(self, rows: Indices, scope: str) -> NDArray[np.int32]:
        history = self.tree.history[rows]
        if scope == "output":
            depths = self.tree.depths[self.tree.slot_of_row[rows]]
            history[np.arange(history.shape[1], 0, -1) > depths[:, None]] = NOTHING
        return history

    def _penalized(self, rows: Indices, scope: str) -> tuple[NDArray, NDArray]:
        """(place in `rows`, token), once for each time that the token has occurred."""
        return _seen(self._history(rows, scope)[:, -(self.settings.repeat_window or 0) :])

    def _ngram_ends(self, rows: Indices) -> tuple[NDArray, NDArray]:
        history = self._history(rows, self.settings.repeat_scope)
        return _repeated_ngram_ends(history, self.settings.no_repeat_ngram_size)

    def _forced(
        self, scores: Scores, slots: Indices, depths: Indices
    ) -> list[tuple[Indices, int, Tensor | float]]:
        """(rows, their only token, its log-probability). Later items override earlier ones."""
        forced: list[tuple[Indices, int, Tensor | float]] = [
            (np.flatnonzero(depths == depth), token, 0.0)
            for depth, token in enumerate(self.rules.forced_first)
        ]
        last = np.flatnonzero(depths + 1 == self.longest[slots])
        if self.forces_last and len(last) and (token := self.rules.forced_last) is not None:
            own = scores.copy_of(last).logprobs()[:, scores.column(token)]
            forced.append((last, token, own if self.settings.forced_eos == "scored" else 0.0))
        return [item for item in forced if len(item[0])]

    def _restricted(
        self, scores: Scores, rows: Indices, depths: Indices, too_short: Indices
    ) -> Scores:
        settings, rules = self.settings, self.rules
        if not (len(too_short) or rules.banned or rules.banned_first or settings.reads_history):
            return scores
        values = scores.values if settings.constrain == "logits" else scores.logprobs()
        if (penalty := settings.repetition_penalty) != 1:
            places = scores.places(*self._penalized(rows, settings.repeat_scope))
            values[places] = torch.where(
                (before := values[places]) < 0, before * penalty, before / penalty
            )
        if settings.counts_tokens:
            owners, columns = scores.places(*self._penalized(rows, settings.presence_scope))
            pairs, counts = np.unique(owners * values.shape[1] + columns, return_counts=True)
            costs = settings.presence_penalty + settings.frequency_penalty * counts
            values[np.divmod(pairs, values.shape[1])] -= torch.from_numpy(costs).to(values)
        if settings.no_repeat_ngram_size:
            values[scores.places(*self._ngram_ends(rows))] = -torch.inf
        for token in rules.eos if len(too_short) else ():
            values[too_short, scores.column(token)] = -torch.inf
        for token in rules.banned_first:
            values[np.flatnonzero(depths == 0), scores.column(token)] = -torch.inf
        if rules.banned:
            banned = np.array(rules.banned)
            values[:, scores.places(np.zeros_like(banned), banned)[1]] = -torch.inf
        return scores._replace(normalized=not settings.renormalizes)


def _seen(history: NDArray[np.int32]) -> tuple[NDArray, NDArray]:
    seen = history != NOTHING
    return np.nonzero(seen)[0], history[seen]


def _repeated_ngram_ends(history: NDArray[np.int32], size: int) -> tuple[NDArray, NDArray]:
    """(rows, tokens) that would complete an n-gram already in the row."""
    if size > history.shape[1]:
        return _seen(history[:, :0])
    ngrams = sliding_window_view(history, size, axis=1)  # [rows, places, size]
    begun = ngrams[:, -1:, 1:]
    repeats = (ngrams[:, :, :-1] == begun).all(axis=2) & (ngrams[:, :, 0] != NOTHING)
    return np.nonzero(repeats)[0], ngrams[:, :, -1][repeats]
