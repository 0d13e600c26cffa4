"""What a CTC search is asked to do. `docs/search.md` explains the rules."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Literal

from decoding.keys import key
from decoding.settings import MAX_WIDTH, PoolSettings, Settings

# Raise this whenever the same settings could give another output: stored outputs depend on it.
CTC_SEMANTICS_VERSION = 1

USUAL_WORD_LENGTH = 6  # a partial word that can only end unknown pays more beyond this
LM_KEYS = ("lm_weight", "word_bonus", "unknown_penalty", "empty_word")


@dataclass(frozen=True)
class CtcSettings(PoolSettings):
    strategy: Literal["greedy", "beam", "vote", "rerank", "mbr"] = key(
        "beam", "Or greedy, vote, rerank, mbr"
    )
    beam_size: int = key(100, "Hypotheses kept at each frame", (1, MAX_WIDTH))
    _: KW_ONLY
    n_best: int = key(1, "Hypotheses returned for each clip", (1, MAX_WIDTH))
    candidates: Literal["beams"] = key("beams", "vote, rerank, mbr: always its beams")
    has_scores = True

    lm: str | None = key(None, "A word n-gram model: an ARPA file, plain or gzipped")
    lm_weight: float = key(0.5, "Multiplies its log-probabilities (pyctcdecode's alpha)", (0, 100))
    word_bonus: float = key(1.5, "Added for each word (pyctcdecode's beta)", (-100, 100))
    unknown_penalty: float = key(10.0, "Taken from an unknown word's log10 score", (0, 1_000))

    prune_margin: float | None = key(10.0, "Drop hypotheses this far below the best", (0, 1e6))
    label_threshold: float | None = key(
        -5.0, "Skip a frame's labels below this log-probability", (-1_000, 0)
    )

    endings: Literal["joined", "apart"] = key(
        "joined", "apart: paths that end in a blank take a place of their own"
    )
    empty_word: bool = key(False, "Score an empty, unknown word after a final space")

    @classmethod
    def refusal(cls, what: str) -> str:
        remedy = f"It takes {', '.join(each.name for each in fields(cls))}."
        if what == "alpha":
            remedy = "The language model's weight is lm_weight."
        elif what.startswith("preset="):
            remedy = "Use preset=pyctcdecode or preset=none."
        return f"{what} does not apply to CTC search. {remedy}"

    def canonical_search(self) -> "CtcSettings":
        if self.strategy == "greedy":
            return _GREEDY
        if self.lm is None:
            return replace(self, **{name: getattr(CtcSettings, name) for name in LM_KEYS})
        return self


CTC_ONLY_KEYS = tuple(each.name for each in fields(CtcSettings) if not hasattr(Settings, each.name))

# Only a frame's best label can reach this threshold, which leaves the search a single path.
_GREEDY = CtcSettings("greedy", beam_size=1, label_threshold=0)
