"""Whisper on the shared tree, against transformers and CTranslate2."""

import json
import shutil
from unittest import mock

import ctranslate2
import numpy as np
import pytest
import soundfile
import torch
import transformers

from decoding import InputError, decode, load_model, resolve
from decoding.kernels.devices import REHEARSAL
from decoding.kernels.mel import log_mel
from decoding.transformer.audio_encoder import AudioNetwork
from tests.decoding.models.tiny_whisper import save_recordings

pytestmark = pytest.mark.slow

WIDTHS = (1, 2, 5)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return save_recordings(tmp_path_factory.mktemp("recordings"))


@pytest.fixture(scope="module")
def features(paths):
    samples = [soundfile.read(path, dtype="float32")[0] for path in paths]
    extractor = transformers.WhisperFeatureExtractor()
    return extractor(samples, sampling_rate=16_000, return_tensors="pt").input_features


def best_tokens(model, paths, preset, **keys):
    """[width][clip], without the EOS."""
    grid = [resolve(preset, model.generation, beam_size=k, alpha=1.0, **keys) for k in WIDTHS]
    return [
        [[t for t in output.best.tokens if t not in model.rules.eos] for output in cell]
        for cell in decode(model, paths, grid).outputs
    ]


@pytest.mark.parametrize("bins", [80, 128])
def test_the_spectrogram_equals_transformers(bins):
    samples = np.random.default_rng(0).uniform(-1, 1, 20_000).astype(np.float32)
    theirs = transformers.WhisperFeatureExtractor(bins)(samples, sampling_rate=16_000)
    np.testing.assert_allclose(log_mel(samples, bins, 3_000).T, theirs.input_features[0], atol=1e-4)


@pytest.mark.parametrize(
    ("langs", "task", "keys"),
    [("en", "transcribe", {}), ("de-en", "translate", {"repetition_penalty": 1.5})],
)
def test_outputs_equal_transformers(tiny_whisper, paths, features, langs, task, keys):
    ours = best_tokens(load_model(tiny_whisper, langs=langs), paths, "transformers", **keys)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(tiny_whisper)
    for width, found in zip(WIDTHS, ours, strict=True):
        rows = model.generate(features, language=langs[:2], task=task, num_beams=width, **keys)
        assert found == [row[row != model.config.eos_token_id].tolist() for row in rows]
    lengths = {len(tokens) for cell in ours for tokens in cell}
    assert 20 in lengths and len(lengths) > 2  # some end, and some reach the limit


def test_outputs_equal_ctranslate2s(tiny_whisper, paths, features, tmp_path):
    model = load_model(tiny_whisper, langs="de")
    ctranslate2.converters.TransformersConverter(str(tiny_whisper)).convert(tmp_path, force=True)
    peer = ctranslate2.models.Whisper(str(tmp_path))
    encoded = peer.encode(ctranslate2.StorageView.from_array(features.numpy()))
    opening = ["<|startoftranscript|>", "<|de|>", "<|transcribe|>", "<|notimestamps|>"]
    for width, found in zip(WIDTHS, best_tokens(model, paths, "ctranslate2"), strict=True):
        results = peer.generate(encoded, [opening] * len(paths), beam_size=width, max_length=24)
        assert found == [result.sequences_ids[0] for result in results]


def test_every_strategy_shares_one_run_of_the_encoder(tiny_whisper, paths):
    model = load_model(tiny_whisper, langs="en")
    strategies = ("greedy", "beam", "diverse", "sample", "mbr")
    grid = [resolve(None, model.generation, strategy=each, max_len=6) for each in strategies]
    grid.append(resolve(None, model.generation, strategy="exact", max_len=4, exact_budget=50))
    listen = mock.patch.object(
        AudioNetwork, "listen", autospec=True, side_effect=AudioNetwork.listen
    )
    with listen as spy:
        together = decode(model, paths, grid[:-1], memory_mb=1).texts  # clips join midway
    assert spy.call_count == len(paths)
    assert together == decode(model, paths, grid).texts[:-1]
    assert decode(model, paths[:2], grid[-1:]).texts[0] == decode(model, paths[:2], grid).texts[-1]


def test_a_gpus_code_gives_the_same(tiny_whisper, paths, plain_forms):
    cpu, gpu = (load_model(tiny_whisper, langs="en", device=each) for each in ("cpu", REHEARSAL))
    assert best_tokens(gpu, paths[:2], None) == best_tokens(cpu, paths[:2], None)


@pytest.mark.parametrize(("device", "precision"), [("cpu", "int8"), (REHEARSAL, "bf16")])
def test_narrow_precisions_score_about_alike(tiny_whisper, paths, plain_forms, device, precision):
    def first_score(**options):
        model = load_model(tiny_whisper, langs="en", **options)
        [[output]] = decode(model, paths[:1], [resolve(None, beam_size=1, max_len=1)]).outputs
        return output.best.score

    assert first_score(device=device, precision=precision) == pytest.approx(first_score(), abs=0.3)


def test_languages_become_the_opening_tokens(tiny_whisper, paths, tmp_path):
    def opening(folder, langs):
        tokenizer = load_model(folder, langs=langs).tokenizer
        return tokenizer.spell(*tokenizer.encode(paths[:1])).partition("<|startoftranscript|>")[2]

    assert opening(tiny_whisper, "de-DE") == "<|de|><|transcribe|><|notimestamps|>"
    assert opening(tiny_whisper, "jav_Latn-English") == "<|jw|><|translate|><|notimestamps|>"
    config = shutil.copytree(tiny_whisper, tmp_path / "english") / "generation_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"is_multilingual": False}))
    assert opening(config.parent, "en") == "<|notimestamps|>"
    with pytest.raises(InputError, match="knows only English"):
        opening(config.parent, "de")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "must be told the spoken language"),
        ({"langs": "en-de"}, "translates only into English"),
        ({"langs": "fr"}, r"no token <\|fr\|>"),
        ({"langs": "en", "prompt": "Say {source}"}, "takes no prompt"),
    ],
)
def test_what_whisper_cannot_do_is_refused(tiny_whisper, options, message):
    with pytest.raises(InputError, match=message):
        load_model(tiny_whisper, **options)


def test_a_checkpoint_that_is_read_wrongly_is_refused(tiny_whisper, monkeypatch, tmp_path):
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(tmp_path))
    monkeypatch.setattr(
        "decoding.transformer.audio_encoder.log_mel", lambda *_: torch.ones(3_000, 80)
    )
    with pytest.raises(InputError, match="does not reproduce"):
        load_model(tiny_whisper, langs="en")
