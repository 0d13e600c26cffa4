"""Plan a sweep: all that can be known, and refused, without reading data or loading a model."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from decoding import InputError
from decoding.presets import RULE_KEYS
from decoding.prompts import Prompt
from decoding.settings import SearchSettings
from sweeps.backends import resolve_search
from sweeps.backends.base import Backend
from sweeps.display import label, shortened, spelled
from sweeps.plan.keys import (
    AUTO,
    NO_PRESET,
    RUN_KEYS,
    SEARCH_KEYS,
    UNPAIRED_KEYS,
    WHY_NOT_SWEPT,
    DataKeys,
    ModelKeys,
    RunKeys,
    pick,
)
from sweeps.plan.places import keys_of
from sweeps.plan.points import Arguments, Point
from sweeps.plan.replicate_keys import replicate_keys
from sweeps.plan.swept_prompts import prompt_files
from sweeps.records.dotted_keys import dotted, table_of
from sweeps.records.options import AnalysisOptions
from sweeps.records.seed_rows import refuse_named_seeds, row_name, seed_table

_LONGEST_PROMPT = 40  # that a cell's name spells out


@dataclass(frozen=True)
class Cell:
    name: str
    model: ModelKeys  # its prompt is a file's content, where the point's is the file's name
    point: Point
    row: str  # its name in the results, which its other sampling seeds share

    def preset(self, own: str | None = None) -> str | None:
        """The preset in force, for a model whose own toolkit has the preset `own`."""
        values = self.point.values
        if values["preset"] != AUTO:
            return None if values["preset"] == NO_PRESET else values["preset"]
        return None if values.keys() & RULE_KEYS else own

    def search(
        self,
        defaults: dict[str, Any] | None = None,
        own: str | None = None,
        backend: Backend | None = None,
    ) -> SearchSettings:
        """The arguments are what the model turns out to have, once it has been read."""
        return resolve_search(self.point.values, self.preset(own), backend, defaults)


@dataclass(frozen=True)
class ReplicatePlan:
    """Cells that are compared on one test set. A study averages over one or more of these."""

    swept: dict[str, Any]  # what sets it apart from the other replicates
    data: DataKeys
    langs: str | None
    analysis: AnalysisOptions
    axes: list[str]
    cells: list[Cell]
    place: dict[str, Any]  # those of `swept` that are averaged over
    seeds: dict[int, list[Cell]]  # each sampling seed's cells, if the seeds are averaged over too
    typed: Collection[str] = ()  # the keys that the user gave, and not a config file


@dataclass(frozen=True)
class Plan:
    replicates: list[ReplicatePlan]
    run: RunKeys
    axes: dict[str, list[Any]]  # outermost first, with text escaped for OmegaConf
    fixed: list[str]  # the overrides that sweep nothing
    prompt_files: dict[str, Prompt]
    is_cross: bool  # its cells are every combination of the axes' values, in order
    # From a Python call: each model object and its tokenizer by name, and a test set as lists.
    in_memory: dict[str, tuple[object, object]] = field(default_factory=dict)
    texts: dict[str, Any] = field(default_factory=dict)


def make_plan(arguments: Arguments) -> Plan:
    axes, points, grid = arguments.axes, arguments.points(_is_possible), arguments.grid
    are_paired = any({"src", "ref"} <= set(keys_of(each)) for each in arguments.dimensions)
    if not are_paired and all(len(axes.get(key, ())) > 1 for key in ("src", "ref")):
        raise InputError(
            "Sweeping both src and ref would score each source against every reference. To pair "
            "them in order, add together=[src,ref]. Or put each test set's src and ref in a YAML "
            "file: data=one.yaml,two.yaml."
        )
    first = points[0].values
    for key in RUN_KEYS:
        if any(point.values[key] != first[key] for point in points):
            raise InputError(f"{key} cannot differ between cells: {WHY_NOT_SWEPT[key]}.")

    averaged = replicate_keys(list(axes), points)
    outer = [key for key in axes if table_of(key) in UNPAIRED_KEYS or key in averaged]
    inner = [key for key in axes if key not in outer]
    by_replicate: dict[str, list[Point]] = {}
    for point in points:
        by_replicate.setdefault(label(point.swept, outer), []).append(point)
    saved = {} if "prompt" in arguments.typed else first["saved_prompts"] or {}
    files = prompt_files((point.values["prompt"] for point in points), saved)
    replicates = [
        replace(_replicate(own, outer, inner, averaged, files), typed=frozenset(arguments.typed))
        for own in by_replicate.values()
    ]
    is_cross = not (grid.cells or grid.together or grid.random_cells)
    return Plan(replicates, pick(RunKeys, first), axes, list(arguments.fixed), files, is_cross)


def _is_possible(point: Point) -> bool:
    try:
        Cell("", ModelKeys(), point, "").search()
    except InputError:
        return False
    return True


def _replicate(
    points: list[Point],
    outer: list[str],
    inner: list[str],
    averaged: list[str],
    files: dict[str, Prompt],
) -> ReplicatePlan:
    swept, values, _ = points[0]
    for key in UNPAIRED_KEYS:
        if any(point.values[key] != values[key] for point in points):
            raise InputError(
                f"{key} differs between cells that would be compared. Sweep it itself."
            )
    cells, named, short = [], [], _short_prompts(points)
    for point in points:
        prompt = point.values["prompt"]
        model = pick(ModelKeys, point.values | {"prompt": files.get(prompt, prompt)})
        name = _name(point, inner, short)
        cells.append(Cell(name, model, point, name))
        search = cells[-1].search()  # refuses impossible combinations
        named.append((name, point.values | {"strategy": search.strategy}))
    apart = {key: swept[key] for key in outer}
    data, analysis = pick(DataKeys, values), pick(AnalysisOptions, values)
    if table := seed_table(named):
        cells = [replace(c, row=row_name(*own)) for c, own in zip(cells, named, strict=True)]
        refuse_named_seeds(analysis)
    seeds = {seed: [cells[cell] for cell in own.values()] for seed, own in table.items()}
    place = {key: swept[key] for key in averaged}
    return ReplicatePlan(apart, data, values["langs"], analysis, inner, cells, place, seeds)


def _short_prompts(points: list[Point]) -> dict[str, str]:
    """Labels for the swept prompts, if any is too long for a name."""
    prompts = list(dict.fromkeys(spelled(point.swept.get("prompt")) for point in points))
    is_long = max(map(len, prompts)) > _LONGEST_PROMPT
    return dict(zip(prompts, shortened(prompts) if is_long else prompts, strict=True))


def _name(point: Point, axes: list[str], prompts: dict[str, str]) -> str:
    if axes:
        swept = point.swept | {"prompt": prompts[spelled(point.swept.get("prompt"))]}
        return label(swept, (key for key in axes if key in point.swept)) or "defaults"
    values = point.values
    keys = ["preset"] * (values["preset"] not in (AUTO, NO_PRESET)) + [*SEARCH_KEYS]
    given = dotted({key: values[key] for key in keys if values.get(key) is not None})
    return label(given, given) or "defaults"
