import sys
from pathlib import Path

import pytest
import torch

import decoding
from decoding import InputError, Settings, load_model
from examples import own_model
from tests.decoding.models.stepping import largest_error
from tests.decoding.models.tiny import SENTENCES

EXAMPLE = "examples.own_model:build"
ALIKE = [*SENTENCES[:3], "Hallo", "Hullo"]  # sources of one length share a call


class Cached(own_model.ByteTranslator):
    fingerprint = "run 7"

    def begin(self, sources):
        return {"hidden": self.encoder(self.embed(sources))[1][0]}

    def step(self, state, tokens):
        outputs, hidden = self.decoder(self.embed(tokens[:, None]), state["hidden"][None])
        return self.project(outputs[:, 0]), {"hidden": hidden[0]}


class Padded(own_model.ByteTranslator):
    pad = 255

    def next_logits(self, sources, prefixes):
        rows = zip(sources, prefixes, strict=True)
        score = super().next_logits
        return torch.cat([score(row[row != self.pad][None], fed[None]) for row, fed in rows])


class EveryPosition(own_model.ByteTranslator):
    def next_logits(self, sources, prefixes):
        return super().next_logits(sources, prefixes)[:, None]


@pytest.fixture
def load(monkeypatch):
    def load(factory, **options):
        monkeypatch.setattr(own_model, "factory", factory, raising=False)
        torch.manual_seed(0)
        return load_model("examples.own_model:factory", device="cpu", **options)

    return load


@pytest.mark.parametrize("factory", [own_model.build, Cached, Padded])
def test_each_form_gives_the_models_own_scores(load, factory):
    module = own_model.build()

    def original(source, prefix):
        fed = torch.tensor([source.context + prefix])
        return module.next_logits(torch.tensor([source.tokens]), fed)[0]

    assert largest_error(load(factory), ALIKE, original) < 1e-5


def test_the_example_is_short_and_decodes(load):
    assert len(Path(own_model.__file__).read_text().splitlines()) < 50
    cells = [Settings(beam_size=width, max_len=6) for width in (1, 3)]
    texts = decoding.decode(load_model(EXAMPLE), [*ALIKE, ""], cells).texts
    assert texts == decoding.decode(load(Cached), [*ALIKE, ""], cells).texts
    assert len(set(texts[0])) > 1


def test_only_a_stated_fingerprint_is_trusted(load):
    assert load_model(EXAMPLE).fingerprint is None
    assert load(Cached).fingerprint is not None


def test_a_source_is_shown_as_text_only_if_both_sides_share_a_vocabulary(load):
    class TwoVocabularies(own_model.ByteTranslator):
        def detokenize(self, tokens):
            return super().detokenize(tokens).upper()

    for factory, expected in ((own_model.build, "hi<257>"), (TwoVocabularies, "<104><105><257>")):
        tokenizer = load(factory).tokenizer
        assert tokenizer.spell(tokenizer.encode(["hi"])[0]) == expected


def test_a_factory_gets_the_options_that_it_names(load):
    seen = []

    def factory(langs, precision):
        return seen.append((langs, precision)) or Cached()

    load(factory, langs="en-de", precision="bf16")
    load(lambda langs="fr-en": factory(langs, None))
    assert seen == [("en-de", "bf16"), ("fr-en", None)]
    with pytest.raises(InputError, match="takes langs, which are not known"):
        load(factory)
    with pytest.raises(InputError, match="precision=bf16 is not available"):
        load(Cached, precision="bf16")


@pytest.mark.parametrize("name", ["local_model:build", "./local_model.py:build"])
def test_a_module_in_the_working_directory(tmp_path, monkeypatch, name):
    (tmp_path / "local_model.py").write_text(Path(own_model.__file__).read_text())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert "uncached" in load_model(name).description
    del sys.modules["local_model"]


def test_mistakes_are_named(load):
    with pytest.raises(InputError, match="finds no module absent_module"):
        load_model("absent_module:build")
    with pytest.raises(InputError, match="has no function biuld"):
        load_model("examples.own_model:biuld")
    with pytest.raises(InputError, match="lacks start, eos, tokenize, detokenize, next_logits"):
        load(torch.nn.Identity)
    with pytest.raises(InputError, match=r"\[rows, vocabulary\].*\[1, 1, 258\]"):
        load(EveryPosition)
