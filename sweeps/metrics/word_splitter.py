"""BLEU's tokenizer, which also measures length, checked against the references' script."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

import regex

from decoding import InputError
from decoding.languages import language_code
from sweeps.metrics.extract import Extractor
from sweeps.metrics.normalizer import Normalizer
from sweeps.records.corpus import Corpus
from sweeps.records.task import TEXT, Task

UNSPACED = "unspaced"  # Thai, Lao, Khmer, Burmese, Tibetan and the like

_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_HANGUL = regex.compile(r"\p{Hangul}")
_UNSPACED = r"\p{Line_Break=Complex_Context}\p{Tibetan}\p{Javanese}\p{Balinese}\p{Yi}"
_UNSPACED_SYLLABLE = regex.compile(f"[{_UNSPACED}]{{1,3}}")
_NO_SPACES = rf"[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}ー{_UNSPACED}]"
_OTHER_WORD = regex.compile(
    rf"[[\p{{L}}\p{{M}}]--[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}\p{{Hangul}}{_UNSPACED}]]+",
    regex.V1,
)
_DESCRIPTIONS = {"zh": "Chinese", "ja": "Japanese", "ko": "Korean"}
_OWN_TOKENIZER = {"zh": "zh", "yue": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_NEED_SPACES = ("13a", "intl", "none")


class WordSplitter:
    """Unless it is `for_bleu`, the script alone chooses one that fits and needs no dictionary."""

    def __init__(
        self,
        corpus: Corpus,
        name: str | None = None,
        lowercase: bool = False,
        normalizer: str | None = None,
        task: Task = TEXT,
        for_bleu: bool = True,
        extract: str | None = None,
    ) -> None:
        from sacrebleu.metrics import BLEU

        self.lowercase, self.extract = lowercase, Extractor(extract)
        self.script = special_script(corpus.references[0])
        self.language = target = language_code((corpus.langs or "").rpartition("-")[2])
        unspaced = _NO_SPACES if self.script in ("zh", "ja", UNSPACED) else None
        self.normalizer, self.task = Normalizer(normalizer, target, unspaced), task
        by_character = self.script == UNSPACED or (task.normalizes_words and self.script)
        usual = "char" if by_character else _OWN_TOKENIZER.get(target or "", "13a")
        if not (for_bleu or by_character) and (self.script or usual.endswith("mecab")):
            usual = "zh" if self.script == "zh" else "char"
        self.name = name or usual
        if self.name not in BLEU.TOKENIZERS:
            raise InputError(f"tokenize={name} is not one of {', '.join(BLEU.TOKENIZERS)}.")
        if self.script and not self._fits(corpus.references[0]):
            raise InputError(self._misfit(self.script))

        # A signature states the number of references, which sacreBLEU counts in these.
        count = len(corpus.references)
        varies = len({len(each) for each in references_by_sentence(corpus)}) > 1
        further: Any = ["", None if varies else ""]
        self.blank_references: list[list[str]] = [["", ""], *[further] * (count - 1)]
        try:
            bleu = BLEU(lowercase, tokenize=self.name, references=self.blank_references)
        except (ImportError, OSError, RuntimeError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"BLEU's {self.name} tokenizer cannot start. {reason}") from error
        self.bleu_signature = str(bleu.get_signature())
        self._split = cache(lambda text: bleu.tokenizer(text).split())
        self.split_signature = f"|split:{self.name}" * bool(self.script)

    def __call__(self, text: str) -> list[str]:
        if self.name == "13a":
            # No rule of 13a looks across a space, and words repeat far more than sentences do.
            return list(chain.from_iterable(map(self._split, text.rstrip().split(" "))))
        return self._split(text.rstrip())

    def length(self, text: str) -> int:
        return len(self.normalizer.words(text) if self.task.normalizes_words else self(text))

    def _fits(self, references: Sequence[str]) -> bool:
        if self.name == "none":  # for text that is already segmented
            words = " ".join(references).split()
            return sum(map(len, words)) < (8 if self.script == UNSPACED else 3) * len(words)
        others = set(_OWN_TOKENIZER.values()) - {_OWN_TOKENIZER.get(self.script or "")}
        return self.name not in (*_NEED_SPACES, *others)

    def _misfit(self, script: str) -> str:
        wrong = f"and BLEU's {self.name} tokenizer would give a wrong score."
        if script == UNSPACED:
            return f"The references have no spaces between words, {wrong} Use tokenize=char."
        return (
            f"The references are mostly {_DESCRIPTIONS[script]}, {wrong} Name the language pair "
            f"(langs, such as en-{script}) or the tokenizer (tokenize: {_OWN_TOKENIZER[script]} "
            "or char)."
        )


def references_by_sentence(corpus: Corpus) -> list[list[str]]:
    """[sentence, reference], without the blank ones, unless a sentence has no other."""
    rows = zip(*corpus.references, strict=True)
    return [[text for text in row if text.strip()] or [""] for row in rows]


def special_script(lines: Sequence[str]) -> str | None:
    """The script, if most of the text does not split into words at spaces and punctuation.

    It is "zh", "ja", "ko" or `UNSPACED`.
    """
    text = " ".join(line[:500] for line in lines[:: max(1, len(lines) // 500)])
    han, kana, hangul, unspaced, others = (
        len(pattern.findall(text))
        for pattern in (_HAN, _KANA, _HANGUL, _UNSPACED_SYLLABLE, _OTHER_WORD)
    )
    if han + kana + hangul + unspaced <= others:
        return None
    if unspaced > han + kana + hangul:
        return UNSPACED
    if hangul > han + kana:
        return "ko"
    return "ja" if kana > 0.1 * han else "zh"
