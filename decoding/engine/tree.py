"""The prefixes that the model has scored for the sentences in flight."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from decoding.kernels.compiled import compiled
from decoding.protocol import Indices, Source

NODE = np.dtype([("parent", np.int32), ("token", np.int32)])
NOTHING = -1  # pads `history`


class Tree:
    """Each sentence has a slot, and each of its prefixes a node; node 0 is the empty prefix.

    The newest nodes are the model's rows. They are made in order of (parent, token), so among
    prefixes of one length a lower node means lower token ids, position by position.
    """

    def __init__(self, slots: int) -> None:
        self.nodes = np.zeros((slots, 64), NODE)
        self.sizes = np.zeros(slots, np.int64)  # nodes in use
        self.depths = np.zeros(slots, np.int64)  # tokens in the slot's rows
        self.slot_of_row = np.zeros(0, np.int64)
        self.node_of_row = np.zeros(0, np.int64)
        self.history = np.zeros((0, 0), np.int32)  # [rows, time]: context and prefix, set right
        self._context_lengths = np.zeros(slots, np.int64)

    def grow(
        self, parents: Indices, tokens: Indices, new_slots: Indices, sources: Sequence[Source]
    ) -> None:
        """Take the same step as `Batch.step`."""
        slots = self.slot_of_row[parents]
        bounds = np.flatnonzero(np.diff(slots, prepend=-1, append=-1))  # a slot's rows are together
        growing, counts = slots[bounds[:-1]], np.diff(bounds)
        nodes = np.arange(len(slots)) + (self.sizes[growing] - bounds[:-1]).repeat(counts)
        self.sizes[growing] += counts
        self.depths[growing] += 1
        if self.sizes.max() > self.nodes.shape[1]:
            spare = np.zeros((len(self.nodes), self.sizes.max()), NODE)
            self.nodes = np.concatenate([self.nodes, spare], axis=1)
        self.nodes["parent"][slots, nodes] = self.node_of_row[parents]
        self.nodes["token"][slots, nodes] = tokens

        self.sizes[new_slots], self.depths[new_slots] = 1, 0
        self._context_lengths[new_slots] = [len(source.context) for source in sources]
        self.slot_of_row = np.concatenate([slots, new_slots])
        self.node_of_row = np.concatenate([nodes, np.zeros_like(new_slots)])
        self._extend_history(parents, tokens, sources)

    def spell(self, slot: int, ends: Iterable[tuple[int, int]]) -> list[tuple[int, ...]]:
        """The tokens of each hypothesis, given as (its prefix's node, its last token)."""
        ends = list(ends)
        spelled: dict[tuple[int, int], tuple[int, ...]] = {}
        nodes, tokens = self.nodes[slot], np.empty(self.depths[slot], np.int32)
        for end in set(ends):
            spelled[end] = (*tokens[_spell(nodes, end[0], tokens) :].tolist(), end[1])
        return [spelled[end] for end in ends]

    def _extend_history(self, parents: Indices, tokens: Indices, sources: Sequence[Source]) -> None:
        time = max((self.depths + self._context_lengths)[self.slot_of_row].max(), 1)
        history = np.full((len(self.slot_of_row), time), NOTHING, np.int32)
        if kept := min(time - 1, self.history.shape[1]):
            history[: len(parents), -1 - kept : -1] = self.history[parents, -kept:]
        history[: len(parents), -1] = tokens
        for row, source in enumerate(sources, start=len(parents)):
            history[row, time - len(source.context) :] = source.context
        self.history = history


@compiled
def _spell(nodes: NDArray, node: int, tokens: NDArray) -> int:
    """Writes the node's prefix at the end of `tokens`, and returns where it starts."""
    start = len(tokens)
    while node and start:
        start -= 1
        tokens[start], node = nodes[node].token, nodes[node].parent
    return start
