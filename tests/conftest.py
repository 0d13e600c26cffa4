import pytest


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
