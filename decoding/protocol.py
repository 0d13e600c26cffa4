"""All that the search knows of a model. Importing this does not import torch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from decoding.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

Indices = NDArray[np.int64]
Columns = Mapping[str, Sequence[str]]  # for each of a prompt's {names}, a text for each sentence


@dataclass(frozen=True)
class TokenRules:
    """The tokens that a checkpoint needs treated specially."""

    eos: tuple[int, ...]
    forced_first: tuple[int, ...] = ()  # generated first, at no cost: BART's BOS, a language
    forced_last: int | None = None  # the only token allowed at the length limit
    banned: tuple[int, ...] = ()
    # As the first token only. Fingerprints hold the `repr`, which must not change.
    banned_first: tuple[int, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not self.eos:
            raise InputError("The model names no EOS token, so no output could end.")
        object.__setattr__(self, "eos", tuple(dict.fromkeys(self.eos)))

    @property
    def candidates_per_place(self) -> int:
        """With this many times a beam's width to choose from, EOS alone can never leave it short.

        Any number of tokens may complete a stop string, and a beam looks no further past those.
        """
        return 1 + len(self.eos)

    @property
    def special(self) -> tuple[int, ...]:
        last = () if self.forced_last is None else (self.forced_last,)
        banned = (*self.banned_first, *self.banned)
        return tuple(dict.fromkeys((*self.eos, *self.forced_first, *last, *banned)))


@dataclass(frozen=True)
class Source:
    """One sentence. Only its model reads `tokens`; all else goes by the properties.

    A source that is more than its tokens, such as audio, is a subclass that overrides those.
    """

    tokens: tuple[int, ...]  # what the model reads, with the prompt and special tokens
    length: int  # tokens of the sentence alone, for relative length limits
    context: tuple[int, ...] = ()  # what precedes the output: the start token, or an LM's prompt
    room: int | None = None  # most tokens that the model's positions leave for the output
    truncated: bool = False
    blank: bool = False  # the model reads nothing but its start and end tokens

    @property
    def identity(self) -> Any:
        """What the model reads, as JSON. Outputs are stored under it."""
        return self.tokens

    @property
    def seed(self) -> bytes:
        """Gives this source random draws of its own."""
        return np.array(self.tokens, "<i8").tobytes()

    @property
    def size(self) -> int:
        """The positions that the model must encode for it. Larger sources start first."""
        return len(self.tokens)


class Footprint(NamedTuple):
    """In bytes."""

    shared: float  # by all of a sentence's rows
    per_row: float
    scores: float = 0  # each whole copy of a row's scores that a search needs besides


class Size(NamedTuple):
    """A model's multiply-adds."""

    decoder: int  # for each token that it reads, or each of CTC's frames
    projection: int = 0  # for each row's scores
    encoder: int = 0  # for each position of a source
    # For each pair of positions. Only the fast decoder counts these.
    encoder_attention: int = 0
    cross_attention: int = 0
    decoder_attention: int = 0
    positions: int | None = None  # of every source, if all are padded to one length

    def work(self, source: Source) -> tuple[int, int]:
        """Once for this source, and for each of its rows.

        A row's attention to earlier output is left out, since stores do not hold rows' depths.
        """
        encoded, prompt = self.positions or source.size, max(len(source.context) - 1, 0)
        token = self.decoder + encoded * self.cross_attention
        once = encoded * (self.encoder + encoded * self.encoder_attention)
        once += prompt * token + prompt * (prompt + 1) // 2 * self.decoder_attention
        return once, token + prompt * self.decoder_attention + self.projection


class Deferred(Protocol):
    """A step's scores, computed on request. A row that is never requested can be no parent.

    Under a wide beam, or at a tie, a few rows are requested again.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    def tiles(self, rows: Indices) -> Iterator["Tensor"]:
        """These rows' scores, in the vocabulary's order: on a CPU, a few thousand at a time."""


@runtime_checkable
class Summarizing(Deferred, Protocol):
    """Scores whose summary costs less than their tiles."""

    def summarize(
        self, rows: Indices, named: Indices, keeps_first: NDArray, size: int
    ) -> tuple[Indices, NDArray]:
        """A `kernels.summary.Summary` of these rows.

        Its softmax holds with any named tokens banned, but for the first where `keeps_first`.
        """


_Scores = TypeVar("_Scores", bound="Tensor | Deferred", covariant=True)


class Batch(Protocol[_Scores]):
    """The prefixes in flight, one row each, and whatever the model caches about them."""

    def step(self, parents: Indices, tokens: Indices, admitted: Sequence[Source]) -> _Scores:
        """Next-token scores, float32 [len(parents) + len(admitted), vocabulary], on the device.

        Row i extends the previous step's row `parents[i]` by `tokens[i]`. `parents` never
        decreases, so a sentence's rows stay together. Each admitted source then adds one row, its
        empty prefix. Rows that are nobody's parent are gone for good. The caller may overwrite
        the result and is done with it before the next step.
        """


class Network(Protocol):
    """Shared, read-only weights. Several threads may each run their own batch."""

    @property
    def device(self) -> str:
        """A torch device name."""

    @property
    def admits_midway(self) -> bool:
        """Whether sources can join a running batch. If not, they come only with no `parents`."""

    @property
    def returns_logprobs(self) -> bool:
        """Whether scores are log-probabilities already, rather than logits."""

    @property
    def size(self) -> Size | None: ...

    def footprint(self, source: Source, length: int) -> Footprint:
        """About how much memory a sentence needs once its rows are `length` tokens long."""

    def new_batch(self) -> Batch["Tensor | Deferred"]: ...


@dataclass(frozen=True, eq=False)
class Spelling:
    pieces: Sequence[bytes]  # by token: what it adds to a text, in UTF-8, perhaps half a character
    drops_first_space: bool  # a text does not begin with its first token's space


@runtime_checkable
class PreparingNetwork(Network, Protocol):
    """A network that gains from seeing all the sources before any batch starts."""

    def for_sources(self, sources: Sequence[Source]) -> Network:
        """The same network, with the work done that these sources have in common."""

    @property
    def batch_memory(self) -> float | None:
        """The most bytes that its batches should take together on a CPU, unless the user says."""


class Tokenizer(Protocol):
    def encode(self, sentences: Sequence[Any], columns: Columns | None = None) -> list[Source]:
        """Raises `SourceTooLong` for a sentence that does not fit, unless told to truncate.

        Sentences are strings. For a model that `reads_audio` they are paths or `Clip`s.
        """

    def decode(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        """Text without special tokens. Called from one thread at a time."""

    def spell(self, source: Source) -> str:
        """A source as the model receives it, with its prompt and special tokens."""

    def spelling(self) -> Spelling:
        """Only `stop_at` needs it. The same object at every call."""


@dataclass(frozen=True)
class Model:
    network: Network
    tokenizer: Tokenizer
    rules: TokenRules
    # Keys of `Settings` that the checkpoint itself asks for. Under a preset's name: those that
    # its toolkit applies to this kind of model alone.
    generation: Mapping[str, Any]
    description: str = ""  # one line: the architecture, and the decoding path in use
    fingerprint: str | None = None  # hash of the weights' and tokenizer's content; None: unknown
    revision: str | None = None  # the hub's commit, if it came from there
    preset: str | None = None  # the preset that matches this model's own toolkit
    # How a sentence is framed for the model, as plain JSON: what a script needs to do the same.
    framing: Mapping[str, Any] = field(default_factory=dict)
    # The weights that a later load can take over, by what they were made from.
    lends: Mapping[object, Any] = field(default_factory=dict, repr=False)
    reads_audio: bool = False
    # While these files and folders stay as they are, or absent, its name loads the same model.
    origins: tuple[Path, ...] = ()  # none if that cannot be known
    size: Size | None = None  # None: unknown, as for a user's own model
