"""Servers ignore in silence what they do not know, and a sweep would find "no difference"."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from decoding import InputError
from sweeps.backends.server.client import Reply, ServerError
from sweeps.backends.server.served_model import PROBES, Filled, ServedModel
from sweeps.backends.server.settings import PENALTIES, ServerSettings
from sweeps.records.dotted_keys import Extra

_HOT = ServerSettings(temperature=2, max_len=12)  # OpenAI takes no higher temperature
_KEEPS_ONE_TOKEN = {"top_k": 1, "top_p": 1e-6, "min_p": 1.0}
_STRONG = dict.fromkeys(PENALTIES, (-2.0, 2.0)) | {"repetition_penalty": (0.1, 2.0)}
_NONSENSE: Any = {"no field takes this": [[]]}


def refuse_ignored(
    model: ServedModel, searches: Sequence[ServerSettings], prompts: Sequence[Filled]
) -> None:
    """Each key in use must be seen to act, and so must each swept `extra`."""
    address = model.client.address
    if ignored := _ignored_key(model, searches):
        raise InputError(
            f"{address} ignores {ignored}, as a trial showed. "
            "If it has a field of its own for that, set it with extra.NAME=."
        )
    for name in dict.fromkeys(name for search in searches for name in search.extra):
        by_value = {json.dumps(search.extra.get(name, "...")): search for search in searches}
        needs_proof = len(by_value) > 1 and name not in model.defaults
        if needs_proof and not _reads_extra(model, name, list(by_value.values()), prompts):
            raise InputError(
                f"Nothing shows that {address} reads extra.{name}: it takes any value there, and "
                "none changed an output in a trial. Check the name, or add a stronger value."
            )


def _ignored_key(model: ServedModel, searches: Sequence[ServerSettings]) -> str | None:
    def reply(probe: str, **keys: Any) -> Reply:
        body = model.body(probe, replace(hot, **keys))
        if (key := json.dumps(body)) not in model.trials:
            model.trials[key] = model.client.ask(body)
        return model.trials[key]

    def leaves_greedy(probe: str, **keys: Any) -> bool:
        return reply(probe, **keys).whole != reply(probe, strategy="greedy").whole

    def is_used(name: str) -> bool:
        return any(getattr(search, name) != getattr(ServerSettings, name) for search in searches)

    # An extra may be what switches sampling on, or a grammar that leaves nothing to draw.
    draws = [search for search in searches if search.draws]
    for extra in (*(search.extra for search in draws[:1]), Extra()):
        hot = replace(_HOT, extra=extra)
        if not draws or any(map(leaves_greedy, PROBES)):
            break
    else:
        return "temperature"
    repeats = (reply(probe).whole == reply(probe, sampling_seed=1).whole for probe in PROBES)
    if (is_used("n_best") or is_used("sampling_seed")) and all(repeats):
        return "the seed and repeats one sample"
    for name in filter(is_used, _KEEPS_ONE_TOKEN):
        narrow = {name: _KEEPS_ONE_TOKEN[name]}
        if all(leaves_greedy(probe, **narrow) for probe in filter(leaves_greedy, PROBES)):
            return name
    for name in filter(is_used, PENALTIES):
        trials = product(PROBES, ({name: value} for value in _STRONG[name]))
        if not any(leaves_greedy(probe, strategy="greedy", **keys) for probe, keys in trials):
            return name
    return "max_len" if reply(PROBES[0], strategy="greedy", max_len=1).tokens > 4 else None


def _reads_extra(
    model: ServedModel, name: str, searches: Sequence[ServerSettings], prompts: Sequence[Filled]
) -> bool:
    """It does if it refuses nonsense there, or if outputs that repeat change with the value."""
    setter = next(search for search in searches if name in search.extra)
    try:
        model.client.ask_once(model.body(PROBES[0], replace(setter, max_len=1)) | {name: _NONSENSE})
    except ServerError as error:
        if error.status in (400, 422, 500):
            return True

    rest = {k: value for k, value in setter.extra.items() if k != name}
    extras = [Extra(rest | {k: v for k, v in s.extra.items() if k == name}) for s in searches]
    for prompt, strategy in product(prompts, dict.fromkeys([setter.strategy, "greedy"])):
        bodies = [model.body(prompt, replace(setter, strategy=strategy, extra=e)) for e in extras]
        texts = [model.client.ask(body).whole for body in bodies]
        if len(set(texts)) > 1:
            again = (model.client.ask(body).whole for body in 2 * bodies)
            if all(map(str.__eq__, again, 2 * texts)):
                return True
    return False
