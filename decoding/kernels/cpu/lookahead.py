"""Fetching cache entries from memory at an even pace, while attention works on earlier rows."""

from typing import NamedTuple

from numpy.typing import NDArray

from decoding.kernels.compiled import inlined
from decoding.kernels.cpu.vectors import prefetch

_LEAD = 2**18  # bytes. Further ahead, they would push each other out of the second-level cache


class Plan(NamedTuple):
    upcoming: NDArray  # entries, in the order of their first use
    needed: NDArray  # by row: how many of those it and the earlier rows use
    size: int  # numbers in an entry
    line: int  # numbers in a line of the cache
    pace: int  # lines for each call of `fetch`


@inlined
def plan(
    entries: NDArray, lengths: NDArray, window: int, size: int, line: int, room: NDArray
) -> Plan:
    """For two calls of `fetch` to every four entries. Rows that share entries are neighbours."""
    needed, upcoming = room[: len(entries)], room[len(entries) :]
    count, calls = 0, 1
    for row in range(len(entries)):
        for place in range(max(lengths[row] - window, 0), lengths[row]):
            upcoming[count] = entries[row, place]
            count += row == 0 or entries[row, place] != entries[row - 1, place]
        needed[row], calls = count, calls + 2 * -(-min(lengths[row], window) // 4)
    return Plan(upcoming, needed, size, line, 5 * count * size // (4 * calls * line) + 1)


@inlined
def fetch(plan: Plan, cache: NDArray, row: int, done: int) -> int:
    """`done` and the result count numbers along the upcoming entries, past the row's own."""
    size, needed = plan.size, plan.needed[row] * plan.size
    done = max(done, needed)
    furthest = min(needed + _LEAD // 64 * plan.line, plan.needed[-1] * size)
    end = min(done + plan.pace * plan.line, furthest)
    while done < end:
        place = done // size
        shift, stop = (plan.upcoming[place] - place) * size, min(end, (place + 1) * size)
        for number in range(done, stop, plan.line):
            prefetch(cache, shift + number)
        done = stop
    return done
