"""Ways into MLflow's UI for one sweep. Its front page shows a newcomer no runs."""

import json
import math
from dataclasses import dataclass
from urllib.parse import urlencode

from mlflow.entities import Experiment

from sweeps.display import counted
from sweeps.folder import REPORT, SUMMARY
from sweeps.records.summary import Summary
from sweeps.tracking.address import Address
from sweeps.tracking.runs import SWEEP_TAG, legal

_TRAINING = "workflowType=machine_learning"
_COMPARED = 6  # runs that fit side by side, in a link that fits a few lines


@dataclass(frozen=True)
class Links:
    address: Address
    experiment: Experiment
    sweep: str
    summary: Summary

    def directions(self, run_ids: list[str], is_repeat: bool) -> list[str]:
        address, experiment = self.address, self.experiment
        count = counted(len(run_ids), "run") + ", logged before," * is_repeat
        lines = [f"MLflow: {count} in the experiment {experiment.name!r}."]
        if not address.is_server:
            served = experiment.artifact_location.startswith("mlflow-artifacts:")
            lines.append(f"  Start:   {address.ui_command(served)}")
        if len(run_ids) == 1:
            return [*lines, f"  Open:    {address.ui_url}/{self._runs}/{run_ids[0]}?{_TRAINING}"]

        lists = {
            "runs": [run_ids[place] for place in _compared(self.summary)],
            "experiments": [experiment.experiment_id],
        }
        query = urlencode({k: json.dumps(ids, separators=(",", ":")) for k, ids in lists.items()})
        return [
            *lines,
            f"  Compare: {address.ui_url}/#/compare-runs?{query}&{_TRAINING}",
            f"  List:    {address.ui_url}/{self._runs}?viewStateShareKey={self.sweep}&{_TRAINING}",
        ]

    def saved_view(self) -> tuple[str, str]:
        """The experiment's tag that the list opens. A plain table shows no settings or metrics."""
        summary, main = self.summary, legal(self.summary.main)
        columns = [
            *(f"metrics.`{main}`", f"metrics.`{main}_delta`", "tags.`verdict`"),
            *("tags.`recommended`", "metrics.`cost`"),
            *(f"params.`{legal(axis)}`" for axis in summary.axes),
            *("metrics.`mean_length`", f"metrics.`{main}_seed_se`"),
        ]
        view = {
            "searchFilter": f"tags.{SWEEP_TAG} = '{self.sweep}'",
            "orderByKey": f"metrics.`{main}`",
            "orderByAsc": summary.metrics[summary.main].direction < 0,
            "selectedColumns": columns,
            "columnOrder": columns,
        }
        return f"mlflow.sharedViewState.{self.sweep}", json.dumps(view)

    def description(self, first_run_id: str, has_report: bool) -> str:
        """The Markdown at the top of each run's page."""
        files = f"{self._runs}/{first_run_id}/artifacts/{self.sweep}"
        if has_report:
            return f"[Open this sweep's report]({files}/{REPORT}?{_TRAINING})"
        return (
            f"[Open this sweep's summary]({files}/{SUMMARY}?{_TRAINING}). It was logged without "
            "a report. `decoding-analyze --experiment NAME --out DIR` writes one."
        )

    @property
    def _runs(self) -> str:
        return f"#/experiments/{self.experiment.experiment_id}/runs"


def _compared(summary: Summary) -> list[int]:
    """Places in the grid, best first: the baseline, the cell to use and the leaders."""
    cells, main = summary.cells, summary.main
    sign = -1 if summary.metrics[main].direction < 0 else 1
    scores = [sign * c.metrics[main] if main in c.metrics else -math.inf for c in cells]
    ranked = sorted(range(len(cells)), key=lambda place: -scores[place])
    needed = {summary.baseline, summary.recommendation and summary.recommendation.use}
    by_need = sorted(ranked, key=lambda p: (cells[p].name not in needed, bool(cells[p].same_as)))
    return sorted(by_need[:_COMPARED], key=ranked.index)
