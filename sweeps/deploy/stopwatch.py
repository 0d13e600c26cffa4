"""Times deployment scripts in a process of their own, which imports nothing else of ours.

It answers each line of standard input, the JSON arguments of `time_script`, with one of seconds.
"""

import ast
import json
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

_MOST_PASSES, _ENOUGH_SECONDS = 5, 1.0
_FEWEST_BATCHES = 3
_Item = TypeVar("_Item")
Clock = Callable[[], float]


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """Evenly spaced, and at most all."""
    count = min(count, len(items))
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]


def least_seconds(
    calls: Sequence[Callable[[], object]], clock: Clock = time.perf_counter
) -> list[float]:
    """Quick calls are repeated, since whatever else the machine does can only add to a time."""
    least, end = [math.inf] * len(calls), time.perf_counter() + _ENOUGH_SECONDS
    for _ in range(_MOST_PASSES):
        for place, call in enumerate(calls):
            started = clock()
            call()
            least[place] = min(least[place], clock() - started)
        if time.perf_counter() > end:
            break
    return least


class Scripts:
    """Runs one script after another, keeping what both make alike, such as the model."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {"__name__": "run"}
        self._statements: set[str] = set()

    def load(self, script: str) -> None:
        statements, changed = ast.parse(script).body, set[str]()
        for statement in statements:
            read, written = _names(statement, ast.Load), _names(statement, ast.Store)
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                written = {statement.name}
            if ast.dump(statement) in self._statements and changed.isdisjoint(read | written):
                continue
            changed |= written
            for name in written - read:
                self.names.pop(name, None)  # so that two models are never held at once
            exec(compile(ast.Module([statement], []), "run.py", "exec"), self.names)
        self._statements = set(map(ast.dump, statements))


def _names(statement: ast.stmt, use: type[ast.expr_context]) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, use)}


def time_script(
    scripts: Scripts, script: str, device: str, inputs: list[Any], batched: int | None
) -> float:
    """Seconds for each input: alone, or going by the batches of about `batched` of them."""
    scripts.load(script)
    if scripts.names["DEVICE"] != device:
        raise RuntimeError(f"its toolkit finds no {device} here")
    decode = scripts.names["decode"]
    # One thread's CPU time is what it would take on an idle machine.
    is_one_thread = device == "cpu" and os.environ["OMP_NUM_THREADS"] == "1"
    clock = time.process_time if is_one_thread else time.perf_counter
    with TemporaryDirectory() as folder:
        inputs = [_as_line(each, f"{folder}/{n}.wav") for n, each in enumerate(inputs)]
        decode(inputs[:1])
        if batched:
            return _in_batches(scripts.names, inputs, batched, clock)
        return fmean(least_seconds([partial(decode, [each]) for each in inputs], clock))


def _in_batches(names: dict[str, Any], inputs: list[str], count: int, clock: Clock) -> float:
    """A script batches only inputs that are alike, so a sample of inputs would batch too few."""
    generate, batches = names["generate"], list[tuple[Any, ...]]()

    def note(batch: list[Any], *limits: int) -> list[str]:
        batches.append((batch, *limits))
        return [""] * len(batch)

    def all_but_generating() -> None:
        batches.clear()
        names["decode"](inputs)

    def run(place: int) -> object:
        return list(generate(*batches[place]))

    names["generate"] = note
    [rest] = least_seconds([all_but_generating], clock)
    names["generate"] = generate
    of_input = [place for place, (batch, *_) in enumerate(batches) for _ in batch]
    wanted = math.ceil(count * len(batches) / len(of_input))
    sample = Counter(spread(of_input, max(wanted, _FEWEST_BATCHES)))
    seconds = least_seconds([partial(run, place) for place in sample], clock)
    each = [own / len(batches[place][0]) for own, place in zip(seconds, sample, strict=True)]
    return (rest + len(of_input) * fmean(each, list(sample.values()))) / len(inputs)


def _as_line(given: str | list[Any], spare_path: str) -> str:
    """A text, or the path of a `Clip`. A script takes whole files."""
    if isinstance(given, str):
        return given
    path, start, end = given
    if not start and end is None:
        return path
    import soundfile

    rate = soundfile.info(path).samplerate
    stop = None if end is None else round(end * rate)
    soundfile.write(spare_path, *soundfile.read(path, start=round(start * rate), stop=stop))
    return spare_path


if __name__ == "__main__":
    answers, scripts = os.fdopen(os.dup(1), "w"), Scripts()
    os.dup2(2, 1)  # toolkits print
    for request in sys.stdin:
        print(time_script(scripts, **json.loads(request)), file=answers, flush=True)
