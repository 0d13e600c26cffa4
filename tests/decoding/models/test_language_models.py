"""Language models on the fast decoder: their variants, their prompts and their memory."""

from dataclasses import replace

import peft
import pytest
import torch
import transformers

from decoding import Settings, decode, decode_sources
from decoding.api import warm_up
from decoding.models.checkpoint import Checkpoint
from decoding.models.families import llama
from decoding.protocol import Source
from decoding.transformer.layers import PackedStack
from tests.decoding.models import stepping
from tests.decoding.models.stepping import (
    error_against_original,
    largest_error,
    load,
    opened_models,
    transformers_logits,
)
from tests.decoding.models.tiny import LANGUAGE_MODELS, SENTENCES, save_adapter, save_tiny_model
from tests.decoding.toys import tokens_of

pytestmark = pytest.mark.slow

TRAINED = {"factor": 4.0, "original_max_position_embeddings": 64}
SCALINGS = {
    "llama3": TRAINED | {"low_freq_factor": 1.0, "high_freq_factor": 4.0},
    "yarn": TRAINED,
    "dynamic": {"factor": 2.0},
}
# Two beginnings that continue a third, one that ends inside them, and one with none.
BRANCHING = [
    f"Say it in {language}, with no more words than you need: {sentence}"
    for language in ("German", "French")
    for sentence in SENTENCES[:3]
] + ["Say it in German, with", "Hello"]


@pytest.fixture
def large(monkeypatch):
    """Every language model counts as too large to hold in float32."""
    monkeypatch.setattr(Checkpoint, "weight_bytes", 2**40)


@pytest.fixture
def fed(monkeypatch):
    """The number of tokens in each run of the decoder."""
    counts, run = [], PackedStack.run
    monkeypatch.setattr(PackedStack, "run", lambda *a: counts.append(len(a[1])) or run(*a))
    return counts


@pytest.mark.parametrize(
    ("family", "config"),
    [
        *(("llama", {"rope_scaling": {"rope_type": k, **keys}}) for k, keys in SCALINGS.items()),
        ("llama", {"attention_bias": True, "mlp_bias": True}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "tie_word_embeddings": False}),
    ],
)
def test_variants_match_transformers(tmp_path, family, config):
    folder = save_tiny_model(tmp_path / family, family, **config)
    model = load(folder)
    assert "fast incremental" in model.description
    assert error_against_original(folder, model) < 1e-4


LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0] * 4}


@pytest.mark.parametrize(
    "config", [{"rope_parameters": LONGROPE | TRAINED}, {"sliding_window": 200}]
)
def test_what_changes_only_late_in_an_output_keeps_the_general_adapter(edited, config):
    model = load(edited("llama", config=config))
    assert "general adapter, its own forward pass" in model.description


def test_gemma_3_with_its_vision_tower(tiny, edited):
    folder, text = edited("gemma3_text"), stepping.original(tiny("gemma3_text"))
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 4}
    text.config.final_logit_softcapping = None
    config = transformers.Gemma3Config(
        text_config=text.config.to_dict(), vision_config=vision, mm_tokens_per_image=4
    )
    whole = transformers.Gemma3ForConditionalGeneration(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.generation_config = text.generation_config
    whole.save_pretrained(folder)
    model = load(folder)
    assert "Gemma 3 on the fast" in model.description
    assert error_against_original(folder, model) < 1e-4


@pytest.mark.parametrize("family", ["mistral", "gemma2", "gpt2"])
def test_prompts_that_share_different_beginnings(tiny, family):
    model = load(tiny(family), prompt="{source}")
    shared = model.network.for_sources(model.tokenizer.encode(BRANCHING)).beginnings.parts
    assert len(shared) >= 3
    theirs = transformers_logits(stepping.original(tiny(family)))
    assert largest_error(model, BRANCHING, theirs) < 1e-4


@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-4), ("bf16", 0.1)])
def test_no_result_depends_on_the_batch(tiny, precision, error):
    model, beam = load(tiny("gemma2"), precision=precision), Settings(beam_size=3, max_len=4)
    together = decode(model, BRANCHING * 3, [beam], workers=2, memory_mb=0.4).outputs[0]
    for sentence, output in zip(BRANCHING, together[-len(BRANCHING) :], strict=True):
        [[alone]] = decode(model, [sentence], [beam]).outputs
        assert output.best.score == pytest.approx(alone.best.score, abs=error)
        assert precision != "fp32" or tokens_of(output) == tokens_of(alone)


def test_a_common_beginning_is_computed_once_for_all_workers_and_calls(tiny, fed):
    model, common = load(tiny("llama")), tuple(range(100, 200))
    prompts = [(*common, own, 7, 8) for own in range(10, 30)]
    sources = [Source(prompt, 3, prompt) for prompt in prompts]
    for beginning in len(common), 0:
        warm_up(model)
        fed.clear()
        done = list(decode_sources(model, sources, [Settings(max_len=3)], workers=2))
        assert sum(fed) == beginning + 2 * len(sources) + sum(each.model_rows for each in done)


def test_a_prompt_of_one_token(tiny):
    model = load(tiny("gpt2"), prompt="{source}")
    theirs = transformers_logits(stepping.original(tiny("gpt2")))
    assert largest_error(model, ["a", "b", "c", "de", "f"], theirs) < 1e-4


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_keys_values_and_embeddings_follow_the_precision(tiny, precision):
    model = load(tiny("qwen3"), precision=precision)
    assert 1e-4 < error_against_original(tiny("qwen3"), model) < 0.5
    network = model.network.for_sources(model.tokenizer.encode(SENTENCES))
    held = network.new_batch().outputs.layers + network.beginnings.parts[0].layers
    assert {tensor.dtype for tensor in (*held, network.decoder.embedding)} == {torch.bfloat16}


def test_a_large_model_is_checked_on_its_first_layers(tmp_path, large, monkeypatch):
    kinds = ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention"]
    folder = save_tiny_model(tmp_path, "gemma3_text", num_hidden_layers=4, layer_types=kinds)
    opened = opened_models(monkeypatch)
    model = load(folder)
    assert [len(each.model.layers) for each in opened] == [3]
    assert "fast incremental" in model.description
    assert error_against_original(folder, model) < 1e-4


@pytest.mark.parametrize("is_large", [False, True])
def test_a_fault_falls_back_and_its_outputs_are_kept_apart(tiny, request, monkeypatch, is_large):
    is_large and request.getfixturevalue("large")
    healthy, mapping = load(tiny("llama")), llama.weights
    monkeypatch.setattr(llama, "weights", lambda *a: replace(mapping(*a), projection_scale=1.01))
    model = load(tiny("llama"))
    assert "since the fast decoder disagreed" in model.description
    assert model.fingerprint != healthy.fingerprint


@pytest.mark.parametrize("fault", ["dropped", "window", "swapped"])
def test_a_fault_in_a_large_models_last_layer_falls_back(tmp_path, large, monkeypatch, fault):
    def faulty(*arguments):
        weights = healthy(*arguments)
        *layers, last = weights.decoder.layers
        own = last.attention
        if fault != "dropped":
            wrong = {"window": None} if fault == "window" else {"key": own.value, "value": own.key}
            layers.append(replace(last, attention=replace(own, **wrong)))
        return replace(weights, decoder=replace(weights.decoder, layers=tuple(layers)))

    folder = save_tiny_model(tmp_path, "mistral", num_hidden_layers=4, sliding_window=200)
    healthy = llama.weights
    monkeypatch.setattr(llama, "weights", faulty)
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(tmp_path / "cache"))
    assert "since the fast decoder disagreed" in load(folder).description


@pytest.mark.parametrize("family", LANGUAGE_MODELS)
def test_a_sound_mapping_passes_as_a_large_models(tiny, large, family):
    assert "fast incremental" in load(tiny(family)).description


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("qwen2", {}),
        ("qwen2", {"modules_to_save": ["embed_tokens", "lm_head", "mlp"]}),
        ("qwen3", {"modules_to_save": ["lm_head", "norm"]}),  # with tied embeddings
        ("qwen3", {"trainable_token_indices": list(range(4, 200))}),
        ("llama", {"layer_replication": [(0, 2), (1, 2)]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
def test_an_adapter_on_a_large_model_is_merged_in_float32(edited, tmp_path, large, family, options):
    base = edited(family)
    stepping.original(base).bfloat16().save_pretrained(base)
    folder = save_adapter(base, tmp_path / "adapter", **options)
    model = load(folder)
    theirs = transformers_logits(peft.PeftModel.from_pretrained(stepping.original(base), folder))
    assert ("fast incremental" in model.description) == ("layer_replication" not in options)
    assert largest_error(model, SENTENCES, theirs) < 1e-4


def test_an_earlier_model_lends_only_the_same_weights(tiny, tmp_path):
    earlier = load(tiny("llama"))
    later = load(tiny("llama"), prompt="Say {source}", earlier=earlier)
    assert later.network is earlier.network
    assert later.fingerprint == load(tiny("llama"), prompt="Say {source}").fingerprint
    assert load(tiny("llama"), precision="bf16", earlier=earlier).network is not earlier.network
    retrained = save_tiny_model(tmp_path, "llama", seed=1)
    assert load(retrained, earlier=earlier).network is not earlier.network


def test_a_checkpoint_of_another_type_says_so(tiny, edited):
    assert "stored" not in load(tiny("llama")).description
    folder = edited("llama", config={"dtype": "bfloat16"})
    assert "stored in bfloat16" in load(folder).description
    assert "stored" not in load(folder, precision="bf16").description
    folder = edited("llama", config={"dtype": None})
    assert "stored in float32" in load(folder, precision="bf16").description


def test_no_bit_of_a_score_depends_on_earlier_calls(tiny):
    model, beam = load(tiny("gpt2"), prompt="{source}"), [Settings(max_len=4)]
    calls = BRANCHING[:1], BRANCHING[:3], BRANCHING
    fresh = [decode(load(tiny("gpt2"), prompt="{source}"), call, beam) for call in calls]
    assert [decode(model, call, beam) for call in reversed(calls)] == fresh[::-1]
