"""Chat messages and columns in prompts."""

import pytest
import transformers

from decoding import InputError, Settings, decode
from tests.decoding.models.stepping import load

pytestmark = pytest.mark.slow

ROLES = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
TEMPLATE = ROLES + "{% if add_generation_prompt %}<s>{x} assistant:{% endif %}"
CHAT = [
    {"role": "system", "content": "Answer in {language}."},
    {"role": "user", "content": "Who?"},
    {"role": "assistant", "content": "Ann."},
    {"role": "user", "content": "{source}"},
]


def with_template(edited, template):
    folder = edited("llama")
    (folder / "chat_template.jinja").write_text(template)
    return folder


@pytest.mark.parametrize("last", [[], [{"role": "assistant", "content": "It is"}]])
def test_messages_go_through_the_models_own_template(edited, last):
    folder = with_template(edited, TEMPLATE)
    [source] = load(folder, prompt=CHAT + last).tokenizer.encode(["Why?"], {"language": ["Thai"]})
    filled = [
        m | {"content": m["content"].format(source="Why?", language="Thai")} for m in CHAT + last
    ]
    expected = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        filled, add_generation_prompt=not last, continue_final_message=bool(last)
    )
    assert list(source.tokens) == expected["input_ids"]


def test_messages_that_the_model_would_not_get_are_refused(edited, tiny):
    without_examples = with_template(edited, TEMPLATE.replace("messages", "messages[::3]"))
    with pytest.raises(InputError, match="leaves out a message"):
        load(without_examples, prompt=CHAT)
    for family in ("gpt2", "t5"):
        with pytest.raises(InputError, match="no chat template"):
            load(tiny(family), prompt=CHAT)


def test_braces_stay_text(tiny):
    model = load(tiny("gpt2"), prompt='{"a": {}} {{b}} ${b} {b} {{source}} {b}')
    [source] = model.tokenizer.encode(["{b}"], {"b": ["{source} {{b}}"]})
    expected = '{"a": {}} {b} ${b} {source} {{b}} {{b}} {source} {{b}}'
    assert model.tokenizer.spell(source) == expected
    for columns in (None, {"c": ["a"]}):
        with pytest.raises(InputError, match="needs a column"):
            decode(model, ["a"], [Settings()], columns=columns)


def test_truncation_cuts_the_longest_text(tiny):
    tokenizer = load(tiny("gpt2"), prompt="<{passage}> {source}!", truncate=True).tokenizer
    [source] = tokenizer.encode(["Who?"], {"passage": ["x" * 500]})
    assert tokenizer.spell(source) == f"<{'x' * 216}> Who?!"
    assert (source.length, source.truncated) == (4, True)
