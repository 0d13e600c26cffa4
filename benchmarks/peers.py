"""Other toolkits, called as their users call them: text in, one setting at a time."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ctranslate2
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


@dataclass(frozen=True)
class Translations:
    texts: list[str]
    tokens: list[list[int]]  # generated ids, with the EOS if there is one


class CTranslate2:
    """A Hugging Face checkpoint converted with CTranslate2's own converter."""

    def __init__(self, model: str, prefix: str = "") -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.prefix = prefix
        self._folder = tempfile.TemporaryDirectory()
        converter = ctranslate2.converters.TransformersConverter(model)
        converter.convert(self._folder.name, force=True, quantization="float32")
        self.configure()

    def configure(
        self,
        workers: int = 1,
        threads: int = 1,
        batch_size: int = 32,
        compute_type: str = "float32",
    ) -> None:
        self.batch_size = batch_size
        self.translator = ctranslate2.Translator(
            self._folder.name,
            inter_threads=workers,
            intra_threads=threads,
            compute_type=compute_type,
        )

    def translate(self, sentences: Sequence[str], **options: Any) -> Translations:
        ids = self.tokenizer([self.prefix + sentence for sentence in sentences]).input_ids
        results = self.translator.translate_batch(  # sorts by length itself
            [self.tokenizer.convert_ids_to_tokens(source) for source in ids],
            max_batch_size=self.batch_size,
            return_end_token=True,
            **options,
        )
        tokens = [self.tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in results]
        return Translations(self.tokenizer.batch_decode(tokens, skip_special_tokens=True), tokens)


class Transformers:
    """`generate` on batches sorted by length."""

    def __init__(self, model: str, prefix: str = "", device: str = "cpu") -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(model, dtype=torch.float32).to(device)
        self.prefix = prefix
        self.batch_size = 16

    def translate(self, sentences: Sequence[str], **options: Any) -> Translations:
        prompts = [self.prefix + sentence for sentence in sentences]
        lengths = [len(ids) for ids in self.tokenizer(prompts).input_ids]
        order = sorted(range(len(prompts)), key=lengths.__getitem__)
        eos = self.model.generation_config.eos_token_id
        tokens: list[list[int]] = [[] for _ in prompts]
        for start in range(0, len(order), self.batch_size):
            batch = order[start : start + self.batch_size]
            inputs = self.tokenizer([prompts[i] for i in batch], padding=True, return_tensors="pt")
            generated = self.model.generate(**inputs.to(self.model.device), **options)
            for index, row in zip(batch, generated[:, 1:].tolist(), strict=True):
                tokens[index] = row[: row.index(eos) + 1] if eos in row else row
        return Translations(self.tokenizer.batch_decode(tokens, skip_special_tokens=True), tokens)
