"""Time the library on workloads that have no peer, to find the slowest per scored prefix."""

import argparse
import time
from itertools import product

import decoding
from benchmarks.prompts import add_prompt_options, prompt_of
from decoding.api import warm_up
from sweeps.data import read_lines

Keys = dict[str, object]
_GRID = product((1, 2, 3, 5, 10), (0, 0.3, 0.6, 1, 1.5), ("final", "pruning"))
_RULES = ("stay", "retire", "shrink", "refill", "collect")

# Each has its share of the sentences, how many of them to join into one source, and its cells.
WORKLOADS: dict[str, tuple[float, int, list[Keys]]] = {
    "one sentence, width 5": (0, 1, [{}]),
    "greedy": (1, 1, [{"strategy": "greedy"}]),
    "width 5": (1, 1, [{}]),
    "width 100": (0.1, 1, [{"beam_size": 100}]),
    "250 cells": (
        0.25,
        1,
        [
            {"beam_size": width, "alpha": alpha, "normalize": normalize, "finished": rule}
            for (width, alpha, normalize), rule in product(_GRID, _RULES)
        ],
    ),
    "width 5, ten sentences a source": (0.5, 10, [{}]),
    "diverse": (0.5, 1, [{"strategy": "diverse"}]),
    "sample, top_p=0.9": (1, 1, [{"strategy": "sample", "top_p": 0.9}]),
    "mbr, 16 samples": (0.25, 1, [{"strategy": "mbr", "epsilon": 0.02}]),
    "exact, alpha=0": (0.1, 1, [{"strategy": "exact", "alpha": 0}]),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.workloads", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("src", help="source sentences, one a line")
    parser.add_argument("--langs", help="such as en-de, if the model needs them")
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--max-len", type=int)
    add_prompt_options(parser)
    arguments = parser.parse_args()
    lines = read_lines(arguments.src)[: arguments.sentences]
    model = decoding.load_model(
        arguments.model, langs=arguments.langs, prompt=prompt_of(arguments), truncate=True
    )
    limit = {"max_len": arguments.max_len} if arguments.max_len else {}
    warm_up(model)

    print("| Workload | Sources | Seconds | Model rows | µs a row |\n|---|---|---|---|---|")
    for name, (share, joined, cells) in WORKLOADS.items():
        count = max(1, int(len(lines) * share))
        sources = [" ".join(lines[start : start + joined]) for start in range(0, count, joined)]
        start = time.perf_counter()
        grid = [decoding.resolve(None, model.generation, **keys, **limit) for keys in cells]
        rows = decoding.decode(model, sources, grid).model_rows
        seconds = time.perf_counter() - start
        print(
            f"| {name} | {len(sources)} | {seconds:.2f} | {rows:,} | {seconds / rows * 1e6:.0f} |"
        )


if __name__ == "__main__":
    main()
