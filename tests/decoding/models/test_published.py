"""What published checkpoints do that a freshly saved one does not."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from decoding import CtcSettings, InputError, decode, load_model, resolve
from decoding.models.checkpoint import Checkpoint
from tests.decoding.ctc.toys import save_noise, save_wav2vec2
from tests.decoding.models import stepping
from tests.decoding.models.stepping import largest_error, load, transformers_logits
from tests.decoding.models.tiny import SENTENCES, save_adapter, save_tiny_model
from tests.decoding.models.tiny_whisper import save_tiny_whisper

pytestmark = pytest.mark.slow

# Model-written, with the fields of TranslateGemma's.
TRANSLATING = """{%- set names = {"en": "English", "de": "German", "pt": "Portuguese",
"pt-BR": "Brazilian", "zh": "Chinese", "zh-Hant": "Traditional"} -%}
{%- if messages[0].content is string %}{{ raise_exception("Give one item") }}{% endif -%}
{%- set item = messages[0].content[0] -%}
<s>{{ names[item.source_lang_code] + " to " + names[item.target_lang_code] }}: {{ item.text }}"""


@pytest.mark.parametrize(
    ("stated", "top_k"),
    [({}, 50), ({"top_k": None}, 50), ({"top_k": 0}, 0), ({"top_k": 20}, 20)],
)
def test_sampling_keeps_the_tokens_that_generate_does(edited, stated, top_k):
    folder = edited("t5", generation_config=stated | {"do_sample": True})
    model, theirs = load(folder), stepping.original(folder)
    options = {"max_new_tokens": 1, "output_scores": True, "return_dict_in_generate": True}
    [scores] = theirs.generate(torch.tensor([[5, 1]]), **options).scores
    assert scores.isfinite().sum() == (top_k or scores.shape[1])
    for strategy in "sample", "mbr":
        assert resolve("transformers", model.generation, strategy=strategy).top_k == top_k
    assert resolve("transformers", model.generation, strategy="sample", top_k=7).top_k == 7
    assert resolve("ctranslate2", model.generation, strategy="sample").top_k != 50


def test_a_temperature_near_zero_samples_the_best_token(edited):
    model = load(edited("llama", generation_config={"temperature": 1e-06}))
    cells = [resolve(None, model.generation, strategy=s, max_len=5) for s in ("sample", "greedy")]
    sampled, greedy = decode(model, SENTENCES, cells).texts
    assert cells[0].temperature == 1e-06 and sampled == greedy


def test_positions_that_are_left_to_transformers_default(edited):
    file = (folder := edited("gemma3_text")) / "config.json"
    config = json.loads(file.read_text())
    del config["max_position_embeddings"]
    file.write_text(json.dumps(config))
    model = load(folder)
    assert len(model.tokenizer.encode(["a" * 100_000])[0].tokens) > 100_000
    with pytest.raises(InputError, match="114,688"):
        model.tokenizer.encode(["a" * 120_000])


@pytest.mark.parametrize(
    ("langs", "words"),
    [("eng-deu", "German"), ("en-pt_BR", "Brazilian"), ("en-zho_Hant", "Traditional")],
)
def test_a_chat_template_that_takes_the_languages(edited, langs, words):
    ((folder := edited("llama")) / "chat_template.jinja").write_text(TRANSLATING)
    assert load_model(folder, langs=langs).framing["template"] == (
        f"<s>English to {words}: {{source}}"
    )
    with pytest.raises(InputError, match="langs="):
        load_model(folder)


def test_an_adapter_beside_its_weights_needs_no_links(edited, tmp_path, monkeypatch):
    folder = edited("t5")
    apart = load(save_adapter(folder, tmp_path / "apart"))
    monkeypatch.setattr(Path, "symlink_to", None)
    cells = [resolve(max_len=5)]
    beside = load(save_adapter(folder, folder))
    assert "fast" in beside.description
    assert decode(beside, SENTENCES, cells) == decode(apart, SENTENCES, cells)


@pytest.mark.parametrize("family", ["flan-t5", "nllb", "marian", "whisper"])
def test_a_large_encoder_decoder_is_checked_on_its_first_layers(tmp_path, monkeypatch, family):
    depths = {"encoder_layers": 3, "decoder_layers": 4}
    if family == "whisper":
        folder = save_tiny_whisper(tmp_path)  # with two layers, and so compared whole
    else:
        depths = {"num_layers": 3, "num_decoder_layers": 4} if "t5" in family else depths
        folder = save_tiny_model(tmp_path, family, **depths)
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(tmp_path / "no verdicts"))
    opened = stepping.opened_models(monkeypatch)
    monkeypatch.setattr(Checkpoint, "weight_bytes", 2**40)
    model = load_model(folder, langs="en" if family == "whisper" else "en-de")
    assert "fast" in model.description
    [names] = [" ".join(each.state_dict()) for each in opened]
    assert not any(f"{kind}.2." in names for kind in ("layers", "block"))
    if family != "whisper":
        theirs = transformers_logits(stepping.original(folder))
        assert largest_error(model, SENTENCES, theirs, avoid=[1]) < 1e-4


@pytest.fixture
def mms(tmp_path):
    """Saved with its English adapter. The German one has more labels."""
    folder = save_wav2vec2(tmp_path / "mms")
    letters = {"eng": "abc", "deu": "äöüß", "cmn-script_simplified": "你好"}
    vocabularies = {
        language: {name: i for i, name in enumerate(["<pad>", "<s>", "</s>", "<unk>", "|", *own])}
        for language, own in letters.items()
    }
    for file in "tokenizer_config.json", "added_tokens.json":
        (folder / file).unlink(missing_ok=True)
    (vocab := folder / "vocab.json").write_text(json.dumps(vocabularies))
    transformers.Wav2Vec2CTCTokenizer(str(vocab), target_lang="eng").save_pretrained(folder)
    for language in reversed(letters):
        options = {"adapter_attn_dim": 4, "do_stable_layer_norm": True}
        options["vocab_size"] = len(vocabularies[language])
        config = transformers.Wav2Vec2Config.from_pretrained(folder, **options)
        model = transformers.Wav2Vec2ForCTC(config)
        torch.nn.init.normal_(model.lm_head.weight, std=0.8)
        own = {k: v for k, v in model.state_dict().items() if "adapter" in k or "lm_head" in k}
        save_file(own, folder / f"adapter.{language}.safetensors")
        model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("langs", "name"), [("en", "eng"), ("de", "deu"), ("zh", "cmn-script_simplified")]
)
def test_mms_runs_in_the_language_asked_for(mms, tmp_path, langs, name):
    import soundfile

    clip = save_noise(tmp_path / "a.wav", 0.5, 0)
    theirs = transformers.Wav2Vec2ForCTC.from_pretrained(mms).eval()
    theirs.load_adapter(name)
    processor = transformers.AutoProcessor.from_pretrained(mms, target_lang=name)
    inputs = processor(soundfile.read(clip)[0], sampling_rate=16_000, return_tensors="pt")
    expected = theirs(**inputs).logits[0].log_softmax(dim=1).detach().numpy()
    model = load_model(mms, langs=langs)
    [source] = model.tokenizer.encode([clip])
    assert model.network.frames(source) == pytest.approx(expected, abs=1e-4)
    labels = processor.tokenizer.convert_ids_to_tokens(range(5, expected.shape[1]))
    assert model.framing["labels"][5:] == labels
    assert set(decode(model, [clip], [CtcSettings()]).texts[0][0]) & set(labels)


def test_mms_outputs_belong_to_the_adapter(mms):
    before = [load_model(mms, langs=langs).fingerprint for langs in ("en", "de")]
    file = mms / "adapter.deu.safetensors"
    save_file({name: tensor + 1 for name, tensor in load_file(file).items()}, file)
    assert len({*before, load_model(mms, langs="de").fingerprint}) == 3
    for langs, words in (None, "langs=de"), ("fr", "deu, eng"):
        with pytest.raises(InputError, match=words):
            load_model(mms, langs=langs)
