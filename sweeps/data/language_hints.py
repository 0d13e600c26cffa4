"""What the names and fields of files say about their languages."""

import re
from collections.abc import Iterable
from pathlib import Path

from decoding.languages import is_language_tag, language_code, short_spelling

Direction = tuple[str | None, str | None]  # the source's language and the target's

# Codes that are more often something else: an id, a number, machine translation, the "source
# language" and "target language". They count only where `langs` or a pair has them too.
_DOUBTFUL = {"id", "no", "mt", "sl", "tl", "my", "so", "cat", "ind"}
_CODE = r"[a-z]{2,3}(?:_[A-Z][A-Za-z]{1,3})?"
_PAIR = re.compile(rf"(?<![A-Za-z])(?=(({_CODE})[-_2]({_CODE}))(?![A-Za-z]))")
_ENDINGS = re.compile(
    r"(\.(gz|txt|text|[tc]sv|jsonl?|ndjson|sgml?|xml|parquet|xlsx|dev|devtest|test|(de)?tok))+$",
    re.I,
)
_NO_LANGUAGE = ("any", "all", "und", "mul", "src", "tgt", "trg", "ref")


def sides(langs: str | None) -> Direction:
    source, _, target = (langs or "").partition("-")
    return source or None, target or None


def pair_name(source: str, target: str) -> str:
    return f"{short_spelling(source)}-{short_spelling(target)}"


def same(spelling: str, other: str) -> bool:
    return identity(spelling) == identity(other)


def identity(spelling: str) -> str:
    """The same for every spelling of a language, even of one that the table lacks."""
    return language_code(spelling) or re.split("[-_]", spelling.strip().lower())[0]


def closest(wanted: str, spellings: Iterable[str]) -> set[str]:
    """Those that mean the wanted language: `pt-BR` alone for `pt_BR`, `pt-PT` too for `pt`."""
    alike = {spelling for spelling in spellings if same(spelling, wanted)}
    exact = wanted.lower().replace("-", "_")
    return {spelling for spelling in alike if spelling.lower().replace("-", "_") == exact} or alike


def word_language(word: str, expected: Direction = (None, None)) -> str | None:
    """`word` itself, if as part of a file's or a column's name it means a language."""
    if word.lower() in (side.lower() for side in expected if side):
        return word
    return word if is_language_tag(word) and word.lower() not in _DOUBTFUL else None


def field_language(value: str | None) -> str | None:
    """The language in a field that is meant for one, where even an unknown code counts."""
    value = (value or "").strip()
    is_code = re.fullmatch(r"[A-Za-z]{2,3}([-_]\w{2,8})*", value)
    return value if language_code(value) or (is_code and value not in _NO_LANGUAGE) else None


def pair_in(text: str) -> Direction:
    """("en", "de") for `news.en-de.tsv`, and nothing for `de-DE` or `no-id`."""
    pairs = {
        (source, target)
        for _, source, target in _PAIR.findall(text)
        if is_language_tag(source) and is_language_tag(target) and not same(source, target)
        if not {source, target} <= _DOUBTFUL
    }
    return pairs.pop() if len(pairs) == 1 else (None, None)


def name_language(path: Path) -> str | None:
    """The language with which a name ends: `test.de-en.de`, `ref.zho-CN.txt`, `eng_Latn.dev`."""
    pair = pair_in(path.name)
    name = _ENDINGS.sub("", path.name)
    if all(pair):
        name = re.sub("[-_2]".join(map(str, pair)), "*", name)
    words = re.split("[-_ ]", name.rpartition(".")[2])
    return word_language("_".join(words[-2:]), pair) or word_language(words[-1], pair)
