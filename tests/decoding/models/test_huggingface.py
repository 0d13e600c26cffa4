"""Each Hugging Face family against transformers itself."""

from dataclasses import replace

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import decoding
from decoding import InputError
from decoding.kernels.devices import REHEARSAL
from decoding.models.checkpoint import Checkpoint
from decoding.models.huggingface import load_huggingface
from decoding.models.options import checked_options
from decoding.models.vocabularies import read_directly
from tests.decoding.models.stepping import (
    error_against_original,
    load,
    original,
    released_fingerprint,
)
from tests.decoding.models.tiny import (
    FAST_FAMILIES,
    GENERAL_FAMILIES,
    LANGUAGE_MODELS,
    SENTENCES,
    save_tiny_model,
)

pytestmark = pytest.mark.slow

AWKWARD = ["", "  two  spaces\tand a tab ", "a </s> b<pad>", "I do n't , 你好 ! ﬁ ▁x", ">>xx<< a"]


@pytest.mark.parametrize("family", FAST_FAMILIES + LANGUAGE_MODELS + GENERAL_FAMILIES)
def test_steps_match_teacher_forcing(tiny, family):
    model = load(tiny(family))
    assert ("fast incremental" in model.description) == (family not in GENERAL_FAMILIES)
    assert error_against_original(tiny(family), model) < 1e-4


@pytest.mark.parametrize(
    ("family", "config", "path"),
    [
        ("marian", {"share_encoder_decoder_embeddings": False}, "fast"),
        ("bart", {"tie_word_embeddings": False}, "fast"),
        ("t5", {"num_decoder_layers": 1, "feed_forward_proj": "gated-silu"}, "fast"),
        ("bart", {"activation_function": "tanh"}, "general"),
    ],
)
def test_unusual_configurations(tmp_path, family, config, path):
    if "share_encoder_decoder_embeddings" in config:
        config = config | {"decoder_vocab_size": 80}
    folder = save_tiny_model(tmp_path, family, **config)
    model = load(folder)
    assert path in model.description
    assert error_against_original(folder, model) < 1e-4


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        # Positions that padding would shift.
        ("bart", {"d_model": 16, "decoder_layers": 1, "decoder_ffn_dim": 16}),
        # A recurrent state, and code that reads its linear layers' weights directly.
        ("mamba", {"hidden_size": 16, "num_hidden_layers": 1}),
    ],
)
def test_unusual_language_models(edited, kind, sizes):
    folder = edited("gpt2")
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=300, eos_token_id=2, **sizes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    assert error_against_original(folder, load(folder)) < 1e-4


@pytest.mark.parametrize("layout", ["shards", "bin"])
def test_other_weight_files(tiny, edited, layout):
    folder, model = edited("bart"), original(tiny("bart"))
    (folder / "model.safetensors").unlink()
    if layout == "shards":
        model.save_pretrained(folder, max_shard_size="60KB")
        assert (folder / "model.safetensors.index.json").exists()
    else:
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    assert error_against_original(tiny("bart"), load(folder)) < 1e-4


@pytest.mark.parametrize("embedding", ["shared.weight", "decoder.embed_tokens.weight"])
def test_t5_with_a_projection_of_its_own(edited, embedding):
    folder = edited("flan-t5")
    tensors = load_file(folder / "model.safetensors")
    tensors[embedding] = tensors.pop("shared.weight")  # MADLAD-400 stores the second
    tensors["lm_head.weight"] = tensors[embedding].flip(0)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    model = load(folder)
    assert "fast incremental" in model.description
    assert error_against_original(folder, model) < 1e-4
    assert (model.fingerprint == released_fingerprint(folder)) == (embedding == "shared.weight")


def test_pegasus_without_its_position_tables(tiny, edited):
    path = edited("pegasus") / "model.safetensors"
    tensors = load_file(path)
    del tensors["model.encoder.embed_positions.weight"]
    del tensors["model.decoder.embed_positions.weight"]
    save_file(tensors, path, metadata={"format": "pt"})
    assert error_against_original(tiny("pegasus"), load(path.parent)) < 1e-4


def test_t5_under_fp16_survives_large_products(edited):
    path = edited("flan-t5") / "model.safetensors"
    tensors = load_file(path)
    tensors["encoder.block.0.layer.1.DenseReluDense.wo.weight"] *= 1e5
    save_file(tensors, path, metadata={"format": "pt"})
    options = replace(checked_options(None, None, REHEARSAL, "fp32", False), precision="fp16")
    model = load_huggingface(Checkpoint("t5", path.parent), options)
    assert 1e-4 < error_against_original(path.parent, model) < 0.1
    assert model.fingerprint != released_fingerprint(path.parent)


@pytest.mark.parametrize("clean_up", [False, True])
@pytest.mark.parametrize("family", ["t5", "marian", "bart"])
def test_tokenizers_read_directly_equal_transformers(edited, family, clean_up):
    folder = edited(family, tokenizer_config={"clean_up_tokenization_spaces": clean_up})
    ours, theirs = load(folder).tokenizer, transformers.AutoTokenizer.from_pretrained(folder)
    assert (
        read_directly(Checkpoint(family, folder)).split(AWKWARD)
        == theirs(AWKWARD, add_special_tokens=False)["input_ids"]
    )
    expected = theirs(SENTENCES + AWKWARD)["input_ids"]
    assert [list(source.tokens) for source in ours.encode(SENTENCES + AWKWARD)] == expected
    seeded = torch.Generator().manual_seed(0)
    outputs = [[], *expected, *torch.randint(len(theirs), (200, 8), generator=seeded).tolist()]
    assert ours.decode(outputs) == [theirs.decode(o, skip_special_tokens=True) for o in outputs]


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize(
    ("family", "generation"),
    [
        ("t5", {"repetition_penalty": 1.3, "suppress_tokens": [5, 6]}),
        ("marian", {"min_new_tokens": 3}),
        ("bart", {"min_length": 6, "no_repeat_ngram_size": 2}),
        ("pegasus", {}),
        ("llama", {"eos_token_id": [2, *range(40, 60)], "repetition_penalty": 1.2}),
    ],
)
def test_the_preset_equals_generate(edited, family, generation, width):
    folder = edited(family, generation_config=generation)
    model, peer = load(folder), original(folder)
    cell = decoding.resolve("transformers", model.generation, beam_size=width, alpha=1, max_len=10)
    outputs = decoding.decode(model, SENTENCES, [cell]).outputs[0]
    for source, output in zip(model.tokenizer.encode(SENTENCES), outputs, strict=True):
        ids = torch.tensor([source.tokens])
        mask = torch.ones_like(ids)
        expected = peer.generate(ids, attention_mask=mask, num_beams=width, max_new_tokens=10)
        assert list(output.best.tokens) == expected[0, len(source.context) :].tolist()


def test_a_prompt_is_computed_once_per_sentence(tiny):
    model, fed = load(tiny("gpt_neox")), []
    embedding = model.network.model.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, inputs: fed.append(inputs[0].numel()))
    cells = [decoding.Settings(beam_size=width, max_len=5) for width in (1, 2, 4)]
    decoded = decoding.decode(model, SENTENCES[:1], cells)
    (source,) = model.tokenizer.encode(SENTENCES[:1])
    assert sum(fed) == len(source.tokens) + decoded.model_rows - 1


def test_the_general_adapter_honours_or_refuses_a_precision(tiny):
    model = load(tiny("gpt_neox"), precision="bf16")
    assert 1e-4 < error_against_original(tiny("gpt_neox"), model) < 1
    with pytest.raises(InputError, match="precision=int8 is not available"):
        load(tiny("gpt_neox"), precision="int8")


def test_a_model_that_was_read_rightly_keeps_its_released_fingerprint(tiny):
    assert load(tiny("t5")).fingerprint == released_fingerprint(tiny("t5"))


def test_the_fingerprint_follows_content(tiny, edited, tmp_path):
    fingerprint = load(tiny("t5")).fingerprint
    assert load(edited("t5")).fingerprint == fingerprint
    assert load(tiny("t5"), prompt="say {source}").fingerprint != fingerprint
    assert load(save_tiny_model(tmp_path / "other", seed=1)).fingerprint != fingerprint
    cleaned = edited("t5", tokenizer_config={"clean_up_tokenization_spaces": True})
    assert load(cleaned).fingerprint != fingerprint
