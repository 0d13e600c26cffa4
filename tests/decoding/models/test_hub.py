"""The hub's cache, with its download functions replaced: no test here uses the network."""

import shutil

import huggingface_hub
import pytest

from decoding import InputError, load_model
from decoding.models.files import file_hash

COMMIT = "c" * 40


@pytest.fixture
def snapshot(tiny, tmp_path, monkeypatch):
    """`owner/tiny` in an otherwise empty cache, with no connection."""

    def offline(*args, **kwargs):
        raise ConnectionError("No route")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    repo = tmp_path / "models--owner--tiny"
    folder = shutil.copytree(tiny("t5"), repo / "snapshots" / COMMIT)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(COMMIT)
    weights = folder / "model.safetensors"
    weights.symlink_to(weights.rename(repo / file_hash(weights)))
    return folder


@pytest.mark.parametrize("name", ["owner/tiny", f"owner/tiny@{COMMIT}"])
def test_a_cached_model_needs_no_network(tiny, snapshot, name):
    model = load_model(name)
    assert model.revision == COMMIT
    assert model.fingerprint == load_model(tiny("t5")).fingerprint


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "generation_config.json"])
def test_a_partly_cached_model_is_downloaded(snapshot, file, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    (snapshot / file).unlink()
    with pytest.raises(InputError, match=r"downloading it .* failed \(No route\)"):
        load_model("owner/tiny")
