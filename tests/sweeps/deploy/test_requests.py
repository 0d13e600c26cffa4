"""A local model's cell under a server's preset, deployed as that server's request."""

import json

import pytest

from sweeps.deploy import caveat, write_deployment
from tests.decoding.models.tiny import save_tiny_model

pytestmark = pytest.mark.slow


def test_each_server_gets_the_tuned_settings_under_its_own_names(sweep, tmp_path):
    keys = "prompt=Say {source}", "repetition_penalty=1.2", "presence_penalty=0.5", "max_len=3"
    summary, _ = sweep(save_tiny_model(tmp_path / "m", "llama"), "preset=vllm,llama.cpp", *keys)
    both = {"presence_penalty": 0.5, "max_tokens": 3}
    own = [
        {"repetition_penalty": 1.2, "temperature": 1, "top_k": -1, "min_p": 0},
        {"repeat_penalty": 1.2, "repeat_last_n": 64, "temperature": 0.8, "top_k": 40},
    ]
    for cell, expected in zip(summary.cells, own, strict=True):
        script = write_deployment(summary, cell, tmp_path)
        request = json.loads(script.with_name("request.json").read_text())
        assert request.items() >= (both | expected).items()
        assert request["prompt"].startswith("<s>Say {source}")


@pytest.mark.parametrize(
    ("preset", "lost"),
    [
        ("vllm", "presence_penalty=3"),
        ("llama.cpp", "min_len=2"),
        ("llama.cpp", "filter_order=min_p_first"),
        ("transformers", "frequency_penalty=1"),
    ],
)
def test_a_setting_that_the_toolkit_lacks_is_named(sweep, tmp_path, preset, lost):
    keys = f"preset={preset}", lost, "strategy=sample", "prompt=Say {source}", "max_len=3"
    summary, _ = sweep(save_tiny_model(tmp_path / "m", "llama"), *keys)
    assert f"no setting for {lost}" in caveat(summary, summary.cells[0])
