"""Toy models small enough to solve by hand or by enumeration."""

import math
import random
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch

from decoding import Settings, decode, reference
from decoding.protocol import Footprint, Model, Source, Spelling, TokenRules

EOS = 0
# Token 1 is "aaa", token 2 "bbb", and so on.
SPELLING = Spelling([b"", *(chr(96 + token).encode() * 3 for token in range(1, 400))], False)


@dataclass
class Toy:
    """`logprobs(sentence, prefix)` gives a list. A sentence is a string of digits."""

    logprobs: object
    rules: TokenRules = TokenRules(eos=(EOS,))  # noqa: RUF009
    start: int = EOS
    device = "cpu"
    admits_midway: bool = True
    returns_logprobs = True

    def encode(self, sentences, columns=None):
        return [
            Source(tuple(map(int, text)), len(text), (self.start,), blank=not text)
            for text in sentences
        ]

    def decode(self, outputs):
        words = ("".join(chr(96 + token) * 3 for token in output if token) for output in outputs)
        return list(words)

    def spelling(self):
        return SPELLING

    def footprint(self, source, length):
        return Footprint(0, 1024)

    def new_batch(self):
        return ToyBatch(self)

    @property
    def model(self):
        return Model(self, self, self.rules, {})


class ToyBatch:
    def __init__(self, toy):
        self.toy, self.rows = toy, []

    def step(self, parents, tokens, admitted):
        assert (np.diff(parents) >= 0).all()
        assert self.toy.admits_midway or not (len(parents) and admitted)
        extended = [self.rows[parent] for parent in parents]
        self.rows = [(s, (*p, int(t))) for (s, p), t in zip(extended, tokens, strict=True)]
        self.rows += [(source.tokens, ()) for source in admitted]
        return torch.tensor([self.toy.logprobs(*row) for row in self.rows], dtype=torch.float32)


def table_toy(table, vocabulary=4, **options):
    """From {prefix: {token: probability}}. Any other prefix ends for certain."""

    def logprobs(_sentence, prefix):
        row = table.get(prefix, {EOS: 1})
        return [_log(row.get(token, 0)) for token in range(vocabulary)]

    return Toy(logprobs, **options)


def random_toy(seed, vocabulary=5, ties=False, **options):
    """With `ties`, probabilities are powers of two, so that many scores are exactly equal."""

    @cache
    def logprobs(sentence, prefix):
        rng = random.Random(f"{seed} {sentence} {prefix}")
        if ties:
            return [-rng.choice([0.5, 1, 1, 1.5, 2, math.inf]) for _ in range(vocabulary)]
        weights = [rng.expovariate(1) ** 2 + 1e-3 for _ in range(vocabulary)]
        return [_log(weight / sum(weights)) for weight in weights]

    return Toy(logprobs, **options)


def _log(probability):
    return float(np.float32(math.log(probability))) if probability else -math.inf


def by_reference(toy, settings, sentence="1"):
    [source] = toy.encode([sentence])
    logprobs = partial(toy.logprobs, source.tokens)
    return reference.search(logprobs, settings, toy.rules, source, toy.spelling())


def by_engine(toy, settings, sentence="1"):
    return decode(toy.model, [sentence], [settings]).outputs[0][0]


def enumerated(toy, settings, sentence="1"):
    """Every finished hypothesis within `max_len` as (normalized score, tokens), best first."""

    def ends(tokens):
        [text] = toy.decode([tokens])
        return tokens[-1] in toy.rules.eos or any(stop in text for stop in settings.stop_strings)

    found, live = [], [((), 0.0)]
    for length in range(1, settings.max_len + 1):
        paths = [
            ((*prefix, token), score + logprob)
            for prefix, score in live
            for token, logprob in enumerate(toy.logprobs(tuple(map(int, sentence)), prefix))
            if logprob > -math.inf
        ]
        live = [path for path in paths if not ends(path[0])]
        ended = [path for path in paths if ends(path[0])]
        if length == settings.max_len and settings.at_limit == "compete":
            ended = paths
        if length > settings.min_len:
            found += [
                (settings.normalized(score, length, not ends(tokens)), tokens)
                for tokens, score in ended
            ]
    return sorted(found, key=lambda each: (-each[0], each[1]))


def tokens_of(output):
    return [hypothesis.tokens for hypothesis in output.n_best]


def random_settings(rng, exact_arithmetic=False):
    """`exact_arithmetic` leaves out what rounds differently in float32 and in Python."""
    common = {
        "strategy": ["beam", "beam", "beam", "diverse", "greedy"],
        "beam_size": [1, 2, 3, 4, 7],
        "alpha": [0, 0.6, 1, 2, -0.5],
        "penalty": ["gnmt", "power", "reward"],
        "normalize": ["final", "pruning"],
        "finished": ["stay", "stay", "retire", "shrink", "refill", "collect"],
        "stop": ["safe", "count", "heuristic"],
        "at_limit": ["fallback", "compete"],
        "max_len": [None, 3, 7],
        "max_len_extra": [2],
        "max_len_ratio": [1.5],
    }
    rare = {
        "n_best": [2, 5],
        "length_offset": [-1, 1],
        "cut_offset": [1],
        "patience": [0.1, 0.5, 2.5],
        "stop_on_top": [True],
        "width_one": ["greedy"],
        "expand_top": [1, 2, 4],
        "prune_margin": [0, 1, 2.5],
        "min_len": [1, 3],
        "min_len_ratio": [0.7],
        "forced_eos": ["free", "ignored"],
        "no_repeat_ngram_size": [1, 2, 3],
        "repetition_penalty": [0.5, 2],
        "repeat_scope": ["context"],
        "groups": [1, 3],
        "diversity_penalty": [0, 2],
    }
    if not exact_arithmetic:
        rare |= {"constrain": ["logits"], "renormalize": [True], "greedy_constrain": ["logits"]}
        rare |= {"presence_penalty": [-1, 0.7], "frequency_penalty": [-0.3, 0.6]}
        rare |= {"presence_scope": ["context"], "repeat_window": [1, 3]}
    chosen = common | {key: values for key, values in rare.items() if rng.random() < 0.2}
    return Settings(**{key: rng.choice(values) for key, values in chosen.items()})
