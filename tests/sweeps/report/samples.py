"""Small made-up sweeps for the report's tests."""

import itertools
from dataclasses import replace

from sweeps.records import CellOutputs
from tests.sweeps.analysis.synthetic import grid_of, sentences, spoil, sweep_of, width

REFERENCES = sentences(100)
HOSTILE = ["</script><b>1</b>", "=1+1", "[red]", "${x} $\\y$", "50% & _ --", "a|b\x1b[2J"]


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
