"""A metric that the user gives as `module:function`."""

import inspect
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from decoding import InputError
from decoding.hashes import file_hash
from decoding.imports import import_function
from sweeps.records.scorers import Judged, Scorer


def function_scorer(name: str) -> Scorer:
    try:
        function = import_function(name)
        inspect.signature(function).bind("hypothesis", ["reference"], "source")
    except InputError as error:
        raise InputError(f"The metric {error}") from error
    except Exception as error:
        raise InputError(
            f"The metric {name} must be a function of (hypothesis, references, source): {error}"
        ) from error

    def score(outputs: Sequence[Judged]) -> list[float]:
        hypotheses, references, sources = map(list, zip(*outputs, strict=True))
        columns = hypotheses, list(map(list, references)), sources
        try:
            batched = getattr(function, "batched", False)
            values = list(map(float, function(*columns) if batched else map(function, *columns)))
        except Exception as error:
            raise InputError(f"The metric {name} raised {error!r}.") from error
        return one_each(name, values, len(outputs))

    file = getattr(sys.modules.get(function.__module__), "__file__", None)
    signature = f"{name}|id:{file_hash(Path(file))[:8]}" if file else name
    direction = -1 if getattr(function, "lower_is_better", False) else 1
    label, needs = name.rpartition(":")[2], bool(getattr(function, "needs_references", True))
    return Scorer(name, label, signature, direction, score, needs_references=needs)


def one_each(name: str, given: Iterable[Any], count: int) -> list[float]:
    values = list(given)
    if len(values) != count or not all(map(math.isfinite, values)):
        found = "nan or inf" if len(values) == count else f"{len(values):,} for {count:,}"
        raise InputError(
            f"The metric {name} must give one finite number for each output, and gave {found}."
        )
    return values
