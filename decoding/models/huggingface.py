"""Hugging Face models: on our own decoder where it knows the family, else on their forward pass."""

from os.path import getmtime

import torch

from decoding.errors import InputError
from decoding.hashes import fingerprint
from decoding.models.adapters import base_with_adapter
from decoding.models.checkpoint import ADAPTER_CONFIG, WEIGHT_FILES, Checkpoint
from decoding.models.ctc_loader import load_ctc
from decoding.models.families.whisper import WhisperTokenizer, frame_whisper, whisper_framing
from decoding.models.fast_decoder import open_network
from decoding.models.generation import read_generation
from decoding.models.options import DTYPES, LoadOptions
from decoding.models.parity_check import CheckedVocabulary
from decoding.models.prompt_format import frame_decoder_only, frame_encoder_decoder
from decoding.models.tokenizer import FramedTokenizer
from decoding.models.vocabularies import HubVocabulary, TransformersVocabulary, read_directly
from decoding.prompts import PLACEHOLDER
from decoding.protocol import Model


def load_huggingface(
    checkpoint: Checkpoint, options: LoadOptions, earlier: Model | None = None
) -> Model:
    if checkpoint.has(ADAPTER_CONFIG):
        checkpoint = base_with_adapter(checkpoint)
    with checkpoint.unchanged():
        _check_folder(checkpoint)
        if checkpoint.is_ctc:
            return load_ctc(checkpoint, options)
        return _load_generative(checkpoint, options, earlier)


def _load_generative(checkpoint: Checkpoint, options: LoadOptions, earlier: Model | None) -> Model:
    if not checkpoint.has_encoder:
        _check_language_model(checkpoint)
    if not checkpoint.is_whisper:
        options.require_pair(checkpoint.name)
    generation = read_generation(checkpoint, checkpoint.has_encoder)
    vocabulary, marks = _open_vocabulary(checkpoint)
    if checkpoint.is_whisper:
        frame, generation = frame_whisper(checkpoint, vocabulary, generation, options)
        prompting = ""
    elif checkpoint.has_encoder:
        frame, generation = frame_encoder_decoder(checkpoint, vocabulary, generation, options)
        prompting = f"prompt {frame.template!r}" if frame.template != PLACEHOLDER else ""
    else:
        frame, prompting = frame_decoder_only(checkpoint, vocabulary, generation, options)
    kind = WhisperTokenizer if checkpoint.is_whisper else FramedTokenizer
    tokenizer = kind(vocabulary, frame, options.truncate)
    made_from, adapter = (*checkpoint.hashes, options.device, options.precision), checkpoint.adapter
    lent = earlier.lends.get(made_from) if earlier else None
    opened = lent or open_network(checkpoint, frame, options)

    adapting = f"with an adapter on {checkpoint.name}" if adapter else ""
    description = ", ".join(filter(None, (opened.description, adapting, prompting)))
    if DTYPES.get(options.precision) != getattr(torch, checkpoint.dtype, ""):
        description += (
            f"; runs in {options.precision} but is stored in {checkpoint.dtype}, "
            "which transformers would use"
        )
    if generation.settings:
        asked = (f"{k}={'true' if v is True else v}" for k, v in generation.settings.items())
        description += f"; the checkpoint asks for {' '.join(asked)}"
    return Model(
        opened.network,
        tokenizer,
        generation.rules,
        generation.settings | generation.by_preset,
        description,
        fingerprint(checkpoint.hashes, frame.as_stored(), generation.rules, *marks, *opened.marks),
        (adapter or checkpoint).revision,
        preset="transformers",
        framing={
            "kind": "huggingface",
            "architecture": checkpoint.config["model_type"],
            "vocabulary_size": frame.embeddings,
            "pad": generation.pad,
            "bos": generation.bos,
            "model": checkpoint.location,
            "tokenizer": checkpoint.tokenizer_home.location,
            "adapter": adapter and adapter.location,
            "hidden": sorted(getattr(vocabulary, "hidden", ())),
            **frame.as_json(generation.rules, options.truncate),
            **(whisper_framing(checkpoint, frame, generation) if checkpoint.is_whisper else {}),
        },
        lends={made_from: opened},
        origins=checkpoint.origins,
        size=opened.network.size,
        reads_audio=checkpoint.is_whisper,
    )


def _open_vocabulary(checkpoint: Checkpoint) -> tuple[HubVocabulary, tuple[str, ...]]:
    """Also its marks for the fingerprint. Splitting needs none: stores key on a source's tokens."""
    home = checkpoint.tokenizer_home
    if not home.keeps_notes or (ours := read_directly(home)) is None:
        return TransformersVocabulary(home), ()
    checked = CheckedVocabulary(home, ours, checkpoint.config.get("decoder_vocab_size"))
    return checked, () if checked.joins_alike else ("transformers' detokenizer",)


def _check_folder(checkpoint: Checkpoint) -> None:
    if not checkpoint.has("config.json") or "model_type" not in checkpoint.config:
        configs = ("*/config.json", f"*/{ADAPTER_CONFIG}")  # a Trainer's checkpoint-500, say
        inside = [path.parent for each in configs for path in checkpoint.folder.glob(each)]
        example = f", such as {max(inside, key=getmtime)}" if inside else ""
        raise InputError(
            f"{checkpoint.name} has no config.json that names a model_type. "
            f"Give the folder that the model's save_pretrained wrote{example}."
        )
    if not checkpoint.has_weights:
        raise InputError(
            f"{checkpoint.name} has no weights ({' or '.join(WEIGHT_FILES)}). "
            "Add them with the model's save_pretrained."
        )
    # Given no files, transformers would make up a tokenizer that knows no words.
    if not checkpoint.tokenizer_home.has_vocabulary():
        raise InputError(
            f"{checkpoint.name} has no tokenizer files. Add the tokenizer that it was trained "
            f"with: AutoTokenizer.from_pretrained(BASE).save_pretrained({str(checkpoint.folder)!r})"
        )
    if "quantization_config" in checkpoint.config:
        raise InputError(
            f"{checkpoint.name} is stored quantized (quantization_config), which needs code that "
            "is not run here. Use its unquantized weights, or wrap it as model=module:factory."
        )


def _check_language_model(checkpoint: Checkpoint) -> None:
    """transformers would put a decoder's head on an encoder such as BERT, and write nonsense."""
    stated = checkpoint.config.get("architectures")
    if stated and not stated[0].endswith(("CausalLM", "LMHeadModel", "Generation", "Decoder")):
        raise InputError(
            f"{checkpoint.name} is a {stated[0]}, which does not generate text. "
            "Give an encoder-decoder or a decoder-only language model."
        )
