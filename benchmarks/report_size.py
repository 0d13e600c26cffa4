"""What a large grid's report costs, on made-up outputs.

python -m benchmarks.report_size --keys 13 --sentences 200 --out results/large
"""

import argparse
import itertools
import random
import resource
import sys
import time
from pathlib import Path

from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.data.seeds import split_seeds
from sweeps.folder import REPORT, write_summary, write_texts
from sweeps.records.corpus import Corpus
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs, SweepOutputs
from sweeps.report.view import View
from sweeps.report.writer import write_files

_WORDS = ["".join(each) for each in itertools.product("bdklmnst", "aeiou", "nrst", "aei", "nr")]
_KEYS_PER_SENTENCE = 4


def made_up_sweep(keys: int, sentences: int) -> SweepOutputs:
    """Each key has two values, of which one spoils one word of some sentences."""
    stream, axes = random.Random(0), [f"setting_{number}" for number in range(1, keys + 1)]
    references = [stream.choices(_WORDS, k=stream.randint(8, 30)) for _ in range(sentences)]
    deciding = [stream.choices(range(keys), k=_KEYS_PER_SENTENCE) for _ in references]
    cells = []
    for values in itertools.product((0, 1), repeat=keys):
        settings, outputs = dict(zip(axes, values, strict=True)), []
        for words, own in zip(references, deciding, strict=True):
            start = [words[i] if values[key] == key % 2 else "other" for i, key in enumerate(own)]
            outputs.append(" ".join(start + words[len(start) :]))
        name = " ".join(f"{key}={value}" for key, value in settings.items())
        cells.append(CellOutputs(name, settings, outputs, measures={"rows_alone": 2 + sum(values)}))
    sources = [" ".join(reversed(words)) for words in references]
    corpus = Corpus("made-up", sources, [list(map(" ".join, references))])
    lines = list(range(1, sentences + 1))
    return SweepOutputs(corpus, lines, split_seeds(sentences, 5, None, None), cells, axes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=13)
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()

    outputs = made_up_sweep(given.keys, given.sentences)
    start = time.process_time()
    write_texts(outputs, given.out)
    sweep = ScoredSweep(outputs, AnalysisOptions())
    summary = summarize(sweep)
    write_summary(summary, given.out)
    analysed = time.process_time()
    write_files(View(summary), sweep, given.out, report=True)

    def megabytes(pattern: str) -> str:
        sizes = (path.stat().st_size for path in given.out.glob(pattern) if path.is_file())
        return f"{sum(sizes) / 1e6:.1f} MB"

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{len(outputs.cells):,} cells, {given.sentences:,} sentences: page {megabytes(REPORT)}, "
        f"folder {megabytes('**/*')} of which outputs {megabytes('hypotheses/*')}; "
        f"CPU {analysed - start:.1f} s to analyse and {time.process_time() - analysed:.1f} s to "
        f"report; peak memory {peak * (1 if sys.platform == 'darwin' else 1024) / 1e6:,.0f} MB"
    )


if __name__ == "__main__":
    main()
