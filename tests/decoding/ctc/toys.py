"""Small alphabets, n-gram models, frames and checkpoints."""

import itertools
import json
import random

import numpy as np
import torch

from decoding.ctc.labels import Labels

CHARACTERS = Labels((b"", b" ", b"a", b"b", "é".encode()), blank=0)
PIECES = Labels((b" a", b" ab", b"a", b"b", b" b", "é".encode(), b""), blank=6)
WORDS = ["a", "b", "ab", "ba", "aab", "bé", "abab", "éa"]


def arpa_text(order=3, seed=0, words=WORDS, unknown="<unk>", pruned=False):
    """`pruned` keeps n-grams whose shorter endings are not listed, as SRILM does."""
    draw = random.Random(seed)
    levels = [[(word,) for word in (*filter(None, [unknown]), "<s>", "</s>", *words)]]
    for _ in range(order - 1):
        longer = itertools.product(levels[-1], (*words, "</s>", *filter(None, [unknown])))
        grams = [(*start, word) for start, word in longer if start[-1] != "</s>"]
        shorter = set(levels[-1])
        grams = [gram for gram in grams if gram[1:] in shorter or (pruned and draw.random() < 0.02)]
        levels.append([gram for gram in grams if draw.random() < 0.6][:400])
    lines = ["\\data\\", *(f"ngram {n}={len(level)}" for n, level in enumerate(levels, 1))]
    for n, level in enumerate(levels, 1):
        lines += ["", f"\\{n}-grams:"]
        for gram in level:
            backoff = f"\t{draw.uniform(-1, 0.2):.5f}" * (n < order)
            lines.append(f"{draw.uniform(-3, -0.1):.6f}\t{' '.join(gram)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])


def save_arpa(path, **options):
    path.write_text(arpa_text(**options), "utf-8")
    return str(path)


def random_frames(labels, count, seed, sharpness=3.0):
    """Some frames repeat, as a real model's blanks do."""
    draw = np.random.default_rng(seed)
    logits = sharpness * draw.standard_normal((count, len(labels.pieces)))
    for frame in np.flatnonzero(draw.random(count) < 0.3):
        logits[frame, logits[frame - 1].argmax()] += 3 * sharpness
    return torch.tensor(logits, dtype=torch.float32).log_softmax(-1).clamp(min=-30).numpy()


def save_wav2vec2(folder):
    import transformers

    folder.mkdir()
    names = ["<pad>", "<unk>", "|", "a", "b", "é"]
    (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(names)}))
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json")).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    config = transformers.Wav2Vec2Config(
        vocab_size=len(names),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=(8, 8),
        conv_kernel=(20, 20),
        conv_stride=(20, 16),
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
    )
    torch.manual_seed(0)
    model = transformers.Wav2Vec2ForCTC(config)
    torch.nn.init.normal_(model.lm_head.weight, std=0.8)
    model.save_pretrained(folder)
    return folder


def save_noise(path, seconds, seed, rate=16_000):
    import soundfile

    soundfile.write(path, np.random.default_rng(seed).uniform(-1, 1, round(seconds * rate)), rate)
    return str(path)
