"""Recordings as sources: known by their content, and read only while a model needs them.

Importing this imports no audio package.
"""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decoding.clips import Clip
from decoding.errors import InputError
from decoding.hashes import file_hash, fingerprint
from decoding.imports import speech_package
from decoding.notes import Note
from decoding.protocol import Source

# An MP3's frames borrow bits from earlier ones, so its sound is wrong for a while after a seek.
_MP3_RUN_UP = 2**16
_OPEN_MP3S = 64
# libsndfile reads what is left of a WAV or an Ogg file, and says so only in its log.
_WAV_SIZES = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.M)
_UNKNOWN_WAV_SIZE = 0x7FFF0000  # or more: what a program writes that cannot seek back
_MP3_TAGS = 2_048  # bytes that may follow the sound
_CUT_OGG = re.compile(r"lacks an end-of-stream bit|ended unexpectedly|Junk after the last page")
_Stamp = tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class AudioSource(Source):
    """A clip that has been read to its end once. It holds no samples."""

    tokens: tuple[int, ...] = ()
    length: int = 0
    clip: Clip
    digest: str  # of the file's bytes, and of which frames are meant
    frames: range  # in the file, at its own rate
    rate: int
    stamp: _Stamp  # the file's size and time when it was hashed

    @property
    def seconds(self) -> float:
        return len(self.frames) / self.rate

    @property
    def identity(self) -> str:
        return f"{self.digest}:{len(self.frames)}"  # the file may hold fewer than it states

    @property
    def seed(self) -> bytes:
        return bytes.fromhex(self.digest)

    @property
    def size(self) -> int:
        return self.length

    def samples(self, rate: int) -> NDArray[np.float32]:
        """Mono, at `rate`, read from the file at each call."""
        with _opened(self.clip) as file:
            mono, _ = _read(file, self.clip, self.stamp, self.frames)
        return mono if rate == self.rate else speech_package("soxr").resample(mono, self.rate, rate)


def audio_sources(
    clips: Sequence[Clip | str | os.PathLike[str]], longest: float, truncate: bool = False
) -> list[AudioSource]:
    """Refuses a clip that is missing, damaged or over `longest` seconds, unless it may be cut.

    The model then fills in `length`, `context` and `room`, with `dataclasses.replace`.
    """
    speech_package("soxr")  # so that its absence shows before any decoding
    known = cache(lambda path: (_stamp(path), file_hash(Path(path))))  # many clips may share one
    sources = []
    for given in clips:
        clip = given if isinstance(given, Clip) else Clip(os.fspath(given))
        with _opened(clip) as file:
            stamp, content = known(clip.path)
            stated = _stated_frames(file, clip)
            kept = stated[: round(longest * file.samplerate)]
            if kept != stated and not truncate:
                raise InputError(
                    f"{clip} lasts {len(stated) / file.samplerate:,.2f} s and the model takes "
                    f"{longest:g} s. Split it with its transcript, leave it out, or sweep "
                    "faster-whisper with decoder=examples/long_recordings.py:transcribe. "
                    "truncate=true cuts it, but a sweep then recommends nothing."
                )
            digest = fingerprint(content, kept)
            sources.append(
                AudioSource(
                    clip=clip,
                    digest=digest,
                    frames=kept[: _readable_frames(file, clip, stamp, kept, digest)],
                    rate=file.samplerate,
                    stamp=stamp,
                    truncated=kept != stated,
                )
            )
    return sources


@contextmanager
def _opened(clip: Clip) -> Iterator[Any]:
    soundfile = speech_package("soundfile")
    try:
        # Opened here, since libsndfile would not say why it cannot.
        with (
            Path(clip.path).open("rb") as stream,
            soundfile.SoundFile(stream.fileno(), closefd=False) as file,
        ):
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {clip.path}: {error.strerror}.") from None
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{clip.path} is damaged, or is not WAV, FLAC, Ogg or MP3 "
            f"({error.error_string.rstrip('.')}). Copy it again, or convert it."
        ) from None


def _stamp(path: str) -> _Stamp:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns


def _stated_frames(file: Any, clip: Clip) -> range:
    sizes = _WAV_SIZES.search(file.extra_info)
    is_cut_wav = sizes and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_WAV_SIZE
    if is_cut_wav or _CUT_OGG.search(file.extra_info):
        raise InputError(f"{clip.path} is cut short. Copy it again.")
    first, end = (None if t is None else round(t * file.samplerate) for t in (clip.start, clip.end))
    if end is not None and end > file.frames + file.samplerate / 2:  # times are often rounded
        raise InputError(f"{clip} runs past the file's {file.frames / file.samplerate:,.2f} s.")
    return range(file.frames)[first:end]


def _readable_frames(file: Any, clip: Clip, stamp: _Stamp, frames: range, digest: str) -> int:
    """Only reading a file shows that it is whole, which takes long enough to be remembered."""
    note = Note("audio", digest)
    if (count := note.read()) is None:
        mono, unread = _read(file, clip, stamp, frames) if frames else (np.empty(0), 0)
        if not np.isfinite(mono).all():
            raise InputError(f"{clip} holds samples that are not numbers.")
        if not (count := len(mono)):
            raise InputError(f"{clip} holds no sound: it has no samples.")
        if count < len(frames) - file.samplerate / 2:  # an MP3 states its length only roughly
            raise InputError(f"{clip.path} is cut short or damaged. Copy it again, or convert it.")
        # Without a header, an MP3's length is guessed from its first frame, and no more is read.
        if file.format == "MP3" and frames.stop == file.frames and unread > _MP3_TAGS:
            raise InputError(f"{clip.path} misstates its length. Convert it to WAV or FLAC.")
        note.write(count)
    return count


def _read(file: Any, clip: Clip, stamp: _Stamp, frames: range) -> tuple[NDArray[np.float32], int]:
    """The mean of the channels, and how many of the file's bytes lie beyond it."""
    run_up = min(frames.start, _MP3_RUN_UP) if file.format == "MP3" else 0
    first, turn = frames.start - run_up, threading.Lock()
    if first and run_up:
        file, turn = _kept_open(clip.path, stamp)
    try:
        with turn:
            if first:
                file.seek(first)
            # In one call, since soundfile seeks after each.
            channels = file.read(frames.stop - first, "float32", always_2d=True)
            unread = os.fstat(file.name).st_size - os.lseek(file.name, 0, os.SEEK_CUR)
    finally:  # a change also explains a failure
        if _stamp(clip.path) != stamp:
            raise InputError(f"{clip.path} changed during the sweep. Repeat the command.")
    return channels[run_up:].mean(axis=1), unread


@lru_cache(_OPEN_MP3S)
def _kept_open(path: str, stamp: _Stamp) -> tuple[Any, Any]:
    """A seek in an MP3 reads all before it, unless this same opening has been there already."""
    with Path(path).open("rb") as stream:
        return speech_package("soundfile").SoundFile(os.dup(stream.fileno())), threading.Lock()
