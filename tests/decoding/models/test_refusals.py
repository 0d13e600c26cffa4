"""Bad options and bad files get a message that names the cause."""

from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file

import decoding
from decoding import InputError
from tests.decoding.models.stepping import error_against_original

pytestmark = pytest.mark.slow

load_model = partial(decoding.load_model, langs="en-de")
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
FILES = [
    ("t5", "model.safetensors"),
    ("t5", "config.json"),
    ("t5", "tokenizer.json"),
    ("marian", "source.spm"),
    ("marian", "vocab.json"),
    ("llama", "model.safetensors"),
    ("llama", "tokenizer.json"),
]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"langs": "german"}, "such as en-de"),
        ({"prompt": "Translate:"}, "must hold {source}"),
        ({"precision": "fp8"}, "not one of fp32"),
        ({"precision": "fp16", "device": "cpu"}, "needs a GPU"),
        ({"device": "gpu"}, "not one of auto"),
        ({"device": "cuda"}, "no such GPU.*device=cpu"),
        ({"prompt": "a dog " * 300 + "{source}"}, "prompt alone"),
    ],
)
def test_bad_options(tiny, monkeypatch, options, message):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(InputError, match=message):
        load_model(tiny("t5"), **options)


@pytest.mark.parametrize("name", ["", "./absent", "runs/best.pt", "a/b/c"])
def test_a_missing_path(name):
    with pytest.raises(InputError, match="no such file or folder"):
        load_model(name)


@pytest.mark.parametrize(("family", "file"), FILES)
def test_bad_files(edited, family, file):
    path = edited(family) / file
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{file} is damaged"):
        load_model(path.parent)
    path.write_bytes(POINTER)
    with pytest.raises(InputError, match=f"{file} is a Git LFS pointer.*git lfs pull"):
        load_model(path.parent)
    path.unlink()
    with pytest.raises(InputError, match=f"{file}|no tokenizer files"):
        load_model(path.parent)


@pytest.mark.parametrize("family", ["marian", "llama"])
def test_a_missing_tensor_is_not_made_up(edited, family):
    path = edited(family) / "model.safetensors"
    tensors = load_file(path)
    del tensors[next(name for name in tensors if name.endswith("q_proj.weight"))]
    save_file(tensors, path, metadata={"format": "pt"})
    with pytest.raises(InputError, match=r"has no tensor .*q_proj"):
        load_model(path.parent)


def test_tensors_saved_from_a_compiled_model(edited):
    path = edited("marian") / "model.safetensors"
    save_file({f"_orig_mod.{name}": tensor for name, tensor in load_file(path).items()}, path)
    with pytest.raises(InputError, match=r"such as _orig_mod\..*torch.compile"):
        load_model(path.parent)


@pytest.mark.parametrize("family", ["t5", "marian", "llama"])
def test_a_trainers_folder_without_a_tokenizer(tiny, tmp_path, family):
    (folder := tmp_path / "checkpoint-500").mkdir()
    for file in "config.json", "model.safetensors":
        (folder / file).symlink_to(tiny(family) / file)
    with pytest.raises(InputError, match=r"no config.json.*such as .*checkpoint-500"):
        load_model(tmp_path)
    with pytest.raises(InputError, match=r"no tokenizer files.*save_pretrained\(.*checkpoint-500"):
        load_model(folder)


def test_a_missing_bias_is_not_taken_as_zero(edited):
    path = edited("marian") / "model.safetensors"
    tensors = load_file(path)
    del tensors["model.decoder.layers.0.fc1.bias"]
    save_file(tensors, path)
    with pytest.raises(InputError, match=r"has no tensor .*fc1.bias"):
        load_model(path.parent)


def test_a_tokenizer_from_a_larger_model(edited, tiny):
    folder = edited("t5")
    for file in ("tokenizer.json", "tokenizer_config.json"):
        (folder / file).write_bytes((tiny("bart") / file).read_bytes())
    with pytest.raises(InputError, match="tokenizer does not belong"):
        load_model(folder).tokenizer.encode(["zebra"])


def test_an_encoder_alone(edited):
    with pytest.raises(InputError, match="BertForMaskedLM, which does not generate"):
        load_model(edited("gpt2", config={"architectures": ["BertForMaskedLM"]}))


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_pickled_code_never_runs(edited, family):
    folder = edited(family)
    (folder / "model.safetensors").unlink()
    torch.save({"weight": LeavesAMark(folder / "ran")}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="would run code"):
        load_model(folder)
    assert not (folder / "ran").exists()


def test_a_checkpoints_own_code_never_runs(edited):
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    folder = edited("llama", config={"model_type": "own", "auto_map": classes})
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="never run"):
        load_model(folder)
    assert not (folder / "ran").exists()


def test_a_kernel_that_a_configuration_names_is_not_fetched(tiny, edited, monkeypatch):
    fetched = []
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", fetched.append)
    model = load_model(
        edited("gpt_neox", config={"attn_implementation": "owner/kernel"}), langs="en-de"
    )
    assert error_against_original(tiny("gpt_neox"), model) < 1e-4
    assert not fetched


def test_a_quantized_checkpoint(edited):
    with pytest.raises(InputError, match="quantization_config"):
        load_model(edited("t5", config={"quantization_config": {"quant_method": "fp8"}}))


@pytest.mark.parametrize(
    ("family", "place"),
    [
        ("t5", "decoding.models.checkpoint.safe_open"),
        ("t5", "decoding.models.families.t5.weights"),
        ("gpt_neox", "transformers.AutoModelForCausalLM.from_pretrained"),
    ],
)
def test_running_out_of_memory_gives_advice(tiny, monkeypatch, family, place):
    folder = tiny(family)
    monkeypatch.setattr(place, lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(InputError, match=r"Memory ran out while loading .*smaller model"):
        load_model(folder)
