"""How the user wants a model loaded, checked before any file is read."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from decoding.errors import InputError
from decoding.hardware import auto_device, numbered_gpu
from decoding.kernels.devices import REHEARSAL
from decoding.keys import key
from decoding.load_keys import LoadKeys
from decoding.prompts import column_names

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class LoadOptions(LoadKeys):
    device: str = key("auto", "Any that a sweep takes, or `REHEARSAL`")

    @property
    def source_lang(self) -> str:
        return self._known_langs().partition("-")[0]

    @property
    def target_lang(self) -> str:
        return self._known_langs().partition("-")[2]

    @property
    def columns(self) -> tuple[str, ...]:
        return column_names(self.prompt)

    @property
    def template(self) -> str | None:
        """The prompt, for a model that takes no chat messages."""
        if isinstance(self.prompt, tuple):
            raise InputError(
                "The prompt is a list of chat messages, and this model has no chat template. "
                "Give it as plain text."
            )
        return self.prompt

    def _known_langs(self) -> str:
        if self.langs is None:
            raise InputError("This model must be told the languages. Add them, as in langs=en-de.")
        return self.langs

    def require_pair(self, name: str) -> None:
        if self.langs and "-" not in self.langs:
            raise InputError(
                f"{name} reads text, so langs={self.langs} must be a source and a target "
                "language, such as en-de. One language is for a speech model."
            )

    def require_precision(self, path: str, *supported: str) -> None:
        if self.precision not in supported:
            raise InputError(
                f"precision={self.precision} is not available for {path}. "
                f"Use {' or '.join(supported)}."
            )


def checked_options(
    langs: str | None, prompt: Any, device: str, precision: str, truncate: bool
) -> LoadOptions:
    options = LoadOptions(langs, prompt, device, precision, truncate)
    options = replace(options, device=_available_device(device))
    if precision == "fp16" and options.device == "cpu":
        raise InputError("precision=fp16 needs a GPU. On the CPU, use bf16 or int8.")
    return options


def _available_device(name: str) -> str:
    if name != REHEARSAL and LoadKeys(device=name).device == "auto":
        name = auto_device()
    return name if name in ("cpu", REHEARSAL) else numbered_gpu(name)
