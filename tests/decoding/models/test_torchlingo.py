import io
import sys

import pytest
import sentencepiece
import torch

import decoding
from decoding import InputError, load_model
from tests.decoding.models.stepping import largest_error, torchlingo_logits
from tests.decoding.models.tiny import SENTENCES

torchlingo = pytest.importorskip("torchlingo")
vocabs = torchlingo.data_processing.vocab

KINDS = {
    "post-norm": {"norm_first": False},
    "pre-norm": {"norm_first": True},
    "lstm": {"attention": False},
    "lstm-dot": {"attention": True, "attn_type": "dot"},
    "lstm-additive": {"attention": True, "attn_type": "additive"},
}


def build(kind, source_size, target_size):
    torch.manual_seed(0)
    if kind.startswith("lstm"):
        module = torchlingo.models.SimpleSeq2SeqLSTM(source_size, target_size, 8, 16, **KINDS[kind])
    else:
        sizes = {"d_model": 32, "n_heads": 2, "d_ff": 48, "max_seq_length": 128}
        sizes |= {"num_encoder_layers": 1, "num_decoder_layers": 2}
        module = torchlingo.models.SimpleTransformer(
            source_size, target_size, **sizes, **KINDS[kind]
        )
    with torch.no_grad():
        for weight in module.parameters():
            weight.add_(torch.randn_like(weight) * 0.2)
        last = module.output if kind.startswith("lstm") else module.generator
        last.bias[module.pad_idx] = -20  # as after training, in which padding is never a target
    return module.eval()


def save(path, kind):
    source, target = vocabs.CharVocab(min_freq=1), vocabs.SimpleVocab(min_freq=1)
    source.build_vocab(SENTENCES)
    target.build_vocab(SENTENCES[4:])
    module = build(kind, len(source), len(target))
    torchlingo.checkpoint.save_checkpoint(path, module, src_vocab=source, tgt_vocab=target)
    return module, source, target


def pieces(size):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=proto,
        vocab_size=size,
        minloglevel=2,
        **{"pad_id": 0, "unk_id": 1, "bos_id": 2, "eos_id": 3},
    )
    return proto.getvalue()


@pytest.mark.parametrize("kind", KINDS)
def test_steps_match_teacher_forcing(tmp_path, kind):
    module, _, _ = save(tmp_path / "model.pt", kind)
    model = load_model(tmp_path / "model.pt", device="cpu")
    padding = [] if kind.startswith("lstm") else [module.pad_idx]  # its Transformer hides these
    assert largest_error(model, SENTENCES, torchlingo_logits(module), avoid=padding) < 1e-4


@pytest.mark.parametrize("kind", ["post-norm", "lstm-dot"])
def test_the_preset_equals_torchlingo(tmp_path, kind):
    module, source, target = save(tmp_path / "model.pt", kind)
    model = load_model(tmp_path / "model.pt", device="cpu")
    cells = [decoding.resolve(model.preset, beam_size=width, max_len=8) for width in (1, 3)]
    expected = [
        torchlingo.inference.translate_batch(module, SENTENCES, source, target, "beam", width, 8)
        for width in (1, 3)
    ]
    assert decoding.decode(model, SENTENCES, cells).texts == expected


def test_sentencepiece_models_in_files_of_their_own(tmp_path):
    path = tmp_path / "model.pt"
    torchlingo.checkpoint.save_checkpoint(path, build("lstm", 60, 60))
    with pytest.raises(InputError, match=r"holds no vocabulary.*has 0 SentencePiece"):
        load_model(path)

    (tmp_path / "spm.model").write_bytes(pieces(60))
    beside = load_model(path)
    assert "spm.model" in beside.description
    assert beside.tokenizer.decode([beside.tokenizer.encode(["Hello"])[0].tokens]) == ["Hello"]

    (tmp_path / "other.model").write_bytes(pieces(55))
    with pytest.raises(InputError, match="has 2 SentencePiece"):
        load_model(path)
    assert load_model(f"{path}+{tmp_path}/spm.model").fingerprint == beside.fingerprint
    with pytest.raises(InputError, match="55 entries"):
        load_model(f"{path}+{tmp_path}/other.model")

    torchlingo.checkpoint.save_checkpoint(path, build("lstm", 60, 55))
    both = load_model(f"{path}+{tmp_path}/spm.model+{tmp_path}/other.model")
    assert "spm.model and other.model" in both.description


def test_refusals(tmp_path, monkeypatch):
    path = tmp_path / "model.pt"
    module, _, _ = save(path, "lstm")
    with pytest.raises(InputError, match="precision=bf16 is not available"):
        load_model(path, precision="bf16")

    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"model.pt is damaged"):
        load_model(path)

    torch.save({"model": module}, path)
    with pytest.raises(InputError, match="would run code"):
        load_model(path)

    torch.save(module.state_dict(), path)
    with pytest.raises(InputError, match=r"does not record.*save_checkpoint"):
        load_model(path)

    monkeypatch.setitem(sys.modules, "torchlingo.checkpoint", None)
    with pytest.raises(InputError, match="pip install torchlingo"):
        load_model(path)
