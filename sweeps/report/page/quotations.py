"""The sentences that the page quotes: each cell's worst, and those on which a pair differs most."""

import json
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from decoding.clips import Clip
from sweeps.analysis.scored_sweep import Pair, ScoredSweep
from sweeps.display import elided, printable

_SENTENCES = 10  # in each list
_MOST_REFERENCES = 4
_LONGEST_TEXT = 2_000  # characters: marking changes takes quadratic time
_TEXT_BYTES = 3_000_000


class Quotations:
    """Each text is stored once, within a budget. `folder` is where the page will lie."""

    def __init__(self, sweep: ScoredSweep, folder: Path) -> None:
        self._sweep, self._folder, self._metric = sweep, folder, sweep.for_sentences.metric
        self._scores = self._metric.score(sweep.for_sentences.statistics)  # [output]
        # Without this weight, one-word sentences would fill every list.
        self._weight = np.sqrt([len(text) + 1 for text in sweep.outputs.corpus.references[0]])
        # One sentence's BLEU says little.
        self._judge = sweep.for_sentences if sweep.main.metric.base_name == "bleu" else sweep.main
        self._judged = self._judge.metric.score(self._judge.statistics)  # [output]
        self._lines: dict[int, list[Any]] = {}  # its number, source and reference
        self._outputs: dict[int, list[Any]] = {}  # its sentence, text and score
        self._errors: dict[int, list[Any]] = {}  # its sentence, score, text and references
        self._recordings: dict[int, list[str]] = {}
        self._bytes = 0

    def of(self, searches: Sequence[int], pairs: Sequence[Pair]) -> dict[str, Any]:
        differing = {pair: self._differing_most(*pair) for pair in pairs}
        worst = {cell: self._worst(cell) for cell in searches}
        examples: dict[str, list[list[int]]] = {}
        errors: dict[int, list[int]] = {cell: [] for cell in searches if not worst[cell]}

        def add(rank: int, cells: Sequence[int], pairs: Sequence[Pair]) -> None:
            for cell in cells:
                if rank < len(worst[cell]) and self._bytes < _TEXT_BYTES:
                    errors.setdefault(cell, []).append(self._quote_error(worst[cell][rank]))
            for pair in pairs:
                if rank < len(differing[pair]) and self._bytes < _TEXT_BYTES:
                    outputs = [self._quote(cell, differing[pair][rank]) for cell in pair]
                    examples.setdefault("{}-{}".format(*pair), []).append(outputs)

        # What the page opens with in full, then every list's first sentence before any second.
        for part in (slice(2), slice(2, None)):
            for rank in range(_SENTENCES):
                add(rank, searches[part], pairs[part])
        judge = self._judge.metric
        return {
            "judge": [self._metric.label, self._metric.direction],
            "examples": examples,
            "lines": self._lines,
            "outputs": self._outputs,
            "worst": errors,
            "errors": self._errors,
            "errorJudge": [printable(judge.label), bool(judge.normalized_unit)],
            "recordings": self._recordings,
        }

    def _differing_most(self, first: int, second: int) -> list[int]:
        before, after = map(self._sweep.distinct.first, (first, second))
        changed = np.flatnonzero(before != after)
        sizes = (
            abs(self._scores[after[changed]] - self._scores[before[changed]])
            * self._weight[changed]
        )
        return changed[np.argsort(-sizes, kind="stable")[:_SENTENCES]].tolist()

    def _worst(self, cell: int) -> list[int]:
        """The flawed outputs without which the cell would score best."""
        metric, outputs = self._judge.metric, self._sweep.distinct.first(cell)
        own = self._judge.statistics[:, outputs].astype(np.float64)  # [statistic, sentence]
        without = metric.score(own.sum(axis=1, keepdims=True) - own) * metric.direction
        # Wrong answers all tie, and then the one least like its reference comes first.
        likeness = self._scores[outputs] * self._metric.direction
        ranked = outputs[np.lexsort((likeness, -without.round(9)))]
        merits = self._judged * metric.direction
        perfect = max(metric.span * metric.direction, 0) if metric.span else merits.max()
        return ranked[merits[ranked] < perfect - 1e-9][:_SENTENCES].tolist()

    def _quote(self, cell: int, sentence: int) -> int:
        self._quote_line(sentence)
        output = int(self._sweep.distinct.first(cell)[sentence])
        if output not in self._outputs:
            text = self._text(self._sweep.cells[cell].hypotheses[sentence])
            self._outputs[output] = [sentence, text, f"{self._scores[output]:.1f}"]
        return output

    def _quote_error(self, output: int) -> int:
        if output not in self._errors:
            distinct, metric = self._sweep.distinct, self._judge.metric
            sentence = int(distinct.sentence[output])
            self._quote_line(sentence)
            texts = [distinct.texts[output], *distinct.references[output][:_MOST_REFERENCES]]
            if metric.normalized_unit:  # or case and punctuation would be marked as errors
                texts = [distinct.tokenizer.normalizer.characters(text) for text in texts]
            score = f"{self._judged[output]:z.{1 if metric.has_known_scale else metric.digits}f}"
            self._errors[output] = [sentence, score, *map(self._text, texts)]
        return output

    def _quote_line(self, sentence: int) -> None:
        corpus = self._sweep.outputs.corpus
        if sentence not in self._lines:
            source = self._text(corpus.sources[sentence]) if corpus.sources else None
            reference = self._text(corpus.references[0][sentence])
            self._lines[sentence] = [self._sweep.line(sentence), source, reference]
            if corpus.clips:
                self._recordings[sentence] = self._addresses(corpus.clips[sentence])

    def _addresses(self, clip: Clip) -> list[str]:
        """The first holds if the page moves together with the audio, and the second if alone."""
        file, folder = (path.absolute().as_uri() for path in (Path(clip.path), self._folder))
        part = f"#t={clip.start:.3f}" + ("" if clip.end is None else f",{clip.end:.3f}")
        return [self._text(url + part) for url in (f"./{posixpath.relpath(file, folder)}", file)]

    def _text(self, text: str) -> str:
        lines = elided(text, _LONGEST_TEXT).replace("\t", " ").split("\n")
        text = "\n".join(map(printable, lines))
        self._bytes += len(as_json(text).encode()) + 30  # with its key and figures
        return text


def as_json(value: Any) -> str:
    """Safe inside a script element, which only "<" can end."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
