"""One server's address: what is sent there, and what counts as an answer."""

import json
import os
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from threading import Event
from typing import Any, NamedTuple

from decoding import InputError
from sweeps.backends.server.settings import KEY_ADVICE, origin
from sweeps.display import elided

Body = dict[str, Any]

_OPENAI = "https://api.openai.com/v1"
# The package adds others from the environment, which are meant for whoever the key is.
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length"}
# In seconds. A fault is retried for `PATIENCE`, which is enough for a quick restart.
PATIENCE, RATE_LIMIT_PATIENCE, REPLY_TIMEOUT, FIRST_PAUSE = 10.0, 600.0, 600.0, 0.25
_CONTACT_TIMEOUT, _LONGEST_PAUSE = 8.0, 30.0


class ServerError(InputError):
    def __init__(self, message: str, status: int = 0, retry_after: float | None = None) -> None:
        """`status` is 0 without a reply. `retry_after` is None if asking again would not help."""
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Reply(NamedTuple):
    text: str
    cut: bool
    tokens: int
    whole: str = ""  # with any reasoning that the server sets apart
    logprobs: Sequence[float] = ()  # of the likeliest first tokens, if asked for and given


class Client:
    def __init__(self, address: str) -> None:
        if not find_spec("openai"):
            raise InputError("server= needs openai. Install this package with its [server] extra.")
        import openai

        self.address, self.was_down = address.rstrip("/"), False
        self._key = ""
        with suppress(ValueError):
            if origin(os.environ.get("OPENAI_BASE_URL") or _OPENAI) == origin(address):
                self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("OPENAI_API_KEY holds characters that no key has.")
        hooks = {"request": [] if self._key else [_drop_credentials]}
        self._openai = openai.OpenAI(
            base_url=self.address,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(REPLY_TIMEOUT, connect=_CONTACT_TIMEOUT),
            http_client=openai.DefaultHttpxClient(follow_redirects=False, event_hooks=hooks),
        )

    def get(self, path: str) -> Any:
        return self._send(self._openai.get, path, options={"timeout": _CONTACT_TIMEOUT})

    def ask_once(self, body: Body) -> Reply:
        path = "chat/completions" if "messages" in body else "completions"
        return self._reply(self._send(self._openai.post, path, body=body))

    def ask(self, body: Body, halt: Event | None = None) -> Reply:
        """Asks again after a fault, until patience ends or `halt` is set."""
        halt, pause, was_empty = halt or Event(), FIRST_PAUSE, False
        deadlines: dict[bool, float] = {}
        while True:
            try:
                reply = self.ask_once(body)
                is_explained = reply.cut or reply.tokens == 1 or "stop" in body
                if reply.text or is_explained or was_empty:
                    return reply
                was_empty = True  # its tokens may have been special ones, or may have been lost
            except ServerError as error:
                is_limit, now = error.status == 429, time.monotonic()
                patience = RATE_LIMIT_PATIENCE if is_limit else PATIENCE
                left = deadlines.setdefault(is_limit, now + patience) - now
                self.was_down |= error.status in (0, 502, 503)
                if error.retry_after is None or error.retry_after >= left:
                    raise
                if halt.wait(error.retry_after or min(pause * random.uniform(0.5, 1), left)):
                    raise
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _send(self, method: Any, path: str, **options: Any) -> Any:
        import openai

        try:
            return method(path, cast_to=object, **options)
        except openai.APIStatusError as error:
            failure = self._refusal(error.response)
        except (openai.APIError, ValueError) as error:
            failure = self._error(f"does not answer ({error.__cause__ or error}).", 0, 0.0)
        raise failure  # out here it has no context, whose request would hold the key

    def _refusal(self, response: Any) -> ServerError:
        status, retry_after = response.status_code, None
        if status in (401, 403):  # its own words may quote a part of the key
            advice = "Check OPENAI_API_KEY." if self._key else KEY_ADVICE
            return self._error(f"denies access ({status}). {advice}", status)
        if response.is_redirect:
            return self._error("redirects elsewhere. Give server= its final address.", status)
        if (status in (408, 409, 429) or status >= 500) and "insufficient_q" not in response.text:
            wait = response.headers.get("retry-after", "")
            retry_after = float(wait) if wait.replace(".", "", 1).isdecimal() else 0.0
        return self._error(f"replied {status}: {response.text}", status, retry_after)

    def _reply(self, data: Any) -> Reply:
        with suppress(LookupError, TypeError, AttributeError):
            choice = data["choices"][0]
            message = choice.get("message") or {"content": choice["text"]}
            text = message.get("content")
            ending = choice["finish_reason"]
            tokens = (data.get("usage") or {}).get("completion_tokens")
            if text is None and ending == "length":  # it was still reasoning
                text = ""
            if ending in ("stop", "eos", "length") and isinstance(text, str) and (text or tokens):
                text = text.encode(errors="replace").decode()
                count = tokens if isinstance(tokens, int) and tokens > 0 else guess_tokens(text)
                whole = (
                    f"{message.get('reasoning_content') or message.get('reasoning') or ''}{text}"
                )
                return Reply(text, ending == "length", count, whole, _first_logprobs(choice))
        raise self._error(f"replied with no finished output: {json.dumps(data)}", 200, 0.0)

    def _error(self, what: str, status: int, retry_after: float | None = None) -> ServerError:
        what = what.replace(self._key, "[the key]") if self._key else what
        message = f"{self.address} {elided(' '.join(what.split()), 400)}"
        return ServerError(message, status, retry_after)


def guess_tokens(text: str) -> int:
    return len(text.encode()) // 4 + 1


def _first_logprobs(choice: Any) -> list[float]:
    with suppress(LookupError, TypeError):
        return sorted(each["logprob"] for each in choice["logprobs"]["content"][0]["top_logprobs"])
    with suppress(LookupError, TypeError, AttributeError):  # as completions have them
        return sorted(choice["logprobs"]["top_logprobs"][0].values())
    return []


def _drop_credentials(request: Any) -> None:
    for name in set(request.headers) - _PLAIN_HEADERS:
        del request.headers[name]
