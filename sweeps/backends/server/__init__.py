"""Any model behind an OpenAI-compatible server."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from decoding import InputError
from decoding.outputs import Finished, Hypothesis, Output
from decoding.prompts import PLACEHOLDER, SOURCE, Prompt, column_names, filled
from sweeps.backends.base import (
    Backend,
    DecodeOptions,
    Deployment,
    InMemory,
    InputKeys,
    TunedCell,
    key_of,
)
from sweeps.backends.server.client import Body, Reply, guess_tokens
from sweeps.backends.server.ignored_keys import refuse_ignored
from sweeps.backends.server.request_script import FILES, deploy_request
from sweeps.backends.server.served_model import Filled, ServedModel
from sweeps.backends.server.settings import FILTERS, ServerKeys, ServerSettings, server_fields
from sweeps.backends.server.traffic import Request, replies
from sweeps.records.corpus import Corpus
from sweeps.records.outputs import ModelInfo

_TRIAL_INPUTS = 4


class Query(NamedTuple):
    prompt: Filled
    length: int  # in tokens, roughly


class ServerBackend(Backend[ServedModel, ServerSettings]):
    name = "a server"
    heading = "A server (also strategy=sample, max_len=1024, stop_at and the keys of sampling)"
    settings, model_keys = ServerSettings, ServerKeys
    cost_unit = "tokens"
    deploy_files = FILES

    def load(
        self, keys: ServerKeys, earlier: ServedModel | None, in_memory: InMemory
    ) -> ServedModel:
        if keys.model in in_memory:
            raise InputError("With server=, give model= the name that the server knows it by.")
        prompt, model = _checked_prompt(keys), earlier or ServedModel(keys)
        model.prompt = prompt
        return model

    def lends(self, model: ServedModel) -> bool:
        return True

    def fingerprint(self, model: ServedModel) -> str:
        return model.identify()

    def encode(self, model: ServedModel, keys: Any, corpus: Corpus) -> list[Any]:
        if corpus.task.has_audio:
            raise InputError(f"{corpus.name} lists recordings, and a server is sent only text.")
        names = SOURCE, *corpus.columns
        rows = (dict(zip(names, texts, strict=True)) for texts in corpus.inputs or ())
        prompts = (filled(model.prompt, row) for row in rows)
        return [Query(prompt, guess_tokens(_text(prompt))) for prompt in prompts]

    def read(self, model: ServedModel, keys: ServerKeys, sources: Sequence[Query]) -> InputKeys:
        where = f"{model.dialect or 'served'} at {model.client.address}"
        news = ". It has changed since the last sweep, so nothing is reused" * model.has_changed
        prompt = model.prompt
        template = prompt if isinstance(prompt, str) else [each._asdict() for each in prompt]
        framing = {
            "messages" if model.is_chat else "template": model.framed(template),
            "columns": list(column_names(model.prompt)),
            "server": keys.server,
            "endpoint": keys.endpoint,
            "dialect": model.dialect,
            "known_by_text": not model.has_logprobs,
        }
        return InputKeys(
            about={
                "name": model.name,
                "description": where + news,
                "fingerprint": model.fingerprint,
                "framing": framing,
            },
            keys=[key_of(model.fingerprint, source.prompt) for source in sources],
            first_input=_text(sources[0].prompt),
            device="a server",
        )

    def check(
        self, load: Callable[[], ServedModel], searches: Sequence[ServerSettings], corpus: Corpus
    ) -> dict[str, Any]:
        model, first = load(), corpus.only(range(min(len(corpus.inputs or ()), _TRIAL_INPUTS)))
        refuse_ignored(model, searches, [each.prompt for each in self.encode(model, None, first)])
        return {}

    def decode(
        self,
        model: ServedModel,
        sources: Sequence[Query],
        searches: Sequence[ServerSettings],
        options: DecodeOptions,
    ) -> Generator[Finished, None, None]:
        """An input's requests go out together, so that the server reads its prompt once."""
        waiting: dict[int, dict[str, Reply]] = {}  # by source, and by each request's key
        wanted: dict[int, list[list[str]]] = {}  # by source: [search][sample]
        sizes, new_tokens = Counter[int](), Counter[int]()

        def requests() -> Iterator[Request]:
            for index, source in enumerate(sources):
                bodies, wanted[index] = _bodies(model, source, searches)
                waiting[index], sizes[index] = {}, len(bodies)
                yield from (Request(index, key, body) for key, body in bodies.items())

        with closing(replies(model, requests(), options)) as stream:
            for (index, key, _), reply, is_new in stream:
                waiting[index][key] = reply
                new_tokens[index] += reply.tokens * is_new
                if len(waiting[index]) == sizes[index]:
                    found = waiting.pop(index)
                    pools = ([found[key] for key in keys] for keys in wanted.pop(index))
                    yield Finished(index, list(map(_output, pools, searches)), new_tokens[index])

    def forecast(
        self, model: ServedModel, sources: Sequence[Query], searches: Sequence[ServerSettings]
    ) -> Mapping[str, int]:
        bodies = _bodies(model, sources[0], searches)[0].values()
        return {
            "requests": len(sources) * len(bodies),
            "tokens to read, roughly": len(bodies) * sum(source.length for source in sources),
            "tokens to write, at most": len(sources) * sum(body["max_tokens"] for body in bodies),
        }

    def code_path(self, search: ServerSettings) -> tuple[object, ...]:
        return search.strategy, search.sampling_seed, search.extra

    def chief_keys(self, searches: Sequence[ServerSettings]) -> Sequence[str]:
        sampling = ["temperature", *FILTERS] * any(search.draws for search in searches)
        choice = dict.fromkeys(name for search in searches for name in search.choice_keys)
        return ["strategy", *sampling, *choice, "max_len"]

    def model_notes(self, models: Sequence[ModelInfo]) -> list[tuple[str, str]]:
        note = (
            "The server gives no probabilities, so only a change that alters its answers to three "
            "fixed prompts is noticed. After any other, add reuse=false."
        )
        is_vague = any(model.get("framing", {}).get("known_by_text") for model in models)
        return [("Weights", note)] * is_vague

    def deploy(self, search: ServerSettings, cell: TunedCell) -> Deployment:
        fields = server_fields(search, cell.models[0]["framing"]["dialect"])
        return deploy_request(fields, search, cell)


def _checked_prompt(keys: ServerKeys) -> Prompt:
    if keys.prompt is None:
        raise InputError(
            f"A server needs a prompt, such as 'prompt=Translate into German: {PLACEHOLDER}'. "
            f"To send each source as it is, write 'prompt={PLACEHOLDER}'."
        )
    if isinstance(keys.prompt, tuple) and keys.endpoint == "completions":
        raise InputError("endpoint=completions takes a text as its prompt, and not messages.")
    if isinstance(keys.prompt, tuple) and keys.prompt[-1].role == "assistant":
        raise InputError(
            "Servers differ on whether they continue a last message by the assistant. Leave it "
            "out, or write the prompt in the model's own format and add endpoint=completions."
        )
    return keys.prompt


def _bodies(
    model: ServedModel, source: Query, searches: Sequence[ServerSettings]
) -> tuple[dict[str, Body], list[list[str]]]:
    """The distinct requests by their keys, and the keys by [search][sample].

    Each asks for one choice, since servers cap `n`, ignore it or miscount its tokens. Its seed is
    the same in every cell and differs between inputs, whose noise must be independent.
    """
    bodies, keys = {}, list[list[str]]()
    for search in searches:
        first, body = key_of(search.sampling_seed, source.prompt), model.body(source.prompt, search)
        keys.append([key_of(model.fingerprint, body, first, k) for k in range(search.n_best)])
        for sample, key in enumerate(keys[-1]):
            bodies[key] = body | {"seed": (int(first, 16) + sample) % 2**31}
    return bodies, keys


def _output(pool: Sequence[Reply], search: ServerSettings) -> Output:
    """Some servers keep the stop string, or go on past it."""
    hypotheses = []
    for reply in pool:
        text = min([reply.text, *(reply.text.split(s)[0] for s in search.stop_strings)], key=len)
        hypotheses.append(Hypothesis((), 0.0, 0.0, reply.cut and text == reply.text, text.strip()))
    return Output(tuple(hypotheses), sum(reply.tokens for reply in pool))


def _text(prompt: Filled) -> str:
    if isinstance(prompt, str):
        return prompt
    return "\n".join(f"{message['role']}: {message['content']}" for message in prompt)
