"""Watch the engine's beam search on one sentence, step by step."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from decoding.api import decode, without_stop_string
from decoding.engine.beam import Status
from decoding.engine.walk import Walk
from decoding.engine.walker import Job
from decoding.errors import InputError
from decoding.outputs import Hypothesis
from decoding.protocol import Model
from decoding.settings import SearchSettings, Settings


class Candidate(NamedTuple):
    tokens: tuple[int, ...]
    score: float
    normalized: float
    status: Status  # "carried": finished earlier, and still in the beam
    text: str


@dataclass(frozen=True)
class Trace:
    steps: list[list[Candidate]]  # by raw score: all that survive, and the best few pruned ones
    winner: Hypothesis
    greedy: Hypothesis

    @property
    def greedy_leaves_at(self) -> int | None:
        """The step, from 1, at which greedy search takes another token than the winner has."""
        pairs = zip(self.winner.tokens, self.greedy.tokens, strict=False)
        return next((step for step, (a, b) in enumerate(pairs, start=1) if a != b), None)

    def render(self, width: int = 100) -> str:
        lines = ["* marks the winner's path.", f"  {'':8} {'raw':>8} {'normal.':>8} token  text"]
        for number, candidates in enumerate(self.steps, start=1):
            left = ": greedy leaves the winner's path here" * (number == self.greedy_leaves_at)
            lines.append(f"Step {number}{left}")
            for tokens, score, normalized, status, text in candidates:
                mark = "*" if tokens == self.winner.tokens[: len(tokens)] else " "
                start = f"{mark} {status:8} {score:8.3f} {normalized:8.3f} {tokens[-1]:5}  "
                room, text = width - len(start), _printable(text)
                lines.append(start + (text if len(text) <= room else "…" + text[1 - room :]))
        for name, answer in ("Winner", self.winner), ("Greedy", self.greedy):
            scores = f"raw {answer.score:.3f}, normalized {answer.normalized:.3f}"
            lines.append(f"{name} ({scores}): {_printable(answer.text)}")
        step = self.greedy_leaves_at
        lines.append(f"Greedy leaves at step {step}." if step else "Greedy finds the same output.")
        return "\n".join(lines)


def trace(model: Model, sentence: str, settings: SearchSettings, pruned: int = 3) -> Trace:
    """`pruned` is how many of each step's pruned candidates to keep."""
    if not isinstance(settings, Settings):
        raise InputError("A trace follows a search by tokens, and CTC search goes by frames.")
    if settings.strategy not in ("greedy", "beam", "diverse"):
        raise InputError(
            f"A trace follows greedy, beam or diverse search, not {settings.strategy}."
        )
    steps: list[list[Candidate]] = []

    def watch(fates: dict[tuple[int, ...], tuple[float, Status]]) -> None:
        ranked = sorted(fates, key=lambda tokens: (-fates[tokens][0], tokens))
        losers = [tokens for tokens in ranked if fates[tokens][1] == "pruned"][:pruned]
        shown = [tokens for tokens in ranked if fates[tokens][1] != "pruned" or tokens in losers]
        steps.append([])
        for tokens, text in zip(shown, model.tokenizer.decode(shown), strict=True):
            score, status = fates[tokens]
            normalized = settings.normalized(score, len(tokens), status == "cut")
            steps[-1].append(Candidate(tokens, score, normalized, status, text))

    job = Job(0, model.tokenizer.encode([sentence])[0])
    walk = Walk(model, [settings.canonical()], slots=1, watcher=watch)
    with walk.scorer.kernels.settings():
        while not job.outputs:
            walk.step([] if steps else [job])

    best = job.outputs[0].best
    winner = best._replace(
        normalized=settings.normalized(best.score, len(best.tokens), best.cut),
        text=model.tokenizer.decode([best.tokens])[0],
    )
    winner = without_stop_string(winner, settings, model.rules)
    [[greedy]] = decode(model, [sentence], [replace(settings, strategy="greedy")]).outputs
    return Trace(steps, winner, greedy.best)


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
