"""The real toolkits' outputs over a grid of widths, alphas and stopping modes."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

from benchmarks.peers import CTranslate2, Transformers

EARLY_STOPPING = {"safe": "never", "heuristic": False, "count": True}

Cell = tuple[int, float, str]  # width, alpha, stop
Outputs = dict[Cell, list[list[int]]]


def from_ctranslate2(
    peer: CTranslate2,
    sentences: Sequence[str],
    widths: Sequence[int],
    alphas: Sequence[float],
    max_len: int,
) -> Outputs:
    return {
        (width, alpha, "count"): peer.translate(
            sentences, beam_size=width, length_penalty=alpha, max_decoding_length=max_len
        ).tokens
        for width, alpha in itertools.product(widths, alphas)
    }


def from_transformers(
    peer: Transformers,
    sentences: Sequence[str],
    widths: Sequence[int],
    alphas: Sequence[float],
    max_len: int,
) -> Outputs:
    cells = list(itertools.product(widths, sorted(alphas, reverse=True), EARLY_STOPPING))
    outputs: Outputs = {cell: [[] for _ in sentences] for cell in cells}
    order = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))
    for start, width in itertools.product(range(0, len(order), peer.batch_size), widths):
        batch = order[start : start + peer.batch_size]
        with _replaying(peer.model) as rewind:
            for cell in (cell for cell in cells if cell[0] == width):
                rewind.clear()
                beam = {"length_penalty": cell[1], "early_stopping": EARLY_STOPPING[cell[2]]}
                tokens = peer.translate(
                    [sentences[index] for index in batch],
                    num_beams=width,
                    max_new_tokens=max_len,
                    **(beam if width > 1 else {}),
                ).tokens
                for index, output in zip(batch, tokens, strict=True):
                    outputs[cell][index] = output
    return outputs


@contextmanager
def _replaying(model: Any) -> Iterator[list[Any]]:
    """Reuse the model's logits among `generate` calls on one batch at one width.

    Alpha and the stopping mode decide only when `generate` ends, so its forward calls repeat,
    which is checked. The longest run must come first. Clear the yielded list before each call.
    """
    forward = model.forward
    recorded: list[tuple[Any, Any]] = []
    calls: list[Any] = []

    @wraps(forward)
    def replay(**inputs: Any) -> Any:
        tokens = inputs["decoder_input_ids"]
        if len(calls) == len(recorded):
            output = forward(**inputs)
            if output.past_key_values.get_seq_length() != len(calls) + 1:
                raise RuntimeError("A later run outlasted the recorded one.")
            recorded.append((tokens.clone(), type(output)(logits=output.logits)))
        else:
            expected, output = recorded[len(calls)]
            if not expected.equal(tokens):
                raise RuntimeError("The run left the recorded one's path.")
        calls.append(tokens)
        return output

    model.forward = replay
    try:
        yield calls
    finally:
        model.forward = forward
