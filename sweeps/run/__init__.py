"""Carry out a plan: read, decode, score, compare, confirm, and write the results."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from sweeps import tracking
from sweeps.folder import write_summary
from sweeps.plan import Plan
from sweeps.publish import Publisher
from sweeps.result import Interrupted, Result
from sweeps.run import destination
from sweeps.run.confirming import SecondSweep
from sweeps.run.groups import groups_in
from sweeps.run.launching import Launcher
from sweeps.run.parts import LoadedPart, load_part
from sweeps.run.preview import what_was_read
from sweeps.run.race import Race
from sweeps.run.results import claim_group, claim_root
from sweeps.run.scheduler import Scheduler
from sweeps.run.scores import command_scorers
from sweeps.run.timing import Timing
from sweeps.spelling import printable
from sweeps.summary import Summary


def run_sweep(plan: Plan, launcher: Launcher | None = None) -> Result:
    run, scheduler = plan.run, Scheduler(plan.run, launcher, plan.in_memory)
    parts = _read(plan, scheduler.store_path)
    second_sweeps = {g.title: SecondSweep(g) for g in groups_in(parts) if SecondSweep.follows(g)}

    if run.tracking and not run.dry_run:
        tracking.prepare()
    scheduler.prepare([*parts, *(p for each in second_sweeps.values() for p in each.to_check())])
    print(what_was_read(parts, in_full=run.dry_run), *second_sweeps.values(), sep="\n", flush=True)
    if run.dry_run:
        scheduler.dry_run(parts)
        return Result({})

    summaries, timing = {}, Timing(run, scheduler.store_path, scheduler.pace, scheduler.models)
    with destination.reserved(run.out) as root:
        scheduler.decode(parts, [Race(group) for group in groups_in(parts) if run.race])
        parts = scheduler.finished(parts)
        with destination.lock(root), Publisher() as publisher:
            claim_root(plan, parts, root)
            for group in groups_in(parts):
                folder, second = root / group.folder, second_sweeps.get(group.title)
                outputs = group.outputs()
                members = claim_group(plan, group, outputs, folder, second.key() if second else [])
                scored = publisher.score(outputs, group.options, folder)
                timing.add_times(members, scored)
                summary = publisher.compare(scored, folder)
                if second:
                    write_summary(summary, folder)
                    summary = _confirm(summary, second, scheduler, publisher, folder)
                publisher.present(summary, folder, group.options.report, group.title, scored)
                summaries[group.title or summary.data.name] = summary
            if run.tracking:
                publisher.log(run.mlflow_experiment, run.log_texts)
    if scheduler.pace.was_interrupted:
        raise Interrupted(Result(summaries, root))
    return Result(summaries, root)


def _read(plan: Plan, store: Path | None) -> list[LoadedPart]:
    """The test sets, and every refusal that needs no model."""
    parts = [load_part(part, plan.texts) for part in plan.parts]
    for group in groups_in(parts):
        group.check()
        if plan.run.out:
            for name in {Path(), *group.folders}:
                destination.check_folder(plan.run.out / name)
    scorers = command_scorers(plan.parts[0].analysis, parts[0].corpus, store, plan.run.reuse)
    for part in parts:
        part.corpus = replace(part.corpus, scorers=scorers)
    return parts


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
    group = second.of_rows([tuned.baseline, tuned.recommendation.use])
    try:
        scheduler.prepare(group.parts)
        scheduler.decode(group.parts)
    except KeyboardInterrupt:
        scheduler.pace.was_interrupted = True
        return unfinished
    if any(part.finished() < len(part.lines) for part in group.parts):
        return unfinished  # part of a test set is not its figure
    outputs = group.outputs()
    for each in outputs.sweeps:
        each.provenance["confirms"] = tuned.data.name
    scored = publisher.score(outputs, group.options, folder / group.folder)
    summary = publisher.compare(scored, folder / group.folder)
    write_summary(summary, folder / group.folder)
    return second.confirmed(tuned, scored, summary)
