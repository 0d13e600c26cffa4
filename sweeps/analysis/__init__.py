"""Score a sweep's outputs, compare its cells, and publish the results. No model is needed."""

import math
from pathlib import Path

from decoding import InputError
from sweeps.analysis.grid import Cells, find_cell
from sweeps.folder import write_summary, write_texts
from sweeps.options import AnalysisOptions
from sweeps.records import Corpus, SweepOutputs


def check_options(options: AnalysisOptions, corpus: Corpus, cells: Cells) -> None:
    """Refuse all that can be refused before decoding. `cells` are names and settings."""
    from sweeps.analysis.tokenizer import Tokenizer
    from sweeps.metrics import load_metrics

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


def publish(outputs: SweepOutputs, options: AnalysisOptions, folder: Path | None) -> None:
    """Print the results and fill the folder, if there is one, the most precious files first.

    A user's metric that fails is raised last, when all else is on disk.
    """
    if folder:
        write_texts(outputs, folder)

    from sweeps.analysis.scored import ScoredSweep
    from sweeps.analysis.summary import summarize
    from sweeps.report import present

    sweep = ScoredSweep(outputs, options)
    summary = summarize(sweep)
    if folder:
        write_summary(summary, folder)
    present(summary, outputs, folder, options.report)
    sweep.raise_failures()
