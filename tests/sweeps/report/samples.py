"""Small made-up sweeps for the report's tests."""

import itertools
import wave
from dataclasses import replace

from decoding.clips import Clip
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import CellOutputs
from sweeps.report.view import View
from tests.sweeps.analysis.synthetic import grid_of, sentences, spoil, sweep_of, width

REFERENCES = sentences(100)
HOSTILE = ["</script><b>1</b>", "=1+1", "[red]", "${x} $\\y$", "50% & _ --", "a|b\x1b[2J"]


def view_of(outputs, **options):
    return View(summarize(ScoredSweep(outputs, AnalysisOptions(**options))))


def widths_sweep():
    rates = {1: 0.4, 2: 0.2, 10: 0.3}
    return grid_of(REFERENCES, lambda s: spoil(REFERENCES, rates[width(s)]), beam_size=list(rates))


def alpha_sweep():
    def outputs_for(search):
        rate = 0.2 + abs(search.alpha - 1) / 5 + 0.05 * (search.normalize == "pruning")
        lines = spoil(REFERENCES, rate + 0.02 * (search.finished == "shrink"))
        return [line + " und" * (search.alpha == 1 and i % 2) for i, line in enumerate(lines)]

    rules = {"normalize": ["final", "pruning"], "finished": ["stay", "shrink"]}
    return grid_of(REFERENCES, outputs_for, alpha=[0, 0.6, 1], **rules)


def many_keys_sweep():
    """Its cells' names are too long for one line of a plot, and its table for one page."""

    def outputs_for(search):
        helps = [width(search) > 2, search.alpha, search.no_repeat_ngram_size, search.min_len]
        helps += [search.repetition_penalty > 1, search.normalize == "pruning"]
        return spoil(REFERENCES, 0.5 - 0.05 * sum(map(bool, helps)))

    rules = {"repetition_penalty": [1, 1.25], "normalize": ["final", "pruning"], "min_len": [0, 3]}
    axes = {"beam_size": [2, 4], "alpha": [0, 1], "no_repeat_ngram_size": [0, 3], **rules}
    outputs = grid_of(REFERENCES, outputs_for, **axes)
    for place, cell in enumerate(outputs.cells):
        cell.measures["rows_alone"] = 1_000 + 500 * place.bit_count()
    return outputs


def speech_sweep(folder):
    """Each utterance is two seconds of one silent file. At width 2, only line 8 has errors."""
    path = folder / "a talk #1?.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8_000, 0, "NONE", ""))
        file.writeframes(bytes(2 * 8_000 * 40))
    spoken = [text.upper() for text in REFERENCES[:19]]
    spoken.insert(7, "THE OLD CAT SAT DOWN HERE")
    heard = [text.capitalize() for text in spoken]
    heard[7] = "The bold cat sat, here!"
    outputs = grid_of(
        spoken,
        lambda s: heard if width(s) == 2 else spoil(heard, width(s) / 8),
        beam_size=[1, 2, 4],
    )
    clips = [Clip(str(path), 2.0 * line, 2.0 * line + 2) for line in range(20)]
    names = [str(clip._replace(path=path.name)) for clip in clips]
    corpus = replace(outputs.corpus, sources=names, langs="en", is_speech=True, clips=clips)
    return replace(outputs, corpus=corpus)


def hostile_sweep():
    references = [f"{text} und so weiter" for text in HOSTILE]
    cells = [
        CellOutputs(
            f"{text} {size}",
            {"prompt": text, "size": size},
            spoil(references, 0.3, seed=i) if i else HOSTILE,
            measures={"rows_alone": i + 1},
        )
        for i, (size, text) in enumerate(itertools.product([0, 1], HOSTILE))
    ]
    outputs = sweep_of(references, cells, axes=["prompt", "size"])
    return replace(outputs, corpus=replace(outputs.corpus, name=HOSTILE[0], sources=HOSTILE))
