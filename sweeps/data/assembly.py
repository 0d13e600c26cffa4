"""Making one test set of the files that were given."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from decoding import InputError
from decoding.languages import differ, language_name, short_spelling
from sweeps.data.alignment import aligned
from sweeps.data.columns import ROLES
from sweeps.data.files import FOR_GROUPS, FOR_PROMPT, FileContent
from sweeps.data.language_hints import identity, pair_name, same, sides
from sweeps.data.lines import composed
from sweeps.data.names import stem
from sweeps.display import printable
from sweeps.records.corpus import Corpus
from sweeps.records.task import Task, task_of


def joined(
    files: list[FileContent], langs: str | None, columns: Mapping[str, Any] | None
) -> tuple[Corpus, list[FileContent]]:
    """The test set, named after the first file, and the files as they line up with it."""
    for role, column in (columns or {}).items():
        if column is not None and not any(part.name for file in files for part in file.of(role)):
            raise InputError(
                f"Cannot find columns.{role}={column} in {', '.join(file.name for file in files)}. "
                "columns= is for a table that has such a column."
            )
    if spoken := next((file for file in files if file.clips), None):
        langs = _spoken_langs(spoken, langs)
    else:
        langs = _checked_langs(files, langs) if langs else _stated_langs(files)
    files, left_out = aligned(files)
    for file in files:
        for texts in (*file.of("src"), *file.of("ref")):
            if not any(map(str.strip, texts.lines)):
                held = (
                    "sentences" if texts.role == "src" else "references: they are empty throughout"
                )
                raise InputError(f"{file.name} holds no {held}.")
    sources, references = (
        [texts.lines for file in files for texts in file.of(role)] for role in ("src", "ref")
    )
    corpus = Corpus(
        name=short_name(files[0].name),
        sources=composed(sources[0]) if sources else None,
        references=references,
        docs=_document_ids(files, references[0], task_of(spoken is not None, langs)),
        langs=langs,
        origin=", ".join(_origin(file) for file in files if file.roles != ("hyp",)),
        left_out=left_out,
        columns={t.name: composed(t.lines) for file in files[::-1] for t in file.of(FOR_PROMPT)},
        groups={t.name: composed(t.lines) for file in files[::-1] for t in file.of(FOR_GROUPS)},
        is_speech=spoken is not None,
        has_questions=any(
            stem(t.name) in ("question", "problem") for file in files for t in file.of("src")
        ),
        clips=next((file.clips for file in files if file.clips), None),
    )
    return corpus, files


def short_name(file: str | Path) -> str:
    return printable(Path(file).name)


def _origin(file: FileContent) -> str:
    """`test.csv (src: question; ref: a, b)`."""
    roles = {role: [texts.name for texts in file.of(role)] for role in ROLES}
    roles["not read"] = list(file.unread[:5])
    used = "; ".join(f"{role}: {', '.join(names)}" for role, names in roles.items() if any(names))
    return short_name(file.name) + (printable(f" ({used})") if used else "")


def _document_ids(files: list[FileContent], references: list[str], task: Task) -> list[str] | None:
    """Those of the file that was given for them, or else of the first that has any."""
    holders = [file for file in files if file.of("docs")]
    if not holders:
        return None
    file = min(holders, key=lambda file: file.roles != ("docs",))
    ids = [doc.replace("\n", " ").strip() for doc in file.of("docs")[0].lines]
    if len(set(ids)) == 1 and file.roles != ("docs",):
        return None  # scripts wrap a whole test set in one document, which no seeds could share
    for number, (doc, reference) in enumerate(zip(ids, references, strict=True), 1):
        if not doc and reference.strip():
            raise InputError(
                f"{file.name} gives {task.noun} {number:,} no {task.unit} id. "
                f"Repeat a {task.unit}'s id for each {task.noun}."
            )
    return ids


def _spoken_langs(manifest: FileContent, langs: str | None) -> str | None:
    stated, wanted = manifest.languages[0], sides(langs)[0]
    if stated and wanted and differ(stated, wanted):
        raise InputError(
            f"langs={langs} does not fit {manifest.name}, which gives the spoken language as "
            f"{language_name(stated)}."
        )
    return langs or (stated and short_spelling(stated))


def _checked_langs(files: list[FileContent], langs: str) -> str:
    if "-" not in langs and any(file.of("src") for file in files):
        raise InputError(f"langs={langs} must be a source and a target language, such as en-de.")
    for file in files:
        for side, (wanted, stated) in enumerate(zip(sides(langs), file.languages, strict=True)):
            # A pair in a name does not show which way it is used, but rules out other languages.
            is_used = ("src", "ref")[side] in file.roles
            possible = [stated] if stated else file.direction if is_used else []
            if wanted and possible and all(other and differ(wanted, other) for other in possible):
                raise InputError(
                    f"langs={langs} does not fit {file.name}, whose name or content gives the "
                    f"{('source', 'reference')[side]} as {' or '.join(map(_named, possible))}."
                )
    # Unless a text states its own language, the order in a name is all there is to go by.
    named = None if any(any(file.languages) for file in files) else _stated_langs(files)
    if named and all(map(same, named.split("-"), langs.split("-")[::-1])):
        file = next(file for file in files if all(file.direction))
        way_out = (
            "choose its columns with columns.src=N columns.ref=N"
            if len(file.roles) > 1
            else "end each file's name in its own language"
        )
        raise InputError(
            f"langs={langs} does not fit {file.name}, whose name gives the direction as {named}. "
            f"To use it the other way round, {way_out}."
        )
    return langs


def _stated_langs(files: list[FileContent]) -> str | None:
    source, target = (_stated(files, side) for side in (0, 1))
    if not (source and target):
        # The other side of a pair in a name or a header, if the files suggest only one.
        suggested = {}
        for file in files:
            first, second = file.direction
            if first and second and file.roles[0] in ("src", "ref"):
                turns = (
                    [(first, second), (second, first)] if source or target else [(first, second)]
                )
                for pair in turns:
                    if same(source or pair[0], pair[0]) and same(target or pair[1], pair[1]):
                        suggested[tuple(map(identity, pair))] = pair
        if len(suggested) != 1:
            return None
        ((first, second),) = suggested.values()
        source, target = source or first, target or second
    return None if same(source, target) else pair_name(source, target)


def _stated(files: list[FileContent], side: int) -> str | None:
    stated = [(file.name, language) for file in files if (language := file.languages[side])]
    for name, language in stated[1:]:
        if differ(language, stated[0][1]):
            raise InputError(
                f"{stated[0][0]} gives the {('source', 'reference')[side]} as "
                f"{_named(stated[0][1])}, but {name} as {_named(language)}."
            )
    return stated[0][1] if stated else None


def _named(language: str | None) -> str:
    return language_name(language or "") or str(language)
