"""Hugging Face tokenizers.

T5's, BART's, Marian's and Whisper's can be read directly: importing transformers takes seconds.
`agreement.py` checks that reading.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Protocol

from decoding.models.checkpoint import Checkpoint
from decoding.models.files import reading
from decoding.models.token_bytes import from_backend, from_names
from decoding.models.tokenizer import Vocabulary
from decoding.protocol import Spelling

Ids = tuple[int, ...]

# What the option clean_up_tokenization_spaces replaces, in order.
_CLEAN_UP = [(f" {mark}", mark) for mark in ".?!,"] + [(" ' ", "'")]
_CLEAN_UP += [(f" {clitic}", clitic) for clitic in ("n't", "'m", "'s", "'ve", "'re")]
_TIMESTAMP = re.compile(r"<\|\d+\.\d+\|>")  # Whisper's, which are not marked as special


class HubVocabulary(Vocabulary, Protocol):
    def special_tokens(self) -> tuple[Ids, Ids]:
        """The tokens that go before and after every source."""

    def tokens(self) -> Collection[str]:
        """All that a source can hold."""


def read_directly(checkpoint: Checkpoint) -> HubVocabulary | None:
    """None for a tokenizer that only transformers reads."""
    stated = checkpoint.tokenizer_config.get("tokenizer_class") or ""
    config = checkpoint.config if checkpoint.has("config.json") else {}
    kind = stated.lower().partition("tokenizer")[0] or config.get("model_type")
    has_json = checkpoint.has("tokenizer.json")
    with suppress(KeyError):  # its special tokens are not the usual ones
        if kind == "marian" and (checkpoint.has("source.spm") or not has_json):
            return MarianVocabulary(checkpoint)
    if kind == "whisper" and has_json:
        return WhisperVocabulary(checkpoint, is_t5=False)
    if kind in ("t5", "mt5", "bart", "roberta") and has_json:
        return JsonVocabulary(checkpoint, is_t5=kind in ("t5", "mt5"))
    return None


class JsonVocabulary:
    """T5's or BART's `tokenizer.json`, with the steps that transformers overrides in it."""

    def __init__(self, checkpoint: Checkpoint, is_t5: bool) -> None:
        from tokenizers import Tokenizer, decoders, normalizers, pre_tokenizers

        path, config = checkpoint.folder / "tokenizer.json", checkpoint.tokenizer_config
        with reading(path):
            tokenizer = Tokenizer.from_file(str(path))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if is_t5:
            steps: Any = tokenizer.normalizer
            steps = steps if isinstance(steps, normalizers.Sequence) else [steps]
            kept = [step for step in steps if isinstance(step, normalizers.Precompiled)]
            tokenizer.normalizer = normalizers.Sequence(kept)
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
                [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
            )
            tokenizer.decoder = decoders.Metaspace()
        else:
            spaced = bool(config.get("add_prefix_space"))
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=spaced)
        self._tokenizer = tokenizer
        self._cleans_up = is_t5 and bool(config.get("clean_up_tokenization_spaces"))

    def special_tokens(self) -> tuple[Ids, Ids]:
        return _around(self.split(["a"])[0], self._tokenizer.encode("a").ids)

    def tokens(self) -> Collection[str]:
        return self._tokenizer.get_vocab()

    def spell(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(list(tokens), skip_special_tokens=False)

    def spelling(self) -> Spelling:
        return from_backend(self._tokenizer)

    def split(self, texts: list[str]) -> list[list[int]]:
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def join(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        texts = [self._tokenizer.decode(list(output)) for output in outputs]
        return list(map(_cleaned_up, texts)) if self._cleans_up else texts


class WhisperVocabulary(JsonVocabulary):
    def join(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        return [_TIMESTAMP.sub("", text) for text in super().join(outputs)]


class MarianVocabulary:
    """SentencePiece splits the text, and `vocab.json` numbers the pieces."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.tokenizer_config
        separate = config.get("separate_vocabs")
        listed = config.get("added_tokens_decoder", {})
        added = {token["content"]: int(index) for index, token in listed.items()}
        plain = {token["content"] for token in listed.values() if not token.get("special")}
        self._ids: dict[str, int] = checkpoint.json("vocab.json") | added
        self._eos, self._unknown = self._ids["</s>"], self._ids["<unk>"]
        whole = {"</s>", "<unk>", "<pad>", *added} & self._ids.keys()
        self._whole = re.compile(f"({'|'.join(map(re.escape, sorted(whole, key=len)[::-1]))})")

        target = checkpoint.json("target_vocab.json") if separate else self._ids
        self._target: dict[str, int] = target
        special = {self._ids[token] for token in whole - plain}
        self._pieces = {index: piece for piece, index in target.items() if index not in special}
        self._splitter = _sentencepiece(checkpoint, "source.spm")
        self._joiner = _sentencepiece(checkpoint, "target.spm") if separate else self._splitter
        self._cleans_up = bool(config.get("clean_up_tokenization_spaces"))

    def special_tokens(self) -> tuple[Ids, Ids]:
        return (), (self._eos,)

    def tokens(self) -> Collection[str]:
        return self._ids

    def spell(self, tokens: Sequence[int]) -> str:
        pieces = {index: piece for piece, index in self._ids.items()}
        return "".join(pieces[token] for token in tokens).replace("▁", " ").strip()

    def spelling(self) -> Spelling:
        return from_names(self._target, lambda pieces: "".join(pieces).replace("▁", " ").lstrip())

    def split(self, texts: list[str]) -> list[list[int]]:
        number, unknown = self._ids.get, self._unknown
        return [[number(piece, unknown) for piece in self._split(text)] for text in texts]

    def join(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        pieces, decode = self._pieces, self._joiner.decode_pieces
        joined = (decode([pieces[t] for t in output if t in pieces]) for output in outputs)
        # Pieces that only the other language's model knows come back with their space marks.
        texts = [text.replace("▁", " ").strip() for text in joined]
        return list(map(_cleaned_up, texts)) if self._cleans_up else texts

    def _split(self, text: str) -> list[str]:
        pieces = []
        for index, part in enumerate(self._whole.split(text)):
            if index % 2:
                pieces.append(part)
                continue
            if part.startswith(">>") and "<<" in part:  # a target language, such as >>deu<<
                code, closing, part = part.partition("<<")
                pieces.append(code + closing)
            pieces += self._splitter.encode(part, out_type=str)
        return pieces


class TransformersVocabulary:
    """Any other tokenizer, through transformers."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        from decoding.models.pretrained import open_tokenizer

        self.tokenizer = open_tokenizer(checkpoint)
        self.hidden: set[int] = set()  # left out of the text, though not marked as special

    def special_tokens(self) -> tuple[Ids, Ids]:
        return _around(self.split(["a"])[0], self.tokenizer("a")["input_ids"])

    def tokens(self) -> Collection[str]:
        return self.tokenizer.get_vocab()

    def spell(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)

    def spelling(self) -> Spelling:
        if backend := getattr(self.tokenizer, "backend_tokenizer", None):
            return from_backend(backend)
        return from_names(self.tokenizer.get_vocab(), self.tokenizer.convert_tokens_to_string)

    def split(self, texts: list[str]) -> list[list[int]]:
        if not texts:
            return []
        return self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]

    def join(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        from decoding.models.pretrained import quiet

        shown = ([token for token in output if token not in self.hidden] for output in outputs)
        with quiet():
            return [self.tokenizer.decode(ids, skip_special_tokens=True) for ids in shown]


def _around(plain: list[int], framed: list[int]) -> tuple[Ids, Ids]:
    """What `framed` has before and after `plain`."""
    start = next(i for i in range(len(framed) + 1) if framed[i : i + len(plain)] == plain)
    return tuple(framed[:start]), tuple(framed[start + len(plain) :])


def _sentencepiece(checkpoint: Checkpoint, file: str) -> Any:
    from sentencepiece import SentencePieceProcessor

    with reading(checkpoint.folder / file):
        return SentencePieceProcessor(model_file=str(checkpoint.folder / file))


def _cleaned_up(text: str) -> str:
    for spaced, tight in _CLEAN_UP:
        text = text.replace(spaced, tight)
    return text
