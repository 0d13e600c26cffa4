"""Addresses within MLflow's UI. Its front page shows a newcomer no runs."""

import json
from urllib.parse import quote, urlencode


def comparison(ui: str, experiment_id: str, run_ids: list[str]) -> str:
    lists = {"runs": run_ids, "experiments": [experiment_id]}
    query = {key: json.dumps(ids, separators=(",", ":")) for key, ids in lists.items()}
    return f"{ui}/#/compare-runs?{urlencode(query)}"


def table(ui: str, experiment_id: str, tag: str, first_run_id: str) -> str:
    """One sweep's runs, by falling BLEU."""
    query = {
        "workflowType": "machine_learning",
        "searchFilter": f"tags.{tag}='{first_run_id}'",
        "orderByKey": "metrics.`bleu`",
        "orderByAsc": "false",
    }
    return f"{ui}/#/experiments/{experiment_id}/runs?{urlencode(query, quote_via=quote)}"
