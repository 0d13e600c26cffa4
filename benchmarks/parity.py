"""Do the presets give the real toolkits' outputs, token for token?"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import product
from typing import Any

import torch

import decoding
from benchmarks.peers import PEERS, Peer, Transformers, Tuning
from benchmarks.prompts import add_prompt_options, prompt_of
from decoding.protocol import Model
from sweeps.data import read_lines

# The one that runs longest comes first: see `_replaying`.
EARLY_STOPPING: dict[str, bool | str] = {"safe": "never", "heuristic": False, "count": True}

Cell = tuple[int, float, str]  # width, alpha, stop
Outputs = dict[Cell, list[list[int]]]


def toolkit_outputs(
    peer: Peer,
    sentences: Sequence[str],
    widths: Sequence[int],
    alphas: Sequence[float],
    max_len: int,
) -> Outputs:
    if not isinstance(peer, Transformers):
        stop = decoding.PRESETS[peer.preset]["stop"]
        return {
            (width, alpha, stop): peer.translate(sentences, width, alpha, max_len).tokens
            for width, alpha in product(widths, alphas)
        }
    peer.static = []  # `generate` gets whole prompts, and no cache
    cells = list(product(widths, sorted(alphas, reverse=True), EARLY_STOPPING))
    outputs: Outputs = {cell: [[] for _ in sentences] for cell in cells}
    order = sorted(range(len(sentences)), key=lambda index: len(sentences[index]))
    for start, width in product(range(0, len(order), peer.batch_size), widths):
        batch = order[start : start + peer.batch_size]
        with _replaying(peer.model) as calls:
            for cell in (cell for cell in cells if cell[0] == width):
                calls.clear()
                peer.early_stopping = EARLY_STOPPING[cell[2]]
                found = peer.translate([sentences[i] for i in batch], width, cell[1], max_len)
                for index, tokens in zip(batch, found.tokens, strict=True):
                    outputs[cell][index] = tokens
    return outputs


def differences(
    model: Model, preset: str, sentences: Sequence[str], theirs: Outputs, max_len: int
) -> list[tuple[Cell, int, list[int], list[int]]]:
    """(cell, sentence, our tokens, theirs) for each output that differs."""
    grid = [
        decoding.resolve(preset, model.generation, beam_size=k, alpha=a, stop=stop, max_len=max_len)
        for k, a, stop in theirs
    ]
    return [
        (cell, index, list(output.best.tokens), theirs[cell][index])
        for cell, outputs in zip(
            theirs, decoding.decode(model, sentences, grid).outputs, strict=True
        )
        for index, output in enumerate(outputs)
        if list(output.best.tokens) != theirs[cell][index]
    ]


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
        tokens = inputs["decoder_input_ids" if model.config.is_encoder_decoder else "input_ids"]
        if len(calls) == len(recorded):
            output = forward(**inputs)
            if output.past_key_values.get_seq_length() != sum(x.shape[1] for x in (*calls, tokens)):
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


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.parity", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("src", help="source sentences, one a line")
    parser.add_argument("--peer", choices=PEERS, default="transformers")
    add_prompt_options(parser)
    parser.add_argument("--widths", type=int, nargs="+", default=[1, 2, 5, 10])
    parser.add_argument("--alphas", type=float, nargs="+", default=[0, 0.6, 1, 2])
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--max-len", type=int, default=60)
    arguments = parser.parse_args()

    sentences = read_lines(arguments.src)[: arguments.sentences]
    prompt = prompt_of(arguments) or "{source}"
    model = decoding.load_model(arguments.model, prompt=prompt)
    peer = PEERS[arguments.peer](arguments.model, prompt, "cpu", "fp32")
    peer.tune(Tuning(batch_size=8, threads=torch.get_num_threads()))
    theirs = toolkit_outputs(peer, sentences, arguments.widths, arguments.alphas, arguments.max_len)
    found = differences(model, peer.preset, sentences, theirs, arguments.max_len)
    for cell, index, *pair in found:
        print(f"{cell}, line {index + 1}:", *model.tokenizer.decode(pair), sep="\n  ")
    total = len(theirs) * len(sentences)
    print(f"{total - len(found):,} of {total:,} outputs are equal.")


if __name__ == "__main__":
    main()
