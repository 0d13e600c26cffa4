"""Language codes: ours (`de`), and the models' (`deu`, `de_DE`, `deu_Latn`, `>>deu<<`)."""

import re
from collections.abc import Iterable

# Two-letter code, English name, and the longer codes that models use.
_TABLE = """
af Afrikaans afr; am Amharic amh; ar Arabic ara arb_Arab; az Azerbaijani aze azj;
be Belarusian bel; bg Bulgarian bul; bn Bengali ben; bs Bosnian bos; ca Catalan cat; cs Czech ces;
cy Welsh cym; da Danish dan; de German deu; el Greek ell; en English eng; eo Esperanto epo;
es Spanish spa; et Estonian est; eu Basque eus; fa Persian fas pes; fi Finnish fin; fr French fra;
ga Irish gle; gl Galician glg; gu Gujarati guj; ha Hausa hau; he Hebrew heb; hi Hindi hin;
hr Croatian hrv; hu Hungarian hun; hy Armenian hye; id Indonesian ind; ig Igbo ibo;
is Icelandic isl; it Italian ita; ja Japanese jpn; jv Javanese jav; ka Georgian kat; kk Kazakh kaz;
km Khmer khm; kn Kannada kan; ko Korean kor; ky Kyrgyz kir; lo Lao lao; lt Lithuanian lit;
lv Latvian lav lvs; mk Macedonian mkd; ml Malayalam mal; mn Mongolian mon khk; mr Marathi mar;
ms Malay msa zsm; mt Maltese mlt; my Burmese mya; nb Norwegian nob; ne Nepali nep npi; nl Dutch nld;
no Norwegian nor nob; pa Punjabi pan; pl Polish pol; ps Pashto pus pbt; pt Portuguese por;
ro Romanian ron; ru Russian rus; si Sinhala sin; sk Slovak slk; sl Slovenian slv; so Somali som;
sq Albanian sqi als; sr Serbian srp; sv Swedish swe; sw Swahili swa swh; ta Tamil tam;
te Telugu tel; th Thai tha; tl Tagalog tgl; tr Turkish tur; uk Ukrainian ukr; ur Urdu urd;
uz Uzbek uzb uzn; vi Vietnamese vie; xh Xhosa xho; yo Yoruba yor;
zh Chinese zho_Hans cmn_Hans zho cmn; zu Zulu zul
"""
_ROWS = [row.split() for row in _TABLE.split(";")]


def _row(code: str) -> list[str] | None:
    return next((row for row in _ROWS if code == row[0] or code in row[2:]), None)


def language_name(code: str) -> str | None:
    row = _row(code) or _row(code.partition("_")[0])
    return row[1] if row else None


def differ(code: str, other: str) -> bool:
    """Whether both name a known language, and not the same one. A group of languages is unknown."""
    names = language_name(code), language_name(other)
    return None not in names and names[0] != names[1]


def find_token(code: str, tokens: Iterable[str]) -> str | None:
    """The one among a model's language tokens that `code` means."""
    by_code = {re.sub(r"^(>>|__)|(<<|__)$", "", token): token for token in tokens}
    row = _row(code)
    spellings = [code, row[0], *row[2:]] if row else [code]
    for spelling in spellings:
        if spelling in by_code:
            return by_code[spelling]
    for spelling in spellings:  # with a region or a script, if the model has only one
        matches = [token for own, token in by_code.items() if own.startswith(f"{spelling}_")]
        if len(matches) == 1:
            return matches[0]
    return None
