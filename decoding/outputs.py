"""What a search returns."""

from typing import NamedTuple


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]  # generated ids, with the EOS or the stop string if there is one
    score: float  # sum of log-probabilities
    normalized: float
    cut: bool  # ended by the length limit, not by the model
    text: str = ""


# The answer when every continuation is impossible.
DEAD_END = Hypothesis((), -float("inf"), -float("inf"), cut=True)


class Output(NamedTuple):
    """One cell's result for one sentence."""

    n_best: tuple[Hypothesis, ...]  # the answer first; never empty
    rows: int  # prefixes that were live in this cell's search: its cost alone
    proved: bool = False  # strategy=exact showed that nothing scores higher

    @property
    def best(self) -> Hypothesis:
        return self.n_best[0]


class Finished(NamedTuple):
    """One sentence under every cell."""

    index: int  # type: ignore[assignment]  # the source's place in the input
    outputs: list[Output]  # one per cell
    model_rows: int
