"""Compare the screened product with the vocabulary and the plain one, on five beam widths."""

import argparse
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

import decoding
from benchmarks.prompts import add_prompt_options, prompt_of
from benchmarks.speed import WIDTHS
from decoding.kernels.cpu.int8_screen import Screened
from decoding.kernels.top_tokens import Summary, ranked, summarize
from decoding.protocol import Indices, Model
from sweeps.data import read_lines


class _Compared(Screened):
    def __init__(self, screened: Screened) -> None:
        vars(self).update(vars(screened))
        self.errors: list[float] = []
        self.plain_rows: list[int] = []

    def tiles(self, hidden: Tensor) -> Iterator[Tensor]:
        self.plain_rows.append(len(hidden))
        return super().tiles(hidden)

    def summarize(
        self, hidden: Tensor, named: Indices, keeps_first: np.ndarray, size: int
    ) -> Summary:
        found = super().summarize(hidden, named, keeps_first, size)
        ours, exact = map(_logprobs, (found, summarize(self.plain.tiles(hidden), named, size)))
        self.errors += np.abs(ours - exact).max(axis=1).tolist()
        return found


def _logprobs(summary: Summary) -> np.ndarray:
    """Best first, so that a token that was missed shows as an error."""
    return ranked(summary.tokens, torch.from_numpy(summary.values).log_softmax(dim=1).numpy())[1]


def _projecting(model: Model, projection: Any, scale: float) -> Model:
    network: Any = copy(model.network)
    network.projection, network.projection_scale = projection, network.projection_scale * scale
    return replace(model, network=network)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.screening", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("src", help="source sentences, one a line")
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--max-len", type=int, default=128)
    parser.add_argument("--scale", type=float, default=1, help="below 1, it flattens the scores")
    add_prompt_options(parser)
    arguments = parser.parse_args()
    lines = read_lines(arguments.src)[: arguments.sentences]
    model = decoding.load_model(arguments.model, prompt=prompt_of(arguments), device="cpu")
    if not isinstance(screened := getattr(model.network, "projection", None), Screened):
        parser.error("This model's vocabulary is not screened on this processor.")
    grid = [
        decoding.resolve("ctranslate2", model.generation, beam_size=k, max_len=arguments.max_len)
        for k in WIDTHS
    ]
    compared = _Compared(screened)
    ours, plain = (
        np.array(decoding.decode(_projecting(model, each, arguments.scale), lines, grid).texts)
        for each in (compared, screened.plain)
    )
    errors = np.array(compared.errors)
    print("Rows | Within 1e-4 | Largest error | Took the plain product | Equal outputs")
    print(
        f"{len(errors):,} | {np.mean(errors <= 1e-4):.3%} | {errors.max():.1e} | "
        f"{sum(compared.plain_rows) / len(errors):.1%} | {(ours == plain).sum():,} of {ours.size:,}"
    )


if __name__ == "__main__":
    main()
