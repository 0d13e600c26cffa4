"""Languages, prompts and length limits."""

import json

import pytest
import transformers

from decoding import InputError, load_model
from decoding.errors import SourceTooLong
from tests.decoding.models.tiny import CHAT_TEMPLATE, POSITIONS, SENTENCES, save_tiny_model

pytestmark = pytest.mark.slow

TASKS = {
    "task_specific_params": {
        "summarization": {"prefix": "summarize: "},
        "translation_en_to_de": {"prefix": "to german: "},
        "translation_en_to_fr": {"prefix": "to french: "},
    }
}


def as_read(model, sentence):
    return model.tokenizer.decode([model.tokenizer.encode([sentence])[0].tokens])[0]


def spelled(model, sentence="Hello"):
    return model.tokenizer.spell(model.tokenizer.encode([sentence])[0])


@pytest.mark.parametrize(
    ("family", "expected", "is_blank"),
    [
        ("t5", "Hello <unk></s>", True),
        ("marian", "Hello <unk></s>", True),
        ("bart", "<s>Hello 你</s>", True),
        ("mbart", "Hello <unk></s>en_XX", True),
        ("nllb", "eng_Latn Hello <unk></s>", False),
    ],
)
def test_a_source_is_shown_and_described_as_received(tiny, family, expected, is_blank):
    model = load_model(tiny(family), langs="en-de")
    assert spelled(model, "Hello 你") == expected
    hello, empty = model.tokenizer.encode(["Hello", ""])
    assert (hello.blank, empty.blank) == (False, is_blank)

    facts = json.loads(json.dumps(model.framing))
    theirs = transformers.AutoTokenizer.from_pretrained(facts["tokenizer"]["name"])
    body = theirs(facts["template"].replace("{source}", "Hello"), add_special_tokens=False)
    assert facts["before"] + body["input_ids"] + facts["after"] == list(hello.tokens)
    assert (facts["start"],) == hello.context


@pytest.mark.parametrize(
    ("family", "config", "takes_a_prompt"),
    [("t5", TASKS, True), ("llama", {}, True), ("nllb", {}, False)],
)
def test_unknown_languages_are_asked_for(edited, family, config, takes_a_prompt):
    folder = edited(family, config=config)
    with pytest.raises(InputError, match=r"languages are not known.*langs=") as refusal:
        load_model(folder)
    assert ("prompt=" in str(refusal.value)) == takes_a_prompt
    if takes_a_prompt:
        assert "Hello?" in spelled(load_model(folder, prompt="{source}?"))


def test_madlad_is_told_its_target(tmp_path):
    folder = save_tiny_model(tmp_path, vocab_size=100)
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    theirs.add_tokens(["<2de>", "<2pt>", "<2zh_Hant>"])
    theirs.save_pretrained(folder)
    (source,) = load_model(folder, langs="en-pt_BR").tokenizer.encode(["Hello"])
    assert list(source.tokens) == theirs("<2pt> Hello")["input_ids"]
    with pytest.raises(InputError, match=r"no single token for fr. Its codes are de, pt, zh_Hant"):
        load_model(folder, langs="en-fr")
    with pytest.raises(InputError, match=r"languages are not known.*<2de>"):
        load_model(folder)


def test_langs_selects_the_task_prefix(edited):
    folder = edited("t5", config=TASKS)
    assert as_read(load_model(folder, langs="en-de"), "Hello") == "to german: Hello"
    assert as_read(load_model(folder, langs="en_US-fr_FR"), "Hello") == "to french: Hello"
    with pytest.raises(InputError, match=r"does not serve langs=de-en.*en-de, en-fr.*prompt="):
        load_model(folder, langs="de-en")
    assert as_read(load_model(folder, langs="de-en", prompt="{source} ?"), "Hello") == "Hello ?"


def test_a_prompt_is_not_part_of_the_length(tiny):
    (plain,) = load_model(tiny("t5")).tokenizer.encode(SENTENCES[:1])
    tokenizer = load_model(tiny("t5"), prompt="say {{x}}: {source}").tokenizer
    (prompted,) = tokenizer.encode(SENTENCES[:1])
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
    assert load_model(folder, langs="de-en").fingerprint == load_model(folder).fingerprint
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
    with pytest.raises(InputError, match="languages are not known"):
        load_model(folder)
    assert spelled(load_model(folder, prompt=">>deu<< {source}")) == ">>deu<< Hello</s>"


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


@pytest.fixture
def with_template(edited):
    def load(template):
        folder = edited("llama")
        (folder / "chat_template.jinja").write_text(template)
        return load_model(folder, prompt="{source} =")

    return load


@pytest.mark.parametrize(
    ("addition", "ending"),
    [
        ("{% if enable_thinking is false %}quietly{% endif %}", "quietly"),
        ("{{ '<think>\\n' }}", "<think>\n\n</think>\n\n"),
        ("{{ strftime_now('%d %b %Y') }}", "26 Jul 2024"),
    ],
)
def test_a_chat_template_neither_reasons_nor_reads_the_clock(with_template, addition, ending):
    assert spelled(with_template(CHAT_TEMPLATE + addition)) == f"<s>Hello =</s><s>Answer:{ending}"


@pytest.mark.parametrize(
    ("template", "message"),
    [("{{ raise_exception('Give a list. Of one.') }}", "Give a list. Of one."), ("Hi", "once")],
)
def test_a_chat_templates_error_is_reported(with_template, template, message):
    with pytest.raises(InputError, match=f"chat template of .* failed: .*{message}"):
        with_template(template)


def test_a_base_model_that_ships_a_template_completes_the_prompt(with_template):
    model = with_template(CHAT_TEMPLATE.replace("</s>", "<pad>"))
    assert spelled(model) == "Hello ="
    assert "as for a base model" in model.description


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
