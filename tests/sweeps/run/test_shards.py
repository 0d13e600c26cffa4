from pathlib import Path

import pytest

from sweeps.run import launching, shards

GRID = "strategy=beam,sample beam_size=1,3"
# With one job slot joblib stays in this process, where a test can break a shard.
IN_PROCESS = f"{GRID} hydra/launcher=joblib hydra.launcher.n_jobs=1 shards=3"


def test_worker_processes_give_the_outputs_of_a_single_one(sweep):
    alone = sweep(f"{GRID} store=null")
    sharded = sweep(f"{GRID} hydra/launcher=submitit_local shards=2 hydra.job.chdir=true")
    assert (sharded.cells, sharded.model_rows) == (alone.cells, alone.model_rows)
    assert sweep(GRID).model_rows == 0
    assert [path.name for path in Path("results").iterdir()] == ["store.db"]


def test_a_failed_shard_is_named_and_a_rerun_finishes_it(sweep, monkeypatch, capsys):
    decode_shard = shards.decode_shard

    def failing(folder):
        if folder.name == "1":
            raise MemoryError("no room")
        decode_shard(folder)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(shards, "decode_shard", failing)
        sweep(IN_PROCESS)
    assert "Shard 1 stopped at 0 of 4 sentences: MemoryError: no room" in capsys.readouterr().err
    finished = sweep(IN_PROCESS)
    assert "24 of 36 outputs come from the store" in capsys.readouterr().out
    assert finished.cells == sweep(f"{GRID} store=null").cells


def test_workers_outlive_the_sweep_that_launched_them(sweep, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(launching.Launcher, "_launch", interrupt)
        sweep(IN_PROCESS)

    (folder,) = Path("results/.shards").glob("*/0")
    shards.decode_shard(folder)
    (file,) = folder.glob("*.outputs*")
    header, first, *rest = file.read_bytes().splitlines(keepends=True)
    with_a_hole = first[:-20] + bytes(10) + first[-10:]
    file.write_bytes(b"".join([header, with_a_hole, *rest])[:-9])  # and its last line is cut off
    sweep(f"{GRID} store=other.db")
    assert "6 of 36 outputs come from the store" in capsys.readouterr().out

    shards.decode_shard(folder)  # the scheduler starts it again
    assert len(list(shards.ShardReader(folder).news())) == 4
