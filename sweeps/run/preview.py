"""What `dry_run=true` prints."""

from collections.abc import Sequence

from sweeps.plan import label
from sweeps.run.parts import LoadedPart


def preview(parts: Sequence[LoadedPart]) -> str:
    return "\n".join([*map(_preview, parts), "\nThis was a dry run: nothing was decoded."])


def _preview(part: LoadedPart) -> str:
    swept, same_as = part.planned.swept, part.same_as()
    width = max(map(len, same_as))
    lines = [f"\n== {label(swept, swept)} ==" if swept else ""]
    for name, twin in same_as.items():
        job = part.job_of[name]
        stored = f"{(job.choices(name) >= 0).sum():,} of {len(part.lines):,} sentences stored"
        lines.append(f"{name:{width}}  {f'same search as {twin}' if twin else stored}")
    searches = sum(len(job.searches) for job in part.jobs)
    absent = sum(int(job.table.absent().sum()) for job in part.jobs)
    lines.append(
        f"\n{part.corpus.name}: cells {len(same_as):,}, distinct searches {searches:,}, "
        f"sentences {len(part.lines):,}, outputs to decode {absent:,}"
    )
    return "\n".join(lines)
