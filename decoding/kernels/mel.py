"""Whisper's log-mel spectrogram."""

import math
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

RATE, HOP = 16_000, 160
_WINDOW = 400
# Slaney's mel scale is linear up to this many hertz, which are this many mels, then logarithmic.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1_000, 15, math.log(6.4) / 27


def log_mel(samples: NDArray[np.float32], bins: int, frames: int) -> Tensor:
    """[frames, bins], of the samples followed by silence."""
    wave = functional.pad(torch.from_numpy(samples), (0, frames * HOP - len(samples)))
    window = torch.hann_window(_WINDOW)
    spectrum = torch.stft(wave, _WINDOW, HOP, window=window, return_complex=True).T[:frames]
    power = spectrum.real.square() + spectrum.imag.square()
    levels = (power @ _filters(bins)).clamp_(min=1e-10).log10_()
    return levels.clamp_(min=levels.max() - 8).add_(4).div_(4)


@cache
def _filters(bins: int) -> Tensor:
    """[frequencies, bins]: triangles of equal area, evenly spaced in mels."""
    mels = np.linspace(0, _KNEE_MELS + math.log(RATE / 2 / _KNEE_HERTZ) / _LOG_STEP, bins + 2)
    relative = np.where(
        mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp((mels - _KNEE_MELS) * _LOG_STEP)
    )
    corners, hertz = _KNEE_HERTZ * relative, np.fft.rfftfreq(_WINDOW, 1 / RATE)
    triangles = [
        np.interp(hertz, corners[i : i + 3], [0, 2 / (corners[i + 2] - corners[i]), 0])
        for i in range(bins)
    ]
    return torch.from_numpy(np.stack(triangles, axis=1)).float()
