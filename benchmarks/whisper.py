"""Whisper at several widths, by us and by a peer: whose tokens are equal, and who takes how long.

Our time includes reading the audio and making its spectrograms. The peer is given those.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product
from statistics import median
from typing import Any, TypeVar

import numpy as np

import decoding
from decoding.audio import AudioSource
from decoding.kernels.mel import RATE
from sweeps.data import load_corpus

CORES = os.cpu_count() or 1
Tokens = list[list[int]]  # for each clip, without the EOS
Result = TypeVar("Result")


class CTranslate2:
    """`threads` for each product, and as many batches side by side as leaves no core idle."""

    def __init__(self, name: str, context: Sequence[int]) -> None:
        from ctranslate2.converters import TransformersConverter

        self.folder, self.context = tempfile.TemporaryDirectory(), list(context)
        TransformersConverter(name).convert(self.folder.name, force=True, quantization="float32")

    def tune(self, batch_size: int, threads: int) -> None:
        from ctranslate2.models import Whisper

        self.batch_size, self.workers = batch_size, max(CORES // threads, 1)
        self.model = Whisper(self.folder.name, intra_threads=threads, inter_threads=self.workers)

    def decode(self, features: np.ndarray, widths: Sequence[int], alpha: float) -> list[Tokens]:
        """Several widths share the encoder's output, as a user could arrange by hand."""
        from ctranslate2 import StorageView

        def one_batch(start: int) -> list[Tokens]:
            batch = features[start : start + self.batch_size]
            encoded = self.model.encode(StorageView.from_array(batch))
            prompts, found = [self.context] * len(batch), []
            for width in widths:
                results = self.model.generate(
                    encoded, prompts, beam_size=width, length_penalty=alpha
                )
                found.append([result.sequences_ids[0] for result in results])
            return found

        with ThreadPoolExecutor(self.workers) as pool:
            batches = list(pool.map(one_batch, range(0, len(features), self.batch_size)))
        return [list(chain(*cell)) for cell in zip(*batches, strict=True)]


def transformers_tokens(arguments: argparse.Namespace, features: np.ndarray) -> list[Tokens]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(arguments.model)
    spoken, _, written = arguments.langs.partition("-")
    task = {"language": spoken, "task": "translate" if written else "transcribe"}

    def generate(clip: np.ndarray, width: int) -> list[int]:
        search = {"num_beams": width, "length_penalty": arguments.alpha} if width > 1 else {}
        return model.generate(torch.from_numpy(clip)[None], **task, **search)[0].tolist()

    return [[generate(clip, width) for clip in features] for width in arguments.widths]


def main() -> None:
    from transformers import AutoFeatureExtractor

    arguments = _parse()
    widths, alpha = arguments.widths, arguments.alpha
    clips = load_corpus(arguments.data).clips or []
    clips = clips[:: max(len(clips) // arguments.sentences, 1)][: arguments.sentences]
    model = decoding.load_model(arguments.model, langs=arguments.langs, device="cpu")
    sources = [each for each in model.tokenizer.encode(clips) if isinstance(each, AudioSource)]
    extractor = AutoFeatureExtractor.from_pretrained(arguments.model)
    features = extractor(
        [each.samples(RATE) for each in sources], sampling_rate=RATE
    ).input_features
    features = np.ascontiguousarray(features)

    def ours(count: int | None = None) -> list[Tokens]:
        grid = [
            decoding.resolve(arguments.peer, model.generation, beam_size=k, alpha=alpha)
            for k in widths
        ]
        return [
            [[token for token in each.best.tokens if token not in model.rules.eos] for each in cell]
            for cell in decoding.decode(model, clips[:count], grid, workers=CORES).outputs
        ]

    if arguments.peer == "transformers":
        _print_parity(widths, ours(), transformers_tokens(arguments, features))
        return
    peer = CTranslate2(arguments.model, sources[0].context)
    peer.tune(*(arguments.tuned or _best_tuning(peer, features[:8], median(widths), alpha)))
    ours(2), peer.decode(features[:2], [2], alpha)  # both warm
    for _ in range(arguments.rounds):
        own, found = _timed(ours)
        plain, theirs = _timed(lambda: [peer.decode(features, [k], alpha)[0] for k in widths])
        reusing, _ = _timed(lambda: peer.decode(features, widths, alpha))
        print(
            f"{len(clips)} clips: {own:.2f} s; CTranslate2 {plain:.1f} s ({plain / own:.2f}×), "
            f"or {reusing:.1f} s ({reusing / own:.2f}×) if it reuses the encoder's output"
        )
    _print_parity(widths, found, theirs)


def _best_tuning(peer: CTranslate2, features: np.ndarray, width: float, alpha: float) -> Any:
    seconds = {}
    for tuning in product((1, 4, 8), sorted({1, CORES})):
        peer.tune(*tuning)
        peer.decode(features[:2], [1], alpha)
        seconds[tuning], _ = _timed(lambda: peer.decode(features, [int(width)], alpha))
        print(f"batches of {tuning[0]}, {tuning[1]} threads each: {seconds[tuning]:.2f} s")
    return min(seconds, key=seconds.__getitem__)


def _timed(work: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def _print_parity(widths: Sequence[int], ours: list[Tokens], theirs: list[Tokens]) -> None:
    for width, own, other in zip(widths, ours, theirs, strict=True):
        pairs = list(enumerate(zip(own, other, strict=True)))
        unequal = [f"; clip {i} has {len(a)} and {len(b)} tokens" for i, (a, b) in pairs if a != b]
        print(f"width {width}: {len(own) - len(unequal)} of {len(own)} equal{''.join(unequal)}")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.whisper", description=__doc__)
    add = parser.add_argument
    add("model")
    add("data", help="a manifest of recordings")
    add("--sentences", type=int, default=24, help="how many, spread evenly over it")
    add("--langs", default="en")
    add("--widths", type=int, nargs="+", default=[1, 2, 3, 5, 10])
    add("--alpha", type=float, default=1.0)
    add(
        "--peer",
        choices=["ctranslate2", "transformers"],
        default="ctranslate2",
        help="only the first is timed",
    )
    add("--tuned", type=int, nargs=2, metavar=("BATCH", "THREADS"), help="skip the peer's trials")
    add("--rounds", type=int, default=2)
    return parser.parse_args()


if __name__ == "__main__":
    main()
