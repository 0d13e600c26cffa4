"""Show one sentence's search step by step: `python -m sweeps.trace "Sentence." beam_size=3`."""

if __name__ == "__main__":
    from sweeps.cli.start import trace

    trace()

import argparse
from dataclasses import replace

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode

import decoding
from decoding import InputError
from decoding.prompts import column_names
from sweeps.cli.exits import plain_errors
from sweeps.cli.hydra_app import hydra_errors
from sweeps.plan import Cell, make_plan
from sweeps.plan.command_line import from_command_line
from sweeps.plan.keys import CONF, MODEL_KEYS, SEARCH_KEYS, ModelKeys, register_keys
from sweeps.plan.quotes import repaired, with_line_breaks

# A trace has no test set to tell it the languages. The default model gets the default test set's.
_SAMPLE_LANGS = "en-de"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="decoding-trace", description="Show one sentence's search step by step."
    )
    parser.add_argument("sentence")
    parser.add_argument(
        "keys", nargs="*", default=[], metavar="key=value", help="a sweep's model and search keys"
    )
    options = parser.parse_args(arguments)
    with plain_errors(), hydra_errors():
        cell = _cell([repaired(with_line_breaks(override)) for override in options.keys])

        loading, values = vars(cell.model).copy(), cell.point.values
        model = decoding.load_model(loading.pop("model"), **loading)
        given = {key: values[key] for key in SEARCH_KEYS if key in values}
        search = decoding.resolve(cell.preset(model.preset), model.generation, **given)
        print(decoding.trace(model, options.sentence, search).render())


def _cell(overrides: list[str]) -> Cell:
    register_keys()
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        config = loader.load_configuration("config", overrides, RunMode.MULTIRUN)
        plan = make_plan(from_command_line(config, loader, overrides))
    for key in (override.partition("=")[0].lstrip("+") for override in overrides):
        if key not in (*MODEL_KEYS, "preset", *SEARCH_KEYS):
            raise InputError(f"A trace takes model and search keys, and {key} is neither.")
    if any(len(values) > 1 for values in plan.axes.values()):
        raise InputError("A trace shows one search. Give each key one value.")
    cell = plan.replicates[0].cells[0]
    if names := column_names(cell.model.prompt):
        raise InputError(f"A trace has no test set to fill {{{names[0]}}}. Write its text there.")
    if cell.model.model == ModelKeys.model and cell.model.langs is None:
        return replace(cell, model=replace(cell.model, langs=_SAMPLE_LANGS))
    return cell
