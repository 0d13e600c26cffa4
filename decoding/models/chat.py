"""Putting a prompt into a language model's own chat template."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from decoding.errors import InputError
from decoding.load_keys import PLACEHOLDER
from decoding.models.checkpoint import Checkpoint

_NO_REASONING = {"enable_thinking": False, "thinking": False}
_CLOCK = re.compile(r"""strftime_now\(\s*((['"]).*?\2)\s*\)""")
_DATE = date(2024, 7, 26)  # the one that Llama's templates state when they have no clock
_TUNED_NAME = re.compile(r"-(instruct|chat|it)\b", re.IGNORECASE)


def in_chat_template(checkpoint: Checkpoint, tokenizer: Any, prompt: str) -> str:
    """`prompt` as the user's message, up to where the model's answer begins."""
    try:
        text = _render(tokenizer, prompt)
        if text.count(PLACEHOLDER) != 1:
            raise ValueError("it does not write the user's message once")
    except Exception as error:  # a template can raise anything
        raise InputError(
            f"The chat template of {checkpoint.name} failed: {str(error).strip()[:300]}\n"
            "Give a prompt in the model's own format, special tokens included: "
            "it is then used as written."
        ) from error
    # Some templates open the model's reasoning whatever they are told.
    return f"{text}\n</think>\n\n" if text.rstrip().endswith("<think>") else text


def spells_special_token(tokenizer: Any, prompt: str) -> bool:
    added = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    return any(token in prompt for token in (*tokenizer.all_special_tokens, *added))


def is_tuned_to_chat(checkpoint: Checkpoint, tokenizer: Any, eos: Sequence[int]) -> bool:
    """A base model may ship its tuned sibling's template, but does not stop where a turn ends."""
    if checkpoint.revision and _TUNED_NAME.search(checkpoint.name):
        return True  # some, such as Gemma 2's, write their EOS only after the turn's own end
    try:
        _, ending = _render(tokenizer, "Hello", PLACEHOLDER).rsplit(PLACEHOLDER, 1)
    except Exception:  # reported when the prompt is put in
        return True
    return not set(eos).isdisjoint(tokenizer(ending, add_special_tokens=False)["input_ids"])


def _render(tokenizer: Any, question: str, answer: str | None = None) -> str:
    chat = [{"role": "user", "content": question}]
    chat += [{"role": "assistant", "content": answer}] if answer else []
    template = _CLOCK.sub(lambda call: _DATE.strftime(call[1]), tokenizer.get_chat_template())
    return tokenizer.apply_chat_template(
        chat,
        chat_template=template,
        tokenize=False,
        add_generation_prompt=not answer,
        **_NO_REASONING,
    )
