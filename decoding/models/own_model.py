"""A user's own model, or its factory. `docs/models.md` describes what it provides."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from decoding.errors import InputError
from decoding.hashes import fingerprint
from decoding.imports import import_function
from decoding.models.files import mapped_tensors, tensor_hash, unmapped, weight_hashes
from decoding.models.options import LoadOptions
from decoding.models.padding import UnpaddedBatch, padded
from decoding.models.token_bytes import from_texts
from decoding.models.tokenizer import DEFAULT_SOURCE_LIMIT, Frame, FramedTokenizer
from decoding.prompts import PLACEHOLDER
from decoding.protocol import Batch, Footprint, Indices, Model, Source, Spelling, TokenRules


def load_custom(name: str, options: LoadOptions) -> Model:
    factory = import_function(name)
    options.require_pair(name)
    offered = {"langs": options.langs, "device": options.device, "precision": options.precision}
    wanted = inspect.signature(factory).parameters
    if "precision" not in wanted:
        options.require_precision(f"{name}, which has no parameter named precision", "fp32")
    needs_langs = "langs" in wanted and wanted["langs"].default is inspect.Parameter.empty
    if needs_langs and options.langs is None:
        raise InputError(f"{name} takes langs, which are not known. Add them, such as langs=en-de.")
    user = factory(**{key: value for key, value in offered.items() if key in wanted and value})
    return _load(name, user, options)


def load_custom_in_memory(name: str, given: Any, options: LoadOptions) -> Model:
    options.require_pair(name)
    options.require_precision(f"{name}, which runs in the type of its weights", "fp32")
    try:
        user = deepcopy(given)
    except Exception as error:  # each object fails in its own way
        raise InputError(
            f"{name} is decoded as a copy, and copy.deepcopy failed on it ({error})."
        ) from error
    _modules(user).to(options.device).eval()
    model = _load(name, user, options)
    save_with = "Write a function that builds it, and name that in place of your_module:build."
    found = {"model": "your_module:build", "in_memory": True, "save_with": save_with}
    identity = _identity(user, model)
    return replace(model, fingerprint=identity, framing={**model.framing, **found})


def _identity(user: Any, model: Model) -> str | None:
    """Its weights, settings, code and vocabulary, and its first scores for what those miss."""
    weights = weight_hashes(_modules(user))
    if not (weights or model.fingerprint):
        return None
    held = sorted(getattr(user, "__dict__", {}).items())
    settings = [(name, value) for name, value in held if isinstance(value, int | float | str)]
    code = []
    for _, method in inspect.getmembers(type(user), inspect.isfunction):
        if not str(method.__module__).startswith("torch."):
            with suppress(OSError):  # typed at a prompt
                code.append(inspect.getsource(method))
    nothing, start = np.zeros(0, np.int64), (int(user.start),)
    scores: Any = model.network.new_batch().step(nothing, nothing, [Source(start, 1, start)])
    behaviour = tensor_hash(scores), model.tokenizer.spelling().pieces
    return fingerprint(model.fingerprint, weights, settings, code, behaviour, model.framing)


def _modules(user: Any) -> torch.nn.ModuleList:
    held = user, *getattr(user, "__dict__", {}).values()
    return torch.nn.ModuleList(each for each in held if isinstance(each, torch.nn.Module))


def _load(name: str, user: Any, options: LoadOptions) -> Model:
    is_cached = hasattr(user, "step")
    scoring = ("begin", "step") if is_cached else ("next_logits",)
    needed = ("start", "eos", "tokenize", "detokenize", *scoring)
    if missing := [attribute for attribute in needed if not hasattr(user, attribute)]:
        raise InputError(
            f"The {type(user).__name__} of model={name} lacks {', '.join(missing)}. "
            "docs/models.md lists what a model provides."
        )
    modules = _modules(user)
    # Without the mark, a store may hold outputs of weights that were overwritten during a sweep.
    marks = ("unmapped weights",) if mapped_tensors(modules) else ()
    if isinstance(user, torch.nn.Module):
        user.to(options.device).eval()  # dropout would make outputs random
    unmapped(modules)

    frame = Frame(
        options.template or PLACEHOLDER,
        columns=options.columns,
        before=_ids(getattr(user, "source_start", ())),
        after=_ids(getattr(user, "source_end", ())),
        start=(int(user.start),),
        source_limit=getattr(user, "max_source_tokens", DEFAULT_SOURCE_LIMIT),
        positions=getattr(user, "max_output_tokens", None),
    )
    rules = TokenRules(eos=_ids(user.eos), banned=_ids(getattr(user, "banned", ())))
    network = _UserNetwork(name, user, is_cached, options.device)
    vocabulary = _UserVocabulary(user, rules.eos, frame, network.vocabulary_size)
    tokenizer = FramedTokenizer(vocabulary, frame, options.truncate)
    stated = getattr(user, "fingerprint", None)
    return Model(
        network,
        tokenizer,
        rules,
        generation={},
        description=f"Your own model, {'on its cached step' if is_cached else 'uncached'}",
        fingerprint=None if stated is None else fingerprint(name, stated, frame, rules, *marks),
        framing={"kind": "custom", "model": name, **frame.as_json(rules, options.truncate)},
    )


def _ids(tokens: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(int(token) for token in np.atleast_1d(tokens))


class _UserVocabulary:
    def __init__(self, user: Any, eos: tuple[int, ...], frame: Frame, size: int) -> None:
        self._size = size
        self._user = user
        self._eos = eos
        self._frame = frame

    def split(self, texts: list[str]) -> list[list[int]]:
        return [[int(token) for token in self._user.tokenize(text)] for text in texts]

    def join(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        return [self._user.detokenize([t for t in ids if t not in self._eos]) for ids in outputs]

    def spelling(self) -> Spelling:
        return from_texts(self._size, self.join)

    def spell(self, tokens: Sequence[int]) -> str:
        before, after = self._frame.before, self._frame.after
        body = list(tokens[len(before) : len(tokens) - len(after)])
        # `detokenize` is for outputs, whose vocabulary may be another.
        with suppress(Exception):
            if self.split([text := self._user.detokenize(body)]) == [body]:
                return _numbered(before) + text + _numbered(after)
        return _numbered(tokens)


def _numbered(tokens: Sequence[int]) -> str:
    return "".join(f"<{token}>" for token in tokens)


class _UserNetwork:
    size = None
    admits_midway = False  # which also keeps the user's code on one thread
    returns_logprobs = False  # a second softmax leaves log-probabilities as they are

    def __init__(self, name: str, user: Any, is_cached: bool, device: str) -> None:
        self.device = device
        self._name = name
        self._user = user
        self._is_cached = is_cached
        self.pad: int | None = getattr(user, "pad", None)

        nothing, start = np.zeros(0, dtype=np.int64), (int(user.start),)
        batch = _UserBatch(self)
        scores = batch.step(nothing, nothing, [Source(start, 1, start)])
        state = sum(leaf.nbytes for leaf in tree_leaves(batch.state) if isinstance(leaf, Tensor))
        # Without a cache, models commonly project every position to the vocabulary.
        self._bytes_per_token = state if is_cached else scores.nbytes
        self._bytes_of_scores = scores.nbytes
        self.vocabulary_size = scores.shape[1]

    def footprint(self, source: Source, length: int) -> Footprint:
        state = self._bytes_per_token * (len(source.tokens) + length)
        return Footprint(0, state + 2 * self._bytes_of_scores, self._bytes_of_scores)

    def new_batch(self) -> Batch[Tensor]:
        return UnpaddedBatch(lambda: _UserBatch(self)) if self.pad is None else _UserBatch(self)

    def begin(self, sources: Tensor) -> Any:
        return self._user.begin(sources) if self._is_cached else (sources, sources[:, :0])

    def advance(self, state: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        if self._is_cached:
            logits, state = self._user.step(state, tokens)
        else:
            state = state[0], torch.cat([state[1], tokens[:, None]], dim=1)
            logits = self._user.next_logits(*state)
        if not isinstance(logits, Tensor) or logits.dim() != 2 or len(logits) != len(tokens):
            found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise InputError(
                f"{self._name} must score the next token as a tensor [rows, vocabulary], "
                f"but for {len(tokens)} rows it gave {found}."
            )
        return logits, state


class _UserBatch:
    def __init__(self, network: _UserNetwork) -> None:
        self._network = network
        self.state: Any = None

    @torch.no_grad()
    def step(self, parents: Indices, tokens: Indices, admitted: Sequence[Source]) -> Tensor:
        network, device = self._network, self._network.device
        if admitted:
            state = network.begin(padded(admitted, network.pad or 0, device)[0])
            fed = torch.tensor([source.context[0] for source in admitted], device=device)
        else:
            rows = torch.tensor(parents, device=device)
            state = tree_map_only(Tensor, lambda tensor: tensor[rows], self.state)
            fed = torch.tensor(tokens, device=device)
        logits, self.state = network.advance(state, fed)
        # A copy: the search writes into its scores, and these may be a view of a weight.
        return logits.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
