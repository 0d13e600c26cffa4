"""What the analyzer is given, read and checked: outputs with their options, or bare summaries."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from decoding import InputError
from sweeps.analysis import check_options
from sweeps.analysis.apart import Stored, kept_apart, sweeps_of
from sweeps.analysis.joining import pair_up, same_text
from sweeps.analysis.regrouping import as_studies, saved_study
from sweeps.analysis.sampling_seeds import over_seeds
from sweeps.data.systems import File, from_files
from sweeps.folder import (
    SUMMARY,
    read_folder,
    read_summary,
    replicate_folders,
    summary_paths,
    texts_key,
)
from sweeps.metrics import full_names
from sweeps.options import AnalysisOptions, checked_values
from sweeps.postprocess import postprocessed
from sweeps.records import Study, SweepOutputs
from sweeps.scorers import is_command, runs_code
from sweeps.seed_rows import SEED, refuse_named_seeds, without_seeds
from sweeps.spelling import has_settings
from sweeps.summary import Summary
from sweeps.tracking import experiment_folders

_FILE_KEYS = ("src", "docs", "langs", "seeds", "sentences", "columns")


class Analysis(NamedTuple):
    outputs: SweepOutputs | Study
    options: AnalysisOptions
    saved: Summary | None  # if these are one sweep's outputs, as it scored them
    apart: str = ""  # what a sweep kept it apart by, as in "max_cost=5"

    def confirmed(self, summary: Summary) -> Summary:
        """Its sweep's confirmation stays true of the cells that it names, or stays unfinished."""
        if self.saved is None:
            return summary
        if self.saved.complete:
            return structs.replace(summary, confirmation=self.saved.confirmation)
        return structs.replace(summary, complete=False, no_confirmation=self.saved.no_confirmation)


Subject = Analysis | Summary  # the summary if its texts are not at hand


def read_subjects(
    folders: Sequence[File],
    experiment: str | None = None,
    tracking_uri: str | None = None,
    ref: File | Sequence[File] = (),
    hyp: File | Sequence[File] = (),
    postprocess: str | None = None,
    store: File | None = None,
    **keys: Any,
) -> list[Subject]:
    """Read and check all input before any is scored."""
    about_files = {key: keys.pop(key) for key in _FILE_KEYS if key in keys}
    if "metrics" in keys:
        keys["metrics"] = tuple(n for names in _listed(keys["metrics"]) for n in names.split(","))
    if "average_over" in keys:
        named = (name for names in _listed(keys["average_over"]) for name in names.split(","))
        keys["average_over"] = [name for name in named if name != "none"]
    keys = checked_values(**keys)
    if bool(ref) != bool(hyp) or not (folders or experiment or hyp):
        raise InputError("Give sweep folders, --experiment, or both --ref and --hyp.")
    if "comet" in keys and "metrics" not in keys:
        raise InputError("--comet goes with --metrics comet.")
    if about_files and not hyp:
        raise InputError(f"--{next(iter(about_files))} is only for --ref and --hyp files.")

    stored: list[Stored] = []
    by_key: dict[str, dict[Path, SweepOutputs]] = {}
    summaries = []
    with ExitStack() as scratch:
        logged = []
        if experiment:
            logged = scratch.enter_context(experiment_folders(experiment, tracking_uri))
        paths = [path for each in (*folders, *logged) for path in summary_paths(Path(each))]
        # Replicates first, so that their study finds them.
        below = [each / SUMMARY for path in paths for each in replicate_folders(path)]
        found = {path: read_summary(path) for path in (*below, *paths)}
        averaged = {each.name for summary in found.values() for each in summary.replicates}
        for path, summary in sorted(found.items(), key=lambda each: bool(each[1].replicates)):
            if (path.parent / "hypotheses").is_dir():
                saved = read_folder(path.parent)
                anew = _processed_anew(saved, postprocess)
                by_key.setdefault(texts_key(saved), {})[path.parent] = anew
                stored.append(Stored(anew, summary, path.parent))
            elif study := saved_study(summary, path.parent, by_key):
                stored.append(Stored(study, summary, path.parent))
            elif postprocess or keys.keys() - {"report"}:
                name = f"A sweep of {experiment!r}" if path.parent in logged else path
                raise InputError(
                    f"{name} comes without its outputs, so it can only be shown as it is."
                )
            elif summary.provenance.get("replicate") not in averaged:
                summaries.append(summary)
    order = {path.parent: place for place, path in enumerate(paths)}  # the first has the baseline
    stored.sort(key=lambda each: order.get(each.folder, -1))
    if hyp:
        sources, groups = about_files.pop("src", None), keys.get("breakdown", ())
        read = from_files(_listed(ref), _listed(hyp), sources=sources, groups=groups, **about_files)
        stored.append(Stored(_processed_anew(read, postprocess)))

    subjects: list[Subject] = []
    for apart, held in kept_apart(stored, keys).items():
        for whole in _grouped([each.outputs for each in held], keys.get("average_over")):
            own = next((s.summary for s in held if s.outputs is whole and not postprocess), None)
            outputs, options = over_seeds(whole), _stored_options(whole, held, keys.get("metrics"))
            if outputs is not whole or _has_seeds(whole):
                options = without_seeds(options)
                refuse_named_seeds(replace(options, **keys))
            options = replace(options, **keys)
            if "metrics" in keys:  # only then may code be run
                outputs = _with_commands(outputs, options, store)
            for each in sweeps_of(outputs):
                _refuse_dropped(options, each)
                check_options(options, each.corpus, [(c.name, c.settings) for c in each.cells])
            subjects.append(Analysis(outputs, options, own, apart))
    return [*subjects, *summaries]


def _has_seeds(outputs: SweepOutputs | Study) -> bool:
    return len({each.cells[0].settings.get(SEED) for each in sweeps_of(outputs)}) > 1


def _refuse_dropped(options: AnalysisOptions, outputs: SweepOutputs) -> None:
    for name in filter(None, chain([options.baseline], *options.compare)):
        is_left, is_dropped = (
            any(name == cell.name or has_settings(cell.settings, name) for cell in cells)
            for cells in (outputs.cells, outputs.dropped)
        )
        if is_dropped and not is_left:
            raise InputError(
                f"The race dropped {name}, so it has no score. Repeat the sweep with it as "
                "baseline or in compare, which a race keeps."
            )


def _grouped(
    given: list[SweepOutputs | Study], average_over: Sequence[str] | None
) -> Sequence[SweepOutputs | Study]:
    """Studies stay as they were run, unless the user says what to average over.

    One that has only sampling seeds is joined with other sweeps, as any sweep is.
    """
    sweeps = [each for each in given if isinstance(each, SweepOutputs)]
    if average_over is not None:
        return as_studies(sweeps, average_over) if average_over else pair_up(sweeps)
    studies = [each for each in given if isinstance(each, Study)]
    of_seeds = [s for s in studies if len({(r.model, r.data) for r in s.replicates}) == 1]
    averaged = {id(each) for s in studies if s not in of_seeds for each in sweeps_of(s)}
    free = [sweep for sweep in sweeps if id(sweep) not in averaged]
    for study in of_seeds:
        if sum(same_text(each, sweeps_of(study)[0]) for each in free) > len(study.replicates):
            studies.remove(study)
    members = {id(each) for study in studies for each in sweeps_of(study)}
    return [*studies, *pair_up([sweep for sweep in sweeps if id(sweep) not in members])]


def _processed_anew(outputs: SweepOutputs, postprocess: str | None) -> SweepOutputs:
    """Unless the user names a function, a folder's text is scored as its sweep left it."""
    if postprocess is None:
        return outputs
    name = None if postprocess in ("none", "null") else postprocess
    if name and ":" not in name:
        raise InputError(f"--postprocess {name} must be module:function, or none.")
    if "postprocess" in outputs.axes:
        raise InputError(
            "This sweep compares several values of postprocess. Repeat it with others: "
            "that decodes nothing."
        )
    if name and any(cell.search and "postprocess" not in cell.settings for cell in outputs.cells):
        print(
            "An earlier version wrote this folder, and turned line breaks into spaces. "
            "To get them back from the store, repeat the sweep with postprocess=.",
            file=sys.stderr,
        )
    cells = [replace(c, settings=c.settings | {"postprocess": name}) for c in outputs.cells]
    return postprocessed(replace(outputs, cells=cells))


def _with_commands(
    outputs: SweepOutputs | Study, options: AnalysisOptions, store: File | None
) -> SweepOutputs | Study:
    """The metrics that the user named, in place of a folder's saved scores."""
    scorers = {}
    if any(map(is_command, options.metrics)):
        from sweeps.plan.keys import RunKeys  # these import Hydra
        from sweeps.run.scores import command_scorers

        usual = Path(str(RunKeys.store))
        path = Path(store).expanduser() if store else usual if usual.exists() else None
        scorers = command_scorers(options, outputs.corpus, path)
    sweeps = [replace(s, corpus=replace(s.corpus, scorers=scorers)) for s in sweeps_of(outputs)]
    if isinstance(outputs, SweepOutputs):
        return sweeps[0]
    return Study([replace(r, outputs=s) for r, s in zip(outputs.replicates, sweeps, strict=True)])


def _stored_options(
    outputs: SweepOutputs | Study,
    stored: list[Stored],
    metrics: Sequence[str] | None,
) -> AnalysisOptions:
    """The options that a sweep ran with, except the command that its folder names."""
    for sweep, summary, _ in sorted(stored, key=lambda each: each.outputs is not outputs):
        if summary and sweep.corpus.references == outputs.corpus.references:
            saved = summary.options
            keys = {field.name for field in fields(AnalysisOptions)} - {"comet", "report"}
            if sweep is not outputs:  # joined with others, its cells have new names
                keys -= {"compare"} if _keeps_baseline(outputs, saved) else {"baseline", "compare"}
            if not isinstance(outputs, Study):
                keys -= {"average_over"}
            before, after = (full_names(each)[:1] for each in (saved.metrics, metrics or ()))
            if after and after != before and any(map(runs_code, before + after)):  # other units
                keys -= {"margin", "detect"}
            return AnalysisOptions(**{key: getattr(saved, key) for key in keys})
    return AnalysisOptions()


def _keeps_baseline(outputs: SweepOutputs | Study, saved: AnalysisOptions) -> bool:
    """Whether sweeps that are now averaged all have the baseline's settings."""
    return isinstance(outputs, Study) and all(
        any(has_settings(cell.settings, saved.baseline or "") for cell in each.cells)
        for each in sweeps_of(outputs)
    )


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Path) else list(value)
