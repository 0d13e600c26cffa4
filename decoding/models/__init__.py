"""Open whatever `model=` names. `docs/models.md` lists the kinds."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from decoding.errors import InputError
from decoding.hardware import explaining_gpu_errors, is_out_of_memory, usable_cores
from decoding.models.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, WEIGHT_FILES, Checkpoint
from decoding.models.huggingface import load_huggingface
from decoding.models.options import LoadOptions, checked_options
from decoding.protocol import Model

__all__ = ["load_model"]

_IN_A_CHECKPOINT = ("config.json", *WEIGHT_FILES, ADAPTER_CONFIG, *ADAPTER_WEIGHTS)
_FACTORY = re.compile(r"(\w[\w.]*|.+\.py):\w+")
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?(@.+)?")


def load_model(
    name: str | os.PathLike[str],
    *,
    langs: str | None = None,
    prompt: str | Sequence[Mapping[str, str]] | None = None,
    device: str = "auto",
    precision: str = "fp32",
    truncate: bool = False,
    earlier: Model | None = None,
) -> Model:
    """A Hugging Face hub id or folder, a TorchLingo checkpoint, or `module:factory`.

    `prompt` is a template with `{source}`, or a list of messages with a `role` and a `content`.
    An `earlier` Hugging Face model of the same files, device and precision shares its weights.
    """
    with explaining_gpu_errors(device):
        options = checked_options(langs, prompt, device, precision, truncate)
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(usable_cores())
        # Libraries draw random weights before they read the real ones.
        with explaining_gpu_errors(options.device), torch.random.fork_rng(devices=[]):
            return _load(os.fspath(name), options, earlier)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        elsewhere = "" if options.device == "cpu" else ", device=cpu"
        narrower = ", precision=bf16" if options.precision == "fp32" else ""
        raise InputError(
            f"Memory ran out while loading {name}. "
            f"Close other programs, or try a smaller model{narrower}{elsewhere} or more memory."
        ) from error
    finally:
        torch.set_num_threads(threads)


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
        from decoding.models.custom import load_custom

        return load_custom(name, options)
    if _HUB_ID.fullmatch(name) and path.suffix not in (".pt", ".pth", ".ckpt"):
        from decoding.models.hub import fetch

        return load_huggingface(fetch(name), options, earlier)
    raise InputError(
        f"model={name}: there is no such file or folder. "
        "Give a Hugging Face id or folder, a TorchLingo checkpoint, or module:factory."
    )
