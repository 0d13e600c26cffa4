"""Compare decoded outputs: sweep folders, an MLflow experiment, or any toolkit's files.

No model is loaded. `docs/statistics.md` explains the method.
"""

if __name__ == "__main__":
    from sweeps.cli.start import analyze as command

    command()

import argparse
import re
import warnings
from pathlib import Path
from typing import Any

from decoding import InputError
from sweeps.analysis.costs import cost_caveat
from sweeps.analysis.grid import find_cell
from sweeps.analysis.study import score
from sweeps.analysis.summarize import summarize
from sweeps.cli.exits import plain_errors
from sweeps.data.systems import File
from sweeps.folder import SUMMARY, file_stem
from sweeps.publish import Publisher
from sweeps.reanalysis.inputs import Subject, read_subjects
from sweeps.reanalysis.overwrite_check import refuse_overwriting
from sweeps.records.options import HELP
from sweeps.records.summary import Summary
from sweeps.result import Result


def analyze(*folders: File, **arguments: Any) -> Result:
    """Compare folders, files or lists of texts as the command does, but write nothing.

    The keywords are the command's options: `analyze(folder, baseline="beam_size=5")` or
    `analyze(ref="test.de", hyp=["a.de", "b.de"], metrics=["ter"])`. `src`, `ref` and `hyp` are
    always paths, and `sources`, `references` and `outputs` always texts:
    `analyze(references=german, outputs={"old": before, "new": after})`.
    """
    summaries = {}
    for name, subject in _by_name(read_subjects(folders, **arguments)).items():
        if not isinstance(subject, Summary):
            sweep = score(subject.study, subject.options)
            if sweep.failures:
                raise InputError(" ".join(sweep.failures.values()))
            for note in filter(None, [*sweep.unscored.values(), cost_caveat(sweep)]):
                warnings.warn(note, stacklevel=2)
            subject = subject.confirmed(summarize(sweep))
        summaries[name] = subject
    return Result(summaries)


def main(arguments: list[str] | None = None) -> None:
    given = vars(_parser().parse_args(arguments))
    out, paths, wanted = given.pop("out", None), given.pop("folders"), given.pop("deploy", [])
    if "columns" in given:
        given["columns"] = dict(given["columns"])
    with plain_errors(), Publisher() as publisher:
        try:
            subjects = _by_name(read_subjects(paths, **given))
        except InputError as error:
            raise InputError(_as_options(str(error))) if "hyp" in given else error from None
        titles = {name: name * (len(subjects) > 1) for name in subjects}
        for name, subject in subjects.items():
            held = subject if isinstance(subject, Summary) else subject.study
            if out:
                refuse_overwriting(held, out / titles[name])
            for cell in wanted:
                find_cell(cell, [(each.name, each.settings) for each in held.cells])
        is_one_sweep = len(paths) == len(subjects) == 1 and Path(paths[0], SUMMARY).exists()
        if wanted and not (out or is_one_sweep):
            raise InputError("--deploy needs --out, unless it is given one sweep's folder.")
        if len(subjects) > 1:
            print(f"These {len(titles)} have different sentences or keys: each is analysed alone.")
        for name, subject in subjects.items():
            folder, sweep = out and out / titles[name], None
            if not isinstance(subject, Summary):
                sweep = publisher.score(subject.study, subject.options, folder)
                subject = subject.confirmed(publisher.compare(sweep, folder))
            publisher.present(subject, folder, given.get("report", True), titles[name], sweep)
            for cell in wanted:
                publisher.deploy(subject, cell, folder or Path(paths[0]))


def _as_options(message: str) -> str:
    """Advice about files names the keys of a sweep, which are options here."""
    message = re.sub(r"(?<!\S)columns(?:\.(?=\w+=)|= )", "--columns ", message)
    return re.sub(r"(?<!\S)langs= ?", "--langs ", message)


def _by_name(subjects: list[Subject]) -> dict[str, Subject]:
    """The test set's, with the keys by which a sweep kept analyses of one test set apart."""
    names = [
        each.data.name if isinstance(each, Summary) else f"{each.study.corpus.name} {each.apart}"
        for each in subjects
    ]
    stems = [file_stem(name) or "data" for name in names]
    if len(set(stems)) < len(stems):
        stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    return dict(zip(stems, subjects, strict=True))


def _column(choice: str) -> tuple[str, str | int]:
    role, name = choice.removeprefix("columns.").split("=", 1)
    return role, int(name) if name.isdecimal() else name


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "decoding-analyze", description=__doc__, argument_default=argparse.SUPPRESS
    )
    add = parser.add_argument
    add("folders", nargs="*", default=[], metavar="SWEEP_FOLDER", help="or a summary.json alone")
    add("--experiment", metavar="NAME", help="an MLflow experiment's runs")
    add("--tracking-uri", metavar="URI", help="where that experiment is")
    add("--out", type=Path, metavar="DIR", help="save the summary, tables, plots and report here")
    add("--deploy", action="append", metavar="CELL", help="write this cell's script; repeatable")

    add = parser.add_argument_group("any toolkit's files").add_argument
    add("--ref", action="extend", nargs="+", metavar="FILE", help="one or more references")
    hyp = "outputs, the baseline first. With a sweep's folder, they need no --ref"
    add("--hyp", action="extend", nargs="+", metavar="FILE", help=hyp)
    add("--src", metavar="FILE", help="the sources, for the report and your own metrics")
    add("--docs", metavar="FILE", help="each sentence's document id")
    add("--langs", metavar="en-zh", help="chooses BLEU's tokenizer, or WER's normalizer")
    columns = "a table's columns, by name or number, as in ref=gold hyp=3"
    add("--columns", action="extend", nargs="+", type=_column, metavar="ROLE=NAME", help=columns)
    add("--seeds", type=int, metavar="N", help="disjoint subsets (default: 5)")
    add("--sentences", type=int, metavar="N", help="per seed (default: the whole set is split)")

    add = parser.add_argument_group("analysis; a sweep's own options are the defaults").add_argument
    names = "bleu, chrf, chrf++, ter, rouge, exact_match, f1, wer, cer, comet"
    names += ", module:function or a command's FILE.yaml"
    add("--metrics", action="extend", nargs="+", metavar="NAME", help=f"{names}; the first decides")
    add("--comet", metavar="COMMAND", help="comet-score's path and options, for --metrics comet")
    add("--store", metavar="FILE", help="for commands' scores (default: results/store.db, if any)")
    add("--postprocess", metavar="NAME", help="module:function for the raw outputs, or none")
    add("--extract", metavar="KIND", help=f"{HELP['extract']}; or none")
    add("--tokenize", metavar="NAME", help="a sacreBLEU tokenizer")
    add("--normalizer", metavar="NAME", help="WER's: english, basic or none")
    add("--baseline", metavar="CELL", help="a name, or settings such as beam_size=5")
    add("--compare", action="append", nargs=2, metavar="CELL", help="a further pair; repeatable")
    add("--breakdown", action="extend", nargs="+", metavar="COLUMN", help="such as domain")
    add("--average-over", action="extend", nargs="+", metavar="KEY", help="model, data or none")
    add("--lowercase", action=argparse.BooleanOptionalAction, help=HELP["lowercase"])
    add("--cost", metavar="KIND", help="auto, work, or a sweep's saved throughput or latency")
    for key in ("margin", "max_cost", "detect"):
        add(f"--{key.replace('_', '-')}", type=float, metavar="X", help=HELP[key])
    add("--no-report", dest="report", action="store_false", help="skip the plots and the page")
    return parser
