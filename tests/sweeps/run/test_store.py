import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from decoding import Hypothesis, InputError, Output, Settings
from sweeps.backends.tree import TreeBackend
from sweeps.store.database import Store
from sweeps.store.entries import Entry, pack
from sweeps.store.output_table import OutputTable
from tests.decoding.toys import random_toy


def table_from(path, searches, sources):
    table = OutputTable(TreeBackend(), dict.fromkeys(searches, Settings()), (), sources)
    with Store(path) as store:
        for entry in store.read(sources):
            table.add(entry)
    return table


def held(table, search, source):
    place = table.searches[search], table.sources[source]
    if table.absent()[place]:
        return None
    n_best = table.n_bests[table.choices[place]]
    hypotheses = [Hypothesis(tuple(one.tokens), one.score, 0, one.cut, one.text) for one in n_best]
    return Output(tuple(hypotheses), table.rows[place], table.proved[place])


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.mark.parametrize("seed", range(3))
def test_any_grid_reads_the_newest_output_of_overlapping_grids(tmp_path, seed):
    rng = random.Random(seed)
    texts = ["", "null", "a\nb\u2028", '猫\t"', "\ud800"]
    pool = [Hypothesis((n, 70_000), -rng.random(), 0, n == 1, text) for n, text in enumerate(texts)]
    searches, sources, newest = list("abcdefgh"), list("stuvw"), {}
    with Store(tmp_path / "store.db") as store:
        for _ in range(15):
            source, grid = rng.choice(sources), rng.sample(searches, rng.randint(1, 4))
            outputs = [
                Output(tuple(rng.sample(pool, rng.randint(1, 2))), rng.randrange(99), key < "c")
                for key in grid
            ]
            store.write(Entry(source, " ".join(grid), pack(outputs)))
            newest |= {(key, source): output for key, output in zip(grid, outputs, strict=True)}

    wanted = rng.sample(searches, 5)
    table = table_from(tmp_path / "store.db", wanted, sources)
    for search in wanted:
        for source in sources:
            assert held(table, search, source) == newest.get((search, source))


def test_format_1_is_still_read(tmp_path):
    execute(tmp_path / "old.db", Path(__file__).with_name("store_format_1.sql").read_text())
    table = table_from(tmp_path / "old.db", ["exact", "narrow"], ["dog"])
    assert held(table, "exact", "dog") == (((((8, 1), -1.25, 0, False, "Hund")),), 30, True)
    assert held(table, "narrow", "dog") == (((((7, 9), -2.5, 0, True, "Köter")),), 2, False)


def test_other_files_are_refused_and_left_alone(tmp_path):
    newer, foreign, text = (tmp_path / name for name in ("newer", "foreign", "text"))
    with Store(newer):
        pass
    execute(newer, "PRAGMA user_version = 3")
    execute(foreign, "CREATE TABLE runs (id)")
    text.write_text("my notes\n" * 100)
    for path, message in [(newer, "format 3"), (foreign, "another program"), (text, "Cannot read")]:
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            Store(path)
        assert path.read_bytes() == before


def test_a_full_disk_is_reported_and_keeps_what_was_stored(tmp_path):
    kept = Entry("kept", "a", "[]")
    with pytest.raises(InputError, match="full"), Store(tmp_path / "store.db") as store:
        store.write(kept)
        store._thread.submit(store._db.execute, "PRAGMA max_page_count = 8").result()
        store.write(Entry("lost", "a", "x" * 100_000))
    with Store(tmp_path / "store.db") as store:
        assert list(store.read(["kept", "lost"])) == [kept]


def test_several_sweeps_create_and_fill_one_store(tmp_path):
    sources = [str(number) for number in range(1_200)]

    def fill(start):
        with Store(tmp_path / "store.db") as store:
            for source in sources[start::4]:
                store.write(Entry(source, "a b", "[]"))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(fill, range(4)))
    with Store(tmp_path / "store.db") as store:
        assert sorted(entry.source for entry in store.read(sources)) == sorted(sources)


SOURCES = [f"source{number}" for number in range(60)]


def entry_for(source):
    tokens = [(1 + int(source[6:]) % 9, last, *[3] * 20) for last in (1, 2)]
    spelled = zip(tokens, random_toy(0).decode(tokens), strict=True)
    outputs = [Output((Hypothesis(ids, -1.5, 0, False, text),), 7) for ids, text in spelled]
    return Entry(source, "a b", pack(outputs))


def filled(path):
    with Store(path) as store:
        for source in SOURCES:
            store.write(entry_for(source))
    return path.read_bytes()


def refilled(path, spell=None):
    """As a sweep would. Returns how many entries were left, and checks each."""
    with Store(path) as store:
        left = list(store.read(SOURCES, spell))
        assert all(entry == entry_for(entry.source) for entry in left)
        for source in sorted(set(SOURCES) - {entry.source for entry in left}):
            store.write(entry_for(source))
    return len(left)


@pytest.mark.parametrize(("cut", "least_left"), [(1, 50), (100, 50), (4_096, 40), (6_000, 25)])
def test_a_store_that_is_cut_off_is_mended_and_keeps_the_rest(tmp_path, cut, least_left):
    path = tmp_path / "store.db"
    path.write_bytes(damaged := filled(path)[:-cut])
    assert least_left <= refilled(path) < len(SOURCES)
    assert refilled(path) == len(SOURCES)
    assert (tmp_path / "store.db.damaged").read_bytes() == damaged


@pytest.mark.slow
def test_no_flipped_byte_gives_a_wrong_entry_or_a_traceback(tmp_path):
    path, rng, refused = tmp_path / "store.db", random.Random(0), 0
    whole = filled(path)
    used = [place for place, byte in enumerate(whole) if byte]
    for place in rng.sample(used, 40) + used[:150:15]:  # the header and the schema too
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            refilled(path)
        except InputError:
            refused += 1
    assert refused < 10


@pytest.mark.parametrize(
    "damage", [("aaa", "aba"), ("[[1,", "[[2,"), ("[0,1]", "[1,1]"), ("[7,7]", "[7]"), ("]]", "]")]
)
def test_a_damaged_entry_of_format_1_is_decoded_again(tmp_path, damage):
    path = tmp_path / "store.db"
    filled(path)
    execute(
        path,
        "PRAGMA user_version = 1; UPDATE outputs SET record = substr(record, 9);"
        f"UPDATE outputs SET record = replace(record, '{damage[0]}', '{damage[1]}')"
        " WHERE source = 'source0'",
    )
    assert refilled(path, random_toy(0).decode) == len(SOURCES) - 1
    assert refilled(path, random_toy(0).decode) == len(SOURCES)
