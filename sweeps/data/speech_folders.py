"""Speech test sets that are folders: Kaldi's, LibriSpeech's and Hugging Face's."""

from pathlib import Path

from decoding import InputError
from sweeps.data.columns import Request
from sweeps.data.files import FileContent, from_table, naming_file, read_file
from sweeps.data.lines import read_lines
from sweeps.data.manifests import is_audio, seconds
from sweeps.data.tables import Record, from_records

_KALDI, _CHAPTER = "wav.scp", ".trans.txt"
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_Entries = dict[str, tuple[int, str]]  # by id: its line's number, and the rest of that line


def read_speech_folder(path: Path, request: Request) -> FileContent | None:
    """`path` is the folder, or its `wav.scp` or transcript. None if it is no such thing."""
    if (path / _KALDI).is_file() or path.name == _KALDI:
        folder = path if path.is_dir() else path.parent
        records = _kaldi_records(folder)
    elif metadata := [path / name for name in _METADATA if (path / name).is_file()]:
        return read_file(metadata[0], request)
    elif path.name.endswith(_CHAPTER):
        folder, records = path.parent, _librispeech_records(path.parent, [path])
    elif chapters := sorted(
        f for depth in range(3) for f in path.glob(f"{'*/' * depth}*{_CHAPTER}")
    ):
        folder, records = path, _librispeech_records(path, chapters)
    elif split := next(path.glob("test.tsv"), None) or next(path.glob(f"*/*/*/*{_CHAPTER}"), None):
        example = split if split.parent == path else split.parents[2]
        raise InputError(f"{path} may hold several test sets. Name one, as in data={example}.")
    else:
        return None
    name = str(folder.resolve() if folder.name in ("", "..") else folder)
    with naming_file(name):
        return from_table(name, from_records(enumerate(records, 1)), request)


def _librispeech_records(folder: Path, chapters: list[Path]) -> list[Record]:
    """An id is speaker-chapter-number. Copies of the set come in other formats than FLAC."""
    records: list[Record] = []
    for chapter in chapters:
        others = {
            file.stem: file.name for file in sorted(chapter.parent.iterdir()) if is_audio(file.name)
        }
        for name, (_, text) in _entries(chapter).items():
            file = chapter.with_name(f"{name}.flac")
            file = file if file.exists() else chapter.with_name(others.get(name, file.name))
            audio, speaker = str(file.relative_to(folder)), name.partition("-")[0]
            records.append({"audio_filepath": audio, "text": text, "speaker": speaker})
    return records


def _kaldi_records(folder: Path) -> list[Record]:
    files, texts = _entries(folder / _KALDI), _entries(folder / "text")
    speakers, segments = (
        _entries(folder / name) if (folder / name).exists() else None
        for name in ("utt2spk", "segments")
    )

    def entry(entries: _Entries, file: str, name: str) -> tuple[str, str]:
        """Where it stands, for a message, and what it says."""
        if name not in entries:
            raise InputError(f"{folder / file} has no line for {name!r}.")
        return f"{folder / file}, line {entries[name][0]:,},", entries[name][1]

    for name in files if segments is None else segments:
        entry(texts, "text", name)
    records: list[Record] = []
    for name, (_, text) in texts.items():
        recording, more = name, {}
        if segments is not None:
            recording, more["offset"], more["duration"] = _segment(
                *entry(segments, "segments", name)
            )
        if speakers is not None:
            more["speaker"] = entry(speakers, "utt2spk", name)[1]
        place, file = entry(files, _KALDI, recording)
        if file.endswith("|"):
            raise InputError(
                f"{place} is a command, and commands are never run. Give the audio file's path "
                "in its place: FLAC, Ogg and MP3 are read as they are, at any rate."
            )
        records.append({"audio_filepath": file, "text": text} | more)
    return records


def _segment(place: str, fields: str) -> tuple[str, str, str]:
    """The recording's id, the offset and the duration. An end of -1 is the file's."""
    recording, start, end, *channel = [*fields.split(), *["?"] * (3 - len(fields.split()))]
    first, last = seconds(start), seconds(end)
    if first is None or channel or not (end == "-1" or (last or 0) > first):
        raise InputError(f"{place} must hold two ids, a start and a later end, in seconds.")
    return recording, start, "" if last is None else repr(last - first)


def _entries(file: Path) -> _Entries:
    entries: _Entries = {}
    for number, line in enumerate(read_lines(file), 1):
        if fields := line.split(maxsplit=1):
            if fields[0] in entries:
                raise InputError(f"{file}, line {number:,}, repeats the id {fields[0]!r}.")
            entries[fields[0]] = number, "".join(fields[1:]).strip()
    return entries
