"""CTC search beside pyctcdecode or ctc-beam-decoder, on the same frames and one core."""

import argparse
import gzip
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import decoding
from decoding.ctc.model import CtcModel, Frames
from sweeps.backends.local import frames_folder
from sweeps.backends.scripts.pyctcdecode import pyctcdecode_labels
from sweeps.data import load_corpus
from sweeps.plan.keys import RunKeys

PEERS = {"pyctcdecode": "pyctcdecode", "ctc-beam-decoder": "ctc_beam_decoder"}
Texts = list[list[str]]  # [cell][clip]


def peer_outputs(
    options: argparse.Namespace, labels: list[str], frames: Sequence[Frames]
) -> tuple[Texts, float]:
    """And its seconds, without those of loading the n-gram model for each weight and bonus."""
    build, texts, seconds = import_module(PEERS[options.peer]).build_ctcdecoder, [], 0.0
    with tempfile.TemporaryDirectory() as folder:
        arpa = Path(folder, "lm.arpa")  # only from such a name do they learn the known words
        shutil.copyfile(options.lm, arpa)
        with suppress(gzip.BadGzipFile):
            arpa.write_bytes(gzip.decompress(arpa.read_bytes()))
        for weight, bonus in product(options.weights, options.bonuses):
            decoder = build(labels, kenlm_model_path=str(arpa), alpha=weight, beta=bonus)
            started = time.perf_counter()
            for width in options.widths:
                texts.append([_best(decoder, each, width, options.method) for each in frames])
            seconds += time.perf_counter() - started
            if options.peer == "pyctcdecode":
                decoder.cleanup()  # its class holds every model otherwise
    return texts, seconds


def _best(decoder: Any, frames: Frames, width: int, method: str) -> str:
    if method == "decode":
        return decoder.decode(frames, beam_width=width)
    return decoder.decode_beams(frames, beam_width=width)[0][0]


def _options() -> argparse.Namespace:
    def several(kind: type) -> Callable[[str], list[Any]]:
        return lambda text: [kind(each) for each in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", help="a speech test set")
    add("lm", help="an ARPA file")
    add("--model", default="facebook/wav2vec2-base-960h")
    add("--peer", choices=PEERS, default="ctc-beam-decoder")
    add("--method", choices=["decode", "decode_beams"], default="decode", help="the peer's")
    add("--widths", type=several(int), default="10,25,50,100")
    add("--weights", type=several(float), default="0.1,0.25,0.5,0.75,1")
    add("--bonuses", type=several(float), default="0,0.5,1,1.5,2")
    return parser.parse_args()


def main() -> None:
    options, kept = _options(), frames_folder(RunKeys().store)
    model = decoding.load_model(options.model, device="cpu")
    assert isinstance(model, CtcModel), "Give a CTC model."
    sources: Any = model.tokenizer.encode(load_corpus(options.data).clips or [])
    frames = [model.network.frames(source, kept) for source in sources]
    cells = [
        decoding.resolve("pyctcdecode", lm=options.lm, lm_weight=w, word_bonus=b, beam_size=k)
        for w, b, k in product(options.weights, options.bonuses, options.widths)
    ]

    def ours(count: int) -> Texts:
        done = decoding.decode_sources(model, sources[:count], cells, workers=1, keep_frames=kept)
        return [[output.best.text for output in each.outputs] for each in done]

    ours(1)  # loads the compiled loops and the index
    started = time.perf_counter()
    by_clip = ours(len(sources))
    seconds = time.perf_counter() - started
    theirs, their_seconds = peer_outputs(
        options, pyctcdecode_labels(model.framing["labels"]), frames
    )
    pairs = product(range(len(cells)), range(len(sources)))
    equal = sum(theirs[cell][clip] == by_clip[clip][cell] for cell, clip in pairs)
    audio = sum(source.seconds for source in sources)
    print(f"{len(cells)} cells, {len(sources)} clips, {audio:,.0f} s of audio")
    print(f"decoding-sweep: {seconds:.2f} s")
    print(f"{options.peer} {options.method}: {their_seconds:.2f} s, {their_seconds / seconds:.1f}×")
    print(f"equal outputs: {equal:,} of {len(cells) * len(sources):,}")


if __name__ == "__main__":
    main()
