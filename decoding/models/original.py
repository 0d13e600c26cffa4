"""A checkpoint as transformers and peft load it. Importing this takes seconds."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers

from decoding.errors import InputError
from decoding.models.checkpoint import ADAPTER_CONFIG, Checkpoint
from decoding.models.files import summary


def open_tokenizer(checkpoint: Checkpoint) -> Any:
    # Given no files, transformers would make up a tokenizer that knows no words.
    if not checkpoint.has_vocabulary():
        raise InputError(
            f"{checkpoint.name} has no tokenizer files. "
            "Add them with the tokenizer's save_pretrained."
        )
    try:
        with _quiet():
            return transformers.AutoTokenizer.from_pretrained(
                checkpoint.folder, trust_remote_code=False
            )
    except Exception as error:  # each tokenizer fails in its own way
        checkpoint.check_small_files()
        raise InputError(
            f"The tokenizer of {checkpoint.name} did not load ({summary(error)}). "
            "Save or download its files again; code that comes with a model is never run."
        ) from error


def open_model(checkpoint: Checkpoint, dtype: torch.dtype, merged: bool = False) -> Any:
    """On the CPU. An adapter runs beside the weights, or if `merged` is added into them."""
    model = _open_base(checkpoint, dtype)
    if checkpoint.adapter:
        adapted = _adapt(model, checkpoint.adapter, checkpoint.name)
        with _quiet():
            model = adapted.merge_and_unload() if merged else adapted.get_base_model()
    return model.eval().requires_grad_(False)


def _open_base(checkpoint: Checkpoint, dtype: torch.dtype) -> Any:
    # transformers can fetch compiled kernels from the hub. A user's own choice stands.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    kind: Any = transformers.AutoModelForCausalLM
    if checkpoint.has_encoder:
        kind = transformers.AutoModelForSeq2SeqLM
    try:
        with _quiet(), _without_adapter(checkpoint) as folder:
            model, report = kind.from_pretrained(
                folder,
                dtype=dtype,
                trust_remote_code=False,
                weights_only=True,
                attn_implementation=None,  # a configuration's own can name code on the hub
                experts_implementation=None,
                output_loading_info=True,
            )
    except Exception as error:  # each architecture and file format fails in its own way
        checkpoint.tensors()  # names a damaged file, if that is the cause
        raise InputError(
            f"transformers could not load {checkpoint.name} ({summary(error)}). If its files are "
            "whole, wrap it as model=module:factory: code that comes with a model is never run."
        ) from error
    # transformers computes sinusoidal tables, and fills any other gap with random numbers.
    tables = [name for name, part in model.named_modules() if "Sinusoidal" in type(part).__name__]
    if missing := set(report["missing_keys"]) - {f"{name}.weight" for name in tables}:
        raise InputError(
            f"{checkpoint.name} has no tensor {min(missing)}, which it needs to generate text. "
            "Save or download the whole model again."
        )
    return model


@contextmanager
def _without_adapter(checkpoint: Checkpoint) -> Iterator[Path]:
    """Finding one, transformers would apply it and say nothing of the base's missing tensors."""
    if not checkpoint.has(ADAPTER_CONFIG):
        yield checkpoint.folder
        return
    with TemporaryDirectory() as view:
        for path in checkpoint.folder.absolute().iterdir():
            if path.name != ADAPTER_CONFIG:
                Path(view, path.name).symlink_to(path)
        yield Path(view)


def _adapt(model: Any, adapter: Checkpoint, base: str) -> Any:
    from peft import PeftModel

    try:
        with _quiet():
            # Of tensors that fit no layer, peft only warns, and the base would run unchanged.
            warnings.filterwarnings("error", ".*adapter keys")
            return PeftModel.from_pretrained(model, adapter.folder, torch_device="cpu")
    except Exception as error:
        raise InputError(
            f"peft could not apply the adapter in {adapter.name} to {base} ({summary(error)}). "
            "Check that this is its base, or save the result of merge_and_unload and give that."
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Without progress bars, loading reports and warnings: we say what matters of them."""
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()
