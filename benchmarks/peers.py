"""Other toolkits, called as their users call them: text in, one setting at a time."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch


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

    def prompted(self, sentences: Sequence[str]) -> list[str]:
        return [self.prompt.replace("{source}", sentence) for sentence in sentences]


class CTranslate2(Peer):
    """A Hugging Face checkpoint, converted by CTranslate2's own converter."""

    preset = "ctranslate2"

    def load(self, model: str) -> None:
        from ctranslate2.converters import TransformersConverter
        from transformers import AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self._folder = tempfile.TemporaryDirectory()
        TransformersConverter(model).convert(self._folder.name, force=True, quantization="float32")

    def tune(self, tuning: Tuning) -> None:
        from ctranslate2 import Translator

        self.batch_size = tuning.batch_size
        self.translator = Translator(
            self._folder.name,
            self.device,
            inter_threads=max(1, (os.cpu_count() or 1) // tuning.threads),
            intra_threads=tuning.threads,
            compute_type={"fp32": "float32", "int8": "int8"}[self.precision],
        )

    def translate(
        self, sentences: Sequence[str], width: int, alpha: float, max_len: int
    ) -> Translations:
        ids = self.tokenizer(self.prompted(sentences)).input_ids
        results = self.translator.translate_batch(  # sorts by length itself
            [self.tokenizer.convert_ids_to_tokens(source) for source in ids],
            max_batch_size=self.batch_size,
            beam_size=width,
            length_penalty=alpha,
            max_decoding_length=max_len,
            return_end_token=True,
        )
        tokens = [self.tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in results]
        return Translations(self.tokenizer.batch_decode(tokens, skip_special_tokens=True), tokens)


class Transformers(Peer):
    """`generate`, on batches sorted by length."""

    preset = "transformers"
    early_stopping: bool | str = False

    def load(self, model: str) -> None:
        import transformers

        self.is_lm = not transformers.AutoConfig.from_pretrained(model).is_encoder_decoder
        kind: Any = transformers.AutoModelForSeq2SeqLM
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        if self.is_lm:
            kind, self.tokenizer.padding_side = transformers.AutoModelForCausalLM, "left"
        self.model = kind.from_pretrained(model, dtype=torch.float32).to(self.device)
        transformers.logging.set_verbosity_error()

    def translate(
        self, sentences: Sequence[str], width: int, alpha: float, max_len: int
    ) -> Translations:
        prompts = self.prompted(sentences)
        if self.is_lm:
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
            ids = self.tokenizer.apply_chat_template(chats, add_generation_prompt=True).input_ids
        else:
            ids = self.tokenizer(prompts).input_ids
        order = sorted(range(len(ids)), key=lambda index: len(ids[index]))
        eos = torch.tensor(self.model.generation_config.eos_token_id).flatten().tolist()
        beam = {"length_penalty": alpha, "early_stopping": self.early_stopping} if width > 1 else {}
        tokens: list[list[int]] = [[] for _ in ids]
        for start in range(0, len(order), self.batch_size):
            batch = order[start : start + self.batch_size]
            inputs = self.tokenizer.pad({"input_ids": [ids[i] for i in batch]}, return_tensors="pt")
            generated = self.model.generate(
                **inputs.to(self.device), num_beams=width, max_new_tokens=max_len, **beam
            )
            skipped = inputs.input_ids.shape[1] if self.is_lm else 1
            for index, row in zip(batch, generated[:, skipped:].tolist(), strict=True):
                end = next((place for place, token in enumerate(row) if token in eos), len(row))
                tokens[index] = row[: end + 1]
        return Translations(self.tokenizer.batch_decode(tokens, skip_special_tokens=True), tokens)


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
