"""The config that a sweep leaves in its folder."""

import json
from collections.abc import Sequence
from typing import Any

import yaml
from hydra.core.override_parser.types import Quote, QuotedString

from decoding.presets import RELATIVE_LIMIT_KEYS, RULE_KEYS
from sweeps.display import spelled
from sweeps.plan import Plan
from sweeps.plan.interpolation import escaped
from sweeps.plan.keys import ALL_KEYS, GRID_KEYS, RUN_KEYS
from sweeps.records.dotted_keys import TABLES
from sweeps.records.seed_rows import SEED
from sweeps.run.replicate_run import ReplicateRun

_NOT_TEXT = ("null", "true", "false", "inf", "nan")  # to Hydra, unless they are quoted


def resolved_config(plan: Plan, replicates: Sequence[ReplicateRun]) -> str:
    """A config that repeats these replicates: every key on which their cells agree, and the grid.

    Keys that change no result, such as `out`, are left out.
    """
    planned = [(replicate, cell) for replicate in replicates for cell in replicate.planned.cells]
    cells = [cell.point.values | replicate.settings(cell) for replicate, cell in planned]
    apart = [replicate.planned.swept for replicate in replicates]
    if len(apart) == 1 and SEED in apart[0]:  # a greedy cell may state another
        cells = [cell | {SEED: apart[0][SEED]} for cell in cells]
    axes = [k for k in plan.axes if k not in apart[0] or any(o[k] != apart[0][k] for o in apart)]
    first = replicates[0].planned.cells[0].point
    left_out = {*RUN_KEYS, *GRID_KEYS, *axes} - ({"race"} if plan.run.race else set())
    if "preset" in axes or len({cell["preset"] for cell in cells}) > 1:
        # Merely naming one of these would change what the presets do.
        left_out |= {*RULE_KEYS, *RELATIVE_LIMIT_KEYS, "beam_size"} - first.values.keys()
    config: dict[str, Any] = {"defaults": ["config", "_self_"]}
    for key in (key for key in ALL_KEYS if key not in left_out):
        if key in TABLES and key in first.values and key not in first.unresolved:
            own, *others = (cell.get(key, {}).items() for cell in cells)  # swept entries go over it
            config[key] = escaped(
                dict(item for item in own if all(item in each for each in others))
            )
        elif all(key in cell and cell[key] == cells[0][key] for cell in cells):
            config[key] = escaped(cells[0][key])
        elif key in first.unresolved:
            config[key] = first.unresolved[key]
    if len(replicates) == 1:  # a replicate can be repeated alone
        config["average_over"] = []
    if plan.prompt_files:  # they are edited far more often than a test set is
        config["saved_prompts"] = {
            name: escaped(prompt if isinstance(prompt, str) else [m._asdict() for m in prompt])
            for name, prompt in plan.prompt_files.items()
        }
    if axes and not plan.is_cross:
        config["cells"] = [escaped(cell.point.as_listed(axes)) for _, cell in planned]
    elif axes:
        params = {key: ",".join(map(_in_grammar, plan.axes[key])) for key in axes}
        config["hydra"] = {"sweeper": {"params": escaped(params)}}
    plain = json.loads(json.dumps(config))  # tuples become lists
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, width=1_000)


def _in_grammar(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{','.join(map(_in_grammar, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_in_grammar(item)}' for key, item in value.items())}}}"
    if isinstance(value, str) and not (
        value.isascii() and value.isalpha() and value.lower() not in _NOT_TEXT
    ):
        return QuotedString(value, Quote.double).with_quotes()
    return repr(value) if isinstance(value, float) else spelled(value)
