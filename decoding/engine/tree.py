"""The prefixes that the model has scored for the sentences in flight."""

from collections.abc import Iterable, Sequence

import numpy as np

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
        growing, first, inverse, counts = np.unique(slots, True, True, True)
        nodes = self.sizes[slots] + np.arange(len(slots)) - first[inverse]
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
        nodes = self.nodes[slot, : self.sizes[slot]]
        parents, tokens = nodes["parent"].tolist(), nodes["token"].tolist()
        spelled: dict[tuple[int, int], tuple[int, ...]] = {}
        ends = list(ends)
        for end in set(ends):
            node, backwards = end[0], [end[1]]
            while node:
                backwards.append(tokens[node])
                node = parents[node]
            spelled[end] = tuple(reversed(backwards))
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
