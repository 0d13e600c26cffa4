"""Whether the scores mean enough to choose a setting by."""

import re
from collections.abc import Callable, Sequence

from sweeps.analysis.cell_scores import CellScores
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.metrics import LENGTH
from sweeps.metrics.metric import USUAL_CHECK

_MARK = re.compile(r"\w ?[.,](?: |$)")
_SPLITS_MARKS = ("13a", "intl", "char", "zh")  # tokenizers after which such spaces hardly matter


def why_undecidable(sweep: ScoredSweep, leader: int) -> str | None:
    """The cause and its remedy in words, or None. `leader` is the cell with the best score."""
    if sweep.deciding in sweep.failures:  # whose message may quote text, which summaries never do
        return (
            f"The deciding metric, {sweep.deciding}, failed. Put it right and repeat the command."
        )
    if sweep.deciding in sweep.unscored:
        return (
            f"The deciding metric, {sweep.deciding}, has no saved scores for these outputs. "
            "Name it with --metrics to run it, or name another to decide."
        )
    if tuned_on := sweep.outputs.provenance.get("confirms"):
        return f"This test set only confirms the choice made on {tuned_on}."
    if sweep.members:  # one replicate's meaningless scores spoil the mean
        causes = ((r.name, why_undecidable(own, leader)) for r, own in sweep.members)
        return next((f"With {name}: {cause}" for name, cause in causes if cause), None)
    sentences = len(sweep.outputs.lines)
    if cut := cut_recordings(sweep):
        return (
            f"truncate=true cut {cut:,} of the {sentences:,} recordings, and not their references, "
            "so a cell gains by guessing at what the model did not hear. Split those recordings "
            "with their references, or take them out of the test set."
        )
    if 2 * (blank := sweep.distinct.empty_references) > sentences:
        return f"{blank:,} of the {sentences:,} references are empty. Check the test set."
    remedies = {
        "empty": "Check the model and its prompt, or set min_len.",
        "cut": "Raise max_len, or if the model does not know when to stop, set stop_at.",
    }
    if is_broken(sweep, leader):
        kind = max(remedies, key=lambda kind: sweep.count(leader, kind))
        described = "empty" if kind == "empty" else "cut off by the length limit"
        return (
            f"Even in the best-scoring cell, {sweep.count(leader, kind):,} of {sentences:,} "
            f"outputs are {described}. {remedies[kind]}"
        )
    return _mismatch(sweep, leader) or _near_zero(sweep)


def cut_recordings(sweep: ScoredSweep) -> int:
    counts = (cell.measures.get("truncated", 0) for cell in sweep.cells)
    return int(max(counts)) if sweep.outputs.corpus.task.has_audio else 0


def is_broken(sweep: ScoredSweep, cell: int) -> bool:
    """Whether most of its outputs are empty or cut. A blank source may well have a blank output."""
    blank = sum(not source.strip() for source in sweep.outputs.corpus.sources or ())
    failed = max(sweep.count(cell, "empty") - blank, 0) + sweep.count(cell, "cut")
    return 2 * failed > len(sweep.outputs.lines) - blank


def _mismatch(sweep: ScoredSweep, leader: int) -> str | None:
    """Text that was prepared on one side only."""
    options, ignored = sweep.options, sweep.main.metric.ignores
    checks: dict[str, tuple[Callable[[Sequence[str]], float | None], str]] = {}
    splits_itself = "tokenize" in ignored
    if "punctuation" not in ignored and (splits_itself or options.tokenize not in _SPLITS_MARKS):
        checks["tokenized"] = _tokenized_share, "metrics=[bleu] " * splits_itself + "tokenize=13a"
    if not ("case" in ignored or options.lowercase):
        checks["lower-cased"] = _lowercase_share, "lowercase=true"
    sides = {
        "references": sweep.outputs.corpus.references[0],
        "outputs": sweep.cells[leader].hypotheses,
    }
    for prepared, other in (("references", "outputs"), ("outputs", "references")):
        found = []
        for name, (share, _) in checks.items():
            own, others = share(sides[prepared]), share(sides[other])
            if own is not None and others is not None and own >= 0.9 and others < 0.5:
                found.append(name)
        if found and (prepared == "references" or not _is_near_zero(sweep.main)):
            keys = " ".join(checks[name][1] for name in found)
            return (
                f"The {prepared} are {' and '.join(found)} and the {other} are not, so right "
                f"answers count as wrong. Use {prepared} as plain text, or to score both sides "
                f"alike, set {keys}."
            )
    return None


def _tokenized_share(lines: Sequence[str]) -> float | None:
    """Of the full stops and commas, those with a space before them."""
    marks = [mark for line in lines for mark in _MARK.findall(line)]
    return sum(mark[1] == " " for mark in marks) / len(marks) if marks else None


def _lowercase_share(lines: Sequence[str]) -> float | None:
    """Of the lines in a script that has capitals, those with none."""
    cased = [line for line in lines if line.lower() != line.upper()]
    return sum(map(str.islower, cased)) / len(cased) if 2 * len(cased) > len(lines) else None


def _near_zero(sweep: ScoredSweep) -> str | None:
    if not _is_near_zero(sweep.main):
        return None
    metric = sweep.main.metric
    score, check = f"{sweep.main.whole[sweep.best]:.2f}", metric.check
    cause = f"{metric.label} is {metric.meaningless_is.format(score)}"
    usable = [s for s in sweep.scores.values() if s.metric.name != LENGTH and not _is_near_zero(s)]
    # A metric with a check of its own is for a task that only its kin can judge.
    usable = [scores for scores in usable if check in (USUAL_CHECK, scores.metric.check)]
    if metric.normalized_unit and sweep.options.normalizer == "none":
        return f"{cause}. With normalizer=none, case and punctuation count: leave that key out."
    if not usable:
        return f"{cause}. Check {check}."
    other = usable[0].metric
    top = (usable[0].whole * other.direction).max() * other.direction
    return (
        f"{cause}. Check {check}. If they do, {other.label} reaches {top:.2f} and can decide: "
        f"put it first, as in metrics=[{other.name}]."
    )


def _is_near_zero(scores: CellScores) -> bool:
    metric = scores.metric
    if metric.meaningless is None:  # a user's own scale
        return metric.direction > 0 and not scores.whole.any()
    return bool((metric.direction * (scores.whole - metric.meaningless) < 0).all())
