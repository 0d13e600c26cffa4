"""The answer to the alpha question, in plain words: too weak, blunted by pruning, or neither."""

from msgspec.structs import replace

from sweeps.display import spelled
from sweeps.metrics import LENGTH
from sweeps.records.summary import AlphaFinding, CellSummary, Comparison
from sweeps.report.view import View


def answer_alpha(view: View) -> str:
    """One paragraph, or none if the grid does not cross `alpha` with `normalize`."""
    finding = leading_finding(view)
    if finding is None:
        return ""
    strength, placement = judge_strength(view, finding), judge_placement(view, finding)
    usual = spelled(finding.usual_alpha)
    verdict = {"too weak": "Too weak.", "too strong": "Neither: it is too strong."}.get(strength)
    if placement == "blunts":
        verdict = "Both." if strength == "too weak" else "Blunted by pruning."
    is_sure = strength == "about right" and placement != "unclear"
    verdict = verdict or (
        "Neither." if is_sure else f"Undecided, leaning to {_lean(view, finding)}."
    )
    rules = f"finished={finding.finished} normalize={finding.normalize} {finding.at}"
    where = " ".join(dict.fromkeys(rules.split()))
    return (
        f"Is alpha {usual} too weak, or blunted by pruning? {verdict} Under {where} "
        f"{_strength(view, finding)} {_placement(view, finding)}"
    )


def _lean(view: View, finding: AlphaFinding) -> str:
    """The answer with the largest measured gain, if that is worth having."""
    strength, lengths = finding.strength, placement_steps(view, finding, LENGTH)
    side = "too weak" if strength.best_alpha > finding.usual_alpha else "too strong"
    gains = [(strength.best_over_usual.delta * view.direction, side)]
    gains += [
        (-step.delta * view.direction, "blunted by pruning")
        for alpha, step in placement_steps(view, finding, view.main).items()
        if lengths[alpha].delta < 0
    ]
    gain, lean = max(gains)
    return "neither" if _within_margin(view, gain) else lean


def leading_finding(view: View) -> AlphaFinding | None:
    """Under the one rule for which placement can matter, as near the baseline as there is."""
    at_baseline = _at(view, view.baseline)
    return max(
        view.summary.alpha,
        key=lambda each: (
            each.finished == "stay",
            each.at == at_baseline,
            each.strength.best_score * view.direction,
        ),
        default=None,
    )


def judge_strength(view: View, finding: AlphaFinding) -> str:
    """Of the usual alpha: "too weak", "too strong", "about right" or "unclear".

    Only a gain counts: that a large alpha collapses says nothing against the usual one.
    """
    strength = finding.strength
    if strength.best_over_usual.sign == view.direction:
        return "too weak" if strength.best_alpha > finding.usual_alpha else "too strong"
    return "about right" if _within_margin(view, strength.bound) else "unclear"


def judge_placement(view: View, finding: AlphaFinding) -> str:
    """What normalizing during pruning does to alpha: "blunts", "overshoots", "helps", "nothing"
    (at the usual alpha), "unclear", or "one search" where it cannot matter."""
    if finding.placement and finding.placement.one_search:
        return "one search"
    if shown := _placement_shown(view, finding):
        _, gain, lengthening = shown
        return "helps" if gain > 0 else "blunts" if lengthening < 0 else "overshoots"
    step = placement_steps(view, finding, view.main).get(finding.usual_alpha)
    if step and (not step.changed or _within_margin(view, max(map(abs, step.as_gain(1))))):
        return "nothing"
    return "unclear"


def alpha_cells(view: View, finding: AlphaFinding, normalize: str) -> dict[float, CellSummary]:
    """The finding's cells at one placement, by alpha."""
    return {
        cell.settings["alpha"]: cell
        for cell in view.cells
        if cell.settings["normalize"] == normalize and _at(view, cell) == finding.at
    }


def _at(view: View, cell: CellSummary) -> str:
    return view.grid.label(view.index[cell.name], without=("alpha", "normalize"))


def _within_margin(view: View, bound: float | None) -> bool:
    return bound is not None and bound <= (view.margin or 0)


def placement_steps(view: View, finding: AlphaFinding, metric: str) -> dict[float, Comparison]:
    """By alpha: `normalize=pruning` less `normalize=final`."""
    alphas = {cell.name: alpha for alpha, cell in alpha_cells(view, finding, "pruning").items()}
    steps: dict[float, Comparison] = {}
    for row in view.summary.comparisons:
        if row.axis == "normalize" and row.metric == metric:
            if row.cell in alphas:
                steps[alphas[row.cell]] = row
            elif row.baseline in alphas:
                steps[alphas[row.baseline]] = _reversed(row)
    return steps


def _reversed(row: Comparison) -> Comparison:
    """Only the figures that the paragraph reads."""
    low, high = (None if end is None else -end for end in (row.joint_high, row.joint_low))
    return replace(row, delta=-row.delta, joint_low=low, joint_high=high)


def _placement_shown(view: View, finding: AlphaFinding) -> tuple[float, float, float] | None:
    """Pruning's largest shown effect, blunting first: alpha, the gain, and the added length."""
    lengths = placement_steps(view, finding, LENGTH)
    shown = [
        (alpha, step.delta * view.direction, lengths[alpha].delta)
        for alpha, step in placement_steps(view, finding, view.main).items()
        if step.sign
    ]
    return max(shown, key=lambda each: (max(each[1:]) < 0, abs(each[1])), default=None)


def _strength(view: View, finding: AlphaFinding) -> str:
    strength = finding.strength
    cells = alpha_cells(view, finding, finding.normalize)
    usual, best = (
        cells[alpha].metrics["length_ratio"] for alpha in (finding.usual_alpha, strength.best_alpha)
    )
    text = f"its outputs are {usual:.2f} times as long as the references, and "
    if strength.best_alpha == finding.usual_alpha:
        return text + "no other alpha scored better."
    step = f"{spelled(strength.best_alpha)} gives {view.difference(strength.best_over_usual)}"
    if strength.best_over_usual.sign:
        return text + f"alpha {step} at {best:.2f} times."
    return text + f"no other alpha showed a gain: the best, {step.replace(' gives', ', gives', 1)}."


def _placement(view: View, finding: AlphaFinding) -> str:
    placement, steps = finding.placement, placement_steps(view, finding, view.main)
    if placement and placement.one_search:
        return "Where it is applied can matter only under finished=stay."
    if not (placement and finding.usual_alpha in steps):
        return "The grid lacks the cells that would show the effect of pruning."
    if not placement.most_changed:
        return f"Normalizing during pruning changed none of the {view.sentences:,} outputs."
    changed = steps[finding.usual_alpha].changed
    text = (
        f"Normalizing during pruning changed {changed:,} of {view.sentences:,} outputs at "
        f"{spelled(finding.usual_alpha)}"
    )
    if shown := _placement_shown(view, finding):
        alpha, _, lengthening = shown
        effect = "lengthens" if lengthening > 0 else "shortens"
        return f"{text}. At {spelled(alpha)} it {effect} them, for {view.difference(steps[alpha])}."
    # A very large grid is compared only around its baseline.
    where = "at any alpha" if len(steps) == len(alpha_cells(view, finding, "pruning")) else "there"
    return f"{text}, and showed no effect on {view.label()} {where}."
