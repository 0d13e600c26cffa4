"""From what the model wrote to the text that is scored."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from decoding import InputError
from decoding.imports import import_folder, import_function
from sweeps.records.outputs import SweepOutputs


def load_postprocess(name: str | None) -> Callable[[str], str]:
    """The function is called once for each distinct text."""
    if name is None:
        return str
    try:
        function = import_function(name)
        inspect.signature(function).bind("text")
    except InputError as error:
        raise InputError(f"postprocess={error}") from error
    except Exception as error:
        raise InputError(f"postprocess={name} must be a function of one text: {error}") from error

    def processed(text: str) -> str:
        try:
            if isinstance(result := function(text), str):
                return result
            problem = f"returned {type(result).__name__}, not text,"
        except Exception as error:
            problem = f"raised {error!r}"
        raise InputError(
            f"postprocess={name} {problem} for the output {text[:80]!r}. "
            "Put it right and repeat the command: stored outputs are not decoded again."
        )

    return cache(processed)


def postprocessed(outputs: SweepOutputs) -> SweepOutputs:
    """Runs the functions that the cells name: never call it with names read from a folder."""
    names = [cell.settings.get("postprocess") for cell in outputs.cells]
    functions = {name: load_postprocess(name) for name in dict.fromkeys(names)}
    cells = []
    for cell, name in zip(outputs.cells, names, strict=True):
        if name or cell.raw or cell.further_raw:
            raw = cell.raw_samples
            cell = cell.with_samples([list(map(functions[name], each)) for each in raw], raw)
        cells.append(cell)
    provenance = outputs.provenance.copy()
    provenance.pop("postprocess_folders", None)
    if any(names):
        provenance["postprocess_folders"] = {n: str(import_folder(n)) for n in functions if n}
    return replace(outputs, cells=cells, provenance=provenance)
