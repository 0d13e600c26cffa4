"""The Hugging Face architectures that the fast decoder knows."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import torch

from decoding.errors import InputError
from decoding.hardware import is_out_of_memory
from decoding.models.checkpoint import Checkpoint, Tensors
from decoding.models.families import bart, gpt2, llama, t5, whisper
from decoding.models.options import LoadOptions
from decoding.models.parity_check import decoder_agrees, every_layer_agrees
from decoding.models.tokenizer import Frame
from decoding.protocol import Network
from decoding.transformer.audio_encoder import AudioNetwork
from decoding.transformer.network import TransformerNetwork
from decoding.transformer.weights import TransformerWeights

_FAMILIES = {
    "t5": ("T5", t5),
    "mt5": ("mT5", t5),
    "marian": ("Marian", bart),
    "bart": ("BART", bart),
    "mbart": ("mBART", bart),
    "m2m_100": ("M2M100/NLLB", bart),
    "whisper": ("Whisper", whisper),
}
_LANGUAGE_MODELS = {
    "llama": ("Llama", llama),
    "mistral": ("Mistral", llama),
    "qwen2": ("Qwen 2", llama),
    "qwen3": ("Qwen 3", llama),
    "gemma2": ("Gemma 2", llama),
    "gemma3": ("Gemma 3", llama),
    "gemma3_text": ("Gemma 3", llama),
    "gpt2": ("GPT-2", gpt2),
}
# A model with larger files is never held whole in float32, unless that is asked for.
_SMALL_BYTES, _SMALL_ENCODER_DECODER_BYTES = 2**27, 2**30
_ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


class Opened(NamedTuple):
    network: Network
    description: str
    # Join the fingerprint, to keep these outputs from those of another reading of the same files.
    marks: tuple[str, ...] = ()


def open_network(checkpoint: Checkpoint, frame: Frame, options: LoadOptions) -> Opened:
    """The fast decoder if it gives the model's own scores, and else the general adapter."""
    config = _known_config(checkpoint)
    if config and (opened := _open_fast(checkpoint, config, frame, options)):
        return opened

    if checkpoint.is_whisper:
        from decoding.models.pretrained import open_model

        open_model(checkpoint, torch.float32)  # which names what is missing or damaged
        raise InputError(
            f"{checkpoint.name} is a variant of Whisper that the decoder here does not reproduce."
        )

    from decoding.models.forward_pass import load_general

    kind = "encoder-decoder" if checkpoint.has_encoder else "decoder-only"
    path = f"{checkpoint.config['model_type']} ({kind}) on the general adapter"
    reason = "since the fast decoder disagreed with " if config else ""
    description = f"{path}, {reason}its own forward pass"
    network = load_general(checkpoint, options, description)
    # Without the mark, a store may hold outputs of weights that were overwritten during a sweep.
    return Opened(network, description, ("general adapter, unmapped weights",))


def _family(checkpoint: Checkpoint) -> tuple[str, Any]:
    families = _FAMILIES if checkpoint.has_encoder else _LANGUAGE_MODELS
    return families.get(checkpoint.config["model_type"], ("", None))


def _known_config(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """What the family's mapping reads, if the fast decoder can do all that it asks for."""
    _, family = _family(checkpoint)
    if family is None:
        return None
    with suppress(Exception):  # the general adapter will name what is wrong with it
        config = checkpoint.config
        if not checkpoint.has_encoder:
            from decoding.models.pretrained import text_config

            config = text_config(checkpoint)
        if family is not llama or llama.is_supported(config):
            return config if family.activation_name(config) in _ACTIVATIONS else None
    return None


def _open_fast(
    checkpoint: Checkpoint, config: dict[str, Any], frame: Frame, options: LoadOptions
) -> Opened | None:
    title, family = _family(checkpoint)

    def mapping(config: dict[str, Any], tensors: Tensors) -> TransformerWeights:
        return family.weights(config, tensors, _ACTIVATIONS[family.activation_name(config)])

    small = _SMALL_ENCODER_DECODER_BYTES if checkpoint.has_encoder else _SMALL_BYTES
    is_large = checkpoint.weight_bytes > small
    kind = AudioNetwork if checkpoint.is_whisper else TransformerNetwork
    try:
        if is_large:
            # Only a language model's layers differ from each other in more than their weights.
            if not (checkpoint.has_encoder or every_layer_agrees(checkpoint, frame, mapping)):
                return None
            first, depth = _first_layers(mapping(config, checkpoint.tensors()))
            build = partial(kind, first, "cpu", "fp32")
            if not decoder_agrees(checkpoint, frame, first, build, depth):
                return None
            del first, build
        tensors = _tensors(checkpoint, getattr(torch, checkpoint.dtype if is_large else "float32"))
        weights = mapping(config, tensors)
        plain = cache(partial(kind, weights, "cpu", "fp32"))
        if not (is_large or decoder_agrees(checkpoint, frame, weights, plain)):
            return None
    except Exception as error:  # whether the checkpoint or our reading is at fault, theirs decides
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        return None
    try:
        if (options.device, options.precision) == ("cpu", "fp32"):
            network = plain()
        else:
            plain.cache_clear()
            network = kind(weights, options.device, options.precision)
    except KeyError:  # a later layer lacks a tensor, which the general adapter will name
        return None
    marks = t5.marks(tensors, options.precision) if family is t5 else ()
    return Opened(network, f"{title} on the fast incremental decoder", marks)


def _first_layers(weights: TransformerWeights) -> tuple[TransformerWeights, int]:
    """Two, or up to six if it takes those to have layers both with and without a window."""
    windows = [layer.attention.window for layer in weights.decoder.layers[:6]]
    depth = max(2, *(windows.index(window) + 1 for window in windows))
    encoder = weights.encoder and replace(weights.encoder, layers=weights.encoder.layers[:depth])
    decoder = replace(weights.decoder, layers=weights.decoder.layers[:depth])
    return replace(weights, encoder=encoder, decoder=decoder), depth


def _tensors(checkpoint: Checkpoint, dtype: torch.dtype) -> Tensors:
    if not checkpoint.adapter:
        return checkpoint.tensors()
    from decoding.models.pretrained import merged_tensors

    return merged_tensors(checkpoint, dtype)
