"""The product with the vocabulary in 8 bits, centred and balanced so that rounding costs little."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels import int8
from decoding.kernels.products import float_product

TILE = 2_048  # tokens
_SAMPLE = 16  # tokens for each dimension, to estimate their covariance from


class Rounded(NamedTuple):
    """Hidden states, ready to be multiplied. Each array has one number for each row."""

    inputs: Any
    means: NDArray  # of the row's scores, without the bias
    spreads: NDArray  # their standard deviation
    errors: NDArray  # the standard deviation of a typical token's rounding error


class Whitened:
    """Works in coordinates where the tokens' vectors have no mean and equal spread every way.

    There, no dimension is much larger than another, and the errors of different tokens are nearly
    independent, so they cancel in a softmax's sum. It depends on the weights alone.
    """

    def __init__(self, weight: Tensor) -> None:
        vocabulary, width = weight.shape
        sample = weight[:: max(vocabulary // (_SAMPLE * width), 1)].float()
        self.mean = sample.mean(dim=0)
        to_white, from_white = _whitening(sample - self.mean)
        self.whiten = float_product(from_white, None)
        whiten_tokens = float_product(to_white, None)
        self.parts, squares = [], []
        for part in weight.split(TILE):
            white = whiten_tokens(part.float() - self.mean)
            self.parts.append(int8.make_layer(white, None, "cpu"))
            squares.append(torch.stack([white.square().sum(1), self.parts[-1].steps.square()], 1))
        self.squares = torch.cat(squares)
        typical = self.squares.mean(dim=0).clamp(min=1e-30)
        self.squared_length, self.squared_step = typical.tolist()
        self.worst = float((self.squares / typical).max().sqrt())  # any token's error, over typical

    def round(self, hidden: Tensor) -> Rounded:
        white = self.whiten(hidden)
        inputs, steps = self.parts[0].convert_unbiased(white)
        spreads = white.norm(dim=1).numpy()
        variances = (steps**2 * self.squared_length + spreads**2 * self.squared_step) / 12
        return Rounded(inputs, (hidden @ self.mean).numpy(), spreads, np.sqrt(variances))

    def tiles(self, rounded: Rounded) -> Iterator[Tensor]:
        """Scores less their row's mean."""
        return (part.multiply(rounded.inputs) for part in self.parts)


def _whitening(centred: Tensor) -> tuple[Tensor, Tensor]:
    """Weights [out, in] for the tokens and for the hidden states, which keep their products."""
    covariance = (centred.T @ centred).double() / len(centred)
    covariance.diagonal().add_(1e-4 * covariance.diagonal().mean() + 1e-30)
    root = torch.linalg.cholesky(covariance)
    # A triangular root gathers what all tokens share in a few dimensions. Turning spreads it.
    seeded = torch.Generator().manual_seed(0)
    turn = torch.linalg.qr(torch.randn(root.shape, generator=seeded, dtype=root.dtype)).Q
    to_white = torch.linalg.solve_triangular(root, turn, upper=False, left=False)
    return to_white.float(), (turn @ root.T).float()
