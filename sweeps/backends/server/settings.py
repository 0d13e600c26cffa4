"""The keys of a sweep through a server, and the fields of the request that they become."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from decoding import InputError, Settings
from decoding.keys import key
from decoding.settings import PoolSettings
from sweeps.backends.base import ModelKeys
from sweeps.records.dotted_keys import Extra, extra_key

FILTERS = ("top_k", "top_p", "min_p")
PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
KEY_ADVICE = "For an API key, set OPENAI_API_KEY, and OPENAI_BASE_URL to the server's address."

# The fields of a request that are not the user's to set, and the key to use in their place.
_OWN_FIELDS = {
    **{name: name for name in ("model", "prompt", "temperature", *FILTERS, *PENALTIES)},
    **{"messages": "prompt", "n": "samples", "seed": "sampling_seed", "stop": "stop_at"},
    **{"repeat_penalty": "repetition_penalty", "max_tokens": "max_len", "n_predict": "max_len"},
}


def origin(address: str) -> tuple[str, str | None, int]:
    url = urlsplit(address)
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


@dataclass(frozen=True)
class ServerKeys(ModelKeys):
    server: str | None = key(None, "An OpenAI-compatible server: http://localhost:8000/v1")
    endpoint: Literal["chat", "completions"] | None = key(
        None, "completions: continue the prompt as written. null: chat"
    )
    concurrency: int | None = key(None, "Requests in flight. null: as suits the server", (1, 1_000))

    def __post_init__(self) -> None:
        """No message repeats the address, which may hold a password."""
        super().__post_init__()
        if self.server is None:
            if self.endpoint or self.concurrency:
                raise InputError("endpoint and concurrency apply only to a server: server=.")
            return
        if any(sign in self.server for sign in "@?#"):
            raise InputError(f"server= is saved, so it takes no password or query. {KEY_ADVICE}")
        try:
            scheme, host, _ = origin(self.server)
        except ValueError:
            scheme, host = "", None
        if scheme not in ("http", "https") or not host or not self.server.isprintable():
            raise InputError("server= must be an address, such as http://localhost:8000/v1.")
        for name in ("device", "precision", "truncate"):
            if getattr(self, name) != getattr(ModelKeys, name):
                raise InputError(f"{name} is set where the server is started, and not by a sweep.")


def _like_local(name: str, default: Any) -> Any:
    return key(default, **Settings.__dataclass_fields__[name].metadata)


@dataclass(frozen=True)
class ServerSettings(PoolSettings):
    """Every filter and penalty is off by default, whatever the server's own default is."""

    strategy: str = key("sample", "Or greedy, vote, rerank, mbr")
    max_len: int = key(1_024, "Most tokens in an output", (1, 10_000_000))
    stop_at: str | tuple[str, ...] | None = _like_local("stop_at", None)
    temperature: float = _like_local("temperature", 1.0)
    top_k: int = _like_local("top_k", 0)
    top_p: float = _like_local("top_p", 1.0)
    min_p: float = _like_local("min_p", 0.0)
    repetition_penalty: float = _like_local("repetition_penalty", 1.0)
    presence_penalty: float = _like_local("presence_penalty", 0.0)
    frequency_penalty: float = _like_local("frequency_penalty", 0.0)
    sampling_seed: int = _like_local("sampling_seed", 0)
    extra: Extra = extra_key()

    stop_strings = vars(Settings)["stop_strings"]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.strategy not in ("greedy", "sample") and not self.chooses:
            others = "greedy, sample, vote, rerank or mbr"
            raise InputError(f"A server cannot do strategy={self.strategy}. Use {others}.")
        for name in self.extra.keys() & _OWN_FIELDS.keys():
            raise InputError(f"In place of extra.{name}, use {_OWN_FIELDS[name]}=.")
        for name in self.extra.keys() & {"stream", "echo"}:
            raise InputError(f"extra.{name} would change the form of the replies. Leave it out.")

    def canonical_search(self) -> Self:
        if self.strategy == "sample":
            return self
        idle = ("n_best", "temperature", *FILTERS, "sampling_seed")
        return replace(self, strategy="greedy", **{k: getattr(ServerSettings, k) for k in idle})

    @classmethod
    def refusal(cls, what: str) -> str:
        keys = ", ".join(("temperature", *FILTERS, *PENALTIES, "samples", "max_len", "stop_at"))
        return f"{what} does not apply to a server. It takes {keys} and extra.NAME."


def server_fields(search: Any, dialect: str) -> dict[str, Any]:
    """How to draw, in a server's own names. `search` may be the `Settings` of a local model.

    A field that is left out takes the server's default, so all that it knows are sent.
    """
    fields = {name: getattr(search, name) for name in ("temperature", *FILTERS, *PENALTIES)}
    extra = getattr(search, "extra", {})
    if search.strategy == "greedy":
        fields["temperature"] = 0.0
    if dialect == "llama.cpp":
        fields["repeat_penalty"] = fields.pop("repetition_penalty")
        fields |= {"repeat_last_n": getattr(search, "repeat_window", None) or 64, "mirostat": 0}
        if not extra:  # which may be for a sampler that this would switch off
            fields["samplers"] = ["penalties", *FILTERS, "temperature"]
    elif dialect in ("vllm", "sglang"):
        fields["top_k"] = search.top_k or -1
        fields |= {"min_tokens": search.min_len} if getattr(search, "min_len", 0) else {}
    else:  # these are not OpenAI's, and a strict server refuses them
        for name in ("top_k", "min_p", "repetition_penalty"):
            if fields[name] == getattr(ServerSettings, name):
                del fields[name]
    stops = {"stop": list(search.stop_strings)} if search.stop_at else {}
    return {**fields, "max_tokens": search.max_len, **stops, **extra}
