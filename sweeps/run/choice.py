"""Votes, reranking and MBR: from the stored candidates of any backend to a cell's outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decoding import InputError
from decoding.choice import by_scores, by_utility, by_votes, chrf_utility, widest
from decoding.settings import CHRF, LOGPROB, METRIC_KEYS, PoolSettings
from sweeps.metrics import describe, full_names, load_metrics, tokenizer_for
from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.extract import Extractor
from sweeps.metrics.functions import function_scorer
from sweeps.metrics.metric import Metric
from sweeps.metrics.postprocess import load_postprocess
from sweeps.records.corpus import Corpus
from sweeps.records.scorers import Judged, Scorer
from sweeps.run.model_outputs import ModelOutputs
from sweeps.run.replicate_run import ReplicateRun
from sweeps.store.command_scores import command_scorers
from sweeps.store.database import Store

_AT_ONCE = 200_000  # texts or pairs: this bounds the memory, and a command starts once for them

Merit = Callable[[Sequence[Judged]], list[float]]  # higher is better


class Pool(NamedTuple):
    """One cell's candidates for one input."""

    cell: str
    place: int  # of the input in the corpus
    texts: list[str]
    scores: list[float]


def prepare_metrics(replicates: Sequence[ReplicateRun], store: Path | None, reuse: bool) -> None:
    """Give every corpus the commands that score or choose, and refuse what cannot choose."""
    first = replicates[0]
    used = dict.fromkeys(
        (key, name)
        for replicate in replicates
        for cell in replicate.planned.cells
        if (key := METRIC_KEYS.get(cell.point.values.get("strategy", "")))
        and (name := getattr(cell.search(), key)) != {"judge": LOGPROB, "utility": CHRF}[key]
    )
    options = first.planned.analysis
    options = replace(options, metrics=(*options.metrics, *(name for _, name in used)))
    scorers = command_scorers(options, first.corpus, store, reuse)
    for replicate in replicates:
        replicate.corpus = replace(replicate.corpus, scorers=scorers)
        replicate.store = store
    for key, name in used:
        try:
            _check(key, name, first)
        except InputError as error:
            raise InputError(f"{key}={name}: {error}") from error


def choose(replicate: ReplicateRun) -> None:
    """Rank whatever is not yet ranked. Cells that choose alike do so together, to share scores."""
    alike: dict[tuple[str, str, str | None], dict[object, str]] = {}
    for cell in replicate.running:
        work = replicate.workload_of[cell.name]
        if isinstance(search := work.cells[cell.name], PoolSettings) and search.chooses:
            way = search.strategy, search.choosing_metric, cell.point.values["postprocess"]
            alike.setdefault(way, {})[work, work.key_of[cell.name]] = cell.name
    for (strategy, metric, postprocess), cells in alike.items():
        rank = _ranker(strategy, metric, load_postprocess(postprocess), replicate)
        for pools in _batches(replicate, list(cells.values()), 2 if strategy == "mbr" else 1):
            for pool, ranking in zip(pools, rank(pools), strict=True):
                replicate.workload_of[pool.cell].keep_choice(pool.cell, pool.place, ranking)
            if metric == CHRF:  # the one choice that is slow, and that no user's code can change
                _store_choices(replicate, pools)


def _store_choices(replicate: ReplicateRun, pools: list[Pool]) -> None:
    cells: dict[tuple[ModelOutputs, int], list[str]] = {}
    for pool in pools:
        cells.setdefault((replicate.workload_of[pool.cell], pool.place), []).append(pool.cell)
    with Store(replicate.store) as store:
        for (work, place), own in cells.items():
            if work.fingerprint is not None:
                store.write(work.entry(own, place))


def _batches(replicate: ReplicateRun, cells: list[str], power: int) -> Iterator[list[Pool]]:
    """Of whole inputs. The work on a pool is its size to this power."""
    wanted = [(place, c) for c in cells for place in replicate.workload_of[c].unchosen(c)]
    batch, size = list[Pool](), 0
    for place, own in groupby(sorted(wanted), key=lambda pair: pair[0]):
        for _, cell in own:
            found = replicate.workload_of[cell].candidates(cell, place)
            batch.append(Pool(cell, place, [c.text for c in found], [c.score for c in found]))
            size += len(found) ** power
        if size >= _AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _ranker(
    strategy: str, metric: str, postprocess: Callable[[str], str], replicate: ReplicateRun
) -> Callable[[list[Pool]], list[list[int]]]:
    sources = replicate.corpus.sources or []

    def vote(pools: list[Pool]) -> list[list[int]]:
        extract = Extractor(replicate.planned.analysis.extract)
        answer = cache(lambda text: extract(postprocess(text)))
        return [by_votes(list(map(answer, pool.texts))) for pool in pools]

    def rerank(pools: list[Pool]) -> list[list[int]]:
        if metric == LOGPROB:
            return [by_scores(pool.texts, pool.scores) for pool in pools]
        shown = [[Judged(postprocess(t), (), sources[p.place]) for t in p.texts] for p in pools]
        distinct = list(dict.fromkeys(each for own in shown for each in own))
        merits = dict(zip(distinct, _merit(metric, replicate)(distinct), strict=True))
        scores = ([merits[each] for each in own] for own in shown)
        return [by_scores(pool.texts, own) for pool, own in zip(pools, scores, strict=True)]

    def mbr(pools: list[Pool]) -> list[list[int]]:
        keys = widest([(sources[pool.place], *dict.fromkeys(pool.texts)) for pool in pools])
        if metric == CHRF:
            tables = {key: chrf_utility(key[1:]) for key in set(keys)}
        else:
            pairs = {key: list(product(key[1:], repeat=2)) for key in keys}
            shown = [Judged(a, (b,), key[0]) for key, own in pairs.items() for a, b in own]
            merits = iter(_merit(metric, replicate)(shown))
            tables = {
                key: np.reshape(list(islice(merits, len(own))), (len(key) - 1, -1))
                for key, own in pairs.items()
            }
        return [by_utility(pool.texts, tables[key]) for pool, key in zip(pools, keys, strict=True)]

    return {"vote": vote, "rerank": rerank, "mbr": mbr}[strategy]


def _scorer(metric: Metric, corpus: Corpus) -> Scorer | None:
    """None for a built-in metric."""
    if not metric.kept_in:
        return None
    return corpus.scorers.get(metric.name) or function_scorer(metric.name)


def _merit(name: str, replicate: ReplicateRun) -> Merit:
    corpus, described = replicate.corpus, describe(name)
    if scorer := _scorer(described, corpus):
        return lambda outputs: [scorer.direction * score for score in scorer.score(outputs)]
    tokenizer = tokenizer_for(replace(replicate.planned.analysis, metrics=(name,)), corpus)
    metric = next(each for each in load_metrics([name], tokenizer) if each.name == described.name)

    def merit(outputs: Sequence[Judged]) -> list[float]:
        references = ["".join(each.references) for each in outputs]
        own = Corpus(corpus.name, [each.source or "" for each in outputs], [references])
        distinct = DistinctOutputs(own, [[each.hypothesis for each in outputs]], tokenizer)
        return (metric.direction * metric.score(metric.statistics(distinct))).tolist()

    return merit


def _check(key: str, name: str, replicate: ReplicateRun) -> None:
    """It is tried on a reference, which stands in for an output."""
    metric, corpus = describe(name), replicate.corpus
    if full_names([name]) != [metric.base_name] or not metric.direction:
        raise InputError("It must give one score to one output, which says how good that is.")
    merit, needs_references = (
        _merit(name, replicate),
        (_scorer(metric, corpus) or metric).needs_references,
    )
    if key == "judge" and needs_references:
        raise InputError(
            f"A judge gets no references. Use strategy=mbr utility={name}, or say that it needs "
            "none: needs_references = False on a function, or false in a command's YAML file."
        )
    if key == "utility" and not needs_references:
        raise InputError(f"It compares nothing. Use strategy=rerank judge={name}.")
    if metric.kept_in != "store":  # a command was tried already
        text, source = corpus.references[0][0], (corpus.sources or [""])[0]
        merit([Judged(text, (text,) * needs_references, source)])
