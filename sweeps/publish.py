"""The chain after decoding: score, compare, report and log, the most precious files first."""

import sys
from pathlib import Path
from typing import Self

from decoding import InputError
from sweeps import tracking
from sweeps.analysis.costs import cost_caveat
from sweeps.analysis.grid import find_cell
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.study import as_replicate, score
from sweeps.analysis.summarize import summarize
from sweeps.deploy import caveat, write_deployment
from sweeps.display import printable
from sweeps.folder import REPORT, hypotheses_files, write_file, write_summary, write_texts
from sweeps.metrics.saved_scores import encode_scores
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import Study
from sweeps.records.seed_rows import SEED
from sweeps.records.summary import Summary
from sweeps.report.terminal import answer_lines, deployment_lines, meanwhile, result_lines, show
from sweeps.report.view import View
from sweeps.report.writer import write_files

_RUNS_IN_A_MOMENT = 250


class Publisher:
    """Prints each test set's table as soon as it is known, and the answers last of all.

    Use it as a context manager. The answers are printed even if saving or logging is interrupted,
    and a user's metric that failed is raised only then, so that it costs no other result.
    """

    def __init__(self) -> None:
        self._answers: list[str] = []
        self._first_line: list[str] = []  # of the first answer
        self._replicates: dict[Path, Summary] = {}
        self._runs: dict[Path, int] = {}
        self._failures: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        show(self._answers)
        if self._failures and kind is None:
            raise InputError("\n".join(self._failures.values()))

    def score(self, study: Study, options: AnalysisOptions, folder: Path | None) -> ScoredSweep:
        """The texts are saved first, since a metric may take long or fail."""
        if folder:
            for replicate in study.replicates:
                write_texts(replicate.outputs, folder / replicate.folder)
        sweep = score(study, options)
        self._failures |= sweep.failures
        return sweep

    def compare(self, sweep: ScoredSweep, folder: Path | None) -> Summary:
        """Saves the scores, and the summary of each replicate."""
        for note in filter(None, [*sweep.unscored.values(), cost_caveat(sweep)]):
            print(printable(note), file=sys.stderr)
        summary = summarize(sweep)
        if folder:
            _write_scores(sweep, summary, folder)
            for replicate, own in sweep.members:
                own_summary = as_replicate(summarize(own), replicate.name, summary)
                _write_scores(own, own_summary, folder / replicate.folder)
                write_summary(own_summary, folder / replicate.folder)
                self._replicates[folder / replicate.folder] = own_summary
        return summary

    def present(
        self,
        summary: Summary,
        folder: Path | None,
        report: bool,
        title: str = "",
        sweep: ScoredSweep | None = None,
    ) -> None:
        if folder:
            write_summary(summary, folder)
        view = View(summary)
        heading = ["", f"== {title} =="] if title else []
        show([*heading, *result_lines(view, sweep.outputs if sweep else None)])
        answer, start = answer_lines(view), len(self._answers)
        self._answers += [*(heading or [""]), *answer]
        self._first_line = self._first_line or answer[:1]
        if folder is None:
            where = "--out DIR saves the summary, tables, plots, report and a script to deploy."
            script = None
        else:
            where = f"Report: {folder / REPORT}" if report else f"Results: {folder}"
            with meanwhile(self._answers):
                script = write_deployment(summary, view.use, folder)
                write_files(view, sweep, folder, report)
            self._runs[folder] = len(summary.cells) * (1 + len(summary.replicates))
        # With the answer, so that MLflow's long links come before them both.
        files = [where, *deployment_lines(view, script)]
        self._answers[start:] = [*(heading or [""]), *files, "", *answer]
        if folder and sweep and sweep.members:
            with meanwhile(self._answers):
                self._write_replicates(sweep, summary, folder, report)

    def _write_replicates(
        self, sweep: ScoredSweep, summary: Summary, folder: Path, report: bool
    ) -> None:
        """Each one's script is for the cell that the whole study recommends."""
        for replicate, own in sweep.members:
            view = View(self._replicates.pop(folder / replicate.folder))
            use = view.cell(summary.recommendation.use) if summary.recommendation else None
            write_deployment(view.summary, use, folder / replicate.folder)
            if SEED not in sweep.differing:  # of which there may be very many
                write_files(view, own, folder / replicate.folder, report)

    def deploy(self, summary: Summary, wanted: str, folder: Path) -> None:
        """A script for any cell, in a subfolder: `deploy/run.py` stays the recommended cell's."""
        index = find_cell(wanted, [(each.name, each.settings) for each in summary.cells])
        cell, name = summary.cells[index], Path(hypotheses_files(summary.cells)[index]).stem
        script = write_deployment(summary, cell, folder, name)
        note = caveat(summary, cell)
        if script:
            show(filter(None, [f"Script for {wanted}: {script}", note]))
        else:
            reason = note or "It is another toolkit's file, whose settings are not known."
            self._failures[f"--deploy {wanted}"] = f"--deploy {wanted}: {reason}"

    def log(self, experiment: str | None, log_texts: bool | None) -> None:
        """Every folder is on disk before MLflow is asked for anything."""
        show([""])
        if (runs := sum(self._runs.values())) > _RUNS_IN_A_MOMENT:
            show([*self._first_line, f"Logging {runs:,} runs to MLflow…"])
        for folder in self._runs:
            with meanwhile(self._answers):
                logged = tracking.log_sweep(folder, experiment=experiment, log_texts=log_texts)
            print(*logged.lines, sep="\n", file=sys.stdout if logged.ok else sys.stderr)


def _write_scores(sweep: ScoredSweep, summary: Summary, folder: Path) -> None:
    if summary.data.scores:
        write_file(folder / summary.data.scores, encode_scores(sweep.scores_to_save()))
