"""Other toolkits' outputs, read as the cells of a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sweeps.data.columns import Request
from sweeps.data.files import File, group_files, read_file
from sweeps.data.joining import joined, short_name
from sweeps.records import CellOutputs, SweepOutputs
from sweeps.seeds import split_seeds
from sweeps.spelling import printable, unique_names


def from_files(
    references: Sequence[File],
    hypotheses: Sequence[File],
    *,
    sources: File | None = None,
    docs: File | None = None,
    langs: str | None = None,
    seeds: int = 5,
    sentences: int | None = None,
    columns: Mapping[str, Any] | None = None,
    groups: Sequence[str] = (),
) -> SweepOutputs:
    """One cell for each system's outputs, with the seeds that a sweep would use."""
    given = {"src": [sources], "ref": references, "docs": [docs], "hyp": hypotheses}
    files = [
        read_file(file, replace(Request.parse((role,), columns, langs), groups=groups))
        for role, paths in given.items()
        for file in paths
        if file
    ]
    whole, files = joined(files + group_files(files, groups), langs, columns)
    seed_lines = split_seeds(len(whole.references[0]), seeds, sentences, whole.docs)
    lines = sorted(line for seed in seed_lines for line in seed)

    corpus = replace(whole.only([line - 1 for line in lines]), name=short_name(references[0]))
    names_differ = len(set(map(short_name, hypotheses))) == len(set(hypotheses))
    systems = [(file, texts) for file in files for texts in file.of("hyp")]
    names = [
        printable(texts.name.removeprefix("hyp:"))
        if len(file.of("hyp")) > 1
        else (short_name if names_differ else printable)(file.name)
        for file, texts in systems
    ]
    cells = [
        CellOutputs(name, {"file": printable(file.name)}, [texts.lines[n - 1] for n in lines])
        for name, (file, texts) in zip(unique_names(names), systems, strict=True)
    ]
    return SweepOutputs(corpus, lines, seed_lines, cells)
