"""How outputs are scored and compared."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AnalysisOptions:
    """Each field is also a key of the sweep's configuration."""

    metrics: tuple[str, ...] = ("bleu", "chrf")
    tokenize: str | None = None
    lowercase: bool = False
    baseline: str | None = None  # a cell's name, or settings that pick one: "beam_size=5"
    compare: tuple[tuple[str, str], ...] = ()  # further pairs of cells
    margin: float = 0.3
    max_cost: float | None = None  # as a multiple of the cheapest cell's
    detect: float = 0.3  # the difference for which the report gives the sentences needed
    report: bool = True
