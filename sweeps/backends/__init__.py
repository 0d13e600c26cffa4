"""The ways of decoding. To add one, write its `Backend` and list it in `BACKENDS`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from decoding import PRESETS, InputError
from decoding.presets import resolve_as
from decoding.settings import SearchSettings, Settings
from sweeps.backends.base import Backend, Deployment, ModelKeys, TunedCell, no_script
from sweeps.backends.ctc import CtcBackend
from sweeps.backends.function import FunctionBackend
from sweeps.backends.server import ServerBackend
from sweeps.backends.tree import TreeBackend
from sweeps.records.dotted_keys import nested
from sweeps.records.outputs import ModelInfo, Provenance

_WORKED_ANSWER = 1_024  # tokens: it is no multiple of its question's length

# Of those that claim a cell, the last gets it.
BACKENDS: list[Backend] = [
    TreeBackend(),
    CtcBackend(),
    ServerBackend(),
    FunctionBackend(),
]


def backend_for(values: Mapping[str, Any]) -> Backend:
    """The one that a cell's keys ask for."""
    return next(each for each in reversed(BACKENDS) if each.claims(values))


def backend_of(search: SearchSettings) -> Backend:
    return next(each for each in BACKENDS if type(search) is each.settings)


def backend_named(name: str) -> Backend:
    return next(each for each in BACKENDS if each.name == name)


def backends_with(keys: ModelKeys) -> list[Backend]:
    """Those that load these keys, all alike. Only the loaded model can tell between them."""
    return [each for each in reversed(BACKENDS) if type(keys) is each.model_keys]


def by_backend(
    searches: Iterable[SearchSettings | None],
) -> Iterator[tuple[Backend, list[Any]]]:
    """Each backend that has any of these searches, with its own."""
    searches = list(searches)
    for backend in BACKENDS:
        if own := [search for search in searches if type(search) is backend.settings]:
            yield backend, own


def search_keys() -> dict[str, Any]:
    """Every backend's, each as the first to have it declares it."""
    declared: dict[str, Any] = {}
    for backend in BACKENDS:
        declared |= {f.name: f for f in fields(backend.settings) if f.name not in declared}
    return declared


def resolve_search(
    values: Mapping[str, Any],
    preset: str | None,
    backend: Backend | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> SearchSettings:
    """A cell's search. Until a model's `backend` and `defaults` are known, its keys must tell."""
    backend = backend or backend_for({**PRESETS.get(preset or "", {}), **values})
    given = {name: values[name] for name in search_keys() if name in values}
    for name in (name for name in given if name not in backend.settings.__dataclass_fields__):
        owners = [each for each in BACKENDS if name in each.settings.__dataclass_fields__]
        if all(each.choosing_keys for each in owners):
            ways = " or ".join(f"{each.name}: {each.choosing_keys[0]}=" for each in owners)
            raise InputError(f"{name} applies only to {ways}.")
    if values.get("extract") and issubclass(backend.settings, Settings):
        defaults = {"max_len": _WORKED_ANSWER, **(defaults or {})}
    return resolve_as(backend.settings, preset, defaults, given)


def stored_search(settings: Mapping[str, Any]) -> SearchSettings | None:
    """The search behind the settings of a summary's cell. None for another toolkit's file."""
    backend, values = backend_for(settings), nested(settings)
    if "strategy" not in values and not backend.choosing_keys:
        return None
    if "candidates" not in values and values.get("strategy") != "mbr":  # 0.2.0 recorded an idle 16
        values = {**values, "samples": None}
    kind = backend.settings
    return kind(**{f.name: values[f.name] for f in fields(kind) if f.name in values})


def model_notes(models: Sequence[ModelInfo]) -> list[tuple[str, str]]:
    return [note for backend in BACKENDS for note in backend.model_notes(models)]


def deployment(
    settings: dict[str, Any], provenance: Provenance, reads_records: bool = False
) -> Deployment:
    if (search := stored_search(settings)) is None:
        return Deployment()
    name, prompt = settings.get("model", ""), settings.get("prompt")
    backend = backend_of(search)
    named = [each for each in provenance.get("models", []) if each["name"] == name]
    for key in backend.choosing_keys:  # two servers may give their models one name
        named = [m for m in named if m.get("framing", {}).get(key, settings[key]) == settings[key]]
    models = [each for each in named if each.get("prompt", prompt) == prompt] or [{"name": name}]
    if len({each.get("fingerprint") for each in models}) > 1:
        return no_script("the model or the prompt changed between these sweeps. Give one folder.")
    cell = TunedCell(settings, models, provenance, reads_records)
    return backend.deploy(search.canonical(), cell)
