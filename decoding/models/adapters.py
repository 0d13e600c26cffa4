"""Finding the model that a peft adapter, such as a LoRA, belongs on."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from decoding.errors import InputError
from decoding.models.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from decoding.models.files import check_file


def base_with_adapter(adapter: Checkpoint) -> Checkpoint:
    """The weights beside the adapter if there are any, as in transformers, else those it names."""
    config = adapter.json(ADAPTER_CONFIG)
    if not adapter.adapter_files():
        raise InputError(
            f"{adapter.name} has an {ADAPTER_CONFIG} but no {ADAPTER_WEIGHTS[0]}. Copy the adapter "
            f"again or, if it is merged into the weights already, remove {ADAPTER_CONFIG}."
        )
    check_file(adapter.adapter_files()[-1])
    if acts_on_prompt(config):
        raise InputError(
            f"The adapter in {adapter.name} acts on the prompt rather than on the weights, "
            "which is not supported. Wrap it as model=module:factory."
        )
    if find_spec("peft") is None:
        raise InputError(
            f"{adapter.name} holds an adapter, which needs the peft extra: pip install peft"
        )
    is_beside = adapter.has("config.json") and adapter.has_weights
    base = adapter if is_beside else _named_base(adapter)
    return Checkpoint(base.name, base.folder, base.revision, adapter)


def acts_on_prompt(config: dict[str, Any]) -> bool:
    return bool(config.get("num_virtual_tokens") or config.get("alora_invocation_tokens"))


def _named_base(adapter: Checkpoint) -> Checkpoint:
    config = adapter.json(ADAPTER_CONFIG)
    name, revision = config.get("base_model_name_or_path") or "", config.get("revision")
    advice = f"Set base_model_name_or_path in its {ADAPTER_CONFIG} to the base's folder or hub id."
    if name and Path(name).is_dir():
        base = Checkpoint(name, Path(name))
    else:
        from decoding.models.hub import fetch

        try:
            base = fetch(f"{name}@{revision}" if revision else name)
        except InputError as error:
            raise InputError(
                f"{adapter.name} is an adapter whose base, {name!r}, did not load: {error} {advice}"
            ) from error
    if base.has(ADAPTER_CONFIG):
        raise InputError(f"The base of {adapter.name}, {name}, holds an adapter too. {advice}")
    return base
