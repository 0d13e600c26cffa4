"""A folder in Hugging Face's format, read without importing transformers."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from decoding.errors import InputError
from decoding.models.files import check_file, file_hash, reading
from decoding.transformer.weights import Affine

# In order of preference. Each may instead be split into shards, listed in NAME.index.json.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
# Configurations, vocabularies and chat templates. No Python file is among them.
SMALL_FILES = (
    *("config.json", "generation_config.json", "*token*.json", "*vocab*.json", "*vocab*.txt"),
    *("merges.txt", "*.model", "*.spm", "*.codes", "chat_template.*"),
)


class Checkpoint:
    def __init__(self, name: str, folder: Path, revision: str | None = None) -> None:
        self.name = name
        self.folder = folder
        self.revision = revision

    @property
    def location(self) -> dict[str, str | None]:
        """As arguments of `from_pretrained` that work from any folder."""
        name = self.name.partition("@")[0] if self.revision else str(self.folder.resolve())
        return {"name": name, "revision": self.revision}

    def has(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def json(self, file: str) -> dict[str, Any]:
        with reading(self.folder / file):
            return dict(json.loads((self.folder / file).read_bytes()))

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.json("config.json")

    @cached_property
    def tokenizer_config(self) -> dict[str, Any]:
        return self.json("tokenizer_config.json") if self.has("tokenizer_config.json") else {}

    def weight_files(self) -> list[Path]:
        """Empty if the folder has no weights."""
        for file in WEIGHT_FILES:
            if self.has(file):
                return [self.folder / file]
            if self.has(index := f"{file}.index.json"):
                shards = set(self.json(index).get("weight_map", {}).values())
                return [self.folder / shard for shard in sorted(shards)]
        return []

    def small_files(self) -> list[Path]:
        return sorted({path for pattern in SMALL_FILES for path in self.folder.glob(pattern)})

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
        named: dict[str, Tensor] = {}
        for path in self.weight_files():
            with reading(path):
                if path.suffix == ".safetensors":
                    named |= load_file(path)
                else:
                    named |= torch.load(path, map_location="cpu", weights_only=True)
        return Tensors(self.name, {key.removeprefix("model."): named[key] for key in named})

    def hashes(self) -> list[tuple[str, str]]:
        """Each file's name and SHA-256."""
        small = [(path.name, file_hash(path)) for path in self.small_files()]
        return small + [(path.name, self._weights_hash(path)) for path in self.weight_files()]

    def _weights_hash(self, path: Path) -> str:
        # The hub's cache names a large file by its SHA-256, which spares reading it.
        stored_as = path.resolve().name
        return stored_as if self.revision and len(stored_as) == 64 else file_hash(path)


class Tensors:
    """A model's tensors by name, as float32."""

    def __init__(self, model: str, named: dict[str, Tensor]) -> None:
        self._model = model
        self._named = named

    def __contains__(self, name: str) -> bool:
        return name in self._named

    def first(self, *names: str) -> Tensor:
        """The first of these that exists: a tied weight is stored under only one of its names."""
        for name in names:
            if name in self._named:
                self._named[name] = self._named[name].float()  # tied weights stay one tensor
                return self._named[name]
        raise InputError(
            f"{self._model} has no tensor {names[0]}: its weights do not match its configuration. "
            "Save or download the whole model again."
        )

    def affine(self, name: str) -> Affine:
        return Affine(self.first(f"{name}.weight"), self.first(f"{name}.bias"))

    def unbiased(self, name: str) -> Affine:
        return Affine(self.first(f"{name}.weight"))
