"""What fairseq-generate prints: numbered lines in batch order, among lines of its log."""

import re

from decoding import InputError
from sweeps.data.tables import Table, from_records

_SCORED = re.compile(r"([HD])-(\d{1,9})\t(?:-?\d+\.\d+(?:e[-+]\d+)?|-?inf|nan)(?:\t(.*))?")
_UNSCORED = re.compile(r"([STHD])-(\d{1,9})\t([^\t]*)")


def looks_like_fairseq(lines: list[str], top: list[str]) -> bool:
    return any(map(_SCORED.fullmatch, lines)) or all(map(_UNSCORED.fullmatch, top))


def read_fairseq(lines: list[str]) -> Table:
    kinds: dict[str, dict[int, str]] = {kind: {} for kind in "STHD"}
    for line in lines:
        if match := _SCORED.fullmatch(line) or _UNSCORED.fullmatch(line):
            texts, index = kinds[match[1]], int(match[2])
            if index in texts and index != next(reversed(texts)):
                raise InputError(f"{match[1]}-{index} comes twice. Give one run of fairseq a file.")
            texts.setdefault(index, match[3] or "")  # an n-best list begins with its best

    # D lines are the H lines, detokenized.
    columns = {"src": kinds["S"], "ref": kinds["T"], "hyp": kinds["D"] or kinds["H"]}
    columns = {name: texts for name, texts in columns.items() if texts}
    count = len(set().union(*kinds.values()))
    for index in range(count):
        if not all(index in texts for texts in columns.values()):
            raise InputError(
                f"It lacks fairseq's sentence {index}: the run was cut short, is one shard of "
                "several, or skipped long sentences."
            )
    return from_records(
        (index + 1, {name: texts[index] for name, texts in columns.items()})
        for index in range(count)
    )
