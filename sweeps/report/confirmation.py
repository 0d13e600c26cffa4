"""What the second test set showed: for the answer, below the table, and for a paper."""

from sweeps.report.view import View
from sweeps.summary import Confirmation

_OPENINGS = {"better": "Confirmed", "worse": "It did worse"}


def describe_confirmation(view: View) -> str:
    found = view.summary.confirmation
    if found is None:
        return view.summary.no_confirmation or ""
    if not _is_current(view, found):
        return (
            f"The confirmation on {found.data} is not for this choice, baseline and metric: "
            "repeat the sweep with them."
        )
    if found.shared == found.sentences:
        return f"{found.data} can confirm nothing: it shares all its {found.shared:,} sentences."
    opening = _OPENINGS.get(found.verdict, "No difference shown")
    text = f"{opening} on {found.data}: {view.difference(found)}."
    if found.cell == found.baseline:
        text = f"On {found.data} it scores {view.score(found.score)} {view.label()}."
    shared = f", noting that {found.shared:,} of its {found.sentences:,} sentences were tuned on"
    return f"{text} Publish that figure{shared * bool(found.shared)}."


def confirmed_scores(view: View) -> str:
    """Those behind the answer's difference."""
    found = view.summary.confirmation
    if not (found and _is_current(view, found)) or found.cell == found.baseline:
        return ""
    after, before = (view.score(each) for each in (found.score, found.baseline_score))
    return (
        f"On the {found.sentences:,} sentences of {found.data}, {found.cell} scores {after} "
        f"{view.label()} and {found.baseline} scores {before}."
    )


def confirmation_caption(view: View) -> str:
    """The facts without the advice, which is not for a paper's readers."""
    found = view.summary.confirmation
    if not (found and _is_current(view, found)) or found.shared == found.sentences:
        return ""
    change = f", a change of {view.difference(found)}" * (found.cell != found.baseline)
    return (
        f"On the {found.sentences:,} sentences of {found.data}, "
        f"{f'{found.shared:,}' if found.shared else 'none'} of them tuned on, the recommended "
        f"setting scores {view.score(found.score)} {view.label()}{change}"
    )


def _is_current(view: View, found: Confirmation) -> bool:
    """A new analysis may choose another cell, or score in another way."""
    choice = view.use and view.use.name, view.baseline.name
    metric = view.main, view.summary.metrics[view.main].signature
    return (found.cell, found.baseline) == choice and (found.metric, found.signature) == metric
