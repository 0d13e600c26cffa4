"""The library's entry points: a model, sentences and settings in; outputs out."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from decoding.choice import by_scores, by_utility, by_votes, chrf_utility, widest
from decoding.ctc.model import CtcModel
from decoding.ctc.settings import CtcSettings
from decoding.engine.walker import Job
from decoding.engine.workers import run
from decoding.errors import InputError
from decoding.outputs import Finished, Hypothesis, Output
from decoding.protocol import Columns, Model, Source, TokenRules
from decoding.settings import CHRF, LOGPROB, SearchSettings, Settings


class Decoded(NamedTuple):
    outputs: list[list[Output]]  # [cell][sentence]
    model_rows: int  # prefixes that the model scored, for all cells together

    @property
    def texts(self) -> list[list[str]]:
        return [[output.best.text for output in cell] for cell in self.outputs]


def decode(
    model: Model,
    sentences: Sequence[Any],
    settings: Sequence[SearchSettings],
    *,
    columns: Columns | None = None,
    workers: int | None = None,
    memory_mb: float | None = None,
) -> Decoded:
    """Decode every sentence under every setting. Each output is what its cell would give alone.

    `columns` fills the prompt's other placeholders, with one text for each sentence.
    `workers` caps the CPU cores used, and `memory_mb` the memory that batches aim to stay within.
    """
    if isinstance(sentences, str):
        raise TypeError("`sentences` is a list of strings, not one string.")
    sources = model.tokenizer.encode(sentences, columns)
    done = sorted(decode_sources(model, sources, settings, workers=workers, memory_mb=memory_mb))
    outputs = [[sentence.outputs[cell] for sentence in done] for cell in range(len(settings))]
    return Decoded(outputs, sum(sentence.model_rows for sentence in done))


def decode_sources(
    model: Model,
    sources: Sequence[Source],
    settings: Sequence[SearchSettings],
    *,
    workers: int | None = None,
    memory_mb: float | None = None,
    in_order: bool = False,
    until: Callable[[], bool] = lambda: False,
    keep_frames: Path | None = None,
    reuse_frames: bool = True,
) -> Generator[Finished, None, None]:
    """As `decode`, but yields each sentence as it ends, in any order.

    With `in_order` the first sources end first, or nearly so. `until` is asked before every step,
    perhaps by another thread: once it says so, the sentences in flight are given up.
    A CTC model's output is left in the folder `keep_frames`, and taken from there if it can be.
    """
    if not sources or not settings:
        return
    kind = CtcSettings if isinstance(model, CtcModel) else Settings
    if not all(isinstance(cell, kind) for cell in settings):
        raise InputError(f"This model is decoded under {kind.__name__}.")
    cells = cast(Sequence[Any], settings)
    for cell in (cell for cell in cells if cell.chooses):
        if cell.choosing_metric not in {"rerank": [LOGPROB], "mbr": [CHRF]}.get(
            cell.strategy, [""]
        ):
            raise InputError("This takes judge=logprob or utility=chrf. sweeps.sweep takes any.")
    if isinstance(model, CtcModel):
        from decoding.ctc.workers import run_ctc

        pools = [cell.searched() for cell in cells]
        clips = run_ctc(model.network, sources, pools, workers, until, keep_frames, reuse_frames)
        with closing(clips):
            yield from (done._replace(outputs=_chosen(done.outputs, cells)) for done in clips)
        return
    searches = _Searches(cells, model.rules)
    if any(cell.stop_at for cell in cells):
        model.tokenizer.spelling()  # now, since a tokenizer is for one thread at a time
    groups = run(model, sources, searches.searched, workers, memory_mb, in_order, until)
    with closing(groups):
        for jobs in groups:
            distinct = list(
                {
                    hypothesis.tokens
                    for job in jobs
                    for output in job.outputs.values()
                    for hypothesis in output.n_best
                }
            )
            texts = dict(zip(distinct, model.tokenizer.decode(distinct), strict=True)) | {(): ""}
            for job in jobs:
                yield Finished(job.index, searches.outputs(job, texts), job.model_rows)


def without_stop_string(hypothesis: Hypothesis, cell: Settings, rules: TokenRules) -> Hypothesis:
    """With its text cut where the first string of `stop_at` begins."""
    tokens, _, _, cut, text = hypothesis
    if starts := [text.index(stop) for stop in cell.stop_strings if stop in text]:
        return hypothesis._replace(text=text[: min(starts)])
    if tokens and not cut and tokens[-1] not in rules.eos:
        # A stop string ended it, and the tokenizer has tidied away the spaces around that.
        shorter = (text.removesuffix(stop.strip()) for stop in cell.stop_strings)
        return hypothesis._replace(text=min(shorter, key=len, default=text))
    return hypothesis


def warm_up(model: Model) -> None:
    """Compile the hot loops, or load them from disk, so that timings can leave that out."""
    if model.reads_audio:  # encoding a clip takes longer than loading the loops
        return
    columns = {name: ["a"] for name in model.framing.get("columns", ())}
    [source] = model.tokenizer.encode(["a"], columns)
    if source.context == source.tokens:  # a language model's prompt can take minutes
        source = replace(source, tokens=source.tokens[-4:], context=source.context[-4:])
    list(decode_sources(model, [source], [Settings(beam_size=2, max_len=2)]))


class _Searches:
    """Maps the cells that were asked for to the distinct searches behind them, and back."""

    def __init__(self, settings: Sequence[Settings], rules: TokenRules) -> None:
        self.settings, self.rules = settings, rules
        places: dict[Settings, int] = {}
        self.places = [places.setdefault(cell.searched(), len(places)) for cell in settings]
        self.searched = list(places)

    def outputs(self, job: Job, texts: dict[tuple[int, ...], str]) -> list[Output]:
        def spelled(n_best: Sequence[Hypothesis], cell: Settings) -> tuple[Hypothesis, ...]:
            whole = tuple(
                Hypothesis(
                    tokens, score, cell.normalized(score, len(tokens), cut), cut, texts[tokens]
                )
                for tokens, score, _, cut, _ in n_best
            )
            if not cell.stop_at:
                return whole
            return tuple(without_stop_string(each, cell, self.rules) for each in whole)

        outputs = []
        for cell, place in zip(self.settings, self.places, strict=True):
            n_best, rows, proved = job.outputs[place]
            if job.source.blank and cell.skips_blanks:
                n_best, rows = (Hypothesis((), 0.0, 0.0, cut=False),), 0
            outputs.append(Output(spelled(n_best, cell), rows, proved))
        return _chosen(outputs, self.settings)


def _chosen(outputs: list[Output], cells: Sequence[SearchSettings]) -> list[Output]:
    """With each pool of candidates replaced by its best."""
    sizes = {number: cell.pool_size for number, cell in enumerate(cells) if cell.chooses}
    pools = {n: [each.text for each in outputs[n].n_best[:size]] for n, size in sizes.items()}
    distinct = {n: tuple(dict.fromkeys(pools[n])) for n in pools if cells[n].strategy == "mbr"}
    covers = dict(zip(distinct, widest(list(distinct.values())), strict=True))
    utilities = {cover: chrf_utility(cover) for cover in set(covers.values())}
    for number, texts in pools.items():
        cell, pool = cells[number], outputs[number].n_best
        if cell.strategy == "mbr":
            places = by_utility(texts, utilities[covers[number]])
        elif cell.strategy == "vote":
            places = by_votes(texts)
        else:
            places = by_scores(texts, [each.score for each in pool])
        best = tuple(pool[place] for place in places[: cell.n_best])
        outputs[number] = outputs[number]._replace(n_best=best)
    return outputs
