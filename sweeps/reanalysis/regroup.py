"""Finished sweeps, joined or averaged anew."""

from collections.abc import Sequence
from dataclasses import replace

from sweeps.analysis.join import pair_up, same_text
from sweeps.analysis.study import check_replicates
from sweeps.display import label, spelled, unique_names
from sweeps.folder import subfolders
from sweeps.records.outputs import Replicate, Study, SweepOutputs


def regrouped(given: Sequence[Study], average_over: Sequence[str] | None) -> list[Study]:
    """Studies stay as they were run, unless the user says what to average over.

    One that has only sampling seeds is joined with other sweeps, as any sweep is.
    """
    single = [each for each in given if len({(r.model, r.data) for r in each.replicates}) == 1]
    kept = []
    sweeps: dict[int, SweepOutputs] = {}
    for study in given:
        joinable = [id(each) for each in single if same_text(each.corpus, study.corpus)]
        if (
            average_over is None
            and study.is_mean
            and (id(study) not in joinable or not joinable[1:])
        ):
            kept.append(study)
        else:  # two studies may share a replicate
            sweeps |= {id(each): each for each in study.sweeps}
    if average_over:
        return _averaged(list(sweeps.values()), average_over)
    return [*kept, *map(Study.of, pair_up(list(sweeps.values())))]


def _averaged(sweeps: Sequence[SweepOutputs], average_over: Sequence[str]) -> list[Study]:
    """One study, or one for each test set if those are not averaged."""
    by_model: dict[tuple[str, str | None], list[SweepOutputs]] = {}  # one name may have two weights
    for sweep in sweeps:
        for model, own in (_by_model(sweep) if "model" in average_over else {"": sweep}).items():
            weights = {m["name"]: m.get("fingerprint") for m in own.provenance.get("models", [])}
            by_model.setdefault((model, weights.get(model)), []).append(own)
    models = zip(unique_names([model for model, _ in by_model]), by_model.values(), strict=True)
    paired = [(model, each) for model, own in models for each in pair_up(own)]
    # Each test set is known by the first sweep that has it.
    corpora = [own.corpus for _, own in paired]
    sets = [[same_text(other, own) for other in corpora].index(True) for own in corpora]
    firsts = list(dict.fromkeys(sets))
    names = dict(zip(firsts, unique_names([corpora[i].name for i in firsts]), strict=True))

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
    names = {c.name: label(c.settings, axes) or "defaults" for c in sweep.cells}
    names |= {c.name: c.name for c in sweep.cells if "file" in c.settings}
    models = dict.fromkeys(c.settings["model"] for c in sweep.cells if "model" in c.settings)
    records = sweep.provenance.get("models", [])
    return {
        model: replace(
            sweep,
            axes=axes,
            cells=[
                replace(
                    cell,
                    name=names[cell.name],
                    same_as=names.get(cell.same_as or ""),
                )
                for cell in sweep.cells
                if cell.settings.get("model", model) == model  # a file goes with each
            ],
            dropped=[cell for cell in sweep.dropped if cell.settings["model"] == model],
            decode_seconds=sweep.decode_seconds / len(models),
            model_rows=sweep.model_rows // len(models),
            provenance={**sweep.provenance, "models": [m for m in records if m["name"] == model]},
        )
        for model in models
    }
