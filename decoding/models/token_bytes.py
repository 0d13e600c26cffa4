"""The bytes that each token adds to a text, which `stop_at` is matched against."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from decoding.protocol import Spelling

Token = TypeVar("Token", int, str)

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_SPACED_WORD = re.compile(rb" \w+")
# A byte-level vocabulary writes these bytes as themselves, and the others as U+0100 and onwards.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {
    chr(0x100 + place): byte for place, byte in enumerate(sorted({*range(256)} - {*_VISIBLE}))
}


def from_names(ids: Mapping[str, int], join: Callable[[list[str]], str]) -> Spelling:
    """For a vocabulary whose tokens have names, which `join` turns into text."""
    is_byte_level = join(["a", "Ġ", "Ċ", "a"]) == "a \na"
    has_byte_tokens, in_a_text = "<0x0A>" in ids, _speller(join, "a")

    def piece(name: str) -> bytes:
        if is_byte_level and _BYTE_OF.keys() >= set(name):
            return bytes(map(_BYTE_OF.__getitem__, name))
        if has_byte_tokens and (byte := _BYTE_TOKEN.fullmatch(name)):
            return bytes.fromhex(byte[1])
        return in_a_text(name)

    pieces = [b""] * (max(ids.values()) + 1)
    for name, index in ids.items():
        pieces[index] = piece(name)
    spaced = next((name for name in ids if _SPACED_WORD.fullmatch(pieces[ids[name]])), None)
    return Spelling(pieces, spaced is not None and not join([spaced]).startswith(" "))


def from_backend(tokenizer: Any) -> Spelling:
    """For a `tokenizers.Tokenizer`."""
    join = tokenizer.decoder.decode if tokenizer.decoder else " ".join
    return from_names(tokenizer.get_vocab(), join)


def from_texts(size: int, join: Callable[[Sequence[Sequence[int]]], list[str]]) -> Spelling:
    """For a vocabulary that only turns ids into text."""

    def text(tokens: list[int]) -> str:
        try:
            return join([tokens])[0]
        except Exception:  # a user's own code need not spell tokens that it never generates
            return ""

    word = next((token for token in range(size) if text([token]).isalnum()), 0)
    pieces = list(map(_speller(text, word), range(size)))
    spaced = next((token for token in range(size) if _SPACED_WORD.fullmatch(pieces[token])), None)
    return Spelling(pieces, spaced is not None and not text([spaced]).startswith(" "))


def _speller(join: Callable[[list[Token]], str], word: Token) -> Callable[[Token], bytes]:
    """Spells a token between two words, since a text may lose the spaces at its ends."""
    lead = join([word])
    tail = join([word, word]).removeprefix(lead)

    def piece(token: Token) -> bytes:
        if not (text := join([word, token, word])).endswith(tail):
            text = join([word, token]) + tail
        return text.removeprefix(lead).removesuffix(tail).encode(errors="replace")

    return piece
