"""A script that runs a CTC cell in pyctcdecode, and whether that gives the cell's outputs."""

from decoding import PRESETS, CtcSettings
from sweeps.backends.base import Deployment, TunedCell, no_script
from sweeps.backends.scripts.template import FLOATS, HAS_ADAPTER, ToolkitScript
from sweeps.display import spelled
from sweeps.records.outputs import NGramInfo

_WORD_START = "▁"
_KENLM_ORDERS = range(2, 7)  # as it is usually compiled
_NO_LIMIT = -1e9


def pyctcdecode_labels(labels: list[str]) -> list[str]:
    if not any(label.startswith(" ") and label.strip() for label in labels):
        return labels
    return [label.replace(" ", _WORD_START) for label in labels]


def express_ctc(search: CtcSettings, cell: TunedCell) -> Deployment:
    if cell.settings.get("preset") != "pyctcdecode":
        return no_script("preset=none is no toolkit's search. Tune under preset=pyctcdecode.")
    lms = [lm for each in cell.models if (lm := each.get("ngrams", {}).get(search.lm or ""))]
    if len({lm["digest"] for lm in lms}) > 1:
        return no_script(f"lm={search.lm} changed between these sweeps. Give one folder.")
    script = CtcScript(search, cell, lms[0] if lms else None)
    if obstacle := script.obstacle():
        return no_script(obstacle)
    return script.deployment(script.difference())


class CtcScript(ToolkitScript):
    def __init__(self, search: CtcSettings, cell: TunedCell, lm: NGramInfo | None) -> None:
        super().__init__(cell)
        self.search, self.lm, self.labels = search, lm, pyctcdecode_labels(self.model["labels"])

    @property
    def packages(self) -> list[str]:
        return super().packages and [*super().packages, *["kenlm"] * bool(self.lm)]

    def obstacle(self) -> str:
        """Why there can be no script, if so."""
        search, labels = self.search, self.labels
        if search.chooses:
            return f"the script for pyctcdecode cannot apply strategy={search.strategy}."
        if search.strategy == "beam":
            for key, value in PRESETS[self.preset].items():
                if getattr(search, key) != value and (search.lm or key != "empty_word"):
                    return f"pyctcdecode has no setting for {key}={spelled(getattr(search, key))}."
        if self.lm and (order := len(self.lm["counts"])) not in _KENLM_ORDERS:
            return f"KenLM, which pyctcdecode calls, takes no {order}-gram model."
        if self.model["adapter"]:
            return HAS_ADAPTER
        # It lacks pieces that are part of a character, or that end a word.
        odd = (label for label in self.model["labels"] if "\ufffd" in label or " " in label[1:])
        if set(odd) - {" ⁇ "} or len(set(labels)) < len(labels):
            return "pyctcdecode cannot spell this model's labels."
        return ""

    def difference(self) -> str:
        if self.precision != "fp32":
            return f"rounding at precision={self.precision} depends on the machine"
        # After such a piece it starts a word in the next hypothesis that it extends, whichever.
        if self.search.strategy == "beam" and _WORD_START in self.labels:
            return "pyctcdecode can split a word where a frame offers a space as a piece"
        return ""

    def files(self, cell: str, caveat: str) -> dict[str, str]:
        search = self.search
        margin, threshold = search.prune_margin, search.label_threshold
        variables = {
            "toolkit": "pyctcdecode",
            "dtype": FLOATS[self.precision],
            "scoring": {
                "alpha": search.lm_weight,
                "beta": search.word_bonus,
                "unk_score_offset": 0 - search.unknown_penalty,
            },
            "pruning": {
                "beam_width": search.beam_size,
                "beam_prune_logp": _NO_LIMIT if margin is None else 0 - margin,
                "token_min_logp": _NO_LIMIT if threshold is None else threshold,
            },
        }
        return {"run.py": self.render(self.preset, cell, caveat, **variables)}
