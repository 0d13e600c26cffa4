"""Outputs that end by repeating themselves, which no length limit would let finish."""

import re

_THRICE = re.compile(r"(.{20,}?)\1\1", re.DOTALL)  # a shorter stretch counts once it fills 60


def loops(text: str) -> bool:
    whole = text.rstrip().rstrip("\ufffd")  # a cut may fall inside a character
    return bool(_THRICE.match(whole[::-1]))
