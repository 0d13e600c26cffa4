"""Whether a device gives the CPU's outputs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from decoding import Settings, decode
from decoding.outputs import Output
from decoding.protocol import Model

_BEAM = Settings(beam_size=4, n_best=2, min_len=2, max_len=8)
# Apart, since a grid takes whole scores in place of summaries if any of its cells needs them.
_GRIDS = [
    [_BEAM, replace(_BEAM, strategy="greedy"), replace(_BEAM, strategy="diverse")],
    [replace(_BEAM, no_repeat_ngram_size=2, repetition_penalty=1.5)],
    [
        replace(_BEAM, strategy="sample", top_p=0.9),
        replace(_BEAM, strategy="mbr", samples=4),
        Settings("exact", max_len=2),
    ],
]
_NEAR_TIES = 0.02  # the share of outputs that rounding alone may change, in float32
_HALF_ERROR = 0.25  # of the median beam output's score, in nats


def check(
    load: Callable[[str, str], Model],
    sources: Sequence[Any],
    device: str,
    half: str,
    skipped: Collection[str],
) -> tuple[bool, str]:
    """Whether all is well, and the figures. `load` takes a device and a precision.

    Half precision changes outputs, so there only their scores must be close.
    """
    grids = [[cell for cell in grid if cell.strategy not in skipped] for grid in _GRIDS]

    def outputs(device: str, precision: str) -> list[Output]:
        model = load(device, precision)
        cells = (cell for grid in grids for cell in decode(model, sources, grid).outputs)
        return [output for cell in cells for output in cell]

    expected, found = outputs("cpu", "fp32"), outputs(device, "fp32")
    equal = sum(map(_is_equal, found, expected))
    pairs = list(zip(outputs(device, half), expected, strict=True))
    error = median(abs(a.best.score - b.best.score) for a, b in pairs[: len(sources)])
    is_right = equal >= (1 - _NEAR_TIES) * len(expected) and error <= _HALF_ERROR
    return is_right, f"{equal} of {len(expected)} | {error:.3f}"


def _is_equal(found: Output, expected: Output) -> bool:
    return len(found.n_best) == len(expected.n_best) and all(
        a.tokens == b.tokens and (a.score == b.score or abs(a.score - b.score) < 5e-3)
        for a, b in zip(found.n_best, expected.n_best, strict=True)
    )
