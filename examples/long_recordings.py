r"""Whisper as it is usually run: any length, with fallback. docs/speech.md says what to install.

python sweep.py -m decoder=examples/long_recordings.py:transcribe data=test.jsonl langs=en \
    extra.log_prob_threshold=-1,-0.5 extra.compression_ratio_threshold=2,2.4 beam_size=1,5
"""

from functools import lru_cache
from pathlib import Path

import faster_whisper

load = lru_cache(1)(faster_whisper.WhisperModel)


def transcribe(paths, model="tiny", langs=None, **settings):
    for path in paths:
        segments, _ = load(model).transcribe(path, language=langs, **settings)
        yield "".join(segment.text for segment in segments).strip()


# Outputs are stored under this. If you retrain a model, save it under a new name.
transcribe.fingerprint = faster_whisper.__version__ + Path(__file__).read_text()
