"""The keys written out here are in users' stores. Only a rise of SEMANTICS_VERSION may move one."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from decoding import Settings, decode_sources, resolve
from decoding.kernels.cpu import int8
from decoding.keys import key
from decoding.protocol import Source
from sweeps.backends import local
from sweeps.backends.local import source_keys
from sweeps.backends.tree import TreeBackend
from tests.decoding.toys import random_toy

search_key = TreeBackend().search_key
MODEL = replace(random_toy(0).model, fingerprint="weights")
SOURCE = Source((5, 6, 0), 2, (0,), 511)
RELEASED_SOURCE_KEYS = {
    "fp32": "65ab539799912ed1b50f815c2ed0bcbb",
    "bf16": "84c4e0c38710dbc46db894630ff20f17",
    "int8": "df419f7a5cd3a12e52f6b87921ae414b",
}


def source_key(source=SOURCE, precision="fp32"):
    return source_keys(MODEL, SimpleNamespace(device="cpu", precision=precision), [source])[0]


@pytest.mark.parametrize(
    ("preset", "starts"),
    [
        (None, "f7bb6525 60d5f7eb 77787a17 bbd28f7b 946378d7 d8c0a527"),
        ("transformers", "35c372c6 4a3c5c06 e32db33a 427e7823 b8c61eda 18d85da8"),
        ("ctranslate2", "1e221a7a 262baa0d 4e2e22f8 81dab490 647b07cc 20436528"),
        ("torchlingo", "6a8c96de 93146b02 fcff24af 62faf89a ae71886f b71ae3b5"),
        ("textbook", "f7bb6525 60ff52f6 715bc176 bbd28f7b 946378d7 cf7799fc"),
    ],
)
def test_released_search_keys(preset, starts):
    strategies = "greedy", "beam", "diverse", "sample", "mbr", "exact"
    searches = [resolve(preset, strategy=each, top_k=0) for each in strategies]
    # MBR's key is of its choice. What it now has decoded is its samples.
    keys = [search_key(each if each.chooses else each.searched()) for each in searches]
    assert [key[:8] for key in keys] == starts.split()


def test_transformers_top_k_reaches_only_the_keys_of_searches_that_sample():
    def key_for(strategy, **keys):
        return search_key(resolve("transformers", strategy=strategy, **keys).searched())

    for strategy in "greedy", "beam", "diverse", "exact":
        assert key_for(strategy) == key_for(strategy, top_k=0)
    assert key_for("sample") == key_for("sample", top_k=50) != key_for("sample", top_k=0)


def test_released_source_keys(monkeypatch):
    monkeypatch.setattr(local, "SEMANTICS_VERSION", 1)
    for precision in "fp32", "bf16":
        assert source_key(precision=precision) == RELEASED_SOURCE_KEYS[precision]


@pytest.mark.parametrize("strategy", ["greedy", "beam", "diverse", "sample", "mbr", "exact"])
def test_one_new_field_is_a_search_key_that_counts_only_off_its_default(strategy):
    @dataclass(frozen=True)
    class Later(Settings):
        novelty: bool = key(False, "A key that nothing else mentions")

    usual, novel = Later(strategy), Later(strategy, novelty=True)
    assert search_key(Settings(strategy)) == search_key(usual) != search_key(novel)
    # The engine shares work between cells that agree in these forms.
    assert all(each.novelty for each in (novel.searched(), novel.constraints(), novel.objective()))


def test_no_two_quantizers_share_outputs_nor_does_an_unknown_one():
    keys = {RELEASED_SOURCE_KEYS["int8"]}
    for name in "balanced-127", "balanced-63", "balanced-symmetric":
        with int8.rounding_as(name):
            keys.add(source_key(precision="int8"))
    assert len(keys) == 4


def test_a_source_that_is_not_its_tokens_has_its_own_key_and_draws():
    @dataclass(frozen=True)
    class Recording(Source):
        digest: str = ""
        identity = property(lambda self: self.digest)
        seed = property(lambda self: self.digest.encode())
        size = 3_000

    sources = [Recording((), 4, (0,), digest=digest) for digest in "aab"]
    draws = sorted(decode_sources(MODEL, sources, [Settings("sample", n_best=8)]))
    assert draws[0].outputs == draws[1].outputs != draws[2].outputs
    assert source_key(sources[0]) == source_key(sources[1]) != source_key(sources[2])
