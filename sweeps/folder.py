"""A sweep's folder: the texts, one line per sentence, and `summary.json`, which names them."""

import json
import os
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from decoding import InputError, Settings
from sweeps.records import CellOutputs, Corpus, SweepOutputs

FORMAT = 1
SUMMARY = "summary.json"
REPORT = "report.html"
EARLIER = "earlier"  # the subfolder for results that another sweep has displaced
# What an analysis writes.
WRITTEN = ("hypotheses", "test_set", "tables", "plots", REPORT, SUMMARY)

Record = dict[str, Any]  # one JSON object of the summary; docs/statistics.md lists the keys


def write_file(path: Path, content: str | bytes) -> None:
    """Write all or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_stem(name: str) -> str:
    """A form of any name that is safe on every file system and in a shell."""
    return re.sub(r"[^A-Za-z0-9.=+]+", "_", name)[:100].strip("._")


def describe(outputs: SweepOutputs) -> Record:
    """The part of the summary from which `read_folder` rebuilds the outputs."""
    corpus = outputs.corpus
    digits = len(str(len(outputs.cells)))
    return {
        "format": FORMAT,
        "data": {
            "name": corpus.name,
            "langs": corpus.langs,
            "sources": None if corpus.sources is None else "test_set/sources.txt",
            "references": [
                f"test_set/references-{i + 1}.txt" for i in range(len(corpus.references))
            ],
            "docs": None if corpus.docs is None else "test_set/docs.txt",
        },
        "lines": outputs.lines,
        "seed_lines": outputs.seed_lines,
        "axes": outputs.axes,
        "decode_seconds": outputs.decode_seconds,
        "model_rows": outputs.model_rows,
        "provenance": outputs.provenance,
        "cells": [
            {
                "name": cell.name,
                "settings": cell.settings | _search_keys(cell.search),
                "hypotheses": f"hypotheses/{number:0{digits}}-{file_stem(cell.name)}.txt",
                "same_as": cell.same_as,
                "measures": cell.measures,
            }
            for number, cell in enumerate(outputs.cells, start=1)
        ],
    }


def write_texts(outputs: SweepOutputs, folder: Path) -> None:
    layout, corpus = describe(outputs), outputs.corpus
    data = layout["data"]
    names = [cell["hypotheses"] for cell in layout["cells"]]
    names += [data["sources"], data["docs"], *data["references"]]
    texts = [*(c.hypotheses for c in outputs.cells), corpus.sources, corpus.docs]
    for name, lines in zip(names, texts + list(corpus.references), strict=True):
        if lines is None:
            continue
        path, content = folder / name, ("\n".join(lines) + "\n").encode()
        if not (path.exists() and path.read_bytes() == content):
            (folder / SUMMARY).unlink(missing_ok=True)  # it must never describe other texts
            write_file(path, content)


def write_summary(summary: Record, folder: Path) -> None:
    """One record a line, which keeps a committed summary small and its diffs readable."""

    def dump(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            return "[\n  " + ",\n  ".join(map(encoder.encode, value)) + "\n ]"
        return encoder.encode(value)

    encoder = json.JSONEncoder(allow_nan=False)
    entries = ",\n".join(f' "{key}": {dump(value)}' for key, value in summary.items())
    write_file(folder / SUMMARY, f"{{\n{entries}\n}}\n")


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


def read_summary(folder: Path | str) -> Record:
    """The summary in a folder, or the one at this path."""
    path = Path(folder) if Path(folder).is_file() else Path(folder) / SUMMARY
    try:
        summary = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not a sweep's summary: {error}.") from error
    version = summary.get("format") if isinstance(summary, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this version reads up to {FORMAT}. "
            "Upgrade decoding-sweep."
        )
    if version != FORMAT or not summary.keys() >= {"data", "lines", "cells", "comparisons"}:
        raise InputError(f"{path} is not a sweep's summary.")
    return summary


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
        if len(lines) != len(summary["lines"]):
            raise InputError(
                f"{path} has {len(lines):,} lines, and the sweep decoded {len(summary['lines']):,}."
            )
        return lines

    data = summary["data"]
    return SweepOutputs(
        corpus=Corpus(
            name=data["name"],
            sources=data["sources"] and read(data["sources"]),
            references=[read(name) for name in data["references"]],
            docs=data["docs"] and read(data["docs"]),
            langs=data["langs"],
        ),
        cells=[
            CellOutputs(
                name=cell["name"],
                settings=cell["settings"],
                hypotheses=read(cell["hypotheses"]),
                search=search_of(cell),
                same_as=cell["same_as"],
                measures=cell["measures"],
            )
            for cell in summary["cells"]
        ],
        **{
            key: summary[key]
            for key in ("lines", "seed_lines", "axes", "decode_seconds", "model_rows", "provenance")
        },
    )


def search_of(cell: Record) -> Settings | None:
    """The search behind one of a summary's cells; None for another toolkit's file."""
    settings = cell["settings"]
    if "strategy" not in settings:
        return None
    return Settings(**{f.name: settings[f.name] for f in fields(Settings) if f.name in settings})


def against_baseline(summary: Record) -> dict[str, dict[str, Record]]:
    """[cell name][metric]: that cell's comparison with the baseline, which itself has none."""
    found: dict[str, dict[str, Record]] = {cell["name"]: {} for cell in summary["cells"]}
    for comparison in summary["comparisons"]:
        if comparison["baseline"] == summary["baseline"]:
            found[comparison["cell"]][comparison["metric"]] = comparison
    return found


def _search_keys(search: Settings | None) -> Record:
    return {f.name: getattr(search, f.name) for f in fields(Settings)} if search else {}
