"""TorchLingo checkpoints, opened by TorchLingo's own loader and decoded incrementally here."""

import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from decoding.errors import InputError
from decoding.hashes import file_hash, fingerprint
from decoding.models.files import changed, check_file, reading, weight_hashes
from decoding.models.lstm import LstmNetwork
from decoding.models.options import LoadOptions
from decoding.models.token_bytes import from_texts
from decoding.models.tokenizer import DEFAULT_SOURCE_LIMIT, Frame, FramedTokenizer
from decoding.prompts import PLACEHOLDER
from decoding.protocol import Model, Network, Spelling, TokenRules
from decoding.stamps import Stamp, stamps
from decoding.transformer.network import TransformerNetwork
from decoding.transformer.weights import (
    Affine,
    Attention,
    FeedForward,
    Layer,
    Stack,
    TransformerWeights,
)

# TorchLingo lets an output grow past the length that the model was trained on.
_OUTPUT_POSITIONS = 1_024


def load_torchlingo(path: Path, pieces: list[Path], options: LoadOptions) -> Model:
    """`pieces` are SentencePiece models: none, one for both sides, or source and target."""
    check_file(path)
    before = _stamps(path, pieces)
    (module, source, target), used = _open(path, pieces)
    hashes = [file_hash(file) for file in (path, *used)]
    after = _stamps(path, pieces)
    if any(before.get(file) != after.get(file) for file in (path, *used)):
        raise changed(str(path))
    model = _load(module, source, target, hashes, options)
    named = f", vocabulary from {' and '.join(file.name for file in used)}" if used else ""
    files = {"model": str(path.resolve()), "vocabulary_files": [str(f.resolve()) for f in used]}
    return replace(
        model,
        description=model.description + named,
        origins=(path, *used, path.with_suffix(".model")),
        framing={**model.framing, **files},
    )


def load_torchlingo_in_memory(name: str, module: Any, given: Any, options: LoadOptions) -> Model:
    """`given` is one vocabulary for both sides, or the source's and the target's."""
    from torchlingo.data_processing.vocab import BaseVocab

    sides = list(given) if isinstance(given, tuple | list) else [given, given]
    if len(sides) != 2 or not all(isinstance(side, BaseVocab) for side in sides):
        raise InputError(f"{name} needs its vocabularies, as tokenizer=(src_vocab, tgt_vocab).")
    sizes = [module.model_config[f"{side}_vocab_size"] for side in ("src", "tgt")]
    if (found := list(map(len, sides))) != sizes:
        raise InputError(
            f"{name} has {sizes[0]:,} source and {sizes[1]:,} target tokens, but tokenizer= has "
            f"{found[0]:,} and {found[1]:,}. Give its own, as tokenizer=(src_vocab, tgt_vocab)."
        )
    tokens = [(type(side).__name__, side.indices_to_tokens(range(len(side)))) for side in sides]
    content = weight_hashes(module), module.model_config, tokens, sides[1].eos_idx
    model = _load(deepcopy(module).cpu().float().eval(), sides[0], sides[1], content, options)
    save_with = (
        'Save it first: torchlingo.checkpoint.save_checkpoint("saved_model.pt", model, '
        "src_vocab=..., tgt_vocab=...)."
    )
    files = {"model": "saved_model.pt", "vocabulary_files": [], "save_with": save_with}
    return replace(model, framing={**model.framing, **files, "in_memory": True})


def _load(module: Any, source: Any, target: Any, content: object, options: LoadOptions) -> Model:
    network: Network
    if hasattr(module, "transformer"):
        limit, positions = module.max_seq_length, max(module.max_seq_length, _OUTPUT_POSITIONS)
        network = TransformerNetwork(_weights(module, positions), options.device, options.precision)
        description = "TorchLingo Transformer on the fast incremental decoder"
    else:
        options.require_precision("a TorchLingo LSTM", "fp32")
        limit, positions = DEFAULT_SOURCE_LIMIT, None
        network = LstmNetwork(module, options.device)
        description = "TorchLingo LSTM on the incremental LSTM decoder"
    frame = Frame(
        options.template or PLACEHOLDER,
        columns=options.columns,
        before=(source.sos_idx,),
        after=(source.eos_idx,),
        start=(target.sos_idx,),
        source_limit=limit,
        positions=positions,
    )
    rules = TokenRules(eos=(target.eos_idx,))
    return Model(
        network,
        FramedTokenizer(_Vocabularies(source, target), frame, options.truncate),
        rules,
        generation={},
        description=description,
        fingerprint=fingerprint(content, frame),
        preset="torchlingo",
        size=network.size,
        framing={
            "kind": "torchlingo",
            "architecture": "lstm" if isinstance(network, LstmNetwork) else "transformer",
            **frame.as_json(rules, options.truncate),
        },
    )


def _stamps(path: Path, pieces: list[Path]) -> dict[Path, Stamp]:
    """Of all files that may be read."""
    files = [path, *(pieces or path.parent.glob("*.model"))]
    readable = (file for file in files if os.access(file, os.R_OK))
    return {Path(stamp.path): stamp for stamp in stamps(readable)}


def _open(path: Path, pieces: list[Path]) -> tuple[Any, list[Path]]:
    """The model with its two vocabularies, and the SentencePiece files that were used."""
    try:
        from torchlingo.checkpoint import load_model  # reads with weights_only: runs no code
        from torchlingo.data_processing.vocab import SentencePieceVocab
    except ImportError as error:
        raise InputError(
            f"{path} is read as a TorchLingo checkpoint, which needs the torchlingo extra: "
            "pip install torchlingo"
        ) from error

    given = []
    for file in pieces:
        with reading(file):
            given.append(SentencePieceVocab(str(file)))
    sides: dict[str, Any] = {"src_vocab": given[0], "tgt_vocab": given[-1]} if given else {}
    with reading(path):
        try:
            return load_model(path, "cpu", **sides), pieces
        except ValueError as error:  # the loader tells its refusals apart only in words
            if "not the settings" in str(error):
                raise InputError(
                    f"{path} does not record a TorchLingo model's settings. Save it again with "
                    "torchlingo.checkpoint.save_checkpoint, or for another kind of model use "
                    "model=module:factory."
                ) from error
            if "is not the vocabulary" in str(error):
                raise InputError(f"{path}: {error} {_how_to_name_pieces(path)}") from error
            if pieces or "carries no" not in str(error):
                raise
    return _open(path, [_pieces_beside(path)])


def _pieces_beside(path: Path) -> Path:
    namesake = path.with_suffix(".model")
    found = [namesake] if namesake.is_file() else sorted(path.parent.glob("*.model"))
    if len(found) != 1:
        raise InputError(
            f"{path} holds no vocabulary, and its folder has {len(found)} SentencePiece models. "
            + _how_to_name_pieces(path)
        )
    return found[0]


def _how_to_name_pieces(path: Path) -> str:
    return f"Name its own: model={path}+spm.model, or model={path}+source.model+target.model."


class _Vocabularies:
    def __init__(self, source: Any, target: Any) -> None:
        self._source = source
        self._target = target

    def split(self, texts: list[str]) -> list[list[int]]:
        return [self._source.encode(text, add_special_tokens=False) for text in texts]

    def join(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        pad = self._target.pad_idx  # TorchLingo's text ends at the first padding
        kept = (ids[: ids.index(pad)] if pad in ids else ids for ids in outputs)
        return [self._target.decode(list(ids)).strip() for ids in kept]

    def spelling(self) -> Spelling:
        return from_texts(len(self._target), self.join)

    def spell(self, tokens: Sequence[int]) -> str:
        pieces = self._source.indices_to_tokens(list(tokens))
        is_marked = any(piece.startswith("▁") for piece in pieces)  # as SentencePiece marks spaces
        return "".join(pieces).replace("▁", " ") if is_marked else " ".join(pieces)


@torch.no_grad()
def _weights(module: Any, positions: int) -> TransformerWeights:
    """From a model built on `torch.nn.Transformer`."""
    table = module.pos_encoding(torch.zeros(1, positions, module.d_model))[0]

    def stack(side: Any, embedding: nn.Embedding) -> Stack:
        return Stack(
            embedding=embedding.weight.detach(),
            layers=tuple(map(_layer, side.layers)),
            heads=module.transformer.nhead,
            embedding_scale=module.d_model**0.5,
            positions=table,
            final_norm=_affine(side.norm),
        )

    return TransformerWeights(
        encoder=stack(module.transformer.encoder, module.src_tok_emb),
        decoder=stack(module.transformer.decoder, module.tgt_tok_emb),
        projection=_affine(module.generator),
        activation="relu",
        norm="layer",
        norm_epsilon=module.transformer.encoder.norm.eps,
        norm_first=module.norm_first,
        scale_attention=True,
    )


def _layer(layer: Any) -> Layer:
    is_decoder = isinstance(layer, nn.TransformerDecoderLayer)
    last_norm = layer.norm3 if is_decoder else layer.norm2
    return Layer(
        attention=_attention(layer.self_attn, layer.norm1),
        cross_attention=_attention(layer.multihead_attn, layer.norm2) if is_decoder else None,
        feed_forward=FeedForward(*map(_affine, (last_norm, layer.linear1, layer.linear2))),
    )


def _attention(attention: nn.MultiheadAttention, norm: Any) -> Attention:
    weights, biases = attention.in_proj_weight.detach(), attention.in_proj_bias.detach()
    query, key, value = map(Affine, weights.chunk(3), biases.chunk(3))
    return Attention(_affine(norm), query, key, value, _affine(attention.out_proj))


def _affine(module: Any) -> Affine:
    return Affine(module.weight.detach(), module.bias.detach())
