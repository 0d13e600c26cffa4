"""LoRA adapters, against peft's own model."""

import json

import peft
import pytest
import transformers
from safetensors.torch import load_file, save_file

from decoding import InputError
from tests.decoding.models.stepping import largest_error, load, original, transformers_logits
from tests.decoding.models.tiny import SENTENCES, save_adapter, save_tiny_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("is_beside", [True, False])
@pytest.mark.parametrize(
    ("family", "path"), [("t5", "fast"), ("llama", "fast"), ("gpt_neox", "general")]
)
def test_an_adapter_is_applied(tiny, edited, tmp_path, family, path, is_beside):
    if is_beside:
        folder = save_adapter(tiny(family), edited(family), base="/moved/away")
    else:
        folder = save_adapter(tiny(family), tmp_path)
    model, base = load(folder), load(tiny(family))
    theirs = transformers_logits(peft.PeftModel.from_pretrained(original(tiny(family)), folder))
    assert largest_error(model, SENTENCES, theirs) < 1e-4 < largest_error(base, SENTENCES, theirs)
    assert path in model.description
    assert model.fingerprint != base.fingerprint
    assert model.framing["adapter"]["name"] == str(folder)


@pytest.mark.parametrize("family", ["t5", "marian", "bart"])
@pytest.mark.filterwarnings("ignore:.*sacremoses")
def test_an_adapter_saved_with_its_tokenizer(tiny, tmp_path, monkeypatch, family):
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(tmp_path / "cache"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny(family))
    tokenizer.save_pretrained(save_adapter(tiny(family), tmp_path, target_modules="all-linear"))
    model = load(tmp_path)
    assert list(model.tokenizer.encode(["Hello"])[0].tokens) == tokenizer("Hello").input_ids
    assert model.framing["tokenizer"]["name"] == str(tmp_path)


def test_an_adapter_with_added_tokens_says_to_merge_it(tiny, tmp_path):
    resized = save_tiny_model(tmp_path / "resized", "llama", vocab_size=300)
    folder = save_adapter(resized, tmp_path, str(tiny("llama")), modules_to_save=["lm_head"])
    with pytest.raises(InputError, match=r"tokens were added.*merge_and_unload"):
        load(folder)


def test_an_adapter_that_fits_no_layer_is_not_ignored(tiny, tmp_path):
    path = save_adapter(tiny("t5"), tmp_path) / "adapter_model.safetensors"
    save_file({f"other.{name}": tensor for name, tensor in load_file(path).items()}, path)
    with pytest.raises(InputError, match="could not apply the adapter"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"base_model_name_or_path": "/moved/away"}, "'/moved/away'.*Set base_model_name_or_path"),
        ({"num_virtual_tokens": 8}, "acts on the prompt"),
    ],
)
def test_an_adapter_that_cannot_run_says_why(tmp_path, config, message):
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    (tmp_path / "adapter_model.safetensors").touch()
    with pytest.raises(InputError, match=message):
        load(tmp_path)
