import os
import re
import time
from pathlib import Path

import pytest
from hydra.core.plugins import Plugins

from decoding.kernels.cpu import int8
from sweeps.run import shards
from sweeps.store.database import Store

GRID = "strategy=beam,sample beam_size=1,3"
# With one job slot joblib stays in this process, where a test can break a shard.
IN_PROCESS = f"{GRID} hydra/launcher=joblib hydra.launcher.n_jobs=1 shards=3"


@pytest.mark.parametrize("launcher", ["submitit_local", "joblib hydra.launcher.n_jobs=2"])
def test_worker_processes_give_the_outputs_of_a_single_one(sweep, launcher):
    alone = sweep(f"{GRID} store=null")
    sharded = sweep(f"{GRID} hydra/launcher={launcher} shards=2 hydra.job.chdir=true")
    assert (sharded.cells, sharded.model_rows) == (alone.cells, alone.model_rows)
    assert sweep(GRID).model_rows == 0
    assert [path.name for path in Path("results").iterdir()] == ["store.db"]


def test_int8_workers_round_as_the_launching_process_does(sweep, monkeypatch):
    def on_another_cpu(folder):
        monkeypatch.setattr(int8, "highest_level", lambda: 0)
        monkeypatch.setattr("sweeps.store.input_keys.cpu_features", lambda: "others")
        decode_shard(folder)

    def layer(weight, bias, device, sample=None):
        used.append(int8.quantizer(device))
        return make_layer(weight, bias, device, sample)

    decode_shard, make_layer, used = shards.decode_shard, int8.make_layer, []
    if (here := int8.quantizer("cpu")) == "balanced-symmetric":
        pytest.skip("This CPU has only one quantizer.")
    monkeypatch.setattr(shards, "decode_shard", on_another_cpu)
    monkeypatch.setattr(int8, "make_layer", layer)
    sweep(f"{IN_PROCESS} precision=int8")
    assert set(used) == {here}
    assert sweep(f"{GRID} precision=int8").model_rows > 0  # now all of it is on the other CPU


def test_a_failed_shard_is_named_and_a_rerun_finishes_it(sweep, monkeypatch, capsys):
    decode_shard = shards.decode_shard

    def failing(folder):
        if folder.name == "1":
            raise MemoryError("no room")
        decode_shard(folder)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(shards, "decode_shard", failing)
        sweep(IN_PROCESS)
    assert re.search("Shard 1 .* 0 of 4 .*MemoryError: no room", capsys.readouterr().err)
    finished = sweep(IN_PROCESS)
    assert "24 of 36 outputs come from the store" in capsys.readouterr().out
    assert finished.cells == sweep(f"{GRID} store=null").cells


def test_workers_outlive_the_sweep_that_launched_them(sweep, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Plugins, "instantiate_launcher", interrupt)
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


def test_shards_are_deleted_only_once_a_store_holds_their_outputs(sweep, monkeypatch):
    def full(*_):
        time.sleep(0.3)  # a commit fails well after the write that asked for it
        raise OSError("No space left on device")

    def on_a_full_disk(line):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(Store, "_insert", full)
            sweep(line)

    home = Path("results/.shards")
    on_a_full_disk(IN_PROCESS)
    for path in home.rglob("*"):
        os.utime(path, (0, 0))
    on_a_full_disk(GRID)
    sweep(f"{GRID} store=null")
    assert sweep(GRID).model_rows == 0
    assert not list(home.iterdir())
