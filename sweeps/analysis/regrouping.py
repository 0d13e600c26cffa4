"""Studies from finished sweeps: one that was saved, or sweeps that were not run as one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sweeps.analysis.joining import pair_up, same_text
from sweeps.analysis.study import check_replicates
from sweeps.folder import subfolders
from sweeps.records import Replicate, Study, SweepOutputs
from sweeps.spelling import label, spelled, unique_names
from sweeps.summary import Summary


def saved_study(
    summary: Summary, folder: Path, by_key: Mapping[str, Mapping[Path, SweepOutputs]]
) -> Study | None:
    """None unless the texts of all its replicates are at hand. Two folders may hold the same."""
    if not (summary.replicates and all(each.key in by_key for each in summary.replicates)):
        return None
    replicates = []
    for each in summary.replicates:
        held = by_key[each.key]
        named = max(held.values(), key=lambda own: own.provenance.get("replicate") == each.name)
        outputs = held.get(folder / each.folder, named)
        replicates.append(Replicate(each.name, each.folder, each.model, each.data, outputs))
    return Study(replicates)


def as_studies(sweeps: Sequence[SweepOutputs], average_over: Sequence[str]) -> list[Study]:
    """One study, or one for each test set if those are not averaged."""
    by_model: dict[str, list[SweepOutputs]] = {}
    for sweep in sweeps:
        for model, own in (_by_model(sweep) if "model" in average_over else {"": sweep}).items():
            by_model.setdefault(model, []).append(own)
    paired = [(model, each) for model, own in by_model.items() for each in pair_up(own)]
    # Each test set is known by the first sweep that has it.
    sets = [next(i for i, (_, o) in enumerate(paired) if same_text(o, own)) for _, own in paired]
    firsts = list(dict.fromkeys(sets))
    names = dict(zip(firsts, unique_names([paired[i][1].corpus.name for i in firsts]), strict=True))

    groups: dict[int | None, list[tuple[dict[str, str], SweepOutputs]]] = {}
    for (model, own), data in zip(paired, sets, strict=True):
        place = {k: v for k, v in (("model", model), ("data", names[data])) if k in average_over}
        groups.setdefault(None if "data" in average_over else data, []).append((place, own))
    return [_study(group, average_over) for group in groups.values()]


def _study(group: Sequence[tuple[dict[str, str], SweepOutputs]], keys: Sequence[str]) -> Study:
    folders = subfolders([place for place, _ in group])
    replicates = [
        Replicate(label(place, place), folder, place.get("model", ""), place.get("data", ""), own)
        for (place, own), folder in zip(group, folders, strict=True)
    ]
    grids = [(r.name, r.outputs.corpus, {c.name for c in r.outputs.cells}) for r in replicates]
    check_replicates(keys, grids)
    return Study(replicates).aligned()


def _by_model(sweep: SweepOutputs) -> dict[str, SweepOutputs]:
    """Each model's cells, named as if it had been swept alone."""
    if "model" not in sweep.axes:
        return {spelled(sweep.cells[0].settings.get("model")): sweep}
    axes = [axis for axis in sweep.axes if axis != "model"]
    names = {cell.name: label(cell.settings, axes) or "defaults" for cell in sweep.cells}
    models = dict.fromkeys(cell.settings["model"] for cell in sweep.cells)
    records = sweep.provenance.get("models", [])
    return {
        model: replace(
            sweep,
            axes=axes,
            cells=[
                replace(cell, name=names[cell.name], same_as=names.get(cell.same_as or ""))
                for cell in sweep.cells
                if cell.settings["model"] == model
            ],
            dropped=[cell for cell in sweep.dropped if cell.settings["model"] == model],
            decode_seconds=sweep.decode_seconds / len(models),
            model_rows=sweep.model_rows // len(models),
            provenance={**sweep.provenance, "models": [m for m in records if m["name"] == model]},
        )
        for model in models
    }
