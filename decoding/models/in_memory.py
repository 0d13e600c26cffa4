"""A transformers or peft model that a program holds, read as a checkpoint and left as it is."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from torch import Tensor

from decoding.errors import InputError
from decoding.hashes import fingerprint
from decoding.models.adapters import acts_on_prompt
from decoding.models.checkpoint import Checkpoint, Tensors
from decoding.models.files import summary, tensor_hash
from decoding.models.huggingface import load_huggingface
from decoding.models.options import LoadOptions
from decoding.models.pretrained import merged_readers, quiet
from decoding.protocol import Model

_FOLDER = "saved_model"  # where a deployment script looks for it


def load_in_memory(
    name: str, model: Any, tokenizer: Any, options: LoadOptions, earlier: Model | None
) -> Model:
    """`tokenizer` may be a processor. Only the small files are written, and only while loading."""
    with TemporaryDirectory(prefix="decoding-sweep-") as folder:
        loaded = load_huggingface(_InMemory(name, Path(folder), model, tokenizer), options, earlier)
    whole = "model.merge_and_unload()" if hasattr(model, "get_base_model") else "model"
    save_with = (
        f'Save it first: {whole}.save_pretrained("{_FOLDER}") '
        f'and tokenizer.save_pretrained("{_FOLDER}").'
    )
    framing = {**loaded.framing, "in_memory": True, "save_with": save_with}
    return replace(loaded, origins=(), framing=framing)


class _InMemory(Checkpoint):
    """The fast decoder copies each tensor as it packs it, so they are read where they lie."""

    keeps_notes = False  # or each step of training would leave one
    has_weights = True

    def __init__(self, name: str, folder: Path, model: Any, processor: Any) -> None:
        super().__init__(name, folder)
        adapters = getattr(model, "peft_config", {})
        if any(acts_on_prompt(vars(config)) for config in adapters.values()):
            raise InputError(
                f"The adapter of {name} acts on the prompt rather than on the weights, "
                "which is not supported. Wrap it as a model of your own."
            )
        model = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._class, self._config = type(model), deepcopy(model.config)
        self._config.dtype = model.dtype
        self._config.architectures = [
            next(k.__name__ for k in self._class.__mro__ if k.__module__.startswith("transformers"))
        ]
        self._config.to_json_file(folder / "config.json")
        if generation := getattr(model, "generation_config", None):
            generation.to_json_file(folder / "generation_config.json")
        self._tokenizer = self._saved_copy(processor)
        if "quantization_config" in self.config or any(p.is_meta for p in model.parameters()):
            raise InputError(
                f"{name} is quantized or offloaded, so its weights cannot be read. "
                "Load it whole, or wrap it as a model of your own."
            )
        state = model.state_dict(keep_vars=True)  # a tied weight is one object, and so one reader
        self._readers = merged_readers(model) if adapters else {k: state[k].detach for k in state}
        self._check_layers()

    def _saved_copy(self, processor: Any) -> Any:
        tokenizer = getattr(processor, "tokenizer", processor)
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            needed = "processor" if self.is_ctc or self.is_whisper else "tokenizer"
            raise InputError(f"{self.name} needs its transformers {needed}, as tokenizer=.")
        if self.is_ctc:
            if not hasattr(processor, "feature_extractor"):
                raise InputError(f"{self.name} needs its whole processor, as tokenizer=.")
            processor.feature_extractor.save_pretrained(self.folder)
        with quiet():
            tokenizer = deepcopy(tokenizer)
            if backend := getattr(tokenizer, "backend_tokenizer", None):
                backend.no_padding()  # it keeps those of its last call, which identify nothing
                backend.no_truncation()
            tokenizer.save_pretrained(self.folder)
        return tokenizer

    def _check_layers(self) -> None:
        """A layer that was put in by hand would be left out in silence."""
        advice = "Wrap it as a model of your own."
        try:
            with quiet(), torch.device("meta"):
                bare = self._class._from_config(deepcopy(self._config), attn_implementation="eager")
        except Exception as error:  # a subclass may take other arguments
            raise InputError(
                f"{self.name} cannot be built from its config ({summary(error)}). {advice}"
            ) from error
        if others := bare.state_dict().keys() ^ self._readers.keys():
            raise InputError(f"{self.name} and its config differ in {min(others)}. {advice}")

    @property
    def location(self) -> dict[str, str | None]:
        return {"name": _FOLDER, "revision": None}

    @property
    def weight_bytes(self) -> int:
        return sum(size for _, size in dict.fromkeys(self._digests.values()))

    @cached_property
    def hashes(self) -> list[tuple[str, str]]:
        return [*self.small_hashes, (self._class.__qualname__, fingerprint(self._digests))]

    @cached_property
    def _digests(self) -> dict[str, tuple[str, int]]:
        """Each tensor's hash and bytes."""
        digest = cache(lambda read: (tensor_hash(tensor := read()), tensor.nbytes))
        return {name: digest(read) for name, read in sorted(self._readers.items())}

    def how_to_unset(self, file: str) -> str:
        return "set it to None in model.generation_config"

    def tensors(self) -> Tensors:
        return Tensors({name: partial(_on_cpu, read) for name, read in self._readers.items()})

    def from_pretrained(self, kind: Any, **options: Any) -> Any:
        if kind is transformers.AutoTokenizer:
            return self._tokenizer
        if kind is transformers.AutoConfig:
            return deepcopy(self._config)
        if kind is transformers.AutoFeatureExtractor:
            return super().from_pretrained(kind)
        copy = cache(lambda read: read().to("cpu", copy=True))
        options["state_dict"] = {name: copy(read) for name, read in self._readers.items()}
        options["config"] = options["config"] or deepcopy(self._config)
        del options["adapter_kwargs"]
        return self._class.from_pretrained(None, **options)


def _on_cpu(read: Callable[[], Tensor]) -> Tensor:
    return read().cpu()
