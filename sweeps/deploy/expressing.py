"""Whether a cell's toolkit can give the cell's outputs, and if not, why."""

import re
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from decoding import CtcSettings, Settings, resolve
from decoding.ctc.settings import AnySettings
from decoding.importing import import_folder
from sweeps.deploy.ctc import CtcTarget
from sweeps.deploy.toolkits import (
    ANY_TOOLKIT,
    CTRANSLATE2_CONVERTS,
    HAS_ADAPTER,
    NOT_FOR_WHISPER,
    TOOLKITS,
    Deployed,
    Target,
)
from sweeps.records import ModelInfo, Provenance
from sweeps.spelling import printable, spelled

Values = dict[str, Any]  # a cell's settings


class Expression(NamedTuple):
    target: Deployed | None  # None if there can be no script
    caveat: str


def express(provenance: Provenance, settings: Values, search: AnySettings | None) -> Expression:
    if search is None:
        return Expression(None, "")  # another toolkit's file
    record, *others = _records(provenance, settings)
    if any(other.get("fingerprint") != record.get("fingerprint") for other in others):
        return _no_script("the model or the prompt changed between these sweeps. Give one folder.")
    if isinstance(search, CtcSettings):
        return _express_ctc(provenance, settings, search.canonical())
    preset, own = settings.get("preset") or "none", record.get("preset")
    model = record.get("framing", {})
    advice = f" Tune under preset={own}." if own in TOOLKITS else ""
    if model.get("kind") == "custom":
        return _no_script("no toolkit loads a model of your own.")
    if preset not in TOOLKITS:
        return _no_script(f"preset={preset} is no toolkit's search.{advice}")
    if "architecture" not in model:
        return _no_script("an earlier version ran this sweep. Repeat it to get one.")
    toolkit = TOOLKITS[preset]
    if model["kind"] != toolkit.loads or (preset == "ctranslate2" and not _converts(record)):
        return _no_script(f"{toolkit.name} cannot load this model.{advice}")

    target = Target(**_deployed(provenance, settings, record), search=search.canonical())
    if target.is_whisper and model["adapter"]:
        return _no_script(HAS_ADAPTER)
    if lost := _inexpressible(target):
        more = " and more" * (len(lost) > 2)
        return _no_script(f"{toolkit.name} has no setting for {', '.join(lost[:2])}{more}.")
    return _script(target, _difference(target))


def _express_ctc(provenance: Provenance, settings: Values, search: CtcSettings) -> Expression:
    if settings.get("preset") != "pyctcdecode":
        return _no_script("preset=none is no toolkit's search. Tune under preset=pyctcdecode.")
    records = _records(provenance, settings)
    lms = [each["ngrams"][search.lm] for each in records if search.lm in each.get("ngrams", {})]
    if len({lm["digest"] for lm in lms}) > 1:
        return _no_script(f"lm={search.lm} changed between these sweeps. Give one folder.")
    deployed = _deployed(provenance, settings, records[0])
    target = CtcTarget(**deployed, search=search, lm=lms[0] if lms else None)
    if obstacle := target.obstacle():
        return _no_script(obstacle)
    return _script(target, target.difference())


def _deployed(provenance: Provenance, settings: Values, record: ModelInfo) -> dict[str, Any]:
    """The fields of `Deployed`."""
    postprocess = settings.get("postprocess")
    folder = provenance.get("postprocess_folders", {}).get(postprocess or "")
    return {
        "preset": settings["preset"],
        "model": {**record["framing"], "truncate": settings["truncate"]},
        "fingerprint": record.get("fingerprint") or "",
        "precision": settings["precision"],
        "device": settings["device"],
        "postprocess": postprocess,
        "postprocess_folder": folder or str(import_folder(postprocess or "")),
    }


def _script(target: Deployed, difference: str) -> Expression:
    return Expression(target, f"Deployed outputs can differ: {difference}." * bool(difference))


def _no_script(reason: str) -> Expression:
    return Expression(None, printable(f"No script to deploy it: {reason}"))


def _records(provenance: Provenance, settings: Values) -> list[ModelInfo]:
    name, prompt = settings.get("model", ""), settings.get("prompt")
    named = [each for each in provenance.get("models", []) if each["name"] == name]
    return [each for each in named if each.get("prompt", prompt) == prompt] or [{"name": name}]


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
