"""Shards of a sweep, passed through plain files so that any shared file system will do.

A worker reads `shard.pickle` from its folder and appends one line per sentence to a file of its
own. Only the process that launched it writes to the store.
"""

import pickle
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from sweeps.backends.devices import gpu_count
from sweeps.backends.local import quantizer_of, rounding_as
from sweeps.plan.keys import RunKeys
from sweeps.run.model_slot import Assignment, DecodedSource, ModelSlot
from sweeps.store.entries import Entry

_SUFFIX = ".outputs1"  # the number changes with the form of a line
OUTPUT_FILES = f"*{_SUFFIX}"


@dataclass(frozen=True)
class Shard:
    number: int
    assignments: list[Assignment]  # all of the sweep's, each with this shard's sentences only
    run: RunKeys
    quantizers: list[str | None]  # for each, the launching process's: the store's keys name it

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "shard.pickle").write_bytes(pickle.dumps(self))


def split(assignments: Sequence[Assignment], count: int, run: RunKeys) -> list[Shard]:
    """Deal out the sentences by length, for even loads. They keep their order and searches."""
    count = min(count, sum(len(assignment.sources) for assignment in assignments))
    quantizers = [quantizer_of(assignment.model) for assignment in assignments]
    shards = [
        Shard(number, [replace(each, sources={}) for each in assignments], run, quantizers)
        for number in range(count)
    ]
    dealt = 0
    for index, assignment in enumerate(assignments):
        by_length = sorted(assignment.sources, key=lambda key: assignment.sources[key].length)
        number = {key: place % count for place, key in enumerate(by_length, dealt)}
        for key, source in assignment.sources.items():
            shards[number[key]].assignments[index].sources[key] = source
        dealt += len(number)
    return shards


def decode_shard(folder: Path) -> None:
    shard: Shard = pickle.loads((folder / "shard.pickle").read_bytes())
    # A scheduler may start a job again after pre-empting it.
    finished = {(index, done.entry.source) for index, done in ShardReader(folder).news()}
    models = ModelSlot()
    for index, assignment in enumerate(shard.assignments):
        sources = {k: each for k, each in assignment.sources.items() if (index, k) not in finished}
        if not sources:
            continue
        assignment = replace(assignment, sources=sources)
        if assignment.model.device == "cuda" and gpu_count() > 1:
            device = f"cuda:{shard.number % gpu_count()}"
            assignment = replace(assignment, model=replace(assignment.model, device=device))
        with rounding_as(shard.quantizers[index]):
            models.load(assignment.model)
        stream = models.decode(assignment, shard.run)
        path = folder / f"{index}-{uuid.uuid4().hex}{_SUFFIX}"
        with closing(stream), path.open("wb") as file:
            header = " ".join(assignment.searches).encode() + b"\n"
            file.write(header)
            for entry, model_rows, seconds in stream:
                line = f"{entry.source}\t{model_rows}\t{seconds}\t{entry.record}\n".encode()
                file.write(_checksum(header, line) + b"\t" + line)
                file.flush()


def _checksum(header: bytes, line: bytes) -> bytes:
    """A node that crashes can leave holes in a file, which must not reach the store."""
    return b"%08x" % zlib.crc32(line, zlib.crc32(header))


class ShardReader:
    """Follows the output files under a folder as they grow."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}

    def news(self) -> Iterator[tuple[int, DecodedSource]]:
        """(index of the assignment, sentence) for each whole line not yet seen."""
        for path in sorted(self._folder.rglob(OUTPUT_FILES)):
            with path.open("rb") as file:
                header = file.readline()
                if not header.endswith(b"\n"):
                    continue
                index, searches = int(path.name.partition("-")[0]), header.decode("latin-1").strip()
                file.seek(self._offsets.setdefault(path, len(header)))
                for line in file:
                    if not line.endswith(b"\n"):  # still being written, or cut off by a kill
                        break
                    self._offsets[path] += len(line)
                    checksum, _, line = line.partition(b"\t")
                    if checksum != _checksum(header, line):
                        continue
                    source, model_rows, seconds, record = line.decode().rstrip().split("\t")
                    entry = Entry(source, searches, record)
                    yield index, DecodedSource(entry, int(model_rows), float(seconds))
