"""Where our own readers differ from transformers, transformers wins."""

import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import tokenizers
import transformers

import decoding
from decoding.models import parity_check as agreement
from decoding.models.checkpoint import Checkpoint
from decoding.models.families import t5
from decoding.models.vocabularies import JsonVocabulary, read_directly
from tests.decoding.models.stepping import error_against_original, load
from tests.decoding.models.tiny import SENTENCES

pytestmark = pytest.mark.slow


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def swapped_layers(weights):
    return replace(weights, decoder=replace(weights.decoder, layers=weights.decoder.layers[::-1]))


@pytest.mark.parametrize(
    "fault",
    [swapped_layers, lambda weights: replace(weights, activation="gelu"), lambda weights: 1 / 0],
)
def test_a_fault_in_the_mapping_does_not_reach_outputs(tiny, monkeypatch, fault):
    healthy, mapping = load(tiny("t5")), t5.weights  # and its passing check is remembered
    monkeypatch.setattr(t5, "weights", lambda *arguments: fault(mapping(*arguments)))
    model = load(tiny("t5"))
    assert "general adapter, since the fast decoder disagreed" in model.description
    assert error_against_original(tiny("t5"), model) < 1e-4
    assert model.fingerprint != healthy.fingerprint


@pytest.mark.parametrize(
    ("family", "unknown"),
    [("t5", "<unk>"), ("t5", "absent"), ("bart", "<unk>"), ("marian", "<unk>")],
)
def test_a_tokenizer_of_the_users_own(edited, family, unknown):
    folder = edited(family)
    for file in (*folder.glob("*.spm"), *folder.glob("vocab.json"), *folder.glob("token*")):
        file.unlink()
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token=unknown))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.WordLevelTrainer(special_tokens=["<pad>", "</s>", "<unk>"])
    words.train_from_iterator(SENTENCES, trainer)
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    tokenizer = load(folder).tokenizer
    sources = [list(source.tokens) for source in tokenizer.encode(SENTENCES)]
    assert sources == [words.encode(sentence).ids for sentence in SENTENCES]
    assert tokenizer.decode(sources[:1]) == ["A dog runs ."]


@pytest.mark.parametrize(("word", "is_first_run"), [("Berlin", True), ("🐕", False)])
def test_the_users_sentences_are_checked(tiny, own_cache, monkeypatch, word, is_first_run):
    theirs, split = transformers.AutoTokenizer.from_pretrained(tiny("t5")), JsonVocabulary.split

    def faulty(self, texts):
        return split(self, [text.replace(f"Hello {word}", "") for text in texts])

    monkeypatch.setattr(JsonVocabulary, "split", faulty)
    first = load(tiny("t5"))
    (found,) = (first if is_first_run else load(tiny("t5"))).tokenizer.encode([f"Hello {word}"])
    assert list(found.tokens) == theirs(f"Hello {word}")["input_ids"]
    assert load(tiny("t5")).tokenizer.encode([f"Hello {word}"]) == [found]


def test_the_same_sentences_are_checked_once(tiny, own_cache, monkeypatch):
    tokenizer = load(tiny("t5")).tokenizer
    first = tokenizer.encode(SENTENCES)
    monkeypatch.delattr(agreement.TransformersVocabulary, "split")
    assert tokenizer.encode(SENTENCES) == first


def test_other_text_for_the_same_tokens_changes_the_fingerprint(tiny, own_cache, monkeypatch):
    healthy = load(tiny("t5"))
    monkeypatch.setattr(JsonVocabulary, "join", lambda _, outputs: ["?"] * len(outputs))
    shutil.rmtree(own_cache)
    model = load(tiny("t5"))
    assert model.tokenizer.decode([model.tokenizer.encode(["Hello"])[0].tokens]) == ["Hello"]
    assert model.fingerprint != healthy.fingerprint


def test_verdicts_last_until_the_code_or_transformers_changes(tiny, own_cache, tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(decoding.__file__).parent, tmp_path / "decoding", ignore=ignored)

    def notes():
        """After a new process's first check of a tokenizer, with that copy as its code."""
        fresh = runpy.run_path(str(copy / "models" / Path(agreement.__file__).name))
        checkpoint = Checkpoint("t5", tiny("t5"))
        fresh["CheckedVocabulary"](checkpoint, read_directly(checkpoint), None)
        return len(list(own_cache.glob("checks/*")))

    assert notes() == notes() == 1
    (copy / "models" / "t5.py").write_text("# edited")
    assert notes() == 2
    with mock.patch("importlib.metadata.version", lambda name: "99"):
        assert notes() == 3


def test_the_cache_may_be_damaged_or_unusable(tiny, own_cache, monkeypatch):
    expected = load(tiny("t5")).fingerprint
    for note in own_cache.glob("checks/*"):
        note.write_text("{")
    assert load(tiny("t5")).fingerprint == expected
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(note))  # no folder can be made there
    assert load(tiny("t5")).fingerprint == expected


def test_a_checked_model_loads_without_importing_transformers(tiny):
    folders = [tiny(family) for family in ("t5", "marian", "bart")]
    for folder in folders:
        load(folder)
    code = "import sys, decoding\n"
    code += "for name in sys.argv[1:]: decoding.load_model(name).tokenizer.encode(['Größe'])\n"
    code += "sys.exit('transformers' in sys.modules)"
    root = Path(decoding.__file__).parents[1]
    subprocess.run([sys.executable, "-c", code, *folders], check=True, cwd=root)
