"""The closing text of a sweep: one screen of 100 columns, which ends with the answer."""

import re
import shlex
import sys
import textwrap
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from sweeps.deploy import caveat
from sweeps.display import counted, printable, spelled
from sweeps.records.outputs import SweepOutputs
from sweeps.report.tables.by_replicate import replicate_lines
from sweeps.report.tables.ranking import has_axis_columns, ranking_table
from sweeps.report.text.advice import answer, describe_keys, remarks
from sweeps.report.text.alpha_answer import answer_alpha
from sweeps.report.text.by_group import describe_groups
from sweeps.report.text.scope import describe_method, describe_scope
from sweeps.report.view import View

WIDTH = 100
_RESULT_LINES = 33  # of 50: the rest are for the files, MLflow's links and the answer
_FEWEST_ROWS, _MOST_ROWS = 5, 16
_PAIR_LINES = 4
_BREAKDOWNS = 3
_INSIDE_INTERVAL = re.compile(r"(?<=\d) (?=to [+-]\d)|(?<=\d to) (?=[+-]\d)")  # no line breaks
_DIAGNOSTICS = {
    "search_error_rate": "search errors on {:.1%} of the proved outputs",
    "proved_share": "{:.1%} proved optimal",
    "distinct_ngrams": "{:.1%} distinct n-grams",
}


def result_lines(view: View, outputs: SweepOutputs | None) -> list[str]:
    """What was measured, the table, and what each key does."""
    above = [""]
    for heading, text in describe_scope(view):
        above += _wrapped(text, 2, f"{heading + ':':11}")
    for heading, text in _first_sentence(view, outputs) if outputs else []:
        above += _wrapped(text, 1, f"{heading + ':':11}")
    if view.labels.follow_axes and not has_axis_columns(view):
        above += ["", *_wrapped(f"Rows list their changes from {view.called(view.chosen.name)}.")]
    below = [
        *_requested_pairs(view),
        *_wrapped(" ".join(describe_keys(view)), 4),
        *_wrapped(_counts(view), 3),
        *(line for text in describe_groups(view)[:_BREAKDOWNS] for line in _wrapped(text, 2)),
    ]
    below += [line for text in remarks(view) for line in _wrapped(text)]
    if replicates := replicate_lines(view):
        below += [*[""] * bool(below), *replicates]
    if alpha := answer_alpha(view):
        below += ["", *_wrapped(alpha, 6)]

    room = _RESULT_LINES - len(above) - len(below) - 5
    table, shown = ranking_table(view, max(min(room, _MOST_ROWS), _FEWEST_ROWS), WIDTH)
    notes = (
        [_selection(view, shown), describe_method(view, "seed SE" in table[0])]
        if view.distinct_cells[1:]
        else []
    )
    below = [*_wrapped(" ".join(notes), 3), *below]
    return [*above, "", *table, *[""] * bool(below), *below]


def answer_lines(view: View) -> list[str]:
    """A line of overrides is never broken, so that it can be copied."""
    lines = answer(view)
    return lines if view.use else _wrapped(lines[0])


def deployment_lines(view: View, script: Path | None) -> list[str]:
    """A command that runs the script on the test set, and what the toolkit cannot do."""
    summary = view.summary
    note = caveat(summary, view.use) if view.use else ""
    if not script:
        return _wrapped(note, 2)
    first = summary.members[0]
    note = f"It is for {first.name}. {note}" if first.model or first.data else note
    names = ["files.txt"] if view.task.has_audio else ["inputs.jsonl", "sources.txt"]
    paths = (script.parents[1] / first.folder / "test_set" / name for name in names)
    inputs = next(filter(Path.exists, paths), None)
    given = f" < {shlex.quote(str(inputs))}" if inputs else ""
    if not inputs:
        note = f"Give it one {'audio file' if view.task.has_audio else view.noun} a line. {note}"
    return [f"Deploy: python {shlex.quote(str(script))}{given}", *_wrapped(note, 2)]


def meanwhile(lines: Iterable[str]) -> AbstractContextManager[object]:
    """On a terminal, show these lines while silent work goes on, and then take them away."""
    text = Text("\n".join(map(printable, lines)))
    console = Console(force_jupyter=False, force_terminal=sys.stdout.isatty())
    return Live(text, console=console, auto_refresh=False, transient=True)


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def _first_sentence(view: View, outputs: SweepOutputs) -> list[tuple[str, str]]:
    """So that a wrong task or column is seen at a glance."""
    corpus, cell = outputs.corpus, outputs.cells[view.centre]
    texts = {"Source": corpus.sources, "Reference": corpus.references[0], "Output": cell.hypotheses}
    return [
        (name, spelled(lines[0].strip()) or "(empty)") for name, lines in texts.items() if lines
    ]


def _selection(view: View, shown: int) -> str:
    searches, cells = len(view.distinct_cells), len(view.cells)
    among = f"{counted(searches, 'distinct search')} among the {cells:,} cells"
    if shown < searches:
        among = among if searches < cells else f"{cells:,} cells"
        return f"These are {shown} of the {among}; tables/cells.csv has them all."
    return f"There are {among}." * (searches < cells)


def _requested_pairs(view: View) -> list[str]:
    lines: list[str] = []
    for number, row in enumerate(view.requested):
        names = f"{view.called(row.cell)} against {view.called(row.baseline, row.cell)}"
        own = _wrapped(f"{names}: {view.difference(row)}, {view.verdict(row.verdict)}.")
        left = len(view.requested) - number
        if len(lines) + len(own) + (left > 1) > _PAIR_LINES:
            return [*lines, f"See tables/comparisons.csv for {counted(left, 'more pair')}."]
        lines += own
    return lines


def _counts(view: View) -> str:
    """What the recommended cell's score does not show."""
    counts = view.chosen.metrics
    kinds = {"cut": "cut off by the length limit", "empty": "empty"}
    kinds["unmatched"] = "with no answer to extract"
    facts = [f"{counted(int(n), 'output')} {t}" for k, t in kinds.items() if (n := counts.get(k))]
    if counts.get("looping"):
        facts.append(f"{view.share(view.chosen, 'looping'):.1%} of its outputs ending in a loop")
    if parts := view.metric.part_names:
        rates = ", ".join(f"{counts[f'{view.main}_{part}']:.2f} {part}" for part in parts)
        facts.insert(0, f"{rates} in 100 {view.metric.normalized_unit}")
    if truncated := int(counts.get("truncated", 0)):
        facts.append(f"{counted(truncated, 'source')} shortened to fit")
    facts += [text.format(counts[key]) for key, text in _DIAGNOSTICS.items() if key in counts]
    drawn = f", in {view.chosen.outputs:,} samples," if view.chosen.outputs else ""
    cell = f"The {'recommended' if view.use else 'top'} cell has{drawn}"
    return f"{cell} {', '.join(facts)}." * bool(facts)


def _wrapped(text: str, most: int | None = None, lead: str = "") -> list[str]:
    glued = _INSIDE_INTERVAL.sub("\0", printable(text.strip()[: 10 * WIDTH]))
    lines = textwrap.wrap(
        glued,
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
        max_lines=most,
        placeholder=" …",
    )
    return [line.replace("\0", " ") for line in lines]
