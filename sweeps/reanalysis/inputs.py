"""What the analyzer is given, read and checked: outputs with their options, or bare summaries."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from decoding import InputError
from sweeps.analysis import check_options
from sweeps.analysis.join import with_files
from sweeps.analysis.sampling_seeds import over_seeds
from sweeps.data.systems import File, Given, from_files, read_lists, references_of
from sweeps.display import has_settings
from sweeps.folder import summary_paths
from sweeps.metrics import describe
from sweeps.metrics.postprocess import postprocessed
from sweeps.reanalysis.regroup import regrouped
from sweeps.reanalysis.stored import Stored, kept_apart, read_stored, stored_options
from sweeps.records.options import AnalysisOptions, checked_values
from sweeps.records.outputs import CellOutputs, Study, SweepOutputs
from sweeps.records.seed_rows import SEED, refuse_named_seeds, without_seeds
from sweeps.records.summary import Summary
from sweeps.tracking import experiment_folders

_FILE_KEYS = ("langs", "seeds", "sentences", "columns")


class Analysis(NamedTuple):
    study: Study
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
    postprocess: str | None = None,
    store: File | None = None,
    **keys: Any,
) -> list[Subject]:
    """Read and check all input before any is scored."""
    for other in (each for each in folders if not isinstance(each, str | PathLike)):
        raise InputError(
            f"Give a sweep's folder, as in result.folder, not a {type(other).__name__}."
        )
    texts = _texts(keys)
    postprocess = _named("postprocess", postprocess)
    if "metrics" in keys:
        keys["metrics"] = _named("metrics", keys["metrics"])
    if keys.get("extract") == "none":
        keys["extract"] = None
    for key, nothing in (("metrics", None), ("average_over", "none")):
        if key in keys:
            keys[key] = [n for each in _listed(keys[key]) for n in each.split(",") if n != nothing]
    about_files = {key: keys.pop(key) for key in _FILE_KEYS if key in keys}
    keys = checked_values(**keys)
    if not (texts["hyp"] if texts["ref"] else folders or experiment):
        raise InputError("Give sweep folders, --experiment, or both --ref and --hyp.")
    if "comet" in keys and "metrics" not in keys:
        raise InputError("--comet goes with --metrics comet.")
    about_files |= {role: texts[role][0] for role in ("src", "docs") if texts[role]}
    for key in about_files:
        if not texts["hyp" if key == "columns" else "ref"]:
            raise InputError(f"--{key} is only for --ref and --hyp files.")

    with ExitStack() as stack:
        logged = (
            stack.enter_context(experiment_folders(experiment, tracking_uri)) if experiment else []
        )
        paths = [path for each in (*folders, *logged) for path in summary_paths(Path(each))]
        stored, bare = read_stored(paths)
    for path in bare:
        if postprocess or keys.keys() - {"report"} or (texts["hyp"] and not texts["ref"]):
            name = f"A sweep of {experiment!r}" if path.parent in logged else path
            raise InputError(f"{name} comes without its outputs, so it can only be shown as it is.")
    anew = partial(_processed, postprocess)
    stored = [each._replace(study=each.study.mapped(anew)) for each in stored]

    files = None
    if texts["hyp"]:
        files = anew(_read_files(texts, about_files, keys.get("breakdown", ()), stored))
        has_own_seeds = about_files.keys() & {"docs", "seeds", "sentences"}
        if has_own_seeds or not any(with_files(s, files) for o in stored for s in o.study.sweeps):
            stored.append(Stored(Study.of(files)))
            files = None

    analyses = [
        _analysis(whole, held, apart, keys)
        for apart, held in kept_apart(stored, keys).items()
        for whole in regrouped([each.study for each in held], keys.get("average_over"))
    ]
    subjects: list[Subject] = []
    for study, options, saved, apart in analyses:
        study = _beside(study, files) if files else study
        if "metrics" in keys:  # only then may code be run
            study = _with_commands(study, options, store)
        for each in study.sweeps:
            _refuse_dropped(options, each)
            check_options(options, each.corpus, [(c.name, c.settings) for c in each.cells])
        subjects.append(Analysis(study, options, None if postprocess else saved, apart))
    return [*subjects, *bare.values()]


def _analysis(whole: Study, held: list[Stored], apart: str, keys: dict[str, Any]) -> Analysis:
    """With its sweep's own options, but for the user's `keys`."""
    study, options = over_seeds(whole), stored_options(whole, held, keys.get("metrics", ()))
    if study is not whole or len({each.cells[0].settings.get(SEED) for each in study.sweeps}) > 1:
        options = without_seeds(options)
        refuse_named_seeds(replace(options, **keys))
    if keys.get("extract", options.extract) != options.extract:
        _refuse_choosing_anew("extract", whole.cells, "vote")
        if not options.extract and options.metrics == whole.corpus.task.metrics:  # the default's
            keys = {"metrics": (), "margin": None, "detect": None} | keys
    saved = next((each.summary for each in held if each.study == whole), None)
    return Analysis(study, replace(options, **keys), saved, apart)


def _texts(keys: dict[str, Any]) -> dict[str, list[Given]]:
    """Take each role's paths and lists out of the keywords. Their names say which is which."""
    docs = None if isinstance(keys.get("docs"), str | Path) else keys.pop("docs", None)
    sources, references, outputs = (keys.pop(k, None) for k in ("sources", "references", "outputs"))
    texts: dict[str, list[Given]] = {}
    for role, lists in read_lists(sources, references, docs, outputs).items():
        texts[role] = [*_listed(keys.pop(role, None) or ()), *lists]
    if len(texts["src"]) > 1:
        raise InputError("Give one file as src, or one list of texts as sources.")
    return texts


def _read_files(
    texts: dict[str, list[Given]], keys: dict[str, Any], groups: Sequence[str], stored: list[Stored]
) -> SweepOutputs:
    """With the references that were given, or else with the sweeps'."""
    if texts["ref"]:
        keys = {"sources" if key == "src" else key: value for key, value in keys.items()}
        return from_files(texts["ref"], texts["hyp"], groups=groups, **keys)
    sweeps = [own for each in stored for own in each.study.sweeps]
    widest = max(sweeps, key=lambda each: len(each.lines))
    references = references_of(widest)
    files = from_files([references], texts["hyp"], langs=widest.corpus.langs, seeds=1, **keys)
    if not all(with_files(each, files) for each in sweeps):
        raise InputError(
            "These sweeps have different sentences. Give the folder of one, or say with --ref "
            "which test set the outputs are for."
        )
    return files


def _beside(study: Study, files: SweepOutputs) -> Study:
    """With the files' outputs as further cells, if they are for its test set."""
    joined = study.mapped(lambda own: with_files(own, files) or own)
    if len({len(each.cells) for each in joined.sweeps}) > 1:
        raise InputError(
            "The outputs are for only some of the test sets that are averaged. "
            "Give one replicate's folder, or --average-over none."
        )
    return joined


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


def _processed(postprocess: str | None, outputs: SweepOutputs) -> SweepOutputs:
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
    _refuse_choosing_anew("postprocess", outputs.cells, "vote", "rerank")
    if name and any(cell.search and "postprocess" not in cell.settings for cell in outputs.cells):
        print(
            "An earlier version wrote this folder, and turned line breaks into spaces. "
            "To get them back from the store, repeat the sweep with postprocess=.",
            file=sys.stderr,
        )
    cells = [replace(c, settings=c.settings | {"postprocess": name}) for c in outputs.cells]
    return postprocessed(replace(outputs, cells=cells))


def _refuse_choosing_anew(key: str, cells: Sequence[CellOutputs], *strategies: str) -> None:
    for cell in (cell for cell in cells if cell.settings.get("strategy") in strategies):
        raise InputError(
            f"{key} decides which candidate {cell.name} chooses, and the folder has only the "
            f"chosen one. Repeat the sweep with that {key}, which takes them from the store."
        )


def _with_commands(study: Study, options: AnalysisOptions, store: File | None) -> Study:
    """The metrics that the user named, in place of a folder's saved scores."""
    scorers = {}
    if any(describe(name).kept_in == "store" for name in options.metrics):
        from sweeps.plan.keys import RunKeys  # these import Hydra
        from sweeps.store.command_scores import command_scorers

        usual = Path(str(RunKeys.store))
        path = Path(store).expanduser() if store else usual if usual.exists() else None
        scorers = command_scorers(options, study.corpus, path)
    return study.mapped(lambda each: replace(each, corpus=replace(each.corpus, scorers=scorers)))


def _named(key: str, value: Any) -> Any:
    """With each function as `module:function`."""
    if not any(map(callable, value if isinstance(value, list | tuple) else [value])):
        return value
    from sweeps.plan.keywords import as_configured  # this imports Hydra

    return as_configured(key, value)


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Path) else list(value)
