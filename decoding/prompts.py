"""What a prompt may hold: text or chat messages, with `{source}` and other `{columns}` in them."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from decoding.keys import text

SOURCE = "source"
PLACEHOLDER = "{source}"
ROLES = ("system", "user", "assistant", "developer", "tool")

# Only a name makes a placeholder, so JSON, code and `${variables}` need no escapes.
_NAME = r"[^\W\d](?:[\w. -]*\w)?"
_BRACED = re.compile(
    rf"\{{(?P<text>(?!\{{source\}})\{{{_NAME}\}})\}}|(?:(?<!\$)|(?=\{{source\}}))\{{(?P<name>{_NAME})\}}"
)


class Message(NamedTuple):
    role: str
    content: str


Prompt = str | tuple[Message, ...]


def placeholders(prompt: Prompt | None) -> list[str]:
    """Their names, in order and with repeats."""
    matches = (found for each in _texts(prompt) for found in _BRACED.finditer(each))
    return [found["name"] for found in matches if found["name"]]


def _texts(prompt: Prompt | None) -> list[str]:
    return [prompt] if isinstance(prompt, str) else [message.content for message in prompt or ()]


def column_names(prompt: Prompt | None) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(placeholders(prompt)) if name != SOURCE)


def split_template(template: str, columns: Collection[str]) -> list[str]:
    """Text, a name, text, and so on. `{{name}}` is the text `{name}`."""
    parts, start = [""], 0
    for found in _BRACED.finditer(template):
        parts[-1] += template[start : found.start()]
        if found["name"] in (SOURCE, *columns):
            parts += [found["name"], ""]
        else:  # a chat template may bring braces of its own
            parts[-1] += found["text"] or found[0]
        start = found.end()
    parts[-1] += template[start:]
    return parts


def filled(prompt: Prompt | None, values: Mapping[str, str]) -> str | list[dict[str, str]]:
    """With a source and its columns in their places. Messages are as chat APIs take them."""
    if isinstance(prompt, tuple):
        return [{"role": role, "content": str(filled(text, values))} for role, text in prompt]
    parts = split_template(PLACEHOLDER if prompt is None else prompt, values)
    return "".join(values[part] if place % 2 else part for place, part in enumerate(parts))


def checked_prompt(value: Any) -> Prompt:
    prompt = tuple(map(_message, value)) if isinstance(value, list | tuple) else text(value)
    names = placeholders(prompt)
    if not names or names.count(SOURCE) > 1:
        raise ValueError(f"must hold {PLACEHOLDER} once, where the sentence goes")
    try:
        "".join(_texts(prompt)).encode()
    except UnicodeError:
        raise ValueError("is not valid Unicode: type it in a UTF-8 terminal or file") from None
    return prompt


def _message(value: Any) -> Message:
    if isinstance(value, Mapping) and value.keys() == set(Message._fields):
        value = Message(**value)
    if not (isinstance(value, Message) and isinstance(value.content, str)):
        raise ValueError("must list messages that each have a role and a content")
    if value.role not in ROLES:
        raise ValueError(f"has the role {value.role!r}, which is not one of {', '.join(ROLES)}")
    return value
