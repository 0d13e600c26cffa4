"""Time us and a peer in turn, and write the rows into the table of docs/performance.md.

The peer gets its best batch size and threads for each width, found by trial on the same sentences.
"""

import argparse
import os
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.peers import PEERS, Tuning
from benchmarks.sides import Cell, Ours, Setup, Side, Theirs, Timing
from sweeps.data import read_lines

WIDTHS, ALPHAS = (1, 2, 3, 5, 10), (0.0, 0.3, 0.6, 1.0, 1.5)
WORKS: dict[str, list[Cell]] = {
    "widths": [(width, 0.6) for width in WIDTHS],
    "widths×alphas": list(product(WIDTHS, ALPHAS)),
    "widths+alphas": sorted({(width, 0.6) for width in WIDTHS} | {(5, a) for a in ALPHAS}),
    "width-5": [(5, 0.6)],
    "greedy": [(1, 0.6)],
}
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
END_OF_TABLE = "\n<!-- end of the table that benchmarks.speed writes -->"


def main() -> None:
    arguments = _parse()
    sentences = tuple(read_lines(arguments.src)[: arguments.sentences])
    keys = ("model", "prompt", "peer", "device", "precision", "max_len")
    setup = Setup(**{key: getattr(arguments, key) for key in keys}, sentences=sentences)
    ours, theirs = Side(Ours, setup), Side(Theirs, setup)
    works = {name: WORKS[name] for name in arguments.work or ["widths", "width-5", "greedy"]}
    cells = sorted({_distinct(cell) for work in works.values() for cell in work}, reverse=True)

    widths = sorted({width for width, _ in cells})
    tunings = dict(zip(widths, arguments.tuned, strict=False))
    tuning = Tuning(arguments.batch_size, 1 if setup.peer == "ctranslate2" else os.cpu_count() or 1)
    for width in widths[len(tunings) :]:  # each starts from the last one's best
        tunings[width] = tuning = _tuned(theirs, setup, (width, 0.6), tuning)

    rounds: list[tuple[dict[str, Timing], dict[Cell, Timing]]] = []
    for _ in range(arguments.rounds):
        own = {name: ours.time(work) for name, work in works.items()}
        rounds.append((own, {cell: theirs.time(cell, tunings[cell[0]]) for cell in cells}))

    data = f"{arguments.name or Path(arguments.src).parent.name}, {len(sentences):,}"
    for name, work in works.items():
        label = [name, Path(setup.model).name, data, f"{setup.peer} {setup.precision}"]
        used = " ".join(str(tunings[width]) for width in sorted({width for width, _ in work}))
        row = [*label, *_figures(name, rounds), used]
        print(" | ".join(row))
        if arguments.write:
            _write(row, identity=len(label))


def _distinct(cell: Cell) -> Cell:
    """A peer's user would know that greedy search ignores alpha, and run it once."""
    return (1, 0.6) if cell[0] == 1 else cell


def _tuned(theirs: Side, setup: Setup, cell: Cell, start: Tuning) -> Tuning:
    """For each use of the cores, double or halve the batch while that helps."""
    seconds: dict[Tuning, float] = {}

    def cost(tuning: Tuning) -> float:
        if tuning not in seconds:
            seconds[tuning] = theirs.time(cell, tuning).seconds
            print(f"{setup.peer}, width {cell[0]}, {tuning}: {seconds[tuning]:.2f} s", flush=True)
        return seconds[tuning]

    def climbed(best: Tuning) -> Tuning:
        for factor in (2, 0.5) if PEERS[setup.peer].batches else ():
            while 1 <= (size := int(best.batch_size * factor)) < 2 * len(setup.sentences):
                if cost(best) <= cost(Tuning(size, best.threads)):
                    break
                best = Tuning(size, best.threads)
        return best

    uses_of_cores = sorted({1, os.cpu_count() or 1})
    return min((climbed(Tuning(start.batch_size, each)) for each in uses_of_cores), key=cost)


def _figures(name: str, rounds: list[tuple[dict[str, Timing], dict[Cell, Timing]]]) -> list[str]:
    work = [_distinct(cell) for cell in WORKS[name]]
    own = [ours[name].seconds for ours, _ in rounds]
    peer = [sum(theirs[cell].seconds for cell in set(work)) for _, theirs in rounds]
    ratios = [slow / fast for slow, fast in zip(peer, own, strict=True)]
    ours, theirs = rounds[-1]
    equal = [
        a == b
        for cell, texts in zip(work, ours[name].texts, strict=True)
        for a, b in zip(texts, theirs[cell].texts[0], strict=True)
    ]
    spread = f"{min(ratios):.2f}–{max(ratios):.2f}" if rounds[1:] else "one round"
    return [
        f"**{median(ratios):.2f}×** ({spread})",
        f"{median(own):.2f} / {median(peer):.1f}",
        f"{ours[name].peak_mb:,.0f} / {max(each.peak_mb for each in theirs.values()):,.0f}",
        f"{sum(equal) / len(equal):.1%}",
    ]


def _write(row: list[str], identity: int) -> None:
    """Replace the row with the same first columns, or add one."""
    table, rest = PAGE.read_text(encoding="utf-8").split(END_OF_TABLE)
    start, line = f"| {' | '.join(row[:identity])} |", f"| {' | '.join(row)} |"
    lines = [line if old.startswith(start) else old for old in table.splitlines()]
    lines += [] if line in lines else [line]
    PAGE.write_text("\n".join(lines) + "\n" + END_OF_TABLE + rest, encoding="utf-8")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("src", help="source sentences, one a line")
    parser.add_argument("--name", help="of the data, in the table (default: its folder's)")
    parser.add_argument("--sentences", type=int, default=100, help="how many, from the first")
    parser.add_argument("--prompt", default="{source}", help="given to both sides")
    parser.add_argument("--peer", choices=PEERS, default="ctranslate2")
    parser.add_argument("--work", choices=WORKS, nargs="+")
    parser.add_argument("--precision", choices=["fp32", "int8"], default="fp32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--max-len", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=32, help="the first that the peer tries")
    parser.add_argument(
        "--tuned",
        nargs="+",
        default=[],
        type=lambda text: Tuning(*map(int, text.split("x"))),
        help="skip the trials: BATCHxTHREADS for each width, as an earlier run found them",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    return parser.parse_args()


if __name__ == "__main__":
    main()
