"""The words that WER and CER compare: a transcript without the choices of whoever wrote it down."""

import unicodedata
from collections.abc import Callable
from functools import cache

import regex

from decoding.imports import speech_package

_TAG = regex.compile(r"\[[^\[\]]*\]|<[^<>]*>")  # [noise], <unk>
_APOSTROPHES = str.maketrans("’ʼ", "''")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:'[\p{L}\p{M}\p{N}]+)*")
_INVISIBLE = regex.compile(r"[\p{Cf}--\u200b]", regex.V1)  # joiners, soft hyphens
_DOTLESS = str.maketrans("Iİ", "ıi")


class Normalizer:
    """`unspaced` matches each character that counts as a word, in scripts without spaces."""

    def __init__(self, name: str | None, language: str | None, unspaced: str | None) -> None:
        self.name = name or ("english" if language == "en" else "basic")
        self._is_turkic = language in ("tr", "az")
        self._character = unspaced and regex.compile(rf"(?={unspaced})\X")
        self.signature = f"norm:{self.name}" + "|split:char" * bool(unspaced)
        self.words = cache(self._words)

    def characters(self, text: str) -> str:
        return ("" if self._character else " ").join(self.words(text))

    def _words(self, text: str) -> list[str]:
        if self.name == "english":  # which would split "don’t" and not "don't"
            text = _english()(text.translate(_APOSTROPHES))
        elif self.name == "basic":
            text = self._basic(text)
        return (self._character.sub(r" \g<0> ", text) if self._character else text).split()

    def _basic(self, text: str) -> str:
        """Whisper's own for other languages also drops marks, and with them Indic vowels."""
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", _TAG.sub(" ", text)))
        text = (text.translate(_DOTLESS) if self._is_turkic else text).casefold()
        return " ".join(_WORD.findall(unicodedata.normalize("NFC", text).translate(_APOSTROPHES)))


@cache
def _english() -> Callable[[str], str]:
    return speech_package("whisper_normalizer.english").EnglishTextNormalizer()
