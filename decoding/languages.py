"""Languages, however a user, a file or a model spells them: `de`, `deu_Latn`, `German`."""

import re
from collections.abc import Iterable

# Our code, the English name, and other spellings. Those that models use come first.
_TABLE = """
af Afrikaans afr; am Amharic amh; ar Arabic ara arb_Arab arb; az Azerbaijani aze azj;
be Belarusian bel; bg Bulgarian bul; bn Bengali ben; bs Bosnian bos; ca Catalan cat;
cs Czech ces cze; cy Welsh cym; da Danish dan; de German deu ger Deutsch; el Greek ell gre;
en English eng Englisch; eo Esperanto epo; es Spanish spa Español; et Estonian est; eu Basque eus;
fa Persian fas pes; fi Finnish fin; fr French fra fre Français; ga Irish gle; gl Galician glg;
gu Gujarati guj; ha Hausa hau; he Hebrew heb; hi Hindi hin; hr Croatian hrv; hu Hungarian hun;
hy Armenian hye; id Indonesian ind; ig Igbo ibo; is Icelandic isl; it Italian ita Italiano;
ja Japanese jpn; jv Javanese jav; ka Georgian kat; kk Kazakh kaz; km Khmer khm; kn Kannada kan;
ko Korean kor; ky Kyrgyz kir; lo Lao lao; lt Lithuanian lit; lv Latvian lav lvs; mk Macedonian mkd;
ml Malayalam mal; mn Mongolian mon khk; mr Marathi mar; ms Malay msa zsm; mt Maltese mlt;
my Burmese mya; nb Norwegian nob; ne Nepali nep npi; nl Dutch nld dut Nederlands;
no Norwegian nor nob; pa Punjabi pan; pl Polish pol; ps Pashto pus pbt; pt Portuguese por Português;
ro Romanian ron rum; ru Russian rus; si Sinhala sin; sk Slovak slk; sl Slovenian slv; so Somali som;
sq Albanian sqi als; sr Serbian srp; sv Swedish swe Svenska; sw Swahili swa swh; ta Tamil tam;
te Telugu tel; th Thai tha; tl Tagalog tgl; tr Turkish tur; uk Ukrainian ukr; ur Urdu urd;
uz Uzbek uzb uzn; vi Vietnamese vie; xh Xhosa xho; yo Yoruba yor; yue Cantonese;
zh Chinese zho_Hans cmn_Hans zh_CN zho cmn chi; zu Zulu zul
"""
_ROWS = {row[0]: row for row in map(str.split, _TABLE.split(";"))}
_CODES = {spelling.lower(): code for code, row in reversed(_ROWS.items()) for spelling in row}
_CODES["norwegian"] = "no"

_SCRIPTS = "latn|cyrl|arab|deva|beng|ethi|grek|hebr|han[gst]|jpan|kore|khmr|laoo|mymr|thai|tibt"
_SCRIPTS += "|armn|geor|gujr|guru|knda|mlym|orya|sinh|taml|telu"
_TAG = re.compile(rf"([a-z]{{2,3}})(?:[-_]({_SCRIPTS}))?(?:[-_]([a-z]{{2}}|\d{{3}}))?")
# A region or script is dropped, but for these: the usual one would give text in other letters.
_TRADITIONAL = ["zho_Hant", "cmn_Hant", "zh_Hant", "zh_TW"]
_OTHER_SCRIPTS = {
    **{("zh", mark): _TRADITIONAL for mark in ("hant", "tw", "hk")},
    ("sr", "latn"): ["srp_Latn", "sr_Latn"],
    ("ar", "latn"): ["arb_Latn", "ara_Latn"],
}


def language_code(spelling: str) -> str | None:
    """`de` for `DE`, `ger`, `de-AT`, `deu_Latn` or `Deutsch`. None for what is not in the table.

    `id` and `no` are languages here: ask only about text that is meant to name one.
    """
    return _CODES.get(_split(spelling)[0])


def language_name(spelling: str) -> str | None:
    code = language_code(spelling)
    return _ROWS[code][1] if code else None


def short_spelling(spelling: str) -> str:
    """As one side of `langs`: `fr` for `fr-FR`, `zho_Hant` for `zh-TW`, and `ace_Arab` as it is."""
    return _spellings(spelling)[0]


def is_language_tag(text: str) -> bool:
    """Whether it names a language in the table, or any language with its script, as FLORES does."""
    return bool(language_code(text) or re.fullmatch(rf"[a-z]{{3}}_({_SCRIPTS})", text.lower()))


def differ(spelling: str, other: str) -> bool:
    """Whether both name a known language, and not the same one. A group of languages is unknown."""
    names = language_name(spelling), language_name(other)
    return None not in names and names[0] != names[1]


def translates(langs: str | None) -> bool:
    """For speech: `de-en` does. `de` does not, and nor does `de-de` or `de-DE`."""
    spoken, _, written = (langs or "").partition("-")
    return bool(written) and short_spelling(spoken) != short_spelling(written)


def find_token(spelling: str, tokens: Iterable[str]) -> str | None:
    """Which of a model's language tokens (`de_DE`, `__de__`, `>>deu<<`, `<2de>`) is meant."""
    by_code = {re.sub(r"^(>>|__|<2)|(<<|__|>)$", "", token): token for token in tokens}
    spellings = [spelling, *_spellings(spelling)]
    for code in spellings:
        if code in by_code:
            return by_code[code]
    script = _split(spelling)[1]
    for code in spellings:  # with a region or a script, if the model has only one
        matches = [
            token
            for own, token in by_code.items()
            if own.startswith(f"{code}_") and (not script or _split(own)[1] in ("", script))
        ]
        if len(matches) == 1:
            return matches[0]
    return None


def _spellings(spelling: str) -> list[str]:
    code = language_code(spelling)
    if code is None:
        return [spelling.strip().replace("-", "_")]
    _, script, region = _split(spelling)
    return _OTHER_SCRIPTS.get((code, script or region)) or [code, *_ROWS[code][2:]]


def _split(spelling: str) -> tuple[str, ...]:
    """The language, its script and its region, in lower case."""
    spelling = spelling.strip().lower()
    tag = _TAG.fullmatch(spelling)
    return tag.groups("") if tag else (spelling, "", "")
