"""Reading a model's files: clear errors for bad ones, and no ties to them afterwards."""

import hashlib
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from decoding.errors import InputError

_LFS_POINTER = b"version https://git-lfs"


def check_file(path: Path) -> None:
    """Refuse a file that is missing, or that Git left as a pointer to the real one."""
    try:
        with path.open("rb") as file:
            head = file.read(len(_LFS_POINTER))
    except OSError as error:
        raise InputError(
            f"Cannot open {path}: {error.strerror}. Check the path, or copy the model again."
        ) from error
    if head == _LFS_POINTER:
        raise InputError(
            f"{path} is a Git LFS pointer, not the file itself. "
            "Run `git lfs install && git lfs pull` in its repository."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's failure to parse `path` into a message that names the file."""
    check_file(path)
    try:
        yield
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects that would run code when loaded. "
            "Download it again, or save only tensors and plain data in it."
        ) from error
    except Exception as error:  # the parsers share no narrower class
        raise InputError(
            f"{path} is damaged ({summary(error)}). Download or copy it again."
        ) from error


def summary(error: BaseException) -> str:
    """The start of a library's message, to quote inside one of ours."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line.partition(". ")[0].rstrip(".")[:200] or type(error).__name__


def changed(name: str) -> InputError:
    return InputError(
        f"{name} changed while it was in use. Repeat the command when nothing writes to it, "
        "or give a copy."
    )


def tensor_hash(tensor: Tensor) -> str:
    values = tensor.detach().to_dense().cpu().contiguous().view(-1).view(torch.uint8).numpy()
    return f"{tensor.dtype} {list(tensor.shape)} {hashlib.sha256(values.data).hexdigest()}"


def weight_hashes(model: nn.Module) -> list[tuple[str, str]]:
    named = *model.named_parameters(), *model.named_buffers()
    return [(name, tensor_hash(tensor)) for name, tensor in named]


def unmapped(model: nn.Module) -> nn.Module:
    """transformers leaves weights in the mapped file, where writing to it would change them."""
    for tensor in mapped_tensors(model):
        tensor.data = tensor.data.clone()
    return model


def mapped_tensors(model: nn.Module) -> list[Tensor]:
    """Those whose memory is not torch's own."""
    return [
        tensor
        for tensor in (*model.parameters(), *model.buffers())
        if type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
        if not tensor.untyped_storage().resizable()
    ]
