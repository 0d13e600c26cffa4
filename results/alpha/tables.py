"""Rewrite the tables in README.md, and alpha.png, from the summaries beside this file.

python -m results.alpha.tables
"""

import math
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sweeps.folder import read_summary
from sweeps.metrics import LENGTH
from sweeps.records.summary import AlphaFinding, CellSummary, Comparison
from sweeps.report.text.alpha_answer import placement_steps
from sweeps.report.view import View

HERE = Path(__file__).parent
SMALL = ("weak", "stronger", "lstm")
MODELS = ("t5-de", "t5-fr", "flan-de", *SMALL)
LINES: dict[tuple[str, str], dict[str, Any]] = {
    ("stay", "final"): {"label": "finished=stay normalize=final", "linewidth": 3},
    ("stay", "pruning"): {"label": "finished=stay normalize=pruning", "linestyle": "--"},
    ("retire", "final"): {"label": "finished=retire, either", "color": "grey", "linewidth": 1},
}

# (axis, from, to, the other key's value) and what TorchLingo's decoding page reports for it.
REPORTED = {
    ("alpha", 0.6, 0, 5): (-0.12, 0.07),
    ("alpha", 0.6, 0.3, 5): (-0.05, 0.06),
    ("alpha", 0.6, 1, 5): (0.15, 0.11),
    ("alpha", 0.6, 1.5, 5): (-0.85, 0.12),
    ("beam_size", 2, 3, 0.6): (0.39, 0.14),
    ("beam_size", 3, 5, 0.6): (0.04, 0.14),
    ("beam_size", 5, 10, 0.6): (-0.47, 0.08),
}


@cache
def sweep(name: str) -> View:
    return View(read_summary(HERE / name))


def cell(name: str, **settings: Any) -> CellSummary:
    return next(each for each in sweep(name).cells if settings.items() <= each.settings.items())


def comparison(name: str, *cells: CellSummary) -> Comparison:
    pair = [each.name for each in cells]
    return next(c for c in sweep(name).summary.comparisons if [c.baseline, c.cell] == pair)


def finding(name: str, rule: str, at: str = "") -> AlphaFinding:
    findings = sweep(name).summary.alpha
    return next(f for f in findings if f.finished == rule and at in ["", *f.at.split()])


def best_gain(name: str, rule: str, at: str = "") -> str:
    strength = finding(name, rule, at).strength
    if strength.best_alpha == 0.6:
        return "0.6"
    return f"{strength.best_alpha:g}: {sweep(name).with_interval(strength.best_over_usual)}"


def pruning(name: str, at: str = "") -> str:
    """The alpha at which pruning changes BLEU most, the change, and the added length."""
    view, found = sweep(name), finding(name, "stay", at)
    steps, lengths = (placement_steps(view, found, metric) for metric in ("bleu", LENGTH))
    alpha = max(steps, key=lambda alpha: abs(steps[alpha].delta))
    return f"{alpha:g}: {view.with_interval(steps[alpha])}, {lengths[alpha].delta:+.1f} tokens"


def main_table() -> list[list[str]]:
    rows = [["", *MODELS]]
    usual = [sweep(name).baseline.metrics for name in MODELS]
    rows.append(["BLEU at alpha 0.6", *(f"{each['bleu']:.2f}" for each in usual)])
    rows.append(["Length / references'", *(f"{each['length_ratio']:.2f}" for each in usual)])
    for rule in "stay", "retire":
        rows.append([f"Best alpha: its gain, `{rule}`", *(best_gain(n, rule) for n in MODELS)])
    for rule in "stay", "retire":
        scores = [cell(name, alpha=2.5, finished=rule).metrics["bleu"] for name in MODELS]
        rows.append([f"BLEU at 2.5, `{rule}`", *(f"{score:.2f}" for score in scores)])
    changed = [str(changed_at_usual_alpha(name)) for name in MODELS]
    rows.append(["Outputs that placement changes at 0.6", *changed])
    rows.append(["Pruning's largest effect", *map(pruning, MODELS)])
    return rows


def further_table() -> list[list[str]]:
    rows = [["Under `stay`", *SMALL]]
    for kind, at in [
        ("penalties", "penalty=power"),
        ("penalties", "penalty=reward"),
        *(("widths", f"beam_size={width}") for width in (2, 10, 50)),
    ]:
        names = [f"{model}-{kind}" for model in SMALL]
        rows.append(
            [f"`{at}`", *(f"{best_gain(n, 'stay', at)}<br>{pruning(n, at)}" for n in names)]
        )
    return rows


def verdict(found: Comparison, delta: float, error: float) -> str:
    """2.3 is Student's t at 95% for two sets of five seeds."""
    if abs(found.delta - delta) <= 2.3 * math.hypot(found.seed_se, error):
        return "**yes**"
    return "sign only" if found.delta * delta > 0 else "no"


def changed_at_usual_alpha(name: str) -> int:
    pair = [cell(name, alpha=0.6, finished="stay", normalize=n) for n in ("final", "pruning")]
    return comparison(name, *pair).changed


def torchlingo_table() -> list[list[str]]:
    names = [f"{model}-torchlingo" for model in SMALL]
    rows = [["BLEU change", "Reported", *SMALL]]
    for (axis, before, after, fixed), reported in REPORTED.items():
        other = {"beam_size" if axis == "alpha" else "alpha": fixed}
        row = [f"{'Alpha' if axis == 'alpha' else 'Width'} {before} to {after}"]
        row.append("{:+.2f} ± {:.2f}".format(*reported))
        for name in names:
            found = comparison(name, *(cell(name, **other, **{axis: v}) for v in (before, after)))
            row.append(f"{found.delta:+.2f} ± {found.seed_se:.2f} {verdict(found, *reported)}")
        rows.append(row)
    lengths = ["Length: greedy, width 10, references", "12.26, 9.69, 11.62"]
    for name in names:
        greedy, wide = (cell(name, beam_size=width, alpha=0.6).metrics for width in (1, 10))
        values = greedy["mean_length"], wide["mean_length"], wide["reference_length"]
        lengths.append(", ".join(f"{value:.2f}" for value in values))
    return [*rows, lengths]


def plot() -> None:
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    grid = figure.subplots(2, len(MODELS), sharex="col", sharey="row")
    for name, (bleu, length) in zip(MODELS, grid.T, strict=True):
        alphas = sorted({each.settings["alpha"] for each in sweep(name).cells})
        usual = sweep(name).baseline.metrics["bleu"]
        for (rule, normalize), style in LINES.items():
            cells = [cell(name, alpha=a, finished=rule, normalize=normalize) for a in alphas]
            bleu.plot(alphas, [each.metrics["bleu"] - usual for each in cells], **style)
            length.plot(alphas, [each.metrics["length_ratio"] for each in cells], **style)
        bleu.set(title=name, ylim=(-7, 6.5))
        length.set(xlabel="alpha", ylim=(0.6, 1.5))
        length.axhline(1, color="grey", linewidth=0.5)
    grid[0, 0].set_ylabel("BLEU less that at 0.6")
    grid[1, 0].set_ylabel("Length / references'")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(HERE / "alpha.png", dpi=90)


def markdown(rows: Sequence[Sequence[str]]) -> str:
    return "".join(
        f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    )


if __name__ == "__main__":
    page = HERE / "README.md"
    text = page.read_text(encoding="utf-8")
    for table in main_table, further_table, torchlingo_table:
        marker = f"<!-- {table.__name__} -->\n"
        text = re.sub(rf"{marker}(\|.*\n)*", marker + markdown(table()), text)
    page.write_text(text, encoding="utf-8")
    plot()
