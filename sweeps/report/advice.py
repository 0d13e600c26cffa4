"""The answer, in plain words."""

from collections.abc import Callable

from decoding import CtcSettings
from decoding.ctc.settings import LM_KEYS
from sweeps.analysis.recommendation import EQUAL_COST
from sweeps.deploy import caveat
from sweeps.folder import search_of
from sweeps.metrics import USUAL_MARGIN
from sweeps.records import TASK_KEYS
from sweeps.report.confirmation import describe_confirmation
from sweeps.report.partial import provisional
from sweeps.report.view import View
from sweeps.scorers import is_users
from sweeps.spelling import spelled
from sweeps.summary import CellSummary, Comparison, Effect, Recommendation

RULE = (
    "The rule: use the cheapest cell that no other is shown to beat by more than the margin. Among "
    "cells of about equal cost that is the best score, or the baseline if it is level with that."
)
_ALL_DROPPED = "Every other setting was shown to lose, and was dropped."
REPLICATE_RULE = (
    " A cell is also beaten by one that leads it by more than the margin in every replicate, if "
    "the choice of sentences cannot explain the lead."
)


def answer(view: View, fits: Callable[[list[str]], bool] = bool) -> list[str]:
    """What to use, how sure that is, and what else `fits`, the most important first."""
    first, *others = _answer(view)
    kept = [provisional(view) + first]
    for sentence in others:
        longer = [*kept, _back_to_tuning(view, kept, sentence)]
        if fits(longer):
            kept = longer
    return kept


def _back_to_tuning(view: View, before: list[str], sentence: str) -> str:
    """After the confirmation, a figure would seem to be from its test set."""
    if not (view.summary.confirmation and view.use):
        return sentence
    about_toolkit = caveat(view.summary, view.use)
    last = next(each for each in reversed(before) if each != about_toolkit)
    if last != describe_confirmation(view) or sentence == about_toolkit:
        return sentence
    return f"In tuning, {sentence[0].lower()}{sentence[1:]}"


def _answer(view: View) -> list[str]:
    found, use = view.recommendation, view.use
    if not (found and use):
        return [f"No recommendation. {view.summary.no_recommendation}"]
    if len(view.distinct_cells) == 1:
        only = f"{_named(view, use)} scores {_score(view, use)}."
        alone = "There is no other search to compare it with."
        sentences = [only, _ALL_DROPPED if view.summary.dropped else alone]
        sentences += [_forgotten_lm(view), describe_confirmation(view), caveat(view.summary, use)]
        return list(filter(None, sentences))
    sentences = [
        _choice(view, use),
        _forgotten_lm(view),
        describe_confirmation(view),
        _lucky_model(view),
        _agreement(view, use),
        _certainty(view, found, use),
        caveat(view.summary, use),
        _over_budget(view, found, use),
        _cheaper(view, found, use),
        _to_settle(view, found),
        *_edges(view, found),
    ]
    return list(filter(None, sentences))


def describe_keys(view: View) -> list[str]:
    """Whether each swept key matters: one sentence for each kind of key."""
    by_effect: dict[Effect, list[str]] = {}
    for key in view.summary.keys:
        size = ""
        if key.effect == "matters" and key.largest:
            size = f" (by up to {view.score(abs(key.largest.delta))} {view.label()})"
        by_effect.setdefault(key.effect, []).append(key.key + size)
    margin = view.recommendation.margin if view.recommendation else None
    negligible = f"Did not change {view.label()}"
    if margin:
        negligible = f"Changes {view.label()} by less than {margin:g}"
    headings: dict[Effect, str] = {
        "matters": "Matters",
        "unclear": "No effect shown, though one is possible",
        "negligible": negligible,
        "no change": "Changed no output",
        "untested": "Too few cells differ in these alone to tell",
    }
    return [f"{text}: {', '.join(by_effect[e])}." for e, text in headings.items() if e in by_effect]


def describe_selection(view: View) -> str:
    """Only where choosing the best of many has in fact inflated its gain."""
    held_out = view.recommendation.held_out if view.recommendation else None
    gain = view.against_baseline[view.best.name].get(view.main)
    if not (held_out and gain) or len(set(held_out.chosen)) == 1:
        return ""
    if (gain.delta - held_out.delta) * view.direction < 0.005:
        return ""
    return (
        f"Picking the top score flatters it. Its {view.signed(gain.delta)} against the baseline "
        f"becomes {view.signed(held_out.delta)} when the cell is picked on some seeds and measured "
        "on another."
    )


def describe_power(view: View) -> str:
    power = view.summary.power
    if power is None:
        return ""
    text = (
        "A typical comparison here finds a true difference of "
        f"{view.score(power.corrected.detectable)} {view.label()} four times in five."
    )
    if power.corrected.sentences_needed > view.sentences and _knows_scale(view):
        needed = _roughly(power.corrected.sentences_needed)
        text += f" Finding {power.detect:g} takes about {needed} sentences."
    return text


def _choice(view: View, use: CellSummary) -> str:
    gain = view.against_baseline[use.name].get(view.main)
    if gain is None:
        return f"Use {_named(view, use)}, the baseline: it scores {_score(view, use)}."
    baseline = _named(view, view.baseline, use)
    cost = _cost(view, use, view.baseline)
    if not gain.changed:
        return f"Use {_named(view, use)}: it gave the same outputs as {baseline}{cost}."
    relation = "over" if gain.delta > 0 and view.direction > 0 else "against"
    return (
        f"Use {_named(view, use)}: {view.signed(gain.delta)} {view.label()} {relation} {baseline}"
        f"{view.ends(gain, '95% interval ')}{cost}."
    )


def _certainty(view: View, found: Recommendation, use: CellSummary) -> str:
    rival, within = found.rival, " within max_cost" * bool(view.summary.options.max_cost)
    tried = " tried" * view.grid.has_holes + within
    if view.summary.format == 1:
        return "" if found.decided else "The sweep was too small to show that it is the best."
    if rival is None:
        return f"It is the only setting {'left ' * bool(view.summary.dropped)}within max_cost."
    if found.shortfall is None:
        return f"One {view.summary.units.kind[:-1]} is too little to tell any two settings apart."
    if found.shortfall < 0:
        return f"It is shown to beat every other setting{tried}."
    if found.decided and not found.margin:
        return f"Every setting{tried} gets the same score."
    if found.decided:
        return f"No other setting{tried} can be more than {found.margin:g} better."
    if rival.delta * view.direction > 0:
        doubt = "too little to pay for" if rival.sign else "which may be chance"
        name = _named(view, view.cell(rival.cell), use)
        return f"{name} scored {view.difference(rival)} against it, {doubt}."
    gain = view.against_baseline[use.name].get(view.main)
    opening = f"No other setting{tried} scored better, though with more data"
    if gain and gain.changed and not gain.sign:
        opening = f"It scored best{within}, but that may be chance:"
    shortfall = f"{view.score(found.shortfall)} {view.label()}"
    return f"{opening} another could prove up to {shortfall} better."


def _forgotten_lm(view: View) -> str:
    """Otherwise it would seem that the weight had been tuned, and does not matter."""
    swept = [key for key in LM_KEYS if key in view.grid.axes]
    if not swept or any(cell.settings.get("lm") for cell in view.cells):
        return ""
    return f"To tune {' and '.join(swept)}, add an n-gram model with lm=FILE."


def _lucky_model(view: View) -> str:
    """Checkpoints of one architecture are often training seeds."""
    kinds = {m["name"]: m.get("description") for m in view.summary.provenance.get("models", [])}
    if "model" not in view.grid.axes or len(set(kinds.values())) == len(kinds):
        return ""
    keys = "[model,data]" if view.summary.replicates else "model"
    return f"If the models are training seeds, the winner may be luck: set average_over={keys}."


def _agreement(view: View, use: CellSummary) -> str:
    changes = [each.change for each in view.summary.replicates]
    gains = [c.delta * view.direction for c in changes if c and c.changed and c.cell == use.name]
    if not gains:
        return ""
    ahead = sum(gain > 0 for gain in gains)
    share = f"all {ahead}" if ahead == len(changes) else f"{ahead} of {len(changes)}"
    share = "both" if share == "all 2" else share
    text = f"It scored better than the baseline in {share} replicates"
    if ahead == len(changes) and not view.against_baseline[use.name][view.main].sign:
        return f"{text}, too few to show that it would in others."
    return f"{text}."


def _over_budget(view: View, found: Recommendation, use: CellSummary) -> str:
    if not (found.over_budget and found.over_budget.sign):
        return ""
    return f"Above max_cost, {_offer(view, found.over_budget, use)}."


def _cheaper(view: View, found: Recommendation, use: CellSummary) -> str:
    if found.next_cheaper is None:
        if use.cost is None or view.summary.format == 1:
            return ""
        if use.cost > EQUAL_COST:
            return "Cheaper settings give mostly empty or cut outputs."
        if isinstance(search_of(use), CtcSettings):
            return "Cost counts the acoustic model, not the search."
        return "Nothing tried is much cheaper."
    if (
        found.next_cheaper.cell == view.baseline.name
        and view.grid.axes
        and not view.summary.dropped
    ):
        baseline = _named(view, view.baseline, use)
        loss = f"{view.score(abs(found.next_cheaper.delta))} {view.label()}"
        worse = f"scored {loss} worse, perhaps by chance"
        if found.next_cheaper.sign:
            worse = f"is {loss} worse"
        return f"The best cheaper choice is {baseline}, which {worse}."
    return f"Cheaper: {_offer(view, found.next_cheaper, use)}."


def _offer(view: View, other: Comparison, use: CellSummary) -> str:
    cell = view.cell(other.cell)
    return f"{_named(view, cell, use)} gives {view.difference(other)}{_cost(view, cell, use)}"


def _to_settle(view: View, found: Recommendation) -> str:
    if not (found.sentences_needed and view.summary.power and _knows_scale(view)):
        return ""
    needed, detect = _roughly(found.sentences_needed), view.summary.power.detect
    return f"About {needed} sentences would settle a difference of {detect:g}."


def _edges(view: View, found: Recommendation) -> list[str]:
    """A key that has shown no effect ends on its last value by chance."""
    matter = {key.key for key in view.summary.keys if key.effect == "matters"}
    return [
        f"{edge.axis}={spelled(edge.value)} is the {edge.side} value tried, so try going further."
        for edge in found.edges
        if edge.axis in matter
    ]


def _knows_scale(view: View) -> bool:
    """The default `detect` suits scores out of 100."""
    return not is_users(view.main) or view.summary.options.detect not in (None, USUAL_MARGIN)


def _named(view: View, cell: CellSummary, beside: CellSummary | None = None) -> str:
    name = view.labels.called(view.index[cell.name], view.index[beside.name] if beside else None)
    search = search_of(cell)
    if not search or search.canonical().strategy != "greedy" or "greedy" in name:
        return name
    if beside is None:
        return f"{name} (greedy)" if name == "beam_size=1" else name
    greedy_searches = sum(each.canonical().strategy == "greedy" for each in view.searches)
    is_only_width = set(TASK_KEYS).isdisjoint(view.grid.axes)
    return "greedy" if greedy_searches == 1 and is_only_width else name


def _score(view: View, cell: CellSummary) -> str:
    return f"{view.score(cell.metrics[view.main])} {view.label()}"


def _cost(view: View, cell: CellSummary, other: CellSummary) -> str:
    if not (cell.cost and other.cost):
        return ""
    # A row of one model does not cost what a row of another does.
    alike = all(cell.settings.get(key) == other.settings.get(key) for key in ("model", "precision"))
    ratio, cost = cell.cost / other.cost, "cost" if alike else "model rows"
    if 0.95 <= ratio < 1.05:
        return ", at the same cost" * alike
    return f", at {ratio:.0%} of the {cost}" if ratio < 1 else f", at {ratio:.1f}× the {cost}"


def _roughly(count: int) -> str:
    return f"{round(count, 2 - len(str(count))):,}"
