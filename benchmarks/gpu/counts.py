"""Count one step's operators, bytes and synchronizations, with no GPU and no arithmetic.

The step runs on PyTorch's meta device, where tensors have shapes only. An operator is a call that
a GPU would launch, which for some is several kernels. Its bytes are what it reads plus what it
writes, whether or not a cache would serve them.
"""

import argparse
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.gpu.shapes import SHAPES, random_model
from decoding.kernels.devices import kernels_for
from decoding.kernels.gpu import plain
from decoding.models.checkpoint import Tensors
from decoding.models.families import bart, llama
from decoding.protocol import Source
from decoding.transformer.network import TransformerNetwork

SENTENCES, WIDTH, DEPTH, SOURCE, PROMPT = 400, 10, 12, 24, 270
_FUSED = ("attend", "attend_to_block", "best_tokens", "normalize", "rotate")
_ALLOCATING = {"empty", "empty_like", "new_empty"}
_GATHERING = {"index", "index_select", "gather"}  # read of their table only what they return
_SCATTERING = {"index_copy_", "index_put_", "index_fill_", "scatter_"}


def _bytes(tree: Any) -> int:
    """What is broadcast counts once."""
    tensors = (leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor))
    return sum(min(tensor.nbytes, tensor.untyped_storage().nbytes()) for tensor in tensors)


class Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._is_fused = False
        self.start()

    def start(self) -> None:
        self.operators = self.bytes = self.synchronizations = self.held = self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if (
            name == "to"
            and args[0].is_meta
            and torch.device("cpu") in (*args[1:2], *kwargs.values())
        ):
            self.synchronizations += 1
            self._add(_bytes(args[0]))
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        result = func(*args, **kwargs)
        made = [t for t in tree_leaves(result) if isinstance(t, Tensor) and t.is_meta]
        if self._is_fused or not made:
            return result
        given = [t.untyped_storage() for t in tree_leaves((args, kwargs)) if isinstance(t, Tensor)]
        fresh = [t for t in made if not any(t.untyped_storage() is own for own in given)]
        self._hold(fresh)
        if name in _GATHERING:
            self._add(_bytes(args[1:]) + 2 * _bytes(made))
        elif name in _SCATTERING:
            self._add(2 * _bytes(args[1:]))
        elif name == "copy_":
            self._add(_bytes(args))
        elif name not in _ALLOCATING and (fresh or func._schema.is_mutable):
            self._add(_bytes((args, kwargs, made)))
        return result

    def as_one_kernel(self, name: str, form: Callable[..., Any], *args: Any) -> Any:
        """In a Triton kernel's place: the plain form gives the shapes, and is not counted."""
        self._is_fused = True
        result = form(*args)
        self._is_fused = False
        read = _bytes(args)
        if name.startswith("attend"):  # only the queries, of the first argument's columns
            read += _bytes(result.mixed) - _bytes(args[0])
        if name == "attend":  # the entries on each row's list, and not the whole pool
            read += args[2].entries.numel() * args[1][0].nbytes - _bytes(args[1])
        if name == "attend_to_block":  # the block once for each tile of 64 rows and each head
            tiles = -(-len(args[0]) // 64) * args[3].count // args[1].shape[1]
            read += (tiles - 1) * _bytes(args[1])
        if name == "best_tokens":  # a lane again for each token taken, 32 bytes for each score
            read += len(args[0]) * args[1] * args[0].shape[1] // 32
        self._add(read + _bytes(result))
        self._hold([] if name == "rotate" else tree_leaves(result))
        return result

    def _add(self, touched: int) -> None:
        self.operators, self.bytes = self.operators + 1, self.bytes + touched

    def _hold(self, tensors: list[Tensor]) -> None:
        for storage in (tensor.untyped_storage() for tensor in tensors):
            self._change(storage.nbytes())
            weakref.finalize(storage, self._change, -storage.nbytes())

    def _change(self, size: int) -> None:
        self.held += size
        self.peak = max(self.peak, self.held)


def network_of(shape: str, precision: str) -> TransformerNetwork:
    model = random_model(shape, "meta")
    held = {name: torch.ones(1).expand(t.shape) for name, t in model.state_dict().items()}
    tensors = Tensors({name: tensor.detach for name, tensor in held.items()})
    config, family = model.config.to_dict(), bart if model.config.is_encoder_decoder else llama
    activation = family.activation_name(config).replace("swish", "silu")
    return TransformerNetwork(family.weights(config, tensors, activation), "meta", precision)


def batch_in_mid_search(network: TransformerNetwork) -> Any:
    """Every beam is full, and each row has extended a random one of its beam at every step."""
    random, sources = np.random.default_rng(0), []
    for own in random.integers(4, 9_000, (SENTENCES, SOURCE)).tolist():
        tokens = tuple(own if network.encoder else [*range(PROMPT), *own])
        sources.append(Source(tokens, SOURCE, (1,) if network.encoder else tokens))
    batch, sentences = network.for_sources(sources).new_batch(), np.arange(SENTENCES).repeat(WIDTH)
    batch.step(sentences[:0], sentences[:0], sources)
    for depth in range(DEPTH - 1):
        parents = sentences * WIDTH + random.integers(WIDTH, size=len(sentences))
        chosen = random.integers(4, 9_000, len(sentences))
        batch.step(np.sort(parents) if depth else sentences, chosen, [])
    return batch


def least(network: TransformerNetwork, batch: Any) -> tuple[int, int]:
    """Operators if only products and attention were launched, and bytes if only weights and
    cached entries were read, once each.
    """
    decoder, caches = network.decoder, (batch.outputs, batch.sources)
    entries = sum(len(np.unique(cache.entries)) for cache in caches)
    entries += 0 if network.encoder else PROMPT
    with Counter() as weights:  # what a step of one row reads is little else
        list(batch.tiles(np.arange(1)))
    per_layer = 8 if network.encoder else 5
    return per_layer * len(decoder.layers) + 1, weights.bytes + entries * network.token_bytes


@contextmanager
def _counting(fused: bool) -> Iterator[Counter]:
    counter = Counter()
    with ExitStack() as stack:
        for name in _FUSED if fused else ():
            one = partial(counter.as_one_kernel, name, getattr(plain, name))
            stack.enter_context(patch.object(plain, name, one))
        kernels_for.cache_clear()
        stack.callback(kernels_for.cache_clear)
        yield counter


class Step(NamedTuple):
    operators: int
    bytes: int
    synchronizations: int
    peak: int  # bytes held in passing
    budgeted: float  # for those
    least: tuple[int, int]


@torch.inference_mode()
def count(shape: str, precision: str, fused: bool) -> Step:
    with _counting(fused) as counter:
        network = network_of(shape, precision)
        batch, rows = batch_in_mid_search(network), np.arange(SENTENCES * WIDTH)
        counter.start()
        with counter:
            network.kernels.summarize(batch.tiles(rows), np.full((len(rows), 1), 2), WIDTH + 1)
        figures = counter.operators, counter.bytes, counter.synchronizations, counter.peak
        budgeted = len(rows) * network.footprint(Source((), 0), 0).per_row
        return Step(*figures, budgeted, least(network, batch))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu.counts", description=__doc__)
    parser.add_argument("--precision", default="bf16")
    parser.add_argument("--shapes", nargs="*", default=list(SHAPES), choices=list(SHAPES))
    arguments = parser.parse_args()
    print("| Shape | Form | Operators | GB touched | Synchronizations | MB in passing |")
    print("|---" * 6 + "|")
    for shape in arguments.shapes:
        for form in "plain", "Triton":
            step = count(shape, arguments.precision, form == "Triton")
            figures = step.operators, f"{step.bytes / 1e9:.1f}", step.synchronizations
            print(f"| {shape}", form, *figures, f"{step.peak / 1e6:,.0f} |", sep=" | ")
        operators, touched = step.least
        print(f"| {shape} | the least | {operators} | {touched / 1e9:.1f} | 1 | |")


if __name__ == "__main__":
    main()
