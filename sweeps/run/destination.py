"""Choose a sweep's folder, and make room in it without losing anything."""

import itertools
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from decoding import InputError
from sweeps.backends.base import key_of
from sweeps.folder import EARLIER, UNFINISHED, WRITTEN, read_summary, write_file
from sweeps.plan import Plan
from sweeps.plan.keys import RESULTS
from sweeps.records.outputs import Study
from sweeps.run.config_file import resolved_config
from sweeps.run.decoded import write_n_best
from sweeps.run.replicate_run import ReplicateRun
from sweeps.run.study_run import StudyRun, studies_in

CONFIG = "config.yaml"
# What a sweep writes. The config marks a folder as a sweep's, so it is the last to be moved.
_OURS = (*WRITTEN, CONFIG)
_MARK = "# Resolved by decoding-sweep"


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot be written, or where the user's own files are in the way."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so the results cannot go in {folder}.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"There is no permission to write in {nearest}. Set out= elsewhere.")
    if (in_the_way := _existing(folder)) and not _holds_a_sweep(folder):
        raise InputError(f"{in_the_way[0]} exists and is not a sweep's. Set out= to a new folder.")


@contextmanager
def reserved(out: str | None) -> Iterator[Path]:
    """The sweep's folder. It is removed again if nothing was put in it."""
    folder = Path(out) if out else _numbered(RESULTS, time.strftime("%Y-%m-%d_%H-%M-%S"))
    is_new = not (out and folder.exists())
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def lock(folder: Path) -> FileLock:
    """Makes sweeps that were given the same `out` take turns at writing it."""
    return FileLock(Path(tempfile.gettempdir(), f"sweep-{key_of(str(folder.resolve()))}.lock"))


def claim_root(plan: Plan, replicates: Sequence[ReplicateRun], root: Path) -> None:
    """Unless it is the folder of the only study."""
    if studies_in(replicates)[0].folder:
        config = resolved_config(plan, replicates)
        _claim(root, config, key_of(config))


def claim_study(
    plan: Plan, study: StudyRun, decoded: Study, folder: Path, second_sets: list[str]
) -> list[ReplicateRun]:
    """Returns the run behind each replicate of `decoded`, where sampling seeds are apart too."""
    by_folder, identities = study.by_folder(), []
    replicates = [by_folder[each.folder] for each in decoded.replicates]
    for replicate, each in zip(replicates, decoded.replicates, strict=True):
        config, outputs = resolved_config(plan, [replicate]), each.outputs
        texts = [key_of("\n".join(cell.hypotheses + (cell.raw or []))) for cell in outputs.cells]
        texts += [key_of(cell.further, cell.further_raw) for cell in outputs.cells if cell.further]
        identities.append(key_of(config, outputs.provenance["data_hash"], texts, *second_sets))
        _claim(folder / each.folder, config, identities[-1])
        write_n_best(replicate, outputs, folder / each.folder)
    if len(replicates) > 1:
        config = resolved_config(plan, study.replicates)
        _claim(folder, config, key_of(config, identities))
    return replicates


def _claim(folder: Path, config: str, identity: str) -> None:
    """Write the config. Results of another identity are first moved out of the way."""
    header = f"{_MARK} ({identity})"
    if (earlier := _existing(folder)) and _header(folder) != header:
        shelf = _numbered(folder, EARLIER)
        for path in earlier:
            path.rename(shelf / path.name)
        print(f"{folder} held earlier results, which are now in {shelf}.")
    write_file(folder / CONFIG, f"{header}\n{config}")


def _numbered(parent: Path, name: str) -> Path:
    """A new folder, even if other processes want the same name now."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = parent / (name if number == 1 else f"{name}_{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _existing(folder: Path) -> list[Path]:
    return [folder / name for name in _OURS if (folder / name).exists()]


def _header(folder: Path) -> str:
    config = folder / CONFIG
    return config.read_text("utf-8", "replace").partition("\n")[0] if config.is_file() else ""


def _holds_a_sweep(folder: Path) -> bool:
    with suppress(InputError):
        is_marked = _header(folder).startswith(_MARK) or (folder / UNFINISHED).exists()
        return is_marked or bool(read_summary(folder))
    return False
