"""A third backend, with no weights and no tokens: it corrects spelling against a list of words.

python speller.py -m words=words.txt cutoff=0.6,0.8 src=typed.txt ref=meant.txt
"""

import sys
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from decoding import Hypothesis, Output
from decoding.keys import key
from decoding.outputs import Finished
from decoding.settings import SearchSettings
from sweeps.backends import BACKENDS
from sweeps.backends.base import Backend, Deployment, InputKeys, ModelKeys, key_of


@dataclass(frozen=True)
class SpellerKeys(ModelKeys):
    words: str | None = key(None, "Correct spelling against this file's words")

    def __post_init__(self):
        object.__setattr__(self, "model", self.words)


@dataclass(frozen=True)
class SpellerSettings(SearchSettings):
    cutoff: float = key(0.6, "How alike it must be", (0, 1))


class Words(NamedTuple):
    known: list[str]
    fingerprint: str


class Line(NamedTuple):
    words: list[str]
    length: int


class CutoffFile(NamedTuple):
    cutoff: float
    packages: tuple = ()

    def files(self, cell, caveat):
        return {"spell.py": f"CUTOFF = {self.cutoff}\n"}


class Speller(Backend):
    name = "a speller"
    heading = "Spelling"
    settings, model_keys = SpellerSettings, SpellerKeys
    deploy_files = ("spell.py",)

    def load(self, keys, earlier, in_memory):
        known = Path(keys.words).read_text().split()
        return Words(known, key_of(known))

    def encode(self, model, keys, corpus):
        return [Line(source.split(), len(source.split())) for source in corpus.sources]

    def read(self, model, keys, sources):
        return InputKeys(
            about={"name": keys.model, "description": "a list", "fingerprint": model.fingerprint},
            keys=[key_of(model.fingerprint, source.words) for source in sources],
            first_input=" ".join(sources[0].words),
        )

    def decode(self, model, sources, searches, options):
        for index, source in enumerate(sources):
            if options.until():
                return
            outputs = []
            for search in searches:
                found = (get_close_matches(w, model.known, 1, search.cutoff) for w in source.words)
                text = " ".join([*own, w][0] for own, w in zip(found, source.words, strict=True))
                outputs.append(Output((Hypothesis((), 0.0, 0.0, False, text),), source.length))
            yield Finished(index, outputs, source.length * len(searches))

    def deploy(self, search, cell):
        return Deployment(CutoffFile(search.cutoff))


if __name__ == "__main__":
    BACKENDS.append(Speller())  # the one line, before the keys are gathered

    from sweeps.cli.hydra_app import main

    main(sys.argv[1:])
    assert "torch" not in sys.modules
