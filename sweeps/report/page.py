"""The report: one HTML file that needs nothing else."""

from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from sweeps.metrics.tokenizer import special_script
from sweeps.records import SweepOutputs
from sweeps.report.advice import answer
from sweeps.report.alpha import answer_alpha
from sweeps.report.plots import Plot
from sweeps.report.scope import describe_equal_cells, describe_method, describe_scope
from sweeps.report.tables import formatted_tables
from sweeps.report.view import View

_MOST_MARKED = 1_000  # words or characters: matching takes quadratic time

Marked = list[tuple[str, bool]]  # stretches of text, and whether each differs


class Example(NamedTuple):
    line: int
    source: str | None
    reference: str
    before: Marked
    after: Marked
    chrf_before: float
    chrf_after: float


def render_page(view: View, plots: list[Plot], outputs: SweepOutputs | None) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        view=view,
        scope=describe_scope(view),
        advice=answer(view),
        alpha=answer_alpha(view),
        notes=describe_equal_cells(view),
        method=describe_method(view),
        plots=plots,
        tables=formatted_tables(view),
        examples=_examples(view, outputs) if outputs else [],
    )


def mark_differences(before: str, after: str, by_character: bool) -> tuple[Marked, Marked]:
    joiner = "" if by_character else " "
    a, b = (list(text) if by_character else text.split() for text in (before, after))
    marked: tuple[Marked, Marked] = ([], [])
    matcher = SequenceMatcher(None, a[:_MOST_MARKED], b[:_MOST_MARKED], autojunk=False)
    rest = ("equal", _MOST_MARKED, len(a), _MOST_MARKED, len(b))
    for kind, a_start, a_end, b_start, b_end in [*matcher.get_opcodes(), rest]:
        for stretches, pieces in zip(marked, (a[a_start:a_end], b[b_start:b_end]), strict=True):
            if pieces:
                stretches += [(joiner.join(pieces), kind != "equal"), (joiner, False)]
    return marked


def _examples(view: View, outputs: SweepOutputs) -> list[Example]:
    found, corpus = view.summary.changed_most, outputs.corpus
    if found is None:
        return []
    before, after = (
        outputs.cells[view.index[name]].hypotheses for name in (view.baseline.name, found.cell)
    )
    by_character = special_script(corpus.references[0]) in ("zh", "ja")
    examples = []
    for sentence in found.sentences:
        i = outputs.lines.index(sentence.line)
        examples.append(
            Example(
                sentence.line,
                corpus.sources[i] if corpus.sources else None,
                corpus.references[0][i],
                *mark_differences(before[i], after[i], by_character),
                sentence.before,
                sentence.after,
            )
        )
    return examples
