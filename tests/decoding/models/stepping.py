"""Drive a network as a search would, and compare each row with the original model."""

import hashlib
import json

import numpy as np
import torch
import transformers

from decoding import load_model
from decoding.protocol import PreparingNetwork
from tests.decoding.models.tiny import SENTENCES


def largest_error(model, sentences, logits, steps=6, avoid=()):
    """The worst gap in log-probability over rows that branch, die and (if they can) join late.

    `logits(source, prefix)` gives the next token's logits for one unpadded sentence.
    """
    random = np.random.default_rng(0)
    waiting = model.tokenizer.encode(sentences)
    network = model.network
    network = network.for_sources(waiting) if isinstance(network, PreparingNetwork) else network
    batch, rows, worst = network.new_batch(), [], 0.0
    parents = tokens = np.zeros(0, dtype=np.int64)
    for _ in range(steps):
        count = 3 if model.network.admits_midway else len(waiting)
        admitted, waiting = waiting[:count], waiting[count:]
        scores = batch.step(parents, tokens, admitted)
        if not isinstance(scores, torch.Tensor):
            scores = torch.cat(list(scores.tiles(np.arange(scores.shape[0]))), dim=1)
        rows = [(rows[p][0], (*rows[p][1], int(t))) for p, t in zip(parents, tokens, strict=True)]
        rows += [(source, ()) for source in admitted]
        assert scores.dtype == torch.float32 or model.network.device != "cpu"
        with torch.no_grad():
            expected = torch.stack([logits(source, prefix) for source, prefix in rows])
        gaps = scores.log_softmax(dim=1) - expected.log_softmax(dim=1)
        worst = float(np.maximum(worst, gaps.abs().max().item()))  # `max` would drop a NaN
        parents = np.sort(random.integers(len(rows), size=6))
        tokens = random.choice(np.setdiff1d(np.arange(scores.shape[1]), avoid), size=6)
    return worst


def transformers_logits(model):
    def logits(source, prefix):
        fed = torch.tensor([source.context + prefix])
        if not model.config.is_encoder_decoder:
            return model(fed).logits[0, -1]
        return model(input_ids=torch.tensor([source.tokens]), decoder_input_ids=fed).logits[0, -1]

    return logits


def original(folder):
    has_encoder = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    return kind.from_pretrained(folder, dtype=torch.float32)


def load(folder, **options):
    prompt = "{source} =" if folder.name.startswith("gpt2") else None
    return load_model(folder, **{"prompt": prompt, "langs": "en-de", "device": "cpu"} | options)


def opened_models(monkeypatch):
    """A list that gains each model that transformers loads from now on."""
    opened, from_pretrained = [], transformers.PreTrainedModel.from_pretrained.__func__

    def recording(*arguments, **options):
        result = from_pretrained(*arguments, **options)
        opened.append(result[0] if isinstance(result, tuple) else result)
        return result

    monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", classmethod(recording))
    return opened


def error_against_original(folder, model):
    # M2M100 gives a padding token no position, even as an output.
    return largest_error(model, SENTENCES, transformers_logits(original(folder)), avoid=[1])


def released_fingerprint(folder):
    """Under which version 0.1.0 stored a tiny T5's outputs, spelled without today's classes."""
    files = [*sorted(folder.glob("[cgt]*.json")), folder / "model.safetensors"]
    hashes = [(file.name, hashlib.sha256(file.read_bytes()).hexdigest()) for file in files]
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    frame = "Frame(template='{source}', before=(), after=(1,), start=(0,), source_limit=256, "
    frame += f"positions=None, embeddings={size})"
    rules = "TokenRules(eos=(1,), forced_first=(), forced_last=None, banned=())"
    return hashlib.sha256(f"({hashes}, {frame}, {rules})".encode()).hexdigest()


def torchlingo_logits(module):
    def logits(source, prefix):
        return module(torch.tensor([source.tokens]), torch.tensor([source.context + prefix]))[0, -1]

    return logits
