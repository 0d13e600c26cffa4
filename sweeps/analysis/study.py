"""A study: the same cells in several replicates, analysed as one sweep of their means."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, starmap
from statistics import fmean
from typing import Any

import numpy as np
from msgspec import structs

from decoding import InputError
from sweeps.analysis.cell_scores import number_groups, scale_of
from sweeps.analysis.join import joint_provenance
from sweeps.analysis.mean_scores import MeanScores, ReplicateFamily
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.backends import search_keys
from sweeps.display import spelled
from sweeps.folder import texts_key
from sweeps.metrics import Metric
from sweeps.metrics.saved_scores import joined_scorers
from sweeps.metrics.word_splitter import WordSplitter
from sweeps.records.corpus import Corpus
from sweeps.records.dotted_keys import table_of
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs, Study, SweepOutputs
from sweeps.records.summary import ReplicateSummary, Summary


class ScoredStudy(ScoredSweep):
    """Its outputs are those of the replicates, end to end, and its scores their means."""

    family_kind = ReplicateFamily
    family: ReplicateFamily

    def __init__(self, study: Study, options: AnalysisOptions, only_deciding: bool = False) -> None:
        sweeps = _scored_together(study.sweeps, options, only_deciding)
        self.members = list(zip(study.replicates, sweeps, strict=True))
        self.differing = _differing_keys([sweep.outputs for sweep in sweeps])
        sizes = [len(sweep.outputs.lines) for sweep in sweeps]
        labels = [(each.name, each.model, each.data) for each in study.replicates]
        # [factor, sentence]
        self._factors = np.repeat(list(map(number_groups, zip(*labels, strict=True))), sizes, 1)
        self._lines = [line for sweep in sweeps for line in sweep.outputs.lines]
        super().__init__(_stacked(sweeps, self.differing), options)
        self.distinct.reference_length = fmean(each.distinct.reference_length for each in sweeps)

    def _tokenizer(self) -> WordSplitter:
        return self.members[0][1].distinct.tokenizer

    def _score(self, only_deciding: bool) -> str:
        """Each replicate has scored its own outputs, with its own language's tokenizer."""
        sweeps = self.sweeps
        for sweep in sweeps:
            self.failures |= sweep.failures
            self.unscored |= sweep.unscored
        for name in (
            name for name in sweeps[0].scores if name not in self.failures | self.unscored
        ):
            own = [sweep.scores[name] for sweep in sweeps]
            signature = "; ".join(dict.fromkeys(each.metric.signature for each in own))
            # Outputs are numbered sentence by sentence, so these line up with `distinct`.
            by_output = np.hstack([sweep.by_output(name) for sweep in sweeps])
            self.scores[name] = self._scores(replace(own[0].metric, signature=signature), by_output)
        return sweeps[0].deciding

    def _scores(self, metric: Metric, by_output: np.ndarray) -> MeanScores:
        systems, scale = (self.distinct.index, self.distinct.system), scale_of(metric, by_output)
        statistics = self._with_pools(metric, by_output, metric.k)
        return MeanScores(metric, statistics, *systems, self.design, self._factors, scale)

    def line(self, sentence: int) -> str:
        return f"{self._lines[sentence]} of replicate {self._factors[0, sentence] + 1}"


class _Member(ScoredSweep):
    """A replicate whose outputs were scored in a pool, where its cells begin at `start`."""

    def __init__(
        self, outputs: SweepOutputs, options: AnalysisOptions, pool: ScoredSweep, start: int
    ) -> None:
        self._pool, self._start = pool, start
        super().__init__(outputs, options)

    def _tokenizer(self) -> WordSplitter:
        return self._pool.distinct.tokenizer

    def _score(self, only_deciding: bool) -> str:
        pool, own = self._pool, self.distinct
        own.reference_length = pool.distinct.reference_length
        in_pool = np.empty(len(own.sentence), int)  # [output]
        for cell in range(len(self.cells)):
            in_pool[own.every(cell)] = pool.distinct.every(self._start + cell)
        self.failures, self.unscored = pool.failures, pool.unscored
        for name, scores in pool.scores.items():
            self.scores[name] = self._scores(scores.metric, scores.statistics[:, in_pool])
        return pool.deciding


def score(study: Study, options: AnalysisOptions, only_deciding: bool = False) -> ScoredSweep:
    """The one place that tells a mean from a plain sweep, which needs none of its machinery."""
    if study.is_mean:
        return ScoredStudy(study, options, only_deciding)
    return ScoredSweep(study.sweeps[0], options, only_deciding)


def _scored_together(
    replicates: Sequence[SweepOutputs], options: AnalysisOptions, only_deciding: bool
) -> list[ScoredSweep]:
    """For each test set, an output is scored once and a metric's command is started once."""
    corpora = [each.corpus for each in replicates]
    sharing: dict[int, list[int]] = {}
    for number, corpus in enumerate(corpora):
        sharing.setdefault(corpora.index(corpus), []).append(number)
    members = {}
    for first, numbers in sharing.items():
        scorers = joined_scorers([corpora[number].scorers for number in numbers])
        cells = [cell for number in numbers for cell in replicates[number].cells]
        corpus = replace(corpora[first], scorers=scorers)
        pooled = replace(replicates[first], corpus=corpus, cells=cells)
        pool = ScoredSweep(pooled, options, only_deciding)
        for place, number in enumerate(numbers):
            start = place * len(replicates[first].cells)
            members[number] = _Member(replicates[number], options, pool, start)
    return [members[number] for number in range(len(replicates))]


def check_replicates(
    average_over: Sequence[str], replicates: Sequence[tuple[str, Corpus, set[str]]]
) -> None:
    """Refuse what cannot be averaged. Each replicate is its name, test set and cells' names."""
    (first, corpus, cells), *others = replicates
    if not others:
        examples = {"model": "model=seed1,seed2,seed3", "data": "data=one.tsv,two.tsv"}
        raise InputError(
            f"average_over={','.join(average_over)} has only one value to average over. "
            f"Sweep several, as in {' or '.join(examples[key] for key in average_over)}."
        )
    for name, other, own in others:
        if other.task.metrics != corpus.task.metrics:
            raise InputError(f"Only one of {first} and {name} is transcribed: they have no mean.")
        if odd := cells ^ own:
            raise InputError(
                f"Replicates must have the same cells, but only one of {first} and {name} has "
                f"{min(odd)}."
            )


def with_replicates(summary: Summary, study: ScoredSweep) -> Summary:
    """Add each replicate's own figures. The texts stay in the replicates' folders."""
    found, baseline = summary.recommendation, study.baseline
    cell = study.names.index(found.use) if found else study.best
    if study.same_search(baseline, cell):
        others = (each for each in range(len(study.cells)) if not study.same_search(baseline, each))
        cell = max(others, key=study.merit.__getitem__, default=baseline)
    replicates = [
        ReplicateSummary(
            each.name,
            each.folder,
            each.model,
            each.data,
            texts_key(own.outputs),
            {key: own.cells[baseline].settings.get(key) for key in study.differing},
            len(own.outputs.lines),
            own.scores[summary.main].whole.tolist(),
            own.compare([(baseline, cell)], summary.main)[0] if cell != baseline else None,
            own.outputs.unfinished,
        )
        for each, own in study.members
    ]
    files = dict.fromkeys(("sources", "docs", "columns", "groups", "scores", "recordings"))
    data = structs.replace(summary.data, references=[], **files)
    return structs.replace(summary, replicates=replicates, data=data, changed_most=None)


def as_replicate(own: Summary, name: str, study: Summary) -> Summary:
    """A replicate keeps its figures, but the choice that it would make alone may be luck."""
    found = study.recommendation
    cause = (
        f"This is one of {len(study.replicates)} replicates, and the folder above has their mean"
    )
    return structs.replace(
        own,
        recommendation=None,
        no_recommendation=f"{cause}, which recommends {found.use}." if found else f"{cause}.",
        provenance={**own.provenance, "replicate": name},
    )


def _differing_keys(sweeps: Sequence[SweepOutputs]) -> list[str]:
    """The settings that come with a replicate: its model, say, or that model's own limits."""
    first, *others = (sweep.cells[0].settings for sweep in sweeps)
    return [
        key
        for key, value in first.items()
        if key not in sweeps[0].axes and any(spelled(o.get(key)) != spelled(value) for o in others)
    ]


def _stacked(sweeps: Sequence[ScoredSweep], differing: Sequence[str]) -> SweepOutputs:
    outputs = [sweep.outputs for sweep in sweeps]
    starts = list(accumulate((len(each.lines) for each in outputs), initial=0))
    # Every seed needs sentences of every replicate, and one that was cut short may have fewer.
    seed_lines: list[list[int]] = [[] for _ in range(min(len(o.seed_lines) for o in outputs))]
    for start, sweep in zip(starts, sweeps, strict=False):
        for line, seed in enumerate(sweep.design.seed.tolist(), start + 1):
            seed_lines[seed % len(seed_lines)].append(line)

    cells, first_of = [], dict[tuple[int, ...], str]()
    left_out = {key for key in differing if table_of(key) not in ("preset", *search_keys())}
    for place, name in enumerate(sweeps[0].names):
        first = first_of.setdefault(tuple(sweep.search[place] for sweep in sweeps), name)
        cell = _mean_cell([each.cells[place] for each in outputs], left_out)
        cells.append(replace(cell, same_as=None if first == name else first))
    return replace(
        outputs[0],
        corpus=_stacked_corpus([each.corpus for each in outputs]),
        lines=list(range(1, starts[-1] + 1)),
        seed_lines=seed_lines,
        cells=cells,
        decode_seconds=sum(each.decode_seconds for each in outputs),
        model_rows=sum(each.model_rows for each in outputs),
        unfinished=sum(each.unfinished for each in outputs),
        provenance=joint_provenance(outputs),
    )


def _mean_cell(cells: Sequence[CellOutputs], left_out: set[str]) -> CellOutputs:
    """Counts add up and shares are averaged. Search keys that differ are the first replicate's."""
    first = cells[0]
    measures = {
        key: (sum if isinstance(value, int) else fmean)(cell.measures[key] for cell in cells)
        for key, value in first.measures.items()
        if all(key in cell.measures for cell in cells)
    }
    further = (cell.further or [[]] * len(cell.hypotheses) for cell in cells)
    return replace(
        first,
        settings={key: value for key, value in first.settings.items() if key not in left_out},
        hypotheses=[text for cell in cells for text in cell.hypotheses],
        further=list(chain(*further)) if any(cell.further for cell in cells) else None,
        measures=measures,
    )


def _stacked_corpus(corpora: Sequence[Corpus]) -> Corpus:
    def joined(columns: Sequence[Any]) -> list[Any]:
        """Blank where a test set lacks the column."""
        sizes = (len(corpus.references[0]) for corpus in corpora)
        return list(chain(*(own or [""] * size for own, size in zip(columns, sizes, strict=True))))

    def named(texts: Sequence[str | None]) -> str:
        return ", ".join(dict.fromkeys(filter(None, texts)))

    def units(number: int, corpus: Corpus) -> list[str]:
        """A speaker is one unit in all test sets, where two may well each have a document "1"."""
        if corpus.docs and corpus.task.has_audio:
            return [f"speaker {doc}" for doc in corpus.docs]
        # Where only some have documents, each sentence of the others is one.
        return [f"{number} {doc}" for doc in corpus.docs or range(len(corpus.references[0]))]

    docs = list(starmap(units, enumerate(corpora)))
    references = [
        joined([corpus.references[n] if n < len(corpus.references) else [] for corpus in corpora])
        for n in range(max(len(corpus.references) for corpus in corpora))
    ]
    names = dict.fromkeys(name for corpus in corpora for name in corpus.columns)
    return replace(
        corpora[0],
        name=named([corpus.name for corpus in corpora]),
        sources=joined([c.sources for c in corpora]) if all(c.sources for c in corpora) else None,
        clips=joined([c.clips for c in corpora]) if all(c.clips for c in corpora) else None,
        references=references,
        docs=joined(docs) if any(corpus.docs for corpus in corpora) else None,
        langs=named([corpus.langs for corpus in corpora]) or None,
        origin=named([corpus.origin for corpus in corpora]),
        left_out=sum({corpus.origin: corpus.left_out for corpus in corpora}.values()),
        groups={name: joined([c.groups.get(name) for c in corpora]) for name in corpora[0].groups},
        columns={name: joined([corpus.columns.get(name) for corpus in corpora]) for name in names},
    )
