"""Checking our own readers against transformers, once for each checkpoint.

What transformers loads is what we decode. It takes seconds to import, so verdicts are remembered
until the checkpoint, our code or the libraries change.
"""

import random
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, is_dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from decoding.hashes import file_hash, fingerprint
from decoding.kernels.mel import HOP
from decoding.models.checkpoint import Checkpoint, Tensors
from decoding.models.files import changed
from decoding.models.tokenizer import Frame
from decoding.models.vocabularies import HubVocabulary, Ids, TransformersVocabulary
from decoding.notes import Note
from decoding.protocol import Network, Source, Spelling
from decoding.transformer.network import TransformerNetwork
from decoding.transformer.weights import Layers, TransformerWeights

# Spacing, special tokens, and the characters that normalizers and pre-tokenizers treat apart.
_AWKWARD = ["", "  two  spaces\tand a tab ", "a </s> b<pad>", "I do n't , 你好 ! ﬁ ▁x 3.14"]
_AWKWARD += [f"a{chr(code)}b" for code in (*range(0x20, 0x180), *range(0x2000, 0x2030))]

# Long enough to reach T5's far relative positions.
_SOURCE_TOKENS, _STEPS = 136, 20
# Of log-probabilities. Rounding alone moves flan-t5-base's, which reach -60, by 3e-4.
_TOLERANCE: Any = {"atol": 1e-3, "rtol": 1e-4}


class CheckedVocabulary:
    """Our reading of a tokenizer for as long as it equals transformers', and then theirs."""

    def __init__(self, checkpoint: Checkpoint, ours: HubVocabulary, outputs: int | None) -> None:
        """`outputs` is the size of the decoder's vocabulary, if it has one of its own."""
        self._checkpoint, self._ours = checkpoint, ours
        self._loaded: TransformersVocabulary | None = None
        self._compared: set[int] = set()  # a program may decode the same sentences many times
        self._note = Note("tokenizer", checkpoint.small_hashes, _readers())
        self._verdict = self._note.read()
        if self._verdict is None:
            self._probe(outputs)

    @property
    def joins_alike(self) -> bool:
        """Whether ours turns tokens into the same text."""
        return self._verdict["joins"]

    def special_tokens(self) -> tuple[Ids, Ids]:
        return self._trusted().special_tokens()

    def tokens(self) -> Collection[str]:
        return self._trusted().tokens()

    def spell(self, tokens: Sequence[int]) -> str:
        return self._trusted().spell(tokens)

    def spelling(self) -> Spelling:
        return self._trusted().spelling()

    def join(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        return self._trusted().join(outputs)

    def split(self, texts: list[str]) -> list[list[int]]:
        """Compares the first run's sentences, and later any with a character not met before."""
        if self._trusted() is not self._ours:
            return self._theirs().split(texts)
        ours, met = self._ours.split(texts), set(self._verdict["characters"])
        new = set().union(*texts) - met
        if not (new or self._loaded) or hash(tuple(texts)) in self._compared:
            return ours
        theirs = self._theirs().split(texts)
        self._compared.add(hash(tuple(texts)))
        if new or ours != theirs:
            self._verdict |= {"splits": ours == theirs, "characters": "".join(met | new)}
            self._note.write(self._verdict)
        return theirs

    def _probe(self, size: int | None) -> None:
        """Join every token of the vocabulary, and split the result again."""
        ours, theirs = self._ours, self._theirs()
        count = len(theirs.tokenizer)
        ids = list(range(min(count, size or count)))
        random.Random(0).shuffle(ids)
        outputs = [ids[start : start + 16] for start in range(0, len(ids), 16)]
        texts = theirs.join(outputs)
        self._verdict = {"joins": ours.join(outputs) == texts, "characters": ""}
        try:
            self._verdict["splits"] = ours.special_tokens() == theirs.special_tokens()
            self.split(texts + _AWKWARD)
        except Exception:  # a tokenizer with no unknown token raises at a strange character
            self._verdict["splits"] = False
        self._note.write(self._verdict)

    def _trusted(self) -> HubVocabulary:
        return self._ours if self._verdict["splits"] and self.joins_alike else self._theirs()

    def _theirs(self) -> TransformersVocabulary:
        """This may first be needed long after loading, when training has rewritten the folder."""
        if self._loaded is None:
            home = self._checkpoint
            loaded = TransformersVocabulary(home)
            if Checkpoint(home.name, home.folder).small_hashes != home.small_hashes:
                raise changed(home.name)
            self._loaded = loaded
        return self._loaded


def decoder_agrees(
    checkpoint: Checkpoint,
    frame: Frame,
    weights: TransformerWeights,
    build: Callable[[], TransformerNetwork],
    depth: int | None = None,
) -> bool:
    """Whether the float32 network from `build` scores as the model's own forward pass does.

    With a `depth`, the weights are only that many layers of each stack, without an adapter.
    """

    def compare() -> bool:
        from decoding.models.pretrained import open_model

        alike = _hears_alike if weights.convolutions else _scores_alike
        return alike(partial(open_model, checkpoint, torch.float32, depth), build, weights, frame)

    outline = list(_outline(weights))
    return checkpoint.remembered(compare, "weights", checkpoint.hashes, _readers(), outline)


def every_layer_agrees(
    checkpoint: Checkpoint,
    frame: Frame,
    mapping: Callable[[dict[str, Any], Tensors], TransformerWeights],
) -> bool:
    """Whether `mapping` is right at a language model's full depth, tried on a narrow twin of it."""

    def compare() -> bool:
        from decoding.models.pretrained import narrow_twin

        twin = narrow_twin(checkpoint)
        tensors = Tensors({name: tensor.detach for name, tensor in twin.state_dict().items()})
        weights = mapping(twin.config.to_dict(), tensors)
        build = partial(TransformerNetwork, weights, "cpu", "fp32")
        return _scores_alike(lambda: twin, build, weights, frame)

    return checkpoint.remembered(compare, "layers", checkpoint.small_hashes, _readers())


def _scores_alike(
    open_theirs: Callable[[], Any],
    build: Callable[[], TransformerNetwork],
    weights: TransformerWeights,
    frame: Frame,
) -> bool:
    """Each model is made only when it runs, so that the two are not in memory together."""
    from decoding.models.forward_pass import General

    size = min(len((weights.encoder or weights.decoder).embedding), len(weights.projection.weight))
    ids = np.random.default_rng(0).integers(4, size, _SOURCE_TOKENS + _STEPS)  # past padding
    tokens = tuple(ids[_STEPS:][: frame.source_limit].tolist())
    source = Source(tokens, len(tokens), frame.start or tokens)
    room = frame.positions - len(source.context) if frame.positions else _STEPS
    forced = ids[: min(_STEPS, room)]
    expected = _forced(General(open_theirs(), "cpu"), source, forced)
    half = replace(source, context=source.context[: len(tokens) // 2 + 1])  # a shared beginning
    found = _forced(copy(build()).for_sources([source, half]), source, forced)
    return found.shape == expected.shape and found.allclose(expected, **_TOLERANCE)


def _hears_alike(
    open_theirs: Callable[[], Any],
    build: Callable[[], TransformerNetwork],
    weights: TransformerWeights,
    frame: Frame,
) -> bool:
    """On a moment of noise, through transformers' own spectrogram."""
    from decoding.models.pretrained import whisper_logprobs

    assert frame.start and frame.positions
    rng = np.random.default_rng(0)
    noise = rng.uniform(-0.1, 0.1, frame.source_limit * HOP).astype(np.float32)
    steps = min(_STEPS, frame.positions - len(frame.start))
    forced = rng.integers(4, len(weights.projection.weight), steps)
    expected = whisper_logprobs(open_theirs(), noise, [*frame.start, *forced.tolist()])
    found = _forced(build(), _Samples((), 0, frame.start, held=noise), forced)
    return found.allclose(expected[-len(found) :], **_TOLERANCE)


@dataclass(frozen=True, kw_only=True)
class _Samples(Source):
    held: np.ndarray

    def samples(self, rate: int) -> np.ndarray:
        return self.held


def _forced(network: Network, source: Source, tokens: np.ndarray) -> Tensor:
    """Log-probabilities [1 + tokens, vocabulary] along one output."""
    batch, row = network.new_batch(), np.zeros(1, np.int64)
    steps = [(row[:0], row[:0], [source]), *((row, row + token, []) for token in tokens)]
    rows = []
    for step in steps:
        scores = batch.step(*step)
        tiles = [scores] if isinstance(scores, Tensor) else list(scores.tiles(row))
        rows.append(torch.cat(tiles, dim=1).log_softmax(dim=1))
    return torch.cat(rows)


def _outline(part: Any) -> Iterator[object]:
    """A few numbers of each tensor, and every other value: what the mapping put where."""
    if isinstance(part, Tensor):
        yield part.shape, part.take(torch.arange(0, part.numel(), part.numel() // 7 + 1)).tolist()
    elif is_dataclass(part) or isinstance(part, tuple | Layers):
        for inner in vars(part).values() if is_dataclass(part) else part:
            yield from _outline(inner)
    else:
        yield part


@cache
def _readers() -> str:
    """A hash of all the code, ours and theirs, that a verdict is about."""
    package = Path(__file__).parents[1]
    folders = ("models", "transformer", "kernels")
    files = sorted(file for folder in folders for file in (package / folder).rglob("*.py"))
    libraries = ("transformers", "tokenizers", "sentencepiece", "torch")
    return fingerprint([*map(file_hash, files)], [*map(version, libraries)])
