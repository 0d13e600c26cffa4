"""The hub's cache, with its download functions replaced: no test here uses the network."""

import json
import shutil
from fnmatch import fnmatch
from types import SimpleNamespace

import huggingface_hub
import pytest
from safetensors.torch import load_file

from decoding import InputError, load_model
from decoding.hashes import file_hash
from tests.decoding.models.tiny import save_adapter

COMMIT = "c" * 40


@pytest.fixture
def snapshot(tiny, tmp_path, monkeypatch):
    """`owner/tiny` in an otherwise empty cache, with no connection."""

    def offline(*args, **kwargs):
        raise ConnectionError("No route")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "model_info", offline)
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(tmp_path))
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


def test_an_adapter_beside_cached_weights_is_asked_for_once(snapshot, monkeypatch):
    answers = [SimpleNamespace(siblings=[SimpleNamespace(rfilename="adapter_config.json")])]
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: answers.pop())
    for _ in range(2):
        with pytest.raises(InputError, match="downloading it"):
            load_model("owner/tiny")


def test_an_adapter_on_the_hub_finds_its_base_there(tiny, snapshot, tmp_path, monkeypatch):
    remote = save_adapter(tiny("t5"), tmp_path / "remote", base="owner/tiny")
    local = tmp_path / "models--owner--lora" / "snapshots" / ("a" * 40)
    local.mkdir(parents=True)

    class Absent(huggingface_hub.errors.RemoteEntryNotFoundError):
        def __init__(self):
            pass

    def download_one(repo, file, revision):
        if not (remote / file).exists():
            raise Absent
        return shutil.copy(remote / file, local)

    def download_many(repo, allow_patterns, **_):
        for file in remote.iterdir():
            if any(fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, local)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_one)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_many)
    model = load_model("owner/lora")
    assert model.framing["model"] == {"name": "owner/tiny", "revision": COMMIT}
    assert model.framing["adapter"] == {"name": "owner/lora", "revision": local.name}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert load_model(f"owner/lora@{local.name}").fingerprint == model.fingerprint


def test_shards_are_those_that_the_index_names_and_a_bare_404_is_an_absent_file(
    edited, snapshot, tmp_path, monkeypatch
):
    remote, shard = edited("t5"), "model.safetensors-00001-of-00001.safetensors"
    names = load_file((remote / "model.safetensors").rename(remote / shard))
    index = {"metadata": {}, "weight_map": dict.fromkeys(names, shard)}
    (remote / "model.safetensors.index.json").write_text(json.dumps(index))
    (remote / "generation_config.json").unlink()
    local = tmp_path / "models--owner--sharded" / "snapshots" / ("a" * 40)
    local.mkdir(parents=True)

    def download_one(repo, file, revision):
        if (remote / file).exists():
            return shutil.copy(remote / file, local)
        answer = OSError("404 Not Found")
        answer.response = SimpleNamespace(status_code=404)
        raise huggingface_hub.errors.LocalEntryNotFoundError("No connection") from answer

    def download_many(repo, allow_patterns, **_):
        for file in remote.iterdir():
            if any(fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, local)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_one)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_many)
    assert "fast" in load_model("owner/sharded").description
