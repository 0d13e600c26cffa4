"""All that the search knows of a CTC model, and its output kept on disk."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from decoding.audio import AudioSource, audio_sources
from decoding.cache import replacing
from decoding.ctc.labels import Labels
from decoding.ctc.settings import CtcSettings
from decoding.errors import InputError
from decoding.hashes import fingerprint
from decoding.protocol import Model, Source

Frames = NDArray[np.float32]  # log-probabilities, [frame, label]

_FLOOR = np.float32(np.log(1e-15))  # as in pyctcdecode. It also keeps every sum finite


@dataclass(frozen=True)
class Acoustics:
    labels: Labels
    run: Callable[[AudioSource], Frames]
    made_from: str  # everything but the clip that decides its frames
    device: str = "cpu"

    def frames(self, source: AudioSource, kept: Path | None = None, reuse: bool = True) -> Frames:
        """From the folder `kept`, or else computed and left there."""
        if kept is None:
            return self._computed(source)
        path = kept / self.made_from[:16] / f"{fingerprint(self.made_from, source.identity)}.npz"
        if reuse:
            # A zip file has a checksum, and each kind of damage to it has an error of its own.
            with suppress(Exception), ZipFile(path) as saved:
                return np.load(BytesIO(saved.read("frames.npy")))
        frames = self._computed(source)
        with suppress(OSError), replacing(path) as file:  # a cluster's node may not reach it
            np.savez(file, frames=frames)
        return frames

    def _computed(self, source: AudioSource) -> Frames:
        frames = np.maximum(self.run(source), _FLOOR, order="C")
        if np.isnan(frames).any():
            raise InputError(
                f"The model's scores for {source.clip} are not numbers. "
                "Check its weights, or try precision=fp32."
            )
        return frames


@dataclass(frozen=True)
class Clips:
    """Turns recordings into sources. Outputs are text from the start, so nothing is decoded."""

    longest_seconds: float
    truncate: bool

    def encode(self, clips: Sequence[Any], columns: object = None) -> list[Source]:
        sources = audio_sources(clips, self.longest_seconds, self.truncate)
        return [replace(source, length=round(100 * source.seconds)) for source in sources]

    def spell(self, source: AudioSource) -> str:
        return str(source.clip)


@dataclass(frozen=True)
class CtcModel(Model):
    """It scores frames, and never joins the tree."""

    network: Acoustics  # type: ignore[assignment]
    tokenizer: Clips  # type: ignore[assignment]
    generation: CtcSettings  # type: ignore[assignment]
