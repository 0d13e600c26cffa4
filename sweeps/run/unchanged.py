"""Telling without torch, and without reading weights, that loading would give what it gave."""

import os
import platform
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import decoding
from decoding.hashes import file_hash, fingerprint
from decoding.notes import Note
from sweeps.run.decode import gpu_count

# Of the variables that choose the hub's cache, the GPUs, and the CPU's instructions.
_VARIABLES = (
    *("HF_", "HUGGINGFACE", "TRANSFORMERS_", "XDG_CACHE", "HOME", "DECODING_SWEEP"),
    *("CUDA_", "HIP_", "ROCR_", "NVIDIA_", "ATEN_", "NUMBA_CPU_", "NUMBA_ENABLE_AVX"),
)
_GPU_FILES = ("nvidia*", "nvgpu", "kfd", "dxg")  # in /dev
_SECOND = 10**9


class Stamp(NamedTuple):
    """Changes with every write, as in Git's index. No program can put back `changed`."""

    path: str
    size: int
    inode: int
    modified: int
    changed: int


def stamps(paths: Iterable[Path]) -> list[Stamp]:
    """Of these files and of those directly in these folders. One that is absent has none."""
    files = (
        file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    )
    return [_stamp(file) for file in files if file.is_file()]


def are_older(paths: Sequence[Path], files: Sequence[Stamp], time_ns: int) -> bool:
    """Whether none was written, moved into place or linked elsewhere since about that time."""
    links = (parent for path in paths for parent in path.parents if parent.is_symlink())
    times = [path.lstat().st_ctime_ns for path in (*filter(Path.exists, paths), *links)]
    times += [each for file in files for each in (file.modified, file.changed)]
    # Within one tick of the file system's clock, a second write would leave no mark.
    return all(
        each + (_SECOND // 20 if each % _SECOND else 2 * _SECOND) < time_ns for each in times
    )


def _stamp(file: Path) -> Stamp:
    with file.open("rb") as opened:  # which makes NFS ask its server
        found = os.fstat(opened.fileno())
    return Stamp(str(file), found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)


def surroundings() -> str:
    """A hash of our own code, the installed packages and the machine."""
    code = [*Path(decoding.__file__).parent.rglob("*.py"), *Path(__file__).parent.glob("*.py")]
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
    note.write([now, device := "cuda" if gpu_count() else "cpu"])
    return device


def _gpu_files() -> list[Path]:
    return sorted(file for name in _GPU_FILES for file in Path("/dev").glob(name))
