"""The logs of lm-evaluation-harness and Inspect, as one record for each input."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from decoding import InputError

Json = dict[str, Any]


def is_harness_row(row: Any) -> bool:
    return isinstance(row, dict) and row.keys() >= {"doc_id", "resps", "filtered_resps"}


def harness_records(rows: Iterable[Json]) -> list[Json]:
    """It repeats an input for each filter, and several processes write theirs out of order."""
    groups: dict[tuple[int, str], list[Json]] = {}
    for row in rows:
        if len(row["resps"]) != 1 or not all(isinstance(text, str) for text in row["resps"][0]):
            raise InputError("It holds log-likelihoods. Only generate_until tasks write outputs.")
        groups.setdefault((int(row["doc_id"]), repr(row["resps"])), []).append(row)
    records = []
    for _, own in sorted(groups.items()):
        record = dict(own[0])
        if len(own) > 1:
            del record["filtered_resps"]
            for row in own:
                name = re.sub(r"[^\w-]", "_", row["filter"])
                record[f"filtered_resps.{name}"] = row["filtered_resps"]
        if "target" in record:  # a list of references is logged as its repr
            printed = (each for each in _lists(record.get("doc")) if str(each) == record["target"])
            record["target"] = next(printed, record["target"])
        records.append(record)
    return records


def _lists(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, list):
        yield value
    elif isinstance(value, dict):
        for inner in value.values():
            yield from _lists(inner)


def is_inspect_log(whole: Json) -> bool:
    return whole.keys() >= {"version", "status", "eval"}


def inspect_records(header: Json, samples: Iterable[Json]) -> list[Json]:
    """Each epoch is a sample. One that failed is no output, and an input with none is left out."""
    records: dict[str, Json] = {}
    outputs: dict[str, dict[int, list[str]]] = {}
    for sample in samples:
        name, given = sample["id"], sample["input"]
        records[name] = {
            "id": name,
            "input": given if isinstance(given, str) else _text(given[-1]),
            "target": sample["target"]
            if isinstance(sample["target"], list)
            else [sample["target"]],
            "metadata": sample.get("metadata"),
        }
        epochs = outputs.setdefault(name, {})
        if not sample.get("error"):
            texts = [_text(choice["message"]) for choice in sample["output"]["choices"]] or [""]
            epochs[int(sample["epoch"])] = [
                sample["output"].get("completion", texts[0]),
                *texts[1:],
            ]
    order = dict.fromkeys([*(header["eval"]["dataset"].get("sample_ids") or ()), *records])
    return [
        records[name]
        | {"predictions": [text for _, own in sorted(outputs[name].items()) for text in own]}
        | {"is_bad": not outputs[name]}
        for name in order
        if name in records
    ]


def _text(message: Json) -> str:
    if isinstance(content := message["content"], str):
        return content
    return "\n".join(part["text"] for part in content if part["type"] == "text")
