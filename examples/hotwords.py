r"""CTC search that favours some words. Needs pyctcdecode, as docs/speech.md installs it.

python sweep.py -m decoder=examples/hotwords.py:transcribe data=test.jsonl langs=en \
    'extra.hotwords=[THORNTON,MILTON]' extra.hotword_weight=0,5,10
"""

from functools import cache
from pathlib import Path

import soundfile
import soxr
import torch
from pyctcdecode import build_ctcdecoder
from transformers import AutoModelForCTC, AutoProcessor

NAME, RATE = "facebook/wav2vec2-base-960h", 16_000
processor, model = AutoProcessor.from_pretrained(NAME), AutoModelForCTC.from_pretrained(NAME)
decoder = build_ctcdecoder(
    processor.tokenizer.convert_ids_to_tokens(range(model.config.vocab_size))
)


@cache  # so that the acoustic model runs once, whatever the grid
@torch.inference_mode()
def logits(path):
    samples, rate = soundfile.read(path, always_2d=True)
    mono = soxr.resample(samples.mean(axis=1), rate, RATE)
    return model(**processor(mono, sampling_rate=RATE, return_tensors="pt")).logits[0].numpy()


def transcribe(paths, hotwords=(), hotword_weight=10, beam_size=100):
    settings = {"beam_width": beam_size, "hotwords": hotwords, "hotword_weight": hotword_weight}
    return [[beam[0] for beam in decoder.decode_beams(logits(path), **settings)] for path in paths]


transcribe.fingerprint = Path(__file__).read_text()  # outputs are stored under this
