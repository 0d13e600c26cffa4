"""A model's outputs belong to the files that its fingerprint was made from."""

import shutil

import pytest
import torch

from decoding import CtcSettings, InputError, Settings, decode, load_model
from decoding.models import huggingface, torchlingo
from tests.decoding.ctc.toys import save_noise, save_wav2vec2
from tests.decoding.models.stepping import load
from tests.decoding.models.tiny import SENTENCES, save_adapter, save_tiny_model
from tests.decoding.models.tiny_whisper import save_tiny_whisper

pytestmark = pytest.mark.slow
BEAM = [Settings(beam_size=2, max_len=4)]
FACTORY = """
import torch
from safetensors.torch import load_file

class Own(torch.nn.Module):
    start, eos, fingerprint = 1, 0, "1"
    def tokenize(self, text): return [len(text) % 8]
    def detokenize(self, tokens): return str(tokens)
    def next_logits(self, sources, prefixes): return self.table[prefixes[:, -1]]

def build():
    model = Own()
    model.register_buffer("table", load_file(__file__ + ".safetensors")["table"])
    return model

class Wrapper:
    def __init__(self): self.inner = build()
    def __getattr__(self, name): return getattr(self.inner, name)

def wrap(): return Wrapper()
"""


def save_torchlingo(folder):
    from tests.decoding.models.test_torchlingo import save

    save(folder / "model.pt", "lstm-dot")
    return folder / "model.pt"


def overwrite(path):
    """In place, as `cp` does, and keeping the header."""
    size = path.stat().st_size
    with path.open("r+b") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        file.seek(start)
        file.write(bytes(size - start))


@pytest.mark.parametrize(
    ("family", "precision"),
    [
        *((family, "fp32") for family in ("t5", "marian", "llama", "gpt2", "pegasus", "gpt_neox")),
        *(("marian", "bf16"), ("llama", "int8"), ("t5", "int8"), ("pegasus", "bf16")),
    ],
)
def test_a_loaded_model_no_longer_needs_its_file(edited, family, precision):
    model = load(folder := edited(family), precision=precision)
    before = decode(load(folder, precision=precision), SENTENCES, BEAM)
    overwrite(folder / "model.safetensors")
    assert decode(model, SENTENCES, BEAM) == before


@pytest.mark.parametrize("kind", ["whisper", "ctc"])
def test_nor_does_a_speech_model(tmp_path, kind):
    save, cells = (save_wav2vec2, [CtcSettings()]) if kind == "ctc" else (save_tiny_whisper, BEAM)
    folder, clips = save(tmp_path / kind), [save_noise(tmp_path / "a.wav", 0.5, 0)]
    model = load_model(folder, langs="en")
    before = decode(model, clips, cells)
    overwrite(folder / "model.safetensors")
    assert decode(model, clips, cells) == before


@pytest.mark.parametrize("factory", ["build", "wrap"])
def test_nor_does_a_module_of_ones_own(tmp_path, factory):
    from safetensors.torch import save_file

    (code := tmp_path / f"mapped_{factory}.py").write_text(FACTORY)
    table = torch.randn(8, 8, generator=torch.Generator().manual_seed(0))
    save_file({"table": table}, weights := code.with_suffix(".py.safetensors"))
    model = load_model(f"{code}:{factory}")
    before = decode(model, SENTENCES, BEAM)
    overwrite(weights)
    assert decode(model, SENTENCES, BEAM) == before


def test_nor_does_a_torchlingo_checkpoint(tmp_path):
    model = load_model(path := save_torchlingo(tmp_path))
    before = decode(model, SENTENCES, BEAM)
    path.write_bytes(bytes(path.stat().st_size))
    assert decode(model, SENTENCES, BEAM) == before


def test_ctc_weights_that_change_before_the_first_clip_are_refused(tmp_path):
    folder, clips = save_wav2vec2(tmp_path / "ctc"), [save_noise(tmp_path / "a.wav", 0.5, 0)]
    load_model(folder)  # a later load leaves the weights until they are needed
    model = load_model(folder)
    overwrite(folder / "model.safetensors")
    with pytest.raises(InputError, match="changed"):
        decode(model, clips, [CtcSettings()])


@pytest.mark.parametrize("file", ["model.safetensors", "adapter_model.safetensors"])
def test_weights_that_change_while_loading_are_refused(edited, monkeypatch, file):
    folder, open_network = edited("t5"), huggingface.open_network
    save_adapter(folder, folder)
    monkeypatch.setattr(
        huggingface, "open_network", lambda *a: overwrite(folder / file) or open_network(*a)
    )
    with pytest.raises(InputError, match="changed"):
        load(folder)


def test_so_is_a_torchlingo_checkpoint(tmp_path, monkeypatch):
    path, file_hash = save_torchlingo(tmp_path), torchlingo.file_hash

    def replaced_first(file):
        shutil.move(shutil.copy(path, tmp_path / "new"), path)
        return file_hash(file)

    monkeypatch.setattr(torchlingo, "file_hash", replaced_first)
    with pytest.raises(InputError, match="changed"):
        load_model(path)


def test_a_tokenizer_that_is_read_late_must_be_the_same(edited, tmp_path):
    load(folder := edited("t5"))
    model = load(folder)
    other = save_tiny_model(tmp_path / "other", "mbart")
    shutil.copy(other / "tokenizer.json", folder)
    with pytest.raises(InputError, match="changed"):
        model.tokenizer.encode(["\N{SNOWMAN} is a new character"])


@pytest.mark.parametrize("kind", ["torchlingo", "adapter", "ctc"])
def test_loading_leaves_torchs_random_state(tiny, tmp_path, kind):
    path = {
        "torchlingo": lambda: save_torchlingo(tmp_path),
        "adapter": lambda: save_adapter(tiny("t5"), tmp_path),
        "ctc": lambda: save_wav2vec2(tmp_path / kind),
    }[kind]()
    before = torch.get_rng_state()
    model = load_model(path)
    if kind == "ctc":
        decode(model, [save_noise(tmp_path / "a.wav", 0.5, 0)], [CtcSettings()])
    assert torch.get_rng_state().equal(before)
