"""Random models with the shapes of well-known ones, made without the network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

_SPECIAL = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>"}  # numbered in this order


def _encoder_decoder(width: int, layers: int, vocabulary: int, activation: str) -> dict[str, Any]:
    side = {"layers": layers, "attention_heads": max(width // 64, 1), "ffn_dim": 4 * width}
    sides = {f"{name}_{key}": side[key] for name in ("encoder", "decoder") for key in side}
    return sides | {
        "d_model": width,
        "vocab_size": vocabulary,
        "activation_function": activation,
        "scale_embedding": True,
        "forced_eos_token_id": None,
    }


SHAPES = {
    "opus-mt": ("marian", _encoder_decoder(512, 6, 58_101, "swish")),
    "NLLB-600M": ("m2m_100", _encoder_decoder(1_024, 12, 256_206, "relu")),
    "Llama-1B": (
        "llama",
        {
            "hidden_size": 2_048,
            "intermediate_size": 8_192,
            "num_hidden_layers": 16,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
            "vocab_size": 128_256,
            "tie_word_embeddings": True,
        },
    ),
}


def random_model(shape: str, device: str, toy: bool = False) -> Any:
    """In transformers' form. A `toy` has one layer, and is 16 times narrower."""
    kind, sizes = SHAPES[shape]
    if toy:
        sizes = {
            key: 1 if key.endswith("layers") else max(size // 16, 1) if type(size) is int else size
            for key, size in sizes.items()
        }
    ids = {f"{name}_token_id": list(_SPECIAL).index(name) for name in ("bos", "pad", "eos")}
    ids["decoder_start_token_id"] = ids["eos_token_id"]
    if kind == "marian":  # as in opus-mt, and as CTranslate2's converter expects
        ids["decoder_start_token_id"] = ids["pad_token_id"] = sizes["vocab_size"] - 1
    config = transformers.AutoConfig.for_model(kind, **sizes, **ids)
    auto = transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    with torch.device(device):
        return (auto if kind == "llama" else transformers.AutoModelForSeq2SeqLM).from_config(config)


def save_with_tokenizer(
    model: Any, texts: Sequence[str], folder: Path, dtype: torch.dtype = torch.bfloat16
) -> str:
    """Each word of the texts is a token."""
    splitter, size = pre_tokenizers.Whitespace(), model.config.vocab_size
    words = (word for text in texts for word, _ in splitter.pre_tokenize_str(text))
    tokens = list(dict.fromkeys([*_SPECIAL.values(), *words, *(f"w{n}" for n in range(size))]))
    pad = model.config.pad_token_id
    tokens[1], tokens[pad] = tokens[pad], tokens[1]
    tokenizer = Tokenizer(models.WordLevel(dict(zip(tokens, range(size), strict=False)), "<unk>"))
    tokenizer.pre_tokenizer = splitter
    if model.config.is_encoder_decoder:
        tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 2)])
    special = {f"{name}_token": token for name, token in _SPECIAL.items()}
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)
    wrapped.save_pretrained(folder)
    model.to(dtype).save_pretrained(folder)
    return str(folder)
