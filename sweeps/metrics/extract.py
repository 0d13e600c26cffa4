"""The key `extract`: the answer inside an output or a reference."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass

from decoding import InputError
from sweeps.display import elided
from sweeps.metrics.answer_finders import chosen_letter, last_boxed, last_match, last_number
from sweeps.records.corpus import Corpus

_LETTERS = "ABCDEFGHIJ"
_FIRST_INDEX = {"choice": 0, "choice0": 0, "choice1": 1}
_FINDERS: dict[str, Callable[[str], str]] = {
    "number": last_number,
    "boxed": last_boxed,
    **dict.fromkeys(_FIRST_INDEX, chosen_letter),
}
_FINAL_LINE = r"(?m)^#### (.+)\Z"  # GSM8K's
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")  # not a TeX command or a variable
_MOST_WORDS = 4  # in a reference that is the answer alone


@dataclass(frozen=True)
class Extractor:
    """Gives "" for a text with no answer. Without a name, each text is its own answer."""

    name: str | None = None

    def __post_init__(self) -> None:
        if self.name is None or self.is_built_in:
            return
        choices = "number, choice, boxed or a regular expression"
        if self.name.isalpha():  # a misspelling: such an expression has only one answer
            raise InputError(f"extract={self.name} must be {choices} with a group in brackets.")
        try:
            re.compile(self.name)
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"extract={self.name} is not {choices}: {error}.") from None

    @property
    def is_built_in(self) -> bool:
        """Then equal answers are spelled alike, and every mark in one counts."""
        return self.name in _FINDERS

    def __call__(self, output: str) -> str:
        if self.name is None:
            return output
        return _FINDERS[self.name](output) if self.is_built_in else last_match(self.name, output)

    def of_reference(self, reference: str) -> str:
        """As for an output, but a reference may also be an option's index or the answer alone."""
        bare = reference.strip()
        if self.name in _FIRST_INDEX:
            return dict(_numbered(_FIRST_INDEX[self.name])).get(bare) or self(reference)
        if (answer := self(reference)) or self.name == "number":
            return answer
        if self.name == "boxed" and (final := re.search(_FINAL_LINE, bare)):
            bare = final[1]
        if "\n" in bare or len(_WORD.findall(bare)) > _MOST_WORDS:
            return ""
        return self(f"\\boxed{{{bare}}}") if self.name == "boxed" else bare

    def check(self, corpus: Corpus) -> None:
        """Refuse references that no output could match."""
        if self.name is None:
            return
        rows = [row for row in zip(*corpus.references, strict=True) if any(map(str.strip, row))]
        given = {text.strip() for row in rows for text in row}
        if self.name == "choice" and "0" not in given and given & dict(_numbered(1)).keys():
            raise InputError(
                "The references number the options, and none is 0. Say whether A is 0 or 1, "
                "with extract=choice0 or extract=choice1."
            )
        if lacking := [row for row in rows if not any(map(self.of_reference, row))]:
            raise InputError(
                f"extract={self.name} finds no answer in {len(lacking):,} of the {len(rows):,} "
                f"references, such as {elided(max(lacking[0], key=len), 100)!r}. It must fit "
                "outputs and references alike."
            )

    @property
    def source(self) -> str:
        """Python that defines `extract(text)`, given `re` and `decimal.Decimal`."""
        finder = _FINDERS.get(self.name or "", last_match)
        needed = [last_number, last_boxed] if finder is last_boxed else [finder]
        call = f"{finder.__name__}({'' if self.is_built_in else f'{self.name!r}, '}text)"
        own = f"def extract(text: str) -> str:\n    return {call if self.name else 'text'}\n"
        return "\n\n".join([*map(inspect.getsource, needed if self.name else ()), own])


def _numbered(first: int) -> list[tuple[str, str]]:
    return [(str(index), letter) for index, letter in enumerate(_LETTERS, first)]


def kind_of_solutions(corpus: Corpus) -> str | None:
    """The `extract` to advise, if most references are worked solutions."""
    return _commonest(corpus, number=_FINAL_LINE, boxed=r"\\boxed\b")


def kind_of_answers(corpus: Corpus) -> str | None:
    """Likewise, if most are an answer alone."""
    return _commonest(corpus, number=r"\A-?\$?[\d,.]+\Z", choice=r"\A\(?[A-J]\)?\Z")


def _commonest(corpus: Corpus, **patterns: str) -> str | None:
    texts = corpus.references[0]
    for name, pattern in patterns.items():
        if 2 * sum(bool(re.search(pattern, text.strip())) for text in texts) > len(texts):
            return name
    return None
