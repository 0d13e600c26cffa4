"""Carry out a plan: read, decode what the store lacks, then hand over to analysis and tracking."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from sweeps import tracking
from sweeps.plan import Cell, Plan
from sweeps.plan.keys import ModelKeys, RunKeys
from sweeps.run import destination
from sweeps.run.decode import Done, Models, decode_task, gpu_count
from sweeps.run.jobs import Job
from sweeps.run.launching import Launcher, recover_shards
from sweeps.run.parts import LoadedPart, load_part
from sweeps.run.preview import dry_run_report, what_was_read
from sweeps.run.progress import DecodingProgress
from sweeps.run.results import publish_parts
from sweeps.run.store import Store


def run_sweep(plan: Plan, launcher: Launcher | None = None) -> None:
    run = plan.run
    parts = [load_part(part) for part in plan.parts]
    if run.out:
        for name in {"", *destination.subfolders(plan.parts)}:
            destination.check_folder(Path(run.out, name))
    path = Path(run.store) if run.store else None
    if run.dry_run:
        with Store(path if path and path.exists() else None) as store:
            _reuse(_prepare(parts, Models(), launcher), run, store)
        print(dry_run_report(parts))
        return

    with destination.reserved(run.out) as folder:
        with Store(path) as store:
            _decode(parts, run, launcher, store)
        with destination.lock(folder):
            publish_parts(plan, parts, folder)


def _decode(
    parts: Sequence[LoadedPart], run: RunKeys, launcher: Launcher | None, store: Store
) -> None:
    if run.tracking:
        tracking.prepare()
    models = Models()
    jobs = _prepare(parts, models, launcher)
    if run.reuse:
        recover_shards(store)
    # In this process, a job may find what the one before it decoded. A launcher gets all at once.
    for batch in [jobs] if launcher else [[job] for job in jobs]:
        _reuse(batch, run, store)
        _decode_absent(batch, run, models, launcher, store)


def _prepare(parts: Sequence[LoadedPart], models: Models, launcher: Launcher | None) -> list[Job]:
    """Load every model and tokenize for it, so that none can fail after hours of decoding."""
    auto = launcher.device() if launcher else "cuda" if gpu_count() else "cpu"
    wanted: dict[ModelKeys, dict[int, list[Cell]]] = {}
    for index, part in enumerate(parts):
        for cell in part.planned.cells:
            device = auto if cell.model.device == "auto" else cell.model.device
            keys = replace(cell.model, langs=part.corpus.langs, device=device)
            wanted.setdefault(keys, {}).setdefault(index, []).append(cell)

    jobs: list[Job] = []
    for keys in reversed(wanted):  # so that the first to decode is still loaded
        # With a launcher the workers decode, and this machine may have no GPU.
        on_cpu = replace(keys, device="cpu", precision=keys.precision.replace("fp16", "fp32"))
        jobs[:0] = [
            parts[index].add_job(keys, models.load(on_cpu if launcher else keys), cells)
            for index, cells in wanted[keys].items()
        ]
    for part in parts:
        part.check_named_cells()
    print(what_was_read(parts), flush=True)
    return jobs


def _decode_absent(
    jobs: Sequence[Job], run: RunKeys, models: Models, launcher: Launcher | None, store: Store
) -> None:
    work = [(job, task) for job in jobs for task in job.tasks()]
    if not work:
        return
    tasks = [task for _, task in work]
    progress = DecodingProgress(tasks)

    def receive(index: int, done: Done) -> None:
        work[index][0].receive(done, store)
        progress.advance(index, done.entry.source)

    if launcher:
        with progress:
            launcher.decode(tasks, receive)
        return
    model = models.ready(tasks[0])
    with progress:
        for index, task in enumerate(tasks):
            with closing(decode_task(model, task, run)) as stream:
                for done in stream:
                    receive(index, done)


def _reuse(jobs: Sequence[Job], run: RunKeys, store: Store) -> None:
    if not run.reuse:
        return
    for job in jobs:
        job.reuse(store)
    total = sum(job.table.choices.size for job in jobs)
    if stored := total - sum(int(job.table.absent().sum()) for job in jobs):
        print(f"{stored:,} of {total:,} outputs come from the store.", flush=True)
