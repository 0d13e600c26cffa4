"""How the user wants a model loaded, checked before any file is read."""

import re
from dataclasses import dataclass

import torch

from decoding.errors import InputError

PLACEHOLDER = "{source}"
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
PRECISIONS = (*DTYPES, "int8")


@dataclass(frozen=True)
class LoadOptions:
    langs: str | None  # None: unknown
    prompt: str | None
    device: str
    precision: str
    truncate: bool

    @property
    def source_lang(self) -> str:
        return self._known_langs().partition("-")[0]

    @property
    def target_lang(self) -> str:
        return self._known_langs().partition("-")[2]

    def _known_langs(self) -> str:
        if self.langs is None:
            raise InputError("This model must be told the languages. Add them, as in langs=en-de.")
        return self.langs

    def require_precision(self, path: str, *supported: str) -> None:
        if self.precision not in supported:
            raise InputError(
                f"precision={self.precision} is not available for {path}. "
                f"Use {' or '.join(supported)}."
            )


def checked_options(
    langs: str | None, prompt: str | None, device: str, precision: str, truncate: bool
) -> LoadOptions:
    if langs is not None and not re.fullmatch(r"[^-]+-[^-]+", langs):
        raise InputError(f"langs={langs} must be a source and a target language, such as en-de.")
    if prompt is not None and prompt.count(PLACEHOLDER) != 1:
        raise InputError(f"prompt must hold {PLACEHOLDER} once, where the sentence goes.")
    if precision not in PRECISIONS:
        raise InputError(f"precision={precision} is not one of {', '.join(PRECISIONS)}.")
    device = _available_device(device)
    if precision == "fp16" and device == "cpu":
        raise InputError("precision=fp16 needs a GPU. On the CPU, use bf16 or int8.")
    return LoadOptions(langs, prompt, device, precision, truncate)


def _available_device(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    kind, numbered, index = name.partition(":")
    if name == "cpu":
        return name
    if kind != "cuda" or (numbered and not index.isdecimal()):
        raise InputError(f"device={name} is not one of auto, cpu, cuda, cuda:N.")
    count = torch.cuda.device_count()
    if count == 0:
        raise InputError(
            f"device={name}, but PyTorch {torch.__version__} finds no such GPU. "
            "Use device=cpu, or install a PyTorch build for your GPU."
        )
    if int(index or 0) >= count:
        raise InputError(f"device={name}, but the last GPU here is {kind}:{count - 1}.")
    return name
