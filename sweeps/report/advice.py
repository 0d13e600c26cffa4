"""The recommendation, in plain words."""

from sweeps.analysis.recommendation import MIN_SENTENCES
from sweeps.report.toolkits import toolkit_call
from sweeps.report.view import View
from sweeps.spelling import counted, spelled


def advise(view: View) -> list[str]:
    """Paragraphs, the verdict first."""
    if view.recommendation.closest is None:
        score = view.score(view.best.metrics[view.main])
        return [
            f"{view.best.name} scores {score} {view.label()}, and there is no other search "
            "to compare it with."
        ]
    paragraphs = [_verdict(view), _cheaper(view), _gain(view), *_edges(view), _power(view)]
    return list(filter(None, paragraphs))


def deployment(view: View) -> list[tuple[str, str]]:
    """Under a preset, introductions and the toolkit's own calls."""
    found = view.recommendation
    calls = []
    for name in filter(None, (found.best, found.cheaper)):
        if call := toolkit_call(view.cell(name)):
            unproven = name == found.best and not found.decided
            calls.append(("Not yet a recommendation, " * unproven + call[0], call[1]))
    return calls


def _verdict(view: View) -> str:
    found, best = view.recommendation, view.best.name
    score = f"{view.score(view.best.metrics[view.main])} {view.label()}"
    closest = view.cell(found.closest or found.best)
    gap = view.with_interval(closest.against_best[view.main])
    rival = f"The hardest to rule out, {closest.name}, differs from it by {gap}."
    margin = f" by more than {found.margin:g}" if found.margin else ""
    if found.decided:
        lead = "Every other cell's interval lies on the losing side."
        if found.level_with:
            lead = (
                f"It is not shown to beat {counted(found.level_with, 'other')}, but the "
                f"intervals rule out that any beats it{margin}."
            )
        return f"Best: {best}, with {score}. {lead} {rival}"
    return (
        f"This sweep is too small to decide. The highest-ranked cell is {best}, with {score}, but "
        f"{counted(found.rivals, 'other')} might beat it{margin}. "
        + (
            rival
            if found.enough_sentences
            else f"A narrow interval is not trusted on fewer than {MIN_SENTENCES} sentences, "
            "or on one document."
        )
    )


def _cheaper(view: View) -> str:
    found = view.recommendation
    rows = [cell.metrics.get("rows_alone", 0) for cell in view.cells]
    if found.cheaper:
        gap = view.with_interval(view.cell(found.cheaper).against_best[view.main])
        return (
            f"Cheaper: {found.cheaper} saves {found.saving:.0%} of the model's work. It "
            f"differs from the best by {gap}, which rules out a loss above {found.margin:g}."
        )
    if 0 in rows or min(rows) == view.best.metrics["rows_alone"]:
        return ""
    if found.margin is None:
        return f"To look for a cheaper cell, set margin in the units of {view.label()}."
    return f"No cell that saves a tenth of the work is shown to be within {found.margin:g} of it."


def _gain(view: View) -> str:
    gain = view.against_baseline[view.best.name].get(view.main)
    held_out = view.recommendation.held_out
    if not (gain and gain.changed):
        return ""
    text = (
        f"Against the baseline, {view.baseline.name}, its difference is "
        f"{view.with_interval(gain)}: {gain.verdict}."
    )
    if held_out:
        text += (
            " Picking the best flatters it: picked on the other seeds and measured on the "
            f"held-out one, the difference is {view.with_seed_se(held_out)}."
        )
    return text


def _edges(view: View) -> list[str]:
    return [
        f"{edge.axis}={spelled(edge.value)} is the {edge.side} value tried, so a better "
        "one may lie beyond the grid's edge."
        for edge in view.recommendation.edges
    ]


def _power(view: View) -> str:
    power = view.summary.power
    if power is None:
        return ""
    alone, corrected = power.alone, power.corrected
    text = (
        f"Power: a typical comparison here detects a true difference of "
        f"{view.score(alone.detectable)} {view.label()} four times in five; detecting "
        f"{power.detect:g} takes about {counted(alone.sentences_needed, 'sentence')}."
    )
    if power.comparisons > 1:
        text += (
            f" Corrected for {power.comparisons:,} comparisons, that is "
            f"{view.score(corrected.detectable)} and {corrected.sentences_needed:,}."
        )
    return text
