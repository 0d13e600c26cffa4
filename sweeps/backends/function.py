"""Any Python function as the decoder: `function(inputs, **settings)`, with an output for each."""

import inspect
import re
import traceback
import uuid
from bisect import bisect
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields, make_dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Self

from decoding import Hypothesis, InputError, Output
from decoding.clips import Clip
from decoding.ctc.settings import CtcSettings
from decoding.errors import DecoderFailed
from decoding.hashes import file_hash
from decoding.imports import import_function
from decoding.keys import NOT_GIVEN, key
from decoding.outputs import Finished
from decoding.prompts import SOURCE, filled
from decoding.settings import POOL_KEYS, PoolSettings, Settings
from decoding.stamps import Stamp, stamps
from sweeps.backends.base import (
    Backend,
    DecodeOptions,
    InMemory,
    InputKeys,
    ModelKeys,
    changed,
    key_of,
)
from sweeps.display import counted, elided, label, spelled
from sweeps.records.corpus import Corpus
from sweeps.records.dotted_keys import Extra, extra_key, stated

_MOST_INPUTS, _MOST_LENGTH = 32, 16_384  # in one call, which is lost whole if it fails
_BYTES_PER_WORD = 256  # of a recording, so that one of several minutes gets a call to itself
_OUR_MODULES = re.compile(r"(sweeps|decoding|importlib)\b")
_OWN_KEYS = ("n_best", *POOL_KEYS)  # the sweep acts on these itself


@dataclass(frozen=True)
class FunctionKeys(ModelKeys):
    decoder: str | None = key(None, "module:function, from a list of inputs to their outputs")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("model", "device", "precision", "truncate"):
            if (value := getattr(self, name)) not in (getattr(ModelKeys, name), self.decoder):
                raise InputError(
                    f"{name} does not apply to decoder=, which loads its own model. "
                    f"To pass it to the function, write extra.{name}={spelled(value)}."
                )
        object.__setattr__(self, "model", self.decoder)


_PassedKeys: Any = make_dataclass(
    "_PassedKeys",
    [
        (name, each.type, field(default=NOT_GIVEN, metadata=each.metadata))
        for name, each in {f.name: f for f in (*fields(CtcSettings), *fields(Settings))}.items()
        if name not in _OWN_KEYS
    ],
    bases=(PoolSettings,),
    frozen=True,
)


@dataclass(frozen=True)
class FunctionSettings(_PassedKeys):
    """Every key of our own searches, with no default: the function has its own."""

    extra: Extra = extra_key()

    def __post_init__(self) -> None:
        is_random = self.samples is not None or self.sampling_seed is not NOT_GIVEN
        if is_random and self.strategy is NOT_GIVEN:
            raise InputError("samples and sampling_seed need a strategy, such as strategy=sample.")
        if self.chooses and not self.draws and self.beam_size is NOT_GIVEN:
            raise InputError("candidates=beams needs a beam_size.")
        super().__post_init__()
        for name in self.extra.keys() & stated(self).keys() - {*POOL_KEYS}:
            raise InputError(f"extra.{name} would replace the key {name}. Give only that.")

    def seeded(self, seed: int) -> Self:
        return self if self.sampling_seed is NOT_GIVEN else super().seeded(seed)


@dataclass(frozen=True)
class Function:
    name: str
    call: Callable[..., Any]
    signature: inspect.Signature
    langs: str | None

    @property
    def fingerprint(self) -> str | None:
        own = getattr(self.call, "fingerprint", None)
        return None if own is None else key_of(self.name, str(own))

    def takes(self, name: str) -> bool:
        try:
            self.signature.bind_partial([], **{name: None})
        except TypeError:
            return False
        return True

    def keywords(self, search: FunctionSettings) -> dict[str, Any]:
        """It need not take what only describes a list of candidates: the list itself is checked."""
        given = {k: v for k, v in asdict(search).items() if v is not NOT_GIVEN}
        given = {k: v for k, v in given.items() if k not in (*_OWN_KEYS, "extra")}
        if search.strategy in ("sample", "beam") and not self.takes("strategy"):
            del given["strategy"]
        counts = ["samples"] * search.draws + ["n_best"] * (search.n_best > 1)
        given |= dict.fromkeys(list(filter(self.takes, counts))[:1], search.n_best)
        if self.langs and "langs" in self.signature.parameters:
            given["langs"] = self.langs
        return given | deepcopy(search.extra)


class Input(NamedTuple):
    given: Any  # a text, chat messages or a path
    identity: Any
    length: int
    stamps: Sequence[Stamp] = ()  # of a recording, from before it was hashed


class FunctionBackend(Backend[Function, FunctionSettings]):
    name = "a function"
    heading = "A function as the decoder"
    settings, model_keys = FunctionSettings, FunctionKeys
    counts_search = False

    def load(self, keys: FunctionKeys, earlier: Function | None, in_memory: InMemory) -> Function:
        name = keys.model
        if name not in in_memory and ":" not in name:
            raise InputError(f"decoder={name} must be module:function or path/to/file.py:function.")
        try:
            call = in_memory[name][0] if name in in_memory else import_function(name)
            return Function(name, call, inspect.signature(call), keys.langs)
        except InputError as error:
            raise InputError(f"decoder={error}") from error
        except Exception as error:
            raise InputError(f"Loading decoder={name} raised {_described(error)}.") from error

    def encode(self, model: Function, keys: FunctionKeys, corpus: Corpus) -> list[Any]:
        if corpus.clips:
            if keys.prompt:
                raise InputError("A recording takes no prompt. Pass one as extra.NAME=TEXT.")
            return list(map(_recording, corpus.clips))
        names, inputs = (SOURCE, *corpus.columns), []
        for row in corpus.inputs or ():
            given = filled(keys.prompt, dict(zip(names, row, strict=True)))
            inputs.append(Input(given, given, len(str(given).split())))
        return inputs

    def read(self, model: Function, keys: FunctionKeys, sources: Sequence[Input]) -> InputKeys:
        content, langs = (
            model.fingerprint or uuid.uuid4().hex,
            "langs" in model.signature.parameters,
        )
        return InputKeys(
            about={"name": model.name, "description": self.name, "fingerprint": model.fingerprint},
            keys=[key_of(content, langs and model.langs, each.identity) for each in sources],
            first_input=str(sources[0].given),
        )

    def check(
        self, load: Callable[[], Function], searches: Sequence[FunctionSettings], corpus: Corpus
    ) -> dict[str, Any]:
        function = load()
        needed = [name for search in searches for name in function.keywords(search)]
        needed += ["strategy"] * ({"sample", "beam"} <= {search.strategy for search in searches})
        for name in (name for name in dict.fromkeys(needed) if not function.takes(name)):
            own = ", ".join(list(function.signature.parameters)[1:]) or "only its inputs"
            raise InputError(f"decoder={function.name} does not take {name}. It takes {own}.")
        try:
            for search in searches:
                function.signature.bind([], **function.keywords(search))
        except TypeError as error:
            raise InputError(
                f"decoder={function.name} is called with a list of inputs and the keys that you "
                f"give, such as extra.NAME=1, and that fails: {error}."
            ) from None
        return {}

    def decode(
        self,
        model: Function,
        sources: Sequence[Input],
        searches: Sequence[FunctionSettings],
        options: DecodeOptions,
    ) -> Generator[Finished, None, None]:
        for places in _batches(sources, grow=options.in_order):
            batch, outputs = [sources[place] for place in places], []  # [search][input]
            for search in searches:
                if options.until():
                    return
                outputs.append(_outputs(model, batch, search))
            for place, source, own in zip(places, batch, zip(*outputs, strict=True), strict=True):
                if source.stamps and stamps([Path(source.given)]) != source.stamps:
                    raise changed(source.given)
                yield Finished(place, list(own), sum(output.rows for output in own))

    def search_key(self, search: FunctionSettings) -> str:
        values = stated(search.canonical())
        return key_of(self.name, {k: v for k, v in values.items() if not _is_default(k, v)})

    def code_path(self, search: FunctionSettings) -> tuple[object, ...]:
        return (search,)  # nothing tells how its time varies, so each is timed

    def chief_keys(self, searches: Sequence[FunctionSettings]) -> Sequence[str]:
        return [name for search in searches for name in search.choice_keys]


def _is_default(name: str, value: Any) -> bool:
    return name in _OWN_KEYS and value == getattr(PoolSettings, name)


def _recording(clip: Clip) -> Input:
    """Only the function knows which formats it reads, so the sound is left unread."""
    if clip != Clip(clip.path):
        raise InputError(f"A function is given whole files, and {clip} is a part. Cut it out.")
    if not Path(clip.path).is_file():
        raise InputError(f"Cannot read {clip.path}: there is no such file.")
    [stamp] = stamps([Path(clip.path)])
    identity = {"recording": file_hash(Path(clip.path))}
    return Input(clip.path, identity, stamp.size // _BYTES_PER_WORD, [stamp])


def _batches(sources: Sequence[Input], grow: bool) -> Iterator[range]:
    """They grow from one input, so that a failure shows at once and loses less than is finished."""
    start = 0
    while start < len(sources):
        most = min(start + 1, _MOST_INPUTS) if grow else _MOST_INPUTS
        lengths = list(accumulate(each.length for each in sources[start : start + most]))
        places = range(start, start + max(bisect(lengths, _MOST_LENGTH), 1))
        yield places
        start = places.stop


def _outputs(function: Function, batch: Sequence[Input], search: FunctionSettings) -> list[Output]:
    keywords = function.keywords(search)

    def failure(what: str, remedy: str = "") -> DecoderFailed:
        inputs = repr(elided(str(batch[0].given), 80))
        inputs += f" and {counted(len(batch) - 1, 'other input')}" * (len(batch) > 1)
        settings = f" with {label(keywords, keywords)}" * bool(keywords)
        return DecoderFailed(f"decoder={function.name} {what} for {inputs}{settings}.{remedy}")

    try:
        found = _listed(function.call(deepcopy([each.given for each in batch]), **keywords))
        found = list(map(_listed, found)) if isinstance(found, list) else found
    except (Exception, SystemExit) as error:
        raise failure(f"raised {_described(error)}") from error
    if not (isinstance(found, list) and len(found) == len(batch)):
        what = counted(len(found), "output") if isinstance(found, list) else _shown(found)
        raise failure(f"returned {what}", " It must return a list with one output for each input.")
    outputs = []
    for output in found:
        texts = output if isinstance(output, list) else [output]
        if not (texts and all(isinstance(text, str) for text in texts)):
            remedy = " Each output must be a text, or a list of texts."
            raise failure(f"returned {_shown(output)} as an output", remedy)
        # A beam's list may be short, but a mean or a vote over fewer samples is another figure.
        if len(texts) < search.n_best and (search.draws or isinstance(output, str)):
            remedy = f" It must return a list of {search.n_best}: samples or n_best says how many."
            raise failure(f"returned {counted(len(texts), 'candidate')}", remedy)
        valid = (text.encode(errors="replace").decode() for text in texts[: search.n_best])
        kept = tuple(Hypothesis((), 0.0, 0.0, False, text) for text in valid)
        outputs.append(Output(kept, len(kept) if search.draws else 1))
    return outputs


def _listed(value: Any) -> Any:
    """Tuples, arrays and generators stand for lists. What has no order does not."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    return list(value) if is_list else value


def _shown(value: Any) -> str:
    return elided(repr(value), 80)


def _described(error: BaseException) -> str:
    """With the first line of the user's code that led to it, since no traceback is shown."""
    places = (
        f" at {Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not _OUR_MODULES.match(frame.f_globals.get("__name__", ""))
    )
    return elided(repr(error), 400) + next(places, "")
