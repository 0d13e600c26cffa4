"""What a sweep asks of a way of decoding. Only `load`, and what is given its model, may use torch.

A new backend states its settings, and writes `load`, `encode`, `read` and `decode`. The rest has
defaults that suit a decoder of which nothing more is known.
"""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import msgspec

from decoding import InputError
from decoding.keys import key, text
from decoding.load_keys import LoadKeys
from decoding.outputs import Finished
from decoding.prompts import PLACEHOLDER, Prompt, checked_prompt, placeholders
from decoding.settings import SearchSettings
from sweeps.data.prompt_files import names_a_file
from sweeps.display import printable
from sweeps.records.corpus import Corpus
from sweeps.records.outputs import ModelInfo, Provenance
from sweeps.records.summary import CostKind

if TYPE_CHECKING:  # planning must not wait for numpy
    from decoding.protocol import Source

InMemory = Mapping[str, tuple[Any, Any]]  # a caller's model and tokenizer, by the name in `model`
Detokenizer = Callable[[Sequence[Sequence[int]]], list[str]]


def key_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def path(value: Any) -> str:
    return str(Path.home() / value[2:]) if text(value).startswith("~/") else value


def _prompt(value: Any) -> Prompt:
    if isinstance(value, str) and names_a_file(value):
        return value
    if isinstance(value, str) and not placeholders(value):
        raise ValueError(f"must hold {PLACEHOLDER} once, or name a .txt or .yaml file")
    return checked_prompt(value)


@dataclass(frozen=True)
class ModelKeys(LoadKeys):
    """What is loaded. A backend that is chosen by a key of its own adds that key in a subclass.

    Results go by the name in `model`, so a subclass whose own key names the model copies it there.
    """

    prompt: Prompt | None = key(None, "Text with {source}, or a .txt or .yaml file", _prompt)
    model: str = key("google-t5/t5-small", "A hub id, folder, .pt file or module:factory", path)


class InputKeys(msgspec.Struct):
    """What a model makes of a test set: enough to find its stored outputs without the model."""

    about: ModelInfo  # named by `model`. With no `fingerprint`, no output is stored
    keys: list[str]  # [line]: covers the input, and all about the model that can change an output
    first_input: str  # for people
    device: str = ""  # likewise
    defaults: dict[str, Any] = {}  # the search keys that the checkpoint itself asks for
    blank: list[int] = []  # places among the lines
    truncated: list[int] = []
    work: list[tuple[int, int]] = []  # [line]: multiply-adds, once and for each row
    origins: list[str] = []  # while these files and folders stay as they are, so does this reading
    backend: str = ""  # its name, which the caller of `read` fills in


class DecodeOptions(NamedTuple):
    workers: int | None
    memory_mb: int | None
    store: str | None = None  # a backend may keep files of its own beside it
    reuse: bool = True  # and take them up again
    in_order: bool = False  # the first sources should end first, or nearly so
    until: Callable[[], bool] = lambda: False  # once it says so, give up what is in flight


class TunedCell(NamedTuple):
    """A cell to deploy."""

    settings: dict[str, Any]  # every resolved key
    models: list[ModelInfo]  # its model, as each of the joined sweeps recorded it
    provenance: Provenance
    reads_records: bool = False  # one line of text cannot hold each input


class Script(Protocol):
    @property
    def packages(self) -> Sequence[str]:
        """What `stopwatch.py` needs in order to time it here. None at all: it cannot."""

    def files(self, cell: str, caveat: str) -> dict[str, str]:
        """Each file's text, by its name. The Python file to run comes first."""


class Deployment(NamedTuple):
    script: Script | None = None
    caveat: str = ""  # one sentence on why there is none, or on why its outputs would differ


def no_script(reason: str) -> Deployment:
    return Deployment(None, printable(f"No script to deploy it: {reason}"))


def choice_caveat(search: SearchSettings) -> str:
    """For a script that only draws the candidates."""
    left = f"It gives the candidates, and leaves strategy={search.strategy} to you."
    return left * search.chooses


M = TypeVar("M")  # a loaded model
S = TypeVar("S", bound=SearchSettings)


class Backend(ABC, Generic[M, S]):
    name: ClassVar[str]  # completes "applies only to". By default it is in the store's keys
    heading: ClassVar[str]  # of its keys in --help
    settings: type[S]  # a cell's search. Its fields are keys, and no other backend has this type
    model_keys: ClassVar[type[ModelKeys]] = ModelKeys
    uses_device: ClassVar[bool] = False  # `device=auto` must be resolved, which takes torch

    # Which cells are its own.

    @property
    def choosing_keys(self) -> list[str]:
        return [each.name for each in fields(self.model_keys) if not hasattr(ModelKeys, each.name)]

    def claims(self, values: Mapping[str, Any]) -> bool:
        """Whether these keys ask for it, as far as can be told without a model."""
        return any(values.get(name) is not None for name in self.choosing_keys)

    def runs(self, model: Any) -> bool:
        """Of the backends that share `model_keys`, and so `load`, whether this one takes it."""
        return True

    # Decoding.

    @abstractmethod
    def load(self, keys: Any, earlier: M | None, in_memory: InMemory) -> M:
        """`earlier` is the same model under another prompt or language, if it `lends`."""

    @abstractmethod
    def encode(self, model: M, keys: Any, corpus: Corpus) -> Sequence["Source"]:
        """One for each line, fit to be pickled. Outside the backend only `length` is read."""

    @abstractmethod
    def read(self, model: M, keys: Any, sources: Sequence[Any]) -> InputKeys: ...

    @abstractmethod
    def decode(
        self, model: M, sources: Sequence[Any], searches: Sequence[S], options: DecodeOptions
    ) -> Generator[Finished, None, None]:
        """Each source under every search, as it ends. An output's `rows` are its counted cost."""

    def fingerprint(self, model: M) -> str | None:
        """As in its reading. It is asked again before decoding, in case the model has changed."""
        return getattr(model, "fingerprint", None)

    def lends(self, model: M) -> bool:
        """Whether to keep it in memory while the next is loaded, which may take its weights."""
        return False

    def warm_up(self, model: M) -> None:
        """Do what only a first call would, so that no estimate of the speed includes it."""

    def check(self, load: Callable[[], M], searches: Sequence[S], corpus: Corpus) -> dict[str, Any]:
        """Refuse searches that do not fit. Returns what to add to the model's record."""
        return {}

    # The store.

    def search_key(self, search: S) -> str:
        """A key counts only when off its default, so that adding one keeps what is stored."""
        default = asdict(self.settings())
        values = asdict(search.canonical())
        return key_of(self.name, {k: value for k, value in values.items() if value != default[k]})

    def changed_files(self, searches: Mapping[str, S]) -> list[str]:
        """The files that these searches name, where they no longer have these keys."""
        return []

    def detokenizer(self, model: M) -> Detokenizer | None:
        """It vouches for the texts in a store of format 1, which has no checksums."""
        return None

    # Cost.

    counts_search: ClassVar[bool] = True  # its outputs' `rows` rise with the search's own cost
    cost_unit: ClassVar[CostKind] = "rows"  # what they count

    def rows_of_first(self, count: int, tokens: Sequence[Sequence[int]], rows: int) -> int:
        """What the first `count` samples would cost alone, if all of these cost `rows`."""
        return math.ceil(rows * count / len(tokens))

    def forecast(
        self, model: M, sources: Sequence[Any], searches: Sequence[S]
    ) -> Mapping[str, int]:
        """What decoding would spend, by noun. If it says, a dry run makes no trial."""
        return {}

    def code_path(self, search: S) -> tuple[object, ...]:
        """Equal for searches whose times rise with their work times `effort`, and no faster."""
        return (search.strategy,)

    def effort(self, search: S) -> int:
        return 1

    def must_time(self, searches: Collection[S], has_budget: bool) -> bool:
        """Whether these canonical searches differ in a cost that is not counted."""
        return not self.counts_search and len(searches) > 1

    # Words.

    signed_keys: ClassVar[tuple[str, ...]] = ()  # 0 is no natural end of their range
    coupled_keys: ClassVar[tuple[str, ...]] = ()  # two, each one's best depending on the other

    def chief_keys(self, searches: Sequence[S]) -> Sequence[str]:
        """Those that a report states, to say which search this was."""
        return [each.name for each in fields(self.settings)]

    def idle_axes(self, searches: Sequence[S], axes: Collection[str]) -> str:
        """Why a swept key cannot have mattered."""
        return ""

    def advice(self, searches: Sequence[S], axes: Collection[str]) -> str:
        """What the user must add for a swept key to be tuned."""
        return ""

    def model_notes(self, models: Sequence[ModelInfo]) -> list[tuple[str, str]]:
        """Headings and texts, on what `check` recorded."""
        return []

    # Deployment.

    deploy_files: ClassVar[tuple[str, ...]] = ()  # all the names that its scripts may use

    def deploy(self, search: S, cell: TunedCell) -> Deployment:
        return Deployment()


class Loaded(NamedTuple):
    backend: Backend
    model: Any  # only that backend looks inside it


def changed(name: str) -> InputError:
    """Its outputs would be stored under the keys of the earlier content."""
    return InputError(f"{name} changed during the sweep. Repeat the command.")
