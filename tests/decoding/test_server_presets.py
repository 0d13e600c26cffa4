import pytest

from decoding import InputError, load_model, resolve
from decoding.presets import SERVERS
from tests.decoding.models.tiny import save_tiny_model


@pytest.mark.parametrize("preset", SERVERS)
@pytest.mark.parametrize(
    "keys",
    [
        {"beam_size": 4},
        {"strategy": "beam"},
        {"strategy": "exact"},
        {"strategy": "vote", "candidates": "beams"},
    ],
)
def test_a_servers_preset_refuses_beams(preset, keys):
    with pytest.raises(InputError, match="no beam search"):
        resolve(preset, **keys)


@pytest.mark.parametrize("keys", [{}, {"strategy": "sample"}, {"strategy": "vote"}])
def test_a_servers_defaults_yield_to_the_checkpoint_and_to_keys(keys):
    search = resolve("llama.cpp", {"top_p": 0.5, "no_repeat_ngram_size": 3}, min_p=0, **keys)
    assert search.draws and search.no_repeat_ngram_size == 0
    assert (search.temperature, search.top_k, search.top_p, search.min_p) == (0.8, 40, 0.5, 0)


@pytest.mark.slow
def test_a_checkpoint_that_switches_a_filter_off_is_not_silent(tmp_path):
    stated = {"do_sample": True, "top_k": 0, "min_p": 0.0}
    model = load_model(save_tiny_model(tmp_path, "llama", generation=stated), prompt="A {source}")
    search = resolve("llama.cpp", model.generation)
    assert (search.top_k, search.min_p, search.top_p) == (0, 0, 0.95)


def test_presets_share_a_search_only_where_they_agree():
    def searches(**keys):
        keys = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0} | keys
        return {resolve(preset, **keys).searched() for preset in SERVERS}

    assert len(searches(strategy="greedy")) == len(searches(temperature=0.5, top_k=5)) == 1
    assert len(searches(temperature=0.5, top_p=0.9)) == len(searches(presence_penalty=1)) == 2
