"""What it costs to decode in the order of the shuffle, as sweeps do, rather than longest first.

python -m benchmarks.order MODEL test.en --widths 1 2 3 5 10
"""

import argparse
import time
from pathlib import Path
from statistics import median

import decoding
from sweeps.data.seeds import shuffled_units


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sources", type=Path)
    parser.add_argument("--langs", default="en-de")
    parser.add_argument("--widths", type=int, nargs="+", default=[1, 2, 3, 5, 10])
    parser.add_argument("--sentences", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()

    model = decoding.load_model(given.model, langs=given.langs)
    lines = given.sources.read_text("utf-8").splitlines()
    shuffle = shuffled_units(len(lines), None)[: given.sentences]
    sources = model.tokenizer.encode([lines[line - 1] for (line,) in shuffle])
    cells = [decoding.resolve(model.preset, model.generation, beam_size=w) for w in given.widths]
    list(decoding.decode_sources(model, sources[:20], cells))

    seconds: dict[bool, list[float]] = {False: [], True: []}
    for number in range(given.rounds):
        for in_order in sorted(seconds, reverse=bool(number % 2)):
            started = time.perf_counter()
            list(decoding.decode_sources(model, sources, cells, in_order=in_order))
            seconds[in_order].append(round(time.perf_counter() - started, 2))
    print(f"{len(sources):,} sentences. Longest first: {seconds[False]}. In order: {seconds[True]}")
    print(f"In order takes {median(seconds[True]) / median(seconds[False]) - 1:+.1%}")


if __name__ == "__main__":
    main()
