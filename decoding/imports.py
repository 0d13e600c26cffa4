"""Finding a function that the user names as `module:function` or `path/to/file.py:function`."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from decoding.errors import InputError


def import_folder(name: str) -> Path:
    """Where the module is looked for first. An installed command would not look there by itself."""
    module_name = name.rpartition(":")[0]
    is_file = module_name.endswith(".py")
    return Path(module_name).expanduser().absolute().parent if is_file else Path.cwd()


def import_function(name: str) -> Callable[..., Any]:
    module_name, _, attribute = name.rpartition(":")
    folder, file = import_folder(name), None
    if module_name.endswith(".py"):
        file = folder / Path(module_name).name
        module_name = file.stem
        if not file.is_file():
            raise InputError(f"{name}: there is no file {file}.")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{name}: Python finds no module {error.name}. Run from the folder that holds it, "
            f"install it, or give a file: path/to/file.py:{attribute}."
        ) from error
    found = getattr(module, "__file__", None)
    if file and not (found and file.samefile(found)):  # Python keeps one module of each name
        raise InputError(
            f"{name}: the module name {module_name} is taken by {found or 'Python'}. "
            "Rename the file."
        )
    function = getattr(module, attribute, None)
    if not callable(function):
        raise InputError(f"{name}: {found or module_name} has no function {attribute}.")
    return function


def speech_package(name: str) -> Any:
    """One of the `speech` extra's packages, which a text sweep never imports."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"{name.partition('.')[0]} is missing. Add the speech extra: "
            "pip install 'decoding-sweep[speech]'"
        ) from error
