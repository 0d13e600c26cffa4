"""The host's processor time for each row that a GPU would score, on five widths.

The GPU's code runs on the CPU, and the time of what a GPU would compute is left out. That also
leaves out the launching of its operators, which `counts` counts.
"""

import argparse
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import decoding
from decoding.api import warm_up
from decoding.kernels.cpu.products import Linear
from decoding.kernels.devices import REHEARSAL
from decoding.kernels.gpu import plain
from decoding.kernels.gpu import top_tokens as summary
from decoding.transformer.kv_cache import Cache
from decoding.transformer.layers import PackedStack

_ON_DEVICE = [
    (PackedStack, "run"),
    (Linear, "__call__"),
    (Cache, "write"),
    (Cache, "_grow"),
    (summary, "_table"),
    (plain, "normalize"),
]


class DeviceTime:
    def __init__(self) -> None:
        self.seconds, self._inside = 0.0, set[int]()

    def of(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            if (thread := threading.get_ident()) in self._inside:
                return function(*arguments)
            self._inside.add(thread)
            start = time.thread_time()
            result = function(*arguments)
            self.seconds += time.thread_time() - start
            self._inside.remove(thread)
            return result

        return timed


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu.host", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sources", type=Path)
    arguments, device = parser.parse_args(), DeviceTime()
    for owner, name in _ON_DEVICE:
        setattr(owner, name, device.of(getattr(owner, name)))
    model = decoding.load_model(arguments.model, device=REHEARSAL, precision="bf16")
    warm_up(model)
    own, sentences = model.generation, arguments.sources.read_text("utf-8").splitlines()
    grid = [decoding.resolve("transformers", own, beam_size=w) for w in (1, 2, 3, 5, 10)]
    model.tokenizer.encode(sentences)  # the first time, it is checked against transformers'
    device.seconds, start = 0, time.process_time()
    rows = decoding.decode(model, sentences, grid, workers=1, memory_mb=2_000).model_rows
    host = time.process_time() - start - device.seconds
    print(f"{rows:,} rows, {host:.2f} s on the host, {host / rows * 1e6:.1f} µs a row")


if __name__ == "__main__":
    main()
