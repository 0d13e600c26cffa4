"""What a sweep shows before it decodes, and what `dry_run=true` adds."""

from collections.abc import Sequence

from sweeps.backends import model_notes
from sweeps.run.parts import LoadedPart
from sweeps.run.workload import Workload
from sweeps.spelling import counted, label, printable, spelled

_MOST_SHOWN = 4  # test sets, and inputs of each
_LONGEST_TEXT = 300


def what_was_read(parts: Sequence[LoadedPart], in_full: bool = False) -> str:
    """Enough for the user to see that the model is about to get the task that they meant."""
    first: dict[tuple[str, str], Workload] = {}  # further prompts show as inputs
    for work in (work for part in parts for work in part.workloads):
        first.setdefault((work.keys.model, work.keys.precision), work)
    lines = []
    for work in first.values():
        lines.append(f"{work.keys.model}: {_short(work.about.get('description', ''))}")
        if work.fingerprint is None:
            lines.append("It has no fingerprint, so its outputs are neither stored nor reused.")
    # Replicates that differ only in their model mostly read the same.
    test_sets = list(dict.fromkeys(tuple(_test_set_rows(part, in_full)) for part in parts))
    for rows in test_sets[:_MOST_SHOWN]:
        lines += [f"{title:11}{text}" for title, text in rows]
    if hidden := test_sets[_MOST_SHOWN:]:
        lines.append(f"Not shown: {counted(len(hidden), 'more test set')}.")
    return "\n".join(map(printable, lines))


def _test_set_rows(part: LoadedPart, in_full: bool) -> list[tuple[str, str]]:
    corpus = part.corpus
    read = f"{corpus.origin or corpus.name}; {counted(len(part.lines), corpus.task.noun)} to decode"
    if corpus.left_out:
        read += f"; {counted(corpus.left_out, 'row')} marked as bad and left out"
    blank = (i for i, texts in enumerate(corpus.inputs or ()) if not "".join(texts).strip())
    if empty := sum(any(each[i].strip() for each in corpus.references) for i in blank):
        read += f"; {counted(empty, 'empty source')} with a reference"
    rows = [("Test set:", read), ("Languages:", corpus.langs or "unknown (langs= names them)")]

    inputs: dict[str, list[str]] = {}  # the models that receive each
    for work in part.workloads:
        inputs.setdefault(work.first_input, []).append(work.keys.model)
    has_several_models = len({work.keys.model for work in part.workloads}) > 1
    for text, models in list(inputs.items())[:_MOST_SHOWN]:
        whose = f"  ({_short(', '.join(dict.fromkeys(models)))})" if has_several_models else ""
        rows.append(("Input:", (spelled(text) if in_full else _short(text)) + whose))
    if len(inputs) > _MOST_SHOWN:
        rows.append(("", f"and {counted(len(inputs) - _MOST_SHOWN, 'more input')}"))
    rows += [
        ("Warning:", f"{_short(prompt)} ends in a space, which spoils the first token. Remove it.")
        for prompt in _spaced_prompts(part)
    ]
    reference = next((each[0] for each in corpus.references if each[0].strip()), "(empty)")
    rows.append(("Reference:", _short(reference)))
    notes = model_notes([work.about for work in part.workloads])
    return rows + [(f"{heading}:", text) for heading, text in notes]


def _spaced_prompts(part: LoadedPart) -> dict[str, None]:
    """A word's token begins with its space, so a model has hardly seen one after a lone space."""
    return {
        str(cell.point.values["prompt"]).rstrip(): None
        for cell in part.planned.cells
        if (framing := part.workload_of[cell.name].about.get("framing"))
        if not framing.get("has_encoder") and framing.get("template", "").endswith(" ")
    }


def _short(text: str) -> str:
    """On one line. The middle goes, since a prompt has the sentence near one of its ends."""
    text, half = spelled(text), _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]} [...] {text[-half:]}"


def dry_run_report(parts: Sequence[LoadedPart]) -> str:
    return "\n".join(map(_preview, parts))


def _preview(part: LoadedPart) -> str:
    swept, same_as = part.planned.swept, part.same_as()
    inputs, width = f"{part.corpus.task.noun}s", max(map(len, same_as))
    lines = ["", f"== {label(swept, swept)} =="] if swept else [""]
    for name, twin in same_as.items():
        work = part.workload_of[name]
        stored = f"{(work.choices(name) >= 0).sum():,} of {len(part.lines):,} {inputs} stored"
        lines.append(f"{name:{width}}  {f'same search as {twin}' if twin else stored}")
    searches = sum(len(work.searches) for work in part.workloads)
    absent = sum(int(work.table.absent().sum()) for work in part.workloads)
    totals = (
        f"{part.corpus.name}: cells {len(same_as):,}, distinct searches {searches:,}, "
        f"{inputs} {len(part.lines):,}, outputs to decode {absent:,}"
    )
    return "\n".join(map(printable, [*lines, "", totals]))
