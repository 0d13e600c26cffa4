"""Rewrite a command line so that Hydra reads it as its author meant it."""

import os.path
import re
from itertools import pairwise
from typing import Any, get_args, get_origin

from hydra.core.override_parser.types import Quote, QuotedString

from decoding import InputError
from decoding.prompts import PLACEHOLDER, placeholders
from sweeps.data.prompt_files import names_a_file
from sweeps.plan.interpolation import as_meant
from sweeps.plan.keys import DECLARED, DEFAULTS
from sweeps.records.dotted_keys import dotted, table_of


def _is_text(kind: Any) -> bool:
    return kind is str or (get_origin(kind) is not dict and any(map(_is_text, get_args(kind))))


# Hydra's grammar rejects `données.txt`, `~/a` and `epoch=3.pt`, and turns `2024.10` into 2024.1.
_COLUMN_KEYS = dotted({"columns": DEFAULTS["columns"]})
_TEXT_KEYS = {*_COLUMN_KEYS, *(name for name in DECLARED if _is_text(DECLARED[name].type))}
_ALREADY_GRAMMAR = re.compile(r"""(null,)?['"]|\[.*['"]|(choice|sort|shuffle|str)\(""")
_QUOTED_LATER = re.compile(r"""([A-Za-z]+,)+['"]""")  # as a saved config has none,"ctranslate2"
_ITEM = re.compile(r"(?:\$\{[^}]*\}|[^,])+")
_LIST_ITEM = re.compile(r"(?:\$\{[^}]*\}|[^,\[\]])+")
_QUOTED = r"""'(?:\\.|[^'])+'|"(?:\\.|[^"])+\""""
_STOP_ITEM = re.compile(rf"(?:{_QUOTED}|\[(?:{_QUOTED}|[^\]])*\])(?=,|$)|[^,]+", re.DOTALL)
_IN_STOP_LIST = re.compile(rf" *(?:{_QUOTED}) *|[^,]+", re.DOTALL)
_HYDRA_READS = re.compile(r"[\w .+-]*", re.ASCII)
_NOT_A_RUN = re.compile(r"-c$|--cfg|-i$|--info|-sc$|--shell-completion")


def for_hydra(arguments: list[str]) -> list[str]:
    """Overrides first and flags after, as argparse needs. Every run is a multirun."""
    overrides = [word for word in arguments if re.match(r"~|[^-].*=", word)]
    flags = [
        word for word in arguments if word not in (*overrides, "-m", "--multirun", "-r", "--run")
    ]
    if {"-h", "--help", "--hydra-help"} & set(flags):
        return flags
    if not any(map(_NOT_A_RUN.match, flags)):
        flags.append("--multirun")  # without it Hydra calls no sweeper
    return [*(repaired(with_line_breaks(word)) for word in overrides), *flags]


def with_line_breaks(override: str) -> str:
    r"""A shell passes `\n` on as two characters. `\\n` stands for those two."""
    key, _, value = override.lstrip("+").partition("=")
    if key == "stop_at":
        escapes = {"n": "\n", "t": "\t"}
    elif key == "prompt" and placeholders(value):  # a Windows path has none
        escapes = {"n": "\n"}  # \t would spoil LaTeX's \text
    else:
        return override

    def meant(found: re.Match[str]) -> str:
        pairs, is_escape = divmod(len(found[1]), 2)
        return "\\" * pairs + (escapes[found[2]] if is_escape else found[2])

    return re.sub(rf"(\\+)([{''.join(escapes)}])", meant, override)


def repaired(override: str) -> str:
    key, equals, value = override.partition("=")
    name = key.lstrip("+")
    if name == "experiment":
        return f"+experiment={value}"
    if equals and table_of(name) == "extra":
        return f"++{name}={_extra_values(name, value)}"  # Hydra would refuse a name that it lacks
    if not equals or name not in _TEXT_KEYS:
        return override
    if name == "stop_at" and not value.startswith("choice("):
        return f"{key}={_stop_values(value)}"
    if name == "extract" and not re.fullmatch(r"[a-z01]+(,[a-z01]+)*|", value):
        return f"{key}={_quoted(name, value)}"  # an expression is one value, whatever it holds
    if _ALREADY_GRAMMAR.match(value) or (name != "prompt" and _QUOTED_LATER.match(value)):
        return f"{key}={as_meant(name, value)}"
    if name == "prompt":
        return f"{key}={','.join(_quoted(name, prompt) for prompt in _prompts(value))}"
    if name == "baseline" or os.path.exists(value):  # noqa: PTH110 (Path raises on long names)
        return f"{key}={_quoted(name, value)}"
    item = _LIST_ITEM if value.startswith("[") else _ITEM
    return f"{key}={item.sub(lambda match: _quoted(name, match[0].strip()), value)}"


def _extra_values(name: str, value: str) -> str:
    """Hydra tells numbers from text, and needs help only with text that it cannot read."""

    def item(found: re.Match[str]) -> str:
        return found[0] if _HYDRA_READS.fullmatch(found[0]) else _quoted(name, found[0].strip())

    has_grammar = re.match(r"""['"{]|\[.*['"{]|\w+\(""", value)
    return as_meant(name, value) if has_grammar else _LIST_ITEM.sub(item, value)


def _prompts(value: str) -> list[str]:
    """Split at the commas between prompts, each of which is a file or holds `{source}` once."""
    pieces = value.split(",")
    has_sources = PLACEHOLDER in value

    def is_file(piece: str) -> bool:
        return piece.strip() == "null" or names_a_file(piece.strip())

    def is_core(piece: str) -> bool:
        return is_file(piece) or (
            PLACEHOLDER in piece if has_sources else bool(placeholders(piece))
        )

    if os.path.exists(value):  # noqa: PTH110
        return [value]
    starts = [0]
    for last, first in pairwise(place for place, piece in enumerate(pieces) if is_core(piece)):
        commas = range(last + 1, first + 1)  # each as the piece that follows it
        if is_file(pieces[last]) or is_file(pieces[first]):
            possible = [commas[0] if is_file(pieces[last]) else commas[-1]]
        else:  # a comma in prose has a space after it
            possible = [place for place in commas if not pieces[place][:1].isspace()]
            possible = possible or list(commas) * has_sources
        if len(possible) > 1:
            raise InputError(
                "Cannot tell which comma separates the prompts. Put each in a file, or quote each: "
                f"\"prompt='One, {PLACEHOLDER}','Two, {PLACEHOLDER}'\"."
            )
        starts += possible
    prompts = [",".join(pieces[start:end]) for start, end in pairwise([*starts, len(pieces)])]
    return [prompt.strip(" ") for prompt in prompts] if len(prompts) > 1 else prompts


def _stop_values(value: str) -> str:
    """Strings and lists of them. Spaces count, except around a comma in a list."""

    def quoted(text: str) -> str:
        is_quoted = re.fullmatch(_QUOTED, text, re.DOTALL)
        return as_meant("stop_at", text) if is_quoted else _quoted("stop_at", text)

    def one(item: str) -> str:
        if not re.fullmatch(r"\[.*\]", item, re.DOTALL):
            return quoted(item)
        return f"[{_IN_STOP_LIST.sub(lambda m: quoted(m[0].strip(' ') or m[0]), item[1:-1])}]"

    items = _STOP_ITEM.findall(value)
    # A comma with nothing on one side separates nothing.
    return ",".join(map(one, items)) if ",".join(items) == value else quoted(value)


def _quoted(key: str, text: str) -> str:
    if text in ("null", "") or (key in _COLUMN_KEYS and text.isdecimal()):
        return text
    return QuotedString(as_meant(key, text), Quote.single).with_quotes()
