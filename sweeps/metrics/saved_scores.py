"""Scores of users' metrics and of COMET in a sweep's folder: analysing it again runs no code."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec

from decoding import InputError
from sweeps.metrics import base_names, describe
from sweeps.records.scorers import Judged, Scorer
from sweeps.records.summary import Summary

SCORES = "hypotheses/scores.jsonl"
_Finite = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class _Sentence(msgspec.Struct):
    source: str | None
    references: tuple[str, ...]
    scores: dict[str, dict[str, _Finite]]  # [metric][hypothesis]


def encode_scores(scores: Mapping[str, Mapping[Judged, float]]) -> str:
    """A line for each distinct sentence. In ASCII, so that no reader finds other line breaks."""
    sentences: dict[object, _Sentence] = {}
    for name, values in scores.items():
        for (hypothesis, references, source), value in values.items():
            own = sentences.setdefault((source, references), _Sentence(source, references, {}))
            own.scores.setdefault(name, {})[hypothesis] = value
    return "".join(f"{json.dumps(msgspec.to_builtins(each))}\n" for each in sentences.values())


def saved_scorers(summary: Summary, file: Path | None) -> dict[str, Scorer]:
    """One for each metric that would run code, so that none is loaded by its name."""
    names = [name for name in base_names(summary.options.metrics) if describe(name).kept_in]
    described = {
        metric.base_name: (info.label.removesuffix(f"@{metric.k}"), info.signature, info.direction)
        for name, info in summary.metrics.items()
        for metric in [describe(name)]
    }
    known: dict[str, dict[Judged, float]] = {name: {} for name in names}
    try:
        for line in file.read_bytes().splitlines() if file and file.exists() else []:
            sentence = msgspec.convert(json.loads(line), _Sentence)
            for name in sentence.scores.keys() & known.keys():
                for text, value in sentence.scores[name].items():
                    known[name][Judged(text, sentence.references, sentence.source)] = value
    except ValueError as error:
        raise InputError(f"{file} is damaged: {error}.") from error
    return {
        name: Scorer(name, *described[name], saved=known[name])
        if name in described
        else Scorer(name)
        for name in names
    }


def joined_scorers(folders: Sequence[Mapping[str, Scorer]]) -> dict[str, Scorer]:
    """Several folders' saved scores as one, for each metric that was the same code in them all."""
    joined = {}
    for name in dict.fromkeys(name for scorers in folders for name in scorers):
        own = [scorers[name] for scorers in folders if name in scorers]
        is_one = len({(scorer.signature, scorer.direction) for scorer in own}) == 1
        saved = {output: value for scorer in own for output, value in scorer.saved.items()}
        if not describe(name).is_fully_signed:
            pairs = ((v, saved[output]) for scorer in own for output, v in scorer.saved.items())
            is_one = is_one and all(math.isclose(*pair, rel_tol=1e-3) for pair in pairs)
        joined[name] = replace(own[0], saved=saved if is_one else {})
    return joined
