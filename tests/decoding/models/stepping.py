"""Drive a network as a search would, and compare each row with the original model."""

import numpy as np
import torch


def largest_error(model, sentences, original, steps=6, avoid=()):
    """The worst gap in log-probability over rows that branch, die and (if they can) join late.

    `original(source, prefix)` gives the next token's logits for one unpadded sentence.
    """
    random = np.random.default_rng(0)
    waiting = model.tokenizer.encode(sentences)
    batch, rows, worst = model.network.new_batch(), [], 0.0
    parents = tokens = np.zeros(0, dtype=np.int64)
    for _ in range(steps):
        count = 3 if model.network.admits_midway else len(waiting)
        admitted, waiting = waiting[:count], waiting[count:]
        scores = batch.step(parents, tokens, admitted)
        if not isinstance(scores, torch.Tensor):
            scores = torch.cat(list(scores.tiles(np.arange(scores.shape[0]))), dim=1)
        rows = [(rows[p][0], (*rows[p][1], int(t))) for p, t in zip(parents, tokens, strict=True)]
        rows += [(source, ()) for source in admitted]
        assert scores.dtype == torch.float32
        with torch.no_grad():
            expected = torch.stack([original(source, prefix) for source, prefix in rows])
        gaps = scores.log_softmax(dim=1) - expected.log_softmax(dim=1)
        worst = float(np.maximum(worst, gaps.abs().max().item()))  # `max` would drop a NaN
        parents = np.sort(random.integers(len(rows), size=6))
        tokens = random.choice(np.setdiff1d(np.arange(scores.shape[1]), avoid), size=6)
    return worst


def transformers_logits(model):
    def original(source, prefix):
        fed = torch.tensor([source.context + prefix])
        if not model.config.is_encoder_decoder:
            return model(fed).logits[0, -1]
        return model(input_ids=torch.tensor([source.tokens]), decoder_input_ids=fed).logits[0, -1]

    return original


def torchlingo_logits(module):
    def original(source, prefix):
        return module(torch.tensor([source.tokens]), torch.tensor([source.context + prefix]))[0, -1]

    return original
