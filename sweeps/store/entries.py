"""One sentence's outputs for a whole list of searches, as the text that is stored.

Most searches of a grid agree, so this is far smaller and quicker than an entry for each.
"""

import json
import zlib
from collections.abc import Sequence
from operator import attrgetter
from typing import Annotated, Literal, NamedTuple

import msgspec

from decoding import Output
from sweeps.backends.base import Detokenizer

_KEPT = attrgetter("tokens", "score", "cut", "text")  # the normalized score depends on the cell

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_NBest = Annotated[list[tuple[list[_Count], float, bool, str]], msgspec.Meta(min_length=1)]
_PACKED = tuple[list[_NBest], list[_Count], list[_Count], list[Literal[0, 1]]]


class Entry(NamedTuple):
    source: str  # the key of the sentence and of the model that read it
    searches: str  # the keys of the searches, separated by spaces
    record: str  # from `pack`


def pack(outputs: Sequence[Output]) -> str:
    """JSON: the distinct n-best lists, and for each search its list's index, rows and proof."""
    n_bests: dict[tuple[object, ...], int] = {}
    choices = [
        n_bests.setdefault(tuple(map(_KEPT, output.n_best)), len(n_bests)) for output in outputs
    ]
    rows = [output.rows for output in outputs]
    proved = [1 if output.proved else 0 for output in outputs]
    return json.dumps([list(n_bests), choices, rows, proved], separators=(",", ":"))


def sealed(entry: Entry) -> str:
    """Its record behind a checksum, which covers the keys too: an index can be damaged as well."""
    return f"{zlib.crc32(' '.join(entry).encode()):08x}{entry.record}"


def unsealed(
    source: str, searches: str, stored: str, spell: Detokenizer | None = None
) -> Entry | None:
    """None if it is damaged. Format 1 has no checksums: there, texts must match their tokens."""
    if not stored.startswith("["):
        entry = Entry(source, searches, stored[8:])
        return entry if sealed(entry) == stored else None
    try:
        n_bests, choices, rows, proved = msgspec.convert(json.loads(stored), _PACKED)
        texts = {(tuple(tokens), text) for n_best in n_bests for tokens, _, _, text in n_best}
        if spell and spell([t for t, _ in texts]) != [text for _, text in texts]:
            return None
    except Exception:  # each tokenizer has its own for a token that it lacks
        return None
    is_whole = len(searches.split()) == len(choices) == len(rows) == len(proved)
    is_in_order = list(dict.fromkeys(choices)) == list(range(len(n_bests)))
    return Entry(source, searches, stored) if is_whole and is_in_order else None
