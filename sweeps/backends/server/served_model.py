"""A model behind a server, known by how it answers: no server gives a hash of its weights."""

from contextlib import suppress
from itertools import product
from statistics import fmean
from typing import Any

from decoding import InputError
from decoding.notes import Note
from decoding.prompts import PLACEHOLDER, Prompt
from sweeps.backends.base import ModelKeys, key_of
from sweeps.backends.server.client import Body, Client, Reply, ServerError
from sweeps.backends.server.settings import ServerKeys, ServerSettings, server_fields

# Open-ended, so that many tokens are likely and a small change shows.
PROBES = ("Write a story about a fox.", "Name ten odd things:", "Erzähle etwas über 1742.")
_GREEDY = ServerSettings(strategy="greedy", max_len=16)
_TOLERANCE = 0.01  # in the mean log-probability, between two runs of the same weights
_ATTEMPTS = 3

_DIALECTS = {"llamacpp": "llama.cpp", "vllm": "vllm", "sglang": "sglang"}  # by `owned_by`
_CONCURRENCY, _USUAL_CONCURRENCY = {"vllm": 256, "sglang": 256}, 32

Filled = str | list[dict[str, str]]  # a prompt with an input in it
Answer = list[float] | str  # to a probe: the first token's log-probabilities, or else the text


class ServedModel:
    prompt: Prompt = PLACEHOLDER
    _changes: int
    _answers: list[list[Answer]]  # [probe][each of two times]

    def __init__(self, keys: ServerKeys) -> None:
        self.client, self.name = Client(keys.server or ""), keys.model
        self.is_chat = keys.endpoint != "completions"
        self.trials: dict[str, Reply] = {}  # by request, so that no test set repeats them
        card = self._card()
        self.dialect, properties = _DIALECTS.get(card.get("owned_by", ""), ""), {}
        if self.dialect == "llama.cpp":
            with suppress(ServerError):  # a proxy may not pass it on
                properties = self.client.get(f"{self.client.address.removesuffix('/v1')}/props")
        # What the server was started with, for each field that it reads.
        self.defaults = properties.get("default_generation_settings", {}).get("params") or {}
        usual = _CONCURRENCY.get(self.dialect, _USUAL_CONCURRENCY)
        self.concurrency = keys.concurrency or 2 * properties.get("total_slots", 0) or usual

        self._subject = [self.client.address, self.name, self.is_chat, card.get("root")]
        self._subject += [self.defaults, properties.get("chat_template")]
        self._note, self.has_logprobs = Note("served model", key_of(self._subject)), True
        self._changes, self._answers = self._note.read() or (0, [])
        self.fingerprint, self.was_used = "", True
        changes = self._changes
        self.identify()
        self.has_changed = self._changes > changes  # since the last sweep

    def framed(self, prompt: Filled) -> Filled:
        is_bare = self.is_chat and isinstance(prompt, str)
        return [{"role": "user", "content": str(prompt)}] if is_bare else prompt

    def body(self, prompt: Filled, search: ServerSettings) -> Body:
        question = {"messages" if self.is_chat else "prompt": self.framed(prompt)}
        fields = server_fields(search, self.dialect)
        return {"model": self.name, **question, **fields, "seed": search.sampling_seed % 2**31}

    def identify(self) -> str:
        """Its fingerprint, as of the last request. Earlier ones never return, even with their
        weights, since some of what is stored under them may have come after the change."""
        if self.was_used:
            is_known = self._answers and all(map(self._still_gives, PROBES, self._answers))
            if not is_known:
                self._changes += bool(self._answers)
                self._answers = [[self._answer(probe) for _ in range(2)] for probe in PROBES]
                self._note.write([self._changes, self._answers])
            self.has_logprobs = isinstance(self._answers[0][0], list)
            self.fingerprint = key_of(self._subject, self._changes, self._answers)
            self.was_used = self.client.was_down = False
        return self.fingerprint

    def _still_gives(self, probe: str, known: list[Answer]) -> bool:
        """A server's rounding depends on its batch and its cache, so allow for what it shows."""
        answers: list[Answer] = []
        for _ in range(_ATTEMPTS):
            answers.append(self._answer(probe))
            noise = max(_distance(*known), _distance(answers[0], answers[-1]))
            gap = min(_distance(*pair) for pair in product(known, answers))
            if gap <= max(_TOLERANCE, 2 * noise):
                return True
        return False

    def _answer(self, probe: str) -> Answer:
        body = self.body(probe, _GREEDY)
        body |= {"cache_prompt": False} if self.dialect == "llama.cpp" else {}
        if self.has_logprobs:
            wanted = {"logprobs": True, "top_logprobs": 5} if self.is_chat else {"logprobs": 5}
            try:
                if logprobs := self.client.ask(body | wanted | {"max_tokens": 1}).logprobs:
                    return list(logprobs)
            except ServerError as error:
                if error.status not in (400, 422):
                    raise
            self.has_logprobs = False
        return self.client.ask(body).whole

    def _card(self) -> dict[str, Any]:
        """Some servers answer to any name, so that a sweep of names would compare nothing."""
        address = self.client.address
        try:
            cards = {card["id"]: card for card in self.client.get("models")["data"]}
        except (LookupError, TypeError, ServerError) as error:
            if isinstance(error, ServerError) and error.status != 404:
                raise
            raise InputError(f"{address}/models lists no models. Does server= lack /v1?") from None
        for name, card in cards.items():
            if self.name in (name, name.removesuffix(":latest"), *(card.get("aliases") or ())):
                return card
        lacks = "" if self.name == ModelKeys.model else f"{address} has no {self.name}. "
        names = ", ".join(list(cards)[:20]) + ", ..." * (len(cards) > 20)
        raise InputError(
            f"{lacks}Give model= one of the server's models: {names or 'it has none'}."
        )


def _distance(one: Any, other: Any) -> float:
    if isinstance(one, list) and isinstance(other, list):
        return fmean(abs(a - b) for a, b in zip(one, other, strict=False))
    return float(one != other)
