"""Metrics as per-sentence statistics that add up, and a corpus score computed from their sums.

Resampling then needs only sums. BLEU and chrF are sacreBLEU's, computed on arrays.
"""

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import regex

from decoding import InputError
from decoding.importing import speech_package
from sweeps.corpus import Corpus
from sweeps.metrics import answers, error_rates
from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.functions import function_scorer
from sweeps.metrics.ngrams import Text, count_matches, count_ngrams, lengths
from sweeps.metrics.normalizer import Normalizer
from sweeps.metrics.tokenizer import UNSPACED, Tokenizer
from sweeps.options import AnalysisOptions
from sweeps.scorers import COMET, Scorer, is_command, is_users, runs_code

LENGTH = "mean_length"
USUAL = ("bleu", "chrf")
# For transcripts, in place of those: the label, the margin, and the rate of unrelated text.
ERROR_RATES = {"wer": ("WER", 0.2, 90), "cer": ("CER", 0.1, 70)}
ROUGE = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougel": "ROUGE-L"}
ANSWERS = {"exact_match": ("EM", answers.exact_match), "f1": ("F1", answers.f1)}
_NAMES = ("bleu", "chrf", "chrf++", "ter", "rouge", *ROUGE, *ANSWERS, *ERROR_RATES, COMET)
USUAL_MARGIN = 0.3
_NFC = "unicode:nfc"  # in a signature, if that changed an output or a reference


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    signature: str
    # -> [statistic, output]. The last is the output's weight: its reference's length, or 1.
    statistics: Callable[[DistinctOutputs], np.ndarray]
    score: Callable[[np.ndarray], np.ndarray]  # [statistic, ...] of sums -> [...]
    direction: int = 1  # 1: higher is better; -1: lower is; 0: neither
    # From a worthless output's score to a perfect one's, if known. Scores are then never below 0,
    # nor above this if higher is better.
    span: float | None = None
    meaningless: float | None = None  # unrelated text scores about this well
    margin: float = USUAL_MARGIN  # a difference that is too small to care about
    is_coarse: bool = False  # most outputs get the lowest score or the highest
    parts: Callable[[np.ndarray], dict[str, np.ndarray]] | None = None  # which add up to `score`
    length_ratio: Callable[[np.ndarray], np.ndarray] | None = None  # from the same sums


def with_usual_metrics(options: AnalysisOptions, corpus: Corpus) -> AnalysisOptions:
    usual = tuple(ERROR_RATES) if corpus.is_transcribed else USUAL
    return replace(options, metrics=options.metrics or usual)


def tokenizer_for(options: AnalysisOptions, corpus: Corpus) -> Tokenizer:
    asked = full_names(with_usual_metrics(options, corpus).metrics)
    return Tokenizer(
        corpus,
        options.tokenize,
        options.lowercase,
        options.normalizer,
        transcripts=corpus.is_transcribed or asked[0] in ERROR_RATES,
        for_bleu="bleu" in asked,
    )


def load_metrics(
    names: Sequence[str],
    tokenizer: Tokenizer,
    scorers: Mapping[str, Scorer] | None = None,
    was_composed: bool = False,
) -> list[Metric]:
    """The named metrics in their order, then those that are always computed.

    A command is never started from here by its name: it must be among the `scorers`.
    """
    always = ERROR_RATES if tokenizer.transcripts else USUAL
    metrics = [
        _from_scorer(scorers[name]) if scorers and name in scorers else _load(name, tokenizer)
        for name in full_names([*names, *always, LENGTH])
    ]
    if was_composed:
        metrics = [
            each if runs_code(each.name) else replace(each, signature=f"{each.signature}|{_NFC}")
            for each in metrics
        ]
    return sorted(metrics, key=lambda metric: metric.name == LENGTH)


def full_names(names: Sequence[str]) -> list[str]:
    """What the scores of these metrics are called."""
    wanted: list[str] = []
    for name in map(str, names):
        name = name if is_users(name) else name.lower()
        wanted += ROUGE if name == "rouge" else [name]
    return list(dict.fromkeys(wanted))


def _load(name: str, tokenizer: Tokenizer) -> Metric:
    from sacrebleu.metrics import CHRF, TER

    blank = tokenizer.blank_references
    if name == "bleu":
        bleu = Metric(name, "BLEU", tokenizer.bleu_signature, _bleu_statistics, _bleu, 1, 100, 2)
        return replace(bleu, length_ratio=length_ratio)
    if name in ("chrf", "chrf++"):
        words = name.count("+")
        chrf = CHRF(word_order=words, lowercase=tokenizer.lowercase, references=blank)
        label, statistics = "chrF" + "+" * words, partial(_chrf_statistics, words)
        return Metric(name, label, str(chrf.get_signature()), statistics, _chrf, 1, 100, 10)
    if name == "ter":
        presplit = tokenizer.script == UNSPACED  # which TER's own support for Asian text is not for
        cjk = tokenizer.script is not None and not presplit
        ter = TER(normalized=cjk, asian_support=cjk, references=blank)
        signature = str(ter.get_signature()) + f"|split:{tokenizer.name}" * presplit
        return Metric(name, "TER", signature, partial(_edits, ter, presplit), _ter, -1, 100, 98)
    if name == LENGTH:
        split = tokenizer.normalizer.signature if tokenizer.transcripts else f"tok:{tokenizer.name}"
        return Metric(name, "length", split, _length_statistics, _mean, 0)
    if name in ERROR_RATES:
        return _load_error_rate(name, tokenizer.normalizer)
    if name in ROUGE:
        return _load_rouge(name, tokenizer)
    if name in ANSWERS:
        return _load_answers(name, tokenizer)
    if is_command(name):
        return _from_scorer(Scorer(name))
    if is_users(name):
        return _from_scorer(function_scorer(name))
    raise InputError(
        f"The metric {name} is not one of {', '.join(_NAMES)}, module:function or a .yaml file."
    )


def _bleu_statistics(outputs: DistinctOutputs) -> np.ndarray:
    """Matches for 4 orders, n-grams for 4 orders, and the closest reference's length."""
    references = outputs.reference_tokens
    totals = count_ngrams(outputs.tokens, 4)
    # Sorted, so that of two equally close references the shorter wins. [reference, output]
    sizes = np.sort([lengths(reference) for reference in references], axis=0)[:, outputs.sentence]
    closest = np.take_along_axis(sizes, abs(sizes - totals[0]).argmin(axis=0)[None], axis=0)
    matches = count_matches(outputs.tokens, outputs.sentence, references, 4)
    return np.concatenate([matches, totals, closest])


def _bleu(sums: np.ndarray) -> np.ndarray:
    matches, totals, reference_length = sums[:4], sums[4:8], sums[8]
    if matches[3].min() == 0:  # each order without a match counts half as much as the one before
        smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=0))
        matches = smoothed * ((matches[0] > 0) & (totals[3] > 0))
        totals = np.maximum(totals, 1)
    brevity = np.exp(np.minimum(1 - reference_length / totals[0], 0))
    return 100 * brevity * np.sqrt(np.sqrt(matches.prod(axis=0) / totals.prod(axis=0)))


def length_ratio(bleu_sums: np.ndarray) -> np.ndarray:
    """Output tokens over reference tokens, as sacreBLEU prints it."""
    return bleu_sums[4] / np.maximum(bleu_sums[8], 1)


def _chrf_statistics(word_orders: int, outputs: DistinctOutputs) -> np.ndarray:
    """Matches, output n-grams and reference n-grams by order, against the best reference."""
    levels: list[tuple[Callable[[str], Text], int]] = [(lambda text: "".join(text.split()), 6)]
    if word_orders:
        levels.append((_chrf_words, word_orders))
    counts = []  # [level][3, order, reference, output]
    for split, orders in levels:
        texts = [split(text) for text in outputs.texts]
        totals = count_ngrams(texts, orders)
        by_reference = []
        for lines in outputs.reference_lines:
            reference = [split(line) for line in lines]
            wanted = count_ngrams(reference, orders)[:, outputs.sentence]
            matches = count_matches(texts, outputs.sentence, [reference], orders)
            by_reference.append([matches, totals * (wanted > 0), wanted])
        counts.append(np.stack(by_reference, axis=2))
    candidates = np.concatenate(np.concatenate(counts, axis=1))  # [statistic, reference, output]
    return candidates[:, _chrf(candidates).argmax(axis=0), np.arange(len(outputs.texts))]


def _chrf_words(text: str) -> list[str]:
    """chrF++ splits one punctuation mark from a word's end, or else from its start."""
    words: list[str] = []
    for word in text.split():
        cut = -1 if word[-1] in string.punctuation else int(word[0] in string.punctuation)
        words += filter(None, (word[:cut], word[cut:]))
    return words


def _chrf(sums: np.ndarray) -> np.ndarray:
    matches, totals, wanted = sums.reshape(3, -1, *sums.shape[1:])
    orders = len(totals)
    if totals.min() == 0:  # an order that either side lacks is left out of the average
        orders = np.maximum(np.count_nonzero(totals, axis=0), 1)
        totals, wanted = np.maximum(totals, 1), np.maximum(wanted, 1)
    precision = (matches / totals).sum(axis=0) / orders
    recall = (matches / wanted).sum(axis=0) / orders
    return 100 * (5 * precision * recall / np.maximum(4 * precision + recall, 1e-300))


def _edits(ter: Any, presplit: bool, outputs: DistinctOutputs) -> np.ndarray:
    def words(text: str) -> str:
        return " ".join(outputs.tokenizer(text)) if presplit else text

    references = (list(map(words, each)) for each in outputs.references)
    scores = map(ter.sentence_score, map(words, outputs.texts), references)
    return np.array([(score.num_edits, score.ref_length) for score in scores]).T


def _ter(sums: np.ndarray) -> np.ndarray:
    edits, reference_length = sums
    has_words = reference_length > 1e-9
    return 100 * np.where(has_words, edits / np.where(has_words, reference_length, 1), edits > 0)


def _length_statistics(outputs: DistinctOutputs) -> np.ndarray:
    return _with_count(
        list(map(outputs.tokenizer.length, outputs.texts))
        if outputs.tokenizer.transcripts
        else lengths(outputs.tokens)  # which BLEU has split already
    )


def _with_count(values: Any) -> np.ndarray:
    return np.array([values, np.ones(len(values), np.int64)])


def _mean(sums: np.ndarray) -> np.ndarray:
    return sums[0] / np.maximum(sums[1], 1)


def _load_rouge(name: str, tokenizer: Tokenizer) -> Metric:
    try:
        from rouge_score.rouge_scorer import RougeScorer
    except ImportError as error:
        raise InputError("ROUGE needs the rouge extra: pip install rouge-score") from error

    @cache
    def split(text: str) -> list[str]:
        # rouge-score's own rule, but for every script: it would delete all but a-z and 0-9.
        spaced = " ".join(tokenizer(text)) if tokenizer.script else text
        return regex.findall(r"[\p{L}\p{M}\p{N}]+", spaced.lower())

    kind = name.replace("rougel", "rougeL")
    scorer = RougeScorer([kind], tokenizer=SimpleNamespace(tokenize=split))

    def statistics(outputs: DistinctOutputs) -> np.ndarray:
        scores = map(scorer.score_multi, outputs.references, outputs.texts)
        return _with_count([100.0 * score[kind].fmeasure for score in scores])

    signature = "rouge-score|f1|stem:no|words:unicode" + _split_signature(tokenizer)
    return Metric(name, ROUGE[name], signature, statistics, _mean, 1, 100, 2)


def _load_error_rate(name: str, normalizer: Normalizer) -> Metric:
    speech_package("rapidfuzz")  # so that a missing package shows before any decoding
    normalizer.words("")
    label, margin, meaningless = ERROR_RATES[name]
    split = normalizer.words if name == "wer" else normalizer.characters
    return Metric(
        name,
        label,
        normalizer.signature,
        partial(error_rates.edit_counts, split),
        error_rates.error_rate,
        direction=-1,
        span=100,
        meaningless=meaningless,
        margin=margin,
        parts=error_rates.rates_by_kind,
        length_ratio=error_rates.length_ratio,
    )


def _load_answers(name: str, tokenizer: Tokenizer) -> Metric:
    label, measure = ANSWERS[name]

    def statistics(outputs: DistinctOutputs) -> np.ndarray:
        return _with_count(answers.best_scores(measure, outputs))

    signature = "norm:answer|refs:best" + _split_signature(tokenizer)
    meaningless = 1 if name == "exact_match" else 2
    # The margin is one question in a hundred.
    return Metric(
        name, label, signature, statistics, _mean, 1, 100, meaningless, margin=1, is_coarse=True
    )


def _split_signature(tokenizer: Tokenizer) -> str:
    return f"|split:{tokenizer.name}" * bool(tokenizer.script)


def _from_scorer(scorer: Scorer) -> Metric:
    def statistics(outputs: DistinctOutputs) -> np.ndarray:
        return _with_count(scorer.score(outputs.judged))

    return Metric(scorer.name, scorer.label, scorer.signature, statistics, _mean, scorer.direction)
