"""Made-up test sets, and outputs of a chosen quality."""

import itertools
import json
import random
from dataclasses import asdict
from pathlib import Path

from decoding import resolve
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.data.seeds import split_seeds
from sweeps.display import spelled
from sweeps.publish import Publisher
from sweeps.records.corpus import Corpus
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs, Study, SweepOutputs
from sweeps.records.summary import encode

WORDS = ["".join(letters) for letters in itertools.product("bdklmnst", "aeiou", "nrst")]


def sentences(count, seed=0):
    stream = random.Random(seed)
    return [" ".join(stream.choices(WORDS, k=stream.randint(4, 14))) + "." for _ in range(count)]


def spoil(lines, rate, seed=0):
    """Replace a share of the words. With one seed, a higher rate only spoils more of them."""
    stream = random.Random(seed)
    return [
        " ".join("zzz" if stream.random() < rate else word for word in line.split())
        for line in lines
    ]


def sweep_of(references, cells, axes=(), docs=None, seeds=5):
    if isinstance(cells, dict):
        cells = [CellOutputs(name, {}, lines) for name, lines in cells.items()]
    count = len(references)
    corpus = Corpus("made-up", sentences(count, seed=99), [references], docs, "en-de")
    seed_lines = split_seeds(count, seeds, None, docs)
    models = [{"name": "toy", "description": "made up", "preset": "transformers"}]
    lines = list(range(1, count + 1))
    return SweepOutputs(corpus, lines, seed_lines, cells, list(axes), 1.0, 9, {"models": models})


def grid_of(references, outputs_for, preset=None, seeds=5, **axes):
    """A sweep whose outputs are `outputs_for(canonical settings)`, and whose cost is its width."""
    cells, first_of = [], {}
    for values in itertools.product(*axes.values()):
        keys = dict(zip(axes, values, strict=True))
        name = " ".join(f"{key}={spelled(value)}" for key, value in keys.items())
        search = resolve(preset, **keys)
        first = first_of.setdefault(search.canonical(), name)
        cells.append(
            CellOutputs(
                name,
                {"model": "toy", "preset": preset} | asdict(search),
                outputs_for(search.canonical()),
                search,
                None if first == name else first,
                {"rows_alone": 10 * len(references) * search.beam_size, "cut": 0},
            )
        )
    return sweep_of(references, cells, axes, seeds=seeds)


def width(search):
    return 1 if search.strategy == "greedy" else search.beam_size


def summary_of(outputs, **options):
    """As it is stored."""
    return json.loads(encode(summarize(ScoredSweep(outputs, AnalysisOptions(**options)))))


def stored(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def comparison(summary, baseline, cell, metric="bleu"):
    (found,) = (
        row
        for row in summary["comparisons"]
        if (row["baseline"], row["cell"], row["metric"]) == (baseline, cell, metric)
    )
    return found


def publish(outputs, options, folder):
    """As a sweep does. `outputs` are a study's, or a plain sweep's."""
    study = outputs if isinstance(outputs, Study) else Study.of(outputs)
    with Publisher() as publisher:
        sweep = publisher.score(study, options, folder)
        publisher.present(publisher.compare(sweep, folder), folder, options.report, sweep=sweep)
