"""Train the study's small TorchLingo English-German models, on one CPU thread.

    python results/alpha/train.py MULTI30K_FOLDER OUT_FOLDER weak stronger lstm

Each name gives OUT_FOLDER/NAME.pt, which holds its own vocabularies. `--seed N` changes the first
weights and the order of the batches. MULTI30K_FOLDER holds these files of
github.com/multi30k/dataset (Elliott, Frank, Sima'an and Specia 2016), with XX as en and de, and N
as 1 and 2:

    train.XX            data/task1/raw/train.XX.gz, unpacked: translations
    comparable.N.XX.gz  data/task2/raw/train.N.XX.gz: independent captions of the same images

Seeds and step counts are fixed, but another CPU or PyTorch version may round differently and
so end at slightly different weights.
"""

import argparse
import gzip
import io
import random
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import sentencepiece
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchlingo.checkpoint import save_checkpoint
from torchlingo.data_processing.vocab import SentencePieceVocab
from torchlingo.models import SimpleSeq2SeqLSTM, SimpleTransformer

PIECES = 2500  # per language
PAD = 0
BATCH_TOKENS = 1200  # target tokens, with padding
WARM_UP = 150  # steps, after which the learning rate falls linearly to zero
REPORT_EVERY = 100

Pair = tuple[list[int], list[int]]  # source and target ids


def transformer() -> nn.Module:
    model = SimpleTransformer(
        PIECES, PIECES, d_model=128, n_heads=4, num_encoder_layers=2, num_decoder_layers=2,
        d_ff=384, dropout=0.0, norm_first=True,
    )  # fmt: skip
    # The model multiplies embeddings by sqrt(width): at the default N(0, 1) they drown positions.
    for embedding in (model.src_tok_emb, model.tgt_tok_emb):
        nn.init.normal_(embedding.weight, std=model.d_model**-0.5)
    for name, weight in model.named_parameters():
        if name.endswith(("out_proj.weight", "linear2.weight")):
            nn.init.zeros_(weight)  # each layer starts as the identity, and learns much sooner
    return model


def lstm() -> nn.Module:
    model = SimpleSeq2SeqLSTM(
        PIECES, PIECES, emb_dim=160, hidden_dim=160, num_layers=1, attention=True, attn_type="dot"
    )
    for embedding in (model.src_embed, model.tgt_embed):
        nn.init.normal_(embedding.weight, std=0.25)
    model.output.weight = model.tgt_embed.weight
    return model


class Recipe(NamedTuple):
    build: Callable[[], nn.Module]
    parallel_pairs: int
    comparable_sets: tuple[int, ...]  # of 29,000 pairs each
    steps: int
    peak_rate: float


RECIPES = {
    # Comparable German captions are short and loosely tied to the English, which leaves
    # this model uncertain and inclined to stop early.
    "weak": Recipe(transformer, 20_000, (1, 2), steps=3000, peak_rate=3e-3),
    "stronger": Recipe(transformer, 29_000, (), steps=4800, peak_rate=3e-3),
    "lstm": Recipe(lstm, 29_000, (), steps=4500, peak_rate=8e-3),
    "brief": Recipe(transformer, 29_000, (), steps=1500, peak_rate=3e-3),  # for several seeds
}


def read_side(folder: Path, language: str, recipe: Recipe) -> list[str]:
    lines = (folder / f"train.{language}").read_bytes().splitlines()[: recipe.parallel_pairs]
    for number in recipe.comparable_sets:
        packed = (folder / f"comparable.{number}.{language}.gz").read_bytes()
        lines += gzip.decompress(packed).splitlines()
    return [line.decode() for line in lines]


def learn_vocab(lines: list[str]) -> SentencePieceVocab:
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=proto, model_type="bpe", vocab_size=PIECES,
        character_coverage=1.0, pad_id=PAD, unk_id=1, bos_id=2, eos_id=3, num_threads=1,
        minloglevel=2,
    )  # fmt: skip
    return SentencePieceVocab(model_proto=proto.getvalue())


def batches(pairs: list[Pair], seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Endless shuffled (source, target) batches, each of pairs of nearly one length."""
    rng = random.Random(seed)
    while True:
        rng.shuffle(pairs)  # the sort is stable, so ties meet new neighbours each epoch
        pairs.sort(key=lambda pair: (len(pair[0]), len(pair[1])))
        epoch: list[list[Pair]] = []
        for _, group in groupby(pairs, key=lambda pair: len(pair[0])):
            epoch.append([])
            for pair in group:
                if len(epoch[-1]) * len(pair[1]) > BATCH_TOKENS:
                    epoch.append([])
                epoch[-1].append(pair)
        rng.shuffle(epoch)
        for batch in epoch:
            targets = [torch.tensor(target) for _, target in batch]
            yield torch.tensor([source for source, _ in batch]), pad_sequence(targets, True, PAD)


def predict(model: nn.Module, source: Tensor, prefix: Tensor) -> Tensor:
    """Logits, (batch, target length, pieces), for sources that hold no padding."""
    if isinstance(model, SimpleSeq2SeqLSTM):
        # Its own forward packs the source, which rules out PyTorch's fused CPU kernel.
        memory, state = model.encoder(model.src_embed(source))
        return model.decode_prefix(prefix, state, memory)[0]
    return model(source, prefix)


def train(name: str, folder: Path, out: Path, seed: int) -> None:
    started, recipe = time.process_time(), RECIPES[name]
    english, german = (read_side(folder, language, recipe) for language in ("en", "de"))
    src_vocab, tgt_vocab = learn_vocab(english), learn_vocab(german)
    pairs = list(zip(map(src_vocab.encode, english), map(tgt_vocab.encode, german), strict=True))

    torch.manual_seed(seed)
    model = recipe.build()
    # Start from the pieces' frequencies, which the first steps would otherwise go to learning.
    counts = torch.tensor([i for _, ids in pairs for i in ids[1:]]).bincount(minlength=PIECES)
    bias = "output.bias" if isinstance(model, SimpleSeq2SeqLSTM) else "generator.bias"
    model.get_parameter(bias).data = (counts + 10.0).log().log_softmax(0)
    optimizer = torch.optim.AdamW(
        model.parameters(), recipe.peak_rate, betas=(0.9, 0.98), weight_decay=0.2, fused=True
    )
    loss_sum = token_sum = 0.0
    for step, (source, target) in zip(range(recipe.steps), batches(pairs, seed), strict=False):
        share = min((step + 1) / WARM_UP, (recipe.steps - step) / (recipe.steps - WARM_UP))
        optimizer.param_groups[0]["lr"] = recipe.peak_rate * share
        logits, labels = predict(model, source, target[:, :-1]), target[:, 1:].flatten()
        loss = nn.functional.cross_entropy(
            logits.flatten(0, 1), labels, ignore_index=PAD, reduction="sum", label_smoothing=0.1
        )
        optimizer.zero_grad()
        (loss / BATCH_TOKENS).backward()  # a fixed divisor, so that a small batch counts for less
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        loss_sum += loss.item()
        token_sum += int((labels != PAD).sum())
        if (step + 1) % REPORT_EVERY == 0:
            mean = loss_sum / token_sum
            print(f"{name}: step {step + 1}/{recipe.steps}, loss {mean:.3f}", flush=True)
            loss_sum = token_sum = 0.0

    save_checkpoint(out / f"{name}.pt", model, src_vocab=src_vocab, tgt_vocab=tgt_vocab)
    print(f"{name}: saved after {time.process_time() - started:.0f} s of CPU time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("multi30k", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="+", choices=RECIPES)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)  # fail now rather than after training
    torch.set_num_threads(1)  # sums depend on how they are split between threads
    torch.set_flush_denormal(True)
    for name in args.names:
        train(name, args.multi30k, args.out, args.seed)


if __name__ == "__main__":
    main()
