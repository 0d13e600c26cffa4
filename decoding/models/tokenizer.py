"""Turning sentences into `Source`s: the prompt, special tokens and length limits of any model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from decoding.errors import InputError, SourceTooLong
from decoding.load_keys import PLACEHOLDER
from decoding.protocol import Source, Spelling, TokenRules

# For models that state no limit. Attention's memory grows with the square of a source's length.
DEFAULT_SOURCE_LIMIT = 4_096


class Vocabulary(Protocol):
    def split(self, texts: list[str]) -> list[list[int]]:
        """Token ids, with no special tokens added."""

    def join(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        """Text, with special tokens left out."""

    def spell(self, tokens: Sequence[int]) -> str:
        """A source's text, with special and unknown tokens showing."""

    def spelling(self) -> Spelling:
        """Of the tokens of an output."""


@dataclass(frozen=True)
class Frame:
    """What a model expects around a sentence, and how much fits.

    Its `repr` is part of every model's fingerprint: to change that is to lose all stored outputs.
    """

    template: str = PLACEHOLDER
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    start: tuple[int, ...] | None = None  # the decoder's first input; None: the source itself
    source_limit: int = DEFAULT_SOURCE_LIMIT
    positions: int | None = None  # the decoder's
    embeddings: int | None = None  # a source's ids stay below this
    opens_with_language: bool = field(default=False, repr=False)  # `before` holds such a token

    def as_json(self, rules: TokenRules, truncate: bool) -> dict[str, Any]:
        """The part of `Model.framing` that every kind of model has."""
        return {
            "template": self.template,
            "before": list(self.before),
            "after": list(self.after),
            "has_encoder": self.start is not None,
            "start": self.start[0] if self.start else None,
            "forced_first": list(rules.forced_first),
            "forced_last": rules.forced_last,
            "eos": list(rules.eos),
            "banned": list(rules.banned),
            "source_limit": self.source_limit,
            "positions": self.positions,
            "truncate": truncate,
        }


class FramedTokenizer:
    def __init__(self, vocabulary: Vocabulary, frame: Frame, truncate: bool) -> None:
        self._vocabulary = vocabulary
        self._frame = frame
        self._truncate = truncate
        self._spelling: Spelling | None = None
        self._lead, _, self._tail = frame.template.partition(PLACEHOLDER)
        self._capacity = frame.source_limit - len(frame.before) - len(frame.after)
        lead, tail = vocabulary.split([self._lead, self._tail])
        self._tail_length = len(tail)
        if len(lead) + len(tail) >= self._capacity:
            raise InputError(
                f"The prompt alone fills the model's {frame.source_limit:,} tokens. Shorten it."
            )

    def encode(self, sentences: Sequence[str]) -> list[Source]:
        alone = prompted = self._vocabulary.split(list(sentences))
        if self._lead or self._tail:  # tokens can span the seams, so the whole text is split anew
            prompted = self._vocabulary.split([self._lead + s + self._tail for s in sentences])
        if size := self._frame.embeddings:
            for sentence, tokens in zip(sentences, prompted, strict=True):
                if max(tokens, default=0) >= size:
                    raise InputError(
                        f"The sentence {sentence[:40]!r} has token {max(tokens):,}, and the model "
                        f"knows {size:,}. Either it spells out a special token, or the tokenizer "
                        "does not belong to this model."
                    )
        return [
            self._source(index, tokens, len(alone[index])) for index, tokens in enumerate(prompted)
        ]

    def decode(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        return self._vocabulary.join(outputs)

    def spell(self, source: Source) -> str:
        return self._vocabulary.spell(source.tokens)

    def spelling(self) -> Spelling:
        self._spelling = self._spelling or self._vocabulary.spelling()
        return self._spelling

    def _source(self, index: int, body: list[int], length: int) -> Source:
        frame = self._frame
        excess = max(len(body) - self._capacity, 0)
        if excess and not self._truncate:
            raise SourceTooLong(index, frame.source_limit + excess, frame.source_limit)
        sentence_end = len(body) - self._tail_length  # what follows the sentence survives a cut
        kept = body[: sentence_end - excess] + body[sentence_end:] if excess else body
        tokens = (*frame.before, *kept, *frame.after)
        if not tokens and frame.start is None:
            raise InputError(
                "An empty sentence leaves the model nothing to continue. Add a prompt."
            )
        context = tokens if frame.start is None else frame.start
        # The last output token is never fed back, so it needs no position.
        room = None if frame.positions is None else frame.positions - len(context) + 1
        blank = not body and frame.start is not None and not frame.opens_with_language
        return Source(tokens, max(length - excess, 0), context, room, excess > 0, blank=blank)
