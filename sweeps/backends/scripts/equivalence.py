"""Whether a cell's toolkit can give the cell's outputs, and if not, why."""

import re
from dataclasses import asdict, replace

from decoding import Settings, resolve
from sweeps.backends.base import Deployment, TunedCell, no_script
from sweeps.backends.scripts.template import HAS_ADAPTER
from sweeps.backends.scripts.toolkits import (
    ANY_TOOLKIT,
    CTRANSLATE2_CONVERTS,
    NOT_FOR_WHISPER,
    TOOLKITS,
    Target,
)
from sweeps.backends.scripts.tree_script import TreeScript
from sweeps.display import spelled
from sweeps.records.outputs import ModelInfo


def express(search: Settings, cell: TunedCell) -> Deployment:
    record = cell.models[0]
    preset, own = cell.settings.get("preset") or "none", record.get("preset")
    model = record.get("framing", {})
    advice = f" Tune under preset={own}." if own in TOOLKITS else ""
    if model.get("kind") == "custom":
        return no_script("no toolkit loads a model of your own.")
    if preset not in TOOLKITS:
        return no_script(f"preset={preset} is no toolkit's search.{advice}")
    if "architecture" not in model:
        return no_script("an earlier version ran this sweep. Repeat it to get one.")
    toolkit = TOOLKITS[preset]
    if model["kind"] != toolkit.loads or (preset == "ctranslate2" and not _converts(record)):
        return no_script(f"{toolkit.name} cannot load this model.{advice}")

    target = TreeScript(search, cell)
    if target.is_whisper and model["adapter"]:
        return no_script(HAS_ADAPTER)
    if target.chooser and (obstacle := target.chooser.obstacle()):
        return no_script(obstacle)
    if target.chooser and (target.is_whisper or not (search.draws or preset == "transformers")):
        return no_script(f"this script for {toolkit.name} gives one candidate for each input.")
    if lost := _inexpressible(target):
        more = " and more" * (len(lost) > 2)
        return no_script(f"{toolkit.name} has no setting for {', '.join(lost[:2])}{more}.")
    return target.deployment(_difference(target))


def _converts(record: ModelInfo) -> bool:
    model = record["framing"]
    if model["architecture"] == "marian":  # the converter drops the last token, taking it for pad
        return model["start"] + 1 == model["vocabulary_size"]
    return model["architecture"] in CTRANSLATE2_CONVERTS


def _inexpressible(target: Target) -> list[str]:
    """The settings in which the toolkit's nearest search differs, as `key=value`."""
    toolkit, search = TOOLKITS[target.preset], target.search
    if search.strategy not in ("greedy", "beam", "sample"):
        return [f"strategy={search.strategy}"]
    given = {key: getattr(search, key) for key in (*ANY_TOOLKIT, *toolkit.keys)}
    if target.preset == "transformers":
        given["renormalize"] |= search.constrain == "logits"
        given["forced_eos"] = "ignored" if search.forced_eos == "ignored" else "free"
    elif search.strategy != "beam":  # with one hypothesis, the text can be cut afterwards
        given["stop_at"] = search.stop_at
    if target.preset == "ctranslate2":
        given["blank_source"] = "skip"
    if target.is_whisper:
        given = {k: v for k, v in given.items() if k not in NOT_FOR_WHISPER[target.preset]}
    nearest = resolve(target.preset, target.model.get("by_preset"), **given).canonical()
    if nearest.strategy != search.strategy:
        return ["width_one=beam"]
    wanted, got = (asdict(_for_model(each, target)) for each in (search, nearest))
    lost = [f"{key}={spelled(value)}" for key, value in wanted.items() if got[key] != value]
    return lost + [f"precision={target.precision}"] * (target.precision not in toolkit.precisions)


def _for_model(search: Settings, target: Target) -> Settings:
    """A canonical form, less the keys that cannot change this model's best output."""
    is_beam = search.strategy == "beam"
    bans = target.model["banned"] or target.model.get("banned_first")
    bans = bans or search.min_len or search.min_len_ratio or search.reads_history
    search = replace(search, n_best=1)
    if target.model["forced_last"] is None or (not is_beam and search.forced_eos == "scored"):
        search = replace(search, forced_eos="free")
    if search.repetition_penalty == 1 and not (is_beam and bans):
        search = replace(search, constrain="logprobs")
    if not is_beam:
        search = replace(search, renormalize=False)
    return search if target.can_be_blank else replace(search, blank_source="decode")


def _difference(target: Target) -> str:
    """What keeps a toolkit that has every setting from giving the very same outputs."""
    search, model, name = target.search, target.model, TOOLKITS[target.preset].name
    if search.strategy == "sample":
        return f"{name} draws its own samples, from the same distribution"
    if target.precision != "fp32":
        return f"{name} rounds in its own way at precision={target.precision}"
    stops = search.stop_strings
    if target.preset == "transformers":
        if model["architecture"] in ("marian", "m2m_100") and " " in "".join(stops):
            return f"{name} can miss a stop string's space with this tokenizer"
    elif any(stop != stop.strip(" ") or re.search(r"[<\[]", stop) for stop in stops):
        return (
            "the script looks for stop_at in the text, which lacks special tokens and some spaces"
        )
    if target.preset != "ctranslate2":
        return ""
    if model["architecture"] == "marian" and model["start"] not in model["banned"]:
        return f"{name} bans Marian's padding token, and this checkpoint does not"
    if search.strategy == "beam" and len(model["forced_first"]) >= max(search.min_len, 1):
        return f"{name} bans most empty outputs after a forced token. Tune with min_len=2"
    return ""
