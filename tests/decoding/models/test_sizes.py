"""The counted multiply-adds, against PyTorch's count of the model's own forward pass."""

import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from decoding import load_model
from decoding.models.forward_pass import General
from decoding.protocol import Source
from tests.decoding.ctc.toys import save_wav2vec2

pytestmark = pytest.mark.slow

SOURCE = tuple(range(4, 24))


def multiply_adds(model, **inputs):
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        result = model(**inputs)
    return counter.get_total_flops() / 2, result


def opened(kind, folder):
    return kind.from_pretrained(folder, attn_implementation="eager")


@pytest.mark.parametrize("family", ["t5", "flan-t5", "marian", "bart"])
def test_an_encoder_decoder(tiny, family):
    original = opened(transformers.AutoModelForSeq2SeqLM, tiny(family))
    inputs = {"input_ids": torch.tensor([SOURCE]), "decoder_input_ids": torch.tensor([[4]])}
    size, source = load_model(tiny(family), langs="en-de").size, Source(SOURCE, 20, (4,))
    assert sum(size.work(source)) == pytest.approx(multiply_adds(original, **inputs)[0], rel=0.005)
    assert General(original, "cpu").size[:3] == size[:3]
    assert load_model(tiny(family), langs="en-de", precision="int8").size == size


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_language_model_reads_its_prompt_once(tiny, family):
    original = opened(transformers.AutoModelForCausalLM, tiny(family))
    counted, _ = multiply_adds(original, input_ids=torch.tensor([SOURCE]), logits_to_keep=1)
    size = load_model(tiny(family), prompt="{source}").size
    masked = 20 * 19 // 2 * size.decoder_attention  # which PyTorch computes, and then hides
    assert sum(size.work(Source(SOURCE, 20, SOURCE))) == pytest.approx(counted - masked, rel=0.02)
    assert General(original, "cpu").size[:3] == size[:3]


def test_whisper_encodes_its_whole_window(tiny_whisper):
    original = opened(transformers.WhisperForConditionalGeneration, tiny_whisper)
    config = original.config
    features = torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions)
    counted, _ = multiply_adds(
        original, input_features=features, decoder_input_ids=torch.tensor([[4]])
    )
    size = load_model(tiny_whisper, langs="en").size
    assert sum(size.work(Source((), 0, (4,)))) == pytest.approx(counted, rel=0.005)


def test_a_ctc_model_by_the_frame(tmp_path):
    folder = save_wav2vec2(tmp_path / "model")
    original = transformers.AutoModelForCTC.from_pretrained(folder)  # whose attention is uncounted
    counted, result = multiply_adds(original, input_values=torch.zeros(1, 16_000))
    once, per_frame = load_model(folder).size.work(Source((), 100))
    assert once + per_frame * result.logits.shape[1] == pytest.approx(counted, rel=0.05)
