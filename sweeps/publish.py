"""Score a sweep's outputs, compare its cells, and publish the results. No model is needed."""

from pathlib import Path

from sweeps.analysis.scored import ScoredSweep
from sweeps.analysis.summary import summarize
from sweeps.folder import write_summary, write_texts
from sweeps.options import AnalysisOptions
from sweeps.records import SweepOutputs
from sweeps.report import present


def publish(outputs: SweepOutputs, options: AnalysisOptions, folder: Path | None) -> None:
    """Print the results and fill the folder, if there is one, the most precious files first.

    A user's metric that fails is raised last, when all else is on disk.
    """
    if folder:
        write_texts(outputs, folder)

    sweep = ScoredSweep(outputs, options)
    summary = summarize(sweep)
    if folder:
        write_summary(summary, folder)
    present(summary, outputs, folder, options.report)
    sweep.raise_failures()
