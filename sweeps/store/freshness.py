"""Telling without torch, and without reading weights, that loading would give what it gave."""

import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

import decoding
from decoding.hashes import file_hash, fingerprint
from decoding.notes import Note
from decoding.stamps import Stamp
from sweeps import backends
from sweeps.backends.devices import best_device

# Of the variables that choose the hub's cache, the GPUs, and the CPU's instructions.
_VARIABLES = (
    *("HF_", "HUGGINGFACE", "TRANSFORMERS_", "XDG_CACHE", "HOME", "DECODING_SWEEP"),
    *("CUDA_", "HIP_", "ROCR_", "NVIDIA_", "ATEN_", "NUMBA_CPU_", "NUMBA_ENABLE_AVX"),
)
_GPU_FILES = ("nvidia*", "nvgpu", "kfd", "dxg")  # in /dev
_SECOND = 10**9


def are_older(paths: Sequence[Path], files: Sequence[Stamp], time_ns: int) -> bool:
    """Whether none was written, moved into place or linked elsewhere since about that time."""
    links = (parent for path in paths for parent in path.parents if parent.is_symlink())
    times = [path.lstat().st_ctime_ns for path in (*filter(Path.exists, paths), *links)]
    times += [each for file in files for each in (file.modified, file.changed)]
    # Within one tick of the file system's clock, a second write would leave no mark.
    return all(
        each + (_SECOND // 20 if each % _SECOND else 2 * _SECOND) < time_ns for each in times
    )


def surroundings() -> str:
    """A hash of our own code, the installed packages and the machine."""
    folders = (Path(each).parent for each in (decoding.__file__, backends.__file__, __file__))
    code = [file for folder in folders for file in folder.rglob("*.py")]
    packages = {found.name for folder in sys.path for found in Path(folder).glob("*.dist-info")}
    return fingerprint(
        list(map(file_hash, sorted(code))),
        sorted(packages),
        sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES)),
        (sys.version, platform.node(), platform.machine(), _gpu_files()),
    )


def cpu_features() -> str:
    from llvmlite import binding

    return binding.get_host_cpu_features().flatten()


def auto_device() -> str:
    """What torch last answered here. A GPU that it once failed to find is asked for again."""
    note, now = Note("device", platform.node()), surroundings()
    if note.read() == [now, "cuda"]:
        return "cuda"
    if note.read() == [now, "cpu"] and not _gpu_files() and sys.platform != "win32":
        return "cpu"
    note.write([now, device := best_device()])
    return device


def _gpu_files() -> list[Path]:
    return sorted(file for name in _GPU_FILES for file in Path("/dev").glob(name))
