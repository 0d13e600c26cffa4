"""The keys that say how to load a model. Checking them needs no torch."""

from dataclasses import dataclass

from decoding.keys import CheckedKeys, key, matching, one_of
from decoding.prompts import Prompt, checked_prompt

_LANGS = matching(r"[^-]+(-[^-]+)?", "must be two languages, such as en-de, or for speech one")
_DEVICE = matching(r"auto|cpu|cuda(:\d+)?", "is not one of auto, cpu, cuda, cuda:N")
_PRECISION = one_of("fp32", "bf16", "fp16", "int8")


@dataclass(frozen=True)
class LoadKeys(CheckedKeys):
    langs: str | None = key(None, "As in en-de, or en for speech. null: the test set's", _LANGS)
    prompt: Prompt | None = key(None, "A template with {source}, or messages", checked_prompt)
    device: str = key("auto", "cpu, cuda or cuda:N. auto: a GPU if there is one", _DEVICE)
    precision: str = key("fp32", "Or bf16, int8, and on a GPU fp16", _PRECISION)
    truncate: bool = key(False, "Cut sources that are too long, instead of refusing them")
