"""A language model's prompts: what many of them begin with is computed and stored once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from decoding.kernels.cpu.attention import Attended, Heads
from decoding.kernels.cpu.block_attention import Spans
from decoding.kernels.devices import kernels_for
from decoding.kernels.memory import to_device
from decoding.protocol import Indices
from decoding.transformer.layers import Attend, PackedStack

Tokens = tuple[int, ...]

# Each beginning costs every step a pass of its own, and its memory until the sweep ends.
_FEWEST_TOKENS, _SMALLEST_SHARE = 8, 1 / 8


@dataclass(frozen=True)
class Beginning:
    """Tokens that many prompts have from `start` on, after the same earlier ones."""

    tokens: Tokens  # from the very first
    start: int
    # By layer: [key or value, key heads, tokens from `start`, width]
    layers: list[Tensor] = field(default_factory=list, compare=False)

    def begins(self, prompt: Tokens) -> bool:
        return prompt[: len(self.tokens)] == self.tokens


class Beginnings:
    """Read-only, so that all batches can use them. Each follows those that it continues."""

    def __init__(self, parts: Sequence[Beginning] = ()) -> None:
        self.parts = parts
        self._ends = np.array([len(part.tokens) for part in parts], np.int64)

    def of(self, prompts: Sequence[Tokens]) -> np.ndarray:
        """[prompts, beginnings]: whether that prompt has that beginning."""
        has = [part.begins(prompt) for prompt in prompts for part in self.parts]
        return np.array(has, bool).reshape(len(prompts), len(self.parts))

    def lengths(self, has: np.ndarray) -> Indices:
        """How many of each prompt's tokens its beginnings cover."""
        return (has * self._ends).max(axis=1, initial=0)

    def covers(self, prompt: Tokens) -> int:
        return max((len(part.tokens) for part in self.parts if part.begins(prompt)), default=0)

    def reader(self, has: np.ndarray, positions: Indices, device: str) -> "Reader":
        """For rows at these positions, whose prompts have these beginnings."""
        attend_to_block = kernels_for(device).attend_to_block
        users = []
        for part, column in zip(self.parts, has.T, strict=True):
            if len(rows := np.flatnonzero(column)):
                firsts, end = np.zeros_like(rows), np.full_like(rows, len(part.tokens) - part.start)
                within = _spans(firsts, end, positions[rows] - part.start, device)
                users.append((part, within, None if column.all() else to_device(rows, device)))

        def read(layer: int, queries: Tensor, heads: Heads, attended: Attended) -> Tensor:
            for part, within, some in users:
                block, spans = part.layers[layer], within(heads.window)
                if some is None:
                    attended.absorb(attend_to_block(queries, block, spans, heads))
                else:
                    own = Attended(attended.mixed[some], attended.log_sums[some])
                    own.absorb(attend_to_block(queries[some], block, spans, heads))
                    attended.mixed[some], attended.log_sums[some] = own
            return attended.mixed

        return read


# Takes a layer's number, its queries and heads, and the attention to all that follows the
# beginnings. Returns the whole attention's result.
Reader = Callable[[int, Tensor, Heads, Attended], Tensor]


@torch.inference_mode()
def share(decoder: PackedStack, prompts: Sequence[Tokens], earlier: Beginnings) -> Beginnings:
    """The prompts' common beginnings. Those among the `earlier` ones are not computed again."""
    parts: list[Beginning] = []
    for part in _common(sorted(prompts), 0, max(2, _SMALLEST_SHARE * len(prompts))):
        # Equal tokens that were read in other parts would differ in their last bits.
        if [*_before(part, parts), part] == _before(part, earlier.parts):
            part = earlier.parts[earlier.parts.index(part)]
        else:
            part.layers.extend(_blocks(decoder, part, Beginnings(parts)))
        parts.append(part)
    return Beginnings(parts)


def _before(part: Beginning, parts: Sequence[Beginning]) -> list[Beginning]:
    return [each for each in parts if each.begins(part.tokens)]


def _blocks(decoder: PackedStack, part: Beginning, before: Beginnings) -> list[Tensor]:
    blocks: list[Tensor] = []

    def keep(_layer: int, keys_and_values: Tensor) -> None:
        blocks.append(as_block(keys_and_values, decoder).contiguous())

    read_prompts(decoder, [part.tokens], before, keep)
    return blocks


def read_prompts(
    decoder: PackedStack,
    prompts: Sequence[Tokens],
    beginnings: Beginnings,
    keep: Callable[[int, Tensor], None],
    attend_source: Attend | None = None,
) -> None:
    """Run the tokens that no beginning covers, and `keep` each layer's keys and values for them."""
    has = beginnings.of(prompts)
    covered = beginnings.lengths(has)
    owns = [prompt[start:] for prompt, start in zip(prompts, covered, strict=True)]
    counts = np.array([len(own) for own in owns])
    owner = np.repeat(np.arange(len(owns)), counts)  # each token's prompt
    places, firsts = np.arange(len(owner)), (counts.cumsum() - counts)[owner]
    positions = covered[owner] + places - firsts
    read = beginnings.reader(has[owner], positions, decoder.device)
    within = _spans(firsts, places + 1, places, decoder.device)

    def attend_self(layer: int, projected: Tensor) -> Tensor:
        heads = decoder.layers[layer].heads
        keys_and_values = projected[:, decoder.query_width :].to(decoder.cache_dtype)
        keep(layer, keys_and_values)
        block = as_block(keys_and_values, decoder)
        own = decoder.kernels.attend_to_block(projected, block, within(heads.window), heads)
        return read(layer, projected, heads, own)

    decoder.run(
        np.array([token for own in owns for token in own]), positions, attend_self, attend_source
    )


def _common(prompts: list[Tokens], start: int, fewest: float) -> Iterator[Beginning]:
    """What at least `fewest` of the sorted `prompts` share, beyond their first `start` tokens."""
    if len(prompts) < fewest:
        return
    first, last = prompts[0], prompts[-1]
    end = next((i for i, token in enumerate(first) if token != last[i]), len(first))
    if end - start >= _FEWEST_TOKENS:
        yield Beginning(first[:end], start)
        start = end
    longer = (prompt for prompt in prompts if len(prompt) > end)
    for _, branch in groupby(longer, key=lambda prompt: prompt[end]):
        yield from _common(list(branch), start, fewest)


def _spans(
    firsts: Indices, ends: Indices, places: Indices, device: str
) -> Callable[[int | None], Spans]:
    """Given a window: the part of each range of tokens that a row at that place sees."""

    @cache
    def within(window: int | None) -> Spans:
        seen = np.maximum(firsts, places + 1 - window) if window else firsts
        return Spans(np.stack([seen, ends], axis=1), device)

    return within


def as_block(keys_and_values: Tensor, decoder: PackedStack) -> Tensor:
    return keys_and_values.unflatten(1, (2, decoder.key_heads, -1)).permute(1, 2, 0, 3)
