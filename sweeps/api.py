"""A sweep in one Python call."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from decoding import InputError
from sweeps.cli.exits import input_errors
from sweeps.plan import make_plan
from sweeps.plan.keywords import from_keywords, importable_name
from sweeps.result import Result
from sweeps.run import run_sweep


def sweep(
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    tokenizer: object = None,
    sources: Sequence[Any] | None = None,
    references: Sequence[Any] | None = None,
    **keys: Any,
) -> Result:
    """Decode every combination of the grid's values, compare them, and save and log the results.

    The keywords are the command's keys. `model` may also be an object, with its `tokenizer`,
    and `decoder` a function.
    `sources` and `references` are a test set as lists. Then `docs` and `columns` hold lists too.
    Bad input raises `InputError`. Ctrl-C raises `Interrupted` once what is finished is analysed.
    """
    grid, in_memory, texts = {} if grid is None else grid, {}, {}
    if isinstance(model := keys.get("model"), list | tuple):
        raise InputError("model is one model. To compare several, list their names in the grid.")
    if not isinstance(model, str | os.PathLike | None):
        keys["model"] = f"{type(model).__name__} in memory"
        in_memory[keys["model"]] = model, tokenizer
    elif tokenizer is not None:
        raise InputError("tokenizer goes with one model object, given as model=.")
    if callable(decoder := keys.get("decoder")):
        name = getattr(decoder, "__name__", type(decoder).__name__)
        keys["decoder"] = importable_name(decoder) or f"{name} in memory"
        in_memory[keys["decoder"]] = decoder, None
    if sources is not None or references is not None:
        if sources is None or references is None:
            raise InputError("sources and references go together: give both.")
        for key in (key for key in ("data", "src", "ref") if key in keys or key in grid):
            raise InputError(f"Give the test set as sources and references, or as {key}: not both.")
        texts = {"sources": sources, "references": references}
        texts |= {key: keys.pop(key) for key in ("docs", "columns") if key in keys}
        keys["data"] = "lists in memory"  # so that the folder's config cannot run on the sample
    with input_errors():
        plan = make_plan(from_keywords(grid, keys))
        if plan.run.shards:
            raise InputError("shards needs a launcher, which only the command has.")
        return run_sweep(replace(plan, in_memory=in_memory, texts=texts))
