"""What a sweep shows before it decodes, and what `dry_run=true` adds."""

from collections.abc import Sequence

from sweeps.backends import model_notes
from sweeps.display import counted, label, printable, spelled
from sweeps.run.model_outputs import ModelOutputs
from sweeps.run.replicate_run import ReplicateRun

_MOST_SHOWN = 4  # test sets, and inputs of each
_LONGEST_TEXT = 300


def what_was_read(replicates: Sequence[ReplicateRun], in_full: bool = False) -> str:
    """Enough for the user to see that the model is about to get the task that they meant."""
    first: dict[tuple[str, str], ModelOutputs] = {}  # further prompts show as inputs
    for work in (work for replicate in replicates for work in replicate.workloads):
        first.setdefault((work.keys.model, work.keys.precision), work)
    lines = []
    for work in first.values():
        lines.append(f"{work.keys.model}: {_short(work.about.get('description', ''))}")
        if work.fingerprint is None:
            lines.append("It has no fingerprint, so its outputs are neither stored nor reused.")
    # Replicates that differ only in their model mostly read the same.
    test_sets = list(dict.fromkeys(tuple(_test_set_rows(each, in_full)) for each in replicates))
    for rows in test_sets[:_MOST_SHOWN]:
        lines += [f"{title:11}{text}" for title, text in rows]
    if hidden := test_sets[_MOST_SHOWN:]:
        lines.append(f"Not shown: {counted(len(hidden), 'more test set')}.")
    return "\n".join(map(printable, lines))


def _test_set_rows(replicate: ReplicateRun, in_full: bool) -> list[tuple[str, str]]:
    corpus, size = replicate.corpus, len(replicate.lines)
    read = f"{corpus.origin or corpus.name}; {counted(size, corpus.task.noun)} to decode"
    if corpus.left_out:
        read += f"; {counted(corpus.left_out, 'row')} marked as bad and left out"
    blank = (i for i, texts in enumerate(corpus.inputs or ()) if not "".join(texts).strip())
    if empty := sum(any(each[i].strip() for each in corpus.references) for i in blank):
        read += f"; {counted(empty, 'empty source')} with a reference"
    rows = [("Test set:", read), ("Languages:", corpus.langs or "unknown (langs= names them)")]

    inputs: dict[str, list[str]] = {}  # the models that receive each
    for work in replicate.workloads:
        inputs.setdefault(work.first_input, []).append(work.keys.model)
    has_several_models = len({work.keys.model for work in replicate.workloads}) > 1
    for text, models in list(inputs.items())[:_MOST_SHOWN]:
        whose = f"  ({_short(', '.join(dict.fromkeys(models)))})" if has_several_models else ""
        rows.append(("Input:", (spelled(text) if in_full else _short(text)) + whose))
    if len(inputs) > _MOST_SHOWN:
        rows.append(("", f"and {counted(len(inputs) - _MOST_SHOWN, 'more input')}"))
    rows += [
        ("Warning:", f"{_short(prompt)} ends in a space, which spoils the first token. Remove it.")
        for prompt in _spaced_prompts(replicate)
    ]
    reference = next((each[0] for each in corpus.references if each[0].strip()), "(empty)")
    rows.append(("Reference:", _short(reference)))
    notes = model_notes([work.about for work in replicate.workloads])
    return rows + [(f"{heading}:", text) for heading, text in notes]


def _spaced_prompts(replicate: ReplicateRun) -> dict[str, None]:
    """A word's token begins with its space, so a model has hardly seen one after a lone space."""
    return {
        str(cell.point.values["prompt"]).rstrip(): None
        for cell in replicate.planned.cells
        if (framing := replicate.workload_of[cell.name].about.get("framing"))
        if not framing.get("has_encoder") and framing.get("template", "").endswith(" ")
    }


def _short(text: str) -> str:
    """On one line. The middle goes, since a prompt has the sentence near one of its ends."""
    text, half = spelled(text), _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]} [...] {text[-half:]}"


def dry_run_report(replicates: Sequence[ReplicateRun]) -> str:
    return "\n".join(map(_preview, replicates))


def _preview(replicate: ReplicateRun) -> str:
    swept, same_as = replicate.planned.swept, replicate.same_as()
    inputs, width = f"{replicate.corpus.task.noun}s", max(map(len, same_as))
    lines = ["", f"== {label(swept, swept)} =="] if swept else [""]
    for name, twin in same_as.items():
        work = replicate.workload_of[name]
        stored = f"{work.is_stored(name).sum():,} of {len(replicate.lines):,} {inputs} stored"
        lines.append(f"{name:{width}}  {f'same search as {twin}' if twin else stored}")
    searches = sum(len(work.searches) for work in replicate.workloads)
    absent = sum(int(work.lacking().sum()) for work in replicate.workloads)
    totals = (
        f"{replicate.corpus.name}: cells {len(same_as):,}, distinct searches {searches:,}, "
        f"{inputs} {len(replicate.lines):,}, outputs to decode {absent:,}"
    )
    return "\n".join(map(printable, [*lines, "", totals]))
