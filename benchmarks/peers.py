"""Other toolkits, called as their users call them: text in, one setting at a time."""

import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from dataclasses import dataclass
from itertools import takewhile
from multiprocessing import get_context
from typing import Any, NamedTuple

import torch

from decoding.models.options import DTYPES


class Translations(NamedTuple):
    texts: list[str]
    tokens: list[list[int]]  # generated ids, with the EOS if there is one


@dataclass(frozen=True)
class Tuning:
    """What a peer's user can change for speed without changing its outputs."""

    batch_size: int
    threads: int  # per batch; the other cores run further batches, if the peer can

    def __str__(self) -> str:
        return f"{self.batch_size}x{self.threads}"


class Peer:
    preset: str
    batches = True
    tokenizer: Any

    def __init__(self, model: str, prompt: str, device: str, precision: str) -> None:
        self.prompt, self.device, self.precision = prompt, device, precision
        self.load(model)

    def load(self, model: str) -> None:
        raise NotImplementedError

    def tune(self, tuning: Tuning) -> None:
        self.batch_size = tuning.batch_size
        torch.set_num_threads(tuning.threads)

    def translate(
        self, sentences: Sequence[str], width: int, alpha: float, max_len: int
    ) -> Translations:
        raise NotImplementedError

    def sample(
        self, sentences: Sequence[str], count: int, temperature: float, max_len: int
    ) -> Translations:
        """`count` for each sentence in turn, from the whole vocabulary."""
        raise NotImplementedError

    def prompted(self, sentences: Sequence[str]) -> list[str]:
        return [self.prompt.replace("{source}", sentence) for sentence in sentences]


class HubPeer(Peer):
    """Of a Hugging Face checkpoint."""

    def load(self, model: str) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        self.is_lm = not transformers.AutoConfig.from_pretrained(model).is_encoder_decoder
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self.static: list[int] = []  # what all of a language model's prompts begin with
        if self.is_lm:
            pairs = takewhile(lambda pair: pair[0] == pair[1], zip(*self.ids("a1"), strict=False))
            self.static = [token for token, _ in pairs][:-1]  # the last may merge with a sentence

    def ids(self, sentences: Sequence[str]) -> list[list[int]]:
        """Without the `static` ones."""
        prompts = self.prompted(sentences)
        if self.is_lm and self.tokenizer.chat_template:
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
            ids = self.tokenizer.apply_chat_template(chats, add_generation_prompt=True).input_ids
        else:
            ids = self.tokenizer(prompts).input_ids
        assert all(each[: len(self.static)] == self.static for each in ids)
        return [each[len(self.static) :] for each in ids]

    def detokenized(self, tokens: list[list[int]]) -> Translations:
        return Translations(self.tokenizer.batch_decode(tokens, skip_special_tokens=True), tokens)


class CTranslate2(HubPeer):
    """Converted by its own converter. A language model keeps its `static_prompt` between calls."""

    preset = "ctranslate2"

    def load(self, model: str) -> None:
        super().load(model)
        self._folder = tempfile.TemporaryDirectory()
        self._threads, self._asked = 0, _asked_by(model)
        if self.is_lm:  # apart, or converting would count towards its peak memory
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                process.submit(_convert, model, self._folder.name).result()
        else:
            _convert(model, self._folder.name)

    def tune(self, tuning: Tuning) -> None:
        from ctranslate2 import Generator, Translator

        self.batch_size = tuning.batch_size
        if tuning.threads != self._threads:
            self._threads, self.engine = tuning.threads, None
            self.engine = (Generator if self.is_lm else Translator)(
                self._folder.name,
                self.device,
                inter_threads=max(1, (os.cpu_count() or 1) // tuning.threads),
                intra_threads=tuning.threads,
                compute_type={"fp32": "float32", "int8": "int8"}[self.precision],
            )

    def translate(
        self, sentences: Sequence[str], width: int, alpha: float, max_len: int
    ) -> Translations:
        return self._run(sentences, max_len, beam_size=width, length_penalty=alpha)

    def sample(
        self, sentences: Sequence[str], count: int, temperature: float, max_len: int
    ) -> Translations:
        sampling = {"sampling_topk": 0, "sampling_temperature": temperature}
        return self._run(sentences, max_len, beam_size=1, num_hypotheses=count, **sampling)

    def _run(self, sentences: Sequence[str], max_len: int, **options: Any) -> Translations:
        """It sorts the sentences by length itself."""
        engine: Any = self.engine
        spell = self.tokenizer.convert_ids_to_tokens
        sources = list(map(spell, self.ids(sentences)))
        options |= {"max_batch_size": self.batch_size, "return_end_token": True, **self._asked}
        if self.is_lm:
            options |= {"static_prompt": spell(self.static), "include_prompt_in_result": False}
            results = engine.generate_batch(sources, max_length=max_len, **options)
            return self.detokenized([ids for each in results for ids in each.sequences_ids])
        options["min_decoding_length"] = min(options.pop("min_length", 1), max_len)
        if "first" in options:
            options["target_prefix"] = [spell(options.pop("first"))] * len(sources)
        results = engine.translate_batch(sources, max_decoding_length=max_len, **options)
        number = self.tokenizer.convert_tokens_to_ids
        return self.detokenized([number(text) for each in results for text in each.hypotheses])


def _asked_by(model: str) -> dict[str, Any]:
    """What a summarizer's checkpoint asks of every search, which the converter leaves behind."""
    from transformers import GenerationConfig

    config = GenerationConfig.from_pretrained(model)
    asked: dict[str, Any] = {"no_repeat_ngram_size": config.no_repeat_ngram_size}
    asked["first"] = config.forced_bos_token_id is not None and [config.forced_bos_token_id]
    asked["min_length"] = config.min_length and config.min_length - 1  # it counts the start token
    return {name: value for name, value in asked.items() if value}


def _convert(model: str, folder: str) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model).convert(folder, force=True, quantization="float32")


class Transformers(HubPeer):
    """`generate`, on batches sorted by length. Each starts from a copy of the prompt's cache."""

    preset = "transformers"
    early_stopping: bool | str = False

    @torch.inference_mode()
    def load(self, model: str) -> None:
        import transformers

        super().load(model)
        kind: Any = transformers.AutoModelForSeq2SeqLM
        if self.is_lm:
            kind, self.tokenizer.padding_side = transformers.AutoModelForCausalLM, "left"
            self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.model = kind.from_pretrained(model, dtype=DTYPES.get(self.precision, torch.float32))
        self.model.to(self.device)
        if self.static:
            self.cache = transformers.DynamicCache(config=self.model.config)
            static = torch.tensor([self.static], device=self.device)
            self.model(static, past_key_values=self.cache, logits_to_keep=1)

    def translate(
        self, sentences: Sequence[str], width: int, alpha: float, max_len: int
    ) -> Translations:
        beam = {"length_penalty": alpha, "early_stopping": self.early_stopping} if width > 1 else {}
        return self._run(sentences, max_len, width, num_beams=width, **beam)

    def sample(
        self, sentences: Sequence[str], count: int, temperature: float, max_len: int
    ) -> Translations:
        sampling = {"do_sample": True, "top_k": 0, "temperature": temperature, "num_beams": 1}
        return self._run(sentences, max_len, count, num_return_sequences=count, **sampling)

    @torch.inference_mode()
    def _run(
        self, sentences: Sequence[str], max_len: int, rows: int, **options: Any
    ) -> Translations:
        ids = self.ids(sentences)
        order = sorted(range(len(ids)), key=lambda index: len(ids[index]))
        eos = torch.tensor(self.model.generation_config.eos_token_id).flatten().tolist()
        tokens: list[list[list[int]]] = [[] for _ in ids]
        for start in range(0, len(order), self.batch_size):
            batch = order[start : start + self.batch_size]
            inputs = self._inputs([ids[index] for index in batch], rows)
            generated = self.model.generate(**inputs, max_new_tokens=max_len, **options)
            skipped = inputs["input_ids"].shape[1] if self.is_lm else 1
            for place, row in enumerate(generated[:, skipped:].tolist()):
                end = next((place for place, token in enumerate(row) if token in eos), len(row))
                tokens[batch[place * len(batch) // len(generated)]].append(row[: end + 1])
        return self.detokenized([each for own in tokens for each in own])

    def _inputs(self, ids: list[list[int]], rows: int) -> dict[str, Any]:
        """Padding goes between the static tokens and a sentence's own."""
        inputs = dict(self.tokenizer.pad({"input_ids": ids}, return_tensors="pt").to(self.device))
        if self.static:
            static = torch.tensor([self.static] * len(ids), device=self.device)
            for name, before in ("input_ids", static), ("attention_mask", torch.ones_like(static)):
                inputs[name] = torch.cat([before, inputs[name]], dim=1)
            inputs["past_key_values"] = cache = deepcopy(self.cache)
            cache.batch_repeat_interleave(len(ids) * rows)
        return inputs


class TorchLingo(Peer):
    """Its faster beam search where that takes the model, which is one sentence at a time."""

    preset = "torchlingo"
    batches = False
    target: Any

    def load(self, model: str) -> None:
        from torchlingo import inference, inference_fast
        from torchlingo.checkpoint import load_model

        self.model, self.source, self.target = load_model(model, self.device)
        module = inference_fast if hasattr(self.model, "transformer") else inference
        self.search = module.beam_search_decode

    @torch.inference_mode()
    def translate(
        self, sentences: Sequence[str], width: int, alpha: float, max_len: int
    ) -> Translations:
        sources = [torch.tensor([self.source.encode(sentence)]) for sentence in sentences]
        tokens = [self.search(self.model, source, width, max_len, alpha) for source in sources]
        return Translations([self.target.decode(ids) for ids in tokens], [t[1:] for t in tokens])


PEERS = {peer.preset: peer for peer in (CTranslate2, Transformers, TorchLingo)}
