"""Where a recording is. Reading a test set needs this, and nothing heavier."""

from typing import NamedTuple


class Clip(NamedTuple):
    """An audio file, or the part of it from `start` to `end` seconds."""

    path: str
    start: float = 0.0
    end: float | None = None

    def __str__(self) -> str:
        if not self.start and self.end is None:
            return self.path
        until = "" if self.end is None else f" to {round(self.end, 3):.10g} s"
        return f"{self.path} from {round(self.start, 3):.10g} s{until}"
