"""Run shards through one of Hydra's launchers, and gather what they decode."""

import math
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus, env_override
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, read_write

from decoding import InputError
from sweeps.backends.devices import best_device, gpu_count
from sweeps.plan import Plan
from sweeps.plan.keys import CONF, RESULTS, RunKeys
from sweeps.run.model_slot import Assignment, DecodedSource
from sweeps.run.shards import OUTPUT_FILES, ShardReader, split
from sweeps.store.database import Store

# Under the working directory, which workers can reach even if the store is on a local disk.
_HOME = RESULTS / ".shards"
_CLUSTER_SHARDS = 8
_POLL_SECONDS = 1.0
_SILENCE_SECONDS = 60  # after one job has died, how long the others may go without a sentence
_KEEP_LEFTOVERS_SECONDS = 7 * 24 * 3600  # until then, a queued job may still add to them


@dataclass(frozen=True)
class Launcher:
    config: DictConfig
    context: HydraContext
    task_function: TaskFunction
    plan: Plan

    def device(self) -> str:
        """What `device=auto` means for the workers."""
        if not self._is_submitit:
            return best_device()
        asks = any(self._options.get(key) for key in ("gpus_per_node", "gpus_per_task"))
        return "cuda" if asks or "gpu" in (self._options.get("gres") or "") else "cpu"

    def decode(
        self,
        assignments: Sequence[Assignment],
        receive: Callable[[int, DecodedSource], None],
        store: Store,
    ) -> None:
        """Calls `receive` with each sentence and the index of its assignment, as they end."""
        count, run = self._count_and_options()
        shards = split(assignments, count, run)
        _HOME.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d_"), dir=_HOME)).resolve()
        folders = [folder / str(shard.number) for shard in shards]
        for shard in shards:
            shard.save(folders[shard.number])
        print(f"Launching {len(shards)} shards. Their files and logs are in {folder}", flush=True)

        readers = [ShardReader(path) for path in folders]
        awaited = [
            {
                (index, source)
                for index, assignment in enumerate(shard.assignments)
                for source in assignment.sources
            }
            for shard in shards
        ]
        sizes = [len(sentences) for sentences in awaited]

        def gather() -> None:
            for reader, sentences in zip(readers, awaited, strict=True):
                for index, done in reader.news():
                    if (index, done.entry.source) in sentences:  # a job may have run twice
                        sentences.remove((index, done.entry.source))
                        receive(index, done)

        with _repeating(gather):
            causes = self._launch(folder, folders)
            if None in causes and self._is_submitit:  # it stops waiting when one job dies
                _wait_for_survivors(awaited, sizes)

        failures = [
            f"Shard {number} stopped at {size - len(sentences):,} of {size:,} inputs"
            + (f": {causes[number]}" if number in causes else ".")
            for number, (sentences, size) in enumerate(zip(awaited, sizes, strict=True))
            if sentences
        ]
        if failures:
            if None in causes:
                failures.append(f"The launcher reports {causes[None]}")
            kept = "Repeat the command to finish. What the store holds is not decoded again."
            raise InputError("\n".join([*failures, kept]))
        store.flush()  # until then, the folder has the only copy
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):  # another sweep is using it
            _HOME.rmdir()

    @property
    def _options(self) -> DictConfig:
        return self.config.hydra.launcher

    @property
    def _is_submitit(self) -> bool:
        return "submitit_folder" in self._options

    def _count_and_options(self) -> tuple[int, RunKeys]:
        run = self.plan.run
        if "partition" in self._options:  # Slurm: each job has cores of its own
            workers = run.workers or self._options.cpus_per_task
            return run.shards or _CLUSTER_SHARDS, replace(run, workers=workers)
        from joblib import cpu_count  # heeds affinity and container quotas

        cores = run.workers or cpu_count()
        slots = self._options.get("n_jobs", -1)
        if slots < 1:
            slots = run.shards or (gpu_count() if self.device() == "cuda" else 0) or cores
        count = run.shards or slots
        return count, replace(run, workers=max(cores // min(count, slots), 1))

    def _launch(self, folder: Path, shards: list[Path]) -> dict[int | None, str]:
        """Why jobs failed, by shard. Under None: why the launcher itself did."""
        with read_write(self.config.hydra):
            self.config.hydra.sweep.dir = str(folder)
        common = [
            *self.plan.fixed,
            f"hydra.sweep.dir={_quoted(folder)}",
            "hydra.job.chdir=false",  # relative paths must mean what they meant here
            "hydra.output_subdir=null",
        ]
        jobs = [[*common, f"+shard={_quoted(shard)}"] for shard in shards]
        launcher = Plugins.instance().instantiate_launcher(
            self.context, self.task_function, self.config
        )
        try:
            with env_override(_worker_environment()):
                results = launcher.launch(jobs, initial_job_idx=0)
        except Exception as error:  # each launcher has its own, for a job that was killed
            return {None: _cause(error)}
        causes: dict[int | None, str] = {}
        for number, result in enumerate(results):
            if result.status != JobStatus.COMPLETED:
                causes[number] = _cause(result._return_value)
        return causes


def chosen_launcher(
    config: DictConfig, context: HydraContext, task_function: TaskFunction, plan: Plan
) -> Launcher | None:
    """None for Hydra's default, under which decoding stays in this process."""
    if not config.hydra.launcher._target_.endswith(".BasicLauncher"):
        if plan.run.time_limit:
            raise InputError(
                "time_limit cannot be used with a launcher, whose jobs may wait in a queue. "
                "Leave out one of them. Ctrl-C still analyses what the jobs have finished."
            )
        return Launcher(config, context, task_function, plan)
    if plan.run.shards:
        raise InputError("shards needs a launcher, such as hydra/launcher=joblib.")
    return None


def recover_shards(store: Store) -> None:
    """Store what workers decoded after the sweep that launched them had gone."""
    for folder in sorted(_HOME.glob("*/")):
        with suppress(FileNotFoundError):  # a running sweep has just finished with it
            written = max(path.stat().st_mtime for path in [folder, *folder.rglob(OUTPUT_FILES)])
            for _, done in ShardReader(folder).news():
                store.write(done.entry)
            store.flush()
            if store.path and time.time() - written > _KEEP_LEFTOVERS_SECONDS:
                shutil.rmtree(folder)


@contextmanager
def _repeating(action: Callable[[], None]) -> Iterator[None]:
    """Run `action` now and then in the background, and once more at the end."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(_POLL_SECONDS):
            action()
        action()

    with ThreadPoolExecutor(1) as background:
        repeating = background.submit(repeat)
        try:
            yield
        finally:
            ended.set()
        repeating.result()


def _wait_for_survivors(awaited: Sequence[Sized], sizes: Sequence[int]) -> None:
    """Wait until only the dead shard is unfinished, or none makes headway."""
    left, heard = sum(sizes), -math.inf  # if no job ever started, there is nothing to wait for
    while sum(map(bool, awaited)) > 1:
        if (now_left := sum(map(len, awaited))) < left:
            left, heard = now_left, time.monotonic()
        if time.monotonic() - heard > _SILENCE_SECONDS:
            return
        time.sleep(_POLL_SECONDS)


def _worker_environment() -> dict[str, str]:
    """A clone that was never installed is on this process's path, but not on a worker's."""
    if not (CONF.parent / "sweep.py").exists():
        return {}
    paths = [str(CONF.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths)}


def _quoted(path: Path) -> str:
    return QuotedString(str(path), Quote.single).with_quotes()


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
