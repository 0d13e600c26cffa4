"""`stop_at` with real kinds of tokenizer, and against transformers."""

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models

from decoding import Settings, decode, resolve, trace
from decoding.models.token_bytes import from_backend, from_texts
from tests.decoding.models.stepping import load, original
from tests.decoding.models.tiny import SENTENCES
from tests.decoding.toys import Toy, by_engine, by_reference, table_toy

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("family", ["t5", "llama"])
def test_the_preset_equals_generate_less_the_string(tiny, family, width):
    model, peer = load(tiny(family)), original(tiny(family))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny(family))
    cell = resolve("transformers", beam_size=width, alpha=1, max_len=10)
    [texts] = decode(model, SENTENCES[:4], [cell]).texts
    # Pairs of characters from the model's own outputs, and so many letters that beams run short.
    pairs = [text[i : i + 2] for text in texts for i in (1, 4)]
    stops = [pair for pair in pairs if len(pair) == 2 and "\ufffd" not in pair] + [*"aeioux"]
    cell = resolve("transformers", beam_size=width, alpha=1, max_len=10, stop_at=stops)
    [outputs] = decode(model, SENTENCES[:4], [cell]).outputs
    assert [output.best.text for output in outputs] != texts
    for source, output in zip(model.tokenizer.encode(SENTENCES[:4]), outputs, strict=True):
        ids = torch.tensor([source.tokens])
        keys = {"num_beams": width, "max_new_tokens": 10, "attention_mask": torch.ones_like(ids)}
        expected = peer.generate(ids, stop_strings=stops, tokenizer=tokenizer, **keys)
        expected = expected[0, len(source.context) :].tolist()
        assert list(output.best.tokens) == expected
        whole = tokenizer.decode(expected, skip_special_tokens=True)
        assert output.best.text == min((whole.partition(stop)[0] for stop in stops), key=len)
    assert trace(model, SENTENCES[0], cell).winner.text == outputs[0].best.text


@pytest.mark.parametrize("family", ["t5", "marian", "bart", "m2m100", "gpt2"])
def test_the_pieces_add_up_to_the_text(tiny, family):
    ours, theirs = (
        load(tiny(family)).tokenizer,
        transformers.AutoTokenizer.from_pretrained(tiny(family)),
    )
    spelling = ours.spelling()
    for tokens in theirs(SENTENCES, add_special_tokens=False)["input_ids"]:
        text = b"".join(spelling.pieces[token] for token in tokens).decode()
        assert [text[spelling.drops_first_space :]] == ours.decode([tokens])


def llama_like():
    """Its tokens spell " Ein Bär. Ja" with the two bytes of the ä apart."""
    names = ["</s>", "▁Ein", "▁B", "<0xC3>", "<0xA4>", "r.", "▁", "Ja", "<0x0A>"]
    backend = Tokenizer(models.BPE({name: i for i, name in enumerate(names)}, []))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=1)])
    spelling = from_backend(backend)

    class Spelled(Toy):
        def spelling(self):
            return spelling

        def decode(self, outputs):
            return [backend.decode([t for t in ids if t]).strip() for ids in outputs]

    return Spelled(table_toy({tuple(range(1, n)): {n: 1} for n in range(1, 8)}, 9).logprobs)


@pytest.mark.parametrize(
    ("stop_at", "length", "text"),
    [(" ", 2, "Ein"), ("ä", 4, "Ein B"), ("ö", 8, "Ein Bär. Ja"), (". ", 6, "Ein Bär")],
)
def test_split_characters_and_spaces_that_the_text_drops(stop_at, length, text):
    toy, cell = llama_like(), Settings(stop_at=stop_at)
    best = by_engine(toy, cell).best
    assert (len(best.tokens), best.text) == (length, text)
    assert by_reference(toy, cell).best.tokens == best.tokens


def test_a_vocabulary_that_only_joins_ids_is_spelled_too():
    words = ["<s>", "a", "dog", "."]
    spelling = from_texts(5, lambda outputs: [" ".join(words[t] for t in o) for o in outputs])
    assert (spelling.pieces[1:], spelling.drops_first_space) == ([b" a", b" dog", b" .", b""], True)


def test_a_checkpoint_can_ask_for_stop_strings_and_min_p(edited):
    model = load(edited("llama", generation_config={"stop_strings": ["Q:"], "min_p": 0.1}))
    cell = resolve(model.preset, model.generation)
    assert (cell.stop_at, cell.min_p) == ("Q:", 0.1)
