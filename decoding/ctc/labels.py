"""A CTC model's labels, as the text that each adds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Labels:
    pieces: tuple[bytes, ...]  # in UTF-8. A space, wherever it stands, ends a word
    blank: int  # its piece is empty

    @cached_property
    def packed(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """All the pieces and then a space, in a row, and where each begins and the last ends."""
        pieces = [*self.pieces, b" "]
        return np.frombuffer(b"".join(pieces), np.uint8), np.cumsum([0, *map(len, pieces)])

    def can_spell(self, word: str) -> bool:
        return self.characters.issuperset(word)

    @cached_property
    def characters(self) -> frozenset[str]:
        """Those of ordinary labels: the letters of <s> do not make a model write lower case."""
        pieces = map(bytes.strip, self.pieces)
        ordinary = (piece for piece in pieces if piece[:1] + piece[-1:] not in (b"<>", b"[]"))
        return frozenset(b" ".join(ordinary).decode(errors="ignore"))
