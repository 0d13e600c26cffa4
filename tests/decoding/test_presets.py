"""The presets against the real toolkits, on small random models."""

import pytest
import torch

from benchmarks.parity import differences, toolkit_outputs
from benchmarks.peers import PEERS, Tuning
from decoding import decode, load_model, resolve
from tests.decoding.models.tiny import SENTENCES, save_tiny_model

pytestmark = pytest.mark.slow

MAX_LEN = 12


def load_both(preset, folder, prompt="{source}"):
    peer = PEERS[preset](str(folder), prompt, "cpu", "fp32")
    peer.tune(Tuning(batch_size=6, threads=torch.get_num_threads()))
    return peer, load_model(folder, device="cpu", prompt=prompt)


@pytest.mark.parametrize(
    ("preset", "family"),
    [("transformers", "t5"), ("transformers", "marian"), ("ctranslate2", "t5")],
)
def test_a_preset_gives_its_toolkits_tokens(tmp_path, preset, family):
    shape = {"num_heads": 2} if family == "t5" else {}
    peer, model = load_both(preset, save_tiny_model(tmp_path, family, **shape))
    theirs = toolkit_outputs(peer, SENTENCES, (1, 2, 5), (0, 0.6, 2), MAX_LEN)
    lengths = {len(tokens) for outputs in theirs.values() for tokens in outputs}
    assert min(lengths) < max(lengths) == MAX_LEN  # some end, and some are cut
    assert differences(model, preset, SENTENCES, theirs, MAX_LEN) == []


@pytest.mark.parametrize(
    ("preset", "family"),
    [("transformers", "gpt2"), ("transformers", "gemma2"), ("ctranslate2", "llama")],
)
def test_a_preset_gives_its_toolkits_tokens_after_a_shared_prompt(tmp_path, preset, family):
    peer, model = load_both(preset, save_tiny_model(tmp_path, family), "Say it again: {source} =")
    assert len(peer.static) > 8
    theirs = toolkit_outputs(peer, SENTENCES, (1, 3), (0.6,), MAX_LEN)
    assert differences(model, preset, SENTENCES, theirs, MAX_LEN) == []


@pytest.mark.parametrize("prompt", ["{source}", "A dog {source}"])
def test_a_blank_source_is_skipped_when_ctranslate2_skips_it(tmp_path, prompt):
    peer, _ = load_both("ctranslate2", save_tiny_model(tmp_path, "t5", num_heads=2))
    peer.prompt, model = prompt, load_model(tmp_path, device="cpu", prompt=prompt)
    sentences = ["", " ", SENTENCES[0]]
    theirs = toolkit_outputs(peer, sentences, (1, 2), (1,), MAX_LEN)
    assert all(bool(outputs[0]) == (prompt != "{source}") for outputs in theirs.values())
    assert differences(model, "ctranslate2", sentences, theirs, MAX_LEN) == []


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("renormalize", [False, True])
def test_repetition_constraints_are_those_of_transformers(tmp_path, width, renormalize):
    generation = {"repetition_penalty": 1.4, "no_repeat_ngram_size": 2, "min_length": 4}
    generation["renormalize_logits"] = renormalize
    peer, model = load_both(
        "transformers", save_tiny_model(tmp_path, "bart", generation=generation)
    )
    cell = resolve("transformers", model.generation, beam_size=width, max_len=MAX_LEN)
    [outputs] = decode(model, SENTENCES, [cell]).outputs
    expected = peer.translate(SENTENCES, width, cell.alpha, MAX_LEN).tokens
    assert [list(output.best.tokens) for output in outputs] == expected
