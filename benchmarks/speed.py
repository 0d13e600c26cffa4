"""Time us and a peer in turn, and write the rows into the table of docs/performance.md.

The peer gets its best batch size and threads for each width, found by trial on the same sentences.
"""

import argparse
import os
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.peers import PEERS, Tuning
from benchmarks.prompts import add_prompt_options, prompt_of
from benchmarks.sides import Cell, Ours, Setup, Side, Theirs, Timing
from sweeps.data import read_lines

CORES = os.cpu_count() or 1
WIDTHS, ALPHAS = (1, 2, 3, 5, 10), (0.0, 0.3, 0.6, 1.0, 1.5)
WORKS: dict[str, list[Cell]] = {
    "widths": [Cell(width) for width in WIDTHS],
    "widths×alphas": [Cell(*pair) for pair in product(WIDTHS, ALPHAS)],
    "widths+alphas": sorted({Cell(width) for width in WIDTHS} | {Cell(5, a) for a in ALPHAS}),
    "width-5": [Cell(5)],
    "greedy": [Cell(1)],
    "summary": [Cell(4, 2.0)],
    "temperatures": [Cell(1, temperature=each) for each in (0.2, 0.4, 0.6, 0.8, 1.0)],
    "mbr": [Cell(16, temperature=0.7)],
}
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
END_OF_TABLE = "\n<!-- end of the table that benchmarks.speed writes -->"


def main() -> None:
    arguments = _parse()
    sentences = tuple(read_lines(arguments.src)[: arguments.sentences])
    keys = {
        key: getattr(arguments, key) for key in ("model", "peer", "device", "precision", "max_len")
    }
    setup = Setup(**keys, prompt=prompt_of(arguments) or "{source}", sentences=sentences)
    ours, theirs = Side(Ours, setup), Side(Theirs, setup)
    works = {name: WORKS[name] for name in arguments.work or ["widths", "width-5", "greedy"]}
    distinct = {_distinct(cell): None for work in works.values() for cell in work}
    cells = sorted(distinct, key=lambda cell: -cell.width)

    by_width = {cell.width: cell for cell in cells}
    widths = sorted(by_width)
    tunings = dict(zip(widths, arguments.tuned, strict=False))
    tuning = Tuning(arguments.batch_size, CORES)
    for width in widths[len(tunings) :]:  # each starts from the last one's best
        cell = by_width[width]._replace(alpha=0.6)
        tunings[width] = tuning = _tuned(theirs, setup, cell, tuning, arguments)

    theirs.restart()  # or the trials' largest batches would set its peak memory

    rounds: list[tuple[dict[str, Timing], dict[Cell, Timing]]] = []
    for _ in range(arguments.rounds):
        own = {name: ours.time(work) for name, work in works.items()}
        rounds.append((own, {cell: theirs.time(cell, tunings[cell.width]) for cell in cells}))

    exact = {}
    if setup.precision == "int8":
        in_float32 = Side(Ours, replace(setup, precision="fp32"))
        exact = {name: in_float32.time(work) for name, work in works.items()}

    data = f"{arguments.name or Path(arguments.src).parent.name}, {len(sentences):,}"
    for name, work in works.items():
        label = [name, Path(setup.model).name, data, f"{setup.peer} {setup.precision}"]
        used = " ".join(str(tunings[width]) for width in sorted({cell.width for cell in work}))
        row = [*label, *_figures(name, rounds, exact.get(name)), used]
        print(" | ".join(row))
        if arguments.write:
            _write(row, len(label))


def _distinct(cell: Cell) -> Cell:
    """A peer's user would know that greedy search ignores alpha, and run it once."""
    return cell._replace(alpha=0.6) if cell.width == 1 else cell


def _tuned(
    theirs: Side, setup: Setup, cell: Cell, start: Tuning, arguments: argparse.Namespace
) -> Tuning:
    """For each use of the cores, double or halve the batch while that helps."""
    seconds: dict[Tuning, float] = {}  # a sentence

    def cost(tuning: Tuning) -> float:
        if tuning not in seconds:
            filling = tuning.batch_size * max(CORES // tuning.threads, 1)
            timing = theirs.time(cell, tuning, max(arguments.trial_sentences, filling))
            seconds[tuning] = timing.seconds / len(timing.texts[0])
            print(f"width {cell.width}, {tuning}: {seconds[tuning]:.4f} s a sentence", flush=True)
        return seconds[tuning]

    def climbed(best: Tuning) -> Tuning:
        for factor in (2, 0.5) if PEERS[setup.peer].batches else ():
            while 1 <= (size := int(best.batch_size * factor)) < 2 * len(setup.sentences):
                if cost(best) <= cost(Tuning(size, best.threads)):
                    break
                best = Tuning(size, best.threads)
        return best

    return min((climbed(Tuning(start.batch_size, each)) for each in arguments.threads), key=cost)


def _figures(
    name: str, rounds: list[tuple[dict[str, Timing], dict[Cell, Timing]]], exact: Timing | None
) -> list[str]:
    work = [_distinct(cell) for cell in WORKS[name]]
    own = [ours[name].seconds for ours, _ in rounds]
    peer = [sum(theirs[cell].seconds for cell in set(work)) for _, theirs in rounds]
    ratios = [slow / fast for slow, fast in zip(peer, own, strict=True)]
    ours, theirs = rounds[-1]
    texts = np.array([ours[name].texts, [theirs[cell].texts[0] for cell in work]])
    equal = f"{np.mean(texts[0] == texts[1]):.1%}" if work[0].temperature is None else "random"
    if exact:
        equal = " / ".join(f"{np.mean(side == exact.texts):.1%}" for side in texts) + " of fp32's"
    spread = f"{min(ratios):.2f}–{max(ratios):.2f}" if rounds[1:] else "one round"
    return [
        f"**{median(ratios):.2f}×** ({spread})",
        f"{median(own):.2f} / {median(peer):.1f}",
        f"{ours[name].peak_mb:,.0f} / {max(each.peak_mb for each in theirs.values()):,.0f}",
        equal,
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
    add_prompt_options(parser)
    parser.add_argument("--peer", choices=PEERS, default="ctranslate2")
    parser.add_argument("--work", choices=WORKS, nargs="+")
    parser.add_argument("--precision", choices=["fp32", "int8"], default="fp32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--max-len", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=32, help="the first that the peer tries")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=sorted({1, CORES}), help="those that it tries"
    )
    parser.add_argument(
        "--trial-sentences",
        type=int,
        default=sys.maxsize,
        help="shorten each trial to this many, or to as many as fill the batches (default: all)",
    )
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
