"""Check a GPU's outputs against the CPU's, and time five widths on it beside transformers."""

import argparse
import gc
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers

from benchmarks.gpu import outputs, timing
from benchmarks.gpu.shapes import SHAPES, random_model, save_with_tokenizer
from benchmarks.peers import Transformers
from decoding import InputError, load_model
from decoding.kernels.devices import REHEARSAL
from decoding.kernels.gpu.checked import checked_on
from decoding.protocol import Model
from tests.decoding.models import tiny, tiny_whisper

TARGET = 10
_FAMILIES = (*tiny.FAST_FAMILIES, *tiny.LANGUAGE_MODELS, *tiny.GENERAL_FAMILIES, "whisper")
# Nothing new starts after this many seconds, which leaves a minute of the eight to end in.
_LAST_START = 420
_RANDOM_TOKENS = 32  # a random model never ends an output
_SHARED_PROMPT = "Say this again, in German: {source} ="  # long enough to be stored once
# A strategy and a family are checked only where these packages are installed.
_NEEDS = {"mbr": ("fastchrf",), "whisper": ("soundfile", "soxr")}
Load = Callable[[str, str], Model]  # from a device and a precision


def _arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("model", help="a Hugging Face checkpoint")
    parser.add_argument("sources", type=Path, help="sentences, one a line, in UTF-8")
    parser.add_argument("--prompt", default="{source}", help="for that model")
    parser.add_argument("--sentences", type=int, default=1_000)
    parser.add_argument("--max-len", type=int, default=128)
    parser.add_argument("--families", nargs="*", default=_FAMILIES, choices=_FAMILIES)
    parser.add_argument("--shapes", nargs="*", default=list(SHAPES), choices=list(SHAPES))
    parser.add_argument("--toy", action="store_true", help="on the CPU, small, with no target")
    arguments = parser.parse_args(words)
    if not (arguments.toy or torch.cuda.is_available()):
        parser.error("PyTorch finds no GPU. --toy runs the same code on the CPU.")
    return arguments


class _Run:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder, self.start = arguments, folder, time.monotonic()
        lines = filter(str.strip, arguments.sources.read_text("utf-8-sig").splitlines())
        self.sentences = list(lines)[: arguments.sentences]
        if not self.sentences:
            raise InputError(f"{arguments.sources} has no sentences.")
        self.given = _loader(arguments.model, arguments.prompt)
        self.faults: list[str] = []
        missing = {name: [p for p in needs if not find_spec(p)] for name, needs in _NEEDS.items()}
        self.skipped = {name: packages for name, packages in missing.items() if packages}
        self.device, self.half, self.memory_mb = REHEARSAL, "bf16", 256.0
        if not arguments.toy:
            self.device, self.memory_mb = "cuda:0", torch.cuda.mem_get_info()[0] / 2**21
            self.half = "bf16" if torch.cuda.get_device_capability() >= (8, 0) else "fp16"

    def check(self) -> None:
        print(f"\n| Model | Outputs equal to the CPU's, fp32 | Error of scores, {self.half} | |")
        print("|---|---|---|---|")
        self._check(self.arguments.model, self.given, self.sentences[:16])
        families = (family for family in self.arguments.families if family not in self.skipped)
        for family in filter(self._has_time_for, families):
            (folder := self.folder / family).mkdir()
            if family == "whisper":
                tiny_whisper.save_tiny_whisper(folder)
                clips = tiny_whisper.save_recordings(self.folder)
                self._check(family, _loader(str(folder), None, "en"), clips)
            else:
                tiny.save_tiny_model(folder, family)
                self._check(family, _loader(str(folder), _SHARED_PROMPT, "en-de"), tiny.SENTENCES)

    def time(self) -> list[float]:
        print(
            "\n| Model | Precision | Sentences | Ours, s | transformers, s | Its batch sizes "
            "| Equal outputs | Peak, MB | Budget, MB | Ratio |\n" + "|---" * 10 + "|"
        )
        ratios: list[float] = []
        runs = 2 * (1 + len(self.arguments.shapes))
        for name, folder, prompt, max_len in self._timed_models():
            for precision in self.half, "fp32":
                if not self._has_time_for(f"{name} in {precision}"):
                    continue
                # The other half of a run's share goes on making and loading models.
                seconds = (_LAST_START - self._elapsed()) / (runs - len(ratios)) / 2
                gc.collect()
                found = timing.compare(
                    _loader(folder, prompt)(self.device, precision),
                    Transformers(folder, prompt, self.device, precision),
                    *(self.sentences, max_len, self.memory_mb, seconds),
                )
                ratios.append(self._report(name, precision, found))
        return ratios

    def profile(self) -> None:
        """If the kernels add up to much less than the run, the host is the limit."""
        model, arguments = self.given(self.device, self.half), self.arguments
        run = partial(timing.five_widths, model, self.sentences, arguments.max_len, self.memory_mb)
        run()
        with torch.profiler.profile() as profiler:
            start = time.perf_counter()
            run()
            seconds = time.perf_counter() - start
        table = profiler.key_averages().table("self_device_time_total", row_limit=12)
        print(f"\n{arguments.model} in {self.half}, {seconds:.2f} s under the profiler:\n{table}")

    def _check(self, name: str, load: Load, sentences: Sequence[Any]) -> None:
        is_right, figures = outputs.check(load, sentences, self.device, self.half, self.skipped)
        print(f"| {name} | {figures} | {'right' if is_right else 'WRONG'} |", flush=True)
        if not is_right:
            self.faults.append(f"{name} gave wrong outputs")

    def _timed_models(self) -> Iterator[tuple[str, str, str, int]]:
        """A name, a folder, a prompt and a length limit."""
        arguments, max_len = self.arguments, min(self.arguments.max_len, _RANDOM_TOKENS)
        yield arguments.model, arguments.model, arguments.prompt, arguments.max_len
        for shape in filter(self._has_time_for, arguments.shapes):
            with TemporaryDirectory(dir=self.folder) as folder:
                model = random_model(shape, self.device, arguments.toy)
                examples = "" if model.config.is_encoder_decoder else " ".join(self.sentences[:10])
                save_with_tokenizer(model, self.sentences, Path(folder))
                del model
                prompt = examples.replace("{", "").replace("}", "") + " {source}"
                yield f"random {shape}", folder, prompt.lstrip(), max_len

    def _report(self, name: str, precision: str, found: timing.Comparison) -> float:
        ratio, peak = found.theirs / found.ours, found.peak_mb
        print(
            f"| {name} | {precision} | {found.sentences} | {found.ours:.2f} | {found.theirs:.2f}",
            " ".join(map(str, found.batch_sizes)),
            f"{found.equal:.1%}",
            "" if peak is None else f"{peak:,.0f}",
            f"{self.memory_mb:,.0f} | {ratio:.1f}× |",
            sep=" | ",
            flush=True,
        )
        if not found.is_fast:
            self.faults.append(f"{name} is not on the fast decoder")
        if peak and peak > self.memory_mb:
            self.faults.append(f"{name} in {precision} passed its memory budget")
        if ratio < TARGET and not self.arguments.toy:
            self.faults.append(f"{name} in {precision} missed {TARGET}×")
        return ratio

    def _has_time_for(self, name: str) -> bool:
        if is_late := self._elapsed() > _LAST_START:
            self.faults.append(f"no time was left for {name}")
        return not is_late

    def _elapsed(self) -> float:
        return time.monotonic() - self.start


def _loader(name: str, prompt: str | None, langs: str | None = None) -> Load:
    return lambda device, precision: load_model(
        name, langs=langs, prompt=prompt, device=device, precision=precision
    )


def main(words: Sequence[str] | None = None) -> int:
    arguments = _arguments(words)
    transformers.logging.disable_progress_bar()
    with TemporaryDirectory() as folder:
        run = _Run(arguments, Path(folder))
        card = "A CPU, at toy size" if arguments.toy else torch.cuda.get_device_name()
        print(f"{card}, PyTorch {torch.__version__}")
        run.check()
        run.profile()
        ratios = run.time()
    kernels = checked_on(run.device)
    if not (kernels.uses_triton or arguments.toy):
        run.faults.append("the Triton kernels were not in use")
    print(f"\nCalls of Triton kernels compared with plain PyTorch: {kernels.comparisons}")
    for name, packages in run.skipped.items():
        print(f"Skipped: {name}, for lack of {' and '.join(packages)}")
    print(*(f"FAILED: {fault}\n" for fault in run.faults), sep="", end="")
    if ratios:
        print(f"Five widths beside transformers: {min(ratios):.1f}× to {max(ratios):.1f}×")
    return int(bool(run.faults))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (InputError, OSError, UnicodeError) as error:
        sys.exit(str(error))
