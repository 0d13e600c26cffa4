"""BLEU's tokenizer, which also measures length, checked against the references' script."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain

from decoding import InputError
from sweeps.records import Corpus

_HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff]")
_KANA = re.compile("[\u3040-\u30ff]")
_HANGUL = re.compile("[\uac00-\ud7af]")
_OTHER_WORD = re.compile("[^\\W\\d\u3040-\ud7af\uf900-\ufaff]+")
_LANGUAGES = {"zh": "Chinese", "ja": "Japanese", "ko": "Korean"}
_OWN_TOKENIZER = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_LONG_CODES = {"zho": "zh", "cmn": "zh", "yue": "zh", "jpn": "ja", "kor": "ko"}
_NEED_SPACES = ("13a", "intl", "none")


class Tokenizer:
    def __init__(self, corpus: Corpus, name: str | None = None) -> None:
        from sacrebleu.metrics import BLEU

        self.script = cjk_script(corpus.references[0])
        self.name = name or _OWN_TOKENIZER.get(_target_language(corpus.langs), "13a")
        if self.name not in BLEU.TOKENIZERS:
            raise InputError(f"tokenize={name} is not one of {', '.join(BLEU.TOKENIZERS)}.")
        if self.script and not self._fits(corpus.references[0]):
            raise InputError(
                f"The references are mostly {_LANGUAGES[self.script]}, and BLEU's {self.name} "
                "tokenizer would give a wrong score. Name the language pair (langs, such as "
                f"en-{self.script}) or the tokenizer (tokenize: {_OWN_TOKENIZER[self.script]} "
                "or char)."
            )
        try:
            bleu = BLEU(tokenize=self.name, references=[[""]] * len(corpus.references))
        except (ImportError, OSError, RuntimeError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"BLEU's {self.name} tokenizer cannot start. {reason}") from error
        self.bleu_signature = str(bleu.get_signature())
        self._split = cache(lambda text: bleu.tokenizer(text).split())

    def __call__(self, text: str) -> list[str]:
        if self.name == "13a":
            # No rule of 13a looks across a space, and words repeat far more than sentences do.
            return list(chain.from_iterable(map(self._split, text.rstrip().split(" "))))
        return self._split(text.rstrip())

    def _fits(self, references: Sequence[str]) -> bool:
        if self.name == "none":  # for text that is already segmented
            words = " ".join(references).split()
            return sum(map(len, words)) < 3 * len(words)
        others = {name for script, name in _OWN_TOKENIZER.items() if script != self.script}
        return self.name not in (*_NEED_SPACES, *others)


def cjk_script(lines: Sequence[str]) -> str | None:
    """ "zh", "ja" or "ko" if such characters outnumber the words in other scripts."""
    text = " ".join(line[:500] for line in lines[:: max(1, len(lines) // 500)])
    han, kana, hangul = (len(script.findall(text)) for script in (_HAN, _KANA, _HANGUL))
    if han + kana + hangul <= len(_OTHER_WORD.findall(text)):
        return None
    if hangul > han + kana:
        return "ko"
    return "ja" if kana > 0.1 * han else "zh"


def _target_language(langs: str | None) -> str:
    """The target of "en-zh", "en-zh_CN", "en-zh-TW" or "eng_Latn-zho_Hans"."""
    code = re.split("[-_]", (langs or "").partition("-")[2])[0].lower()
    return _LONG_CODES.get(code, code)
