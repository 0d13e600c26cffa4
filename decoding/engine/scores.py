"""A step's next-token scores, over the whole vocabulary or in summary."""

from typing import NamedTuple

import torch
from torch import Tensor

from decoding.protocol import Indices


class Scores(NamedTuple):
    values: Tensor  # [rows, vocabulary], or a `Summary`'s
    normalized: bool  # log-probabilities; otherwise the softmax is still to be taken
    tokens: Indices | None = None  # a `Summary`'s

    def column(self, token: int) -> int:
        """Of a summary, only the special tokens have one."""
        return token if self.tokens is None else self.tokens[0].tolist().index(token)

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
