"""The costs that a sweep times on a sample, beside its deployment scripts on the whole test set.

python -m benchmarks.costs MODEL test.en test.de --out /tmp/costs
"""

import argparse
import io
import json
import os
import re
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from sweeps.analysis.costs import SECONDS
from sweeps.cli.hydra_app import main as sweep
from sweeps.deploy import write_deployment
from sweeps.folder import read_summary
from sweeps.records.summary import Summary

# Nothing of the sweep's own timing: load the script, warm it up, and decode every line.
_WHOLE = """
import json, runpy, sys, timeit
script, sources, cost, rounds = sys.argv[1:]
decode = runpy.run_path(script)["decode"]
lines = open(sources, encoding="utf-8").read().splitlines()
decode(lines[:20])
calls = [lines] if cost == "throughput" else [[line] for line in lines]
times = timeit.repeat(lambda: list(map(decode, calls)), number=1, repeat=int(rounds))
print(json.dumps(min(times) / len(lines)))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sources")
    parser.add_argument("references")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--cost", choices=SECONDS, default="throughput")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--grid", default="preset=ctranslate2 precision=fp32,int8 beam_size=1,2,5")
    given = parser.parse_args()
    given.out.mkdir(parents=True)
    usual = [f"model={given.model}", f"src={given.sources}", f"ref={given.references}"]
    usual += [f"store={given.out}/store.db", "langs=en-de", "tracking=false", "report=false"]

    def run(name: str, *overrides: str) -> tuple[Summary, float]:
        started = time.perf_counter()
        with redirect_stdout(io.StringIO()):
            sweep(["-m", *usual, *given.grid.split(), f"out={given.out / name}", *overrides])
        return read_summary(given.out / name), time.perf_counter() - started

    timed = f"cost={given.cost}", "max_cost=1.5"
    _, decoding = run("decoded", "cost=work")
    summary, first = run("timed", *timed)
    _, repeat = run("timed", *timed)
    print(f"The sweep takes {decoding:.1f} s, and timing adds {first - repeat:.1f} s.")
    print(f"Under max_cost=1.5: {summary.recommendation and summary.recommendation.use}")

    cores = re.findall(r"(\d+) core", summary.provenance["timed_in"])[0]
    rows, environment = [], os.environ | {"OMP_NUM_THREADS": cores}
    for number, cell in enumerate(summary.cells):
        if cell.cost is None:  # the choice did not need it, but a baseline is always timed
            cell = run(f"cell-{number}", *timed, f"baseline='{cell.name}'")[0].cells[number]
        script = write_deployment(summary, cell, given.out, str(number))
        arguments = map(str, (script, given.sources, given.cost, given.rounds))
        whole = subprocess.check_output([sys.executable, "-c", _WHOLE, *arguments], env=environment)
        rows.append((cell.name, cell.measures[SECONDS[given.cost]], json.loads(whole)))

    least_timed, least_whole = min(row[1] for row in rows), min(row[2] for row in rows)
    print(f"{'':28}{'ms, sample':>11}{'ms, whole':>11}{'cost':>8}{'whole':>8}{'error':>8}")
    for name, sample, whole in rows:
        cost, true = sample / least_timed, whole / least_whole
        times = f"{1000 * sample:11.2f}{1000 * whole:11.2f}"
        print(f"{name:28}{times}{cost:8.2f}{true:8.2f}{cost / true - 1:+8.0%}")


if __name__ == "__main__":
    main()
