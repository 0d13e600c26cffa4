"""Carry out a plan: read, decode, score, compare, confirm, and write the results."""

from pathlib import Path

from msgspec import structs

from sweeps import tracking
from sweeps.analysis.best_of_k import check_planned
from sweeps.display import printable
from sweeps.folder import write_summary
from sweeps.plan import Plan
from sweeps.publish import Publisher
from sweeps.records.summary import Summary
from sweeps.result import Interrupted, Result
from sweeps.run.choice import prepare_metrics
from sweeps.run.cost_timer import Timing
from sweeps.run.destination import check_folder, claim_root, claim_study, lock, reserved
from sweeps.run.launcher import Launcher
from sweeps.run.preview import what_was_read
from sweeps.run.race import Race
from sweeps.run.replicate_run import ReplicateRun, load_replicate
from sweeps.run.scheduler import Scheduler
from sweeps.run.second_sweep import SecondSweep
from sweeps.run.study_run import studies_in


def run_sweep(plan: Plan, launcher: Launcher | None = None) -> Result:
    run, scheduler = plan.run, Scheduler(plan.run, launcher, plan.in_memory)
    replicates = _read(plan, scheduler.store_path)
    second_sweeps = {
        study.title: SecondSweep(study)
        for study in studies_in(replicates)
        if any(each.planned.data.confirm for each in study.replicates)
    }
    later = [each for second in second_sweeps.values() for each in second.to_check()]

    if run.tracking and not run.dry_run:
        tracking.prepare()
    queue = scheduler.prepare(replicates, later)
    for each in replicates:
        check_planned(each.planned.analysis.metrics, each.rows())
    print(what_was_read(replicates, run.dry_run), *second_sweeps.values(), sep="\n", flush=True)
    if run.dry_run:
        scheduler.dry_run(queue, replicates)
        return Result({})

    summaries, timing = {}, Timing(run, scheduler.store_path, scheduler.pace, scheduler.models)
    with reserved(run.out) as root:
        scheduler.decode(queue, [Race(study) for study in studies_in(replicates) if run.race])
        replicates = scheduler.finished(replicates)
        with lock(root), Publisher() as publisher:
            claim_root(plan, replicates, root)
            for study in studies_in(replicates):
                folder, second = root / study.folder, second_sweeps.get(study.title)
                outputs = study.outputs()
                members = claim_study(plan, study, outputs, folder, second.key() if second else [])
                scored = publisher.score(outputs, study.options, folder)
                timing.add_times(members, scored)
                summary = publisher.compare(scored, folder)
                if second:
                    write_summary(summary, folder)
                    summary = _confirm(summary, second, scheduler, publisher, folder)
                publisher.present(summary, folder, study.options.report, study.title, scored)
                summaries[study.title or summary.data.name] = summary
            if run.tracking:
                publisher.log(run.mlflow_experiment, run.log_texts)
    if scheduler.failure:
        raise scheduler.failure
    if scheduler.pace.was_interrupted:
        raise Interrupted(Result(summaries, root))
    return Result(summaries, root)


def _read(plan: Plan, store: Path | None) -> list[ReplicateRun]:
    """The test sets, and every refusal that needs no model."""
    replicates = [load_replicate(replicate, plan.texts) for replicate in plan.replicates]
    for study in studies_in(replicates):
        study.check()
        if plan.run.out:
            for name in {Path(), *study.folders}:
                check_folder(plan.run.out / name)
    prepare_metrics(replicates, store, plan.run.reuse)
    return replicates


def _confirm(
    tuned: Summary, second: SecondSweep, scheduler: Scheduler, publisher: Publisher, folder: Path
) -> Summary:
    """The same steps again, for the baseline and the chosen cell on the second test set."""
    waiting = f"It is not yet confirmed on {second.name}: repeat the sweep to go on."
    unfinished = structs.replace(tuned, complete=False, no_confirmation=waiting)
    if not tuned.complete:  # a choice that may change must not spend the test set
        return unfinished
    if not tuned.recommendation:
        return structs.replace(tuned, no_confirmation="There was no choice to confirm.")
    if scheduler.pace.was_interrupted:
        return unfinished

    print(printable(f"Confirming the choice on {second.name}."), flush=True)
    study = second.of_rows(tuned.baseline, tuned.recommendation.use)
    try:
        scheduler.decode(scheduler.prepare(study.replicates))
    except KeyboardInterrupt:
        scheduler.pace.was_interrupted = True
        return unfinished
    if any(replicate.finished() < len(replicate.lines) for replicate in study.replicates):
        return unfinished  # some of a test set is not its figure
    outputs = study.outputs()
    for each in outputs.sweeps:
        each.provenance["confirms"] = tuned.data.name
    scored = publisher.score(outputs, study.options, folder / study.folder)
    summary = publisher.compare(scored, folder / study.folder)
    write_summary(summary, folder / study.folder)
    return second.confirmed(tuned, scored, summary)
