"""Models that a program holds: decoded as if they were saved, and left as they were."""

import copy
import os
import random
import tempfile

import numpy as np
import peft
import pytest
import torch
import transformers

from decoding import CtcSettings, InputError, Settings, decode, load_model
from examples import own_model
from tests.decoding.ctc.toys import save_noise, save_wav2vec2
from tests.decoding.models import test_torchlingo
from tests.decoding.models.stepping import largest_error, load, original, transformers_logits
from tests.decoding.models.tiny import SENTENCES

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*sacremoses")]
CELLS = [Settings(beam_size=3, max_len=8)]


def outputs(model, inputs=SENTENCES[:3], cells=CELLS):
    [found] = decode(model, inputs, cells, workers=1).outputs
    return [(output.best.text, pytest.approx(output.best.score, abs=1e-4)) for output in found]


def held(folder):
    return original(folder), transformers.AutoTokenizer.from_pretrained(folder)


def train(module):
    """A step that moves every weight that can be trained."""
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    sum((weight - 1).square().sum() for weight in trained).backward()
    torch.optim.SGD(trained, lr=0.02).step()


@pytest.fixture(params=["marian", "llama", "pegasus", "lora", "pre-norm", "lstm-dot", "own"])
def pair(request, tiny, tmp_path):
    """A model and its tokenizer."""
    if request.param == "own":
        return own_model.build(), None
    if request.param in test_torchlingo.KINDS:
        module, *vocabularies = test_torchlingo.save(tmp_path / "model.pt", request.param)
        return module, vocabularies
    if request.param == "lora":
        model, tokenizer = held(tiny("t5"))
        return peft.get_peft_model(model, peft.LoraConfig(init_lora_weights=False)), tokenizer
    return held(tiny(request.param))


@pytest.mark.parametrize(
    "family", ["t5", "flan-t5", "marian", "nllb", "llama", "gemma3_text", "gpt2", "gpt_neox"]
)
def test_it_decodes_as_its_folder_does(tiny, family):
    model, tokenizer = held(tiny(family))
    prompt = "{source} =" if family == "gpt2" else None
    found = load_model(model.train(), tokenizer=tokenizer, langs="en-de", prompt=prompt)
    saved = load(tiny(family))
    assert found.description == saved.description
    assert (found.rules, found.generation) == (saved.rules, saved.generation)
    assert outputs(found) == outputs(saved)
    assert found.origins == ()


@pytest.mark.parametrize("kind", ["post-norm", "lstm-additive"])
def test_torchlingo_decodes_as_its_file_does(tmp_path, kind):
    module, *vocabularies = test_torchlingo.save(tmp_path / "model.pt", kind)
    found = load_model(module.train(), tokenizer=vocabularies)
    assert outputs(found) == outputs(load_model(tmp_path / "model.pt"))


@pytest.mark.parametrize("is_ctc", [True, False])
def test_speech_decodes_as_its_folder_does(tiny_whisper, tmp_path, is_ctc):
    if is_ctc:
        folder, cells = save_wav2vec2(tmp_path / "ctc"), [CtcSettings(beam_size=3)]
        model = transformers.AutoModelForCTC.from_pretrained(folder)
        processor = transformers.AutoProcessor.from_pretrained(folder)
    else:
        folder, cells = tiny_whisper, CELLS
        model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        processor = transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer)
    clips = [save_noise(tmp_path / "noise.wav", 0.5, seed=0)]
    found = load_model(model.train(), tokenizer=processor, langs="en")
    train(model)
    assert outputs(found, clips, cells) == outputs(load_model(folder, langs="en"), clips, cells)
    assert load_model(model, tokenizer=processor, langs="en").fingerprint != found.fingerprint


@pytest.mark.parametrize(("family", "path"), [("llama", "fast"), ("gpt_neox", "general")])
def test_an_adapter_counts_unless_it_is_disabled(tiny, family, path):
    model, tokenizer = held(tiny(family))
    config = peft.LoraConfig(init_lora_weights=False, modules_to_save=["lm_head"])
    train(model := peft.get_peft_model(model, config).eval())

    def check():
        found = load_model(model, tokenizer=tokenizer, langs="en-de")
        assert path in found.description
        assert largest_error(found, SENTENCES, transformers_logits(model)) < 1e-4
        return found.fingerprint

    with model.disable_adapter():
        bare = check()
    assert check() != bare


def test_the_caller_keeps_everything(pair, monkeypatch):
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    model, tokenizer = pair

    def state():
        return (
            [(n, w.tolist(), w.dtype, w.requires_grad) for n, w in model.named_parameters()],
            dict(os.environ),
            [part.training for part in model.modules()],
            [repr(getattr(model, name, None)) for name in ("config", "generation_config")],
            repr(getattr(tokenizer, "backend_tokenizer", tokenizer)),
            (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        )

    model.train()
    if callable(tokenizer):
        tokenizer(SENTENCES, padding=True, truncation=True, max_length=5)
    before = state()
    outputs(load_model(model, tokenizer=tokenizer, langs="en-de"))
    assert state() == before


def test_training_is_noticed_and_leaves_nothing_behind(pair, tmp_path, monkeypatch):
    model, tokenizer = pair
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(tmp_path / "litter"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "litter"))
    (tmp_path / "litter").mkdir()
    first = load_model(model, tokenizer=tokenizer, langs="en-de")
    expected = outputs(first)
    if callable(tokenizer):
        tokenizer(SENTENCES, padding=True, truncation=True, max_length=5)
    same = load_model(copy.deepcopy(model).train(), tokenizer=tokenizer, langs="en-de")
    train(model)
    later = load_model(model, tokenizer=tokenizer, langs="en-de")
    assert first.fingerprint == same.fingerprint != later.fingerprint
    assert outputs(first) == expected != outputs(later)
    assert not any(path.is_file() for path in (tmp_path / "litter").rglob("*"))


def test_a_training_loops_autocast_changes_nothing(tiny):
    model, tokenizer = held(tiny("llama"))
    with torch.autocast("cpu", torch.bfloat16):
        found = outputs(load_model(model, tokenizer=tokenizer, langs="en-de"))
    assert found == outputs(load(tiny("llama")))


def test_a_change_beside_the_weights_is_noticed(tiny):
    model, tokenizer = held(tiny("t5"))
    seen = [load_model(model, tokenizer=tokenizer)]
    tokenizer.add_special_tokens({"cls_token": "▁a"})
    seen.append(load_model(model, tokenizer=tokenizer))
    model.generation_config.suppress_tokens = [5]
    seen += [load_model(model, tokenizer=tokenizer), load_model(own := own_model.build())]
    own.detokenize = lambda tokens: bytes(tokens).hex()
    seen.append(load_model(own))
    own.project.register_forward_hook(lambda _, __, logits: logits / 2)
    seen.append(load_model(own))
    assert len({each.fingerprint for each in seen}) == len(seen)


def test_a_wrapper_is_seen_through_and_a_subclass_runs_its_own_code(tiny):
    class Sharper(transformers.GPT2LMHeadModel):
        def forward(self, input_ids, past_key_values=None, use_cache=None):
            result = super().forward(input_ids, past_key_values, use_cache=use_cache)
            result.logits = 2 * result.logits
            return result

    model, tokenizer = Sharper.from_pretrained(tiny("gpt2")), held(tiny("gpt2"))[1]
    found = load_model(torch.nn.DataParallel(model), tokenizer=tokenizer, prompt="{source} =")
    assert largest_error(found, SENTENCES, transformers_logits(model)) < 1e-4


def test_what_cannot_be_decoded_is_refused(tiny, tmp_path):
    (model, tokenizer), changed = held(tiny("llama")), original(tiny("llama"))
    changed.model.norm = torch.nn.Sequential(changed.model.norm, torch.nn.Linear(32, 32))
    module, source, target = test_torchlingo.save(tmp_path / "model.pt", "lstm")
    tuning = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    for given, with_it, message in [
        (model, None, "needs its transformers tokenizer"),
        (model.model, tokenizer, "does not generate text"),
        (changed, tokenizer, "differ in model.norm"),
        (peft.get_peft_model(original(tiny("llama")), tuning), tokenizer, "acts on the prompt"),
        (tiny("llama"), tokenizer, "comes with its own"),
        (module, None, "needs its vocabularies"),
        (module, (target, source), "Give its own"),
        (own_model.build(), tokenizer, "Leave tokenizer= out"),
        (torch.nn.Linear(2, 2), None, "is a Linear"),
    ]:
        with pytest.raises(InputError, match=message):
            load_model(given, tokenizer=with_it, langs="en-de")
