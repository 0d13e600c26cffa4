"""Servers ignore in silence what they do not know, and a sweep would find "no difference"."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product

from decoding import InputError
from sweeps.backends.server.client import ServerError
from sweeps.backends.server.served_model import PROBES, Filled, ServedModel
from sweeps.backends.server.settings import PENALTIES, ServerSettings
from sweeps.records.dotted_keys import Extra

_LENGTH, _HOT = 12, 2.0  # OpenAI's highest temperature
_KEEPS_ONE_TOKEN = {"top_k": 1, "top_p": 1e-6, "min_p": 1.0}
_STRONG = {name: (0.1, 2.0) if name.startswith("rep") else (-2.0, 2.0) for name in PENALTIES}
_NONSENSE = {"no field takes this": [[]]}


def refuse_ignored(
    model: ServedModel, searches: Sequence[ServerSettings], prompts: Sequence[Filled]
) -> None:
    """Every key in use must be seen to act, unless this kind of server is known to read it."""
    names = dict.fromkeys(name for search in searches for name in search.extra)
    for name in (name for name in names if name not in model.defaults):
        values = {json.dumps(search.extra.get(name, "...")): search for search in searches}
        if len(values) > 1 and not _reads_extra(model, name, list(values.values()), prompts):
            raise InputError(
                f"Nothing shows that {model.client.address} reads extra.{name}: it takes any "
                "value, and no change in a trial's outputs could be traced to it. Check the "
                "field's name in the server's manual, or add a stronger value."
            )
    if not model.dialect and (ignored := _ignored_key(model, searches)):
        raise InputError(
            f"{model.client.address} ignores {ignored}, as a trial showed. If it has a field of "
            "its own for that, set it with extra.NAME=."
        )


def _ignored_key(model: ServedModel, searches: Sequence[ServerSettings]) -> str | None:
    @cache
    def text(probe: str, extra: Extra, **keys: float) -> str:
        search = replace(ServerSettings(max_len=_LENGTH, extra=extra), **keys)  # type: ignore[arg-type]
        return model.client.ask(model.body(probe, search)).text

    def differs(probe: str, **keys: float) -> bool:
        return text(probe, extra, **keys) != text(probe, extra, temperature=0)

    def is_used(name: str) -> bool:
        return any(getattr(search, name) != getattr(ServerSettings, name) for search in searches)

    if model.client.ask(model.body(PROBES[0], ServerSettings(max_len=1))).tokens > _LENGTH:
        return "max_len"
    # An extra may be what switches sampling on, or a grammar that leaves nothing to draw.
    draws = [search for search in searches if search.draws]
    for extra in (*(search.extra for search in draws[:1]), Extra()):  # noqa: B007
        if not draws or any(differs(probe, temperature=_HOT) for probe in PROBES):
            break
    else:
        return "temperature"
    if is_used("n_best") or is_used("sampling_seed"):
        seeded = (
            {text(p, extra, temperature=_HOT, sampling_seed=s) for s in (0, 1)} for p in PROBES
        )
        if all(len(texts) == 1 for texts in seeded):
            return "the seed, and repeats one sample"
    for name in filter(is_used, _KEEPS_ONE_TOKEN):
        varied = (probe for probe in PROBES if differs(probe, temperature=_HOT))
        if all(differs(p, temperature=_HOT, **{name: _KEEPS_ONE_TOKEN[name]}) for p in varied):
            return name
    for name in filter(is_used, PENALTIES):
        trials = product(PROBES, _STRONG[name])
        if not any(differs(probe, temperature=0, **{name: value}) for probe, value in trials):
            return name
    return None


def _reads_extra(
    model: ServedModel, name: str, searches: Sequence[ServerSettings], prompts: Sequence[Filled]
) -> bool:
    """It does if it refuses nonsense there, or if outputs that repeat change with the value."""
    setter = next(search for search in searches if name in search.extra)
    others = {k: value for k, value in setter.extra.items() if k != name}
    extras = [others | {k: v for k, v in s.extra.items() if k == name} for s in searches]

    def text(prompt: Filled, search: ServerSettings, extra: dict[str, object]) -> str:
        body = model.body(prompt, replace(search, extra=Extra(extra)))
        return model.client.ask(body).text

    try:
        model.client.ask_once(model.body(PROBES[0], replace(setter, max_len=1)) | {name: _NONSENSE})
    except ServerError as error:
        if error.status in (400, 422, 500):
            return True
    for prompt, search in product(prompts, dict.fromkeys([setter, replace(setter, temperature=0)])):
        first = text(prompt, search, extras[0])
        for extra in extras[1:]:
            if (other := text(prompt, search, extra)) != first:
                if (text(prompt, search, extras[0]), text(prompt, search, extra)) == (first, other):
                    return True
                break
    return False
