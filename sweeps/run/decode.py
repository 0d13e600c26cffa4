"""The only module of `sweeps` that needs torch, which it imports on first use."""

import gc
import platform
import sys
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import NamedTuple

import decoding
from decoding import InputError
from decoding.ctc.settings import AnySettings
from decoding.protocol import Model, Source
from sweeps.plan.keys import ModelKeys, RunKeys
from sweeps.run.ctc import frames_folder, refuse_changed_ngrams
from sweeps.run.entries import Entry, pack


@dataclass(frozen=True)
class Task:
    """Sentences that all need the same searches, each under its key in the store."""

    model: ModelKeys
    fingerprint: str | None
    searches: dict[str, AnySettings]
    sources: dict[str, Source]  # in the order of the shuffle


class Done(NamedTuple):
    """One sentence of a task, and what it cost."""

    entry: Entry
    model_rows: int
    seconds: float  # since the sentence before


class Models:
    """Holds one model at a time, so that sweeping over models takes no more memory."""

    def __init__(self) -> None:
        self._loaded: dict[ModelKeys, Model] = {}
        self.switch_seconds = 0.0  # what it last took to put one in another's place

    def holds(self, keys: ModelKeys) -> bool:
        return keys in self._loaded

    def load(self, keys: ModelKeys) -> Model:
        if keys not in self._loaded:
            options, started, is_switch = asdict(keys), time.monotonic(), bool(self._loaded)
            options["earlier"] = self._lender(keys)
            self._loaded.clear()
            self._loaded[keys] = decoding.load_model(options.pop("model"), **options)
            self.switch_seconds = (time.monotonic() - started) * is_switch
        return self._loaded[keys]

    def release(self) -> None:
        """Leave its memory to the metrics, or to another process."""
        self._loaded.clear()
        free_gpu_memory()

    def _lender(self, keys: ModelKeys) -> Model | None:
        """Another prompt or language needs no new weights, which can take minutes to load."""
        weights = attrgetter("model", "device", "precision")
        same = (model for held, model in self._loaded.items() if weights(held) == weights(keys))
        return next((model for model in same if model.lends), None)

    def ready(self, task: Task, quantizer: str | None = None) -> Model:
        from decoding.api import warm_up
        from decoding.kernels import int8

        with int8.rounding_as(quantizer):
            model = self.load(task.model)
        if model.fingerprint != task.fingerprint:
            raise InputError(f"{task.model.model} changed during the sweep. Repeat the command.")
        warm_up(model)
        return model


def decode_task(
    model: Model, task: Task, run: RunKeys, until: Callable[[], bool] = lambda: False
) -> Generator[Done, None, None]:
    sources, searches = list(task.sources), " ".join(task.searches)
    refuse_changed_ngrams(task.searches)
    before = time.perf_counter()
    stream = decoding.decode_sources(
        model,
        list(task.sources.values()),
        list(task.searches.values()),
        workers=run.workers,
        memory_mb=run.memory_mb,
        keep_frames=frames_folder(run),
        reuse_frames=run.reuse,
        in_order=True,
        until=until,
    )
    with closing(stream):
        for index, outputs, model_rows in stream:
            entry, now = Entry(sources[index], searches, pack(outputs)), time.perf_counter()
            yield Done(entry, model_rows, now - before)
            before = now


def quantizer_of(keys: ModelKeys) -> str | None:
    """How int8 is rounded here, which depends on the kind of CPU."""
    from decoding.kernels import int8

    return int8.quantizer(keys.device) if keys.precision == "int8" else None


def best_device() -> str:
    from decoding.hardware import auto_device

    return auto_device()


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def free_gpu_memory() -> None:
    """PyTorch keeps what it has freed, where no other process can use it."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def device_name(device: str) -> str:
    import torch

    if device.startswith("cuda") and torch.cuda.is_available():
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"{device} ({platform.machine()})" if device == "cpu" else device
