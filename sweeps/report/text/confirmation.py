"""What the second test set showed: for the answer, below the table, and for a paper."""

from sweeps.records.summary import IDENTICAL
from sweeps.report.view import View

_OPENINGS = {"better": "Confirmed", "worse": "It did worse", IDENTICAL: "Identical"}


def describe_confirmation(view: View) -> str:
    """What stands behind the answer's figure from the second test set, or why it has none."""
    found = view.summary.confirmation
    if found is None:
        return view.summary.no_confirmation or ""
    if found.shared == found.sentences:
        return f"{found.data} can confirm nothing: it shares all its {found.shared:,} {view.noun}s."
    if not view.confirmation:
        return (
            f"The confirmation on {found.data} is not for this choice, baseline and metric: "
            "repeat the sweep with them."
        )
    after, before = (view.score(each) for each in (found.score, found.baseline_score))
    text = (
        f"{_OPENINGS.get(found.verdict, 'Unclear')} on the {found.sentences:,} {view.noun}s of "
        f"{found.data}: {after} {view.label()}, and {before} for the baseline. "
    ) * (found.cell != found.baseline)
    shared = f", noting that {found.shared:,} of its {view.noun}s were tuned on"
    shared *= bool(found.shared)
    return f"{text}Publish the figure from {found.data}{shared}."


def confirmation_caption(view: View) -> str:
    """The facts without the advice, which is not for a paper's readers."""
    if not (found := view.confirmation):
        return ""
    change = f", a change of {view.difference(found)}" * (found.cell != found.baseline)
    return (
        f"On the {found.sentences:,} {view.noun}s of {found.data}, "
        f"{f'{found.shared:,}' if found.shared else 'none'} of them tuned on, the recommended "
        f"setting scores {view.score(found.score)} {view.label()}{change}"
    )
