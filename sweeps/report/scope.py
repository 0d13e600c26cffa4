"""What the results hold for: the model, the data, the search rules and the method."""

from collections.abc import Iterable

from sweeps.report.view import View
from sweeps.spelling import counted, spelled

_RULES = ("penalty", "finished", "stop", "normalize", "at_limit")


def describe_scope(view: View) -> list[tuple[str, str]]:
    """Headings and their texts."""
    bleu = view.summary.metrics["bleu"].signature
    lines = [("Model", _models(view)), ("Data", _data(view)), ("Rules", _rules(view))]
    return [(heading, text) for heading, text in [*lines, ("BLEU", bleu)] if text]


def describe_method(view: View) -> str:
    degrees = f"{counted(view.seeds - 1, 'degree')} of freedom"
    errors = (
        f"± is the standard error across {view.seeds} seeds ({degrees})."
        if view.seeds > 1
        else "One seed has no standard error across seeds."
    )
    units = view.summary.units
    return (
        f"{errors} Intervals (95%) and p come from resampling "
        f"{counted(units.count, units.kind.removesuffix('s'))}; p and the verdict allow "
        "for the number of comparisons (Holm), and intervals do not. Not distinguishable does not "
        "mean equal: see the interval."
    )


def describe_equal_cells(view: View) -> list[str]:
    notes = []
    if repeats := sum(bool(cell.same_as) for cell in view.cells):
        notes.append(
            f"The {len(view.cells):,} cells are {counted(len(view.cells) - repeats, 'search')}: "
            "cells that differ only in keys that their search ignores were decoded once."
        )
    rules = _distinct(search.finished for search in view.searches if search.finished != "stay")
    if rules and "normalize" in view.grid.axes:
        notes.append(
            f"normalize cannot matter under finished={rules}: all candidates of a step have one "
            "length, so normalizing cannot reorder them. It can matter only under finished=stay."
        )
    return notes


def _models(view: View) -> str:
    return "; ".join(
        model["name"] + (f" ({model['description']})" if model.get("description") else "")
        for model in view.summary.provenance.get("models", [])
    )


def _data(view: View) -> str:
    data, sizes = view.summary.data, [len(seed) for seed in view.summary.seed_lines]
    size = f"{min(sizes):,}" + (f" to {max(sizes):,}" if max(sizes) > min(sizes) else "")
    length = view.baseline.metrics["reference_length"]
    return (
        data.name
        + (f" ({data.langs})" if data.langs else "")
        + f", {counted(view.sentences, 'sentence')} in {counted(view.seeds, 'seed')} of {size}; "
        + f"the references average {length:.2f} tokens"
    )


def _rules(view: View) -> str:
    if not view.searches:
        return ""
    presets = _distinct(spelled(cell.settings.get("preset") or "none") for cell in view.cells)
    rules = " ".join(
        f"{key}={_distinct(spelled(getattr(search, key)) for search in view.searches)}"
        for key in ("strategy", "beam_size", "alpha", *_RULES)
        if key in _RULES or key not in view.grid.axes
    )
    models = view.summary.provenance.get("models", [])
    own = _distinct(preset for model in models if (preset := model.get("preset")))
    text = f"preset={presets} {rules}"
    if own and own != presets:
        text += (
            ". The same alpha means another thing under other rules: to deploy in this model's "
            f"own toolkit, tune under preset={own}."
        )
    return text


def _distinct(values: Iterable[str]) -> str:
    return ",".join(dict.fromkeys(values))
