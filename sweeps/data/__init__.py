"""Reading test sets. `docs/data.md` describes each format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.data.bundles import is_bundle, read_bundle
from sweeps.data.columns import Choice
from sweeps.data.named import SAMPLE, read_sacrebleu_set, read_sample
from sweeps.data.tables import read_table
from sweeps.data.text import composed, read_lines
from sweeps.records import Corpus

__all__ = ["load_corpus", "read_lines"]

File = str | Path


def load_corpus(
    data: File | None = SAMPLE,
    *,
    src: File | None = None,
    ref: File | Sequence[File] | None = None,
    docs: File | None = None,
    langs: str | None = None,
    columns: Mapping[str, Any] | None = None,
) -> Corpus:
    """A whole test set. `src` and `ref` replace `data`; `docs` and `langs` replace its own."""
    refs = [ref] if isinstance(ref, File) else list(ref or [])
    choice = Choice.parse(columns, langs)
    if src is None and not refs:
        corpus = _read_data(SAMPLE if data is None else data, choice)
    elif src is not None and refs:
        _refuse_columns(choice, "src= and ref= are plain text")
        sources, references = read_lines(src), [read_lines(file) for file in refs]
        for file, lines in zip(refs, references, strict=True):
            _check_aligned(src, sources, file, lines)
        corpus = Corpus(Path(src).name, sources, references)
    else:
        raise InputError("src= and ref= go together: give both, or a whole test set as data=.")

    if docs is not None:
        ids = read_lines(docs)
        _check_aligned(corpus.name, corpus.references[0], docs, ids)
        corpus = replace(corpus, docs=ids)
    _check_texts(corpus)
    return Corpus(
        corpus.name,
        composed(corpus.sources or []),
        [composed(lines) for lines in corpus.references],
        _document_ids(corpus, docs),
        langs or corpus.langs,
    )


def _read_data(data: File, choice: Choice) -> Corpus:
    path = Path(data).expanduser()
    if is_bundle(path):
        given: dict[str, Any] = {"langs": choice.langs, "columns": choice.chosen}
        bundle = read_bundle(path) | {key: value for key, value in given.items() if value}
        return replace(load_corpus(**bundle), name=path.stem)
    if data != SAMPLE and path.exists() and not path.is_dir():
        return read_table(path, choice)
    name = str(data)
    corpus = read_sample(choice.langs) if name == SAMPLE else read_sacrebleu_set(name, choice.langs)
    _refuse_columns(choice, f"data={data} is a named test set")
    return corpus


def _refuse_columns(choice: Choice, reason: str) -> None:
    if choice.chosen:
        raise InputError(f"columns= is for a table given as data=, but {reason}.")


def _check_aligned(name: File, lines: list[str], other_name: File, others: list[str]) -> None:
    if len(lines) != len(others):
        surplus = lines[len(others) :] or others[len(lines) :]
        hint = "" if any(map(str.strip, surplus)) else " The longer one ends in empty lines."
        raise InputError(
            f"{name} has {len(lines):,} lines but {other_name} has {len(others):,}. "
            f"They must match line by line.{hint}"
        )


def _check_texts(corpus: Corpus) -> None:
    sources = corpus.sources or []
    if not any(map(str.strip, sources)):
        raise InputError(f"{corpus.name} holds no sentences.")
    for number, lines in enumerate(corpus.references, 1):
        _check_aligned(corpus.name, sources, f"its reference {number}", lines)
        if not any(map(str.strip, lines)):
            raise InputError(f"Reference {number} of {corpus.name} is empty throughout.")


def _document_ids(corpus: Corpus, file: File | None) -> list[str] | None:
    if corpus.docs is None:
        return None
    ids = [doc.strip() for doc in corpus.docs]
    for number, (doc, reference) in enumerate(zip(ids, corpus.references[0], strict=True), 1):
        if not doc and reference.strip():
            raise InputError(
                f"{file or corpus.name} gives sentence {number:,} no document id. "
                "Repeat a document's id for each of its sentences."
            )
    return ids
