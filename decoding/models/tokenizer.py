"""Turning sentences into `Source`s: the prompt, special tokens and length limits of any model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from decoding.errors import InputError, SourceTooLong
from decoding.prompts import PLACEHOLDER, SOURCE, split_template
from decoding.protocol import Columns, Source, Spelling, TokenRules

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
    columns: tuple[str, ...] = field(default=(), repr=False)  # the template's other placeholders

    def as_stored(self) -> "Frame":
        """For the fingerprint. Where no output can run out of room, the limit changes none."""
        is_endless = self.start is None and self.positions is None
        return replace(self, source_limit=DEFAULT_SOURCE_LIMIT) if is_endless else self

    def as_json(self, rules: TokenRules, truncate: bool) -> dict[str, Any]:
        """The part of `Model.framing` that every kind of model has."""
        return {
            "template": self.template,
            **({"columns": list(self.columns)} if self.columns else {}),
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
        self._parts = split_template(frame.template, frame.columns)  # text, a name, text, ...
        self._capacity = frame.source_limit - len(frame.before) - len(frame.after)
        if sum(map(len, vocabulary.split(self._parts[::2]))) >= self._capacity:
            raise InputError(
                f"The prompt alone fills the model's {frame.source_limit:,} tokens. Shorten it."
            )

    def encode(self, sentences: Sequence[str], columns: Columns | None = None) -> list[Source]:
        filled = self._filled({**(columns or {}), SOURCE: sentences})
        alone = prompted = self._vocabulary.split(list(sentences))
        if self._frame.template != PLACEHOLDER:  # tokens can span the seams, so all is split anew
            prompted = self._vocabulary.split(list(map("".join, filled)))
        if size := self._frame.embeddings:
            for sentence, tokens in zip(sentences, prompted, strict=True):
                if max(tokens, default=0) >= size:
                    raise InputError(
                        f"The sentence {sentence[:40]!r} has token {max(tokens):,}, and the model "
                        f"knows {size:,}. Either it spells out a special token, or the tokenizer "
                        "does not belong to this model."
                    )
        return [
            self._source(index, filled[index], tokens, len(alone[index]))
            for index, tokens in enumerate(prompted)
        ]

    def decode(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        return self._vocabulary.join(outputs)

    def spell(self, source: Source) -> str:
        return self._vocabulary.spell(source.tokens)

    def spelling(self) -> Spelling:
        self._spelling = self._spelling or self._vocabulary.spelling()
        return self._spelling

    def _filled(self, columns: Columns) -> list[list[str]]:
        """For each sentence, the template's parts with each name replaced by its text."""
        count = len(columns[SOURCE])
        for name in self._frame.columns:
            if name not in columns or isinstance(columns[name], str) or len(columns[name]) != count:
                raise InputError(
                    f"The prompt has the placeholder {{{name}}}, which needs a column with a text "
                    f"for each sentence. To keep the braces as text, write {{{{{name}}}}}."
                )
        return [
            [columns[part][index] if place % 2 else part for place, part in enumerate(self._parts)]
            for index in range(count)
        ]

    def _source(self, index: int, filled: list[str], body: list[int], length: int) -> Source:
        frame, kept = self._frame, body
        if excess := max(len(body) - self._capacity, 0):
            # The longest text that was filled in loses its end. What follows it survives.
            place = max(range(1, len(filled), 2), key=lambda place: len(filled[place]))
            own, tail = self._vocabulary.split([filled[place], "".join(filled[place + 1 :])])
            if not self._truncate or (len(filled) > 3 and excess > len(own)):
                raise SourceTooLong(index, frame.source_limit + excess, frame.source_limit)
            kept = body[: len(body) - len(tail) - excess] + body[len(body) - len(tail) :]
            if self._parts[place] == SOURCE:
                length = max(length - excess, 0)
        tokens = (*frame.before, *kept, *frame.after)
        if not tokens and frame.start is None:
            raise InputError(
                "An empty sentence leaves the model nothing to continue. Add a prompt."
            )
        context = tokens if frame.start is None else frame.start
        # The last output token is never fed back, so it needs no position.
        room = None if frame.positions is None else frame.positions - len(context) + 1
        blank = not body and frame.start is not None and not frame.opens_with_language
        return Source(tokens, length, context, room, excess > 0, blank=blank)
