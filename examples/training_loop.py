"""Sweep after each epoch of training: python examples/training_loop.py [MODEL]

It fine-tunes on half of the built-in sample and sweeps on the other half. Put your own data here.
"""

import sys

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import sweeps
from sweeps.data import load_corpus

EPOCHS, BATCH, PREFIX = 2, 20, "translate English to German: "

name = sys.argv[1] if sys.argv[1:] else "google-t5/t5-small"
model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
sample = load_corpus("sample")
english, german = sample.sources, sample.references[0]

torch.manual_seed(0)
optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-4)
chosen = {}
for epoch in range(1, EPOCHS + 1):
    for rows in torch.randperm(100).split(BATCH):
        batch = tokenizer(
            [PREFIX + english[row] for row in rows],
            text_target=[german[row] for row in rows],
            padding=True,
            return_tensors="pt",
        )
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100  # left out of the loss
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    # The model stays in training mode, and the random state is not touched.
    result = sweeps.sweep(
        {"beam_size": [1, 4]},
        model=model,
        tokenizer=tokenizer,
        prompt=PREFIX + "{source}",
        sources=english[100:],
        references=german[100:],
        langs="en-de",
        max_len=64,
        out=f"results/epoch-{epoch}",
        report=False,
    )
    chosen[epoch] = result.table["bleu"].max(), result.use

for epoch, (bleu, use) in chosen.items():
    print(f"Epoch {epoch}: best BLEU {bleu:.2f}, use {use}")
