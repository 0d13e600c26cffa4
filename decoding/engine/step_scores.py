"""A step's next-token scores, over the whole vocabulary or in summary."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.compiled import compiled
from decoding.protocol import Indices


class Scores(NamedTuple):
    values: Tensor  # [rows, vocabulary], or a `Summary`'s
    normalized: bool  # log-probabilities; otherwise the softmax is still to be taken
    tokens: Indices | None = None  # a `Summary`'s

    def column(self, token: int) -> int:
        """Of a summary, only the special tokens have one."""
        return token if self.tokens is None else self.tokens[0].tolist().index(token)

    def places(self, rows: Indices, tokens: Indices) -> tuple[Indices, Indices]:
        """An index into `values`, for named tokens. It is fastest if `rows` never decreases."""
        if self.tokens is None or not len(tokens):
            return rows, tokens
        columns, scratch = np.empty(len(rows), np.int64), np.empty(tokens.max() + 1, np.int32)
        _find(self.tokens, rows, tokens, scratch, columns)
        return rows, columns

    def copy_of(self, rows: Indices) -> "Scores":
        tokens = None if self.tokens is None else self.tokens[rows]
        return Scores(self.values[rows], self.normalized, tokens)

    def logprobs(self) -> Tensor:
        """Overwrites `values`."""
        if self.normalized:
            return self.values
        torch.log_softmax(self.values, dim=1, out=self.values)
        # A row with every token banned comes out of the softmax as NaN.
        return self.values.nan_to_num_(nan=-torch.inf, neginf=-torch.inf)


@compiled
def _find(
    listed: NDArray, rows: NDArray, tokens: NDArray, column_of: NDArray, out: NDArray
) -> None:
    for pair, row in enumerate(rows):
        if not pair or row != rows[pair - 1]:
            for column in range(listed.shape[1] - 1, -1, -1):  # an unused place may repeat a token
                if 0 <= listed[row, column] < len(column_of):
                    column_of[listed[row, column]] = column
        out[pair] = column_of[tokens[pair]]
