"""Open whatever `model=` names. `docs/models.md` lists the kinds."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from decoding.errors import InputError
from decoding.hardware import (
    explaining_gpu_errors,
    is_out_of_memory,
    usable_cores,
    without_autocast,
)
from decoding.models.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, WEIGHT_FILES, Checkpoint
from decoding.models.huggingface import load_huggingface
from decoding.models.options import LoadOptions, checked_options
from decoding.protocol import Model

__all__ = ["load_model"]

_IN_A_CHECKPOINT = ("config.json", *WEIGHT_FILES, ADAPTER_CONFIG, *ADAPTER_WEIGHTS)
_HUGGING_FACE = {"transformers", "peft"}
_PARALLEL = nn.DataParallel, nn.parallel.DistributedDataParallel
_FACTORY = re.compile(r"(\w[\w.]*|.+\.py):\w+")
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?(@.+)?")


def load_model(
    name: str | os.PathLike[str] | object,
    *,
    tokenizer: Any = None,
    langs: str | None = None,
    prompt: str | Sequence[Mapping[str, str]] | None = None,
    device: str = "auto",
    precision: str = "fp32",
    truncate: bool = False,
    earlier: Model | None = None,
) -> Model:
    """A Hugging Face hub id or folder, a TorchLingo checkpoint, or `module:factory`.

    Or such a model itself, which is copied and left as it is. Its `tokenizer` is then that of
    transformers, a processor for speech, or TorchLingo's `(src_vocab, tgt_vocab)`.
    `prompt` is a template with `{source}`, or a list of messages with a `role` and a `content`.
    An `earlier` Hugging Face model of the same files, device and precision shares its weights.
    """
    with explaining_gpu_errors(device):
        options = checked_options(langs, prompt, device, precision, truncate)
    is_named = isinstance(name, str | os.PathLike)
    if is_named and tokenizer is not None:
        raise InputError(f"tokenizer= is for a model in memory, and {name} comes with its own.")
    label = str(name) if is_named else f"{type(name).__name__} in memory"
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(usable_cores())
        # Libraries draw random weights before they read the real ones.
        with (
            explaining_gpu_errors(options.device),
            torch.random.fork_rng(devices=[]),
            without_autocast(options.device),
        ):
            if is_named:
                return _load(label, options, earlier)
            return _load_object(label, name, tokenizer, options, earlier)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        elsewhere = "" if options.device == "cpu" else ", device=cpu"
        narrower = ", precision=bf16" if options.precision == "fp32" else ""
        raise InputError(
            f"Memory ran out while loading {label}. "
            f"Close other programs, or try a smaller model{narrower}{elsewhere} or more memory."
        ) from error
    finally:
        torch.set_num_threads(threads)


def _load_object(
    name: str, model: Any, tokenizer: Any, options: LoadOptions, earlier: Model | None
) -> Model:
    while isinstance(model, _PARALLEL) or hasattr(model, "_orig_mod"):  # torch.compile's
        model = model.module if isinstance(model, _PARALLEL) else model._orig_mod
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    if hasattr(model, "detokenize") or (hasattr(model, "start") and tokenizer is None):
        from decoding.models.own_model import load_custom_in_memory

        if tokenizer is not None:
            raise InputError(f"{name} has its own tokenize and detokenize. Leave tokenizer= out.")
        return load_custom_in_memory(name, model, options)
    if hasattr(model, "config") and isinstance(model, nn.Module) and _HUGGING_FACE & {*packages}:
        from decoding.models.in_memory import load_in_memory

        return load_in_memory(name, model, tokenizer, options, earlier)
    if packages[0] == "torchlingo" and hasattr(model, "model_config"):  # a subclass may differ
        from decoding.models.torchlingo import load_torchlingo_in_memory

        return load_torchlingo_in_memory(name, model, tokenizer, options)
    raise InputError(
        f"model= is a {type(model).__name__}. Give a name, a transformers, peft or TorchLingo "
        "model, or your own with start, eos, tokenize, detokenize and next_logits (docs/models.md)."
    )


def _load(name: str, options: LoadOptions, earlier: Model | None) -> Model:
    # Each kind is imported only when asked for: some take seconds.
    path = Path(name).expanduser()
    if name and path.is_dir():
        return load_huggingface(Checkpoint(name, path), options, earlier)
    if path.is_file() and path.name in _IN_A_CHECKPOINT:
        return load_huggingface(Checkpoint(name, path.parent), options, earlier)
    files = [path] if path.is_file() else [Path(part).expanduser() for part in name.split("+", 2)]
    if files[0].is_file():
        from decoding.models.torchlingo import load_torchlingo

        return load_torchlingo(files[0], files[1:], options)
    if _FACTORY.fullmatch(name):
        from decoding.models.own_model import load_custom

        return load_custom(name, options)
    if _HUB_ID.fullmatch(name) and path.suffix not in (".pt", ".pth", ".ckpt"):
        from decoding.models.hub import fetch

        return load_huggingface(fetch(name), options, earlier)
    raise InputError(
        f"model={name}: there is no such file or folder. "
        "Give a Hugging Face id or folder, a TorchLingo checkpoint, or module:factory."
    )
