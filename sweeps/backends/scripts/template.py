"""What every script knows of its cell, and how it is filled in."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from decoding.imports import import_folder
from sweeps.backends.base import Deployment, TunedCell
from sweeps.display import printable

FLOATS = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
# Why a speech model can have no script.
HAS_ADAPTER = "the model has an adapter. Save the result of merge_and_unload, and tune that."


class ToolkitScript:
    def __init__(self, cell: TunedCell) -> None:
        settings, record = cell.settings, cell.models[0]
        self.preset: str = settings["preset"]
        self.model: Mapping[str, Any] = {**record["framing"], "truncate": settings["truncate"]}
        self.fingerprint = record.get("fingerprint") or ""
        self.precision: str = settings["precision"]
        self.device: str = settings["device"]
        self.postprocess: str = settings.get("postprocess") or ""
        folder = cell.provenance.get("postprocess_folders", {}).get(self.postprocess)
        self.postprocess_folder = folder or str(import_folder(self.postprocess))

    @property
    def packages(self) -> list[str]:
        """A preset is named after its toolkit's package."""
        runs_here = self.device in ("cpu", "cuda", "cuda:0") and not self.model.get("in_memory")
        return [self.preset] * runs_here

    def deployment(self: Any, difference: str) -> Deployment:
        """`difference` is what keeps it from giving the very same outputs."""
        differs = f"Deployed outputs can differ: {difference}." * bool(difference)
        return Deployment(self, f"{self.model.get('save_with', '')} {differs}".strip())

    def render(self, template: str, name: str, caveat: str, **variables: Any) -> str:
        module, function = module_and_function(self.postprocess)
        return (
            _environment()
            .get_template(f"{template}.py.jinja")
            .render(
                name=name,
                caveat=caveat,
                target=self,
                model=self.model,
                module=module,
                function_name=function,
                **variables,
            )
        )


def module_and_function(name: str) -> tuple[str, str]:
    module, _, function = name.rpartition(":")
    return module.removesuffix(".py").replace("\\", "/").rpartition("/")[2], function


@cache
def _environment() -> Any:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    # Users' text enters the code only through these two.
    environment.filters |= {"literal": _literal, "comment": printable}
    return environment


def _literal(value: Any) -> str:
    """As Python code, in double quotes where that needs no escape."""
    code = repr(value)
    is_plain = isinstance(value, str) and '"' not in value and "'" not in value
    return f'"{code[1:-1]}"' if is_plain else code
