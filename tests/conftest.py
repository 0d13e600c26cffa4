import gc
import os
import signal
from shutil import which

import pytest

os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # spinning would slow the other test processes
if not which("nvidia-smi"):  # before anything imports Triton, which reads it then
    os.environ["TRITON_INTERPRET"] = "1"
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
gc.set_threshold(100_000)  # with these libraries imported, a full collection takes a second


@pytest.fixture(autouse=True)
def _no_outside_tracking(monkeypatch):
    """A developer's own MLflow server must never receive the tests' runs."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """Checks of checkpoints are remembered while the tests run, and not in the developer's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DECODING_SWEEP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a small random T5. Do not change its files."""
    from tests.decoding.models.tiny import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def gpu_kernels():
    """As in a new process: none has been checked, and none has failed."""
    from decoding.kernels.devices import kernels_for
    from decoding.kernels.gpu.checked import checked_on

    for cached in checked_on, kernels_for:
        cached.cache_clear()
    yield
    for cached in checked_on, kernels_for:
        cached.cache_clear()


@pytest.fixture
def plain_forms(monkeypatch, gpu_kernels):
    """Triton's interpreter is slow."""
    monkeypatch.setenv("DECODING_SWEEP_TRITON", "0")


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    from tests.decoding.models.tiny_whisper import save_tiny_whisper

    return save_tiny_whisper(tmp_path_factory.mktemp("whisper"))
