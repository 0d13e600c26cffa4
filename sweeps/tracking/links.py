"""Addresses within MLflow's UI. Its front page shows a newcomer no runs."""

import json
from urllib.parse import urlencode

VIEW_TAG_PREFIX = "mlflow.sharedViewState."  # of the experiment tags that hold saved views
_TRAINING = "workflowType=machine_learning"
_TABLE_METRICS = ("bleu", "bleu_delta", "bleu_seed_se", "mean_length")


def run(ui: str, experiment_id: str, run_id: str) -> str:
    return f"{ui}/#/experiments/{experiment_id}/runs/{run_id}?{_TRAINING}"


def comparison(ui: str, experiment_id: str, run_ids: list[str]) -> str:
    lists = {"runs": run_ids, "experiments": [experiment_id]}
    query = {key: json.dumps(ids, separators=(",", ":")) for key, ids in lists.items()}
    return f"{ui}/#/compare-runs?{urlencode(query)}&{_TRAINING}"


def table(ui: str, experiment_id: str, sweep_tag: str) -> str:
    return f"{ui}/#/experiments/{experiment_id}/runs?viewStateShareKey={sweep_tag}&{_TRAINING}"


def table_view(sweep_tag: str, first_run_id: str) -> str:
    """What `table` opens: one sweep's runs by falling BLEU. A plain table shows no metrics."""
    view = {
        "searchFilter": f"tags.{sweep_tag} = '{first_run_id}'",
        "orderByKey": "metrics.`bleu`",
        "orderByAsc": False,
        "selectedColumns": [f"metrics.`{metric}`" for metric in _TABLE_METRICS]
        + ["tags.`verdict`"],
    }
    return json.dumps(view)
