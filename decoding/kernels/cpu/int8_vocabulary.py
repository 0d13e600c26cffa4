"""The product with the vocabulary in 8 bits, centred and balanced so that rounding costs little."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decoding.kernels.cpu import int8, microkernel, quantize
from decoding.kernels.cpu.products import Packed

_SAMPLE = 16  # tokens for each dimension, to estimate their covariance from


class Rough(NamedTuple):
    scores: NDArray[np.int16]  # [rows, at least the vocabulary], in `microkernel.FIXED_POINT`
    offsets: NDArray  # by row: what has been taken off all of its scores
    errors: NDArray  # by row: the standard deviation of a typical token's error
    worst: float  # the most that any token's is larger, as a factor
    crowds: NDArray  # [token | how many others have nearly its vector, and so its error, tokens]


class Whitened:
    """Works in coordinates where the tokens' vectors have no mean and equal spread every way.

    There, no dimension is much larger than another, and the errors of different tokens are nearly
    independent, so they cancel in a softmax's sum. It depends on the weights alone.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        vocabulary, width = weight.shape
        sample = weight[:: max(vocabulary // (_SAMPLE * width), 1)].float()
        mean, self.middle_bias = sample.mean(dim=0), float(bias.median())
        for_tokens, for_states = (Packed(each, None) for each in _whitening(sample - mean))
        self.whiten, self.mean = for_states, mean.numpy()
        self.no_balance = np.array([[0] * width, [1] * width], np.float32)

        levels = torch.empty(weight.shape, dtype=torch.int8)
        steps, lengths = torch.empty(vocabulary, 1), torch.empty(vocabulary, 1)
        for start in range(0, vocabulary, 1_024):
            own = slice(start, start + 1_024)
            white = for_tokens(weight[own].float() - mean)
            levels[own], steps[own] = quantize.symmetric(white, int8.highest_level())
            lengths[own] = white.norm(dim=1, keepdim=True)
        self.panels = int8.pack(microkernel.INT8_TO_FIXED, levels, steps, bias - self.middle_bias)
        squares = torch.cat([lengths, steps], dim=1).square()
        typical = squares.mean(dim=0).clamp(min=1e-30)
        self.squared_length, self.squared_step = typical.tolist()
        self.worst = max(float((squares / typical).max().sqrt()), 1)
        self.crowds = _crowds(levels)

    def __call__(self, hidden: Tensor) -> Rough:
        white = self.whiten(hidden)
        levels, ranges = quantize.unsigned(white, self.no_balance)
        quantize.remove_bias(white, levels, ranges)
        # Rounding to steps of s has a variance of s² / 12: in inputs, weights and results.
        squares = (
            ranges.numpy()[:, 1].astype(float) ** 2 * self.squared_length
            + np.einsum("ij,ij->i", white.numpy(), white.numpy()) * self.squared_step
            + microkernel.FIXED_POINT**-2
        )
        offsets = np.einsum("ij,j->i", hidden.numpy(), self.mean, dtype=float) + self.middle_bias
        scores = self.panels.multiply_padded(levels, ranges).numpy()
        return Rough(scores, offsets, np.sqrt(squares / 12), self.worst, self.crowds)


def _crowds(levels: Tensor) -> NDArray:
    """Unused tokens often have one vector. Those are found by the signs of a few dimensions."""
    signs = (levels[:, :32] > 0).numpy()
    keys = signs @ 2 ** np.arange(signs.shape[1])
    _, crowd, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    tokens = np.flatnonzero(sizes[crowd] > 1)
    return np.stack([tokens, sizes[crowd[tokens]] - 1])


def _whitening(centred: Tensor) -> tuple[Tensor, Tensor]:
    """Weights [out, in] for the tokens and for the hidden states, which keep their products."""
    covariance = (centred.T @ centred).double() / len(centred)
    covariance.diagonal().add_(1e-4 * covariance.diagonal().mean() + 1e-30)
    root = torch.linalg.cholesky_ex(covariance).L  # damaged weights show as NaN scores
    # A triangular root gathers what all tokens share in a few dimensions. Turning spreads it.
    seeded = torch.Generator().manual_seed(0)
    turn = torch.linalg.qr(torch.randn(root.shape, generator=seeded, dtype=root.dtype)).Q
    for_tokens = torch.linalg.solve_triangular(root, turn, upper=False, left=False)
    return for_tokens.float(), (turn @ root.T).float()
