"""Which GPU and how many cores a job can use, and what a device's errors mean."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from joblib import cpu_count

from decoding.errors import InputError

TRITON_SWITCH = "DECODING_SWEEP_TRITON"  # an environment variable: 0 leaves Triton out

# Only torch's own GPU allocator has a class for it. The CPU's, cuBLAS and cuDNN use words.
_NO_MEMORY = re.compile(
    r"allocate memory|out of memory|not enough memory|_ALLOC(ATION)?_FAILED"
    r"|CUBLAS_STATUS_NOT_INITIALIZED",
    re.IGNORECASE,
)
_GPU_LIBRARY = re.compile(r"(?i:CUDA|cuBLAS|cuDNN|NVIDIA)[ _\]]|HIP error")
_OTHER_BUILD = "install a PyTorch build for your GPU from pytorch.org"


def usable_cores() -> int:
    """torch counts the machine's cores, even in a container that may use only a few."""
    return min(torch.get_num_threads(), cpu_count())


def use_threads(count: int) -> None:
    """For PyTorch's operators in the calling thread."""
    torch.get_num_threads()  # or a new thread's first operator would reset the number
    torch.set_num_threads(count)


def auto_device() -> str:
    """What `device=auto` means here: `cuda`, or `cpu`."""
    if not torch.cuda.is_available():
        return "cpu"
    if obstacle := _missing_kernels(torch.cuda.current_device()):
        warnings.warn(f"{obstacle}, so the CPU is used. Or {_OTHER_BUILD}.", stacklevel=1)
        return "cpu"
    return "cuda"


def numbered_gpu(name: str) -> str:
    """A bare `cuda` is the current GPU, which differs between threads."""
    if (count := torch.cuda.device_count()) == 0:
        raise InputError(
            f"device={name}, but PyTorch {torch.__version__} finds no such GPU. "
            f"Use device=cpu, or {_OTHER_BUILD}."
        )
    number = torch.cuda.current_device() if name == "cuda" else int(name.partition(":")[2])
    if number >= count:
        raise InputError(f"device={name}, but the last GPU here is cuda:{count - 1}.")
    if obstacle := _missing_kernels(number):
        raise InputError(f"{obstacle}. Use device=cpu, or {_OTHER_BUILD}.")
    return f"cuda:{number}"


def _missing_kernels(number: int) -> str:
    """Trying one would take the card's memory in a process that may only hand out the work."""
    listed = torch.cuda.get_arch_list() if torch.version.cuda else []  # ROCm has other names
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(listed))
    if not builds:
        return ""
    card = torch.cuda.get_device_capability(number)
    for kind, major, minor in builds:
        # Machine code serves later cards of its own generation, and PTX all later ones.
        if (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0]):
            return ""
    return (
        f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(number)} "
        f"(compute capability {card[0]}.{card[1]})"
    )


def is_out_of_memory(error: BaseException) -> bool:
    """Whether that is `error` or its cause."""
    return any(
        isinstance(each, MemoryError | torch.OutOfMemoryError) or _NO_MEMORY.search(str(each))
        for each in _with_causes(error)
    )


@contextmanager
def explaining_gpu_errors(device: str) -> Iterator[None]:
    """Name the GPU's own error, even where code in between has blamed the model for it."""
    try:
        yield
    except Exception as error:
        own = [
            str(each).strip().partition("\n")[0][:200].rstrip(".")
            for each in _with_causes(error)
            if isinstance(each, RuntimeError) and _GPU_LIBRARY.search(str(each))
        ]
        if device == "cpu" or not own or is_out_of_memory(error):
            raise
        remedy = f"Repeat the command with {TRITON_SWITCH}=0 in the environment"
        if re.search("kernel image|driver|PTX|ARCH_MISMATCH", own[-1]):
            remedy = f"Update its driver or {_OTHER_BUILD}"
        elif "busy or unavailable" in own[-1]:
            remedy = "Wait until it is free, choose another with device=cuda:N"
        message = f"The GPU failed (device={device}): {own[-1]}. {remedy}, or use device=cpu."
        raise InputError(message) from error


@contextmanager
def without_autocast(device: str) -> Iterator[None]:
    """A training loop may have it on, for the calling thread."""
    kind = torch.device(device).type
    with torch.autocast("cpu", enabled=False), torch.autocast(kind, enabled=False):
        yield


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
