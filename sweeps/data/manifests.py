"""Tables that list recordings: which columns mean what, and where the files are."""

import math
import os.path
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from decoding import InputError
from decoding.clips import Clip
from decoding.languages import translates
from sweeps.data import names as naming
from sweeps.data.columns import Column, Layout, Request, find_columns, positions
from sweeps.data.language_hints import Direction, field_language, identity, sides
from sweeps.data.tables import Row, Table, listed

# With formats that are not read, so that such a file is refused as audio and not taken for text.
_AUDIO_FILE = re.compile(
    r".*\.(wav|flac|ogg|oga|opus|mp3|aiff?|sph|au|caf|m4a|mp4|aac|webm|wma|amr)", re.I
)
# Names without case or separators, in falling order of trust.
_AUDIO = "(audio|wav)(file)?(path|name)?|(file)?path|file(name)?"
_TRANSCRIPT = ("text", "sentence", "transcript(ion)?s?", "rawtranscription", "normalizedtext")
_TRANSLATION = ("translation", "(tgt|target)text")
_SPEAKER = ("speaker(id)?", "clientid", "spk(id)?")
_LANGUAGE = ("locale", "lang(uage)?(code)?", "sourcelang")
_TIMES = "(seg(ment)?|audio)?(start|begin|end|stop)(time|s|secs?|seconds?|ms|sample|frame)?"
_GIVE_TIMES = "For parts of a recording, give the columns offset and duration, in seconds."


def is_manifest_header(cells: Sequence[str]) -> bool:
    return bool(_named(cells, _AUDIO) and _reference(cells, translates=False))


def find_layout(table: Table, request: Request, direction: Direction) -> Layout | None:
    """None unless the sources are recordings. A table with two texts besides is a set of texts."""
    audio = [i for i in range(len(table.names)) if _are_audio(table.sample(i))]
    audio = audio or _named(table.names, "audiofilepath")  # whatever its files are called
    if "src" in request.chosen:
        audio = [i for i in positions(request.chosen["src"][0], table.names) if i in audio]
    if "src" not in request.roles or not audio or _is_text(table, request, direction, audio):
        return None
    source = _audio_column(table, audio, is_chosen="src" in request.chosen)
    found = {"src": [source], "docs": _named(table.names, *_SPEAKER)}
    if "ref" in request.roles:
        # A first row that names no recording is a header, though not a known one.
        is_pair = table.names == ["", ""] and is_audio(table.sample(source)[0])
        found["ref"] = (
            [1 - source] if is_pair else _reference(table.names, translates(request.langs))
        )
    chosen: dict[str, list[Column]] = {
        role: [i + 1 for i in columns] for role, columns in found.items() if columns
    }
    if "ref" in request.roles and "ref" not in chosen | request.chosen:
        raise InputError(
            "It lists recordings, and no column is called text, sentence or transcript. "
            "Choose the reference with columns.ref=N, where N is its name or its number from 1."
        )
    return find_columns(table, replace(request, chosen=chosen | request.chosen), direction)


def in_one_language(table: Table, langs: str | None) -> Table:
    """Of rows in several languages, those that `langs` chooses."""
    spoken, target = sides(langs)
    for patterns, wanted in ((_LANGUAGE, spoken), (("targetlang",), target or spoken)):
        stated = _row_languages(table, patterns)
        if len(held := sorted(set(filter(None, stated)))) > 1:
            if not wanted or identity(wanted) not in held:
                raise InputError(
                    f"It holds several languages: {listed(held)}. Choose one with langs."
                )
            if None in stated:
                number = table.rows[stated.index(None)].number
                raise InputError(
                    f"It holds several languages, and {table.unit} {number:,} has none."
                )
            pairs = zip(table.rows, stated, strict=True)
            table = replace(table, rows=[row for row, own in pairs if own == identity(wanted)])
    return table


def languages(table: Table, layout: Layout) -> Direction:
    """The spoken language, if the rows state one and the references are transcripts."""
    columns = _named(table.names, *_LANGUAGE)
    stated = filter(None, (field_language(row.cell(i)) for i in columns for row in table.rows))
    is_transcribed = layout.get("ref") == _named(table.names, *_TRANSCRIPT)
    is_transcribed &= not _named(table.names, "targetlang")  # NeMo's `text` may be a translation
    return next(stated, None) if is_transcribed else None, None


def clips(manifest: Path, table: Table, layout: Layout) -> tuple[list[str], list[Clip]]:
    """Each row's name and clip. An `offset` means `duration` seconds from there, as in NeMo."""
    offsets, durations = _named(table.names, "offset"), _named(table.names, "duration")
    column = layout["src"][0]
    names = [" ".join((row.cell(column) or "").strip().splitlines()) for row in table.rows]
    for row in (row for row, name in zip(table.rows, names, strict=True) if not name):
        raise InputError(f"{table.unit} {row.number:,} names no audio file.")
    _refuse_unread_columns(table, has_parts=bool(offsets and durations))
    paths = _located(manifest, names)
    starts = [_seconds(table, row, offsets) for row in table.rows]
    in_parts = {path for path, start in zip(paths, starts, strict=True) if start}
    found = []
    for row, path, start in zip(table.rows, paths, starts, strict=True):
        # A recording's first part often leaves its offset out.
        is_part = start is not None or path in in_parts
        length = _seconds(table, row, durations) if is_part else None
        found.append(Clip(path, start or 0.0, (start or 0.0) + length if length else None))
    _refuse_unread_parts(table, found, layout.get("ref", []))
    if _named(table.names, "audiobytes") and not Path(found[0].path).is_file():
        raise InputError("Its audio is stored inside it. Save each recording as a file.")
    return [str(clip._replace(path=name)) for clip, name in zip(found, names, strict=True)], found


def listed_clips(file: Path, lines: list[str]) -> list[Clip] | None:
    """None unless the lines are the names of recordings."""
    names = [line.strip() for line in lines]
    if not _are_audio(list(filter(None, names[:200]))):
        return None
    return list(map(Clip, _located(file, names)))


def is_audio(name: str) -> bool:
    return bool(_AUDIO_FILE.fullmatch(name))


def seconds(text: str) -> float | None:
    with suppress(ValueError):
        return float(text) if 0 <= float(text) < math.inf else None
    return None


def _audio_column(table: Table, audio: list[int], is_chosen: bool) -> int:
    if named := [i for i in audio if _named([table.names[i]], _AUDIO)]:
        return named[0]  # Hugging Face has both `file` and `audio.path`
    second = table.names[audio[0]].removesuffix(".1") + ".2"  # of a list, perhaps in few rows
    rivals = [i for i, name in enumerate(table.names) if i in audio or name == second]
    if len(audio if is_chosen else rivals) > 1:
        raise InputError(
            f"Its rows name several recordings, in {listed(map(table.label, rivals))}, and a model "
            f"hears one. Join them into one file, or choose as in columns.src={rivals[0] + 1}."
        )
    return audio[0]


def _row_languages(table: Table, patterns: Sequence[str]) -> list[str | None]:
    cells = (row.cell(i) for i in _named(table.names, *patterns) for row in table.rows)
    return [language and identity(language) for language in map(field_language, cells)]


def _refuse_unread_columns(table: Table, has_parts: bool) -> None:
    """They may say what to hear of each file, or where a file was once cut from."""
    for i, name in enumerate(map(naming.plain, table.names)):
        cells = {(row.cell(i) or "").strip() for row in table.rows} - {""}
        if re.fullmatch(_TIMES, name) and cells and not has_parts:
            remedy = _GIVE_TIMES
        elif re.fullmatch("channel(id|selector)?", name) and len(cells & set("012AB")) > 1:
            remedy = "Channels are averaged, so save each as a file of its own."
        else:
            continue
        raise InputError(
            f"Its column {table.label(i)!r} is not read. {remedy} "
            "If the files are cut already, remove that column."
        )


def _refuse_unread_parts(table: Table, found: list[Clip], references: list[int]) -> None:
    """Rows that give one clip different texts mean parts of it, by columns that are not read."""
    first: dict[Clip, Row] = {}
    for row, clip in zip(table.rows, found, strict=True):
        earlier = first.setdefault(clip, row)
        if any(earlier.cell(i) != row.cell(i) for i in references):
            raise InputError(
                f"{table.unit}s {earlier.number:,} and {row.number:,} give different texts for "
                f"{clip}. {_GIVE_TIMES} Several references go in columns of their own."
            )


def _are_audio(cells: list[str]) -> bool:
    return 2 * sum(map(is_audio, cells)) > len(cells)


def _is_text(table: Table, request: Request, direction: Direction, audio: list[int]) -> bool:
    """CoVoST's has a sentence and its translation. One language in `langs` asks for speech."""
    if request.langs and "-" not in request.langs:
        return False
    try:
        layout = find_columns(table, request, direction)
    except InputError:
        return False
    return layout["src"][0] not in audio


def _reference(names: Sequence[str], translates: bool) -> list[int]:
    first, second = (_TRANSLATION, _TRANSCRIPT) if translates else (_TRANSCRIPT, _TRANSLATION)
    return _named(names, *first, *second) or naming.named("ref", names)


def _named(names: Sequence[str], *patterns: str) -> list[int]:
    """The first column with the most trusted name, if there is one."""
    plain = list(map(naming.plain, names))
    return [i for p in patterns for i, name in enumerate(plain) if re.fullmatch(p, name)][:1]


def _located(manifest: Path, names: list[str]) -> list[str]:
    """All from one folder, so that no other file of the same name stands in for a missing one."""
    home = manifest if manifest.is_dir() else manifest.parent
    folders = [home, home / "clips", Path()]  # Common Voice's; Kaldi's and NeMo's working folder
    names = [os.path.expanduser(name.replace("\\", "/")) for name in names]  # noqa: PTH111
    folder = max(folders, key=lambda f: sum(os.path.isfile(f / n) for n in names[:200]))  # noqa: PTH113
    return [str((folder / name).absolute()) for name in names]


def _seconds(table: Table, row: Row, columns: list[int]) -> float | None:
    text = (row.cell(columns[0]) or "").strip() if columns else ""
    if not text or seconds(text) is not None:
        return seconds(text)
    raise InputError(
        f"{table.unit} {row.number:,} has the {table.label(columns[0])} {text[:30]!r}. "
        "Give seconds, as in 1.5."
    )
