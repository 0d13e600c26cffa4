"""Prompts kept in files: a template as plain text, or chat messages as YAML."""

import os.path
from pathlib import Path

import yaml

from decoding import InputError
from decoding.prompts import Message, Prompt, checked_prompt, placeholders
from sweeps.data.lines import read_lines, suffix

_OF_MESSAGES = (".yaml", ".yml", ".json")
_FORM = 'Write each message as `- role: user`, and under it `  content: "..."`.'


def names_a_file(prompt: str) -> bool:
    looks_like_one = suffix(Path(prompt)) in (".txt", *_OF_MESSAGES) and not placeholders(prompt)
    return looks_like_one or os.path.isfile(os.path.expanduser(prompt))  # noqa: PTH111, PTH113


def read_prompt(file: str) -> Prompt:
    """The line break that ends a text file is no part of its template."""
    text = "\n".join(read_lines(file))
    try:
        return checked_prompt(
            _messages(text) if suffix(Path(file)) in _OF_MESSAGES else text or " "
        )
    except ValueError as error:
        raise InputError(f"The prompt in {file} {str(error).removesuffix('.')}.") from None


def _messages(text: str) -> list[Message]:
    """Read from the nodes, so that every value stays as it was written: `no`, `007`, `1.50`."""
    try:
        node = yaml.compose(text + "\n", yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ValueError(
            f"is not valid YAML{where}: {getattr(error, 'problem', error)}. Indent with spaces, "
            "and put text that holds a colon or begins with a brace in quotes"
        ) from None
    if isinstance(node, yaml.MappingNode) and [key.value for key, _ in node.value] == ["messages"]:
        node = node.value[0][1]
    if not isinstance(node, yaml.SequenceNode):
        raise ValueError(f"is not a list of messages. {_FORM}")
    return list(map(_message, node.value))


def _message(node: yaml.Node) -> Message:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    fields = {str(key.value).lower(): _text(value) for key, value in pairs}
    role, content = fields.get("role"), fields.get("content")
    if len(pairs) != 2 or role is None or content is None:
        line = node.start_mark.line + 1
        raise ValueError(f"needs one role and one text in the message at line {line}. {_FORM}")
    # JSON escapes an emoji as two surrogates, which YAML leaves apart.
    content = content.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return Message(role.strip().lower(), content)


def _text(node: yaml.Node) -> str | None:
    if isinstance(node, yaml.MappingNode) and len(node.value) == 1:
        [(name, value)] = node.value
        if node.flow_style and value.value == "":  # to YAML, a bare {source} is a mapping
            return f"{{{name.value}}}"
    return node.value if isinstance(node, yaml.ScalarNode) else None
