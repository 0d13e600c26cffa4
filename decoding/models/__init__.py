"""Open whatever `model=` names. `docs/models.md` lists the kinds."""

import os
import re
from pathlib import Path

from decoding.errors import InputError
from decoding.models.checkpoint import Checkpoint
from decoding.models.huggingface import load_huggingface
from decoding.models.options import LoadOptions, checked_options
from decoding.protocol import Model

__all__ = ["load_model"]


def load_model(
    name: str | os.PathLike[str],
    *,
    langs: str = "en-de",
    prompt: str | None = None,
    device: str = "auto",
    precision: str = "fp32",
    truncate: bool = False,
) -> Model:
    """A Hugging Face hub id or folder, a TorchLingo checkpoint, or `module:factory`."""
    options = checked_options(langs, prompt, device, precision, truncate)
    return _load(os.fspath(name), options)


def _load(name: str, options: LoadOptions) -> Model:
    path = Path(name).expanduser()
    if path.is_dir():
        return load_huggingface(Checkpoint(name, path), options)
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?(@.+)?", name):
        raise InputError(f"model={name}: there is no such file or folder.")
    from decoding.models.hub import fetch

    return load_huggingface(fetch(name), options)
