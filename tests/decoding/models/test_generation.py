import json

import pytest

from decoding import InputError
from decoding.models.checkpoint import Checkpoint
from decoding.models.generation import read_generation
from decoding.protocol import TokenRules


@pytest.fixture
def read(tmp_path):
    def read(has_encoder=True, file="generation_config.json", **stated):
        (tmp_path / "config.json").write_text("{}")
        tokens = {"eos_token_id": 2, "decoder_start_token_id": 2}
        (tmp_path / file).write_text(json.dumps(tokens | stated))
        return read_generation(Checkpoint("tiny", tmp_path), has_encoder)

    return read


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
def test_tokens_and_settings_are_honoured(read, file):
    generation = read(
        file=file,
        forced_bos_token_id=0,
        forced_eos_token_id=2,
        bad_words_ids=[[9], [2]],
        suppress_tokens=[7],
        min_length=56,
        no_repeat_ngram_size=3,
        renormalize_logits=True,
        top_p=0.9,
    )
    assert generation.start == 2
    assert generation.rules == TokenRules((2,), forced_first=(0,), forced_last=2, banned=(7, 9))
    expected = {"min_len": 55, "no_repeat_ngram_size": 3, "renormalize": True, "top_p": 0.9}
    assert generation.settings == expected


def test_what_a_sweep_chooses_and_idle_values_set_nothing(read):
    swept = {"num_beams": 4, "length_penalty": 2.0, "early_stopping": True, "max_length": 9}
    idle = {"typical_p": 1.0, "min_p": 0, "repetition_penalty": 1.0, "stop_strings": None}
    assert read(**swept, **idle).settings == {}


@pytest.mark.parametrize(
    "stated",
    [
        {"encoder_no_repeat_ngram_size": 3},
        {"bad_words_ids": [[4, 5]]},
        {"sequence_bias": [[[4], -1.0]]},
        {"begin_suppress_tokens": [0]},
        {"typical_p": 0.9},
        {"forced_eos_token_id": [2, 3]},
        {"top_p": 7},
    ],
)
def test_the_rest_is_refused_by_name(read, stated):
    with pytest.raises(InputError, match=next(iter(stated))):
        read(**stated)


def test_a_language_model_counts_its_prompt(read):
    generation = read(False, eos_token_id=[2, 7], repetition_penalty=1.1, min_new_tokens=4)
    assert generation.rules.eos == (2, 7)
    expected = {"repetition_penalty": 1.1, "repeat_scope": "context", "min_len": 4}
    assert generation.settings == expected
    with pytest.raises(InputError, match="min_length"):
        read(False, min_length=30)
