"""Putting a prompt into a language model's own chat template."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import Any

from decoding.errors import InputError
from decoding.languages import find_token
from decoding.models.checkpoint import Checkpoint
from decoding.prompts import PLACEHOLDER, Message, Prompt, placeholders

_NO_REASONING = {"enable_thinking": False, "thinking": False}
_CLOCK = re.compile(r"""strftime_now\(\s*((['"]).*?\2)\s*\)""")
_DATE = date(2024, 7, 26)  # the one that Llama's templates state when they have no clock
_LANGUAGE_FIELDS = "source_lang_code", "target_lang_code"
_LISTED_CODE = re.compile(r"""['"]([a-z]{2,3}(?:-\w+)*)['"]\s*:""")  # a key of its table of names
_TUNED_NAME = re.compile(r"-(instruct|chat|it)\b", re.IGNORECASE)


def in_chat_template(
    checkpoint: Checkpoint, tokenizer: Any, prompt: Prompt, languages: tuple[str, str] | None = None
) -> str:
    """Up to where the model's answer begins. Plain text is the user's message."""
    chat = prompt if isinstance(prompt, tuple) else (Message("user", prompt),)
    goes_on = chat[-1].role == "assistant"  # the model continues that message
    try:
        ending = {"add_generation_prompt": not goes_on, "continue_final_message": goes_on}
        text = _render(tokenizer, chat, languages, **ending)
        if Counter(placeholders(chat)) - Counter(placeholders(text)) or text.count(PLACEHOLDER) > 1:
            raise ValueError("it does not write the user's message once")
        for role, content in chat if len(chat) > 1 else ():
            if not all(word in text for word in content.split()):
                raise ValueError(f"it leaves out a message of the role {role}")
    except Exception as error:  # a template can raise anything
        raise InputError(
            f"The chat template of {checkpoint.name} failed: {str(error).strip()[:300]}\n"
            "Give a prompt in the model's own format, special tokens included: "
            "it is then used as written."
        ) from error
    # Some templates open the model's reasoning whatever they are told.
    return f"{text}\n</think>\n\n" if text.rstrip().endswith("<think>") else text


def takes_languages(tokenizer: Any) -> bool:
    """Whether the user's message must hold them, as TranslateGemma's does."""
    return all(field in str(tokenizer.chat_template) for field in _LANGUAGE_FIELDS)


def spells_special_token(tokenizer: Any, prompt: str) -> bool:
    added = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    return any(token in prompt for token in (*tokenizer.all_special_tokens, *added))


def is_tuned_to_chat(checkpoint: Checkpoint, tokenizer: Any, eos: Sequence[int]) -> bool:
    """A base model may ship its tuned sibling's template, but does not stop where a turn ends."""
    if checkpoint.revision and _TUNED_NAME.search(checkpoint.name):
        return True  # some, such as Gemma 2's, write their EOS only after the turn's own end
    try:
        chat = Message("user", "Hello"), Message("assistant", PLACEHOLDER)
        _, ending = _render(tokenizer, chat).rsplit(PLACEHOLDER, 1)
    except Exception:  # reported when the prompt is put in
        return True
    return not set(eos).isdisjoint(tokenizer(ending, add_special_tokens=False)["input_ids"])


def _render(
    tokenizer: Any,
    chat: Sequence[Message],
    languages: tuple[str, str] | None = None,
    **ending: bool,
) -> str:
    template = _CLOCK.sub(lambda call: _DATE.strftime(call[1]), tokenizer.get_chat_template())
    messages = [message._asdict() for message in chat]
    if languages:
        listed = [code.replace("-", "_") for code in _LISTED_CODE.findall(template)]
        codes = [(find_token(code, listed) or code).replace("_", "-") for code in languages]
        fields = dict(zip(_LANGUAGE_FIELDS, codes, strict=True))
        for message in messages:
            if message["role"] == "user":
                message["content"] = [{"type": "text", "text": message["content"], **fields}]
    return tokenizer.apply_chat_template(
        messages,
        chat_template=template,
        tokenize=False,
        **ending,
        **_NO_REASONING,
    )
