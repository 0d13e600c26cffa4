import os
import runpy
import tempfile

import numba
import numpy as np
import pytest

from decoding.kernels import compiled

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs file modes")]


def double(value):
    return 2 * value


@pytest.fixture
def shared(tmp_path, monkeypatch):
    """The temporary folder, where no other can be written. A file in the way stops root too."""
    blocked, shared = tmp_path / "__pycache__", tmp_path / "tmp"
    blocked.touch()
    (tmp_path / "loops.py").touch()
    monkeypatch.setattr(
        double, "__code__", double.__code__.replace(co_filename=f"{tmp_path}/loops.py")
    )
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(blocked))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(shared))
    shared.mkdir()
    shared.chmod(0o1777)
    return shared


def test_with_no_folder_of_its_own_it_caches_in_a_private_temporary_one(shared):
    first, second = compiled.compiled(double), compiled.compiled(double)
    assert first(2) == second(2) == 4
    assert second.stats.cache_hits and list(shared.rglob("*.nbi"))
    assert [folder.stat().st_mode & 0o777 for folder in shared.iterdir()] == [0o700]
    assert not numba.config.CACHE_DIR


@pytest.mark.parametrize("fault", ["owner", "open", "link", "not sticky", "read-only"])
def test_a_folder_that_others_could_fill_is_not_used(shared, monkeypatch, fault):
    own = shared / f"decoding-sweep-{os.getuid()}"
    match fault:
        case "owner":
            monkeypatch.setattr(os, "getuid", lambda other=os.getuid() + 1: other)  # noqa: B008
        case "open":
            own.mkdir()
            own.chmod(0o777)
        case "link":
            own.symlink_to(tempfile.mkdtemp())
        case "not sticky":
            shared.chmod(0o777)
        case "read-only":
            own.touch()
    loop = compiled.compiled(double)
    assert loop(2) == 4
    assert loop.stats.cache_path is None


def test_a_loop_cannot_allocate_unless_numba_has_lost_that_switch(monkeypatch):
    def allocating():
        return np.zeros(3).sum()

    with pytest.raises(numba.NumbaError):
        compiled.inlined(allocating)()
    monkeypatch.setattr(numba.core.cpu.CPUTargetOptions, "_nrt", None)
    assert runpy.run_path(compiled.__file__)["inlined"](allocating)() == 0
