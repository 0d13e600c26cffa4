"""Hugging Face models: on our own decoder where it knows the family, else on their forward pass."""

from decoding.errors import InputError
from decoding.models import bart, t5
from decoding.models.checkpoint import WEIGHT_FILES, Checkpoint
from decoding.models.files import fingerprint
from decoding.models.framing import frame_decoder_only, frame_encoder_decoder
from decoding.models.generation import read_generation
from decoding.models.options import PLACEHOLDER, LoadOptions
from decoding.models.tokenizer import FramedTokenizer
from decoding.models.vocabularies import open_vocabulary
from decoding.protocol import Model, Network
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


def load_huggingface(checkpoint: Checkpoint, options: LoadOptions) -> Model:
    _check_folder(checkpoint)
    config = checkpoint.config
    has_encoder = bool(config.get("is_encoder_decoder", config["model_type"] in _FAMILIES))
    if not has_encoder:
        _check_language_model(checkpoint)
    generation = read_generation(checkpoint, has_encoder)
    vocabulary = open_vocabulary(checkpoint)
    if has_encoder:
        frame, generation = frame_encoder_decoder(checkpoint, vocabulary, generation, options)
        prompting = f"prompt {frame.template!r}" if frame.template != PLACEHOLDER else ""
    else:
        frame, prompting = frame_decoder_only(checkpoint, vocabulary, generation, options)
    tokenizer = FramedTokenizer(vocabulary, frame, options.truncate)
    network, description = _network(checkpoint, has_encoder, options)
    if prompting:
        description += f", {prompting}"
    if generation.settings:
        asked = (f"{key}={value}".lower() for key, value in generation.settings.items())
        description += f"; the checkpoint asks for {' '.join(asked)}"
    return Model(
        network,
        tokenizer,
        generation.rules,
        generation.settings,
        description,
        fingerprint(checkpoint.hashes(), frame, generation.rules),
        checkpoint.revision,
        preset="transformers",
        framing={
            "kind": "huggingface",
            "model": checkpoint.location,
            "tokenizer": checkpoint.location,
            "adapter": None,
            "hidden": sorted(getattr(vocabulary, "hidden", ())),
            **frame.as_json(generation.rules, options.truncate),
        },
    )


def _check_folder(checkpoint: Checkpoint) -> None:
    if not checkpoint.has("config.json") or "model_type" not in checkpoint.config:
        raise InputError(
            f"{checkpoint.name} has no config.json that names a model_type. "
            "Give the folder that the model's save_pretrained wrote."
        )
    if not checkpoint.weight_files():
        raise InputError(
            f"{checkpoint.name} has no weights ({' or '.join(WEIGHT_FILES)}). "
            "Add them with the model's save_pretrained."
        )


def _check_language_model(checkpoint: Checkpoint) -> None:
    """transformers would put a decoder's head on an encoder such as BERT, and write nonsense."""
    stated = checkpoint.config.get("architectures")
    if stated and not stated[0].endswith(("CausalLM", "LMHeadModel", "Generation", "Decoder")):
        raise InputError(
            f"{checkpoint.name} is a {stated[0]}, which does not generate text. "
            "Give an encoder-decoder or a decoder-only language model."
        )


def _network(
    checkpoint: Checkpoint, has_encoder: bool, options: LoadOptions
) -> tuple[Network, str]:
    config = checkpoint.config
    if has_encoder and config["model_type"] in _FAMILIES and "quantization_config" not in config:
        title, family = _FAMILIES[config["model_type"]]
        try:
            activation = _ACTIVATIONS.get(family.activation_name(config))
            weights = activation and family.weights(config, checkpoint.tensors(), activation)
        except KeyError as error:
            raise InputError(f"config.json of {checkpoint.name} lacks {error}. Add it.") from error
        if weights:
            network = TransformerNetwork(weights, options.device, options.precision)
            return network, f"{title} on the fast incremental decoder"

    from decoding.models.general import load_general

    kind = "encoder-decoder" if has_encoder else "decoder-only"
    description = f"{config['model_type']} ({kind}) on the general adapter, its own forward pass"
    return load_general(checkpoint, has_encoder, options), description
