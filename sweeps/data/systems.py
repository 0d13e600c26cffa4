"""Other toolkits' outputs, read as the cells of a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from decoding import InputError
from sweeps.data.assembly import joined, short_name
from sweeps.data.columns import Request
from sweeps.data.files import File, FileContent, Texts, group_files, read_file
from sweeps.data.lists import check_lengths, read_list
from sweeps.data.seeds import split_seeds
from sweeps.display import printable, unique_names
from sweeps.records.outputs import CellOutputs, SweepOutputs

Given = File | FileContent  # a path, or what is already read


def from_files(
    references: Sequence[Given],
    hypotheses: Sequence[Given],
    *,
    sources: Given | None = None,
    docs: Given | None = None,
    langs: str | None = None,
    seeds: int = 5,
    sentences: int | None = None,
    columns: Mapping[str, Any] | None = None,
    groups: Sequence[str] = (),
) -> SweepOutputs:
    """One cell for each system's outputs, with the seeds that a sweep would use."""
    given = {"src": [sources], "ref": references, "docs": [docs], "hyp": hypotheses}
    files = [
        file
        if isinstance(file, FileContent)
        else read_file(file, replace(Request.parse((role,), columns, langs), groups=groups))
        for role, paths in given.items()
        for file in filter(None, paths)
    ]
    whole, files = joined(files + group_files(files, groups), langs, columns)
    seed_lines = split_seeds(len(whole.references[0]), seeds, sentences, whole.docs, whole.task)
    lines = sorted(line for seed in seed_lines for line in seed)
    name = next(file.name for file in files if file.roles == ("ref",))
    corpus = replace(whole.only([line - 1 for line in lines]), name=short_name(name))

    paths = {str(each) for each in hypotheses if not isinstance(each, FileContent)}
    short = paths if len(set(map(short_name, paths))) == len(paths) else ()
    systems = [(file, texts) for file in files for texts in file.of("hyp")]
    names = [
        printable(texts.name.removeprefix("hyp:"))
        if len(file.of("hyp")) > 1
        else (short_name if file.name in short else printable)(file.name)
        for file, texts in systems
    ]
    cells = [
        CellOutputs(
            name,
            {"file": printable(file.name)},
            [texts.lines[n - 1] for n in lines],
            further=texts.further and [texts.further[n - 1] for n in lines],
        )
        for name, (file, texts) in zip(unique_names(names), systems, strict=True)
    ]
    return SweepOutputs(corpus, lines, seed_lines, cells)


def read_lists(
    sources: Any, references: Any, docs: Any, outputs: Any
) -> dict[str, list[FileContent]]:
    """By role, those that are not None. `outputs` are one system's, or a dict or list of such."""
    if isinstance(outputs, list | tuple) and any(isinstance(o, list | tuple) for o in outputs):
        if len(outputs) > 1 and len(outputs) == len(outputs[0]):
            raise InputError("outputs may be by system or by input. Give {name: its outputs}.")
        outputs = {f"outputs[{number}]": each for number, each in enumerate(outputs)}
    named = {
        "ref": {"references": references},
        "src": {"sources": sources},
        "docs": {"docs": docs},
        "hyp": outputs if isinstance(outputs, Mapping) else {"outputs": outputs},
    }
    lists = {
        role: [
            read_list(str(name), role, texts)
            for name, texts in own.items()
            if texts is not None or own is outputs
        ]
        for role, own in named.items()
    }
    if every := [each for own in lists.values() for each in own]:
        check_lengths(every)
    return lists


def references_of(sweep: SweepOutputs) -> FileContent:
    """Its whole test set's, for outputs to line up with. It kept only those that it decoded."""
    size = sweep.provenance.get("test_lines")
    if not size and (sweep.unfinished or sweep.lines[-1] != len(sweep.lines)):
        raise InputError(
            "This sweep decoded only some lines, and did not record how many its test set has. "
            "Give the whole test set's references with --ref."
        )
    lines = range(1, (size or len(sweep.lines)) + 1)
    known = (dict(zip(sweep.lines, each, strict=True)) for each in sweep.corpus.references)
    texts = [Texts("ref", "", [own.get(line, "?") for line in lines]) for own in known]
    return FileContent(f"The test set {sweep.corpus.name}", ("ref",), texts)
