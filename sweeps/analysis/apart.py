"""Finished sweeps that have the same sentences, and yet are not to be joined."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sweeps.analysis.joining import same_text
from sweeps.folder import SUMMARY
from sweeps.records import Study, SweepOutputs
from sweeps.spelling import label
from sweeps.summary import Summary

_UNSWEPT = ("metrics", "comet", "baseline", "compare", "breakdown", "average_over", "report")


class Stored(NamedTuple):
    outputs: SweepOutputs | Study
    summary: Summary | None = None  # none for another toolkit's files
    folder: Path = Path()


def sweeps_of(outputs: SweepOutputs | Study) -> list[SweepOutputs]:
    return [r.outputs for r in outputs.replicates] if isinstance(outputs, Study) else [outputs]


def kept_apart(stored: Sequence[Stored], overridden: Container[str]) -> dict[str, list[Stored]]:
    """By the values for which a sweep made subfolders, as in "max_cost=5".

    Any other sweep goes with all that have its sentences, and the rest are under "".
    """
    studies = (each.outputs for each in stored if isinstance(each.outputs, Study))
    members = {id(own) for study in studies for own in sweeps_of(study)}
    whole = [each for each in stored if id(each.outputs) not in members]
    names = [_name(each, whole, overridden) for each in whole]
    named = [(name, each) for name, each in zip(names, whole, strict=True) if name]
    groups: dict[str, list[Stored]] = {}
    for name, each in sorted(zip(names, whole, strict=True), key=lambda pair: not pair[0]):
        beside = [name] if name else [its for its, other in named if _same_text(each, other)]
        own = {id(each.outputs), *map(id, sweeps_of(each.outputs))}
        for its in dict.fromkeys(beside or [""]):
            held = groups.setdefault(its, [])
            held += [s for s in stored if id(s.outputs) in own - {id(h.outputs) for h in held}]
    return groups


def _name(one: Stored, others: Sequence[Stored], overridden: Container[str]) -> str:
    """The keys in which it differs from the subfolders beside it that have its sentences."""
    parent = one.folder.parent
    if not one.summary or (parent / SUMMARY).exists():  # files, or a replicate
        return ""
    is_one_sweep = (parent / "config.yaml").exists()  # the analyzer's own folders have none
    own = _keys(one.summary)
    beside = [
        _keys(each.summary)
        for each in others
        if each.summary and each.folder.parent == parent and _same_text(one, each)
        if is_one_sweep or _texts(each) == _texts(one)
    ]
    differing = (key for key, value in own.items() if any(each[key] != value for each in beside))
    return label(own, (key for key in differing if key not in overridden))


def _texts(stored: Stored) -> list[list[str]]:
    return [cell.hypotheses for cell in stored.outputs.cells]


def _same_text(first: Stored, second: Stored) -> bool:
    return same_text(sweeps_of(first.outputs)[0], sweeps_of(second.outputs)[0])


def _keys(summary: Summary) -> dict[str, Any]:
    """What a sweep can vary while its sentences stay the same."""
    return {key: value for key, value in vars(summary.options).items() if key not in _UNSWEPT} | {
        "langs": summary.data.langs,
        "seeds": len(summary.seed_lines),
        "docs": summary.data.docs and summary.provenance.get("data_hash", "")[:6],
        "confirm": summary.confirmation and summary.confirmation.data,
    }
