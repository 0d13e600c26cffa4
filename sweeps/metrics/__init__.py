"""The metrics by name. To add one, write its `Metric` in a file and list it in `BUILT_IN`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

from decoding import InputError
from sweeps.metrics.answers import EXACT_MATCH, F1
from sweeps.metrics.error_rates import CER, WER
from sweeps.metrics.functions import function_scorer
from sweeps.metrics.length import MEAN_LENGTH
from sweeps.metrics.metric import Metric, with_count
from sweeps.metrics.rouge import ROUGE
from sweeps.metrics.sacrebleu_metrics import BLEU, CHRF, CHRF_PLUS_PLUS, TER
from sweeps.metrics.word_splitter import WordSplitter
from sweeps.records.corpus import Corpus
from sweeps.records.options import AnalysisOptions
from sweeps.records.scorers import COMET, Scorer
from sweeps.records.task import TRANSCRIPTION

BUILT_IN = [BLEU, CHRF, CHRF_PLUS_PLUS, TER, *ROUGE, EXACT_MATCH, F1, WER, CER]
LENGTH = MEAN_LENGTH.name
_NFC = "unicode:nfc"  # in a signature, if that changed an output or a reference
_PASS = "pass"  # pass@4 is exact_match@4


def describe(name: str) -> Metric:
    """The one place that reads a name. It runs nothing, so the name may come from a folder."""
    base, k = _split(name)
    if k and base.lower() == _PASS:
        return replace(_at(EXACT_MATCH, k), name=name.lower(), label=name.lower())
    if k and (metric := describe(base)).direction:  # a length has no best
        return _at(metric, k)
    is_command = name.lower().endswith((".yaml", ".yml"))
    if is_command or ":" in name:
        users = replace(_not_loaded(name), margin=None, digits=4, is_fully_signed=False)
        return replace(users, kept_in="store" if is_command else "folder")
    name = name.lower()
    if name == COMET:
        return replace(_not_loaded(name), kept_in="store")
    return next((m for m in (*BUILT_IN, MEAN_LENGTH) if m.name == name), None) or _not_loaded(name)


def full_names(names: Sequence[str]) -> list[str]:
    """What the scores of these metrics are called."""
    asked = []
    for name in map(str, names):
        base, k = _split(name)
        asked += [_at(each, k) for each in ROUGE] if base.lower() == "rouge" else [describe(name)]
    return list(dict.fromkeys(metric.name for metric in asked))


def base_names(names: Sequence[str]) -> list[str]:
    """The metrics that must score each output for these."""
    return list(dict.fromkeys(describe(name).base_name for name in full_names(names)))


def with_usual_metrics(options: AnalysisOptions, corpus: Corpus) -> AnalysisOptions:
    return replace(options, metrics=options.metrics or corpus.task.metrics)


def tokenizer_for(options: AnalysisOptions, corpus: Corpus) -> WordSplitter:
    """Text that an error rate decides is scored as transcripts are."""
    asked = base_names(options.metrics or corpus.task.metrics)
    task = TRANSCRIPTION if describe(asked[0]).normalized_unit else corpus.task
    keys = options.tokenize, options.lowercase, options.normalizer
    return WordSplitter(corpus, *keys, task, for_bleu=BLEU.name in asked, extract=options.extract)


def load_metrics(
    names: Sequence[str],
    tokenizer: WordSplitter,
    scorers: Mapping[str, Scorer] | None = None,
    was_composed: bool = False,
) -> list[Metric]:
    """The named metrics in their order, then those that are always computed.

    A command is never started from here by its name: it must be among the `scorers`.
    """

    def loaded(metric: Metric) -> Metric:
        if metric.kept_in is None:
            extract = tokenizer.extract.name if metric.needs_references else None
            steps = f"|extract:{extract}" * bool(extract) + f"|{_NFC}" * was_composed
            return replace(metric, signature=metric.sign(tokenizer) + steps)
        absent = Scorer if metric.kept_in == "store" else function_scorer
        scorer = (scorers or {}).get(metric.base_name) or absent(metric.base_name)
        return replace(
            metric,
            label=scorer.label + metric.name.removeprefix(metric.base_name),
            signature=scorer.signature,
            direction=scorer.direction,
            needs_references=scorer.needs_references,
            statistics=lambda outputs: with_count(scorer.score(outputs.judged)),
        )

    metrics = map(describe, full_names([*names, *tokenizer.task.metrics, LENGTH]))
    return sorted(map(loaded, metrics), key=lambda metric: metric.name == LENGTH)


def _split(name: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(.+)@([1-9]\d{0,8})", name)
    return (found[1], int(found[2])) if found and not _split(found[1])[1] else (name, None)


def _at(metric: Metric, k: int | None) -> Metric:
    if not k:
        return metric
    name, label = f"{metric.name}@{k}", f"{metric.label}@{k}"
    return replace(metric, name=name, label=label, k=k, best_of=metric.name)


def _not_loaded(name: str) -> Metric:
    def refuse(_: object) -> NoReturn:
        known = ", ".join([*(metric.name for metric in BUILT_IN), "rouge", COMET])
        raise InputError(
            f"The metric {name} is not one of {known}, module:function or a .yaml file. "
            "For the best of several samples, add their number, as in chrf@4 or pass@4."
        )

    return Metric(name, name, refuse, refuse, span=None)
