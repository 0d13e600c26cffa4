"""A function for `postprocess=examples/chatter.py:quoted`."""

import re


def quoted(output: str) -> str:
    """From `The translation is: "It rains."`, only `It rains.`"""
    found = re.search(r'"([^"]+)"\.?\s*$', output)
    return found[1] if found else output
