"""Several sweeps taken together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from sweeps.backends import search_keys
from sweeps.display import spelled, unique_names
from sweeps.metrics.saved_scores import joined_scorers
from sweeps.records.corpus import Corpus
from sweeps.records.dotted_keys import table_of
from sweeps.records.outputs import TASK_KEYS, CellOutputs, DroppedCell, Provenance, SweepOutputs


def pair_up(sweeps: Sequence[SweepOutputs]) -> list[SweepOutputs]:
    """Join the sweeps that have the same sentences and references. No others can be paired."""
    groups: list[list[SweepOutputs]] = []
    for sweep in sweeps:
        group = next((each for each in groups if same_text(each[0].corpus, sweep.corpus)), None)
        if group:
            group.append(sweep)
        else:
            groups.append([sweep])
    return [_join(group) if len(group) > 1 else group[0] for group in groups]


def same_text(a: Corpus, b: Corpus) -> bool:
    return (
        a.references == b.references
        and (a.sources == b.sources or not (a.sources and b.sources))
        and all(a.columns[name] == b.columns[name] for name in a.columns.keys() & b.columns)
    )


def _join(sweeps: list[SweepOutputs]) -> SweepOutputs:
    axes = _joint_axes(sweeps)
    cells: list[CellOutputs] = []
    by_name: dict[str, list[CellOutputs]] = {}
    for cell in (cell for sweep in sweeps for cell in sweep.cells):
        name = " ".join(f"{axis}={spelled(cell.settings.get(axis))}" for axis in axes)
        name = name if name and cell.search else cell.name
        namesakes = by_name.setdefault(name, [])
        if all(cell.samples != other.samples for other in namesakes):  # else a repeat
            namesakes.append(cell)
            cells.append(replace(cell, name=name))

    named: list[CellOutputs] = []
    first_of_kind: dict[object, str] = {}
    for cell, name in zip(cells, unique_names([cell.name for cell in cells]), strict=True):
        texts = (*cell.hypotheses, *map(tuple, cell.further or ()))
        kind = (cell.search.canonical(), *texts) if cell.search else name
        first = first_of_kind.setdefault((spelled(cell.settings.get("model")), kind), name)
        named.append(replace(cell, name=name, same_as=None if first == name else first))

    # Documents, where any sweep knows them, decide both the seeds and the intervals.
    lead = next((sweep for sweep in sweeps if sweep.corpus.docs), sweeps[0])
    columns = {name: texts for sweep in sweeps for name, texts in sweep.corpus.columns.items()}
    groups = {name: texts for sweep in sweeps for name, texts in sweep.corpus.groups.items()}
    scorers = joined_scorers([sweep.corpus.scorers for sweep in sweeps])
    return replace(
        lead,
        corpus=replace(lead.corpus, columns=columns, groups=groups, scorers=scorers),
        cells=named,
        unfinished=max(sweep.unfinished for sweep in sweeps),
        dropped=_still_dropped(sweeps, axes),
        axes=axes,
        decode_seconds=sum(sweep.decode_seconds for sweep in sweeps),
        model_rows=sum(sweep.model_rows for sweep in sweeps),
        provenance=joint_provenance(sweeps),
    )


def with_files(sweep: SweepOutputs, files: SweepOutputs) -> SweepOutputs | None:
    """With other toolkits' outputs for the lines that it decoded. None if they lack any."""
    places: Sequence[int] = range(len(files.lines))
    if not same_text(sweep.corpus, files.corpus):
        place_of = dict(zip(files.lines, places, strict=True))
        places = [place_of[line] for line in sweep.lines if line in place_of]
    corpus = files.corpus.only(places)
    if not same_text(sweep.corpus, corpus):
        return None
    names = unique_names([cell.name for cell in (*sweep.cells, *files.cells)])[len(sweep.cells) :]
    added = [replace(c.only(places), name=n) for c, n in zip(files.cells, names, strict=True)]
    corpus = replace(sweep.corpus, groups=sweep.corpus.groups | corpus.groups)
    return replace(sweep, corpus=corpus, cells=[*sweep.cells, *added])


def _still_dropped(sweeps: list[SweepOutputs], axes: list[str]) -> list[DroppedCell]:
    """Each once, and none that another sweep has finished."""

    def place(cell: CellOutputs | DroppedCell) -> str:
        # Where a race leaves one value of a swept key, that key is not among `axes`.
        keys = (*axes, *(axis for sweep in sweeps for axis in sweep.axes))
        return spelled(list(map(cell.settings.get, keys)))

    finished = {place(cell) for sweep in sweeps for cell in sweep.cells}
    dropped = {place(cell): cell for sweep in sweeps for cell in sweep.dropped}
    return [cell for at, cell in dropped.items() if at not in finished]


def joint_provenance(sweeps: Sequence[SweepOutputs]) -> Provenance:
    """Every model, and whatever else they all share."""
    models = {spelled(m): m for sweep in sweeps for m in sweep.provenance.get("models", [])}
    shared = {
        key: value
        for key, value in sweeps[0].provenance.items()
        if all(sweep.provenance.get(key) == value for sweep in sweeps)
    }
    return cast(Provenance, shared | {"models": list(models.values())})


def _joint_axes(sweeps: list[SweepOutputs]) -> list[str]:
    """The swept keys, and those that differ between sweeps other than through model or preset."""
    settings = [cell.settings for sweep in sweeps for cell in sweep.cells if cell.search]

    def kinds(*keys: str) -> int:
        return len({tuple(spelled(each.get(key)) for key in keys) for each in settings})

    causes = ("model", "preset")
    extra = {key for each in settings for key in each if table_of(key) == "extra"}
    effects = (*TASK_KEYS, *search_keys(), *sorted(extra))
    keys = [axis for sweep in sweeps for axis in sweep.axes]
    keys += [*causes, *(key for key in effects if kinds(*causes, key) > kinds(*causes))]
    return [key for key in dict.fromkeys(keys) if kinds(key) > 1]
