"""Languages, prompts and length limits."""

import json

import pytest
import transformers

from decoding import InputError, load_model
from decoding.errors import SourceTooLong
from tests.decoding.models.tiny import POSITIONS, SENTENCES

TASKS = {
    "task_specific_params": {
        "summarization": {"prefix": "summarize: "},
        "translation_en_to_de": {"prefix": "to german: "},
        "translation_en_to_fr": {"prefix": "to french: "},
    }
}


def as_read(model, sentence):
    return model.tokenizer.decode([model.tokenizer.encode([sentence])[0].tokens])[0]


def test_langs_selects_the_task_prefix(edited):
    folder = edited("t5", config=TASKS)
    assert as_read(load_model(folder, langs="en-de"), "Hello") == "to german: Hello"
    assert as_read(load_model(folder, langs="en_US-fr_FR"), "Hello") == "to french: Hello"
    with pytest.raises(InputError, match=r"does not serve langs=de-en.*en-de, en-fr.*prompt="):
        load_model(folder, langs="de-en")
    assert as_read(load_model(folder, langs="de-en", prompt="{source} ?"), "Hello") == "Hello ?"


def test_a_prompt_is_not_part_of_the_length(tiny):
    (plain,) = load_model(tiny("t5")).tokenizer.encode(SENTENCES[:1])
    (prompted,) = load_model(tiny("t5"), prompt="say {x}: {source}").tokenizer.encode(SENTENCES[:1])
    assert prompted.length == plain.length == len(plain.tokens) - 1
    assert len(prompted.tokens) > len(plain.tokens)


@pytest.mark.parametrize(
    ("family", "langs", "source", "target"),
    [
        ("mbart", "de-ro", "de_DE", "ro_RO"),
        ("mbart50", "de-fr", "de_DE", "fr_XX"),
        ("m2m100", "de-fr_FR", "de", "__fr__"),
        ("nllb", "de-zh", "deu_Latn", "zho_Hans"),
        ("nllb", "ace_Latn-zho_Hant", "ace_Latn", "zho_Hant"),
    ],
)
def test_language_tokens(tiny, family, langs, source, target):
    model = load_model(tiny(family), langs=langs)
    theirs = transformers.AutoTokenizer.from_pretrained(tiny(family), src_lang=source)
    (encoded,) = model.tokenizer.encode(["Hello"])
    assert list(encoded.tokens) == theirs("Hello")["input_ids"]
    language = theirs.convert_tokens_to_ids(target)
    opening = (language,) if family == "mbart" else (theirs.eos_token_id, language)
    assert encoded.context + model.rules.forced_first == opening
    assert model.tokenizer.decode([(language, *encoded.tokens)]) == ["Hello"]


@pytest.mark.parametrize("langs", ["en-tlh", "en-ace"])
def test_an_absent_or_ambiguous_language_is_refused(tiny, langs):
    with pytest.raises(InputError, match=f"no single token for {langs[3:]}.*ace_Arab, ace_Latn"):
        load_model(tiny("nllb"), langs=langs)


def test_a_checkpoint_tuned_for_another_target_is_refused(tiny, edited):
    (french,) = load_model(tiny("mbart50"), langs="en-fr").rules.forced_first
    folder = edited("mbart50", generation_config={"forced_bos_token_id": french})
    assert load_model(folder, langs="en-fr").rules.forced_first == (french,)
    with pytest.raises(InputError, match="fix the target as fr_XX"):
        load_model(folder, langs="en-de")


def test_marian_serves_its_own_pair(edited):
    folder = edited("marian", tokenizer_config={"source_lang": "deu", "target_lang": "en"})
    load_model(folder, langs="de-en")
    for langs in ("en-de", "de-fr", "fr-en"):
        with pytest.raises(InputError, match="it translates deu-en"):
            load_model(folder, langs=langs)


def test_marian_with_several_targets_is_told_which(edited):
    folder = edited("marian", tokenizer_config={"source_lang": "en", "target_lang": "gem"})
    *pieces, _, _ = json.loads((folder / "vocab.json").read_text())
    vocabulary = {piece: index for index, piece in enumerate([*pieces, ">>deu<<", ">>nld<<"])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (source,) = load_model(folder, langs="en-nl").tokenizer.encode(["Hello"])
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    assert list(source.tokens) == theirs(">>nld<< Hello")["input_ids"]
    with pytest.raises(InputError, match="no single token for fr"):
        load_model(folder, langs="en-fr")


def test_a_chat_template_wraps_the_prompt(tiny):
    theirs = transformers.AutoTokenizer.from_pretrained(tiny("llama"))

    def read(**options):
        (source,) = load_model(tiny("llama"), **options).tokenizer.encode(["Hello"])
        assert source.context == source.tokens
        assert source.length == 5
        return theirs.decode(source.tokens)

    assert read(langs="de-fr").startswith("<s>Translate this German text into French.")
    assert read(prompt="Shorten: {source}") == "<s>Shorten: Hello</s><s>Answer:"
    assert read(prompt="<s>{source}") == "<s>Hello"


def test_a_language_model_without_a_template_needs_a_prompt(tiny):
    with pytest.raises(InputError, match="needs a prompt"):
        load_model(tiny("gpt2"))


@pytest.mark.parametrize("family", ["t5", "marian", "bart", "gpt2"])
def test_a_long_source_is_refused_or_cut(tiny, family):
    sentences, prompt = ["Hello", "a dog " * POSITIONS], "say: {source} now!"
    with pytest.raises(SourceTooLong, match=r"Sentence 2 .*truncate=true"):
        load_model(tiny(family), prompt=prompt).tokenizer.encode(sentences)

    tokenizer = load_model(tiny(family), prompt=prompt, truncate=True).tokenizer
    short, cut = tokenizer.encode(sentences)
    assert (short.truncated, cut.truncated) == (False, True)
    assert len(cut.tokens) == (POSITIONS * 7 // 8 if family == "gpt2" else POSITIONS)
    assert cut.length < len(cut.tokens)
    assert cut.tokens[-1] == short.tokens[-1]
    (text,) = tokenizer.decode([cut.tokens])
    assert text.startswith("say: a dog")
    assert text.endswith(" now!")
    assert cut.room == (None if family == "t5" else POSITIONS - len(cut.context) + 1)
