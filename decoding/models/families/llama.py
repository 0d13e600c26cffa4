"""Llama, Mistral, Qwen 2 and 3, and Gemma 2 and 3, which share their tensors' names, as weights."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from decoding.models.checkpoint import Tensors
from decoding.transformer.weights import (
    Affine,
    Attention,
    FeedForward,
    Layer,
    Layers,
    Rotary,
    Stack,
    TransformerWeights,
)

Config = dict[str, Any]  # the text model's, with transformers' defaults filled in


@dataclass(frozen=True)
class Variant:
    has_windows: bool = True
    normalizes_heads: bool = False  # each head's queries and keys
    is_gemma: bool = False  # scales its embeddings, and also normalizes its sublayers' outputs
    caps_attention: bool = False


VARIANTS = {
    "llama": Variant(has_windows=False),
    "mistral": Variant(),
    "qwen2": Variant(),
    "qwen3": Variant(normalizes_heads=True),
    "gemma2": Variant(is_gemma=True, caps_attention=True),
    "gemma3_text": Variant(is_gemma=True, normalizes_heads=True),
}
# Their frequencies are fixed within the model's positions. Those of "longrope" change on the way.
_SCALINGS = ("default", "linear", "dynamic", "yarn", "llama3")


def activation_name(config: Config) -> str:
    return config.get("hidden_activation" if _variant(config).is_gemma else "hidden_act", "")


def is_supported(config: Config) -> bool:
    if config.get("sliding_window") and not _variant(config).has_windows:
        return False  # transformers then obeys it in the output, and not in the prompt
    scalings = {_rope(config, kind)["rope_type"] for kind in _layer_kinds(config)}
    return scalings <= set(_SCALINGS) and not config.get("use_bidirectional_attention")


def weights(config: Config, tensors: Tensors, activation: Any) -> TransformerWeights:
    variant, kinds = _variant(config), _layer_kinds(config)
    rotary = cache(lambda kind: _rotary(config, kind))

    def norm(name: str) -> Affine:
        return Affine(tensors.first(f"{name}.weight").float() + variant.is_gemma)  # it stores w - 1

    def layer(index: int) -> Layer:
        name, slides = f"layers.{index}", kinds[index] == "sliding_attention"
        own, after_attention = f"{name}.self_attn", norm(f"{name}.post_attention_layernorm")
        query, key, value, output = (tensors.linear(f"{own}.{part}_proj") for part in "qkvo")
        attention = Attention(
            *(norm(f"{name}.input_layernorm"), query, key, value, output),
            output_norm=after_attention if variant.is_gemma else None,
            query_norm=norm(f"{own}.q_norm") if variant.normalizes_heads else None,
            key_norm=norm(f"{own}.k_norm") if variant.normalizes_heads else None,
            rotary=rotary(kinds[index]),
            scale=config["query_pre_attn_scalar"] ** -0.5 if variant.is_gemma else None,
            window=config["sliding_window"] if slides else None,
            cap=config["attn_logit_softcapping"] if variant.caps_attention else None,
        )
        feed_forward = FeedForward(
            norm=norm(f"{name}.pre_feedforward_layernorm") if variant.is_gemma else after_attention,
            up=tensors.linear(f"{name}.mlp.gate_proj"),  # the one that the activation acts on
            down=tensors.linear(f"{name}.mlp.down_proj"),
            gate=tensors.linear(f"{name}.mlp.up_proj"),
            output_norm=norm(f"{name}.post_feedforward_layernorm") if variant.is_gemma else None,
        )
        return Layer(attention, feed_forward)

    tied = ("embed_tokens.weight",) if config["tie_word_embeddings"] else ()
    return TransformerWeights(
        encoder=None,
        decoder=Stack(
            embedding=tensors.first("embed_tokens.weight", "lm_head.weight"),
            layers=Layers(layer, range(len(kinds))),
            heads=config["num_attention_heads"],
            embedding_scale=config["hidden_size"] ** 0.5 if variant.is_gemma else 1.0,
            final_norm=norm("norm"),
        ),
        projection=Affine(tensors.first("lm_head.weight", *tied)),
        activation=activation,
        norm="rms",
        norm_epsilon=config["rms_norm_eps"],
        norm_first=True,
        scale_attention=True,
        projection_cap=config["final_logit_softcapping"] if variant.is_gemma else None,
    )


def _variant(config: Config) -> Variant:
    return VARIANTS[config["model_type"]]


def _layer_kinds(config: Config) -> list[str]:
    if not config.get("sliding_window"):
        return ["full_attention"] * config["num_hidden_layers"]
    return config.get("layer_types") or ["sliding_attention"] * config["num_hidden_layers"]


def _rope(config: Config, kind: str) -> dict[str, Any]:
    """Gemma 3 states it for each kind of layer."""
    return config["rope_parameters"].get(kind) or config["rope_parameters"]


def _rotary(config: Config, kind: str) -> Rotary:
    rope = _rope(config, kind)
    if rope["rope_type"] == "default":
        width = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        return Rotary(1 / rope["rope_theta"] ** (torch.arange(0, width, 2) / width))

    from transformers import AutoConfig
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    scaling: Any = ROPE_INIT_FUNCTIONS[rope["rope_type"]]
    layer_type = kind if kind in config["rope_parameters"] else None
    return Rotary(*scaling(AutoConfig.for_model(**config), layer_type=layer_type))
