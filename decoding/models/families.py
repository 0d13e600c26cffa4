"""The Hugging Face architectures that the fast decoder knows."""

from functools import cache, partial
from typing import NamedTuple

import torch

from decoding.errors import InputError
from decoding.models import bart, t5
from decoding.models.agreement import decoder_agrees
from decoding.models.checkpoint import Checkpoint, Tensors
from decoding.models.files import is_out_of_memory
from decoding.models.options import LoadOptions
from decoding.models.tokenizer import Frame
from decoding.protocol import Network
from decoding.transformer.network import TransformerNetwork

_FAMILIES = {
    "t5": ("T5", t5),
    "mt5": ("mT5", t5),
    "marian": ("Marian", bart),
    "bart": ("BART", bart),
    "mbart": ("mBART", bart),
    "m2m_100": ("M2M100/NLLB", bart),
}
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
    is_known = _is_known(checkpoint)
    if is_known and (opened := _open_fast(checkpoint, frame, options)):
        return opened

    from decoding.models.general import load_general

    kind = "encoder-decoder" if checkpoint.has_encoder else "decoder-only"
    path = f"{checkpoint.config['model_type']} ({kind}) on the general adapter"
    reason = "since the fast decoder disagreed with " if is_known else ""
    description = f"{path}, {reason}its own forward pass"
    network = load_general(checkpoint, options, description)
    return Opened(network, description, ("general adapter",) if is_known else ())


def _is_known(checkpoint: Checkpoint) -> bool:
    config = checkpoint.config
    if not checkpoint.has_encoder or config["model_type"] not in _FAMILIES:
        return False
    _, family = _FAMILIES[config["model_type"]]
    return family.activation_name(config) in _ACTIVATIONS


def _open_fast(checkpoint: Checkpoint, frame: Frame, options: LoadOptions) -> Opened | None:
    config = checkpoint.config
    title, family = _FAMILIES[config["model_type"]]
    try:
        tensors = _tensors(checkpoint)
        weights = family.weights(config, tensors, _ACTIVATIONS[family.activation_name(config)])
        plain = cache(partial(TransformerNetwork, weights, "cpu", "fp32"))
        if not decoder_agrees(checkpoint, frame, weights, plain):
            return None
    except Exception as error:  # whether the checkpoint or our reading is at fault, theirs decides
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        return None
    if (options.device, options.precision) == ("cpu", "fp32"):
        network = plain()
    else:
        plain.cache_clear()
        network = TransformerNetwork(weights, options.device, options.precision)
    marks = t5.marks(tensors, options.precision) if family is t5 else ()
    return Opened(network, f"{title} on the fast incremental decoder", marks)


def _tensors(checkpoint: Checkpoint) -> Tensors:
    if not checkpoint.adapter:
        return checkpoint.tensors()
    from decoding.models.original import open_model

    return Tensors(open_model(checkpoint, torch.float32, merged=True).state_dict())
