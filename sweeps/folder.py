"""A sweep's folder: the texts, one line per sentence, and `summary.json`, which names them.

A `.txt` file has a space for each line break. JSON Lines beside it then hold the texts themselves.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from decoding import InputError
from decoding.clips import Clip
from decoding.prompts import SOURCE
from sweeps.backends import stored_search
from sweeps.display import spelled
from sweeps.metrics.saved_scores import saved_scorers
from sweeps.records.corpus import Corpus
from sweeps.records.dotted_keys import stated
from sweeps.records.outputs import CellOutputs, SweepOutputs
from sweeps.records.summary import CellSummary, DataFiles, Summary, decode, encode

SUMMARY = "summary.json"
REPORT = "report.html"
EARLIER = "earlier"  # the subfolder for results that another sweep has displaced
CONFIRM = "confirm"  # the subfolder for the outputs on a second test set
# What an analysis writes.
WRITTEN = ("hypotheses", "test_set", "tables", "plots", "deploy", CONFIRM, REPORT, SUMMARY)
# Marks texts as ours until the summary that names them is written.
UNFINISHED = ".unfinished"
_EXACT = ".jsonl"
_SAMPLES = Annotated[list[str], msgspec.Meta(min_length=1)]


def write_file(path: Path, content: str | bytes) -> None:
    """Write all or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(
            content.encode(errors="replace") if isinstance(content, str) else content
        )
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_stem(name: str) -> str:
    """A form of any name that is safe on every file system and in a shell."""
    return re.sub(r"[^A-Za-z0-9.=+]+", "_", name)[:100].strip("._")


def subfolders(places: Sequence[Mapping[str, Any]]) -> list[str]:
    """A name for each set of swept values, which is the folder itself if nothing is swept."""
    names = [
        file_stem(" ".join(f"{key}={Path(spelled(value)).name}" for key, value in place.items()))
        for place in places
    ]
    if len({name.casefold() for name in names}) < len(names):
        return [f"{number}-{name}" for number, name in enumerate(names, 1)]
    return names


def texts_key(outputs: SweepOutputs) -> str:
    """Equal for the same models' outputs and references, in whichever folder they lie."""
    digest = hashlib.sha256(json.dumps(outputs.corpus.references).encode())
    for cell in outputs.cells:
        texts = cell.samples if cell.further else cell.hypotheses
        digest.update(json.dumps([cell.settings.get("model"), texts]).encode())
    return digest.hexdigest()[:32]


def data_files(corpus: Corpus) -> DataFiles:
    return DataFiles(
        corpus.name,
        corpus.langs,
        sources=None if corpus.sources is None else "test_set/sources.txt",
        references=[
            f"test_set/references-{number}{_EXACT if _has_breaks(texts) else '.txt'}"
            for number, texts in enumerate(corpus.references, 1)
        ],
        docs=None if corpus.docs is None else "test_set/docs.txt",
        origin=corpus.origin,
        left_out=corpus.left_out,
        columns="test_set/inputs.jsonl" if corpus.needs_records else None,
        is_speech=corpus.is_speech,
        has_questions=corpus.has_questions,
        groups="test_set/groups.jsonl" if corpus.groups else None,
        recordings="test_set/recordings.jsonl" if corpus.clips else None,
    )


def hypotheses_files(cells: Sequence[CellOutputs | CellSummary]) -> list[str]:
    digits = len(str(len(cells)))
    return [f"hypotheses/{n:0{digits}}-{file_stem(c.name)}.txt" for n, c in enumerate(cells, 1)]


def raw_file(cell: CellOutputs, hypotheses_file: str) -> str | None:
    is_needed = cell.raw or _flattened(cell.hypotheses) != cell.hypotheses
    return hypotheses_file.removesuffix(".txt") + ".raw.jsonl" if is_needed else None


def samples_file(cell: CellOutputs, hypotheses_file: str) -> str | None:
    return hypotheses_file.removesuffix(".txt") + ".samples.jsonl" if cell.further else None


def write_texts(outputs: SweepOutputs, folder: Path) -> None:
    corpus, data = outputs.corpus, data_files(outputs.corpus)
    files = {data.sources: corpus.sources, data.docs: corpus.docs}
    for file, texts in zip(data.references, corpus.references, strict=True):
        files[file.replace(_EXACT, ".txt")] = texts
        if file.endswith(_EXACT):
            files[file] = _json_lines({"text": texts})
    files[data.groups] = _json_lines(corpus.groups)
    files[data.recordings] = [json.dumps(clip) for clip in corpus.clips or ()]
    if corpus.clips:  # what the deployment script reads
        files["test_set/files.txt"] = list(dict.fromkeys(clip.path for clip in corpus.clips))
    if data.columns:
        files[data.columns] = _json_lines({SOURCE: corpus.sources or []} | corpus.columns)
    for cell, file in zip(outputs.cells, hypotheses_files(outputs.cells), strict=True):
        files[file] = _flattened(cell.hypotheses)
        if raw := raw_file(cell, file):
            scored = {"scored": cell.hypotheses} if files[file] != cell.hypotheses else {}
            files[raw] = _json_lines({"text": cell.raw or cell.hypotheses} | scored)
        if samples := samples_file(cell, file):
            changed = {"scored": cell.samples} if cell.raw or cell.further_raw else {}
            files[samples] = _json_lines({"text": cell.raw_samples} | changed)
    for name, lines in files.items():
        if name is None or lines is None:
            continue
        lines = _flattened(lines) if _has_breaks(lines) else lines
        path, content = folder / name, ("\n".join(lines) + "\n").encode(errors="surrogateescape")
        if not (path.exists() and path.read_bytes() == content):
            write_file(folder / UNFINISHED, "")
            (folder / SUMMARY).unlink(missing_ok=True)  # it must never describe other texts
            write_file(path, content)


def _has_breaks(texts: list[str]) -> bool:
    return any("\n" in text for text in texts)


def _flattened(texts: list[str]) -> list[str]:
    return [" ".join(text.splitlines()) for text in texts]


def _json_lines(columns: Mapping[str, Sequence[object]]) -> list[str]:
    """For texts with line breaks. In ASCII, so that no reader finds one."""
    rows = zip(*columns.values(), strict=True)
    return [json.dumps(dict(zip(columns, row, strict=True))) for row in rows]


def write_summary(summary: Summary, folder: Path) -> None:
    write_file(folder / SUMMARY, encode(summary))
    (folder / UNFINISHED).unlink(missing_ok=True)


def summary_paths(path: Path) -> list[Path]:
    """The summaries that a user means by a path: several test sets have a subfolder each."""
    if path.is_file():
        read_summary(path)  # refuses any other file by its own name
        return [path]
    if (path / SUMMARY).exists():
        return [path / SUMMARY]
    below = sorted(path.glob(f"*/{SUMMARY}"))
    if current := [p for p in below if not re.fullmatch(rf"{EARLIER}(_\d+)?", p.parent.name)]:
        return current
    raise InputError(
        f"Cannot read {path}: without a {SUMMARY}, it is not a finished sweep's folder."
    )


def replicate_folders(path: Path) -> list[Path]:
    """Of the replicates that this summary file names, those that are at hand."""
    named = (inside(path.parent, each.folder) for each in read_summary(path).replicates)
    return [each for each in named if (each / SUMMARY).exists()]


def read_summary(folder: Path | str) -> Summary:
    """The summary in a folder, or the one at this path."""
    path = Path(folder) if Path(folder).is_file() else Path(folder) / SUMMARY
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def inside(folder: Path, name: str) -> Path:
    """A file that a summary names. Summaries get shared, so they may not point elsewhere."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"{folder / SUMMARY} names a file outside its folder: {name}.")
    return folder / name


def read_folder(folder: Path | str) -> SweepOutputs:
    root, summary = Path(folder), read_summary(folder)

    def read(name: str) -> list[str]:
        path = inside(root, name)
        try:
            lines = path.read_bytes().decode().split("\n")[:-1]  # exactly what was written
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read the sweep's texts: {error}") from error
        if len(lines) != len(summary.lines):
            raise InputError(
                f"{path} has {len(lines):,} lines, and the sweep decoded {len(summary.lines):,}."
            )
        return lines

    def read_json(name: str, kind: Any) -> list[Any]:
        lines = read(name)
        try:
            return [msgspec.convert(json.loads(line), kind) for line in lines]
        except ValueError as error:
            raise InputError(f"{root / name} is damaged: {error}.") from error

    def read_columns(name: str, *needed: str, kind: Any = str) -> dict[str, list[Any]]:
        rows = read_json(name, dict[str, kind])
        try:
            return {column: [row[column] for row in rows] for column in (*needed, *rows[0])}
        except KeyError as error:
            raise InputError(f"{root / name} is damaged: {error}.") from error

    def read_cell(cell: CellSummary) -> CellOutputs:
        exact = read_columns(cell.raw, "text") if cell.raw else {}
        hypotheses, raw = exact.get("scored") or read(cell.hypotheses), exact.get("text")
        search = stored_search(cell.settings)  # which has the keys that its version lacked
        first = CellOutputs(
            name=cell.name,
            settings=cell.settings | (stated(search) if search else {}),
            hypotheses=hypotheses,
            search=search,
            same_as=cell.same_as,
            measures=cell.measures,
            raw=None if raw == hypotheses else raw,
        )
        if not cell.samples:
            return first
        drawn = read_columns(cell.samples, "text", kind=_SAMPLES)
        return first.with_samples(drawn.get("scored", drawn["text"]), drawn["text"])

    data = summary.data
    columns = read_columns(data.columns) if data.columns else {}
    sources = columns.pop(SOURCE, None) or (read(data.sources) if data.sources else None)
    return SweepOutputs(
        corpus=Corpus(
            name=data.name,
            sources=sources,
            references=[
                read_columns(name, "text")["text"] if name.endswith(_EXACT) else read(name)
                for name in data.references
            ],
            docs=read(data.docs) if data.docs else None,
            langs=data.langs,
            origin=data.origin,
            left_out=data.left_out,
            columns=columns,
            is_speech=data.is_speech,
            has_questions=data.has_questions,
            clips=read_json(data.recordings, Clip) if data.recordings else None,
            groups=read_columns(data.groups) if data.groups else {},
            scorers=saved_scorers(summary, inside(root, data.scores) if data.scores else None),
        ),
        cells=list(map(read_cell, summary.cells)),
        lines=summary.lines,
        seed_lines=summary.seed_lines,
        axes=summary.axes,
        decode_seconds=summary.decode_seconds,
        model_rows=summary.model_rows,
        provenance=summary.provenance,
        unfinished=summary.unfinished,
        dropped=summary.dropped,
    )
