"""What the results hold for: the model, the data, the search rules and the method."""

from collections.abc import Iterable, Mapping
from typing import Any

from sweeps.backends import model_notes
from sweeps.display import counted, spelled
from sweeps.records.dotted_keys import stated, table_of
from sweeps.records.seed_rows import SEED
from sweeps.report.overrides import ignores
from sweeps.report.view import View


def describe_scope(view: View) -> list[tuple[str, str]]:
    """Headings and their texts."""
    models = view.summary.provenance.get("models", [])
    names = _distinct((model["name"] for model in models), ", ")
    lines = [("Model", names), ("Data", _data(view)), ("Search", _rules(view))]
    lines.append(("Mean of", _replicates(view)))
    if view.metric.normalized_unit:
        lines.append(
            (view.label(), f"{view.summary.metrics[view.main].signature}; lower is better")
        )
    is_timed = view.summary.cost_kind in ("throughput", "latency")
    lines += [
        ("Cells", _coverage(view)),
        ("Outputs", _treatment(view)),
        ("Samples", _samples(view)),
        ("Race", _race(view)),
        ("Timed in", str(view.summary.provenance.get("timed_in", "")) * is_timed),
    ]
    lines += model_notes(models)
    return [(heading, text) for heading, text in lines if text]


def describe_method(view: View, shows_seeds: bool = True) -> str:
    resampled = counted(view.summary.units.count, view.unit)
    if not view.has_joint_intervals:
        return (
            "These figures are as version 0.1.0 stored them: each interval holds for its pair "
            "alone, and verdicts come from a separate test. Analysing the sweep's whole folder "
            "gives the present ones."
        )
    if view.replicates:
        return (
            "Intervals hold for all rows together, and allow for the spread between replicates and "
            f"the choice of {view.noun}s ({resampled} resampled)."
        )
    seeds = "Seed SE is the standard error across seeds." * shows_seeds
    if view.seeds == 1:
        seeds = "One seed has no standard error across seeds."
    return f"Intervals hold for all rows together ({resampled} resampled). {seeds}".strip()


def describe_equal_cells(view: View) -> list[str]:
    cells, searches = len(view.cells), len(view.distinct_cells)
    shared = (
        f"The {cells:,} cells are {counted(searches, 'search')}: "
        "cells that differ only in keys that their search ignores were decoded once."
    )
    idle = (backend.idle_axes(own, view.grid.axes) for backend, own in view.backends)
    return [shared * (searches < cells), *idle]


def _data(view: View) -> str:
    data = view.summary.data
    name = data.name + f" ({data.langs})" * bool(data.langs)
    remarks = [
        f"references of {view.baseline.metrics['reference_length']:.1f} tokens",
        f"{data.empty_references:,} of them empty" * bool(data.empty_references),
        f"{counted(data.left_out, 'row')} marked bad left out" * bool(data.left_out),
    ]
    sizes = [len(seed) for seed in view.summary.seed_lines]
    size = f"{min(sizes):,}" + f" to {max(sizes):,}" * (max(sizes) > min(sizes))
    amount = f"{counted(view.sentences, view.noun)} in {counted(view.seeds, 'seed')} of {size}"
    if view.replicates:
        amount = counted(view.summary.test_sentences, view.noun)
    return f"{name}: {amount}, " + ", ".join(filter(None, remarks))


def _coverage(view: View) -> str:
    cells, combinations = len(view.cells), view.grid.combinations
    text = f"{cells:,} of the {combinations:,} combinations of {', '.join(view.grid.axes)}"
    return text * (view.grid.has_holes and not view.summary.dropped)  # a race has its own line


def _replicates(view: View) -> str:
    replicates = view.replicates
    if not replicates:
        return ""
    models, sets = (len({getattr(each, key) for each in replicates}) for key in ("model", "data"))
    kinds = [counted(models, "model")] * (models > 1) + [counted(sets, "test set")] * (sets > 1)
    seeds = len({each.settings.get(SEED) for each in replicates})
    parts = [" on ".join(kinds), counted(seeds, "sampling seed") * (seeds > 1)]
    text = f"{len(replicates)} replicates: {', with '.join(filter(None, parts))}"
    first = replicates[0]
    others = [key for key in first.settings if key != "langs" and f"{key}=" not in first.name]
    return text + f". They also differ in {', '.join(others)}" * bool(others)


def _race(view: View) -> str:
    if not (dropped := view.summary.dropped):
        return ""
    first, last = (pick(cell.dropped_after for cell in dropped) for pick in (min, max))
    return (
        f"{len(dropped):,} of {len(dropped) + len(view.cells):,} cells lost and were dropped after "
        f"{first:,}{f' to {last:,}' * (last > first)} {view.noun}s (tables/dropped.csv). "
        "All that follows is about the others."
    )


def _treatment(view: View) -> str:
    """What stands between the model's text and the scored one, unless the table shows it."""
    steps = [
        f"{key}={_distinct(spelled(cell.settings.get(key)) for cell in view.cells)}"
        for key in ("stop_at", "postprocess")
        if key not in view.grid.axes and any(cell.settings.get(key) for cell in view.cells)
    ]
    extract = view.summary.options.extract
    return " ".join([*steps, *[f"extract={spelled(extract)}"] * bool(extract)])


def _samples(view: View) -> str:
    if not any(cell.outputs for cell in view.cells):
        return ""
    text = "Scores are means over a cell's samples"
    if view.has_best_of:
        is_mixed = not all(cell.outputs for cell in view.cells)
        text += "; @k is the expected best of k" + ", or a cell's only output" * is_mixed
    cost = f" A sampling cell's cost is that of {counted(view.metric.k or 1, 'sample')}."
    return f"{text}.{cost * view.costs_differ}"


def _rules(view: View) -> str:
    """The rules, and the chief keys that the table does not show."""
    if not view.searches:
        return ""

    def values(key: str, owners: Iterable[Mapping[str, Any]]) -> list[Any]:
        """Where replicates differ, the cells have only the first one's value."""
        own = [each.settings[key] for each in view.replicates if key in each.settings]
        return own or [each[key] for each in owners if key in each]

    def users(key: str) -> list[dict[str, Any]]:
        """A search that ignores the key may hold another value, which says nothing."""
        kinds = {(s.strategy, getattr(s, table_of(key), None)): s for s in view.searches}.values()
        return list(map(stated, [each for each in kinds if not ignores(each, key)] or kinds))

    cells = [cell.settings for cell in view.cells]
    presets = _distinct(each or "none" for each in values("preset", cells)) or "none"
    chief = [key for backend, own in view.backends for key in backend.chief_keys(own)]
    elsewhere = {*view.grid.axes, "stop_at", *{SEED} & {*view.summary.members[0].settings}}
    keys = (k for k in (*chief, *view.summary.provenance.get("given", ())) if k not in elsewhere)
    held = {key: _distinct(map(spelled, values(key, users(key)))) for key in keys}
    listed = (f"{key}={each}" for key, each in held.items() if each)
    text = " ".join([f"preset={presets}", *listed])
    models = view.summary.provenance.get("models", [])
    own = _distinct(preset for model in models if (preset := model.get("preset")))
    if own and presets == "none" and "beam_size" in chief:
        text += f". To deploy in the model's own toolkit, tune under preset={own}."
    return text


def _distinct(values: Iterable[str], separator: str = ",") -> str:
    return separator.join(dict.fromkeys(values))
