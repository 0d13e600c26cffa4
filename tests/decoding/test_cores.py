"""How work is spread over cores."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from decoding import CtcSettings, Settings, decode, load_model
from decoding.protocol import Size
from tests.decoding.ctc.toys import save_noise, save_wav2vec2
from tests.decoding.toys import Toy


def test_beyond_a_point_more_cores_add_no_batches():
    class Counted(Toy):
        def new_batch(self):
            batches.append(self)
            return super().new_batch()

    model = replace(Counted(lambda *_: [0.0, -9.0]).model, size=Size(10**7))
    counts = []
    for cores in 2, 16, 64:
        batches = []
        decode(model, ["1"] * 200, [Settings(beam_size=10, max_len=1)], workers=cores)
        counts.append(len(batches))
    assert counts[0] == 2 < counts[1] == counts[2] < 16


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "at_once", "threads"), [(0.2, 2, 1), (151, 1, 2)])
def test_clips_get_a_core_each_if_their_audio_fits_memory(tmp_path, seconds, at_once, threads):
    model, together, seen = (
        load_model(save_wav2vec2(tmp_path / "m")),
        threading.Barrier(at_once),
        [],
    )

    def run(_source):
        together.wait(timeout=30)
        seen.append(torch.get_num_threads())
        return np.zeros((3, 6), np.float32)

    model = replace(model, network=replace(model.network, run=run))
    clips = [save_noise(tmp_path / f"{seed}.wav", seconds, seed, 8_000) for seed in range(2)]
    decode(model, clips, [CtcSettings()], workers=2)
    assert seen == [threads] * 2


@pytest.mark.slow
@pytest.mark.parametrize("family", ["Wav2Vec2", "WavLM"])  # the second reads weights directly
def test_frames_are_those_of_transformers(tmp_path, family):
    import transformers

    folder = save_wav2vec2(tmp_path / "m")
    sizes = transformers.AutoConfig.from_pretrained(folder).to_diff_dict()
    del sizes["model_type"]
    theirs = getattr(transformers, f"{family}ForCTC")(
        getattr(transformers, f"{family}Config")(**sizes)
    )
    theirs.eval().save_pretrained(folder)
    model = load_model(folder)
    [source] = model.tokenizer.encode([save_noise(tmp_path / "a.wav", 0.5, 0)])
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    inputs = extractor(source.samples(16_000), sampling_rate=16_000, return_tensors="pt")
    expected = theirs(**inputs).logits[0].log_softmax(-1).detach()
    np.testing.assert_allclose(model.network.frames(source), expected, atol=1e-4)
