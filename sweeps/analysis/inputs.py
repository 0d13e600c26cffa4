"""Outputs from elsewhere: another toolkit's files, or several sweeps taken together."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from decoding import InputError, Settings
from sweeps.analysis.grid import show
from sweeps.data.text import composed, read_lines
from sweeps.records import CellOutputs, Corpus, SweepOutputs
from sweeps.seeds import split_seeds

File = str | Path


def from_files(
    references: Sequence[File],
    hypotheses: Sequence[File],
    *,
    sources: File | None = None,
    docs: File | None = None,
    langs: str | None = None,
    seeds: int = 5,
    sentences: int | None = None,
) -> SweepOutputs:
    """One cell per file of hypotheses, with the seeds that a sweep would use."""
    paths = [path for path in (*references, *hypotheses, sources, docs) if path]
    texts = {path: composed(read_lines(path)) for path in paths}
    count = len(texts[references[0]])
    for path, text in texts.items():
        if len(text) != count:
            raise InputError(
                f"{references[0]} has {count:,} lines but {path} has {len(text):,}. "
                "They must match line by line."
            )
        if path in references and not any(map(str.strip, text)):
            raise InputError(f"{path} holds no references.")
    if docs:
        texts[docs] = [doc.strip() for doc in texts[docs]]
    seed_lines = split_seeds(count, seeds, sentences, texts[docs] if docs else None)
    lines = sorted(line for seed in seed_lines for line in seed)

    def chosen(path: File) -> list[str]:
        return [texts[path][line - 1] for line in lines]

    names = [Path(path).name for path in hypotheses]
    if len(set(names)) < len(set(hypotheses)):
        names = list(map(str, hypotheses))
    corpus = Corpus(
        name=Path(references[0]).name,
        sources=chosen(sources) if sources else None,
        references=list(map(chosen, references)),
        docs=chosen(docs) if docs else None,
        langs=langs,
    )
    cells = [
        CellOutputs(name, {"file": str(path)}, chosen(path))
        for name, path in zip(_numbered(names), hypotheses, strict=True)
    ]
    return SweepOutputs(corpus, lines, seed_lines, cells)


def pair_up(sweeps: Sequence[SweepOutputs]) -> list[SweepOutputs]:
    """Join the sweeps that have the same sentences and references. No others can be paired."""
    groups: list[list[SweepOutputs]] = []
    for sweep in sweeps:
        group = next((each for each in groups if _same_text(each[0], sweep)), None)
        if group:
            group.append(sweep)
        else:
            groups.append([sweep])
    return [_join(group) if len(group) > 1 else group[0] for group in groups]


def _same_text(first: SweepOutputs, second: SweepOutputs) -> bool:
    a, b = first.corpus, second.corpus
    return a.references == b.references and (
        a.sources == b.sources or not (a.sources and b.sources)
    )


def _join(sweeps: list[SweepOutputs]) -> SweepOutputs:
    axes = _joint_axes(sweeps)
    cells: list[CellOutputs] = []
    by_name: dict[str, list[CellOutputs]] = {}
    for cell in (cell for sweep in sweeps for cell in sweep.cells):
        name = " ".join(f"{axis}={show(cell.settings.get(axis))}" for axis in axes)
        name = name if name and cell.search else cell.name
        namesakes = by_name.setdefault(name, [])
        if all(cell.hypotheses != other.hypotheses for other in namesakes):  # else a repeat
            namesakes.append(cell)
            cells.append(replace(cell, name=name))

    named: list[CellOutputs] = []
    first_of_kind: dict[object, str] = {}
    for cell, name in zip(cells, _numbered([cell.name for cell in cells]), strict=True):
        kind = (cell.search.canonical(), *cell.hypotheses) if cell.search else name
        first = first_of_kind.setdefault((show(cell.settings.get("model")), kind), name)
        named.append(replace(cell, name=name, same_as=None if first == name else first))

    # Documents, where any sweep knows them, decide both the seeds and the intervals.
    lead = next((sweep for sweep in sweeps if sweep.corpus.docs), sweeps[0])
    models = {show(m): m for sweep in sweeps for m in sweep.provenance.get("models", [])}
    return replace(
        lead,
        cells=named,
        axes=axes if all(cell.search for cell in named) else [],
        decode_seconds=sum(sweep.decode_seconds for sweep in sweeps),
        model_rows=sum(sweep.model_rows for sweep in sweeps),
        provenance={
            key: value
            for key, value in lead.provenance.items()
            if all(sweep.provenance.get(key) == value for sweep in sweeps)
        }
        | {"models": list(models.values())},
    )


def _joint_axes(sweeps: list[SweepOutputs]) -> list[str]:
    """The swept keys, and those that differ between sweeps other than through model or preset."""
    settings = [cell.settings for sweep in sweeps for cell in sweep.cells if cell.search]

    def kinds(*keys: str) -> int:
        return len({tuple(show(each.get(key)) for key in keys) for each in settings})

    causes = ("model", "preset")
    effects = ("prompt", "precision", "truncate", *(field.name for field in fields(Settings)))
    keys = [axis for sweep in sweeps for axis in sweep.axes]
    keys += [*causes, *(key for key in effects if kinds(*causes, key) > kinds(*causes))]
    return [key for key in dict.fromkeys(keys) if kinds(key) > 1]


def _numbered(names: Sequence[str]) -> list[str]:
    """Make names unique: a, a (2), a (3)."""
    unique: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in unique:
            number += 1
            candidate = f"{name} ({number})"
        unique[candidate] = None
    return list(unique)
