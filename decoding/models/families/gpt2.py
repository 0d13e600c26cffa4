"""GPT-2 as `TransformerWeights`."""

from typing import Any

from decoding.models.checkpoint import Tensors
from decoding.transformer.weights import (
    Affine,
    Attention,
    FeedForward,
    Layer,
    Layers,
    Stack,
    TransformerWeights,
)

Config = dict[str, Any]  # with transformers' defaults filled in


def activation_name(config: Config) -> str:
    return config["activation_function"]


def weights(config: Config, tensors: Tensors, activation: Any) -> TransformerWeights:
    scale = (config["n_embd"] // config["n_head"]) ** -0.5 if config["scale_attn_weights"] else 1.0

    def linear(name: str, parts: int = 1) -> list[Affine]:
        """They are stored [in, out], and the query, key and value as one."""
        weights, biases = tensors.first(f"{name}.weight").T, tensors.first(f"{name}.bias")
        return list(map(Affine, weights.chunk(parts), biases.chunk(parts)))

    def layer(index: int) -> Layer:
        name = f"h.{index}"
        query, key, value = linear(f"{name}.attn.c_attn", 3)
        [output], [up], [down] = (
            linear(f"{name}.{part}") for part in ("attn.c_proj", "mlp.c_fc", "mlp.c_proj")
        )
        own_scale = scale / (index + 1) if config["scale_attn_by_inverse_layer_idx"] else scale
        return Layer(
            Attention(tensors.affine(f"{name}.ln_1"), query, key, value, output, scale=own_scale),
            FeedForward(tensors.affine(f"{name}.ln_2"), up, down),
        )

    tied = ("wte.weight",) if config["tie_word_embeddings"] else ()
    return TransformerWeights(
        encoder=None,
        decoder=Stack(
            embedding=tensors.first("wte.weight", "lm_head.weight"),
            layers=Layers(layer, range(config["n_layer"])),
            heads=config["n_head"],
            positions=tensors.first("wpe.weight"),
            final_norm=tensors.affine("ln_f"),
        ),
        projection=Affine(tensors.first("lm_head.weight", *tied)),
        activation=activation,
        norm="layer",
        norm_epsilon=config["layer_norm_epsilon"],
        norm_first=True,
        scale_attention=True,
    )
