"""The answer to the alpha question, in plain words."""

from sweeps.report.view import View
from sweeps.spelling import spelled
from sweeps.summary import AlphaFinding, Placement, Strength


def answer_alpha(view: View) -> list[tuple[str, str]]:
    """A heading and a paragraph for each `finished` rule, where that rule scores best."""
    direction = view.summary.metrics[view.main].direction
    by_rule: dict[str, list[AlphaFinding]] = {}
    for finding in view.summary.alpha:
        by_rule.setdefault(finding.finished, []).append(finding)

    answers = []
    for rule, findings in by_rule.items():
        finding = max(findings, key=lambda each: each.strength.best_score * direction)
        heading = " ".join(dict.fromkeys([f"finished={rule}", *finding.at.split()]))
        answers.append((heading, f"{_strength(view, finding)} {_placement(view, finding)}"))
    return answers


def judge(view: View, effect: Strength | Placement) -> str:
    """Whether a strength or placement effect matters: yes, no or unclear."""
    if effect.matters:
        return "yes"
    found = view.recommendation
    small = found.enough_sentences and (effect.bound or 0) <= (found.margin or 0)
    return "no" if small or (isinstance(effect, Placement) and effect.one_search) else "unclear"


def _strength(view: View, finding: AlphaFinding) -> str:
    strength, usual = finding.strength, finding.usual_alpha
    opening = {
        "yes": "Alpha's strength matters",
        "no": "Alpha's strength hardly matters",
        "unclear": "This sweep cannot tell whether alpha's strength matters",
    }[judge(view, strength)]
    worst = f"{view.score(strength.worst_score)} at alpha {spelled(strength.worst_alpha)}"
    best = f"{view.score(strength.best_score)} at alpha {spelled(strength.best_alpha)}"
    against_usual = (
        f"No alpha tried beats {spelled(usual)}."
        if strength.best_alpha == usual
        else f"Going from alpha {spelled(usual)} to {spelled(strength.best_alpha)} gives "
        f"{view.with_interval(strength.best_over_usual)}."
    )
    return (
        f"{opening}: {view.label()} runs from {worst} to {best}, a difference of "
        f"{view.with_interval(strength.spread)}. {against_usual}"
    )


def _placement(view: View, finding: AlphaFinding) -> str:
    placement = finding.placement
    if placement is None:
        return "The grid lacks the cells that would show the effect of placement."
    if placement.one_search:
        return "Placement cannot matter: under this rule both values of normalize are one search."
    opening = {
        "yes": "Alpha's effect depends on placement",
        "no": "Alpha's effect does not depend on placement to any degree that matters",
        "unclear": "This sweep cannot tell whether alpha's effect depends on placement",
    }[judge(view, placement)]
    if not placement.most_changed:
        return f"{opening}: normalize changed none of the {view.sentences:,} outputs at any alpha."
    return (
        f"{opening}: normalize changes at most {placement.most_changed:,} of "
        f"{view.sentences:,} outputs. The largest interaction is "
        f"{view.with_interval(placement.interaction)}, for the step from alpha "
        f"{spelled(finding.usual_alpha)} to {spelled(placement.alpha)} under "
        f"{placement.normalize} less the same step under {finding.normalize}."
    )
