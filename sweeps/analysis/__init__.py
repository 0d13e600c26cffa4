"""From outputs to a summary: scores, comparisons, verdicts and the recommendation."""

import math

from decoding import InputError
from sweeps.analysis.grid import Cells, find_cell
from sweeps.metrics import load_metrics
from sweeps.metrics.tokenizer import Tokenizer
from sweeps.options import AnalysisOptions
from sweeps.records import Corpus


def check_options(options: AnalysisOptions, corpus: Corpus, cells: Cells) -> None:
    """Refuse all that can be refused before decoding. `cells` are names and settings."""

    if not 0 <= options.margin < math.inf:
        raise InputError(f"margin={options.margin} must be a number from 0 up.")
    if not 1e-9 <= options.detect < math.inf:
        raise InputError(f"detect={options.detect} must be a number above 0.")
    if options.baseline is not None:
        find_cell(options.baseline, cells)
    for pair in options.compare:
        if isinstance(pair, str) or len(pair) != 2:
            raise InputError(f"Each entry of compare must name two cells, and {pair} does not.")
        for name in pair:
            find_cell(name, cells)
    load_metrics(options.metrics, Tokenizer(corpus, options.tokenize), len(corpus.references))
