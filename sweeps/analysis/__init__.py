"""From outputs to a summary: scores, comparisons, verdicts and the recommendation."""

from decoding import InputError
from sweeps.analysis.grid import Cells, find_cell
from sweeps.metrics import load_metrics, tokenizer_for
from sweeps.records.corpus import Corpus
from sweeps.records.options import AnalysisOptions


def check_options(options: AnalysisOptions, corpus: Corpus, cells: Cells) -> None:
    """Refuse all that can be refused before decoding. `cells` are names and settings."""

    if options.baseline is not None:
        find_cell(options.baseline, cells)
    for pair in options.compare:
        for name in pair:
            find_cell(name, cells)
    for column in (column for column in options.breakdown if column not in corpus.groups):
        raise InputError(
            f"The sweep kept no column {column!r}. Repeat it with breakdown={column}: "
            "that decodes nothing."
        )
    tokenizer = tokenizer_for(options, corpus)
    load_metrics(options.metrics, tokenizer, corpus.scorers)
    tokenizer.extract.check(corpus)
