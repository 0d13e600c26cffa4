"""Finished sweeps, read back: which ones stay apart, and the options that they ran with."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from sweeps.analysis.join import same_text
from sweeps.display import has_settings, label
from sweeps.folder import SUMMARY, read_folder, read_summary, replicate_folders, texts_key
from sweeps.metrics import describe, full_names
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import Replicate, Study, SweepOutputs
from sweeps.records.summary import Summary

_UNSWEPT = ("metrics", "comet", "baseline", "compare", "breakdown", "average_over", "report")


class Stored(NamedTuple):
    study: Study
    summary: Summary | None = None  # none for another toolkit's files
    folder: Path = Path()

    def has_text_of(self, other: "Stored") -> bool:
        return same_text(self.study.corpus, other.study.corpus)


def read_stored(paths: Sequence[Path]) -> tuple[list[Stored], dict[Path, Summary]]:
    """The sweeps of these summary files, and apart from them those whose texts are not at hand.

    A replicate counts only as a part of its study.
    """
    below = [each / SUMMARY for path in paths for each in replicate_folders(path)]
    found = {path: read_summary(path) for path in (*below, *paths)}
    texts = {p.parent: read_folder(p.parent) for p in found if (p.parent / "hypotheses").is_dir()}
    by_key: dict[str, dict[Path, SweepOutputs]] = {}
    for folder, outputs in texts.items():
        by_key.setdefault(texts_key(outputs), {})[folder] = outputs

    stored, bare = [], {}
    averaged = {each.name for summary in found.values() for each in summary.replicates}
    for path, summary in found.items():
        if path.parent in texts:
            stored.append(Stored(Study.of(texts[path.parent]), summary, path.parent))
        elif {each.key for each in summary.members} <= by_key.keys():
            stored.append(Stored(_study(summary, path.parent, by_key), summary, path.parent))
        elif summary.provenance.get("replicate") not in averaged:
            bare[path] = summary
    members = {id(own) for each in stored if each.folder not in texts for own in each.study.sweeps}
    return [each for each in stored if id(texts.get(each.folder)) not in members], bare


def _study(summary: Summary, folder: Path, by_key: Mapping[str, dict[Path, SweepOutputs]]) -> Study:
    """Two folders may hold the same texts, and those from MLflow lie side by side."""
    replicates = []
    for each in summary.replicates:
        held = by_key[each.key]
        named = max(held.values(), key=lambda own: own.provenance.get("replicate") == each.name)
        outputs = held.get(folder / each.folder, named)
        replicates.append(Replicate(each.name, each.folder, each.model, each.data, outputs))
    return Study(replicates)


def kept_apart(stored: Sequence[Stored], overridden: Container[str]) -> dict[str, list[Stored]]:
    """By the values for which a sweep made subfolders, as in "max_cost=5".

    Any other sweep goes with all that have its sentences, and the rest are under "".
    """
    named = [(_name(each, stored, overridden), each) for each in stored]
    groups: dict[str, list[Stored]] = {}
    for name, each in sorted(named, key=lambda pair: not pair[0]):
        beside = [its for its, other in named if its and each.has_text_of(other)]
        for its in [name] if name else dict.fromkeys(beside or [""]):
            groups.setdefault(its, []).append(each)
    return groups


def _name(one: Stored, others: Sequence[Stored], overridden: Container[str]) -> str:
    """The keys in which it differs from the subfolders beside it that have its sentences."""
    parent = one.folder.parent
    if not one.summary or (parent / SUMMARY).exists():  # files, or a replicate
        return ""
    is_one_sweep = (parent / "config.yaml").exists()  # the analyzer's own folders have none
    own, texts = _keys(one.summary), [cell.samples for cell in one.study.cells]
    beside = [
        _keys(each.summary)
        for each in others
        if each.summary and each.folder.parent == parent and one.has_text_of(each)
        if is_one_sweep or [cell.samples for cell in each.study.cells] == texts
    ]
    differing = (key for key, value in own.items() if any(each[key] != value for each in beside))
    return label(own, (key for key in differing if key not in overridden))


def _keys(summary: Summary) -> dict[str, Any]:
    """What a sweep can vary while its sentences stay the same."""
    return {key: value for key, value in asdict(summary.options).items() if key not in _UNSWEPT} | {
        "langs": summary.data.langs,
        "seeds": len(summary.seed_lines),
        "docs": summary.data.docs and summary.provenance.get("data_hash", "")[:6],
        "confirm": summary.confirmation and summary.confirmation.data,
    }


def stored_options(
    study: Study, stored: Sequence[Stored], metrics: Sequence[str]
) -> AnalysisOptions:
    """The options that a sweep ran with, except the command that its folder names."""
    own = [each for each in stored if id(study.sweeps[0]) in map(id, each.study.sweeps)]
    for place, (held, summary, _) in enumerate((*own, *stored)):
        if summary and study.corpus.references in (s.corpus.references for s in held.sweeps):
            saved, reset = summary.options, {"comet", "report"}
            if place >= len(own):  # joined with others, its cells have new names
                reset |= {"compare"} if _keeps_baseline(study, saved) else {"baseline", "compare"}
            if not study.is_mean:
                reset |= {"average_over"}
            before, after = (full_names(each)[:1] for each in (saved.metrics, metrics))
            if after and after != before and any(describe(n).kept_in for n in before + after):
                reset |= {"margin", "detect"}  # which are in other units
            return replace(saved, **{key: getattr(AnalysisOptions, key) for key in reset})
    return AnalysisOptions()


def _keeps_baseline(study: Study, saved: AnalysisOptions) -> bool:
    """Whether sweeps that are now averaged all have the baseline's settings."""
    return study.is_mean and all(
        any(has_settings(cell.settings, saved.baseline or "") for cell in each.cells)
        for each in study.sweeps
    )
