"""Print the config of a search over strategies: 960 beam cells and 80 sampling cells.

python -m benchmarks.race_grid > strategies.yaml
"""

import itertools
from typing import Any

import yaml

GRIDS: list[dict[str, list[Any]]] = [
    {
        "beam_size": [1, 2, 3, 4, 5, 6],
        "alpha": [0, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 2.5],
        "penalty": ["gnmt", "power"],
        "finished": ["stay", "retire", "shrink", "refill"],
        "stop": ["safe", "count"],
    },
    {
        "strategy": ["sample"],
        "temperature": [0.5, 0.7, 0.85, 1, 1.2],
        "top_k": [0, 5, 20, 50],
        "top_p": [0.8, 0.9, 0.95, 1],
    },
]

if __name__ == "__main__":
    cells = [
        dict(zip(grid, values, strict=True))
        for grid in GRIDS
        for values in itertools.product(*grid.values())
    ]
    config = {"defaults": ["config", "_self_"], "preset": None, "cells": cells}
    print(yaml.safe_dump(config, sort_keys=False, default_flow_style=None))
