"""Refusing formats that are not read, whose times, keys and ids would be scored as words."""

import re
from itertools import islice
from typing import NamedTuple

from decoding import InputError

AS_TEXT = 'If these really are your sentences, give them as JSON Lines: {"text": "..."}.'

_LINES_SEEN = 1000
_TIME = r"\d+:\d\d(?::\d\d)?[.,]\d+"
# utt_07, 4k0c0301 and 84-121-0003, but no list's number, date, range or amount such as 250g.
_ID = r"(?=[\w/-]*(?:[A-Za-z_]|\b0\d\d))[\w/-][\w./-]{2,80}\d(?:\.[a-z]\w{2,3})?"
_NAME = r"[A-Za-z_][\w-]*(?:[._]\w|(?<=[a-z])[A-Z])[\w.-]*"  # menu.open, menu_open, menuOpen
_QUOTED = r"""(?:'[^']*'|"[^"]*")"""
_COMMENT = re.compile(r"\s*(?:#|[!;] |//|/\*|\[[\w .-]+\]$)")


class _Sign(NamedTuple):
    name: str
    pattern: str  # of a line's start. Lines with the same `key` count once, as speakers' names do
    share: float  # of the lines
    fewest: int = 3


_SIGNS = (
    _Sign("subtitle times", rf"(?:\[|Dialogue: [^,]*,)?{_TIME}(?: ?--> ?|,){_TIME}", 0.1, 1),
    _Sign("gettext entries", r'msg(?:id|str)(?:\[\d\])? ".*"\s*$', 0.1, 2),
    _Sign("Python or JSON values", rf"\s*[\[(]?\{{\s*{_QUOTED}\s*:.*[}}\])],?\s*$", 2 / 3, 1),
    _Sign("Python or JSON lists", r"""\s*\[+['"].*['"]\]+,?\s*$""", 2 / 3, 1),
    _Sign("keys and values", rf"\s*(?P<key>[A-Za-z_][\w.-]+|{_QUOTED})\s*=(?!=)", 2 / 3),
    _Sign("keys and values", rf"(?P<key>\s*{_NAME}|\s+[a-z][\w-]*):(?: |$)", 2 / 3),
    _Sign("ids before the text", rf"(?P<key>{_ID}) ", 2 / 3),
    _Sign("ids after the text", rf".* \((?P<key>{_ID})\)$", 2 / 3),
    _Sign("a recording's times", r"\S+ \w (?:\S+ )?\d+\.\d+ \d+\.\d+ ", 2 / 3),
    _Sign("tagged words", r"\S+(?: \S+){0,3} (?:O|[BIES]-[A-Za-z_-]+)$", 2 / 3),
)


def check_sentences(lines: list[str], subject: str = "It") -> None:
    """A sentence here and there may look like anything, so only a share of the lines counts."""
    texts = (line for line in lines if line.strip() and not _COMMENT.match(line))
    # A line's two ends tell, and keep the patterns fast.
    top = [t if len(t) < 400 else t[:200] + t[-200:] for t in islice(texts, _LINES_SEEN)]
    for sign in _SIGNS:
        found = list(filter(None, map(re.compile(sign.pattern, re.ASCII).match, top)))
        count = len({match.groupdict().get("key", n) for n, match in enumerate(found)})
        if count >= sign.fewest and count > sign.share * len(top):
            raise InputError(
                f"{subject} holds {sign.name}, as in {found[0].string[:50]!r}, which would be "
                f"taken for words. Save the sentences alone, one on each line. {AS_TEXT}"
            )
