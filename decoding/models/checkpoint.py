"""A folder in Hugging Face's format, read without importing transformers."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary
from zipfile import is_zipfile

import torch
from safetensors import safe_open
from torch import Tensor

from decoding.hashes import file_hash
from decoding.models.files import changed, check_file, reading
from decoding.notes import Note
from decoding.stamps import Stamp, stamps
from decoding.transformer.weights import Affine

# In order of preference. Each may instead be split into shards, listed in NAME.index.json.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
# Configurations, vocabularies and chat templates. No Python file is among them.
SMALL_FILES = (
    *("config.json", "generation_config.json", "*token*.json", "*vocab*.json", "*vocab*.txt"),
    *("merges.txt", "*.model", "*.spm", "*.codes", "chat_template.*"),
)
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")  # for audio
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
# Their older configurations may not say that they have an encoder.
_ENCODER_DECODERS = ("t5", "mt5", "marian", "bart", "mbart", "m2m_100", "pegasus", "whisper")
_WRAPPERS = re.compile(r"^((model|transformer|language_model)\.)+")  # of tensors' names


class Checkpoint:
    keeps_notes = True

    def __init__(
        self,
        name: str,
        folder: Path,
        revision: str | None = None,
        adapter: "Checkpoint | None" = None,
    ) -> None:
        self.name = name
        self.folder = folder
        self.revision = revision
        self.adapter = adapter  # to apply to these weights; its folder may be this one
        self._stamps: list[Stamp] | None = None

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around all reading: what is read, and what is hashed, must be of the same files."""
        self._stamps = self._stamps or self._stamps_now()
        try:
            yield
        finally:  # a half-written file may be why the reading failed
            if self._stamps != self._stamps_now():
                raise changed(self.name)

    def _stamps_now(self) -> list[Stamp]:
        files = [*self.weight_files(), *self.adapter_files()]
        files += [*self.small_files(), *self.processor_files()]
        for file in filter(Path.exists, files):
            check_file(file)
        return stamps(files) + (self.adapter._stamps_now() if self.adapter else [])

    @property
    def location(self) -> dict[str, str | None]:
        """As arguments of `from_pretrained` that work from any folder."""
        name = self.name.partition("@")[0] if self.revision else str(self.folder.resolve())
        return {"name": name, "revision": self.revision}

    @property
    def origins(self) -> tuple[Path, ...]:
        """Its files, and what decides that its name means these: a local folder beats a hub id."""
        paths = [Path(self.name).expanduser(), self.folder, *self.weight_files()]
        if self.revision:
            paths.append(self.folder.parents[1] / "refs" / (self.name.partition("@")[2] or "main"))
        return (*dict.fromkeys(paths), *(self.adapter.origins if self.adapter else ()))

    def remembered(self, find: Callable[[], Any], *subject: object) -> Any:
        """What `find` gives, as JSON, kept for as long as `subject` is the same."""
        if not self.keeps_notes:
            return find()
        note = Note(*subject)
        if (found := note.read()) is None:
            with self.unchanged():
                found = find()
            note.write(found)
        return found

    def from_pretrained(self, kind: Any, **options: Any) -> Any:
        """By one of transformers' Auto classes."""
        return kind.from_pretrained(self.folder, trust_remote_code=False, **options)

    def how_to_unset(self, file: str) -> str:
        return f"remove it from {file} in a copy of the model's folder"

    def has(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def json(self, file: str) -> dict[str, Any]:
        with reading(self.folder / file):
            return dict(json.loads((self.folder / file).read_bytes()))

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.json("config.json")

    @property
    def has_encoder(self) -> bool:
        default = self.config["model_type"] in _ENCODER_DECODERS
        return bool(self.config.get("is_encoder_decoder", default))

    @property
    def is_whisper(self) -> bool:
        return self.config.get("model_type") == "whisper"

    @property
    def is_ctc(self) -> bool:
        return any(name.endswith("ForCTC") for name in self.config.get("architectures") or ())

    @cached_property
    def tokenizer_home(self) -> "Checkpoint":
        """An adapter may come with a tokenizer, such as one with another chat template."""
        return self.adapter if self.adapter and self.adapter.has_vocabulary() else self

    @cached_property
    def tokenizer_config(self) -> dict[str, Any]:
        home, file = self.tokenizer_home, "tokenizer_config.json"
        return home.json(file) if home.has(file) else {}

    def weight_files(self) -> list[Path]:
        """Empty if the folder has no weights."""
        for file in WEIGHT_FILES:
            if self.has(file):
                return [self.folder / file]
            if self.has(index := f"{file}.index.json"):
                shards = set(self.json(index).get("weight_map", {}).values())
                return [self.folder / shard for shard in sorted(shards)]
        return []

    @property
    def has_weights(self) -> bool:
        return bool(self.weight_files())

    @property
    def weight_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.weight_files() if path.exists())

    def adapter_files(self) -> list[Path]:
        """The configuration and weights of the adapter in this folder. Empty unless both are."""
        weights = [self.folder / file for file in ADAPTER_WEIGHTS if self.has(file)]
        is_whole = weights and self.has(ADAPTER_CONFIG)
        return [self.folder / ADAPTER_CONFIG, weights[0]] if is_whole else []

    def small_files(self) -> list[Path]:
        return sorted({path for pattern in SMALL_FILES for path in self.folder.glob(pattern)})

    def processor_files(self) -> list[Path]:
        return [self.folder / file for file in PROCESSOR_FILES if self.has(file)]

    def check_small_files(self) -> None:
        for path in self.small_files():
            check_file(path)
            if path.suffix == ".json":
                self.json(path.name)

    def has_vocabulary(self) -> bool:
        if self.tokenizer_config.get("tokenizer_class") == "ByT5Tokenizer":
            return True  # its tokens are bytes
        is_vocabulary = re.compile(r"tokenizer\.json|vocab|\.model$|\.spm$").search
        return any(is_vocabulary(path.name) for path in self.small_files())

    def tensors(self) -> "Tensors":
        readers: dict[str, Callable[[], Tensor]] = {}
        for path in self.weight_files():
            with reading(path):
                if path.suffix == ".safetensors":
                    with safe_open(path, "pt") as file:
                        names = file.keys()
                    readers |= {name: partial(_mapped, path, name) for name in names}
                else:
                    named = torch.load(path, "cpu", weights_only=True, mmap=is_zipfile(path))
                    readers |= {name: tensor.detach for name, tensor in named.items()}
        return Tensors(readers)

    @cached_property
    def dtype(self) -> str:
        """The type that transformers runs it in, unless told another: bfloat16, for one."""
        stated = self.config.get("dtype") or self.config.get("torch_dtype")
        return str(stated or self.tensors().dtype()).removeprefix("torch.")

    @cached_property
    def small_hashes(self) -> list[tuple[str, str]]:
        return [(path.name, file_hash(path)) for path in self.small_files()]

    @cached_property
    def hashes(self) -> list[tuple[str, str]]:
        """Each file's name and SHA-256."""
        large, small = self.weight_files(), self.small_hashes
        if self.adapter:
            large, small = large + self.adapter.adapter_files(), small + self.adapter.small_hashes
        return small + [(path.name, self._weights_hash(path)) for path in large]

    def _weights_hash(self, path: Path) -> str:
        # The hub's cache names a large file by its SHA-256, which spares reading it.
        stored_as = path.resolve().name
        return stored_as if self.revision and len(stored_as) == 64 else file_hash(path)


def _mapped(path: Path, name: str) -> Tensor:
    """In a mapping of its own, so that its pages leave memory when the tensor is dropped."""
    with reading(path), safe_open(path, "pt") as file:
        return file.get_tensor(name)


class Tensors:
    """A model's tensors by name, each read when it is asked for, in the type it is stored in."""

    def __init__(self, readers: Mapping[str, Callable[[], Tensor]]) -> None:
        self._readers = {_WRAPPERS.sub("", name): readers[name] for name in readers}
        self._in_use: WeakValueDictionary[str, Tensor] = WeakValueDictionary()

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def dtype(self) -> torch.dtype:
        types = (read().dtype for read in self._readers.values())
        return next((dtype for dtype in types if dtype.is_floating_point), torch.float32)

    def first(self, *names: str) -> Tensor:
        """The first of these that exists: a tied weight is stored under only one of its names."""
        for name in names:
            if name in self._readers:  # tied weights stay one tensor
                return self._in_use.setdefault(name, self._readers[name]())
        raise KeyError(names[0])

    def linear(self, name: str) -> Affine:
        """With its bias, if it has one."""
        return self.affine(name) if f"{name}.bias" in self else self.unbiased(name)

    def affine(self, name: str) -> Affine:
        return Affine(self.first(f"{name}.weight"), self.first(f"{name}.bias"))

    def unbiased(self, name: str) -> Affine:
        return Affine(self.first(f"{name}.weight"))
