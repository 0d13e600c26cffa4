"""Whether the scores mean enough to choose a setting by."""

import re
from collections.abc import Callable, Sequence

from decoding.presets import RELATIVE_LIMIT_KEYS
from sweeps.analysis.cell_scores import CellScores
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.metrics import LENGTH
from sweeps.metrics.extract import kind_of_answers, kind_of_solutions
from sweeps.metrics.metric import USUAL_CHECK

_MARK = re.compile(r"\w ?[.,](?: |$)")
_SPLITS_MARKS = ("13a", "intl", "char", "zh")  # tokenizers after which such spaces hardly matter
_RAISE_LIMIT = "Raise max_len, or if the model does not know when to stop, set stop_at."
_FAILURES = {
    "empty": "are empty. Check the model and its prompt, or set min_len.",
    "cut": f"are cut off by the length limit. {_RAISE_LIMIT}",
    "unmatched": "have no answer that extract finds. Ask for its form in the prompt.",
}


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
    if cause := _needs_extract(sweep):
        return cause
    total, kinds = sweep.cells[leader].output_count, ["empty", "cut"] * is_broken(sweep, leader)
    if kinds := kinds or ["unmatched"] * (2 * sweep.count(leader, "unmatched") > total):
        kind = max(kinds, key=lambda kind: sweep.count(leader, kind))
        return (
            f"Even in the best-scoring cell, {sweep.count(leader, kind):,} of {total:,} "
            f"outputs {_FAILURES[kind]}"
        )
    return _cuts_could_decide(sweep, leader) or _mismatch(sweep, leader) or _near_zero(sweep)


def cut_recordings(sweep: ScoredSweep) -> int:
    counts = (cell.measures.get("truncated", 0) for cell in sweep.cells)
    return int(max(counts)) if sweep.outputs.corpus.task.has_audio else 0


def is_broken(sweep: ScoredSweep, cell: int) -> bool:
    """Whether most of its outputs are empty or cut. A blank source may well have a blank output."""
    own, sources = sweep.cells[cell], sweep.outputs.corpus.sources or ()
    blank_lines = [line for line, source in enumerate(sources) if not source.strip()]
    blank = sum(1 + len(own.further[line] if own.further else ()) for line in blank_lines)
    failed = max(sweep.count(cell, "empty") - blank, 0) + sweep.count(cell, "cut")
    return 2 * failed > own.output_count - blank


def _needs_extract(sweep: ScoredSweep) -> str | None:
    """Unless the user chose a metric that may be meant for the whole text."""
    corpus, is_coarse = sweep.outputs.corpus, sweep.main.metric.is_coarse
    is_default = sweep.options.metrics == corpus.task.metrics and not corpus.task.has_audio
    if sweep.options.extract or not (is_default or is_coarse):
        return None
    if kind := kind_of_solutions(corpus):
        cause = "worked solutions, so a right answer in other words counts as wrong"
    elif (is_default or _is_near_zero(sweep.main)) and (kind := kind_of_answers(corpus)):
        cause = "answers alone, so a right answer inside a sentence counts as wrong"
    return kind and f"The references are {cause}. To score the final answers, set extract={kind}."


def _cuts_could_decide(sweep: ScoredSweep, leader: int) -> str | None:
    """An answer at the end of its reasoning is lost to a cut. A limit that the user set is meant.

    An output that loops would be cut at any limit.
    """
    is_picked = sweep.options.extract or any(c.settings.get("postprocess") for c in sweep.cells)
    is_meant = {"max_len", *RELATIVE_LIMIT_KEYS} & {*sweep.outputs.provenance.get("given", ())}
    if is_meant or not (is_picked and sweep.main.metric.is_coarse):
        return None
    cells = range(len(sweep.cells))
    cut = [max(sweep.count(cell, "cut") - sweep.count(cell, "looping"), 0) for cell in cells]
    # With the best of k, one right output in k may be enough.
    gain = [100 * sweep.draws(c) * cut[c] / sweep.cells[c].output_count for c in cells]
    for cell in cells:
        behind = sweep.merit[leader] - sweep.merit[cell]
        if not sweep.same_search(leader, cell) and gain[cell] - behind > (sweep.margin or 0):
            return (
                f"The default length limit cut off {cut[cell]:,} of the "
                f"{sweep.cells[cell].output_count:,} outputs of {sweep.names[cell]}, which could "
                f"lead if they were finished. {_RAISE_LIMIT} To rank the cells within this "
                "limit, give it as max_len."
            )
    return None


def _mismatch(sweep: ScoredSweep, leader: int) -> str | None:
    """Text that was prepared on one side only."""
    options, ignored = sweep.options, sweep.main.metric.ignores
    if options.extract:  # the rest of the text does not count
        return None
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
    if sweep.options.extract:
        return f"{cause}. Check that the model can do the task, and ends after its answer."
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
