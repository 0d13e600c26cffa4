"""Recognizing a language in `langs` and in a column's name."""

import re

DEFAULT_LANGS = "en-de"

_OTHER_NAMES = {
    "ar": "ara arb arabic",
    "cs": "ces czech",
    "de": "deu ger german deutsch",
    "en": "eng english englisch",
    "es": "spa spanish español",
    "fi": "fin finnish",
    "fr": "fra fre french français",
    "hi": "hin hindi",
    "it": "ita italian",
    "ja": "jpn japanese",
    "ko": "kor korean",
    "nl": "nld dutch",
    "pl": "pol polish",
    "pt": "por portuguese",
    "ro": "ron romanian",
    "ru": "rus russian",
    "tr": "tur turkish",
    "uk": "ukr ukrainian",
    "zh": "zho chinese",
}
CODES = {name: code for code, names in _OTHER_NAMES.items() for name in (code, *names.split())}


def language_code(name: str) -> str:
    """`de` for `de`, `DE`, `de-AT`, `deu_Latn` or `German`. Other names are only lowercased."""
    name = name.strip().lower()
    tagged = re.fullmatch(r"([a-z]{2,3})[-_](?:[a-z]{2}|latn|cyrl|han[stg]|arab|deva|jpan)", name)
    return CODES.get(tagged[1] if tagged else name, name)


def language_pair(langs: str | None) -> tuple[str, str]:
    source, _, target = (langs or DEFAULT_LANGS).partition("-")
    return language_code(source), language_code(target)
