"""Sampling seeds are decoded as cells, so that they share their work, and become a study here."""

from dataclasses import replace

from sweeps.records.outputs import Replicate, Study, SweepOutputs
from sweeps.records.seed_rows import SEED, row_name, seed_table, without_seed


def over_seeds(study: Study) -> Study:
    """With a replicate for each seed. The very same object, if its seeds are not replicates."""
    split = list(map(_by_seed, study.sweeps))
    replicates = [
        _at_seed(replace(each, outputs=own), seed) if len(seeds) > 1 else replace(each, outputs=own)
        for each, seeds in zip(study.replicates, split, strict=True)
        for seed, own in seeds.items()
    ]
    return Study(replicates) if all(split) else study


def _at_seed(whole: Replicate, seed: int) -> Replicate:
    name = f"{whole.name} {SEED}={seed}".lstrip()
    return replace(whole, name=name, folder=seed_folder(whole.folder, seed))


def seed_folder(folder: str, seed: int) -> str:
    return f"{folder}_{SEED}={seed}".removeprefix("_")


def _by_seed(sweep: SweepOutputs) -> dict[int, SweepOutputs]:
    table = seed_table([(cell.name, cell.settings) for cell in sweep.cells])
    dropped = {row_name(cell.name, cell.settings): cell for cell in sweep.dropped}
    if any(rows.keys() & dropped for rows in table.values()):  # a race kept only the lucky seeds
        return {}

    def with_seed(seed: int, rows: dict[str, int]) -> SweepOutputs:
        cells, first_of = [], dict[str, str]()
        for row, number in rows.items():
            cell = sweep.cells[number]
            first = first_of.setdefault(cell.same_as or cell.name, row)
            settings, same_as = cell.settings | {SEED: seed}, None if first == row else first
            search = cell.search and cell.search.seeded(seed)
            cells.append(replace(cell, name=row, settings=settings, search=search, same_as=same_as))
        return replace(
            sweep,
            axes=[axis for axis in sweep.axes if axis != SEED],
            cells=cells,
            dropped=[
                replace(cell, name=row, lost_to=without_seed(cell.lost_to))
                for row, cell in dropped.items()
            ],
            decode_seconds=sweep.decode_seconds / len(table),
            model_rows=sweep.model_rows // len(table),
        )

    return {seed: with_seed(seed, rows) for seed, rows in table.items()}
