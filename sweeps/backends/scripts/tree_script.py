"""The text of `run.py` and of `generation_config.json`."""

import json

from decoding.prompts import PLACEHOLDER
from decoding.settings import MAX_LENGTH
from sweeps.backends.scripts.toolkits import TOOLKITS, Target

_BATCH_SIZE = 32  # sentences
_BATCH_ROWS = 256  # hypotheses, which is what takes memory

_RELATIVE_LIMITS = (
    "The tuned length limits depend on each source's length, which this file cannot say. "
    "It has the loosest of them, and run.py applies them exactly."
)


class TreeScript(Target):
    def files(self, cell: str, caveat: str) -> dict[str, str]:
        files = {"run.py": _run_py(self, cell, caveat)}
        if self.preset == "transformers" and not self.is_whisper:
            files["generation_config.json"] = _generation_config(self)
        return files


def _run_py(target: Target, name: str, caveat: str) -> str:
    toolkit, search, model = TOOLKITS[target.preset], target.search, target.model
    width = search.beam_size if search.strategy == "beam" else 1
    # A language model cannot continue nothing.
    can_be_empty = not (model["has_encoder"] or model["before"] or target.has_prompt)
    return target.render(
        "whisper-" * target.is_whisper + target.preset,
        name,
        caveat,
        toolkit=toolkit.name,
        dtype=toolkit.precisions[target.precision],
        prompt=target.parts if "columns" in model else PLACEHOLDER.join(target.parts[::2]),
        columns=model.get("columns", []),
        chooser=target.chooser,
        stops=list(search.stop_strings),
        arguments=toolkit.arguments(target),
        batch_size=max(1, min(_BATCH_SIZE, _BATCH_ROWS // width)),
        capacity=_capacity(target),
        hidden=_ids(model.get("hidden", [])),
        skips_blanks=can_be_empty or (search.skips_blanks and target.can_be_blank),
        shortest=_shortest(target),
        longest=_longest(target),
        is_relative=bool(search.max_len is None or search.min_len_ratio),
    )


def _generation_config(target: Target) -> str:
    search, model = target.search, target.model
    config = TOOLKITS[target.preset].arguments(target) | {"min_new_tokens": search.min_len}
    _, longest = search.length_limits(_capacity(target), model["positions"])
    if not model["has_encoder"] and longest == model["positions"]:
        config["max_length"] = longest + 1  # the prompt takes its share of the positions
    else:
        config["max_new_tokens"] = longest
    notes = [_RELATIVE_LIMITS] * bool(search.max_len is None or search.min_len_ratio)
    if search.stop_at:
        config["stop_strings"] = search.stop_strings
        notes.append("generate needs tokenizer= for stop_strings, and leaves them in the text.")
    if target.postprocess:
        notes.append(f"The scored text also went through {target.postprocess}.")
    if target.chooser:
        notes.append(f"This gives only candidates. run.py applies {target.chooser.strategy}.")
    if notes:
        config["_note"] = " ".join(notes)
    return json.dumps(config, indent=2) + "\n"


def _capacity(target: Target) -> int:
    """The most tokens in a sentence with its prompt."""
    model = target.model
    return model["source_limit"] - len(model["before"]) - len(model["after"])


# The next two spell `Settings.length_limits` in terms of the script's `length` and `tokens`,
# leaving out the terms that cannot matter.


def _shortest(target: Target) -> str:
    search = target.search
    if not search.min_len_ratio:
        return str(search.min_len)
    relative = _scaled(search.min_len_ratio)
    return f"max({relative}, {search.min_len})" if search.min_len else relative


def _longest(target: Target) -> str:
    search, model = target.search, target.model
    wanted = str(search.max_len)
    if search.max_len is None:
        wanted = f"{_scaled(search.max_len_ratio)} + {search.max_len_extra}"
        if search.min_len_ratio or search.min_len >= search.max_len_extra:
            wanted = f"max({wanted}, shortest + 1)"
    positions, caps = model["positions"], []
    _, most = search.length_limits(_capacity(target))
    if most == MAX_LENGTH and not (positions and positions <= MAX_LENGTH):
        caps.append(str(MAX_LENGTH))
    if positions and model["has_encoder"] and most > positions:
        caps.append(str(positions))
    if positions and not model["has_encoder"]:
        caps.append(f"{positions + 1} - len(tokens)")
    return f"min({', '.join([wanted, *caps])})" if caps else wanted


def _scaled(ratio: float) -> str:
    return f"{ratio:.0f} * length" if ratio.is_integer() else f"int({ratio} * length + 1e-9)"


def _ids(ids: list[int]) -> str:
    """Hundreds of language tokens are mostly numbered in one run."""
    is_run = ids and ids == list(range(ids[0], ids[-1] + 1))
    return f"range({ids[0]}, {ids[-1] + 1})" if is_run else str(ids)
