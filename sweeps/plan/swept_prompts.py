"""From each value of `prompt` to what the model gets. Every file is read once, before decoding."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress

from decoding import InputError
from decoding.prompts import Prompt
from sweeps.data.prompt_files import names_a_file, read_prompt
from sweeps.display import printable


def prompt_files(given: Iterable[Prompt | None], saved: Mapping[str, Prompt]) -> dict[str, Prompt]:
    """The content of the values that name a file. `saved` is what a folder's config kept."""
    contents = {}
    for name in dict.fromkeys(filter(None, given)):
        if isinstance(name, tuple):
            raise InputError("Put chat messages in a file of their own, as in prompt=chat.yaml.")
        if name in saved:
            contents[name] = saved[name]
            _say_if_changed(name, saved[name])
        elif names_a_file(name):
            contents[name] = read_prompt(name)
    return contents


def _say_if_changed(file: str, saved: Prompt) -> None:
    with suppress(InputError):
        if read_prompt(file) == saved:
            return
    note = f"{file} has changed or gone, so this repeats the prompt that the config saved."
    print(printable(note), "Add prompt=... to read the files.", file=sys.stderr)
