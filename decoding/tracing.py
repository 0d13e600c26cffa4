"""Watch the engine's beam search on one sentence, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast

import numpy as np

from decoding.api import decode
from decoding.engine.beam import BeamWalker
from decoding.engine.walk import Walk
from decoding.engine.walker import Job
from decoding.errors import InputError
from decoding.outputs import Hypothesis
from decoding.protocol import Model
from decoding.settings import Settings

Status = Literal["kept", "finished", "cut", "carried", "pruned"]


class Candidate(NamedTuple):
    tokens: tuple[int, ...]
    score: float
    normalized: float
    status: Status  # "carried": finished earlier, and still in the beam
    text: str = ""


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


def trace(model: Model, sentence: str, settings: Settings, pruned: int = 3) -> Trace:
    """`pruned` is how many of each step's pruned candidates to keep."""
    if settings.strategy not in ("greedy", "beam", "diverse"):
        raise InputError(
            f"A trace follows greedy, beam or diverse search, not {settings.strategy}."
        )
    [source] = model.tokenizer.encode([sentence])
    job = Job(0, source)
    walk = Walk(model.network, model.rules, [settings.canonical()], slots=1)
    walk.scorer.spares_rows = False  # their candidates may be among the pruned ones shown
    walker = cast(BeamWalker, walk.walkers[0])
    steps: list[list[Candidate]] = []
    live = {0: 0.0}  # the score at each row
    while not job.outputs:
        walk.step([] if steps else [job])
        candidates = _candidates(walker, live, settings)
        losers = [each for each in candidates if each.status == "pruned"][:pruned]
        shown = [each for each in candidates if each.status != "pruned" or each in losers]
        texts = model.tokenizer.decode([each.tokens for each in shown])
        steps.append([each._replace(text=text) for each, text in zip(shown, texts, strict=True)])
        beam = walker.state.beams[0]
        live = dict(beam[beam["live"]][["row", "score"]].tolist())

    best = job.outputs[0].best
    winner = best._replace(
        normalized=settings.normalized(best.score, len(best.tokens)),
        text=model.tokenizer.decode([best.tokens])[0],
    )
    [[greedy]] = decode(model, [sentence], [replace(settings, strategy="greedy")]).outputs
    return Trace(steps, winner, greedy.best)


def _candidates(walker: BeamWalker, live: dict[int, float], settings: Settings) -> list[Candidate]:
    """What the last step made of the rows in `live`, best first."""
    step, beam = walker.last_step, walker.state.beams[0]
    fates: dict[tuple[int, int], tuple[float, Status]] = {}  # by (parent's node, token)
    for row, score in live.items():
        for token, logprob in zip(step.tokens[row], step.logprobs[row], strict=True):
            if logprob > -np.inf:
                fates[int(step.node_of_row[row]), int(token)] = float(score + logprob), "pruned"

    def record(hypotheses: Sequence, status: Status) -> None:
        for each in hypotheses:
            fates[int(each["node"]), int(each["token"])] = float(each["score"]), status

    members, accepted = beam[beam["rank"] > -np.inf], walker.last_accepted
    record(members[~members["ended"]], "kept")
    record(members[members["ended"]], "carried")
    record(accepted[~accepted["cut"]], "finished")
    record(accepted[accepted["cut"]], "cut")
    candidates = [
        Candidate(tokens, score, settings.normalized(score, len(tokens)), status)
        for tokens, (score, status) in zip(walker.tree.spell(0, fates), fates.values(), strict=True)
    ]
    return sorted(candidates, key=lambda each: (-each.score, each.tokens))


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
