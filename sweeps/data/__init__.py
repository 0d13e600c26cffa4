"""Reading test sets. `docs/data.md` describes each format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.data.assembly import joined, short_name
from sweeps.data.bundles import is_bundle, read_bundle
from sweeps.data.columns import Request
from sweeps.data.files import FOR_GROUPS, FOR_PROMPT, File, FileContent, group_files, read_file
from sweeps.data.lines import read_lines
from sweeps.data.lists import check_lengths, read_list
from sweeps.data.named import SAMPLE, read_sacrebleu_set, read_sample
from sweeps.data.speech_folders import read_speech_folder
from sweeps.data.tables import listed
from sweeps.records.corpus import Corpus

__all__ = ["corpus_from_lists", "load_corpus", "read_lines"]


def load_corpus(
    data: File | None = SAMPLE,
    *,
    src: File | None = None,
    ref: File | Sequence[File] | None = None,
    docs: File | None = None,
    langs: str | None = None,
    columns: Mapping[str, Any] | None = None,
    placeholders: Sequence[str] = (),
    groups: Sequence[str] = (),
) -> Corpus:
    """A whole test set. `src` and `ref` replace `data`, and `docs` replaces its document ids.

    `placeholders` are the further columns that a prompt names, and `groups` those of `breakdown`.
    """

    def request_for(*roles: str) -> Request:
        request = replace(
            Request.parse(roles, columns, langs), placeholders=placeholders, groups=groups
        )
        if docs is not None and roles != ("docs",):
            request.chosen.pop("docs", None)
        return request

    def read(file: File, *roles: str) -> FileContent:
        return read_file(file, request_for(*roles))

    refs = [ref] if isinstance(ref, File) else list(ref or [])
    data = SAMPLE if data is None else data
    path = Path(data).expanduser()
    if src is not None and refs:
        files = [read(src, "src"), *(read(file, "ref") for file in refs)]
    elif src is not None or refs:
        raise InputError("src= and ref= go together: give both, or a whole test set as data=.")
    elif is_bundle(path):
        chooses = Request.parse(("src", "ref"), columns, langs).chosen
        given: dict[str, Any] = {"docs": docs, "langs": langs, "columns": chooses and columns}
        bundle = read_bundle(path) | {key: value for key, value in given.items() if value}
        corpus = load_corpus(**bundle, placeholders=placeholders, groups=groups)
        return replace(corpus, name=short_name(path.stem))
    elif data == SAMPLE:
        files = [read_sample(langs)]
    elif recordings := read_speech_folder(path, request_for("src", "ref")):
        files = [recordings]
    elif path.exists() and not path.is_dir():
        files = [read(data, "src", "ref")]
    else:
        files = [read_sacrebleu_set(str(data), langs, groups)]
    if docs is not None:
        files.append(read(docs, "docs"))
    return _corpus_of(files, langs, columns, placeholders, groups)


def corpus_from_lists(
    sources: Any,
    references: Any,
    *,
    docs: Any = None,
    langs: str | None = None,
    columns: Mapping[str, Any] | None = None,
    placeholders: Sequence[str] = (),
    groups: Sequence[str] = (),
) -> Corpus:
    """Each list has an item for each input. `columns` are further lists, by the names that
    `placeholders` and `groups` use."""
    lists = [read_list("sources", "src", sources), read_list("references", "ref", references)]
    if docs is not None:
        lists.append(read_list("docs", "docs", docs))
    for role, names in ((FOR_PROMPT, placeholders), (FOR_GROUPS, groups)):
        given = ((name, values) for name, values in (columns or {}).items() if name in names)
        lists += [read_list(f"columns[{name!r}]", role, values, name) for name, values in given]
    check_lengths(lists)
    lists[0] = replace(lists[0], names=tuple(columns or ()))
    return replace(_corpus_of(lists, langs, None, placeholders, groups), origin="lists in memory")


def _corpus_of(
    files: list[FileContent],
    langs: str | None,
    columns: Mapping[str, Any] | None,
    placeholders: Sequence[str],
    groups: Sequence[str],
) -> Corpus:
    corpus, _ = joined(files + group_files(files, groups), langs, columns)
    for name in (name for name in placeholders if name not in corpus.columns):
        names = listed(column for file in files for column in file.names)
        raise InputError(
            f"The prompt has the placeholder {{{name}}}, and {corpus.name} has no such column"
            f"{f' among {names}' if names else ''}. The sentence is {{source}}. "
            f"To keep the braces as text, write {{{{{name}}}}}."
        )
    return corpus
