"""The loop at the heart of the engine: score each distinct prefix once, and step every search."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from decoding.engine.beam import BeamWalker, Watcher
from decoding.engine.constraints import Constraints
from decoding.engine.exact import ExactWalker
from decoding.engine.sampling import SampleWalker
from decoding.engine.scorer import Scorer
from decoding.engine.step_scores import Scores
from decoding.engine.tree import Tree
from decoding.engine.walker import Cells, Job, Walker
from decoding.protocol import Indices, Model
from decoding.settings import Settings


class Walk:
    """Up to `slots` sentences in flight. `cells` are canonical, and none chooses."""

    def __init__(
        self, model: Model, cells: Sequence[Settings], slots: int, watcher: Watcher | None = None
    ) -> None:
        self.network, self.batch = model.network, model.network.new_batch()
        self.tree = Tree(slots)
        self.walkers = _make_walkers(cells, model, self.tree, watcher)
        self.scorer = Scorer(model.network, self.walkers)
        self.jobs: dict[int, Job] = {}  # by slot
        self.free_slots = list(range(slots))
        self.spared = np.zeros(slots, np.int64)  # prefixes that the model did not have to score
        self.parents = self.tokens = np.zeros(0, np.int64)  # the next step's rows

    def is_done(self, job: Job) -> bool:
        """Exact search needs a sentence to come back for a second pass."""
        return not any(walker.wants(job) for walker in self.walkers)

    @torch.inference_mode()
    def step(self, admitted: Sequence[Job]) -> list[Job]:
        """Lengthen everything in flight by one token. Returns the jobs whose pass has ended."""
        sources = [job.source for job in admitted]
        slots = np.array([self.free_slots.pop() for _ in admitted], np.int64)
        self.spared[slots] = 0
        self.jobs.update(zip(slots.tolist(), admitted, strict=True))
        step = self.batch.step(self.parents, self.tokens, sources)
        self.tree.grow(self.parents, self.tokens, slots, sources)
        for walker in self.walkers:
            walker.endings.grow(self.parents, self.tokens, sources)
            if wanted := [place for place, job in enumerate(admitted) if walker.wants(job)]:
                jobs = [admitted[place] for place in wanted]
                walker.constraints.start(slots[wanted], [job.source for job in jobs])
                walker.start(slots[wanted], len(self.parents) + np.array(wanted), jobs)
        scores, spared = self.scorer.score(step)
        np.add.at(self.spared, self.tree.slot_of_row[spared], 1)

        # A hypothesis is the number parent * vocabulary + token, so equal ones become one row.
        vocabulary = step.shape[1]
        extensions = self._advance(scores)
        numbers = [parents * vocabulary + tokens for parents, tokens in extensions.values()]
        distinct, rows = np.unique(np.concatenate(numbers), return_inverse=True)
        for walker, own in zip(extensions, numbers, strict=True):
            walker.place(rows[: len(own)])
            rows = rows[len(own) :]
        self.parents, self.tokens = np.divmod(distinct, vocabulary)

        ended = self.jobs.keys() - set(self.tree.slot_of_row[self.parents].tolist())
        return [self._release(slot) for slot in sorted(ended)]

    def _advance(self, scores: Scores) -> dict[Walker, tuple[Indices, Indices]]:
        """The walker with the most rows goes last, so that it may not have to copy their scores."""
        live = {walker: walker.distinct_rows() for walker in self.walkers}
        order = sorted((w for w in self.walkers if len(live[w])), key=lambda w: len(live[w]))
        every_row, extensions = np.arange(len(scores.values)), {}
        for walker in order:
            if walker is order[-1] and len(live[walker]) > 0.75 * len(every_row):
                own = walker.constraints.apply(scores, every_row), every_row  # overwrites them
            else:
                own = walker.constrained(scores, live[walker])
            extensions[walker] = walker.advance(*own)
        return extensions

    def _release(self, slot: int) -> Job:
        job = self.jobs.pop(slot)
        self.free_slots.append(slot)
        for walker in [walker for walker in self.walkers if walker.wants(job)]:
            job.outputs.update(walker.outputs(slot))
        job.model_rows += int(self.tree.sizes[slot] - self.spared[slot])
        return job


def _make_walkers(
    cells: Sequence[Settings], model: Model, tree: Tree, watcher: Watcher | None
) -> list[Walker]:
    walkers: list[Walker] = []
    beams: dict[Settings, Cells] = defaultdict(dict)
    samples: dict[Settings, Cells] = defaultdict(dict)
    for index, cell in enumerate(cells):
        shared = cell.constraints()
        if cell.strategy == "sample":
            samples[shared][index] = cell
        elif cell.strategy == "exact":
            beam_cell = len(cells) + index
            beams[shared][beam_cell] = replace(cell, strategy="beam")
            walkers.append(ExactWalker({index: cell}, Constraints(shared, model, tree), beam_cell))
        else:
            beams[shared][index] = cell
    walkers += [
        BeamWalker(own, Constraints(key, model, tree), watcher) for key, own in beams.items()
    ]
    walkers += [SampleWalker(own, Constraints(key, model, tree)) for key, own in samples.items()]
    return walkers
