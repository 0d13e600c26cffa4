"""Keys and values, stored once however many rows attend to them."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.cpu.attention import Reach
from decoding.kernels.devices import kernels_for
from decoding.kernels.memory import large_buffer, to_device
from decoding.protocol import Indices

SPARE = 1.5  # on a GPU, a pool that must grow takes this many times what it needs


class Cache:
    """A pool of entries, and for each row the list of those that it sees.

    Reordering rows copies only the lists. An entry that is on no list is reused.
    """

    def __init__(
        self, layers: int, heads: int, width: int, device: str, dtype: torch.dtype = torch.float32
    ) -> None:
        self.device, self.dtype, self.kernels = device, dtype, kernels_for(device)
        self.layers = [torch.zeros(0, 2, heads, width, device=device, dtype=dtype)] * layers
        self.entries = np.zeros((0, 0), np.int32)  # [rows, longest]
        self.lengths = np.zeros(0, np.int32)
        self._capacity = 0  # entries ever used
        self._free = np.zeros(0, np.int64)

    def advance(self, parents: Indices, new_rows: int, added: NDArray[np.int64]) -> Indices:
        """Keep the parents' lists, start `new_rows` empty ones, and lengthen row i by `added[i]`.

        Returns the new entries, row by row, for `write`.
        """
        kept = np.concatenate([self.lengths[parents], np.zeros(new_rows, np.int32)])
        self.lengths = (kept + added).astype(np.int32)
        entries = np.zeros((len(kept), self.lengths.max()), np.int32)
        shared = min(entries.shape[1], self.entries.shape[1])
        entries[: len(parents), :shared] = self.entries[parents, :shared]
        self.entries = entries

        rows = np.repeat(np.arange(len(kept)), added)
        columns = np.arange(len(rows)) + (self.lengths - added.cumsum())[rows]
        entries[rows, columns] = fresh = self._allocate(len(rows))
        return fresh

    def write(self, entries: Tensor, layer: int, keys_and_values: Tensor) -> None:
        pool = self.layers[layer].flatten(1)
        self.kernels.put_rows(pool, entries, keys_and_values.to(self.dtype))

    def reach(self, rows: Indices | slice = slice(None)) -> Reach:
        entries, lengths = self.entries[rows], self.lengths[rows]
        return Reach(to_device(entries, self.device), to_device(lengths, self.device))

    def _allocate(self, count: int) -> Indices:
        if count > len(self._free):
            unused = np.ones(self._capacity + 1, bool)
            unused[self.entries] = False
            self._free = np.flatnonzero(unused[:-1])
            # With less slack than this, the next step would have to search again.
            if (missing := count + self._capacity // 16 - len(self._free)) > 0:
                self._grow(self._capacity + missing)
        fresh, self._free = self._free[:count], self._free[count:]
        return fresh

    def _grow(self, capacity: int) -> None:
        if capacity > len(self.layers[0]):
            # On a CPU, memory that is never touched costs nothing, so reserve plenty.
            reserved = max(4 * capacity, 16_384) if self.kernels.is_cpu else int(SPARE * capacity)
            for index, pool in enumerate(self.layers):
                self.layers[index] = large_buffer(
                    (reserved, *pool.shape[1:]), self.device, self.dtype
                )
                self.layers[index][: self._capacity] = pool[: self._capacity]
        self._free = np.concatenate([self._free, np.arange(self._capacity, capacity)])
        self._capacity = capacity
