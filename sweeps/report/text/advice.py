"""The answer, in plain words."""

from rich.cells import cell_len

from sweeps.display import elided, spelled
from sweeps.metrics import describe
from sweeps.records.summary import CellSummary, Comparison, Effect, Recommendation
from sweeps.report.text.confirmation import describe_confirmation
from sweeps.report.view import View

_WIDTH, _SHORT_NAME = 100, 12
_BEYOND = {"largest": "above", "smallest": "below"}


def answer(view: View) -> list[str]:
    """What to use, what it gains, what could be lost, and what to try next, in a line each."""
    found, use = view.recommendation, view.use
    if not (found and use):
        return [f"{_provisional(view)}No recommendation. {view.summary.no_recommendation}"]
    lines = [
        f"{_provisional(view)}Use {view.overrides(use)}",  # no full stop: it gets pasted
        _confirmed_gain(view, use) or _gain(view, use),
        _loss(view, found),
        *_next_steps(view, found, use)[:1],
    ]
    return list(filter(None, lines))


def _next_steps(view: View, found: Recommendation, use: CellSummary) -> list[str]:
    """The most pressing first. The answer has room for one, and the others are remarks."""
    needs = (backend.advice(searches, view.grid.axes) for backend, searches in view.backends)
    doubts = _which_sweep(view, use), _flattered(view), _best_file(view, found)
    return list(filter(None, [*doubts, *needs, _lucky_model(view), _edges(found)]))


def remarks(view: View) -> list[str]:
    """Why a higher score was passed over, and what else stands behind the answer."""
    found, use = view.recommendation, view.use
    if not (found and use):
        return []
    sentences = [_passed_over(view, found, use), _agreement(view, use), describe_confirmation(view)]
    sentences += _next_steps(view, found, use)[1:]
    if _edges(found).endswith("…"):
        sentences.append(f"It lies at the edge in {', '.join(e.axis for e in found.edges)}.")
    if found.over_budget:
        sentences.append(f"Above max_cost, {_offer(view, found.over_budget, use)}.")
    return list(filter(None, sentences))


def describe_rule(view: View) -> str:
    if not view.follows_rule:
        return "An earlier version chose this cell. Analysing its whole folder chooses anew."
    margin, text = view.margin, "The best score is chosen"
    if margin and view.costs_differ:
        text += f", after charging {margin:g} {view.label()} for each doubling of {view.cost_name}"
    stays = f" The baseline that you named stays unless another leads it by over {margin or 0:g}."
    return f"{text}.{stays * bool(view.summary.options.baseline)}"


def describe_keys(view: View) -> list[str]:
    """Whether each swept key matters: one sentence for each kind of key."""
    by_effect: dict[Effect, list[str]] = {}
    for key in view.summary.keys:
        size = ""
        if key.effect == "matters" and key.largest:
            size = f" (by up to {view.score(abs(key.largest.delta))} {view.label()})"
        by_effect.setdefault(key.effect, []).append(key.key + size)
    negligible = f"Did not change {view.label()}"
    if view.margin:
        negligible = f"Changes {view.label()} by less than {view.margin:g}"
    headings: dict[Effect, str] = {
        "matters": "Matters",
        "unclear": "Unclear, so it may matter",
        "negligible": negligible,
        "no change": "Changed no output",
        "untested": "Too few cells differ in these alone to tell",
    }
    return [f"{text}: {', '.join(by_effect[e])}." for e, text in headings.items() if e in by_effect]


def describe_selection(view: View) -> str:
    """What becomes of the top cell's gain on sentences that did not pick it."""
    held_out = view.recommendation.held_out if view.recommendation else None
    if not held_out:
        return ""
    gain, kept = view.change(view.best), view.signed(held_out.delta)
    has_varied = len(set(held_out.chosen)) > 1
    if gain and has_varied and (gain.delta - held_out.delta) * view.direction >= 0.005:
        return (
            f"Picking the top score flatters it. Its {view.signed(gain.delta)} against the "
            f"baseline becomes {kept} when the cell is picked on some seeds and measured on "
            "another."
        )
    return (
        "Picked on all seeds but one and measured on that one, the top cell gains "
        f"{kept} {view.label()} on the baseline."
    )


def describe_power(view: View) -> str:
    power = view.summary.power
    if power is None:
        return ""
    text = (
        "A typical comparison here finds a true difference of "
        f"{view.score(power.corrected.detectable)} {view.label()} four times in five."
    )
    knows_scale = view.metric.has_known_scale or view.summary.options.detect is not None
    if power.corrected.sentences_needed > view.sentences and knows_scale:
        needed = _roughly(power.corrected.sentences_needed)
        text += f" Finding {power.detect:g} takes about {needed} {view.noun}s."
    return text


def _provisional(view: View) -> str:
    """The words that open the answer of a sweep that was cut short."""
    if not view.summary.unfinished:
        return ""
    # Models share a test set's sentences, so of each set the one that is furthest behind counts.
    replicates = sorted(view.summary.members, key=lambda each: each.unfinished)
    behind = {each.data: (each.sentences, each.unfinished) for each in replicates}.values()
    done, left = map(sum, zip(*behind, strict=True))
    return f"Provisional, on {done:,} of {done + left:,} {view.noun}s. "


def _which_sweep(view: View, use: CellSummary) -> str:
    """Joined sweeps may have equal settings and other outputs, as after training a model on."""
    twins = [cell for cell in view.cells if use.settings == cell.settings]
    if len(twins) < 2 or view.labels.follow_axes or "file" in use.settings:
        return ""
    place = f"number {twins.index(use) + 1}, in the order given"
    return f"{len(twins)} sweeps differ under these settings. This is {place}."


def _gain(view: View, use: CellSummary) -> str:
    gain = view.change(use)
    if gain is None:
        role = "is the baseline, and " * (len(view.distinct_cells) > 1)
        return f"It {role}scores {view.score(use.metrics[view.main])} {view.label()}."
    if not gain.changed:
        cost, names = _cost(view, use, view.baseline), (view.called(gain.baseline), "the baseline")
        return _fitting(*(f"It gave the same outputs as {name}{cost}." for name in names))
    return _fitting(*(f"It {text}" for text in _scoring(view, use, gain, "95% interval ")))


def _confirmed_gain(view: View, use: CellSummary) -> str:
    """The second test set chose nothing, so its figure is not flattered."""
    found = view.confirmation
    if not found:
        return ""
    shared = f" ({found.shared:,} of {found.sentences:,} tuned on)" * bool(found.shared)
    names = [name + shared for name in (found.data, elided(found.data, _SHORT_NAME))]
    if found.cell == found.baseline:
        score = f"{view.score(found.score)} {view.label()}"
        return _fitting(*(f"It is the baseline, and scores {score} on {name}." for name in names))
    texts = _scoring(view, use, found)
    barest = f"On {names[1]} it scores {view.signed(found.delta)}{view.ends(found)}."
    return _fitting(*(f"On {name} it {text}" for name in names for text in texts), barest)


def _scoring(view: View, use: CellSummary, gain: Comparison, opening: str = "") -> list[str]:
    """Ways to say what it gains, the fullest first."""
    label, against = view.label(), " against the baseline"
    forms = [
        (f"{label} against {view.called(view.baseline.name)}", opening),
        (label + against, opening),
        (label + against, ""),
        (elided(label, _SHORT_NAME), ""),
    ]
    delta, cost = view.signed(gain.delta), _cost(view, use, view.baseline)
    return [f"scores {delta} {what}{view.ends(gain, words)}{cost}." for what, words in forms]


def _fitting(*texts: str) -> str:
    """The first that fits on a line, or else the last."""
    return next((text for text in texts if cell_len(text) <= _WIDTH), texts[-1])


def _loss(view: View, found: Recommendation) -> str:
    summary = view.summary
    others = "left in the race" if summary.dropped else "tried"
    if summary.options.max_cost:
        others = f"{others.split()[0]} within max_cost"
    if not view.has_joint_intervals:
        return "" if found.decided else "The sweep was too small to show that it is the best."
    if found.rival is None:
        return f"It is the only setting {others}."
    if found.shortfall is None:
        return f"One {view.unit} is too little to tell any two settings apart."
    sure = "In tuning, with" if view.confirmation else "With"
    if found.shortfall <= 0:
        return f"{sure} 95% confidence, no setting {others} is better."
    most = view.score(found.shortfall)
    opening = f"{sure} 95% confidence, no setting {others} is more than {most}"
    labels = f" {view.label()}", ""  # the line above has it
    return _fitting(*(f"{opening}{label} better." for label in labels))


def _flattered(view: View) -> str:
    """Choosing by the deciding metric exploits its errors, which the score then counts as gains."""
    keys = {"rerank": "judge", "mbr": "utility"}
    for search in view.searches:
        key = keys.get(search.strategy)
        if key and describe(getattr(search, key)).name == view.metric.base_name:
            flattered = f"which flatters {search.strategy}"
            return f"The {key} is also the deciding metric, {flattered}. Check with another metric."
    return ""


def _best_file(view: View, found: Recommendation) -> str:
    """Another toolkit's file has no settings or cost to choose it by, but it may well be better."""
    if not (file := found.best_file):
        return ""
    is_only = sum("file" in cell.settings for cell in view.cells) == 1
    opening = "The file {}" if is_only else "The best file, {},"
    score = f"scores {view.signed(file.delta)} {view.label()} against it{view.ends(file)}"
    result = score if file.changed else "has the same outputs"
    names = file.cell, elided(file.cell, 2 * _SHORT_NAME)
    return _fitting(*(f"{opening.format(name)} {result}." for name in names))


def _lucky_model(view: View) -> str:
    """Checkpoints of one architecture are often training seeds."""
    kinds = {m["name"]: m.get("description") for m in view.summary.provenance.get("models", [])}
    if "model" not in view.grid.axes or len(set(kinds.values())) == len(kinds):
        return ""
    keys = "[model,data]" if "data" in view.summary.options.average_over else "model"
    return f"If the models are training seeds, the winner may be luck: set average_over={keys}."


def _edges(found: Recommendation) -> str:
    beyond = [f"{edge.axis} {_BEYOND[edge.side]} {spelled(edge.value)}" for edge in found.edges]
    listed = " or ".join(filter(None, [", ".join(beyond[:-1]), *beyond[-1:]]))
    fewer = (", ".join(beyond[:count]) + ", …" for count in range(len(beyond) - 1, 0, -1))
    texts = (f"At the grid's edge: try {text}" for text in (f"{listed}.", *fewer))
    return _fitting(f"It lies at the grid's edge, so try {listed}.", *texts) * bool(beyond)


def _passed_over(view: View, found: Recommendation, use: CellSummary) -> str:
    rival = found.rival
    if not rival or rival.delta * view.direction <= 0 or not view.follows_rule:
        return ""
    if not view.cell(rival.cell).cost and view.summary.cost_kind:
        return ""
    why = f"each doubling of {view.cost_name} must gain {found.margin or 0:g}"
    if view.summary.options.baseline and use is view.baseline:
        why = "that is too little to leave the baseline for"
    return f"{_offer(view, rival, use)}, but {why}."


def _agreement(view: View, use: CellSummary) -> str:
    changes = [each.change for each in view.replicates]
    gains = [c.delta * view.direction for c in changes if c and c.changed and c.cell == use.name]
    if not gains:
        return ""
    ahead = sum(gain > 0 for gain in gains)
    share = f"all {ahead}" if ahead == len(changes) else f"{ahead} of {len(changes)}"
    share = "both" if share == "all 2" else share
    text = f"The cell to use scored better than the baseline in {share} replicates"
    if ahead == len(changes) and not view.against_baseline[use.name][view.main].sign:
        return f"{text}, too few to show that it would in others."
    return f"{text}."


def _offer(view: View, other: Comparison, use: CellSummary) -> str:
    cell = view.cell(other.cell)
    gain = f"{view.signed(other.delta)} {view.label()} against the cell to use"
    return f"{view.called(cell.name)} scores {gain}{_cost(view, cell, use)}"


def _cost(view: View, cell: CellSummary, other: CellSummary) -> str:
    if not (cell.cost and other.cost and view.costs_differ):
        return ""
    ratio = cell.cost / other.cost
    return f", at {ratio:.{1 if ratio >= 0.95 else 2}f}× the {view.cost_name}"


def _roughly(count: int) -> str:
    return f"{round(count, 2 - len(str(count))):,}"
