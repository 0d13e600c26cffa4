"""Carry out a plan: read, decode what the store lacks, then hand over to analysis and tracking."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sweeps import tracking
from sweeps.plan import Cell, Plan
from sweeps.plan.keys import ModelKeys, RunKeys
from sweeps.run import destination
from sweeps.run.confirming import Confirming
from sweeps.run.decode import Models
from sweeps.run.estimate import time_needed
from sweeps.run.groups import check_groups, groups_in
from sweeps.run.launching import Launcher, recover_shards
from sweeps.run.pace import Pace
from sweeps.run.parts import LoadedPart, load_part
from sweeps.run.preview import dry_run_report, what_was_read
from sweeps.run.reading import Reader
from sweeps.run.results import publish_parts
from sweeps.run.rounds import Rounds
from sweeps.run.scores import command_scorers
from sweeps.run.store import Store
from sweeps.run.timing import Timing
from sweeps.run.unchanged import auto_device
from sweeps.run.workload import Workload


def run_sweep(plan: Plan, launcher: Launcher | None = None) -> None:
    run, pace = plan.run, Pace(plan.run.time_limit)
    parts = [load_part(part) for part in plan.parts]
    groups = groups_in(parts)
    check_groups(groups)
    if run.out:
        for name in {Path(), *(folder for group in groups for folder in group.folders)}:
            destination.check_folder(run.out / name)
    path = Path(run.store) if run.store else None
    if run.dry_run and path and not path.exists():
        path = None
    scorers = command_scorers(plan.parts[0].analysis, parts[0].corpus, path, run.reuse)
    for part in parts:
        part.corpus = replace(part.corpus, scorers=scorers)
    confirming = Confirming(groups, partial(_decode_chosen, run, launcher, path, pace), pace)
    if run.dry_run:
        with Store(path) as store:
            _dry_run(parts, confirming, run, launcher, store)
        return

    with destination.reserved(run.out) as folder:
        with Store(path) as store:
            parts = _decode(parts, confirming, run, launcher, store, pace)
        with destination.lock(folder):
            publish_parts(plan, parts, folder, confirming, Timing(run, path, pace))
    if pace.was_interrupted:
        raise SystemExit(130)  # so that a script which runs several sweeps stops too


def _dry_run(
    parts: Sequence[LoadedPart],
    confirming: Confirming,
    run: RunKeys,
    launcher: Launcher | None,
    store: Store,
) -> None:
    models = Models()
    workloads = _prepare(parts, run, models, launcher, confirming.parts)
    _reuse(workloads, run, store)
    print(what_was_read(parts, in_full=True), *confirming.preview(), sep="\n")
    print(dry_run_report(parts), "", sep="\n", flush=True)
    if not launcher:  # whose workers may be nothing like this machine
        of = {work: part.tasks(work) for part in parts for work in part.workloads}
        print(time_needed([task for work in workloads for task in of[work]], models, run))
    print("This was a dry run: nothing was stored.")


def _decode(
    parts: Sequence[LoadedPart],
    confirming: Confirming,
    run: RunKeys,
    launcher: Launcher | None,
    store: Store,
    pace: Pace,
) -> list[LoadedPart]:
    """The parts, cut down to what is finished if time runs out or the user interrupts."""
    if run.tracking:
        tracking.prepare()
    models = Models()
    workloads = _prepare(parts, run, models, launcher, confirming.parts)
    print(what_was_read(parts), *confirming.preview(), sep="\n", flush=True)
    if run.reuse:
        recover_shards(store)
    _reuse(workloads, run, store)
    try:
        Rounds(parts, workloads, run, models, launcher, store, pace).decode()
    except KeyboardInterrupt:
        if not all(part.finished() for part in parts):
            raise
        pace.was_interrupted = True
    models.release()
    finished = [part.first(part.finished()) for part in parts]
    if any(part.unfinished for part in finished):
        is_kept = run.reuse and run.store and all(work.fingerprint for work in workloads)
        cause = "\nInterrupted" if pace.was_interrupted else "The time is up"
        ahead = "goes on from here" if is_kept else "starts again, since it reuses nothing"
        print(f"{cause}. Analysing what is finished. Repeating the command {ahead}.")
    return finished


def _decode_chosen(
    run: RunKeys,
    launcher: Launcher | None,
    path: Path | None,
    pace: Pace,
    parts: Sequence[LoadedPart],
) -> None:
    models = Models()
    with Store(path) as store:
        workloads = _prepare(parts, run, models, launcher)
        _reuse(workloads, run, store)
        Rounds(parts, workloads, replace(run, race=False), models, launcher, store, pace).decode()
    models.release()


def _prepare(
    parts: Sequence[LoadedPart],
    run: RunKeys,
    models: Models,
    launcher: Launcher | None,
    later: Sequence[LoadedPart] = (),
) -> list[Workload]:
    """Load every model and tokenize for it, so that none can fail after hours of decoding.

    One that has read these sentences before, and has not changed, waits until it is needed.
    The `later` parts are checked too, and get no work yet.
    """
    parts = [*parts, *later]
    auto = launcher.device() if launcher else auto_device()
    since_ns = time.time_ns() if run.store and run.reuse else None
    wanted: dict[ModelKeys, dict[int, list[Cell]]] = {}
    for index, part in enumerate(parts):
        for cell in part.planned.cells:
            device = auto if cell.model.device == "auto" else cell.model.device
            keys = replace(cell.model, langs=part.corpus.langs, device=device)
            wanted.setdefault(keys, {}).setdefault(index, []).append(cell)

    workloads: list[Workload] = []
    for keys in reversed(wanted):  # so that the first to decode is still loaded
        # With a launcher the workers decode, and this machine may have no GPU.
        on_cpu = replace(keys, device="cpu", precision=keys.precision.replace("fp16", "fp32"))
        load = partial(models.load, on_cpu if launcher else keys)
        for index, cells in reversed(wanted[keys].items()):
            part = parts[index]
            reader = Reader(keys, load, part.corpus, part.lines, since_ns)
            workloads.insert(0, part.add_workload(reader, cells))
    for part in parts:
        part.check_named_cells()
    waiting = {work for part in later for work in part.workloads}
    return [work for work in workloads if work not in waiting]


def _reuse(workloads: Sequence[Workload], run: RunKeys, store: Store) -> None:
    if not run.reuse:
        return
    for workload in workloads:
        workload.reuse(store)
    total = sum(workload.table.choices.size for workload in workloads)
    if stored := total - sum(int(workload.table.absent().sum()) for workload in workloads):
        print(f"{stored:,} of {total:,} outputs come from the store.", flush=True)
